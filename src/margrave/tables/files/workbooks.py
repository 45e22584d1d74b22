"""Excel and OpenDocument workbooks, whose cells are typed one by one."""

import io
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import python_calamine as calamine

from margrave.runtime.errors import InputError
from margrave.tables.files.body import data_rows
from margrave.tables.files.header import HEAD_ROWS, LONGEST_PREAMBLE, find_layout
from margrave.tables.files.limits import FREE_CELLS
from margrave.tables.files.streams import DAMAGE, ZIP, damaged
from margrave.tables.files.values import EXACT_WHOLE, column_of
from margrave.tables.table import Source, Table, listed, match_names, name_key, suggest, text_cells

_REMEDY = "Press Ctrl+End in each sheet to find it, and delete its row and column."


def workbook_batches(contents: bytes, source: Source, expected: Collection[str]) -> Iterator[Table]:
    try:
        if contents.startswith(ZIP):
            _require_no_stray_cell(zipfile.ZipFile(io.BytesIO(contents)), source.name)
        sheet = _choose_sheet(calamine.CalamineWorkbook.from_filelike(io.BytesIO(contents)), source, expected)
        grid = sheet.to_python(empty_as_none=True)
    except (calamine.CalamineError, *DAMAGE) as error:
        if "limit exceeded" in str(error):
            raise InputError(f"{source.name} has a stray cell far from its table. {_REMEDY}") from error
        raise damaged(source.name, error) from error
    above, before = sheet.start or (0, 0)  # The empty rows and columns that the grid leaves out.
    grid[:0] = [[None] * sheet.width] * above
    merges = []
    with suppress(calamine.MergedCellsNotSupported, calamine.MergedCellsNotLoaded):
        merges = [
            (top, left - before, bottom, right - before)
            for (top, left), (bottom, right) in sheet.merged_cell_ranges
            if above <= top < len(grid) and 0 <= left - before < sheet.width
        ]
    # A merged cell fills its range, but not across a title, which would then look like a header.
    for top, left, bottom, _ in merges:
        for row in grid[top + 1 : bottom + 1]:
            row[left] = grid[top][left]
    used = [at for at, cells in enumerate(zip(*grid, strict=True)) if any(map(_is_filled, cells))]
    head = [
        text_cells(_column([row[at] for row in grid[: above + HEAD_ROWS]])).fill_null("").to_pylist()
        for at in used
    ]
    # Under a heading that spans columns, a header has two rows. A name that spans both belongs to the lower.
    first = next((at for at, row in enumerate(grid) if sum(map(_is_filled, row)) > 1), 0)
    if any(top == first and left < right for top, left, _, right in merges):
        for top, left, bottom, _ in merges:
            if top == first and left in used:
                head[used.index(left)][top:bottom] = [""] * len(head[0][top:bottom])
    names, start, header = find_layout(list(zip(*head, strict=True)), source, expected, len(used))
    for top, left, bottom, right in merges:
        for row in grid[max(top, start) : bottom + 1]:
            if sum(map(_is_filled, row)) > 1:  # A lone cell is a remark.
                row[left : right + 1] = [row[left]] * len(row[left : right + 1])
    if names and (columns := list(zip(*grid[start:], strict=True))):
        frame = pa.table([_column(columns[at]) for at in used], names)
        yield from data_rows([Table(frame, source, np.arange(start + 1, len(grid) + 1))], header)


def _require_no_stray_cell(archive: zipfile.ZipFile, name: str) -> None:
    """A sheet is loaded as the rectangle around its cells, so one far away could take gigabytes."""

    def extent(references: list[tuple[bytes, bytes]]) -> int:
        widths = (sum((byte - 64) * 26**at for at, byte in enumerate(name[::-1])) for name, _ in references)
        return max(widths, default=0) * max((int(row) for _, row in references), default=0)

    for member in archive.infolist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member.filename):
            with archive.open(member) as xml:
                stated = re.findall(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', xml.read(4096))
            most = max(FREE_CELLS, member.file_size)
            # The stated range includes cells that are only formatted, which are not loaded.
            filled = rb'c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>(?!</)'
            if extent(stated) > most and extent(re.findall(filled, archive.read(member))) > most:
                raise InputError(f"{name} has a stray cell far from its table. {_REMEDY}")


def _load(book: calamine.CalamineWorkbook, name: str) -> calamine.CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # It is an OpenDocument file.
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _is_filled(cell: object) -> bool:
    return cell is not None and not (isinstance(cell, str) and not cell.strip())


def _column(cells: Sequence[object]) -> pa.Array:
    """An error, such as #DIV/0!, comes as empty text. A workbook has only floats, but shows 7 and not 7.0."""
    column = column_of([None if cell == "" else cell for cell in cells] if "" in cells else cells)
    if column.type == pa.float64():
        numbers = column.drop_null().to_numpy()
        if (np.abs(numbers) <= EXACT_WHOLE).all() and (numbers == np.floor(numbers)).all():
            return column.cast(pa.int64())
    return column


def _choose_sheet(
    book: calamine.CalamineWorkbook, source: Source, expected: Collection[str]
) -> calamine.CalamineSheet:
    """The one named; or else the first of the visible, sizeable sheets with the most expected columns."""
    names, wanted = book.sheet_names, source.options.sheet
    if wanted is not None:
        if wanted not in (found := match_names([wanted], names)):
            raise InputError(
                f"{source.name} has no sheet {wanted!r}. {suggest(wanted, names, 'Its sheets are')}"
            )
        return _load(book, found[wanted])
    keys, best = set(map(name_key, expected)), None
    for about in book.sheets_metadata:
        if about.typ == calamine.SheetTypeEnum.WorkSheet:
            sheet = _load(book, about.name)
            cells = {name_key(str(cell)) for row in sheet.to_python(nrows=LONGEST_PREAMBLE) for cell in row}
            is_visible = about.visible == calamine.SheetVisibleEnum.Visible
            merit = is_visible, len(cells & keys), sheet.width > 1, min(sheet.height, 10)
            if best is None or merit > best[0]:
                best = merit, sheet
            if merit == (True, len(keys), True, 10):
                break
    if best is None:
        raise damaged(source.name, "it has no sheet of cells")
    if len(names) > 1:
        source.note(
            f"Read the sheet {best[1].name!r}. The workbook has {listed(names)}: --sheet picks another."
        )
    return best[1]
