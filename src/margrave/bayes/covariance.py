"""From full moments to Gaussians that are always usable, and exact wherever they can be.

1. Columns that tell nothing more than the others are set aside: constants, copies and combinations.
2. A covariance that is well-conditioned on the remaining columns is used as it is.
3. One that is still singular is blended with the pooled covariance and that matrix's diagonal, as in
   Friedman's regularised discriminant analysis, but with a diagonal that follows each column's unit.

No step depends on a column's offset or unit.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from margrave.bayes.blocks import dense_rows
from margrave.bayes.gaussians import FullGaussians, inverse_cholesky, log_determinants
from margrave.bayes.moments import Moments, ratio

# A column depends on the others if they leave less than this share of its variance: well above the
# rounding in a sum of squares, and far below what measurements have.
_DEPENDENT = 1e-10
# The blend for a singular class. These did best on average over digits, USPS, Fashion-MNIST, cover type,
# letter, wine and breast cancer, trained on 16 to 12,000 rows; nearby values do almost as well.
_TO_POOLED, _TO_DIAGONAL = 0.1, 0.2
# Beside a repaired class, one with fewer rows than this for each column is repaired too. Left alone, it
# would fit its own rows so tightly that it lost every new row to the repaired one.
_THIN = 2
# And all are, if another's columns depend so nearly on each other that a repair would add more than about
# this to its ln|Σ|. Left alone, it would have that head start, and take the repaired classes' rows.
_MOST_HEAD_START = 20
# A column that varies between classes only is given this share of its overall variance within them.
_SEPARATOR = 0.1
# The spread between classes is scaled down to this many times that within, lest it hide the latter.
_MOST_BETWEEN = 1e3


def estimate(moments: Moments, shrinkage: float, shared: bool) -> "EstimatedGaussians":
    """Each class's Gaussian, with the covariance divided by n - 1."""
    classes, width = moments.mean.shape
    overall_mean, overall = moments.pooled()
    mean = np.where(moments.weight > 0, moments.mean, overall_mean)
    covariance = moments.covariance(ddof=1)
    variance = covariance.diagonal(axis1=1, axis2=2)
    has_spread = variance.sum(axis=1) > 0
    freedom = moments.divisor(1).max(axis=1) * has_spread
    pooled = (ratio(freedom, freedom.sum()) @ covariance.reshape(classes, -1)).reshape(width, width)
    weight = moments.weight.max(axis=1)
    apart = (mean - overall_mean) * np.sqrt(weight / max(weight.sum(), np.finfo(float).tiny))[:, None]
    columns = _informative_columns(pooled, apart, overall > 0)
    if len(columns) < width:
        covariance, pooled = covariance[:, columns[:, None], columns], pooled[columns[:, None], columns]
    within = np.where(pooled.diagonal() > _DEPENDENT**2 * overall[columns], pooled.diagonal(), 0)
    within = np.where(within > 0, within, _SEPARATOR * overall[columns])
    if shared:
        covariance, has_spread, weight = (
            pooled[None],
            has_spread.sum(keepdims=True) > 0,
            weight.sum(keepdims=True),
        )
    if shrinkage:
        covariance = covariance * np.where(np.eye(len(columns), dtype=bool), 1, 1 - shrinkage)

    whitening = np.zeros(covariance.shape)
    repaired = np.zeros(len(covariance), bool)
    for c, matrix in enumerate(covariance):
        if (inverse := inverse_cholesky(matrix)) is None:
            repaired[c] = True
        else:
            whitening[c] = inverse
    # (Σ⁻¹)ⱼⱼ is one over the variance that the other columns leave in column j.
    own = np.maximum(covariance.diagonal(axis1=1, axis2=2), _DEPENDENT * within)
    inflation = np.einsum("cij,cij->cj", whitening, whitening) * own
    repaired |= (inflation > 1 / _DEPENDENT).any(axis=1)
    if (repaired & (weight > 0)).any():
        head_start = np.log(1 - _TO_DIAGONAL + _TO_DIAGONAL * inflation).sum(axis=1)
        repaired |= (head_start[~repaired] > _MOST_HEAD_START).any()
        repaired |= weight < (0 if shrinkage else _THIN * len(columns))
    for c in np.flatnonzero(repaired).tolist():
        start = covariance[c] if has_spread[c] else pooled
        blend = (1 - _TO_DIAGONAL) * ((1 - _TO_POOLED) * start + _TO_POOLED * pooled)
        blend.flat[:: len(columns) + 1] += _TO_DIAGONAL * within
        if (inverse := inverse_cholesky(blend)) is None:
            raise ValueError("The covariances overflow or are not those of any data. Rescale the columns.")
        whitening[c] = inverse

    log_det = log_determinants(whitening, classes)
    gaussians = EstimatedGaussians(mean[:, columns], whitening, log_det, columns, width, is_lower=True)
    gaussians.relate(moments, overall_mean, overall)
    gaussians.repaired = repaired | np.zeros(classes, bool)
    return gaussians


