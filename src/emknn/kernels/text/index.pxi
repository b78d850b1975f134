# The text kernels.
