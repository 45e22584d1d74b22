"""Deciding a column's kind from the statistics of all its rows.

Numbers and dates are plain from a `ColumnStats`. Any other column also needs a `Tally` of its spellings.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import are_capital_codes, group_spellings, tidy, zeros_are_deliberate
from margrave.tables.cells.dates import parse_dates
from margrave.tables.cells.numbers import parse_numbers, singular
from margrave.tables.cells.text import MISSING
from margrave.tables.columns.reading import date_order, decimal_mark
from margrave.tables.columns.schema import Column
from margrave.tables.columns.statistics import QUOTED_NA, ColumnStats, Summary, Tally
from margrave.tables.table import Source, listed, quoted

FEW_VALUES = 12  # The most steps in a scale such as 0, 1, 2, 3+.
FEW_ROWS = 10  # In a shorter table, distinct values are no sign of an identifier.
MOST_CATEGORIES = 100_000
WORDS_OF_TEXT = 3
YEARS = 1500, 2200
SPREADSHEET_DAYS = 20_000, 60_000  # From 1954 to 2064.
RECENT_DAYS = 32_874, 49_310  # From 1990 to 2034. Few amounts keep within so narrow a range.
_EQUAL_PAIRS = 6.5  # Where chance would give this many, it gives none in about one column in 700.
ROW_NUMBER = "an identifier: it numbers the rows"
CONSTANT = "the same in every row"

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|index|row[ _]?(no|number|names?)?"
    r"|.*(phone|mobile)[ _]?(no|number))"
    r"|.*[^\WA-Z](Id|ID)|.*(编号|号码|序号|单号|学号|工号|账号|卡号|证号|手机号)"
)
_SUBJECT = re.compile(
    r"(?i)(subject|subj|patient|participant|person|individual|customer|client|user|account|household|firm)"
    r"[\W_]*(no|nr|num|number|code|key|name)?\W*|患者|客户|用户"
)
FEWEST_GROUPS, _CODED_GROUPS = 5, 20
_DATE_NAME = re.compile(r"(?i:(.*[\W_])?(date|datum|fecha)([\W_].*)?)|.*[a-z]Date|.*日期")
# Such a column is a measurement even if it counts 1, 2, 3.
_MEASUREMENT_NAME = re.compile(r"(?i)(age|day|week|month|year|dose)s?([\W_].*)?")


def tally_limit(name: str, stats: ColumnStats, asked: str | None) -> float:
    """How many different spellings must be counted to decide a column. It is 0 for most numbers and dates."""
    if asked is not None:
        return np.inf if asked == "category" else 0
    if _holds_dates(stats) and not stats.cells["declared"]:
        return MOST_CATEGORIES * (stats.cells["stray"] - stats.dates.count > FEW_VALUES)
    if _is_wordy(stats):
        return 2 * FEW_VALUES
    may_be_codes = _IDENTIFIER.fullmatch(name) or stats.cells["padded"] or _are_long_codes(stats)
    is_plain = stats.numbers.count and not (stats.misfits or stats.units or stats.cells["declared"])
    is_plain = is_plain and not stats.are_dashed_labels
    return 0 if is_plain and not (stats.numbers.is_whole and may_be_codes) else MOST_CATEGORIES


def infer_column(
    name: str,
    stats: ColumnStats,
    tally: Tally | None,
    asked: str | None,
    source: Source,
    for_outliers: bool,
) -> Column:
    """Decide what a column is, unless `asked` says. Notes on its spellings go to `source`."""
    counts = None if tally is None else present_spellings(name, tally, source)
    if asked is not None:
        kind, remark = asked, ""
    elif tally is None:
        is_compact = stats.cells["compact"] == stats.numbers.count and stats.numbers.low < stats.numbers.high
        is_serial = _may_be_days(stats.numbers) and _DATE_NAME.fullmatch(name)
        kind, remark = "date" if _holds_dates(stats) or is_compact or is_serial else "number", ""
    else:
        kind, remark = _judge(name, stats, counts)
    column = Column(name, kind, remark)
    if kind == "category":
        if tally is None or counts is None:
            return Column(name, "ignore", f"over {MOST_CATEGORIES:,} different values")
        find_levels(column, counts, tally, source)
        column.spellings = sorted(set(tally.counts or ()) - {*column.levels, QUOTED_NA})
    elif kind == "date" and stats.cells["ordered"]:
        column.date_order = date_order(source, name) or ""
    elif kind == "number":
        if decimal_mark(source, name) == "," and not stats.numbers.is_whole and source.separator:
            source.note("Numbers such as 1,5 are read with a decimal comma. --decimal overrides that.")
        column.unit, column.symbol = stats.unit, stats.symbol
        column.may_be_days = _may_be_days(numbers := stats.numbers)
        if (
            not (asked or column.unit or stats.symbols)
            and RECENT_DAYS[0] < numbers.low < numbers.high < RECENT_DAYS[1]
        ):
            source.note(
                f"{name!r} is read as numbers. If they are a spreadsheet's dates, add --date {name!r}."
            )
    # To a model of outliers, a later change in a constant column is the plainest evidence that there is.
    reason = "" if asked else _why_useless(column, stats, counts)
    return Column(name, "ignore", reason) if reason and not (for_outliers and reason == CONSTANT) else column


def present_spellings(name: str, tally: Tally, source: Source) -> Counter[str] | None:
    """The spellings that are values. NA is one if it is in quotes, or among short capital codes."""
    if tally.counts is None:
        return None
    gaps = {*MISSING, *source.options.missing, QUOTED_NA}
    counts: Counter[str] = Counter()
    for cell, count in tally.counts.items():
        if (spelling := tidy(cell)) not in gaps:
            counts[spelling] += count
    as_value = tally.counts[QUOTED_NA] or tally.counts["NA"] * are_capital_codes(counts)
    if as_value and counts and "NA" not in source.options.missing:
        counts["NA"] = as_value
    return counts


def find_levels(column: Column, counts: Counter[str], tally: Tally, source: Source) -> Counter[str]:
    """Give a column its levels, and return how many rows have each."""
    levels, others, column.keeps_case = group_spellings(counts)
    column.levels = list(levels)
    if "NA" in levels:
        column.quotes_na = bool(tally.counts and tally.counts[QUOTED_NA] and tally.counts["NA"])
        source.note(f"In column {column.name!r}, NA is read as a value. If it marks a gap, add --missing NA.")
    if pairs := [f"{quoted(other)} as {quoted(level)}" for other, level in others.items()]:
        source.note(
            f"In column {column.name!r}, read {', '.join(pairs[:3])}{', and so on' * (len(pairs) > 3)}."
        )
    return levels


def _holds_dates(stats: ColumnStats) -> bool:
    """Numbers among dates may be a spreadsheet's days. Months must all be sound, or else they are seasons."""
    dates, others = stats.dates.count, stats.cells["stray"] - stats.dates.count
    if others and 2 * stats.cells["month"] > dates:
        return False
    return dates > others + (0 if _may_be_days(stats.numbers) else stats.numbers.count)


