"""Handing a problem to the interior-point method, if its kernel has a factor K = FFᵀ of low enough rank.

A linear kernel's factor is the data. Another kernel is factored by pivoted Cholesky, which succeeds for a
polynomial of few columns, or an rbf kernel of two or three.
"""

import time
from typing import NamedTuple

import numpy as np
from scipy import sparse

from margrave.kernels.linear import combine
from margrave.kernels.rows import as_rows
from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import serial_blas
from margrave.solver import interior
from margrave.solver.optimality import assess
from margrave.solver.problem import Settings, Variables
from margrave.solver.shard import Shard

_MOST_COLUMNS = 4096  # With more, one factorisation would keep Ctrl-C waiting.
_FEW_COLUMNS = 256  # A solve on this many is quick even with fewer rows than that.
_MOST_RANK = 512  # Of a computed factor. Above it, the active-set method is the quicker.
_COPIES = 4  # A solve holds this many copies of a dense factor at once.


class _OutOfTimeError(Exception):
    pass


class _PrimalSolution(NamedTuple):
    """A linear solution whose gradient comes from the weight vector w, which is more exact than Xᵀβ."""

    beta: np.ndarray
    weights: np.ndarray  # w
    rounding: float  # Of that gradient.


class LowRankSolver:
    """The interior-point method for the problem in `shard`. It runs once at most."""

    def __init__(self, shard: Shard, settings: Settings) -> None:
        self._shard, self._settings, self._X = shard, settings, shard.exact.X
        self._primal: _PrimalSolution | None = None
        self._rank_tried = 0
        self.is_linear, self.has_run = shard.exact.is_linear, False

    def solve(self, status: np.void, objective: float, budget: float | None) -> int:
        """Try to beat the point with this status and objective. Return the steps taken, or else 0.

        It starts only if it would take about `budget` nanoseconds or less. None is a last resort.
        """
        shard, start = self._shard, self._shard.variables
        try:
            with serial_blas(), np.errstate(all="ignore"):
                factor = self._cholesky_factor(budget) if self._X is None else self._columns(self._X, budget)
                if factor is None:
                    return 0
                self.has_run = True
                found = interior.solve(factor, shard.linear, start, shard.split, self._excess, self._check)
                if found is None:
                    return 0
                if self.is_linear:
                    outputs = factor @ found.weights
                else:
                    outputs = shard.exact.product(start.rows, start.rows, found.beta)
        except _OutOfTimeError:
            return 0
        point = start.at(found.beta, shard.linear - outputs)
        is_nearer = self._excess(point) < status["gap"] + status["noise"]
        if not (is_nearer or point.objective_terms(shard.linear).sum() < objective):
            return 0
        shard.restart(point)
        if self._X is not None and found.is_exact:
            weights = np.zeros(self._X.shape[1])
            weights[self._used_columns(self._X)] = found.weights
            rounding = 1e-15 * (abs(factor) @ abs(found.weights)).max()
            self._primal = _PrimalSolution(found.beta, weights, rounding)
        return found.steps + 1

    @property
    def rounding(self) -> float | None:
        """The rounding of the gradient, if that now comes from a weight vector."""
        return self._primal.rounding if self._primal else None

    def weights(self) -> np.ndarray | None:
        """That weight vector, with the steps that SMO has taken since."""
        if self._primal is None or self._X is None:
            return None
        rows, beta = self._shard.variables[:2]
        return self._primal.weights + combine(as_rows(self._X), rows, beta - self._primal.beta)

    def _columns(self, X: Matrix, budget: float | None) -> "Matrix | None":
        """The problem's rows of X, without empty columns, if there are few enough others."""
        rows, columns, is_sparse = self._shard.variables.rows, self._used_columns(X), sparse.issparse(X)
        if budget is None:
            most = max(_FEW_COLUMNS, len(rows))
        else:
            most = interior.affordable_rank(budget, len(rows), is_sparse=is_sparse)
        if len(columns) > min(_MOST_COLUMNS, most):
            return None
        return (X[rows][:, columns] if is_sparse else X[rows]).astype(np.float64, copy=False)

    def _used_columns(self, X: Matrix) -> np.ndarray:
        if isinstance(X, np.ndarray):
            return np.arange(X.shape[1])
        return np.flatnonzero(np.bincount(X[self._shard.variables.rows].indices))

    def _cholesky_factor(self, budget: float | None) -> np.ndarray | None:
        """Factor K to within its rounding. None means that it is indefinite, or that its rank is too high."""
        gram, rows = self._shard.exact, self._shard.variables.rows
        fits = self._settings.spare_bytes // (_COPIES * 8 * len(rows))
        most = min(_MOST_RANK, len(rows), fits, interior.affordable_rank(budget or 0, len(rows)))
        if most <= self._rank_tried:
            return None
        self._rank_tried = most
        remainder = diagonal = gram.diagonal[rows]
        factor, negligible = np.empty((most, len(rows))), 8 * gram.rounding[rows]
        for rank in range(most + 1):
            self._check()
            # Pivots go by share of the diagonal, since a large row's rounding would swamp a small row.
            pivot = np.argmax(np.where(remainder > negligible, remainder / diagonal, 0))
            if remainder.min() < -1e5 * negligible.max():
                break
            if remainder[pivot] <= negligible[pivot]:
                return factor[:rank].T
            if rank < most:
                column = gram.product(rows, rows[[pivot]], np.ones(1)) - factor[:rank, pivot] @ factor[:rank]
                factor[rank] = column / np.sqrt(remainder[pivot])
                remainder = remainder - factor[rank] ** 2
                remainder[pivot] = 0
        return None

    def _excess(self, point: Variables) -> float:
        status = assess(point, self._shard.split, self._shard.exact.rounding, self._shard.rule)
        return float(status["gap"] - status["tolerance"])

    def _check(self) -> None:
        self._shard.exact.team.check()
        if time.monotonic() > self._settings.deadline:
            raise _OutOfTimeError
