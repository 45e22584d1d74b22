"""Checks of what users pass to an estimator. Each error names the cause and the remedy."""
