"""Cells as categories: which spellings are one value, and which mean that there is none."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from margrave.tables.table import Table, quoted

# "None" and "-" are not here: they are often real answers.
MISSING = frozenset(
    ["", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N"]
)
NO_CODE = -1

# Letter case is an accident in these, but it tells 'a' from 'A' and the genotype 'Aa' from 'AA'.
_SHORT_WORDS = frozenset(["y", "n", "no", "t", "f", "m", "ok", "ja", "si"])
# A spreadsheet saves its truth values in its own language, and a database as 1 and 0.
_YES = frozenset(["yes", "y", "true", "t", "1", "wahr", "vrai", "verdadero", "vero", "waar"])
_NO = frozenset(["no", "n", "false", "f", "0", "falsch", "faux", "falso", "onwaar"])
_DELIBERATE_SHARE = 0.1
_DECIMAL_COMMA = re.compile(r"([-+]?\d+),(\d\d?)")
_WHOLE_NUMBER = re.compile(r"([-+]?)(\d+)([.,]00?)?")


class Categories(NamedTuple):
    levels: list[str]  # The commonest spelling of each value, sorted.
    codes: np.ndarray
    keeps_case: bool


def tidy(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """Text without stray spaces, and null where it says that the value is missing."""
    if cells.dtype.is_float():
        cells = cells.cast(pl.String).str.strip_suffix(".0")
    cell = (
        pl.first().cast(pl.String).str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()
    )
    return cells.to_frame().select(pl.when(~cell.is_in([*MISSING, *missing])).then(cell)).to_series()


def _keys(spellings: Iterable[str | None], keeps_case: bool) -> list[str | None]:
    return [spelling and _key(spelling if keeps_case else spelling.lower()) for spelling in spellings]


def _key(spelling: str) -> str:
    """Equal for spellings of one value: 'yes' and 'yes.'; '7', '07', '+7' and '7.0'; '0.5' and '0,5'."""
    key = unicodedata.normalize("NFKC", spelling)
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalnum() else key
    whole = _WHOLE_NUMBER.fullmatch(key)
    if whole:
        return whole[1].strip("+") + (whole[2].lstrip("0") or "0")
    return key.replace(",", ".") if _DECIMAL_COMMA.fullmatch(key) else key


def _factorise(table: Table, name: str) -> tuple[pl.Series, np.ndarray]:
    """Return the distinct cells, tidied and ending with a null, and each row's index among them."""
    cells = table.cells(name)
    distinct = cells.unique().drop_nulls()
    if cells.dtype == pl.String:
        index = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
    else:
        index = cells.replace_strict(distinct, np.arange(len(distinct)), default=None, return_dtype=pl.Int32)
    spellings = tidy(distinct.extend_constant(None, 1), table.source.options.missing)
    return spellings, index.fill_null(len(distinct)).to_numpy()


def find_categories(table: Table, name: str) -> Categories:
    spellings, index = _factorise(table, name)
    totals: dict[str, int] = {}
    for spelling, count in zip(spellings, np.bincount(index, minlength=len(spellings)).tolist(), strict=True):
        if spelling is not None:
            totals[spelling] = totals.get(spelling, 0) + count
    ranked = sorted(totals, key=lambda spelling: (-totals[spelling], spelling))
    keeps_case = _case_is_deliberate(ranked, totals)
    level_of: dict[str | None, str] = {}
    merged = []
    key_of = dict(zip(ranked, _keys(ranked, keeps_case), strict=True))
    for spelling, key in key_of.items():
        if level_of.setdefault(key, spelling) != spelling:
            merged.append(f"{quoted(spelling)} as {quoted(level_of[key])}")
    if merged:
        more = ", and so on" if len(merged) > 3 else ""
        table.source.note(f"In column {name!r}, read {', '.join(merged[:3])}{more}.")
    code_of = {key: code for code, key in enumerate(sorted(level_of, key=str))}
    codes = np.array([code_of.get(key_of.get(spelling), NO_CODE) for spelling in spellings], np.int32)
    return Categories([level_of[key] for key in code_of], codes[index], keeps_case)


def _case_is_deliberate(ranked: list[str], totals: dict[str, int]) -> bool:
    if any(len(spelling) > 2 for spelling in ranked):
        return False
    commonest = {spelling.lower(): spelling for spelling in reversed(ranked)}
    others = [each for each in ranked if commonest[each.lower()] != each and each.lower() not in _SHORT_WORDS]
    return sum(totals[spelling] for spelling in others) > _DELIBERATE_SHARE * sum(totals.values())


def _yes_or_no_codes(code_of: dict[str | None, int]) -> dict[str | None, int]:
    """Where the levels are a yes and a no, the code for every word that says either."""
    found = [(words, code) for words in (_YES, _NO) for key, code in code_of.items() if key in words]
    if len(code_of) != 2 or [words for words, _ in found] != [_YES, _NO]:
        return {}
    return {word: code for words, code in found for word in words}


def _look_up(spellings: pl.Series, levels: Sequence[str], keeps_case: bool) -> np.ndarray:
    code_of = {key: code for code, key in enumerate(_keys(levels, keeps_case))}
    code_of = _yes_or_no_codes(code_of) | code_of | {level: code for code, level in enumerate(levels)}
    pairs = zip(spellings, _keys(spellings, keeps_case), strict=True)
    return np.array([code_of.get(spelling, code_of.get(key, NO_CODE)) for spelling, key in pairs], np.int32)


def match_categories(
    table: Table, name: str, levels: Sequence[str], keeps_case: bool
) -> tuple[np.ndarray, list[str]]:
    """Return each row's index among `levels`, and the values that are not there, which count on from them."""
    spellings, index = _factorise(table, name)
    codes = _look_up(spellings, levels, keeps_case)
    is_new = (codes == NO_CODE) & spellings.is_not_null().to_numpy()
    unseen, numbers = np.unique(spellings.filter(is_new).to_numpy(), return_inverse=True)
    codes[is_new] = len(levels) + numbers
    return codes[index], unseen.tolist()
