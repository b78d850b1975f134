# The paths kernels.
