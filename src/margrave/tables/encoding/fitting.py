"""Fitting an `Encoder` to some rows of a dataset, from statistics that merge."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import MATRIX, Column
from margrave.tables.columns.statistics import Summary
from margrave.tables.columns.target import OUTLIERS
from margrave.tables.dataset import Dataset, Examples
from margrave.tables.encoding.encoder import Encoder
from margrave.tables.encoding.parts import LevelsPart, NumberPart, Part, SparsePart
from margrave.tables.evaluation.splits import Selection, draws
from margrave.tables.partitions import Partition

MOST_WORDS, MOST_TERMS = 100_000, 300_000  # Of one column, without pairs and with them.
BINS = 10
QUANTILE_ROWS = 200_000  # The edges of a longer table's bins come from a random sample of this size.
# A cycle is a feature if the dates span more than this many days. Within one turn, the date says as much.
_CYCLES = {"month": 1.5 * 365.2425, "weekday": 10, "hour": 0}
_STEADY = 1e-4  # To a model of outliers, a constant's standard deviation is this share of its size.


def fit_encoder(
    dataset: Dataset,
    rows: Selection,
    style: str,
    scaling: str,
    needs_counts: bool = False,
    pairs: bool = False,
) -> Encoder:
    """With `needs_counts`, a negative number is refused. `pairs` adds the pairs of words in a text."""
    takes_numbers_raw = style in ("frame", "plain", "counts") and not needs_counts
    measured = [each for each in dataset.schema.used if each.kind != "number" or not takes_numbers_raw]
    found = dataset.fold(
        partial(_measure, measured, style == "scaled" and scaling != "none", pairs),
        rows,
        [each.name for each in measured],
    )
    for_outliers = dataset.target.task == OUTLIERS and style == "scaled"
    parts: list[Part] = []
    for column in dataset.schema.used:
        name, own = column.name, found.get(column.name, {})
        if column.kind == MATRIX:
            if style == "binned":
                raise InputError("categorical-nb takes no sparse features. Use naive-bayes or bernoulli-nb.")
            parts += own
        elif column.kind == "text":
            parts.append(_words_part(name, own, style == "scaled", pairs))
        elif column.kind == "category":
            parts.append(LevelsPart(name, np.flatnonzero(own), flags_unseen=for_outliers and bool(own.any())))
        elif not own:
            parts.append(NumberPart(name))
        else:
            summary = own["summary"]
            if style == "binned" or (style == "counts" and column.kind == "date"):
                parts.append(_bins(name, summary, dataset, rows))
            elif needs_counts and summary.low < 0:
                raise InputError(
                    f"Column {name!r} holds {summary.low:g}, and this model takes counts, never below zero. "
                    "Use naive-bayes, or leave the column out."
                )
            else:
                parts.append(
                    scaled_part(name, summary, scaling, for_outliers)
                    if style == "scaled"
                    else NumberPart(name)
                )
            cycles = [
                each for each, days in _CYCLES.items() if each in own and summary.high - summary.low > days
            ]
            parts += [
                LevelsPart(name, np.flatnonzero(own[each]), each)
                for each in cycles
                if np.count_nonzero(own[each]) > 1
            ]
    if not (useful := [part for part in parts if part.width]):
        raise InputError("The training rows hold nothing to learn from. Give more rows with values in them.")
    return Encoder(style, useful)


def _measure(columns: list[Column], scales_matrix: bool, pairs: bool, examples: Examples) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for column in columns:
        name, values = column.name, examples.values[column.name]
        if column.kind == MATRIX:  # A sparse file is one partition.
            found[name] = [_matrix_part(values, scales_matrix)]
        elif column.kind == "text":
            counts, words = values.bag(pairs)
            totals = (
                np.bincount(counts.indices, weights, len(words)).tolist() for weights in (counts.data, None)
            )
            uses, filled = (+Counter(dict(zip(words, each, strict=True))) for each in totals)
            found[name] = {"uses": uses, "filled": filled, "rows": counts.shape[0]}
        elif column.kind == "category":
            found[name] = _count_levels(values, len(column.levels))
        else:
            found[name] = {"summary": Summary.of(values)}
            for aspect in _CYCLES if column.kind == "date" else ():
                found[name][aspect] = _count_levels(LevelsPart(name, np.empty(0), aspect).levels(values), 24)
    return found


def _count_levels(codes: np.ndarray, levels: int) -> np.ndarray:
    return np.bincount(codes + 1, minlength=levels + 1)[1:]


def scaled_part(name: str, summary: Summary, scaling: str, for_outliers: bool = False) -> NumberPart:
    """An infinite scale turns a constant column into zeros, unless it is `for_outliers`."""
    if not summary.count:
        return NumberPart(name, 0.0, 0.0, math.inf)
    low, high = summary.low, summary.high
    if scaling == "positive":
        shift, scale = min(low, 0), high - min(low, 0)
    # A yes-or-no column stays 0 or 1, like a category, because standardising would inflate a rare yes.
    elif scaling == "range" or (scaling == "standard" and len(summary.least) <= 2):
        shift, scale = low, high - low
    else:
        shift, scale = (summary.mean, summary.deviation) if scaling == "standard" else (0.0, 1.0)
    if for_outliers and low == high and scaling != "positive":
        shift, scale = low, _STEADY * (abs(low) or 1)
    return NumberPart(name, summary.mean, shift, scale or math.inf, summary.gaps > 0, scaling == "positive")


def _bins(name: str, summary: Summary, dataset: Dataset, rows: Selection) -> LevelsPart:
    """A bin for each value if they are few, and otherwise BINS of equal size."""
    values, edges = summary.least, summary.least[1:]
    if len(values) > 2 * BINS:
        share, seed = QUANTILE_ROWS / summary.count, dataset.seed

        def drawn(partition: Partition) -> np.ndarray:
            return (draws(partition, seed) <= share) & (True if rows is None else rows(partition))

        values = dataset.gather(drawn, [name]).values[name]
        edges = np.unique(np.nanquantile(values, np.arange(1, BINS) / BINS))
    part = LevelsPart(name, np.empty(0), "bin", edges)
    return replace(part, seen=np.flatnonzero(_count_levels(part.levels(values), 0)))


def _words_part(name: str, found: dict[str, Any], scaled: bool, pairs: bool) -> SparsePart:
    words = sorted(
        sorted(sorted(found["uses"]), key=found["uses"].get, reverse=True)[
            : MOST_TERMS if pairs else MOST_WORDS
        ]
    )
    weights = _rarity(found["rows"], np.array([found["filled"][word] for word in words])) if scaled else None
    return SparsePart(name, words, weights=weights, tf_idf=scaled, pairs=pairs)


def _rarity(rows: int, filled: np.ndarray) -> np.ndarray:
    """The inverse document frequency."""
    return 1 + np.log((1 + rows) / (1 + filled))


def _matrix_part(values: sparse.csr_matrix, scaled: bool) -> SparsePart:
    part = SparsePart(MATRIX, kept=np.unique(values.indices[values.data != 0]))
    if not scaled or not part.width:
        return part
    matrix = part.block(values)
    rows, filled = matrix.shape[0], np.bincount(matrix.indices, minlength=part.width)
    # Thousands of columns of small whole numbers, nearly all zero, are a bag of words.
    if part.width > 1000 and matrix.nnz < rows * part.width / 20 and _holds_counts(matrix):
        return replace(part, weights=_rarity(rows, filled), tf_idf=True)
    # A column of measurements is divided by its standard deviation, and any other by its largest size.
    largest = abs(matrix).max(axis=0).toarray().ravel()
    relative = matrix.data / largest[matrix.indices]
    mean = np.bincount(matrix.indices, relative) / rows
    squares = np.bincount(matrix.indices, (relative - mean[matrix.indices]) ** 2) + (rows - filled) * mean**2
    is_measured = (2 * filled > rows) & (np.bincount(matrix.indices, np.abs(relative) != 1) > 0)
    return replace(part, weights=1 / (largest * np.where(is_measured, np.sqrt(squares / rows), 1)))


def holds_only_counts(dataset: Dataset) -> bool:
    """Whether no number is negative, and a sparse matrix has only whole ones."""

    def faults(examples: Examples) -> int:
        return sum(
            not _holds_counts(own) if sparse.issparse(own) else bool((own < 0).any())
            for own in examples.values.values()
        )

    return not dataset.fold(
        faults, None, [each.name for each in dataset.schema.used if each.kind in ("number", MATRIX)]
    )


def _holds_counts(matrix: sparse.csr_matrix) -> bool:
    return bool(matrix.data.min(initial=0) >= 0 and (np.floor(matrix.data) == matrix.data).all())
