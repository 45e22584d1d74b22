"""The pieces of a feature matrix. Each is fitted on one column's training rows, and holds plain values.

A part's features come as a sparse `block`. Numbers and levels can also `write` them into a matrix of zeros.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from margrave.tables.categories import NO_CODE

MOST_WORDS = 100_000
BINS = 10
_MEAN_MONTH = 365.2425 / 12


@dataclass
class NumberPart:
    """(value - shift) / scale, with `fill` for a missing value. `flags_gaps` adds a column to mark those."""

    column: str
    fill: float = math.nan
    shift: float = 0.0
    scale: float = 1.0
    flags_gaps: bool = False
    stays_positive: bool = False  # A later value below the training range would otherwise be negative.

    @classmethod
    def scaled(cls, column: str, values: np.ndarray, scaling: str) -> "NumberPart":
        present = values[~np.isnan(values)]
        if not len(present):
            return cls(column, 0.0, 0.0, math.inf)
        low, high = float(present.min()), float(present.max())
        size = max(abs(low), abs(high)) or 1.0  # Dividing by it keeps the squares finite.
        mean, spread = float((present / size).mean()) * size, float((present / size).std()) * size
        if scaling == "positive":
            return cls(
                column, mean, min(low, 0), high - min(low, 0) or math.inf, len(present) < len(values), True
            )
        # A yes-or-no column stays 0 or 1, like a category. Standardised, a rare yes would outweigh all else.
        if scaling == "range" or (scaling == "standard" and ((present == low) | (present == high)).all()):
            shift, scale = low, high - low
        else:
            shift, scale = (mean, spread) if scaling == "standard" else (0.0, 1.0)
        return cls(column, mean, shift, scale or math.inf, len(present) < len(values))

    @property
    def width(self) -> int:
        return 1 + self.flags_gaps

    def series(self, values: np.ndarray) -> np.ndarray:
        return values

    def scale_values(self, values: np.ndarray) -> np.ndarray:
        if math.isnan(self.fill):
            return values
        scaled = (np.where(np.isnan(values), self.fill, values) - self.shift) / self.scale
        return scaled.clip(0) if self.stays_positive else scaled

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        out[:, 0] = self.scale_values(values)
        if self.flags_gaps:
            out[:, 1] = np.isnan(values)

    def block(self, values: np.ndarray) -> sparse.csr_matrix:
        self.write(values, out := np.empty((len(values), self.width)))
        return sparse.csr_matrix(out)


@dataclass
class LevelsPart:
    """One of a few levels: a category, a date's month, weekday or hour, or the bin between two `edges`.

    `seen` are the levels that training met, in order. Any other counts as missing.
    """

    column: str
    seen: np.ndarray
    aspect: str = "category"
    edges: np.ndarray | None = None

    @classmethod
    def fitted(cls, column: str, values: np.ndarray, aspect: str = "category") -> "LevelsPart":
        part = cls(column, np.empty(0, np.intp), aspect)
        if aspect == "bin":
            distinct = np.unique(present := values[~np.isnan(values)])
            is_few = len(distinct) <= 2 * BINS
            part.edges = (
                distinct[1:] if is_few else np.unique(np.quantile(present, np.arange(1, BINS) / BINS))
            )
        part.seen = np.flatnonzero(np.bincount(part.levels(values) + 1)[1:])
        return part

    @property
    def width(self) -> int:
        return len(self.seen)

    def levels(self, values: np.ndarray) -> np.ndarray:
        if self.aspect == "category":
            return values
        known = np.nan_to_num(values)
        if self.aspect == "month":
            levels = np.floor(known).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64) % 12
        elif self.aspect == "weekday":
            levels = (np.floor(known) + 3) % 7  # 1970 began on a Thursday.
        elif self.aspect == "hour":
            levels = np.rint(known * 86_400) // 3600 % 24
        else:
            levels = np.searchsorted(np.asarray(self.edges), known, side="right")
        return np.where(np.isnan(values), NO_CODE, levels).astype(np.intp)

    @cached_property
    def _position_of(self) -> np.ndarray:
        """By level. The last entry serves for a gap, and for all levels above those seen."""
        position = np.full(self.seen.max(initial=0) + 2, NO_CODE, np.int32)
        position[self.seen] = np.arange(self.width)
        return position

    def _positions(self, values: np.ndarray) -> np.ndarray:
        return self._position_of[np.minimum(self.levels(values), len(self._position_of) - 1)]

    @cached_property
    def _names(self) -> pl.Series:
        names = list(map(str, self.seen.tolist()))
        return pl.Series([*names, None], dtype=pl.Enum(names))

    def series(self, values: np.ndarray) -> pl.Series:
        return self._names[self._positions(values)]

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        positions = self._positions(values)
        out[np.arange(len(values)), positions] = positions != NO_CODE

    def block(self, values: np.ndarray) -> sparse.csr_matrix:
        positions = self._positions(values)
        is_seen = positions != NO_CODE
        offsets = np.concatenate([[0], is_seen.cumsum()])
        return sparse.csr_matrix(
            (np.ones(offsets[-1]), positions[is_seen], offsets), (len(values), self.width)
        )


def date_parts(column: str, values: np.ndarray) -> list[LevelsPart]:
    """The cycles that the dates cover more than once. Within one, the date itself says as much."""
    span = np.fmax.reduce(values) - np.fmin.reduce(values)
    cycles = {"month": 18 * _MEAN_MONTH, "weekday": 10, "hour": 0}
    parts = [LevelsPart.fitted(column, values, aspect) for aspect, least in cycles.items() if span > least]
    return [part for part in parts if part.width > 1]


@dataclass
class SparsePart:
    """The `words` of a text, or the `kept` columns of a sparse matrix, that training met.

    With `weights`, each is multiplied by its own. `tf_idf` first takes 1 + ln(count), and last gives each
    row a length of one.
    """

    column: str
    words: list[str] | None = None
    kept: np.ndarray | None = None
    weights: np.ndarray | None = None
    tf_idf: bool = False

    @classmethod
    def fitted(cls, column: str, values: Any, scaled: bool) -> "SparsePart":
        if isinstance(values, pl.Series):
            return cls.of_words(column, count_words(values, scaled), len(values), scaled)
        part = cls(column, kept=pl.Series(values.indices[values.data != 0]).unique().sort().to_numpy())
        if scaled and part.width:
            matrix = part.block(values)
            rows, filled = matrix.shape[0], np.bincount(matrix.indices, minlength=part.width)
            part.tf_idf = holds_word_counts(matrix)
            part.weights = _rarity(rows, filled) if part.tf_idf else 1 / _column_sizes(matrix, filled)
        return part

    @classmethod
    def of_words(cls, column: str, counts: pl.DataFrame, rows: int, scaled: bool) -> "SparsePart":
        """From `count_words` of `rows` texts."""
        counts = counts.sort("count", "value", descending=[True, False]).head(MOST_WORDS).sort("value")
        weights = _rarity(rows, counts["filled"].to_numpy()) if scaled else None
        return cls(column, counts["value"].to_list(), weights=weights, tf_idf=scaled)

    @property
    def width(self) -> int:
        return len(self.words) if self.words is not None else len(np.asarray(self.kept))

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.words or ())

    def block(self, values: Any) -> sparse.csr_matrix:
        if self.words is not None:
            found = words_by_row(values).cast({"word": self._enum}, strict=False).drop_nulls()
            places = found["row"].to_numpy(), found["word"].to_physical().to_numpy()
            matrix = sparse.csr_matrix((np.ones(found.height), places), (len(values), self.width))
        else:
            matrix = _keep_columns(values, np.asarray(self.kept))
        if self.tf_idf:
            matrix.data = np.where(matrix.data >= 1, 1 + np.log(np.maximum(matrix.data, 1)), matrix.data)
        if self.weights is not None:
            matrix.data *= self.weights[matrix.indices]
        if self.tf_idf:
            lengths = np.sqrt(np.asarray(matrix.power(2).sum(axis=1)).ravel())
            matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
        return matrix


def words_by_row(texts: pl.Series) -> pl.DataFrame:
    return texts.to_frame("word").with_row_index("row").explode("word").drop_nulls()


def count_words(texts: pl.Series, by_row: bool) -> pl.DataFrame:
    """Each word as `value`, with its `count` and, `by_row`, the number of rows that it has `filled`."""
    totals = {"count": pl.len()} | ({"filled": pl.n_unique("row")} if by_row else {})
    return words_by_row(texts).group_by(value="word").agg(**totals).cast(dict.fromkeys(totals, pl.Int64))


def _rarity(rows: int, filled: np.ndarray) -> np.ndarray:
    """The inverse document frequency."""
    return 1 + np.log((1 + rows) / (1 + filled))


def _keep_columns(matrix: sparse.csr_matrix, kept: np.ndarray) -> sparse.csr_matrix:
    """Like `matrix[:, kept]`, in memory that does not grow with the matrix's width."""
    positions = kept.searchsorted(matrix.indices)
    is_kept = (np.append(kept, NO_CODE)[positions] == matrix.indices) & (matrix.data != 0)
    offsets = np.concatenate([[0], is_kept.cumsum()])[matrix.indptr]
    entries = matrix.data[is_kept].astype(np.float64, copy=False), positions[is_kept], offsets
    return sparse.csr_matrix(entries, (matrix.shape[0], len(kept)))


