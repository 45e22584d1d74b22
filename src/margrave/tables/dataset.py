"""The one way from files to training data. A table in memory is one partition, and a stream is many.

Each step maps over the partitions and merges what they found, so no result depends on where they were cut.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from margrave.runtime.errors import InputError
from margrave.tables.columns import reading
from margrave.tables.columns.inference import infer_column, last_resort, tally_limit
from margrave.tables.columns.schema import KINDS, MATRIX, Column, Schema, Values, raise_together
from margrave.tables.columns.statistics import ColumnStats, Tally
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, Target, infer_target, read_target
from margrave.tables.evaluation.splits import deal
from margrave.tables.files.joining import join_batches
from margrave.tables.partitions import (
    Partition,
    Partitions,
    Put,
    Result,
    Stored,
    Workers,
    in_memory,
    merged,
    read_ahead,
)
from margrave.tables.table import Source, Table, counted, find_column, listed, match_names

PARTITION_BYTES = 16 << 20  # Enough to hide the interpreter's time for each column.
_NARROW_COLUMNS = 400  # For the same reason, a wider table has larger partitions.
_ROWS, _QUOTED_NA, _MATRIX, _ANSWERS, _RANKS = range(5)  # Keys in a partition that no column's name can be.

# Marks some rows, given their ranks in the order that `splits.deal` describes. None stands for all rows.
Selection: TypeAlias = Callable[[np.ndarray], np.ndarray] | None


class Examples(NamedTuple):
    values: Values
    target: Target


@dataclass
class Dataset:
    """A table whose columns are understood and parsed. Its rows stay in their partitions."""

    partitions: Partitions
    schema: Schema
    target: Target  # The task and the classes, without values.
    rows: int
    missing: dict[str, int]  # The number of gaps in each column that is used.
    skipped: Counter[str]  # The number of rows that were left out, by reason.
    notes: list[str]

    def reader(self, rows: Selection, names: Iterable[str] | None = None) -> Callable[[Partition], Examples]:
        """Return a function that fetches the chosen rows of a partition: of all used columns, or `names`."""
        wanted = [column.name for column in self.schema.used] if names is None else list(names)
        return partial(_examples, self.target, wanted, rows)

    def fold(
        self, function: Callable[[Examples], Result], rows: Selection, names: Iterable[str] | None = None
    ) -> Result:
        """Apply a function to the chosen rows of each partition that has any, and merge the results."""
        fetch = self.reader(rows, names)
        return self.partitions.fold(
            lambda each: function(own) if len((own := fetch(each)).target.values) else None
        )


def _examples(target: Target, names: list[str], rows: Selection, partition: Partition) -> Examples:
    kept = None if rows is None else np.flatnonzero(rows(partition.columns[_RANKS].get()))

    def fetch(key: Hashable) -> Any:
        return partition.columns[key].get() if kept is None else partition.columns[key].get()[kept]

    return Examples({name: fetch(name) for name in names}, replace(target, values=fetch(_ANSWERS)))


def read_dataset(
    workers: Workers,
    files: Sequence[Iterable[Table]],
    target: str | Target | None,
    task: str | None = None,
    kinds: Callable[[list[str]], Mapping[str, str]] = lambda names: {},
    seed: int = 0,
    name: str | None = None,
) -> Dataset:
    """Read each file once, decide what the table holds, and parse it.

    `target` names a column, or holds the answers of a table in memory. `task` and `kinds`, which is given
    the columns' names, override what the cells suggest. `seed` decides the splits.
    """
    wanted = target if isinstance(target, str) else None
    must_name = task != OUTLIERS and not isinstance(target, Target)
    loaded = workers.keep(partial(_load, wanted, must_name, len(files) == 1), list(enumerate(files)))
    survey = _Survey(Partitions(workers, loaded), name)
    try:
        target_name = survey.find_target(wanted) if wanted or must_name or task == OUTLIERS else None
        asked = _asked_kinds(kinds(survey.names), survey.names, survey.source.name, target_name)
        target_column, like = survey.read_answers(target_name, target if isinstance(target, Target) else task)
        schema = survey.infer_schema(target_column, asked, keeps_constants=task == OUTLIERS)
        return survey.parse(schema, like, seed)
    except InputError as error:  # How the file was read may be the cause.
        raise InputError(" ".join([str(error), *survey.sources[0].notes[:1]])) from error


def _load(
    wanted: str | None, must_name: bool, is_alone: bool, file: tuple[int, Iterable[Table]], put: Put
) -> Iterator[Partition]:
    for number, table in enumerate(_gathered(read_ahead(file[1]))):
        if table.matrix is not None and not is_alone:
            raise InputError(f"{table.source.name} is a LIBSVM file. Join such files into one.")
        if not number and (wanted or must_name):
            _target_in(table.names, table.source, wanted)  # A misspelt name is reported before a long read.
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
    columns: dict[Hashable, Any] = {name: put(table.cells(name)) for name in table.names}
    columns |= {
        _ROWS: put(table.rows),
        _QUOTED_NA: put(table.quoted_na),
        _MATRIX: in_memory((table.matrix, table.indexed)),
    }
    return Partition(place, len(table), table.source, columns)


def _whole(partition: Partition) -> Table:
    """The inverse of `_stored`."""
    stored = partition.columns
    frame = pa.table({name: column.get() for name, column in stored.items() if isinstance(name, str)})
    matrix, indexed = stored[_MATRIX].get()
    return Table(frame, partition.source, stored[_ROWS].get(), matrix, indexed, stored[_QUOTED_NA].get())


def _target_in(names: list[str], source: Source, wanted: str | None) -> str:
    if wanted is None and source.target is None:
        raise InputError(f"Say which column to predict, with --target. {source.name} has {listed(names)}.")
    return find_column(wanted or str(source.target), names, source.name)


def _asked_kinds(
    kinds: Mapping[str, str], names: list[str], table: str, target: str | None
) -> dict[str, str]:
    asked: dict[str, str] = {}
    for wanted, kind in kinds.items():
        if kind not in KINDS:
            raise InputError(f"A column's kind is one of {listed(KINDS)}, not {kind!r}.")
        if (name := find_column(wanted, names, table)) == target:
            raise InputError(f"{name!r} is the target. Say how to read it with --task, not --{kind}.")
        if asked.setdefault(name, kind) != kind:
            raise InputError(f"{name!r} cannot be both {asked[name]} and {kind}. Choose one.")
    return asked


class _Files(NamedTuple):
    """What a pass over the cells needs to know of each file. It travels to the workers."""

    spellings: list[dict[str, str]]  # From the first file's names to this file's.
    evidence: list[dict[Any, Counter[str]]]

    def cells(self, partition: Partition, names: Iterable[str]) -> Table:
        """Some columns of a partition under the first file's names, with a source of their own."""
        own, stored = self.spellings[partition.place[0]], partition.columns
        # A JSON field may be absent from a run of rows.
        frame = {
            name: stored[own[name]].get() if own.get(name) in stored else pa.nulls(partition.length)
            for name in names
        }
        source = replace(
            partition.source, evidence=dict(self.evidence[partition.place[0]]), skipped=Counter(), _notes={}
        )
        quoted = stored[_QUOTED_NA].get()
        quoted_na = {name: quoted[own[name]] for name in frame if own.get(name) in quoted}
        return Table(pa.table(frame), source, stored[_ROWS].get(), quoted_na=quoted_na)

    def observe(self, topic: str, names: list[str], partition: Partition) -> dict[int, Any]:
        table = self.cells(partition, names)
        table.source.evidence = {}
        reading.observe(table, topic, names)
        return {partition.place[0]: table.source.evidence}

    def measure(self, names: list[str], partition: Partition, put: Put) -> Partition:
        """Find each column's statistics, and keep the values of plain numbers so as to parse them once."""
        table, columns, stats = self.cells(partition, names), dict(partition.columns), {}
        for name in names:
            stats[name], values = ColumnStats.of(table, name)
            if values is not None:
                columns[name, "numbers"] = put(values)
        return replace(partition, columns=columns, facts=stats)

    def tally(self, limits: dict[str, float], partition: Partition) -> dict[str, Tally]:
        table = self.cells(partition, limits)
        return {name: Tally.of(table, name, limit) for name, limit in limits.items()}

    def answer(self, column: Column | None, like: Target, partition: Partition, put: Put) -> Partition:
        """Read the answers, and drop the rows that have none."""
        target, skipped = like if len(like.values) else replace(like, values=np.zeros(partition.length)), []
        if column is not None and like.task != OUTLIERS:
            table = self.cells(partition, [column.name])
            target = read_target(table, column.name, column, like)
            if not (known := target.is_known).all():
                skipped = [(partition.place[0], int((~known).sum()), table.row_number(int(known.argmin())))]
                partition, target = (
                    _stored(partition.place, _whole(partition).take(known), put),
                    target.take(known),
                )
        sizes = np.bincount(_strata(target), minlength=max(len(like.classes), 1))
        facts = {"sizes": {partition.place: sizes}, "skipped": skipped}
        return replace(partition, columns=partition.columns | {_ANSWERS: put(target.values)}, facts=facts)

    def parse(
        self, schema: Schema, like: Target, rank: Callable[..., np.ndarray], partition: Partition, put: Put
    ) -> Partition:
        stored, facts = partition.columns, dict[str, Any](missing={}, faults={})
        strata = _strata(replace(like, values=stored[_ANSWERS].get()))
        columns: dict[Hashable, Stored] = {
            _ANSWERS: stored[_ANSWERS],
            _RANKS: put(rank(partition.place, strata)),
        }
        for column in schema.used:
            name, kind = column.name, column.kind
            if kind == MATRIX:
                matrix, indexed = stored[_MATRIX].get()
                columns[name] = in_memory(matrix[:, schema.first_index :] if indexed else matrix)
            elif kind == "number" and (name, "numbers") in stored:
                columns[name], facts["missing"][name] = (
                    stored[name, "numbers"],
                    partition.facts[name].numbers.gaps,
                )
            else:
                try:
                    values = column.read(
                        self.cells(partition, [name]), name, f", or --category {name!r} for labels"
                    )
                    columns[name], facts["missing"][name] = put(values), column.count_missing(values)
                except reading.CellError as error:
                    facts["faults"][name] = error
        return replace(partition, columns=columns, facts=facts)


