"""Regression with the plain loss, where a few targets are so far out that they make up most of the objective.

One target of 99999999 among targets near 1 puts any model, even w = 0, within a small share of the optimum.
But a row whose β is at its bound pulls equally hard however far off its target is. So those targets are
brought in to a fence around the others, and the gap is measured on that problem. If their β all end at their
bounds, the solution is that of the given problem. If not, the model can reach them, and the fence moves out.
"""

from collections.abc import Iterator

import numpy as np

from margrave.linear import solving
from margrave.linear.design import Design
from margrave.linear.problem import Monitor, Point, Problem, assess
from margrave.solver.problem import Stop

_FENCE = 30  # Its distance from the median target, in median deviations. It also moves out by this factor.
_DOMINANCE = 3  # A fence is used if the loss beyond it is this many times that of predicting the median.


def solve(design: Design, problem: Problem, start: Point | None, monitor: Monitor, seed: int) -> Point:
    """Do as `solving.solve` does, without letting far targets loosen the tolerance."""
    for targets in _fenced_targets(problem):
        monitor.change_problem()
        start = solving.solve(design, problem._replace(targets=targets), start, monitor, seed)
        residuals = problem.targets - design.outputs(start.weights)
        status = assess(problem, start, residuals, design.weighted(start.beta).total())
        monitor.change_problem()
        monitor.objective, monitor.gap = status.objective, status.gap
        sides = np.sign(problem.targets - targets)
        are_at_bounds = (start.beta * sides >= problem.costs)[sides != 0].all()
        if monitor.stop != Stop.OPTIMAL and monitor.limit():
            return start
        if are_at_bounds and status.gap <= monitor.settings.tolerance:
            monitor.stop = Stop.OPTIMAL
            return start
    return solving.solve(design, problem, start, monitor, seed)


def _fenced_targets(problem: Problem) -> Iterator[np.ndarray]:
    """Yield the targets within wider and wider fences, for as long as what lies beyond is dominant."""
    loss, targets, costs, _ = problem
    if loss.is_squared or loss.is_one_sided:
        return
    counted = targets[costs > 0]
    median = np.median(counted) if len(counted) else 0.0
    deviations = np.abs(counted[counted != median] - median)  # Many targets may share one value, such as 0.
    reach = _FENCE * max(np.median(deviations), loss.epsilon) if len(deviations) else np.inf
    while True:
        fenced = targets.clip(median - reach, median + reach)
        if not costs @ np.abs(targets - fenced) > _DOMINANCE * (costs @ np.abs(fenced - median)):
            return
        yield fenced
        reach *= _FENCE
