"""Cells as categories: which spellings are one value, and which mean that there is none."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.tables.cells.text import MISSING, factorise
from margrave.tables.table import MIXED

NO_CODE, UNSEEN = -1, -2  # The codes of a missing value, and of a value that training never saw.

# Letter case is an accident in these words, but it tells 'a' from 'A' and the genotype 'Aa' from 'AA'.
_SHORT_WORDS = frozenset(["y", "n", "no", "t", "f", "m", "ok", "ja", "si"])
_DELIBERATE_SHARE = 0.1  # Of the cells. A rarer letter case is a slip.
# A spreadsheet saves its truth values in its own language, and a database as 1 and 0.
_YES = frozenset(["yes", "y", "true", "t", "1", "wahr", "vrai", "verdadero", "vero", "waar"])
_NO = frozenset(["no", "n", "false", "f", "0", "falsch", "faux", "falso", "onwaar"])
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d\d?")
_WHOLE_NUMBER = re.compile(r"([-+]?)(\d+)([.,]00?)?")


def label_text(label: object) -> str:
    """Spell a typed value as a table would: 1 and not 1.0, and a date without its midnight."""
    if isinstance(label, datetime.datetime):
        return str(label).removesuffix(" 00:00:00")
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def distinct_cells(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return the distinct cells of any column, and each row's index into them."""
    if cells.type == MIXED:
        fields = [factorise(field) for field in cells.flatten()]
        cells = pc.coalesce(*(pa.array(spell(own), pa.string()).take(index) for own, index in fields))
    return factorise(cells.cast(pa.string()) if cells.type in (pa.bool_(), pa.null()) else cells)


def tidy(cell: object) -> str:
    """Name a cell's value exactly, without stray spaces."""
    return " ".join(unicodedata.normalize("NFC", label_text(cell)).replace("\0", " ").split())


def spell(cells: pa.Array) -> list[str | None]:
    return [None if cell is None else tidy(cell) for cell in cells.to_pylist()]


def _key(spelling: str, keeps_case: bool, keeps_zeros: bool) -> str:
    """Equal for spellings of one value: 'yes' and 'yes.'; '7', '07', '+7' and '7.0'; '0.5' and '0,5'."""
    key = unicodedata.normalize("NFKC", spelling if keeps_case else spelling.lower())
    key = key[:-1] if key.endswith(".") and key[-2:-1].isalnum() else key
    if key[:1].isalpha():
        return key
    if whole := _WHOLE_NUMBER.fullmatch(key):
        return whole[1].strip("+") + (whole[2] if keeps_zeros else whole[2].lstrip("0") or "0")
    return key.replace(",", ".") if _DECIMAL_COMMA.fullmatch(key) else key


def value_key(spelling: str) -> str:
    """Equal for the spellings of one value, as they are where nothing is known of the column."""
    return _key(spelling, False, True)


def zeros_are_deliberate(spellings: Collection[str]) -> bool:
    """Whether two codes differ only in how many zeros lead them, as 071 and 0071 do."""
    padded = [each for each in spellings if len(each) > 1 and each[0] == "0" and each.isdigit()]
    return len({each.lstrip("0") for each in padded}) < len(padded)


def _case_is_deliberate(ranked: list[str], counts: Mapping[str, int]) -> bool:
    if any(len(spelling) > 2 for spelling in ranked):
        return False
    commonest = {spelling.lower(): spelling for spelling in reversed(ranked)}
    others = [each for each in ranked if commonest[each.lower()] != each and each.lower() not in _SHORT_WORDS]
    return sum(counts[each] for each in others) > _DELIBERATE_SHARE * sum(counts.values())


def are_capital_codes(spellings: Collection[str]) -> bool:
    """Whether NA would be at home among these, as it is among EU and SA but not among M and F."""
    are_short = all(re.fullmatch("[A-Z][A-Z0-9]{0,4}", each) for each in spellings)
    return are_short and any(len(each) == 2 and each.lower() not in _SHORT_WORDS for each in spellings)


def group_spellings(counts: Mapping[str, int]) -> tuple[Counter[str], dict[str, str], bool]:
    """Return the sorted levels with their counts, each other spelling's level, and whether case counts."""
    ranked = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
    keeps_case, keeps_zeros = _case_is_deliberate(ranked, counts), zeros_are_deliberate(ranked)
    groups: dict[str, list[str]] = {}
    for spelling in ranked:
        groups.setdefault(_key(spelling, keeps_case, keeps_zeros), []).append(spelling)
    ordered = sorted(groups.values(), key=lambda group: _key(group[0], keeps_case, True))
    levels = Counter({group[0]: sum(counts[each] for each in group) for group in ordered})
    return levels, {other: group[0] for group in groups.values() for other in group[1:]}, keeps_case


def differ_by_case(levels: Sequence[str]) -> bool:
    return len({level.lower() for level in levels}) < len(levels)


class Levels:
    """The values that training met, to which later cells are matched."""

    def __init__(self, levels: Sequence[str], keeps_case: bool) -> None:
        self._levels, self._keeps_case = levels, keeps_case
        self._exact = {level: code for code, level in enumerate(levels)}

    def match(self, cells: pa.Array, missing: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """Return each row's code, and the values that are no level, whose codes count on from the last."""
        distinct, index = distinct_cells(cells)
        values, unseen = distinct.to_pylist(), {}
        # Most cells are spelt just as they were in training, and need no tidying.
        exact = {} if missing else self._exact
        codes = np.array([exact.get(value, UNSEEN) for value in values], np.int32)
        for at in np.flatnonzero(codes == UNSEEN).tolist():
            codes[at] = NO_CODE if values[at] is None else self._code(spelling := tidy(values[at]), missing)
            if codes[at] == UNSEEN:
                unseen[at] = spelling
        extra = {each: code for code, each in enumerate(sorted(set(unseen.values())), len(self._levels))}
        codes[list(unseen)] = [extra[each] for each in unseen.values()]
        return codes[index], list(extra)

    def _code(self, spelling: str, missing: Sequence[str]) -> int:
        if spelling in missing:
            return NO_CODE
        if spelling in self._exact or spelling in MISSING:
            return self._exact.get(spelling, NO_CODE)
        strict, loose = (_key(spelling, self._keeps_case, keeps_zeros) for keeps_zeros in (True, False))
        return self._by_key.get(strict, self._by_key.get(loose, UNSEEN))

    @cached_property
    def _by_key(self) -> dict[str, int]:
        """A code without its leading zeros is a key too, if it fits only one level."""
        strict, loose = (
            [_key(each, self._keeps_case, zeros) for each in self._levels] for zeros in (True, False)
        )
        fits = Counter(loose)
        code_of = {key: code for code, key in enumerate(loose) if fits[key] == 1}
        code_of |= {key: code for code, key in enumerate(strict)}
        answers = [(words, code) for words in (_YES, _NO) for code, key in enumerate(strict) if key in words]
        if len(strict) == 2 and [words for words, _ in answers] == [_YES, _NO]:
            return {word: code for words, code in answers for word in words} | code_of
        return code_of
