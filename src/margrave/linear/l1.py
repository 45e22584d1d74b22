"""The L1 penalty with the squared loss, by a proximal Newton method (Yuan, Ho and Lin, JMLR 13, 2012).

    P(w, b) = ‖w‖₁ + √p·|b| + Σ cᵢ·ℓ(rᵢ)        D(β) = Σ (tᵢβᵢ - βᵢ²/4cᵢ),  where |Xᵀβ| ≤ 1 and |Σβ| ≤ √p

Each step takes a working set of columns, and solves the lasso problem of the rows that now have a loss. Many
sparse columns go to coordinate descent on the columns themselves. Any others go to coordinate descent on
their Gram matrix, in turns with exact solves on the non-zero weights, which cope with correlated columns. The
penalty starts high and falls to its value, so that few columns enter that must later leave.
"""

import numpy as np

from margrave.kernels.rows import SparseRows
from margrave.linear.coordinate import shuffle
from margrave.linear.design import Design, LocalDesign
from margrave.linear.hessian import MOST_COLUMNS, inverse
from margrave.linear.loops import entry, extent
from margrave.linear.newton import Stall
from margrave.linear.problem import Monitor, Point, Problem, Status, penalties, row_totals, shrunk
from margrave.runtime.jit import jit_inline, jit_sums

_CONTINUATION = 0.3  # A step's penalty is at least this share of the strongest pull on any weight.
_PULL_SHARE = 0.1  # The gap counts as at least this share of the largest excess of a pull over its penalty.
_FEWEST_NEWCOMERS = 100  # The working set takes in this many columns, or as many as are in use.
_GRAM_COLUMNS = 256  # More sparse columns than this are not worth a Gram matrix.
_ACCURACY = 0.05  # A lasso problem is solved until its violations have fallen to this share.
_MOST_SWEEPS, _MOST_TURNS, _SWEEPS_IN_A_TURN = 200, 30, 10
_DROPPING_WORK = 2**28  # What a turn may spend on further exact solves. Each costs its size cubed.
_SUFFICIENT_GAIN = 0.01  # Armijo's rule: the share of the predicted gain that a step must achieve.
_ROUNDING = 1e-14  # Of the objective, as a share.


def minimise(design: Design, problem: Problem, start: Point | None, monitor: Monitor, seed: int) -> Point:
    """Take steps, from the weights of `start` or from 0, until the monitor says to stop."""
    loss, targets, costs, _ = problem
    limits = np.sqrt(penalties(problem, design.size))
    weights = np.zeros(design.size) if start is None else start.weights.copy()
    residuals, generator = targets - design.outputs(weights), np.array([seed], np.uint64)
    stall, gain, excess = Stall(), np.inf, np.inf

    def total_at(residuals: np.ndarray) -> float:
        return row_totals(loss, targets, costs, residuals, residuals)[0]

    while True:
        factors = 2 * costs * (residuals * targets > 0)
        point = Point(weights, factors * residuals)
        pull = design.weighted(point.beta).total()
        scale = 1 / max(1.0, (np.abs(pull) / limits).max())  # It makes β feasible.
        total, row_gap = row_totals(loss, targets, costs, scale * point.beta, residuals)
        penalty = limits @ np.abs(weights)
        # A weight that should leave 0 may gain very little, yet users read the choice of columns.
        weight_gap = max(penalty - scale * (weights @ pull), _PULL_SHARE * (1 - scale) * (penalty + total))
        status = Status(float(penalty + total), row_gap, float(weight_gap))
        if monitor.is_finished(point, status) or stall.ends(monitor, gain):
            return point
        # This step's penalty is `excess` times the true one. The factor only falls, and ends at 1.
        excess = max(1.0, min(excess, _CONTINUATION / scale))
        raised = excess * limits
        step = _step(design, factors, weights, pull, raised, generator, monitor)
        changes, before = design.outputs(step), total_at(residuals) + raised @ np.abs(weights)
        predicted = pull @ step + raised @ (np.abs(weights) - np.abs(weights + step))
        for length in *0.5 ** np.arange(50), 0.0:
            gain = before - total_at(residuals - length * changes) - raised @ np.abs(weights + length * step)
            if gain >= _SUFFICIENT_GAIN * length * predicted - _ROUNDING * before:
                break
        if length:
            weights, residuals = weights + length * step, residuals - length * changes
        monitor.iterations += 1


