# The kernels for text and for the method.

include "kernels/text/terms.pxi"
include "kernels/text/tfidf.pxi"
include "kernels/text/products.pxi"
include "kernels/text/vote.pxi"
include "kernels/text/scores.pxi"
include "kernels/text/blend.pxi"
include "kernels/text/graph.pxi"
include "kernels/text/centres.pxi"