def _strata(target: Target) -> np.ndarray:
    return target.values if target.task == CLASSIFICATION else np.zeros(len(target.values), np.intp)


class _Survey:
    """Runs the passes over a table's cells, and keeps what they have found."""

    def __init__(self, partitions: Partitions, name: str | None) -> None:
        self.partitions = partitions
        found = partitions.fold(lambda each: [(each.place[0], each.source, list(each.columns))])
        if not found:
            raise InputError(
                f"{name or 'The table'} has no rows of data: it is empty, or holds only a header."
            )
        self.by_file = {file: source for file, source, _ in found}
        self.sources = list(self.by_file.values())
        headings: list[dict[str, None]] = [{} for _ in partitions.files]
        for file, _, keys in found:
            headings[file] |= {key: None for key in keys if isinstance(key, str)}
        self.names = list(headings[found[0][0]])
        self.source = replace(
            self.sources[0], name=name or self.sources[0].name, skipped=Counter(), _notes={}
        )
        self.files = _Files([match_names(self.names, list(own)) for own in headings], [{} for _ in headings])
        for file, source in self.by_file.items():
            shared = {*self.files.spellings[file], *self.files.spellings[file].values()}
            shared |= {*source.index_columns, *self.source.index_columns}
            if odd := [each for each in [*self.names, *headings[file]] if each not in shared]:
                raise InputError(
                    f"{self.sources[0].name} and {source.name} differ in {counted(len(odd), 'column')}: "
                    f"{listed(odd, 5)}. Give files with the same columns, each with its header."
                )
        self.headings = headings
        self._observe(reading.DECIMAL, self.names)

    def _observe(self, topic: str, names: list[str]) -> None:
        """Files may differ in their conventions. One that shows none follows the others."""
        by_file = self.partitions.fold(partial(self.files.observe, topic, names))
        for evidence in by_file.values():
            self.source.evidence = merged(self.source.evidence, evidence)
        overall = {key: shown for key, shown in self.source.evidence.items() if key[0] == topic}
        for file, evidence in by_file.items():
            self.files.evidence[file] |= overall | evidence

    def _measure(self, names: list[str]) -> dict[str, ColumnStats]:
        self.partitions = self.partitions.map(partial(self.files.measure, names))
        return self.partitions.facts()

    def _tally(self, limits: dict[str, float]) -> dict[str, Tally]:
        return self.partitions.fold(partial(self.files.tally, limits)) if limits else {}

    def find_target(self, wanted: str | None) -> str | None:
        if wanted is None and self.source.target is None:
            return None
        name = _target_in(self.names, self.source, wanted)
        for file, source in self.by_file.items():
            if _target_in(list(self.headings[file]), source, wanted) != self.files.spellings[file].get(name):
                raise InputError(
                    f"The files of {self.source.name} order their columns differently. Give --target a name."
                )
        return name

    def read_answers(self, name: str | None, given: Target | str | None) -> tuple[Column | None, Target]:
        """`given` is the answers themselves, or the task if it is known."""
        column = None if name is None else Column(name, "target")
        if isinstance(given, Target) or name is None or given == OUTLIERS:
            like = given if isinstance(given, Target) else Target(OUTLIERS)
        else:
            stats = self._measure([name])[name]
            column, like = infer_target(
                name, stats, lambda limit: self._tally({name: limit})[name], given, self.source
            )
        self.partitions = self.partitions.map(partial(self.files.answer, column, like))
        facts = self.partitions.facts()
        self.sizes, self.rows = facts["sizes"], int(sum(map(np.sum, facts["sizes"].values())))
        for file, count, first in facts["skipped"]:
            where = f" of {self.by_file[file].name}" * (len(self.sources) > 1)
            self.source.skip(count, f"with no {name!r}", f"the first being row {first}{where}")
        if self.rows < 2:
            raise InputError(
                f"{self.source.name} has {self.rows} sample to learn from. Give two or more rows."
            )
        return column, replace(like, values=np.empty(0))

    def infer_schema(self, target: Column | None, asked: dict[str, str], keeps_constants: bool) -> Schema:
        """A model of outliers `keeps_constants`, because a later change in one is an outlier."""
        columns = {
            name: Column(name, "ignore", "a stored index of the rows")
            for name in self.source.index_columns
            if name not in asked
        }
        columns |= {
            name: Column(name, "ignore", "as asked") for name, kind in asked.items() if kind == "ignore"
        }
        columns |= {} if target is None else {target.name: target}
        stats = self._measure([name for name in self.names if name not in columns])
        limits = {name: tally_limit(name, own, asked.get(name)) for name, own in stats.items()}
        tallies = self._tally({name: limit for name, limit in limits.items() if limit})
        for name, own in stats.items():
            columns[name] = infer_column(
                name, own, tallies.get(name), asked.get(name), self.source, keeps_constants
            )
        if ordered := [name for name, own in stats.items() if own.cells["ordered"]]:
            self._observe(reading.DATE_ORDER, ordered)
        for name in ordered:
            columns[name].date_order = (reading.date_order(self.source, name) or "") * (
                columns[name].kind == "date"
            )
        if any(
            each.kind == "number" and reading.shown_mark(self.source, name) == ","
            for name, each in columns.items()
        ):
            self.source.note("Numbers such as 1,5 are read with a decimal comma.")
        schema = Schema([columns[name] for name in self.names], self.source.has_header)
        if shapes := self.partitions.fold(_matrix_shape):
            return Schema([*schema.columns, Column(MATRIX, MATRIX)], schema.has_header, *shapes)
        if not schema.used:
            counter = last_resort(self.source.name, schema.columns)
            return replace(
                schema,
                columns=[
                    Column(counter, "number") if each.name == counter else each for each in schema.columns
                ],
            )
        return schema

    def parse(self, schema: Schema, like: Target, seed: int) -> Dataset:
        rank = partial(deal, self.sizes, like.task == CLASSIFICATION, seed)
        partitions = self.partitions.map(partial(self.files.parse, schema, like, rank))
        facts = partitions.facts()
        raise_together([facts["faults"][each.name] for each in schema.used if each.name in facts["faults"]])
        notes = [
            f"{each.name}: " * (len(self.sources) > 1) + note for each in self.sources for note in each.notes
        ]
        skipped = sum((each.skipped for each in self.sources), self.source.skipped)
        return Dataset(
            partitions, schema, like, self.rows, facts["missing"], skipped, notes + self.source.notes
        )


def _matrix_shape(partition: Partition) -> list[int]:
    """The first index and the width of a sparse file's features. A file with an index 0 starts there."""
    matrix, indexed = partition.columns[_MATRIX].get()
    if matrix is None:
        return []
    first_index = int(not (indexed and (matrix.indices == 0).any()))
    return [first_index, matrix.shape[1] - first_index * indexed]
