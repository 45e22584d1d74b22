"""Cells as categories: which spellings are one value, and which mean that there is none."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from margrave.tables.forks import require_polars
from margrave.tables.table import Table, quoted

# "None" and "-" are not here: they are often real answers.
MISSING = frozenset(
    ["", "?", "NA", "na", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", r"\N"]
)
NO_CODE = -1
_FEW_CELLS = 100  # Up to here, a Python loop costs less than a call to Polars.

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


def as_text(cells: pl.Series) -> pl.Series:
    """Cells as a file would spell them: 1 and not 1.0."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def tidy(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """Text without stray spaces, and null where it says that the value is missing."""
    require_polars()
    cell = pl.first().str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()
    known = cell.replace(list({*MISSING, *missing}), None)
    return as_text(cells).to_frame().select(known).to_series()


def _key(spelling: str, keeps_case: bool) -> str:
    """Equal for spellings of one value: 'yes' and 'yes.'; '7', '07', '+7' and '7.0'; '0.5' and '0,5'."""
    key = unicodedata.normalize("NFKC", spelling if keeps_case else spelling.lower())
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalnum() else key
    if key[:1].isalpha():
        return key
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return whole[1].strip("+") + (whole[2].lstrip("0") or "0")
    return key.replace(",", ".") if _DECIMAL_COMMA.fullmatch(key) else key


def _factorise(cells: pl.Series, missing: Sequence[str]) -> tuple[list[Any], np.ndarray]:
    """Return the distinct cells, tidied and ending with None, and each row's index among them."""
    distinct = cells.unique().drop_nulls()
    if cells.dtype == pl.String:
        index = cells.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
    else:
        index = cells.replace_strict(distinct, np.arange(len(distinct)), default=None, return_dtype=pl.Int32)
    return [*tidy(distinct, missing).to_list(), None], _filled(index, len(distinct))


def _filled(index: pl.Series, gap: int) -> np.ndarray:
    return (index.fill_null(gap) if index.has_nulls() else index).to_numpy()


def find_categories(table: Table, name: str) -> Categories:
    spellings, index = _factorise(table.cells(name), table.source.options.missing)
    totals: dict[str, int] = {}
    for spelling, count in zip(spellings, np.bincount(index, minlength=len(spellings)).tolist(), strict=True):
        if spelling is not None:
            totals[spelling] = totals.get(spelling, 0) + count
    ranked = sorted(sorted(totals), key=totals.__getitem__, reverse=True)
    keeps_case = _case_is_deliberate(ranked, totals)
    level_of: dict[str, str] = {}
    merged = []
    key_of = {spelling: _key(spelling, keeps_case) for spelling in ranked}
    for spelling, key in key_of.items():
        if level_of.setdefault(key, spelling) != spelling:
            merged.append(f"{quoted(spelling)} as {quoted(level_of[key])}")
    if merged:
        more = ", and so on" if len(merged) > 3 else ""
        table.source.note(f"In column {name!r}, read {', '.join(merged[:3])}{more}.")
    code_of = {key: code for code, key in enumerate(sorted(level_of))}
    codes = np.array([NO_CODE if each is None else code_of[key_of[each]] for each in spellings], np.int32)
    return Categories([level_of[key] for key in code_of], codes[index], keeps_case)


def _case_is_deliberate(ranked: list[str], totals: dict[str, int]) -> bool:
    if any(len(spelling) > 2 for spelling in ranked):
        return False
    commonest = {spelling.lower(): spelling for spelling in reversed(ranked)}
    others = [each for each in ranked if commonest[each.lower()] != each and each.lower() not in _SHORT_WORDS]
    return sum(totals[spelling] for spelling in others) > _DELIBERATE_SHARE * sum(totals.values())


def _yes_or_no_codes(code_of: dict[str, int]) -> dict[str, int]:
    """Where the levels are a yes and a no, the code for every word that says either."""
    found = [(words, code) for words in (_YES, _NO) for key, code in code_of.items() if key in words]
    if len(code_of) != 2 or [words for words, _ in found] != [_YES, _NO]:
        return {}
    return {word: code for words, code in found for word in words}


def differ_by_case(levels: Sequence[str]) -> bool:
    return len({level.lower() for level in levels}) < len(levels)


class Levels:
    """The values that training met. Most later cells are spelt just as they were, and need no tidying."""

    def __init__(self, levels: Sequence[str], keeps_case: bool) -> None:
        self._levels, self._keeps_case = levels, keeps_case
        self._exact = {level: code for code, level in enumerate(levels) if level not in MISSING}

    def match(self, table: Table, name: str) -> tuple[np.ndarray, list[str]]:
        """Return each row's code, and the values that are no level, whose codes count on from the last."""
        cells, missing = table.cells(name), table.source.options.missing
        if self._exact.keys().isdisjoint(missing) and (cells.dtype == pl.String or len(cells) <= _FEW_CELLS):
            codes = self._exact_codes(as_text(cells))
        else:
            codes = np.full(len(cells), NO_CODE, np.int32)
        if len(rest := np.flatnonzero(codes == NO_CODE)) == cells.null_count():
            return codes, []
        spellings, index = _factorise(cells if len(rest) == len(cells) else cells[rest], missing)
        code_of = {each: self._code(each) for each in spellings if each is not None}
        unseen = sorted(each for each, code in code_of.items() if code == NO_CODE)
        code_of |= {each: code for code, each in enumerate(unseen, len(self._levels))}
        codes[rest] = np.array([code_of.get(each, NO_CODE) for each in spellings])[index]
        return codes, unseen

    def _exact_codes(self, cells: pl.Series) -> np.ndarray:
        if len(cells) <= _FEW_CELLS:
            return np.array([self._exact.get(cell, NO_CODE) for cell in cells.to_list()], np.int32)
        enum, codes = self._enum
        return codes[_filled(cells.cast(enum, strict=False).to_physical().cast(pl.Int32), NO_CODE)]

    def _code(self, spelling: str) -> int:
        if spelling in self._exact:
            return self._exact[spelling]
        return self._by_key.get(_key(spelling, self._keeps_case), NO_CODE)

    @cached_property
    def _enum(self) -> tuple[pl.Enum, np.ndarray]:
        return pl.Enum(list(self._exact)), np.array([*self._exact.values(), NO_CODE], np.int32)

    @cached_property
    def _by_key(self) -> dict[str, int]:
        code_of = {_key(level, self._keeps_case): code for code, level in enumerate(self._levels)}
        return _yes_or_no_codes(code_of) | code_of
