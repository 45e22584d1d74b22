"""The compiled loops behind `bayes.categories`. They read codes, which are whole numbers from 0."""

import numpy as np

from margrave.bayes.loops.tiles import LANES, add_by_row, new_row_sums
from margrave.runtime.jit import jit
from margrave.runtime.simd import Span, item, load_span, span_zeros, store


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
    block: np.ndarray, entries: np.ndarray, table: np.ndarray, span: Span, scores: np.ndarray
) -> bool:
    """For each value, add the run of `table` that starts at entries[column, code] to the row's class scores.

    Any value that is not a code takes its column's last entry. Return False on infinity.
    """
    (rows, width), size, classes = block.shape, entries.shape[1], scores.shape[1]
    codes, sums = np.empty(min(rows, LANES) * width, np.int32), new_row_sums(classes, len(span))
    for top in range(0, rows, LANES):
        height, is_infinite = min(LANES, rows - top), False
        for at in range(height * width):
            x = item(block, top * width + at)
            code = np.int32(x if (x >= 0) & (x < size) else 0)
            codes[np.uintp(at)] = code if code == x else size - 1
            is_infinite |= abs(x) == np.inf
        if is_infinite:
            return False
        for lane in range(height):
            for first in range(0, classes, len(span)):
                summed = span_zeros(span)
                for j in range(width):
                    entry = item(entries, j * size + item(codes, lane * width + j))
                    summed = summed + load_span(table, entry + first, span)
                store(sums, lane * sums.shape[1] + first, summed)
        add_by_row(sums, scores, top // LANES)
    return True
