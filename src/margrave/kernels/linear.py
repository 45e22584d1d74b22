"""Rows times vectors, without BLAS, whose own threads would compete with ours and vary the rounding."""

from typing import Any

import numpy as np

from margrave.kernels.rows import SparseRows
from margrave.runtime.jit import jit, jit_inline, jit_sums
from margrave.runtime.simd import item


def combine(rows: np.ndarray | SparseRows, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σₖ weights[k] · rows[sources[k]]."""
    if isinstance(rows, SparseRows):
        _combine_sparse(rows, sources, weights, out := np.zeros(rows.width))
    else:
        _combine_dense(rows, sources, weights, out := np.zeros(rows.shape[1]))
    return out


def project(rows: np.ndarray | SparseRows, targets: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """rows[targets] · vector."""
    if isinstance(rows, SparseRows):
        return _project_sparse(rows, targets, vector)
    return _project_dense(rows, targets, vector)


@jit_sums
def _combine_dense(rows: np.ndarray, sources: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(sources)):
        row, weight = rows[sources[k]], weights[k]
        for column in range(len(row)):
            out[column] += weight * row[column]


@jit
def _combine_sparse(rows: Any, sources: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(sources)):
        for entry in range(rows.indptr[sources[k]], rows.indptr[sources[k] + 1]):
            out[item(rows.indices, entry)] += weights[k] * item(rows.data, entry)


@jit_sums
def _project_dense(rows: np.ndarray, targets: np.ndarray, vector: np.ndarray) -> np.ndarray:
    out = np.empty(len(targets))
    for t in range(len(targets)):
        row, total = rows[targets[t]], 0.0
        for column in range(len(row)):
            total += row[column] * vector[column]
        out[t] = total
    return out


@jit
def _project_sparse(rows: Any, targets: np.ndarray, vector: np.ndarray) -> np.ndarray:
    out = np.empty(len(targets))
    for t in range(len(targets)):
        out[t] = sparse_dot(rows, targets[t], vector)
    return out


@jit
def project_each(rows: Any, vectors: np.ndarray) -> np.ndarray:
    """Sparse rows · vectorsᵀ."""
    out = np.empty((len(rows.squares), len(vectors)))
    for column in range(len(vectors)):
        for row in range(len(out)):
            out[row, column] = sparse_dot(rows, row, vectors[column])
    return out


@jit_inline
def sparse_dot(rows: Any, row: int, vector: np.ndarray) -> float:
    """rows[row] · vector, as four sums that do not wait for one another."""
    data, indices, first, last = rows.data, rows.indices, item(rows.indptr, row), item(rows.indptr, row + 1)
    a = b = c = d = 0.0
    for at in range(first, last - 3, 4):
        a += item(data, at) * item(vector, item(indices, at))
        b += item(data, at + 1) * item(vector, item(indices, at + 1))
        c += item(data, at + 2) * item(vector, item(indices, at + 2))
        d += item(data, at + 3) * item(vector, item(indices, at + 3))
    for at in range(last - (last - first) % 4, last):
        a += item(data, at) * item(vector, item(indices, at))
    return (a + b) + (c + d)


@jit
def add_sparse_product(left: Any, right: Any, out: np.ndarray) -> None:
    """out += left · right. Columns of `left` past the last row of `right` count for nothing."""
    for row in range(len(out)):
        totals = out[row]
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            column, value = left.indices[entry], left.data[entry]
            if column >= len(right.squares):
                continue
            first, last = right.indptr[column], right.indptr[column + 1]
            if last - first == right.width:  # A common word: no indices to follow, so this vectorises.
                for output in range(right.width):
                    totals[output] += value * item(right.data, first + output)
            else:
                for at in range(first, last):
                    totals[np.uintp(item(right.indices, at))] += value * item(right.data, at)
