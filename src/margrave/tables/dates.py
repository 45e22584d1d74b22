"""Cells as moments, in days since 1970 began. One with a UTC offset is moved to UTC."""

from typing import NamedTuple

import numpy as np
import polars as pl

from margrave.tables.categories import tidy
from margrave.tables.numbers import NO_NUMBER
from margrave.tables.table import Table, quoted

SECONDS_A_DAY = 86_400

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_PARTS = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?(?<mark>[-/.年 ]) ?(?<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?"
    r"[-/.,月 ] ?(?<c>\d{4}|\d\d?)日?"
    r"(?:(?:t|,? )(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-6]\d(?:\.\d+)?))? ?(?<half>am|pm)?"
    r" ?(?:z|utc|gmt)?(?:(?<east>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
_COMPACT = r"^(19\d\d|20\d\d)(\d\d)(\d\d)$"
_SPREADSHEET_1970 = 25_569
_PIVOT_YEAR = 69  # As in POSIX: 68 is 2068, and 69 is 1969.


class Dates(NamedTuple):
    values: np.ndarray  # NaN where the cell is missing or stray.
    strays: np.ndarray
    order: str  # "dmy" or "mdy" if the cells needed one, and otherwise empty.


def parse_dates(table: Table, name: str, usual_order: str = "", *, guess: bool = False) -> Dates:
    """Read what dates a column has. `usual_order` counts only where the file itself shows none."""
    cells, source = table.cells(name), table.source
    if cells.dtype == pl.String:
        cells = _as_plain_iso(cells)
    if cells.dtype in (pl.Date, pl.Datetime):
        return Dates(cells.dt.epoch("us").to_numpy() / 1e6 / SECONDS_A_DAY, np.empty(0, np.intp), "")
    distinct = cells.unique(maintain_order=True)
    index = cells.replace_strict(distinct, np.arange(len(distinct)), return_dtype=pl.Int64).to_numpy()
    text = tidy(distinct, source.options.missing).str.normalize("NFKC").str.to_lowercase()
    text = text.str.replace(_COMPACT, "${1}-${2}-${3}")
    parts = text.str.extract_groups(_PARTS).struct.unnest()
    day_first, month_first = _moments(parts, "dmy"), _moments(parts, "mdy")
    unclear = np.abs(day_first - month_first) > 0
    order = source.options.date_order or _shown_order(day_first, month_first)
    if unclear.any() and not order and not guess:
        is_dotted = (parts["mark"].filter(unclear) == ".").all()  # Nobody writes the month first with dots.
        order = source.date_orders.get(name) or source.date_order or _order_elsewhere(table)
        order = order or ("dmy" if is_dotted else "")
        if not order and (order := usual_order):
            source.note(f"No date in {name!r} shows its order, so it is read as in training: {order}.")
        if not order:
            at = int(unclear[index].argmax())
            raise ValueError(
                f"{table.place(name, at)}: {quoted(cells[at])} could have the day or the month first. "
                "Say which, with --date-order dmy or --date-order mdy."
            )
    if order and not guess and source.date_orders.setdefault(name, order) != order:
        raise ValueError(
            f"{source.name}, column {name!r}: earlier rows were read as {source.date_orders[name]}, and "
            f"later ones are {order}. Say which they all are, with --date-order dmy or --date-order mdy."
        )
    source.date_order = source.date_order or order or None
    values = month_first if order == "mdy" else day_first
    if not guess:
        values = np.where(
            np.isnan(values), _counted_moments(text.cast(pl.Float64, strict=False).to_numpy()), values
        )
    is_stray = np.isnan(values) & ~text.is_in(NO_NUMBER).fill_null(True).to_numpy()
    return Dates(values[index], np.flatnonzero(is_stray[index]), order)


def _as_plain_iso(cells: pl.Series) -> pl.Series:
    """Polars reads the forms that programs write many times faster than the patterns do."""
    if cells.head(1).str.contains(r"^\d{4}-").any():
        for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z"):
            if cells.head(1).str.to_datetime(form, strict=False).count():
                moments = cells.str.to_datetime(form, strict=False)
                is_whole = moments.count() == cells.str.contains(r"^\d{4}-").sum() == cells.count()
                return moments if is_whole else cells
    return cells


def are_compact_dates(numbers: np.ndarray) -> bool:
    """Whether all are like 20240131."""
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or not 19_000_000 < numbers.min() < numbers.max() < 21_000_000:
        return False
    return not pl.Series(numbers).cast(pl.String).str.to_date("%Y%m%d.0", strict=False).null_count()


def _counted_moments(numbers: np.ndarray) -> np.ndarray:
    """A number among dates counts a spreadsheet's days (1927 to 2119), or Unix seconds or milliseconds."""
    ranges = [(numbers > low) & (numbers < high) for low, high in ((1e4, 8e4), (1e8, 1e10), (1e11, 1e13))]
    days = numbers / SECONDS_A_DAY
    return np.select(ranges, [numbers - _SPREADSHEET_1970, days, days / 1000], np.nan)


def _shown_order(day_first: np.ndarray, month_first: np.ndarray) -> str:
    lead = int(np.isnan(month_first).sum()) - int(np.isnan(day_first).sum())
    return "dmy" if lead > 0 else "mdy" if lead < 0 else ""


def _order_elsewhere(table: Table) -> str:
    texts = [cells.head(1000) for cells in table.frame if cells.dtype == pl.String]
    parts = pl.concat(texts).str.strip_chars().str.to_lowercase().str.extract_groups(_PARTS).struct.unnest()
    return _shown_order(_moments(parts, "dmy"), _moments(parts, "mdy"))


def _moments(parts: pl.DataFrame, order: str) -> np.ndarray:
    """The moments that the parts spell, in `order` where a leading year or a month's name does not decide."""

    if not parts["a"].count():
        return np.full(parts.height, np.nan)

    def number(part: str) -> pl.Expr:
        return pl.col(part).cast(pl.Float64, strict=False)

    def field(part: str) -> pl.Expr:
        named = pl.col(part).str.head(3).replace_strict(_MONTHS, range(1, 13), default=None)
        return pl.coalesce(pl.col(part).cast(pl.Int64, strict=False), named)

    year_first = pl.col("a").str.contains(r"^\d{4}$")
    month_first = number("a").is_null() | (number("b").is_not_null() & ~year_first & (order == "mdy"))
    year = pl.when(year_first).then(field("a")).otherwise(field("c"))
    year = year + pl.when(year < _PIVOT_YEAR).then(2000).when(year < 100).then(1900).otherwise(0)
    month = pl.when(month_first).then(field("a")).otherwise(field("b"))
    day = pl.when(year_first).then(field("c")).when(month_first).then(field("b")).otherwise(field("a"))
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    hour = pl.when(pl.col("half").is_null()).then("hour").otherwise(None).cast(pl.Float64, strict=False)
    hour = pl.coalesce(hour, number("hour") % 12 + 12 * (pl.col("half") == "pm"), 0)
    offset = (60 * number("hours") + number("minutes").fill_null(0)) * (1 - 2 * (pl.col("east") == "-"))
    minutes = 60 * hour + number("minute").fill_null(0) - offset.fill_null(0)
    seconds = date.dt.epoch("s") + 60 * minutes + number("second").fill_null(0)
    # A version number such as 1.2.3 is no date.
    is_sound = (hour <= 24) & (year_first | (pl.col("c").str.len_chars() > 1))
    return parts.select(pl.when(is_sound).then(seconds)).to_series().to_numpy() / SECONDS_A_DAY


def read_dates(table: Table, name: str, usual_order: str = "", remedy: str = "") -> Dates:
    """Read a column that must hold only dates and gaps."""
    dates = parse_dates(table, name, usual_order)
    if len(dates.strays):
        cell = quoted(table.cells(name)[int(dates.strays[0])])
        like = f" in the order {dates.order}, like the others" if dates.order else ""
        raise ValueError(
            f"{table.place(name, int(dates.strays[0]))}: {cell} is not a date{like}. "
            f"Write it as 2024-01-31, or add --missing {cell} if it means that there is no value{remedy}."
        )
    return dates
