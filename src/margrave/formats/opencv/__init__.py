"""OpenCV's SVM and NormalBayesClassifier files, in XML, YAML and JSON."""
