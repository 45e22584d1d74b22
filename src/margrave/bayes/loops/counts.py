"""The compiled loops behind `bayes.column_sums` and `bayes.counts`.

They read a value by a `ValueRule` of (least, most, threshold). A value outside least..most is unusable, and
NaN reads as 0. Any other reads as itself if the threshold is NaN, and otherwise as 1 above it and 0
elsewhere. They return flags for what they met, which `has_gaps` reads.
"""

import numpy as np

from margrave.bayes.loops.blocks import UnusableValueError
from margrave.bayes.loops.tiles import HEIGHT, LANES, add_by_row, multiply, new_row_sums, read_tile, scratch
from margrave.runtime.jit import index, jit, jit_helper, jit_inline
from margrave.runtime.simd import (
    SQUARE,
    Span,
    fma,
    full,
    item,
    largest,
    load,
    load_span,
    maximum,
    prefetch,
    span_zeros,
    store,
    total,
    where_greater,
)

ValueRule = tuple[float, float, float]

LARGEST = float(np.finfo(np.float64).max)
FINITE: ValueRule = (-LARGEST, LARGEST, np.nan)
COUNTS: ValueRule = (0.0, LARGEST, np.nan)
MISSING, UNUSABLE = 1, 2
# This many columns are scored at a time, so that the tile stays in the second-level cache.
_STRIP = 1024
# Below this many rows, most lanes of a tile would idle, and it is quicker to treat the rows as sparse.
FEW_ROWS = 8
# Prefetching runs this many sparse entries ahead when scoring, and this many rows when counting.
_ENTRIES_AHEAD, _ROWS_AHEAD = 2048, 4


def presence_rule(threshold: float | None) -> ValueRule:
    """Return the rule by which a Bernoulli model reads values."""
    return (0.0, 1.0, np.nan) if threshold is None else (-LARGEST, LARGEST, float(threshold))


def has_gaps(met: int) -> bool:
    """Return whether a loop met NaN. If it met an unusable value, raise an error."""
    if met & UNUSABLE:
        raise UnusableValueError("X contains a value that is out of range.")
    return bool(met)


@jit_inline
def read_value(x: float, rule: ValueRule) -> float:
    if rule[2] == rule[2]:
        return 1.0 if x > rule[2] else 0.0
    return x if x == x else 0.0


@jit_inline
def _flags(x: float, rule: ValueRule) -> int:
    return MISSING * (x != x) | UNUSABLE * ((x < rule[0]) | (x > rule[1]))


@jit
def count_dense(
    X: np.ndarray, codes: np.ndarray, weights: np.ndarray, rule: ValueRule, counts: np.ndarray
) -> int:
    """Add each weighted row to its class's row of `counts`."""
    met = 0
    for row in range(len(X)):
        weight, c = weights[row] if len(weights) else 1.0, np.uintp(codes[row])
        for j in range(X.shape[1]):
            x = np.float64(X[row, j])
            met |= _flags(x, rule)
            counts[c, j] += weight * read_value(x, rule)
    return met


@jit
def count_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    rule: ValueRule,
    counts: np.ndarray,
) -> int:
    """Fill `counts` for the classes that `starts` marks out in `order`."""
    met = 0
    for c in range(len(counts)):
        own = counts[c]
        for j in range(len(own)):
            own[j] = 0.0
        for member in range(starts[c], starts[c + 1]):
            row = order[member]
            weight = weights[row] if len(weights) else 1.0
            ahead = indptr[order[min(member + _ROWS_AHEAD, len(order) - 1)]] - indptr[row]
            for at in range(indptr[row], indptr[row + 1]):
                prefetch(data, at + ahead)
                prefetch(indices, at + ahead)
                x = np.float64(item(data, at))
                if rule[0] <= x <= rule[1]:
                    own[np.uintp(item(indices, at))] += weight * read_value(x, rule)
                else:
                    met |= _flags(x, rule)
    return met


@jit_helper
def _read_in_tile(tile: np.ndarray, count: int, rule: ValueRule) -> int:
    """Replace a tile's values by what they read as."""
    above = below = residue = full(tile, 0)
    for j in range(count):
        x = load(tile, j * LANES)
        above, below, residue = maximum(x, above), where_greater(below, x, x, below), fma(x, 0.0, residue)
        if rule[2] == rule[2]:
            store(tile, j * LANES, where_greater(x, rule[2], 1.0, 0.0))
    if largest(above) > rule[1] or -largest(0.0 - below) < rule[0]:
        return UNUSABLE
    if total(residue) == 0:
        return 0
    for j in range(count):
        x = load(tile, j * LANES)
        store(tile, j * LANES, where_greater(x, -np.inf, x, 0.0))
    return MISSING


