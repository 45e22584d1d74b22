"""The client's side of one large problem: the solver sees the shards on all the workers as one.

A round is one round trip. The client sends the rows that moved; each worker updates its gradients and
answers with its status and its worst violators.
"""

from contextlib import suppress
from typing import Any

import numpy as np
from distributed import Actor, BaseActorFuture, Future

from margrave.cluster.actor import Call, GramFactory, PortableSettings, ShardActor, SourceRows
from margrave.cluster.partitions import stacked
from margrave.cluster.rows import ClusterRows, worker_threads
from margrave.runtime.threads import Team
from margrave.solver.optimality import StoppingRule, merged
from margrave.solver.problem import Problems, Settings, Variables
from margrave.solver.selection import working_set
from margrave.solver.shard import Request, WorkingSet, working_set_size

_HEARTBEAT = 1.0  # Seconds between checks that a silent worker is still there.


class WorkerLostError(ConnectionError):
    """A worker died, or stopped answering, while it held a shard."""


class ClusterShards:
    """The solver's `Shards`. `kept` are the rows of X that the problem's row numbers stand for."""

    def __init__(
        self,
        X: ClusterRows,
        kept: np.ndarray,
        grams: GramFactory,
        problem: Problems,
        settings: Settings,
        team: Team,
    ) -> None:
        self._X, self._kept_rows, self._grams, self._team = X, kept, grams, team
        self._beta, self._split, self._settings = problem.beta, int(problem.splits[0]), settings
        self._actors: dict[str, Actor] = {}
        self._futures: dict[str, Future] = {}
        self._problem, self._size = problem, working_set_size(len(problem.beta))

    def start(self) -> None:
        """Give each worker an equal run of the rows."""
        client, problem = self._X.client, self._problem
        self._round, self._kept = 0, problem.rows[:0]
        self._queued: list[Call] = []
        self._source_rows: SourceRows = self._kept, None
        rows, threads, futures = np.unique(problem.rows), worker_threads(client), self._futures
        runs, variables = np.array_split(rows, min(len(threads), len(rows))), problem.variables()
        for worker, own in zip(sorted(threads), runs, strict=False):
            places = np.flatnonzero((problem.rows >= own[0]) & (problem.rows <= own[-1]))
            whole = variables.take(places)
            futures[worker] = client.submit(
                ShardActor,
                self._grams,
                self._X.pieces(self._kept_rows[own]),
                places,
                whole.gradient,
                whole._replace(rows=own.searchsorted(whole.rows)),
                int(places.searchsorted(self._split)),
                PortableSettings.of(self._settings),
                threads[worker],
                actor=True,
                workers=[worker],
                pure=False,
            )
        self._actors = {worker: self._wait(worker, future) for worker, future in futures.items()}
        self.is_float32 = all(self._call("is_float32"))
        if not self.is_float32:
            self._queued.append(("go_exact",))

    def close(self) -> None:
        for actor in self._actors.values():
            with suppress(RuntimeError):
                actor.close()
        self._X.client.cancel(list(self._futures.values()))
        self._actors, self._futures = {}, {}

    def refresh(self, sources: np.ndarray, weights: np.ndarray) -> None:
        self._send_rows(sources)
        self._call("refresh", sources, weights)

    def assess(self) -> np.void:
        # Violators are seldom shared evenly, so each worker offers twice its share.
        count = (self._size - len(self._kept)) * min(2, len(self._actors)) // len(self._actors)
        self._candidates = self._call("candidates", max(count, 16))
        rule = StoppingRule(self._settings.tolerance, self._settings.per_margin, self.is_float32)
        return merged(np.concatenate([shard.status for shard in self._candidates]), rule)

    def choose(self, status: np.void, request: Request | None = None) -> WorkingSet:
        if request:  # The candidates that came with the last assessment were chosen for SMO.
            self._kept = request.kept
            self._queued.append(("keep", request.kept))
            self._candidates = self._call("candidates", request.more)
        self._queued.append(("shrink", status))
        places = np.concatenate([shard.places for shard in self._candidates])
        order = places.argsort()
        pool = Variables(
            *map(np.concatenate, zip(*(shard.variables for shard in self._candidates), strict=True))
        )
        kept = np.flatnonzero(np.isin(places[order], self._kept))
        split = int(np.count_nonzero(places < self._split))
        more = request.more if request else self._size - len(kept)
        chosen = order[working_set(pool.take(order), split, status, kept, more)]
        self._chosen = places[chosen], stacked(*(shard.X for shard in self._candidates))[chosen]
        gram = self._grams.exact(self._team, self._chosen[1])
        return WorkingSet(
            places[chosen],
            pool.take(chosen)._replace(rows=np.arange(len(chosen))),
            int(np.count_nonzero(places[chosen] < self._split)),
            gram.in_float32() if self.is_float32 else gram,
            sum(shard.active for shard in self._candidates) - len(chosen),
        )

    def move(
        self, places: np.ndarray, beta: np.ndarray, sources: np.ndarray, weights: np.ndarray, kept: np.ndarray
    ) -> None:
        self._beta[places], self._kept = beta, kept[: self._size // 2]
        numbers, firsts = np.unique(sources, return_index=True)
        self._source_rows = numbers, self._chosen[1][self._chosen[0].searchsorted(places[firsts])]
        self._queued.append(("move", places, beta, sources, weights, self._kept))

    def catch_up(self) -> None:
        self._send_rows(np.unique(np.concatenate(self._call("missed"))))
        self._call("catch_up")
        self._kept = self._kept[:0]

    def use_exact(self, *, cached: bool) -> None:
        self.is_float32 = False
        self._queued.append(("go_exact",))

    def confirm(self, status: np.void, slack: float, sources: np.ndarray, weights: np.ndarray) -> int:
        if not any(self._call("has_doubts", status, slack)):
            return 0
        self._send_rows(sources)
        return sum(self._call("confirm", status, slack, sources, weights))

    def objective(self) -> float:
        return float(sum(self._call("objective")))

    def _send_rows(self, rows: np.ndarray) -> None:
        self._source_rows = rows, self._X[self._kept_rows[rows]] if len(rows) else None

    def _call(self, name: str, *arguments: object) -> list[Any]:
        """Call a method on every shard, after the calls that are queued, and return each shard's result."""
        message = self._round, [*self._queued, (name, *arguments)], self._source_rows
        self._round, self._queued, self._source_rows = self._round + 1, [], (self._kept[:0], None)
        try:
            replies = {worker: actor.call(*message) for worker, actor in self._actors.items()}
        except RuntimeError as error:  # Dask raises this for an actor whose worker is gone.
            raise WorkerLostError(str(error)) from error
        return [self._wait(worker, reply) for worker, reply in replies.items()]

    def _wait(self, worker: str, future: Future | BaseActorFuture) -> Any:
        while True:
            try:
                return future.result(_HEARTBEAT)
            except TimeoutError:
                if worker not in self._X.client.nthreads():
                    raise WorkerLostError(f"Worker {worker} is gone.") from None
            except OSError as error:
                raise WorkerLostError(f"Worker {worker} does not answer: {error}") from error
