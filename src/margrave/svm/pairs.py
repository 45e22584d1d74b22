"""One class against another: the order of a classifier's outputs, and the vote between them."""

from functools import lru_cache

import numpy as np

from margrave.kernels.rows import SparseRows
from margrave.kernels.weighing import weigh_one
from margrave.runtime.jit import index, jit, jit_helper

# Time and memory grow with the square of the number of classes, because each pair has its own problem.
# A column with more labels than this is nearly always an identifier or a quantity.
MAX_CLASSES = 2000


@lru_cache(8)
def class_pairs(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each output, the class that a positive value favours and the class that a negative one does.

    The order is (0, 1), (0, 2), …, (1, 2), …, but with two classes scikit-learn's sign is the reverse.
    """
    first, second = map(np.ascontiguousarray, np.triu_indices(classes, 1))
    return (second, first) if classes == 2 else (first, second)


def output_table(classes: int) -> np.ndarray:
    """Entry (i, j) is the output that sets class i against class j. The diagonal means nothing."""
    favoured, other = class_pairs(classes)
    table = np.zeros((classes, classes), np.intp)
    table[favoured, other] = table[other, favoured] = np.arange(len(other))
    return table


@jit
def tally(values: np.ndarray, classes: int, break_ties: bool) -> np.ndarray:
    """Count each class's wins in pairs × queries `values`, for three or more classes.

    With `break_ties`, add s / (3(|s| + 1)), where s sums the class's signed values. That is always less
    than one vote. A value of exactly zero favours the first class with `break_ties`, as in scikit-learn,
    and the second without it, as in LIBSVM and OpenCV.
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
    kernel_values: np.ndarray,
    by_output: SparseRows,
    intercepts: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    """Find what `unbeaten` finds, but compute at most two pairs for each class. `table` is `output_table`.

    Each class in turn challenges the last winner. Only the final winner can have won all of its pairs,
    so its remaining pairs are then checked.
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
    kernel_values: np.ndarray,
    by_output: SparseRows,
    intercepts: np.ndarray,
    table: np.ndarray,
    own: int,
    rival: int,
) -> float:
    """Return the output between two classes, with the sign that favours `own`."""
    value = weigh_one(by_output, table[own, rival], kernel_values) + intercepts[table[own, rival]]
    return value if (own < rival) == (len(table) > 2) else -value
