"""Cells as numbers, however they are spelt: 1,234.5 or 1.234,5, (12) or 12-, $5, 7%, 9:30, 3.2万 or 70 kg."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.tables.cells import text as strings

MULTIPLIERS = {"万亿": 1e12, "万": 1e4, "萬": 1e4, "亿": 1e8, "億": 1e8}
PLAIN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"

# The digits of a number under each decimal mark. A cell such as 1,234 or 1.234 matches both.
_DIGITS = {
    ".": r"^((\d+|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    ",": r"^((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?$",
}
_OTHER = {".": ",", ",": "."}
_LETTER = "a-zA-ZÀ-ɏͰ-ԯ"
_LONG_UNIT = r"(?:second|minute|month|kilogram|kilomet(?:er|re)|met(?:er|re))s?|(?:sq|cu|fl)\.? [a-z]{1,4}"
_UNIT = rf"%|{_LONG_UNIT}|[{_LETTER}°][{_LETTER}/23]{{0,5}}|[一-鿿][{_LETTER}一-鿿/]{{0,5}}"
_NUMBER = r"^(?P<sign>[-+(]?)(?P<digits>[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?) ?"
_NUMBER += r"(?P<multiplier>{})(?P<unit>{})?(?P<end>[-)]?)$"
_CODES = "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|BRL|MXN|SEK|NOK|DKK|PLN|ZAR|HKD|SGD|NZD|KRW"
_CURRENCY = rf"\b[A-Z]{{1,2}}\$|[$¢-¥֏৳฿៛₠-⃀]|^(?:{_CODES})"
_CLOCK = r"^(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"
PER_CENT, CLOCK = "%", "h:mm"  # Symbols, as a currency's sign is.
# Room for a sign, a currency and a unit.
_BEFORE, _AFTER = (rf"^(?:{_CODES}|[A-Z]{{1,2}}\$)?[^\w.,]{{0,4}}", r"[^\d.,]{0,12}$")
UNCLEAR = _BEFORE + r"[1-9]\d{0,2}[.,]\d{3}" + _AFTER


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where a cell holds no number.
    is_stray: np.ndarray  # The cells that are neither finite numbers nor missing.
    units: pa.Array | None = None  # Each cell's unit or null, if any cell has one.
    is_unclear: np.ndarray | None = None  # The cells whose other mark was taken to group thousands.
    symbols: pa.Array | None = None  # Each cell's currency, PER_CENT, CLOCK or null, if any cell has one.


def shown_marks(text: pa.Array) -> list[str]:
    """Return the decimal marks that some cell shows, or else "implied ." if one is like 1,234,567."""
    held, blank = strings.may_hold(text, ".,"), " '’\u00a0\u202f"

    def some_cell(*forms: str) -> bool:
        return strings.any_match(text, f"{_BEFORE}({'|'.join(forms)}){_AFTER}")

    def shows(mark: str) -> bool:
        return some_cell(
            rf"[\d{blank}]*[{mark}](\d\d?|\d{{4,}}|\d+[eE][-+]?\d+)",
            rf"(0\d*|\d{{4,}}|\d+([{blank}]\d{{3}})+)?[{mark}]\d{{3}}",
            rf"\d{{1,3}}([{_OTHER[mark]}]\d{{2,3}})+[{mark}]\d+",
        )

    grouping = (mark for mark in held if some_cell(rf"\d{{1,3}}([{mark}]\d{{2,3}})+[{mark}]\d{{3}}"))
    return list(filter(shows, held)) or [f"implied {_OTHER[mark]}" for mark in grouping]


def parse_numbers(cells: pa.Array, mark: str, missing: Sequence[str], multiplies: bool = True) -> Numbers:
    """Read the numbers in a column. `mark` settles only the cells of text that could use either mark."""
    typed, days, text = strings.split_by_type(cells)
    if text is None:
        numbers = Numbers(np.full(len(cells), np.nan) if typed is None else typed, np.zeros(len(cells), bool))
    else:
        numbers = _parse_plain(text, mark, missing) or _parse_spelt(text, mark, missing, multiplies)
    values, is_stray = numbers.values, numbers.is_stray
    if typed is not None and text is not None:
        values = np.where(np.isnan(typed), values, typed)
    if days is not None:
        is_stray = is_stray | ~np.isnan(days)
    if missing:  # A number such as -999 stands for a gap, however it is spelt or typed.
        codes = strings.floats_where(pa.array(missing), rf"{PLAIN}|^(?i)[-+]?inf$")
        values = np.where(np.isin(values, codes), np.nan, values)
    if (is_infinite := np.isinf(values)).any():
        values, is_stray = np.where(is_infinite, np.nan, values), is_stray | is_infinite
    return numbers._replace(values=values, is_stray=is_stray)


def _parse_plain(text: pa.Array, mark: str, missing: Sequence[str]) -> Numbers | None:
    """Most columns need only Arrow's own parser, which is over ten times as fast as the patterns."""
    held = (
        strings.may_hold(text, " .,")
        if strings.head_matches(text, r"^[-+ \d.,eE]*\d[. ]*$")
        else _OTHER[mark]
    )
    if _OTHER[mark] in held:
        return None
    text = pc.ascii_trim_whitespace(text) if " " in held else text
    numbers = strings.try_cast(
        pc.replace_substring(text, ",", ".") if "," in held else text, pa.float64(), missing
    )
    return None if numbers is None else Numbers(strings.as_floats(numbers), np.zeros(len(text), bool))


