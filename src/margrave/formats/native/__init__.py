"""Margrave's own `.margrave` file."""
