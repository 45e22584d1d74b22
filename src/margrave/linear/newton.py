"""Newton's method on the primal problem, which suits tall data and does not mind the columns' scales.

The squared loss is piecewise quadratic, so each step solves the least-squares problem of the rows that now
have a loss, and an exact line search follows (Keerthi and DeCoste, JMLR 6, 2005).

The plain loss has corners. The augmented Lagrangian method (Yan and Li, 2020) rounds them off over a width
1/σ, minimises that by the same steps, centres the rounding on the β that it found, and narrows it. Both cases
give each row

    β = c·clip(σ·shrunk(r + shift, ε)),

where the squared loss has σ = 2 and no shift, and the plain one has shift = β_old/(c·σ). The gradient is then
w - Xᵀβ, and the Hessian is I + σ·XᵀDX, where D is c for the rows that are not clipped or shrunk to 0.

Few rows lie within a narrow rounding, so that Hessian is blind to the rows that a step will run into. As in
primal-dual methods (Hintermüller and Stadler, 2006), a clipped row whose β the last step *expected* to be
something else takes the slope of the secant between the two for its D. That saves most of the steps.
"""

import math

import numpy as np

from margrave.linear.design import Design
from margrave.linear.hessian import Hessian
from margrave.linear.problem import (
    Loss,
    Monitor,
    Point,
    Problem,
    Status,
    assess,
    bounds,
    clipped,
    penalties,
    shrunk,
)
from margrave.runtime.jit import jit, jit_inline, jit_sums

ACCURACY = 0.03  # Of each solve by conjugate gradients.
_MOST_GROWTH = 4.0  # Of σ, at one time.
_ROW_SHARE = 0.8  # The share of the tolerance that the rows' gap may take.
MOST_NARROWING = 1e9  # Beyond this, σ would magnify the residuals' rounding into β.
_SOLVED = 0.1  # The rounded problem counts as solved when a step gains under this share of the rows' gap.
_NEGLIGIBLE_GAIN = 1e-15  # As a share of the objective.
_MOST_IDLE_STEPS = 8


class Stall:
    """Notices when several steps in a row have gained nothing and brought no smaller gap."""

    def __init__(self) -> None:
        self._least_gap, self._idle_steps = np.inf, 0

    def ends(self, monitor: Monitor, gain: float) -> bool:
        """Take the last step's gain, and end the solve if rounding has stalled it."""
        is_idle = gain <= _NEGLIGIBLE_GAIN * monitor.objective and not monitor.gap < 0.9 * self._least_gap
        self._idle_steps, self._least_gap = (
            (self._idle_steps + 1) * is_idle,
            min(self._least_gap, monitor.gap),
        )
        if self._idle_steps > _MOST_IDLE_STEPS or not np.isfinite(monitor.gap):
            monitor.give_up()
        return monitor.stop is not None


def narrowing(status: Status, decrement: float, monitor: Monitor) -> float | None:
    """Return the factor for σ, if the rounded corners and not the steps still to take keep the gap open.

    The rows' gap falls about as σ⁻². A narrower rounding than is needed would cost more steps.
    """
    excess = status.row_gap / status.objective / monitor.settings.tolerance
    if excess > _ROW_SHARE and min(decrement, status.weight_gap) < _SOLVED * status.row_gap:
        return min(2 * math.sqrt(excess), _MOST_GROWTH)
    return None


