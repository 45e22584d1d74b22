"""Cutting a matrix into blocks of rows, so that no step needs a copy of all of it."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from margrave.inputs.sparse import checked_sparse
from margrave.kernels.rows import plain
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.jit import jit
from margrave.runtime.memory import available_bytes
from margrave.runtime.simd import SQUARE, copy_transposed

# Up to this many values, NumPy reorders a block well enough, and nothing need be compiled.
_CACHED_VALUES = 1 << 16
_TRANSPOSED = (np.float64, np.float32, np.int64)
# This many rows of a column are copied in one run, which is long enough for the processor to fetch ahead.
_BAND = 256


class UnusableValueError(InputError):
    """A loop met a value that it cannot use. An estimator catches this, and looks for the place."""


def require_memory(numbers: int, purpose: str, remedy: str) -> None:
    """Refuse to go on if this many float64 values cannot fit, before any is allocated."""
    if 8 * numbers > available_bytes():
        raise InputError(
            f"{purpose} would need about {8 * numbers / 1e9:,.1f} GB of memory, "
            f"and this machine has {available_bytes() / 1e9:,.1f} GB. {remedy}"
        )


def as_matrix(X: ArrayLike) -> Matrix:
    """Validate X for the public functions that belong to no estimator, and so do without scikit-learn."""
    if sparse.issparse(X):
        return checked_sparse(X).astype(np.float64, copy=False)
    X = np.ma.filled(X.astype(np.float64), np.nan) if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
    if X.ndim != 2 or X.dtype.kind not in "biuf":
        raise InputError(f"X must be a matrix of real numbers, and has shape {X.shape} and type {X.dtype}.")
    return X


def dense_rows(X: Matrix, rows: slice) -> np.ndarray:
    """Return `X[rows]` as C-ordered float32 or float64, which is a view where X already is."""
    block = X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()
    is_by_column = block.strides[0] == block.itemsize < block.strides[1] and block.flags.aligned
    if is_by_column and block.size > _CACHED_VALUES and block.dtype in _TRANSPOSED:
        step = block.strides[1] // block.itemsize
        memory = as_strided(block, ((block.shape[1] - 1) * step + len(block),), (block.itemsize,))
        _copy_columns(memory, step, out := np.empty(block.shape))
        return plain(out)
    return plain(block, np.float32 if block.dtype == np.float32 else np.float64)


def sparse_rows(X: sparse.csr_matrix, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a CSR matrix's data and indices, and the part of indptr that marks out these rows."""
    return plain(X.data), plain(X.indices), plain(X.indptr[rows.start : rows.stop + 1])


@jit
def _copy_columns(columns: np.ndarray, step: int, out: np.ndarray) -> None:
    """Copy columns that start `step` apart into rows. Going by squares fetches each cache line only once."""
    rows, width = out.shape
    if min(rows, width) < SQUARE:
        for row in range(rows):
            for j in range(width):
                out[row, j] = columns[np.uintp(j * step + row)]
        return
    for band in range(0, rows, _BAND):
        for j in range(0, width, SQUARE):
            for row in range(band, min(band + _BAND, rows), SQUARE):
                top, left = min(row, rows - SQUARE), min(j, width - SQUARE)  # The last squares overlap.
                copy_transposed(columns, None, step, left * step + top, out, top * width + left, width)


def is_mostly_zero(X: Matrix) -> bool:
    """Whether X is CSR, and so empty that its entries are quicker to visit than its cells."""
    return not isinstance(X, np.ndarray) and 8 * X.size < X.shape[0] * X.shape[1]


def dense_whole(X: Matrix) -> np.ndarray:
    """Return all of X as an array, for the few calls whose result is as large."""
    require_memory(5 * X.shape[0] * X.shape[1], "A dense table of these rows", "Pass fewer at a time.")
    return dense_rows(X, slice(None))
