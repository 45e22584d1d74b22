"""Fitting the preprocessing from what each partition says of its rows. The result is that from memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from margrave.tables.categories import NO_CODE
from margrave.tables.columns import Column
from margrave.tables.encoding import Encoder, fit_parts
from margrave.tables.parts import BINS, LevelsPart, NumberPart, Part, SparsePart, count_words

# Maps a function over each partition's values, by column, and merges the results.
Fold = Callable[[Callable[[dict[str, Any]], Any]], Any]

_FEW = 2 * BINS + 1  # Enough distinct numbers to tell a yes-or-no column, or one with a bin for each value.


class Counts(NamedTuple):
    """A frame of each distinct `value` with its counts."""

    frame: pl.DataFrame

    @classmethod
    def of(cls, values: Any) -> "Counts":
        return cls(pl.Series("value", values).value_counts().cast({"count": pl.Int64}))

    def merge(self, other: "Counts") -> "Counts":
        return Counts(pl.concat([self.frame, other.frame]).group_by("value").sum())


@dataclass
class Summary:
    """`witnesses` are a few of a column's values, which between them show all that its parts depend on,
    but for the mean and the standard deviation."""

    kind: str
    witnesses: np.ndarray
    count: int = 0
    mean: float = 0.0
    spread: float = 0.0

    @classmethod
    def of(cls, kind: str, values: np.ndarray) -> "Summary":
        witnesses = _witnesses(kind, values)
        if kind == "category" or not len(present := values[~np.isnan(values)]):
            return cls(kind, witnesses)
        size = float(np.abs(present).max()) or 1.0  # Dividing by it keeps the squares finite.
        present = present / size
        return cls(kind, witnesses, len(present), float(present.mean()) * size, float(present.std()) * size)

    def merge(self, other: "Summary") -> "Summary":
        """With shares p and q of the values, σ² = p σ₁² + q σ₂² + p q (μ₂ − μ₁)²."""
        count = self.count + other.count
        p, q = (math.sqrt(each.count / max(count, 1)) for each in (self, other))
        step = other.mean - self.mean
        spread = math.hypot(p * self.spread, q * other.spread, p * q * step)
        witnesses = _witnesses(self.kind, np.concatenate([self.witnesses, other.witnesses]))
        return Summary(self.kind, witnesses, count, self.mean + other.count / max(count, 1) * step, spread)

    def scaled(self, name: str, scaling: str) -> NumberPart:
        part = NumberPart.scaled(name, self.witnesses, scaling)
        is_standardised = scaling == "standard" and np.count_nonzero(~np.isnan(self.witnesses)) > 2
        part = replace(part, shift=self.mean, scale=self.spread or math.inf) if is_standardised else part
        return replace(part, fill=self.mean)


def _witnesses(kind: str, values: np.ndarray) -> np.ndarray:
    """Every category. Of numbers, the least few, the greatest and a gap; of dates, one of each month too."""
    if kind == "category":
        return np.flatnonzero(np.bincount(values - NO_CODE)) + NO_CODE
    distinct = np.unique(values)
    kept = [distinct[:_FEW], distinct[-2:]]
    for aspect in ("month", "weekday", "hour") if kind == "date" else ():
        levels = LevelsPart("", np.empty(0), aspect).levels(distinct)
        kept.append(distinct[np.unique(levels, return_index=True)[1]])
    return np.unique(np.concatenate(kept))


def fit_encoder(style: str, scaling: str, columns: list[Column], fold: Fold, sample: Any) -> Encoder:
    """`Encoder.fitted` for the columns in use. `sample()` gives some of their values, to guide a search."""
    kinds = {
        column.name: column.kind
        for column in columns
        if column.kind != "number" or style in ("scaled", "binned")  # Other styles take numbers as they are.
    }
    found = fold(partial(_summarise, kinds, style == "scaled")) if kinds else {}
    parts: list[Part] = []
    unsettled = []
    for column in columns:
        name, summary = column.name, found.get(column.name)
        if summary is None:
            parts.append(NumberPart(name))
        elif column.kind == "text":
            parts.append(
                SparsePart.of_words(name, summary["words"].frame, summary["rows"], style == "scaled")
            )
        else:
            for part in fit_parts(style, scaling, column, summary.witnesses):
                if isinstance(part, NumberPart) and style == "scaled":
                    part = summary.scaled(name, scaling)
                elif getattr(part, "aspect", "") == "bin" and (~np.isnan(summary.witnesses)).sum() >= _FEW:
                    unsettled.append(part)
                parts.append(part)
    if unsettled:
        _settle_bins(unsettled, fold, sample())
    return Encoder.of(style, parts)


def _summarise(kinds: dict[str, str], scaled: bool, values: dict[str, Any]) -> dict[str, Any]:
    def summary(kind: str, own: Any) -> Any:
        if kind == "text":
            return {"rows": len(own), "words": Counts(count_words(own, scaled))}
        return Summary.of(kind, own)

    return {name: summary(kind, values[name]) for name, kind in kinds.items()}


def _settle_bins(parts: list[Any], fold: Fold, sample: dict[str, Any]) -> None:
    """Find exact quantiles. The sample cuts each column into cells: count them, and fetch a few."""
    cuts = {part.column: np.unique(sample[part.column]) for part in parts}

    def cells(values: dict[str, Any]) -> Any:
        for name, own in cuts.items():
            present = np.sort(values[name][~np.isnan(values[name])])
            yield name, present, own.searchsorted(present)

    sizes = fold(
        lambda values: {name: np.bincount(at, minlength=len(cuts[name]) + 1) for name, _, at in cells(values)}
    )
    places = {name: (own.sum() - 1) * (np.arange(1, BINS) / BINS) for name, own in sizes.items()}
    ranks = {name: np.array([np.floor(own), np.ceil(own)]) for name, own in places.items()}
    homes = {name: sizes[name].cumsum().searchsorted(ranks[name], "right") for name in cuts}
    fetched = fold(
        lambda values: {name: Counts.of(own[np.isin(at, homes[name])]) for name, own, at in cells(values)}
    )
    for part in parts:
        name = part.column
        skipped = np.where(np.isin(np.arange(len(sizes[name])), homes[name]), 0, sizes[name]).cumsum()
        distinct, counts = (each.to_numpy() for each in fetched[name].frame.sort("value"))
        below, above = distinct[counts.cumsum().searchsorted(ranks[name] - skipped[homes[name]], "right")]
        part.edges = np.unique(
            [np.quantile(pair, at % 1) for *pair, at in zip(below, above, places[name], strict=True)]
        )
    filled = fold(
        lambda values: {
            part.column: np.bincount(part.levels(values[part.column]) + 1, minlength=BINS + 1)
            for part in parts
        }
    )
    for part in parts:
        part.seen = np.flatnonzero(filled[part.column][1:])
