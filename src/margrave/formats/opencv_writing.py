"""From a tree of fields to OpenCV's XML, YAML or JSON, in the layout of OpenCV 4, which 3.4 to 5 all read.

In a tree, a 1-D array is a list of numbers, a 2-D array a list of those, and `matrix` makes a `cv::Mat`.
"""

import gzip
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import numpy as np

from margrave.runtime.files import replacing
from margrave.runtime.progress import progress_bar

_PER_LINE = 8  # OpenCV 3 reads a line into a buffer of fixed size.
_GZIP_LEVEL = 3  # Higher levels gain little on digits, and take several times as long.
_SHOW_PROGRESS_FROM = 5_000_000


def write_tree(name: str, tree: dict[str, Any], path: str | os.PathLike[str], syntax: str) -> None:
    """`syntax` is "xml", "yaml" or "json". A name that ends in .gz is zipped."""
    total = _size(tree)
    show = total > _SHOW_PROGRESS_FROM and sys.stderr is not None and sys.stderr.isatty()
    with replacing(path) as draft, ExitStack() as stack:
        file: Any = stack.enter_context(draft.open("wb"))
        if str(path).lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
        writer = _Writer(stack.enter_context(progress_bar("Writing", total, show)))
        for piece in getattr(writer, syntax)(name, tree):
            file.write(piece.encode())


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return value.size if isinstance(value, np.ndarray) else 0


def _is_list(value: Any) -> bool:
    return isinstance(value, list) or np.ndim(value) == 2


@lru_cache(64)
def _template(code: str, count: int, separator: str, indent: str) -> str:
    lines = (f"{separator} ".join([code] * min(_PER_LINE, count - at)) for at in range(0, count, _PER_LINE))
    return f"{separator}\n{indent}".join(lines)


class _Writer:
    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance

    def _numbers(self, values: np.ndarray, separator: str, indent: str) -> str:
        self._advance(len(values))
        code = "%.9g" if values.dtype == np.float32 else "%r"  # Both give back every bit.
        return _template(code, len(values), separator, indent) % tuple(values.tolist())

    def xml(self, name: str, tree: dict[str, Any]) -> Iterator[str]:
        yield '<?xml version="1.0"?>\n<opencv_storage>\n'
        yield from self._element(name, tree, "")
        yield "</opencv_storage>\n"

    def _element(self, name: str, value: Any, indent: str) -> Iterator[str]:
        if isinstance(value, dict) or _is_list(value):
            children = dict(value) if isinstance(value, dict) else {}
            kind = f' type_id="{children.pop("type_id")}"' if "type_id" in children else ""
            yield f"{indent}<{name}{kind}>\n"
            for key, child in children.items() or (("_", item) for item in value):
                yield from self._element(key, child, indent + "  ")
            yield f"{indent}</{name}>\n"
        else:
            text = self._numbers(value, "", indent + "  ") if isinstance(value, np.ndarray) else value
            yield f"{indent}<{name}>{text}</{name}>\n"

    def yaml(self, name: str, tree: dict[str, Any]) -> Iterator[str]:
        yield "%YAML:1.0\n---\n"
        yield from self._block(f"{name}:", tree, "")

    def _block(self, lead: str, value: Any, indent: str) -> Iterator[str]:
        if isinstance(value, dict):
            yield f"{indent}{lead}{' !!' + value['type_id'] if 'type_id' in value else ''}\n"
            for key, child in value.items():
                if key != "type_id":
                    yield from self._block(f"{key}:", child, indent + "   ")
        elif _is_list(value):
            yield f"{indent}{lead}\n"
            for item in value:
                yield from self._block("-", item, indent + "   ")
        elif isinstance(value, np.ndarray):
            yield f"{indent}{lead} [ {self._numbers(value, ',', indent + '    ')} ]\n"
        else:
            yield f"{indent}{lead} {value}\n"

    def json(self, name: str, tree: dict[str, Any]) -> Iterator[str]:
        yield from self._value({name: tree}, "")
        yield "\n"

    def _value(self, value: Any, indent: str) -> Iterator[str]:
        if isinstance(value, dict) or _is_list(value):
            is_map = isinstance(value, dict)
            yield "{" if is_map else "["
            for at, item in enumerate(value):
                yield f"{',' * (at > 0)}\n{indent}    " + (f'"{item}": ' if is_map else "")
                yield from self._value(value[item] if is_map else item, indent + "    ")
            yield f"\n{indent}" + ("}" if is_map else "]")
        elif isinstance(value, np.ndarray):
            yield f"[ {self._numbers(value, ',', indent + '    ')} ]"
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
