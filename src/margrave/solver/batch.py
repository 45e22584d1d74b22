"""Solving many problems on one kernel matrix, side by side.

Small problems go through `solve_blocks` whole, many to a call. What that leaves unfinished, and every
large problem, goes to a `Decomposition`.
"""

import math
import threading
import time
from collections.abc import Callable

import numpy as np

from margrave.kernels.cache import from_table, tabulate
from margrave.kernels.gram import FeatureGram, Gram, LinearGram, TableGram
from margrave.solver.decomposition import Decomposition, largest_block
from margrave.solver.optimality import Rule, is_certain
from margrave.solver.problem import VERDICT, Problems, Settings, Solutions, Variables
from margrave.solver.smo import ALL_ROWS, make_workspace, solve_blocks
from margrave.solver.warm_start import WarmStart

# Past these sizes working sets are quicker than one block, and sooner when they can use idle threads.
_WHOLE_AMONG_MANY = 4096
_WHOLE_ALONE = 2048
# A lone problem needs a fair share of its rows. Up to here, half of all rows on every thread is no slower.
_TABLE_ALONE = 4096
_FIRST_STEPS = 8  # For each variable. More than this is a hard problem, which needs the full solver.
# Nanoseconds. Below this, making a float32 copy, and compiling for it, is not worth while.
_WORTH_COARSE = 1e6
_CHUNKS_PER_THREAD = 4  # A problem's result does not depend on its chunk.
_CHUNK_COSTS = 300e3, 30e6
_CHUNK_VARIABLES = 2**16

Build = Callable[[np.ndarray], Problems]


