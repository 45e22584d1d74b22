"""From full moments to Gaussians that are always usable, and exact wherever they can be.

1. Columns that tell nothing more than the others are set aside: constants, copies and combinations.
2. A covariance that is well-conditioned on the remaining columns is used as it is.
3. One that is still singular is blended with the pooled covariance. If no class stays exact, that matrix's
   diagonal joins in, as in Friedman's regularised discriminant analysis but following each column's unit.

No step depends on a column's offset or unit.
"""

import numpy as np

from margrave.bayes.gaussians import FullGaussians, inverse_cholesky, log_determinants
from margrave.bayes.loops.blocks import dense_rows
from margrave.bayes.loops.gaussians import factorise_small
from margrave.bayes.moments import Moments
from margrave.bayes.spare_columns import DEPENDENT, MOST_BETWEEN, GapFiller, informative_columns
from margrave.bayes.statistics import ratio
from margrave.runtime.aliases import Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.threads import serial_blas

# The blend where no class is exact. These did best on average over digits, USPS, Fashion-MNIST, cover type,
# letter, wine and breast cancer, trained on 16 to 12,000 rows; nearby values do almost as well.
_TO_POOLED, _TO_DIAGONAL = 0.1, 0.2
# Beside an exact class, any real share of the diagonal would raise a repaired class's ln|Σ| and cost it its
# rows. This much only keeps the factorisation safe.
_TRACE_OF_DIAGONAL = 100 * DEPENDENT
# Beside a repaired class, one with fewer rows than this for each column is repaired too. Left alone, it
# would fit its own rows so tightly that it lost every new row to the repaired one.
_LEAST_ROWS_PER_COLUMN = 2
# Beside a repaired class, all are repaired if the diagonal would add more than this to another's ln|Σ|.
# Breast cancer and shuttle stay below 80; USPS and Fashion-MNIST start at 370.
_NEARLY_SINGULAR = 150
# A column that varies between classes only is given this share of its overall variance within them.
_SEPARATING_SHARE = 0.1
# If no column's variance inflation factor reaches this, none can be spare and no class needs repair.
_SAFE_INFLATION = 0.1 / (DEPENDENT * MOST_BETWEEN)
# Up to this many columns, a plain loop factorises as fast as LAPACK.
_SMALL = 40


class EstimatedGaussians(FullGaussians):
    """Gaussians that say which classes were repaired, and fill gaps from the columns that were set aside."""

    def __init__(
        self,
        moments: Moments,
        mean: np.ndarray,
        whitening: np.ndarray,
        log_det: np.ndarray,
        columns: np.ndarray,
        repaired: np.ndarray,
    ) -> None:
        width = moments.mean.shape[1]
        self._hold(mean, whitening, log_det, columns, width)
        self._repaired = repaired
        self._gap_filler = GapFiller(moments, columns) if len(columns) < width else None

    @property
    def repaired(self) -> np.ndarray:
        return self._repaired.copy()

    def _used_values(self, X: Matrix, rows: slice) -> np.ndarray:
        if self._gap_filler is not None:
            X, rows = self._gap_filler.filled(dense_rows(X, rows)), slice(None)
        return super()._used_values(X, rows)


def estimate(moments: Moments, shrinkage: float, shared: bool) -> EstimatedGaussians:
    """Return each class's Gaussian, with the covariance divided by n - 1."""
    classes, width = moments.mean.shape
    is_small = width <= _SMALL and moments.overlap is None
    if is_small and not (shrinkage or shared):
        whitening, log_det = np.zeros(moments.scatter.shape), np.zeros(classes)
        limits = DEPENDENT, _SAFE_INFLATION
        if factorise_small(moments.scatter, moments.divisor(1), *limits, whitening, log_det):
            columns, repaired = np.arange(width), np.zeros(classes, bool)
            return EstimatedGaussians(moments, moments.mean, whitening, log_det, columns, repaired)
    with serial_blas():
        mean, whitening, columns, repaired = _estimated(moments, shrinkage, shared)
    log_det = log_determinants(whitening, classes)
    return EstimatedGaussians(moments, mean, whitening, log_det, columns, repaired | np.zeros(classes, bool))


