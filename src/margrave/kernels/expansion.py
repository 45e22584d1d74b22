"""Weighted sums of kernel values against fixed vectors, f(x) = Σₖ weights[k]·K(vectors[k], x).

There are two routes. In `sums` the queries fill a vector's lanes, and applying the weights is nearly free. In
`kernel_values` the fixed vectors do, which suits few queries, wide ones, and callers that want few outputs.
In float64, both give the same digits.
"""

import threading
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from margrave.kernels import products
from margrave.kernels.costs import PACKING, entry_cost
from margrave.kernels.expanded import expanded_rows, quickest_form
from margrave.kernels.functions import DOT, EXP, EXPANDED, MINIMUM, Formula, Kernel, link_in_place
from margrave.kernels.gram import FeatureGram
from margrave.kernels.linear import project
from margrave.kernels.products import Weights
from margrave.kernels.rounding import float64_errors
from margrave.kernels.rows import (
    ExpandedRows,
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
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.simd import lane_count, panel_lanes, whole_panels
from margrave.runtime.threads import Team

# Nanoseconds to apply one weight to one query, by each route.
_WEIGHT_IN_SUMS, _WEIGHT_ALONE = 0.05, 0.6
_UNSEEN_ERROR = 1e-7  # In an output. It is far under any usual `tol`.
_SPARSE_BY_COLUMN = 6  # A sparse kernel value costs about this many times more in `kernel_values`.


class Expansion:
    """Queries may be an array or a CSR matrix, whichever the vectors are. `adopt` gives them that form."""

    def __init__(
        self,
        formula: Formula,
        vectors: Features,
        weights: Weights,
        adopt: Callable[[Matrix], Features] = as_rows,
    ) -> None:
        self.formula, self.rows, self.weights, self._adopt = formula, vectors, weights, adopt
        self._is_sparse, self._dtype = isinstance(vectors, SparseRows), values_of(vectors).dtype
        self._sources = np.arange(count_of(vectors))
        self._per_thread = threading.local()
        self.stride = whole_panels(len(self._sources), self._dtype)
        self.bounds = np.zeros(weights.width)  # On each output's error, beyond float64's.
        self._entry_cost = each = entry_cost(formula, vectors)
        self.cost: float = self.cost_of(len(self._sources), len(weights.values))
        self.lanes = lane_count(self._dtype)  # `sums` takes as long for this many queries as for one.
        if not isinstance(vectors, np.ndarray) and len(vectors.indptr):
            self.lanes = panel_lanes(self._dtype)
        if self._is_sparse:
            each *= _SPARSE_BY_COLUMN if formula.metric in (DOT, EXPANDED) else np.inf
        elif isinstance(vectors, ExpandedRows):  # Queries come with no list of their non-zero values.
            each = entry_cost(Formula(), vectors.values)
        self._values_cost = (self.stride or 1) * each
        self._weighing_cost = len(weights.values) * _WEIGHT_ALONE + weights.width

    @classmethod
    def of(cls, kernel: Kernel, vectors: Matrix, weights: Weights) -> "Expansion":
        """With the vectors in their quickest form, unless huge weights would make its rounding show."""
        formula, rows, centre = quickest_form(kernel, vectors, Team(1))
        if centre is None:
            return cls(formula, rows, weights)
        if weights.total_sizes(float64_errors(formula, rows)).max() < _UNSEEN_ERROR:
            return cls(formula, rows, weights, partial(expanded_rows, centre=centre))
        return cls(kernel.formula(rows := as_rows(vectors)), rows, weights)

    def cost_of(self, vectors: ArrayLike, weights: ArrayLike) -> ArrayLike:
        """Nanoseconds a query for sums over these numbers of vectors and weights."""
        return (vectors + PACKING) * self._entry_cost + weights * _WEIGHT_IN_SUMS

    def values_cost(self, count: int, share: float = 1.0) -> float:
        """Nanoseconds a query for `kernel_values` and this share of the outputs; 0 if `sums` is quicker."""
        cost = self._values_cost + share * self._weighing_cost
        return cost if count * cost < (count + -count % self.lanes) * self.cost else 0.0

    def __call__(self, X: Matrix) -> np.ndarray:
        """Return outputs × queries."""
        if self.values_cost(X.shape[0]):
            return weigh(self.by_output, self.kernel_values(X))
        return self.sums(X)

    def sums(self, X: Matrix) -> np.ndarray:
        """Outputs × queries."""
        queries, out = self.queries(X), np.empty((self.weights.width, X.shape[0]))
        scratch = getattr(self._per_thread, "scratch", None)
        if scratch is None or self._is_sparse:  # A sparse panel's size depends on the queries.
            scratch = products.make_scratch(make_panels(queries), self.weights.width)
            self._per_thread.scratch = None if self._is_sparse else scratch
        targets = np.arange(X.shape[0])
        products.multiply(
            self.formula, self.rows, self._sources, self.weights, queries, targets, scratch, out
        )
        return out

    def kernel_values(self, X: Matrix) -> np.ndarray:
        """Queries × vectors, and padding up to `stride`."""
        queries, count, vectors = self.queries(X), X.shape[0], self.rows
        if not (isinstance(vectors, SparseRows) and isinstance(queries, SparseRows)):
            out, panels = np.empty(count * self.stride, self._dtype), self._vector_panels
            order = np.arange(count)
            products.compute_rows(
                self.formula, queries, order, self._sources, panels, out, order * self.stride
            )
            return out.reshape(count, self.stride)
        out = np.zeros((count, self.stride), self._dtype)
        add_sparse_product(queries, self._by_column, out)
        if self.formula.metric == EXPANDED:
            with np.errstate(all="ignore"):
                metrics = out[:, : len(self._sources)]
                np.maximum(queries.squares[:, None] + vectors.squares - 2 * metrics, 0, out=metrics)
        link_in_place(self.formula, out.ravel())
        return out

    def in_float32(self, X: Matrix) -> "Expansion":
        """The same sums from float32 tiles if their error on these queries has `bounds`, or else self."""
        # A dot product's error grows with the query. So does a minimum's, once the query is negative.
        is_bounded = self.formula.link == EXP or (self.formula.metric == MINIMUM and X.min() >= 0)
        return (is_bounded and self._float32) or self

    @cached_property
    def _float32(self) -> "Expansion | None":
        if not len(self._sources):
            return None
        exact = FeatureGram(Team(1), self.formula, self.rows)
        if (gram := exact.in_float32(for_queries=True)) is exact:
            return None
        single = Expansion(self.formula, gram.rows, self.weights, lambda X: gram.rounded(self._adopt(X)))
        single.bounds = self.weights.total_sizes(gram.rounding)
        return single

    def queries(self, X: Matrix) -> Features:
        """X in the form of the vectors."""
        if isinstance(X, np.ndarray) == self._is_sparse:
            X = sparse.csr_matrix(X) if self._is_sparse else dense(X)
        return self._adopt(X)

    @cached_property
    def by_output(self) -> SparseRows:
        return sparse_rows(self.weights.by_output())

    @cached_property
    def _by_column(self) -> SparseRows:
        assert isinstance(self.rows, SparseRows)
        return self.rows.transposed()

    @cached_property
    def _vector_panels(self) -> Panels:
        panels = make_panels(self.rows, max(1, len(self._sources)))
        products.pack_all(self.rows, self._sources, panels)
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
            self._compute = expansion = Expansion(Formula(), as_rows(weights), identity)
            self.cost = expansion.cost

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
