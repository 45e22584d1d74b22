"""A feature matrix whose rows stay on the workers."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import dask
import numpy as np
from distributed import Client, Future
from scipy import sparse

from margrave.cluster import PartitionedRows, ReaderFactory, Result, is_collection
from margrave.cluster.partitions import in_memory, in_partition, lengths_of, partitions, stacked
from margrave.inputs.sparse import checked_sparse
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.errors import InputError

# Data up to this size may be copied whole to each worker, which then solves whole problems on its own.
REPLICATED_BYTES = 2**29
_FAN_IN = 4  # The number of arrays that one task adds up.


def worker_threads(client: Client) -> dict[str, int]:
    """Return each worker's number of threads, by its address, once there is a worker."""
    while not (threads := client.nthreads()):
        client.submit(int, pure=False).result()  # An adaptive cluster grows only when a task is waiting.
    return dict(threads)


class ClusterRows(PartitionedRows):
    """Validated partitions, as futures. Dask computes a partition again if its worker dies."""

    def __init__(self, client: Client, parts: list[Future], lengths: list[int], width: int) -> None:
        self.client, self.parts, self.starts = client, parts, np.cumsum([0, *lengths])
        self.shape = int(self.starts[-1]), width
        self.bytes = sum(self.map(_bytes))

    def map(self, function: Callable[..., Result], *by_row: np.ndarray, **constants: object) -> list[Result]:
        return list(self.client.gather(self._submit(function, by_row, constants)))

    def sum(
        self, function: Callable[..., np.ndarray], *by_row: np.ndarray, **constants: object
    ) -> np.ndarray:
        tasks = self._submit(function, by_row, constants)
        while len(tasks) > _FAN_IN:
            tasks = [
                self.client.submit(_add, *tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)
            ]
        return _add(*self.client.gather(tasks))

    def _submit(
        self, function: Callable[..., object], by_row: Sequence[np.ndarray], constants: dict[str, Any]
    ) -> list[Future]:
        spans = map(slice, self.starts[:-1], self.starts[1:])
        return [
            self.client.submit(function, part, *(values[span] for values in by_row), pure=False, **constants)
            for part, span in zip(self.parts, spans, strict=True)
        ]

    def pieces(self, rows: np.ndarray) -> list[Future]:
        """Return futures that hold these rows between them. The row numbers must ascend."""
        cuts = rows.searchsorted(self.starts)
        return [
            self.client.submit(_take, part, rows[first:last] - start, pure=False)
            for part, start, first, last in zip(self.parts, self.starts, cuts, cuts[1:], strict=False)
            if last > first or (part is self.parts[0] and not len(rows))
        ]

    def __getitem__(self, rows: np.ndarray) -> Matrix:
        distinct, places = np.unique(rows, return_inverse=True)
        return stacked(*self.client.gather(self.pieces(distinct)))[places]

    @cached_property
    def whole(self) -> Future:
        """One future of all the rows."""
        return self.client.submit(stacked, *self.parts)


def read_on_cluster(
    client: Client, X: ArrayLike, others: Sequence[ArrayLike], reader: ReaderFactory
) -> tuple[ArrayLike, ...]:
    """Return X as `ClusterRows`, and then `others`, such as the labels, in memory."""
    values = X, *others
    held = iter(client.persist([value for value in values if is_collection(value)]))
    X, *rest = (next(held) if is_collection(value) else value for value in values)
    raw = partitions(X)
    lengths = lengths_of(raw, client)
    numbers = np.flatnonzero(lengths).tolist()
    if not numbers:
        raise InputError("X has no rows: every partition is empty.")
    first_row = dask.delayed(_first_row)(raw[numbers[0]]).compute(scheduler=client)
    read = in_partition(numbers[0], reader, first_row)
    shared = dask.delayed(read, pure=False)
    parts = client.compute([dask.delayed(in_partition)(number, shared, raw[number]) for number in numbers])
    rows = ClusterRows(client, parts, [lengths[number] for number in numbers], read(first_row).shape[1])
    return rows, *in_memory(*rest, scheduler=client)


def _add(*arrays: np.ndarray) -> np.ndarray:
    return sum(arrays[1:], arrays[0].copy())


def _take(part: Matrix, rows: np.ndarray) -> Matrix:
    return part if len(rows) == part.shape[0] else part[rows]


def _first_row(part: ArrayLike) -> ArrayLike:
    return checked_sparse(part)[:1] if sparse.issparse(part) else part.take([0], axis=0)


def _bytes(part: Matrix) -> int:
    """Return the size of the partition in float64, with a 4-byte index for each sparse entry."""
    return int((12 if sparse.issparse(part) else 8) * part.size)
