"""From one value for each pair of classes to one score for each class."""

from typing import Any

import numpy as np

from margrave.kernels.weighing import weigh_one
from margrave.runtime.jit import index, jit, jit_helper


@jit
def tally(values: np.ndarray, classes: int, break_ties: bool) -> np.ndarray:
    """Count each class's wins in pairs × queries `values`, for three or more classes.

    With `break_ties`, add s / (3(|s| + 1)), where s sums the class's signed values: less than a vote.
    A value of exactly zero then favours the first class, as in scikit-learn, and otherwise the second,
    as in LIBSVM and OpenCV.
    """
    count = values.shape[1]
    votes, sums = np.zeros((classes, count)), np.zeros((classes, count))
    least, pair = 0.0 if break_ties else 5e-324, 0
    for first in range(classes):
        for second in range(first + 1, classes):
            for query in range(count):
                value = values[pair, query]
                votes[first, query] += value >= least
                votes[second, query] += value < least
                sums[first, query] += value
                sums[second, query] -= value
            pair += 1
    scores = np.empty((count, classes))
    for query in range(count):
        for label in range(classes):
            total = sums[label, query] * break_ties
            scores[query, label] = votes[label, query] + total / (3 * (abs(total) + 1))
    return scores


@jit
def unbeaten(
    sums: np.ndarray,
    intercepts: np.ndarray,
    bounds: np.ndarray,
    favoured: np.ndarray,
    other: np.ndarray,
    classes: int,
) -> np.ndarray:
    """For each query, the class that wins every one of its pairs by more than that pair's bound, or -1."""
    count = sums.shape[1]
    wins, winners = np.zeros((classes, count)), np.empty(count, np.intp)
    for pair in range(len(sums)):
        first, second = wins[favoured[pair]], wins[other[pair]]
        intercept, bound = intercepts[pair], bounds[pair]
        for query in range(count):
            first[query] += sums[pair, query] + intercept > bound
            second[query] += sums[pair, query] + intercept < -bound
    for query in range(count):
        winners[query] = -1
        for label in range(classes):
            winners[query] = label if wins[label, query] == classes - 1 else winners[query]
    return winners


@jit
def knock_out(
    kernel_values: np.ndarray, by_output: Any, intercepts: np.ndarray, bounds: np.ndarray, table: np.ndarray
) -> np.ndarray:
    """`unbeaten`, from at most twice as many pairs as classes. `table` is `output_table`'s.

    Each class in turn challenges the last winner. Only the one left standing can have won all its pairs.
    """
    winners = np.empty(len(kernel_values), np.intp)
    for query in range(len(winners)):
        values, is_clear = kernel_values[query], True
        champion = deposed = index(0)
        for rival in range(1, len(table)):
            lead = _lead(values, by_output, intercepts, table, champion, rival)
            is_clear = (is_clear or lead < 0) and bounds[table[champion, rival]] < abs(lead) < np.inf
            champion, deposed = (rival, champion) if lead < 0 else (champion, deposed)
        for rival in range(champion):
            if is_clear and rival != deposed:
                lead = _lead(values, by_output, intercepts, table, champion, rival)
                is_clear = bounds[table[champion, rival]] < lead < np.inf
        winners[query] = champion if is_clear else -1
    return winners


@jit_helper
def _lead(
    kernel_values: np.ndarray, by_output: Any, intercepts: np.ndarray, table: np.ndarray, own: int, rival: int
) -> float:
    value = weigh_one(by_output, table[own, rival], kernel_values) + intercepts[table[own, rival]]
    return value if (own < rival) == (len(table) > 2) else -value
