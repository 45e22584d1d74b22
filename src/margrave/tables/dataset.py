"""A training table once its columns are understood and parsed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import Schema, Values, join_values
from margrave.tables.columns.target import CLASSIFICATION, Target
from margrave.tables.evaluation.copies import CopyFinder
from margrave.tables.evaluation.splits import ALONE, Selection, Splitter, deal, draws, rank_by_time, scrambled
from margrave.tables.partitions import Partition, Partitions, Put, Result

# Keys in a partition, which no column's name can equal. (name, GROUP) and (name, TIME) are keys too.
ANSWERS, WEIGHTS, GROUP, TIME = ("answers",), ("weights",), "group", "time"
# A longer table is ranked by hashing. Its classes keep their shares by chance, and no memory grows with it.
DEALT_ROWS = 100_000
_MOST_COPIES = 0.05  # Of the rows. A row that is commoner than this is a kind of row, and not a copy.
_FEWEST_ORIGINALS = 3  # A class of fewer different rows is made of such kinds, and was not oversampled.


class Examples(NamedTuple):
    values: Values
    target: Target
    weights: np.ndarray | None
    ranks: np.ndarray


@dataclass
class Dataset:
    """The rows stay in their partitions, and `fold` brings a function to them."""

    partitions: Partitions
    schema: Schema
    target: Target  # The task and the classes, without values.
    rows: int
    missing: dict[str, int]  # The number of gaps in each column that is used.
    skipped: Counter[str]  # The number of rows that were left out, by reason.
    notes: list[str]
    sample: Values  # Some random rows.
    totals: np.ndarray  # The weight of each class, or of all the rows.
    seed: int = 0
    splitter: Splitter = field(default_factory=lambda: Splitter(0))
    # Other columns to split the rows by: a repeating identifier's for GROUP, a date's for TIME.
    groupings: dict[str, str] = field(default_factory=dict)

    def reader(self, rows: Selection, names: Iterable[str] | None = None) -> Callable[[Partition], Examples]:
        """Return a function that fetches the chosen rows of a partition: of all used columns, or `names`."""
        wanted = [column.name for column in self.schema.used] if names is None else list(names)
        return partial(_examples, self.target, wanted, self.splitter.key, rows)

    def fold(
        self, function: Callable[[Examples], Result], rows: Selection, names: Iterable[str] | None = None
    ) -> Result:
        """Apply a function to the chosen rows of each partition that has any, and merge the results."""
        fetch = self.reader(rows, names)
        return self.partitions.fold(lambda each: function(own) if len((own := fetch(each)).ranks) else None)

    def count(self, rows: Selection) -> int:
        return self.fold(lambda examples: len(examples.ranks), rows, ()) or 0

    def gather(self, rows: Selection, names: Iterable[str] | None = None) -> Examples:
        """Bring the chosen rows into this process's memory."""
        values, targets, weights, ranks = zip(*self.fold(lambda each: [each], rows, names), strict=True)
        target = replace(self.target, values=np.concatenate([each.values for each in targets]))
        joined = None if weights[0] is None else np.concatenate(weights)
        return Examples(join_values(values), target, joined, np.concatenate(ranks))

    def drawn(self, size: int, rows: Selection) -> tuple[Selection, np.ndarray]:
        """Choose about `size` of the `rows` that have weight, thinning the large classes first.

        Also return how many rows a chosen one stands for, by class.
        """
        strata, seed, classes = partial(strata_of, self.target.task), self.seed + 1, len(self.totals)

        def eligible(partition: Partition) -> np.ndarray:
            marked = np.ones(partition.length, bool) if rows is None else rows(partition)
            return marked & (partition.columns[WEIGHTS].get() > 0) if WEIGHTS in partition.columns else marked

        counts = self.fold(
            lambda each: np.bincount(strata(each.target.values), minlength=classes), eligible, ()
        )
        if counts is None:
            raise InputError("No training row has any weight. Give some rows a weight above zero.")
        # Each class keeps at most `cap` rows. The smaller ones leave what they do not need to the others.
        ordered = np.sort(counts)
        cap = max(((size - ordered.cumsum() + ordered) / np.arange(classes, 0, -1)).max(), 20)
        factors = np.maximum(counts / cap, 1)

        def chosen(partition: Partition) -> np.ndarray:
            codes = strata(partition.columns[ANSWERS].get())
            return eligible(partition) & (draws(partition, seed) * factors[codes] <= 1)

        return chosen, factors

    def split_by(self, group: str | None = None, time: str | None = None) -> "Dataset":
        """Rank the rows by their groups, their times or both. With neither, only copies stay together."""
        if group is None and time is None and self.rows > DEALT_ROWS:
            splitter, ranks_of = Splitter(self.rows), self._hashed_ranks()
        else:
            ranks = self._ranks(group, time)
            splitter = Splitter(max(int(ranks.max()) + 1, 1), group, time)
            ranks_of = partial(_ranks_in, ranks)

        def store(partition: Partition, put: Put) -> Partition:
            return replace(partition, columns=partition.columns | {splitter.key: put(ranks_of(partition))})

        return replace(self, partitions=self.partitions.map(store), splitter=splitter)

    def _copy_keys(self) -> Callable[[Partition], np.ndarray]:
        finder, names = CopyFinder(self.sample, self.rows), list(self.sample)
        return lambda each: finder.keys({name: each.columns[name].get() for name in names}, each.positions)

    def _hashed_ranks(self) -> Callable[[Partition], np.ndarray]:
        task, classes, seed, size, keys = (
            self.target.task,
            len(self.totals),
            self.seed,
            self.rows,
            self._copy_keys(),
        )

        def strata(partition: Partition) -> np.ndarray:
            return strata_of(task, partition.columns[ANSWERS].get())

        is_alone = self.partitions.fold(lambda each: np.bincount(strata(each), minlength=classes)) == 1

        def ranks(partition: Partition) -> np.ndarray:
            hashed = (scrambled(keys(partition), seed) % np.uint64(size)).view(np.int64)
            return np.where(is_alone[strata(partition)], ALONE, hashed)

        return ranks

    def _ranks(self, group: str | None, time: str | None) -> np.ndarray:
        def stored(key: Hashable) -> np.ndarray:
            return np.concatenate(self.partitions.fold(lambda each: [each.columns[key].get()]))

        keys = None if group is None else stored((group, GROUP))
        if time is not None:
            return rank_by_time(stored((time, TIME)), keys)
        codes = stored(ANSWERS) if self.target.task == CLASSIFICATION else None
        if keys is None:
            find = self._copy_keys()
            keys = np.concatenate(self.partitions.fold(lambda each: [find(each)]))
            _, units, sizes = np.unique(keys, return_inverse=True, return_counts=True)
            is_common = sizes[units] > max(3, _MOST_COPIES * self.rows)
            if codes is not None and is_common.any():
                is_common &= ~_oversampled_classes(codes, sizes[units])[codes]
            keys[is_common] = np.flatnonzero(is_common)
        return deal(keys, codes, self.seed)


def _oversampled_classes(codes: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Mark each class in which every row is repeated, provided that another has mostly single rows."""
    singles, rows = np.bincount(codes, copies == 1), np.bincount(codes)
    distinct = np.bincount(codes, 1 / copies).round()
    return (singles == 0) & (distinct >= _FEWEST_ORIGINALS) & (2 * singles > rows).any()


def _ranks_in(ranks: np.ndarray, partition: Partition) -> np.ndarray:
    return ranks[partition.positions]


def strata_of(task: str, answers: np.ndarray) -> np.ndarray:
    """Each row's class. Rows that have none are all of one stratum."""
    return answers if task == CLASSIFICATION else np.zeros(len(answers), np.intp)


def _examples(
    target: Target, names: list[str], ranks: Hashable, rows: Selection, partition: Partition
) -> Examples:
    kept = None if rows is None else np.flatnonzero(rows(partition))

    def fetch(key: Hashable) -> Any:
        return partition.columns[key].get() if kept is None else partition.columns[key].get()[kept]

    weights = fetch(WEIGHTS) if WEIGHTS in partition.columns else None
    values = {name: fetch(name) for name in names}
    return Examples(values, replace(target, values=fetch(ANSWERS)), weights, fetch(ranks))
