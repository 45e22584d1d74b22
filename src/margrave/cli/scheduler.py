"""Working on a Dask cluster that the user has started. Nothing here listens."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Option

from margrave.cli.console import tell

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read the files and do the work."),
]

CONNECT_SECONDS = 3
_ADDRESS = re.compile(r"((tcp|tls|ws|wss)://)?([\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})/?")


class ClusterWorkers:
    """`tables.partitions.Workers`, with a task for each file."""

    threads = 1

    def __init__(self, client: Any) -> None:
        self._client = client

    def stream(self, function: Callable[[Any], Iterable[Any]], files: Sequence[Any]) -> Iterator[Any]:
        from margrave.tables.partitions import in_order

        for results in in_order(self._tasks(function, files), 2 * sum(self._client.nthreads().values())):
            yield from results

    def keep(self, function: Callable[[Any, Any], Iterable[Any]], files: Sequence[Any]) -> list[Any]:
        from margrave.tables.shelf import Held

        return list(self._tasks(lambda file: function(file, Held.put), files))

    def _tasks(self, function: Callable[[Any], Iterable[Any]], files: Sequence[Any]) -> Iterator[Any]:
        # As the result of a task, the function and its model go to each worker once, and outlive any.
        shared = self._client.submit(lambda: function, pure=False)
        return (self._client.submit(_listed, shared, file, pure=False) for file in files)


def _listed(function: Callable[[Any], Iterable[Any]], file: Any) -> list[Any]:
    try:
        return list(function(file))
    except FileNotFoundError as error:
        raise OSError(
            f"A worker cannot find {error.filename}. Put the files where every worker sees them at that path."
        ) from error


@contextmanager
def connected(address: str) -> Iterator[ClusterWorkers]:
    """Connect, and turn the cluster's failures into errors that the command tells in a line."""
    from margrave.runtime.extras import require

    # Without an address Dask would start a cluster, and without a host it would guess one.
    if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts["port"]) < 2**16:
        raise ValueError(f"{address!r} is no scheduler's address. Write it like tcp://127.0.0.1:8786.")
    distributed = require("distributed", "dask", "--scheduler")
    from concurrent.futures import CancelledError

    from margrave.cluster.shards import WorkerLostError

    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS)
        except (OSError, RuntimeError, TypeError) as error:
            raise OSError(
                f"No Dask scheduler answers at {address}. Check the address, or run 'dask scheduler'."
            ) from error
        with client:
            if not client.nthreads():
                tell(f"Waiting for a worker. Start one with 'dask worker {address}'.")
                client.wait_for_workers(1)
            yield ClusterWorkers(client)
    except (distributed.KilledWorker, WorkerLostError) as error:
        raise OSError(
            "Workers keep dying. Check their logs and their memory, or use smaller files."
        ) from error
    except (CancelledError, distributed.comm.CommClosedError) as error:
        raise OSError(
            f"Lost the scheduler at {address}. Check its log, and run the command again."
        ) from error
    finally:
        logger.setLevel(level)