def _parse_spelt(cells: pa.Array, mark: str, missing: Sequence[str], multiplies: bool) -> Numbers:
    distinct, index = strings.factorise(cells)
    text = strings.cleaned(distinct, missing)
    is_present = strings.as_mask(text.is_valid())
    is_candidate = pc.match_substring_regex(text, rf"^[^a-zA-Z]{{0,2}}({_CURRENCY})?[^a-zA-Z]{{0,6}}\d")
    if not is_candidate.true_count:
        return Numbers(np.full(len(cells), np.nan), is_present[index])
    symbols = strings.extract(text := pc.if_else(is_candidate, text, None), f"(?P<sign>{_CURRENCY})")["sign"]
    text = pc.replace_substring_regex(text, f" ?({_CURRENCY}) ?", "")
    text = pc.replace_substring_regex(text, "[−–]", "-")
    for _ in range(2):  # Groups of thousands overlap, so one pass removes only every other space.
        text = pc.replace_substring_regex(text, r"(\d)[ '’](\d{3})", r"\1\2")
    parts = strings.extract(text, _NUMBER.format("|".join(MULTIPLIERS) + "|" if multiplies else "", _UNIT))
    preferred, other = (_under_mark(parts["digits"], each) for each in (mark, _OTHER[mark]))
    with np.errstate(invalid="ignore"):
        is_unclear = preferred > other
    values = np.where(np.isnan(preferred), other, preferred)
    signs = pc.index_in(
        pc.binary_join_element_wise(parts["sign"], parts["end"], ""), pa.array(["", "+", "-", "()"])
    )
    values *= np.array([1, 1, -1, -1, np.nan])[signs.fill_null(-1).to_numpy()]
    values[is_share := strings.as_mask(pc.equal(parts["unit"], "%"))] /= 100  # As a spreadsheet holds it.
    is_clock = ~np.isnan(seconds := _seconds(text))
    values[is_clock] = seconds[is_clock]
    symbols = pc.if_else(
        np.isnan(values), None, pc.if_else(is_share, PER_CENT, pc.if_else(is_clock, CLOCK, symbols))
    )
    values[strings.matching(text, rf"(?i)^[12]\d{{3}} {strings.MONTH}$")] = np.nan  # A month is no unit.
    for word in set(pc.unique(parts["multiplier"]).to_pylist()) & set(MULTIPLIERS):
        rows = strings.as_mask(pc.equal(parts["multiplier"], word))
        values[rows] = (values[rows] * MULTIPLIERS[word]).round(3)
    has_unit = strings.matching(parts["unit"], "^[^%]") & ~np.isnan(values)
    units = pc.if_else(has_unit, parts["unit"], None).take(index) if has_unit.any() else None
    symbols = symbols.take(index) if symbols.null_count < len(symbols) else None
    return Numbers(values[index], (np.isnan(values) & is_present)[index], units, is_unclear[index], symbols)


def _seconds(text: pa.Array) -> np.ndarray:
    """Read times of day and durations. 59:30 is left unread, because its 59 is more likely to be minutes."""
    hours, minutes, seconds = (
        strings.floats_where(each, r"^\d") for each in strings.extract(text, _CLOCK).values()
    )
    return np.where(
        np.isnan(seconds) & (hours > 24), np.nan, 3600 * hours + 60 * minutes + np.nan_to_num(seconds)
    )


def singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 3 else unit


def _under_mark(digits: pa.Array, mark: str) -> np.ndarray:
    digits = pc.if_else(pc.match_substring_regex(digits, _DIGITS[mark]), digits, None)
    digits = pc.replace_substring(pc.replace_substring(digits, _OTHER[mark], ""), mark, ".")
    return strings.as_floats(digits.cast(pa.float64()))
