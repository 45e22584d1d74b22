"""Columns that tell nothing more than the others: constants, copies and combinations."""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack, lstsq

from margrave.bayes.moments import Moments
from margrave.bayes.statistics import ratio

# A column depends on the others if they leave less than this share of its variance: well above the
# rounding in a sum of squares, and far below what measurements have.
DEPENDENT = 1e-10
# The variance between classes is scaled down to this many times that within, or it would hide the latter.
MOST_BETWEEN = 1e3
# This is `DEPENDENT` for a coefficient, which scales as a standard deviation does.
_NEGLIGIBLE = DEPENDENT**0.5


def informative_columns(moments: Moments, pooled: np.ndarray) -> np.ndarray:
    """Return the columns to use, ascending, given the covariance within classes."""
    centre, variance = moments.pooled()
    columns = np.flatnonzero(variance > 0)
    if len(columns) < 2:
        return columns
    weight, pooled = moments.weight.max(axis=1), _among(pooled, columns)
    apart = np.where(moments.weight > 0, moments.mean - centre, 0)[:, columns]
    apart *= np.sqrt(weight / weight.sum())[:, None]
    between = apart.T @ apart
    separation = ratio(between.diagonal(), pooled.diagonal())
    excess = separation[separation < DEPENDENT**-2].max(initial=0) / MOST_BETWEEN
    correlation = _correlation(pooled + between / max(1, excess))

    originals = np.flatnonzero(~np.tril(_is_copy(correlation), -1).any(axis=1))
    # Of columns that determine each other, prefer those that part the classes, wherever they stand in X.
    likeness = np.square(_among(correlation, originals)).mean(axis=1)
    merit = between.diagonal() / (between.diagonal() + pooled.diagonal())
    ranked = originals[np.lexsort(np.round([likeness, -merit[originals]], 9))]
    independent = _independent(_among(correlation, ranked))
    if len(independent) == len(ranked):
        return columns[originals]
    # With few rows, columns can be dependent by chance. The variance between the classes then changes the
    # rank, and only exact copies are dropped.
    is_accident = len(independent) != len(_independent(_correlation(_among(pooled, ranked))))
    return np.sort(columns[originals if is_accident else ranked[independent]])


def _among(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix.take(columns, axis=0).take(columns, axis=1)


def _is_copy(correlation: np.ndarray) -> np.ndarray:
    return np.square(correlation) > 1 - DEPENDENT


def _correlation(covariance: np.ndarray) -> np.ndarray:
    scale = ratio(1.0, np.sqrt(covariance.diagonal()))
    return covariance * scale * scale[:, None]


def _independent(correlation: np.ndarray) -> np.ndarray:
    """Return a largest set of columns of which none depends on the rest, by Cholesky with pivoting."""
    # The slight slope settles ties in favour of earlier columns, so that rounding does not.
    slope = 1 - np.arange(len(correlation)) * (1e-3 / len(correlation))
    _, pivots, rank, _ = lapack.dpstrf((correlation * slope * slope[:, None]).T, tol=DEPENDENT, lower=True)
    return pivots[:rank] - 1


class GapFiller:
    """Fills a gap in a used column from the spare columns that determine it."""

    def __init__(self, moments: Moments, used: np.ndarray) -> None:
        self._moments, self._used = moments, used
        self._centre, variance = moments.pooled()
        self._unit = np.sqrt(variance)
        self._spare = np.setdiff1d(np.flatnonzero(variance > 0), used, assume_unique=True)

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """Each spare column as a combination of the used ones, all standardised. Only gaps need it."""
        moments = self._moments
        apart = (moments.mean - self._centre) * np.sqrt(moments.weight)
        correlation = _correlation(moments.scatter.sum(axis=0) + apart.T @ apart)
        links = correlation[self._spare[:, None], self._used]
        coefficients = np.sign(links) * _is_copy(links)
        if len(mixed := np.flatnonzero(~coefficients.any(axis=1))):
            among = _among(correlation, self._used)
            coefficients[mixed] = lstsq(among, links[mixed].T, lapack_driver="gelsy")[0].T
        return coefficients

    def filled(self, X: np.ndarray) -> np.ndarray:
        if len(self._spare) == 0 or not (gaps := np.isnan(X)).any() or np.isinf(X).any():
            return X
        X = X.astype(np.float64)
        lacks, has = gaps[:, self._used], ~gaps[:, self._spare]
        for row in np.flatnonzero(((has @ (np.abs(self._coefficients) > _NEGLIGIBLE)) & lacks).any(axis=1)):
            z = np.nan_to_num(ratio(X[row] - self._centre, self._unit))
            coefficients = self._coefficients[has[row]]
            # A coefficient that is only rounding must not determine anything.
            unknowns = np.where(
                np.abs(coefficients[:, lacks[row]]) > _NEGLIGIBLE, coefficients[:, lacks[row]], 0
            )
            inverse = np.linalg.pinv(unknowns, rtol=_NEGLIGIBLE)
            solved = inverse @ (z[self._spare[has[row]]] - coefficients @ z[self._used])
            is_fixed = (inverse @ unknowns).diagonal() > 1 - _NEGLIGIBLE
            fixed = self._used[lacks[row]][is_fixed]
            X[row, fixed] = self._centre[fixed] + solved[is_fixed] * self._unit[fixed]
        return X


StandIns = GapFiller  # Pickles from 0.2.0 look for this name here.
