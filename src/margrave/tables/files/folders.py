"""A folder of text files, with one subfolder for each class, as a table of `file`, `text` and `label`."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.runtime.ordering import in_natural_order
from margrave.tables.files import streams
from margrave.tables.table import Source, Table, quoted

_TABLE_SUFFIXES = {".csv", ".tsv", ".parquet", ".jsonl", ".ndjson", ".xlsx", ".arff", ".svm", ".npz"}


def is_class_folder(path: FilePath) -> bool:
    """Whether a path is a folder of texts. A folder that is mostly tables holds the parts of one."""
    files = _files(Path(path)) if Path(path).is_dir() else []
    return 2 * sum(not _TABLE_SUFFIXES.isdisjoint(file.suffixes) for file in files) < len(files)


def _files(folder: Path) -> list[Path]:
    """The files that are not hidden, relative to the folder. Only the first level's links are followed."""
    tops = [top for top in folder.iterdir() if not top.name.startswith((".", "__MACOSX"))]
    found = (file for top in tops for file in (top.rglob("*") if top.is_dir() else [top]) if file.is_file())
    relative = (file.relative_to(folder) for file in found)
    return in_natural_order(file for file in relative if not any(part[0] == "." for part in file.parts))


def folder_batches(folder: Path, source: Source) -> Iterator[Table]:
    """A folder with no subfolders has no labels, and serves for prediction."""
    if not is_class_folder(folder):
        raise InputError(
            f"{folder} is a folder, but not of texts with a subfolder for each class. "
            f"Name a file, or several with a pattern such as '{folder / '*.csv'}'."
        )
    files = _files(folder)
    has_classes = any(len(file.parts) > 1 for file in files)
    source.target, source.index_columns = "label" if has_classes else None, ["file"]
    rows: list[dict[str, str]] = []
    row, size = 1, 0
    for file in files:
        name = Path(os.fsencode(file).decode(errors="replace"))
        if has_classes and len(file.parts) == 1:
            source.skip(1, "for files in no class's subfolder", f"the first being {quoted(name)}")
        elif (text := _read_text(folder / file, source)) is None:
            source.skip(1, "for files that are not text", f"the first being {quoted(name)}")
        else:
            rows.append(
                {"file": name.as_posix(), "text": text} | ({"label": name.parts[0]} if has_classes else {})
            )
            size += len(text)
        if rows and (size > streams.BLOCK or file is files[-1]):
            yield Table(pa.Table.from_pylist(rows), source, row + np.arange(len(rows)))
            row, rows, size = row + len(rows), [], 0


def _read_text(path: Path, source: Source) -> str | None:
    def note(message: str) -> None:
        source.note(message, topic="encoding")

    try:
        with streams.open_bytes(path) as stream:
            return b"".join(streams.text_blocks(stream, str(path), source.options.encoding, note)).decode()
    except streams.NotTextError:
        return None
