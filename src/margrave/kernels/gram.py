"""The kernel matrix of the training rows, as a solver sees it.

A solver asks a `Gram` for two things: the block among a working set, and a product with weights.
Back ends differ behind those two calls only. Rows are named by their number in the training data.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from margrave.kernels import functions, linear, products
from margrave.kernels.costs import PACKING, entry_cost, split_work
from margrave.kernels.functions import Formula, Kernel
from margrave.kernels.rows import (
    Rows,
    SparseRows,
    Table,
    as_rows,
    centred,
    plain,
    single_precision,
    terms_per_row,
    typical_row,
    values_of,
)
from margrave.kernels.tiles import SOURCES_AT_ONCE, make_panels
from margrave.runtime.threads import Team, spans


class Block(NamedTuple):
    """What compiled code needs to compute kernel values among some rows, which are `members` of `rows`."""

    formula: Formula
    rows: Rows
    members: np.ndarray
    rows_at_once: int  # How many rows are worth computing when one is needed. 0: all have been.


class Gram(ABC):
    diagonal: np.ndarray
    rounding: np.ndarray  # For each row, a bound on the error of its kernel values.
    dtype: np.dtype
    cost: float  # Of one kernel value.
    is_coarse = False  # Values have float32 errors, so a solution needs confirming.
    is_worth_caching = False
    centre: np.ndarray | None = None  # What a linear kernel takes off each row.

    def __init__(self, team: Team) -> None:
        self.team = team

    @property
    def is_costly(self) -> bool:
        """Whether computing a value takes well over the time to read it from a table."""
        return self.cost > 2 * TableGram.cost

    def block(self, members: np.ndarray) -> Block:
        """The kernel among these rows. A matrix whose rows are on other machines gives products only."""
        raise NotImplementedError

    @abstractmethod
    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """K(targets, sources) · weights."""

    def write_rows(
        self, sources: np.ndarray, targets: np.ndarray, out: np.ndarray, starts: np.ndarray
    ) -> None:
        """For a cache: out[starts[k] + t] = K(sources[k], targets[t]). Up to 63 more entries may change."""
        raise NotImplementedError

    def focus(self, targets: np.ndarray) -> None:  # noqa: B027
        """Hear that the next calls concern these rows only."""

    def coarse(self) -> "Gram":
        """The same matrix in float32, or this one where that would not help."""
        return self


class FeatureGram(Gram):
    """A named kernel on dense or sparse rows. `origin` is a typical row, if the caller has chosen one."""

    def __init__(
        self, team: Team, formula: Formula, rows: np.ndarray | SparseRows, origin: Any = None
    ) -> None:
        super().__init__(team)
        self.formula, self.rows, self._origin = formula, rows, origin
        self.dtype = values_of(rows).dtype
        self.is_coarse = self.dtype == np.float32
        self.diagonal = functions.diagonal(formula, rows)
        self.rounding = functions.rounding(formula, rows, self.dtype, rounded=self.is_coarse)
        self.cost = entry_cost(formula, rows)
        # Whole rows must be stored and read back, which pays from about 280 terms to a value.
        self.is_worth_caching = self.cost > 0.6 * self.dtype.itemsize
        self._per_thread = threading.local()

    def block(self, members: np.ndarray) -> Block:
        if isinstance(self.rows, SparseRows):
            rows_at_once = 32 * SOURCES_AT_ONCE  # Sparse panels are packed anew for each request.
        else:
            rows_at_once = 1 if self.rows.shape[1] < 32 else SOURCES_AT_ONCE
        return Block(self.formula, self.rows, members, rows_at_once)

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.product_with(self.rows, targets, sources, weights)

    def adopt(self, X: Any) -> np.ndarray | SparseRows:
        """Other rows of the same data, in the form of this matrix's own."""
        return single_precision(as_rows(X), self._origin) if self.is_coarse else as_rows(X)

    def product_with(
        self, rows: np.ndarray | SparseRows, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """`product`, where the sources are among `rows`."""
        column = products.one_output(weights)

        def multiply(span: slice) -> None:
            part = out[span].reshape(1, -1)
            products.multiply(
                self.formula, rows, sources, column, self.rows, targets[span], self._scratch(), part
            )

        out = np.empty(len(targets))
        self.team.map(multiply, split_work(self.team, len(targets), (len(sources) + PACKING) * self.cost))
        return out

    def write_rows(
        self, sources: np.ndarray, targets: np.ndarray, out: np.ndarray, starts: np.ndarray
    ) -> None:
        def write(span: slice) -> None:
            panels = self._scratch().panels
            products.compute_rows(
                self.formula, self.rows, sources, targets[span], panels, out[span.start :], starts
            )

        self.team.map(write, split_work(self.team, len(targets), (len(sources) + PACKING) * self.cost))

    def coarse(self) -> "FeatureGram":
        # float32 spans 1e±38. These limits keep squares and products well inside.
        if not (1e-12 < self.diagonal.max() < 1e12 and 1e-16 < self.formula.gamma < 1e16):
            return self
        origin = np.zeros(self.rows.shape[1] if isinstance(self.rows, np.ndarray) else 0)
        if self.formula.metric == functions.SQUARED and isinstance(self.rows, np.ndarray):
            # Distances ignore an offset, and float32 has no digits to spare for one.
            origin = typical_row(self.rows) if self._origin is None else self._origin
        with np.errstate(over="ignore", invalid="ignore"):
            coarse = FeatureGram(
                self.team, self.formula, single_precision(self.rows, origin, self.team), origin
            )
        return coarse if coarse.rounding.max() < 1e-2 * self.diagonal.max() else self

    def _scratch(self) -> products.Scratch:
        if not hasattr(self._per_thread, "scratch"):
            self._per_thread.scratch = products.make_scratch(make_panels(self.rows))
        return self._per_thread.scratch


class LinearGram(FeatureGram):
    """The linear kernel, whose products go through one weight vector: X·(Xᵀβ).

    It is the kernel of the rows less `centre`. That changes a solution with Σβ = 0 in its offset only, and
    keeps large offsets from swamping the differences between rows.
    """

    centre: np.ndarray

    def __init__(self, team: Team, X: Any, centre: np.ndarray) -> None:
        self.X, self.centre = centred(X, centre), centre
        super().__init__(team, Formula(), as_rows(self.X))
        self.is_worth_caching = False

    def adopt(self, X: Any) -> np.ndarray | SparseRows:
        return as_rows(centred(X, self.centre))

    def combine(self, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σₖ weights[k] · X[sources[k]], of the centred rows."""
        return linear.combine(self.rows, sources, weights)

    def product_with(
        self, rows: np.ndarray | SparseRows, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        vector = linear.combine(rows, sources, weights)
        tasks = split_work(self.team, len(targets), terms_per_row(self.rows) / 2)
        return np.concatenate(
            self.team.map(lambda span: linear.project(self.rows, targets[span], vector), tasks)
        )


def feature_gram(team: Team, kernel: Kernel, X: Any, *, zero_sum: bool, origin: Any = None) -> FeatureGram:
    """The Gram matrix of a named kernel. `zero_sum` promises that the coefficients add up to zero."""
    if kernel.name != "linear":
        rows = as_rows(X)
        return FeatureGram(team, kernel.formula(rows), rows, origin)
    if not zero_sum:
        return LinearGram(team, X, np.zeros(X.shape[1]))
    return LinearGram(team, X, typical_row(X) if origin is None else origin)


def table_product(
    team: Team, table: Table, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    tasks = split_work(team, len(targets), len(sources) / 2)
    return np.concatenate(
        team.map(lambda at: products.multiply_table(table, sources, weights, targets[at]), tasks)
    )


class TableGram(Gram):
    """A square matrix of kernel values in memory. With `subset`, row i is the matrix's row subset[i]."""

    cost = 0.5

    def __init__(self, team: Team, matrix: np.ndarray, subset: np.ndarray | None = None) -> None:
        super().__init__(team)
        self.matrix, self.dtype = plain(matrix, matrix.dtype), matrix.dtype
        self._table = Table(self.matrix.ravel(), np.arange(len(matrix)) * matrix.shape[1])
        self._subset = np.arange(len(matrix)) if subset is None else subset
        self.diagonal = matrix.diagonal()[self._subset].astype(np.float64)
        self.rounding = given_rounding(self.diagonal)

    def block(self, members: np.ndarray) -> Block:
        return Block(Formula(), self._table, self._subset[members], 1)

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return table_product(self.team, self._table, self._subset[targets], self._subset[sources], weights)


def given_rounding(diagonal: np.ndarray) -> np.ndarray:
    """Values that the user gives are exact by definition, which leaves the rounding of their products."""
    size = np.sqrt(np.abs(diagonal))
    return np.finfo(np.float64).eps * size * size.max()


class CallableGram(Gram):
    """A kernel matrix too large to hold, whose pieces `evaluate(rows, columns)` computes in Python."""

    cost = 10.0
    dtype = np.dtype(np.float64)
    is_worth_caching = True
    PIECE = 2**21  # Values in one call: 16 MB.

    def __init__(
        self, team: Team, evaluate: Callable[[np.ndarray, np.ndarray], np.ndarray], size: int
    ) -> None:
        super().__init__(team)
        self._evaluate = evaluate
        self._lock = threading.Lock()  # Users' functions need not be thread-safe.
        pieces = np.array_split(np.arange(size), size // 128 + 1)
        self.diagonal = np.concatenate([self._piece(rows, rows).diagonal() for rows in pieces])
        self.rounding = given_rounding(self.diagonal)

    def block(self, members: np.ndarray) -> Block:
        return TableGram(self.team, self._piece(members, members)).block(np.arange(len(members)))

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        out = np.zeros(len(targets))
        for span in spans(len(sources), self.PIECE // len(targets) + 1):
            out += np.einsum("k,kt->t", weights[span], self._piece(sources[span], targets))
        return out

    def write_rows(
        self, sources: np.ndarray, targets: np.ndarray, out: np.ndarray, starts: np.ndarray
    ) -> None:
        for span in spans(len(sources), self.PIECE // len(targets) + 1):
            for start, row in zip(starts[span], self._piece(sources[span], targets), strict=True):
                out[start : start + len(row)] = row

    def _piece(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        self.team.check()
        with self._lock:
            return self._evaluate(rows, columns)
