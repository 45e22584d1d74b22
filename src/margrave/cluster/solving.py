"""Solving on a cluster: many problems as whole tasks, or one large problem on every worker at once."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import dask
import numpy as np
from distributed import Client, Future, as_completed

from margrave.cluster import Rows
from margrave.cluster.actor import GramFactory, PortableSettings
from margrave.cluster.partitions import stacked
from margrave.cluster.rows import REPLICATED_BYTES, ClusterRows
from margrave.cluster.shards import ClusterShards, WorkerLostError
from margrave.kernels.gram import Gram, feature_gram
from margrave.runtime.aliases import Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team
from margrave.solver.batch import BatchSolver, Job
from margrave.solver.decomposition import Decomposition
from margrave.solver.problem import Problems, Solutions

# Under this many variables a round is shorter than a round trip, and one worker is quicker than many.
SHARDED_FROM = 50_000
_TASKS_PER_THREAD = 4
_LEAST_TASKS = 16  # An adaptive cluster needs waiting tasks in order to grow.
_WORTH_SENDING = 1e8  # The summed squares of the problems' sizes that take about a tenth of a second.
_MOST_LOSSES = 5  # A fit gives up after losing this many workers with no progress in between.


class ClusterSolver:
    """Solves a fit's problems on the workers. If X is in memory, each worker is sent it once."""

    def __init__(self, client: Client, X: Rows, kept: np.ndarray, grams: GramFactory, team: Team) -> None:
        self._client, self._X, self._kept, self._grams, self._team = client, X, kept, grams, team
        self._data: tuple[Future, Future] | None = None

    def takes(self, job: Job) -> bool:
        """Say whether to solve this job on the cluster. Rows in memory are sent only for a long batch."""
        is_long = np.square(job.sizes, dtype=float).sum() > _WORTH_SENDING
        return isinstance(self._X, ClusterRows) or (len(job.sizes) > 1 and is_long)

    def solve(self, job: Job) -> Solutions:
        threads, X = max(1, sum(self._client.nthreads().values())), self._X
        # A whole task can be checkpointed only when it ends.
        are_whole = len(job.sizes) >= 2 * threads or (job.sizes.max() < SHARDED_FROM and not job.checkpoint)
        if isinstance(X, ClusterRows) and not (are_whole and X.bytes <= REPLICATED_BYTES):
            return Solutions.join([self._sharded(job, X, number) for number in range(len(job.sizes))])
        if self._data is None:
            self._data = replicated(self._client, X), replicated(self._client, self._kept)
        costs = np.square(job.sizes, dtype=float).cumsum()
        cuts = (
            np.flatnonzero(np.diff(costs * max(_TASKS_PER_THREAD * threads, _LEAST_TASKS) // costs[-1])) + 1
        )
        settings, tasks = PortableSettings.of(job.settings), {}
        for numbers in np.split(np.arange(len(costs)), cuts):
            task = self._client.submit(
                _solve_whole, *self._data, self._grams, job.start(numbers), settings, pure=False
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
        """Solve one problem on all the workers. If one dies, the others go on from the client's β."""
        numbers = np.array([number])
        problem = job.start(numbers)
        shards = ClusterShards(X, self._kept, self._grams, problem, job.settings, self._team)
        solver = Decomposition(
            shards, problem.rows, problem.beta, job.settings, job.reporter(number, lambda: problem)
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
                time.sleep(0.2 * losses)  # Give the scheduler time to notice the loss.
            finally:
                job.record(numbers, problem)


def completed(client: Client, tasks: list[Future]) -> Iterator[tuple[Future, Any]]:
    """Yield each task with its result as it ends. On an error or Ctrl-C, the rest are cancelled."""
    try:
        for task in as_completed(tasks, loop=client.loop):
            yield task, task.result()  # `with_results` would pass off a cancellation as a result.
    finally:
        client.cancel(tasks)


def replicated(client: Client, X: object) -> Future:
    """Return a future of all the rows, or of any other value, which each worker receives once."""
    if not isinstance(X, ClusterRows):
        # The scheduler keeps a value that is sent in a graph. A scattered one would die with its workers.
        return client.compute(dask.delayed(X, traverse=False, pure=False))
    if X.bytes > REPLICATED_BYTES:
        raise InputError(
            f"A search gives each worker all the rows, up to {REPLICATED_BYTES / 1e6:.0f} MB, and X has "
            f"{X.bytes / 1e6:.0f} MB. Tune on a sample, then fit the best parameters on all of it."
        )
    return X.whole


def _solve_whole(
    X: Matrix, kept: np.ndarray, grams: GramFactory, problems: Problems, settings: PortableSettings
) -> Solutions:
    with Team() as team:
        rows = X if len(kept) == X.shape[0] else X[kept]
        gram = feature_gram(team, grams.kernel, rows, zero_sum=grams.zero_sum)
        return BatchSolver(gram, Job(np.diff(problems.starts), problems.take, settings.local())).solve()


class ClusterGram(Gram):
    """The products that calibration needs. `ClusterSolver` does the solving."""

    def __init__(self, team: Team, X: ClusterRows, kept: np.ndarray, grams: GramFactory) -> None:
        super().__init__(team)
        self._X, self._kept, self._grams = X, kept, grams
        if grams.kernel.name == "linear":
            self.centre = grams.origin * grams.zero_sum
        parts = X.map(_diagonal_and_rounding, grams=grams)
        self.diagonal, self.rounding = (np.concatenate(values)[kept] for values in zip(*parts, strict=True))

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        client, (rows, places) = self._X.client, np.unique(self._kept[targets], return_inverse=True)
        source_rows = client.submit(stacked, *self._X.pieces(np.sort(self._kept[sources])))
        weights = weights[sources.argsort()]
        tasks = [
            client.submit(_product, piece, source_rows, weights, self._grams)
            for piece in self._X.pieces(rows)
        ]
        return np.concatenate(client.gather(tasks))[places]


def _diagonal_and_rounding(X: Matrix, grams: GramFactory) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(over="ignore", invalid="ignore"):
        gram = grams.exact(Team(1), X)
    return gram.diagonal, gram.rounding


def _product(X: Matrix, source_rows: Matrix, weights: np.ndarray, grams: GramFactory) -> np.ndarray:
    with Team() as team:
        gram = grams.exact(team, X)
        return gram.product_with(
            gram.adopt(source_rows), np.arange(X.shape[0]), np.arange(len(weights)), weights
        )
