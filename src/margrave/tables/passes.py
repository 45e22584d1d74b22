"""The work that `survey` has done on each partition, wherever that partition is kept."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from margrave.tables.cells.categories import distinct_cells, spell, value_key
from margrave.tables.cells.text import MISSING
from margrave.tables.columns import reading
from margrave.tables.columns.schema import MATRIX, Column, Schema
from margrave.tables.columns.statistics import ColumnStats, Tally
from margrave.tables.columns.target import OUTLIERS, Target, read_target
from margrave.tables.dataset import ANSWERS, GROUP, WEIGHTS, strata_of
from margrave.tables.evaluation.copies import text_keys
from margrave.tables.evaluation.splits import draws
from margrave.tables.files.joining import join_batches
from margrave.tables.partitions import Partition, Put, Stored, in_memory, read_ahead
from margrave.tables.table import Table

PARTITION_BYTES = 16 << 20  # Enough to hide the interpreter's time for each column.
_NARROW_COLUMNS = 400  # For the same reason, a wider table has larger partitions.
_ROWS, _MATRIX = ("rows",), ("matrix",)  # Keys in a partition, which no column's name can equal.


def load(
    check: Callable[[Table], object], file: tuple[int, Iterable[Table]], put: Put
) -> Iterator[Partition]:
    """Store a numbered file's cells. `check` sees the first rows, and may refuse them before a long read."""
    for number, table in enumerate(_gathered(read_ahead(file[1]))):
        if not number:
            check(table)
        yield _stored((file[0], number), table, put)


