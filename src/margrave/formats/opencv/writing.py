"""From a tree of fields to OpenCV's XML, YAML or JSON, in the layout of OpenCV 4, which 3.4 to 5 all read.

`cv2.FileStorage` takes a Python call for each number, and saving should not need OpenCV, so the text is
written here.
"""

import gzip
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from margrave.formats.fields import Node, Tree
from margrave.formats.number_text import joined, printed
from margrave.runtime.aliases import FilePath
from margrave.runtime.files import replacing
from margrave.runtime.progress import progress_bar
from margrave.runtime.threads import Team

if TYPE_CHECKING:
    import cv2

_FRAMES = {
    "xml": ('<?xml version="1.0"?>\n<opencv_storage>\n', "</opencv_storage>\n"),
    "yaml": ("%YAML:1.0\n---\n", ""),
    "json": ("{\n", "}\n"),
}
_PER_LINE = 8  # OpenCV 3 reads a line into a buffer of fixed size.
_LINE_BREAKS = {"xml": "\n      ", "yaml": ",\n" + " " * 13, "json": ",\n" + " " * 16}  # Deeper than any key.
_BATCH = 1 << 18  # The numbers that a thread prints at a time.
_MOST_PIECES = 4000  # Holding more in a batch would set off Python's full garbage collection.
_GZIP_LEVEL = 3  # Higher levels gain little on digits, and take several times as long.
_SHOW_PROGRESS_FROM = 20_000_000  # Numbers.

# A stretch of the file: finished text, or a list of numbers that is still to be printed.
_Piece = str | np.ndarray


def write_tree(name: str, tree: Tree, path: FilePath, syntax: str) -> None:
    """`syntax` is "xml", "yaml" or "json". A path that ends in .gz is zipped."""
    total = _size(tree) if sys.stderr is not None and sys.stderr.isatty() else 0
    batches, (head, tail) = _batches(_pieces(name, tree, syntax, "", "")), _FRAMES[syntax]
    with replacing(path) as draft, Team() as team, ExitStack() as stack:
        write = (file := stack.enter_context(draft.open("wb"))).write
        if str(path).lower().endswith(".gz"):
            write = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0)).write
        advance = stack.enter_context(progress_bar("Writing", total, total > _SHOW_PROGRESS_FROM))
        write(head.encode())
        while some := [batch for _, batch in zip(range(team.size), batches, strict=False)]:
            write(b"".join(team.map(partial(_text, syntax=syntax), some)))
            advance(total and _size([piece for batch in some for piece in batch]))
        write(tail.encode())


def _size(node: Node) -> int:
    """How many numbers the lists under a node hold."""
    if isinstance(node, dict | list):
        return sum(map(_size, node.values() if isinstance(node, dict) else node))
    return node.size if isinstance(node, np.ndarray) else 0


def _pieces(key: str, node: Node, syntax: str, indent: str, comma: str) -> Iterator[_Piece]:
    """The text of one node. `key` is empty for an item of a list, and `comma` follows the node in JSON."""
    kind = node.get("type_id") if isinstance(node, dict) else None
    if syntax == "xml":
        opening, closing = f"<{key or '_'}" + (f' type_id="{kind}">' if kind else ">"), f"</{key or '_'}>"
    elif syntax == "yaml":
        opening, closing = (f"{key}: " if key else "- ") + (f"!!{kind}" if kind else ""), ""
    else:
        opening, closing = f'"{key}": ' if key else "", comma
    if isinstance(node, str | int | float):
        quote = '"' * (syntax == "json" and isinstance(node, str))
        yield f"{indent}{opening}{quote}{node}{quote}{closing}\n"
    elif isinstance(node, np.ndarray) and node.ndim == 1:
        left, right = ("", "") if syntax == "xml" else ("[ ", " ]")
        yield from (f"{indent}{opening}{left}", node, f"{right}{closing}\n")
    else:
        left, right = ("", "") if syntax != "json" else ("{", "}") if isinstance(node, dict) else ("[", "]")
        yield f"{indent}{opening}{left}".rstrip() + "\n"
        children = node.items() if isinstance(node, dict) else (("", item) for item in node)
        for count, (name, child) in enumerate(children, 1):
            if name != "type_id" or syntax == "json":
                yield from _pieces(name, child, syntax, indent + "   ", "," * (count < len(node)))
        yield f"{indent}{right}{closing}\n" if syntax != "yaml" else ""


def _batches(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    size = 0
    for piece in pieces:
        batch.append(piece)
        size += 0 if isinstance(piece, str) else piece.size
        if size >= _BATCH or len(batch) == _MOST_PIECES:
            yield batch
            batch, size = [], 0
    yield batch


def _text(batch: list[_Piece], syntax: str) -> bytes:
    """A call to PyArrow costs as much as hundreds of numbers, so all the lists of one type share a call."""
    lists: dict[np.dtype, list[np.ndarray]] = {}
    for piece in batch:
        if not isinstance(piece, str):
            lists.setdefault(piece.dtype, []).append(piece)
    texts = {dtype: iter(_print_lists(arrays, syntax)) for dtype, arrays in lists.items()}
    return "".join([each if isinstance(each, str) else next(texts[each.dtype]) for each in batch]).encode()


def _print_lists(arrays: list[np.ndarray], syntax: str) -> list[str]:
    """The text of each array, with `_PER_LINE` numbers to a line."""
    values, sizes = np.concatenate(arrays), np.array([len(array) for array in arrays])
    words = printed(values)
    if values.dtype.kind == "f" and np.abs(values).max(initial=0) >= 2**31:
        # OpenCV reads a number without a point or an exponent as an int32, which these would overflow.
        words = pc.replace_substring_regex(words, r"^(-?\d{10,})$", r"\1.0")
    lines = -(-sizes // _PER_LINE)
    first_lines, first_words = np.append(0, lines.cumsum()), np.append(0, sizes.cumsum())
    starts = (first_words - _PER_LINE * first_lines)[:-1].repeat(lines) + _PER_LINE * np.arange(lines.sum())
    text_lines = joined(words, np.append(starts, len(values)), " " if syntax == "xml" else ", ")
    return joined(text_lines, first_lines, _LINE_BREAKS[syntax]).to_pylist()


def write_to_storage(storage: "cv2.FileStorage", name: str, node: Node) -> None:
    """Write into a `cv2.FileStorage` that the user has opened."""
    import cv2

    if isinstance(node, str | int | float):
        storage.write(name, node)
    elif isinstance(node, dict) and "type_id" in node:
        values = np.asarray(node["data"], np.int32 if node["dt"] == "i" else np.float64)
        storage.write(name, values.reshape(np.array([node["rows"], node["cols"]])))
    else:
        is_flow = isinstance(node, np.ndarray) and node.ndim == 1
        kind = cv2.FileNode_MAP if isinstance(node, dict) else cv2.FileNode_SEQ
        storage.startWriteStruct(name, kind | cv2.FileNode_FLOW * is_flow)
        for key, child in node.items() if isinstance(node, dict) else (("", item) for item in node):
            write_to_storage(storage, key, child.item() if isinstance(child, np.generic) else child)
        storage.endWriteStruct()
