"""Dual coordinate descent (Hsieh et al., ICML 2008), which is the quickest method on text.

A sweep visits the rows in a random order, gives each the best β for the current w, and keeps w = Xᵀβ. Rows
that rest at a bound are set aside (shrinking) until the next check of the gap, which looks at all of them.

Two nearly equal rows with opposite labels undo each other's steps, and need hundreds of visits where the rest
need ten. So between iterations, a sweep's worth of visits goes to the few rows that moved most.

The intercept's column is common to all rows, and at its full size would damp every step. So b moves by only
s·Δβ, for a small s, and the method of multipliers makes up the difference between sweeps: b += s·(Σβ - p·b).
"""

import math

import numpy as np

from margrave.kernels.rows import Features
from margrave.linear.design import LocalDesign
from margrave.linear.loops import add, dot, extent, fetch_extent, fetch_row
from margrave.linear.problem import (
    Loss,
    Monitor,
    Point,
    Problem,
    assess,
    bounds,
    clipped,
    row_terms,
    shrunk,
)
from margrave.runtime.jit import jit, jit_inline, jit_sums
from margrave.runtime.simd import aligned_empty, prefetch

# What a visit reads about its row lies in one cache line, in these columns.
_TARGET, _COST, _BETA, _SQUARE = range(4)
_AHEAD = 8  # Rows are fetched this many visits early.
_INTERCEPT_SHARE = 0.03  # s, as a share of a row's mean squared length.
_SHRINKING = 3.0  # A row is set aside if it is this many typical steps away from moving.
_CHECK_GAIN = 1e3  # The rows set aside are checked whenever the others' gap has fallen this many times.
_FIRST_FOCUS = 5  # The iteration from which the busiest rows are noted. An easy problem has ended by then.
_FOCUS_RATIO, _FEWEST_IN_FOCUS = 100, 16  # They are one in this many, and at least the second number.
_FIRST_REVIEW = 4  # The iteration from which the rate of convergence is judged.


