"""The quadratic program behind every SVM, and its solver. Nothing here knows of an estimator."""
