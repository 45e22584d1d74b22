"""What a column means: a number, a category, a date, free text, or nothing that a model can use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from margrave.tables.categories import MISSING, NO_CODE, Levels, find_categories, tidy
from margrave.tables.dates import are_compact_dates, parse_dates, read_dates
from margrave.tables.numbers import Numbers, has_fractions, parse_numbers, read_numbers, require_numbers
from margrave.tables.table import Table, listed, quoted

KINDS = ("number", "category", "date", "text", "ignore")
UNUSED = ("ignore", "target")

PROBED_CELLS = 2000  # A column's kind is judged from this many cells, spread evenly. All are then checked.
FEW_VALUES = 12  # The most steps in a scale such as 0, 1, 2, 3+.
FEW_ROWS = 10  # In a shorter table, distinct values are no sign of an identifier.
MOST_CATEGORIES = 100_000
WORDS_OF_TEXT = 3
YEARS = 1500, 2200
ROW_NUMBER = "an identifier: it numbers the rows"
TOO_VARIED = f"over {MOST_CATEGORIES:,} different values"

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid)|id[\W_].*|unnamed: ?0|index|row ?(no|number)?)|.*[a-z](Id|ID)"
)
_NAME = re.compile(r"\D*|[a-zA-Z]\D*\d+\D*")  # Neither a number nor a date, as 'red' and 'ward 7' are not.
# Chinese and Japanese put no spaces between words, so each of their letters counts as one.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}\p{Hiragana}\p{Katakana}]+|\p{Sc}|\p{So}"


@dataclass
class Column:
    """How a column is read. Its values are then, by kind:

    number, date: float64, NaN where missing; a date is in days since 1970 began;
    category: an int32 index into `levels`, NO_CODE where missing or unseen;
    text: a Polars Series of lists of words.
    """

    name: str
    kind: str
    remark: str = ""  # Why it is left out, or what was odd about it.
    unit: str = ""
    date_order: str = ""
    levels: list[str] = field(default_factory=list)
    keeps_case: bool = False

    def show(self, value: Any) -> str:
        """One of its values, other than a text, for people."""
        if value == NO_CODE if self.kind == "category" else np.isnan(value):
            return "missing"
        if self.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        return self.levels[value] if self.kind == "category" else f"{value:.6g}"

    def read(self, table: Table, name: str) -> Any:
        """The values of the column `name` of a later table."""
        if self.kind == "number":
            numbers = read_numbers(table, name)
            if numbers.unit and numbers.unit not in (self.unit, *re.split(r"[\s_()\[\]]+", self.name)):
                learnt = f"in {self.unit!r}" if self.unit else "without a unit"
                raise ValueError(
                    f"{table.source.name}, column {name!r} is in {numbers.unit!r}, and the model learnt it "
                    f"{learnt}. Convert it, or remove the unit if it is the same."
                )
            return numbers.values
        if self.kind == "date":
            return read_dates(table, name, self.date_order).values
        if self.kind == "text":
            return split_words(table.cells(name), table.source.options.missing)
        codes, unseen = self._known.match(table, name)
        if unseen:
            message = f"Column {name!r} has values not seen in training, which count as missing"
            table.source.note(f"{message}: {listed(unseen, 3)}.", topic=f"unseen in {name}")
            codes[codes >= len(self.levels)] = NO_CODE
        return codes

    @cached_property
    def _known(self) -> Levels:
        return Levels(self.levels, self.keeps_case)


def split_words(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    text = pl.first().cast(pl.String).str.strip_chars()
    words = text.str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
    return cells.to_frame().select(pl.when(~text.is_in([*MISSING, *missing])).then(words)).to_series()


def understand(table: Table, name: str, kind: str | None = None) -> tuple[Column, Any]:
    """Decide what a column is, unless `kind` says, and return that with its values."""
    if kind == "ignore":
        return Column(name, kind, "as asked"), None
    chosen, remark = (kind, "") if kind else _judge(table, name)
    if chosen == "ignore":
        return Column(name, chosen, remark), None
    column, remedy = Column(name, chosen, remark), f", or --category {quoted(name)} for a column of labels"
    if chosen == "number":
        numbers = parse_numbers(table, name)
        if kind is None and len(numbers.strays) and (verdict := _judge_mixture(table, name, numbers)):
            column.kind, column.remark = verdict
        else:
            values, _, column.unit = require_numbers(table, name, numbers, remedy)
    if column.kind == "date":
        values, _, column.date_order = read_dates(table, name, remedy=remedy)
    elif column.kind == "text":
        values = column.read(table, name)
    elif column.kind == "category":
        if kind is None and table.has_more_values(name, MOST_CATEGORIES):
            return Column(name, "ignore", TOO_VARIED), None
        column.levels, values, column.keeps_case = find_categories(table, name)
    if kind is None and column.kind != "ignore" and (reason := _why_useless(column, values)):
        column = Column(name, "ignore", reason)
    return column, None if column.kind == "ignore" else values


def probe(table: Table, name: str) -> Table:
    """Some of the cells that hold a value, as a table of their own."""
    cells = table.cells(name).drop_nulls()
    cells = cells.gather_every(1 + len(cells) // PROBED_CELLS)
    if cells.dtype == pl.String:
        cells = tidy(cells, table.source.options.missing).drop_nulls()
    return Table(cells.to_frame(name), table.source)


def mostly(values: np.ndarray, strays: np.ndarray) -> bool:
    return int(np.count_nonzero(~np.isnan(values))) > len(strays)


def _judge(table: Table, name: str) -> tuple[str, str]:
    dtype = table.frame.get_column(name).dtype
    if dtype in (pl.Date, pl.Datetime):
        return "date", ""
    if dtype in (pl.Categorical, pl.Enum, pl.Boolean):
        return "category", ""
    head = table.cells(name).head(PROBED_CELLS)
    plain = head.cast(pl.Float64, strict=False)
    if (dtype.is_numeric() or plain.count() > len(head) / 2) and not _IDENTIFIER.fullmatch(name):
        return "date" if are_compact_dates(plain.to_numpy()) else "number", ""
    if _is_few_words(table.cells(name)):
        return "category", ""
    sample = probe(table, name)
    cells = sample.cells(name)
    if not len(cells):
        return "category", ""  # Unless a cell outside the sample holds something, it proves to be empty.
    numbers = parse_numbers(sample, name, guess=True)
    is_varied = len(table) >= FEW_ROWS and cells.n_unique() > max(len(cells) / 2, FEW_ROWS / 2)
    is_measured = has_fractions(numbers.values)
    if (
        _IDENTIFIER.fullmatch(name)
        and not is_measured
        and (name.lower() != "index" or cells.is_unique().all())
    ):
        is_varied |= cells.is_unique().all()
        return ("ignore", "an identifier") if is_varied else ("category", "an identifier that repeats")
    if mostly(numbers.values, numbers.strays):
        return "date" if are_compact_dates(numbers.values) else "number", ""
    if cells.str.contains(r"\d").any() and mostly(*parse_dates(sample, name, guess=True)[:2]):
        return "date", ""
    is_wordy = cells.str.count_matches(r"\S+").to_numpy().mean() >= WORDS_OF_TEXT or (
        cells.str.count_matches(r"[\p{Han}\p{Hiragana}\p{Katakana}]").to_numpy().mean() >= 2 * WORDS_OF_TEXT
    )
    if is_wordy and cells.n_unique() > min(len(cells) / 2, 2 * FEW_VALUES):
        return "text", ""
    if is_varied and table.variety(name) > table.cells(name).count() / 2:
        return "ignore", "an identifier: few of its values repeat"
    return "category", ""


def _is_few_words(cells: pl.Series) -> bool:
    """The commonest column of text, which needs none of the slower patterns to tell."""
    cells = cells.drop_nulls()
    cells = cells.gather_every(1 + len(cells) // PROBED_CELLS)
    distinct = cells.unique().cast(pl.String)
    return len(distinct) <= min(2 * FEW_VALUES, len(cells) / 10) and all(map(_NAME.fullmatch, distinct))


def _judge_mixture(table: Table, name: str, numbers: Numbers) -> tuple[str, str] | None:
    """Most cells are numbers and some are not. None if those look like slips, which the user must settle."""
    found = np.unique(numbers.values[~np.isnan(numbers.values)])
    words = table.cells(name).gather(numbers.strays).str.strip_chars().unique(maintain_order=True)
    if has_fractions(found) or numbers.unit:
        return None
    if len(found) <= FEW_VALUES and len(words) < len(numbers.strays) > len(table) / 100:
        return "category", f"numbers beside {listed(words.to_list(), 2)}"
    if len(words) > max(FEW_VALUES, len(found) / 5):
        codes = f"codes such as {quoted(words[0])}"
        is_varied = len(words) + len(found) > table.cells(name).count() / 2
        return ("ignore", f"an identifier: {codes}") if is_varied else ("category", codes)
    return None


def _why_useless(column: Column, values: Any) -> str:
    if count_missing(column, values[:2]) and FEW_ROWS <= len(values) == count_missing(column, values) + 1:
        return "empty in all rows but one"
    if column.kind == "text":
        return ""
    if column.kind == "category":
        if not column.levels:
            return "empty"
        has_gaps = values.min() == NO_CODE  # A box that is ticked or blank has one value, and still tells.
        return "the same in every row" if len(column.levels) + has_gaps == 1 else ""
    head = values[:PROBED_CELLS]
    if column.kind == "number" and not column.unit and _numbers_the_rows(values):
        return ROW_NUMBER
    if np.fmax.reduce(head) > np.fmin.reduce(head):
        return ""
    is_missing = np.isnan(values)
    return "empty" if is_missing.all() else "the same in every row" if (values == values[0]).all() else ""


def _numbers_the_rows(values: np.ndarray) -> bool:
    """Each row has its own whole number, from a run with few skips, in any order.

    In a table that is sorted by class, such a column gives the held-out answers away. A run that starts at
    neither 0, 1 nor a large number is more likely to be ages, doses or years.
    """
    head = values[:PROBED_CELLS]
    if len(values) < 2 * FEW_ROWS or (np.floor(head) != head).any() or len(np.unique(head)) < len(head):
        return False
    return is_counter_run(values.min(), values.max(), len(values)) and len(np.unique(values)) == len(values)


def is_counter_run(low: float, high: float, rows: int) -> bool:
    is_years = YEARS[0] <= low and high <= YEARS[1]
    is_counter = 0 <= low <= 1 + rows // 50 or (low >= 1000 and not is_years)
    return bool(is_counter and high - low < 1.5 * rows)


def count_missing(column: Column, values: Any) -> int:
    if column.kind == "text":
        return int(values.null_count())
    return int(np.count_nonzero(values == NO_CODE if column.kind == "category" else np.isnan(values)))
