"""From OpenCV's XML, YAML or JSON to dicts, lists, strings and arrays, in time linear in the file.

`cv2.FileStorage` parses the structure. But it hands a list to Python one item at a time, and reaches each
by walking from the first, which takes quadratic time. So long lists never reach it:

1. The number lists are lifted out of the text and parsed in bulk. Lists that follow one another, such as
   the support vectors, form a *run*, and the marker `"@n"` takes the place of run n.
2. The decision functions are lifted out in the same way, since many classes make thousands of them.
3. What is left, the *skeleton*, is checked and given to `FileStorage`, and the runs are put back.
"""

import base64
import re
import sys
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from margrave.formats.fields import FieldMap
from margrave.formats.number_text import parse_lists
from margrave.formats.sources import model_text
from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.runtime.extras import require
from margrave.runtime.progress import progress_bar
from margrave.runtime.threads import Team

if TYPE_CHECKING:
    import cv2

MOST_DEPTH = 32  # A model needs 5. OpenCV's parsers recurse without a limit.
_LONGEST_YAML_LINE = 1000  # In the skeleton. This bounds nesting that needs no brackets, as in `- - -`.
_MOST_ITEMS = 20_000  # In one map or list of the skeleton.
_BATCH, _SHOW_PROGRESS_FROM = 1 << 20, 100 << 20  # Bytes of text.

# A repeated group is made atomic with (?>…), since Python 3.11.0 to 3.11.4 get its possessive form wrong.
_XML_BINARY = rb'| type_id=("binary">[^<]*+)'
_FLOW_BINARY = rb'|("\$base64\$[^"]*+"|!!binary \|(?>(?:\s++[A-Za-z\d+/=]++(?=\r?\n|\Z))+))'


class _Syntax(NamedTuple):
    """The patterns for one syntax. A list's text is its pattern's group 1, or in base 64 its group 2."""

    number_list: bytes
    likely_list: bytes  # This takes any list that starts with a number, and is several times quicker.
    gap: bytes  # What may stand between two lists of one run.
    marker: bytes
    function: bytes  # A decision function whose lists have been lifted, and which another follows.
    functions_marker: bytes


_XML = _Syntax(
    rb">\s*+([-+.\d][-+.\deE\s]*+)(?=<)" + _XML_BINARY,
    rb">\s*+([-+.\d][^<]*+)" + _XML_BINARY,
    rb"</_>\s*<_",
    b'>"@%d"',
    rb'<_>\s*+<sv_count>("@\d+")</sv_count>\s*+<rho>("@\d+")</rho>\s*+<alpha>("@\d+")</alpha>\s*+'
    rb'<index>("@\d+")</index>\s*+</_>\s*+(?=<_>\s*+<sv_count>)',
    b'<_>"@%d"</_>',
)
_YAML = _Syntax(
    rb"\[([-+.,\deE\s]*+)\]" + _FLOW_BINARY,
    rb"\[(\s*+[-+.\d][^\]]*+)\]?" + _FLOW_BINARY,
    rb"\s*[-,]\s*",
    b'"@%d"',
    rb'-\s*+\{?\s*+sv_count: *+(\d+),?\s*+rho: *+([-+.\deE]+),?\s*+alpha:\s*+("@\d+"),?\s*+index:\s*+("@\d+")'
    rb"\s*+\}?\s*+(?=-\s*+\{?\s*+sv_count)",
    b'- "@%d"\n',
)
_JSON = _YAML._replace(
    function=rb'\{\s*+"sv_count": *+(\d+),\s*+"rho": *+([-+.\deE]+),\s*+"alpha":\s*+("@\d+"),\s*+'
    rb'"index":\s*+("@\d+")\s*+\},\s*+(?=\{\s*+"sv_count")',
    functions_marker=b'"@%d",',
)
_YAML_START = re.compile(rb"%YAML.*\n(?>(?:\s*\n|\s*#.*\n)*)(?:---\s*\n(?>(?:\s*#.*\s*\n)*))?\w[\w -]*:")
_YAML_BREAK = re.compile(rb"\n\.\.\.\s*(?:\n---|\Z)")  # Appending to a file starts a new document.
_BINARY_TYPES = {b"i": "<i4", b"f": "<f4", b"d": "<f8"}
_MODEL_KEYS = {"svmType", "svm_type", "cls_labels"}


