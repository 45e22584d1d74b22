"""From a tree of fields to OpenCV's XML, YAML or JSON, in the layout of OpenCV 4, which 3.4 to 5 all read.

In a tree, a 1-D array is a list of numbers, a 2-D array a list of those, and `matrix` makes a `cv::Mat`.
"""

import gzip
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from margrave import numerals
from margrave.runtime.files import replacing
from margrave.runtime.progress import progress_bar

_PER_LINE = 8  # OpenCV 3 reads a line into a buffer of fixed size.
_LINE_BREAKS = {"xml": "\n      ", "yaml": ",\n" + " " * 13, "json": ",\n" + " " * 16}  # Deeper than any key.
_FORMATS = "%.9g", "%r", "%d"  # For float32, float64 and integers. Each gives back every bit.
_BATCH = 1 << 20  # Numbers that are turned into text together.
_MOST_PIECES = 2000  # In a batch. Keeping more would set off Python's full garbage collection.
_GZIP_LEVEL = 3  # Higher levels gain little on digits, and take several times as long.
_SHOW_PROGRESS_FROM = 20_000_000


class _Lists(NamedTuple):
    """Number lists in the text: the rows of `values`, with `between` after all but the last."""

    values: np.ndarray
    between: str = ""


def write_tree(name: str, tree: dict[str, Any], path: str | os.PathLike[str], syntax: str) -> None:
    """`syntax` is "xml", "yaml" or "json". A name that ends in .gz is zipped."""
    is_watched = sys.stderr is not None and sys.stderr.isatty()
    total = _size(tree) if is_watched else 0
    with replacing(path) as draft, ExitStack() as stack:
        file: Any = stack.enter_context(draft.open("wb"))
        if str(path).lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
        advance = stack.enter_context(progress_bar("Writing", total, total > _SHOW_PROGRESS_FROM))
        batch, size = [], 0
        for piece in {"xml": _xml, "yaml": _yaml, "json": _json}[syntax](name, tree):
            batch.append(piece)
            size += 0 if isinstance(piece, str) else piece.values.size
            if size >= _BATCH or len(batch) == _MOST_PIECES:
                file.write(_text(batch, syntax))
                advance(size)
                batch, size = [], 0
        file.write(_text(batch, syntax))


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return value.size if isinstance(value, np.ndarray) else 0


def _text(pieces: list[str | _Lists], syntax: str) -> bytes:
    """All the numbers are rendered in one call, with a NUL after each list."""
    endings = " " if syntax == "xml" else ", ", _LINE_BREAKS[syntax], "\0"
    arrays = [piece.values for piece in pieces if isinstance(piece, _Lists)]
    values = np.concatenate([(), *arrays], axis=None, dtype=np.float64)
    kinds = b"".join([_kinds(array.shape[1], array.dtype) * len(array) for array in arrays])
    formats = [format + ending for format in _FORMATS for ending in endings]
    lists, at, parts = numerals.render(values, np.frombuffer(kinds, np.uint8), formats).split(b"\0"), 0, []
    for piece in pieces:
        if isinstance(piece, str):
            parts.append(piece.encode())
        elif piece.values.size:
            parts.append(piece.between.encode().join(lists[at : (at := at + len(piece.values))]))
    return b"".join(parts)


