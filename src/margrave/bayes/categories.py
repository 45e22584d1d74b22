"""The scores of categorical columns."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from margrave.bayes.blocks import UnusableValueError
from margrave.bayes.category_counts import DIRECT, CategoryCounts, Coded, code_block, merged_column
from margrave.bayes.category_loops import add_codes
from margrave.inputs.targets import is_missing
from margrave.runtime.simd import LONGEST_SPAN, span_of


class CategoricalScores:
    """Σⱼ ln P(xⱼ | class), with P = (count + α) / (the class's count in the column + α·values).

    A value that is missing or was never seen adds nothing. A column has at least `least` values: one of
    numbers is filled up with the smallest unused codes.
    """

    def __init__(self, categories: CategoryCounts, alpha: np.ndarray, least: np.ndarray) -> None:
        self.values, self.counts = list(categories.values), list(categories.counts)
        for j, own in enumerate(categories.values):
            if len(own) < least[j] and all(isinstance(value, int | float) for value in own):
                unused = sorted(set(range(least[j])) - set(own))[: least[j] - len(own)]
                nothing = np.zeros((len(self.counts[j]), len(unused)))
                self.values[j], self.counts[j] = merged_column(own, self.counts[j], unused, nothing)
        lengths = np.array([len(own) for own in self.values])
        self.sizes = np.maximum(lengths, least)
        self._classes = classes = len(self.counts[0])
        counts, column = np.concatenate(self.counts, axis=1), np.repeat(np.arange(len(lengths)), lengths)
        seen = np.stack([np.bincount(column, own, len(lengths)) for own in counts])
        # With nothing seen and no smoothing, values are equally likely.
        smoothing = alpha + (seen + alpha == 0)
        with np.errstate(divide="ignore"):
            log_prob = np.log((counts + smoothing[:, column]) / (seen + smoothing * self.sizes)[:, column])
        self._table = np.concatenate([np.zeros(classes), log_prob.T.ravel(), np.zeros(LONGEST_SPAN)])
        self._starts = [1, *(1 + lengths.cumsum()).tolist()]
        self._entries = [
            dict(zip(own, itertools.count(start * classes, classes), strict=False))
            for own, start in zip(self.values, self._starts, strict=False)
        ]
        self._direct = self._direct_entries()

    def _direct_entries(self) -> np.ndarray | None:
        """The table entry of each column and small whole number, if no column has any other value."""
        direct = np.zeros((len(self.values), DIRECT + 1), np.intp)
        for j, entries in enumerate(self._entries):
            for value, entry in entries.items():
                if not (isinstance(value, int | float) and 0 <= value < DIRECT and value % 1 == 0):
                    return None
                direct[j, int(value)] = entry
        return direct

    @property
    def log_probs(self) -> list[np.ndarray]:
        rows = self._table[:-LONGEST_SPAN].reshape(-1, self._classes)
        return [rows[start:stop].T for start, stop in itertools.pairwise(self._starts)]

    def prepared(self, X: Any, names: Any, n_jobs: int | None) -> "Lookups":
        """Match X's values to the model's, once for all its rows."""
        if not isinstance(X, Coded):
            if self._direct is not None:
                return Lookups(X.shape, [(X, self._direct)])
            X = Coded(list(X.T), names, n_jobs)
        parts = []
        for name, (codes, values), known in zip(X.names, X.columns, self._entries, strict=True):
            entries = [known.get(value, 0) for value in values]
            if not any(entries):
                _require_same_kind(name, known, values)
            parts.append((codes[:, None], np.array([[*entries, 0]], np.intp)))
        return Lookups(X.shape, parts)

    def row_cost(self, X: Any) -> float:
        return len(self.values) * (0.4 + 0.05 * self._classes)

    def add_scores(self, X: "Lookups", rows: slice, scores: np.ndarray) -> None:
        for codes, entries in X.parts:
            if not add_codes(code_block(codes, rows), entries, self._table, span_of(self._classes), scores):
                raise UnusableValueError("X contains infinity.")

    def contributions(self, X: "Lookups", chosen: np.ndarray, rival: np.ndarray) -> np.ndarray:
        found = []
        for codes, entries in X.parts:
            is_code = (codes >= 0) & (codes < entries.shape[1]) & (codes % 1 == 0)
            found.append(entries[np.arange(len(entries)), np.where(is_code, codes, -1).astype(np.intp)])
        entry = np.hstack(found)
        return self._table[entry + chosen[:, None]] - self._table[entry + rival[:, None]]


@dataclass(frozen=True, slots=True)
class Lookups:
    """Rows ready to score: blocks of codes, each with the table entry for its every column and code.

    After the codes' entries comes 0, for any other value. The table starts with zeros.
    """

    shape: tuple[int, ...]
    parts: list[tuple[np.ndarray, np.ndarray]]


def _require_same_kind(name: Any, known: Any, values: list[Any]) -> None:
    """Refuse numbers where the model has only text, or the reverse: none could ever match."""
    ours, theirs = (
        {isinstance(value, str) for value in side if not is_missing(value)} for side in (known, values)
    )
    if ours and theirs and not ours & theirs:
        example = next(value for value in values if not is_missing(value))
        raise ValueError(
            f"Column {name!r} holds values such as {example!r}, and the model has ones such as "
            f"{next(iter(known))!r}. Give the column the type that it had in training."
        )
