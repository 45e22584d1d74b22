"""Turning a CSC matrix into CSR on several threads. SciPy takes longer for that than a model for its work."""

from typing import Any

import numpy as np
from scipy import sparse

from margrave.kernels.rows import plain
from margrave.runtime.jit import jit
from margrave.runtime.simd import item, prefetch
from margrave.runtime.threads import Team, spans

# Entries that are worth handing to another thread, and how far ahead their places are fetched.
_TASK_ENTRIES, _AHEAD = 1 << 17, 16


def by_row(X: Any, n_jobs: int | None) -> sparse.csr_matrix:
    """X's indptr must be sound. Every task reads all the entries, and moves those of its own rows."""
    rows = X.shape[0]
    data, indices, indptr = plain(X.data, None), plain(X.indices[: X.nnz], None), plain(X.indptr, None)
    ends = np.zeros(rows + 2, indptr.dtype)
    if not _find_starts(indices, ends):
        raise ValueError("X is a damaged sparse matrix: an entry lies outside its rows.")
    out = np.empty(X.nnz, data.dtype), np.empty_like(indices)
    with Team(n_jobs) as team:
        parts = spans(rows, 1 + rows // min(team.size, 1 + X.nnz // _TASK_ENTRIES))
        team.map(lambda part: _move(data, indices, indptr, part.start, part.stop, ends[1:], *out), parts)
    return sparse.csr_matrix((*out, ends[:-1]), X.shape)


@jit
def _find_starts(indices: np.ndarray, ends: np.ndarray) -> bool:
    """Make ends[row + 1] the number of entries in earlier rows. False if a row is out of range."""
    for row in indices:
        if not 0 <= row < len(ends) - 2:
            return False
        ends[np.uintp(row + 2)] += 1
    for row in range(2, len(ends)):
        ends[row] += ends[row - 1]
    return True


@jit
def _move(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    first: int,
    stop: int,
    places: np.ndarray,
    new_data: np.ndarray,
    new_indices: np.ndarray,
) -> None:
    """Append each entry of the rows from `first` to `stop` at its row's place, and advance that."""
    for column in range(len(indptr) - 1):
        for at in range(indptr[column], indptr[column + 1]):
            row, later = item(indices, at), item(indices, min(at + _AHEAD, len(indices) - 1))
            if first <= later < stop:
                prefetch(new_data, item(places, later))
                prefetch(new_indices, item(places, later))
            if first <= row < stop:
                place = np.uintp(item(places, row))
                new_data[place], new_indices[place] = item(data, at), column
                places[np.uintp(row)] += 1
