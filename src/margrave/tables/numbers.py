"""Cells as numbers, however they are spelt: 1,234.5 or 1.234,5, (12) or 12-, $5, 7% or 70 kg."""

from typing import NamedTuple

import numpy as np
import polars as pl

from margrave.tables.categories import tidy
from margrave.tables.table import Source, Table, quoted

# In a column of numbers or dates these too, in any letter case, mean that there is no value.
NO_NUMBER = frozenset(
    ["-", "--", "–", "—", ".", "..", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing"]
)
NO_NUMBER |= {"unknown", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#n/a"}

# Each pattern is a whole number without its sign. A cell such as 1,234 or 1.234 matches both.
_POINT = r"^((\d+|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$"
_COMMA = r"^((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?|,\d+)([eE][-+]?\d+)?$"
_PARTS = (
    r"^(?<sign>[-+(]?)(?<digits>[\d.,]*\d\.?(?:[eE][-+]?\d+)?)"
    r" ?(?<unit>%|[\p{L}°][\p{L}/23]{0,5})?(?<end>[-)]?)$"
)


class Numbers(NamedTuple):
    values: np.ndarray  # NaN where the cell is missing or stray.
    strays: np.ndarray  # The positions of cells that are neither numbers nor missing.
    unit: str


def shown_decimal_mark(cells: pl.Series) -> str | None:
    """The mark that most of the clear cases use."""
    digits = cells.str.strip_chars(" +-")
    point, comma = digits.str.contains(_POINT), digits.str.contains(_COMMA)
    points, commas = int((point & ~comma).sum()), int((comma & ~point).sum())
    return "." if points > commas else "," if commas > points else None


def points_are_decimal(source: Source) -> bool:
    """Whether 1.234 is plainly a little over one. Where cells are parted by semicolons, it is often 1234."""
    mark = source.options.decimal or source.decimal
    return mark == "." or (mark is None and source.separator != ";")


def parse_numbers(table: Table, name: str, *, guess: bool = False) -> Numbers:
    """Read what numbers a column has. With `guess`, an unclear decimal mark is no error."""
    cells, source = table.cells(name), table.source
    if cells.dtype.is_numeric():
        return Numbers(_without_codes(cells.cast(pl.Float64).to_numpy(), source), np.empty(0, np.intp), "")
    # Most cells need only a cast. A point that may not be decimal is spoilt, so that its cell is left over.
    plain = cells = cells.cast(pl.String)
    if not points_are_decimal(source):
        plain = cells.str.replace(".", "?", literal=True)
    if uses_commas := (source.options.decimal or source.decimal) == ",":
        plain = plain.str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    if 2 * numbers.count() < cells.count():
        numbers = plain.str.strip_chars().cast(pl.Float64, strict=False)
    values, strays, unit = numbers.to_numpy(), np.empty(0, np.intp), ""
    if numbers.null_count() > cells.null_count():
        is_left = numbers.is_null() & cells.is_not_null()
        if cells.filter(is_left).str.contains("." if uses_commas else ",", literal=True).any():
            # Both marks occur, so the cast may have misread.
            is_left = cells.is_not_null() & (is_left | cells.str.contains("[.,]"))
        rest, values = is_left.arg_true().to_numpy(), values.copy()
        values[rest], is_stray, unit = _parse_spelt(table, name, rest, guess)
        strays = rest[is_stray]
    return Numbers(_without_codes(values, source), strays, unit)


def _without_codes(values: np.ndarray, source: Source) -> np.ndarray:
    """Blank the numbers, such as -999, that the user says stand for a missing value."""
    if not source.options.missing:
        return values
    codes = pl.Series(source.options.missing).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    return np.where(np.isin(values, codes), np.nan, values)


def _parse_spelt(
    table: Table, name: str, rows: np.ndarray, guess: bool
) -> tuple[np.ndarray, np.ndarray, str]:
    """Return the values of some rows, which of them are stray, and the unit that the others share."""
    cells = table.cells(name).cast(pl.String)
    text = tidy(cells.gather(rows), table.source.options.missing).str.normalize("NFKC")
    is_missing = text.str.to_lowercase().is_in(NO_NUMBER).fill_null(True).to_numpy()
    if not text.filter(~is_missing).str.contains(r"^[^a-zA-Z]*\d").any():  # Words need no more patterns.
        return np.full(len(rows), np.nan), ~is_missing, ""
    text = text.str.replace_all(r" ?\p{Sc} ?", "").str.replace_all(r"[−–]", "-")
    for _ in range(2):  # Groups of thousands overlap, so one pass takes every other space.
        text = text.str.replace_all(r"(\d)[ '’](\d{3})", "${1}${2}")
    sign, digits, units, end = text.str.extract_groups(_PARTS).struct.unnest()
    as_point = digits.str.replace_all(",", "", literal=True).cast(pl.Float64, strict=False)
    as_comma = (
        digits.str.replace_all(".", "", literal=True).str.replace(",", ".").cast(pl.Float64, strict=False)
    )
    by_point = np.where(digits.str.contains(_POINT).fill_null(False), as_point.to_numpy(), np.nan)
    by_comma = np.where(digits.str.contains(_COMMA).fill_null(False), as_comma.to_numpy(), np.nan)
    unclear = np.abs(by_point - by_comma) > 0
    mark = table.source.options.decimal
    if unclear.any() and not mark:
        mark = _choose_mark(table, pl.concat([digits, cells]), digits[int(unclear.argmax())])
        if not mark and not guess:
            at = int(unclear.argmax())
            raise ValueError(
                f"{table.place(name, int(rows[at]))}: {quoted(digits[at])} could be {by_point[at]:g} or "
                f"{by_comma[at]:g}. Say which mark is the decimal one, with --decimal . or --decimal ,"
            )
    first, second = (by_comma, by_point) if mark == "," else (by_point, by_comma)
    values = np.where(np.isnan(first), second, first)
    brackets = (sign + end).fill_null("")
    values[~brackets.is_in(["", "+", "-", "()"]).to_numpy()] = np.nan
    values[brackets.is_in(["-", "()"]).to_numpy()] *= -1
    values[(units == "%").fill_null(False).to_numpy()] /= 100  # As a spreadsheet holds it.
    named = units.filter(units != "%")
    unit = named.mode().sort()[0] if len(named) else ""
    if 2 * (named == unit).sum() <= cells.count():  # A unit is on most cells. Otherwise this is 5k or 3a.
        unit = ""
    values[(~units.is_in([unit, "%"])).fill_null(False).to_numpy()] = np.nan
    return values, np.isnan(values) & ~is_missing, unit


def _choose_mark(table: Table, column: pl.Series, example: str) -> str | None:
    """Ask the column, then the file's other columns, then what goes with its separator."""
    source = table.source
    if mark := shown_decimal_mark(column) or source.decimal:
        if source.separator:  # A short last batch may show nothing.
            source.decimal = source.decimal or mark
        return mark
    if source.separator == ";":
        return "," if "," in example else None
    return "." if source.separator == "," or "." in example else None


def read_numbers(table: Table, name: str, remedy: str = "") -> Numbers:
    """Read a column that must hold only finite numbers and gaps."""
    return require_numbers(table, name, parse_numbers(table, name), remedy)


def require_numbers(table: Table, name: str, numbers: Numbers, remedy: str = "") -> Numbers:
    faults = numbers.strays if len(numbers.strays) else np.isinf(numbers.values).nonzero()[0]
    if not len(faults):
        return numbers
    place, cell = table.place(name, int(faults[0])), quoted(str(table.cells(name)[int(faults[0])]).strip())
    if len(faults) > max(len(table) / 2, 2):
        raise ValueError(f"{place}: {cell} is not a number, nor is most of the column. Give numbers{remedy}.")
    others = f" ({len(faults):,} cells are not)" if len(faults) > 1 else ""
    raise ValueError(
        f"{place}: {cell} is not a finite number{others}. "
        f"Correct it, or add --missing {cell} if it means that there is no value{remedy}."
    )


def has_fractions(values: np.ndarray) -> bool:
    return bool((np.floor(values) < values).any())
