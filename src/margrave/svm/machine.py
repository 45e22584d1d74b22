"""The one fitted form. Training, every importer and every exporter meet here."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from margrave.kernels.expansion import Expansion, LinearExpansion
from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.gram import WHOLE_PANELS, WORTH_SPLITTING, split_work
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.kernels.products import Weights, one_output
from margrave.kernels.rows import SparseRows, all_finite, as_rows, dense, plain, sparse_rows
from margrave.kernels.tiles import SOURCES_AT_ONCE
from margrave.kernels.weighing import weigh
from margrave.runtime.threads import Team, spans
from margrave.svm.kernel_choice import call_kernel, row_count, take_rows
from margrave.svm.voting import knock_out, unbeaten

# Each pair has its own problem and each support vector a coefficient for each other class, so time and
# memory grow with the square of this. More labels than this are nearly always an identifier or a number.
MAX_CLASSES = 2000
# Numbers that one piece of a prediction may hold, so that memory does not grow with the queries.
_PIECE = 2**20
_LARGE_MODEL = 4e3  # Nanoseconds a query. One query alone then waits on memory, and float32 halves that.
_WORTH_COARSE = 3e5  # Nanoseconds of work that repay a second pass.
_FEW_QUERIES = 2 * SOURCES_AT_ONCE


@lru_cache(8)
def class_pairs(classes: int) -> tuple[np.ndarray, np.ndarray]:
    """For each output, the class that a positive value favours and the class that a negative one does.

    The order is (0, 1), (0, 2), …, (1, 2), …, but with two classes scikit-learn's sign is the reverse.
    """
    first, second = map(np.ascontiguousarray, np.triu_indices(classes, 1))
    return (second, first) if classes == 2 else (first, second)


def output_table(classes: int) -> np.ndarray:
    """Entry (i, j) is the output that sets class i against class j. The diagonal means nothing."""
    favoured, other = class_pairs(classes)
    table = np.zeros((classes, classes), np.intp)
    table[favoured, other] = table[other, favoured] = np.arange(len(other))
    return table


@dataclass
class Machine:
    """Output p is Σₖ coefficient(k, p)·K(vectors[k], x) + intercepts[p], with scikit-learn's signs.

    A classifier has an output for each of its `class_pairs`. Its vectors are grouped by class, `counts` to
    each, and a vector of class i keeps its coefficient against class j in row j - (j > i) of
    `coefficients`. The other models have one count, one row and one output.
    """

    kernel: Kernel | Callable[..., Any] | None  # None: precomputed, and `support` picks the columns.
    vectors: Any  # A float64 array or CSR matrix; for a callable, whatever it takes.
    support: np.ndarray  # The vectors' rows in the training data.
    counts: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    weights: Any = None  # For the linear kernel: outputs × columns, which prediction uses instead.

    def evaluate(self, X: Any, finish: Callable[[np.ndarray], np.ndarray], n_jobs: int | None) -> np.ndarray:
        """Apply `finish` to the outputs × queries array of each piece of X, and join the results."""
        count, expansion, cost = row_count(X), self._expansion, 2.0 * len(self.intercepts)

        def compute(piece: Any) -> np.ndarray:
            return finish(self._outputs(piece))

        if count == 1:
            return compute(X)
        if callable(self.kernel):  # The time goes into the user's code.
            pieces = spans(count, _PIECE // max(len(self.intercepts), len(self.support)) + 1)
            return np.concatenate([compute(take_rows(X, span)) for span in pieces])
        if isinstance(expansion, Expansion) and (by_values := expansion.values_cost(count)):
            held = max(expansion.stride, len(self.intercepts))
            return self._in_pieces(X, compute, n_jobs, cost + by_values, held, _FEW_QUERIES)
        cost += expansion.cost if expansion else X.shape[1] / 2
        return self._in_pieces(X, compute, n_jobs, cost, len(self.intercepts), WHOLE_PANELS)

    def classify(self, X: Any, winners: Callable[[np.ndarray], np.ndarray], n_jobs: int | None) -> np.ndarray:
        """`evaluate`, for a rule by which a class that wins all of its pairs is the winner.

        float32 finds that class, at twice the speed, for the queries where it wins by more than any rounding.
        """
        exact = self._expansion
        if not isinstance(exact, Expansion):
            return self.evaluate(X, winners, n_jobs)
        count, classes, intercepts = X.shape[0], len(self.counts), plain(self.intercepts, np.float64)
        is_long = exact.cost > _LARGE_MODEL or count * exact.cost > _WORTH_COARSE
        quick = exact.coarse(X) if is_long else exact

        def by_knock_out(piece: Any) -> np.ndarray:
            values = quick.kernel_values(self._narrowed(piece))
            return knock_out(values, quick.by_output, intercepts, quick.bounds, self._table)

        def by_all_pairs(piece: Any) -> np.ndarray:
            sums = quick.sums(self._narrowed(piece))
            return unbeaten(sums, intercepts, quick.bounds, *class_pairs(classes), classes)

        if cost := quick.values_cost(count, 3 / classes):
            codes = self._in_pieces(X, by_knock_out, n_jobs, cost, quick.stride, _FEW_QUERIES)
        elif quick is not exact:
            cost = quick.cost + 2 * len(intercepts)
            codes = self._in_pieces(X, by_all_pairs, n_jobs, cost, len(intercepts), WHOLE_PANELS)
        else:
            return self.evaluate(X, winners, n_jobs)
        if len(doubtful := (codes < 0).nonzero()[0]):
            for span in spans(len(doubtful), 8 * _PIECE // self._width(X) + 1):
                codes[doubtful[span]] = self.evaluate(X[doubtful[span]], winners, n_jobs)
        return codes

    def _in_pieces(
        self,
        X: Any,
        function: Callable[[Any], np.ndarray],
        n_jobs: int | None,
        cost: float,
        held: int,
        unit: int,
    ) -> np.ndarray:
        """A query costs `function` so many nanoseconds and numbers `held`. Pieces are of whole units."""
        count = X.shape[0]
        if count == 1 or (
            count <= (most := _PIECE // max(held, self._width(X))) and count * cost < WORTH_SPLITTING
        ):
            return function(X)
        with Team(n_jobs) as team:
            pieces = split_work(team, count, cost, most, unit)
            return np.concatenate(team.map(lambda span: function(X[span]), pieces))

    def _width(self, X: Any) -> int:
        """The numbers in a copy of one query."""
        stays_sparse = sparse.issparse(X) and sparse.issparse(self.vectors)
        return int(X.nnz // X.shape[0] + 1 if stays_sparse else X.shape[1])

    def _outputs(self, X: Any) -> np.ndarray:
        if self._expansion:
            values = self._expansion(self._narrowed(X))
        elif not len(self.support):
            values = np.zeros((len(self.intercepts), row_count(X)))
        else:
            given = call_kernel(self.kernel, X, self.vectors) if callable(self.kernel) else dense(X)
            values = weigh(self._by_given_column, plain(given, given.dtype))
        values += self.intercepts[:, None]
        if not all_finite(values.ravel()):
            raise ValueError(
                "The kernel has no finite value for some row of X: its numbers are too large, or a "
                "fractional degree met a negative product. Scale X as the training data were scaled."
            )
        return values

    def by_output(self) -> sparse.csr_matrix:
        """The coefficients as an outputs × vectors matrix."""
        return self._by_vector.by_output()

    @cached_property
    def _by_given_column(self) -> SparseRows:
        """`by_output`, over the columns of a precomputed kernel or of a callable one's result."""
        rows = sparse_rows(self.by_output())
        return rows if self.kernel else rows._replace(indices=self.support[rows.indices].astype(np.int32))

    @cached_property
    def _table(self) -> np.ndarray:
        return output_table(len(self.counts))

    @cached_property
    def _by_vector(self) -> Weights:
        if len(self.intercepts) == 1:
            return one_output(self.coefficients[0].copy())
        # Row j - (j > i) of a vector of class i belongs to the output for classes i and j.
        classes = len(self.counts)
        output_of = output_table(classes)[~np.eye(classes, dtype=bool)].reshape(classes, classes - 1)
        values = self.coefficients.T.ravel()
        used = np.flatnonzero(values != 0)
        starts = used.searchsorted(np.arange(0, len(values) + 1, classes - 1))
        return Weights(
            values[used], output_of.repeat(self.counts, axis=0).take(used), starts, len(self.intercepts)
        )

    @cached_property
    def _columns(self) -> np.ndarray | None:
        return used_columns(self.vectors if self.weights is None else self.weights)

    def _narrowed(self, X: Any) -> Any:
        return narrowed(X, self._columns, keep_others=self.weights is None)  # They add to a distance.

    @cached_property
    def _expansion(self) -> Expansion | LinearExpansion | None:
        if not isinstance(self.kernel, Kernel):
            return None
        if self.weights is not None:
            return LinearExpansion(narrowed(self.weights, self._columns))
        rows = as_rows(narrowed(self.vectors, self._columns))
        return Expansion(self.kernel.formula(rows), rows, self._by_vector)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def export(self) -> dict[str, Any]:
        kernel = self.kernel._asdict() if isinstance(self.kernel, Kernel) else self.kernel
        return {**self.__getstate__(), "kernel": kernel}

    @classmethod
    def restore(cls, state: dict[str, Any], columns: int) -> "Machine":
        """Rebuild a machine from `export`'s dict for input of this width, unless it is inconsistent."""
        machine = cls(**{**state, "kernel": state["kernel"] and Kernel(**state["kernel"])})
        size, groups, outputs = len(machine.support), len(machine.counts), len(machine.intercepts)
        shapes = {
            "coefficients": (max(groups - 1, 1), size),
            "intercepts": (max(groups * (groups - 1) // 2, 1),),
            "vectors": (0, 0) if machine.kernel is None else (size, columns),
        }
        if isinstance(machine.kernel, Kernel):
            if machine.kernel.name not in KERNELS or not np.isfinite(machine.kernel[1:]).all():
                raise ValueError(f"the kernel is not a known one: {machine.kernel}")
            if not 0 <= machine.kernel.degree < 2**31:
                raise ValueError(f"the kernel's degree is out of range: {machine.kernel.degree}")
        elif size and not 0 <= machine.support.min() <= machine.support.max() < columns:
            raise ValueError("a support vector lies outside the precomputed kernel")
        if machine.weights is not None or getattr(machine.kernel, "name", None) == "linear":
            shapes["weights"] = (outputs, columns)
        for name, shape in shapes.items():
            array = getattr(machine, name)
            if np.shape(array) != shape or array.dtype != np.float64:
                raise ValueError(f"the {name} are not float64 of shape {shape}")
            if not np.isfinite(array.data if sparse.issparse(array) else array).all():
                raise ValueError(f"the {name} are not all finite")
        for indices in machine.support, machine.counts:
            if indices.ndim != 1 or indices.dtype.kind != "i" or (indices < 0).any():
                raise ValueError("the support vectors' numbers are not whole numbers")
        if sum(machine.counts.tolist()) != size:
            raise ValueError("the classes' counts do not add up to the number of support vectors")
        return machine
