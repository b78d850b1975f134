# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, binding=False
"""The kernels' table of contents. setup.py compiles it once per instruction set and dtype."""

include "kernels/simd.pxi"
include "kernels/elementwise.pxi"
include "kernels/scratch.pxi"
include "kernels/sparse_rows.pxi"
include "kernels/transposing.pxi"

include "kernels/mixture/index.pxi"
include "kernels/neighbors/index.pxi"
include "kernels/paths/index.pxi"
include "kernels/text/index.pxi"
