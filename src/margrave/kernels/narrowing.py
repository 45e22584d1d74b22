"""Dropping the empty columns of very wide sparse rows, such as hashed features, so that they cost nothing."""

import numpy as np
from scipy import sparse

from margrave.runtime.aliases import ArrayLike, Matrix

_NARROW = 2**16  # Up to here, an array with an entry for each column costs nothing worth saving.


def used_columns(X: ArrayLike) -> np.ndarray | None:
    """The columns that X uses, if it is sparse and most of them must be empty."""
    if not sparse.issparse(X) or X.shape[1] <= max(_NARROW, X.nnz):
        return None
    return np.union1d(X.indices, [0])  # Column 0 keeps the result from being empty.


def narrowed(X: Matrix, columns: np.ndarray | None, *, keep_others: bool = False) -> Matrix:
    """A CSR matrix over just `columns`. Other entries are dropped, or each given a new column at the end."""
    if columns is None:
        return X
    rows = sparse.csr_matrix(X) if isinstance(X, np.ndarray) else X
    places: np.ndarray = np.asarray(columns.searchsorted(rows.indices))
    is_other = columns.take(places, mode="clip") != rows.indices
    others = int(np.count_nonzero(is_other))
    places[is_other] = len(columns) + np.arange(others)
    X = sparse.csr_matrix((rows.data, places, rows.indptr), (X.shape[0], len(columns) + others))
    return X if keep_others or not others else X[:, : len(columns)]


def widened(X: Matrix, columns: np.ndarray | None, width: int) -> Matrix:
    """Put a narrowed matrix's columns back in their places."""
    if columns is None or isinstance(X, np.ndarray):
        return X
    return sparse.csr_matrix((X.data, columns[X.indices], X.indptr), (X.shape[0], width))
