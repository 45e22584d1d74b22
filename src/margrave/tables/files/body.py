"""The rows below a grid's header, less those that are not data: blank rows, repeated headers and totals."""

import math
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
_TOTALS = "totals?|sum|summe|gesamt|totale|totaal|合計|合计|总计|итого"
_TOTAL = re.compile(rf"(grand )?({_TOTALS}|(?P<mean>average|mean))(?P<more> \w.*)? ?:?", re.IGNORECASE)
_SUBTOTAL = r"(?i)^\s*(sub-? ?total|zwischensumme|小计|小計) ?:?\s*$"
_SUMMARY = rf"(?i)^\s*(grand |sub-? ?)?({_TOTALS}|average|mean)( \pL+)? ?:?\s*$"


def data_rows(batches: Iterable[Table], header: Row) -> Iterator[Table]:
    """Yield a grid's rows of data. The last rows are held back, so that no cut changes what is a footer."""
    held = None
    for batch in _without_blanks_or_headers(batches, header):
        if held is not None and len(batch) < HEAD_ROWS + MOST_FOOTERS:
            batch = join_batches([held, batch])
        elif held is not None:
            yield _noting_totals(held)
        held = batch
    if held is not None:
        yield _noting_totals(_without_footer(held))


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
        if count := int((is_subtotal := _rows_that_open(batch, _SUBTOTAL)).sum()):
            batch.source.skip(count, "of subtotals", f"the first being row {rows[is_subtotal][0]}")
        is_data = ~(is_blank | is_header | is_subtotal)
        if is_data.any():
            yield batch if is_data.all() else batch.take(is_data)


def _rows_that_open(table: Table, pattern: str) -> np.ndarray:
    cells = text_cells(table.frame.column(0))
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _noting_totals(table: Table) -> Table:
    """Within a table, Total or Average may well be a value, so such a row stays."""
    if (is_total := _rows_that_open(table, _SUMMARY)).any():
        opening = quoted(text_cells(table.frame.column(0))[at := int(is_total.argmax())].as_py())
        message = f"Row {table.row_number(at)} starts with {opening}. Delete it if it sums up other rows."
        table.source.note(message, topic="totals")
    return table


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
    if (total := _TOTAL.fullmatch(opening)) and not (total["more"] or total["mean"]):
        sums = (_ends_in_sum(_texts(cells)) for cells in tail.columns)
        return opening if len(filled) < tail.num_columns or any(sums) else None
    # "Total sales" may be a name, as "Total Recall" is, so here every number must bear it out.
    amounts = [
        _texts(tail.column(column))
        for column, text in filled.items()
        if column != at and re.search(r"\d", text)
    ]
    if total and amounts and all(_ends_in_sum(texts, bool(total["mean"])) for texts in amounts):
        return opening
    is_sentence = len(opening.split()) > max(len(cell.split()) for cell in above)
    is_lone = at == 0 and len(filled) == 1 and tail.num_columns > 2
    is_word = not re.search(r"\d", opening) and any(words_over_figures([opening], [[cell] for cell in above]))
    return opening if is_lone and (is_sentence or is_word) else None


def _ends_in_sum(texts: Sequence[str], as_mean: bool = False) -> bool:
    """Whether, by either decimal mark, the last cell is about the others' sum or more, or their mean."""
    for mark in ".,":
        digits = [re.sub(rf"[^-\d{mark}]", "", text).replace(mark, ".") for text in texts]
        with suppress(ValueError):
            last, others = float(digits[-1]), [float(each) for each in digits[:-1] if each.strip("-.")]
            if (
                math.isclose(last * len(others), sum(others), rel_tol=0.02)
                if as_mean
                else last >= 0.9 * sum(others) > 0
            ):
                return True
    return False
