"""The problem behind each output of a linear SVM, and the certificate of how near a point is to its optimum.

    primal   P(w, b) = ½‖w‖² + ½p·b² + Σ cᵢ·ℓ(tᵢ - w·xᵢ - b)
    dual     D(β) = Σ (tᵢβᵢ - ε|βᵢ| - βᵢ²/4cᵢ) - ½‖Xᵀβ‖² - (Σβ)²/2p

Row i has a target tᵢ, a cost cᵢ and a residual rᵢ. The loss ℓ is max(|r| - ε, 0), or the square of that. The
term βᵢ²/4cᵢ belongs to the squared loss, and the plain one has |βᵢ| ≤ cᵢ instead. A classifier has t = ±1 and
ε = 0, and its loss is one-sided: only a residual with the sign of t counts, and β has that sign too.

At the optimum w = Xᵀβ and p·b = Σβ. Everywhere P ≥ D, so the *gap* (P - D)/P bounds the share of P that is
left to gain. The intercept b is stored as the last entry of the weights.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from margrave.runtime.jit import jit_inline, jit_sums
from margrave.runtime.threads import Team
from margrave.solver.problem import Settings, Stop

_RESOLUTION = 1e-14  # Of a gap that is found by subtracting D from P.
_ALMOST_FREE = 1e-10  # It keeps Newton's equations regular where the intercept is free.


class Loss(NamedTuple):
    is_squared: bool
    is_one_sided: bool
    epsilon: float = 0.0


class Problem(NamedTuple):
    loss: Loss
    targets: np.ndarray
    costs: np.ndarray  # A row of cost 0 takes no part.
    intercept_penalty: float  # p. With 0 the intercept is free, and the gap is only an estimate.


class Point(NamedTuple):
    weights: np.ndarray
    beta: np.ndarray


class Status(NamedTuple):
    """P, and the two parts of P - D."""

    objective: float
    row_gap: float  # It is 0 when each β is the one that its row's residual calls for.
    weight_gap: float  # It is 0 when w = Xᵀβ and p·b = Σβ.

    @property
    def gap(self) -> float:
        return max(self.row_gap + self.weight_gap, 0.0) / self.objective if self.objective else 0.0


@dataclass
class Monitor:
    """Counts one output's iterations, shows its progress, and decides when it ends."""

    settings: Settings
    team: Team
    advance: Callable[[float], None] = lambda _: None  # Hears of progress, which adds up to 1.
    iterations: int = 0
    objective: float = math.inf
    gap: float = math.inf
    stop: Stop | None = None
    _best_dual: float = 0.0
    _share_done: float = 0.0

    def is_finished(self, point: Point, status: Status) -> bool:
        """Record the status of the current point, and say whether to return that point."""
        self.objective, self.gap, tolerance = status.objective, status.gap, self.settings.tolerance
        if self.gap < 0.5:  # Further off, D is the difference of two much larger numbers.
            self._best_dual = max(self._best_dual, self.objective * (1 - self.gap))
        if 0 < self.gap < math.inf:  # The D of any earlier point is a bound too.
            self.gap = min(self.gap, max(1 - self._best_dual / self.objective, _RESOLUTION))
        self.stop = Stop.OPTIMAL if self.gap <= tolerance else self.limit()
        if self.stop is None and self.gap < 1:  # Progress is the share of the gap's digits that are gone.
            self._show(math.log(self.gap) / math.log(tolerance))
        elif self.stop is not None:
            self._show(1.0)
        return self.stop is not None

    def limit(self) -> Stop | None:
        """Return the limit that has been reached, if any. After Ctrl-C, this raises."""
        self.team.check()
        if self.iterations >= self.settings.max_steps:
            return Stop.MAX_ITER
        return Stop.MAX_TIME if time.monotonic() > self.settings.deadline else None

    def change_problem(self) -> None:
        """Forget the bounds that earlier points gave, which hold for their own problem only."""
        self._best_dual = 0.0

    def give_up(self) -> None:
        """End at the point last recorded, because rounding allows no further progress."""
        self.stop = Stop.ROUNDING
        self._show(1.0)

    def _show(self, share: float) -> None:
        self.advance(max(share - self._share_done, 0))
        self._share_done = max(share, self._share_done)


def penalties(problem: Problem, size: int) -> np.ndarray:
    """Return the factor of ½w² for each weight."""
    factors = np.ones(size)
    factors[-1] = problem.intercept_penalty or _ALMOST_FREE
    return factors


def assess(problem: Problem, point: Point, residuals: np.ndarray, combined: np.ndarray) -> Status:
    """Return a point's status, given its residuals and `combined`, which is Xᵀβ followed by Σβ."""
    loss, row_gap = row_totals(problem.loss, problem.targets, problem.costs, point.beta, residuals)
    w, b, p = point.weights[:-1], point.weights[-1], problem.intercept_penalty
    mismatch = w - combined[:-1]
    weight_gap = (mismatch @ mismatch + (p * b - combined[-1]) ** 2 / (p or 1)) / 2
    return Status(float((w @ w + p * b * b) / 2 + loss), row_gap, float(weight_gap))


@jit_inline
def bounds(loss: Loss, target: float) -> tuple[float, float]:
    """Return the least and the greatest value of β/c."""
    most = np.inf if loss.is_squared else 1.0
    low = 0.0 if loss.is_one_sided & (target > 0) else -most
    return low, 0.0 if loss.is_one_sided & (target < 0) else most


@jit_inline
def clipped(value: float, low: float, high: float) -> float:
    value = value if value > low else low
    return value if value < high else high


@jit_inline
def shrunk(value: float, amount: float) -> float:
    """Move a value towards 0 by `amount`, but not past it: the soft threshold."""
    return value - clipped(value, -amount, amount)


@jit_inline
def row_terms(loss: Loss, target: float, cost: float, beta: float, residual: float) -> tuple[float, float]:
    """Return a row's part of P, and its part of P - D."""
    excess = abs(shrunk(residual, loss.epsilon))
    excess = 0.0 if loss.is_one_sided & (residual * target < 0) else excess
    primal = cost * excess * (excess if loss.is_squared else 1.0)
    ridge = beta * beta / (4 * cost) if loss.is_squared & (cost > 0) else 0.0
    return primal, primal - beta * residual + loss.epsilon * abs(beta) + ridge


@jit_sums
def row_totals(
    loss: Loss, targets: np.ndarray, costs: np.ndarray, beta: np.ndarray, residuals: np.ndarray
) -> tuple[float, float]:
    """Add up `row_terms`."""
    total = gap = 0.0
    for i in range(len(targets)):
        terms = row_terms(loss, targets[i], costs[i], beta[i], residuals[i])
        total += terms[0]
        gap += terms[1]
    return total, gap


def feasible(problem: Problem, beta: np.ndarray) -> np.ndarray:
    """Return the nearest β within the problem's bounds."""
    loss, targets, costs = problem[:3]
    most = np.where(costs > 0, np.inf, 0.0) if loss.is_squared else costs
    beta = beta.clip(-most, most)
    return np.where(beta * targets > 0, beta, 0.0) if loss.is_one_sided else beta
