"""Starting problems from their solutions under narrower bounds, as a search along C can."""

from typing import NamedTuple

import numpy as np

from margrave.solver.problem import Problems, Solutions, Stop


class WarmStart(NamedTuple):
    solutions: Solutions
    growth: float  # Of every bound.
    sums_grow: bool  # Whether the groups' sums grow with the bounds.

    def settled(self) -> np.ndarray:
        """Mark the problems whose solution touched no outer bound, and so is still optimal."""
        solutions = self.solutions
        touches = np.bincount(solutions.problems[solutions.is_bound], minlength=len(solutions.verdicts))
        return (touches == 0) & (solutions.verdicts["stop"] == Stop.OPTIMAL) & (not self.sums_grow)

    def seed(self, problems: Problems, numbers: np.ndarray) -> Problems:
        """A solution that is mostly at its bounds grows with them. Another is near the optimum as it is."""
        solutions = self.solutions
        position = np.full(len(solutions.verdicts), -1)
        position[numbers] = np.arange(len(numbers))
        mine = np.flatnonzero((position >= 0)[solutions.problems])
        owners, beta, is_bound = (
            position[solutions.problems[mine]],
            solutions.beta[mine],
            solutions.is_bound[mine],
        )
        grows = (np.bincount(owners, is_bound - 0.5, len(numbers)) > 0) | self.sums_grow
        at = problems.starts[owners] + solutions.places[mine]
        grown = np.where(
            is_bound, problems.low[at] + problems.high[at], beta * self.growth
        )  # One bound is 0.
        start = np.zeros(len(problems.beta))
        start[at] = np.where(grows[owners], grown, beta)
        return problems._replace(beta=start.clip(problems.low, problems.high))
