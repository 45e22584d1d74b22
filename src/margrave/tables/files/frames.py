"""Data that is already in memory, in any library's form, as a `Table`."""

import os
from collections.abc import Iterable, Mapping, Sized

import narwhals as nw
import numpy as np
import pyarrow as pa
from scipy import sparse

from margrave.inputs.sparse import checked_sparse
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError
from margrave.tables.files.json_rows import Records
from margrave.tables.files.names import flat_frame
from margrave.tables.files.reading import read_table
from margrave.tables.files.values import array_column, column_of
from margrave.tables.table import ReadOptions, Source, Table, numbered_names


def as_table(data: ArrayLike, options: ReadOptions | None = None) -> Table:
    """Wrap a data frame, a dict of columns, a list of rows, an array or a sparse matrix, or read a path."""
    if isinstance(data, Table):
        return data
    if isinstance(data, str | os.PathLike):
        return read_table(data, options)
    source = Source(options=options or ReadOptions())
    if sparse.issparse(data):
        source.has_header = False
        return Table(pa.table({}), source, matrix=checked_sparse(data))
    if isinstance(data, Mapping) and not all(map(_is_column, data.values())):
        data = [dict(data)]  # It is one row.
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return Table(Records(source).table(enumerate(data)).frame, source)
    if isinstance(data, pa.Table | pa.RecordBatch | pa.RecordBatchReader):
        data = pa.table(data)
    else:
        named = list(_named_columns(data, source))
        columns = [as_column(cells) for _, cells in named]
        if len(lengths := set(map(len, columns))) > 1:
            raise InputError(
                f"The columns have from {min(lengths)} to {max(lengths)} cells. Make them equal."
            )
        data = pa.table(columns, [str(name) for name, _ in named])
    return Table(flat_frame(data, source), source)


def _is_column(cells: object) -> bool:
    return isinstance(cells, Sized) and not isinstance(cells, str | bytes | Mapping)


def _named_columns(data: ArrayLike, source: Source) -> Iterable[tuple[object, ArrayLike]]:
    if isinstance(data, Mapping):
        return data.items()
    if nw.dependencies.is_pandas_dataframe(data):  # Narwhals refuses one that repeats a name.
        source.has_header = list(data.columns) != list(range(data.shape[1]))
        return data.items()
    if isinstance(frame := nw.from_native(data, pass_through=True), nw.LazyFrame):
        return _named_columns(frame.collect().to_native(), source)
    if isinstance(frame, nw.DataFrame):
        return [(name, frame.get_column(name).to_native()) for name in frame.columns]
    grid = np.asarray(data, object) if not isinstance(data, np.ndarray | np.ma.MaskedArray) else data
    grid = np.asarray(grid) if isinstance(grid, np.matrix) else grid
    if grid.ndim == 1 and grid.dtype.names:
        return [(name, grid[name]) for name in grid.dtype.names]
    if grid.ndim == 1 and all(isinstance(cell, str) for cell in grid):
        grid = grid[:, None]  # Texts, for a model of one column.
    if grid.ndim != 2:
        raise InputError(f"Expected a table or a 2D array, not {grid.ndim}D. Put a single row in a list.")
    source.has_header = False
    return zip(numbered_names(grid.shape[1]), grid.T, strict=True)


def as_column(cells: ArrayLike) -> pa.Array | pa.ChunkedArray:
    """One column of any library's. In a column of Python objects, each keeps its own type."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if isinstance(cells, np.ndarray):
        return array_column(cells) if cells.ndim == 1 else column_of(cells.tolist())
    if isinstance(series := nw.from_native(cells, series_only=True, pass_through=True), nw.Series):
        try:
            if series.dtype != nw.Object and not (
                series.implementation.is_pandas() and cells.dtype == object
            ):
                return series.to_arrow()
        except (pa.ArrowException, TypeError):
            pass  # Arrow has no such type: it is sparse or complex, or its categories are of several types.
    return column_of(list(cells))