@lru_cache(256)
def _kinds(count: int, dtype: np.dtype) -> bytes:
    """For each number of a list, its place among `_text`'s formats."""
    first = 3 * (0 if dtype == np.float32 else 1 if dtype.kind == "f" else 2)
    line = bytes([first] * (_PER_LINE - 1) + [first + 1])
    return (line * (count // _PER_LINE + 1))[: count - 1] + bytes([first + 2]) if count else b""


def _lists(values: np.ndarray, opening: str, closing: str, gap: str = "") -> Iterator[str | _Lists]:
    rows = values if values.ndim == 2 else values[None]
    step = _BATCH // (rows.shape[1] + 1) + 1
    for start in range(0, len(rows), step):
        yield gap + opening if start else opening
        yield _Lists(rows[start : start + step], closing + gap + opening)
        yield closing


def _xml(name: str, tree: dict[str, Any]) -> Iterator[str | _Lists]:
    yield '<?xml version="1.0"?>\n<opencv_storage>\n'
    yield from _element(name, tree, "")
    yield "</opencv_storage>\n"


def _element(name: str, value: Any, indent: str) -> Iterator[str | _Lists]:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        yield from _lists(value, f"{indent}<{name}>", f"</{name}>\n")
    elif isinstance(value, np.ndarray):
        yield f"{indent}<{name}>\n"
        yield from _lists(value, f"{indent}  <_>", "</_>\n")
        yield f"{indent}</{name}>\n"
    elif isinstance(value, dict | list):
        children = dict(value) if isinstance(value, dict) else {}
        kind = f' type_id="{children.pop("type_id")}"' if "type_id" in children else ""
        yield f"{indent}<{name}{kind}>\n"
        for key, child in children.items() or (("_", item) for item in value):
            yield from _element(key, child, indent + "  ")
        yield f"{indent}</{name}>\n"
    else:
        yield f"{indent}<{name}>{value}</{name}>\n"


def _yaml(name: str, tree: dict[str, Any]) -> Iterator[str | _Lists]:
    yield "%YAML:1.0\n---\n"
    yield from _block(f"{name}:", tree, "")


def _block(lead: str, value: Any, indent: str) -> Iterator[str | _Lists]:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        yield from _lists(value, f"{indent}{lead} [ ", " ]\n")
    elif isinstance(value, np.ndarray):
        yield f"{indent}{lead}\n"
        yield from _lists(value, f"{indent}   - [ ", " ]\n")
    elif isinstance(value, dict):
        yield f"{indent}{lead}{' !!' + value['type_id'] if 'type_id' in value else ''}\n"
        for key, child in value.items():
            if key != "type_id":
                yield from _block(f"{key}:", child, indent + "   ")
    elif isinstance(value, list):
        yield f"{indent}{lead}\n"
        for item in value:
            yield from _block("-", item, indent + "   ")
    else:
        yield f"{indent}{lead} {value}\n"


def _json(name: str, tree: dict[str, Any]) -> Iterator[str | _Lists]:
    yield from _value({name: tree}, "")
    yield "\n"


def _value(value: Any, indent: str) -> Iterator[str | _Lists]:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        yield from _lists(value, "[ ", " ]")
    elif isinstance(value, np.ndarray):
        yield "["
        yield from _lists(value, f"\n{indent}    [ ", " ]", ",")
        yield f"\n{indent}]"
    elif isinstance(value, dict | list):
        is_map = isinstance(value, dict)
        yield "{" if is_map else "["
        for at, item in enumerate(value):
            yield f"{',' * (at > 0)}\n{indent}    " + (f'"{item}": ' if is_map else "")
            yield from _value(value[item] if is_map else item, indent + "    ")
        yield f"\n{indent}" + ("}" if is_map else "]")
    else:
        yield f'"{value}"' if isinstance(value, str) else str(value)


def write_to_storage(storage: Any, name: str, value: Any) -> None:
    """Write into a `cv2.FileStorage` that the user has opened, which takes a call for each number."""
    import cv2

    if isinstance(value, dict) and "type_id" in value:
        dtype = np.int32 if value["dt"] == "i" else np.float64
        storage.write(name, value["data"].astype(dtype).reshape(value["rows"], value["cols"]))
    elif isinstance(value, dict | list | np.ndarray):
        is_flow = isinstance(value, np.ndarray) and value.ndim == 1
        kind = cv2.FileNode_MAP if isinstance(value, dict) else cv2.FileNode_SEQ
        storage.startWriteStruct(name, kind | cv2.FileNode_FLOW * is_flow)
        items: Any = value.tolist() if isinstance(value, np.ndarray) and is_flow else value
        for key, item in value.items() if isinstance(value, dict) else (("", item) for item in items):
            write_to_storage(storage, key, item)
        storage.endWriteStruct()
    else:
        storage.write(name, value)
