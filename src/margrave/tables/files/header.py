"""Where a table starts in a grid that a person laid out: below which titles, and under which header.

The first rows are judged by their looks alone. A figure is a cell that looks like a number, a date or a time.
"""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import median_high, mode
from typing import NamedTuple

from margrave.tables.files.names import column_names
from margrave.tables.table import Source, name_key, numbered_names, quoted

HEAD_ROWS = 300  # Rows that the layout is judged from.
LONGEST_PREAMBLE = 50
JUDGED_WORDS = 200  # A header with more is told from an even sample of them.

Row = Sequence[str]

# A number, date or time, with any sign, currency or short unit.
_FIGURE = re.compile(r"\W*\d[\d\W]*([eET年][-+]?\d[\d\W月]*)?[^\W\d]{0,3}")
_YEAR = re.compile(r"(19|20)\d\d")
# A cell that stands in for a figure, and so is no sign of a heading.
_GAP = re.compile(
    r"|[-–—?]|--|\.\.?|\\N|<?n[/.]?a\.?>?|na[nt]|null|none|nil|missing|unknown|#n/a|#[a-z/0]+[!?]|[-+]?inf",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    names: list[str]
    start: int  # The position of the first row of data.
    header: Row = ()  # The header's cells as the file has them.


def find_layout(head: Sequence[Row], source: Source, expected: Collection[str], width: int = 0) -> Layout:
    """Lay out a grid from its first rows. `expected` are names that the header is likely to hold.

    Without a `width`, the table is as wide as its header or as most of its rows.
    """
    rows = {
        at: [cell.strip().lstrip("\ufeff") for cell in row]
        for at, row in enumerate(head)
        if "".join(row).strip()
    }
    if not rows:
        return Layout([], len(head))
    keys = {name_key(name) for name in expected}
    top, *below = _without_titles(rows, keys)
    first, body = rows[top], [rows[at] for at in below]
    width = max(width, _used_width(first), mode(map(_used_width, body or [first])))
    if _is_tensorflow_header(first, body) and source.options.header is None:
        width = _used_width(body[0])
        source.has_header, source.target = False, numbered_names(width)[-1]
        classes = ", ".join(
            f"{label} is {quoted(name)}" for label, name in enumerate(filter(None, first[2:]))
        )
        source.note(f"Row {top + 1} holds TensorFlow's counts and class names ({classes}), not a header.")
        return Layout(numbered_names(width), top + 1)
    stated = source.options.header
    source.has_header = _is_header(first, body, keys) if stated is None else stated
    if not source.has_header:
        # A row with gaps looks like a title, but with no header below it, it is data.
        top = min(at for at in rows if at == top or (_filled(rows[at]) > 1 and len(rows[at]) == len(first)))
        width = max(width, *(_used_width(row) for row in [first, *body] if len(row) == len(first)))
    if titles := [at for at in rows if at < top]:
        source.skip(len(titles), "above the table", f"starting {quoted(next(filter(None, rows[titles[0]])))}")
    if not source.has_header:
        source.note(f"{source.name} has no header, so its columns are column1 to column{width}.")
        return Layout(column_names([""] * width, source), top)
    header = [" ".join(cell.split()) for cell in first]
    row_names = {row[0] for row in body if row[0].isdecimal() or not _is_figure(row[0])}
    if len(first) == width - 1 and len(row_names) == len(body) > 1:
        header = ["", *header]  # R gives its row names no heading.
    if len(body) > 2 and body[0] != first and _is_units(body[0], body[1:]):
        top = below[0]
        source.skip(1, "of units", f"which is row {top + 1}")
    return Layout(column_names((header + [""] * width)[:width], source), top + 1, first[:width])


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _used_width(row: Row) -> int:
    return max(at for at, cell in enumerate(row, 1) if cell)


def _without_titles(rows: dict[int, list[str]], keys: set[str]) -> list[int]:
    """The rows from the header on. Titles and group headings fill fewer cells than the table does."""
    order = list(rows)
    usual = median_high(map(_filled, rows.values()))
    wide = [at for at in order[:LONGEST_PREAMBLE] if _filled(rows[at]) > usual / 2] or order

    def below(at: int) -> list[Row]:
        return [rows[other] for other in order if other > at]

    for at in wide if keys else ():
        if _names_expected(rows[at], [rows[other] for other in wide if other < at] + below(at), keys):
            return order[order.index(at) :]
        if _filled(rows[at]) >= usual and 2 * sum(map(_is_figure, rows[at])) >= usual > 2:
            break  # This is data, so a name further down is only a value that is spelt like one.
    for at, following in pairwise(wide):
        is_as_full = _filled(rows[at]) >= _filled(rows[following])
        if is_as_full or not any(words_over_figures(rows[following], below(following))):
            return order[order.index(at) :]
    return order[order.index(wide[-1]) :]


def _column(body: Sequence[Row], at: int) -> list[str]:
    return [row[at] for row in body if at < len(row) and not _GAP.fullmatch(row[at])]


def _is_figure(cell: str) -> bool:
    return len(cell) < 50 and _FIGURE.fullmatch(cell) is not None


def _is_word(cell: str) -> bool:
    return not _GAP.fullmatch(cell) and not _is_figure(cell)


def _holds_figures(body: Sequence[Row], at: int) -> bool:
    cells = _column(body[:20], at)
    return sum(map(_is_figure, cells)) > 0.8 * len(cells)


def words_over_figures(row: Row, body: Sequence[Row]) -> list[bool]:
    return [_is_word(cell) and _holds_figures(body, at) for at, cell in enumerate(row)]


def _names_expected(row: Row, others: Sequence[Row], keys: set[str]) -> bool:
    """Whether a row holds an expected name that is not also a value in its column."""
    named = [at for at, cell in enumerate(row) if cell and name_key(cell) in keys and not _is_figure(cell)]
    others = [other for other in others if other != row]
    return any(row[at] not in _column(others, at) for at in named)


def _is_header(first: Row, body: Sequence[Row], keys: set[str]) -> bool:
    others = [row for row in body if row != first]  # Files that were joined repeat their header.
    if _names_expected(first, body, keys):
        return True
    worded = [at for at, cell in enumerate(first) if _is_word(cell)]
    words = {at: first[at].lower() for at in worded[:: 1 + len(worded) // JUDGED_WORDS]}
    figures = [cell for cell in first if _is_figure(cell)]
    body = others if len(others) > 0.8 * len(body) else body
    columns = {at: [cell.lower() for cell in _column(body, at)] for at in words}
    recurring = sum(cell in columns[at] for at, cell in words.items())
    # A name may also be one of its column's values, as `churn` is. That counts only in a row with figures.
    if sum(_holds_figures(others, at) for at in words) > (recurring if figures else 0):
        return True
    # A name stands out above a column of a few repeated values.
    novel = sum(
        cell not in columns[at] and 2 * len(set(columns[at])) < len(columns[at]) for at, cell in words.items()
    )
    years = [at for at, cell in enumerate(first) if _YEAR.fullmatch(cell)]
    below = (cell for at in years for cell in _column(body[:3], at))
    if len(years) == len(figures) > 1 and len(body) > 2 and not any(map(_YEAR.fullmatch, below)):
        return figures == sorted(set(figures)) and not recurring
    if figures:  # Other numbers are names only as a series, such as 0, 1, 2 from pandas.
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
    """Words, or dashes for no unit, stand over figures, and nothing else in the row could be data."""
    over = [cell == "-" for cell in row] if set(row) == {"", "-"} else words_over_figures(row, body)
    return any(over) and all(over[at] or _GAP.fullmatch(cell) for at, cell in enumerate(row))
