"""The order of a classifier's outputs: one for each pair of classes."""

from functools import lru_cache

import numpy as np

# Each pair has its own problem and each support vector a coefficient for each other class, so time and
# memory grow with the square of this. More labels than this are nearly always an identifier or a number.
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