def _may_be_days(numbers: Summary) -> bool:
    return SPREADSHEET_DAYS[0] < numbers.low and numbers.high < SPREADSHEET_DAYS[1]


def _is_wordy(stats: ColumnStats) -> bool:
    is_words = 2 * stats.misfits >= stats.present > 0 and not stats.cells["declared"]
    return is_words and stats.cells["half words"] >= 2 * WORDS_OF_TEXT * stats.present


def _are_long_codes(stats: ColumnStats) -> bool:
    """Phone and account numbers have eleven digits or more, all the same length, and are not rounded."""
    numbers = stats.numbers
    if stats.cells["long"] or numbers.count < FEW_ROWS or numbers.low < 1e10:
        return bool(stats.cells["long"])
    is_time = numbers.low > 1e12 and numbers.high < 2.2e12  # Unix milliseconds, from 2001 to 2039.
    is_rounded = 2 * np.count_nonzero(numbers.least % 10) <= len(numbers.least)
    return int(np.log10(numbers.low)) == int(np.log10(numbers.high)) and not is_time and not is_rounded


def _judge(name: str, stats: ColumnStats, counts: Counter[str] | None) -> tuple[str, str]:
    """The kind of a column that is not plainly numbers or dates. `counts` is None if they are too many."""
    distinct, filled = (stats.present, stats.present) if counts is None else (len(counts), counts.total())
    is_unique = distinct == filled > 1
    is_varied = filled >= FEW_ROWS and distinct > filled / 2
    if stats.cells["declared"] and not (is_unique and is_varied):
        return "category", ""
    if 2 * stats.cells["listed"] > stats.present and is_varied:
        return "ignore", "lists of numbers: give each item a column of its own"
    if _holds_dates(stats):  # A few other spellings are slips or gaps, which the user can settle.
        dates = parse_dates(pa.array(spellings := sorted(counts or ()), pa.string()), ())
        others = list(compress(spellings, np.isnan(np.fmin(dates.day_first, dates.month_first))))
        remark = f"dates beside other text, such as {listed(others[:1])}"
        return ("date", "") if len(others) <= FEW_VALUES else ("ignore" if is_varied else "category", remark)
    if _IDENTIFIER.fullmatch(name) and stats.numbers.is_whole and (is_unique or name.lower() != "index"):
        if is_varied or is_unique:
            return "ignore", "an identifier"
        return "category", "an identifier that repeats"
    if 2 * stats.misfits < stats.present:
        remark = _why_not_numbers(stats, counts)
        if remark and is_varied and distinct > FEW_VALUES:
            return "ignore", f"an identifier: {remark}"
        return "category" if remark else "number", remark
    if _is_wordy(stats) and distinct > min(filled / 2, 2 * FEW_VALUES):
        return "text", ""
    return ("ignore", "few of its values repeat, as in an identifier") if is_varied else ("category", "")


