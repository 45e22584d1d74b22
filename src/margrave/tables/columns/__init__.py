"""What a table's columns mean: their statistics, the kinds that follow, and reading a later table."""

from margrave.tables.columns.schema import KINDS, MATRIX, UNUSED, Column, Schema

__all__ = ["KINDS", "MATRIX", "UNUSED", "Column", "Schema"]
