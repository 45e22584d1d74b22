"""One fit: its outputs solved side by side, each by the method that suits it, and a report on them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from margrave.linear import crammer_singer, l1, solving
from margrave.linear.crammer_singer import JointProblem
from margrave.linear.design import Design
from margrave.linear.problem import Monitor, Point, Problem
from margrave.runtime.errors import InputError
from margrave.runtime.progress import progress_bar
from margrave.runtime.threads import Team
from margrave.solver.problem import Settings, Stop

_WORTH_THREADS = 50_000  # Stored values. On fewer, the threads would only wait for each other's Python.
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
        """Solve `count` problems, each of which is built only when a thread is free to take it."""
        design = self.design
        weights = np.empty((count, design.size))

        def solve_one(number: int) -> tuple[Point | None, Monitor]:
            nonlocal weights
            problem, monitor = build(number), Monitor(self.settings, self.team, advance)
            start = starts[number] if starts else None
            with np.errstate(all="ignore"):
                if isinstance(problem, JointProblem):
                    point = crammer_singer.solve(design, problem, start, monitor, self.seed)
                    weights = point.weights.T
                else:
                    point = (l1.minimise if self.is_l1 else solving.solve)(
                        design, problem, start, monitor, self.seed
                    )
                    weights[number] = point.weights
            if not np.isfinite([monitor.objective, monitor.gap]).all():
                raise InputError(
                    "The fit overflows float64: X, y, C or the weights are too large. Scale them down."
                )
            return point if keep_points else None, monitor

        with progress_bar(title, count, self.verbose) as advance:
            is_small = design.count * design.row_entries < _WORTH_THREADS
            points, monitors = zip(*self.team.map(solve_one, range(count), int(is_small)), strict=True)
        return Solution(np.ascontiguousarray(weights.T), list(filter(None, points)), list(monitors))


def warn_if_short(name: str, stop: Stop, gap: float) -> None:
    if stop and (stop != Stop.ROUNDING or gap > _NEGLIGIBLE_GAP):
        message = f"{name} stopped with an optimality gap of {gap:.3g}: {_STOP_MESSAGES[stop]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
