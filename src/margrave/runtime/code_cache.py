"""Compiled code on disk, kept so that no race, failed write or upgrade can serve the wrong code.

Each entry is one file, `<module>.<source digest>.<key digest>.nbc`, and there is no shared index. The
file is renamed into place whole, and starts with a checksum of its key and its content. So a reader
finds either the code for exactly its key, or nothing.
"""

import hashlib
import os
import re
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import resources
from pathlib import Path

from margrave.runtime import IMPORTED_AT
from margrave.runtime.files import replacing

_PACKAGE = Path(__file__).parents[1]
_DAY = 24 * 60 * 60
# Code for another processor or Numba may belong to a machine that shares the folder, so it stays a while.
_UNUSED_SECONDS = 30 * _DAY
# Parsing the modules would add about 0.1 s to every start. Ruff's rules keep imports to these forms.
_IMPORT = re.compile(r"^ *(?:from|import) margrave\b([\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


class CodeCache:
    """The entries of one module, as compiled from one version of its source.

    Entries are saved in the first of `folders` that can be written. They are read from that one and from
    those before it, so a cache that was filled by another user, or that is mounted read-only, still serves.
    """

    def __init__(self, folders: Sequence[Path], module: str, source_digest: str) -> None:
        self._writable = first_writable(folders)
        self._readable = folders[: folders.index(self._writable) + 1] if self._writable else folders
        self._module, self._prefix = module, f"{module}.{source_digest}."

    def load(self, key: str) -> bytes | None:
        """Return what was saved under `key`, or None if it is missing or damaged."""
        for path in (folder / self._name(key) for folder in self._readable):
            try:
                checksum, _, code = path.read_bytes().partition(b"\n")
            except OSError:
                continue
            if checksum == self._checksum(key, code):
                with suppress(OSError):
                    if time.time() - path.stat().st_mtime > _DAY:
                        path.touch()  # The time of modification records the last use.
                return code
        return None

    def save(self, key: str, code: bytes) -> None:
        """Save an entry, after removing those of older source and those that have long gone unused."""
        if self._writable is None:
            return
        # Any folder but the module's own may serve several installations, each with its own source.
        is_own = self._writable.name == "__pycache__"
        for path in self._writable.glob("*.nb[ci]"):  # Numba's own cache files end like this too.
            is_retired = path.name.startswith(f"{self._module}.") and not path.name.startswith(self._prefix)
            with suppress(OSError):
                if (is_own and is_retired) or time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                    path.unlink()
        with replacing(self._writable / self._name(key)) as draft:
            draft.write_bytes(self._checksum(key, code) + b"\n" + code)

    def _name(self, key: str) -> str:
        return f"{self._prefix}{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"

    def _checksum(self, key: str, code: bytes) -> bytes:
        return hashlib.sha256(f"{self._prefix}{key}".encode() + code).hexdigest().encode()


def first_writable(folders: Sequence[Path]) -> Path | None:
    """The first folder that exists, or can be made, and that this user may write to."""
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@cache
def source_digest(module: Path) -> str:
    """Hash a module's source with that of every Margrave module that it imports, directly or not.

    Compiled code freezes the helpers and constants that it uses, wherever they are defined. Call this
    while the module is being imported. Raises `OSError` if the source of the running code is not on disk.
    """
    digests: dict[Path, bytes] = {}
    pending = [module]
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imported = _read_module(path)
            pending += imported
            status = next(filter(Path.exists, [path, *path.parents])).stat()  # A zip stands for its files.
            if any(IMPORTED_AT < changed <= time.time() for changed in (status.st_mtime, status.st_ctime)):
                raise OSError(f"{path} has changed since Margrave was imported.")
    return hashlib.sha256(b"".join(digests.values())).hexdigest()[:16]


@cache
def _read_module(path: Path) -> tuple[bytes, list[Path]]:
    """Return the hash of a module's source, and the files of the Margrave modules that it imports."""
    source = _located(path).read_bytes()
    # The top package names every estimator for its users, but lower layers take only the version from it.
    imported = [] if path == _PACKAGE / "__init__.py" else list(_imported_files(source.decode()))
    return hashlib.sha256(source).digest(), imported


def _imported_files(source: str) -> Iterator[Path]:
    for dotted, names in _IMPORT.findall(re.sub("#.*", "", source)):
        module = _PACKAGE.joinpath(*dotted.split("."))
        if not _located(module).is_dir():
            yield module.with_suffix(".py")
            continue
        yield module / "__init__.py"
        for name in re.findall(r"\w+", names):  # A name that comes from a package may be a module of it.
            paths = module / f"{name}.py", module / name / "__init__.py"
            yield from (path for path in paths if _located(path).is_file())


def _located(path: Path) -> Path | zipfile.Path:
    """The file or folder, which is in a zip if Margrave was imported from one."""
    if (package := _zipped_package()) is not None and path.is_relative_to(_PACKAGE):
        return package.joinpath(*path.relative_to(_PACKAGE).parts)
    return path


@cache
def _zipped_package() -> zipfile.Path | None:
    package = resources.files("margrave")
    return package if isinstance(package, zipfile.Path) else None
