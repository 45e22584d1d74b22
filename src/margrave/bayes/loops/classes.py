"""Loops over each row's class index."""

import numpy as np

from margrave.kernels.rows import plain
from margrave.runtime.jit import jit

# Empty weights mean that every row weighs 1. Passing None would compile each loop a second time.
UNWEIGHTED = plain(np.empty(0))


def weights_of(weights: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    return plain(weights[rows]) if len(weights) else weights


@jit
def class_totals(codes: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """Return each class's summed weight.

    Each class has four sums that rows use in turn, so that in a run of one class no add waits for the last.
    """
    sums, totals = np.zeros(4 * classes), np.zeros(classes)
    for row in range(len(codes)):
        sums[np.uintp(4 * codes[row] + (row & 3))] += weights[row] if len(weights) else 1.0
    for at in range(len(sums)):
        totals[at // 4] += sums[at]
    return totals


@jit
def group_by_class(codes: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `order` and `starts`: class c has the rows `order[starts[c]:starts[c + 1]]`, ascending."""
    starts = np.zeros(classes + 2, np.intp)
    for code in codes:
        starts[np.uintp(code + 2)] += 1
    for at in range(2, classes + 2):
        starts[at] += starts[at - 1]
    order = np.empty(len(codes), np.intp)
    for row, code in enumerate(codes):
        at = starts[np.uintp(code + 1)]
        order[np.uintp(at)], starts[np.uintp(code + 1)] = row, at + 1
    return order, starts[:-1]
