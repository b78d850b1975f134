# Shortest paths, and the products with their squares that Isomap needs.

from libc.math cimport fabs

cdef enum:
    BATCH = 16  # sources searched at once: two cache lines of doubles a vertex
    NO_PREDECESSOR = -9999  # SciPy's mark

sources_per_batch = BATCH

# Adding and taking a minimum compete for the same two pipes on AMD processors, while those that
# multiply stay idle. weight * 1 + distance is the same sum, done there, if the 1 is not a constant.
cdef vec unit_factor = splat(1)


include "kernels/paths/edges.pxi"
include "kernels/paths/dijkstra.pxi"
include "kernels/paths/contraction.pxi"
include "kernels/paths/batch_search.pxi"
include "kernels/paths/batch_output.pxi"
include "kernels/paths/min_plus.pxi"
include "kernels/paths/squared_products.pxi"
