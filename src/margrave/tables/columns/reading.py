"""Reading a column that must hold numbers or dates, by the conventions that its file shows.

`Source.evidence` counts the decimal marks and the date orders that cells have shown: by topic and column,
and under the name None for all columns. Training gathers it from every row before it parses any. At
prediction it grows batch by batch, so a later batch that overturns an earlier choice is an error.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.runtime.errors import InputError
from margrave.tables.cells import text as strings
from margrave.tables.cells.categories import distinct_cells, spell
from margrave.tables.cells.dates import parse_dates, shown_orders
from margrave.tables.cells.numbers import PER_CENT, UNCLEAR, Numbers, parse_numbers, shown_marks, singular
from margrave.tables.table import Source, Table, quoted

DECIMAL, DATE_ORDER = "decimal", "date-order"
_FLAGS = {DECIMAL: "--decimal . or --decimal ,", DATE_ORDER: "--date-order dmy or --date-order mdy"}


class CellError(InputError):
    """Cells of one column that are not what it must hold. It describes the first, and counts them all."""

    def __init__(self, fault: str, remedy: str, count: int = 1) -> None:
        super().__init__(fault, remedy, count)

    def __str__(self) -> str:
        fault, remedy, count = self.args
        return f"{fault}{f' ({count:,} such cells)' * (count > 1)}. {remedy}"

    def merge(self, later: Self) -> Self:
        return type(self)(self.args[0], self.args[1], self.args[2] + later.args[2])


def refuse(table: Table, name: str, rows: np.ndarray, fault: str, remedy: str) -> CellError:
    """The error for the `rows` marked. In `remedy`, {cell} stands for the first one's text."""
    distinct, _ = distinct_cells(table.cells(name).slice(at := int(rows.argmax()), 1))
    cell = quoted(spell(distinct)[0])
    return CellError(
        f"{table.place(name, at)}: {cell} {fault}", remedy.replace("{cell}", cell), int(rows.sum())
    )


def observe(table: Table, topic: str, names: Iterable[str]) -> None:
    """Add what the text of these columns shows to the file's evidence."""
    for name in names:
        text = strings.split_by_type(table.cells(name))[2]
        if text is not None and (shown := Counter((shown_marks if topic == DECIMAL else shown_orders)(text))):
            for key in (topic, name), (topic, None):
                table.source.evidence[key] = table.source.evidence.get(key, Counter()) + shown


def shown_mark(source: Source, name: str | None) -> str | None:
    shown = source.evidence.get((DECIMAL, name), ())
    marks = {".", ","}.intersection(shown) or {implied[-1] for implied in shown}
    return marks.pop() if len(marks) == 1 else None


def decimal_mark(source: Source, name: str) -> str | None:
    """Ask the user's option, and then the column. Failing those, the rest of the file must agree."""
    hints = {shown_mark(source, None), "." if source.separator == "," else None} - {None}
    return source.options.decimal or shown_mark(source, name) or (hints.pop() if len(hints) == 1 else None)


def date_order(source: Source, name: str | None) -> str | None:
    """Ask the user's option, most of the column's clear dates, and then the other columns."""
    shown = source.evidence.get((DATE_ORDER, name), Counter())
    if source.options.date_order or shown["dmy"] != shown["mdy"]:
        return source.options.date_order or max(shown, key=shown.__getitem__)
    return None if name is None else date_order(source, None)


def _hold_to(source: Source, topic: str, name: str, choice: str) -> None:
    (earlier,) = source.evidence.setdefault((f"{topic} in use", name), Counter([choice]))
    if earlier != choice:
        raise InputError(
            f"{source.name}, column {name!r}: earlier rows were read with {earlier!r}, and later ones show "
            f"{choice!r}. Say which is right for all, with {_FLAGS[topic]}"
        )


def parse_column(table: Table, name: str, multiplies: bool = True) -> Numbers:
    """Read what numbers a column has. `is_unclear` is None unless the decimal mark had to be guessed."""
    source, cells = table.source, table.cells(name)
    known = decimal_mark(source, name)
    mark = known or ("," if source.separator == ";" else ".")
    if (f"{DECIMAL} in use", name) in source.evidence or (
        not shown_mark(source, name)
        and (text := strings.split_by_type(cells)[2]) is not None
        and strings.may_hold(text, ".,")
        and strings.any_match(text, UNCLEAR)
    ):
        _hold_to(source, DECIMAL, name, mark)
    numbers = parse_numbers(cells, mark, source.options.missing, multiplies)
    is_guess = not known and numbers.is_unclear is not None and numbers.is_unclear.any()
    return numbers if is_guess else numbers._replace(is_unclear=None)


