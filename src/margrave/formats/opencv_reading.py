"""From OpenCV's XML, YAML or JSON to dicts, lists, strings and arrays, in time linear in the file.

`cv2.FileStorage` parses the structure. From Python it hands a list over one item at a time, each reached by
walking from the first. So the number lists are lifted out beforehand and parsed in bulk, and a marker
stands for each run of them.
"""

import base64
import re
import sys
from typing import Any

import numpy as np
import polars as pl

from margrave.formats.opencv_fields import Fields
from margrave.runtime.extras import require
from margrave.runtime.progress import progress_bar

MOST_DEPTH = 32  # A model needs 5. OpenCV's parsers recurse without a limit.
_LONGEST_YAML_LINE = 1000  # Apart from numbers. It bounds the nesting that needs no brackets.
_MOST_ITEMS = 20_000  # In a map or list that is left to FileStorage.
_FUNCTIONS_AT_ONCE = 200
_BLOCK, _SHOW_PROGRESS_FROM = 8 << 20, 100 << 20

# A list of numbers as text (group 1) or in base 64 (a later group), and what parts two lists in one run.
_XML_LIST = re.compile(rb'>\s*+([-+.\d][-+.\deE\s]*+)(?=<)| type_id="binary">([^<]*+)')
_XML_GAP = re.compile(rb"</_>\s*<_")
_FLOW_LIST = re.compile(
    rb'\[([-+.,\deE\s]*+)\]|"\$base64\$([^"]*+)"|!!binary \|((?:\s++[A-Za-z\d+/=]++(?=\r?\n|\Z))++)'
)
_FLOW_GAP = re.compile(rb"\s*[-,]\s*")
_FUNCTION_START = re.compile(rb'(?:-\s*+\{?|\{|<_>)\s*+["<]?sv_count')
_YAML_START = re.compile(rb"%YAML.*\n(?:\s*\n|\s*#.*\n)*+(?:---\s*\n(?:\s*#.*\s*\n)*+)?\w[\w -]*:")
_YAML_BREAK = re.compile(rb"\n\.\.\.\s*(?:\n---|\Z)")  # Appending to a file starts a new document.
_ONE_A_LINE = bytes.maketrans(b", \t\r\f\v", b"\n" * 6)
_BINARY_TYPES = {b"i": "<i4", b"f": "<f4", b"d": "<f8"}
_MODEL_KEYS = {"svmType", "svm_type", "cls_labels"}


def read_tree(text: bytes, name: str = "") -> Fields:
    """The fields of the top-level node of this name, by default the first."""
    text = text.lstrip()
    is_xml = text.startswith(b"<")
    skeleton, runs = _lift(text, is_xml)
    skeleton = _YAML_BREAK.sub(b"\n", skeleton)
    _check_structure(skeleton, is_xml)
    # Many classes make the list of functions long. Parse a few at a time, and the last to close the file.
    starts = [found.start() for found in _FUNCTION_START.finditer(skeleton)]
    if len(starts) <= _FUNCTIONS_AT_ONCE or name:
        return Fields(_parse(skeleton, runs, name))
    head, tail, functions = skeleton[: starts[0]], skeleton[starts[-1] :], []
    for first in range(0, len(starts) - 1, _FUNCTIONS_AT_ONCE):
        part = skeleton[starts[first] : starts[min(first + _FUNCTIONS_AT_ONCE, len(starts) - 1)]]
        tree = _parse(head + part + tail, runs, name)
        listed = Fields(tree).items("decision_functions")
        functions += listed[:-1]
    return Fields(tree | {"decision_functions": functions + listed[-1:]})


def _lift(text: bytes, is_xml: bool) -> tuple[bytes, list[list[np.ndarray]]]:
    """Return the text with `"@n"` in place of run n, and the runs."""
    lists, gap = (_XML_LIST, _XML_GAP) if is_xml else (_FLOW_LIST, _FLOW_GAP)
    pieces, end, reported = [], 0, 0
    runs: list[list[Any]] = []
    waiting: list[tuple[list[Any], int]] = []
    show = len(text) > _SHOW_PROGRESS_FROM and sys.stderr is not None and sys.stderr.isatty()
    with progress_bar("Reading", len(text), show) as advance:
        for found in lists.finditer(text):
            if not (runs and gap.fullmatch(text, end, found.start())):
                pieces += [text[end : found.start()], b">" * is_xml + b'"@%d"' % len(runs)]
                runs.append([])
            if found.lastindex == 1:
                waiting.append((runs[-1], len(runs[-1])))
            runs[-1].append(found[1] if found.lastindex == 1 else _decode(found[found.lastindex or 0]))
            end = found.end()
            if end - reported > _BLOCK:
                _parse_numbers(waiting)
                advance(end - reported)
                waiting, reported = [], end
        _parse_numbers(waiting)
        advance(len(text) - reported)
    return b"".join([*pieces, text[end:], b"\n"]), runs


