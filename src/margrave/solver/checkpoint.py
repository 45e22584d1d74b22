"""Saving a fit's coefficients as it goes, so that it can start from them after being killed."""

import os
import threading
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np

from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing
from margrave.solver.problem import Problems

INTERVAL = 2.0  # Seconds between saves, at least.
_SHARE_OF_TIME = 0.02  # Saving takes no more.


class Checkpoint:
    """An `.npz` file of each problem's non-zero β. `fingerprint` stands for the data and parameters."""

    def __init__(self, path: str | os.PathLike[str], fingerprint: str) -> None:
        self._path, self._fingerprint = Path(path), fingerprint
        self._saved: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self._lock = threading.Lock()
        if self._path.is_file():
            self._read()
        self.save()  # A path that cannot be written fails now, not an hour in.

    def resume(self, numbers: np.ndarray, problems: Problems) -> Problems:
        """Start these problems from their saved β, where they have one."""
        for key, beta in _keyed(numbers, problems):
            if key in self._saved:
                places, values = self._saved[key]
                if not (
                    places.dtype.kind == "i"
                    and places.shape == values.shape
                    and (abs(places) < len(beta)).all()
                ):
                    raise InputError(f"{self._path} is damaged. Delete it, or choose another path.")
                beta[:] = 0
                beta[places] = values
        return problems

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    def record(self, numbers: np.ndarray, problems: Problems) -> None:
        """Note where these problems stand. Only the thread that solves them may call this."""
        with self._lock:
            for key, beta in _keyed(numbers, problems):
                places = np.flatnonzero(beta != 0)
                self._saved[key] = places, beta[places]
        if self.is_due:
            self.save()

    def save(self) -> None:
        with self._lock:
            started, saved = time.monotonic(), self._saved.values()
            with replacing(self._path) as draft, draft.open("wb") as file:
                np.savez(
                    file,
                    fingerprint=self._fingerprint,
                    keys=np.array(list(self._saved), np.int64),
                    ends=np.cumsum([len(places) for places, _ in saved], dtype=np.int64),
                    places=np.concatenate([np.zeros(0, np.int64), *(places for places, _ in saved)]),
                    values=np.concatenate([np.zeros(0), *(values for _, values in saved)]),
                )
            self._next_save = started + max(INTERVAL, (time.monotonic() - started) / _SHARE_OF_TIME)

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)

    def _read(self) -> None:
        try:
            with np.load(self._path, allow_pickle=False) as file:
                fingerprint, keys = str(file["fingerprint"]), file["keys"].tolist()
                places, values = (np.split(file[name], file["ends"]) for name in ("places", "values"))
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self._path} is not a checkpoint, or is damaged. Delete it, or choose another path."
            ) from error
        if fingerprint != self._fingerprint:
            raise InputError(
                f"{self._path} is the checkpoint of a fit with other data, partitions or parameters. "
                "Delete it to start afresh, or choose another path."
            )
        self._saved = dict(zip(keys, zip(places, values, strict=True), strict=False))


def _keyed(numbers: np.ndarray, problems: Problems) -> list[tuple[int, np.ndarray]]:
    """Each problem's β, under a key that tells a pair from the folds that calibrate it."""
    spans = map(slice, problems.starts[:-1].tolist(), problems.starts[1:].tolist())
    return [
        (number << 32 | zlib.crc32(problems.rows[span].data), problems.beta[span])
        for number, span in zip(numbers.tolist(), spans, strict=True)
    ]
