"""Where a partition's columns wait between passes: in memory, or in a temporary file."""

import mmap
import os
import pickle
import threading
from typing import IO, Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import polars as pl

_WINDOW = 16 << 20  # Each mapping takes a file descriptor, so neighbouring columns share one.
_ALIGNMENT = 64


def _is_plain(value: Any) -> bool:
    """Whether this is a series of numbers without gaps, which is kept as an array."""
    return isinstance(value, pl.Series) and value.dtype == pl.Float64 and not value.has_nulls()


class Held(NamedTuple):
    """A column that is kept in memory."""

    value: Any

    @classmethod
    def put(cls, value: Any) -> "Held":
        return cls(value.to_numpy() if _is_plain(value) else value)

    def get(self) -> Any:
        return self.value

    @property
    def memory(self) -> int:
        return int(self.value.nbytes if isinstance(self.value, np.ndarray) else self.value.estimated_size())


class Shelf:
    """Keeps columns in an unnamed file of this process's own. An array is mapped, and only while in use."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        self._windows: WeakValueDictionary[int, mmap.mmap] = WeakValueDictionary()

    def put(self, value: Any) -> "Shelved | Held":
        if not len(value):
            return Held.put(value)
        runs: list[Any] = [chunk.to_numpy() for chunk in value.get_chunks()] if _is_plain(value) else [value]
        dtype = runs[0].dtype if isinstance(runs[0], np.ndarray) else None
        runs = [pickle.dumps(run, protocol=5) if dtype is None else np.ascontiguousarray(run) for run in runs]
        try:
            with self._lock:
                offset = self._file.tell()
                size = sum(map(self._file.write, runs))
                self._file.write(bytes(-size % _ALIGNMENT))
                self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot keep the rows in a temporary file ({error.strerror}). "
                "Set TMPDIR to a folder with room for twice the table."
            ) from error
        return Shelved(self, offset, size, dtype)

    def view(self, offset: int, size: int) -> memoryview:
        start, descriptor = offset - offset % _WINDOW, self._file.fileno()
        with self._lock:
            window = self._windows.get(start)
            if window is None or start + len(window) < offset + size:
                length = min(offset + size + _WINDOW, os.fstat(descriptor).st_size) - start
                window = mmap.mmap(descriptor, length, access=mmap.ACCESS_READ, offset=start)
                self._windows[start] = window
        return memoryview(window)[offset - start : offset - start + size]


class Shelved(NamedTuple):
    shelf: Shelf
    offset: int
    size: int
    dtype: Any  # None for a Polars series.

    def get(self) -> Any:
        data = self.shelf.view(self.offset, self.size)
        return pickle.loads(data) if self.dtype is None else np.frombuffer(data, self.dtype)
