"""The encoders that the search tries, and the relevance of their columns to a kernel SVM."""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from margrave.kernels.rows import dense
from margrave.runtime.aliases import Matrix
from margrave.tables.columns.schema import Values
from margrave.tables.encoding.encoder import Encoder
from margrave.tables.encoding.parts import LevelsPart, NumberPart, Part, RampsPart, SparsePart

RAMPS = 8  # For each number.
MOST_RAMPS = 400  # In all. A wide table has fewer for each number.
KERNEL_FEATURES = 2000  # A kernel SVM is tried on no more.
_COMMON_LEVELS, _COMMON_WORDS = 250, 100  # A kernel SVM gets this many of a column's commonest.
_CODE_ROWS = 5  # The fewest rows that a code has, on average.
_HALF = 0.5**0.5  # A number's two encodings have half of its variance each.
_SLOPE_ROWS = 500


def robust(standard: Encoder, sample: Values) -> Encoder:
    """Give each number as the arcsinh of its standard score, and as ramps between its quantiles."""
    varied = {
        part.column: np.sort(values[~np.isnan(values)])
        for part in standard.parts
        if isinstance(part, NumberPart)
        and len(np.unique((values := sample[part.column])[~np.isnan(values)])) > 2
    }
    count = min(RAMPS, MOST_RAMPS // max(len(varied), 1))
    parts, weights = list[Part](), []
    for part in standard.parts:
        if not (isinstance(part, NumberPart) and part.column in varied):
            parts.append(part)
            weights += [1.0] * part.width
            continue
        parts.append(replace(part, softened=True))
        weights += [_HALF, 1.0][: part.width]
        if count > 1:
            values = varied[part.column]
            parts.append(ramps := RampsPart(part.column, _knots(values, count), float(np.median(values))))
            ramps.write(values, features := np.empty((len(values), ramps.width)))
            weights += [_HALF / features.var(axis=0).sum() ** 0.5] * ramps.width
    return Encoder("scaled", parts, np.array(weights)) if varied else standard


def with_codes(encoder: Encoder, sample: Values) -> Encoder | None:
    """Also give a feature to each value of the numbers that may be codes, such as those of districts."""
    parts = []
    for part in encoder.parts:
        if isinstance(part, NumberPart):
            distinct = np.unique((values := sample[part.column])[~np.isnan(values)])
            if (
                RAMPS + 1 < len(distinct) <= min(_COMMON_LEVELS, len(values) / _CODE_ROWS)
                and not (distinct % 1).any()
            ):
                parts.append(LevelsPart(part.column, np.arange(len(distinct)), "bin", distinct[1:]))
    if not parts or encoder.weights is None:
        return None
    weights = np.append(encoder.weights, np.ones(sum(part.width for part in parts)))
    return Encoder("scaled", [*encoder.parts, *parts], weights)


def _knots(ordered: np.ndarray, count: int) -> np.ndarray:
    """Quantiles. Where one value takes up most of them, as 0 often does, those of the distinct values too."""
    if len(distinct := np.unique(ordered)) <= count + 1:
        return distinct
    knots, others = (
        each[np.linspace(0, len(each) - 1, count + 1).round().astype(int)] for each in (ordered, distinct)
    )
    return np.unique(knots) if len(np.unique(knots)) > count // 2 + 1 else np.union1d(knots, others)


def for_kernel(encoder: Encoder, sample: Values) -> Encoder | None:
    """The encoder without rare categories and words. None if the table is only words, or is too wide."""
    if all(isinstance(part, SparsePart) and part.tf_idf for part in encoder.parts):
        return None
    parts, kept = list[Part](), []
    for part, span in encoder.spans():
        own = np.arange(part.width)
        most = _COMMON_LEVELS if isinstance(part, LevelsPart) else _COMMON_WORDS
        if part.width > most and (isinstance(part, LevelsPart) or getattr(part, "words", None)):
            counts = part.block(sample[part.column]).getnnz(axis=0)
            own = np.sort(np.argsort(-counts, kind="stable")[:most])
            if isinstance(part, LevelsPart):
                part = replace(part, seen=part.seen[own])
            elif isinstance(part, SparsePart) and part.words and part.weights is not None:
                part = replace(part, words=[part.words[at] for at in own], weights=part.weights[own])
        parts.append(part)
        kept += (span.start + own).tolist()
    if len(kept) > KERNEL_FEATURES:
        return None
    return Encoder("scaled", parts, np.ones(len(kept)) if encoder.weights is None else encoder.weights[kept])


def squared_slopes(svm: BaseEstimator, X: Matrix) -> np.ndarray:
    """Each feature's mean of (∂f/∂x)² over some rows and all outputs, up to a factor.

    For f(x) = Σ βₖ·K(sₖ, x) with an RBF kernel, ∇f(x) = 2γ·Σ βₖ·K(sₖ, x)·(sₖ - x).
    """
    machine, rows = svm.machine_, dense(X[:: 1 + X.shape[0] // _SLOPE_ROWS])
    vectors, total = dense(machine.vectors), np.zeros(X.shape[1])
    distances = np.square(rows).sum(axis=1)[:, None] + np.square(vectors).sum(axis=1) - 2 * rows @ vectors.T
    kernel = np.exp(-svm.gamma_ * distances)
    for output in machine.by_output():
        terms = kernel[:, output.indices] * output.data
        total += np.square(terms @ vectors[output.indices] - terms.sum(axis=1)[:, None] * rows).mean(axis=0)
    return total


def relevance(encoder: Encoder, slopes: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Weigh each feature by the root mean square slope of its column, and keep the total variance."""
    columns = {part.column: at for at, part in enumerate(encoder.parts)}
    owners = np.concatenate([np.full(part.width, columns[part.column]) for part in encoder.parts])
    if isinstance(encoder.parts[0], SparsePart) and encoder.parts[0].kept is not None:
        owners = np.arange(len(owners))
    squares = (np.bincount(owners, slopes * variances) / np.bincount(owners, variances).clip(1e-300))[owners]
    return (
        np.sqrt(squares * variances.sum() / total) if (total := squares @ variances) else np.ones(len(owners))
    )
