"""A batch of a table's cells as they came, with what is known of the file that held them."""

import datetime
import difflib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from scipy import sparse

NAMES_LISTED = 12  # More would not fit a one-line message.
TIME = pa.timestamp("us")
# The type of a column that holds cells of several types. At most one field is set in each row.
MIXED = pa.struct([("number", pa.float64()), ("time", TIME), ("text", pa.string())])


@dataclass(frozen=True)
class ReadOptions:
    """What a file leaves open. None means that it is worked out from the contents.

    Parameters
    ----------
    header : bool, optional
        Whether a row names the columns. Without one, they are `column1`, `column2` and so on.
    separator : str, optional
        The character between the cells of a text file. A space stands for any run of blanks.
    encoding : str, optional
        A text file's encoding, by any name that Python knows.
    sheet : str, optional
        The sheet of a workbook to read.
    decimal : {".", ","}, optional
        The decimal mark of numbers that are written as text.
    date_order : {"dmy", "mdy"}, optional
        Whether 01/02/2024 starts with the day or with the month.
    missing : sequence of str, default=()
        More spellings of a missing value, such as "-999".

    Examples
    --------
    >>> from margrave.tables import ReadOptions
    >>> ReadOptions(separator=";", decimal=",").decimal
    ','
    """

    header: bool | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.missing, Iterable):
            raise InputError(f"missing is a list of words, such as ['-999'], not {self.missing!r}.")
        words = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(map(str, words)))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"The date order is 'dmy' or 'mdy', not {self.date_order!r}.")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '\0\r\n"'):
            raise InputError(f"The separator is one ASCII character, such as ';', not {self.separator!r}.")


@dataclass
class Source:
    """What all batches of one file share. `notes` and `skipped` are complete once the last is read."""

    name: str = "The table"
    options: ReadOptions = field(default_factory=ReadOptions)
    has_header: bool = True
    target: str | None = None  # The column to predict, where the format says which it is.
    separator: str | None = None  # That of a delimited text file.
    may_widen: bool = False  # Whether a later batch may bring more columns, as in JSON Lines.
    index_columns: list[str] = field(default_factory=list)  # Row labels that pandas or R stored.
    skipped: Counter[str] = field(default_factory=Counter)  # How many rows were left out, by reason.
    # What the cells so far show of the decimal mark and the date order. Their parsers keep it here.
    evidence: dict[tuple[str, str | None], Counter[str]] = field(default_factory=dict)
    _notes: dict[str, str] = field(default_factory=dict)

    def note(self, message: str, topic: str | None = None) -> None:
        """Record something that the user should know about how the file was read, once for each topic."""
        self._notes.setdefault(topic or message, message)

    def skip(self, count: int, reason: str, detail: str) -> None:
        """Account for rows that are left out. The first `detail` of each reason says where they start."""
        self.skipped[reason] += count
        self.note(detail, topic=reason)

    @property
    def notes(self) -> list[str]:
        return [
            f"Skipped {counted(self.skipped[topic], 'row')} {topic}, {text}."
            if topic in self.skipped
            else text
            for topic, text in list(self._notes.items())
        ]


