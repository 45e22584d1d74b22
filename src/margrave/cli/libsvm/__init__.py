"""`svm-train`, `svm-predict` and `svm-scale`: their flags and messages. `libsvm_tools` does the work."""
