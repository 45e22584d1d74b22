"""Cutting a matrix into blocks of rows, so that no step needs a copy of all of it."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from margrave.bayes.memory import require_memory
from margrave.kernels.rows import dense, plain
from margrave.runtime.jit import jit
from margrave.runtime.simd import SQUARE, copy_transposed
from margrave.runtime.threads import Team

Item = TypeVar("Item")
Result = TypeVar("Result")

# Up to this many values, NumPy reorders a block well enough, and nothing need be compiled.
_CACHED_VALUES = 1 << 16
_TRANSPOSED = (np.float64, np.float32, np.int64)
# Rows of a column that are copied in one run, which is long enough for the processor to fetch ahead.
_BAND = 256


class UnusableValueError(ValueError):
    """A loop met a value that it cannot use. An estimator catches this, and looks for the place."""


def dense_rows(X: Any, rows: slice) -> np.ndarray:
    """Return `X[rows]` as C-ordered float32 or float64, which is a view where X already is."""
    block = X[rows]
    if type(block) is not np.ndarray:
        block = dense(block)
    is_by_column = block.strides[0] == block.itemsize < block.strides[1] and block.flags.aligned
    if is_by_column and block.size > _CACHED_VALUES and block.dtype in _TRANSPOSED:
        _copy_columns(block, out := np.empty(block.shape))
        return out
    return plain(block, np.float32 if block.dtype == np.float32 else np.float64)


def sparse_rows(X: Any, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR matrix's data and indices, and the part of indptr that marks out these rows."""
    return plain(X.data, None), plain(X.indices, None), plain(X.indptr[rows.start : rows.stop + 1], None)


@jit
def _copy_columns(columns: np.ndarray, out: np.ndarray) -> None:
    """Copy a square at a time. NumPy would fetch every cache line eight times."""
    (rows, width), step = out.shape, columns.strides[1] // columns.itemsize
    if min(rows, width) < SQUARE:
        for row in range(rows):
            for j in range(width):
                out[row, j] = columns[row, j]
        return
    for band in range(0, rows, _BAND):
        for j in range(0, width, SQUARE):
            for row in range(band, min(band + _BAND, rows), SQUARE):
                top, left = min(row, rows - SQUARE), min(j, width - SQUARE)  # The last squares overlap.
                copy_transposed(columns, None, step, left * step + top, out, top * width + left, width)


def is_thin(X: Any) -> bool:
    """Whether X is CSR without repeats, and so empty that its entries are quicker to visit than its cells."""
    return (
        sparse.issparse(X)
        and X.format == "csr"
        and 8 * X.nnz < X.shape[0] * X.shape[1]
        and X.has_canonical_format
    )


def dense_whole(X: Any) -> np.ndarray:
    """All of X as an array, for the few calls whose result is as large."""
    require_memory(5 * X.shape[0] * X.shape[1], "A dense table of these rows", "Pass fewer at a time.")
    return dense_rows(X, slice(None))


def run_all(team: Team | None, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`team.map`, or a plain loop where there is no team."""
    return [function(item) for item in items] if team is None else team.map(function, items)


def fold(team: Team | None, measure: Callable[[slice], Any], blocks: Sequence[slice]) -> Any:
    """Measure blocks side by side and merge them in order, holding only a few results at a time."""
    wave = 1 if team is None else 8 * team.size
    merged: list[Any] = []
    for start in range(0, len(blocks), wave):
        parts = run_all(team, measure, blocks[start : start + wave])
        merged = [reduce(lambda a, b: a.merged(b), merged + parts)]
    return merged[0]
