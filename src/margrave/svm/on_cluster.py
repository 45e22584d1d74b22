"""Where a fit meets Dask. Imported only when X is a Dask collection or a client is open."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from margrave.cluster.host import Recipe
from margrave.cluster.rows import ClusterRows, read_on_cluster, worker_threads
from margrave.cluster.solving import ClusterGram, ClusterSolver, completed, replicated
from margrave.kernels.functions import Kernel
from margrave.kernels.rows import sample_rows, typical_row
from margrave.runtime.threads import Team


def read(client: Any, model: Any, X: Any, *others: Any) -> tuple[Any, ...]:
    """Check a collection's partitions where they lie, and bring `others`, such as labels, to the client."""
    if callable(model.kernel) or model.kernel == "precomputed":
        raise ValueError("On a cluster the kernel must be a named one. For another, pass X.compute().")
    reader = copy.copy(model)

    def read_first(row: Any) -> Any:
        reader._read(row, model.kernel, reset=True)
        return model._read(row, model.kernel, reset=True)

    for name in "_fitted", "_calibration":  # An earlier fit has no need to travel.
        vars(reader).pop(name, None)
    return read_on_cluster(
        client, X, others, partial(reader._read, kernel=model.kernel, reset=False), read_first
    )


def set_up(
    client: Any, team: Team, kernel: Kernel, X: Any, kept: np.ndarray, *, zero_sum: bool
) -> tuple[ClusterSolver, ClusterGram | None]:
    """A solver and, for rows that are on the cluster, their Gram matrix."""
    recipe = Recipe(kernel, typical_row(X[kept[sample_rows(len(kept))]]), zero_sum)
    gram = ClusterGram(team, X, kept, recipe) if isinstance(X, ClusterRows) else None
    return ClusterSolver(client, X, kept, recipe, team), gram


def run_tasks(
    client: Any,
    function: Callable[..., Any],
    X: Any,
    shared: Any,
    tasks: Sequence[Any],
    done: Callable[..., None],
) -> None:
    """Call `done(task, function(X, shared, task))` for each task. A worker gets X and `shared` once."""
    worker_threads(client)
    data = replicated(client, X), replicated(client, shared)
    futures = {client.submit(function, *data, task, pure=False): task for task in tasks}
    for future, result in completed(client, list(futures)):
        done(futures[future], result)