def _why_not_numbers(stats: ColumnStats, counts: Counter[str] | None) -> str:
    """Say why a column of mostly numbers holds labels. Empty if it does not, or its other cells are slips."""
    numbers, spellings = stats.numbers, sorted(counts or ())
    if numbers.is_whole and not stats.units and (_are_long_codes(stats) or zeros_are_deliberate(spellings)):
        return "long whole numbers" if numbers.high >= 1e10 else "codes that differ in their leading zeros"
    if stats.unit and len(numbers.least) == 1 < len(spellings):
        return f"labels such as {quoted(spellings[0])}"
    if stats.are_dashed_labels:
        return f"labels such as {listed([each for each in spellings if each.endswith('-')][:1])}"
    if not stats.misfits:
        return ""
    parsed = parse_numbers(pa.array(spellings, pa.string()), ".", ())
    units = [None] * len(spellings) if parsed.units is None else parsed.units.to_pylist()
    has_odd_unit = np.array(
        [unit is not None and singular(unit) != singular(stats.unit) for unit in units], bool
    )
    words = list(compress(spellings, parsed.is_stray | has_odd_unit))
    examples = f" such as {listed(words[:2])}" if words else ""
    if counts is not None and len(numbers.least) <= FEW_VALUES:
        # The steps of a scale, such as 3+ or 2fmCon, recur, whereas a slip is rare.
        recur = len(words) < stats.misfits > stats.present / 100
        if recur or (stats.unit and len(counts) < stats.present):
            return f"numbers beside labels{examples}"
    are_many = (len(words) or stats.misfits * (counts is None)) > max(FEW_VALUES, len(numbers.least) / 5)
    if numbers.is_whole and not stats.unit and (are_many or stats.cells["code"] == stats.misfits):
        return f"codes{examples}"
    return ""


