"""Any table file, told apart by its contents, as one table or as a stream of batches."""

import io
import re
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.tables.files.arff import arff_batches
from margrave.tables.files.arrays import read_arrays
from margrave.tables.files.delimited import delimited_batches
from margrave.tables.files.folders import folder_batches
from margrave.tables.files.joining import join_batches
from margrave.tables.files.json_rows import json_batches
from margrave.tables.files.streams import ZIP, display_name, open_bytes, seekable, text_blocks, zip_members
from margrave.tables.table import ReadOptions, Source, Table, listed, text_cells

_PARQUET, _OLD_EXCEL, _NPY = b"PAR1", b"\xd0\xcf\x11\xe0", b"\x93NUMPY"
_SNIFFED_BYTES = 100_000
_COMMENTS = rb"(?>(\s*+(#|//|%).*+)*)\s*+"
_JSON = re.compile(_COMMENTS + rb'(\[\s*)?\{\s*"')
_ARFF = re.compile(_COMMENTS + rb"@(relation|attribute)\s", re.IGNORECASE)
# Rows with only a label may come before the first pair.
_LIBSVM = re.compile(_COMMENTS + rb"([-+.\deE]++\s++)+(qid|\d+): *[-+.\deE]+(\s|$)")
_QUERY = re.compile(rb"qid:(?<=[ \t]qid:) *\d+(?!\S)")  # SVMlight's ranking files give each row a query.
_TIME_OF_DAY = re.compile(rb"(?<!\S)([01]?\d|2[0-4]):[0-5]\d(:[0-5]\d)?(?!\S)")


def read_table(path: FilePath, options: ReadOptions | None = None, expected: Collection[str] = ()) -> Table:
    """Read a whole table file. Its format is told from its contents.

    Parameters
    ----------
    path : str or path
        A CSV, TSV, Excel, OpenDocument, Parquet, JSON, ARFF, LIBSVM or NumPy file, which may be compressed
        or alone in a zip; a folder of texts with a subfolder for each class; or "-" for standard input.
    options : ReadOptions, optional
        Settles what the file leaves open, such as its separator or its sheet.
    expected : collection of str, default=()
        Names that the header is likely to hold. They help to find it, and its sheet.

    Returns
    -------
    Table
        The cells are in `frame`. `source.notes` tells of every row that was skipped.

    Examples
    --------
    >>> from pathlib import Path
    >>> from margrave.tables import read_table
    >>> _ = Path("pets.csv").write_text("Our pets\\nkind;weight;age\\ncat;4,5;3\\ndog;12;7\\n")
    >>> table = read_table("pets.csv")
    >>> table.names, len(table)
    (['kind', 'weight', 'age'], 2)
    >>> table.source.notes
    ["Skipped 1 row above the table, starting 'Our pets'."]
    """
    return join_batches(read_batches(path, options, expected))


def read_batches(
    path: FilePath,
    options: ReadOptions | None = None,
    expected: Collection[str] = (),
    as_text: Collection[str] | None = (),
    *,
    batch_rows: int | None = None,
) -> Iterator[Table]:
    """Yield a table file's rows in batches, so that a file larger than memory can be read.

    Parameters
    ----------
    path, options, expected
        As for `read_table`.
    as_text : collection of str, optional
        Has no effect, as every text cell keeps its spelling.
    batch_rows : int, optional
        The most rows in a batch. By default a batch is a few megabytes of the file.

    Yields
    ------
    Table
        The batches share one `source`. A column's type may differ between them, and in JSON a later batch
        may have more columns.

    Examples
    --------
    >>> from pathlib import Path
    >>> from margrave.tables import read_batches
    >>> _ = Path("points.csv").write_text("x,y\\n1,2\\n3,4\\n5,6\\n")
    >>> [len(batch) for batch in read_batches("points.csv", batch_rows=2)]
    [2, 1]
    """
    batches = any_batches(path, options or ReadOptions(), expected, batch_rows)
    if (first := next(batches, None)) is None:
        raise InputError(f"{display_name(path)} has no rows of data: it is empty, or holds only a header.")
    yield first
    yield from batches


