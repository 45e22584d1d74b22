"""A regressor's predictions with LIBSVM's own rounding.

`svm-predict` prints 17 digits, of which the last depend on the order of every addition. These loops keep
LIBSVM's order, so its output files can be compared byte for byte. The estimators are quicker.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from margrave.formats.pairwise import PairwiseSVM
from margrave.kernels.functions import DOT, EXP, KERNELS, POWER, TANH, Formula
from margrave.kernels.rows import as_rows
from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.threads import Team, spans

_TASK_TERMS = 1 << 24  # Some hundredths of a second.


def regress(svm: PairwiseSVM, rows: sparse.csr_matrix) -> np.ndarray:
    """Predict for rows whose column j is the file's index j."""
    assert svm.kernel is not None
    formula = Formula(*KERNELS[svm.kernel.name], *map(float, svm.kernel[1:]))
    coefficients, first = svm.functions.toarray()[0], svm.origin["first_index"]
    is_sparse = sparse.issparse(svm.vectors)
    vectors: Any = as_rows(svm.vectors) if is_sparse else np.ascontiguousarray(svm.vectors.T)
    loop, queries = _sum_sparse if is_sparse else _sum_dense, as_rows(rows)
    sums = np.empty(rows.shape[0])
    with Team() as team:
        pieces = spans(len(sums), _TASK_TERMS // (svm.vectors.size + 10 * len(coefficients) + 1) + 1)
        team.map(
            lambda span: loop(formula, vectors, first, coefficients, queries, span.start, sums[span]), pieces
        )
    if not np.isfinite(sums).all():
        raise ValueError("The kernel overflows on a row. Scale the data as the training data were scaled.")
    return sums - svm.rho[0]


@jit_helper
def _link(formula: Formula, metric: float) -> float:
    if formula.link == EXP:
        return math.exp(-formula.gamma * metric)
    if formula.link == TANH:
        return math.tanh(formula.gamma * metric + formula.coef0)
    if formula.link != POWER:
        return metric
    base, power, bits = formula.gamma * metric + formula.coef0, 1.0, int(formula.degree)
    while bits:
        power *= base if bits & 1 else 1.0
        base *= base
        bits >>= 1
    return power


@jit
def _sum_dense(
    formula: Formula,
    columns: np.ndarray,
    first: int,
    weights: np.ndarray,
    rows: Any,
    start: int,
    out: np.ndarray,
) -> None:
    """`columns[j]` holds every vector's value at index `first + j`. All the vectors advance together."""
    metrics = np.empty(len(weights))
    for row in range(len(out)):
        for k in range(len(metrics)):
            metrics[k] = 0
        at, end, column = rows.indptr[start + row], rows.indptr[start + row + 1], 0
        while at < end or column < len(columns):
            place, x = rows.indices[at] - first if at < end else 2**31, 0.0
            if place < 0 or column == len(columns):  # An index that no vector has.
                if formula.metric != DOT:
                    square = rows.data[at] * rows.data[at]
                    for k in range(len(metrics)):
                        metrics[k] += square
                at += 1
                continue
            if place == column:
                x, at = rows.data[at], at + 1
            values, column = columns[column], column + 1
            if formula.metric != DOT:
                for k in range(len(metrics)):
                    metrics[k] += (x - values[k]) * (x - values[k])
            elif x:
                for k in range(len(metrics)):
                    metrics[k] += x * values[k]
        total = 0.0
        for k in range(len(metrics)):
            total += weights[k] * _link(formula, metrics[k])
        out[row] = total


@jit
def _sum_sparse(
    formula: Formula, vectors: Any, first: int, weights: np.ndarray, rows: Any, start: int, out: np.ndarray
) -> None:
    for row in range(len(out)):
        total, end = 0.0, rows.indptr[start + row + 1]
        for k in range(len(weights)):
            at, other, last, metric = rows.indptr[start + row], vectors.indptr[k], vectors.indptr[k + 1], 0.0
            while at < end or other < last:
                ours = rows.indices[at] - first if at < end else 2**31
                theirs = vectors.indices[other] + 0 if other < last else 2**31
                x = rows.data[at] if ours <= theirs else 0.0
                s = vectors.data[other] if theirs <= ours else 0.0
                metric += x * s if formula.metric == DOT else (x - s) * (x - s)
                at, other = at + (ours <= theirs), other + (theirs <= ours)
            total += weights[k] * _link(formula, metric)
        out[row] = total
