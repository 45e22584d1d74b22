"""Cells as moments, in days since 1970 began. A moment with a UTC offset is moved to UTC."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.tables.cells import text as strings
from margrave.tables.cells.numbers import PLAIN
from margrave.tables.cells.text import MONTH, MONTHS, SECONDS_A_DAY
from margrave.tables.table import TIME

SPREADSHEET_1970 = 25_569  # The number that a spreadsheet gives to 1 January 1970.
_PIVOT_YEAR = 69  # As in POSIX: 68 is 2068, and 69 is 1969.

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATE = (
    rf"^{_WEEKDAY}(?P<a>\d{{4}}|\d\d?|{MONTH})(?:st|nd|rd|th)?(?P<mark>[-/.年 ]) ?"
    rf"(?P<b>\d\d?|{MONTH})(?:st|nd|rd|th)?[-/.,月 ] ?(?P<c>\d{{4}}|\d\d?)[日号]?"
    r"(?:(?:t|,? )(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:\.\d+)?))?)?"
    r" ?(?P<half>am|pm)? ?(?:z|utc|[a-z]{2,3}t)?(?:(?P<east>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)
# A month or a quarter stands for its first day. These patterns put that day in.
_WHOLE_MONTHS = {
    rf"^([12]\d{{3}})(?:[-/](\d\d)|年 ?(\d\d?)月|[- ]({MONTH}))$": r"\1-\2\3\4-1",
    rf"^({MONTH})[-, ] ?(\d{{4}})$": r"\1 1 \2",
    rf"^({MONTH})-(\d\d)$": r"\1 1 \2",  # As a spreadsheet shows a month.
    **{rf"^(?:([12]\d{{3}})[- ]?q{n}|q{n}[- ]([12]\d{{3}}))$": rf"\1\2-{3 * n - 2}-1" for n in (1, 2, 3, 4)},
}


class Dates(NamedTuple):
    day_first: np.ndarray  # NaN where a cell is no date in that order.
    month_first: np.ndarray
    is_present: np.ndarray
    is_dotted: np.ndarray  # Nobody writes the month first with dots.
    is_month: np.ndarray  # The cell has no day, and so might be a season such as 2011-12.


def shown_orders(text: pa.Array) -> Counter[str]:
    """Count the cells that can only have the day first, and those that can only have the month first."""
    day, either = r"(1[3-9]|2\d|3[01])[-/. ] ?", r"(0?\d|1[012])[-/. ] ?"
    forms = {"dmy": day + either, "mdy": either + day}
    patterns = {order: rf"(?i)^\s*{_WEEKDAY}{form}\d\d(\d\d)?(\D|$)" for order, form in forms.items()}
    return +Counter({order: int(strings.matching(text, each).sum()) for order, each in patterns.items()})


def parse_iso(text: pa.Array, missing: Sequence[str]) -> np.ndarray | None:
    """Arrow parses a column of ISO dates over ten times as fast as the patterns do. None if it is not one."""
    for kind in (TIME, pa.timestamp("us", "UTC")) if strings.head_matches(text, r"^\d{4}-\d\d-") else ():
        if (times := strings.try_cast(text, kind, missing)) is not None:
            # A date such as 9999-12-31 may itself be one of the user's words for "no value".
            return strings.as_days(
                pc.if_else(pc.is_in(text, pa.array(missing)), None, times) if missing else times
            )
    return None


def parse_dates(cells: pa.Array, missing: Sequence[str]) -> Dates:
    """Read the dates in a column, in both orders. A number counts as a date if it is of the right size."""
    numbers, days, text = strings.split_by_type(cells)
    nothing = np.zeros(len(cells), bool)
    if text is not None and numbers is None and (days := parse_iso(text, missing)) is None:
        return _parse_spelt(text, missing)
    days = np.full(len(cells), np.nan) if days is None else days
    is_present = ~np.isnan(days)
    if numbers is not None:
        is_number = ~np.isnan(numbers) & ~np.isin(
            numbers, strings.floats_where(pa.array([*missing, ""]), PLAIN)
        )
        days, is_present = np.where(is_number, _from_numbers(numbers), days), is_present | is_number
    typed = Dates(days, days, is_present, nothing, nothing)
    if text is None or numbers is None:
        return typed
    return Dates(
        *(np.where(is_present, *pair) for pair in zip(typed, _parse_spelt(text, missing), strict=True))
    )


def _parse_spelt(cells: pa.Array, missing: Sequence[str]) -> Dates:
    distinct, index = strings.factorise(cells)
    whole = text = pc.ascii_lower(strings.cleaned(distinct, missing))
    text = pc.replace_substring_regex(text, r"\s\s+", " ")
    for pattern, replacement in _WHOLE_MONTHS.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    parts, counted = strings.extract(text, _DATE), _from_numbers(strings.floats_where(text, PLAIN))
    day_first, month_first = (np.where(np.isnan(each), counted, each) for each in _moments(parts))
    is_month = strings.matching(whole, "|".join(_WHOLE_MONTHS))
    flags = strings.as_mask(text.is_valid()), strings.as_mask(pc.equal(parts["mark"], ".")), is_month
    return Dates(*(each[index] for each in (day_first, month_first, *flags)))


def _moments(parts: dict[str, pa.Array]) -> list[np.ndarray]:
    """The moments with the day first and the month first, where no leading year or month's name decides."""
    if parts["a"].null_count == len(parts["a"]):
        return [np.full(len(parts["a"]), np.nan)] * 2
    numeric = "a", "b", "c", "hour", "minute", "second", "hours", "minutes"
    a, b, c, *clock = (strings.floats_where(parts[name], r"^\d") for name in numeric)
    hour, minute, second, hours, minutes = np.nan_to_num(clock)
    a_is_name, b_is_name = np.isnan(a), np.isnan(b)
    a, b = (np.fmax(number, _month_number(parts[name])) for number, name in ((a, "a"), (b, "b")))
    is_am, is_pm, is_west = (strings.matching(parts[name], word) for name, word in _SWITCHES)
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    seconds = 3600 * hour + 60 * (minute - np.where(is_west, -1, 1) * (60 * hours + minutes)) + second
    year_first = strings.matching(parts["a"], r"^\d{4}$")
    # A version number such as 1.2.3 is no date.
    seconds[(hour > 24) | ~(year_first | strings.matching(parts["c"], r"\d\d"))] = np.nan
    year = np.where(year_first, a, c + np.select([c < _PIVOT_YEAR, c < 100], [2000, 1900]))
    moments = []
    for month_first in a_is_name, a_is_name | ~(b_is_name | year_first):
        month, day = np.where(month_first, a, b), np.select([year_first, month_first], [c, b], a)
        moments.append((_days(year, month, day) * SECONDS_A_DAY + seconds) / SECONDS_A_DAY)
    return moments


