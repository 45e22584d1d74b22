"""Weka's ARFF: a declaration of each column's type, then rows that are parted by commas or are sparse."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.runtime.errors import InputError
from margrave.tables.files.limits import require_shape
from margrave.tables.files.names import column_names
from margrave.tables.table import Source, Table

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
# Commas or blanks part the words of a row, and a per cent sign starts a comment.
_WORD = re.compile(rf"{_QUOTED}|%.*|[{{}},]|[^\s,{{}}%]+")
_NEEDS_WORDS = re.compile(r"""['"{%\s]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_CODES = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "'": ""}


class _Attribute(NamedTuple):
    name: str
    kind: str  # "{" for a nominal one.
    details: list[str]  # Its values, or its date format.


def arff_batches(blocks: Iterator[bytes], source: Source) -> Iterator[Table]:
    attributes: list[_Attribute] = []
    names, first_line = list[str](), 1
    for block in blocks:
        rows, lines = {}, block.decode().removesuffix("\n").split("\n")
        require_shape(source.name, len(attributes), len(lines), len(block))
        for number, line in enumerate(map(str.strip, lines), first_line):
            if not line or line.startswith("%"):
                continue
            if names:
                rows[number] = _cells(line, attributes, f"{source.name}, row {number}")
            elif line.lower().startswith("@attribute"):
                attributes.append(_attribute(line, f"{source.name}, line {number}"))
            elif line.lower().startswith("@data"):
                require_shape(source.name, len(attributes), len(lines), len(block))
                names = column_names([attribute.name for attribute in attributes], source)
                # Weka predicts the last column unless it is told otherwise.
                targets = [name for name in names if name.lower() == "class"] or names
                source.target = targets[-1] if targets else None
        first_line += len(lines)
        if rows:
            columns = map(_column, zip(*rows.values(), strict=True), attributes)
            yield Table(pa.table(list(columns), names), source, np.fromiter(rows, np.intp))


def _words(line: str) -> list[str]:
    return [word for word in _WORD.findall(line) if not word.startswith("%")]


def _unquoted(word: str) -> str:
    if len(word) < 2 or word[0] not in "'\"" or word[-1] != word[0]:
        return word
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])


def _attribute(line: str, place: str) -> _Attribute:
    words = [_unquoted(word) for word in _words(line) if word not in ",}"]
    if len(words) < 3 or words[2].lower() not in ("{", "numeric", "real", "integer", "string", "date"):
        raise InputError(
            f"{place} declares no numeric, nominal, string or date attribute. Correct or drop it."
        )
    return _Attribute(words[1], words[2].lower(), words[3:])


def _cells(line: str, attributes: list[_Attribute], place: str) -> list[str | None]:
    words = (
        line.split(",") if not _NEEDS_WORDS.search(line) else [word for word in _words(line) if word != ","]
    )
    if "{" in words[1:]:
        raise InputError(f"{place} has a weight in braces. Move the weights to an attribute of their own.")
    if words[0] == "{":  # A sparse row leaves out each 0, and each nominal's first value.
        indices, values = words[1:-1:2], words[2:-1:2]
        if len(indices) != len(values) or not all(
            at.isdecimal() and float(at) < len(attributes) for at in indices
        ):
            raise InputError(
                f"{place} is not pairs of an attribute's index, from 0, and a value. Correct it."
            )
        words = [each.details[0] if each.kind == "{" and each.details else "0" for each in attributes]
        for at, value in zip(indices, values, strict=True):
            words[int(at)] = value
    if len(words) != len(attributes):
        raise InputError(
            f"{place} has {len(words)} cells, not {len(attributes)}. Quote any that holds a space."
        )
    return [None if word in ("?", "") else _unquoted(word) for word in words]


def _column(cells: tuple[str | None, ...], attribute: _Attribute) -> pa.Array:
    """Cells that do not fit their declaration stay text, so that whoever reads them can name the row."""
    text = pa.array(cells, pa.string())
    if attribute.kind == "{":
        return text.dictionary_encode()
    if attribute.kind == "date" and attribute.details:
        form = re.sub("|".join(_DATE_CODES), lambda code: _DATE_CODES[code[0]], attribute.details[0])
        with suppress(pa.ArrowInvalid):
            return pc.strptime(text, form, "us")
    elif attribute.kind not in ("string", "date"):
        for kind in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return text.cast(kind)
    return text
