"""The design matrix X, with a last column for the intercept, as the products that the solvers need.

Work is divided by the size of the data and summed in order, so the number of threads never changes a result.
"""

import math
from collections.abc import Callable
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from margrave.cluster import Rows
from margrave.inputs.sparse import has_duplicates
from margrave.kernels.linear import project
from margrave.kernels.rows import SparseRows, as_rows, plain, squared_lengths, values_of
from margrave.linear import loops
from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import Team, spans

_TASK_ENTRIES = 200_000  # A pass over fewer stored values does not repay handing it to a thread.
_MOST_TASKS = 16
_PIECE_ENTRIES = 2**18  # Dense rows go to BLAS in pieces of about this size, which stay in the cache.
_PARTIAL_SUMS = 2**23  # The most numbers that the tasks' partial sums may hold together.


class WeightedRows(Protocol):
    """Some rows of X, each with a factor d. Their Gram matrix is XᵀDX."""

    count: int

    def total(self) -> np.ndarray:
        """Return Xᵀd."""

    def gram_product(self, vector: np.ndarray) -> np.ndarray: ...

    def gram_diagonal(self) -> np.ndarray: ...

    def gram_border(self, heavy: np.ndarray) -> np.ndarray:
        """Return what `loops.gram_border` does for these columns, of which the last is the intercept's."""

    def gram(self, columns: np.ndarray | None = None) -> np.ndarray:
        """Return the Gram matrix, or its block for these ascending columns and the intercept."""


class Design(Protocol):
    constant: float  # The value of the last column: 1, or 0 for a model without an intercept.
    count: int  # Of rows.
    size: int  # Of the weights: the columns and the intercept.
    row_entries: float  # The mean number of stored values in a row, the intercept's included.
    is_sparse: bool

    @property
    def X(self) -> Rows: ...

    def outputs(self, weights: np.ndarray) -> np.ndarray:
        """Return Xw."""

    def weighted(self, factors: np.ndarray) -> WeightedRows:
        """Return the rows whose factor is not 0."""


def without_repeats(X: Matrix) -> Matrix:
    """Add up the entries that a sparse row has for one column. Text is usually unsorted, and may stay so."""
    if isinstance(X, np.ndarray) or X.has_canonical_format:
        return X
    if has_duplicates(plain(X.indices), plain(X.indptr), X.shape[1]):
        X = X.copy()
        X.sum_duplicates()
    return X


class LocalDesign:
    """Rows in this process. They are not copied, unless they are dense and not in C order."""

    def __init__(self, X: Matrix, has_intercept: bool, team: Team) -> None:
        self.X, self.constant, self.team = X, float(has_intercept), team
        with np.errstate(over="ignore"):
            self.rows = as_rows(X, X.dtype)
        self.count, self.size, self.is_sparse = X.shape[0], X.shape[1] + 1, isinstance(self.rows, SparseRows)
        self.row_entries = values_of(self.rows).size / self.count + 1

    @cached_property
    def squares(self) -> np.ndarray:
        """Each row's squared length, without the intercept."""
        return squared_lengths(self.rows).astype(np.float64, copy=False)

    @cached_property
    def columns(self) -> SparseRows:
        """A copy of sparse rows, by column."""
        assert isinstance(self.rows, SparseRows)
        return self.rows.transposed()

    def outputs(self, weights: np.ndarray) -> np.ndarray:
        out = np.empty(self.count)
        self.team.map(
            lambda span: loops.outputs(self.rows, self.constant, span.start, weights, out[span]),
            self.tasks(self.count, self.row_entries, 1),
        )
        return out

    def outputs_of(self, which: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return Xw for a few rows."""
        return project(self.rows, which, weights[:-1]) + self.constant * weights[-1]

    def weighted(self, factors: np.ndarray) -> "LocalRows":
        which = np.flatnonzero(factors != 0)
        return LocalRows(self, which, factors[which])

    def tasks(self, count: int, row_cost: float, result_size: int) -> list[slice]:
        """Divide `count` rows into tasks, whose number is a power of two, for threads to share evenly."""
        worthwhile = count * row_cost / max(_TASK_ENTRIES, 8 * result_size)
        number = int(max(1, min(worthwhile, _MOST_TASKS, max(2, _PARTIAL_SUMS / result_size))))
        return spans(count, -(-count // 2 ** (number.bit_length() - 1))) if count else [slice(0, 0)]


class LocalRows:
    def __init__(self, design: LocalDesign, which: np.ndarray, factors: np.ndarray) -> None:
        self._design, self._which, self._factors, self.count = design, which, factors, len(which)

    def total(self) -> np.ndarray:
        return self._sum(loops.combine)

    def gram_product(self, vector: np.ndarray) -> np.ndarray:
        return self._sum(loops.gram_product, vector)

    def gram_diagonal(self) -> np.ndarray:
        return self._sum(loops.gram_diagonal)

    def gram_border(self, heavy: np.ndarray) -> np.ndarray:
        return self._sum(loops.gram_border, self._places(heavy), shape=(self._design.size, len(heavy) + 1))

    def gram(self, columns: np.ndarray | None = None) -> np.ndarray:
        design = self._design
        chosen = np.arange(design.size) if columns is None else np.append(columns, design.size - 1)
        shape = len(chosen), len(chosen)
        if not design.is_sparse:
            return self._sum(self._add_dense_gram, None if columns is None else chosen, shape=shape)
        half = self._sum(loops.half_gram, self._places(chosen), shape=shape)
        return half + half.T

    def _places(self, columns: np.ndarray) -> np.ndarray:
        places = np.full(self._design.size, -1, np.int32)
        places[columns] = np.arange(len(columns))
        return places

    def _sum(self, loop: Callable[..., None], *arguments: object, shape: tuple[int, ...] = ()) -> np.ndarray:
        """Add up what a loop gives for each task: a matrix of this shape, or else a vector."""
        design = self._design
        row_cost = design.row_entries * (1 + min(shape[1], design.row_entries) / 4 if shape else 1)
        shape = shape or (design.size,)

        def run(span: slice) -> np.ndarray:
            out = np.zeros(shape)
            loop(design.rows, design.constant, self._which[span], self._factors[span], *arguments, out)
            return out

        tasks = design.tasks(self.count, row_cost, math.prod(shape))
        return reduce(np.ndarray.__iadd__, design.team.map(run, tasks))

    def _add_dense_gram(
        self,
        rows: np.ndarray,
        constant: float,
        which: np.ndarray,
        factors: np.ndarray,
        columns: np.ndarray | None,
        out: np.ndarray,
    ) -> None:
        """BLAS forms AᵀA in half the time of another product, so each sign of factor is taken on its own."""
        size = self._design.size
        step = max(_PIECE_ENTRIES // size, len(out) ** 2 // size, 1)
        buffer = np.empty((min(step, len(which)), size))
        for is_chosen, accumulate in (factors > 0, np.add), (factors < 0, np.subtract):
            chosen, roots = which[is_chosen], np.sqrt(np.abs(factors[is_chosen]))
            for span in spans(len(chosen), step):
                self._design.team.check()
                piece = buffer[: span.stop - span.start]
                loops.scaled_rows(rows, constant, chosen[span], roots[span], piece)
                piece = piece if columns is None else piece.take(columns, axis=1)
                accumulate(out, piece.T @ piece, out=out)
