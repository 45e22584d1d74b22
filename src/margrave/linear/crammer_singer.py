"""The multi-class SVM of Crammer and Singer (JMLR 2, 2001), which learns all classes' weights W together.

    P(W) = ½‖W‖² + Σ cᵢ·(maxₘ zᵢₘ - fᵢy),   where fᵢ = Wᵀxᵢ, y is row i's class and zᵢₘ = fᵢₘ + [m ≠ y]

The dual gives each row *shares* sᵢ that are at least 0 and add up to 1, and βᵢ = cᵢ·(e_y - sᵢ). At the
optimum W = Xᵀβ, and only the classes with the largest z have a share. The two methods are those of
`coordinate` and `newton`, with a projection onto that simplex in place of clipping. The intercepts are W's
last row.
"""

from typing import NamedTuple

import numpy as np

from margrave.cluster import map_rows, sum_rows
from margrave.kernels.rows import Features
from margrave.linear.coordinate import iterations_left, shuffle
from margrave.linear.design import Design, LocalDesign
from margrave.linear.hessian import MOST_COLUMNS, conjugate_gradients, inverse
from margrave.linear.loops import entry, extent, fetch_row
from margrave.linear.newton import ACCURACY, MOST_NARROWING, Stall, narrowing
from margrave.linear.problem import Monitor, Point, Status
from margrave.linear.products import times, transposed_times
from margrave.runtime.aliases import Matrix
from margrave.runtime.jit import jit, jit_helper, jit_sums

_FEW_WEIGHTS = 512  # Up to here, Newton's method goes first.
_SWEEP_BUDGET = 300
_CHECK_EVERY = 3  # Iterations between checks of the gap.
_SHRINKING = 10  # A row is set aside if one class leads by this many times the mean row's gap.


class JointProblem(NamedTuple):
    codes: np.ndarray
    classes: int
    costs: np.ndarray
    intercept_penalty: float


