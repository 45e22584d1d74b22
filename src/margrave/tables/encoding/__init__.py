"""Turning the values of a table's columns into the features that an estimator takes."""

from margrave.tables.encoding.encoder import Encoder

__all__ = ["Encoder"]