def _informative_columns(pooled: np.ndarray, apart: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """The columns to use, given the covariance within classes and the square root of that between them."""
    columns = np.flatnonzero(varies)
    if len(columns) < len(varies):
        pooled, apart = pooled[columns[:, None], columns], apart[:, columns]
    if len(columns) < 2:
        return columns
    between = apart.T @ apart
    separation = ratio(between.diagonal(), pooled.diagonal())
    excess = separation[separation < _DEPENDENT**-2].max(initial=0) / _MOST_BETWEEN
    correlation = _correlation(pooled + between / max(1, excess))
    independent = _independent(correlation)
    # With too few rows, columns depend on each other by accident, and all but plain copies are worth
    # keeping. The sign of that is that the class means leave the space in which the classes spread.
    if len(independent) == len(columns) or len(independent) == len(_independent(_correlation(pooled))):
        return columns[independent]
    return columns[~np.tril(1 - np.square(correlation) < _DEPENDENT, -1).any(axis=1)]


def _correlation(covariance: np.ndarray) -> np.ndarray:
    scale = ratio(1.0, np.sqrt(covariance.diagonal()))
    return covariance * scale * scale[:, None]


def _independent(correlation: np.ndarray) -> np.ndarray:
    """A largest set of columns of which none depends on the rest, by Cholesky with pivoting."""
    # The slight slope settles ties in favour of earlier columns, so that rounding does not.
    slope = 1 - np.arange(len(correlation)) * (1e-3 / len(correlation))
    _, pivots, rank, _ = lapack.dpstrf((correlation * slope * slope[:, None]).T, tol=_DEPENDENT, lower=True)
    return np.sort(pivots[:rank] - 1)


class EstimatedGaussians(FullGaussians):
    """Gaussians for which a column that was set aside stands in for a missing one that it determines."""

    repaired: np.ndarray

    def relate(self, moments: Moments, centre: np.ndarray, variance: np.ndarray) -> None:
        """Find each spare column as a combination of the used ones, all standardised."""
        is_spare = variance > 0
        is_spare[self.columns] = False
        self._spare = np.flatnonzero(is_spare)
        if len(self._spare) == 0:
            return
        self._centre, self._unit = centre, np.sqrt(variance)
        apart = (moments.mean - centre) * np.sqrt(moments.weight)
        correlation = _correlation(moments.scatter.sum(axis=0) + apart.T @ apart)
        links = correlation[self._spare[:, None], self.columns]
        is_copy = 1 - np.square(links) < _DEPENDENT
        self._recipe = np.sign(links) * is_copy
        if len(mixed := np.flatnonzero(~is_copy.any(axis=1))):
            among = correlation[self.columns[:, None], self.columns]
            self._recipe[mixed] = np.linalg.lstsq(among, links[mixed].T)[0].T

    def add_scores(self, X: Any, rows: slice, scores: np.ndarray) -> None:
        if len(self._spare):
            X, rows = self._restored(dense_rows(X, rows)), slice(None)
        super().add_scores(X, rows, scores)

    def _restored(self, X: np.ndarray) -> np.ndarray:
        gaps = np.isnan(X)
        if not gaps.any() or np.isinf(X).any():
            return X
        X = X.astype(np.float64)
        lacks, has = gaps[:, self.columns], ~gaps[:, self._spare]
        for row in np.flatnonzero(((has @ (np.abs(self._recipe) > _DEPENDENT**0.5)) & lacks).any(axis=1)):
            z = np.nan_to_num(ratio(X[row] - self._centre, self._unit))
            recipe = self._recipe[has[row]]
            inverse = np.linalg.pinv(recipe[:, lacks[row]], rtol=_DEPENDENT**0.5)
            solved = inverse @ (z[self._spare[has[row]]] - recipe @ z[self.columns])
            is_fixed = (inverse @ recipe[:, lacks[row]]).diagonal() > 1 - _DEPENDENT**0.5
            fixed = self.columns[lacks[row]][is_fixed]
            X[row, fixed] = self._centre[fixed] + solved[is_fixed] * self._unit[fixed]
        return X