class _Runs:
    """What was lifted out. It is one flat list, as a list for each run would slow the garbage collector."""

    def __init__(self) -> None:
        self.items: list[object] = []
        self._starts: dict[str, int] = {}

    def begin(self) -> int:
        """Start a run with the next item, and return its number."""
        self._starts[f"@{len(self._starts)}"] = len(self.items)
        return len(self._starts) - 1

    def named(self, marker: str) -> list[object]:
        """The items of the run that `marker` stands for, or none if it is some other string."""
        if marker not in self._starts:
            return []
        return self.items[self._starts[marker] : self._starts.get(f"@{int(marker[1:]) + 1}")]


def read_file(path: FilePath, name: str = "") -> tuple[FieldMap, bytes]:
    """Return the fields of the top-level node of this name, by default the first, and the file's text."""
    text = b"".join(model_text(path)).lstrip()
    syntax = {b"<": _XML, b"{": _JSON}.get(text[:1], _YAML)
    try:
        skeleton, runs = _lift_lists(text, syntax, syntax.likely_list)
    except ValueError:  # Another node may hold text that starts with a digit.
        skeleton, runs = _lift_lists(text, syntax, syntax.number_list)
    skeleton = _lift_functions(_YAML_BREAK.sub(b"\n", skeleton), syntax, runs)
    _check_structure(skeleton, syntax is _XML)
    return FieldMap(_parse(skeleton, runs, name)), text


def _lift_lists(text: bytes, syntax: _Syntax, pattern: bytes) -> tuple[bytes, _Runs]:
    """Return the text with `"@n"` in place of run n, and the runs."""
    *parts, tail = re.split(pattern, text)
    if not tail and pattern == syntax.likely_list:
        raise InputError("its last list may be cut short")
    numbers = iter(_parse_lists([part for part in parts[1::3] if part is not None]))
    is_gap = cache(re.compile(syntax.gap).fullmatch)
    pieces: list[bytes] = []
    runs = _Runs()
    for before, binary in zip(parts[::3], parts[2::3], strict=True):
        if not (pieces and is_gap(before)):
            pieces += before, syntax.marker % runs.begin()
        runs.items.append(next(numbers) if binary is None else _decode(binary))
    return b"".join([*pieces, tail, b"\n"]), runs


def _parse_lists(texts: list[bytes]) -> list[np.ndarray]:
    def parse(batch: list[bytes]) -> list[np.ndarray]:
        advance(sum(map(len, batch)))
        return parse_lists(batch)

    ends = np.cumsum([0, *map(len, texts)])
    cuts = sorted({*ends.searchsorted(np.arange(0, ends[-1], _BATCH)).tolist(), 0, len(texts)})
    show = ends[-1] > _SHOW_PROGRESS_FROM and sys.stderr is not None and sys.stderr.isatty()
    with progress_bar("Reading", int(ends[-1]), show) as advance, Team() as team:
        try:
            batches = team.map(parse, [texts[start:end] for start, end in pairwise(cuts)])
        except ValueError as error:
            raise InputError("a list in it holds something that is not a number") from error
    return [values for batch in batches for values in batch]


def _lift_functions(skeleton: bytes, syntax: _Syntax, runs: _Runs) -> bytes:
    """Replace each stretch of decision functions that have the usual layout by the marker of a new run."""

    def value(word: bytes) -> object:
        if word[0] != ord('"'):
            return float(word)
        return run[0] if len(run := runs.named(word[1:-1].decode())) == 1 else None

    pieces: list[bytes] = []
    end = 0
    for found in re.finditer(syntax.function, skeleton):
        if found.start() > end:
            before = skeleton[end : found.start()]
            indent = before[len(before.rstrip(b" ")) :]
            pieces += before, syntax.functions_marker % runs.begin(), indent
        count, rho, alpha, index = map(value, found.groups())
        runs.items.append({"sv_count": count, "rho": rho, "alpha": alpha, "index": index})
        end = found.end()
    return b"".join([*pieces, skeleton[end:]])


