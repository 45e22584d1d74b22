"""Weighted counts, means and centred second moments of each class, which merge exactly.

This module knows no estimator:

    moments = measure(X, codes, classes=2, full=True)
    moments = moments.blended(measure(X_next, codes_next, classes=2, full=True), keep=0.85)
    moments.mean, moments.covariance()
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from margrave.bayes.batches import UNWEIGHTED, group_by_class, placed, weights_of
from margrave.bayes.blocks import UnusableValueError, dense_rows, fold, is_thin, run_all, sparse_rows
from margrave.bayes.moment_loops import (
    column_moments,
    merge_moments,
    narrow_scatters,
    pool_classes,
    sparse_moments,
    wide_scatters,
)
from margrave.kernels.rows import plain
from margrave.runtime.threads import Team, serial_blas, spans

_OVERFLOW = "X contains infinity, or numbers whose squares overflow. Rescale them."
# Values in one block: a fraction of a millisecond's work, and a small copy where one is needed.
_BLOCK_VALUES = 1 << 19
# Rows that a block holds for each class, at least, so that merging blocks costs little beside measuring.
_ROWS_PER_CLASS, _ROWS_PER_FULL_CLASS = 16, 1024
# Multiply-adds that are worth handing to another thread.
_TASK_PRODUCTS = 1 << 24
# Up to this many columns, vectors are better filled with rows.
_NARROW = 20
# Weights normalised to sum to one miss it by rounding, even in float32 by less than this.
_ONE = 1 + 1e-4


@dataclass(frozen=True, slots=True)
class Moments:
    """The moments of each class, in float64. Methods return new objects and never write into these.

    weight: (classes, columns), the summed weight of the values that are present.
    mean: (classes, columns), 0 where the weight is.
    scatter: Σw(x - μ)², (classes, columns), or if full Σw(x - μ)(x - μ)ᵀ, (classes, columns, columns).
    overlap: only in full moments of incomplete rows, (classes, 2, columns, columns). Over the rows that
        have both columns i and j, which are the rows of scatterᵢⱼ too, it holds Σw and Σw(xᵢ - μᵢ).
    """

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray
    overlap: np.ndarray | None = None

    @property
    def is_full(self) -> bool:
        return self.scatter.ndim == 3

    def divisor(self, ddof: int) -> np.ndarray:
        """weight - ddof, or the weight itself where that is one or less."""
        return np.where(self.weight > _ONE, self.weight - ddof, self.weight) if ddof else self.weight

    def variance(self, ddof: int = 0) -> np.ndarray:
        """(classes, columns), 0 where there are no values."""
        return ratio(self._squares(), self.divisor(ddof))

    def _squares(self) -> np.ndarray:
        return self.scatter.diagonal(axis1=1, axis2=2) if self.is_full else self.scatter

    def covariance(self, ddof: int = 0) -> np.ndarray:
        """(classes, columns, columns), from full moments."""
        if self.overlap is None:
            return self.scatter * ratio(1.0, self.divisor(ddof)[:, :1, None])
        deviation = np.sqrt(self.variance(ddof))
        correlation = np.stack(list(map(_correlation, self.scatter, self.overlap[:, 0])))
        return correlation * deviation[:, :, None] * deviation[:, None, :]

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and variance over all classes. A constant column's variance is exactly 0."""
        mean, variance = pool_classes(self.weight, self.mean, plain(self._squares(), None))
        if not np.isfinite(variance).all():
            raise UnusableValueError(_OVERFLOW)
        return mean, variance

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together."""
        ones = np.ones(len(self.mean))
        return self._combined(ones, other, ones)

    def blended(self, batch: "Moments", keep: float) -> "Moments":
        """Learn a batch and forget: in each class the old moments weigh λ = `keep`, and the batch's 1 - λ.

        σ² ← λσ² + (1 - λ)s² + λ(1 - λ)(μ - m)², then μ ← λμ + (1 - λ)m.
        """
        old, new = forgetting_scales(self.weight.max(axis=1), batch.weight.max(axis=1), keep)
        return self._combined(old, batch, new)

    def scaled(self, scales: np.ndarray) -> "Moments":
        """Multiply the weight of each class's rows."""
        overlap = None if self.overlap is None else self.overlap * scales[:, None, None, None]
        scatter = self.scatter * scales.reshape(-1, *[1] * (self.scatter.ndim - 1))
        return Moments(self.weight * scales[:, None], self.mean, scatter, overlap)

    def placed(self, positions: np.ndarray, classes: int) -> "Moments":
        """Put these classes at `positions` among more."""
        weight, mean, scatter = (
            placed(a, positions, classes) for a in (self.weight, self.mean, self.scatter)
        )
        overlap = None if self.overlap is None else placed(self.overlap, positions, classes)
        return Moments(weight, mean, scatter, overlap)

    def _combined(self, scales: np.ndarray, other: "Moments", other_scales: np.ndarray) -> "Moments":
        if self.scatter.shape != other.scatter.shape:
            raise ValueError(
                f"Moments of shapes {self.scatter.shape} and {other.scatter.shape} cannot merge."
            )
        result = Moments(np.empty(self.mean.shape), np.empty(self.mean.shape), np.empty(self.scatter.shape))
        merge_moments(self._triple(), scales, other._triple(), other_scales, result._triple())
        if self.overlap is None and other.overlap is None:
            return result
        a, b = self.scaled(scales)._about(result.mean), other.scaled(other_scales)._about(result.mean)
        return Moments(result.weight, result.mean, a[0] + b[0], a[1] + b[1])

    def _triple(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.weight, self.mean, self.scatter.reshape(len(self.mean), -1, self.mean.shape[1])

    def _about(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scatter and overlap about another centre."""
        if self.overlap is None:
            both, sums = np.broadcast_to(self.weight[:, :, None], self.scatter.shape), np.zeros(1)
        else:
            both, sums = self.overlap[:, 0], self.overlap[:, 1]
        down, across = (self.mean - centre)[:, :, None], (self.mean - centre)[:, None, :]
        cross = sums * across
        scatter = self.scatter + (cross + cross.transpose(0, 2, 1)) + both * (down * across)
        return scatter, np.stack([both, sums + both * down], axis=1)


def ratio(top: Any, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where bottom is."""
    return top / np.where(bottom > 0, bottom, np.inf)


def forgetting_scales(old: np.ndarray, new: np.ndarray, keep: float) -> tuple[np.ndarray, np.ndarray]:
    """Multipliers for the old and the new statistics of classes with these weights.

    For a class on both sides, the weight becomes keep·old + new, and the old side's share of it is `keep`.
    Any other is left as it is: as its weight faded towards one, dividing by n - 1 would inflate its spread.
    """
    both = (old > 0) & (new > 0)
    weight = keep * old + new
    return np.where(both, ratio(keep * weight, old), 1), np.where(both, ratio((1 - keep) * weight, new), 1)


def _correlation(scatter: np.ndarray, both: np.ndarray) -> np.ndarray:
    """Estimate correlations from incomplete rows.

    Taking each pair from the rows that have both is consistent, but the matrix may be indefinite.
    Filling gaps with the mean is never indefinite, but weakens correlations. Go from the second
    towards the first for as long as every direction keeps a share of its variance that noise
    could not account for: three standard errors of a correlation, or half if that is less.
    """
    scale, count = ratio(1.0, np.sqrt(scatter.diagonal())), np.sqrt(both.diagonal())
    filled = scatter * np.outer(scale, scale)
    gain = filled * ratio(np.outer(count, count), both) - filled
    fewest = both[np.ix_(scale > 0, scale > 0)].min(initial=np.inf)
    kept = min(0.5, 3 / math.sqrt(max(fewest, 1)))
    for step in 1.0, 0.9, 0.75, 0.5, 0.25:
        if np.linalg.eigvalsh((1 - kept) * filled + step * gain)[0] > -1e-9:
            return filled + step * gain
    return filled


def measure(
    X: Any,
    codes: np.ndarray | None = None,
    classes: int = 1,
    *,
    weights: np.ndarray | None = None,
    full: bool = False,
    team: Team | None = None,
) -> Moments:
    """The moments of X's rows, leaving NaN out. `codes` gives each row's class, from 0; None is all 0."""
    rows, width = X.shape
    members = np.zeros(rows, np.intp) if codes is None else np.ascontiguousarray(codes, np.intp)
    masses = UNWEIGHTED if weights is None else np.ascontiguousarray(weights, np.float64)
    if members.shape != (rows,) or len(masses) not in (0, rows):
        raise ValueError(f"Give one class code and one weight for each of {rows} rows.")
    if rows and members.view(np.uintp).max() >= classes:
        raise ValueError(f"Class codes must be from 0 to {classes - 1}.")
    if not full and is_thin(X):
        return _sparse_diagonal(X, members, masses, classes, team)

    def measure_block(block: slice) -> Moments:
        if full:
            return _full(X, block, members[block], weights_of(masses, block), classes, team)
        return _diagonal(dense_rows(X, block), members[block], weights_of(masses, block), classes)

    step = max(_BLOCK_VALUES // width, classes * (_ROWS_PER_FULL_CLASS if full else _ROWS_PER_CLASS))
    if rows <= step:
        return measure_block(slice(0, rows))
    even_step = math.ceil(rows / math.ceil(rows / step))  # Blocks of one size keep the threads equally busy.
    return fold(team, measure_block, spans(rows, even_step))


def _diagonal(X: np.ndarray, codes: np.ndarray, weights: np.ndarray, classes: int) -> Moments:
    out = np.empty((3, classes, X.shape[1]))
    column_moments(X, codes, weights, out)
    return _finite(out)


def _sparse_diagonal(
    X: Any, codes: np.ndarray, weights: np.ndarray, classes: int, team: Team | None
) -> Moments:
    order, starts = group_by_class(codes, classes)
    order = np.lexsort((weights, codes)) if len(weights) else order
    out, entries = np.empty((3, classes, X.shape[1])), sparse_rows(X, slice(0, len(codes)))

    def measure_classes(part: slice) -> None:
        marks = starts[part.start : part.stop + 1]
        sparse_moments(*entries, order, marks, weights, (out[0, part], out[1, part], out[2, part]))

    run_all(team, measure_classes, spans(classes, 1 + classes * _BLOCK_VALUES // (4 * X.nnz + out.size)))
    return _finite(out)


def _finite(out: np.ndarray) -> Moments:
    if not np.isfinite(out).all():
        raise UnusableValueError(_OVERFLOW)
    return Moments(out[0], out[1], out[2])


def _full(
    X: Any, block: slice, codes: np.ndarray, weights: np.ndarray, classes: int, team: Team | None
) -> Moments:
    # With many classes a block may be most of X, which is then read as it lies.
    is_large = type(X) is np.ndarray and len(codes) * X.shape[1] > 4 * _BLOCK_VALUES
    is_in_place = is_large and not X.flags.c_contiguous and X.dtype in (np.float64, np.float32)
    X = X[block] if is_in_place else dense_rows(X, block)
    rows, width = X.shape
    order, starts = group_by_class(codes, classes)
    weight, mean = np.zeros((2, classes, width))
    scatter = np.zeros((classes, width, width))

    def measure_classes(part: slice) -> None:
        marks = starts[part.start : part.stop + 1]
        loop = narrow_scatters if width <= _NARROW else wide_scatters
        loop(X, order, marks, weights, (weight[part], mean[part], scatter[part]))

    run_all(team, measure_classes, spans(classes, 1 + classes * _TASK_PRODUCTS // (1 + rows * width**2)))
    finite = np.isfinite(scatter.diagonal(axis1=1, axis2=2)).all(axis=1)
    if finite.all():
        return Moments(weight, mean, scatter)
    overlap = np.zeros((classes, 2, width, width))
    overlap[:, 0] = weight[:, :1, None]
    for c in np.flatnonzero(~finite):
        own = order[starts[c] : starts[c + 1]]
        values, masses = dense_rows(X[own], slice(None)), weights[own] if len(weights) else weights
        columns = _diagonal(values, np.zeros(len(own), np.intp), masses, 1)
        weight[c], mean[c] = columns.weight, columns.mean
        root = np.sqrt(masses)[:, None] if len(masses) else 1.0
        present = ~np.isnan(values)
        centred, marks = np.where(present, values - mean[c], 0) * root, present * root
        with serial_blas():
            scatter[c], overlap[c] = centred.T @ centred, (marks.T @ marks, centred.T @ marks)
    return Moments(weight, mean, scatter, overlap)
