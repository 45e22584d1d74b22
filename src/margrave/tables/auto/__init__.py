"""The default model: a search for the features, the kind of SVM and its parameters."""
