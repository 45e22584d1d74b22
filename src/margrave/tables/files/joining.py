"""Batches as one table, where a column's type may differ from batch to batch."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from margrave.tables.files.values import EXACT_WHOLE
from margrave.tables.table import MIXED, Table, match_names, plain_cells


def join_batches(batches: Iterable[Table]) -> Table:
    """Put one or more batches under one another. The result has the first one's `source`."""
    parts = list(batches)
    if len(parts) == 1:
        return parts[0]
    whole = replace(parts[0], frame=join_frames([part.frame for part in parts]))
    if whole.rows is not None:
        whole.rows = np.concatenate([np.asarray(part.rows) for part in parts])
    if whole.matrix is not None:
        from margrave.tables.files.libsvm import stack_rows

        whole.matrix = stack_rows([part.matrix for part in parts])
    whole.quoted_na = {
        name: np.concatenate([part.quoted_na.get(name, np.zeros(len(part), bool)) for part in parts])
        for name in {name for part in parts for name in part.quoted_na}
    }
    return whole


def with_columns(batches: Iterable[Table], names: Collection[str]) -> Iterator[Table]:
    """Hold batches back, and then join them, for as long as a later one may bring a column that they lack."""
    held: list[Table] = []
    for batch in batches:
        held.append(batch)
        if not batch.source.may_widen or len(match_names(names, batch.names)) == len(names):
            yield join_batches(held)
            held = []
    if held:
        yield join_batches(held)


def join_frames(frames: Sequence[pa.Table]) -> pa.Table:
    """Put frames under one another. A column that one of them lacks is empty there."""
    if all(frame.schema.equals(frames[0].schema) for frame in frames):
        return pa.concat_tables(frames)
    parts = [(dict(zip(frame.column_names, frame.columns, strict=True)), len(frame)) for frame in frames]
    names = dict.fromkeys(name for columns, _ in parts for name in columns)
    return pa.table(
        {name: join_columns([columns.get(name, pa.nulls(rows)) for columns, rows in parts]) for name in names}
    )


def join_columns(pieces: Sequence[pa.Array | pa.ChunkedArray]) -> pa.ChunkedArray:
    """Runs of one column, in the type that they share, or else as `MIXED`."""
    if len({piece.type for piece in pieces} - {pa.null()}) > 1:
        pieces = [as_mixed(piece) for piece in pieces]
        used = [field.name for field in MIXED if any(pc.count(p.field(field.name)).as_py() for p in pieces)]
        if len(used) == 1:
            pieces = [piece.field(used[0]) for piece in pieces]
    kind = next((piece.type for piece in pieces if piece.type != pa.null()), pa.null())
    runs = [as_mixed(piece) if kind == MIXED else piece.cast(kind) for piece in pieces]
    return pa.concat_tables([pa.table([run], ["cells"]) for run in runs]).column(0)


def as_mixed(column: pa.Array | pa.ChunkedArray) -> pa.StructArray:
    """The same cells as `MIXED`. Truth values, and whole numbers too long for a float, become text."""
    cells = plain_cells(column)
    if cells.type == MIXED:
        return cells
    fields = {field.name: pa.nulls(len(cells), field.type) for field in MIXED}
    if cells.type == pa.int64():
        is_long = pc.or_(pc.greater(cells, EXACT_WHOLE), pc.less(cells, -EXACT_WHOLE))
        fields["number"] = pc.if_else(is_long, None, cells).cast(pa.float64())
        fields["text"] = pc.if_else(is_long, cells, None).cast(pa.string())
    else:
        name = next((field.name for field in MIXED if field.type == cells.type), "text")
        fields[name] = cells.cast(fields[name].type)
    return pa.StructArray.from_arrays(list(fields.values()), fields=list(MIXED))
