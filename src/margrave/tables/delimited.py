"""CSV and its relatives, block by block."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, compress, islice
from typing import Any

import polars as pl

from margrave.tables.categories import MISSING
from margrave.tables.layout import HEAD_ROWS, blank_rows, find_layout, grid_table
from margrave.tables.numbers import points_are_decimal, shown_decimal_mark
from margrave.tables.streams import LONGEST_LINE
from margrave.tables.table import Source, Table, stretch

# In order of preference: a file with semicolons often has as many decimal commas.
SEPARATORS = "\t;|,"
SNIFFED_LINES = 60
SNIFFED_CELLS = 20_000
_QUOTED = r'''(?<![^\t;|,\n ])"(?>(?:[^"]++|"")*)"'''
COMPILED_AFTER = 8 << 20  # Bytes. A smaller file would not repay loading compiled code.


def delimited_batches(
    blocks: Iterator[bytes], source: Source, expected: Collection[str], as_text: Collection[str] | None
) -> Iterator[Table]:
    """Yield tables. In a file of several blocks, plain numbers are parsed, except those `as_text`."""
    csv.field_size_limit(LONGEST_LINE)
    blocks = _whole_records(blocks)
    first = next(blocks, b"")
    source.separator = source.options.separator or _find_separator(first.decode())
    parser = _Parser(source)
    head, starts = parser.records(first, 1, most=HEAD_ROWS)
    names, start = find_layout(head, source, expected)
    cells = pl.Series(list(islice(chain.from_iterable(head[start:]), SNIFFED_CELLS)), dtype=pl.String)
    source.decimal = shown_decimal_mark(cells)
    schema: dict[str, Any] = dict.fromkeys(map(str, range(len(names))), pl.String)
    body = first[sum(map(len, islice(io.BytesIO(first), starts[start]))) :]
    row = start + 1
    later = iter(lambda: b"".join(list(islice(blocks, stretch(len(names))))), b"")
    body, following = body or next(later, b""), next(later, b"")
    if following and as_text is not None and points_are_decimal(source):
        grid = parser.grid(body, row, schema)
        free = [cells for cells, name in zip(grid, names, strict=True) if name not in as_text]
        schema |= dict.fromkeys(parser.plain_numbers(free), pl.Float64)
    for block in filter(None, chain([body, following], later)):
        grid = parser.grid(block, row, schema)
        yield grid_table(grid, names, row, source)
        row += grid.height


def _whole_records(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Move the end of a block that falls inside a quoted cell."""
    block = next(blocks, b"")
    for following in blocks:
        end = len(block)
        if b'"' in block and block.count(b'"') % 2 and end < LONGEST_LINE:
            # The unfinished record opens on the last line with an odd number of quotes.
            while block.count(b'"', start := block.rfind(b"\n", 0, end - 1) + 1, end) % 2 == 0:
                end = start
            end = start
        if end:
            yield block[:end]
        block = block[end:] + following
    yield block


