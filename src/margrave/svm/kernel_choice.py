"""From an estimator's kernel parameters and training rows to a kernel and its Gram matrix."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from margrave.cluster import PartitionedRows
from margrave.inputs.sparse import checked_sparse
from margrave.kernels.functions import Kernel
from margrave.kernels.gram import CallableGram, Gram, StoredGram, feature_gram
from margrave.kernels.rows import dense
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team

# A user's kernel. It takes two collections of rows, of any type, and returns the matrix between them.
KernelFunction = Callable[[ArrayLike, ArrayLike], ArrayLike]
_CHECKED_WHOLE = 512  # Rows.
_WHOLE_CALLABLE = 4096  # Up to this many rows, one call for the whole matrix is the quickest.


def row_count(X: ArrayLike) -> int:
    """The number of rows in whatever a kernel function takes. A sparse matrix has no `len`."""
    return int(X.shape[0]) if isinstance(X, PartitionedRows) or sparse.issparse(X) else len(X)


def take_rows(X: ArrayLike, rows: np.ndarray | slice) -> ArrayLike:
    """X[rows], of whatever a callable kernel takes."""
    if isinstance(X, np.ndarray | sparse.csr_matrix):
        return X[rows]
    # Despite its underscore, this is in scikit-learn's public API. Importing it takes half a second.
    from sklearn.utils import _safe_indexing

    return _safe_indexing(X, rows)


def call_kernel(
    function: KernelFunction, A: ArrayLike, B: ArrayLike, columns: int | None = None
) -> np.ndarray:
    """Call the user's kernel, and check what it returns. `columns` is the number of rows that B must have."""
    expected = row_count(A), row_count(B) if columns is None else columns
    values = function(A, B)
    values = checked_sparse(values, name="The kernel's result") if sparse.issparse(values) else values
    values = dense(values).astype(np.float64, copy=False)
    if values.shape != expected:
        raise InputError(
            f"The kernel function returned shape {values.shape}. It must return {expected}: K(A, B)."
        )
    if not np.isfinite(values).all():
        raise InputError("The kernel function returned NaN or infinity. Check it, and X, for such values.")
    return values


def make_gram(
    team: Team,
    kernel: Kernel | KernelFunction | None,
    X: ArrayLike,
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
        return StoredGram(team, _symmetric(dense(X)), kept)
    if len(kept) < row_count(X):
        X = take_rows(X, kept)
    if isinstance(kernel, Kernel):
        with np.errstate(over="ignore", invalid="ignore"):
            gram = feature_gram(team, kernel, X, zero_sum=zero_sum)
        return require_no_overflow(gram, kernel)
    size = row_count(X)
    if size <= _WHOLE_CALLABLE and 8 * size**2 <= cache_bytes:
        return StoredGram(team, _symmetric(call_kernel(kernel, X, X)))
    return CallableGram(team, lambda a, b: call_kernel(kernel, take_rows(X, a), take_rows(X, b)), size)


def require_no_overflow(gram: Gram, kernel: Kernel) -> Gram:
    if not gram.rounding.max() < 1e130:  # The solver squares gradients.
        raise InputError(f"The {kernel.name} kernel overflows on X. Scale X, or lower gamma or the degree.")
    return gram


def _symmetric(matrix: Matrix) -> Matrix:
    """Refuse a matrix that is not symmetric. A large one is sampled, as reading it can outlast the fit."""
    sample = slice(None, None, 1 if matrix.shape[0] <= _CHECKED_WHOLE else matrix.shape[0] // 16)
    rows, columns = matrix[sample], matrix[:, sample].T
    if abs(rows - columns).max() > 1e-4 * abs(rows).max():
        raise InputError(
            "The kernel matrix is not symmetric. Give K(X, X), with rows and columns in one order."
        )
    return matrix