def _estimated(moments: Moments, shrinkage: float, shared: bool) -> tuple[np.ndarray, ...]:
    """Return the means, the whitening matrices, the columns that they use, and which were repaired."""
    classes, width = moments.mean.shape
    covariance = moments.covariance(ddof=1)
    variance = covariance.diagonal(axis1=1, axis2=2)
    centre, overall = moments.pooled()
    rows, has_spread = moments.weight.max(axis=1), variance.sum(axis=1) > 0
    freedom = moments.divisor(1).max(axis=1) * has_spread
    pooled = (ratio(freedom, freedom.sum()) @ covariance.reshape(classes, -1)).reshape(width, width)
    columns = informative_columns(moments, pooled)
    if len(columns) < width:
        covariance, pooled = covariance[:, columns[:, None], columns], pooled[columns[:, None], columns]
        overall = overall[columns]
    within = np.where(
        pooled.diagonal() > DEPENDENT**2 * overall, pooled.diagonal(), _SEPARATING_SHARE * overall
    )
    if shared:
        covariance, rows, has_spread = pooled[None], rows.sum(keepdims=True), np.ones(1, bool)
    if shrinkage:
        kept = np.where(np.eye(len(columns), dtype=bool), 1, 1 - shrinkage)
        covariance, pooled = covariance * kept, pooled * kept

    # A variance that is only rounding beside the other classes' counts as singular too.
    own = np.maximum(covariance.diagonal(axis1=1, axis2=2), DEPENDENT * within)
    whitening, inflation = _factorised(covariance, own)
    repaired = _needs_repair(
        inflation, rows, least_rows=0 if shrinkage else _LEAST_ROWS_PER_COLUMN * len(columns)
    )
    for c in np.flatnonzero(repaired).tolist():
        start = covariance[c] if has_spread[c] else pooled
        if repaired.all():
            blend = _blend(start, pooled, _TO_POOLED, within, _TO_DIAGONAL)
        else:
            # The pooled matrix is sound, and counts as one row for each column. An error in the mean
            # of n rows adds Σ / n to the spread of new rows about it.
            to_pooled = max(_TO_POOLED, len(columns) / (len(columns) + max(rows[c], 1)))
            blend = _blend(start, pooled, to_pooled, within, _TRACE_OF_DIAGONAL) * (1 + 1 / max(rows[c], 1))
        if (inverse := inverse_cholesky(blend)) is None:
            raise InputError("The covariances overflow or are not those of any data. Rescale the columns.")
        whitening[c] = inverse
    mean = np.where(moments.weight > 0, moments.mean, centre)[:, columns]
    return mean, whitening, columns, repaired


def _blend(
    own: np.ndarray, pooled: np.ndarray, to_pooled: float, diagonal: np.ndarray, to_diagonal: float
) -> np.ndarray:
    blend = (1 - to_diagonal) * ((1 - to_pooled) * own + to_pooled * pooled)
    blend.flat[:: len(blend) + 1] += to_diagonal * diagonal
    return blend


def _factorised(covariance: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each class's whitening matrix, and each column's variance inflation factor.

    The factor σⱼ²·(Σ⁻¹)ⱼⱼ is one over the share of column j's variance that the others leave. It is infinite
    in a class that has no whitening matrix.
    """
    whitening, failed = np.zeros(covariance.shape), []
    for c, matrix in enumerate(covariance):
        if (inverse := inverse_cholesky(matrix)) is None:
            failed.append(c)
        else:
            whitening[c] = inverse
    inflation = np.einsum("cij,cij->cj", whitening, whitening) * variance
    if failed:
        inflation[failed] = np.inf
    return whitening, inflation


def _needs_repair(inflation: np.ndarray, rows: np.ndarray, least_rows: float) -> np.ndarray:
    """Mark the singular classes, and those that could not compete with them on equal terms."""
    singular = inflation.max(axis=1, initial=0) > 1 / DEPENDENT
    if not (singular & (rows > 0)).any():
        return singular
    growth = np.log(1 - _TO_DIAGONAL + _TO_DIAGONAL * inflation[~singular]).sum(axis=1)
    return singular | (rows < least_rows) | (growth > _NEARLY_SINGULAR).any()