class _Solver:
    def __init__(self, design: Design, problem: JointProblem, monitor: Monitor) -> None:
        self.design, self.problem, self.monitor = design, problem, monitor
        self.own = problem.codes[:, None] == np.arange(problem.classes)
        self.costs = problem.costs[:, None]
        self.ridge = np.append(np.ones(design.size - 1), problem.intercept_penalty)[:, None]

    def outputs(self, weights: np.ndarray) -> np.ndarray:
        design = self.design
        return np.concatenate(map_rows(_outputs, design.X, weights=weights, constant=design.constant))

    def combined(self, beta: np.ndarray) -> np.ndarray:
        return sum_rows(_combined, self.design.X, beta, constant=self.design.constant)

    def assess(self, weights: np.ndarray, z: np.ndarray, shares: np.ndarray, combined: np.ndarray) -> Status:
        costs, top = self.problem.costs, z.max(axis=1)
        objective = np.vdot(self.ridge * weights, weights) / 2 + costs @ (top - z[self.own])
        row_gap = costs @ np.einsum("ij,ij->i", shares, top[:, None] - z)
        weight_gap = (np.square(self.ridge * weights - combined) / self.ridge).sum() / 2
        return Status(float(objective), float(row_gap), float(weight_gap))

    def descend(self, design: LocalDesign, seed: int) -> Point:
        """Improve one row's shares at a time, until the monitor stops it or it proves slow."""
        codes, classes, costs, penalty = self.problem
        weights, shares, monitor = np.zeros((design.size, classes)), self.own.astype(np.float64), self.monitor
        generator, everyone, gaps = np.array([seed], np.uint64), np.flatnonzero(costs > 0), []
        order, intercept_step = everyone.copy(), design.constant / penalty
        while True:
            for _ in range(_CHECK_EVERY):
                for _ in range(min(len(everyone) // max(len(order), 1), 20)):
                    shuffle(order, generator)
                    _sweep(design.rows, design.squares, codes, costs, order, intercept_step, shares, weights)
                monitor.iterations += 1
                if monitor.limit():
                    break
            z = self.outputs(weights) + ~self.own
            status = self.assess(weights, z, shares, self.ridge * weights)
            gaps.append(status.gap)
            left = _CHECK_EVERY * iterations_left(gaps, monitor.settings.tolerance)
            point = Point(weights, self.costs * (self.own - shares))
            if monitor.is_finished(point, status) or left > _SWEEP_BUDGET:
                return point
            is_sole = shares == 1
            lead = np.where(is_sole, z, -np.inf).max(axis=1) - np.where(is_sole, -np.inf, z).max(axis=1)
            order = everyone[lead[everyone] < _SHRINKING * status.row_gap / costs.sum()]

    def minimise(self, weights: np.ndarray) -> Point:
        """The augmented Lagrangian method: the shares are the projection of centres + σ·z."""
        monitor, z = self.monitor, self.outputs(weights) + ~self.own
        sigma, centres = 1.0, self.own.astype(np.float64)
        stall, decrement, length = Stall(), np.inf, 1.0
        while True:
            shares = _projected(centres + sigma * z)
            point = Point(weights, self.costs * (self.own - shares))
            combined = self.combined(point.beta)
            status = self.assess(weights, z, shares, combined)
            if monitor.is_finished(point, status) or stall.ends(monitor, length * decrement):
                return point
            if growth := narrowing(status, decrement, monitor):
                sigma, centres = min(sigma * growth, MOST_NARROWING), shares
                shares = _projected(centres + sigma * z)
                combined = self.combined(self.costs * (self.own - shares))
            descent = combined - self.ridge * weights
            step = self.newton_step(shares > 0, sigma, descent)
            changes, penalised = self.outputs(step), self.ridge * step
            first_slope = -np.vdot(descent, step)
            length, low, high = 1.0, (0.0, first_slope), None
            for _ in range(20):  # Regula falsi finds where the slope along the step is near 0.
                beta = self.costs * (self.own - _projected(centres + sigma * (z + length * changes)))
                slope = np.vdot(weights + length * step, penalised) - np.vdot(beta, changes)
                if (slope <= 0 and high is None) or abs(slope) <= -0.1 * first_slope or not first_slope < 0:
                    break
                low, high = ((length, slope), high) if slope < 0 else (low, (length, slope))
                assert high is not None
                length = low[0] + (high[0] - low[0]) * min(max(low[1] / (low[1] - high[1]), 0.1), 0.9)
            weights, z, decrement = weights + length * step, z + length * changes, -first_slope / 2
            monitor.iterations += 1

    def newton_step(self, has_share: np.ndarray, sigma: float, descent: np.ndarray) -> np.ndarray:
        """A row with shares in the classes S adds σ·c·(I - 11ᵀ/|S|) ⊗ xxᵀ to the Hessian, over S."""
        design, (size, classes) = self.design, descent.shape
        counts, costs = has_share.sum(axis=1), sigma * self.problem.costs
        has_share &= (counts > 1)[:, None]
        by_class, each = np.ascontiguousarray(has_share.T), costs / counts
        if descent.size <= MOST_COLUMNS:
            matrix = np.zeros((classes, size, classes, size))
            for a, b in zip(*np.nonzero(np.triu(by_class.astype(np.float32) @ has_share, 1)), strict=True):
                block = design.weighted(each * (by_class[a] & by_class[b])).gram()
                matrix[a, :, b] = matrix[b, :, a] = -block
                matrix[a, :, a] += block
                matrix[b, :, b] += block
            solve = inverse(matrix.reshape(descent.size, -1), np.tile(self.ridge.ravel(), classes))
            return solve(descent.T.ravel()).reshape(classes, size).T.copy()

        def multiply(vector: np.ndarray) -> np.ndarray:
            step = vector.reshape(descent.shape)
            bend = sum_rows(_curvature, design.X, has_share, costs, step=step, constant=design.constant)
            return (self.ridge * step + bend).ravel()

        # One diagonal serves all classes, so that the steps of a column keep adding up to 0.
        diagonal = design.weighted(costs * (counts - 1) / classes).gram_diagonal()[:, None] + self.ridge
        scales = diagonal.repeat(classes)
        step, _ = conjugate_gradients(
            multiply, lambda v: v / scales, descent.ravel(), ACCURACY, 500, self.monitor
        )
        return step.reshape(descent.shape)


def solve(design: Design, problem: JointProblem, start: Point | None, monitor: Monitor, seed: int) -> Point:
    """Return weights with a column for each class. The monitor is left holding their status."""
    solver = _Solver(design, problem, monitor)
    if isinstance(design, LocalDesign) and design.size * problem.classes > _FEW_WEIGHTS:
        found = solver.descend(design, seed)
        if monitor.stop is not None:
            return found
        start = start or found
    return solver.minimise(np.zeros((design.size, problem.classes)) if start is None else start.weights)


def _outputs(X: Matrix, weights: np.ndarray, constant: float) -> np.ndarray:
    return times(X, weights[:-1]) + constant * weights[-1]


def _combined(X: Matrix, beta: np.ndarray, constant: float) -> np.ndarray:
    return np.vstack([transposed_times(X, beta), constant * beta.sum(axis=0)])


def _curvature(
    X: Matrix, has_share: np.ndarray, costs: np.ndarray, step: np.ndarray, constant: float
) -> np.ndarray:
    which = np.flatnonzero(has_share.any(axis=1))
    X, has_share = X[which], has_share[which]
    changes = _outputs(X, step, constant) * has_share
    changes -= changes.sum(axis=1, keepdims=True) / has_share.sum(axis=1, keepdims=True)
    return _combined(X, changes * has_share * costs[which, None], constant)


@jit_helper
def _project(values: np.ndarray) -> None:
    """Move to the nearest point of the simplex, by Michelot's method: raise a level until it is stable."""
    top = values[0]
    for m in range(len(values)):
        top = max(top, values[m])
    level, count = -1.0, 0  # The level is measured from the top, so that large values lose no digits.
    for _ in range(len(values)):
        total, above = 0.0, 0
        for m in range(len(values)):
            if values[m] - top > level:
                total, above = total + (values[m] - top), above + 1
        if above == count:
            break
        level, count = (total - 1) / above, above
    for m in range(len(values)):
        values[m] = max(values[m] - top - level, 0.0)


@jit
def _projected(values: np.ndarray) -> np.ndarray:
    for i in range(len(values)):
        _project(values[i])
    return values


@jit_sums
def _sweep(
    rows: Features,
    squares: np.ndarray,
    codes: np.ndarray,
    costs: np.ndarray,
    order: np.ndarray,
    intercept_step: float,
    shares: np.ndarray,
    weights: np.ndarray,
) -> None:
    classes = shares.shape[1]
    values = np.empty(classes)
    for k in range(len(order)):
        fetch_row(rows, extent(rows, order[min(k + 4, len(order) - 1)])[0])
        i = order[k]
        start, length = extent(rows, i)
        for m in range(classes):
            values[m] = weights[-1, m] + (m != codes[i])
        for at in range(length):
            column, value = entry(rows, start, at)
            for m in range(classes):
                values[m] += value * weights[column, m]
        rate = 1 / max(costs[i] * (squares[i] + intercept_step), 1e-200)
        for m in range(classes):
            values[m] = shares[i, m] + rate * values[m]
        _project(values)
        for m in range(classes):
            step = costs[i] * (shares[i, m] - values[m])
            if step != 0:
                shares[i, m] = values[m]
                weights[-1, m] += intercept_step * step
                for at in range(length):
                    column, value = entry(rows, start, at)
                    weights[column, m] += step * value
