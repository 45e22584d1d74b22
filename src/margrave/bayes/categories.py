"""Categorical columns: the counts of their values by class, and the scores that follow from those.

A matrix of small whole numbers, as encoders write them, is read in place, with each number as its own code.
Any other data is first hashed, a column at a time, into codes and their values.
"""

import datetime
import decimal
import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from margrave.bayes.loops.blocks import UnusableValueError, dense_rows, dense_whole, require_memory
from margrave.bayes.loops.categories import add_codes, count_codes
from margrave.bayes.loops.classes import weights_of
from margrave.bayes.scoring import Scorer
from margrave.bayes.statistics import Targets, checked, expanded
from margrave.inputs.columns import ColumnValues, Factor, distinct, factorize, is_missing, length_of
from margrave.kernels.rows import plain
from margrave.runtime.aliases import Matrix, State
from margrave.runtime.errors import InputError
from margrave.runtime.simd import LONGEST_SPAN, span_of
from margrave.runtime.threads import Team, spans

# Whole numbers below this are their own codes. It makes an odd number of cache lines, so that the counters
# of different columns do not evict each other.
_DIRECT_CODES = 264
# The most counters that a block may have when its numbers are their own codes.
_MOST_DIRECT_COUNTERS = 1 << 22
# The values in one block, which is a fraction of a millisecond's work.
_BLOCK_VALUES = 1 << 19
# From this many rows, a column is worth handing to another thread.
_THREADED_ROWS = 10_000


class CategoryTable:
    """Rows of categories. `matrix` holds them if they are all numbers, and `names` are for messages."""

    # Blocks of codes, each with the model's table entry for every column and code. A scorer fills these in.
    lookups: list[tuple[np.ndarray, np.ndarray]]

    def __init__(self, data: "Matrix | list[ColumnValues]", names: Sequence, n_jobs: int | None) -> None:
        rows = length_of(data[0]) if isinstance(data, list) else data.shape[0]
        self._data = data if isinstance(data, np.ndarray | list) else dense_whole(data)
        self.matrix = self._data if isinstance(self._data, np.ndarray) else None
        self.shape, self.names = (rows, len(names)), names
        self._n_jobs = n_jobs if rows >= _THREADED_ROWS else 1

    @cached_property
    def factors(self) -> list[Factor]:
        """Each column's codes and values."""
        columns = self._data if self.matrix is None else self.matrix.T
        with Team(self._n_jobs) as team:
            return team.map(lambda named: _factorized(*named), list(zip(self.names, columns, strict=True)))


def _factorized(name: object, column: ColumnValues) -> Factor:
    try:
        codes, values = factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} cannot be counted: a category argument must be a string or a number "
            f"({error}). Leave the column out."
        ) from error
    if set(map(type, values)) <= {str, int, bool}:
        return Factor(codes, values)
    values = list(map(_storable, values))
    for code, value in enumerate(values):
        if isinstance(value, float) and abs(value) == np.inf and code in codes:
            place = f"row {np.argmax(codes == code)}, column {name!r}"
            raise InputError(f"X contains infinity at {place}. Use NaN for a value that is missing.")
    return distinct(codes, values)  # Two values may have become one, as a date and its midnight do.


def _storable(value: object) -> object:
    """Return a value as a model file can hold it. A duration becomes seconds, and an unknown type text."""
    value = value.item() if isinstance(value, np.generic) else value
    if is_missing(value):
        return None
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if type(value) is datetime.date:  # Where one library has dates, another has midnights.
        return datetime.datetime.combine(value, datetime.time())
    is_plain = isinstance(value, bool | float | bytes | decimal.Decimal | datetime.date | datetime.time)
    return value if is_plain else int(value) if isinstance(value, int) else str(value)


def _order(value: object) -> tuple[str, object]:
    """Sort numbers first, and other values by type."""
    return "" if isinstance(value, int | float | decimal.Decimal) else type(value).__name__, value


# A column's sorted values, and their summed weights with the shape (classes, values).
ColumnCounts = tuple[list, np.ndarray]


class CategoryCounts(NamedTuple):
    """The counts of each column's values."""

    columns: list[ColumnCounts]

    def merged(self, other: "CategoryCounts") -> "CategoryCounts":
        return CategoryCounts(list(map(_merged_column, self.columns, other.columns)))

    def scaled(self, scales: np.ndarray) -> "CategoryCounts":
        return _tidied((values, counts * scales[:, None]) for values, counts in self.columns)

    def expanded(self, positions: np.ndarray, classes: int) -> "CategoryCounts":
        return CategoryCounts([(own, expanded(counts, positions, classes)) for own, counts in self.columns])

    def export(self) -> State:
        return dict(zip(("values", "counts"), map(list, zip(*self.columns, strict=True)), strict=True))

    @classmethod
    def from_state(cls, state: State, classes: int, width: int) -> "CategoryCounts":
        values = [list(own) for own in state["values"]]
        if not len(values) == len(state["counts"]) == width or any(len(set(v)) < len(v) for v in values):
            raise InputError("its categories do not match its columns")
        pairs = zip(values, state["counts"], strict=True)
        return cls([(own, checked(counts, (classes, len(own)), least=0)) for own, counts in pairs])


