"""Replacing a file without ever leaving half of it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path, with the same extension, that takes the place of `path` on success."""
    is_stream = os.fspath(path).startswith(("/dev/std", "/dev/fd/"))  # Even if it is redirected to a file.
    if is_stream or (Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())):
        yield Path(path)  # A pipe or a device has nothing to lose.
        return
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist. Create it first.")
    draft = target.with_name(f".{uuid.uuid4().hex[:12]}{''.join(Path(path).suffixes[-2:])}")
    try:
        draft.touch()
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
