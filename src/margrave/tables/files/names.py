"""The names of a table's columns: one each, and which of them label the rows."""

import re
from collections.abc import Sequence

import pyarrow as pa

from margrave.tables.files.limits import require_shape
from margrave.tables.table import MIXED, Source, numbered_names, quoted

# What pandas, Dask and R call the row labels that they store.
_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__|row\.?names")


def column_names(header: Sequence[str], source: Source) -> list[str]:
    """Give each column a name of its own, and tell `source` of those that are a stored index."""
    require_shape(source.name, len(header))
    copies: dict[str, int] = {}  # For each name, the number of its latest copy.
    for cell, stand_in in zip(header, numbered_names(len(header)), strict=True):
        name = stem = cell or stand_in
        while name in copies:
            copies[stem] += 1
            name = f"{stem}_{copies[stem]}"
        if cell and name != cell:
            source.note(f"The header repeats {quoted(cell)}, so the later one is {quoted(name)}.", "repeats")
        is_index = _INDEX.fullmatch(cell) or (not cell and not copies and any(header))
        if is_index and name not in source.index_columns:
            source.index_columns.append(name)
        copies[name] = 1
    return list(copies)


def flat_frame(frame: pa.Table, source: Source) -> pa.Table:
    """Make each field of a nested column a column, such as `address.city`, and give each its own name."""
    names, columns = [], []
    waiting = list(zip(frame.column_names, frame.columns, strict=True))[::-1]
    while waiting:
        name, column = waiting.pop()
        if pa.types.is_struct(column.type) and column.type != MIXED:
            fields = zip(column.type, column.flatten(), strict=True)
            waiting += [(f"{name}.{field.name}", cells) for field, cells in fields][::-1]
        else:
            names.append(name)
            columns.append(column)
    stored = (frame.schema.pandas_metadata or {}).get("index_columns", [])
    source.index_columns += [name for name in stored if name in names and name not in source.index_columns]
    return pa.table(columns, column_names(names, source))
