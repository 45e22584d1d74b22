"""The client's side of one large problem: a shard on each worker, answering to the solver as one.

A round is one round trip. The client sends the rows that moved; each worker updates its gradients and
answers with its verdict and its worst violators.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from margrave.cluster.host import Host, Recipe, Travelling
from margrave.cluster.partitions import stacked
from margrave.cluster.rows import ClusterRows, worker_threads
from margrave.runtime.threads import Team
from margrave.solver.optimality import Rule, merged
from margrave.solver.problem import Problems, Settings, Variables
from margrave.solver.selection import working_set
from margrave.solver.shard import WorkingSet, working_set_size

_HEARTBEAT = 1.0  # Seconds between looks at whether a silent worker is still there.


class WorkerLostError(ConnectionError):
    pass


class ClusterShards:
    """The solver's `Shards`. `kept` are the rows of X that the problem's row numbers stand for."""

    def __init__(
        self,
        X: ClusterRows,
        kept: np.ndarray,
        recipe: Recipe,
        problem: Problems,
        settings: Settings,
        team: Team,
    ) -> None:
        self._X, self._kept_rows, self._recipe, self._team = X, kept, recipe, team
        self._beta, self._split, self._settings = problem.beta, int(problem.splits[0]), settings
        self._hosts: dict[str, Any] = {}
        self._futures: dict[str, Any] = {}
        self._problem, self._size = problem, working_set_size(len(problem.beta))

    def start(self) -> None:
        """Give each worker an equal run of the rows."""
        client, problem = self._X.client, self._problem
        self._turn, self._kept = 0, problem.rows[:0]
        self._queued: list[tuple[Any, ...]] = []
        self._visitors: tuple[np.ndarray, Any] = self._kept, None
        rows, threads, futures = np.unique(problem.rows), worker_threads(client), self._futures
        runs, variables = np.array_split(rows, min(len(threads), len(rows))), problem.variables()
        for worker, own in zip(sorted(threads), runs, strict=False):
            places = np.flatnonzero((problem.rows >= own[0]) & (problem.rows <= own[-1]))
            whole = variables.take(places)
            futures[worker] = client.submit(
                Host,
                self._recipe,
                self._X.pieces(self._kept_rows[own]),
                places,
                whole.gradient,
                whole._replace(rows=own.searchsorted(whole.rows)),
                int(places.searchsorted(self._split)),
                Travelling.of(self._settings),
                threads[worker],
                actor=True,
                workers=[worker],
                pure=False,
            )
        self._hosts = {worker: self._wait(worker, future) for worker, future in futures.items()}
        self.is_coarse = all(self._call("coarse"))
        if not self.is_coarse:
            self._queued.append(("go_exact",))

    def close(self) -> None:
        for host in self._hosts.values():
            with suppress(RuntimeError):
                host.close()
        self._X.client.cancel(list(self._futures.values()))
        self._hosts, self._futures = {}, {}

    def refresh(self, sources: np.ndarray, weights: np.ndarray) -> None:
        self._send_rows(sources)
        self._call("refresh", sources, weights)

    def assess(self) -> np.void:
        # Violators are seldom spread evenly, so each worker offers twice its share.
        count = (self._size - len(self._kept)) * min(2, len(self._hosts)) // len(self._hosts)
        self._offers = self._call("offer", max(count, 16))
        rule = Rule(self._settings.tolerance, self._settings.per_margin, self.is_coarse)
        return merged(np.concatenate([offer.verdict for offer in self._offers]), rule)

    def choose(self, verdict: np.void) -> WorkingSet:
        self._queued.append(("shrink", verdict))
        places = np.concatenate([offer.places for offer in self._offers])
        order = places.argsort()
        pool = Variables(*map(np.concatenate, zip(*(offer.variables for offer in self._offers), strict=True)))
        kept = np.flatnonzero(np.isin(places[order], self._kept))
        split = int(np.count_nonzero(places < self._split))
        chosen = order[working_set(pool.take(order), split, verdict, kept, self._size - len(kept))]
        self._chosen = places[chosen], stacked(*(offer.X for offer in self._offers))[chosen]
        gram = self._recipe.exact(self._team, self._chosen[1])
        return WorkingSet(
            places[chosen],
            pool.take(chosen)._replace(rows=np.arange(len(chosen))),
            int(np.count_nonzero(places[chosen] < self._split)),
            gram.coarse() if self.is_coarse else gram,
            sum(offer.active for offer in self._offers) - len(chosen),
        )

    def move(
        self, places: np.ndarray, beta: np.ndarray, sources: np.ndarray, weights: np.ndarray, kept: np.ndarray
    ) -> None:
        self._beta[places], self._kept = beta, kept[: self._size // 2]
        numbers, firsts = np.unique(sources, return_index=True)
        self._visitors = numbers, self._chosen[1][self._chosen[0].searchsorted(places[firsts])]
        self._queued.append(("move", places, beta, sources, weights, self._kept))

    def catch_up(self) -> None:
        self._send_rows(np.unique(np.concatenate(self._call("missed"))))
        self._call("catch_up")
        self._kept = self._kept[:0]

    def use_exact(self, *, cached: bool) -> None:
        self.is_coarse = False
        self._queued.append(("go_exact",))

    def confirm(self, verdict: np.void, slack: float, sources: np.ndarray, weights: np.ndarray) -> int:
        if not any(self._call("has_doubts", verdict, slack)):
            return 0
        self._send_rows(sources)
        return sum(self._call("confirm", verdict, slack, sources, weights))

    def objective(self) -> float:
        return float(sum(self._call("objective")))

    def _send_rows(self, rows: np.ndarray) -> None:
        self._visitors = rows, self._X[self._kept_rows[rows]] if len(rows) else None

    def _call(self, *call: Any) -> list[Any]:
        message = self._turn, [*self._queued, call], self._visitors
        self._turn, self._queued, self._visitors = self._turn + 1, [], (self._kept[:0], None)
        try:
            replies = {worker: host.call(*message) for worker, host in self._hosts.items()}
        except RuntimeError as error:  # Dask's word for an actor whose worker is gone.
            raise WorkerLostError(str(error)) from error
        return [self._wait(worker, reply) for worker, reply in replies.items()]

    def _wait(self, worker: str, future: Any) -> Any:
        while True:
            try:
                return future.result(_HEARTBEAT)
            except TimeoutError:
                if worker not in self._X.client.nthreads():
                    raise WorkerLostError(f"Worker {worker} is gone.") from None
            except OSError as error:
                raise WorkerLostError(f"Worker {worker} does not answer: {error}") from error
