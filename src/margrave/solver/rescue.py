"""Handing a problem to the interior-point method once SMO has cost more than that would."""

import time
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margrave.kernels.gram import LinearGram
from margrave.runtime.threads import serial_blas
from margrave.solver import interior
from margrave.solver.optimality import assess
from margrave.solver.problem import Settings, Variables
from margrave.solver.shard import Shard

_CRAWLING = 100  # Steps for each variable. Ordinary problems take under 5.
_MOST_RANK = 4096  # Above it, one factorisation would keep Ctrl-C waiting.
_CHEAP_RANK = 256  # A solve of this rank is quick even with fewer rows than that.
_COPIES = 4  # Of a dense factor, that a solve holds at once,
_LEAST_MEMORY = 2**26  # in the cache's memory or, if that is tiny, in this many bytes.
# After the interior-point method SMO has only to polish. What this much more cannot close is rounding.
_POLISHING_COST = 100e6


class _OutOfTimeError(Exception):
    pass


class Anchor(NamedTuple):
    """A linear solution whose gradient comes from w, and not from Kβ."""

    beta: np.ndarray
    columns: Any
    weights: np.ndarray  # On those columns.
    bound: float  # On the rounding of that gradient.


class Rescue:
    """Costs are estimated nanoseconds: a clock would make results differ between runs."""

    def __init__(self, shard: Shard, settings: Settings) -> None:
        self._shard, self._settings = shard, settings
        self.patience = 5e6  # The cost at which to try next.
        self.allowance = np.inf  # The cost at which to give up.
        self.anchor: Anchor | None = None
        self._has_warned = False

    def attempt(
        self, verdict: np.void, value: float, steps: int, cost: float, *, last_resort: bool = False
    ) -> int:
        """Try, if it is affordable, to beat a point with this verdict and objective `value`.

        Return the steps taken if the shard now stands at a better point, and otherwise 0.
        """
        shard, start = self._shard, self._shard.variables
        self.patience = 2 * cost
        if self.allowance < np.inf:
            return 0
        try:
            with serial_blas(), np.errstate(all="ignore"):
                factor, columns = self._factor(steps, cost, last_resort)
                if factor is None:
                    if steps >= _CRAWLING * len(start.rows) and self._is_lost_in_beta(verdict["gap"]):
                        self.allowance = 0
                    return 0
                self.allowance = 3 * cost + _POLISHING_COST
                found = interior.solve_factored(
                    factor, shard.linear, start, shard.split, self._excess, self._check
                )
                if found is None:
                    return 0
                is_anchor = columns is not None and found.is_exact
                fitted = (
                    factor @ found.weights
                    if is_anchor
                    else shard.exact.product(start.rows, start.rows, found.beta)
                )
        except _OutOfTimeError:
            return 0
        point = start._replace(beta=found.beta, gradient=shard.linear - fitted)
        if not (
            self._excess(point) < verdict["gap"] + verdict["noise"]
            or point.objective_terms(shard.linear).sum() < value
        ):
            return 0
        shard.restart(point)
        if is_anchor:
            self.anchor = Anchor(
                found.beta, columns, found.weights, 1e-15 * (abs(factor) @ abs(found.weights)).max()
            )
        return found.steps + 1

    def weights(self) -> np.ndarray | None:
        """Xᵀβ of a linear kernel, if the interior-point method found it."""
        gram, variables = self._shard.exact, self._shard.variables
        if self.anchor is None or not isinstance(gram, LinearGram):
            return None
        weights = gram.combine(variables.rows, variables.beta - self.anchor.beta)
        weights[self.anchor.columns] += self.anchor.weights
        return weights

    def _is_lost_in_beta(self, gap: float) -> bool:
        """Whether the steps that would close this gap are under β's last digit.

        A verdict's noise misses that where the large β are on rows of zeros, whose kernel values are exact.
        """
        sizes, beta = np.abs(self._shard.exact.diagonal), self._shard.variables.beta
        return bool(sizes.any() and gap < np.median(sizes[sizes > 0]) * np.spacing(np.abs(beta).max()))

    def _excess(self, point: Variables) -> float:
        verdict = assess(point, self._shard.split, self._shard.exact.rounding, self._shard.rule)
        return float(verdict["gap"] - verdict["tolerance"])

    def _check(self) -> None:
        self._shard.exact.team.check()
        if time.monotonic() > self._settings.deadline:
            raise _OutOfTimeError

    def _factor(self, steps: int, cost: float, last_resort: bool) -> tuple[Any, np.ndarray | None]:
        """Return F with K = FFᵀ if an affordable one exists and, if F is columns of the data, which."""
        gram, rows = self._shard.exact, self._shard.variables.rows
        if isinstance(gram, LinearGram):
            X, is_sparse = gram.X, sparse.issparse(gram.X)
            columns = np.flatnonzero(np.bincount(X[rows].indices)) if is_sparse else np.arange(X.shape[1])
            rank = interior.affordable_rank(cost, len(rows), is_sparse=is_sparse)
            if len(columns) <= min(_MOST_RANK, max(_CHEAP_RANK, len(rows)) if last_resort else rank):
                return (X[rows][:, columns] if is_sparse else X[rows]).astype(np.float64, copy=False), columns
        if steps < _CRAWLING * len(rows) or last_resort:
            return None, None
        fits = int(max(self._settings.cache_bytes, _LEAST_MEMORY) / (_COPIES * 8 * len(rows)))
        rank = interior.affordable_rank(cost, len(rows))
        factor = interior.low_rank_factor(gram, rows, min(_MOST_RANK, rank, fits), self._check)
        if factor is None and rank >= min(_MOST_RANK, fits) and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"This fit is slow: {steps:,} steps so far for {len(rows):,} variables, and no faster method "
                "applies. It goes on. To shorten it, scale the features, lower C, or set max_time.",
                stacklevel=1,
            )
        return factor, None
