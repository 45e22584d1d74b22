"""The compiled loops behind `categories`. They read a block of codes: whole numbers from 0, of any type."""

import numpy as np

from margrave.bayes.tiles import LANES
from margrave.runtime.jit import jit
from margrave.runtime.simd import full, item, load, store

# Up to this many classes, summing them two at a time beats a vector that is mostly idle.
_FEW_CLASSES = 4


@jit
def count_codes(block: np.ndarray, codes: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> bool:
    """Add each row's weight to counts[its class, column, its code there], passing over other values.

    Return whether all such values were NaN.
    """
    rows, width = block.shape
    size = counts.shape[2]
    flat = counts.reshape(-1)
    clean = True
    for row in range(rows):
        weight, start = weights[row] if len(weights) else 1.0, codes[row] * width * size
        for j in range(width):
            x = item(block, row * width + j)
            if 0 <= x < size and np.int32(x) == x:
                flat[np.uintp(start + j * size + np.int32(x))] += weight
            elif x == x:
                clean = False
    return clean


@jit
def add_codes(
    block: np.ndarray, entries: np.ndarray, table: np.ndarray, classes: int, scores: np.ndarray
) -> bool:
    """Add, for each column, the `classes` numbers of `table` from entries[column, code] on.

    Any value that is not a code takes the first numbers, which are zeros. A vector may overrun the last.
    Return False on infinity.
    """
    rows, width = block.shape
    size = entries.shape[1]
    found, sums = np.empty(width, np.intp), np.empty(LANES)
    for row in range(rows):
        a = b = 0.0
        for j in range(width):
            x = item(block, row * width + j)
            entry = 0
            if 0 <= x < size and np.int32(x) == x:
                entry = item(entries, j * size + np.int32(x))
            elif np.isinf(x):
                return False
            found[j] = entry
            a, b = a + item(table, entry), b + item(table, entry + 1)
        tile, lane = np.uintp(row // LANES), np.uintp(row % LANES)
        if classes <= _FEW_CLASSES:
            for c in range(0, classes, 2):
                if c:
                    a = b = 0.0
                    for j in range(width):
                        a, b = a + item(table, found[j] + c), b + item(table, found[j] + c + 1)
                scores[tile, c, lane] += a
                if c + 1 < classes:
                    scores[tile, c + 1, lane] += b
            continue
        for first in range(0, classes, LANES):
            summed = full(sums, 0)
            for j in range(width):
                summed = summed + load(table, found[j] + first)
            store(sums, 0, summed)
            for c in range(min(LANES, classes - first)):
                scores[tile, np.uintp(first + c), lane] += sums[c]
    return True
