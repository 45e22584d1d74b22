"""The check that every sparse matrix from a user passes first.

SciPy lets a matrix's arrays be edited or replaced, and neither its compiled code nor ours checks bounds. So
even a conversion to CSR can crash. Here the arrays are checked first, and SciPy gets a matrix rebuilt from
them, without whatever the user's matrix had cached about itself.
"""

from itertools import chain
from operator import index

import numpy as np
from scipy import sparse

from margrave.kernels.rows import plain
from margrave.runtime.errors import InputError
from margrave.runtime.jit import jit
from margrave.runtime.simd import item

Shape = tuple[int, int]
_INDEX_TYPES = (np.int32, np.int64)


def checked_sparse(
    matrix: sparse.spmatrix | sparse.sparray, name: str = "X", *, keep_order: bool = False
) -> sparse.csr_matrix:
    """Return a sparse matrix or array of any format as a sound CSR matrix of real numbers.

    Each row's columns ascend and none is repeated, unless `keep_order` spares the caller that sort.
    Either way `has_canonical_format` tells the truth. The result may share memory with `matrix`.
    `name` is what an error calls the matrix.
    """
    try:
        rows = _as_csr(matrix)
    except InputError as error:
        raise InputError(f"{name} {error}") from None
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{name} is a damaged sparse matrix: {error}. Build it again.") from error
    if not (keep_order or rows.has_canonical_format):
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


@jit
def has_duplicates(indices: np.ndarray, indptr: np.ndarray, width: int) -> bool:
    """Whether a row lists a column twice."""
    last_row = np.full(width, -1, indptr.dtype)
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            column = np.uintp(item(indices, at))
            if last_row[column] == row:
                return True
            last_row[column] = row
    return False


def _as_csr(matrix: sparse.spmatrix | sparse.sparray) -> sparse.csr_matrix:
    if len(matrix.shape) != 2:
        raise InputError(f"has shape {matrix.shape}, and needs two dimensions. Reshape it.")
    shape = index(matrix.shape[0]), index(matrix.shape[1])
    _require(min(shape) >= 0, "its shape is negative")
    if matrix.format != "csr":
        return _as_csr(_REBUILDERS[matrix.format](matrix, shape).tocsr())
    data = _values(matrix.data, 1)
    indices, indptr, is_canonical = _compressed_indices(matrix, *shape, len(data))
    is_same = data is matrix.data and indices is matrix.indices and indptr is matrix.indptr
    # Building a matrix takes longer than predicting a row, so one that needs no change is used as it is.
    if not (is_same and type(matrix) is sparse.csr_matrix and len(data) == len(indices)):
        matrix = sparse.csr_matrix((data[: len(indices)], indices, indptr), shape)
    matrix.has_canonical_format = is_canonical
    return matrix


def _require(is_true: bool | np.bool_, fault: str) -> None:
    if not is_true:
        raise ValueError(fault)


def _values(data: np.ndarray, ndim: int) -> np.ndarray:
    """Return stored values in a type that SciPy's compiled code takes."""
    _require(isinstance(data, np.ndarray) and data.ndim == ndim, f"its data is not a {ndim}-D array")
    if data.dtype.kind == "c":
        raise InputError("holds complex numbers. Complex data not supported: take the real part.")
    _require(data.dtype.kind in "biufO", f"its data has the type {data.dtype}")
    is_usable = data.dtype.isnative and data.dtype.char not in "egO"  # Not half, long double or object.
    return np.ascontiguousarray(data, None if is_usable else np.float64)


def _integers(values: np.ndarray, name: str) -> np.ndarray:
    """Return a vector of int32 or int64. A uint64 too large for that turns negative, and is refused later."""
    is_vector = isinstance(values, np.ndarray) and values.ndim == 1
    _require(is_vector and (values.dtype.kind in "iu" or not values.size), f"its {name} must be integers")
    return plain(values, values.dtype if values.dtype in _INDEX_TYPES else np.int64)


