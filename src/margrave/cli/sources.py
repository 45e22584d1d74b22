"""The files that a name or a glob stands for, and where the work on them is done."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from margrave.cli.paths import STANDARD
from margrave.cli.scheduler import connected
from margrave.runtime.ordering import in_natural_order

if TYPE_CHECKING:
    from margrave.tables.partitions import Workers


_EMPTY_PART_BYTES = 2**16  # No header or schema alone is larger.


def expand(data: Path | None, scheduler: str | None = None) -> list[Path]:
    """A glob's files, with part-2 before part-10. A file that has the very name is no glob."""
    if data is None:
        return []
    paths = [data]
    if not data.exists() and re.search(r"[*?[]", str(data)):
        found = glob.glob(str(data.expanduser()), recursive=True)  # noqa: PTH207
        paths = in_natural_order(filter(Path.is_file, map(Path, set(found))))
        if not paths:
            raise ValueError(f"No file matches {data}. Check the pattern.")
        largest = max(paths, key=lambda path: path.stat().st_size)
        paths = [path for path in paths if path == largest or not _is_empty_part(path, largest)]
    if scheduler is None:
        return paths
    if data == STANDARD:
        raise ValueError("Workers cannot read standard input. Give files, or leave out --scheduler.")
    return [path.absolute() for path in paths]


def _is_empty_part(path: Path, largest: Path) -> bool:
    """Whether a file has no rows, as some parts of a table may: at most the others' header."""
    if path.stat().st_size > _EMPTY_PART_BYTES:
        return False
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        import polars as pl

        return bool(pl.scan_parquet(path, glob=False).select(pl.len()).collect().item() == 0)
    with largest.open("rb") as file:
        return content.strip() in (b"", file.readline(_EMPTY_PART_BYTES).strip())


@contextmanager
def workers_at(scheduler: str | None) -> "Iterator[Workers]":
    if scheduler is not None:
        with connected(scheduler) as workers:
            yield workers
    else:
        from margrave.tables.partitions import ThisProcess

        yield ThisProcess()
