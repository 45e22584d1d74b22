"""The model files of LIBLINEAR."""