def _compressed_indices(
    matrix: sparse.spmatrix, lines: int, width: int, stored: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Check the indices and indptr of CSR, CSC or BSR. Return them, and whether each line's indices ascend.

    The matrix has `lines` rows (or columns, or rows of blocks) of `width` places, and `stored` values.
    """
    indices, indptr = _integers(matrix.indices, "indices"), _integers(matrix.indptr, "indptr")
    if indices.dtype != indptr.dtype:
        indices, indptr = indices.astype(np.int64), indptr.astype(np.int64)
    _require(len(indptr) == lines + 1, "its indptr does not match its shape")
    used = int(indptr[-1])
    _require(0 <= used <= min(stored, len(indices)), "its indptr does not match its entries")
    if used < len(indices):
        indices = indices[:used]
    is_rising, least, most, disorders = _scan(indices, indptr)
    _require(is_rising, "its indptr must start at 0 and never fall")
    _require(used == 0 or (least >= 0 and most < width), "its indices lie outside its shape")
    return indices, indptr, disorders == 0


@jit
def _scan(indices: np.ndarray, indptr: np.ndarray) -> tuple[bool, int, int, int]:
    """Return whether indptr rises from 0, the least and greatest index, and how many are out of order.

    `indptr` must end at `len(indices)`. The first loop ignores where lines end, so that it vectorises.
    """
    least = most = indices[0] if len(indices) else indptr[0]
    disorders, later = 0, indices[1:]
    for at in range(len(later)):
        least, most = min(least, later[at]), max(most, later[at])
        disorders += later[at] <= indices[at]
    for line in range(len(indptr) - 1):
        start, stop = indptr[line], indptr[line + 1]
        if not 0 <= start <= stop <= len(indices):
            return False, least, most, disorders
        if 0 < start < stop:  # A line may start below where the last one ended.
            disorders -= indices[np.uintp(start)] <= indices[np.uintp(start - 1)]
    return indptr[0] == 0, least, most, disorders


def _csc(matrix: sparse.csc_matrix, shape: Shape) -> sparse.csc_matrix:
    data = _values(matrix.data, 1)
    indices, indptr, _ = _compressed_indices(matrix, shape[1], shape[0], len(data))
    return sparse.csc_matrix((data[: len(indices)], indices, indptr), shape)


def _bsr(matrix: sparse.bsr_matrix, shape: Shape) -> sparse.bsr_matrix:
    data = _values(matrix.data, 3)
    count, height, width = data.shape
    _require(height and width and not shape[0] % height + shape[1] % width, "its blocks do not tile it")
    indices, indptr, _ = _compressed_indices(matrix, shape[0] // height, shape[1] // width, count)
    return sparse.bsr_matrix((data[: len(indices)], indices, indptr), shape)


def _dia(matrix: sparse.dia_matrix, shape: Shape) -> sparse.dia_matrix:
    data, offsets = _values(matrix.data, 2), _integers(matrix.offsets, "offsets")
    _require(len(data) == len(offsets), "its offsets do not match its diagonals")
    is_inside = (-shape[0] < offsets) & (offsets < shape[1])  # The others are empty, and could overflow.
    return sparse.dia_matrix((data[is_inside], offsets[is_inside]), shape)


def _triplets(data: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: Shape) -> sparse.coo_matrix:
    data, coordinates = _values(data, 1), (_integers(rows, "indices"), _integers(columns, "indices"))
    for positions, size in zip(coordinates, shape, strict=True):
        _require(len(positions) == len(data), "its indices do not match its entries")
        is_inside = not len(data) or (positions.min() >= 0 and positions.max() < size)
        _require(is_inside, "its indices lie outside its shape")
    return sparse.coo_matrix((data, coordinates), shape)


def _coo(matrix: sparse.coo_matrix, shape: Shape) -> sparse.coo_matrix:
    rows, columns = matrix.coords
    return _triplets(matrix.data, rows, columns, shape)


def _lil(matrix: sparse.lil_matrix, shape: Shape) -> sparse.coo_matrix:
    lengths = list(map(len, matrix.rows))
    _require(len(lengths) == shape[0] and lengths == list(map(len, matrix.data)), "its lists do not match")
    data = np.array(list(chain.from_iterable(matrix.data)), matrix.dtype)
    columns = np.array(list(chain.from_iterable(matrix.rows)))
    return _triplets(data, np.arange(shape[0]).repeat(lengths), columns, shape)


def _dok(matrix: sparse.dok_matrix, shape: Shape) -> sparse.coo_matrix:
    rows, columns = np.array(list(matrix.keys())).reshape(len(matrix), 2).T
    return _triplets(np.array(list(matrix.values()), matrix.dtype), rows, columns, shape)


_REBUILDERS = {"csc": _csc, "bsr": _bsr, "dia": _dia, "coo": _coo, "lil": _lil, "dok": _dok}
