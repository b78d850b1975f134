# The neighbors kernels.
