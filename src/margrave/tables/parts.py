"""The pieces of a feature matrix. Each is fitted on one column's training rows, and holds plain values."""

import math
from dataclasses import dataclass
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

    def block(self, values: np.ndarray) -> np.ndarray:
        if math.isnan(self.fill):
            return values[:, None]
        is_gap = np.isnan(values)
        scaled = (np.where(is_gap, self.fill, values) - self.shift) / self.scale
        scaled = scaled.clip(0) if self.stays_positive else scaled
        return np.column_stack([scaled, is_gap]) if self.flags_gaps else scaled[:, None]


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
        part.seen = np.flatnonzero(np.bincount(part._levels(values) + 1)[1:])
        return part

    @property
    def width(self) -> int:
        return len(self.seen)

    def _levels(self, values: np.ndarray) -> np.ndarray:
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

    def _positions(self, values: np.ndarray) -> np.ndarray:
        levels = self._levels(values)
        position = np.full(max(levels.max(initial=0), self.seen.max(initial=0)) + 2, NO_CODE, np.int32)
        position[self.seen] = np.arange(self.width)
        return position[levels]

    def series(self, values: np.ndarray) -> pl.Series:
        levels = [str(level) for level in self.seen]
        return pl.Series([*levels, None], dtype=pl.Enum(levels)).gather(self._positions(values))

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
            counts = _words(values)["word"].value_counts().sort("count", "word", descending=[True, False])
            part = cls(column, words=counts["word"].head(MOST_WORDS).sort().to_list())
        else:
            part = cls(column, kept=pl.Series(values.indices[values.data != 0]).unique().sort().to_numpy())
        if scaled and part.width:
            matrix = part.block(values)
            rows, filled = matrix.shape[0], np.bincount(matrix.indices, minlength=part.width)
            part.tf_idf = part.words is not None or holds_word_counts(matrix)
            if part.tf_idf:
                part.weights = 1 + np.log((1 + rows) / (1 + filled))
            else:
                part.weights = 1 / _column_sizes(matrix, filled)
        return part

    @property
    def width(self) -> int:
        return len(self.words) if self.words is not None else len(np.asarray(self.kept))

    def block(self, values: Any) -> sparse.csr_matrix:
        if self.words is not None:
            found = (
                _words(values)
                .with_columns(pl.col("word").cast(pl.Enum(self.words), strict=False))
                .drop_nulls()
            )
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


def _words(texts: pl.Series) -> pl.DataFrame:
    return texts.to_frame("word").with_row_index("row").explode("word").drop_nulls()


def _keep_columns(matrix: sparse.csr_matrix, kept: np.ndarray) -> sparse.csr_matrix:
    """Like `matrix[:, kept]`, in memory that does not grow with the matrix's width."""
    positions = kept.searchsorted(matrix.indices)
    is_kept = (np.append(kept, NO_CODE)[positions] == matrix.indices) & (matrix.data != 0)
    offsets = np.concatenate([[0], is_kept.cumsum()])[matrix.indptr]
    entries = matrix.data[is_kept].astype(np.float64, copy=False), positions[is_kept], offsets
    return sparse.csr_matrix(entries, (matrix.shape[0], len(kept)))


def holds_counts(matrix: sparse.csr_matrix) -> bool:
    return bool(matrix.data.min(initial=0) >= 0 and (matrix.data % 1 == 0).all())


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
