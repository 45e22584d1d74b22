"""A file's batches as one table."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from margrave.tables.numbers import parse_numbers
from margrave.tables.table import Table


def join_batches(batches: Iterator[Table]) -> Table:
    first, second = next(batches), next(batches, None)
    if second is None:
        return first
    # A batch of a CSV file is all text if any cell in it is odd, so two are asked which columns are numbers.
    both = chain(first.frame.schema.items(), second.frame.schema.items())
    parsed = [name for name, dtype in both if dtype == pl.Float64 and first.source.separator]
    numbers = {name: _NumberColumn(name) for name in parsed}
    frames, matrices = [], []
    rows: list[Any] = []
    for batch in chain([first, second], batches):
        for column in numbers.values():
            column.extend(batch)
        frames.append(pl.DataFrame([cells for cells in batch.frame if cells.name not in numbers]))
        rows.append(batch.rows)
        matrices.append(batch.matrix)
    frame, matrix = pl.concat(frames, how="diagonal_relaxed"), None
    if numbers:
        columns = {
            cells.name: cells for cells in chain(frame, (column.cells() for column in numbers.values()))
        }
        frame = pl.DataFrame([columns[name] for name in first.frame.columns])
    if first.matrix is not None:
        from margrave.tables.libsvm import stack_rows

        matrix = stack_rows(matrices)
    return Table(frame, first.source, np.concatenate(rows), matrix, first.indexed)


class _NumberColumn:
    """Grows in place, so that a large table is held once. From a cell that is no number on, it is text."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._values = bytearray()
        self._texts: list[pl.Series] = []

    def extend(self, batch: Table) -> None:
        values, strays, unit = parse_numbers(batch, self.name)
        if self._texts or len(strays) or unit:
            self._texts.append(batch.cells(self.name).cast(pl.String))
        else:
            self._values += values.data

    def cells(self) -> pl.Series:
        values = np.frombuffer(self._values)
        numbers = pl.Series(self.name, values, nan_to_null=bool(np.isnan(values).any()))
        return pl.concat([numbers.cast(pl.String), *self._texts]) if self._texts else numbers
