"""Replacing a file without ever leaving half of it.

The new content goes to a hidden draft beside the file, `.draft-<random>-<name>`, which is then renamed.
Meanwhile its writer holds a lock on `.lock-<random>-<name>`. The system releases the locks of a process
that dies, so a later writer can tell an abandoned draft from a live one. The draft itself is not
locked, because on SMB shares that would stop other libraries from writing to it.

A file that is mounted by itself, as containers do, cannot be renamed over, and its folder may be read-only.
Such a file is overwritten from the finished draft, so only a crash during that copy can damage it.
"""

import errno
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

# Only the end of a longer name goes into its draft's, which must fit in 255 bytes of UTF-8.
_NAME_CHARACTERS = 56


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path, with the same extension, that takes the place of `path` on success."""
    is_stream = os.fspath(path).startswith(("/dev/std", "/dev/fd/"))  # Even if it is redirected to a file.
    if is_stream or (Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())):
        yield Path(path)  # A pipe or a device has no content to lose.
        return
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    # Some libraries read characters such as ? and % in a file's name as options or patterns.
    name = re.sub(r"[^\w.-]", "_", Path(path).name[-_NAME_CHARACTERS:])
    _remove_abandoned_drafts(target.parent, name)
    is_folder_closed = os.access(target, os.W_OK) and not os.access(target.parent, os.W_OK)
    try:
        with (
            tempfile.TemporaryDirectory() if is_folder_closed else nullcontext(target.parent) as folder,
            _new_draft(Path(folder), name) as draft,
        ):
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            if is_folder_closed or not _renamed(draft, target):
                _overwrite(target, draft)
    except OSError as error:
        if re.search(rf"\.(draft|lock)-\w+-{re.escape(name)}$", str(error.filename)):
            error.filename = os.fspath(path)
        raise


def _renamed(draft: Path, target: Path) -> bool:
    """Put the draft in the target's place, or return False if the target is a mount point."""
    with draft.open("rb+") as written:
        os.fsync(written.fileno())
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV):
            raise
        return False
    return True


def _overwrite(target: Path, draft: Path) -> None:
    def copy_from(offset: int) -> None:
        with draft.open("rb") as new, target.open("rb+") as file:
            file.seek(new.seek(offset))
            shutil.copyfileobj(new, file)
            file.flush()
            os.fsync(file.fileno())

    # The part beyond the old end goes first, so that a full disk stops the copy before anything is lost.
    old_size = target.stat().st_size
    try:
        copy_from(old_size)
    except BaseException:
        os.truncate(target, old_size)
        raise
    copy_from(0)
    os.truncate(target, draft.stat().st_size)


@contextmanager
def _new_draft(folder: Path, name: str) -> Iterator[Path]:
    """Yield an empty draft that other writers leave alone, and remove it afterwards if it is still there."""
    while True:
        lock = folder / f".lock-{secrets.token_hex(6)}-{name}"
        try:
            with lock.open("xb") as held:
                with suppress(OSError):  # Where there are no locks, no writer can take this one either.
                    _lock(held, wait=True)
                if lock.exists():  # Another writer may have removed it just before it was locked.
                    _draft_of(lock).touch(exist_ok=False)
                    yield _draft_of(lock)
                    return
        finally:
            with suppress(OSError):
                _draft_of(lock).unlink(missing_ok=True)
                lock.unlink()


def _remove_abandoned_drafts(folder: Path, name: str) -> None:
    for lock in folder.glob(f".lock-{'[0-9a-f]' * 12}-{name}"):
        with suppress(OSError):  # Its writer is alive, or is another user.
            if sys.platform == "win32":
                lock.unlink()  # Windows refuses while the writer has the file open.
                _draft_of(lock).unlink()
            else:
                with lock.open("rb+") as held:
                    _lock(held, wait=False)
                    _draft_of(lock).unlink(missing_ok=True)
                    lock.unlink()


def _draft_of(lock: Path) -> Path:
    return lock.with_name(lock.name.replace(".lock", ".draft", 1))


def _lock(file: BinaryIO, wait: bool) -> None:
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
