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
from margrave.kernels.gram import FeatureGram, Gram, TableGram
from margrave.solver.decomposition import Decomposition, largest_block
from margrave.solver.optimality import Rule, is_certain
from margrave.solver.problem import VERDICT, Problems, Settings, Solutions, Variables
from margrave.solver.smo import make_workspace, solve_blocks

# Past these sizes working sets are quicker than one block, and sooner when they can use idle threads.
_WHOLE_AMONG_MANY = 4096
_WHOLE_ALONE = 2048
_FIRST_STEPS = 8  # For each variable. More than this is a hard problem, which needs the full solver.
# Nanoseconds. Below this, making a float32 copy, and compiling for it, is not worth while.
_WORTH_COARSE = 1e6
_CHUNKS = 8
_CHUNK_COSTS = 300e3, 30e6
_CHUNK_VARIABLES = 2**15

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
    ) -> None:
        self._sizes, self._build, self._settings, self._advance = sizes, build, settings, advance
        self._exact = gram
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
        small, large = np.flatnonzero(self._is_small), np.flatnonzero(~self._is_small)
        parts = []
        if len(small):
            self._largest = int(self._sizes[small].max())
            if len(small) > 2 and self._fast.cost > 2 * TableGram.cost:
                parts.append(self._solve_small(small[:1]))
                small = small[1:]
                self._share_values(
                    small, self._verdicts["rows_computed"].sum() / self._sizes[self._is_small][0]
                )
            at_once = max(1, budget // (self._largest**2 * self._fast.dtype.itemsize))
            parts += team.map(self._solve_small, self._chunks(small), at_once)
        if len(large):
            # A problem with a row cache takes all of the memory, and spreads its products over the team.
            at_once = 1 if self._fast.is_worth_caching else 0
            large = large[np.argsort(-self._sizes[large], kind="stable")]
            parts += team.map(self._solve_large, list(large[:, None]), at_once)
        entries = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        problems, places, rows, beta = entries
        return Solutions(problems, places, rows, beta, self._verdicts, self._weights)

    def _share_values(self, waiting: np.ndarray, share_computed: float) -> None:
        """Compute the whole matrix once if, to judge by the first problem, the rest would cost more."""
        fast = self._fast
        entries = len(fast.diagonal) ** 2
        needed = share_computed * np.square(self._sizes[waiting], dtype=float).sum()
        table_cost = entries * (fast.cost / 2 + TableGram.cost) + needed * TableGram.cost
        if (
            entries * fast.dtype.itemsize <= self._settings.cache_bytes * 0.75
            and table_cost < needed * fast.cost
        ):
            self._fast, self._per_thread = from_table(fast, tabulate(fast)), threading.local()

    def _chunks(self, small: np.ndarray) -> list[np.ndarray]:
        if len(small) == 1:
            return [small]
        costs = self._costs(self._fast)[small]
        loads = costs / np.clip(costs.sum() / _CHUNKS, *_CHUNK_COSTS)
        chunk_of = np.cumsum(np.maximum(loads, self._sizes[small] / _CHUNK_VARIABLES)).astype(np.intp)
        return np.split(small, np.flatnonzero(np.diff(chunk_of)) + 1)

    def _solve_small(self, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        settings, fast = self._settings, self._fast
        problems = self._build(numbers)
        variables = _variables(problems)
        block = fast.block(problems.rows)
        if not hasattr(self._per_thread, "workspace"):
            self._per_thread.workspace = make_workspace(block, self._largest)
        most = 0 if time.monotonic() > settings.deadline else settings.max_steps
        verdicts = np.zeros(len(numbers), VERDICT)
        solve_blocks(
            block,
            self._per_thread.workspace,
            variables,
            problems.starts,
            problems.splits,
            fast.diagonal,
            fast.rounding,
            Rule(settings.tolerance, settings.per_margin, fast.is_coarse),
            True,
            np.minimum(_FIRST_STEPS * self._sizes[numbers] + 2000, most),
            verdicts,
        )
        terms = variables.beta * (variables.gradient + problems.linear)
        verdicts["objective"] = np.add.reduceat(terms, problems.starts[:-1]) / -2
        self._verdicts[numbers] = verdicts
        is_done = is_certain(verdicts)
        self._advance(self._sizes[numbers[is_done]].sum())
        for at in np.flatnonzero(~is_done).tolist():
            self._decompose(numbers[at], problems, variables, at, verdicts[at])
        return _non_zeros(numbers, problems)

    def _solve_large(self, numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        problems = self._build(numbers)
        self._decompose(numbers[0], problems, _variables(problems), 0, None)
        return _non_zeros(numbers, problems)

    def _decompose(
        self, number: int, problems: Problems, variables: Variables, at: int, verdict: np.void | None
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
            self._fast,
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
    return numbers.repeat(counts), places, problems.rows[used], problems.beta[used]
