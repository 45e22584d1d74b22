"""Choosing the method for a problem, from the shape of the data and from how the solve goes."""

import numpy as np

from margrave.linear import coordinate, newton
from margrave.linear.design import Design, LocalDesign
from margrave.linear.problem import Monitor, Point, Problem, feasible

_FEW_COLUMNS = 128  # Up to here, a Newton step costs little more than a sweep.
_TALL = 4  # Rows for each column.
# On tall data, sweeps need about this many times C·‖x‖² iterations.
_SWEEPS_PER_STIFFNESS = 8


def _sweep_budget(design: LocalDesign, problem: Problem) -> float:
    """Return about how many sweeps Newton's method would cost, or 0 if sweeps are not worth a try."""
    if design.size <= _FEW_COLUMNS:
        return 0
    budget, rows = 20 if problem.loss.is_squared else 40, np.count_nonzero(problem.costs > 0)
    if rows < _TALL * design.size:
        return 10 * budget
    if not design.is_sparse:  # Even a few sweeps drop most rows from the first Hessian, which is costly here.
        return budget
    return budget if _SWEEPS_PER_STIFFNESS * (problem.costs @ design.squares) / rows < budget else 0


def solve(design: Design, problem: Problem, start: Point | None, monitor: Monitor, seed: int) -> Point:
    """Solve a problem with the L2 penalty. The monitor is left holding the result's status."""
    start = start and start._replace(beta=feasible(problem, start.beta))
    if isinstance(design, LocalDesign) and not monitor.limit() and (budget := _sweep_budget(design, problem)):
        start = coordinate.descend(design, problem, start, monitor, seed, budget)
        if monitor.stop is not None:
            return start
    return newton.minimise(design, problem, start, monitor)
