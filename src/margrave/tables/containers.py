"""Files that give their own structure: Excel, Parquet, .npz and JSON."""

import io
import json
import zipfile
import zlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from margrave.tables.layout import HEAD_ROWS, LONGEST_PREAMBLE, find_layout, grid_table
from margrave.tables.table import Source, Table, listed, match_names, name_key, numbered_names, suggest

_PARQUET, _ZIP, _OLD_EXCEL, _NPY = MAGIC = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x93NUMPY"
BATCH_CELLS = 4_000_000
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


def container_batches(stream: Any, source: Source, expected: Collection[str]) -> Iterator[Table]:
    start = stream.peek(8)
    # These formats keep their index at the end, so a pipe or a gzipped file is read whole.
    file = (
        stream if isinstance(stream, io.BufferedReader) and stream.seekable() else io.BytesIO(stream.read())
    )
    try:
        if start.startswith(_PARQUET):
            yield from _parquet_batches(file, source)
            return
        members = zipfile.ZipFile(file).namelist() if start.startswith(_ZIP) else []
        file.seek(0)
        if "model.json" in members:
            raise ValueError(f"{source.name} is a model, not a table. Check the order of the arguments.")
        if start.startswith(_NPY) or (members and all(member.endswith(".npy") for member in members)):
            yield _read_arrays(file, source)
        else:
            yield _read_workbook(file.read(), source, expected)
    except _DAMAGE as error:
        raise _damaged(source, error) from error


def _damaged(source: Source, error: Exception) -> ValueError:
    cause = str(error).partition("\n")[0]
    return ValueError(f"{source.name} is damaged, locked or not a table ({cause}). Save it again, or as CSV.")


def _numbered(frame: pl.DataFrame, source: Source, first_row: int = 1) -> Table:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        for name in nested:
            fields = frame[name].struct.unnest().rename(lambda field, name=name: f"{name}.{field}")  # type: ignore[misc]
            frame = frame.drop(name).hstack(fields)
    return Table(frame, source, np.arange(first_row, first_row + frame.height))


def _parquet_batches(file: Any, source: Source) -> Iterator[Table]:
    scan = pl.scan_parquet(file)
    row = 1
    for frame in scan.collect_batches(chunk_size=1 + BATCH_CELLS // (1 + len(scan.collect_schema()))):
        yield _numbered(frame, source, row)
        row += frame.height


def _read_arrays(file: Any, source: Source) -> Table:
    """`X` holds the rows, `y` their targets and `feature_names` the columns' names. Only `X` is needed."""
    try:
        loaded = np.load(file, allow_pickle=False)
        arrays = (
            {"x": loaded} if isinstance(loaded, np.ndarray) else {key.lower(): loaded[key] for key in loaded}
        )
    except ValueError as error:
        raise _damaged(source, error) from error
    X, y = arrays.get("x", arrays.get("arr_0")), arrays.get("y", arrays.get("arr_1"))
    if X is None or X.ndim < 2 or not X.size or (y is not None and y.size != len(X)):
        held = listed([f"{key} {array.shape}" for key, array in arrays.items()])
        raise ValueError(f"{source.name} holds {held}. Save a 2D array as X, and a target for each row as y.")
    X = X.reshape(len(X), -1)
    names = arrays.get("feature_names", np.empty(0)).astype(str).ravel().tolist()
    source.has_header = len(set(names) - {"y"}) == len(names) == X.shape[1]
    X = X.astype(str) if X.dtype.kind == "S" else X
    frame = pl.DataFrame(X, names if source.has_header else numbered_names(X.shape[1]), orient="row")
    if y is not None:
        source.target = "y"
        frame = frame.with_columns(y=pl.Series(y.ravel().astype(str) if y.dtype.kind == "S" else y.ravel()))
    return _numbered(frame, source)


def _read_workbook(contents: bytes, source: Source, expected: Collection[str]) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(contents)
        sheet = _choose_sheet(book, source, expected)
        with ThreadPoolExecutor(1) as pool:  # A reader serves one thread.
            reading = pool.submit(lambda: pl.DataFrame(_load(fastexcel.read_excel(contents), sheet, "float")))
            texts, numbers = pl.DataFrame(_load(book, sheet, "string")), reading.result()
    except fastexcel.FastExcelError as error:
        raise _damaged(source, error) from error
    # A number's text is rounded to nine decimals, so those that lost digits are spelt out again.
    columns = [
        number.cast(pl.String).zip_with(
            (text.cast(pl.Float64, strict=False) != number).fill_null(False), text
        )
        for text, number in zip(texts, numbers, strict=True)
        if text.count()
    ]
    head = [[cell or "" for cell in row] for row in pl.DataFrame(columns).head(HEAD_ROWS).rows()]
    names, start = find_layout(head, source, expected, len(columns))
    return grid_table(pl.DataFrame(columns).slice(start), names, start + 1, source)


def _load(book: Any, sheet: str, kind: str, rows: int | None = None) -> Any:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=kind)


