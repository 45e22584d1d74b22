"""The compiled loops behind `counts`.

They read a value by a `rule` of (least, most, threshold). One outside least..most is unusable. NaN reads
as 0. Any other reads as itself if the threshold is NaN, and otherwise as 1 above it and 0 elsewhere.
They return what they met, as a sum of `MISSING` and `UNUSABLE`.
"""

import numpy as np

from margrave.bayes.tiles import HEIGHT, LANES, multiply, read_tile, scratch
from margrave.runtime.jit import jit, jit_inline
from margrave.runtime.simd import fma, full, item, load, store, total, where_greater

Rule = tuple[float, float, float]

MISSING, UNUSABLE = 1, 2
# Columns scored at a time, so that the tile stays in the second-level cache.
_STRIP = 1024
# Up to this many classes, summing them two at a time beats a vector that is mostly idle.
_FEW_CLASSES = 4


@jit_inline
def _read(x: float, rule: Rule) -> float:
    if rule[2] == rule[2]:
        return 1.0 if x > rule[2] else 0.0
    return x if x == x else 0.0


@jit_inline
def _judge(x: float, rule: Rule) -> int:
    return MISSING * (x != x) | UNUSABLE * ((x < rule[0]) | (x > rule[1]))


@jit_inline
def _entry(data: np.ndarray, indices: np.ndarray, at: int, width: int, rule: Rule) -> tuple[float, int, int]:
    """A sparse entry's value, its column and what was met. A faulty one reads as 0 in column 0."""
    x, column = np.float64(item(data, at)), item(indices, at)
    if rule[0] <= x <= rule[1] and 0 <= column < width:
        return (x if rule[2] != rule[2] else 1.0 if x > rule[2] else 0.0), column, 0
    return 0.0, 0, MISSING if x != x and 0 <= column < width else UNUSABLE


@jit
def count_dense(X: np.ndarray, codes: np.ndarray, weights: np.ndarray, rule: Rule, counts: np.ndarray) -> int:
    """Add each weighted row to its class's row of `counts`."""
    met = 0
    for row in range(len(X)):
        weight, c = weights[row] if len(weights) else 1.0, np.uintp(codes[row])
        for j in range(X.shape[1]):
            x = np.float64(X[row, j])
            met |= _judge(x, rule)
            counts[c, j] += weight * _read(x, rule)
    return met


@jit
def count_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    rule: Rule,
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
            for at in range(indptr[row], indptr[row + 1]):
                x, column, fault = _entry(data, indices, at, len(own), rule)
                own[np.uintp(column)] += weight * x
                met |= fault
    return met


@jit
def add_dense(X: np.ndarray, table: np.ndarray, rule: Rule, scores: np.ndarray) -> int:
    """Add X @ table to tiled scores. The table is (columns, classes), and may be overrun by `LANES`."""
    width, classes = table.shape
    tile, sums = scratch(min(width, _STRIP) * LANES), scratch((classes + HEIGHT) * LANES)
    met = 0
    for t in range(len(scores)):
        for first in range(0, width, _STRIP):
            count = min(_STRIP, width - first)
            if len(X) < (t + 1) * LANES:
                tile[:] = 0.0
            if not read_tile(X, t * LANES, first, count, tile):
                met |= MISSING
            faults = full(tile, 0)
            for j in range(count):
                x = load(tile, j * LANES)
                faults = where_greater(x, rule[1], 1.0, where_greater(rule[0], x, 1.0, faults))
                if rule[2] == rule[2]:
                    store(tile, j * LANES, where_greater(x, rule[2], 1.0, 0.0))
                elif met:
                    store(tile, j * LANES, where_greater(x, -np.inf, x, 0.0))
            if total(faults):
                return UNUSABLE
            for c in range(0, classes, HEIGHT):
                rows = (first * classes + c, 1, classes)
                multiply(table, rows, tile, (0, LANES), count, sums, (c * LANES, LANES), first > 0)
        for c in range(classes):
            at = (t * classes + c) * LANES
            store(scores, at, load(scores, at) + load(sums, c * LANES))
    return met


@jit
def add_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    table: np.ndarray,
    rule: Rule,
    scores: np.ndarray,
) -> int:
    """`add_dense` for the rows that `indptr` marks out."""
    width, classes = table.shape
    sums = np.empty(LANES)
    met = 0
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        step = 2 if classes <= _FEW_CLASSES else LANES
        for first in range(0, classes, step):
            if step == 2:
                a = b = 0.0
                for at in range(start, stop):
                    x, column, fault = _entry(data, indices, at, width, rule)
                    entry, met = column * classes + first, met | fault
                    a, b = a + x * item(table, entry), b + x * item(table, entry + 1)
                sums[0], sums[1] = a, b
            else:
                summed = full(sums, 0)
                for at in range(start, stop):
                    x, column, fault = _entry(data, indices, at, width, rule)
                    entry, met = column * classes + first, met | fault
                    summed = fma(load(table, entry), x, summed)
                store(sums, 0, summed)
            for c in range(min(step, classes - first)):
                scores[row // LANES, first + c, row % LANES] += sums[c]
    return met


@jit
def has_duplicates(indices: np.ndarray, indptr: np.ndarray, width: int) -> bool:
    """Whether a row lists a column twice, or one that is out of range."""
    last_row = np.full(width, -1, indptr.dtype)
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            column = np.uintp(item(indices, at))
            if column >= width or last_row[column] == row:
                return True
            last_row[column] = row
    return False


@jit
def write_shares(
    counts: np.ndarray, alpha: np.ndarray, scale: np.ndarray, first: int, out: np.ndarray
) -> None:
    """out[j, c] = (counts[c, first + j] + alpha[first + j])·scale[c]."""
    for c in range(len(counts)):
        for j in range(len(out)):
            out[j, c] = (item(counts, c * counts.shape[1] + first + j) + item(alpha, first + j)) * scale[c]


@jit
def write_odds(
    counts: np.ndarray, seen: np.ndarray, alpha: np.ndarray, first: int, out: np.ndarray, log_none: np.ndarray
) -> None:
    """out[j, c] = p / (1 - p) for column first + j, where p = (count + α) / (seen + 2α). Needs α > 0.

    `seen` is (classes, 1) or (classes, columns). Add Σⱼ ln(1 - p) to each class's `log_none`.
    """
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