_SWITCHES = ("half", "am"), ("half", "pm"), ("east", "-")


def _month_number(names: pa.Array) -> np.ndarray:
    return strings.as_floats(pc.index_in(pc.utf8_slice_codeunits(names, 0, 3), pa.array(MONTHS))) + 1


def _days(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Days since 1970 began, or NaN for a date that the calendar lacks."""
    months = np.nan_to_num(12 * (year - 1970) + month - 1).astype(np.int64)
    first, following = ((months + step).astype("M8[M]").astype("M8[D]").astype(np.int64) for step in (0, 1))
    is_real = (year > 0) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
    return np.where(is_real, first + day - 1, np.nan)


def compact_dates(numbers: np.ndarray) -> np.ndarray:
    """Read numbers such as 20240131, and give NaN for the others."""
    numbers = np.where((numbers > 19e6) & (numbers < 21e6) & (numbers == np.floor(numbers)), numbers, 0)
    return _days(numbers // 10_000, numbers // 100 % 100, numbers % 100)


def _from_numbers(numbers: np.ndarray) -> np.ndarray:
    """A number is a spreadsheet's day (1927 to 2119), Unix seconds or milliseconds, or a compact date."""
    ranges = [(numbers > low) & (numbers < high) for low, high in ((1e4, 8e4), (1e8, 1e10), (1e11, 1e13))]
    days = numbers / SECONDS_A_DAY
    return np.select(ranges, [numbers - SPREADSHEET_1970, days, days / 1000], compact_dates(numbers))
