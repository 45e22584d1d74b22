"""The classes and weights of the rows to learn."""

from typing import NamedTuple

import numpy as np

from margrave.runtime.jit import jit
from margrave.runtime.threads import Team

# Stands for "every row weighs 1" in compiled loops, where None would need a second compilation.
UNWEIGHTED = np.empty(0)


class Batch(NamedTuple):
    """Rows to learn: each one's class index and weight, and each class's summed weight."""

    codes: np.ndarray
    weights: np.ndarray
    class_weight: np.ndarray
    team: Team


def weights_of(weights: np.ndarray, rows: slice) -> np.ndarray:
    return weights[rows] if len(weights) else weights


def placed(array: np.ndarray, positions: np.ndarray, classes: int) -> np.ndarray:
    """Move each class's entry to its position among more classes. The others get zeros."""
    wider = np.zeros((classes, *array.shape[1:]))
    wider[positions] = array
    return wider


@jit
def class_totals(codes: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """Each class's summed weight. Four sums take turns, so that a run of one class need not wait on one."""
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
