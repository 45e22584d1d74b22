"""Solving many problems on one kernel matrix, such as a classifier's class pairs, side by side.

Small problems are solved whole by `solve_blocks`, many in one compiled call. Those that it leaves
unfinished, and all large problems, go to a `Decomposition` each.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from margrave.kernels.cache import stored_gram, whole_matrix
from margrave.kernels.gram import Gram, StoredGram
from margrave.solver.checkpoint import Checkpoint
from margrave.solver.copies import MergedCopies
from margrave.solver.decomposition import Decomposition
from margrave.solver.low_rank import LowRankSolver
from margrave.solver.optimality import StoppingRule, doubt, is_certain, mark_in_play
from margrave.solver.problem import KKT_STATUS, Problems, Settings, Solutions, Stop, Variables
from margrave.solver.shard import Shard, largest_block
from margrave.solver.smo import SMALL_BLOCK, Workspaces, solve_blocks
from margrave.solver.warm_start import HeadStart, WarmStart

# Above these numbers of variables, working sets are quicker than one whole block. The limit is lower for
# a single problem, because its working sets can use the idle threads.
_WHOLE_AMONG_MANY = 4096
_WHOLE_ALONE = 2048
_FIRST_STEPS = 8  # Steps for each variable. A problem that needs more goes on in a `Decomposition`.
_DECOMPOSITION_COST = 200e3  # The least nanoseconds that one takes.
# A job of fewer nanoseconds does not repay a float32 copy of the rows, or the compiling for it.
_WORTH_FLOAT32 = 1e6
# Small problems are dealt to the threads in chunks, which do not affect their results.
_CHUNKS_PER_THREAD = 4
_CHUNK_COSTS = 300e3, 30e6  # The least and the most nanoseconds.
_CHUNK_VARIABLES = 2**16

Build = Callable[[np.ndarray], Problems]


@dataclass
class Job:
    """Problems with `sizes` variables each. `build` makes any of them, given their numbers."""

    sizes: np.ndarray
    build: Build
    settings: Settings
    # It is called with the progress since the last call. The total is `sizes.sum()`.
    advance: Callable[[float], None] = lambda _: None
    warm_start: WarmStart | HeadStart | None = None
    checkpoint: Checkpoint | None = None

    def start(self, numbers: np.ndarray) -> Problems:
        """These problems, at the best start that is known."""
        problems = self.build(numbers)
        if self.warm_start:
            problems = self.warm_start.seed(problems, numbers)
        return self.checkpoint.resume(numbers, problems) if self.checkpoint else problems

    def record(self, numbers: np.ndarray, problems: Problems) -> None:
        if self.checkpoint:
            self.checkpoint.record(numbers, problems)

    def reporter(self, number: int, current: Callable[[], Problems]) -> Callable[[float], None]:
        """What a `Decomposition` of one problem calls after each round. `current` gives it as it stands."""

        def report(share: float) -> None:
            self.advance(share * self.sizes[number])
            if self.checkpoint and self.checkpoint.is_due:
                self.record(np.array([number]), current())

        return report


class BatchSolver:
    """Solves a job in this process. `fast` is a float32 stand-in for `gram`, if the caller has one."""

    def __init__(self, gram: Gram, job: Job, fast: Gram | None = None) -> None:
        self._exact, self._job, self._sizes, self._settings = gram, job, job.sizes, job.settings
        self._fast = fast or (gram.in_float32() if self._costs(gram).sum() > _WORTH_FLOAT32 else gram)
        self._workspaces, self._has_confirmed = Workspaces(), False
        whole = _WHOLE_ALONE if len(job.sizes) == 1 else _WHOLE_AMONG_MANY
        most = min(whole, largest_block(self._fast, job.settings)) if gram.has_cheap_blocks else 0
        self._is_small = job.sizes <= most

    def _costs(self, gram: Gram) -> np.ndarray:
        """A guess at each problem's nanoseconds: a step for each variable, and a quarter of the block."""
        return self._sizes * (100 + self._sizes * (0.2 + gram.cost / 4))

    def solve(self) -> Solutions:
        team, warm_start = self._exact.team, self._job.warm_start
        is_open, numbers, parts = np.ones(len(self._sizes), bool), [], []
        if warm_start:
            is_open = ~warm_start.settled()
            numbers.append(np.flatnonzero(~is_open))
            parts.append(warm_start.solutions.take(numbers[-1]))
            self._job.advance(self._sizes[~is_open].sum())
        small, large = np.flatnonzero(is_open & self._is_small), np.flatnonzero(is_open & ~self._is_small)
        if len(small):
            self._largest = int(self._sizes[small].max())
            if len(small) > 2 and self._fast.is_costly:
                numbers.append(small[:1])
                parts.append(self._solve_small(small[:1]))
                size = self._sizes[small[0]]
                # If most rows are support vectors, confirming computes nearly every value again.
                needs_exact = self._has_confirmed and len(parts[-1].beta) > size / 2
                source = self._exact if needs_exact and not self._exact.is_linear else self._fast
                self._share_values(source, small[1:], parts[-1].statuses["rows_computed"][0] / size)
                small = small[1:]
            at_once = max(1, self._settings.cache_bytes // (self._largest**2 * self._fast.dtype.itemsize))
            chunks = self._chunks(small)
            numbers, parts = numbers + chunks, parts + team.map(self._solve_small, chunks, at_once)
        if len(large):
            # A problem with a row cache takes all of the memory, and divides its products over the team.
            at_once = int(self._fast.is_worth_caching and not self._exact.is_linear)
            chunks = list(large[np.argsort(-self._sizes[large], kind="stable"), None])
            numbers, parts = numbers + chunks, parts + team.map(self._solve_large, chunks, at_once)
        return Solutions.join(parts, numbers)

    def _share_values(self, fast: Gram, waiting: np.ndarray, share_computed: float) -> None:
        """Compute the whole matrix once if, to judge by the first problem, the rest would cost more."""
        entries = len(fast.diagonal) ** 2
        needed, size = (
            share_computed * np.square(self._sizes[waiting], dtype=float).sum(),
            entries * fast.dtype.itemsize,
        )
        is_cheaper = entries * (fast.cost / 2 + StoredGram.cost) < needed * (fast.cost - StoredGram.cost)
        if is_cheaper and size <= self._settings.cache_bytes * 0.75:
            self._fast, self._workspaces = stored_gram(fast, whole_matrix(fast)), Workspaces()
            self._settings = replace(self._settings, cache_bytes=self._settings.cache_bytes - size)

    def _chunks(self, small: np.ndarray) -> list[np.ndarray]:
        if len(small) == 1:
            return [small]
        costs, count = self._costs(self._fast)[small], 1 + _CHUNKS_PER_THREAD * (self._exact.team.size - 1)
        loads = costs / np.clip(costs.sum() / count, *_CHUNK_COSTS)
        chunk_of = np.cumsum(np.maximum(loads, self._sizes[small] / _CHUNK_VARIABLES)).astype(np.intp)
        return np.split(small, np.flatnonzero(np.diff(chunk_of)) + 1)

    def _solve_small(self, numbers: np.ndarray) -> Solutions:
        problems, sizes = self._job.start(numbers), self._sizes[numbers]
        variables, statuses = problems.variables(), np.zeros(len(numbers), KKT_STATUS)
        most = np.minimum(_FIRST_STEPS * sizes + 2000, self._settings.max_steps)
        most *= time.monotonic() <= self._settings.deadline
        self._solve_whole(
            self._fast, self._largest, problems, variables, np.arange(len(numbers)), most, statuses
        )
        statuses["objective"] = np.add.reduceat(
            variables.objective_terms(problems.linear), problems.starts[:-1]
        )
        is_in_doubt = (statuses["gap"] <= statuses["target"]) & ~is_certain(statuses)
        if self._fast.is_float32 and is_in_doubt.any():
            self._has_confirmed = True
            self._confirm(problems, variables, statuses, is_in_doubt)
        is_done = is_certain(statuses)
        weights: dict[int, np.ndarray] = {}
        self._job.advance(sizes[is_done].sum())
        is_late = time.monotonic() > self._settings.deadline
        limits = np.where(
            statuses["steps"] >= self._settings.max_steps, Stop.MAX_ITER, Stop.MAX_TIME * is_late
        )
        statuses["stop"] = limits * ~is_done
        for at in np.flatnonzero(~is_done & (limits == Stop.OPTIMAL)).tolist():
            one, span = problems.take(np.array([at])), slice(*problems.starts[at : at + 2])
            statuses[at], vector = self._decompose(
                self._fast, numbers[at], one, variables.gradient[span], statuses[at]
            )
            problems.beta[span] = one.beta
            weights |= {} if vector is None else {at: vector}
        self._job.record(numbers, problems)
        return Solutions.of(problems, statuses, weights)

    def _confirm(
        self, problems: Problems, variables: Variables, statuses: np.ndarray, which: np.ndarray
    ) -> None:
        """Check the marked float32 solutions in float64, in one call. Those that pass get their new status.

        Only the support vectors, and the variables whose part is in doubt, can affect the result.
        """
        matters = mark_in_play(variables, problems.starts, problems.splits, statuses, doubt(statuses))
        few = problems.only(np.flatnonzero(matters | (problems.beta != 0)))
        sizes, checked, exact = np.diff(few.starts), statuses.copy(), few.variables()
        # A `Decomposition` is quicker for a costly block, and sooner with a linear kernel's products.
        most = math.sqrt(_DECOMPOSITION_COST * (1 if self._exact.is_linear else 25) / self._exact.cost)
        if len(numbers := np.flatnonzero(which & (sizes > 0) & (sizes <= min(most, SMALL_BLOCK)))):
            self._solve_whole(self._exact, sizes[numbers].max(), few, exact, numbers, 0 * sizes, checked)
            owners = np.arange(len(sizes)).repeat(sizes)
            checked["objective"] = np.bincount(owners, exact.objective_terms(few.linear), len(sizes))
            checked["rows_computed"], passed = (
                statuses["rows_computed"],
                numbers[is_certain(checked[numbers])],
            )
            statuses[passed] = checked[passed]

    def _solve_whole(
        self,
        gram: Gram,
        size: int,
        problems: Problems,
        variables: Variables,
        which: np.ndarray,
        most_steps: np.ndarray,
        statuses: np.ndarray,
    ) -> None:
        settings, block = self._settings, gram.block(problems.rows)
        solve_blocks(
            block,
            self._workspaces.get(block, size),
            variables,
            problems.starts,
            problems.splits,
            which,
            gram.diagonal,
            gram.rounding,
            StoppingRule(settings.tolerance, settings.per_margin, gram.is_float32),
            True,
            most_steps,
            statuses,
        )

    def _solve_large(self, numbers: np.ndarray) -> Solutions:
        problem = self._job.start(numbers)
        # A linear kernel's products cost one pass over the data, so float32 tiles could only be slower.
        is_linear = self._exact.is_linear and not self._fast.is_stored
        status, vector = self._decompose(self._exact if is_linear else self._fast, numbers[0], problem)
        return Solutions.of(problem, np.array([status]), {} if vector is None else {0: vector})

    def _decompose(
        self,
        fast: Gram,
        number: int,
        problem: Problems,
        gradient: np.ndarray | None = None,
        so_far: np.void | None = None,
    ) -> tuple[np.void, np.ndarray | None]:
        """Solve one problem, perhaps from a gradient and a status so far. Also return its primal weights."""
        copies = MergedCopies(problem, self._exact.originals if gradient is None else None)
        problem = copies.merged
        variables = problem.variables()
        if gradient is not None:
            variables = variables._replace(gradient=gradient)
        shard = Shard(self._exact, fast, problem.linear, variables, int(problem.splits[0]), self._settings)
        low_rank, report = LowRankSolver(shard, self._settings), self._job.reporter(number, copies.unmerged)
        solver = Decomposition(shard, problem.rows, problem.beta, self._settings, report, low_rank)
        solver.steps = 0 if so_far is None else int(so_far["steps"])
        try:
            status = solver.solve(has_gradient=gradient is not None)
        finally:
            self._job.record(np.array([number]), copies.unmerged())
        status["rows_computed"] = 0 if so_far is None else so_far["rows_computed"]
        return status, low_rank.weights()
