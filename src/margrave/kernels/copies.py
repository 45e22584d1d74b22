"""Finding the rows that are exact copies of an earlier one."""

import numpy as np

from margrave.kernels.linear import project
from margrave.kernels.rows import Features, SparseRows, count_of, plain, values_of
from margrave.runtime.jit import jit

_WORTH_MERGING = 0.03  # The least share of the rows.


def first_copies(rows: Features) -> np.ndarray | None:
    """For each row, the first that is equal to it, or None if there are few copies.

    Equal rows have equal products with any vector, so sorting by one such product brings them together.
    """
    count, values = count_of(rows), values_of(rows)
    width = rows.width if isinstance(rows, SparseRows) else values.shape[1]
    keys = project(rows, np.arange(count), np.sqrt(np.arange(width) + np.pi) % 1)
    if np.count_nonzero(np.diff(np.sort(keys)) == 0) < _WORTH_MERGING * count:
        return None
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    originals = firsts[places]
    if isinstance(rows, SparseRows):
        _keep_if_equal(rows.data, rows.indptr, originals)
        _keep_if_equal(rows.indices, rows.indptr, originals)
    else:
        _keep_if_equal(values.ravel(), plain(np.arange(count + 1) * width), originals)
    return originals


@jit
def _keep_if_equal(values: np.ndarray, starts: np.ndarray, originals: np.ndarray) -> None:
    """Make a row its own original if its values differ from those of the row with its product."""
    for row in range(len(originals)):
        own, other = starts[row], starts[originals[row]]
        is_equal = starts[row + 1] - own == starts[originals[row] + 1] - other
        for at in range(starts[row + 1] - own if is_equal else 0):
            is_equal &= values[own + at] == values[other + at]
        originals[row] = originals[row] if is_equal else row