@jit
def add_dense(X: np.ndarray, table: np.ndarray, rule: ValueRule, scores: np.ndarray) -> int:
    """Add X @ table to tiled scores. The table is a flat (columns, classes), with spare room after it."""
    width, classes = X.shape[1], scores.shape[1]
    tile, sums = scratch((min(width, _STRIP) + SQUARE) * LANES), scratch((classes + HEIGHT) * LANES)
    met = 0
    for t in range(len(scores)):
        for first in range(0, width, _STRIP):
            count = min(_STRIP, width - first)
            read_tile(X, t * LANES, first, count, tile)
            met |= _read_in_tile(tile, count, rule)
            for c in range(0, classes, HEIGHT):
                rows = (first * classes + c, 1, classes)
                multiply(table, rows, tile, (0, LANES), count, sums, (c * LANES, LANES), first > 0)
        for c in range(classes):
            at = (t * classes + c) * LANES
            store(scores, at, load(scores, at) + load(sums, c * LANES))
    return met


@jit_helper
def read_entries(data: np.ndarray, start: int, stop: int, rule: ValueRule, values: np.ndarray) -> int:
    """Write what the sparse entries from `start` to `stop` read as."""
    is_missing = is_unusable = False
    for at in range(stop - start):
        x: float = np.float64(item(data, start + at))
        is_missing |= x != x
        is_unusable |= (x < rule[0]) | (x > rule[1])
        values[np.uintp(at)] = read_value(x, rule)
    return MISSING * is_missing | UNUSABLE * is_unusable


@jit
def add_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    table: np.ndarray,
    span: Span,
    rule: ValueRule,
    scores: np.ndarray,
) -> int:
    """`add_dense` for the rows that `indptr` marks out, a class to a lane of vectors as long as `span`."""
    classes, rows = scores.shape[1], len(indptr) - 1
    most = 0
    for top in range(0, rows, LANES):
        most = max(most, indptr[min(top + LANES, rows)] - indptr[top])
    values, sums = np.empty(most), new_row_sums(classes, len(span))
    met = 0
    for top in range(0, rows, LANES):
        height, origin = min(LANES, rows - top), index(indptr[top])
        met |= read_entries(data, origin, index(indptr[top + height]), rule, values)
        for lane in range(height):
            start, stop = index(item(indptr, top + lane)), index(item(indptr, top + lane + 1))
            for first in range(0, classes, len(span)):
                summed = span_zeros(span)
                for at in range(start, stop):
                    prefetch(data, at + _ENTRIES_AHEAD)
                    prefetch(indices, at + _ENTRIES_AHEAD)
                    weights = load_span(table, item(indices, at) * classes + first, span)
                    summed = summed + weights * item(values, at - origin)
                store(sums, lane * sums.shape[1] + first, summed)
        add_by_row(sums, scores, top // LANES)
    return met


@jit
def as_entries(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the data, indices and indptr of X's values other than 0."""
    data, indices, indptr = np.empty(X.size), np.empty(X.size, np.int32), np.zeros(len(X) + 1, np.int32)
    at = np.uintp(0)
    for row in range(len(X)):
        for j in range(X.shape[1]):
            data[at], indices[at] = X[row, j], j
            at += np.uintp(X[row, j] != 0)
        indptr[row + 1] = at
    return data, indices, indptr


@jit
def complements(counts: np.ndarray) -> np.ndarray:
    """Return the sums over all other classes. Taking a large class from the whole would lose the small."""
    classes, width = counts.shape
    others = np.empty((classes, width))
    for first in range(0, width, _STRIP):
        count = min(_STRIP, width - first)
        earlier, later = np.zeros(count), np.zeros(count)
        for c in range(classes):
            for j in range(count):
                others[c, np.uintp(first + j)] = earlier[j]
                earlier[j] += item(counts, c * width + first + j)
        for c in range(classes - 1, -1, -1):
            for j in range(count):
                others[c, np.uintp(first + j)] += later[j]
                later[j] += item(counts, c * width + first + j)
    return others


@jit
def write_odds(
    counts: np.ndarray, seen: np.ndarray, alpha: np.ndarray, first: int, out: np.ndarray
) -> np.ndarray:
    """out[j, c] = p / (1 - p) for column first + j, where p = (count + α) / (seen + 2α). Needs α > 0.

    `seen` is (classes, 1) or (classes, columns). Return each class's Σⱼ ln(1 - p).
    """
    log_none = np.zeros(len(counts))
    for c in range(len(counts)):
        product = 1.0  # One logarithm serves a long run of factors.
        for j in range(len(out)):
            rows, a = seen[c, min(first + j, seen.shape[1] - 1)], item(alpha, first + j)
            count = item(counts, c * counts.shape[1] + first + j)
            without = max(rows - count, 0.0) + a
            out[j, c] = (count + a) / without
            factor = without / (rows + 2 * a)
            if product * factor < 1e-200:
                log_none[c] += np.log(product)
                product = 1.0
            product *= factor
        log_none[c] += np.log(product)
    return log_none
