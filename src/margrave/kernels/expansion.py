"""Weighted sums of kernel values against fixed vectors, f(x) = Σₖ weights[k]·K(vectors[k], x).

There are two routes. In `sums` the queries fill a vector's lanes, and applying the weights is nearly free. In
`kernel_values` the fixed vectors do, which suits few queries, wide ones, and callers that want few outputs.
Both give the same digits.
"""

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from margrave.kernels import products
from margrave.kernels.costs import PACKING, entry_cost
from margrave.kernels.functions import DOT, EXP, EXPANDED, MINIMUM, Formula, link_in_place
from margrave.kernels.gram import FeatureGram
from margrave.kernels.linear import project
from margrave.kernels.products import Weights
from margrave.kernels.rows import (
    Features,
    SparseRows,
    as_rows,
    count_of,
    dense,
    plain,
    sparse_rows,
    values_of,
)
from margrave.kernels.tiles import Panels, make_panels
from margrave.kernels.weighing import add_sparse_product, weigh
from margrave.runtime.aliases import Matrix
from margrave.runtime.simd import lane_count, padded
from margrave.runtime.threads import Team

# Nanoseconds to apply one weight to one query, by each route.
_WEIGHT_IN_SUMS, _WEIGHT_ALONE = 0.05, 0.6
_SPARSE_BY_COLUMN = 6  # A sparse kernel value costs about this many times more in `kernel_values`.


class Expansion:
    """Queries may be an array or a CSR matrix, whichever the vectors are. `adopt` puts them in their form."""

    def __init__(
        self,
        formula: Formula,
        vectors: Features,
        weights: Weights,
        adopt: Callable[[Matrix], Features] = as_rows,
    ) -> None:
        self._formula, self._rows, self._weights, self._adopt = formula, vectors, weights, adopt
        self._is_sparse, self._dtype = isinstance(vectors, SparseRows), values_of(vectors).dtype
        self._sources = np.arange(count_of(vectors))
        self._per_thread = threading.local()
        self.stride = padded(len(self._sources), self._dtype)
        self.bounds = np.zeros(weights.width)  # On each output's error, beyond float64's.
        each, self._lanes = entry_cost(formula, vectors), lane_count(self._dtype)
        self.cost = (len(self._sources) + PACKING) * each + len(weights.values) * _WEIGHT_IN_SUMS
        if self._is_sparse:
            each *= _SPARSE_BY_COLUMN if formula.metric in (DOT, EXPANDED) else np.inf
        self._values_cost = (self.stride or 1) * each
        self._weighing_cost = len(weights.values) * _WEIGHT_ALONE + weights.width

    def values_cost(self, count: int, share: float = 1.0) -> float:
        """Nanoseconds a query for `kernel_values` and this share of the outputs; 0 if `sums` is quicker."""
        cost = self._values_cost + share * self._weighing_cost
        return cost if count * cost < (count + -count % self._lanes) * self.cost else 0.0

    def __call__(self, X: Matrix) -> np.ndarray:
        """Return outputs × queries."""
        if self.values_cost(X.shape[0]):
            return weigh(self.by_output, self.kernel_values(X))
        return self.sums(X)

    def sums(self, X: Matrix) -> np.ndarray:
        """Outputs × queries."""
        queries, out = self._queries(X), np.empty((self._weights.width, X.shape[0]))
        scratch = getattr(self._per_thread, "scratch", None)
        if scratch is None or self._is_sparse:  # A sparse panel's size depends on the queries.
            scratch = products.make_scratch(make_panels(queries), self._weights.width)
            self._per_thread.scratch = None if self._is_sparse else scratch
        targets = np.arange(X.shape[0])
        products.multiply(
            self._formula, self._rows, self._sources, self._weights, queries, targets, scratch, out
        )
        return out

    def kernel_values(self, X: Matrix) -> np.ndarray:
        """Queries × vectors, and padding up to `stride`."""
        queries, count, vectors = self._queries(X), X.shape[0], self._rows
        if not (isinstance(vectors, SparseRows) and isinstance(queries, SparseRows)):
            out, panels = np.empty(count * self.stride, self._dtype), self._vector_panels
            order = np.arange(count)
            products.compute_rows(
                self._formula, queries, order, self._sources, panels, out, order * self.stride
            )
            return out.reshape(count, self.stride)
        out = np.zeros((count, self.stride), self._dtype)
        add_sparse_product(queries, self._by_column, out)
        if self._formula.metric == EXPANDED:
            with np.errstate(all="ignore"):
                metrics = out[:, : len(self._sources)]
                np.maximum(queries.squares[:, None] + vectors.squares - 2 * metrics, 0, out=metrics)
        link_in_place(self._formula, out.ravel())
        return out

    def in_float32(self, X: Matrix) -> "Expansion":
        """The same sums from float32 tiles if their error on these queries has `bounds`, or else self."""
        # A dot product's error grows with the query. So does a minimum's, once the query is negative.
        is_bounded = self._formula.link == EXP or (self._formula.metric == MINIMUM and X.min() >= 0)
        return (is_bounded and self._float32) or self

    @cached_property
    def _float32(self) -> "Expansion | None":
        if not len(self._sources):
            return None
        exact = FeatureGram(Team(1), self._formula, self._rows)
        if (gram := exact.in_float32(for_queries=True)) is exact:
            return None
        single = Expansion(self._formula, gram.rows, self._weights, gram.adopt)
        single.bounds = self._weights.total_sizes(gram.rounding)
        return single

    def _queries(self, X: Matrix) -> Features:
        if isinstance(X, np.ndarray) == self._is_sparse:
            X = sparse.csr_matrix(X) if self._is_sparse else dense(X)
        return self._adopt(X)

    @cached_property
    def by_output(self) -> SparseRows:
        return sparse_rows(self._weights.by_output())

    @cached_property
    def _by_column(self) -> SparseRows:
        assert isinstance(self._rows, SparseRows)
        return self._rows.transposed()

    @cached_property
    def _vector_panels(self) -> Panels:
        panels = make_panels(self._rows, max(1, len(self._sources)))
        products.pack_all(self._rows, self._sources, panels)
        return panels


