"""What all the parsers of cells share: the words for "no value", and helpers for Arrow's strings."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.tables.table import MIXED, TIME

SECONDS_A_DAY = 86_400
_MONTH_NAMES = ["january", "february", "march", "april", "may", "june", "july", "august", "september"]
_MONTH_NAMES += ["october", "november", "december", "juni", "juli"]
MONTHS = [name[:3] for name in _MONTH_NAMES[:12]]
# A month's name may be cut short anywhere after its third letter.
MONTH = f"(?:{'|'.join(name[:end] for name in _MONTH_NAMES for end in range(len(name), 2, -1))})"
# These mean "no value" in any column. "None" and "-" are absent, because they are often real answers.
MISSING = frozenset(
    ["", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N"]
)
# Among numbers or dates these do too, in any letter case.
_DASHES = ["-", "--", "–", "—", ".", "..", "/"]
_WORDS = ["na", "n/a", "n.a.", "nan", "-nan", "+nan", "null", "none", "nil", "missing", "unknown"]
_SHEET_ERRORS = ["#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#n/a", "#spill!", "#calc!"]
_CHINESE_WORDS = ["暂无数据", "暂无", "无数据", "无", "未知", "不详", "缺失", "空"]
_NO_AMOUNT = pa.array(_DASHES + _WORDS + _SHEET_ERRORS + _CHINESE_WORDS)
_HEAD = 12  # A test that the first cells settle is not run on the others.


def split_by_type(cells: pa.Array) -> tuple[np.ndarray | None, np.ndarray | None, pa.Array | None]:
    """Return the typed numbers, the typed times in days since 1970 and the text. An absent type is None."""
    if cells.type == MIXED:
        numbers, times, text = cells.flatten()
        return as_floats(numbers), as_days(times), text
    if cells.type in (pa.float64(), pa.int64()):
        return as_floats(cells), None, None
    return (None, as_days(cells), None) if cells.type == TIME else (None, None, cells.cast(pa.string()))


def as_floats(numbers: pa.Array) -> np.ndarray:
    return np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64)


def as_days(times: pa.Array) -> np.ndarray:
    return as_floats(times.cast(pa.int64())) / 1e6 / SECONDS_A_DAY


def as_mask(flags: pa.Array) -> np.ndarray:
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def factorise(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct cells, among which may be a null, and each row's index into them."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    coded = pc.dictionary_encode(cells, null_encoding="encode")
    return coded.dictionary, coded.indices.to_numpy()


def matching(text: pa.Array, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(text, pattern))


def head_matches(text: pa.Array, pattern: str) -> bool:
    """Whether one of the first few cells matches. Python keeps its patterns compiled, and Arrow does not."""
    return any(cell is not None and re.search(pattern, cell, re.ASCII) for cell in text[:_HEAD].to_pylist())


def any_match(text: pa.Array, pattern: str) -> bool:
    return head_matches(text, pattern) or (len(text) > _HEAD and bool(matching(text, pattern).any()))


def _bytes_of(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return where each cell starts and the last one ends, and the bytes that they index."""
    _, offsets, data = text.buffers()
    return np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset), np.frombuffer(
        data or b"", np.uint8
    )


def may_hold(text: pa.Array, characters: str) -> str:
    """Return those of some ASCII characters that a cell may have. Scanning the bytes beats a search."""
    offsets, data = _bytes_of(text)
    held = data[offsets[0] : offsets[-1]].tobytes()
    return "".join(each for each in characters if ord(each) in held)


def try_cast(text: pa.Array, kind: pa.DataType, missing: Sequence[str]) -> pa.Array | None:
    """Return the cells in another type, or None unless Arrow can parse all that are not missing."""
    offsets, data = _bytes_of(text)
    # Only a cell that does not end in a digit need be looked up among the words for "no value".
    doubtful = np.flatnonzero((data[offsets[1:] - 1] - np.uint8(48) > 9) | (offsets[1:] == offsets[:-1]))
    if len(doubtful):
        is_valid = np.ones(text.offset + len(text), bool)
        is_valid[text.offset + doubtful] = as_mask(nulled(text.take(doubtful), missing).is_valid())
        if text.null_count:
            is_valid[text.offset :] &= as_mask(text.is_valid())
        buffers = [pa.array(is_valid).buffers()[1], *text.buffers()[1:]]
        text = pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


@lru_cache(16)
def _missing_words(extra: tuple[str, ...]) -> pa.Array:
    return pa.array([*MISSING, *extra])


def nulled(text: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Put a null in each cell that is exactly a word for "no value"."""
    is_missing = pc.is_in(text, _missing_words(tuple(missing)))
    return pc.if_else(is_missing, None, text) if is_missing.true_count else text


def cleaned(text: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Trim and normalise cells that may be numbers or dates, and put a null in those that have no value."""
    text = nulled(pc.utf8_trim_whitespace(text), missing)
    if pc.string_is_ascii(text).false_count:
        text = pc.utf8_normalize(text, "NFKC")
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _NO_AMOUNT), None, text)


def extract(text: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return each named group of the pattern. A cell that does not match has a null in all of them."""
    groups = pc.extract_regex(text, pattern)
    return dict(zip(groups.type.names, groups.flatten(), strict=True))


def floats_where(text: pa.Array, pattern: str) -> np.ndarray:
    """Parse the cells that match a pattern of plain numbers, and give NaN for the others."""
    return as_floats(pc.if_else(pc.match_substring_regex(text, pattern), text, None).cast(pa.float64()))
