"""Data that is already in memory, in any library's form, as a `Table`."""

import os
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl
from scipy import sparse

from margrave.tables.reading import read_table
from margrave.tables.table import ReadOptions, Source, Table, numbered_names


def as_table(data: Any, options: ReadOptions) -> Table:
    """Wrap a data frame, a dict of columns, a list of rows, an array or a sparse matrix, or read a path."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return read_table(data, options)
    source = Source(options=options)
    if sparse.issparse(data):
        source.has_header = False
        return Table(pl.DataFrame(), source, matrix=sparse.csr_matrix(data))
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return Table(data.collect() if isinstance(data, pl.LazyFrame) else data, source)
    if isinstance(data, dict):
        if not all(not np.isscalar(cells) and np.ndim(cells) for cells in data.values()):  # It is one row.
            data = {name: [cell] for name, cell in data.items()}
        return Table(pl.DataFrame([_series(str(name), cells) for name, cells in data.items()]), source)
    if isinstance(data, list) and data and isinstance(data[0], dict):
        return Table(pl.DataFrame(data, infer_schema_length=None, strict=False), source)
    if isinstance(frame := nw.from_native(data, eager_only=True, pass_through=True), nw.DataFrame):
        if frame.implementation.is_pandas():
            source.has_header = list(frame.columns) != list(range(frame.shape[1]))
            return Table(pl.DataFrame([_series(str(name), cells) for name, cells in data.items()]), source)
        return Table(frame.to_polars(), source)
    grid = data if isinstance(data, np.ndarray) else np.asarray(data, object)
    if grid.ndim == 1 and all(isinstance(cell, str) for cell in grid):
        grid = grid[:, None]  # Texts, for a model of one column.
    if grid.ndim != 2:
        raise ValueError(f"Expected a table or a 2D array, not {grid.ndim}D. Put a single row in a list.")
    source.has_header = False
    columns = zip(numbered_names(grid.shape[1]), np.asarray(grid).T, strict=True)
    return Table(pl.DataFrame([_series(name, cells) for name, cells in columns]), source)


def _series(name: str, cells: Any) -> pl.Series:
    """One column of any library's. Python objects of mixed types become their text."""
    dtype = getattr(cells, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufU":
        return pl.Series(name, np.asarray(getattr(cells, "values", cells)))
    if getattr(dtype, "name", "") == "category":  # pandas' categories may be numbers, and -1 codes a gap.
        levels = pl.Series(name, [*map(str, dtype.categories), None], pl.Categorical)  # type: ignore[union-attr]
        return levels.gather(np.asarray(getattr(cells, "array", cells).codes, np.int32))
    try:
        return pl.Series(name, cells)
    except (TypeError, ValueError, ImportError, OverflowError, pl.exceptions.PolarsError):
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
