"""Weighted counts, means and centred second moments of each class, which merge exactly.

This module does not import scikit-learn, so the tracker can use it too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import index

import numpy as np

from margrave.bayes.loops import moments as loops
from margrave.bayes.loops.blocks import UnusableValueError, as_matrix, dense_rows, is_mostly_zero, sparse_rows
from margrave.bayes.loops.classes import UNWEIGHTED, group_by_class, weights_of
from margrave.bayes.statistics import Targets, checked, expanded, forgetting_scales, merge_blocks, ratio
from margrave.kernels.rows import plain
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team, serial_blas, spans

_OVERFLOW = "X contains infinity, or numbers whose squares overflow. Rescale them."
# The values in one block, which is a fraction of a millisecond's work and a small copy where one is needed.
_BLOCK_VALUES = 1 << 19
# A block holds at least this many rows for each class, so that merging blocks costs little beside measuring.
_ROWS_PER_CLASS, _ROWS_PER_FULL_CLASS = 16, 1024
# This many multiply-adds are worth handing to another thread.
_TASK_PRODUCTS = 1 << 24
# Up to this many columns, a vector is better filled with rows than with columns.
_NARROW = 20
# Weights normalised to sum to one miss it by rounding, even in float32 by less than this.
_ONE = 1 + 1e-4


@dataclass(frozen=True, slots=True)
class Moments:
    """The moments of each class, in float64. Methods return new objects and never write into these.

    Attributes
    ----------
    weight : ndarray of shape (classes, columns)
        The summed weight of the values that are present.
    mean : ndarray of shape (classes, columns)
        Their mean, or 0 where there are none.
    scatter : ndarray of shape (classes, columns) or (classes, columns, columns)
        Σw(x - μ)², or in full moments Σw(x - μ)(x - μ)ᵀ.
    overlap : ndarray of shape (classes, 2, columns, columns) or None
        Only full moments of incomplete rows have this. It holds Σw and Σw(xᵢ - μᵢ) over the rows that
        have both columns i and j, which are the rows of scatterᵢⱼ too.
    """

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray
    overlap: np.ndarray | None = None

    @property
    def is_full(self) -> bool:
        return self.scatter.ndim == 3

    def divisor(self, ddof: int) -> np.ndarray:
        """Return weight - ddof, or the weight itself where that is one or less."""
        return np.where(self.weight > _ONE, self.weight - ddof, self.weight) if ddof else self.weight

    def variance(self, ddof: int = 0) -> np.ndarray:
        """Return the variances, of shape (classes, columns). They are 0 where there are no values."""
        return ratio(self._squares(), self.divisor(ddof))

    def _squares(self) -> np.ndarray:
        return self.scatter.diagonal(axis1=1, axis2=2) if self.is_full else self.scatter

    def covariance(self, ddof: int = 0) -> np.ndarray:
        """Return the covariances of full moments, of shape (classes, columns, columns)."""
        if not self.is_full:
            raise InputError("These moments have only variances. Measure them with full=True.")
        if self.overlap is None:
            return self.scatter * ratio(1.0, self.divisor(ddof)[:, :1, None])
        deviation = np.sqrt(self.variance(ddof))
        correlation = np.stack(list(map(_correlation, self.scatter, self.overlap[:, 0])))
        return correlation * deviation[:, :, None] * deviation[:, None, :]

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's mean and variance over all classes. A constant one has exactly 0 variance."""
        mean, variance = loops.pool_classes(*self._triple())
        if not np.isfinite(variance).all():
            raise UnusableValueError(_OVERFLOW)
        return mean, variance

    def merged(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows together."""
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

    def expanded(self, positions: np.ndarray, classes: int) -> "Moments":
        """Put these classes at `positions` among more."""
        return Moments(*(expanded(a, positions, classes) for a in self.export().values() if a is not None))

    def export(self) -> State:
        """Return the arrays by name."""
        return {"weight": self.weight, "mean": self.mean, "scatter": self.scatter, "overlap": self.overlap}

    @classmethod
    def from_state(cls, state: State, classes: int, width: int, full: bool = False) -> "Moments":
        """Check and copy the result of `export`."""
        shape, has_overlap = (classes, width), full and state["overlap"] is not None
        scatter = checked(state["scatter"], (*shape, width) if full else shape, -np.inf if full else 0)
        overlap = checked(state["overlap"], (classes, 2, width, width)) if has_overlap else None
        return cls(checked(state["weight"], shape, least=0), checked(state["mean"], shape), scatter, overlap)

    def _combined(self, scales: np.ndarray, other: "Moments", other_scales: np.ndarray) -> "Moments":
        if self.scatter.shape != other.scatter.shape:
            raise InputError(
                f"Moments of shapes {self.scatter.shape} and {other.scatter.shape} cannot merge."
            )
        result = Moments(np.empty(self.mean.shape), np.empty(self.mean.shape), np.empty(self.scatter.shape))
        scatter = result.scatter if result.scatter.ndim == 3 else result.scatter[:, None]
        out = result.weight, result.mean, scatter
        loops.merge_moments(self._triple(), scales, other._triple(), other_scales, out)
        if self.overlap is None and other.overlap is None:
            return result
        a, b = self.scaled(scales)._about(result.mean), other.scaled(other_scales)._about(result.mean)
        return Moments(result.weight, result.mean, a[0] + b[0], a[1] + b[1])

    def _triple(self) -> loops.Triple:
        """Return the arrays as compiled loops take them. A user can build moments, so shapes are checked."""
        weight, mean = plain(self.weight, np.float64), plain(self.mean, np.float64)
        scatter, shape = plain(self.scatter, np.float64), mean.shape
        if len(shape) != 2 or weight.shape != shape or scatter.shape not in (shape, (*shape, shape[1])):
            raise InputError("The weights, means and scatters of these moments do not match in shape.")
        return weight, mean, scatter if scatter.ndim == 3 else scatter[:, None]

    def _about(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the scatter and overlap about another centre."""
        if self.overlap is None:
            both, sums = np.broadcast_to(self.weight[:, :, None], self.scatter.shape), np.zeros(1)
        else:
            both, sums = self.overlap[:, 0], self.overlap[:, 1]
        down, across = (self.mean - centre)[:, :, None], (self.mean - centre)[:, None, :]
        cross = sums * across
        scatter = self.scatter + (cross + cross.transpose(0, 2, 1)) + both * (down * across)
        return scatter, np.stack([both, sums + both * down], axis=1)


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
    X: ArrayLike,
    codes: ArrayLike = None,
    classes: int = 1,
    *,
    weights: ArrayLike = None,
    full: bool = False,
    team: Team | None = None,
) -> Moments:
    """Return the moments of each class's rows, leaving NaN out.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (rows, columns)
        The rows.
    codes : array-like of shape (rows,), default=None
        Each row's class, as a whole number from 0. None puts all rows in class 0.
    classes : int, default=1
        The number of classes.
    weights : array-like of shape (rows,), default=None
        Each row's weight, which is at least 0.
    full : bool, default=False
        Measure the products of all pairs of columns, and not only each column's squares.
    team : margrave.runtime.threads.Team, default=None
        The threads to use. None uses the calling thread alone.

    Returns
    -------
    Moments
        It has the arrays `weight`, `mean` and `scatter`, and the methods `variance(ddof)`,
        `covariance(ddof)` and `merged(other)`.

    Examples
    --------
    >>> from margrave.bayes.moments import measure
    >>> moments = measure([[1.0], [3.0], [10.0]], codes=[0, 0, 1], classes=2)
    >>> moments.mean.tolist(), moments.variance().tolist()
    ([[2.0], [10.0]], [[1.0], [0.0]])
    """
    X, classes = as_matrix(X), index(classes)
    if X.shape[1] < 1 or classes < 1:
        raise InputError("Give at least one column and one class.")
    members = np.zeros(X.shape[0]) if codes is None else _by_row(codes, X.shape[0], "class code")
    masses = UNWEIGHTED if weights is None else _by_row(weights, X.shape[0], "weight")
    if not ((members >= 0) & (members < classes) & (members == members.round())).all():
        raise InputError(f"Class codes must be whole numbers from 0 to {classes - 1}.")
    if not ((masses >= 0) & (masses < np.inf)).all():
        raise InputError("Weights must be finite numbers of at least 0.")
    targets = Targets(plain(members, np.intp), masses, classes)
    return measure_rows(X, targets, full, team or Team(1), None, range(X.shape[1]))


