"""One fit: its outputs solved side by side, each by the method that suits it, and a report on them."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from margrave.linear import crammer_singer, l1, outliers
from margrave.linear.crammer_singer import JointProblem
from margrave.linear.design import Design
from margrave.linear.problem import Monitor, Point, Problem
from margrave.runtime.errors import InputError
from margrave.runtime.progress import progress_bar
from margrave.runtime.threads import Team
from margrave.solver.problem import Settings, Stop

_WORTH_THREADS = 400_000  # Stored values. On fewer, the threads would only wait for each other's Python.
_NEGLIGIBLE_GAP = 1e-8  # A fit that rounding stopped within this gap passes without a warning.
_STOP_MESSAGES = {
    Stop.ROUNDING: "float64 cannot show a smaller one at this scale. Scale the features, or lower C.",
    Stop.MAX_ITER: "it reached max_iter. Raise that limit, or scale the features.",
    Stop.MAX_TIME: "it reached max_time. Raise that limit, or scale the features.",
}


class Solution(NamedTuple):
    weights: np.ndarray  # A column for each output. The last row holds the intercepts.
    points: list[Point]  # One for each problem, if they were asked for.
    monitors: list[Monitor]

    @property
    def stop(self) -> Stop:
        return max(monitor.stop or Stop.OPTIMAL for monitor in self.monitors)


@dataclass
class Training:
    design: Design
    team: Team
    settings: Settings
    seed: int
    verbose: bool
    is_l1: bool = False

    def solve(
        self,
        count: int,
        build: Callable[[int], Problem | JointProblem],
        starts: Sequence[Point] = (),
        *,
        keep_points: bool = False,
        title: str = "Training",
    ) -> Solution:
        """Solve `count` problems, each of which is built only when a thread is free to take it.

        A class that `max_time` left untouched would spoil the whole model. So each problem first gets only
        its share of the time, and those that it cuts short then go on with what is left.
        """
        design, settings = self.design, self.settings
        weights = np.empty((design.size, count))
        points: list[Point | None] = list(starts) or [None] * count
        threads = 1 if design.count * design.row_entries < _WORTH_THREADS else self.team.size

        def solve_one(number: int, waiting: int) -> None:
            nonlocal weights
            monitor, now = monitors[number], time.monotonic()
            share = (settings.deadline - now) * min(threads / waiting, 1)
            monitor.settings, monitor.stop = replace(settings, deadline=now + share), None
            point = self._solve_problem(build(number), points[number], monitor)
            if point.weights.ndim == 2:
                weights = point.weights
            else:
                weights[:, number] = point.weights
            points[number] = point if keep_points or monitor.stop == Stop.MAX_TIME else None

        def solve_some(numbers: list[int]) -> None:
            self.team.map(lambda at: solve_one(numbers[at], len(numbers) - at), range(len(numbers)), threads)

        with progress_bar(title, count, self.verbose) as advance:
            monitors, unfinished = (
                [Monitor(settings, self.team, advance) for _ in range(count)],
                list(range(count)),
            )
            while unfinished:
                solve_some(unfinished)
                unfinished = [number for number in unfinished if monitors[number].stop == Stop.MAX_TIME]
                if time.monotonic() > settings.deadline:
                    break
        return Solution(weights, list(filter(None, points)) if keep_points else [], monitors)

    def _solve_problem(self, problem: Problem | JointProblem, start: Point | None, monitor: Monitor) -> Point:
        with np.errstate(all="ignore"):
            if isinstance(problem, JointProblem):
                point = crammer_singer.solve(self.design, problem, start, monitor, self.seed)
            else:
                method = l1.minimise if self.is_l1 else outliers.solve
                point = method(self.design, problem, start, monitor, self.seed)
        if not np.isfinite([monitor.objective, monitor.gap]).all():
            raise InputError(
                "The fit overflows float64: X, y, C or the weights are too large. Scale them down."
            )
        return point


def warn_if_short(name: str, stop: Stop, gap: float) -> None:
    if stop and (stop != Stop.ROUNDING or gap > _NEGLIGIBLE_GAP):
        message = f"{name} stopped with an optimality gap of {gap:.3g}: {_STOP_MESSAGES[stop]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
