"""Rows as `svmutil` takes them, and as `libsvm_tools` does: a CSR matrix whose column j is index j."""

import io
from collections.abc import Mapping
from itertools import chain, pairwise
from typing import IO

import numpy as np
from scipy import sparse

from margrave.inputs.estimator import exported_by
from margrave.inputs.sparse import checked_sparse
from margrave.runtime.aliases import ArrayLike, FilePath
from margrave.runtime.errors import InputError
from margrave.tables.files.libsvm import LARGEST_INDEX, joined, libsvm_batches, read_libsvm
from margrave.tables.files.streams import text_blocks

_FORMS = "Give a list of dicts or of lists, a two-dimensional array, or a sparse matrix."


@exported_by("margrave.svmutil")
class svm_problem:
    """Training data, converted once for any number of calls of `svm_train`.

    Parameters
    ----------
    y : list, tuple or ndarray
        A label or a target for each row.
    x : list, tuple, ndarray or sparse matrix
        The rows. A dict maps indices to values. In any other row, the first value has index 1.
    isKernel : bool, default=False
        Whether the rows are those of a precomputed kernel. The first value then has index 0, and is the
        row's serial number, counted from 1.

    Attributes
    ----------
    l, n : int
        The number of rows, and the largest index.
    y : ndarray
        The labels or targets.

    Examples
    --------
    >>> from margrave.svmutil import svm_problem
    >>> problem = svm_problem([1, -1], [{1: 1, 3: 1}, {1: -1, 3: -1}])
    >>> problem.l, problem.n
    (2, 3)
    """

    def __init__(self, y: ArrayLike, x: ArrayLike, isKernel: bool = False) -> None:
        self._rows = indexed_rows(x, isKernel)
        self.l = self._rows.shape[0]
        self.y = targets_for(self.l, y)
        # The default gamma is 1 / n. LIBSVM counts empty last columns in a sparse matrix only.
        self.n = self._rows.shape[1] - 1 if sparse.issparse(x) else int(self._rows.indices.max(initial=0))


def targets_for(rows: int, y: ArrayLike) -> np.ndarray:
    try:
        targets = np.array(y, np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"y must be a list of numbers ({error}). Number the classes.") from error
    if len(targets) != rows:
        raise InputError(f"len(y) != len(x): there are {len(targets)} labels and {rows} rows.")
    return targets


def indexed_rows(x: ArrayLike, is_kernel: bool) -> sparse.csr_matrix:
    """A copy of the rows, with sorted indices and no stored zeros."""
    first = int(not is_kernel)
    if sparse.issparse(x) or (isinstance(x, np.ndarray) and x.dtype.kind in "biuf"):
        if x.ndim != 2:
            raise InputError(f"x has shape {x.shape}. {_FORMS}")
        matrix = sparse.csr_matrix(checked_sparse(x, "x") if sparse.issparse(x) else x.astype(np.float64))
        parts = matrix.data.astype(np.float64), matrix.indices + first, matrix.indptr.copy()
        rows = sparse.csr_matrix(parts, (matrix.shape[0], matrix.shape[1] + first))
    else:
        rows = _listed_rows(x, first)
    if not np.isfinite(rows.data).all():
        row = rows.indptr.searchsorted(np.isfinite(rows.data).argmin(), side="right") - 1
        raise InputError(f"x[{row}] has NaN or infinity. Drop that row, or fill the value in.")
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows


def _listed_rows(x: ArrayLike, first: int) -> sparse.csr_matrix:
    try:
        pairs = [_indices_and_values(row, first) for row in x]
        ends = np.cumsum([0, *(len(values) for _, values in pairs)])
        indices, values = (
            np.fromiter(chain.from_iterable(pair[side] for pair in pairs), np.float64, ends[-1])
            for side in (0, 1)
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"x is not rows of numbers ({error}). {_FORMS}") from error
    if not ((indices >= 0) & (indices <= LARGEST_INDEX) & (indices == np.floor(indices))).all():
        raise InputError(f"The indices in x must be whole numbers from 0 to {LARGEST_INDEX}.")
    shape = len(pairs), int(indices.max(initial=0)) + 1
    return sparse.csr_matrix((values, indices.astype(np.int32), ends), shape)


def _indices_and_values(row: ArrayLike, first: int) -> tuple[ArrayLike, ArrayLike]:
    if isinstance(row, Mapping):
        return row.keys(), row.values()
    if isinstance(row, tuple) and len(row) == 2 and isinstance(row[0], np.ndarray):
        if len(row[0]) != len(row[1]):
            raise ValueError("a row's indices and values differ in number")
        return row[0] + first, row[1]
    if isinstance(row, str):
        raise TypeError("a row is text")
    return range(first, first + len(row)), row


def as_dicts(rows: sparse.csr_matrix, first_index: int = 0) -> list[dict[int, float]]:
    indices, values = (rows.indices + first_index).tolist(), rows.data.tolist()
    spans = pairwise(rows.indptr.tolist())
    return [dict(zip(indices[start:end], values[start:end], strict=True)) for start, end in spans]


def svm_read_problem(data_source: FilePath | IO, return_scipy: bool = False) -> tuple[ArrayLike, ArrayLike]:
    """Read a data file in LIBSVM's format.

    Parameters
    ----------
    data_source : str, path-like or open file
        The file. One that is given by name may be compressed.
    return_scipy : bool, default=False
        Whether to return an array and a CSR matrix, whose first column is index 1 unless the file uses 0.

    Returns
    -------
    y : list of float, or ndarray
        The labels or targets.
    x : list of dict, or csr_matrix
        The rows. Each dict maps indices to values.

    Examples
    --------
    >>> import io
    >>> from margrave.svmutil import svm_read_problem
    >>> svm_read_problem(io.StringIO("+1 1:0.5 3:2\\n-1 2:1\\n"))
    ([1.0, -1.0], [{1: 0.5, 3: 2.0}, {2: 1.0}])
    """
    if hasattr(data_source, "read"):
        text, name = data_source.read(), str(getattr(data_source, "name", "The data"))
        stream: io.BufferedReader
        stream = io.BufferedReader(io.BytesIO(text.encode() if isinstance(text, str) else text))
        rows, labels, _ = joined(libsvm_batches(text_blocks(stream, name), name))
    else:
        rows, labels, _ = read_libsvm(data_source)
    if not return_scipy:
        return labels.tolist(), as_dicts(rows)
    rows = rows[:, rows.indices.min(initial=1) :]
    rows.eliminate_zeros()
    return labels, rows
