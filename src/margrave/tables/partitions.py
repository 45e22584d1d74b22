"""A table as a sequence of partitions, whose results are merged. The workers may be threads or a cluster."""

import pickle
import threading
import weakref
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from itertools import repeat, takewhile
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.threads import thread_count
from margrave.tables.files.parts import TableFile
from margrave.tables.table import Source, Table

MEMORY_BYTES = 32 << 20  # The command line keeps this much of a table in memory, and the rest in a file.
_MOST_THREADS = 4  # Each holds a partition, and more would only wait for the interpreter.

Result = TypeVar("Result")


def merged(ours: Any, theirs: Any) -> Any:
    """Merge two partitions' results: dicts by key, counts and lists by adding, and objects by `merge`."""
    if ours is None or theirs is None:
        return theirs if ours is None else ours
    if isinstance(ours, Counter | int | float | list | np.ndarray):
        return ours + theirs
    if isinstance(ours, dict):
        return ours | {key: merged(ours.get(key), value) for key, value in theirs.items()}
    return ours.merge(theirs)


class Stored(NamedTuple):
    """A column between two passes. `get` fetches it, and `size` is the memory that it takes meanwhile."""

    get: Callable[[], Any]
    size: int = 0


def _same(value: Result) -> Result:
    return value


def in_memory(value: object) -> Stored:
    return Stored(partial(_same, value), value.nbytes if isinstance(value, np.ndarray | pa.Array) else 0)


class Store:
    """Keeps columns in memory up to a budget, and the others in an unnamed temporary file."""

    def __init__(self) -> None:
        self._room, self._lock = MEMORY_BYTES, threading.Lock()

    @cached_property
    def _file(self) -> IO[bytes]:
        weakref.finalize(self, (file := TemporaryFile(buffering=0)).close)  # noqa: SIM115
        return file

    def put(self, value: object) -> Stored:
        self._room -= (stored := in_memory(value)).size
        if self._room >= 0:
            return stored
        buffers: list[pickle.PickleBuffer] = []
        header, places = pickle.dumps(value, 5, buffer_callback=buffers.append), []
        try:
            with self._lock:
                for data in map(pickle.PickleBuffer.raw, buffers):
                    places.append((self._file.seek(0, 2), len(data)))
                    while data := data[self._file.write(data) :]:
                        pass
        except OSError as error:
            raise OSError(
                f"Cannot keep the rows in a temporary file ({error.strerror}). "
                "Set TMPDIR to a folder with room for three times the table."
            ) from error
        return Stored(partial(self._get, header, places))

    def _get(self, header: bytes, places: list[tuple[int, int]]) -> object:
        buffers = [np.empty(size, np.uint8) for _, size in places]
        with self._lock:
            for buffer, (offset, _) in zip(buffers, places, strict=True):
                self._file.seek(offset)
                self._file.readinto(buffer)  # type: ignore[attr-defined]
        return pickle.loads(header, buffers=[buffer.data for buffer in buffers])


Put = Callable[[object], Stored]


@dataclass
class Partition:
    """A run of one file's rows. Each column is stored apart, so that a pass fetches only those it needs."""

    place: tuple[int, int]  # The file's number, and the partition's number within the file.
    length: int
    source: Source
    columns: dict[Hashable, Stored]
    facts: dict[str, Any] = field(default_factory=dict)  # What the pass that made it found out.
    start: int = 0  # How many rows of the whole table come before it. It is known once the answers are read.

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.start, self.start + self.length)

    def __sizeof__(self) -> int:
        """Dask asks this to decide when a worker must move partitions to its disk."""
        return sum(column.size for column in self.columns.values())


class Workers(Protocol):
    """Where the work on each file is done. A `function` takes one file or its partitions."""

    @property
    def threads(self) -> int:
        """How many of one file's partitions to work on at once."""

    def stream(self, function: Callable[[Any], Iterable[Result]], files: Sequence[Any]) -> Iterator[Result]:
        """Yield all the results, in order."""

    def keep(self, function: Callable[[Any, Put], Iterable[Partition]], files: Sequence[Any]) -> list[Any]:
        """Leave each file's new partitions where they were made, and return a handle on each file's."""

    def stack(self, function: Callable[[Partition], Matrix], files: Sequence[Any]) -> ArrayLike:
        """Return one matrix of all the partitions' rows, in a form that an estimator takes."""


@dataclass
class ThisProcess:
    """`Workers` that handle a few partitions at a time, in threads."""

    put: Put = in_memory
    threads: int = field(default_factory=lambda: min(thread_count(None), _MOST_THREADS))

    def stream(self, function: Callable[[Any], Iterable[Result]], files: Sequence[Any]) -> Iterator[Result]:
        for file in files:
            yield from function(file)

    def keep(self, function: Callable[[Any, Put], Iterable[Partition]], files: Sequence[Any]) -> list[Any]:
        return [list(function(file, self.put)) for file in files]

    def stack(self, function: Callable[[Partition], Matrix], files: Sequence[Any]) -> Matrix:
        return stacked(list(_in_threads(self.threads, function, [each for file in files for each in file])))


def stacked(blocks: Sequence[Matrix]) -> Matrix:
    if len(blocks := [block for block in blocks if block.shape[0]] or blocks[:1]) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack(list(map(sparse.csr_matrix, blocks)), "csr")
    return np.concatenate(blocks)


@dataclass
class Partitions:
    workers: Workers
    files: list[Any]  # Each file's list of partitions, or a cluster's handle on it.

    def fold(self, function: Callable[[Partition], Result | None]) -> Result:
        """Apply a function to every partition, and merge the results in order."""
        each = partial(_in_threads, self.workers.threads, function)
        results = self.workers.stream(lambda file: [reduce(merged, each(file), None)], self.files)
        return reduce(merged, results)

    def map(self, function: Callable[[Partition, Put], Partition]) -> "Partitions":
        each = partial(_in_threads, self.workers.threads)
        kept = self.workers.keep(lambda file, put: each(lambda one: function(one, put), file), self.files)
        return replace(self, files=kept)

    def facts(self) -> dict[str, Any]:
        return self.fold(lambda partition: partition.facts)


def _in_threads(
    threads: int, function: Callable[[Partition], Result], items: Sequence[Partition]
) -> Iterator[Result]:
    if min(threads, len(items)) <= 1:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from in_order((pool.submit(function, item) for item in items), threads)


def read_ahead(batches: Iterable[Table]) -> Iterator[Table]:
    """Read the next batches of a file in a thread, while the earlier ones are in use."""
    if not (isinstance(batches, TableFile) and batches.path.is_file()):
        yield from batches  # A thread that waits on a pipe could not be interrupted.
        return
    with ThreadPoolExecutor(1) as pool:
        source = iter(batches)
        found = in_order((pool.submit(next, source, None) for _ in repeat(None)), 2)
        yield from takewhile(lambda batch: batch is not None, found)


def in_order(tasks: Iterator["Future[Result]"], ahead: int) -> Iterator[Result]:
    """Yield the results of futures. Only a few are made `ahead` of the one awaited, so few results wait."""
    waiting: deque[Future[Result]] = deque()
    for task in tasks:
        waiting.append(task)
        if len(waiting) > ahead:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()
