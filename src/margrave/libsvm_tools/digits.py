"""A regressor's predictions with LIBSVM's own rounding.

`svm-predict` prints 17 digits, of which the last depend on the order of every addition. This loop keeps
LIBSVM's order, so its output files can be compared byte for byte. The estimators are quicker.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margrave.formats.pairwise import PairwiseSVM
from margrave.kernels.functions import DOT, EXP, KERNELS, POWER, TANH, Formula
from margrave.kernels.rows import as_rows
from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.threads import Team, spans

_TASK_TERMS = 1 << 24  # Some hundredths of a second.


class _Columns(NamedTuple):
    """The vectors by column. Column c is the file's index `indices[c]`, with entries from `starts[c]`."""

    indices: np.ndarray
    starts: np.ndarray
    owners: np.ndarray  # Each entry's vector. A column that has every vector does not need them.
    values: np.ndarray

    @classmethod
    def of(cls, vectors: Any, first_index: int) -> "_Columns":
        count, width = vectors.shape
        if not sparse.issparse(vectors):
            starts, values = np.arange(width + 1) * count, vectors.T.flatten()
            return cls(np.arange(width) + first_index, starts, np.zeros(0, np.uint32), values)
        used, places = np.unique(vectors.indices, return_inverse=True)
        own = sparse.csr_matrix((vectors.data, places, vectors.indptr), (count, len(used))).tocsc()
        return cls(
            used.astype(np.intp) + first_index,
            own.indptr.astype(np.intp),
            own.indices.astype(np.uint32),
            own.data,
        )


def regress(svm: PairwiseSVM, rows: sparse.csr_matrix) -> np.ndarray:
    """Predict for rows whose column j is the file's index j."""
    assert svm.kernel is not None
    formula = Formula(*KERNELS[svm.kernel.name], *map(float, svm.kernel[1:]))
    columns, queries = _Columns.of(svm.vectors, svm.origin["first_index"]), as_rows(rows)
    coefficients = svm.functions.toarray()[0]
    sums = np.empty(rows.shape[0])
    with Team() as team:
        pieces = spans(len(sums), _TASK_TERMS // (svm.vectors.size + 10 * len(coefficients) + 1) + 1)
        team.map(lambda span: _sum(formula, columns, coefficients, queries, span.start, sums[span]), pieces)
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


@jit_helper
def _term(is_dot: bool, x: float, value: float) -> float:
    return x * value if is_dot else (x - value) * (x - value)


@jit
def _sum(
    formula: Formula, columns: _Columns, weights: np.ndarray, rows: Any, start: int, out: np.ndarray
) -> None:
    """All the vectors advance together through the indices, so each adds its terms in ascending order."""
    metrics, updated, is_dot = np.empty(len(weights)), np.empty(len(weights)), formula.metric == DOT
    for row in range(len(out)):
        for k in range(len(metrics)):
            metrics[k] = 0
        at, end, column = rows.indptr[start + row], rows.indptr[start + row + 1], 0
        while at < end or column < len(columns.indices):
            ours = rows.indices[at] if at < end else 2**31
            theirs = columns.indices[column] if column < len(columns.indices) else 2**31
            x, first = rows.data[at] if ours <= theirs else 0.0, columns.starts[column]
            at, column = at + (ours <= theirs), column + (theirs <= ours)
            if is_dot and x == 0:
                continue
            values, owners = columns.values[first : columns.starts[column]], columns.owners[first:]
            if len(values) == len(metrics):
                for k in range(len(metrics)):
                    metrics[k] += _term(is_dot, x, values[k])
            elif is_dot or x == 0:
                for entry in range(len(values)):
                    metrics[owners[entry]] += _term(is_dot, x, values[entry])
            else:  # The vectors that lack this index get x².
                for entry in range(len(values)):
                    updated[entry] = metrics[owners[entry]] + _term(is_dot, x, values[entry])
                for k in range(len(metrics)):
                    metrics[k] += x * x
                for entry in range(len(values)):
                    metrics[owners[entry]] = updated[entry]
        total = 0.0
        for k in range(len(metrics)):
            total += weights[k] * _link(formula, metrics[k])
        out[row] = total
