"""Splitting the rows in a way that keeps the classes in proportion and does not depend on the partitions.

The rows are grouped by class and shuffled within each class. Any evenly spaced ranks of that order are then
a stratified sample. Unlike scikit-learn's splitters, this takes a class of any size.
"""

import numpy as np

ALONE = -1  # The rank of a row that is the only one of its class, and so must always be trained on.
_BLOCK = 8192  # A class is shuffled in runs of this many rows, so a partition needs only those that it meets.


def deal(
    sizes: dict[tuple[int, int], np.ndarray],
    are_classes: bool,
    seed: int,
    place: tuple[int, int],
    codes: np.ndarray,
) -> np.ndarray:
    """Return the ranks of the partition at `place`. `sizes` has every partition's count of each class."""
    totals = np.sum(list(sizes.values()), axis=0)
    before = sum((own for other, own in sizes.items() if other < place), 0 * totals)
    ranks, order = np.empty(len(codes), np.int64), codes.astype(np.uint16).argsort(kind="stable")
    starts = totals.cumsum() - totals
    for code, rows in enumerate(np.split(order, sizes[place].cumsum()[:-1])):
        if len(rows):
            first = before[code] - before[code] % _BLOCK
            shuffled = [
                at + np.random.default_rng([seed, code, at]).permutation(min(_BLOCK, totals[code] - at))
                for at in range(first, before[code] + len(rows), _BLOCK)
            ]
            own = np.concatenate(shuffled)[before[code] - first :][: len(rows)]
            ranks[rows] = ALONE if are_classes and totals[code] == 1 else starts[code] + own
    return ranks


def in_sample(count: int, rows: int, ranks: np.ndarray) -> np.ndarray:
    """Mark `count` evenly spaced ranks out of `rows`."""
    return ((ranks * count + rows // 2) % rows + count >= rows) & (ranks != ALONE)


def in_fold(fold: int, folds: int, ranks: np.ndarray) -> np.ndarray:
    return (ranks % folds == fold) & (ranks != ALONE)