def descend(
    design: LocalDesign, problem: Problem, start: Point | None, monitor: Monitor, seed: int, budget: float
) -> Point:
    """Sweep until the monitor says to stop, or until it seems that over `budget` more iterations are needed.

    An iteration is as many visits as there are rows.
    """
    loss, targets, costs, penalty = problem
    table = aligned_empty(4 * design.count, np.float64).reshape(-1, 4)
    table[:, _TARGET], table[:, _COST], table[:, _SQUARE] = targets, costs, design.squares
    table[:, _BETA] = 0 if start is None else start.beta
    weights = np.zeros(design.size) if start is None else design.weighted(start.beta).total()
    beta_sum, weights[-1] = weights[-1], 0 if start is None else start.weights[-1]
    order = np.flatnonzero(costs > 0)
    count = rows = len(order)
    share = max(_INTERCEPT_SHARE, min(1, 30 / rows))
    mean_square = costs @ design.squares / costs.sum() or 1.0
    # However short the rows are, the β within their bounds must be able to carry b as far as the targets.
    reach = (1.0 if loss.is_squared else np.abs(targets).max()) / costs.sum()
    intercept_step = design.constant * min(
        1 / penalty if penalty else np.inf, max(share * mean_square, 10 * reach)
    )
    generator, margin = np.array([seed], np.uint64), np.inf
    gaps: list[float] = []
    beta = earlier = table[:, _BETA]
    # `estimate` is a sweep's own measure of P - D. The true gap is checked once that falls to `wanted`, which
    # would meet the tolerance, or to `next_check`. The rows in play are the first `count` of `order`.
    wanted = next_check = 0.0
    while True:
        if len(gaps) > _FIRST_FOCUS and count:
            busiest = _busiest(order[:count], beta, earlier)
            shuffle(busiest, generator)
            beta_sum += _sweep(design.rows, loss, table, busiest, weights, intercept_step, np.inf)[1]
        earlier = beta.copy() if len(gaps) >= _FIRST_FOCUS else beta
        visits, estimate = 0, np.inf
        while visits < rows and estimate > max(wanted, next_check):
            weights[-1] += intercept_step * (beta_sum - penalty * weights[-1])
            shuffle(order[:count], generator)
            visits += max(count, rows // 100, 1)
            count, change, estimate, movement = _sweep(
                design.rows, loss, table, order[:count], weights, intercept_step, margin
            )
            beta_sum, margin = beta_sum + change, _SHRINKING * movement
        monitor.iterations += 1
        gaps.append(estimate)
        # Near the optimum the objective follows from β alone, without a pass over the rows.
        linear = beta @ targets - (loss.epsilon and loss.epsilon * np.abs(beta).sum())
        objective = linear / 2 if loss.is_squared else max(linear - weights @ weights / 2, linear / 2)
        wanted, next_check = monitor.settings.tolerance * objective, next_check or estimate / _CHECK_GAIN
        is_slow = iterations_left(gaps, wanted) > budget
        if estimate > max(wanted, next_check) and not (is_slow or monitor.limit()):
            continue
        point, residuals = Point(weights, beta.copy()), targets - design.outputs(weights)
        status = assess(problem, point, residuals, np.append(weights[:-1], design.constant * beta_sum))
        if monitor.is_finished(point, status) or is_slow or not np.isfinite(status.gap):
            return point
        count, next_check = _select(loss, table, residuals, margin, order), status.row_gap / _CHECK_GAIN


def _busiest(rows: np.ndarray, beta: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Return the few rows whose β has moved most, repeated to about the length of `rows`."""
    few = min(max(len(rows) // _FOCUS_RATIO, _FEWEST_IN_FOCUS), len(rows))
    return rows[np.argpartition(np.abs(beta[rows] - earlier[rows]), -few)[-few:]].repeat(len(rows) // few)


def iterations_left(gaps: list[float], wanted: float) -> float:
    """Extrapolate from the later half of the iterations so far."""
    if len(gaps) < _FIRST_REVIEW:
        return 0.0
    span = len(gaps) // 2
    before, now = gaps[-1 - span], gaps[-1]
    if now <= wanted:
        return len(gaps)  # Only the intercept or the rows set aside are holding it up.
    return span * math.log(now / wanted) / math.log(before / now) if before > now and wanted > 0 else math.inf


@jit
def shuffle(order: np.ndarray, state: np.ndarray) -> None:
    """Permute in place, with Knuth's linear congruential generator, which is several times NumPy's speed."""
    value, half = state[0], np.uint64(32)
    for k in range(1, len(order)):
        value = value * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((value >> half) * np.uint64(k + 1)) >> half
        order[k], order[other] = order[other], order[k]
    state[0] = value


@jit_inline
def _is_at_rest(loss: Loss, target: float, cost: float, beta: float, residual: float, margin: float) -> bool:
    """Say whether β is at a bound or at 0, and would stay there if the residual moved by `margin`."""
    low, high = bounds(loss, target)
    rise = residual + margin - (loss.epsilon if beta >= 0 else -loss.epsilon)
    fall = residual - margin - (loss.epsilon if beta > 0 else -loss.epsilon)
    cannot_rise, cannot_fall = (beta >= high * cost) | (rise < 0), (beta <= low * cost) | (fall > 0)
    return cannot_rise & cannot_fall & ((beta == 0) | (not loss.is_squared))


@jit
def _select(loss: Loss, table: np.ndarray, residuals: np.ndarray, margin: float, order: np.ndarray) -> int:
    """Put the rows that may move at the start of `order`, and return their number."""
    count = 0
    for i in range(len(table)):
        if table[i, _COST] > 0:
            order[count] = i
            count += not _is_at_rest(
                loss, table[i, _TARGET], table[i, _COST], table[i, _BETA], residuals[i], margin
            )
    return count


@jit_sums
def _sweep(
    rows: Features,
    loss: Loss,
    table: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    intercept_step: float,
    margin: float,
) -> tuple[int, float, float, float]:
    """Visit the rows in `order`, and move those that stay in play to its start.

    Return their number, the change in Σβ, the sum of their gaps as each was found, and the root mean
    square of the steps' effects on their own residuals.
    """
    kept, moves, last = 0, 0, len(order) - 1
    intercept = weights[-1]
    change = gap = squares = 0.0
    for k in range(len(order)):
        far = order[min(k + 2 * _AHEAD, last)]
        prefetch(table, 4 * far)
        fetch_extent(rows, far)
        fetch_row(rows, extent(rows, order[min(k + _AHEAD, last)])[0])
        i = order[k]
        target, cost, beta = table[i, _TARGET], table[i, _COST], table[i, _BETA]
        curvature = table[i, _SQUARE] + intercept_step
        inverse = 1 / (curvature + (0.5 / cost if loss.is_squared else 1e-300))
        residual = target - dot(rows, i, weights) - intercept
        low, high = bounds(loss, target)
        best = clipped(shrunk(residual + curvature * beta, loss.epsilon) * inverse, low * cost, high * cost)
        gap += row_terms(loss, target, cost, beta, residual)[1]
        order[kept] = i
        kept += not _is_at_rest(loss, target, cost, beta, residual, margin)
        step = best - beta
        if step != 0:
            add(rows, i, step, weights)
            table[i, _BETA] = best
            intercept += intercept_step * step
            change += step
            squares += (step * curvature) ** 2
            moves += 1
    weights[-1] = intercept
    return kept, change, gap, math.sqrt(squares / max(moves, 1))
