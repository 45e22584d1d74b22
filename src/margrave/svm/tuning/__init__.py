"""Grid searches that share kernels and warm starts between their fits."""
