# Gaussian mixtures. One pass takes a strip of rows through densities, log-sum-exp and moment
# sums, so no n x k array is ever needed.

include "kernels/mixture/strips.pxi"
include "kernels/mixture/distances.pxi"
include "kernels/mixture/expectation.pxi"
include "kernels/mixture/moments.pxi"
include "kernels/mixture/accumulation.pxi"
include "kernels/mixture/products.pxi"
include "kernels/mixture/passes.pxi"
include "kernels/mixture/parameters.pxi"
include "kernels/mixture/factoring.pxi"
