"""Users' tables: reading them, deciding what their columns mean, and models that take them raw.

Names load on first use, so that reading a file does not wait for scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from margrave.tables.model import TableModel
    from margrave.tables.reading import read_batches, read_table
    from margrave.tables.table import ReadOptions, Table

__all__ = ["ReadOptions", "Table", "TableModel", "read_batches", "read_table"]

_HOMES = {"ReadOptions": "table", "Table": "table", "TableModel": "model"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'margrave.tables' has no attribute {name!r}")
    return getattr(import_module(f"margrave.tables.{_HOMES.get(name, 'reading')}"), name)
