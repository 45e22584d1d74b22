"""What `svm-scale` does to a data file. Column j is index j, and an absent value is a zero like any other."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from margrave.formats.libsvm.ranges import Interval, Ranges, stretch
from margrave.kernels.narrowing import used_columns

_BLOCK_VALUES = 1 << 20


def measure(rows: sparse.csr_matrix, limits: Interval) -> Ranges:
    """The ranges of the features that vary."""
    used = used_columns(rows)
    indices, columns = (
        (np.arange(rows.shape[1]), rows.indices) if used is None else (used, used.searchsorted(rows.indices))
    )
    low, high = np.full(len(indices), np.inf), np.full(len(indices), -np.inf)
    np.minimum.at(low, columns, rows.data)
    np.maximum.at(high, columns, rows.data)
    has_zero = (np.bincount(columns, minlength=len(indices)) < rows.shape[0]) & (indices > 0)
    low[has_zero], high[has_zero] = np.minimum(low, 0)[has_zero], np.maximum(high, 0)[has_zero]
    varies = low < high
    return Ranges(indices[varies], Interval(low[varies], high[varies]), limits)


def with_index_0(saved: Ranges, measured: Ranges) -> Ranges:
    """Saved ranges for data that may use index 0. No file holds that one's range, so it takes its own."""
    if 0 not in measured.indices[:1]:
        return saved
    ends = (np.append(own[0], rest) for own, rest in zip(measured.observed, saved.observed, strict=True))
    return replace(saved, indices=np.append(0, saved.indices), observed=Interval(*ends))


def scaled_blocks(rows: sparse.csr_matrix, ranges: Ranges) -> Iterator[sparse.csr_matrix]:
    """The scaled rows, a block at a time, since scaling can fill a sparse file in."""
    indices, (low, high) = ranges.indices, ranges.observed
    # What an absent value becomes. The features for which that is not 0 are filled in on every row.
    background = stretch(np.zeros(len(indices)), ranges.observed, ranges.limits) * (indices > 0)
    is_filled = background != 0
    filled, place = indices[is_filled], is_filled.cumsum() - 1
    step = _BLOCK_VALUES // (len(filled) + rows.nnz // max(1, rows.shape[0]) + 1) + 1
    for start in range(0, rows.shape[0], step):
        block = rows[start : start + step].tocoo()
        shape = block.shape[0], max(block.shape[1], indices.max(initial=0) + 1)
        known = indices.searchsorted(block.col)
        is_known = np.append(indices, -1)[known] == block.col
        row, known = block.row[is_known], known[is_known]
        values = stretch(block.data[is_known], Interval(low[known], high[known]), ranges.limits)
        table, over = np.tile(background[is_filled], (shape[0], 1)), is_filled[known]
        table[row[over], place[known[over]]] = values[over]
        parts = table.ravel(), np.tile(filled, shape[0]), np.arange(shape[0] + 1) * len(filled)
        rest = sparse.csr_matrix((values[~over], (row[~over], indices[known[~over]])), shape)
        yield sparse.csr_matrix(parts, shape) + rest  # The sum drops zeros.


def scaled_lines(labels: np.ndarray, rows: sparse.csr_matrix) -> str:
    """The rows as `svm-scale` prints them, with 17 digits for a label and 6 for a value."""
    template = "".join(["%.17g " + "%d:%g " * count + "\n" for count in np.diff(rows.indptr).tolist()])
    pairs = np.column_stack([rows.indices, rows.data]).ravel()
    return template % tuple(np.insert(pairs, 2 * rows.indptr[:-1], labels).tolist())
