"""A table's cells as they came, with what is known of the file that held them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from margrave.tables.forks import require_polars

NAMES_LISTED = 12  # More would not fit a one-line message.
_NARROW_COLUMNS, _MOST_STRETCH = 400, 8


@dataclass(frozen=True)
class ReadOptions:
    """What a file leaves open. None means: work it out from the contents."""

    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise ValueError(f"The date order is 'dmy' or 'mdy', not {self.date_order!r}.")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(f"The separator is one ASCII character, not {self.separator!r}.")


@dataclass
class Source:
    """What all batches of one file share."""

    name: str = "The table"
    options: ReadOptions = field(default_factory=ReadOptions)
    has_header: bool = True
    is_grid: bool = False  # Laid out by a person, who may have put titles and totals around it.
    target: str | None = None  # LIBSVM, .npz and TensorFlow files say which column to predict.
    separator: str | None = None
    decimal: str | None = None  # The mark and the order that the file's clear cases have shown.
    date_order: str | None = None
    date_orders: dict[str, str] = field(default_factory=dict)  # By column, what earlier batches were given.
    _notes: dict[str, str] = field(default_factory=dict)

    def note(self, message: str, topic: str | None = None) -> None:
        """Record something that the user should know about how the file was read, once for each topic."""
        self._notes.setdefault(topic or message, message)

    @property
    def notes(self) -> list[str]:
        return list(self._notes.values())


@dataclass
class Table:
    """Rows of a file. Cells of text are not yet interpreted.

    A sparse file keeps its features in `matrix`, and only its labels in `frame`. Where the file numbers
    its own features (`indexed`), column j of the matrix is the file's index j, so column 0 is often empty.
    """

    frame: pl.DataFrame
    source: Source = field(default_factory=Source)
    rows: np.ndarray | None = None  # Each row's number, as a spreadsheet shows it.
    matrix: Any = None
    indexed: bool = False

    def __len__(self) -> int:
        return self.frame.height if self.matrix is None else self.matrix.shape[0]

    def cells(self, name: str) -> pl.Series:
        """One column, as text unless it holds numbers or dates."""
        cells = self.frame.get_column(name).alias("cell")  # Polars takes some names for patterns.
        if (dtype := cells.dtype).is_numeric():
            return cells
        require_polars()
        if dtype in (pl.String, pl.Date, pl.Datetime):
            return cells
        if dtype == pl.Duration:
            return cells.dt.total_microseconds() / 1e6
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
            return pl.Series(
                "cell", [None if cell is None else str(cell) for cell in cells.to_list()], pl.String
            )
        return cells.cast(pl.String)

    def variety(self, name: str) -> int:
        """About how many different cells a column has."""
        return self.cells(name).to_frame().select(pl.first().approx_n_unique()).item()

    def has_more_values(self, name: str, most: int) -> bool:
        return len(self) > most and self.variety(name) > most

    def name_target(self, wanted: str | None) -> None:
        """Mark the column that a user says holds the answers, in this batch and the file's others."""
        if wanted is not None:
            self.source.target = find_column(wanted, self.frame.columns, self.source.name)

    def row_number(self, position: int) -> int:
        return position if self.rows is None else int(self.rows[position])

    def place(self, name: str, position: int) -> str:
        """Where a cell is, to open an error message."""
        return f"{self.source.name}, row {self.row_number(position)}, column {name!r}"

    def take(self, kept: np.ndarray) -> "Table":
        """The rows that a mask marks."""
        rows = np.flatnonzero(kept) if self.rows is None else self.rows[kept]
        matrix = None if self.matrix is None else self.matrix[kept]
        return Table(self.frame.filter(pl.Series(kept)), self.source, rows, matrix, self.indexed)


def stretch(width: int) -> int:
    """How many times larger a wide table's batches are: each column of each costs the interpreter's time."""
    return min(1 + width // _NARROW_COLUMNS, _MOST_STRETCH)


def name_key(name: str) -> str:
    """What is left of a column's name when letter case, spaces and underscores do not count."""
    return re.sub(r"[\s_\-]+", "", unicodedata.normalize("NFKC", name).casefold())


def numbered_names(width: int) -> list[str]:
    return [f"column{number}" for number in range(1, width + 1)]


def match_names(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """Pair each wanted name with the same name, or else with the only spare one that is spelt like it."""
    wanted = dict.fromkeys(wanted)
    matches = {name: name for name in names if name in wanted}
    if len(matches) < len(wanted):
        spare: dict[str, list[str]] = {}
        for name in names:
            if name not in matches:
                spare.setdefault(name_key(name), []).append(name)
        for name in wanted:
            if name not in matches and len(spare.get(name_key(name), ())) == 1:
                matches[name] = spare.pop(name_key(name))[0]
    return matches


def find_column(wanted: str, names: Sequence[str], owner: str) -> str:
    """The column that a user means by a name, or by a position: 1 is the first and -1 the last."""
    if matches := match_names([wanted], names):
        return matches[wanted]
    position = {"first": "1", "last": "-1"}.get(wanted.lower(), wanted)
    if re.fullmatch(r"-?[1-9]\d{0,8}", position) and abs(int(position)) <= len(names):
        return names[int(position) - (int(position) > 0)]
    raise ValueError(f"{owner} has no column {wanted!r}. {suggest(wanted, names, 'Its columns are')}")


def suggest(wanted: str, names: Sequence[str], opening: str) -> str:
    """A sentence that offers the nearest name, or lists them all."""
    by_key = {name_key(name): name for name in names}
    close = difflib.get_close_matches(name_key(wanted), by_key, n=1)
    return f"Did you mean {by_key[close[0]]!r}?" if close else f"{opening} {listed(names)}."


def listed(values: Sequence[Any], most: int = NAMES_LISTED) -> str:
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def quoted(value: Any, longest: int = 60) -> str:
    text = str(value)
    return repr(text if len(text) <= longest else text[:longest] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
