"""What LIBSVM's three commands compute. `cli` has their flags and messages, and `formats` their files."""
