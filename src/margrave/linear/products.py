"""Products of the rows with matrices, by BLAS or SciPy.

Dense rows go in pieces, so that float32 rows are never all copied to float64.
"""

import numpy as np

from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import Team, spans

_PIECE_ENTRIES = 2**18


def _pieces(X: np.ndarray) -> list[slice]:
    return spans(len(X), _PIECE_ENTRIES // X.shape[1] + 16)


def times(X: Matrix, weights: np.ndarray, team: Team | None = None) -> np.ndarray:
    """Return X·weights."""
    if not isinstance(X, np.ndarray) or X.size <= _PIECE_ENTRIES:
        return X @ weights
    out = np.empty((len(X), weights.shape[1]))
    (team or Team(1)).map(lambda span: np.matmul(X[span], weights, out=out[span]), _pieces(X))
    return out


def transposed_times(X: Matrix, values: np.ndarray) -> np.ndarray:
    """Return Xᵀ·values."""
    if not isinstance(X, np.ndarray):
        return X.T @ values
    return sum((X[span].T @ values[span] for span in _pieces(X)), np.zeros((X.shape[1], values.shape[1])))


def kernel_matrix(X: Matrix, which: np.ndarray) -> np.ndarray:
    """Return the products of some rows with each other."""
    if not isinstance(X, np.ndarray):
        rows = X[which].astype(np.float64)
        return (rows @ rows.T).toarray()
    kernel = np.zeros((len(which), len(which)))
    for span in spans(X.shape[1], 2048):
        piece = X[which, span].astype(np.float64, copy=False)
        kernel += piece @ piece.T
    return kernel