def _by_row(values: ArrayLike, rows: int, name: str) -> np.ndarray:
    if (array := np.asarray(values)).shape != (rows,) or array.dtype.kind not in "biuf":
        raise InputError(f"Give one {name} for each of {rows} rows, as a vector of numbers.")
    return plain(array, np.float64)


def measure_rows(
    X: Matrix, targets: Targets, full: bool, team: Team, earlier: Moments | None, names: Sequence
) -> Moments:
    """`measure` for arguments that have been validated. `names` are the columns', for messages.

    A column whose squares underflow would look constant, so it is refused. It passes if it has larger
    values in `earlier`, the moments that these will be merged with.
    """
    (rows, width), (codes, weights, classes) = X.shape, targets

    def measure_block(block: slice) -> Moments:
        values, own = dense_rows(X, block), Targets(codes[block], weights_of(weights, block), classes)
        return _full(values, own, team) if full else _diagonal(values, own)

    step = max(_BLOCK_VALUES // width, classes * (_ROWS_PER_FULL_CLASS if full else _ROWS_PER_CLASS))
    if not full and is_mostly_zero(X):
        moments = _sparse_diagonal(X, targets, team)
    elif rows <= step:
        moments = measure_block(slice(0, rows))
    else:
        even_step = math.ceil(rows / math.ceil(rows / step))  # Blocks of one size keep all threads busy.
        moments = merge_blocks(measure_block, spans(rows, even_step), team)
    is_tiny = np.ones(width, bool)
    if (
        loops.keep_tiny(moments.weight, moments.mean, moments.scatter.reshape(classes, -1, width), is_tiny)
        and (earlier is None or loops.keep_tiny(*earlier._triple(), is_tiny))
        and (column := _nonzero_column(X, weights, moments, is_tiny)) >= 0
    ):
        raise InputError(
            f"Column {names[column]!r} of X has values so small, or weights so small, that their squares "
            "underflow. Rescale them."
        )
    return moments


def _nonzero_column(X: Matrix, weights: np.ndarray, moments: Moments, is_tiny: np.ndarray) -> int:
    """Return one of the marked columns that is not all zeros, or else -1."""
    if (has_mean := is_tiny & ((moments.mean != 0) & (moments.weight > 0)).any(axis=0)).any():
        return int(has_mean.argmax())
    # Tiny values can also cancel to a mean of 0, which only the rows can show.
    if X.dtype.kind != "f" or X.dtype.itemsize < 8:
        return -1
    if isinstance(X, np.ndarray):
        return loops.nonzero_column(X.astype(np.float64, copy=False), np.flatnonzero(is_tiny), weights)
    entries = np.flatnonzero(is_tiny.take(X.indices))
    weights = weights_of(weights, X.indptr.searchsorted(entries, side="right") - 1)
    entries = entries[(np.abs(X.data[entries]) > 0) & (weights > 0 if len(weights) else True)]
    return int(X.indices[entries[0]]) if len(entries) else -1


def _diagonal(X: np.ndarray, targets: Targets) -> Moments:
    out = np.empty((3, targets.classes, X.shape[1]))
    loops.column_moments(X, targets.codes, targets.weights, out)
    return _finite(out)


def _sparse_diagonal(X: Matrix, targets: Targets, team: Team) -> Moments:
    codes, weights, classes = targets
    order, starts = group_by_class(codes, classes)
    order = np.lexsort((weights, codes)) if len(weights) else order
    out, entries = np.empty((3, classes, X.shape[1])), sparse_rows(X, slice(0, len(codes)))

    def measure_classes(part: slice) -> None:
        marks = starts[part.start : part.stop + 1]
        loops.sparse_moments(*entries, order, marks, weights, (out[0, part], out[1, part], out[2, part]))

    team.map(measure_classes, spans(classes, 1 + classes * _BLOCK_VALUES // (4 * X.size + out.size)))
    return _finite(out)


def _finite(out: np.ndarray) -> Moments:
    if not np.isfinite(out).all():
        raise UnusableValueError(_OVERFLOW)
    return Moments(out[0], out[1], out[2])


def _full(X: np.ndarray, targets: Targets, team: Team) -> Moments:
    (rows, width), (codes, weights, classes) = X.shape, targets
    order, starts = group_by_class(codes, classes)
    weight, mean = np.zeros((2, classes, width))
    scatter = np.zeros((classes, width, width))

    def measure_classes(part: slice) -> None:
        marks = starts[part.start : part.stop + 1]
        loop = loops.narrow_scatters if width <= _NARROW else loops.wide_scatters
        loop(X, order, marks, weights, (weight[part], mean[part], scatter[part]))

    team.map(measure_classes, spans(classes, 1 + classes * _TASK_PRODUCTS // (1 + rows * width**2)))
    is_finite = np.isfinite(scatter.diagonal(axis1=1, axis2=2)).all(axis=1)
    if is_finite.all():
        return Moments(weight, mean, scatter)
    # The classes that have gaps are measured again, over the rows that have each pair of columns.
    overlap = np.zeros((classes, 2, width, width))
    overlap[:, 0] = weight[:, :1, None]
    for c in np.flatnonzero(~is_finite):
        own = order[starts[c] : starts[c + 1]]
        values, masses = plain(X[own]), weights_of(weights, own)
        columns = _diagonal(values, Targets(plain(np.zeros(len(own), np.intp)), masses, 1))
        weight[c], mean[c] = columns.weight, columns.mean
        root = np.sqrt(masses)[:, None] if len(masses) else 1.0
        present = ~np.isnan(values)
        centred, marks = np.where(present, values - mean[c], 0) * root, present * root
        with serial_blas():
            scatter[c], overlap[c] = centred.T @ centred, (marks.T @ marks, centred.T @ marks)
    return Moments(weight, mean, scatter, overlap)