def _decode(text: bytes) -> np.ndarray:
    """Decode a base-64 list, which holds a 24-byte type code, such as `1i`, and little-endian values."""
    try:
        digits = re.split(rb"[>|]|64\$", text, maxsplit=1)[1].removesuffix(b'"')
        data = base64.b64decode(b"".join(digits.split()), validate=True)
        return np.frombuffer(data, _BINARY_TYPES[data[:24].strip().lstrip(b"0123456789")], offset=24)
    except (KeyError, ValueError):
        raise InputError("a base-64 list in it is damaged") from None


def _check_structure(skeleton: bytes, is_xml: bool) -> None:
    """Refuse what would crash or hang OpenCV's parsers."""
    if re.search(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\r(?!\n)", skeleton):
        raise InputError("it holds bytes that are not text")
    if re.search(rb'\$base64\$|!!?binary|["\']binary', skeleton):
        raise InputError("a base-64 list in it is damaged")
    if is_xml:
        if not skeleton.rstrip().endswith(b"</opencv_storage>"):
            raise InputError("it does not end with </opencv_storage>. If it was cut short, copy it again")
        marks = re.findall(rb"<[^?!]", re.sub(rb"(?s)<!--.*?(?:-->|\Z)", b"", skeleton))
        steps = [-1 if mark == b"</" else 1 for mark in marks]
    else:
        marks = re.findall(rb"""[][{}]|"(?>(?:[^"\\\n]|\\.)*)"?|'[^'\n]*+'?|#.*|//.*""", skeleton)
        steps = [(mark in b"[{") - (mark in b"]}") for mark in marks]
    if np.cumsum([0, *steps]).max() > MOST_DEPTH:
        raise InputError(f"it nests more than {MOST_DEPTH} levels deep")
    if sum(steps):
        raise InputError("its brackets or tags do not match. If it was cut short, copy it again")
    if not skeleton.startswith(b"%"):
        return
    if max(map(len, skeleton.split(b"\n"))) > _LONGEST_YAML_LINE:
        raise InputError(
            f"it nests too deeply, or has over {_LONGEST_YAML_LINE} characters of text on a line"
        )
    if re.search(rb"(?m)(?:^|[{,:-]) *:", skeleton):
        raise InputError("a key in it is empty")
    if not _YAML_START.match(skeleton) or b"\n..." in skeleton:  # Text after the first map can hang OpenCV.
        raise InputError("it is not one YAML map. If it was cut short, copy it again")


def _parse(skeleton: bytes, runs: _Runs, name: str) -> object:
    cv2 = require("cv2", "vision", "Reading an OpenCV model")
    storage = cv2.FileStorage()
    try:
        storage.open(skeleton.decode("ascii", "replace"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        node = storage.root()
        if node is None or not (node.isMap() and node.size()):
            raise InputError("it holds no model")
        if name or not _MODEL_KEYS & set(node.keys()):  # `write` without a name puts the fields at the top.
            node = node.getNode(name or node.keys()[0])
        if node.isNone():
            raise InputError(f"it has no node named {name!r}")
        return from_node(node, runs)
    except cv2.error as error:
        raise InputError("OpenCV cannot parse it. If it was cut short or edited, copy it again") from error


def from_node(node: "cv2.FileNode", runs: _Runs | None = None, depth: int = 0) -> object:
    """Convert a node to plain values. Without `runs`, it comes from a file that the user has opened."""
    if node.isString():
        return (runs and _Run(runs.named(node.string()))) or node.string()
    if node.isReal() or node.isInt():
        return node.real()
    if depth > MOST_DEPTH or (runs is not None and node.size() > _MOST_ITEMS):
        raise InputError(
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


class _Run(list[object]):
    """The items of a run, which `from_node` splices into the list that holds its marker."""
