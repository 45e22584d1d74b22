"""Where a partition's columns wait between passes: in memory, or in a temporary file."""

import mmap
import os
import pickle
import threading
from typing import IO, Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

_WINDOW = 16 << 20  # Each mapping takes a file descriptor, so neighbouring columns share one.
_ALIGNMENT = 64


class Held(NamedTuple):
    """A column that is kept in memory."""

    value: Any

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
            return Held(value)
        is_array = isinstance(value, np.ndarray)
        data = np.ascontiguousarray(value).data.cast("B") if is_array else pickle.dumps(value, protocol=5)
        try:
            with self._lock:
                offset = self._file.tell()
                self._file.write(data)
                self._file.write(bytes(-len(data) % _ALIGNMENT))
                self._file.flush()
        except OSError as error:
            raise OSError(
                f"Cannot keep the rows in a temporary file ({error.strerror}). "
                "Set TMPDIR to a folder with room for twice the table."
            ) from error
        return Shelved(self, offset, len(data), value.dtype if is_array else None)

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