@dataclass
class Table:
    """Rows of a table. A cell that the file types keeps its type, and a text cell keeps its spelling.

    Attributes
    ----------
    frame : pyarrow.Table
        The cells. Every column of a CSV file is text. A column that mixes types is a struct of the fields
        `number`, `time` and `text`, of which each row sets at most one.
    source : Source
        The file's `name`, the `notes` on how it was read, and the count of rows `skipped` for each reason.
    rows : ndarray or None
        Each row's number, as a spreadsheet shows it. None for data that came from memory.
    matrix : scipy.sparse.csr_matrix or None
        The features of a sparse file, whose `frame` holds only the labels.
    indexed : bool
        Whether column j of `matrix` is the file's own index j, so that column 0 is often empty.
    quoted_na : dict of str to ndarray
        For each column that has any, a mask of the cells whose `NA` is a value: it was in quotes, or the
        format has a null of its own.

    Examples
    --------
    >>> from pathlib import Path
    >>> from margrave.tables import read_table
    >>> _ = Path("codes.csv").write_text("code,size\\n007,1.5\\n012,2\\n")
    >>> read_table("codes.csv").frame.to_pydict()
    {'code': ['007', '012'], 'size': ['1.5', '2']}
    """

    frame: pa.Table
    source: Source = field(default_factory=Source)
    rows: np.ndarray | None = None
    matrix: "sparse.csr_matrix | None" = None
    indexed: bool = False
    quoted_na: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.frame.num_rows if self.matrix is None else self.matrix.shape[0]

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return self.frame.column_names

    def cells(self, name: str) -> pa.Array:
        """One column, in one of the few types that `plain_cells` gives."""
        return plain_cells(self.frame.column(name))

    def row_number(self, position: int) -> int:
        """The number by which a user knows the row at this position."""
        return position if self.rows is None else int(self.rows[position])

    def place(self, name: str, position: int) -> str:
        """Where a cell is, to open an error message."""
        return f"{self.source.name}, row {self.row_number(position)}, column {name!r}"

    def take(self, kept: np.ndarray | slice) -> "Table":
        """The rows that a mask, an array of positions or a slice picks."""
        positions = np.arange(len(self))[kept]
        frame = self.frame
        if frame.num_columns:
            frame = frame[kept] if isinstance(kept, slice) else frame.take(positions)
        return replace(
            self,
            frame=frame,
            rows=positions if self.rows is None else self.rows[kept],
            matrix=None if self.matrix is None else self.matrix[kept],
            quoted_na={name: mask[kept] for name, mask in self.quoted_na.items()},
        )


def plain_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as null, string, bool, int64, float64, `TIME` in UTC, `MIXED` or a dictionary of strings.

    A dictionary is a declared category. A duration becomes seconds, and a list or an object its JSON.
    """
    cells = column
    if isinstance(column, pa.ChunkedArray):
        cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    kind, types = cells.type, pa.types
    if kind in (pa.string(), pa.float64(), pa.int64(), pa.bool_(), pa.null(), TIME, MIXED):
        return cells
    if types.is_dictionary(kind):
        levels = plain_cells(cells.dictionary).cast(pa.string())
        return pa.DictionaryArray.from_arrays(cells.indices.cast(pa.int32()), levels)
    if types.is_timestamp(kind) or types.is_date(kind):
        return cells.cast(TIME, safe=False)
    if types.is_time(kind):
        return pc.replace_substring_regex(cells.cast(pa.string()), r"^(\d+:\d\d):00(\.0+)?$|\.0+$", r"\1")
    if types.is_duration(kind):
        ticks = np.timedelta64(1, "s") / np.timedelta64(1, kind.unit)
        return pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), ticks)
    if types.is_floating(kind) or (types.is_decimal(kind) and kind.scale > 0):
        return cells.cast(pa.float64())
    is_whole = types.is_integer(kind) or types.is_decimal(kind)
    try:
        return cells.cast(pa.int64() if is_whole else pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Codes past 64 bits, bytes and nested values.
        return pa.array([None if cell is None else spelt(cell) for cell in cells.to_pylist()], pa.string())


def text_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as it would be printed. A time loses the zeros at its end, so that a date is only a date."""
    cells = plain_cells(column)
    if cells.type == MIXED:
        return pc.coalesce(*map(text_cells, cells.flatten()))
    text = cells.cast(pa.string())
    return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "") if cells.type == TIME else text


def spelt(value: object) -> str:
    """The text of a value that is neither a number nor a time."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.time):
        return value.isoformat("auto" if value.second or value.microsecond else "minutes")
    is_nested = isinstance(value, bool | list | tuple | dict)
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True) if is_nested else str(value)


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
    raise InputError(f"{owner} has no column {wanted!r}. {suggest(wanted, names, 'Its columns are')}")


def suggest(wanted: str, names: Sequence[str], opening: str) -> str:
    """A sentence that offers the nearest name, or lists them all."""
    by_key = {name_key(name): name for name in names}
    close = difflib.get_close_matches(name_key(wanted), by_key, n=1)
    return f"Did you mean {by_key[close[0]]!r}?" if close else f"{opening} {listed(names)}."


def listed(values: Sequence[object], most: int = NAMES_LISTED) -> str:
    rest = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + rest


def quoted(value: object, longest: int = 60) -> str:
    text = str(value)
    return repr(text if len(text) <= longest else text[:longest] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
