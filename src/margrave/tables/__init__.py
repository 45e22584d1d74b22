"""Users' tables: reading them, deciding what their columns mean, and models that take them raw.

Names load on first use, so that reading a file does not wait for scikit-learn.
"""

from typing import TYPE_CHECKING

from margrave.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from margrave.tables.model import TableModel
    from margrave.tables.reading import read_batches, read_table
    from margrave.tables.table import ReadOptions, Table

__all__ = ["ReadOptions", "Table", "TableModel", "read_batches", "read_table"]

__getattr__ = lazy_names(
    __name__, model="TableModel", reading="read_batches read_table", table="ReadOptions Table"
)
