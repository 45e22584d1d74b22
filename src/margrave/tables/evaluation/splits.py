"""Splitting the rows into those that train and those that test, whatever the partitions.

Rows that must stay together form a *unit*: the copies of a row, or a group. Each row has its unit's *rank*.
The units are ranked by class, and shuffled within each class, so any evenly spaced ranks are a stratified
sample. Unlike scikit-learn's splitters, this takes a class of any size. A split by time ranks them by time.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from margrave.tables.partitions import Partition

ALONE = -1  # The rank of a unit that is always trained on: the only one of its class, or one with no time.

Selection: TypeAlias = Callable[[Partition], np.ndarray] | None  # Marks some rows. None stands for all.
Fold: TypeAlias = tuple[np.ndarray, np.ndarray]  # The training rows and the test rows, in memory.


class Split(NamedTuple):
    train: Selection
    test: Selection


def scrambled(keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """Map whole numbers one to one onto 64-bit ones that look random, as SplitMix64 does."""
    keys = keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(factor)
    return keys ^ keys >> np.uint64(31)


def draws(partition: Partition, seed: int) -> np.ndarray:
    """A random number from 0 to 1 for each row. It depends only on the row's place in the whole table."""
    return scrambled(scrambled(partition.positions, seed)) / 2.0**64


def deal(keys: np.ndarray, codes: np.ndarray | None, seed: int) -> np.ndarray:
    """Rank the rows. Those with equal `keys` are a unit, and `codes` are their classes if they have any."""
    _, first, units = np.unique(keys, return_index=True, return_inverse=True)
    strata = np.zeros_like(first) if codes is None else codes[first]
    ranks = np.lexsort((scrambled(first, seed), strata)).argsort()
    if codes is not None:
        classes, holders = np.divmod(np.unique(codes.astype(np.int64) * len(first) + units), len(first))
        ranks[holders[np.bincount(classes)[classes] == 1]] = ALONE
    return ranks[units]


def rank_by_time(times: np.ndarray, keys: np.ndarray | None = None) -> np.ndarray:
    """Count the rows before each. A group, whose rows have equal `keys`, goes by its first time."""
    if keys is not None:
        distinct, units = np.unique(keys, return_inverse=True)
        np.fmin.at(starts := np.full(len(distinct), np.nan), units, times)
        times = starts[units]
    return np.where(np.isnan(times), ALONE, np.sort(times).searchsorted(times))


@dataclass(frozen=True)
class Splitter:
    """Makes splits from ranks, which are below `size`. `group` and `time` name the columns behind them."""

    size: int
    group: str | None = None
    time: str | None = None

    @property
    def key(self) -> Hashable:
        """Where a partition keeps the ranks."""
        return "ranks", self.group, self.time

    def held_out(self, share: float) -> Split:
        """Test on about `share` of each class's units, or on that share of the rows that come last."""
        return self._split(partial(self._held_out, max(round(share * self.size), 1)))

    def folds(self, count: int) -> list[Split]:
        """By time, the folds test successive parts of the later half, and train on all that is earlier."""
        return [self._split(partial(self._fold, fold, count)) for fold in range(count)]

    def inner_folds(self, ranks: np.ndarray, codes: np.ndarray | None, count: int) -> list[Fold]:
        """Cut rows that are in memory into at most `count` folds, each of which trains on every class.

        By time, earlier folds are added until every class is tested. A calibration would otherwise take a
        class that the later half lacks for impossible.
        """
        is_ranked, ranks = ranks != ALONE, ranks.copy()
        own = ranks[is_ranked]
        ranks[is_ranked] = rank_by_time(own) if self.time else np.unique(own, return_inverse=True)[1]
        splitter, folds = replace(self, size=int(ranks.max()) + 1), []
        first = 0
        if self.time and codes is not None:
            for fold in range(-1, -count, -1):
                earlier, test = splitter._fold(fold, count, ranks)
                if np.setdiff1d(codes[test], codes[~(earlier | test)]).size:
                    first = fold
        for fold in range(first, count):
            train, test = splitter._fold(fold, count, ranks)
            for code in () if codes is None else np.setdiff1d(codes, codes[train]):
                train = train | (ranks == ranks[codes == code].min())
            if train.any() and (test := test & ~train).any():
                folds.append((np.flatnonzero(train), np.flatnonzero(test)))
        return folds

    def _held_out(self, count: int, ranks: np.ndarray) -> Fold:
        if self.time:
            test = ranks >= max(self.size - count, 1)
        else:
            test = ((ranks * count + self.size // 2) % self.size + count >= self.size) & (ranks != ALONE)
        return ~test, test

    def _fold(self, fold: int, count: int, ranks: np.ndarray) -> Fold:
        if self.time:
            start, end = (max(self.size * (count + fold + step) // (2 * count), 1) for step in (0, 1))
            return ranks < start, (start <= ranks) & (ranks < end)
        test = (ranks % count == fold) & (ranks != ALONE)
        return ~test, test

    def _split(self, masks: Callable[[np.ndarray], Fold]) -> Split:
        def side(at: int, partition: Partition) -> np.ndarray:
            return masks(partition.columns[self.key].get())[at]

        return Split(partial(side, 0), partial(side, 1))
