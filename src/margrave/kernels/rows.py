"""The layouts of data in compiled code: an array, `SparseRows`, `ExpandedRows` and `StoredValues`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.jit import jit, jit_sums
from margrave.runtime.threads import Team, spans

MAX_COLUMNS = 2**31 - 1  # Column numbers are int32.
VALUES, MAGNITUDES, SQUARES = range(3)


class SparseRows(NamedTuple):
    """A CSR matrix and the squared length of each row."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    squares: np.ndarray
    width: int
    are_integers: bool = False  # Set on a float32 copy whose original holds only whole numbers.

    def transposed(self) -> "SparseRows":
        matrix = sparse.csr_matrix(self[:3], (len(self.squares), self.width))
        return sparse_rows(matrix.T.tocsr(), self.data.dtype)


class ExpandedRows(NamedTuple):
    """Dense rows and their squared lengths. If many values are 0, the others are also listed as in CSR."""

    values: np.ndarray
    squares: np.ndarray
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray  # This is empty if there is no list.


class StoredValues(NamedTuple):
    """Kernel values that are already known: K(i, j) = values[starts[i] + j]."""

    values: np.ndarray
    starts: np.ndarray


Features = np.ndarray | SparseRows | ExpandedRows
Rows = Features | StoredValues


def as_rows(X: Matrix, dtype: DTypeLike = np.float64) -> Features:
    """View an array or a CSR matrix as rows, copying only what has another type or order."""
    return plain(X, dtype) if isinstance(X, np.ndarray) else sparse_rows(X, dtype)


def sparse_rows(X: sparse.csr_matrix, dtype: DTypeLike = np.float64) -> SparseRows:
    if X.shape[1] > MAX_COLUMNS:
        raise InputError(f"X has {X.shape[1]} columns; the limit is {MAX_COLUMNS}. Drop the empty ones.")
    data, indptr = plain(X.data, dtype), plain(X.indptr, np.intp)
    squares = _sums(data, indptr, SQUARES).astype(dtype, copy=False)
    return SparseRows(data, plain(X.indices, np.int32), indptr, squares, int(X.shape[1]))


def dense(matrix: ArrayLike) -> np.ndarray:
    """An array, whether or not the matrix is sparse."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def plain(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """A read-only, C-ordered view or copy.

    Numba compiles a function once for read-only arrays and again for writable ones. Users bring both, so
    compiled code gets all data in the first form.
    """
    array = np.ascontiguousarray(array, dtype)
    view = array.view() if array.flags.aligned else array.copy()
    view.setflags(write=False)
    return view


def sample_rows(count: int) -> np.ndarray:
    """Up to 32 rows, evenly spaced. A sample of a sample is all of it."""
    return np.arange(0, count, (count + 31) // 32)


def typical_row(X: Matrix) -> np.ndarray:
    """A median of some rows: a centre that outliers do not move, and exact for a constant column.

    A sparse column with zeros among them has no offset, and gets none, so that it can stay sparse.
    """
    sample = X[sample_rows(X.shape[0])]
    if not sparse.issparse(sample):
        return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    columns, counts = np.unique(sample.indices, return_counts=True)
    row, full = np.zeros(X.shape[1]), columns[counts == sample.shape[0]]
    row[full] = typical_row(sample[:, full].toarray())
    return row


def centred(X: Matrix, centre: np.ndarray) -> Matrix:
    """An array or a CSR matrix, less `centre` in each row."""
    if not centre.any():
        return X
    return X - (sparse.csr_matrix(centre)[np.zeros(X.shape[0], int)] if sparse.issparse(X) else centre)


def single_precision(rows: Features, origin: np.ndarray, team: Team | None = None) -> Features:
    """A float32 copy, less `origin` if the rows are an array."""
    if isinstance(rows, ExpandedRows):
        values = single_precision(rows.values, np.zeros(rows.values.shape[1]), team)
        with np.errstate(over="ignore"):
            data, squares = plain(rows.data, np.float32), rows.squares.astype(np.float32)
        return rows._replace(values=values_of(values), squares=squares, data=data)
    if isinstance(rows, SparseRows):
        with np.errstate(over="ignore"):
            data, squares = plain(rows.data, np.float32), rows.squares.astype(np.float32)
        return rows._replace(data=data, squares=squares, are_integers=_are_integers(rows.data))
    out = np.empty(rows.shape, np.float32)
    if team is None:
        _subtract(rows, origin, out)
    else:
        team.map(
            lambda span: _subtract(rows[span], origin, out[span]),
            spans(len(rows), 2**18 // rows.shape[1] + 1),
        )
    return plain(out)


@jit
def _are_integers(values: np.ndarray) -> bool:
    for value in values:  # noqa: SIM110
        if value != np.floor(value):
            return False
    return True


@jit
def _subtract(rows: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(rows)):
        for column in range(len(origin)):
            out[row, column] = rows[row, column] - origin[column]


def values_of(rows: Rows) -> np.ndarray:
    """The array that holds the numbers."""
    return rows if isinstance(rows, np.ndarray) else rows[0]


def count_of(rows: Features) -> int:
    return len(rows if isinstance(rows, np.ndarray) else rows.squares)


def squared_lengths(rows: Features) -> np.ndarray:
    return row_sums(rows, SQUARES) if isinstance(rows, np.ndarray) else rows.squares


def row_sums(rows: Features, of: int) -> np.ndarray:
    """Each row's sum of `VALUES`, `MAGNITUDES` or `SQUARES`."""
    if isinstance(rows, SparseRows):
        return _sums(rows.data, rows.indptr, of)
    values = values_of(rows)
    return _sums(values.ravel(), plain(np.arange(len(values) + 1) * values.shape[1]), of)


def terms_per_row(rows: Features) -> float:
    """How many products one kernel value sums, on average."""
    if isinstance(rows, np.ndarray) or not len(rows.indptr):
        return values_of(rows).shape[1]
    return len(rows.data) / max(1, len(rows.squares))


@jit_sums
def _sums(values: np.ndarray, starts: np.ndarray, of: int) -> np.ndarray:
    sums = np.empty(len(starts) - 1)
    for row in range(len(sums)):
        entries = values[starts[row] : starts[row + 1]]
        total = 0.0
        for at in range(len(entries)):
            value = np.float64(entries[at])
            total += value * value if of == SQUARES else abs(value) if of == MAGNITUDES else value
        sums[row] = total
    return sums


@jit_sums
def all_finite(values: np.ndarray) -> bool:
    residue = values.dtype.type(0)
    for at in range(len(values)):
        residue += values[at] * values.dtype.type(0)
    return bool(residue == 0)
