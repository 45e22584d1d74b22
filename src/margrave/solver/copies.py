"""Solving for the copies of a row only once. Tables of categories have many.

Variables on equal rows, with the same t, sign and group, always have the same gradient. So they act as one
variable whose bounds are the sums of theirs. Variables on equal rows that differ otherwise, such as in their
label, still share one row of the kernel.
"""

import numpy as np

from margrave.runtime.jit import jit
from margrave.solver.problem import Problems

_DUST = 1e-13  # A remainder under this share is rounding, and must not make another support vector.


class MergedCopies:
    """A problem, and the `merged` one to solve instead. `originals` maps each row to its first copy."""

    def __init__(self, problem: Problems, originals: np.ndarray | None) -> None:
        self._problem = self.merged = problem
        if originals is None:
            return
        rows = originals[problem.rows]
        is_second = np.arange(len(rows)) >= problem.splits[0]
        leaders = _leaders(rows, len(originals), 2 * is_second + (problem.high > 0), problem.linear)
        is_leader = leaders == np.arange(len(rows))
        self._merged_places = places = (is_leader.cumsum() - 1)[leaders]
        low, high, beta = (
            np.bincount(places, values) for values in (problem.low, problem.high, problem.beta)
        )
        few = problem._replace(rows=rows).only(np.flatnonzero(is_leader))
        ridge = 1 / np.bincount(places, 1 / problem.ridge) if problem.ridge.any() else few.ridge
        self.merged = few._replace(low=low, high=high, ridge=ridge, beta=beta)

    def unmerged(self) -> Problems:
        """The problem as it was given, with the merged one's β divided between the copies."""
        if self.merged is not self._problem:
            _divide(self.merged, self._merged_places, self._problem)
        return self._problem


@jit
def _leaders(rows: np.ndarray, row_count: int, kinds: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """The variable that each merges into: the last leader of its row and kind, if t is the same."""
    latest, leaders = np.full((row_count, 4), -1), np.empty(len(rows), np.intp)
    for k in range(len(rows)):
        leader = latest[rows[k], kinds[k]]
        leaders[k] = latest[rows[k], kinds[k]] = leader if leader >= 0 and linear[leader] == linear[k] else k
    return leaders


@jit
def _divide(merged: Problems, places: np.ndarray, problem: Problems) -> None:
    """A ridge sets each copy's share. Without one any division is optimal, so the copies fill up in turn."""
    left = merged.beta.copy()
    for k in range(len(places)):
        at, bound = places[k], problem.low[k] + problem.high[k]  # One of the two is 0.
        if merged.beta[at] == merged.low[at] + merged.high[at]:
            problem.beta[k] = bound
        else:
            share = merged.beta[at] * merged.ridge[at] / problem.ridge[k] if problem.ridge[k] else left[at]
            problem.beta[k] = min(max(share, problem.low[k]), problem.high[k])
            left[at] -= problem.beta[k]
            if abs(left[at]) <= _DUST * abs(merged.beta[at]):
                left[at] = 0
