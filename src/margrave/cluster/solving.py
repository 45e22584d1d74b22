"""Solving on a cluster: many problems as whole tasks, or one large problem on every worker at once."""

import time
import warnings
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import dask
import numpy as np
from distributed import as_completed

from margrave.cluster.host import Recipe, Travelling
from margrave.cluster.partitions import stacked
from margrave.cluster.rows import REPLICATED_BYTES, ClusterRows, worker_threads
from margrave.cluster.shards import ClusterShards, WorkerLostError
from margrave.kernels.gram import Gram
from margrave.runtime.threads import Team
from margrave.solver.batch import Batch, Job
from margrave.solver.decomposition import Decomposition
from margrave.solver.problem import Problems, Solutions

# Under this many variables a round is shorter than a round trip, and one worker is quicker than many.
SHARDED_FROM = 50_000
_TASKS_PER_THREAD = 4
_WORTH_SENDING = 1e8  # Summed squares of the problems' sizes: a tenth of a second or so.
_MOST_LOSSES = 5  # Of workers, with no progress between them.


class ClusterSolver:
    """X is `ClusterRows`, or in memory, in which case it is sent to each worker once."""

    def __init__(self, client: Any, X: Any, kept: np.ndarray, recipe: Recipe, team: Team) -> None:
        self._client, self._X, self._kept, self._recipe, self._team = client, X, kept, recipe, team
        self._data: Any = None

    def takes(self, job: Job) -> bool:
        """Rows that are in memory go out only for many problems, and only for enough work to repay it."""
        is_long = np.square(job.sizes, dtype=float).sum() > _WORTH_SENDING
        return isinstance(self._X, ClusterRows) or (len(job.sizes) > 1 and is_long)

    def solve(self, job: Job) -> Solutions:
        threads, X = sum(worker_threads(self._client).values()), self._X
        # A whole task can be checkpointed only when it ends.
        are_whole = len(job.sizes) >= 2 * threads or (job.sizes.max() < SHARDED_FROM and not job.checkpoint)
        if isinstance(X, ClusterRows) and not (are_whole and X.bytes <= REPLICATED_BYTES):
            return Solutions.join([self._sharded(job, X, number) for number in range(len(job.sizes))])
        if self._data is None:
            self._data = replicated(self._client, X), replicated(self._client, self._kept)
        costs = np.square(job.sizes, dtype=float).cumsum()
        cuts = np.flatnonzero(np.diff(costs * (_TASKS_PER_THREAD * threads) // costs[-1])) + 1
        settings, tasks = Travelling.of(job.settings), {}
        for numbers in np.split(np.arange(len(costs)), cuts):
            task = self._client.submit(
                _solve_whole, *self._data, self._recipe, job.start(numbers), settings, pure=False
            )
            tasks[task] = numbers
        results = {}
        for task, solutions in completed(self._client, list(tasks)):
            if job.checkpoint:
                job.checkpoint.record(tasks[task], solutions.written_into(job.build(tasks[task])))
            job.advance(job.sizes[tasks[task]].sum())
            results[task] = solutions
        return Solutions.join([results[task] for task in tasks])

    def _sharded(self, job: Job, X: ClusterRows, number: int) -> Solutions:
        """The client has β, so after a loss the remaining workers share the rows anew and go on from it."""
        numbers = np.array([number])
        problem = job.start(numbers)
        shards = ClusterShards(X, self._kept, self._recipe, problem, job.settings, self._team)
        solver = Decomposition(
            shards, problem.rows, problem.beta, job.settings, job.reporter(number, problem)
        )
        losses = steps = 0
        while True:
            try:
                with closing(shards):
                    shards.start()
                    return Solutions.of(problem, np.array([solver.solve()]), {})
            except WorkerLostError as error:
                losses, steps = (losses + 1 if solver.steps == steps else 1), solver.steps
                if losses == _MOST_LOSSES:
                    raise WorkerLostError(
                        f"{error} Workers keep dying: check their logs and their memory."
                    ) from error
                time.sleep(0.2 * losses)  # For the scheduler to hear of it.
            finally:
                job.record(numbers, problem)


def completed(client: Any, tasks: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield each task with its result as it ends. On an error or Ctrl-C, the rest are cancelled."""
    try:
        yield from as_completed(tasks, with_results=True)
    finally:
        client.cancel(tasks)


def replicated(client: Any, X: Any) -> Any:
    """A future of all the rows, or of any other value, which each worker receives once."""
    if not isinstance(X, ClusterRows):
        # Scattered data would be lost with its workers. The scheduler keeps this, which is worth the warning.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.compute(dask.delayed(X, traverse=False, pure=False))
    if X.bytes > REPLICATED_BYTES:
        raise ValueError(
            f"A search gives each worker all the rows, up to {REPLICATED_BYTES / 1e6:.0f} MB, and X has "
            f"{X.bytes / 1e6:.0f} MB. Tune on a sample, then fit the best parameters on all of it."
        )
    return X.whole()


def _solve_whole(
    X: Any, kept: np.ndarray, recipe: Recipe, problems: Problems, settings: Travelling
) -> Solutions:
    with Team() as team:
        gram = recipe.exact(team, X if len(kept) == X.shape[0] else X[kept])
        return Batch(gram, Job(np.diff(problems.starts), problems.take, settings.arrived())).solve()


class ClusterGram(Gram):
    """The products that calibration needs. `ClusterSolver` does the solving."""

    def __init__(self, team: Team, X: ClusterRows, kept: np.ndarray, recipe: Recipe) -> None:
        super().__init__(team)
        self._X, self._kept, self._recipe = X, kept, recipe
        if recipe.kernel.name == "linear":
            self.centre = recipe.origin * recipe.zero_sum
        parts = X.map(_describe, recipe=recipe)
        self.diagonal, self.rounding = (np.concatenate(values)[kept] for values in zip(*parts, strict=True))

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        client, (rows, places) = self._X.client, np.unique(self._kept[targets], return_inverse=True)
        visitors = client.submit(stacked, *self._X.pieces(np.sort(self._kept[sources])))
        weights = weights[sources.argsort()]
        tasks = [
            client.submit(_product, piece, visitors, weights, self._recipe) for piece in self._X.pieces(rows)
        ]
        return np.concatenate(client.gather(tasks))[places]


def _describe(X: Any, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(over="ignore", invalid="ignore"):
        gram = recipe.exact(Team(1), X)
    return gram.diagonal, gram.rounding


def _product(X: Any, visitors: Any, weights: np.ndarray, recipe: Recipe) -> np.ndarray:
    with Team() as team:
        gram = recipe.exact(team, X)
        return gram.product_with(
            gram.adopt(visitors), np.arange(X.shape[0]), np.arange(len(weights)), weights
        )
