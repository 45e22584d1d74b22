"""Stretching each column of a sparse matrix to one range, as x·coef + offset."""

import numpy as np
from scipy import sparse

from margrave.inputs.sparse import checked_sparse
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError


def csr_find_scale_param(x: ArrayLike, lower: float = -1, upper: float = 1) -> dict[str, np.ndarray]:
    """Find the scaling that takes each column's least value to `lower` and its greatest to `upper`.

    Parameters
    ----------
    x : sparse matrix
        The training rows. An absent value counts as 0.
    lower, upper : float, default=-1 and 1
        The limits. With `lower=0`, rows that have no negative values stay sparse.

    Returns
    -------
    dict
        The arrays "coef" and "offset", for `csr_scale`. Both are 0 for a constant column.

    Examples
    --------
    >>> from scipy import sparse
    >>> from margrave.svmutil import csr_find_scale_param
    >>> csr_find_scale_param(sparse.csr_matrix([[0, 5], [4, 5]]), lower=0)
    {'coef': array([0.25, 0.  ]), 'offset': array([0., 0.])}
    """
    if not lower < upper:
        raise InputError(f"lower must be below upper, and they are {lower} and {upper}.")
    rows = _rows(x)
    low, high = (end(axis=0).toarray().ravel() for end in (rows.min, rows.max))
    coef = np.divide(upper - lower, high - low, out=np.zeros(len(low)), where=high > low)
    return {"coef": coef, "offset": np.where(high > low, lower - low * coef, 0)}


def csr_scale(x: ArrayLike, scale_param: dict[str, np.ndarray]) -> sparse.csr_matrix:
    """Scale some rows. Values outside the range that was measured are not clipped.

    Parameters
    ----------
    x : sparse matrix
        The rows. Columns that it lacks count as 0, and columns that were not measured become 0.
    scale_param : dict
        What `csr_find_scale_param` returned.

    Returns
    -------
    csr_matrix
        The scaled rows.

    Examples
    --------
    >>> from scipy import sparse
    >>> from margrave.svmutil import csr_find_scale_param, csr_scale
    >>> x = sparse.csr_matrix([[0.0], [1], [4]])
    >>> csr_scale(x, csr_find_scale_param(x)).toarray().tolist()
    [[-1.0], [-0.5], [1.0]]
    """
    rows, coef, offset = _rows(x), scale_param["coef"], scale_param["offset"]
    spare = max(rows.shape[1] - len(coef), 0)
    coef, offset = np.pad(coef, (0, spare)), np.pad(offset, (0, spare))
    scaled = sparse.csr_matrix(
        (rows.data * coef[rows.indices], rows.indices, rows.indptr), (rows.shape[0], len(coef))
    )
    return scaled + sparse.csr_matrix(offset[None])[np.zeros(rows.shape[0], np.intp)]


def _rows(x: ArrayLike) -> sparse.csr_matrix:
    if not sparse.issparse(x):
        raise InputError("x must be a sparse matrix. Read it with svm_read_problem(..., return_scipy=True).")
    return sparse.csr_matrix(checked_sparse(x, "x"), dtype=np.float64)
