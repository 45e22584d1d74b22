"""The pieces of a feature matrix. Each encodes one column, and holds only plain values.

A part's features come as a sparse `block`. Numbers and levels can also `write` them into a matrix of zeros.
`suits` checks a part that was loaded from a file against its column.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from margrave.tables.cells.categories import NO_CODE
from margrave.tables.columns.schema import MATRIX, Column

FAR = 1000.0  # A feature of this size puts a row beyond the reach of an RBF kernel on scaled columns.


@dataclass
class NumberPart:
    """(value - shift) / scale, with `fill` for a missing value. `flags_gaps` adds a feature to mark those."""

    column: str
    fill: float = math.nan
    shift: float = 0.0
    scale: float = 1.0
    flags_gaps: bool = False
    stays_positive: bool = False  # A later value below the training range would otherwise be negative.
    softened: bool = False  # Whether to take the arcsinh, which pulls in outliers and long tails.

    @property
    def width(self) -> int:
        return 1 + self.flags_gaps

    def suits(self, column: Column) -> bool:
        return column.kind in ("number", "date") and self.scale != 0

    def scale_values(self, values: np.ndarray) -> np.ndarray:
        if math.isnan(self.fill):
            return values
        scaled = (np.where(np.isnan(values), self.fill, values) - self.shift) / self.scale
        scaled = np.arcsinh(scaled) if self.softened else scaled
        return scaled.clip(0) if self.stays_positive else scaled

    def as_column(self, values: np.ndarray) -> pa.Array:
        return pa.array(values)

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        out[:, 0] = self.scale_values(values)
        if self.flags_gaps:
            out[:, 1] = np.isnan(values)

    def block(self, values: np.ndarray) -> sparse.csr_matrix:
        return _written_block(self, values)


@dataclass
class RampsPart:
    """A feature for each gap between two `knots`, which rises from 0 to 1 across it.

    With knots at quantiles the features add up to the value's rank. A linear model of them is a broken line,
    and an RBF kernel on them can turn sharply at a knot, as a tree does.
    """

    column: str
    knots: np.ndarray
    fill: float

    @property
    def width(self) -> int:
        return len(self.knots) - 1

    def suits(self, column: Column) -> bool:
        rises = (
            self.width > 0 and (np.diff(self.knots) > 0).all() and np.isfinite([*self.knots, self.fill]).all()
        )
        return bool(rises) and column.kind in ("number", "date")

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        np.subtract(np.where(np.isnan(values), self.fill, values)[:, None], self.knots[:-1], out=out)
        out /= np.diff(self.knots)
        out.clip(0, 1, out=out)

    def block(self, values: np.ndarray) -> sparse.csr_matrix:
        return _written_block(self, values)


def _written_block(part: NumberPart | RampsPart, values: np.ndarray) -> sparse.csr_matrix:
    part.write(values, out := np.empty((len(values), part.width)))
    return sparse.csr_matrix(out)


@dataclass
class LevelsPart:
    """One of a few levels: a category, a date's month, weekday or hour, or the bin between two `edges`.

    `seen` are the levels that training met, in order. Any other counts as missing, unless `flags_unseen`
    gives it a last feature, which is FAR.
    """

    column: str
    seen: np.ndarray
    aspect: str = "category"
    edges: np.ndarray | None = None
    flags_unseen: bool = False

    @property
    def width(self) -> int:
        return len(self.seen) + self.flags_unseen

    def suits(self, column: Column) -> bool:
        counts = {
            "month": 12,
            "weekday": 7,
            "hour": 24,
            "bin": 0 if self.edges is None else len(self.edges) + 1,
        }
        counts = {"category": len(column.levels)} if column.kind == "category" else counts
        is_known = _are_indices(self.seen) and (self.seen < counts.get(self.aspect, 0)).all()
        return bool(is_known and column.kind in ("category", "number", "date"))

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
        """By level. The last entry is for a gap, and the one before it for any level above those seen."""
        position = np.full(
            self.seen.max(initial=0) + 3, len(self.seen) if self.flags_unseen else NO_CODE, np.int32
        )
        position[self.seen], position[NO_CODE] = np.arange(len(self.seen)), NO_CODE
        return position

    def _positions(self, values: np.ndarray) -> np.ndarray:
        return self._position_of[np.minimum(self.levels(values), len(self._position_of) - 2)]

    @cached_property
    def _names(self) -> pa.Array:
        return pa.array(self.seen).cast(pa.string())

    def as_column(self, values: np.ndarray) -> pa.Array:
        positions = self._positions(values)
        return pa.DictionaryArray.from_arrays(
            pa.array(positions, mask=positions < 0), self._names, safe=False
        )

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        positions = self._positions(values)
        out[np.arange(len(values)), positions] = np.where(positions == len(self.seen), FAR, positions >= 0)

    def block(self, values: np.ndarray) -> sparse.csr_matrix:
        positions = self._positions(values)
        offsets, positions = np.concatenate([[0], (positions >= 0).cumsum()]), positions[positions >= 0]
        entries = np.where(positions == len(self.seen), FAR, 1.0), positions, offsets
        return sparse.csr_matrix(entries, (len(values), self.width))


@dataclass
class SparsePart:
    """The `words` of a text, or the `kept` columns of a sparse matrix, that training met.

    With `weights`, each is multiplied by its own. `tf_idf` first takes 1 + ln(count), and last gives each
    row a length of one. With `pairs`, two adjacent words with a space between them may be among the `words`.
    """

    column: str
    words: list[str] | None = None
    kept: np.ndarray | None = None
    weights: np.ndarray | None = None
    tf_idf: bool = False
    pairs: bool = False

    @property
    def width(self) -> int:
        return len(self.words) if self.words is not None else len(np.asarray(self.kept))

    def suits(self, column: Column) -> bool:
        if self.words is not None:
            is_sound = column.kind == "text"
        else:
            is_sound = column.kind == MATRIX and self.kept is not None and _are_indices(self.kept)
        return is_sound and (self.weights is None or self.weights.shape == (self.width,))

    @cached_property
    def _position_of(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self.words or ())}

    def positions(self, terms: list[str]) -> np.ndarray:
        """Each term's feature, or NO_CODE."""
        return np.array([self._position_of.get(term, NO_CODE) for term in terms], np.int32)

    def block(self, values: Any) -> sparse.csr_matrix:
        if self.words is not None:
            counts, terms = values.bag(self.pairs)
            matrix = self._moved(counts, self.positions(terms)[counts.indices])
            matrix.sort_indices()
        else:  # Unlike `values[:, kept]`, this takes memory that does not grow with the matrix's width.
            kept = np.asarray(self.kept)
            positions = kept.searchsorted(values.indices)
            matrix = self._moved(
                values, np.where(np.append(kept, NO_CODE)[positions] == values.indices, positions, NO_CODE)
            )
        if self.tf_idf:
            matrix.data = np.where(matrix.data >= 1, 1 + np.log(np.maximum(matrix.data, 1)), matrix.data)
        if self.weights is not None:
            matrix.data *= self.weights[matrix.indices]
        if self.tf_idf:
            lengths = np.sqrt(np.asarray(matrix.power(2).sum(axis=1)).ravel())
            matrix.data /= np.repeat(lengths, np.diff(matrix.indptr))
        return matrix

    def _moved(self, matrix: sparse.csr_matrix, positions: np.ndarray) -> sparse.csr_matrix:
        """Move each entry to a new column, or drop it where that is NO_CODE."""
        is_kept = (positions >= 0) & (matrix.data != 0)
        offsets = np.concatenate([[0], is_kept.cumsum()])[matrix.indptr]
        entries = matrix.data[is_kept].astype(np.float64, copy=False), positions[is_kept], offsets
        return sparse.csr_matrix(entries, (matrix.shape[0], self.width))


def _are_indices(values: np.ndarray) -> bool:
    rises = len(values) > 0 and values[0] >= 0 and (values[1:] > values[:-1]).all()
    return bool(rises and values.dtype.kind in "iu")


PARTS = {"number": NumberPart, "ramps": RampsPart, "levels": LevelsPart, "sparse": SparsePart}
Part = NumberPart | RampsPart | LevelsPart | SparsePart
