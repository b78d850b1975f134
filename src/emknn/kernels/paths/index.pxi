# Shortest paths, and the products with their squares that Isomap needs.

from libc.math cimport fabs

cdef enum:
    BATCH = 16  # sources searched at once: two cache lines of doubles a vertex
    NO_PREDECESSOR = -9999  # SciPy's mark

sources_per_batch = BATCH

include "kernels/paths/edges.pxi"
include "kernels/paths/dijkstra.pxi"
include "kernels/paths/contraction.pxi"
include "kernels/paths/batch_search.pxi"
include "kernels/paths/batch_output.pxi"
include "kernels/paths/min_plus.pxi"
include "kernels/paths/squared_products.pxi"
