"""CSV and its relatives. Arrow parses each block into columns of text, and types none of them.

Arrow wants rows of equal length, and lets a stray quote swallow the rows after it. So a block goes to it
directly only if its quotes are in order. Any other is first cut into records, which are evened out.
"""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from margrave.runtime.errors import InputError
from margrave.tables.files.body import data_rows
from margrave.tables.files.header import HEAD_ROWS, find_layout
from margrave.tables.files.limits import LONGEST_LINE, require_shape
from margrave.tables.table import Source, Table

# In order of preference: a file with semicolons often has as many decimal commas.
SEPARATORS = "\t;|,"
SNIFFED_LINES = 60
# Each column of each batch costs the interpreter's time, so a wide table's batches hold more blocks.
_COLUMNS_A_BLOCK, _MOST_BLOCKS = 400, 8
_OPEN_QUOTE = rb'"(?:[^"]++|"")*+'
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n|\Z)")


def delimited_batches(blocks: Iterator[bytes], source: Source, expected: Collection[str]) -> Iterator[Table]:
    text = next(blocks, b"")
    source.separator = source.options.separator or _find_separator(text.decode())
    parser = _Parser(source)
    while (following := next(blocks, None)) and text.count(b"\n") < 3:
        text += following  # The rows are so long that the header has none to be judged by.
    records, _ = parser.records(text, 1, is_last=not following, most=HEAD_ROWS)
    names, start, header = find_layout([parser.texts(record) for record in records], source, expected)
    if following and not names:
        raise InputError(f"{source.name} starts with a megabyte of blank rows. Delete them.")
    count = min(1 + len(names) // _COLUMNS_A_BLOCK, _MOST_BLOCKS)
    later = chain(filter(None, [following]), blocks)
    runs = iter(lambda: b"".join(list(islice(later, count))), b"")
    if names:
        body = text[sum(map(len, records[:start])) :]
        yield from data_rows(parser.batches(body, runs, names, start + 1), header)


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
    quoted = rf'(?<![^{SEPARATORS}\n ]){_OPEN_QUOTE.decode()}"'
    for record in re.finditer(rf'(?:[^"\n]++|{quoted}|")+', text):
        yield re.sub(f"{quoted}|['\"]", "q", record[0]).rstrip("\r")


def _are_rows(record: bytes, width: int) -> bool:
    tabs = [line.count(b"\t") for line in record.splitlines() if line]
    return len(tabs) > 1 and min(tabs) == max(tabs) == width - 1 > 0


class _Parser:
    """A quote is special only at the start of a cell, so `5" nail` is plain text.

    Many TSV files quote nothing. So there a quote is plain text too if it does not enclose its cell, or if
    the lines up to the next one each have as many tabs as a row.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._separator = source, (source.separator or ",").encode()
        # A cell is either quoted, perhaps with spaces around it, or bare. A record is cells and a line end.
        mark = rb"\x%02x" % self._separator[0]
        between = rb"[ \t]++" if self._separator == b" " else mark
        padding = b"" if self._separator == b" " else b" *+"
        quoted, bare = _OPEN_QUOTE + b'"', rb'(?!%s")[^%s\r\n]*+' % (padding, mark)
        cell = b"(?:%s%s%s|%s)" % (padding, quoted, padding, bare)
        self._cells = re.compile(b"%s(?:%s(%s)%s|(%s))" % (between, padding, quoted, padding, bare))
        before = rb"(?:%s%s)*+" % (cell, between)
        self._record = re.compile(before + cell + rb"(?:\r\n?|\n|\Z)")
        self._unfinished = re.compile(before + padding + _OPEN_QUOTE + rb"\Z")
        # The same without spaces around quotes, for Arrow's matcher, which checks a whole block quickly.
        tidy_cell = f'(?:"(?:[^"]|"")*"| *(?:[^ "{mark.decode()}\\r\\n][^{mark.decode()}\\r\\n]*)?)'
        self._tidy_block = rf"\A(?:{tidy_cell}[{mark.decode()}\r\n])*{tidy_cell}\z"

    def batches(self, text: bytes, blocks: Iterator[bytes], names: list[str], row: int) -> Iterator[Table]:
        """Parse `text` and then the blocks. A record that a block leaves unfinished joins the next."""
        for following in chain(blocks, [b""]):
            require_shape(self._source.name, len(names), text.count(b"\n"), len(text))
            frame, end = None, len(text)
            if following and b'"' in text and text.count(b'"') % 2:
                end = text.rfind(b"\n", 0, text.rfind(b'"')) + 1  # An unfinished record likely starts here.
            if end and self._is_tidy(whole := text[:end]):
                with suppress(pa.ArrowInvalid):
                    frame, rest = self._parse(whole, names), text[end:]
                    is_multiline = b'"' in whole and len(frame) < whole.count(b"\n", 0, -1) + 1
                    frame, text = (
                        (None, text) if is_multiline and self._separator == b"\t" else (frame, whole)
                    )
            if frame is None:
                records, rest = self.records(text, row, is_last=not following, width=len(names))
                text = b"".join([self._evened(each, len(names), at) for at, each in enumerate(records, row)])
                frame = self._parse(text, names) if text else None
            if frame is not None:
                rows = row + np.arange(len(frame))
                self._note_swallowed_rows(text, frame, row)
                yield Table(frame, self._source, rows, quoted_na=self._quoted_na(text, frame))
                row += len(frame)
            text = rest + following

    def _is_tidy(self, text: bytes) -> bool:
        """Whether the text is whole records whose quotes Arrow reads as they were meant."""
        if self._separator == b" ":
            return False
        if b'"' not in text:
            return True
        return bool(pc.match_substring_regex(pa.scalar(text, pa.large_binary()), self._tidy_block).as_py())

    def _parse(self, text: bytes, names: list[str], gap: str = "") -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(text) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator.decode(),
                newlines_in_values=True,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[gap],
                strings_can_be_null=True,
                quoted_strings_can_be_null=not gap,
                check_utf8=False,
            ),
        )

    def _note_swallowed_rows(self, text: bytes, frame: pa.Table, row: int) -> None:
        """A stray quote and a later one make one cell of all the rows between them."""
        if b'"' in text and 1 < frame.num_columns < 1000 and len(frame) + 2 < text.count(b"\n"):
            mark = rf"\x{self._separator[0]:02x}"
            line = rf"([^{mark}\n]*{mark}){{{frame.num_columns - 1}}}[^{mark}\n]*\n"
            for cells in frame.columns:
                if (at := pc.index(pc.match_substring_regex(cells, rf"\n{line}{line}"), True).as_py()) >= 0:
                    message = (
                        f"Row {row + at} has a quoted cell whose lines look like rows. Check its quotes."
                    )
                    self._source.note(message, topic="swallowed rows")

    def _quoted_na(self, text: bytes, frame: pa.Table) -> dict[str, np.ndarray]:
        """Read the block again with a bare NA as null. Any NA that is left was quoted."""
        if b'"' not in text or b'"NA"' not in text:
            return {}
        again = self._parse(text, frame.column_names, gap="NA")
        masks = {name: pc.equal(again[name], "NA").fill_null(False).to_numpy() for name in again.column_names}
        return {name: mask for name, mask in masks.items() if mask.any()}

    def records(
        self, text: bytes, row: int, is_last: bool, most: int = -1, width: int = 0
    ) -> tuple[list[bytes], bytes]:
        """The whole records with their line ends, up to the `most` that are not blank, and what is left."""
        if b'"' not in text:
            lines = text.splitlines(keepends=True)
            filled = (at for at, line in enumerate(lines) if line.strip(b" \r\n" + self._separator))
            return lines if most < 0 else lines[: next(islice(filled, most, None), None)], b""
        records, at, left = list[bytes](), 0, most
        while at < len(text) and left:
            record = self._record.match(text, at)
            if not (record or is_last) and len(text) - at < LONGEST_LINE and self._unfinished.match(text, at):
                break
            if self._separator == b"\t" and (record is None or _are_rows(record[0], width)):
                self._source.note(
                    f"Read a stray quote in row {row + len(records)} as plain text.", "stray quote"
                )
                record = _LINE.match(text, at)
            if record is None:
                raise InputError(
                    f"{self._source.name}, row {row + len(records)} has a stray quote, which starts a cell "
                    'but does not end it. Quote the whole cell, and write each quote inside it as "".'
                )
            records.append(record[0])
            at, left = record.end(), left - bool(record[0].strip(b" \r\n" + self._separator))
        return records, text[at:]

    def _split(self, record: bytes) -> list[bytes]:
        """A record's cells, with their quotes."""
        is_spaced = self._separator == b" "
        record = record.strip() if is_spaced else record.rstrip(b"\r\n")
        if b'"' in record and self._separator == b"\t" and not self._record.fullmatch(record):
            cells = record.split(b"\t")  # It has a stray quote, so its cell is given quotes of its own.
            return [
                cell if self._record.fullmatch(cell) else b'"%s"' % cell.replace(b'"', b'""')
                for cell in cells
            ]
        if b'"' in record:
            return [quoted or bare for quoted, bare in self._cells.findall(self._separator + record)]
        return record.split() if is_spaced else record.split(self._separator)

    def texts(self, record: bytes) -> list[str]:
        cells = [cell.decode() for cell in self._split(record)]
        return [cell[1:-1].replace('""', '"') if cell[:1] == '"' else cell for cell in cells]

    def _evened(self, record: bytes, width: int, row: int) -> bytes:
        """The record with exactly `width` cells. Only empty ones may be cut off."""
        cells = self._split(record)
        if b"".join(cells[width:]).strip(b' \t"'):
            raise InputError(
                f"{self._source.name}, row {row} has {len(cells)} cells, not {width}. "
                f"Quote any cell that holds {self._separator.decode()!r}, or give the right --separator."
            )
        return self._separator.join(cells[:width] + [b""] * (width - len(cells))) + b"\n"
