"""The kernel matrix of the training rows, as a solver sees it.

The solver mainly asks a `Gram` for the block among a working set, and for a product with weights. The other
methods serve caching and float32. Rows are named by their number in the training data.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from margrave.kernels import functions, linear, products
from margrave.kernels.copies import first_copies
from margrave.kernels.costs import PACKING, entry_cost, split_work
from margrave.kernels.expanded import Form, in_form, quickest_form
from margrave.kernels.functions import Formula, Kernel
from margrave.kernels.rounding import float32_bounds, float64_errors, given_errors
from margrave.kernels.rows import (
    ExpandedRows,
    Features,
    Rows,
    SparseRows,
    StoredValues,
    as_rows,
    centred,
    plain,
    single_precision,
    terms_per_row,
    typical_row,
    values_of,
)
from margrave.kernels.tiles import SOURCES_AT_ONCE, make_panels
from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import Team, spans


class Block(NamedTuple):
    """What compiled code needs to compute kernel values among some rows, which are `members` of `rows`."""

    formula: Formula
    rows: Rows
    members: np.ndarray
    rows_at_once: int  # How many rows are worth computing when one is needed.


class Gram(ABC):
    """A kernel matrix. The solver chooses its methods by these attributes, and never by the class."""

    diagonal: np.ndarray
    rounding: np.ndarray  # For each row, the error of its kernel values. In float32 it is a strict bound.
    dtype: np.dtype
    cost: float  # Nanoseconds for one kernel value.
    is_float32 = False  # The values have float32 errors, so a solution needs confirming.
    is_stored = False  # The whole matrix is in memory.
    is_worth_caching = False  # Reading a row back is much quicker than computing it again.
    has_cheap_blocks = False  # `block` computes nothing, so one block can hold the rows of many problems.
    # A linear kernel is XXᵀ, where X is the training rows less `centre`. Other kernels have neither.
    X: "Matrix | None" = None
    centre: np.ndarray | None = None

    def __init__(self, team: Team) -> None:
        self.team = team

    @property
    def is_linear(self) -> bool:
        return self.X is not None

    @cached_property
    def originals(self) -> np.ndarray | None:
        """For each row, the first that is equal to it. None means that few rows are known to be copies."""
        return None

    @property
    def is_costly(self) -> bool:
        """Whether computing a value takes well over the time to read it from a table."""
        return self.cost > 2 * StoredGram.cost

    def block(self, members: np.ndarray) -> Block:
        """The kernel among these rows. A matrix whose rows are on other machines gives products only."""
        raise NotImplementedError

    @abstractmethod
    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """K(targets, sources) · weights."""

    def write_rows(
        self, sources: np.ndarray, targets: np.ndarray, out: np.ndarray, starts: np.ndarray
    ) -> None:
        """Fill a cache: out[starts[k] + t] = K(sources[k], targets[t]). Up to 63 more entries may change."""
        raise NotImplementedError

    def focus(self, targets: np.ndarray) -> None:  # noqa: B027
        """Take note that the next calls concern only these rows."""

    def in_float32(self) -> "Gram":
        """The same matrix in float32, or this one where that would not help."""
        return self


class FeatureGram(Gram):
    """A named kernel on dense or sparse rows.

    Rows that are only part of the data come with `origin`, a typical row of all of it.
    float32 rows come with `bounds` on their rounding.
    """

    has_cheap_blocks = True

    def __init__(
        self,
        team: Team,
        formula: Formula,
        rows: Features,
        origin: np.ndarray | None = None,
        bounds: np.ndarray | None = None,
    ) -> None:
        super().__init__(team)
        self.formula, self.rows, self._origin = formula, rows, origin
        self.dtype, self.is_float32 = values_of(rows).dtype, bounds is not None
        self.diagonal = functions.diagonal(formula, rows)
        self.rounding = float64_errors(formula, rows) if bounds is None else bounds
        self.cost = entry_cost(formula, rows)
        # Whole rows must be stored and read back, which pays from about 2.4 ns to a float32 value.
        self.is_worth_caching = self.cost > 0.6 * self.dtype.itemsize
        self._per_thread = threading.local()

    @cached_property
    def originals(self) -> np.ndarray | None:
        return first_copies(self.rows)

    def block(self, members: np.ndarray) -> Block:
        if isinstance(self.rows, SparseRows):
            rows_at_once = 32 * SOURCES_AT_ONCE  # Sparse panels are packed anew for each request.
        else:
            # The wider the rows, the more it costs to read the panels again.
            terms = terms_per_row(self.rows)
            rows_at_once = 1 if terms < 32 else SOURCES_AT_ONCE * (1 if terms < 400 else 2)
        return Block(self.formula, self.rows, members, rows_at_once)

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.product_with(self.rows, targets, sources, weights)

    def adopt(self, X: Matrix) -> Features:
        """Other rows of the same data, in the form of this matrix's own."""
        if isinstance(self.rows, ExpandedRows) and self._origin is not None:
            return self.rounded(
                in_form(X, Form.LISTED if len(self.rows.indptr) else Form.EXPANDED, self._origin)
            )
        return self.rounded(as_rows(X))

    def rounded(self, rows: Features) -> Features:
        """Other float64 rows in the precision of this matrix's own."""
        return single_precision(rows, self._origin) if self.is_float32 and self._origin is not None else rows

    def product_with(
        self, rows: Features, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Like `product`, but the sources are numbers in `rows`, which `adopt` returned."""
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

    def in_float32(self, *, for_queries: bool = False) -> "FeatureGram":
        """With `for_queries`, the bounds hold against any row, and not only among these."""
        # float32 spans 1e±38. These limits keep squares and products well inside.
        if not (1e-12 < self.diagonal.max() < 1e12 and 1e-16 < self.formula.gamma < 1e16):
            return self
        origin = np.zeros(self.rows.shape[1] if isinstance(self.rows, np.ndarray) else 0)
        if self.formula.metric == functions.SQUARED and isinstance(self.rows, np.ndarray):
            # Distances ignore an offset, and float32 has no digits to spare for one.
            origin = typical_row(self.rows)
        if self.formula.metric in (functions.SQUARED, functions.EXPANDED) and self._origin is not None:
            origin = self._origin
        with np.errstate(over="ignore", invalid="ignore"):
            rows = single_precision(self.rows, origin, self.team)
            bounds = float32_bounds(self.formula, rows, for_queries=for_queries or self._origin is not None)
        return self if bounds is None else FeatureGram(self.team, self.formula, rows, origin, bounds)

    def _scratch(self) -> products.Scratch:
        own = vars(self._per_thread)
        if "scratch" not in own:
            own["scratch"] = products.make_scratch(make_panels(self.rows))
        return own["scratch"]


class LinearGram(FeatureGram):
    """The linear kernel, whose products go through one weight vector: X·(Xᵀβ).

    It is the kernel of the rows less `centre`. That changes a solution with Σβ = 0 in its offset only, and
    keeps large offsets from swamping the differences between rows.
    """

    X: Matrix
    centre: np.ndarray

    def __init__(self, team: Team, X: Matrix, centre: np.ndarray) -> None:
        self.X, self.centre = centred(X, centre), centre
        super().__init__(team, Formula(), as_rows(self.X))
        self.is_worth_caching = False

    def adopt(self, X: Matrix) -> Features:
        return as_rows(centred(X, self.centre))

    def product_with(
        self, rows: Features, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        vector = linear.combine(rows, sources, weights)
        tasks = split_work(self.team, len(targets), terms_per_row(self.rows) / 2)
        return np.concatenate(
            self.team.map(lambda span: linear.project(self.rows, targets[span], vector), tasks)
        )


def feature_gram(
    team: Team,
    kernel: Kernel,
    X: Matrix,
    *,
    zero_sum: bool,
    origin: np.ndarray | None = None,
    form: Form = Form.PLAIN,
) -> FeatureGram:
    """The Gram matrix of a named kernel. `zero_sum` promises that the coefficients add up to zero.

    If X is only part of the data, `origin` is a typical row of all of it, and `form` suits every part.
    They must all take the same form, since the values' rounding and its bounds depend on it.
    """
    if kernel.name != "linear":
        if origin is None:
            return FeatureGram(team, *quickest_form(kernel, X, team)[:2])
        rows = in_form(X, form, origin, team)
        return FeatureGram(team, kernel.formula(rows), rows, origin)
    if not zero_sum:
        return LinearGram(team, X, np.zeros(X.shape[1]))
    return LinearGram(team, X, typical_row(X) if origin is None else origin)


def stored_product(
    team: Team, table: StoredValues, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    tasks = split_work(team, len(targets), len(sources) / 2)
    return np.concatenate(
        team.map(lambda at: products.multiply_stored(table, sources, weights, targets[at]), tasks)
    )


class StoredGram(Gram):
    """A square matrix of kernel values in memory. With `subset`, row i is the matrix's row subset[i]."""

    cost = 0.5
    is_stored = has_cheap_blocks = True

    def __init__(self, team: Team, matrix: np.ndarray, subset: np.ndarray | None = None) -> None:
        super().__init__(team)
        self.matrix, self.dtype = plain(matrix, matrix.dtype), matrix.dtype
        self._table = StoredValues(self.matrix.ravel(), np.arange(len(matrix)) * matrix.shape[1])
        self._subset = np.arange(len(matrix)) if subset is None else subset
        self.diagonal = matrix.diagonal()[self._subset].astype(np.float64)
        self.rounding = given_errors(self.diagonal)

    def block(self, members: np.ndarray) -> Block:
        return Block(Formula(), self._table, self._subset[members], 1)

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return stored_product(self.team, self._table, self._subset[targets], self._subset[sources], weights)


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
        self.rounding = given_errors(self.diagonal)

    def block(self, members: np.ndarray) -> Block:
        return StoredGram(self.team, self._piece(members, members)).block(np.arange(len(members)))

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
