"""The rules that choose γ from the training rows."""

import numpy as np
from scipy import sparse

from margrave.cluster import PartitionedRows, Rows, map_rows
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.kernels.rows import plain
from margrave.runtime.aliases import Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.jit import jit_sums
from margrave.runtime.threads import spans

GAMMA_RULES = ("variance", "scale", "auto")


def resolve_gamma(name: str, gamma: float | str, X: Rows, weights: np.ndarray) -> float:
    """Apply a rule for γ. "variance" makes γ times the kernel's metric 1 for an average row:

    rbf            1 / mean of ‖x - mean‖², which is the sum of the columns' variances
    chi2           1 / mean of χ²(x, mean)
    poly, sigmoid  1 / mean of ‖x‖²
    """
    if name in ("linear", "intersection"):
        return 1.0
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / int(X.shape[1])
    width, X = int(X.shape[1]), narrowed(X, used_columns(X))
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        if gamma == "scale":  # scikit-learn's rule, which takes all entries together and ignores weights.
            means, variances = column_moments(X, np.ones(len(weights)))
            mean = means[0] + ((means - means[0]).sum() - (width - len(means)) * means[0]) / width
            mean_metric = (variances + np.square(means - mean)).sum() + (width - len(means)) * mean**2
        elif name == "rbf":
            mean_metric = column_moments(X, weights)[1].sum()
        elif name == "chi2":
            mean_metric = _mean_chi2(X, weights)
        else:
            means, variances = column_moments(X, weights)
            mean_metric = (variances + np.square(means)).sum()
        resolved = 1 / mean_metric if mean_metric else 1.0
    has_underflowed = not mean_metric and 0 < max(map_rows(_largest_size, X)) < 1e-140
    if has_underflowed or not 0 < resolved < np.inf:
        raise InputError("The numbers in X are too large or too small to square in float64. Rescale X.")
    return float(resolved)


def _largest_size(X: Matrix) -> float:
    return float(abs(X).max())


def column_moments(X: Rows, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's weighted mean and variance. A constant column's variance is exactly zero."""
    if isinstance(X, PartitionedRows):
        parts = [part for part in X.map(_partition_moments, weights) if part]
        totals, means, variances = map(np.array, zip(*parts, strict=True))
        mean, between = column_moments(means, totals)
        return mean, between + np.average(variances, axis=0, weights=totals)
    shares = weights / weights.sum()
    if isinstance(X, np.ndarray):
        return _dense_moments(plain(X, np.float64), shares, int(shares.argmax()))
    entry_shares = shares.repeat(np.diff(X.indptr))
    # Columns with no zero may have an offset, so they are measured from one of their own values.
    is_full = np.bincount(X.indices, entry_shares > 0, X.shape[1]) == np.count_nonzero(shares)
    origin = np.where(is_full, X[[shares.argmax()]].toarray()[0], 0).astype(np.float64)
    values = X.data - origin[X.indices]
    means = np.bincount(X.indices, entry_shares * values, X.shape[1])
    stored = np.bincount(X.indices, entry_shares * np.square(values - means[X.indices]), X.shape[1])
    zeros = np.where(is_full, 0, 1 - np.bincount(X.indices, entry_shares, X.shape[1]))
    return origin + means, stored + np.maximum(zeros, 0) * np.square(means)


def _partition_moments(X: Matrix, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray] | None:
    return (weights.sum(), *column_moments(X, weights)) if weights.any() else None


@jit_sums
def _dense_moments(X: np.ndarray, shares: np.ndarray, origin_row: int) -> tuple[np.ndarray, np.ndarray]:
    means, variances = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    origin = X[origin_row]
    for row in range(len(X)):
        for column in range(X.shape[1]):
            means[column] += shares[row] * (X[row, column] - origin[column])
    for column in range(X.shape[1]):
        means[column] += origin[column]
    for row in range(len(X)):
        if shares[row]:
            for column in range(X.shape[1]):
                variances[column] += shares[row] * (X[row, column] - means[column]) ** 2
    return means, variances


def _mean_chi2(X: Rows, weights: np.ndarray) -> float:
    means, shares = column_moments(X, weights)[0], weights / weights.sum()
    mean_chi2 = means.sum() + sum(map_rows(_chi2_excess, X, shares, means=means))
    return float(mean_chi2) if mean_chi2 > 1e-12 * means.sum() else 0.0


def _chi2_excess(X: Matrix, shares: np.ndarray, means: np.ndarray) -> float:
    """Return how far the rows' weighted χ² from the mean row m exceeds that of rows of zeros.

    A zero adds m to χ², and any other entry x adds (x - m)² / (x + m), so only those entries are visited.
    """
    total = 0.0
    for span in spans(len(shares), len(shares) if sparse.issparse(X) else 2**20 // X.shape[1] + 1):
        part = sparse.coo_matrix(X[span])
        x, mean = part.data.astype(np.float64), means[part.col]
        terms = np.divide(np.square(x - mean), x + mean, out=np.zeros(len(x)), where=x + mean > 0)
        total += (shares[span][part.row] * (terms - mean)).sum()
    return total