class Batch:
    """Problems with `sizes` variables each. `build` makes any of them, given their numbers.

    `advance` hears of progress in variables, which add up to `sizes.sum()`. `fast` is a quicker stand-in
    for `gram`, where the caller has one.
    """

    def __init__(
        self,
        gram: Gram,
        sizes: np.ndarray,
        build: Build,
        settings: Settings,
        advance: Callable[[float], None],
        fast: Gram | None = None,
        warm_start: WarmStart | None = None,
    ) -> None:
        self._sizes, self._build, self._settings, self._advance = sizes, build, settings, advance
        self._exact, self._warm_start = gram, warm_start
        self._fast = fast or (gram.coarse() if self._costs(gram).sum() > _WORTH_COARSE else gram)
        self._per_thread = threading.local()
        self._verdicts = np.zeros(len(sizes), VERDICT)
        self._weights: dict[int, np.ndarray] = {}
        whole = _WHOLE_ALONE if len(sizes) == 1 else _WHOLE_AMONG_MANY
        can_batch = isinstance(gram, FeatureGram | TableGram)
        self._is_small = sizes <= (min(whole, largest_block(self._fast, settings)) if can_batch else 0)

    def _costs(self, gram: Gram) -> np.ndarray:
        """A guess at each problem's nanoseconds: a step for each variable, and a quarter of the block."""
        return self._sizes * (100 + self._sizes * (0.2 + gram.cost / 4))

    def solve(self) -> Solutions:
        team, budget = self._exact.team, self._settings.cache_bytes
        if len(self._sizes) == 1 and len(self._fast.diagonal) <= _TABLE_ALONE and self._fast.is_costly:
            self._tabulate()
        is_open, parts = np.ones(len(self._sizes), bool), []
        if self._warm_start:
            is_open = ~self._warm_start.settled()
            parts.append(self._carry_over(self._warm_start.solutions, ~is_open))
        small, large = np.flatnonzero(is_open & self._is_small), np.flatnonzero(is_open & ~self._is_small)
        if len(small):
            self._largest = int(self._sizes[small].max())
            if len(small) > 2 and self._fast.is_costly:
                first, small = small[0], small[1:]
                parts.append(self._solve_small(first[None]))
                self._share_values(small, self._verdicts["rows_computed"][first] / self._sizes[first])
            at_once = max(1, budget // (self._largest**2 * self._fast.dtype.itemsize))
            parts += team.map(self._solve_small, self._chunks(small), at_once)
        if len(large):
            # A problem with a row cache takes all of the memory, and spreads its products over the team.
            at_once = int(self._fast.is_worth_caching and not isinstance(self._exact, LinearGram))
            large = large[np.argsort(-self._sizes[large], kind="stable")]
            parts += team.map(self._solve_large, list(large[:, None]), at_once)
        entries = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        problems, places, rows, beta, is_bound = entries
        return Solutions(problems, places, rows, beta, is_bound, self._verdicts, self._weights)

    def _carry_over(self, old: Solutions, is_settled: np.ndarray) -> tuple[np.ndarray, ...]:
        self._verdicts[is_settled] = old.verdicts[is_settled]
        self._weights = {number: vector for number, vector in old.weights.items() if is_settled[number]}
        self._advance(self._sizes[is_settled].sum())
        mine = np.flatnonzero(is_settled[old.problems])
        return old.problems[mine], old.places[mine], old.rows[mine], old.beta[mine], old.is_bound[mine]

    def _problems(self, numbers: np.ndarray) -> Problems:
        problems = self._build(numbers)
        return self._warm_start.seed(problems, numbers) if self._warm_start else problems

    def _share_values(self, waiting: np.ndarray, share_computed: float) -> None:
        """Compute the whole matrix once if, to judge by the first problem, the rest would cost more."""
        fast = self._fast
        entries = len(fast.diagonal) ** 2
        needed = share_computed * np.square(self._sizes[waiting], dtype=float).sum()
        table_cost = entries * (fast.cost / 2 + TableGram.cost) + needed * TableGram.cost
        if table_cost < needed * fast.cost:
            self._tabulate()

    def _tabulate(self) -> None:
        fast = self._fast
        if len(fast.diagonal) ** 2 * fast.dtype.itemsize <= self._settings.cache_bytes * 0.75:
            self._fast, self._per_thread = from_table(fast, tabulate(fast)), threading.local()

    def _chunks(self, small: np.ndarray) -> list[np.ndarray]:
        if len(small) == 1:
            return [small]
        costs = self._costs(self._fast)[small]
        loads = costs / np.clip(
            costs.sum() / (1 + _CHUNKS_PER_THREAD * (self._exact.team.size - 1)), *_CHUNK_COSTS
        )
        chunk_of = np.cumsum(np.maximum(loads, self._sizes[small] / _CHUNK_VARIABLES)).astype(np.intp)
        return np.split(small, np.flatnonzero(np.diff(chunk_of)) + 1)

    def _solve_small(self, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        problems, sizes = self._problems(numbers), self._sizes[numbers]
        variables, verdicts = _variables(problems), np.zeros(len(numbers), VERDICT)
        self._solve_whole(self._fast, problems, variables, np.arange(len(numbers)), verdicts)
        # On a tiny block, float64 confirms everything in less time than it takes to find what is in doubt.
        is_tiny = (sizes <= ALL_ROWS) & (verdicts["gap"] <= verdicts["target"]) & ~is_certain(verdicts)
        if self._fast.is_coarse and is_tiny.any():
            np.copyto(variables.gradient, problems.linear, where=is_tiny.repeat(sizes))
            self._solve_whole(self._exact, problems, variables, np.flatnonzero(is_tiny), verdicts)
        terms = variables.beta * (variables.gradient + problems.linear)
        verdicts["objective"] = np.add.reduceat(terms, problems.starts[:-1]) / -2
        self._verdicts[numbers] = verdicts
        is_done = is_certain(verdicts)
        self._advance(sizes[is_done].sum())
        for at in np.flatnonzero(~is_done).tolist():
            fast = self._exact if is_tiny[at] else self._fast
            self._decompose(fast, numbers[at], problems, variables, at, verdicts[at])
        return _non_zeros(numbers, problems)

    def _solve_whole(
        self, gram: Gram, problems: Problems, variables: Variables, which: np.ndarray, verdicts: np.ndarray
    ) -> None:
        settings, block = self._settings, gram.block(problems.rows)
        workspaces = vars(self._per_thread)
        if (key := str(id(gram))) not in workspaces:
            workspaces[key] = make_workspace(block, self._largest if gram is self._fast else ALL_ROWS)
        most = 0 if time.monotonic() > settings.deadline else settings.max_steps
        solve_blocks(
            block,
            workspaces[key],
            variables,
            problems.starts,
            problems.splits,
            which,
            gram.diagonal,
            gram.rounding,
            Rule(settings.tolerance, settings.per_margin, gram.is_coarse),
            True,
            np.minimum(_FIRST_STEPS * (problems.starts[1:] - problems.starts[:-1]) + 2000, most),
            verdicts,
        )

    def _solve_large(self, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        problems = self._problems(numbers)
        # A linear kernel's products cost one pass over the data, so float32 tiles could only be slower.
        is_linear = isinstance(self._exact, LinearGram) and isinstance(self._fast, FeatureGram)
        self._decompose(
            self._exact if is_linear else self._fast, numbers[0], problems, _variables(problems), 0, None
        )
        return _non_zeros(numbers, problems)

    def _decompose(
        self,
        fast: Gram,
        number: int,
        problems: Problems,
        variables: Variables,
        at: int,
        verdict: np.void | None,
    ) -> None:
        span = slice(*problems.starts[at : at + 2])
        first_gap = done = 0.0

        def report(verdict: np.void) -> None:
            """Count progress by the digits of the gap that are gone."""
            nonlocal first_gap, done
            first_gap = max(first_gap, verdict["gap"])
            if verdict["gap"] > verdict["target"] > 0:
                share = math.log(first_gap / verdict["gap"]) / math.log(first_gap / verdict["target"])
                self._advance(max(share - done, 0) * self._sizes[number])
                done = max(share, done)

        solver = Decomposition(
            self._exact,
            fast,
            problems.linear[span],
            variables.take(span),
            int(problems.splits[at]),
            self._settings,
            report,
            verdict,
        )
        self._verdicts[number] = solver.solve()
        if (weights := solver.weights()) is not None:
            self._weights[int(number)] = weights
        self._advance((1 - done) * self._sizes[number])


def _variables(problems: Problems) -> Variables:
    return Variables(problems.rows, problems.beta, problems.linear.copy(), problems.low, problems.high)


def _non_zeros(numbers: np.ndarray, problems: Problems) -> tuple[np.ndarray, ...]:
    used = np.flatnonzero(problems.beta != 0)
    bounds = used.searchsorted(problems.starts)
    counts = bounds[1:] - bounds[:-1]
    places = used - problems.starts[:-1].repeat(counts)
    beta = problems.beta[used]
    is_bound = (beta == problems.low[used]) | (beta == problems.high[used])
    return numbers.repeat(counts), places, problems.rows[used], beta, is_bound
