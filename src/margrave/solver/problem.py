"""The one problem that all five SVMs reduce to.

    minimise    ½ βᵀKβ - tᵀβ
    subject to  low ≤ β ≤ high, and the sum of β over each group stays as it starts.

β carries the label's sign. Variable i belongs to kernel row `rows[i]`; regression has two to a row.
There is one group, or two for the ν forms. With the gradient taken as g = t - Kβ, β is optimal when,
in each group, no variable that can rise has a larger g than one that can fall. The largest such
difference is the *gap*, and the value that g then shares on the free variables is the group's *level*.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np


class Variables(NamedTuple):
    rows: np.ndarray
    beta: np.ndarray
    gradient: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def take(self, which: np.ndarray | slice) -> "Variables":
        return Variables(*(values[which] for values in self))


class Problems(NamedTuple):
    """Problems laid end to end. Problem p has variables `starts[p]:starts[p + 1]`.

    The first `splits[p]` of them form one group and the rest, if any, another.
    """

    rows: np.ndarray
    linear: np.ndarray  # t
    low: np.ndarray
    high: np.ndarray
    beta: np.ndarray  # A feasible start. The solver overwrites it.
    starts: np.ndarray
    splits: np.ndarray


class Stop(IntEnum):
    """Why a solve ended, from best to worst."""

    OPTIMAL = 0
    ROUNDING = 1  # float64 cannot resolve a gap as small as the tolerance.
    MAX_ITER = 2
    MAX_TIME = 3


# Where a problem stands. The fields with two entries have one for each group.
VERDICT = np.dtype(
    [
        ("top", "f8", 2),  # The largest g that can rise.
        ("bottom", "f8", 2),  # The smallest g that can fall.
        ("level", "f8", 2),
        ("gap", "f8"),
        ("tolerance", "f8"),  # The gap that counts as optimal.
        ("target", "f8"),  # The gap to aim for, which allows for rounding.
        ("bound", "f8"),  # The most that rounding can have moved any g.
        ("noise", "f8"),  # How far it typically has.
        ("objective", "f8"),
        ("steps", "i8"),
        ("rows_computed", "i8"),
        ("stop", "i8"),
    ]
)


@dataclass(frozen=True)
class Settings:
    tolerance: float
    # The ν classifier divides its solution by the margin, half the distance between the levels,
    # so where that is under 1 the tolerance shrinks with it.
    per_margin: bool = False
    max_steps: int = np.iinfo(np.int64).max  # For each problem.
    deadline: float = np.inf  # On the clock of time.monotonic.
    cache_bytes: int = 2**30
    shrinking: bool = True


@dataclass
class Solutions:
    """The non-zero coefficients of several problems, by problem, and a verdict on each problem."""

    problems: np.ndarray
    places: np.ndarray  # Among the problem's variables.
    rows: np.ndarray
    beta: np.ndarray
    is_bound: np.ndarray
    verdicts: np.ndarray
    # For a linear kernel, Xᵀβ of the problems where it is known more exactly than that sum would give it.
    weights: dict[int, np.ndarray] = field(default_factory=dict)

    def entries(self) -> list[slice]:
        """Where each problem's coefficients are. They lie together, but problems may be in any order."""
        firsts = np.flatnonzero(np.diff(self.problems, prepend=-1)).tolist()
        entries = [slice(0, 0)] * len(self.verdicts)
        for first, last in zip(firsts, [*firsts[1:], len(self.problems)], strict=False):
            entries[self.problems[first]] = slice(first, last)
        return entries

    def divide(self, scales: np.ndarray) -> None:
        """Divide each problem's coefficients by its scale."""
        self.beta = self.beta / scales[self.problems]
        self.weights = {problem: vector / scales[problem] for problem, vector in self.weights.items()}
