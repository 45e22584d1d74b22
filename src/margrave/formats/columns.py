"""Sparse rows without their empty columns. A file may use few indices, and yet ones in the billions."""

from typing import Any

import numpy as np
from scipy import sparse


def narrowed(rows: sparse.csr_matrix) -> tuple[sparse.csr_matrix, np.ndarray]:
    """The rows in only the columns that have an entry, and those columns."""
    if rows.shape[1] > rows.nnz:
        used, places = np.unique(rows.indices, return_inverse=True)
    else:
        is_used = np.zeros(rows.shape[1], bool)
        is_used[rows.indices] = True
        used, places = np.flatnonzero(is_used), (is_used.cumsum() - 1)[rows.indices]
    return sparse.csr_matrix((rows.data, places, rows.indptr), (rows.shape[0], len(used))), used


def widened(rows: Any, used: np.ndarray, width: int) -> sparse.csr_matrix:
    """Undo `narrowed`."""
    rows = sparse.csr_matrix(rows).sorted_indices()
    return sparse.csr_matrix((rows.data, used[rows.indices], rows.indptr), (rows.shape[0], width))
