"""The rows below a grid's header, less those that are not data: blank rows, repeated headers and totals."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.tables.files.header import HEAD_ROWS, Row, words_over_figures
from margrave.tables.files.joining import join_batches
from margrave.tables.table import Table, quoted, text_cells

MOST_FOOTERS = 50
_TOTAL = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|totale|totaal|合計|合计|总计|итого) ?:?", re.IGNORECASE
)


def data_rows(batches: Iterable[Table], header: Row) -> Iterator[Table]:
    """Yield a grid's rows of data. The last rows are held back, so that no cut changes what is a footer."""
    held = None
    for batch in _without_blanks_or_headers(batches, header):
        if held is not None and len(batch) < HEAD_ROWS + MOST_FOOTERS:
            batch = join_batches([held, batch])
        elif held is not None:
            yield held
        held = batch
    if held is not None:
        yield _without_footer(held)


def _without_blanks_or_headers(batches: Iterable[Table], header: Row) -> Iterator[Table]:
    blanks = np.empty(0, np.intp)  # Those with no row below them yet, which may be only the file's end.
    for batch in batches:
        rows = np.asarray(batch.rows)
        is_blank = _rows_that_read(batch, [""] * batch.frame.num_columns)
        is_header = _rows_that_read(batch, header) if any(header) else np.zeros_like(is_blank)
        blanks = np.append(blanks, rows[is_blank])
        if count := int((blanks < rows[~is_blank].max(initial=0)).sum()):
            batch.source.skip(count, "with nothing in any cell", f"the first being row {blanks[0]}")
            blanks = blanks[count:]
        if count := int(is_header.sum()):
            batch.source.skip(count, "repeating the header", f"the first being row {rows[is_header][0]}")
        is_data = ~(is_blank | is_header)
        if is_data.any():
            yield batch if is_data.all() else batch.take(is_data)


def _rows_that_read(table: Table, texts: Row) -> np.ndarray:
    """Mark the rows whose cells are these texts. Each column is asked only about the rows still in doubt."""
    positions = np.arange(len(table))
    for at, text in enumerate(texts):
        column = table.frame.column(at)
        cells = text_cells(column if len(positions) == len(table) else column.take(positions))
        cells = pc.utf8_trim(cells.fill_null(""), " \t\r\n\xa0\ufeff\x1a")
        if not len(positions := positions[pc.equal(cells, text).to_numpy(zero_copy_only=False)]):
            break
    marked = np.zeros(len(table), bool)
    marked[positions] = True
    return marked


def _without_footer(table: Table) -> Table:
    """Drop closing rows of totals, and lone remarks below a table of several columns."""
    end, footers = len(table), list[str]()
    while end > 2 and len(footers) < MOST_FOOTERS:
        tail = table.frame[max(end - HEAD_ROWS, 0) : end]
        if (opening := _footer_opening(tail)) is None:
            break
        end -= 1
        footers.insert(0, f"row {table.row_number(end)} ({quoted(opening)})")
    if not footers:
        return table
    table.source.skip(len(footers), "below the table", f"namely {', '.join(footers)}")
    return table.take(slice(end))


def _texts(column: pa.ChunkedArray) -> list[str]:
    return [(cell or "").strip() for cell in text_cells(column).to_pylist()]


def _footer_opening(tail: pa.Table) -> str | None:
    """The first cell of the last row, if that row is no data."""
    filled = {at: text for at, column in enumerate(tail[-1:].columns) if (text := _texts(column)[0])}
    at, opening = next(iter(filled.items()), (0, ""))
    above = _texts(tail.column(at))[:-1]
    if opening in above:
        return None
    if _TOTAL.fullmatch(opening):
        is_total = len(filled) < tail.num_columns or any(
            _ends_in_sum(_texts(cells)) for cells in tail.columns
        )
        return opening if is_total else None
    is_sentence = len(opening.split()) > max(len(cell.split()) for cell in above)
    is_lone = at == 0 and len(filled) == 1 and tail.num_columns > 2
    is_word = not re.search(r"\d", opening) and any(words_over_figures([opening], [[cell] for cell in above]))
    return opening if is_lone and (is_sentence or is_word) else None


def _ends_in_sum(texts: Sequence[str]) -> bool:
    """Whether, by either decimal mark, the last cell is about the sum of the others, or more."""
    for mark in ".,":
        digits = [re.sub(rf"[^-\d{mark}]", "", text).replace(mark, ".") for text in texts]
        with suppress(ValueError):
            if float(digits[-1]) >= 0.99 * sum(float(each) for each in digits[:-1] if each.strip("-.")) > 0:
                return True
    return False
