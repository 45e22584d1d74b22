"""The one problem that all five SVMs reduce to.

    minimise    ½ βᵀ(K + R)β - tᵀβ
    subject to  low ≤ β ≤ high, and the sum of β over each group stays as it starts.

β is α times the label's sign. Variable i belongs to kernel row `rows[i]`, and regression has two variables
to a row. There is one group, or two for the ν forms. R is the *ridge*, a diagonal matrix that is zero unless
the loss is squared.

"Gradient" always means the negative gradient, g = t - (K + R)β. The Karush-Kuhn-Tucker (KKT) conditions say
that β is optimal when, in each group, no variable that can rise has a larger g than one that can fall. The
largest such difference is the *gap*. At the optimum the free variables of a group share one value of g, its
*bias*, which is the multiplier of the group's sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np


class Variables(NamedTuple):
    rows: np.ndarray
    beta: np.ndarray
    gradient: np.ndarray
    low: np.ndarray
    high: np.ndarray
    ridge: np.ndarray

    def at(self, beta: np.ndarray, residuals: np.ndarray) -> "Variables":
        """The same variables at another β, where t - Kβ is `residuals`."""
        return self._replace(beta=beta, gradient=residuals - self.ridge * beta)

    def take(self, which: np.ndarray | slice) -> "Variables":
        return Variables(*(values[which] for values in self))

    def objective_terms(self, linear: np.ndarray) -> np.ndarray:
        """They add up to the objective, which is -½βᵀ(g + t)."""
        return self.beta * (self.gradient + linear) / -2


class Problems(NamedTuple):
    """Problems laid end to end. Problem p has variables `starts[p]:starts[p + 1]`.

    The first `splits[p]` of them form one group and the rest, if any, another.
    """

    rows: np.ndarray
    linear: np.ndarray  # t
    low: np.ndarray
    high: np.ndarray
    ridge: np.ndarray
    beta: np.ndarray  # A feasible start. The solver overwrites it.
    starts: np.ndarray
    splits: np.ndarray

    def variables(self) -> Variables:
        """With t for the gradient, as it is at β = 0."""
        return Variables(self.rows, self.beta, self.linear.copy(), self.low, self.high, self.ridge)

    def take(self, numbers: np.ndarray) -> "Problems":
        """A copy of some of the problems."""
        sizes = self.starts[numbers + 1] - self.starts[numbers]
        starts = np.concatenate([[0], sizes.cumsum()])
        at = np.arange(starts[-1]) + (self.starts[numbers] - starts[:-1]).repeat(sizes)
        rows, linear, low, high, ridge, beta = (values[at] for values in self[:6])
        return Problems(rows, linear, low, high, ridge, beta, starts, self.splits[numbers])

    def only(self, places: np.ndarray) -> "Problems":
        """A copy of all the problems, with only the variables at these ascending places."""
        rows, linear, low, high, ridge, beta = (values[places] for values in self[:6])
        starts = places.searchsorted(self.starts)
        splits = places.searchsorted(self.starts[:-1] + self.splits) - starts[:-1]
        return Problems(rows, linear, low, high, ridge, beta, starts, splits)


class Stop(IntEnum):
    """Why a solve ended, from best to worst."""

    OPTIMAL = 0
    ROUNDING = 1  # float64 cannot resolve a gap as small as the tolerance.
    MAX_ITER = 2
    MAX_TIME = 3


# How near a problem is to its KKT conditions. Fields with two entries have one for each group.
KKT_STATUS = np.dtype(
    [
        # These are measured on the variables, and add up over shards.
        ("top", "f8", 2),  # The largest g among variables that can rise: LIBSVM's m(α).
        ("bottom", "f8", 2),  # The smallest g among variables that can fall: LIBSVM's M(α).
        ("free", "f8", 2),  # The number of variables that are off their bounds.
        ("total", "f8", 2),  # The sum of their g.
        ("errors", "f8"),  # Σ|β|·rounding.
        ("squares", "f8"),  # Σ(β·rounding)².
        # These follow from those.
        ("bias", "f8", 2),
        ("gap", "f8"),
        ("tolerance", "f8"),  # The gap that counts as optimal.
        ("target", "f8"),  # The gap to aim for, which allows for rounding.
        ("bound", "f8"),  # The most that rounding can have moved any g.
        ("noise", "f8"),  # How far it typically has.
        # These describe the solve.
        ("objective", "f8"),
        ("steps", "i8"),
        ("rows_computed", "i8"),
        ("stop", "i8"),
    ]
)


@dataclass(frozen=True)
class Settings:
    tolerance: float
    # The ν classifier divides its solution by the margin, half the distance between the biases,
    # so where that is under 1 the tolerance shrinks with it.
    per_margin: bool = False
    max_steps: int = np.iinfo(np.int64).max  # For each problem.
    deadline: float = np.inf  # On the clock of time.monotonic.
    cache_bytes: int = 2**30
    shrinking: bool = True

    @property
    def spare_bytes(self) -> int:
        """The memory for the factors of the methods that take over from SMO, however small the cache is."""
        return max(self.cache_bytes // 2, 2**26)

    @property
    def has_limit(self) -> bool:
        """Whether the user has limited the steps or the time."""
        return self.max_steps < Settings.max_steps or self.deadline < np.inf


@dataclass
class Solutions:
    """The non-zero coefficients of several problems, by problem, and a status on each problem."""

    problems: np.ndarray
    places: np.ndarray  # Among the problem's variables.
    rows: np.ndarray
    beta: np.ndarray
    is_bound: np.ndarray
    statuses: np.ndarray
    # For a linear kernel, Xᵀβ of the problems where it is known more exactly than that sum would give it.
    weights: dict[int, np.ndarray]

    @classmethod
    def of(cls, problems: Problems, statuses: np.ndarray, weights: dict[int, np.ndarray]) -> "Solutions":
        """The problems' β as they stand."""
        used = np.flatnonzero(problems.beta != 0)
        bounds, beta = used.searchsorted(problems.starts), problems.beta[used]
        owners = np.arange(len(statuses)).repeat(bounds[1:] - bounds[:-1])
        is_bound = (beta == problems.low[used]) | (beta == problems.high[used])
        return cls(
            owners, used - problems.starts[owners], problems.rows[used], beta, is_bound, statuses, weights
        )

    @classmethod
    def join(cls, parts: Sequence["Solutions"], numbers: Sequence[np.ndarray] | None = None) -> "Solutions":
        """Put solutions together. `numbers` says which problems each part has; by default, the next ones."""
        if numbers is None:
            ends = np.cumsum([len(part.statuses) for part in parts])
            numbers = np.split(np.arange(ends[-1]), ends[:-1])
        if len(parts) == 1:
            return parts[0]
        statuses = np.empty(sum(map(len, numbers)), KKT_STATUS)
        weights: dict[int, np.ndarray] = {}
        for part, own in zip(parts, numbers, strict=True):
            statuses[own] = part.statuses
            weights |= {int(own[at]): vector for at, vector in part.weights.items()}
        columns = (
            (own[part.problems], part.places, part.rows, part.beta, part.is_bound)
            for part, own in zip(parts, numbers, strict=True)
        )
        owners, places, rows, beta, is_bound = map(np.concatenate, zip(*columns, strict=True))
        return cls(owners, places, rows, beta, is_bound, statuses, weights)

    def take(self, numbers: np.ndarray) -> "Solutions":
        """The solutions of some of the problems, numbered from 0."""
        position = np.full(len(self.statuses), -1)
        position[numbers] = np.arange(len(numbers))
        mine = np.flatnonzero((position >= 0)[self.problems])
        weights = {
            int(position[number]): vector for number, vector in self.weights.items() if position[number] >= 0
        }
        entries = self.places[mine], self.rows[mine], self.beta[mine], self.is_bound[mine]
        return Solutions(position[self.problems[mine]], *entries, self.statuses[numbers], weights)

    def written_into(self, problems: Problems) -> Problems:
        """The same problems, starting from these solutions."""
        beta = np.zeros(len(problems.beta))
        beta[problems.starts[self.problems] + self.places] = self.beta
        return problems._replace(beta=beta)

    def entries(self) -> list[slice]:
        """Where each problem's coefficients are. They lie together, but problems may be in any order."""
        firsts = np.flatnonzero(np.diff(self.problems, prepend=-1)).tolist()
        entries = [slice(0, 0)] * len(self.statuses)
        for first, last in zip(firsts, [*firsts[1:], len(self.problems)], strict=False):
            entries[self.problems[first]] = slice(first, last)
        return entries

    def divided(self, scales: np.ndarray) -> "Solutions":
        """With each problem's coefficients divided by its scale."""
        weights = {problem: vector / scales[problem] for problem, vector in self.weights.items()}
        return replace(self, beta=self.beta / scales[self.problems], weights=weights)