def _choose_sheet(book: Any, source: Source, expected: Collection[str]) -> str:
    """The one named; or else the first of the visible, sizeable sheets with the most expected columns."""
    sheets, wanted = book.sheet_names, source.options.sheet
    if wanted is not None:
        if wanted in (found := match_names([wanted], sheets)):
            return found[wanted]
        raise ValueError(
            f"{source.name} has no sheet {wanted!r}. {suggest(wanted, sheets, 'Its sheets are')}"
        )
    if not sheets:
        raise _damaged(source, ValueError("it has no sheets"))
    if len(sheets) == 1:
        return sheets[0]

    def merit(sheet: str) -> tuple[bool, int, bool, int]:
        head = pl.DataFrame(loaded := _load(book, sheet, "string", LONGEST_PREAMBLE))
        cells = {name_key(cell) for row in head.rows() for cell in row if cell}
        is_visible = loaded.visible == "visible"
        return is_visible, len(cells & set(map(name_key, expected))), head.width > 1, min(head.height, 10)

    sheet = max(sheets, key=merit)
    source.note(f"Read the sheet {sheet!r}. The workbook has {listed(sheets)}: --sheet picks another.")
    return sheet


def json_batches(blocks: Iterator[bytes], source: Source) -> Iterator[Table]:
    """JSON Lines, or one array of objects. A nested object's fields become columns such as `address.city`."""
    line, known, first = 1, pl.DataFrame(), next(blocks)
    if first.lstrip().startswith(b"["):
        yield _numbered(_from_records(_load_json(first + b"".join(blocks), source, line), source), source)
        return
    for block, frame in _parsed_lines(chain([first], blocks)):
        if frame is None:  # Python's parser takes NaN, and knows the line of a fault.
            texts = enumerate(block.split(b"\n"), line)
            frame = _from_records(
                [_load_json(text, source, at) for at, text in texts if text.strip()], source
            )
        table = _numbered(frame, source, line)
        present = set(table.frame.columns)
        # A field that earlier rows had, and these lack, is empty here.
        table.frame = table.frame.with_columns(
            pl.lit(None).alias(name) for name in known.columns if name not in present
        )
        known = table.frame.clear()
        yield table
        line += block.count(b"\n")


def _parsed_lines(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, pl.DataFrame | None]]:
    """Two blocks at a time, as Polars takes most of its time to find the fields, and on one core."""

    def parse(block: bytes) -> pl.DataFrame | None:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_ndjson(block, infer_schema_length=None)
        return None

    with ThreadPoolExecutor(2) as pool:
        while pair := list(islice(blocks, 2)):
            yield from zip(pair, pool.map(parse, pair), strict=True)


def _load_json(text: bytes, source: Source, line: int) -> Any:
    try:
        return json.loads(text.decode())
    except json.JSONDecodeError as error:
        line, fault = line + error.lineno - 1, error.msg
    except RecursionError:
        fault = "it is nested too deeply"
    raise ValueError(f"{source.name}, line {line} is not JSON ({fault}). Write one object on each line.")


def _from_records(records: list[Any], source: Source) -> pl.DataFrame:
    if not all(isinstance(record, dict) for record in records):
        raise ValueError(f"{source.name} holds more than objects. Write each row as an object of its cells.")
    try:
        return pl.DataFrame(records, infer_schema_length=None, strict=False)
    except (pl.exceptions.PolarsError, TypeError, OverflowError) as error:
        raise _damaged(source, error) from error