def _step(
    design: Design,
    factors: np.ndarray,
    weights: np.ndarray,
    pull: np.ndarray,
    limits: np.ndarray,
    generator: np.ndarray,
    monitor: Monitor,
) -> np.ndarray:
    """Minimise ½·stepᵀXᵀDX·step - pull·step + limits·|weights + step| over a working set."""
    violations = np.where(weights != 0, np.abs(pull - limits * np.sign(weights)), np.abs(pull) - limits)
    wanted = _ACCURACY * violations.max()
    used = np.flatnonzero(weights[:-1] != 0)
    newcomers = np.flatnonzero((weights[:-1] == 0) & (violations[:-1] > 0))
    columns = np.union1d(used, _worst(newcomers, violations, max(_FEWEST_NEWCOMERS, len(used))))
    moved = weights.copy()
    if isinstance(design, LocalDesign) and design.is_sparse and len(columns) > _GRAM_COLUMNS:
        changes = np.zeros(design.count)
        for _ in range(_MOST_SWEEPS):
            shuffle(columns, generator)
            worst = _sweep_columns(
                design.columns, design.constant, columns, factors, pull, limits, moved, changes
            )
            if worst <= wanted or monitor.limit():
                return moved - weights
        if len(columns) > MOST_COLUMNS:
            return moved - weights
    columns = np.sort(_worst(columns, violations, MOST_COLUMNS))
    chosen, gram = np.append(columns, design.size - 1), design.weighted(factors).gram(columns)
    pull = pull[chosen] - gram @ (moved - weights)[chosen]
    moved[chosen] = _solve_on_gram(gram, moved[chosen], pull, limits[chosen], wanted, monitor)
    return moved - weights


def _worst(columns: np.ndarray, violations: np.ndarray, most: int) -> np.ndarray:
    return columns if len(columns) <= most else columns[np.argpartition(violations[columns], -most)[-most:]]


def _solve_on_gram(
    gram: np.ndarray,
    weights: np.ndarray,
    pull: np.ndarray,
    limits: np.ndarray,
    wanted: float,
    monitor: Monitor,
) -> np.ndarray:
    """Return the lasso problem's weights. `pull` is kept equal to its smooth part's negative gradient."""
    for _ in range(_MOST_TURNS):
        worst = _sweep_gram(gram, pull, limits, weights)
        if monitor.limit() or not weights.any():
            break
        # A sweep would bring back a weight that has just left, so several may leave before the next one.
        for _ in range(1 + _DROPPING_WORK // int(np.count_nonzero(weights)) ** 3):
            if is_settled := _move_with_fixed_signs(gram, weights, pull, limits):
                break
        if worst <= wanted and is_settled:
            break
    return weights


def _move_with_fixed_signs(
    gram: np.ndarray, weights: np.ndarray, pull: np.ndarray, limits: np.ndarray
) -> bool:
    """Go to the optimum for these signs. If a weight reaches 0 on the way, stop there and return False."""
    if not len(used := np.flatnonzero(weights)):
        return True
    signs, block = np.sign(weights[used]), gram[np.ix_(used, used)]
    step = inverse(block, np.full(len(used), 1e-300))(pull[used] - limits[used] * signs)
    room = np.where(step * signs < 0, -weights[used] / step, np.inf)
    length = min(1.0, room.min())
    step = np.where(room <= length, -weights[used], length * step)
    if not np.isfinite(step).all():
        return True
    weights[used] += step
    pull -= step @ gram[used]
    return bool(length == 1)


@jit_inline
def _best_weight(weight: float, pull: float, curvature: float, limit: float) -> float:
    return shrunk(weight * curvature + pull, limit) / curvature if curvature > 0 else 0.0


@jit_sums
def _sweep_gram(gram: np.ndarray, pull: np.ndarray, limits: np.ndarray, weights: np.ndarray) -> float:
    """Make a turn's sweeps, and return the largest violation that the last one met."""
    worst = 0.0
    for _ in range(_SWEEPS_IN_A_TURN):
        worst = 0.0
        for j in range(len(weights)):
            best = _best_weight(weights[j], pull[j], gram[j, j], limits[j])
            step, weights[j] = best - weights[j], best
            if step != 0:
                worst = max(worst, abs(step) * gram[j, j])
                for k in range(len(pull)):
                    pull[k] -= step * gram[j, k]
    return worst


@jit_sums
def _sweep_columns(
    columns: SparseRows,
    constant: float,
    order: np.ndarray,
    factors: np.ndarray,
    pull: np.ndarray,
    limits: np.ndarray,
    weights: np.ndarray,
    changes: np.ndarray,
) -> float:
    """Visit some columns and then the intercept, and return the largest violation. `changes` is X·step."""
    worst = 0.0
    for j in order:
        start, length = extent(columns, j)
        resistance = curvature = 0.0
        for k in range(length):
            i, value = entry(columns, start, k)
            resistance += factors[i] * value * changes[i]
            curvature += factors[i] * value * value
        best = _best_weight(weights[j], pull[j] - resistance, curvature, limits[j])
        step, weights[j] = best - weights[j], best
        if step != 0:
            worst = max(worst, abs(step) * curvature)
            for k in range(length):
                i, value = entry(columns, start, k)
                changes[i] += step * value
    resistance = curvature = 0.0
    for row in range(len(factors)):
        resistance += constant * factors[row] * changes[row]
        curvature += constant * factors[row]
    best = _best_weight(weights[-1], pull[-1] - resistance, curvature, limits[-1])
    step, weights[-1] = best - weights[-1], best
    for row in range(len(changes)):
        changes[row] += constant * step
    return max(worst, abs(step) * curvature)
