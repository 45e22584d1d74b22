"""From an estimator's kernel parameters and training rows to a kernel and its Gram matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from margrave.kernels.functions import Kernel
from margrave.kernels.gram import CallableGram, Gram, TableGram, feature_gram
from margrave.kernels.rows import dense
from margrave.runtime.threads import Team

_WHOLE_CALLABLE = 4096  # Up to this many rows, one call for the whole matrix is the quickest.


def row_count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: np.ndarray | slice) -> Any:
    """X[rows], of whatever a callable kernel takes."""
    if isinstance(X, np.ndarray | sparse.csr_matrix):
        return X[rows]
    from sklearn.utils import _safe_indexing  # Prediction needs nothing else of its half-second import.

    return _safe_indexing(X, rows)


def call_kernel(function: Callable[..., Any], A: Any, B: Any) -> np.ndarray:
    """Call the user's kernel, and check what it returns."""
    values = function(A, B)
    values = dense(values).astype(np.float64, copy=False)
    if values.shape != (expected := (row_count(A), row_count(B))):
        raise ValueError(
            f"The kernel function returned shape {values.shape}. It must return {expected}: K(A, B)."
        )
    if not np.isfinite(values).all():
        raise ValueError("The kernel function returned NaN or infinity. Check it, and X, for such values.")
    return values


def make_gram(
    team: Team,
    kernel: Kernel | Callable[..., Any] | None,
    X: Any,
    kept: np.ndarray,
    cache_bytes: int,
    *,
    zero_sum: bool,
) -> Gram:
    """The Gram matrix of the `kept` rows of X. With no kernel, X is the matrix of all rows."""
    if kernel is None and sparse.issparse(X) and len(kept) > _WHOLE_CALLABLE:
        X = _symmetric(X).astype(np.float64)
        return CallableGram(team, lambda a, b: X[kept[a]][:, kept[b]].toarray(), len(kept))
    if kernel is None:
        return TableGram(team, _symmetric(dense(X)), kept)
    if len(kept) < row_count(X):
        X = take_rows(X, kept)
    if isinstance(kernel, Kernel):
        with np.errstate(over="ignore", invalid="ignore"):
            gram = feature_gram(team, kernel, X, zero_sum=zero_sum)
        return require_no_overflow(gram, kernel)
    size = row_count(X)
    if size <= _WHOLE_CALLABLE and 8 * size**2 <= cache_bytes:
        return TableGram(team, _symmetric(call_kernel(kernel, X, X)))
    return CallableGram(team, lambda a, b: call_kernel(kernel, take_rows(X, a), take_rows(X, b)), size)


def require_no_overflow(gram: Gram, kernel: Kernel) -> Gram:
    if not gram.rounding.max() < 1e130:  # The solver squares gradients.
        raise ValueError(f"The {kernel.name} kernel overflows on X. Scale X, or lower gamma or the degree.")
    return gram


def _symmetric(matrix: Any) -> Any:
    """Refuse a matrix that is plainly not symmetric. Reading all of it would take longer than many a fit."""
    sample = slice(None, None, matrix.shape[0] // 16 + 1)
    rows, columns = matrix[sample], matrix[:, sample].T
    if abs(rows - columns).max() > 1e-4 * abs(rows).max():
        raise ValueError(
            "The kernel matrix is not symmetric. Give K(X, X), with rows and columns in one order."
        )
    return matrix