def _merged_column(ours: ColumnCounts, theirs: ColumnCounts) -> ColumnCounts:
    (values, counts), (new_values, new_counts) = ours, theirs
    if values == new_values:
        return values, counts + new_counts
    position = dict(zip(values, itertools.count()))
    if all(value in position for value in new_values):
        counts = counts.copy()
    else:
        values = sorted({*values, *new_values}, key=_order)
        position, counts = dict(zip(values, itertools.count())), np.zeros((len(counts), len(values)))
        counts[:, [position[value] for value in ours[0]]] = ours[1]
    if len(new_values) == 1:  # A single row has one value, and a list is several times slower to index by.
        counts[:, position[new_values[0]]] += new_counts[:, 0]
    else:
        counts[:, [position[value] for value in new_values]] += new_counts
    return values, counts


def _tidied(columns: Iterable[ColumnCounts]) -> CategoryCounts:
    """Drop the values that are missing or have no weight, and sort the rest."""
    tidy = []
    for values, counts in columns:
        kept = [at for at in counts.sum(axis=0).nonzero()[0].tolist() if not is_missing(values[at])]
        kept.sort(key=lambda at: _order(values[at]))
        tidy.append(([values[at] for at in kept], counts.take(kept, axis=1)))
    return CategoryCounts(tidy)


def _code_block(X: np.ndarray, rows: slice) -> np.ndarray:
    block = X[rows]
    is_ready = block.dtype in (np.int64, np.int32) and block.flags.c_contiguous
    return plain(block) if is_ready else dense_rows(X, rows)


def count_categories(X: CategoryTable, targets: Targets, team: Team) -> CategoryCounts:
    """Sum the weights of each class's rows by column and value."""
    if X.matrix is not None and (direct := _count_direct(X.matrix, targets, team)) is not None:
        return direct

    def count_column(column: Factor) -> ColumnCounts:
        shape = targets.classes, 1, len(column.values)
        require_memory(6 * shape[0] * shape[2], "Counting a column's values", "Leave out identifiers.")
        count_codes(plain(column.codes[:, None]), targets.codes, targets.weights, counts := np.zeros(shape))
        return column.values, counts[:, 0]

    return _tidied((team if X.shape[0] >= _THREADED_ROWS else Team(1)).map(count_column, X.factors))


