"""Weighted sums of kernel values against fixed vectors, f(x) = Σₖ weights[k]·K(vectors[k], x)."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from margrave.kernels import products
from margrave.kernels.functions import EXP, Formula
from margrave.kernels.gram import FeatureGram, entry_cost
from margrave.kernels.linear import project
from margrave.kernels.products import Weights
from margrave.kernels.rows import SparseRows, as_rows, dense, plain
from margrave.kernels.tiles import Panels, make_panels, write_rows
from margrave.runtime.jit import jit, jit_sums
from margrave.runtime.simd import item, lane_count, lanes
from margrave.runtime.threads import Team

# Single values can be this many times further off than their stated rounding.
_SAFETY = 3
_FEW = lane_count(np.float64) // 4


class Expansion:
    """Queries may be an array or a CSR matrix, whichever the vectors are. `adopt` puts them in their form."""

    def __init__(
        self,
        formula: Formula,
        vectors: np.ndarray | SparseRows,
        weights: Weights,
        adopt: Callable[[Any], Any] = as_rows,
    ) -> None:
        self._formula, self._rows, self._weights, self._adopt = formula, vectors, weights, adopt
        self._sources = np.arange(len(vectors.squares if isinstance(vectors, SparseRows) else vectors))
        self._per_thread = threading.local()
        self.cost = len(self._sources) * entry_cost(formula, vectors) + len(weights.values) / 20

    @cached_property
    def coarse(self) -> tuple["Expansion", np.ndarray] | None:
        """The same sums from float32 tiles, and a bound on each output's error whatever the query."""
        if self._formula.link != EXP or not len(self._sources):  # Other kernels' errors grow with the query.
            return None
        exact = FeatureGram(Team(1), self._formula, self._rows)
        if (gram := exact.coarse()) is exact:
            return None
        sizes, bounds = (
            self._weights._replace(values=np.abs(self._weights.values)),
            np.empty((self._weights.width, 1)),
        )
        _weigh(gram.rounding[None], sizes, bounds)
        return Expansion(self._formula, gram.rows, self._weights, gram.adopt), _SAFETY * bounds[:, 0]

    def __call__(self, X: Any) -> np.ndarray:
        """Return outputs × queries."""
        is_sparse = isinstance(self._rows, SparseRows)
        if sparse.issparse(X) != is_sparse:
            X = sparse.csr_matrix(X) if is_sparse else X.toarray()
        queries, out = self._adopt(X), np.empty((self._weights.width, X.shape[0]))
        if not is_sparse and len(queries) <= _FEW:
            _sum_few(self._formula, queries, self._sources, self._vector_panels, self._weights, out)
            return out
        scratch = getattr(self._per_thread, "scratch", None)
        if scratch is None or is_sparse:  # A sparse panel's size depends on the queries.
            scratch = products.make_scratch(make_panels(queries), self._weights.width)
            self._per_thread.scratch = None if is_sparse else scratch
        targets = np.arange(X.shape[0])
        products.multiply(
            self._formula, self._rows, self._sources, self._weights, queries, targets, scratch, out
        )
        return out

    @cached_property
    def _vector_panels(self) -> Panels:
        panels = make_panels(self._rows, max(1, len(self._sources)))
        products.pack_all(self._rows, self._sources, panels)
        return panels


@jit
def _sum_few(
    formula: Formula,
    queries: np.ndarray,
    vectors: np.ndarray,
    panels: Panels,
    weights: Weights,
    out: np.ndarray,
) -> None:
    """A few queries would leave most lanes idle, so here the vectors take the lanes."""
    stride = len(vectors) + -len(vectors) % lanes(queries)
    values, order = np.empty((len(queries), stride), queries.dtype), np.empty((2, len(queries)), np.intp)
    for query in range(len(queries)):
        order[0, query], order[1, query] = query, query * stride
    write_rows(formula, queries, order[0], vectors, panels, values.reshape(-1), order[1])
    _weigh(values, weights, out)


@jit_sums
def _weigh(values: np.ndarray, weights: Weights, out: np.ndarray) -> None:
    """out[p, q] = Σₖ weights[k, p] · values[q, k]."""
    totals = np.empty(weights.width)
    for query in range(len(values)):
        row, total = values[query], 0.0
        if weights.width == 1:
            for k in range(len(weights.values)):
                total += weights.values[k] * row[k]
            out[0, query] = total
            continue
        for output in range(len(totals)):
            totals[output] = 0
        for k in range(len(weights.starts) - 1):
            for entry in range(weights.starts[k], weights.starts[k + 1]):
                totals[np.uintp(item(weights.outputs, entry))] += item(weights.values, entry) * row[k]
        for output in range(len(totals)):
            out[output, query] = totals[output]


class LinearExpansion:
    """The linear kernel's sums, from one weight vector for each output: `weights` is outputs × columns."""

    def __init__(self, weights: Any) -> None:
        outputs, columns = weights.shape
        self._compute: Callable[[Any], np.ndarray]
        if outputs <= 3:
            self._vectors = plain(dense(weights), np.float64)
            self._compute, self.cost = self._project, outputs * min(columns, 1000) / 4
        elif sparse.issparse(weights):
            self._by_column, self._outputs = as_rows(weights.T.tocsr()), outputs
            self._compute, self.cost = self._scatter, 50.0 * outputs
        else:
            identity = Weights(np.ones(outputs), np.arange(outputs), np.arange(outputs + 1), outputs)
            self._compute = Expansion(Formula(), as_rows(weights), identity)
            self.cost = self._compute.cost

    def __call__(self, X: Any) -> np.ndarray:
        return self._compute(X)

    def _project(self, X: Any) -> np.ndarray:
        queries, targets = as_rows(X), np.arange(X.shape[0])
        return np.array([project(queries, targets, vector) for vector in self._vectors]).reshape(
            -1, len(targets)
        )

    def _scatter(self, X: Any) -> np.ndarray:
        out = np.zeros((X.shape[0], self._outputs))
        _multiply_sparse(as_rows(X if sparse.issparse(X) else sparse.csr_matrix(X)), self._by_column, out)
        return np.ascontiguousarray(out.T)


@jit
def _multiply_sparse(left: Any, right: Any, out: np.ndarray) -> None:
    """out += left · right."""
    for row in range(len(out)):
        totals = out[row]
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            column, value = left.indices[entry], left.data[entry]
            first, last = right.indptr[column], right.indptr[column + 1]
            if last - first == len(totals):  # A common word: no indices to follow, so this vectorises.
                for output in range(len(totals)):
                    totals[output] += value * item(right.data, first + output)
            else:
                for at in range(first, last):
                    totals[np.uintp(item(right.indices, at))] += value * item(right.data, at)
