"""Splits of the rows, scores, predictions as tables, and explanations."""
