"""A training table once its columns are understood and parsed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from margrave.tables.columns.schema import Schema, Values
from margrave.tables.columns.target import Target
from margrave.tables.partitions import Partition, Partitions, Result

ANSWERS, RANKS = ("answers",), ("ranks",)  # Keys in a partition, which no column's name can equal.

# Marks some rows, given their ranks in the order that `splits.deal` describes. None stands for all rows.
Selection: TypeAlias = Callable[[np.ndarray], np.ndarray] | None


class Examples(NamedTuple):
    values: Values
    target: Target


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

    def reader(self, rows: Selection, names: Iterable[str] | None = None) -> Callable[[Partition], Examples]:
        """Return a function that fetches the chosen rows of a partition: of all used columns, or `names`."""
        wanted = [column.name for column in self.schema.used] if names is None else list(names)
        return partial(_examples, self.target, wanted, rows)

    def fold(
        self, function: Callable[[Examples], Result], rows: Selection, names: Iterable[str] | None = None
    ) -> Result:
        """Apply a function to the chosen rows of each partition that has any, and merge the results."""
        fetch = self.reader(rows, names)
        return self.partitions.fold(
            lambda each: function(own) if len((own := fetch(each)).target.values) else None
        )


def _examples(target: Target, names: list[str], rows: Selection, partition: Partition) -> Examples:
    kept = None if rows is None else np.flatnonzero(rows(partition.columns[RANKS].get()))

    def fetch(key: Hashable) -> Any:
        return partition.columns[key].get() if kept is None else partition.columns[key].get()[kept]

    return Examples({name: fetch(name) for name in names}, replace(target, values=fetch(ANSWERS)))