def minimise(design: Design, problem: Problem, start: Point | None, monitor: Monitor) -> Point:
    """Take Newton steps, from a feasible `start` or from 0, until the monitor says to stop."""
    loss, targets, costs, _ = problem
    ridge = penalties(problem, design.size)
    hessian = Hessian(design, ridge, monitor)
    weights = np.zeros(design.size) if start is None else start.weights.copy()
    residuals = targets.copy() if start is None else targets - design.outputs(weights)
    sigma = 2.0 if loss.is_squared else 1 / (np.abs(residuals) @ costs / costs.sum() or 1.0)
    most_sigma, shifts, expected = MOST_NARROWING * sigma, np.zeros(design.count), np.zeros(0)
    if start is not None:
        np.divide(start.beta, sigma * costs, out=shifts, where=costs > 0)
    stall, decrement, length = Stall(), np.inf, 1.0

    def respond() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        shifted = residuals if loss.is_squared else residuals + shifts
        beta, factors = np.empty(design.count), np.empty(design.count)
        _respond(loss, targets, costs, shifted, sigma, expected, beta, factors)
        return shifted, beta, factors, design.weighted(beta).total()

    while True:
        shifted, beta, factors, combined = respond()
        point = Point(weights, beta)
        status = assess(problem, point, residuals, combined)
        if monitor.is_finished(point, status) or stall.ends(monitor, length * decrement):
            return point
        if not loss.is_squared and (growth := narrowing(status, decrement, monitor)):
            sigma = min(sigma * growth, most_sigma)
            np.divide(beta, sigma * costs, out=shifts, where=costs > 0)
            shifted, beta, factors, combined = respond()
        descent = combined - ridge * weights
        step = hessian.solve(factors, sigma, descent, ACCURACY)
        changes, penalised = design.outputs(step), ridge * step
        decrement = descent @ step / 2  # The gain that the quadratic model promises.
        length = _line_search(
            loss, targets, costs, shifted, sigma, changes, weights @ penalised, step @ penalised
        )
        if not loss.is_squared:
            expected = beta - sigma * factors * changes
        weights = weights + length * step
        changes *= length
        residuals -= changes
        monitor.iterations += 1


@jit_inline
def _response(loss: Loss, target: float, cost: float, shifted: float, sigma: float) -> tuple[float, float]:
    """Return a row's β and its D."""
    low, high = bounds(loss, target)
    wanted = sigma * shrunk(shifted, loss.epsilon)
    is_curved = (low < wanted) & (wanted < high) & (abs(shifted) >= loss.epsilon)
    return cost * clipped(wanted, low, high), cost if is_curved else 0.0


@jit
def _respond(
    loss: Loss,
    targets: np.ndarray,
    costs: np.ndarray,
    shifted: np.ndarray,
    sigma: float,
    expected: np.ndarray,
    beta: np.ndarray,
    factors: np.ndarray,
) -> None:
    """Fill in β and D. `expected` is empty if no secants are wanted."""
    for i in range(len(targets)):
        beta[i], factors[i] = _response(loss, targets[i], costs[i], shifted[i], sigma)
    for i in range(len(expected)):
        low, high = bounds(loss, targets[i])
        other = clipped(expected[i], low * costs[i], high * costs[i])
        if (factors[i] == 0) & (other != beta[i]) & (costs[i] > 0):
            edge = np.copysign(loss.epsilon, other if other != 0 else beta[i])
            secant = (beta[i] - other) / (sigma * costs[i] * (shifted[i] - edge) - other)
            factors[i] = costs[i] * clipped(secant, 0.0, 1.0)


@jit_sums
def _line_search(
    loss: Loss,
    targets: np.ndarray,
    costs: np.ndarray,
    shifted: np.ndarray,
    sigma: float,
    changes: np.ndarray,
    penalty_slope: float,
    penalty_curvature: float,
) -> float:
    """Return the length of step at which the slope is 0, by Newton's method within a shrinking bracket."""
    short, long, length = 0.0, np.inf, 1.0
    for _ in range(60):
        pull = bend = 0.0
        for i in range(len(targets)):
            beta, factor = _response(loss, targets[i], costs[i], shifted[i] - length * changes[i], sigma)
            pull += beta * changes[i]
            bend += factor * changes[i] * changes[i]
        slope = penalty_slope + length * penalty_curvature - pull
        if slope == 0:
            return length
        short, long = (length, long) if slope < 0 else (short, length)
        guess = length - slope / (penalty_curvature + sigma * bend)
        if abs(guess - length) <= 1e-3 * length:
            return guess
        length = guess if short < guess < long else (short + long) / 2 if short else long / 8
    return short
