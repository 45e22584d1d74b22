"""Model files."""

from margrave.formats.native import load, save

__all__ = ["load", "save"]
