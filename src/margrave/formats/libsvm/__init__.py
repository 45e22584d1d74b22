"""LIBSVM's model files, range files and `index:value` lines."""
