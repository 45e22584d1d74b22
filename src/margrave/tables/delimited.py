"""CSV and its relatives, block by block."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import polars as pl

from margrave.tables.layout import HEAD_ROWS, find_layout, grid_table
from margrave.tables.numbers import points_are_decimal, shown_decimal_mark
from margrave.tables.streams import LONGEST_LINE
from margrave.tables.table import Source, Table

# In order of preference: a file with semicolons often has as many decimal commas.
SEPARATORS = "\t;|,"
SNIFFED_LINES = 60


def delimited_batches(
    first: bytes,
    blocks: Iterator[bytes],
    source: Source,
    expected: Collection[str],
    as_text: Collection[str] | None,
) -> Iterator[Table]:
    """Yield tables of text. After the first, plain numbers come parsed, except in the columns `as_text`."""
    csv.field_size_limit(LONGEST_LINE)
    lines = [line.decode() for line in islice(io.BytesIO(first), 10 * HEAD_ROWS)]
    source.separator = source.options.separator or _find_separator(lines[:SNIFFED_LINES])
    parser = _Parser(source)
    head, ends = parser.records(lines, 1, most=HEAD_ROWS)
    names, start = find_layout(head, source, expected)
    source.decimal = shown_decimal_mark(
        pl.Series([cell for row in head[start:] for cell in row], dtype=pl.String)
    )
    parser.schema = dict.fromkeys(map(str, range(len(names))), pl.String)
    body = first[len("".join(lines[: ends[start - 1]]).encode()) :] if start else first
    row = start + 1
    for block in parser.whole_records(chain([body], blocks)):
        grid = parser.grid(block, row)
        if row == start + 1 and as_text is not None:
            parser.numbers = [at for at, name in enumerate(names) if name not in as_text]
            parser.sample = grid
        yield grid_table(grid.clone(), names, row, source)
        row += grid.height


def _find_separator(lines: list[str]) -> str:
    # Quoted text can hold any separator, and the sniffer takes apostrophes for quotes.
    lines = re.sub(r"\"[^\"\t]*\"|['\"]", "q", "".join(lines)).splitlines()
    lines = [line for line in lines if line.strip()]
    divided = [line for line in lines if set(line) & set(SEPARATORS)]
    if len(divided) <= len(lines) / 2:
        is_aligned = lines and all(re.search(r"\d +[-+.\d]", line) for line in lines[len(lines) // 2 :])
        return (
            " " if is_aligned and len({len(line.split()) for line in lines[len(lines) // 2 :]}) == 1 else ","
        )
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    for titles in range(len(divided) // 2 + 1):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(divided[titles:]), SEPARATORS).delimiter
    return max(SEPARATORS, key=divided[0].count)  # The rows are of uneven length.


class _Parser:
    """Polars reads well-formed blocks. The csv module reads the rest, and knows the row of a fault."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.separator = source.separator or ","
        self.quoting = True
        self.schema: dict[str, type[pl.DataType]] = {}
        self.numbers: list[int] = []
        self.sample: pl.DataFrame | None = None

    def whole_records(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Move the end of a block that falls inside a quoted cell."""
        rest = b""
        for block in blocks:
            block, rest = rest + block, b""
            if self.quoting and b'"' in block and block.count(b'"') % 2:
                # The last record opens on the last line with an odd number of quotes.
                end = len(block)
                while end and block.count(b'"', start := block.rfind(b"\n", 0, end - 1) + 1, end) % 2 == 0:
                    end = start
                if start:
                    block, rest = block[:start], block[start:]
            if block:
                yield block
        if rest:
            yield rest

    def grid(self, block: bytes, first_row: int) -> pl.DataFrame:
        if self.sample is not None:
            self._type_plain_numbers(self.sample)
        as_text = dict.fromkeys(self.schema, pl.String)
        is_padded = self.separator == " " or (b'"' in block and f'{self.separator} "'.encode() in block)
        schemas: list[Any] = [self.schema] if self.schema == as_text else [self.schema, as_text]
        for schema in [] if is_padded else schemas:
            with suppress(pl.exceptions.PolarsError):
                quote = '"' if self.quoting else None
                return pl.read_csv(
                    block, has_header=False, separator=self.separator, quote_char=quote, schema=schema
                )
        records, _ = self.records([line.decode() for line in io.BytesIO(block)], first_row)
        width = len(as_text)
        for number, record in enumerate(records, first_row):
            if "".join(record[width:]).strip():
                raise ValueError(
                    f"{self.source.name}, row {number} has {len(record)} cells, not {width}. "
                    f"Quote any cell that holds {self.separator!r}, or give the right --separator."
                )
        rows = [
            [cell or None for cell in record[:width]] + [None] * (width - len(record)) for record in records
        ]
        return pl.DataFrame(rows, as_text, orient="row")

    def _type_plain_numbers(self, sample: pl.DataFrame) -> None:
        """Numbers parsed on the way in take half the memory of their text, and less time."""
        self.sample = None
        if points_are_decimal(self.source):
            for at in self.numbers:
                cells = sample.to_series(at)
                numbers = cells.cast(pl.Float64, strict=False).abs()
                # Longer whole numbers are codes, whose last digits a float would lose.
                if numbers.null_count() == cells.null_count() < len(cells) and (numbers < 1e14).all():
                    self.schema[cells.name] = pl.Float64

    def records(
        self, lines: list[str], first_row: int, most: int | None = None
    ) -> tuple[list[list[str]], list[int]]:
        """Return the records, and how many lines have been used at the end of each."""
        if self.separator == " ":
            lines = [line.strip() for line in lines]
        quoting: Any = csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE
        reader = csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True
        )
        records, ends = [], [0]
        try:
            for record in islice(reader, most):
                records.append(record)
                ends.append(reader.line_num)
        except csv.Error as error:
            if (
                self.separator == "\t" and self.quoting
            ):  # Many TSV files quote nothing, and hold stray quotes.
                self.quoting = False
                return self.records(lines, first_row, most)
            tidied = [re.sub(rf'" +(?=[{re.escape(self.separator)}]|\r?$)', '"', line) for line in lines]
            if tidied != lines:
                return self.records(tidied, first_row, most)
            raise ValueError(
                f"{self.source.name}, row {first_row + len(records)} has a stray quote or line break. "
                'Put quotes around the whole cell, and write each quote inside it as "".'
            ) from error
        return records, ends[1:]