def _find_separator(text: str) -> str:
    lines = list(islice(filter(str.strip, _masked_lines(text)), SNIFFED_LINES))
    divided = [re.sub(f"[^{SEPARATORS}]+", "q", line) for line in lines if set(line) & set(SEPARATORS)]
    if len(divided) <= len(lines) / 2:
        rows = lines[len(lines) // 2 :]
        is_aligned = len({len(row.split()) for row in rows}) == 1
        return " " if is_aligned and all(re.search(r"\d +[-+.\d]", row) for row in rows) else ","
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    for titles in range(len(divided) // 2 + 1):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(divided[titles:]), SEPARATORS).delimiter
    return max(SEPARATORS, key=divided[0].count)  # The rows are of uneven length.


def _masked_lines(text: str) -> Iterator[str]:
    """Quoted text can hold any separator or line break, and the sniffer takes apostrophes for quotes."""
    for record in re.finditer(rf'(?:[^"\n]++|{_QUOTED}|")+', text):
        yield re.sub(f"{_QUOTED}|['\"]", "q", record[0]).rstrip("\r")


class _Parser:
    """Polars reads well-formed blocks. The csv module reads the rest, and knows the row of a fault."""

    def __init__(self, source: Source) -> None:
        self.name, self.separator = source.name, source.separator or ","
        self.quote: str | None = '"'
        self._bytes_read = 0
        self._gap = ""  # The file's word for a missing number.

    def plain_numbers(self, columns: list[pl.Series]) -> Iterator[str]:
        """The columns to parse on the way in, which takes half the memory of their text, and less time."""
        if not columns:
            return
        # Codes, whose leading zeros or last digits a float would lose.
        is_code = pl.concat(columns).str.contains(r"^(0\d+|-?\d{15,})$").fill_null(False).to_numpy()
        for cells, own in zip(columns, is_code.reshape(len(columns), -1), strict=True):
            if own.any() or not (numbers := cells.cast(pl.Float64, strict=False)).count():
                continue
            if numbers.count() < cells.count():
                word, *others = cells.filter(numbers.is_null()).drop_nulls().unique().head(2)
                if others or word not in MISSING or self._gap not in ("", word):
                    continue
                self._gap = word
            yield cells.name

    def grid(self, block: bytes, first_row: int, schema: dict[str, Any]) -> pl.DataFrame:
        as_text = dict.fromkeys(schema, pl.String)
        is_padded = self.separator == " " or (b'"' in block and f'{self.separator} "'.encode() in block)
        self._bytes_read += len(block)
        if not is_padded and self._bytes_read > COMPILED_AFTER and (plain := self._plain_grid(block, schema)):
            return pl.DataFrame(plain)
        read = partial(pl.read_csv, block, has_header=False, separator=self.separator, quote_char=self.quote)
        if not is_padded and schema != as_text:
            with suppress(pl.exceptions.PolarsError):
                gap = self._gap or "NA"
                gaps = {name: gap for name, dtype in schema.items() if dtype == pl.Float64}
                grid = read(schema=schema, null_values=gaps)
                # A row of NA is data, and only the text tells it from a blank row.
                if blank_rows(grid) is None or gap.encode() not in block:
                    return grid
        if not is_padded:
            with suppress(pl.exceptions.PolarsError):
                return read(schema=as_text)
        records, width = self.records(block, first_row)[0], len(schema)
        for number, record in enumerate(records, first_row):
            if "".join(record[width:]).strip():
                raise ValueError(
                    f"{self.name}, row {number} has {len(record)} cells, not {width}. "
                    f"Quote any cell that holds {self.separator!r}, or give the right --separator."
                )
        rows = [[cell or None for cell in row[:width]] + [None] * (width - len(row)) for row in records]
        return pl.DataFrame(rows, as_text, orient="row")

    def _plain_grid(self, block: bytes, schema: dict[str, Any]) -> list[pl.Series] | None:
        """The columns of a block that is mostly plain numbers, in less time than Polars takes."""
        is_number = [dtype == pl.Float64 for dtype in schema.values()]
        if 2 * sum(is_number) <= len(schema):
            return None
        from margrave.tables.decimals import split_numbers

        if (split := split_numbers(block, self.separator, is_number)) is None:
            return None
        columns = {
            name: pl.Series(name, values, nan_to_null=bool(has_gaps))
            for name, values, has_gaps in zip(compress(schema, is_number), *split[:2], strict=True)
        }
        if texts := [name for name in schema if name not in columns]:
            types = dict.fromkeys([*texts, "end"], pl.String)
            columns |= pl.read_csv(
                split.others, has_header=False, separator=self.separator, schema=types
            ).to_dict()
        return [columns[name] for name in schema]

    def records(
        self, block: bytes, first_row: int, most: int | None = None
    ) -> tuple[list[list[str]], list[int]]:
        """Return the records, up to the `most` that are not blank, and the line on which each starts."""
        lines = (
            line.decode().strip() if self.separator == " " else line.decode() for line in io.BytesIO(block)
        )
        quoting: Any = csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE
        reader = csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True
        )
        records, starts, filled = [], [0], 0
        try:
            for record in reader:
                records.append(record)
                starts.append(reader.line_num)
                if (filled := filled + any(record)) == most:
                    break
        except csv.Error as error:
            if self.separator == "\t" and self.quote:  # Many TSV files quote nothing, and hold stray quotes.
                self.quote = None
                return self.records(block, first_row, most)
            tidied = re.sub(rb'(?m)" ++(?=[%s]|\r?$)' % re.escape(self.separator.encode()), b'"', block)
            if tidied != block:
                return self.records(tidied, first_row, most)
            raise ValueError(
                f"{self.name}, row {first_row + len(records)} has a stray quote or line break. "
                'Put quotes around the whole cell, and write each quote inside it as "".'
            ) from error
        return records, starts
