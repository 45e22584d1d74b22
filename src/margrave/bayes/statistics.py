"""What a Bayes model learns: sums over each class's rows, which merge exactly."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from margrave.runtime.aliases import ArrayLike, State
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team

# Forgetting fades an absent class to this share of all the weight and no further, or it would underflow.
_LEAST_SHARE = 1e-30


class Statistics(Protocol):
    """Sufficient statistics for each class. Methods return new objects, and never write into these."""

    def merged(self, other: Self) -> Self:
        """Return the statistics of both sets of rows together."""

    def scaled(self, scales: np.ndarray) -> Self:
        """Multiply the weight of each class's rows."""

    def expanded(self, positions: np.ndarray, classes: int) -> Self:
        """Put these classes at `positions` among more. The others have no rows."""

    def export(self) -> State:
        """Return the statistics as plain data, which may share their arrays."""


Stats = TypeVar("Stats", bound=Statistics)


class Targets(NamedTuple):
    """The class index and the weight of each row to learn. Empty weights mean that every row weighs 1."""

    codes: np.ndarray
    weights: np.ndarray
    classes: int


class LabelledStatistics(NamedTuple, Generic[Stats]):
    """Statistics, with the label and the summed row weight of each class.

    Class weights are not applied, so that "balanced" is the same however the rows came. The priors come
    from `prior_totals`. That equals `totals`, except that forgetting also fades it when a batch lacks the
    class.
    """

    labels: np.ndarray
    statistics: Stats
    totals: np.ndarray
    prior_totals: np.ndarray

    def merged(self, other: "LabelledStatistics[Stats]", keep: float | None) -> "LabelledStatistics[Stats]":
        """Add another's rows. With `keep`, these statistics weigh that much and the other's 1 - `keep`."""
        labels, here, there = unite(self.labels, other.labels)
        old, new = self._among(labels, here), other._among(labels, there)
        if keep is not None and new.totals.any():
            old_scales, new_scales = forgetting_scales(old.totals, new.totals, keep)
            least = np.minimum(old.prior_totals, _LEAST_SHARE * new.prior_totals.sum())
            old = old._scaled(old_scales)._replace(prior_totals=np.maximum(keep * old.prior_totals, least))
            new = new._scaled(new_scales)
        statistics = old.statistics.merged(new.statistics)
        totals, prior_totals = old.totals + new.totals, old.prior_totals + new.prior_totals
        return LabelledStatistics(labels, statistics, totals, prior_totals)

    def _among(self, labels: np.ndarray, positions: list[int]) -> "LabelledStatistics[Stats]":
        if positions == list(range(len(labels))):
            return self
        places = np.array(positions), len(labels)
        totals = (expanded(own, *places) for own in (self.totals, self.prior_totals))
        return LabelledStatistics(labels, self.statistics.expanded(*places), *totals)

    def _scaled(self, scales: np.ndarray) -> "LabelledStatistics[Stats]":
        return self._replace(statistics=self.statistics.scaled(scales), totals=self.totals * scales)


def unite(known: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, list[int], list[int]]:
    """Return the union of two sets of labels, and where each set is in it. New labels make it sorted."""
    first, second = known.tolist(), new.tolist()
    labels, union = first, known
    if not set(first).issuperset(second):
        try:
            labels = sorted({*first, *second})
        except TypeError as error:
            raise InputError(
                f"Labels such as {second[0]!r} cannot join a model with labels such as {first[0]!r}. "
                "Use one type of label throughout."
            ) from error
        union = np.array(labels, np.result_type(known, new))
        if union.tolist() != labels:  # The common type would round them.
            union = np.array(labels, object)
    position = {label: at for at, label in enumerate(labels)}
    return union, [position[label] for label in first], [position[label] for label in second]


def expanded(array: np.ndarray, positions: np.ndarray, classes: int) -> np.ndarray:
    """Move each class's entry to its position among more classes. The others get zeros."""
    wider = np.zeros((classes, *array.shape[1:]))
    wider[positions] = array
    return wider


def ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    """Return top / bottom, and 0 where bottom is 0."""
    return top / np.where(bottom > 0, bottom, np.inf)


def forgetting_scales(old: np.ndarray, new: np.ndarray, keep: float) -> tuple[np.ndarray, np.ndarray]:
    """Return multipliers for the old and the new statistics of classes that have these weights.

    For a class on both sides, the weight becomes keep·old + new, and the old side's share of it is `keep`.
    Any other is left as it is: as its weight faded towards one, dividing by n - 1 would inflate its spread.
    """
    both = (old > 0) & (new > 0)
    weight = keep * old + new
    return np.where(both, ratio(keep * weight, old), 1), np.where(both, ratio((1 - keep) * weight, new), 1)


def merge_blocks(measure: Callable[[slice], Stats], blocks: Sequence[slice], team: Team) -> Stats:
    """Measure blocks of rows side by side and merge them in order, holding only a few results at a time."""
    merged: list[Stats] = []
    for start in range(0, len(blocks), 8 * team.size):
        parts = team.map(measure, blocks[start : start + 8 * team.size])
        merged = [reduce(lambda a, b: a.merged(b), merged + parts)]
    return merged[0]


def checked(array: ArrayLike, shape: tuple[int, ...], least: float = -np.inf) -> np.ndarray:
    """Return a float64 copy of an array from a saved state, if it has this shape and finite values."""
    array = np.array(array, np.float64, order="C")
    if array.shape != shape:
        raise InputError(f"it holds an array of shape {array.shape} in place of {shape}")
    if not (np.isfinite(array) & (array >= least)).all():
        raise InputError("it holds a number that is out of range")
    return array
