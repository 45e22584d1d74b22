"""Bayes classifiers: statistics that merge exactly, and a score built from them."""
