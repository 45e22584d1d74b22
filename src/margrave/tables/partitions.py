"""A table as a sequence of partitions, which are mapped and merged: here, or on a cluster's workers."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from margrave.runtime.threads import thread_count
from margrave.tables.categories import as_text
from margrave.tables.reading import read_batches
from margrave.tables.shelf import Held, Shelf
from margrave.tables.table import ReadOptions

_MOST_THREADS = 4  # Each holds a partition, and more would only wait for the interpreter.


@dataclass
class TableFile:
    """A file that is not yet open. Iterating over it reads its batches."""

    path: Path
    options: ReadOptions
    expected: Collection[str] = ()
    as_text: Collection[str] | None = ()

    def __iter__(self) -> Iterator[Any]:
        return read_batches(self.path, self.options, self.expected, self.as_text)


@dataclass
class Partition:
    """A run of one file's rows. Each column is kept apart, so that a pass fetches only those it needs."""

    place: tuple[int, int]  # The file's number, and the partition's within it.
    length: int
    columns: dict[Any, Any]
    facts: Any = None

    def __sizeof__(self) -> int:
        """Tells a worker when to move partitions to its disk."""
        return sum(getattr(column, "memory", 0) for column in self.columns.values())

    def drawn(self, share: float) -> np.ndarray:
        """About this share of the rows' positions, the same on every call."""
        random = np.random.default_rng(self.place)
        return np.sort(random.choice(self.length, random.binomial(self.length, min(share, 1)), replace=False))


class Workers(Protocol):
    """Where the work on each file is done. `function` takes what there is of one file, and yields results."""

    @property
    def threads(self) -> int:
        """How many of one file's partitions to work on at once."""

    def stream(self, function: Callable[[Any], Iterable[Any]], files: Sequence[Any]) -> Iterator[Any]:
        """All the results, in order."""

    def keep(self, function: Callable[[Any, Any], Iterable[Any]], files: Sequence[Any]) -> list[Any]:
        """Leave each file's results where they are. `function` also gets the call that keeps a column."""


@dataclass
class ThisProcess:
    """Works on a few partitions at a time. With a `shelf`, the others wait there."""

    shelf: Shelf | None = None
    threads: int = min(thread_count(None), _MOST_THREADS)

    def stream(self, function: Callable[[Any], Iterable[Any]], files: Sequence[Any]) -> Iterator[Any]:
        for file in files:
            yield from function(file)

    def keep(self, function: Callable[[Any, Any], Iterable[Any]], files: Sequence[Any]) -> list[Any]:
        put = Held.put if self.shelf is None else self.shelf.put
        return [list(function(file, put)) for file in files]


@dataclass
class Partitions:
    workers: Workers
    files: list[Any]  # Each file's partitions, or a future of them.

    def fold(self, function: Callable[[Partition], Any]) -> Any:
        """The results for all the partitions, `merged` in order."""
        each = partial(_side_by_side, self.workers.threads)
        results = self.workers.stream(lambda file: [reduce(merged, each(function, file), None)], self.files)
        return reduce(merged, results, None)

    def map(self, function: Callable[[Partition, Any], Partition]) -> "Partitions":
        each = partial(_side_by_side, self.workers.threads)
        kept = self.workers.keep(lambda file, put: each(lambda one: function(one, put), file), self.files)
        return replace(self, files=kept)


def _side_by_side(threads: int, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    if min(threads, len(items)) == 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order((pool.submit(function, item) for item in items), threads)


def in_order(tasks: Iterator[Any], ahead: int) -> Iterator[Any]:
    """The results of futures. Only a few are made `ahead` of the one awaited, so results do not pile up."""
    waiting: deque[Any] = deque()
    for task in tasks:
        waiting.append(task)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def merged(ours: Any, theirs: Any) -> Any:
    """Dicts merge by key, and what has a `merge` by that. Counts add up, and lists join. None is nothing."""
    if ours is None or theirs is None:
        return theirs if ours is None else ours
    if isinstance(ours, dict):
        return ours | {key: merged(ours.get(key), value) for key, value in theirs.items()}
    return ours.merge(theirs) if hasattr(ours, "merge") else ours + theirs


def stacked_cells(pieces: Sequence[pl.Series]) -> pl.Series:
    """Runs of one column, which a reader may have given as text in one batch and as numbers in another."""
    if len({piece.dtype for piece in pieces}) > 1:
        pieces = list(map(as_text, pieces))
    return pl.concat(pieces, rechunk=True)
