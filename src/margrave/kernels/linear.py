"""Rows times vectors, without BLAS, whose own threads would compete with ours and vary the rounding."""

import numpy as np

from margrave.kernels.rows import Features, SparseRows, plain, values_of
from margrave.runtime.jit import jit, jit_sums
from margrave.runtime.simd import item


def combine(rows: Features, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σₖ weights[k] · rows[sources[k]]."""
    if isinstance(rows, SparseRows):
        _combine_sparse(rows, sources, weights, out := np.zeros(rows.width))
    else:
        values = values_of(rows)
        _combine_dense(values, sources, weights, out := np.zeros(values.shape[1]))
    return out


def project(rows: Features, targets: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """rows[targets] · vector."""
    vector = plain(vector)
    if isinstance(rows, SparseRows):
        return _project_sparse(rows, targets, vector)
    return _project_dense(values_of(rows), targets, vector)


@jit_sums
def _combine_dense(rows: np.ndarray, sources: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(sources)):
        row, weight = rows[sources[k]], weights[k]
        for column in range(len(row)):
            out[column] += weight * row[column]


@jit
def _combine_sparse(rows: SparseRows, sources: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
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


@jit_sums
def _project_sparse(rows: SparseRows, targets: np.ndarray, vector: np.ndarray) -> np.ndarray:
    out = np.empty(len(targets))
    for t in range(len(targets)):
        total = 0.0
        for entry in range(rows.indptr[targets[t]], rows.indptr[targets[t] + 1]):
            total += item(rows.data, entry) * item(vector, item(rows.indices, entry))
        out[t] = total
    return out
