"""Counts of each column's values by class.

Data come in one of two forms. A matrix of numbers is read in place if all are small whole numbers, as
encoders write them. Anything else is `Coded`: hashed a column at a time into codes and their values.
"""

import datetime
import decimal
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from margrave.bayes.batches import Batch, placed, weights_of
from margrave.bayes.blocks import dense_rows, run_all
from margrave.bayes.category_loops import count_codes
from margrave.bayes.memory import require_memory
from margrave.bayes.series import factorize
from margrave.bayes.states import checked
from margrave.inputs.targets import is_missing
from margrave.kernels.rows import plain
from margrave.runtime.threads import Team, spans

# Whole numbers below this serve as their own codes. Odd in cache lines, so that columns do not collide.
DIRECT = 264
# Values in one block: a fraction of a millisecond's work, and a small copy where one is needed.
_BLOCK_VALUES = 1 << 19
# The most counters that a block may have when its numbers are their own codes.
_MOST_DIRECT_COUNTERS = 1 << 22
# Rows from which hashing a column is worth handing to another thread.
_LONG = 10_000


class Coded:
    """Columns as `factorize` gives them. `names` are for messages."""

    def __init__(self, columns: list[Any], names: Any, n_jobs: int | None) -> None:
        self.shape = len(columns[0]), len(columns)
        self.names = names
        with Team(n_jobs) as team:
            named = list(zip(names, columns, strict=True))
            self.columns = run_all(team if self.shape[0] >= _LONG else None, _factorized, named)
        for name, (codes, values) in zip(names, self.columns, strict=True):
            if set(map(type, values)) <= {str, int, bool}:
                continue
            values[:] = map(_plain, values)
            for code, value in enumerate(values):
                if isinstance(value, float) and abs(value) == np.inf and code in codes:
                    place = f"row {np.argmax(codes == code)}, column {name!r}"
                    raise ValueError(f"X contains infinity at {place}. Use NaN for a value that is missing.")


def _factorized(named: tuple[Any, Any]) -> tuple[np.ndarray, list[Any]]:
    try:
        return factorize(named[1])
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"Column {named[0]!r} cannot be counted: a category argument must be a string or a number "
            f"({error}). Leave the column out."
        ) from error


def _plain(value: Any) -> Any:
    """A value as a model file can hold it. A duration becomes seconds, and an interval or the like text."""
    value = value.item() if isinstance(value, np.generic) else value
    if is_missing(value):
        return None
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if type(value) is datetime.date:  # One library's dates are another's midnights.
        return datetime.datetime.combine(value, datetime.time())
    is_plain = isinstance(value, bool | float | bytes | decimal.Decimal | datetime.date | datetime.time)
    return value if is_plain else int(value) if isinstance(value, int) else str(value)


def _order(value: Any) -> tuple[str, Any]:
    """Sort numbers first, and other values by type."""
    return "" if isinstance(value, int | float | decimal.Decimal) else type(value).__name__, value


@dataclass(frozen=True, slots=True)
class CategoryCounts:
    """For each column, its sorted values, and their summed weights as (classes, values)."""

    values: list[list[Any]]
    counts: list[np.ndarray]

    @classmethod
    def of(cls, columns: Iterable[tuple[list[Any], np.ndarray]]) -> "CategoryCounts":
        return cls(*map(list, zip(*columns, strict=True)))

    def merged(self, other: "CategoryCounts") -> "CategoryCounts":
        return self.of(map(merged_column, self.values, self.counts, other.values, other.counts))

    def scaled(self, scales: np.ndarray) -> "CategoryCounts":
        return _tidied([(values, counts * scales[:, None]) for values, counts in self.columns()])

    def placed(self, positions: np.ndarray, classes: int) -> "CategoryCounts":
        return CategoryCounts(self.values, [placed(counts, positions, classes) for counts in self.counts])

    def columns(self) -> Any:
        return zip(self.values, self.counts, strict=True)


