"""Starting problems from solutions under narrower bounds, as a search along C can, or another solver's."""

from typing import NamedTuple

import numpy as np

from margrave.solver.problem import Problems, Solutions, Stop


class WarmStart(NamedTuple):
    solutions: Solutions
    growth: float  # Of every bound.
    sums_grow: bool  # Whether the groups' sums grow with the bounds.
    has_ridge: bool = False  # A ridge shrinks as the bounds grow.

    def settled(self) -> np.ndarray:
        """Mark the problems whose solution touched no outer bound, and so is still optimal."""
        solutions = self.solutions
        touches = np.bincount(solutions.problems[solutions.is_bound], minlength=len(solutions.statuses))
        is_same_problem = not (self.sums_grow or self.has_ridge)
        return (touches == 0) & (solutions.statuses["stop"] == Stop.OPTIMAL) & is_same_problem

    def seed(self, problems: Problems, numbers: np.ndarray) -> Problems:
        """A solution that is mostly at its bounds grows with them. Another is near the optimum as it is."""
        old = self.solutions.take(numbers)
        grows = (np.bincount(old.problems, old.is_bound - 0.5, len(numbers)) > 0) | self.sums_grow
        at = problems.starts[old.problems] + old.places
        low, high = problems.low[at], problems.high[at]
        grown = np.where(old.is_bound, low + high, old.beta * self.growth)  # One of the bounds is 0.
        old.beta = np.where(grows[old.problems], grown, old.beta).clip(low, high)
        return old.written_into(problems)


class HeadStart(NamedTuple):
    """What another solver reached on these very problems. Those that it did not finish go on from there."""

    solutions: Solutions

    def settled(self) -> np.ndarray:
        return self.solutions.statuses["stop"] == Stop.OPTIMAL

    def seed(self, problems: Problems, numbers: np.ndarray) -> Problems:
        return self.solutions.take(numbers).written_into(problems)