def _gathered(batches: Iterable[Table]) -> Iterator[Table]:
    """Join batches up to the size of a partition. A sparse file is joined whole."""
    run, size = [], 0
    for batch in batches:
        run.append(batch)
        size += batch.frame.get_total_buffer_size()
        widening = min(1 + batch.frame.num_columns // _NARROW_COLUMNS, 8)
        if batch.matrix is None and size >= widening * PARTITION_BYTES:
            table, run, size = join_batches(run), [], 0
            yield table
    if run:
        yield join_batches(run)


def _stored(place: tuple[int, int], table: Table, put: Put) -> Partition:
    columns: dict[Hashable, Stored] = {name: put(table.cells(name)) for name in table.names}
    columns[_ROWS], columns[_MATRIX] = (
        put((table.rows, table.quoted_na)),
        in_memory((table.matrix, table.indexed)),
    )
    return Partition(place, len(table), table.source, columns)


def names_in(partition: Partition) -> list[str]:
    return [key for key in partition.columns if isinstance(key, str)]


def _without_rows(partition: Partition, kept: np.ndarray, put: Put) -> Partition:
    frame = pa.table({name: partition.columns[name].get() for name in names_in(partition)})
    (rows, quoted_na), (matrix, indexed) = partition.columns[_ROWS].get(), partition.columns[_MATRIX].get()
    return _stored(
        partition.place, Table(frame, partition.source, rows, matrix, indexed, quoted_na).take(kept), put
    )


def matrix_shape(partition: Partition) -> list[int]:
    """The first index and the width of a sparse file's features. A file with an index 0 starts there."""
    matrix, indexed = partition.columns[_MATRIX].get()
    if matrix is None:
        return []
    first_index = int(not (indexed and (matrix.indices == 0).any()))
    return [first_index, matrix.shape[1] - first_index * indexed]


def _group_keys(table: Table, name: str, positions: np.ndarray) -> np.ndarray:
    """Equal for the rows of one group. A row with an empty cell is a group by itself."""
    distinct, index = distinct_cells(table.cells(name))
    spellings, gaps = spell(distinct), {None, *MISSING, *table.source.options.missing} - {"NA"}
    is_gap = np.array([each in gaps for each in spellings])
    keys = text_keys(value_key(each or "") for each in spellings)
    return np.where(is_gap[index], positions.astype(np.uint64), keys[index])


@dataclass
class Parsing:
    """What the last pass must know of the whole table."""

    schema: Schema
    task: str
    classes: int
    starts: dict[tuple[int, int], int]  # By a partition's place, the position of its first row.
    roles: dict[Hashable, Column]  # The columns that group, order or weigh the rows, by their values' key.
    sampled_share: float
    seed: int


@dataclass
class Passes:
    """The passes over the cells, with what they must know of each file."""

    names: list[dict[str, str]]  # From the first file's names to this file's.
    evidence: list[dict[Any, Counter[str]]]  # Of its decimal mark and its date order.

    def _cells(self, partition: Partition, names: Iterable[str]) -> Table:
        """Some columns under the first file's names. A JSON field that these rows lack is empty."""
        own, stored = self.names[partition.place[0]], partition.columns
        gaps, (rows, quoted_na) = pa.nulls(partition.length), stored[_ROWS].get()
        frame = {name: stored[own[name]].get() if own.get(name) in stored else gaps for name in names}
        source = replace(partition.source, evidence=dict(self.evidence[partition.place[0]]))
        quoted_na = {name: quoted_na[own[name]] for name in frame if own.get(name) in quoted_na}
        return Table(pa.table(frame), source, rows, quoted_na=quoted_na)

    def observe(self, topic: str, names: list[str], partition: Partition) -> dict[int, Any]:
        table = self._cells(partition, names)
        table.source.evidence = {}
        reading.observe(table, topic, names)
        return {partition.place[0]: table.source.evidence}

    def measure(self, names: list[str], partition: Partition, put: Put) -> Partition:
        """Find each column's statistics, and keep the values of plain numbers so as to parse them once."""
        table, columns, stats = self._cells(partition, names), dict(partition.columns), {}
        for name in names:
            stats[name], values = ColumnStats.of(table, name)
            if values is not None:
                columns[name, "numbers"] = put(values)
        return replace(partition, columns=columns, facts=stats)

    def tally(self, limits: dict[str, float], partition: Partition) -> dict[str, Tally]:
        table = self._cells(partition, limits)
        return {name: Tally.of(table, name, limit) for name, limit in limits.items()}

    def answer(self, column: Column | None, target: Target, partition: Partition, put: Put) -> Partition:
        """Read the answers, unless `target` has them already, and drop the rows that have none."""
        skipped = []
        if target.task == OUTLIERS:
            target = replace(target, values=np.zeros(partition.length))
        elif column is not None:
            table = self._cells(partition, [column.name])
            target = read_target(table, column.name, column, target)
            if not (known := target.is_known).all():
                skipped = [(partition.place[0], int((~known).sum()), table.row_number(int(known.argmin())))]
                partition, target = _without_rows(partition, known, put), target.take(known)
        facts = {"sizes": {partition.place: partition.length}, "skipped": skipped}
        return replace(partition, columns=partition.columns | {ANSWERS: put(target.values)}, facts=facts)

    def parse(self, plan: Parsing, partition: Partition, put: Put) -> Partition:
        """Replace the cells by their values. Also draw a sample, and add up each class's weight."""
        partition, schema = replace(partition, start=plan.starts[partition.place]), plan.schema
        stored, missing, faults = partition.columns, {}, {}
        columns: dict[Hashable, Stored] = {ANSWERS: stored[ANSWERS]}
        for column in schema.used:
            name = column.name
            if column.kind == MATRIX:
                matrix, indexed = stored[_MATRIX].get()
                columns[name] = in_memory(matrix[:, schema.first_index :] if indexed else matrix)
            elif column.kind == "number" and (name, "numbers") in stored:
                columns[name], missing[name] = stored[name, "numbers"], partition.facts[name].numbers.gaps
            else:
                remedy = f", or --category {name!r} for labels"
                try:
                    values = column.read(self._cells(partition, [name]), name, remedy)
                    columns[name], missing[name] = put(values), column.count_missing(values)
                except reading.CellError as error:
                    faults[name] = error
        if faults:
            return replace(partition, facts={"faults": faults})
        columns |= {key: put(self._role(key, column, partition)) for key, column in plan.roles.items()}
        weights = columns[WEIGHTS].get() if WEIGHTS in columns else None
        totals = np.bincount(strata_of(plan.task, stored[ANSWERS].get()), weights, plan.classes)
        drawn = np.flatnonzero(draws(partition, plan.seed) <= plan.sampled_share)
        sample = {column.name: columns[column.name].get()[drawn] for column in schema.used}
        return replace(
            partition, columns=columns, facts={"missing": missing, "totals": totals, "sample": [sample]}
        )

    def _role(self, key: Hashable, column: Column, partition: Partition) -> np.ndarray:
        table = self._cells(partition, [name := column.name])
        if key == (name, GROUP):
            return _group_keys(table, name, partition.positions)
        values = column.read(table, name, ", or name another column")
        if key == WEIGHTS:
            reading.require_weights(table, name, values)
        return values