def merged_column(a: list[Any], a_counts: np.ndarray, b: list[Any], b_counts: np.ndarray) -> tuple[Any, Any]:
    if a == b:
        return a, a_counts + b_counts
    index = dict(zip(a, itertools.count()))
    if all(value in index for value in b):
        values, counts = a, a_counts.copy()
    else:
        values = sorted({*a, *b}, key=_order)
        index, counts = dict(zip(values, itertools.count())), np.zeros((len(a_counts), len(values)))
        counts[:, [index[value] for value in a]] = a_counts
    if len(b) == 1:  # As from a single row. A slice is several times quicker than a list.
        counts[:, index[b[0]]] += b_counts[:, 0]
    else:
        counts[:, [index[value] for value in b]] += b_counts
    return values, counts


def _tidied(columns: list[tuple[list[Any], np.ndarray]]) -> CategoryCounts:
    """Drop the values that are missing or have no weight, and sort the rest."""
    result = CategoryCounts([], [])
    for values, counts in columns:
        kept = [at for at in counts.sum(axis=0).nonzero()[0].tolist() if not is_missing(values[at])]
        kept.sort(key=lambda at: _order(values[at]))
        result.values.append([values[at] for at in kept])
        result.counts.append(counts.take(kept, axis=1))
    return result


def export_categories(categories: CategoryCounts) -> dict[str, Any]:
    return {"values": categories.values, "counts": categories.counts}


def import_categories(state: dict[str, Any], classes: int, width: int) -> CategoryCounts:
    values = [list(own) for own in state["values"]]
    if len(values) != width or any(len(set(own)) < len(own) for own in values):
        raise ValueError("its categories do not match its columns")
    pairs = zip(values, state["counts"], strict=True)
    return CategoryCounts(values, [checked(counts, (classes, len(own)), least=0) for own, counts in pairs])


def code_block(X: np.ndarray, rows: slice) -> np.ndarray:
    block = X[rows]
    is_ready = block.dtype in (np.int64, np.int32) and block.flags.c_contiguous
    return plain(block, None) if is_ready else dense_rows(X, rows)


def count_categories(X: Any, batch: Batch, names: Any) -> CategoryCounts:
    classes = len(batch.class_weight)
    if not isinstance(X, Coded):
        if (direct := _count_direct(X, batch)) is not None:
            return direct
        X = Coded(list(X.T), names, batch.team.size)

    def count_column(column: tuple[np.ndarray, list[Any]]) -> tuple[list[Any], np.ndarray]:
        require_memory(6 * classes * len(column[1]), "Counting a column's values", "Leave out identifiers.")
        counts = np.zeros((classes, 1, len(column[1])))
        count_codes(column[0][:, None], batch.codes, batch.weights, counts)
        return column[1], counts[:, 0]

    return _tidied(run_all(batch.team if X.shape[0] >= _LONG else None, count_column, X.columns))


def _count_direct(X: np.ndarray, batch: Batch) -> CategoryCounts | None:
    """Count numbers as their own codes, or return None if they are not all such."""
    (rows, width), classes = X.shape, len(batch.class_weight)
    size = DIRECT
    if classes * size > min(rows, _MOST_DIRECT_COUNTERS // width // 8):  # A look at the values costs less.
        size = 1 + int(min(DIRECT - 1, max(0, np.fmax.reduce(X, axis=None).item())))
    if classes * width * size > _MOST_DIRECT_COUNTERS:
        return None

    def count_part(part: slice) -> np.ndarray | None:
        counts = np.zeros((classes, width, size))
        for own in spans(part.stop - part.start, 1 + _BLOCK_VALUES // width):
            own = slice(part.start + own.start, part.start + own.stop)
            if not count_codes(code_block(X, own), batch.codes[own], weights_of(batch.weights, own), counts):
                return None
        return counts

    # At most sixteen parts, since each has its own counters.
    step = max(1 + _BLOCK_VALUES // width, 1 + rows // 16, 4 * classes * size)
    parts: list[Any] = run_all(batch.team, count_part, spans(rows, step))
    if any(part is None for part in parts):
        return None
    counts = sum(parts[1:], parts[0])
    columns, values = counts.any(axis=0).nonzero()
    counts, ends = counts[:, columns, values], columns.searchsorted(np.arange(width + 1)).tolist()
    listed, own = values.tolist(), list(itertools.starmap(slice, itertools.pairwise(ends)))
    return CategoryCounts([listed[part] for part in own], [counts[:, part] for part in own])
