"""Dropping the empty columns of very wide sparse rows, such as hashed features, so that they cost nothing."""

from typing import Any

import numpy as np
from scipy import sparse

_NARROW = 2**16  # Up to here, an array with an entry for each column costs nothing worth saving.


def used_columns(X: Any) -> np.ndarray | None:
    """The columns that X uses, if it is sparse and most of them must be empty."""
    if not sparse.issparse(X) or X.shape[1] <= max(_NARROW, X.nnz):
        return None
    return np.union1d(X.indices, [0])  # Never none at all.


def narrowed(X: Any, columns: np.ndarray | None, *, keep_others: bool = False) -> Any:
    """A CSR matrix over just `columns`. Other entries are dropped, or each given a new column at the end."""
    if columns is None:
        return X
    X = X if sparse.issparse(X) else sparse.csr_matrix(X)
    places = columns.searchsorted(X.indices)
    is_other = columns.take(places, mode="clip") != X.indices
    others = int(np.count_nonzero(is_other))
    places[is_other] = len(columns) + np.arange(others)
    X = sparse.csr_matrix((X.data, places, X.indptr), (X.shape[0], len(columns) + others))
    return X if keep_others or not others else X[:, : len(columns)]


def widened(X: Any, columns: np.ndarray | None, width: int) -> Any:
    """Put a narrowed matrix's columns back in their places."""
    if columns is None:
        return X
    return sparse.csr_matrix((X.data, columns[X.indices], X.indptr), (X.shape[0], width))
