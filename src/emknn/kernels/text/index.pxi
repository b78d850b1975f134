# The text kernels.

include "kernels/text/terms.pxi"
include "kernels/text/tfidf.pxi"
include "kernels/text/products.pxi"
include "kernels/text/vote.pxi"