def _why_useless(column: Column, stats: ColumnStats, counts: Counter[str] | None) -> str:
    rows, filled = stats.numbers.count + stats.numbers.gaps, stats.present
    if column.kind == "ignore" or (column.kind == "number" and stats.misfits):
        return ""
    if column.kind == "category" and counts is not None:
        filled = counts.total()
    if not filled or (filled == 1 and rows >= FEW_ROWS):
        return "empty in all rows but one" if filled else "empty"
    is_measured = column.unit or stats.symbols or _MEASUREMENT_NAME.fullmatch(column.name)
    if column.kind == "number" and not is_measured and _numbers_the_rows(stats.numbers):
        return ROW_NUMBER
    values = len(column.levels) or len(stats.numbers.least) + len(stats.dates.least)
    is_sound = column.kind == "category" or stats.numbers.count + stats.dates.count == rows
    # A box that is ticked or left blank has one value, and still tells rows apart.
    return CONSTANT if values == 1 and filled == rows and is_sound else ""


def _numbers_the_rows(numbers: Summary) -> bool:
    """Each row has its own whole number, in any order, from a run that may have skips.

    In a table that was sorted by class, such a column gives the held-out answers away. k measurements over a
    range r would have about k²/2r equal pairs, so having none is then no accident. A run that starts
    neither near 0 nor at a large number is more likely to be ages, doses or years.
    """
    if numbers.count < 2 * FEW_ROWS or numbers.gaps or not numbers.is_whole or (numbers.repeats > 1).any():
        return False
    step = (numbers.least[-1] - numbers.low + 1) / len(numbers.least)
    is_years = YEARS[0] <= numbers.low and numbers.high <= YEARS[1]
    starts_low = 0 <= numbers.low <= 10 * step - 9 + numbers.count // 50
    starts_well = starts_low or (numbers.low >= 1000 and not is_years)
    return bool(starts_well and len(numbers.least) / (2 * step) > _EQUAL_PAIRS)


def is_stored_index(names: Sequence[str], stats: ColumnStats) -> bool:
    """Whether the first column is row numbers that pandas or R kept, perhaps sampled or repeated."""
    numbers, is_from_r = stats.numbers, re.fullmatch(r"X(\.\d)?|\.\.\.1", names[0]) and "Y" not in names
    if not (numbers.is_whole and numbers.low >= 0 and numbers.count >= 2 * FEW_ROWS and not numbers.gaps):
        return False
    if names[0] in ("index", "level_0"):
        return len(numbers.least) > FEW_VALUES
    return bool(is_from_r and numbers.repeats.mean() < 2)


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name) or _SUBJECT.fullmatch(name))


def is_repeating_identifier(column: Column, stats: ColumnStats, tally: Tally | None) -> bool:
    """Whether a column names who or what a row is about, such as a patient, and those have several rows."""
    counts = stats.numbers.repeats if tally is None else np.array(list((tally.counts or {}).values()))
    if len(counts) < FEWEST_GROUPS or counts.mean() < 1.2 or column.kind in ("date", "text"):
        return False
    if is_named_as_identifier(column.name):
        return stats.numbers.is_whole
    are_codes = all(re.fullmatch(r"[A-Za-z]+[-_ ]?\d+", level) for level in column.levels)
    return are_codes and len(column.levels) >= _CODED_GROUPS


def last_resort(table: str, columns: list[Column]) -> list[Column]:
    """Where all the columns are left out, bring back one that counts 1, 2, 3: it is the x of a curve."""
    if counters := [column for column in columns if column.remark == ROW_NUMBER]:
        return [Column(each.name, "number") if each is counters[-1] else each for each in columns]
    reasons = "".join(f" {each.name!r} is left out ({each.remark})." for each in columns[:4] if each.remark)
    raise InputError(
        f"{table} has no column to learn from.{reasons} "
        "Check its --separator, or bring a column in with --number, --category or --text."
    )