def any_batches(
    path: FilePath, options: ReadOptions, expected: Collection[str], batch_rows: int | None = None
) -> Iterator[Table]:
    """As `read_batches`, but a file with no rows yields nothing."""
    if batch_rows is not None and batch_rows < 1:
        raise InputError(f"batch_rows is {batch_rows}. Give 1 or more.")
    for batch in filter(len, _batches(path, Source(display_name(path), options), expected)):
        if batch_rows is None:
            yield batch
        else:
            yield from (batch.take(slice(at, at + batch_rows)) for at in range(0, len(batch), batch_rows))


def _batches(path: FilePath, source: Source, expected: Collection[str]) -> Iterator[Table]:
    if str(path) != "-" and Path(path).is_dir():
        yield from folder_batches(Path(path), source)
        return
    with open_bytes(path) as stream:
        if stream.peek(8).startswith((_PARQUET, ZIP, _OLD_EXCEL, _NPY)):
            yield from _binary_batches(seekable(stream), source, expected)
        else:
            blocks = text_blocks(stream, source.name, source.options.encoding, source.note)
            yield from _text_batches(blocks, source, expected)


def _binary_batches(stream: io.BufferedReader, source: Source, expected: Collection[str]) -> Iterator[Table]:
    start = stream.peek(8)
    if start.startswith(_PARQUET):
        from margrave.tables.files.parquet import parquet_batches

        return map(_with_na_as_value, parquet_batches(stream, source))
    members = [each.filename for each in zip_members(stream, source.name)] if start.startswith(ZIP) else []
    if "model.json" in members:
        raise InputError(f"{source.name} is a model, not a table. Check the order of the arguments.")
    if start.startswith(_NPY) or (members and all(member.endswith(".npy") for member in members)):
        return iter([read_arrays(stream, source)])
    if start.startswith(ZIP) and not {"[Content_Types].xml", "content.xml"} & set(members):
        raise InputError(
            f"{source.name} is a zip of {listed(members) or 'nothing'}. Unpack it, and name one."
        )
    from margrave.tables.files.workbooks import workbook_batches

    return workbook_batches(stream.read(), source, expected)


def _text_batches(blocks: Iterator[bytes], source: Source, expected: Collection[str]) -> Iterator[Table]:
    first = re.sub(rb"\A```\w*", b"", next(blocks, b""), count=1)  # A fence, if pasted from Markdown.
    first = first.rstrip().removesuffix(b"```") if first[-10:].rstrip().endswith(b"\n```") else first
    blocks = chain([first], blocks)
    if not source.options.separator:
        if _JSON.match(first):
            return map(_with_na_as_value, json_batches(blocks, source))
        if _ARFF.match(first):
            return map(_with_na_as_value, arff_batches(blocks, source))
        if _is_libsvm(first[:_SNIFFED_BYTES]):
            return _libsvm_batches(blocks, source)
    return delimited_batches(blocks, source, expected)


def _with_na_as_value(table: Table) -> Table:
    """A format that has a null of its own has no need of NA for one."""
    for name, cells in zip(table.names, table.frame.columns, strict=True):
        if not pa.types.is_primitive(cells.type) and (is_na := pc.equal(text_cells(cells), "NA")).true_count:
            table.quoted_na[name] = is_na.fill_null(False).to_numpy(zero_copy_only=False)
    return table


def _is_libsvm(head: bytes) -> bool:
    """Lines such as `1 10:30` are a table if all pairs are times, and some line's first is past 1:59."""
    lines = head[: head.rfind(b"\n")] if len(head) == _SNIFFED_BYTES and b"\n" in head else head
    starts_late = _LIBSVM.match(head) and re.search(rb"(?m)^[^:\n]* (\d\d|[2-9]):", lines)
    return b":" in _TIME_OF_DAY.sub(b"", lines) if starts_late else bool(_LIBSVM.match(head))


def _libsvm_batches(blocks: Iterator[bytes], source: Source) -> Iterator[Table]:
    from margrave.tables.files.libsvm import libsvm_batches

    def without_queries(block: bytes) -> bytes:
        block, count = _QUERY.subn(b"", block) if b"q" in block else (block, 0)
        if count:
            source.note("Each row's qid was left out: it groups the rows for ranking, and is not a feature.")
        return block

    source.has_header, source.target = False, "label"
    for features, labels, lines in libsvm_batches(map(without_queries, blocks), source.name):
        yield Table(pa.table({"label": labels}), source, lines, features, indexed=True)