def numbers_in(table: Table, name: str) -> Numbers:
    """`parse_column`, for a column whose evidence has not been gathered."""
    observe(table, DECIMAL, [name])
    return parse_column(table, name)


def require_numbers(
    table: Table, name: str, numbers: Numbers, units: Collection[str], remedy: str = ""
) -> np.ndarray:
    """Return the values of a column that may hold only finite numbers, in one of `units`, and gaps."""
    if numbers.is_unclear is not None:
        fault = "could be a number of thousands or have a decimal mark"
        raise refuse(
            table, name, numbers.is_unclear, fault, f"Say which mark is decimal, with {_FLAGS[DECIMAL]}"
        )
    if numbers.is_stray.any():
        advice = f"Correct it, or add --missing {{cell}} if it means that there is no value{remedy}."
        raise refuse(table, name, numbers.is_stray, "is not a finite number", advice)
    for unit in [] if numbers.units is None else pc.unique(numbers.units).drop_null().to_pylist():
        if singular(unit) not in map(singular, units):
            learnt = f"in {usual!r}" if (usual := next(iter(units))) else "without a unit"
            rows = strings.as_mask(pc.equal(numbers.units, unit))
            advice = f"Convert it, or add --missing {{cell}} if it means that there is no value{remedy}."
            raise refuse(table, name, rows, f"is in {unit!r}, and the column is read {learnt}", advice)
    return numbers.values


def require_symbol(table: Table, name: str, numbers: Numbers, symbol: str) -> None:
    """Refuse a second currency. Among percentages, a bare number must be a share, as 0.45 is."""
    symbols = pa.nulls(len(table), pa.string()) if numbers.symbols is None else numbers.symbols
    if symbol and (is_other := strings.as_mask(pc.not_equal(symbols, symbol))).any():
        raise refuse(table, name, is_other, f"is not in {symbol!r}, as the column is", "Convert it.")
    if (
        symbol == PER_CENT
        and (is_bare := strings.as_mask(symbols.is_null()) & (np.abs(numbers.values) > 1)).any()
    ):
        advice = "Give it a % sign, or write 45% as 0.45."
        raise refuse(table, name, is_bare, "has no % sign, and the column holds percentages", advice)


def require_weights(table: Table, name: str, weights: np.ndarray) -> None:
    if not (is_sound := weights >= 0).all():
        place = table.place(name, int(is_sound.argmin()))
        raise InputError(f"{place} is empty or negative. Give every row a weight of zero or more.")


def read_dates(table: Table, name: str, usual_order: str = "", remedy: str = "") -> np.ndarray:
    """Read a column that must hold only dates and gaps. `usual_order` serves where the file shows none."""
    source, dates = table.source, parse_dates(table.cells(name), table.source.options.missing)
    order, is_unclear = date_order(source, name), np.abs(dates.day_first - dates.month_first) > 0
    if not order and is_unclear.any():
        if dates.is_dotted[is_unclear].all():
            order = "dmy"
        elif order := usual_order:
            source.note(f"No date in {name!r} shows its order, so it is read as in training: {order}.")
        else:
            fault, advice = "could have the day or the month first", f"Say which, with {_FLAGS[DATE_ORDER]}."
            raise refuse(table, name, is_unclear & ~dates.is_dotted, fault, advice)
    if order and not np.array_equal(dates.day_first, dates.month_first, equal_nan=True):
        _hold_to(source, DATE_ORDER, name, order)
    values = dates.month_first if order == "mdy" else dates.day_first
    if (is_stray := dates.is_present & np.isnan(values)).any():
        fault = "is not a date" + f" in the order {order}, like the others" * bool(order)
        advice = (
            f"Write it as 2024-01-31, or add --missing {{cell}} if it means that there is no value{remedy}."
        )
        raise refuse(table, name, is_stray, fault, advice)
    return values
