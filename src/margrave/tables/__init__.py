"""Users' tables: reading them, deciding what their columns mean, and models that take them raw.

    files -> batches of cells -> ColumnStats -> Schema -> Encoder -> estimator -> evaluation

Names load on first use, so that reading a file does not wait for scikit-learn.
"""

from typing import TYPE_CHECKING

from margrave.runtime.lazy import lazy_names
from margrave.runtime.old_pickles import PickledRecord, retire_module

if TYPE_CHECKING:
    from margrave.tables.files.reading import read_batches, read_table
    from margrave.tables.model import TableModel
    from margrave.tables.table import ReadOptions, Table

__all__ = ["ReadOptions", "Table", "TableModel", "read_batches", "read_table"]

_HOMES = {"model": "TableModel", "files.reading": "read_batches read_table", "table": "ReadOptions Table"}
__getattr__ = lazy_names(__name__, **_HOMES)

# Pickles from 0.2.0 name these classes.
_PARTS = {name: type(name, (PickledRecord,), {}) for name in ("NumberPart", "LevelsPart", "SparsePart")}
retire_module(f"{__name__}.parts", **_PARTS)
retire_module(f"{__name__}.categories", Levels=PickledRecord)
