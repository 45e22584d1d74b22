"""Writing a table batch by batch, in the format that its name asks for."""

import codecs
import gzip
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.compute as pc

from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing
from margrave.tables.files.joining import join_frames
from margrave.tables.files.streams import require_encoding
from margrave.tables.table import MIXED, plain_cells, quoted, text_cells

FORMATS = {".csv": "csv", ".txt": "csv", "": "csv", ".tsv": "tsv", ".tab": "tsv", ".json": "json"}
FORMATS |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}

# A spreadsheet runs a cell that starts so, unless it is a number or a lone sign.
_FORMULA = r"^([\s\pZ]*[-=+@＝＋－＠]|[\t\r])"
_HARMLESS = r"^\s*[-+]?[\d.,]*([eE][-+]?\d+)?%?\s*$"
CONTROL_CHARACTERS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
_ROWS_AT_ONCE = 20_000  # Arrow's strings hold at most 2 GB, and smaller pieces reuse their memory.


def format_of(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in FORMATS:
        raise InputError(
            f"Cannot write a table as {suffix}. End the name in .csv, .tsv, .json, .jsonl or .parquet."
        )
    return FORMATS[suffix]


def write_file(frames: Iterable[pa.Table], path: Path, encoding: str = "utf-8") -> None:
    """Replace `path` once every batch has been written."""
    with replacing(path) as draft, ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(draft.open("wb"))
        if path.suffix.lower() == ".gz":
            stream = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 3, stream)))
        write_stream(frames, stream, format_of(path), encoding)


def write_stream(frames: Iterable[pa.Table], stream: IO[bytes], form: str, encoding: str = "utf-8") -> None:
    """Write batches in one of the `FORMATS`. The encoding "utf-8-sig" adds the mark that Excel looks for."""
    require_encoding(encoding)
    if form == "parquet":
        _write_parquet(list(frames), stream)
        return
    encoder = codecs.getincrementalencoder(encoding)()
    for text in _texts(frames, form, stream.isatty()):
        try:
            stream.write(encoder.encode(text))
        except UnicodeEncodeError as error:
            raise InputError(
                f"The encoding {encoding} has no {quoted(text[error.start])}. Use utf-8 or utf-8-sig."
            ) from error


def _write_parquet(frames: list[pa.Table], stream: IO[bytes]) -> None:
    """A column has one type in the whole file, and that is known only when the last batch has come."""
    import pyarrow.parquet as pq

    frame = join_frames(frames)
    columns = [text_cells(cells) if cells.type == MIXED else cells for cells in frame.columns]
    pq.write_table(
        pa.table(columns, frame.column_names), buffer := pa.BufferOutputStream(), compression="zstd"
    )
    stream.write(buffer.getvalue())


def _texts(frames: Iterable[pa.Table], form: str, for_terminal: bool) -> Iterator[str]:
    """Arrow prints the cells. Its CSV writer is not used, as that puts quotes around all text or none."""
    separator, between = "\t" if form == "tsv" else ",", ",\n" if form == "json" else "\n"
    has_rows = False
    for number, frame in enumerate(frames):
        if not number and form in ("csv", "tsv"):
            yield _joined(_csv_cells(pa.array(frame.column_names), separator, for_terminal), separator) + "\n"
        for start in range(0, len(frame), _ROWS_AT_ONCE):
            columns = frame.slice(start, _ROWS_AT_ONCE).columns
            if form in ("csv", "tsv"):
                cells = [_csv_cells(column, separator, for_terminal) for column in columns]
                lines = pc.binary_join_element_wise(*cells, separator)
            else:
                keys = [
                    ("," if at else "{") + _json(name) + ":" for at, name in enumerate(frame.column_names)
                ]
                pairs = zip(keys, map(_json_cells, columns), strict=True)
                lines = pc.binary_join_element_wise(*(part for pair in pairs for part in pair), "}", "")
            text = _joined(lines, between)
            yield (between if has_rows else "[") + text if form == "json" else text + between
            has_rows = True
    if form == "json":
        yield "]\n" if has_rows else "[]\n"


def _joined(texts: pa.Array, separator: str) -> str:
    return str(pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), separator)[0].as_py())


def _number_texts(column: pa.ChunkedArray) -> pa.Array | None:
    """The shortest digits that read back exactly, or None if these are neither numbers nor truth values."""
    types = pa.types
    if not any(test(column.type) for test in (types.is_floating, types.is_integer, types.is_boolean)):
        return None
    text = column.combine_chunks().cast(pa.string())
    if not types.is_floating(column.type):
        return text
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))  # It gets ".0", to read back as a float.
    return pc.if_else(is_whole, pc.binary_join_element_wise(text, ".0", ""), text)


def _csv_cells(column: pa.ChunkedArray, separator: str, for_terminal: bool) -> pa.Array:
    """Text that neither a spreadsheet nor a terminal takes for an instruction, in quotes where need be."""
    if (numbers := _number_texts(column)) is not None:
        return numbers.fill_null("")
    coded = text_cells(column).dictionary_encode()  # Labels repeat, so each is treated once.
    text = coded.dictionary
    if for_terminal:
        text = pc.replace_substring_regex(text, CONTROL_CHARACTERS, "\ufffd")
    is_formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _HARMLESS)
    )
    text = pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    text = pc.if_else(pc.match_substring_regex(text, f'[{separator}"\r\n]|^$'), in_quotes, text)
    return text.take(coded.indices).fill_null("")


def _json_cells(column: pa.ChunkedArray) -> pa.Array:
    if (text := _number_texts(column)) is not None:
        if pa.types.is_floating(column.type):  # JSON has no NaN or infinity.
            text = pc.if_else(pc.is_finite(plain_cells(column)), text, None)
        return text.fill_null("null")
    if pa.types.is_nested(column.type) and column.type != MIXED:
        return pa.array(map(_json, column.to_pylist()), pa.string())
    coded = text_cells(column).dictionary_encode()
    text = pa.array(map(_json, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
    if column.type == MIXED:
        numbers = plain_cells(column).field("number")
        text = pc.if_else(pc.is_finite(numbers).fill_null(False), numbers.cast(pa.string()), text)
    return text.fill_null("null")


def _json(value: object) -> str:
    """JSON lets some control characters stand unescaped, and a terminal would obey them."""
    text = json.dumps(value, ensure_ascii=False, default=str, separators=(",", ":"))
    return re.sub(CONTROL_CHARACTERS, lambda control: f"\\u{ord(control[0]):04x}", text)
