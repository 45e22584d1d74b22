"""What LIBSVM's tools compute and say, for `cli.libsvm` and `svmutil`. `formats` has their files."""
