"""Solving one problem of any size, a working set at a time.

Each round picks the worst violators, improves them on their own block of the kernel, and updates every
gradient with one product. Variables that stay out of play are set aside (shrinking), and brought up to date
before the optimum is declared. A float32 kernel does most of the work. float64 then recomputes the
gradients that its rounding leaves in doubt.

Rounds use SMO until it slows down. Then a kernel of low rank goes to the interior-point method, and any
other problem takes turns between SMO and the active-set method. These choices rest on *costs*, which are
estimated nanoseconds: a real clock would make results differ between runs.
"""

import math
import time
from collections.abc import Callable

import numpy as np

from margrave.runtime.errors import InputError
from margrave.runtime.threads import serial_blas
from margrave.solver.active_set import ActiveSet
from margrave.solver.low_rank import LowRankSolver
from margrave.solver.optimality import StoppingRule, doubt, is_certain
from margrave.solver.problem import KKT_STATUS, Settings, Stop
from margrave.solver.shard import WORKING_SET, Shards, WorkingSet, net_coefficients
from margrave.solver.smo import Workspaces, solve_blocks

# A round of SMO ends when its gap falls to this share of the overall gap. Other variables then matter more.
_ROUND_GAIN = 0.15
_STEPS_IN_A_ROUND = 20  # For each variable of the working set.
_FIRST_REVIEW = 5e6  # The cost at which other methods are first considered.
_SLOW_STEPS = 30  # Steps of SMO for each variable. Ordinary problems take under 5.
_ACTIVE_SET_SHARE = 4  # The active-set method's turn may cost this many times all the work before it.
_POLISHING_COST = 100e6  # After the interior-point method, a gap that this much SMO cannot close is rounding.
_NEAR_NOISE = 100  # If the active-set method stalls within this multiple of the noise, rounding is the cause.
# A problem is refused after this many steps for each variable, or the second number if that is more.
_MOST_STEPS, _MOST_STEPS_IF_SMALL = 2000, 20_000_000