def holds_counts(matrix: sparse.csr_matrix) -> bool:
    return bool(matrix.data.min(initial=0) >= 0 and (np.floor(matrix.data) == matrix.data).all())


def holds_word_counts(matrix: sparse.csr_matrix) -> bool:
    """Thousands of columns of small whole numbers, nearly all zero, are a bag of words."""
    rows, width = matrix.shape
    return width > 1000 and matrix.nnz < rows * width / 20 and holds_counts(matrix)


def _column_sizes(matrix: sparse.csr_matrix, filled: np.ndarray) -> np.ndarray:
    """The spread of a column of measurements; the largest size in one that is mostly zero or yes-or-no."""
    rows = matrix.shape[0]
    largest = abs(matrix).max(axis=0).toarray().ravel()
    relative = matrix.data / largest[matrix.indices]
    mean = np.bincount(matrix.indices, relative) / rows
    squares = np.bincount(matrix.indices, (relative - mean[matrix.indices]) ** 2) + (rows - filled) * mean**2
    is_measured = (2 * filled > rows) & (np.bincount(matrix.indices, np.abs(relative) != 1) > 0)
    return largest * np.where(is_measured, np.sqrt(squares / rows), 1)


PARTS = {"number": NumberPart, "levels": LevelsPart, "sparse": SparsePart}
Part = NumberPart | LevelsPart | SparsePart
