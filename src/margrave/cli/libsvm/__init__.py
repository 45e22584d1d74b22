"""`svm-train`, `svm-predict` and `svm-scale`: their files and usage. `libsvm_tools` does the work."""
