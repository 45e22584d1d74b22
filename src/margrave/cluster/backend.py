"""The back end that runs a fit on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from distributed import Client

from margrave.cluster import Backend, ReaderFactory, Result, Rows, is_collection
from margrave.cluster.actor import GramFactory
from margrave.cluster.rows import ClusterRows, read_on_cluster
from margrave.cluster.solving import ClusterGram, ClusterSolver, completed, replicated
from margrave.kernels.expanded import Form, best_form
from margrave.kernels.functions import Kernel
from margrave.kernels.rows import sample_rows, typical_row
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.threads import Team


@dataclass
class DaskBackend(Backend):
    client: Client
    is_cluster = True

    def load(self, X: ArrayLike, others: Sequence[ArrayLike], reader: ReaderFactory) -> tuple[ArrayLike, ...]:
        """Validate a collection's partitions where they lie, and bring only `others` into memory."""
        if not is_collection(X):
            return super().load(X, others, reader)
        return read_on_cluster(self.client, X, others, reader)

    def set_up(
        self, team: Team, kernel: Kernel, X: Rows, kept: np.ndarray, *, zero_sum: bool
    ) -> tuple[ClusterSolver, ClusterGram | None]:
        origin = typical_row(X[kept[sample_rows(len(kept))]])
        form = (
            min(X.map(best_form, kernel=kernel, centre=origin)) if isinstance(X, ClusterRows) else Form.PLAIN
        )
        grams = GramFactory(kernel, origin, zero_sum, form)
        gram = ClusterGram(team, X, kept, grams) if isinstance(X, ClusterRows) else None
        return ClusterSolver(self.client, X, kept, grams, team), gram

    def run(
        self, function: Callable[..., Result], X: Rows, shared: object, tasks: Sequence[object]
    ) -> Iterator[Result]:
        """Each worker receives X and `shared` once."""
        data = replicated(self.client, X), replicated(self.client, shared)
        futures = [self.client.submit(function, *data, task, pure=False) for task in tasks]
        return (result for _, result in completed(self.client, futures))
