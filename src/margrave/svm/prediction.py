"""A fitted machine's outputs and labels for queries, in pieces and on threads."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from margrave.kernels.costs import WHOLE_PANELS, WORTH_SPLITTING, split_work
from margrave.kernels.expansion import Expansion, LinearExpansion
from margrave.kernels.functions import Kernel
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.kernels.products import Weights
from margrave.kernels.rows import SparseRows, all_finite, dense, plain, sparse_rows
from margrave.kernels.tiles import SOURCES_AT_ONCE
from margrave.kernels.weighing import weigh
from margrave.runtime.aliases import Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team, spans
from margrave.svm.guessing import Guesser
from margrave.svm.kernel_choice import KernelFunction, call_kernel, row_count, take_rows
from margrave.svm.pairs import class_pairs, knock_out, output_table, unbeaten

# Numbers that one piece of a prediction may hold, so that memory does not grow with the queries.
_PIECE = 2**20
# On a model of this many nanoseconds a query, a single query waits on memory, and float32 halves that.
_LARGE_MODEL = 4e3
_WORTH_FLOAT32 = 3e5  # Nanoseconds of work from which float32 repays a second pass.
_WORTH_GUESSING = 2e6  # Nanoseconds of work from which a `Guesser` may repay building it.
_GUESSED_AT_ONCE = 2**17
_FEW_QUERIES = 2 * SOURCES_AT_ONCE


class Predictor:
    """What a `Machine` derives from its arrays in order to predict. Queries come already checked."""

    def __init__(
        self,
        kernel: Kernel | KernelFunction | None,
        vectors: Matrix,
        support: np.ndarray,
        weights: "Weights | Matrix",
        intercepts: np.ndarray,
        counts: np.ndarray,
    ) -> None:
        """`weights` are the vectors' `Weights` or, for a linear kernel, an outputs × columns matrix."""
        self._kernel, self._vectors, self._support, self._weights = kernel, vectors, support, weights
        self._intercepts, self._counts = plain(intercepts, np.float64), counts
        self._guessers: dict[Expansion, Guesser] = {}
        self._is_linear, self._columns = not isinstance(weights, Weights), None
        self._expansion: Expansion | LinearExpansion | None = None
        if not isinstance(weights, Weights):
            self._columns = used_columns(weights)
            self._expansion = LinearExpansion(narrowed(weights, self._columns))
        elif isinstance(kernel, Kernel):
            self._columns = used_columns(vectors)
            self._expansion = Expansion.of(kernel, narrowed(vectors, self._columns), weights)

    def evaluate(
        self, X: Matrix, finish: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
    ) -> np.ndarray:
        """Apply `finish` to the outputs × queries array of each piece of X, and join the results."""
        count, expansion, cost = row_count(X), self._expansion, 2.0 * len(self._intercepts)

        def compute(piece: Matrix) -> np.ndarray:
            return finish(self._outputs(piece))

        if count == 1:
            return compute(X)
        if callable(self._kernel):  # The time goes into the user's code.
            pieces = spans(count, _PIECE // max(len(self._intercepts), len(self._support)) + 1)
            return np.concatenate([compute(take_rows(X, span)) for span in pieces])
        if isinstance(expansion, Expansion) and (by_values := expansion.values_cost(count)):
            held = max(expansion.stride, len(self._intercepts))
            return self._in_pieces(X, compute, n_jobs, cost + by_values, held, _FEW_QUERIES)
        cost += expansion.cost if expansion else X.shape[1] / 2
        return self._in_pieces(X, compute, n_jobs, cost, len(self._intercepts), WHOLE_PANELS)

    def classify(
        self, X: Matrix, winners: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
    ) -> np.ndarray:
        """Like `evaluate`, where `winners` picks any class that wins all of its pairs."""
        if len(self._counts) < 2:  # An imported model may have one class.
            return self.evaluate(X, winners, n_jobs)
        return self._labels(X, winners, n_jobs)

    def is_positive(self, X: Matrix, n_jobs: int | None) -> np.ndarray:
        """1 where a lone output is above 0, and 0 elsewhere."""
        return self._labels(X, lambda values: (values[0] > 0).view(np.int8), n_jobs)

    def _labels(
        self, X: Matrix, winners: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
    ) -> np.ndarray:
        """Take each label from the cheapest method that can prove it.

        float32 is twice as fast, and serves for the queries where a class wins by more than any rounding.
        """
        exact = self._expansion
        if not isinstance(exact, Expansion):
            return self.evaluate(X, winners, n_jobs)
        count, classes, intercepts = X.shape[0], len(self._table), self._intercepts
        is_long = exact.cost > _LARGE_MODEL or count * exact.cost > _WORTH_FLOAT32
        fast = exact.in_float32(X) if is_long else exact

        def by_knock_out(piece: Matrix) -> np.ndarray:
            values = fast.kernel_values(self._narrowed(piece))
            return knock_out(values, fast.by_output, intercepts, fast.bounds, self._table)

        def by_all_pairs(piece: Matrix) -> np.ndarray:
            sums = fast.sums(self._narrowed(piece))
            return unbeaten(sums, intercepts, fast.bounds, *class_pairs(classes), classes)

        def in_full(rows: Matrix) -> np.ndarray:
            if cost := fast.values_cost(rows.shape[0], 3 / classes):
                return self._in_pieces(rows, by_knock_out, n_jobs, cost, fast.stride, _FEW_QUERIES)
            if fast is exact:
                return self.evaluate(rows, winners, n_jobs)
            cost = fast.cost + 2 * len(intercepts)
            return self._in_pieces(rows, by_all_pairs, n_jobs, cost, len(intercepts), WHOLE_PANELS)

        guessed = (
            self._guessed(X, fast, n_jobs) if count * fast.cost > _WORTH_GUESSING and classes > 3 else None
        )
        codes = in_full(X) if guessed is None else self._completed(X, guessed, in_full)
        return self._completed(X, codes, lambda rows: self.evaluate(rows, winners, n_jobs))

    def _guessed(self, X: Matrix, expansion: Expansion, n_jobs: int | None) -> np.ndarray | None:
        """The labels that a `Guesser` can prove, or None if it would save no time."""
        if expansion not in self._guessers:
            vectors = self._narrowed(self._vectors)
            self._guessers[expansion] = Guesser(expansion, vectors, self._counts, self._intercepts)
        guesser, count, classes = self._guessers[expansion], X.shape[0], len(self._counts)
        cost = expansion.values_cost(count, 3 / classes) or expansion.cost
        if not guesser.saves_time(min(count, _GUESSED_AT_ONCE), cost):
            return None
        most = _PIECE // max(classes, self._width(X))
        with Team(n_jobs) as team:
            parts = spans(count, _GUESSED_AT_ONCE)
            return np.concatenate(
                [guesser.winners(X[span], team, cost, most, self._narrowed) for span in parts]
            )

    def _completed(self, X: Matrix, codes: np.ndarray, label: Callable[[Matrix], np.ndarray]) -> np.ndarray:
        """Replace each code of -1 by the row's `label`."""
        if len(doubtful := (codes < 0).nonzero()[0]):
            for span in spans(len(doubtful), 8 * _PIECE // self._width(X) + 1):
                codes[doubtful[span]] = label(X[doubtful[span]])
        return codes

    def _in_pieces(
        self,
        X: Matrix,
        function: Callable[[Matrix], np.ndarray],
        n_jobs: int | None,
        cost: float,
        held: int,
        unit: int,
    ) -> np.ndarray:
        """Apply `function` to pieces of X, whose lengths are multiples of `unit`, and join the results.

        For each query, the function takes `cost` nanoseconds and holds `held` numbers in memory.
        """
        count = X.shape[0]
        if count == 1:
            return function(X)
        most = _PIECE // max(held, self._width(X))
        if count <= most and count * cost < WORTH_SPLITTING:
            return function(X)
        with Team(n_jobs) as team:
            pieces = split_work(team, count, cost, most, unit)
            return np.concatenate(team.map(lambda span: function(X[span]), pieces))

    def _width(self, X: Matrix) -> int:
        """The numbers in a copy of one query."""
        if isinstance(X, np.ndarray) or not sparse.issparse(self._vectors):
            return int(X.shape[1])
        return int(X.nnz // X.shape[0] + 1)

    def _outputs(self, X: Matrix) -> np.ndarray:
        if self._expansion:
            values = self._expansion(self._narrowed(X))
        elif not len(self._support):
            values = np.zeros((len(self._intercepts), row_count(X)))
        else:
            given = (
                call_kernel(kernel, X, self._vectors, len(self._support))
                if callable(kernel := self._kernel)
                else dense(X)
            )
            values = weigh(self._by_given_column, plain(given, given.dtype))
        values += self._intercepts[:, None]
        if not all_finite(plain(values.ravel())):
            raise InputError(
                "The kernel has no finite value for some row of X: its numbers are too large, or a "
                "fractional degree met a negative product. Scale X as the training data were scaled."
            )
        return values

    @cached_property
    def _by_given_column(self) -> SparseRows:
        """`by_output`, over the columns of a precomputed kernel or of a callable one's result."""
        assert isinstance(self._weights, Weights)
        rows = sparse_rows(self._weights.by_output())
        return rows if self._kernel else rows._replace(indices=self._support[rows.indices].astype(np.int32))

    @cached_property
    def _table(self) -> np.ndarray:
        return output_table(max(2, len(self._counts)))

    def _narrowed(self, X: Matrix) -> Matrix:
        return narrowed(X, self._columns, keep_others=not self._is_linear)  # They add to a distance.
