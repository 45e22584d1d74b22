"""Any table file, told apart by its contents, as one table or as a stream of batches."""

import os
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from margrave.tables import containers
from margrave.tables.delimited import delimited_batches
from margrave.tables.joining import join_batches
from margrave.tables.layout import without_footer
from margrave.tables.streams import display_name, open_bytes, text_blocks
from margrave.tables.table import ReadOptions, Source, Table, numbered_names

_MOST_CONTROLS = 50  # In 1000 bytes. A picture or an archive has about twice as many.
_COMMENTS = rb"(\s*+(#|//).*+)*+\s*+"
# Rows with only a label may come before the first pair. A time of day has two digits after its colon.
_LIBSVM = re.compile(_COMMENTS + rb"([-+.\deE]++\s++)+(qid|\d+):[-+.\deE]+(\s|$)")


def read_table(
    path: str | os.PathLike[str], options: ReadOptions | None = None, expected: Collection[str] = ()
) -> Table:
    """Read CSV, TSV, Excel, Parquet, JSON Lines, LIBSVM or .npz, gzipped or not. "-" is standard input.

    `expected` are names that the header is likely to hold, which help to find it and its sheet.
    """
    return join_batches(read_batches(path, options, expected))


def read_batches(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    expected: Collection[str] = (),
    as_text: Collection[str] | None = (),
) -> Iterator[Table]:
    """Yield a file's rows in batches. The columns `as_text`, or all for None, keep their exact spelling."""
    source = Source(display_name(path), options or ReadOptions())
    with open_bytes(path) as stream:
        held = None
        batches = _batches(stream, source, expected, as_text)
        # A thread that waits on a pipe could not be interrupted.
        for batch in _ahead(batches) if str(path) != "-" and Path(path).is_file() else batches:
            if len(batch):
                if held is not None:
                    yield held
                held = batch
        if held is None:
            raise ValueError(f"{source.name} has no rows of data: it is empty, or holds only a header.")
        yield without_footer(held) if source.is_grid else held


def _ahead(batches: Iterator[Table]) -> Iterator[Table]:
    """From the third on, read each batch while the one before it is in use."""
    yield from islice(batches, 1)
    batch = next(batches, None)
    with ThreadPoolExecutor(1) as pool:
        while batch is not None:
            coming = pool.submit(next, batches, None)
            yield batch
            batch = coming.result()


def _batches(
    stream: Any, source: Source, expected: Collection[str], as_text: Collection[str] | None
) -> Iterator[Table]:
    if stream.peek(8).startswith(containers.MAGIC):
        return containers.container_batches(stream, source, expected)
    blocks = text_blocks(stream, source.name, source.options.encoding)
    first = re.sub(
        rb"\A```\w*", b"", next(blocks, b""), count=1
    )  # A fence, where it was pasted from Markdown.
    first = first.rstrip().removesuffix(b"```") if first[-10:].rstrip().endswith(b"\n```") else first
    if len(re.findall(rb"[\x00-\x08\x0e-\x1a]", first[:1000])) > _MOST_CONTROLS:
        raise ValueError(
            f"{source.name} is not text. Give a CSV, Excel, Parquet, JSON Lines, LIBSVM or .npz file."
        )
    if not source.options.separator:
        if re.match(_COMMENTS + rb'(\[\s*)?\{\s*"', first):
            return containers.json_batches(chain([first], blocks), source)
        if _LIBSVM.match(first[:100_000]):
            return _libsvm_batches(chain([first], blocks), source)
    return delimited_batches(chain([first], blocks), source, expected, as_text)


def _libsvm_batches(blocks: Iterator[bytes], source: Source) -> Iterator[Table]:
    from margrave.tables.libsvm import libsvm_batches

    source.has_header, source.target = False, "label"
    for features, labels, lines in libsvm_batches(blocks, source.name):
        yield Table(pl.DataFrame({"label": labels}), source, lines, features, indexed=True)


def as_table(data: Any, options: ReadOptions) -> Table:
    """Wrap a data frame, a dict of columns, a list of rows, an array or a sparse matrix, or read a path."""
    import narwhals as nw
    from scipy import sparse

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
