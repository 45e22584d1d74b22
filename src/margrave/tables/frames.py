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
        return Table(data.lazy().collect(), source)
    if isinstance(data, dict):
        data = data if all(np.ndim(cells) for cells in data.values()) else {key: [data[key]] for key in data}
        return Table(pl.DataFrame([_series(str(name), cells) for name, cells in data.items()]), source)
    if isinstance(data, list) and data and isinstance(data[0], dict):
        return Table(pl.DataFrame(data, infer_schema_length=None, strict=False), source)
    if isinstance(frame := nw.from_native(data, eager_only=True, pass_through=True), nw.DataFrame):
        if frame.implementation.is_pandas():
            source.has_header = list(frame.columns) != list(range(frame.shape[1]))
            return Table(pl.DataFrame([_series(str(name), data[name]) for name in data]), source)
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
    if str(getattr(cells, "dtype", "")) == "category":  # pandas' categories may be numbers.
        return pl.Series(name, list(map(str, cells)), pl.String).cast(pl.Categorical)
    if isinstance(getattr(cells, "dtype", None), np.dtype) and cells.dtype.kind in "biufU":
        return pl.Series(name, np.asarray(cells))
    try:
        return pl.Series(name, cells)
    except (TypeError, ValueError, ImportError, OverflowError, pl.exceptions.PolarsError):
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)
