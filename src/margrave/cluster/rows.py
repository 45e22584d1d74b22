"""A feature matrix whose rows stay on the workers."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np
from scipy import sparse

from margrave.cluster import is_collection
from margrave.cluster.partitions import in_memory, in_partition, lengths_of, partitions, stacked

# Data up to this size may be copied whole to each worker, which then solves whole problems on its own.
REPLICATED_BYTES = 2**29
PATIENCE = 30  # Seconds to wait for a first worker, or for a dead one to be replaced.


def worker_threads(client: Any) -> dict[str, int]:
    """Each worker's threads, by its address, once there is a worker."""
    try:
        client.wait_for_workers(1, timeout=PATIENCE)
    except TimeoutError as error:
        raise ConnectionError(
            f"The Dask cluster has had no worker for {PATIENCE} s. Start one, or close the client."
        ) from error
    return dict(client.nthreads())


class ClusterRows:
    """Checked partitions, as futures. Dask computes a partition again if its worker dies."""

    def __init__(self, client: Any, parts: list[Any], lengths: list[int], sample: Any, size: int) -> None:
        self.client, self.parts, self.starts = client, parts, np.cumsum([0, *lengths])
        self.shape = int(self.starts[-1]), int(sample.shape[1])
        self.is_sparse, self.bytes = sparse.issparse(sample), size
        self._whole: Any = None

    def map(self, function: Callable[..., Any], *by_row: np.ndarray, **constants: Any) -> list[Any]:
        """`function(partition, *slices of by_row, **constants)`, for each partition."""
        spans = map(slice, self.starts[:-1], self.starts[1:])
        tasks = [
            self.client.submit(function, part, *(values[span] for values in by_row), pure=False, **constants)
            for part, span in zip(self.parts, spans, strict=True)
        ]
        return list(self.client.gather(tasks))

    def pieces(self, rows: np.ndarray, **placement: Any) -> list[Any]:
        """Futures that hold these ascending rows between them."""
        cuts = rows.searchsorted(self.starts)
        return [
            self.client.submit(_take, part, rows[first:last] - start, pure=False, **placement)
            for part, start, first, last in zip(self.parts, self.starts, cuts, cuts[1:], strict=False)
            if last > first or (part is self.parts[0] and not len(rows))
        ]

    def __getitem__(self, rows: np.ndarray) -> Any:
        """Bring these rows to the client."""
        distinct, places = np.unique(rows, return_inverse=True)
        return stacked(*self.client.gather(self.pieces(distinct)))[places]

    def min(self) -> float:
        return float(min(self.map(lambda part: part.min())))

    def whole(self) -> Any:
        """One future of all the rows."""
        if self._whole is None:
            self._whole = self.client.submit(stacked, *self.parts)
        return self._whole


def read_on_cluster(
    client: Any, X: Any, others: tuple[Any, ...], read: Callable[[Any], Any], read_first: Callable[[Any], Any]
) -> tuple[Any, ...]:
    """Return X as `ClusterRows`, then `others`, such as labels, in memory.

    `read` checks each partition on its worker. Ahead of that, `read_first` sees one row on the client.
    """
    worker_threads(client)
    values = X, *others
    held = iter(client.persist([value for value in values if is_collection(value)]))
    X, *rest = (next(held) if is_collection(value) else value for value in values)
    raw = partitions(X)
    lengths = lengths_of(raw)
    numbers = np.flatnonzero(lengths).tolist()
    if not numbers:
        raise ValueError("X has no rows: every partition is empty.")
    sample = in_partition(numbers[0], read_first, dask.delayed(_first_row)(raw[numbers[0]]).compute())
    reader = dask.delayed(read, pure=False)
    parts = client.compute([dask.delayed(in_partition)(number, reader, raw[number]) for number in numbers])
    size = sum(client.gather(client.map(_bytes, parts)))
    rows = ClusterRows(client, parts, [lengths[number] for number in numbers], sample, size)
    return rows, *in_memory(*rest)


def _take(part: Any, rows: np.ndarray) -> Any:
    return part if len(rows) == part.shape[0] else part[rows]


def _first_row(part: Any) -> Any:
    return part.iloc[:1] if hasattr(part, "iloc") else (part.tocsr() if sparse.issparse(part) else part)[:1]


def _bytes(part: Any) -> int:
    return int(12 * part.nnz if sparse.issparse(part) else 8 * part.size)