class LinearExpansion:
    """The linear kernel's sums, from one weight vector for each output: `weights` is outputs × columns."""

    def __init__(self, weights: Matrix) -> None:
        outputs, columns = weights.shape
        self._compute: Callable[[Matrix], np.ndarray]
        if outputs <= 3:
            self._vectors = plain(dense(weights), np.float64)
            self._compute, self.cost = self._project, outputs * min(columns, 1000) / 4
        elif not isinstance(weights, np.ndarray):
            self._by_column, self._outputs = sparse_rows(weights.T.tocsr()), outputs
            self._compute, self.cost = self._scatter, 50.0 * outputs
        else:
            identity = Weights(np.ones(outputs), np.arange(outputs), np.arange(outputs + 1), outputs)
            self._compute = Expansion(Formula(), as_rows(weights), identity)
            self.cost = self._compute.cost

    def __call__(self, X: Matrix) -> np.ndarray:
        return self._compute(X)

    def _project(self, X: Matrix) -> np.ndarray:
        queries, targets = as_rows(X), np.arange(X.shape[0])
        if len(self._vectors) == 1:
            return project(queries, targets, self._vectors[0])[None]
        return np.array([project(queries, targets, vector) for vector in self._vectors])

    def _scatter(self, X: Matrix) -> np.ndarray:
        out = np.zeros((X.shape[0], self._outputs))
        add_sparse_product(
            sparse_rows(sparse.csr_matrix(X) if isinstance(X, np.ndarray) else X), self._by_column, out
        )
        return np.ascontiguousarray(out.T)
