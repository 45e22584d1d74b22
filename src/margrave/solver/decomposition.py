"""Solving one problem of any size, a working set at a time.

Each round picks the worst violators, solves them on their own block, and updates every gradient with one
product. Variables that stay out of play are set aside, and brought up to date before the optimum is
declared. A float32 kernel does most of the work; float64 then confirms the variables that its rounding
leaves in doubt. If the rounds come to cost more than the interior-point method would, that takes over.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from margrave.kernels.cache import RowCache, tabulate
from margrave.kernels.gram import Block, FeatureGram, Gram, LinearGram, TableGram
from margrave.runtime.simd import POSITIONS
from margrave.runtime.threads import serial_blas
from margrave.solver import interior
from margrave.solver.optimality import Rule, assess, in_play, is_certain
from margrave.solver.problem import VERDICT, Settings, Stop, Variables
from margrave.solver.selection import working_set
from margrave.solver.smo import ALL_ROWS, Workspace, make_workspace, solve_blocks

# Its rows are in the second-level cache, yet it takes in enough of the problem to need few rounds.
WORKING_SET = 1024
# A round ends when it has cut its own gap to this share: the rest of the problem has moved on by then.
_ROUND_GAIN = 0.15
_STEPS_PER_VARIABLE = 20  # In one round.
_SHRINK_AT = 0.8  # Copying the variables pays when no more than this share stays.
_SHRINK_EVERY = 3  # Rounds.
_CRAWLING = 100  # Steps for each variable. Ordinary problems take under 5.
# After the interior-point method SMO has only to polish. What this much more cannot close is rounding.
_POLISHING_COST = 100e6
_GRACE = 0.2  # Seconds past the deadline in which gradients may still be brought up to date.
_PIECE_COST = 100e6  # Nanoseconds between looks at the clock.


class _OutOfTimeError(Exception):
    pass


class _Anchor(NamedTuple):
    """A linear solution from the interior-point method, whose gradient comes from w and not from Kβ."""

    beta: np.ndarray
    weights: np.ndarray
    bound: float  # On the rounding of that gradient.


def largest_block(gram: Gram, settings: Settings) -> int:
    """The most variables whose block fits the cache, and takes a tenth of a second at most to compute."""
    entries = min(settings.cache_bytes / gram.dtype.itemsize, _PIECE_COST / gram.cost)
    return min(max(64, int(math.sqrt(entries))), POSITIONS)


class Decomposition:
    """The solve of one problem. `variables` are updated in place.

    `exact` and `fast` are the same matrix, the second perhaps in float32. With `verdict`, the gradient is
    already that of `fast`. `report` hears the gap after each round.
    """

    def __init__(
        self,
        exact: Gram,
        fast: Gram,
        linear: np.ndarray,
        variables: Variables,
        split: int,
        settings: Settings,
        report: Callable[[np.void], None],
        verdict: np.void | None = None,
    ) -> None:
        self._exact, self._linear, self._settings, self._report = exact, linear, settings, report
        self._variables, self._split = variables, split
        self._use(fast, cached=True)
        self._steps = 0 if verdict is None else int(verdict["steps"])
        self._cost = 0.0  # Nanoseconds so far, by estimate: a clock would make results differ between runs.
        self._patience = 5e6
        self._allowance = np.inf
        self._anchor: _Anchor | None = None
        if verdict is None:
            self._gram.focus(np.unique(variables.rows))
            self._refresh(np.arange(len(linear)))
        self._objective = objective(variables, linear)

    def solve(self) -> np.void:
        unconfirmed, slack = np.zeros(len(self._linear), bool), 0.0
        while True:
            verdict = self._descend()
            if self._anchor is not None:
                verdict["bound"] = verdict["noise"] = self._anchor.bound
                break
            if self._limit() or (is_certain(verdict) and self._gram.is_coarse):
                break
            if self._gram.is_coarse:
                unconfirmed[:], slack = True, 2 * verdict["bound"] + verdict["tolerance"]
                self._use(self._exact, cached=verdict["gap"] > 2 * verdict["tolerance"])
            doubtful = np.flatnonzero(unconfirmed & in_play(self._variables, self._split, verdict, slack))
            if len(doubtful):
                self._refresh(doubtful)
                unconfirmed[doubtful] = False
            elif is_certain(verdict) or not self._rescue(verdict, last_resort=True):
                break
        if not is_certain(verdict) or np.isnan(self._variables.gradient).any():
            verdict["stop"] = self._limit() or Stop.ROUNDING
        final = objective(self._variables, self._linear)
        verdict["objective"], verdict["steps"] = self._objective if np.isnan(final) else final, self._steps
        return verdict

    def weights(self) -> np.ndarray | None:
        """Xᵀβ of a linear kernel, if the interior-point method found it."""
        if self._anchor is None or not isinstance(self._exact, LinearGram):
            return None
        beta, weights, _ = self._anchor
        return weights + self._exact.combine(self._variables.rows, self._variables.beta - beta)

    def _use(self, gram: Gram, *, cached: bool) -> None:
        self._gram = RowCache(gram, self._settings.cache_bytes) if cached and gram.is_worth_caching else gram
        self._workspaces: dict[type, Workspace] = {}
        self._largest = min(largest_block(gram, self._settings), 2 * WORKING_SET, len(self._linear))

    def _limit(self) -> Stop:
        """The limit that has been reached, or OPTIMAL, which is false."""
        if self._steps >= self._settings.max_steps:
            return Stop.MAX_ITER
        if self._cost > self._allowance:
            return Stop.ROUNDING
        return Stop.MAX_TIME if time.monotonic() > self._settings.deadline else Stop.OPTIMAL

    def _rule(self) -> Rule:
        return Rule(self._settings.tolerance, self._settings.per_margin, self._gram.is_coarse)

    def _descend(self) -> np.void:
        """Work until the gap over all variables is on target, or nothing more can be done."""
        is_stuck = False
        while True:
            verdict = assess(self._variables, self._split, self._gram.rounding, self._rule())
            if verdict["gap"] <= verdict["target"] or self._limit() or is_stuck:
                return verdict
            before = self._steps
            self._shrinking_pass(verdict)
            is_stuck = self._steps == before

    def _shrinking_pass(self, verdict: np.void) -> None:
        """Solve for fewer and fewer variables, then update the gradients of those that were set aside."""
        whole, rule, split = self._variables, self._rule(), self._split
        places = np.arange(len(whole.beta))
        active = whole.take(places)
        set_aside = []  # Each batch, with the variables that stayed and their β at the time.
        kept, rounds = places[:0], 0
        targets = _Targets(active.rows, self._gram)
        while verdict["gap"] > verdict["target"] and not self._limit():
            self._gram.team.check()
            rounds += 1
            if (
                self._settings.shrinking
                and (rounds % _SHRINK_EVERY == 0 or len(places) <= self._largest)
                and len(places) > ALL_ROWS
            ):
                stays = in_play(active, split, verdict)
                if np.count_nonzero(stays) <= _SHRINK_AT * len(places):
                    gone = places[~stays]
                    whole.beta[places], whole.gradient[places] = active.beta, active.gradient
                    errors = np.abs(whole.beta[gone]) * self._gram.rounding[whole.rows[gone]]
                    noise = math.sqrt(rule.noise**2 + np.square(errors).sum())
                    rule = rule._replace(bound=rule.bound + float(errors.sum()), noise=noise)
                    stay = np.flatnonzero(stays)
                    kept, split = stay.searchsorted(kept[stays[kept]]), int(stay.searchsorted(split))
                    places, active = places[stay], active.take(stay)
                    set_aside.append((gone, places, active.beta.copy()))
                    targets = _Targets(active.rows, self._gram)
            if self._cost > self._patience and self._rescue(verdict):
                return
            kept, has_moved = self._round(active, split, verdict, kept, targets)
            if not has_moved:
                break
            verdict = assess(active, split, self._gram.rounding, rule)
            self._report(verdict)
        whole.beta[places], whole.gradient[places] = active.beta, active.gradient
        for gone, stayed, beta in set_aside:
            change = whole.beta[stayed] - beta
            self._subtract(gone, whole.rows[stayed[change != 0]], change[change != 0])

    def _round(
        self, active: Variables, split: int, verdict: np.void, kept: np.ndarray, targets: "_Targets"
    ) -> tuple[np.ndarray, bool]:
        """Solve one working set. Return the variables to keep for the next, and whether any moved."""
        size = min(WORKING_SET, self._largest)
        if len(active.beta) <= self._largest:
            chosen, aim = np.arange(len(active.beta)), verdict["target"]
        else:
            chosen = working_set(active, split, verdict, kept, size)
            aim = verdict["target"] / 2
        aim = max(aim, _ROUND_GAIN * verdict["gap"])
        part = active.take(chosen)
        block = self._block(part.rows)
        if (layout := type(block.rows)) not in self._workspaces:
            self._workspaces[layout] = make_workspace(block, self._largest)
        most = min(
            _STEPS_PER_VARIABLE * max(len(chosen), WORKING_SET), self._settings.max_steps - self._steps
        )
        result = np.zeros(1, VERDICT)
        solve_blocks(
            block,
            self._workspaces[layout],
            part,
            np.array([0, len(chosen)]),
            chosen.searchsorted([split]),
            np.zeros(1, np.intp),
            self._gram.diagonal,
            self._gram.rounding,
            Rule(float(aim), False, False),
            False,
            np.array([most]),
            result,
        )
        change = part.beta - active.beta[chosen]
        moved = np.flatnonzero(change)
        if not len(moved):
            return kept, False
        self._objective -= (change * (part.gradient + active.gradient[chosen])).sum() / 2
        active.beta[chosen] = part.beta
        active.gradient[:] -= targets.product(part.rows[moved], change[moved])
        steps = int(result["steps"][0])
        self._steps += steps
        self._cost += (
            100e3 + steps * (60 + len(chosen) / 5) + len(active.beta) * (10 + len(moved) * self._gram.cost)
        )
        # Free variables are likely to move again. Those that came in this round have the first claim.
        free = chosen[(part.beta > part.low) & (part.beta < part.high)]
        if len(free) > size // 2:
            was_kept = np.zeros(len(active.beta), bool)
            was_kept[kept] = True
            free = free[np.argsort(was_kept[free], kind="stable")[: size // 2]]
        return free, True

    def _block(self, rows: np.ndarray) -> Block:
        """Most of a full working set moves, so costly values are computed at once, on every thread."""
        gram = self._gram
        if isinstance(gram, FeatureGram) and gram.is_costly and len(rows) > WORKING_SET // 2:
            return TableGram(gram.team, tabulate(gram, rows)).block(np.arange(len(rows)))
        return gram.block(rows)

    def _refresh(self, places: np.ndarray) -> None:
        """Compute these gradients from scratch."""
        rows, beta, gradient = self._variables[:3]
        gradient[places] = self._linear[places]
        self._subtract(places, *net_coefficients(rows, beta))

    def _subtract(self, places: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> None:
        """Take K·weights from these gradients. Those that the deadline leaves no time for become NaN."""
        rows, _, gradient = self._variables[:3]
        if not len(sources):
            return
        pieces = 1
        if self._settings.deadline < np.inf:
            pieces += int(min(len(places) / 64, len(places) * len(sources) * self._exact.cost / _PIECE_COST))
        for piece in range(pieces):
            some = places[piece::pieces]  # Every piece has its share of each class.
            if piece and time.monotonic() > self._settings.deadline + _GRACE:
                gradient[some] = np.nan
            else:
                gradient[some] -= _Targets(rows[some], self._gram, focus=False).product(sources, weights)

    def _check(self) -> None:
        self._gram.team.check()
        if time.monotonic() > self._settings.deadline:
            raise _OutOfTimeError

    def _rescue(self, verdict: np.void, *, last_resort: bool = False) -> bool:
        """Try the interior-point method, if it would now be the cheaper. Return whether it moved β."""
        self._patience = 2 * self._cost
        if self._allowance < np.inf:
            return False
        start = self._variables

        def excess(point: Variables) -> float:
            found = assess(point, self._split, self._exact.rounding, self._rule())
            return float(found["gap"] - found["tolerance"])

        try:
            with serial_blas(), np.errstate(all="ignore"):
                factor, is_data = self._factor(last_resort)
                if factor is None:
                    return False
                self._allowance = 3 * self._cost + _POLISHING_COST
                solution = interior.solve_factored(
                    factor, self._linear, start, self._split, excess, self._check
                )
                if solution is None:
                    return False
                beta, weights, is_exact, steps = solution
                is_anchor = is_data and is_exact
                fitted = factor @ weights if is_anchor else self._exact.product(start.rows, start.rows, beta)
        except _OutOfTimeError:
            return False
        self._steps = min(self._steps + steps, self._settings.max_steps)
        found = start._replace(beta=beta, gradient=self._linear - fitted)
        is_closer = excess(found) < verdict["gap"] + verdict["noise"]
        if not (is_closer or objective(found, self._linear) < self._objective):
            return False
        start.beta[:], start.gradient[:] = beta, found.gradient
        self._objective = objective(found, self._linear)
        if is_anchor:
            self._anchor = _Anchor(beta, weights, 1e-15 * np.abs(factor * weights).sum(axis=1).max())
        self._use(self._exact, cached=True)
        return True

    def _factor(self, last_resort: bool) -> tuple[np.ndarray | None, bool]:
        """Return F with K = FFᵀ if an affordable one exists, and whether it is the data itself."""
        gram, rows = self._exact, self._variables.rows
        fits = max(self._settings.cache_bytes // 4, 2**24) // (16 * len(rows))
        rank = interior.affordable_rank(self._cost, len(rows))
        if isinstance(gram, LinearGram):
            width = gram.X.shape[1]
            is_held = width <= fits or not sparse.issparse(gram.X)
            if is_held and width <= (min(4096, max(256, len(rows))) if last_resort else min(4096, rank)):
                X = gram.X[rows].astype(np.float64, copy=False)
                return X.toarray() if sparse.issparse(X) else X, True
        if self._steps < _CRAWLING * len(rows) or last_resort:
            return None, False
        return interior.low_rank_factor(gram, rows, min(4096, rank, fits), self._check), False


class _Targets:
    """The kernel rows of some variables. A row that two of them share is computed once."""

    def __init__(self, rows: np.ndarray, gram: Gram, *, focus: bool = True) -> None:
        is_used = np.zeros(len(gram.diagonal), bool)
        is_used[rows] = True
        self._gram, self._rows = gram, np.flatnonzero(is_used)
        self._places = (np.cumsum(is_used) - 1)[rows]
        if focus:
            gram.focus(self._rows)

    def product(self, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._gram.product(self._rows, sources, weights)[self._places]


def net_coefficients(rows: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with a non-zero sum of β, and those sums."""
    sums = np.bincount(rows, beta)
    used = np.flatnonzero(sums)
    return used, sums[used]


def objective(variables: Variables, linear: np.ndarray) -> float:
    """½βᵀKβ - tᵀβ, which is -½βᵀ(g + t)."""
    return float(-(variables.beta * (variables.gradient + linear)).sum() / 2)
