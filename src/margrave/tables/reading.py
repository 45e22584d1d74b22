"""Any table file, told apart by its contents, as one table or as a stream of batches."""

import os
import re
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from margrave.tables import containers
from margrave.tables.delimited import delimited_batches
from margrave.tables.forks import require_polars
from margrave.tables.joining import join_batches
from margrave.tables.layout import without_footer
from margrave.tables.streams import NOT_TEXT, display_name, open_bytes, text_blocks
from margrave.tables.table import ReadOptions, Source, Table

BATCHES_AHEAD = 2  # With fewer, the reader waits whenever one batch is slow to use.
_MOST_CONTROLS = 50  # In 1000 bytes. A picture or an archive has about twice as many.
_COMMENTS = rb"(?>(\s*+(#|//).*+)*)\s*+"
# Rows with only a label may come before the first pair. A time of day has two digits after its colon.
_LIBSVM = re.compile(_COMMENTS + rb"([-+.\deE]++\s++)+(qid|\d+):[-+.\deE]+(\s|$)")


def read_table(
    path: str | os.PathLike[str], options: ReadOptions | None = None, expected: Collection[str] = ()
) -> Table:
    """Read CSV, TSV, Excel, Parquet, JSON Lines, LIBSVM or .npz, gzipped or not. "-" is standard input.

    `expected` are names that the header is likely to hold, which help to find it and its sheet.
    """
    return join_batches(read_batches(path, options, expected))


def read_batches(
    path: str | os.PathLike[str],
    options: ReadOptions | None = None,
    expected: Collection[str] = (),
    as_text: Collection[str] | None = (),
) -> Iterator[Table]:
    """Yield a file's rows in batches. The columns `as_text`, or all for None, keep their exact spelling."""
    require_polars()
    source = Source(display_name(path), options or ReadOptions())
    with open_bytes(path) as stream:
        held = None
        batches = _batches(stream, source, expected, as_text)
        # A thread that waits on a pipe could not be interrupted.
        if str(path) != "-" and Path(path).is_file():
            batches = _ahead(batches)
        with closing(batches):  # type: ignore[type-var]
            for batch in filter(len, batches):
                if held is not None:
                    yield held
                held = batch
        if held is None:
            raise ValueError(f"{source.name} has no rows of data: it is empty, or holds only a header.")
        yield without_footer(held) if source.is_grid else held


def _ahead(batches: Iterator[Table]) -> Iterator[Table]:
    """From the third on, read batches while earlier ones are in use."""
    yield from islice(batches, 1)
    batch = next(batches, None)
    if batch is None:
        return
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, batches, None) for _ in range(BATCHES_AHEAD))
        while batch is not None:
            yield batch
            batch = coming.popleft().result()
            coming.append(pool.submit(next, batches, None))
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(
    stream: Any, source: Source, expected: Collection[str], as_text: Collection[str] | None
) -> Iterator[Table]:
    if stream.peek(8).startswith(containers.MAGIC):
        return containers.container_batches(stream, source, expected)
    blocks = text_blocks(stream, source.name, source.options.encoding, source.note)
    first = re.sub(rb"\A```\w*", b"", next(blocks, b""), count=1)  # A fence, if pasted from Markdown.
    first = first.rstrip().removesuffix(b"```") if first[-10:].rstrip().endswith(b"\n```") else first
    if len(re.findall(rb"[\x00-\x08\x0e-\x1a]", first[:1000])) > _MOST_CONTROLS:
        raise ValueError(f"{source.name} {NOT_TEXT}")
    if not source.options.separator:
        if re.match(_COMMENTS + rb'(\[\s*)?\{\s*"', first):
            return containers.json_batches(chain([first], blocks), source)
        if _LIBSVM.match(first[:100_000]):
            return _libsvm_batches(chain([first], blocks), source)
    return delimited_batches(chain([first], blocks), source, expected, as_text)


def _libsvm_batches(blocks: Iterator[bytes], source: Source) -> Iterator[Table]:
    from margrave.tables.libsvm import libsvm_batches

    source.has_header, source.target = False, "label"
    for features, labels, lines in libsvm_batches(blocks, source.name):
        yield Table(pl.DataFrame({"label": labels}), source, lines, features, indexed=True)
