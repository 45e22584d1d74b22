"""Solving one problem of any size, a working set at a time.

Each round picks the worst violators, solves them on their own block, and updates every gradient with one
product. Variables that stay out of play are set aside, and brought up to date before the optimum is
declared. A float32 kernel does most of the work; float64 then confirms the variables that its rounding
leaves in doubt.
"""

import math
import time
from collections.abc import Callable

import numpy as np

from margrave.kernels.cache import RowCache, write_block
from margrave.kernels.gram import Block, FeatureGram
from margrave.solver.optimality import Rule, is_certain
from margrave.solver.problem import VERDICT, Settings, Stop
from margrave.solver.rescue import Rescue
from margrave.solver.shard import WORKING_SET, Shards, WorkingSet, net_coefficients
from margrave.solver.smo import Workspace, Workspaces, solve_blocks

# A round ends when it has cut its own gap to this share: the rest of the problem has moved on by then.
_ROUND_GAIN = 0.15
_STEPS_PER_VARIABLE = 20  # In one round.


class Decomposition:
    """`rows` and `beta` are the whole problem's, and the shards keep `beta` current.

    After each round, `report` hears how much more of the work is done, as a share.
    """

    def __init__(
        self,
        shards: Shards,
        rows: np.ndarray,
        beta: np.ndarray,
        settings: Settings,
        report: Callable[[float], None],
        rescue: Rescue | None = None,
    ) -> None:
        self._shards, self._rows, self._beta = shards, rows, beta
        self._settings, self._report, self._rescue = settings, report, rescue
        self._workspaces = Workspaces()
        self.steps = 0
        self._cost = self._first_gap = self._done = 0.0
        self._kept = rows[:0]

    def solve(self, *, has_gradient: bool = False) -> np.void:
        shards, rescue, slack = self._shards, self._rescue, 0.0
        if not has_gradient:
            shards.refresh(*net_coefficients(self._rows, self._beta))
        self._objective = shards.objective()
        while True:
            verdict = self._descend()
            if rescue and rescue.anchor:
                verdict["bound"] = verdict["noise"] = rescue.anchor.bound
                break
            if self._limit() or (is_certain(verdict) and shards.is_coarse):
                break
            if shards.is_coarse:
                slack = 2 * verdict["bound"] + verdict["tolerance"]
                shards.use_exact(cached=verdict["gap"] > 2 * verdict["tolerance"])
            if slack and shards.confirm(verdict, slack, *net_coefficients(self._rows, self._beta)):
                continue
            if is_certain(verdict) or not self._is_rescued(verdict, last_resort=True):
                break
        final = shards.objective()
        if not is_certain(verdict) or math.isnan(final):
            verdict["stop"] = self._limit() or Stop.ROUNDING
        verdict["objective"], verdict["steps"] = self._objective if math.isnan(final) else final, self.steps
        self._report(1 - self._done)
        return verdict

    def _limit(self) -> Stop:
        """The limit that has been reached, or OPTIMAL, which is false."""
        if self.steps >= self._settings.max_steps:
            return Stop.MAX_ITER
        if self._rescue and self._cost > self._rescue.allowance:
            return Stop.ROUNDING
        return Stop.MAX_TIME if time.monotonic() > self._settings.deadline else Stop.OPTIMAL

    def _descend(self) -> np.void:
        """Work until the gap over all variables is on target, or nothing more can be done."""
        while True:
            verdict, before = self._shards.assess(), self.steps
            while verdict["gap"] > verdict["target"] and not self._limit():
                is_due = self._rescue and self._cost > self._rescue.patience
                if not ((is_due and self._is_rescued(verdict)) or self._round(verdict)):
                    break
                verdict = self._shards.assess()
                self._count_progress(verdict)
            self._shards.catch_up()
            if self.steps == before:
                return verdict

    def _round(self, verdict: np.void) -> bool:
        """Solve one working set, and return whether anything moved."""
        chosen = self._shards.choose(verdict)
        gram, part, size = chosen.gram, chosen.variables, len(chosen.places)
        gram.team.check()
        aim = max(verdict["target"] / (2 if chosen.left_out else 1), _ROUND_GAIN * verdict["gap"])
        most = min(_STEPS_PER_VARIABLE * max(size, WORKING_SET), self._settings.max_steps - self.steps)
        beta, gradient, result = part.beta.copy(), part.gradient.copy(), np.zeros(1, VERDICT)
        solve_blocks(
            *self._block(chosen),
            part,
            np.array([0, size]),
            np.array([chosen.split]),
            np.zeros(1, np.intp),
            gram.diagonal,
            gram.rounding,
            Rule(float(aim), False, False),
            False,
            np.array([most]),
            result,
        )
        change = part.beta - beta
        moved = np.flatnonzero(change != 0)
        if not len(moved):
            return False
        # Free variables are likely to move again. Those that came in this round have the first claim.
        free = chosen.places[(part.beta > part.low) & (part.beta < part.high)]
        was_kept = np.isin(free, self._kept, assume_unique=True, kind="sort")
        self._kept = np.concatenate([free[~was_kept], free[was_kept]])
        places = chosen.places[moved]
        self._shards.move(places, part.beta[moved], self._rows[places], change[moved], self._kept)
        steps = int(result["steps"][0])
        self.steps += steps
        self._objective -= (change * (part.gradient + gradient)).sum() / 2
        # Nanoseconds: the round's overhead, its steps, then a pass and a product over the active variables.
        self._cost += (
            100e3 + steps * (60 + size / 5) + (size + chosen.left_out) * (10 + len(moved) * gram.cost)
        )
        return True

    def _block(self, chosen: WorkingSet) -> tuple[Block, Workspace]:
        """Most of a full working set moves, so values that are slow to get are got at once, by the team."""
        gram, rows = chosen.gram, chosen.variables.rows
        block = gram.block(rows)
        work = self._workspaces.get(block, len(rows))
        is_costly = gram.is_costly if isinstance(gram, FeatureGram) else isinstance(gram, RowCache)
        if is_costly and len(rows) > WORKING_SET // 2:
            write_block(gram.team, block, work.values)
            block = block._replace(rows_at_once=0)
        return block, work

    def _is_rescued(self, verdict: np.void, *, last_resort: bool = False) -> bool:
        if self._rescue is None:
            return False
        steps = self._rescue.attempt(
            verdict, self._objective, self.steps, self._cost, last_resort=last_resort
        )
        if steps:
            self.steps = min(self.steps + steps, self._settings.max_steps)
            self._objective = self._shards.objective()
        return steps > 0

    def _count_progress(self, verdict: np.void) -> None:
        """Count by the digits of the gap that are gone."""
        gap, target, share = verdict["gap"], verdict["target"], 0.0
        self._first_gap = max(self._first_gap, gap)
        if gap > target > 0:
            share = math.log(self._first_gap / gap) / math.log(self._first_gap / target)
        self._report(max(share - self._done, 0))
        self._done = max(share, self._done)
