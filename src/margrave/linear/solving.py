"""Choosing the method for a problem, from the shape of the data and from how the solve goes."""

from margrave.linear import coordinate, newton
from margrave.linear.design import Design, LocalDesign
from margrave.linear.problem import Monitor, Point, Problem, feasible

_FEW_COLUMNS = 128  # Up to here, a Newton step costs little more than a sweep.
_SWEEP_BUDGET = 100  # Newton's method usually costs about this many sweeps on wider data.


def solve(design: Design, problem: Problem, start: Point | None, monitor: Monitor, seed: int) -> Point:
    """Solve a problem with the L2 penalty. The monitor is left holding the result's status."""
    if isinstance(design, LocalDesign) and design.size > _FEW_COLUMNS:
        start = start and start._replace(beta=feasible(problem, start.beta))
        start = coordinate.descend(design, problem, start, monitor, seed, _SWEEP_BUDGET)
        if monitor.stop is not None:
            return start
    return newton.minimise(design, problem, start and start.weights, monitor)