def _parse_numbers(places: list[tuple[list[Any], int]]) -> None:
    """Replace the text at each place with its numbers. No list can spell NaN, so NaN parts them."""
    column = b" nan ".join([b"number", *(run[at] for run, at in places)]).translate(_ONE_A_LINE)
    try:
        values = (
            pl.read_csv(column, schema={"number": pl.Float64}, quote_char=None)["number"]
            .drop_nulls()
            .to_numpy()
        )
    except pl.exceptions.PolarsError as error:
        raise ValueError("a list in it holds something that is not a number") from error
    edges = [*np.flatnonzero(np.isnan(values)).tolist(), len(values)]
    for (run, at), start, end in zip(places, edges, edges[1:], strict=False):
        run[at] = values[start + 1 : end]


def _decode(text: bytes) -> np.ndarray:
    """Base 64 of a 24-byte type code, such as `1i`, and then little-endian values."""
    try:
        data = base64.b64decode(b"".join(text.split()), validate=True)
        return np.frombuffer(data, _BINARY_TYPES[data[:24].strip().lstrip(b"0123456789")], offset=24)
    except (KeyError, ValueError):
        raise ValueError("a base-64 list in it is damaged") from None


def _check_structure(skeleton: bytes, is_xml: bool) -> None:
    """Refuse what would crash or hang OpenCV's parsers."""
    if re.search(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\r(?!\n)", skeleton):
        raise ValueError("it holds bytes that are not text")
    if re.search(rb'\$base64\$|!!?binary|["\']binary', skeleton):
        raise ValueError("a base-64 list in it is damaged")
    if is_xml:
        if not skeleton.rstrip().endswith(b"</opencv_storage>"):
            raise ValueError("it does not end with </opencv_storage>. If it was cut short, copy it again")
        marks = re.findall(rb"<[^?!]", re.sub(rb"(?s)<!--.*?(?:-->|\Z)", b"", skeleton))
        steps = [-1 if mark == b"</" else 1 for mark in marks]
    else:
        marks = re.findall(rb"""[][{}]|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*|//.*""", skeleton)
        steps = [(mark in b"[{") - (mark in b"]}") for mark in marks]
    if np.cumsum([0, *steps]).max() > MOST_DEPTH:
        raise ValueError(f"it nests more than {MOST_DEPTH} levels deep")
    if sum(steps):
        raise ValueError("its brackets or tags do not match. If it was cut short, copy it again")
    if not skeleton.startswith(b"%"):
        return
    if max(map(len, skeleton.split(b"\n"))) > _LONGEST_YAML_LINE:
        raise ValueError(
            f"it nests too deeply, or has over {_LONGEST_YAML_LINE} characters of text on a line"
        )
    if re.search(rb"(?m)(?:^|[{,:-]) *:", skeleton):
        raise ValueError("a key in it is empty")
    if not _YAML_START.match(skeleton) or b"\n..." in skeleton:  # Text after the first map can hang OpenCV.
        raise ValueError("it is not one YAML map. If it was cut short, copy it again")


def _parse(skeleton: bytes, runs: list[list[np.ndarray]], name: str) -> Any:
    cv2 = require("cv2", "vision", "Reading an OpenCV model")
    storage = cv2.FileStorage()
    try:
        storage.open(skeleton.decode("ascii", "replace"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        node = storage.root()
        if node is None or not (node.isMap() and node.size()):
            raise ValueError("it holds no model")
        if name or not _MODEL_KEYS & set(node.keys()):  # `write` without a name puts the fields at the top.
            node = node.getNode(name or node.keys()[0])
        if node.isNone():
            raise ValueError(f"it has no node named {name!r}")
        return from_node(node, runs)
    except cv2.error as error:
        raise ValueError("OpenCV cannot parse it. If it was cut short or edited, copy it again") from error


def from_node(node: Any, runs: list[list[np.ndarray]] | None = None, depth: int = 0) -> Any:
    """Convert a `cv2.FileNode`. Without `runs`, it comes from a file that the user has opened."""
    if node.isString():
        text = node.string()
        is_marker = runs and text[:1] == "@" and text[1:].isdecimal() and int(text[1:]) < len(runs)
        return _Run(runs[int(text[1:])]) if runs and is_marker else text
    if node.isReal() or node.isInt():
        return node.real()
    if depth > MOST_DEPTH or (runs is not None and node.size() > _MOST_ITEMS):
        raise ValueError(
            f"it nests more than {MOST_DEPTH} levels deep, or has a long list that is not of numbers"
        )
    if node.isSeq():
        items = (from_node(node.at(at), runs, depth + 1) for at in range(node.size()))
        return [part for item in items for part in (item if isinstance(item, _Run) else [item])]
    if not node.isMap():
        return None
    if runs is None and "dt" in node.keys():  # noqa: SIM118 (a FileNode is not a dict)
        return node.mat().ravel()
    fields = {key: from_node(node.getNode(key), runs, depth + 1) for key in node.keys()}  # noqa: SIM118
    return {
        key: value[0] if isinstance(value, _Run) and len(value) == 1 else value
        for key, value in fields.items()
    }


class _Run(list[np.ndarray]):
    """Number lists that follow one another."""