def _count_direct(X: np.ndarray, targets: Targets, team: Team) -> CategoryCounts | None:
    """Count numbers as their own codes, or return None if they are not all small whole numbers."""
    (rows, width), (codes, weights, classes), size = X.shape, targets, _DIRECT_CODES
    # Where the counters would outnumber the values, finding the largest value first saves time.
    if classes * size > min(rows, _MOST_DIRECT_COUNTERS // width // 8):
        size = 1 + int(min(size - 1, max(0, np.fmax.reduce(X, axis=None).item())))
    if classes * width * size > _MOST_DIRECT_COUNTERS:
        return None

    def count_part(part: slice) -> np.ndarray | None:
        counts = np.zeros((classes, width, size))
        for own in spans(part.stop - part.start, 1 + _BLOCK_VALUES // width):
            own = slice(part.start + own.start, part.start + own.stop)
            if not count_codes(_code_block(X, own), codes[own], weights_of(weights, own), counts):
                return None
        return counts

    # Each part has its own counters, so there are at most sixteen.
    parts = spans(rows, max(1 + _BLOCK_VALUES // width, 1 + rows // 16, 4 * classes * size))
    counted = [counts for counts in team.map(count_part, parts) if counts is not None]
    if len(counted) < len(parts):
        return None
    counts = sum(counted[1:], counted[0])
    columns, values = np.nonzero(counts.any(axis=0))
    counts, ends = counts[:, columns, values], columns.searchsorted(np.arange(width + 1)).tolist()
    listed = values.tolist()
    return CategoryCounts([(listed[a:b], counts[:, a:b]) for a, b in itertools.pairwise(ends)])


class CategoricalScores(Scorer[CategoryTable]):
    """Σⱼ ln P(xⱼ | class), with P = (count + α) / (the class's count in the column + α·values).

    A value that is missing or was never seen adds nothing. Column j counts as having at least `least[j]`
    values, and a column of numbers is filled up to that with the smallest unused codes.

    The log-probabilities lie in one flat table, a run of one for each class after another. A value's
    "entry" is where its run starts. Entry 0 is a run of zeros, for values that are no evidence.
    """

    def __init__(self, categories: CategoryCounts, alpha: np.ndarray, least: np.ndarray) -> None:
        columns = list(map(_filled_up, categories.columns, least.tolist()))
        self.values, self.counts = [column[0] for column in columns], [column[1] for column in columns]
        lengths = np.array([len(own) for own in self.values])
        self.sizes = np.maximum(lengths, least)
        self._classes = classes = len(self.counts[0])
        counts, column = np.concatenate(self.counts, axis=1), np.repeat(np.arange(len(lengths)), lengths)
        seen = np.stack([np.bincount(column, own, len(lengths)) for own in counts])
        smoothing = alpha + (seen + alpha == 0)  # With nothing seen and no α, values are equally likely.
        with np.errstate(divide="ignore"):
            log_prob = np.log((counts + smoothing[:, column]) / (seen + smoothing * self.sizes)[:, column])
        self._table = np.concatenate([np.zeros(classes), log_prob.T.ravel(), np.zeros(LONGEST_SPAN)])
        self._starts = [1, *(1 + lengths.cumsum()).tolist()]

    @cached_property
    def _entries(self) -> list[dict[object, int]]:
        """For each column, the entry of each value."""
        return [
            dict(zip(own, itertools.count(start * self._classes, self._classes), strict=False))
            for own, start in zip(self.values, self._starts, strict=False)
        ]

    @cached_property
    def _direct_entries(self) -> np.ndarray | None:
        """The entry of each column and small whole number, or None if a column has any other value."""
        direct = np.zeros((len(self.values), _DIRECT_CODES + 1), np.intp)
        for j, entries in enumerate(self._entries):
            for value, entry in entries.items():
                if not (isinstance(value, int | float) and 0 <= value < _DIRECT_CODES and value % 1 == 0):
                    return None
                direct[j, int(value)] = entry
        return direct

    @property
    def log_probs(self) -> list[np.ndarray]:
        """For each column, ln P(value | class) with the shape (classes, values)."""
        rows = self._table[:-LONGEST_SPAN].reshape(-1, self._classes)
        return [rows[start:stop].T for start, stop in itertools.pairwise(self._starts)]

    def prepare(self, X: CategoryTable) -> None:
        """Match X's values to the model's. Each column's entries end with 0, for any other value."""
        if X.matrix is not None and self._direct_entries is not None:
            X.lookups = [(X.matrix, self._direct_entries)]
            return
        X.lookups = []
        for name, (codes, values), known in zip(X.names, X.factors, self._entries, strict=True):
            entries = [known.get(value, 0) for value in values]
            if not any(entries):
                _require_same_kind(name, known, values)
            X.lookups.append((codes[:, None], np.array([[*entries, 0]], np.intp)))

    def row_cost(self, X: CategoryTable) -> float:
        return len(self.values) * (0.4 + 0.05 * self._classes)

    def add_scores(self, X: CategoryTable, rows: slice, scores: np.ndarray) -> None:
        for codes, entries in X.lookups:
            if not add_codes(_code_block(codes, rows), entries, self._table, span_of(self._classes), scores):
                raise UnusableValueError("X contains infinity.")

    def contributions(self, X: CategoryTable, chosen: np.ndarray, rival: np.ndarray) -> np.ndarray:
        found = []
        for block, entries in X.lookups:
            codes = block.astype(np.float64)
            is_code = (codes >= 0) & (codes < entries.shape[1]) & (codes % 1 == 0)
            found.append(entries[np.arange(len(entries)), np.where(is_code, codes, -1).astype(np.intp)])
        entry = np.hstack(found)
        return self._table[entry + chosen[:, None]] - self._table[entry + rival[:, None]]


def _filled_up(column: ColumnCounts, least: int) -> ColumnCounts:
    values, counts = column
    if len(values) >= least or not all(isinstance(value, int | float) for value in values):
        return column
    unused = sorted(set(range(least)) - set(values))[: least - len(values)]
    return _merged_column(column, (unused, np.zeros((len(counts), len(unused)))))


def _require_same_kind(name: object, known: Iterable, values: list) -> None:
    """Refuse numbers where the model has only text, or the reverse, since none could ever match."""
    ours, theirs = ([value for value in side if not is_missing(value)] for side in (known, values))
    kinds = [{isinstance(value, str) for value in side} for side in (ours, theirs)]
    if ours and theirs and not kinds[0] & kinds[1]:
        raise InputError(
            f"Column {name!r} holds values such as {theirs[0]!r}, and the model has ones such as "
            f"{ours[0]!r}. Give the column the type that it had in training."
        )