class Decomposition:
    """The solve of one problem. `rows` and `beta` are the whole problem's, and `shards` keep `beta` current.

    After each round, `report` is called with the share of the work that was done since the last call.
    """

    def __init__(
        self,
        shards: Shards,
        rows: np.ndarray,
        beta: np.ndarray,
        settings: Settings,
        report: Callable[[float], None],
        low_rank: LowRankSolver | None = None,
    ) -> None:
        self._shards, self._rows, self._beta = shards, rows, beta
        self._settings, self._report, self._low_rank = settings, report, low_rank
        self._workspaces = Workspaces()
        self.steps = 0
        self._cost, self._next_review, self._cost_limit = 0.0, _FIRST_REVIEW, np.inf
        self._first_gap = self._share_done = 0.0
        self._kept = rows[:0]

    def solve(self, *, has_gradient: bool = False) -> np.void:
        """Return the final status. `has_gradient` says that the shards already hold the gradient at β."""
        shards, slack = self._shards, 0.0
        if not has_gradient:
            shards.refresh(*self._coefficients())
        self._objective = shards.objective()
        while True:
            status = self._descend()
            if self._low_rank and self._low_rank.rounding is not None:
                status["bound"] = status["noise"] = self._low_rank.rounding
                break
            if self._limit() or (is_certain(status) and shards.is_float32):
                break
            if shards.is_float32:
                slack = doubt(status)
                shards.use_exact(cached=status["gap"] > 2 * status["tolerance"])
            if slack and shards.confirm(status, slack, *self._coefficients()):
                continue
            if is_certain(status) or not self._try_interior_point(status, None):
                break
        final = shards.objective()
        if not is_certain(status) or math.isnan(final):
            status["stop"] = self._limit() or Stop.ROUNDING
        status["objective"], status["steps"] = self._objective if math.isnan(final) else final, self.steps
        self._report(1 - self._share_done)
        return status

    def _coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        return net_coefficients(self._rows, self._beta)

    def _limit(self) -> Stop:
        """Return the limit that has been reached, or `Stop.OPTIMAL`, which is 0, if there is none."""
        if self.steps >= self._settings.max_steps:
            return Stop.MAX_ITER
        if self._cost > self._cost_limit:
            return Stop.ROUNDING
        return Stop.MAX_TIME if time.monotonic() > self._settings.deadline else Stop.OPTIMAL

    @property
    def _is_converging_slowly(self) -> bool:
        return self.steps >= _SLOW_STEPS * len(self._rows)

    def _is_unfinished(self, status: np.void) -> bool:
        return status["gap"] > status["target"] and not self._limit()

    def _descend(self) -> np.void:
        """Work until the gap over all the variables is on target, or nothing more can be done."""
        while True:
            status, steps_before = self._shards.assess(), self.steps
            while self._is_unfinished(status):
                if not ((self._cost > self._next_review and self._review(status)) or self._smo_round(status)):
                    break
                status = self._assess_and_report()
            self._shards.catch_up()
            if self.steps == steps_before:
                return status

    def _review(self, status: np.void) -> bool:
        """Give another method a turn, if SMO has come to cost enough. Return whether one had a turn."""
        self._next_review, count = 2 * self._cost, len(self._rows)
        if self._try_interior_point(status, self._cost):
            return True
        if not self._is_converging_slowly or self._cost_limit < np.inf:
            return False
        if self.steps > max(_MOST_STEPS * count, _MOST_STEPS_IF_SMALL) and not self._settings.has_limit:
            raise InputError(
                f"The fit is still far from its optimum after {self.steps:,} steps on {count:,} variables. "
                "Scale the features, lower C, raise nu, or raise cache_size. "
                "To let it go on instead, set max_time or max_iter."
            )
        with serial_blas():
            self._active_set_turn()
        return True

    def _smo_round(self, status: np.void) -> bool:
        """Improve one working set by SMO, and return whether anything moved."""
        chosen = self._shards.choose(status)
        gram, variables, size = chosen.gram, chosen.variables, len(chosen.places)
        block = gram.block(variables.rows)
        aim = max(status["target"] / (2 if chosen.left_out else 1), _ROUND_GAIN * status["gap"])
        most = min(_STEPS_IN_A_ROUND * max(size, WORKING_SET), self._settings.max_steps - self.steps)
        beta, gradient, result = variables.beta.copy(), variables.gradient.copy(), np.zeros(1, KKT_STATUS)
        solve_blocks(
            block,
            self._workspaces.get(block, size),
            variables,
            np.array([0, size]),
            np.array([chosen.split]),
            np.zeros(1, np.intp),
            gram.diagonal,
            gram.rounding,
            StoppingRule(float(aim), False, False),
            False,
            np.array([most]),
            result,
        )
        self._objective -= ((variables.beta - beta) * (variables.gradient + gradient)).sum() / 2
        # Free variables are likely to move again. Those that came in this round have the first claim.
        free = chosen.places[(variables.beta > variables.low) & (variables.beta < variables.high)]
        was_kept = np.isin(free, self._kept, assume_unique=True, kind="sort")
        self._kept = np.concatenate([free[~was_kept], free[was_kept]])
        steps = int(result["steps"][0])
        return self._apply(chosen, beta, steps, steps * (60 + size / 5))

    def _active_set_turn(self) -> None:
        """Take active-set rounds until they reach the target, stall, or have had their share of the work."""
        shards, settings = self._shards, self._settings
        method = ActiveSet(settings.spare_bytes)
        end, self._kept = (1 + _ACTIVE_SET_SHARE) * self._cost, self._rows[:0]
        # Large steps cancel in the gradient, and their rounding stays. So a second pass starts from scratch.
        for _ in range(2):
            shards.catch_up()
            shards.use_exact(cached=False)
            shards.refresh(*self._coefficients())
            status, has_moved = shards.assess(), True
            while self._is_unfinished(status) and has_moved and self._cost < end and not method.is_full:
                chosen = shards.choose(status, method.request())
                beta = chosen.variables.beta.copy()
                steps, cost = method.improve(chosen, status["bias"], settings.max_steps - self.steps)
                has_moved = self._apply(chosen, beta, steps, cost)
                status = self._assess_and_report()
            if status["gap"] > status["target"]:
                break
        shards.catch_up()
        shards.use_exact(cached=True)
        self._objective, self._next_review = shards.objective(), 1.25 * self._cost
        is_stuck = status["target"] < status["gap"] < _NEAR_NOISE * status["noise"]
        if is_stuck and not self._try_interior_point(status, None):
            self._cost_limit = 0.0

    def _apply(self, chosen: WorkingSet, old_beta: np.ndarray, steps: int, cost: float) -> bool:
        """Give the shards a working set's new β, and count the round. Return whether anything moved."""
        chosen.gram.team.check()
        beta = chosen.variables.beta
        moved = np.flatnonzero(beta != old_beta)
        if not len(moved):
            return False
        places = chosen.places[moved]
        self._shards.move(places, beta[moved], self._rows[places], (beta - old_beta)[moved], self._kept)
        self.steps += steps
        # A round has a fixed cost, and makes one pass and one product over the variables in play.
        self._cost += 100e3 + cost + (len(beta) + chosen.left_out) * (10 + len(moved) * chosen.gram.cost)
        return True

    def _try_interior_point(self, status: np.void, budget: float | None) -> bool:
        """Run that method if it applies and is within `budget`. Return whether it helped."""
        solver = self._low_rank
        if solver is None or solver.has_run or not (solver.is_linear or self._is_converging_slowly):
            return False
        steps = solver.solve(status, self._objective, budget)
        if solver.has_run and solver.is_linear:
            self._cost_limit = 3 * self._cost + _POLISHING_COST
        if steps:
            self.steps = min(self.steps + steps, self._settings.max_steps)
            self._objective = self._shards.objective()
        return steps > 0

    def _assess_and_report(self) -> np.void:
        """Progress is the share of the gap's digits that are gone."""
        status = self._shards.assess()
        gap, target, share = status["gap"], status["target"], 0.0
        self._first_gap = max(self._first_gap, gap)
        if gap > target > 0:
            share = math.log(self._first_gap / gap) / math.log(self._first_gap / target)
        self._report(max(share - self._share_done, 0))
        self._share_done = max(share, self._share_done)
        return status
