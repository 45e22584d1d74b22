"""Where the table sits in a grid of text: below which titles, under which header, above which total."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import median_high, mode
from typing import NamedTuple

import numpy as np
import polars as pl

from margrave.tables.categories import MISSING
from margrave.tables.numbers import NO_NUMBER, parse_numbers
from margrave.tables.table import Source, Table, counted, name_key, numbered_names, quoted

HEAD_ROWS = 300  # Rows that the layout is judged from.
LONGEST_PREAMBLE = 50
JUDGED_WORDS = 200  # A header with more is told from an even sample of them.

Row = Sequence[str]

# A number, date or time, with any sign, currency or short unit.
_FIGURE = re.compile(r"\W*\d[\d\W]*([eET][-+]?\d[\d\W]*)?[^\W\d]{0,3}")
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale|totaal|合計|合计|итого) ?:?", re.IGNORECASE)


class Layout(NamedTuple):
    names: list[str]
    start: int  # The first row of data.


def find_layout(head: Sequence[Row], source: Source, expected: Collection[str], width: int = 0) -> Layout:
    """Lay out a grid from its first rows. `expected` are names that the header is likely to hold.

    Without a `width`, the table is as wide as its header or as most of its rows.
    """
    rows = {at: [cell.strip() for cell in row] for at, row in enumerate(head) if "".join(row).strip()}
    if not rows:
        raise ValueError(f"{source.name} is empty. Give a table with a header and rows of data.")
    source.is_grid = True
    keys = {name_key(name) for name in expected}
    top, *below = _without_titles(rows, keys)
    first, body = rows[top], [rows[at] for at in below]
    width = max(width, _used_width(first), mode(map(_used_width, body or [first])))
    if _is_tensorflow_header(first, body) and source.options.header is None:
        width = _used_width(body[0])
        source.has_header, source.target = False, numbered_names(width)[-1]
        meanings = ", ".join(
            f"{label} is {quoted(name)}" for label, name in enumerate(filter(None, first[2:]))
        )
        source.note(f"Row {top + 1} holds TensorFlow's counts and class names ({meanings}), not a header.")
        return Layout(numbered_names(width), top + 1)
    stated = source.options.header
    source.has_header = _is_header(first, body, keys) if stated is None else stated
    if not source.has_header:
        # A row with gaps looks like a title, but with no header below it, it is data.
        top = min(at for at in rows if at == top or (_filled(rows[at]) > 1 and len(rows[at]) == len(first)))
        width = max(width, *(_used_width(row) for row in [first, *body] if len(row) == len(first)))
    if titles := [at for at in rows if at < top]:
        opening = quoted(next(filter(None, rows[titles[0]])))
        source.note(f"Skipped {counted(len(titles), 'row')} above the table, starting {opening}.")
    if not source.has_header:
        source.note(f"{source.name} has no header, so its columns are column1 to column{width}.")
        return Layout(numbered_names(width), top)
    row_names = {row[0] for row in body if row[0].isdecimal() or not _is_figure(row[0])}
    if len(first) == width - 1 and len(row_names) == len(body) > 1:
        first = ["", *first]  # R gives its row names no heading.
    if len(body) > 2 and _is_units(body[0], body[1:]):
        top = below[0]
        source.note(f"Skipped row {top + 1}, which holds units and not data.")
    names = _distinct_names(first[:width])
    for cell, name in zip(first, names, strict=False):
        if cell and name != " ".join(cell.split()):
            source.note(f"The header repeats {quoted(cell)}, so the later one is {quoted(name)}.", "repeats")
    return Layout(names, top + 1)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _used_width(row: Row) -> int:
    return max(at for at, cell in enumerate(row, 1) if cell)


def _without_titles(rows: dict[int, list[str]], keys: set[str]) -> list[int]:
    """The rows from the header on. Titles and group headings fill fewer cells than the table does."""
    order = list(rows)
    usual = median_high(map(_filled, rows.values()))
    wide = [at for at in order[:LONGEST_PREAMBLE] if _filled(rows[at]) > usual / 2] or order
    for at in wide:
        if _names_expected(rows[at], [rows[other] for other in order if other > at], keys):
            return order[order.index(at) :]
    for at, following in pairwise(wide):
        body = [rows[other] for other in order if other > following]
        if _filled(rows[at]) >= _filled(rows[following]) or not any(
            _words_over_figures(rows[following], body)
        ):
            return order[order.index(at) :]
    return order[order.index(wide[-1]) :]


def _column(body: Sequence[Row], at: int) -> list[str]:
    return [row[at] for row in body if at < len(row) and not _is_gap(row[at])]


def _is_gap(cell: str) -> bool:
    return cell in MISSING or cell.lower() in NO_NUMBER


def _is_figure(cell: str) -> bool:
    return len(cell) < 50 and _FIGURE.fullmatch(cell) is not None


def _holds_figures(body: Sequence[Row], at: int) -> bool:
    cells = _column(body[:20], at)
    return sum(map(_is_figure, cells)) > 0.8 * len(cells)


def _words_over_figures(row: Row, body: Sequence[Row]) -> list[bool]:
    return [
        not _is_gap(cell) and not _is_figure(cell) and _holds_figures(body, at) for at, cell in enumerate(row)
    ]


def _names_expected(row: Row, body: Sequence[Row], keys: set[str]) -> bool:
    return any(
        name_key(cell) in keys and not _is_figure(cell) and cell not in _column(body, at)
        for at, cell in enumerate(row if keys else ())
        if cell
    )


def _is_header(first: Row, body: Sequence[Row], keys: set[str]) -> bool:
    if _names_expected(first, body, keys):
        return True
    worded = [at for at, cell in enumerate(first) if not _is_gap(cell) and not _is_figure(cell)]
    words = {at: first[at].lower() for at in worded[:: 1 + len(worded) // JUDGED_WORDS]}
    figures = [cell for cell in first if _is_figure(cell)]
    columns = {at: [cell.lower() for cell in _column(body, at)] for at in words}
    recurring = sum(cell in columns[at] for at, cell in words.items())
    if sum(_holds_figures(body, at) for at in words) > recurring:
        return True
    # A name stands out above a column of a few repeated values.
    novel = sum(
        cell not in columns[at] and 2 * len(set(columns[at])) < len(columns[at]) for at, cell in words.items()
    )
    if figures:  # Numbers are names only as a series: 0, 1, 2 from pandas, or years.
        series = len(figures) > 2 and all(map(str.isdecimal, figures))
        series = series and all(int(after) - int(before) == 1 for before, after in pairwise(figures))
        whole = (cell.isdecimal() for row in body[:20] for cell in row if _is_figure(cell))
        return series and len(body) > 2 and not recurring and (novel > 0 or not all(whole))
    if novel or recurring:
        return novel > recurring
    was_headerless = any(re.fullmatch(r"column\d+", key) for key in keys)
    return not was_headerless and all(len(cell.split()) <= 4 for cell in first)


def _is_tensorflow_header(first: Row, body: Sequence[Row]) -> bool:
    """Such a file opens with its numbers of rows and of features, then the names of its classes."""
    if not body or len(first) < 4 or not first[0].isdecimal() or first[1] != str(_used_width(body[0]) - 1):
        return False
    return not any(map(_is_figure, first[2:])) and all(map(_is_figure, filter(None, body[0])))


def _is_units(row: Row, body: Sequence[Row]) -> bool:
    """Words stand over figures, and nothing else in the row could be data."""
    over = _words_over_figures(row, body)
    return any(over) and _filled(row) > 0 and all(over[at] or _is_gap(cell) for at, cell in enumerate(row))


def _distinct_names(header: Row) -> list[str]:
    names: dict[str, int] = {}  # With the number of each one's latest copy.
    for cell, stand_in in zip(header, numbered_names(len(header)), strict=True):
        name = stem = " ".join(cell.split()) or stand_in
        while name in names:
            names[stem] += 1
            name = f"{stem}_{names[stem]}"
        names[name] = 1
    return list(names)


def blank_rows(grid: pl.DataFrame) -> np.ndarray | None:
    """Mark the rows that hold nothing, if there are any."""
    blank = np.ones(grid.height, bool)
    for cells in grid:
        is_text = cells.dtype == pl.String
        blank &= ((cells.str.strip_chars() == "").fill_null(True) if is_text else cells.is_null()).to_numpy()
        if not blank.any():
            return None
    return blank


def grid_table(grid: pl.DataFrame, names: list[str], first_row: int, source: Source) -> Table:
    """Name the columns of some rows of a grid, and drop the blank rows."""
    blank = blank_rows(grid)  # First, as Polars takes some names for patterns.
    grid.columns = names
    table = Table(grid, source, np.arange(first_row, first_row + grid.height))
    if blank is None:
        return table
    if (first := int(blank.argmax())) < len(table := table.take(~blank)):
        source.note(f"Skipped blank rows, first row {first_row + first}.", topic="blank rows")
    return table


def without_footer(table: Table) -> Table:
    """Drop closing rows of totals, and lone remarks below a table of several columns."""
    while len(table) > 2 and (opening := _footer_opening(table)):
        table.source.note(
            f"Skipped row {table.row_number(-1)} below the table, which starts {quoted(opening)}."
        )
        table = table.take(np.arange(len(table)) < len(table) - 1)
    return table


def _footer_opening(table: Table) -> str | None:
    texts = {at: str(cell).strip() for at, cell in enumerate(table.frame.row(-1)) if cell is not None}
    texts = {at: text for at, text in texts.items() if text}
    at, opening = next(iter(texts.items()))
    cells = table.cells(table.frame.columns[at]).tail(HEAD_ROWS).cast(pl.String)
    above = [[(cell or "").strip()] for cell in cells[:-1]]
    if [opening] in above:
        return None
    if _TOTAL.fullmatch(opening):
        return opening if len(texts) < table.frame.width or _has_sum(table) else None
    is_sentence = len(opening.split()) > max(len(cell.split()) for (cell,) in above)
    is_lone = at == 0 and len(texts) == 1 and table.frame.width > 2
    is_word = not re.search(r"\d", opening) and any(_words_over_figures([opening], above))  # Not a code.
    return opening if is_lone and (is_sentence or is_word) else None


def _has_sum(table: Table) -> bool:
    """Whether the last row holds, to within rounding, at least the sum of some column above it."""
    columns = (parse_numbers(table, name, guess=True).values for name in table.frame.columns)
    return any(values[-1] >= 0.99 * np.nansum(values[:-1]) > 0 for values in columns)
