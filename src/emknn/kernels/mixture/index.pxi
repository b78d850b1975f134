# The mixture kernels.
