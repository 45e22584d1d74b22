"""Where a command works: in this process, or on a Dask cluster that the user has started."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from margrave.cli.console import tell
from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from dask.array import Array
    from distributed import Client, Future

    from margrave.runtime.aliases import Matrix
    from margrave.tables.partitions import Workers

Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler, whose workers read the files and do the work."),
]

CONNECT_SECONDS = 3
_ADDRESS = re.compile(r"((tcp|tls|ws|wss)://)?([\w.-]+|\[[\da-fA-F:]+\]):(?P<port>\d{1,5})/?")


class ClusterWorkers:
    """`tables.partitions.Workers`, with a task for each file."""

    threads = 1

    def __init__(self, client: "Client") -> None:
        self._client = client

    def stream(self, function: Callable[[Any], Iterable[Any]], files: Sequence[Any]) -> Iterator[Any]:
        from margrave.tables.partitions import in_order

        ahead = 2 * max(sum(self._client.nthreads().values()), 1)
        for results in in_order(self._tasks(function, files), ahead):
            yield from results

    def keep(self, function: Callable[[Any, Any], Iterable[Any]], files: Sequence[Any]) -> list["Future"]:
        from margrave.tables.partitions import in_memory

        return list(self._tasks(lambda file: function(file, in_memory), files))

    def stack(self, function: Callable[[Any], "Matrix"], files: Sequence[Any]) -> "Array":
        """The rows stay on the workers, as the chunks of a Dask array."""
        import dask.array as da
        from scipy import sparse

        from margrave.tables.partitions import stacked

        blocks = list(self._tasks(lambda file: map(function, file), files))
        forms = list(self.stream(lambda own: [[(each.shape, sparse.issparse(each)) for each in own]], blocks))
        # A run of rows is dense or sparse as suits it, whereas an array's chunks must agree.
        is_sparse = any(is_sparse for own in forms for _, is_sparse in own)

        def join(own: list["Matrix"]) -> "Matrix":
            return sparse.csr_matrix(stacked(own)) if is_sparse else stacked(own).copy("C")

        chunks, like = [], sparse.csr_matrix((0, 0)) if is_sparse else None
        for block, own in zip(blocks, forms, strict=True):
            if rows := sum(shape[0] for shape, _ in own):
                task = self._client.submit(join, block, pure=False)
                chunks.append(da.from_delayed(task, (rows, own[0][0][1]), float, like))
        return da.concatenate(chunks)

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
def workers_at(address: str | None) -> Iterator["Workers"]:
    """Yield the cluster at this address, or without one this process, whatever other cluster is open."""
    from margrave.tables.partitions import Store, ThisProcess

    with nullcontext(ThisProcess(Store().put)) if address is None else connected(address) as workers:
        yield workers


@contextmanager
def connected(address: str) -> Iterator[ClusterWorkers]:
    """Connect, and turn the cluster's failures into errors that the command tells in a line."""
    from margrave.runtime.extras import require

    # Without an address Dask would start a cluster, and without a host it would guess one.
    if not (parts := _ADDRESS.fullmatch(address)) or not 0 < int(parts["port"]) < 2**16:
        raise InputError(f"{address!r} is no scheduler's address. Write it like tcp://127.0.0.1:8786.")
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
