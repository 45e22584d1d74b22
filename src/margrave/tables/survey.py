"""Deciding what the columns of a partitioned table are, without holding it.

The rules are those for a table in memory. They see a stand-in for each column: a sample of its cells, or,
where its values are few enough to count, every one of them, repeated in proportion.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from margrave.tables.categories import tidy
from margrave.tables.columns import (
    MOST_CATEGORIES,
    ROW_NUMBER,
    TOO_VARIED,
    UNUSED,
    Column,
    is_counter_run,
    understand,
)
from margrave.tables.examples import Examples, asked_kinds, find_target, last_resort, require_rows
from margrave.tables.numbers import parse_numbers
from margrave.tables.partitions import Partition, Partitions, Workers, stacked_cells
from margrave.tables.table import Source, Table, counted, listed, match_names, stretch
from margrave.tables.targets import MOST_CLASSES, OUTLIERS, REGRESSION, Target, understand_target

SAMPLE_ROWS = 20_000
PARTITION_BYTES = 20 << 20  # Enough to hide the interpreter's time for each column.
ROWS = None  # In a partition, the key of its rows' numbers.
_SAMPLE_CELLS = 2_000_000  # A wide table's sample has fewer rows, down to a tenth.
_COPIES = 4  # A stand-in has up to this many of a rare value, so that it is seen to repeat.


class Origin(NamedTuple):
    """What a partition of cells knows of its file."""

    source: Source
    target: str | None
    unanswered: int  # Rows that were left out for having no target.


@dataclass
class Survey:
    """`layout` has no rows. Its names are the first file's, which `spellings` maps to each file's."""

    partitions: Partitions
    layout: Examples
    spellings: list[dict[str, str]]
    unanswered: int
    notes: list[str]


@dataclass
class _StandIn(Table):
    """Cells from several files. An error names the one that its cell came from."""

    files: Any = None
    sources: Sequence[Source] = field(default_factory=list)

    def place(self, name: str, position: int) -> str:
        return Table(self.frame, self.sources[self.files[position]], self.rows).place(name, position)


class _Tally(NamedTuple):
    """Each distinct cell, with its count and its first file and row. None once there are over `most`."""

    counts: pl.DataFrame | None
    most: float

    @classmethod
    def of(cls, counts: pl.DataFrame, most: float) -> "_Tally":
        counts = counts.group_by("cell").agg(pl.sum("count"), pl.first("file", "row"))
        return cls(counts if counts.height <= most else None, most)

    def merge(self, other: "_Tally") -> "_Tally":
        if self.counts is None or other.counts is None:
            return _Tally(None, self.most)
        both = self.counts, other.counts
        cells = stacked_cells([each["cell"] for each in both])
        return self.of(pl.concat([each.drop("cell") for each in both]).with_columns(cell=cells), self.most)


def cells_of(partition: Partition, spelling: Mapping[str, str]) -> Table:
    """Some columns of a partition. `spelling` maps the names that they are to have to the file's."""
    frame = pl.DataFrame(
        {
            name: partition.columns[own].get()
            if own in partition.columns
            else pl.repeat(None, partition.length, dtype=pl.String, eager=True)  # A field that JSON left out.
            for name, own in spelling.items()
        }
    )
    return Table(frame, partition.facts.source, partition.columns[ROWS].get())


def survey(
    workers: Workers,
    files: Sequence[Iterable[Table]],
    name: str,
    target: str | None,
    task: str | None,
    kinds: Callable[[list[str]], Mapping[str, str]],
) -> Survey:
    """Read each file once, and decide what the table `name` holds. `kinds` is given the columns' names."""
    partitions = Partitions(workers, workers.keep(partial(_read, target, task), list(enumerate(files))))
    found = partitions.fold(lambda each: [(each.place, each.length, list(each.columns)[1:], each.facts)])
    origins = list({place[0]: origin for place, *_, origin in found}.values())
    sources, target = [origin.source for origin in origins], origins[0].target
    headings: list[dict[str, None]] = [{} for _ in sources]
    for place, _, names, _ in found:
        headings[place[0]] |= dict.fromkeys(names)
    rows = sum(length for _, length, *_ in found)
    names = list(headings[0])
    spellings = [_spelling(names, list(own), sources[0], sources[at]) for at, own in enumerate(headings)]
    if any(spelt.get(str(target)) != each.target for spelt, each in zip(spellings, origins, strict=True)):
        raise ValueError(f"The files of {name} differ in the order of their columns. Give --target a name.")
    require_rows(name, rows)

    source = replace(sources[0], name=name, _notes={})
    share = max(min(SAMPLE_ROWS, _SAMPLE_CELLS / len(names)), SAMPLE_ROWS / 10) / rows
    sample = _sample(partitions, spellings, share, source, sources)
    asked = asked_kinds(sample, kinds(names), target)
    limits = {
        each: np.inf if asked.get(each) == "category" else MOST_CATEGORIES
        for each in (names if share < 1 else ())
        if (
            task not in (REGRESSION, OUTLIERS)
            if each == target
            else _needs_tally(sample, each, asked.get(each))
        )
    }
    tallies = partitions.fold(partial(_tally, spellings, limits)) if limits else {}

    def stand_in(name: str) -> Table:
        counts = tallies[name].counts if name in tallies else None
        return sample if counts is None else _in_proportion(counts, name, share, sample)

    def judge(name: str) -> Column:
        column = understand(stand_in(name), name, asked.get(name))[0]
        is_uncounted = column.kind == "category" and name in tallies and tallies[name].counts is None
        return Column(name, "ignore", TOO_VARIED) if is_uncounted else column

    columns = [Column(each, "target") if each == target else judge(each) for each in names]
    plain = [
        each.name for each in columns if each.kind == "number" and not each.unit and each.name not in asked
    ]
    for each in _row_numbers(partitions, spellings, plain, sample, rows) if share < 1 else ():
        columns[names.index(each)] = Column(each, "ignore", ROW_NUMBER)
    if all(each.kind in UNUSED for each in columns):
        counter = last_resort(name, columns)
        columns[names.index(counter)] = Column(counter, "number")
    values = {each.name: None for each in columns if each.kind not in UNUSED}
    answers = Target(OUTLIERS, np.empty(0))
    if task != OUTLIERS:
        answers = understand_target(stand_in(str(target)), str(target), task).take(np.empty(0, np.intp))
    notes = [
        f"{each.name}: " * (len(sources) > 1) + note for each in sources for note in each.notes
    ] + source.notes
    layout = Examples(columns, values, answers, source.has_header)
    return Survey(partitions, layout, spellings, sum(each[-1].unanswered for each in found), notes)


def _read(wanted: str | None, task: str | None, file: tuple[int, Any], put: Any) -> Iterator[Partition]:
    target = None
    for number, table in enumerate(_gathered(file[1])):
        if target is None:
            target = table.source.target if task == OUTLIERS and not wanted else find_target(table, wanted)
        length = len(table)
        if task != OUTLIERS and not (known := _has_value(table, str(target))).all():
            table = table.take(known)
        columns = {ROWS: put(table.rows)} | {cells.name: put(cells) for cells in table.frame}
        yield Partition(
            (file[0], number), len(table), columns, Origin(table.source, target, length - len(table))
        )


def _gathered(batches: Iterable[Table]) -> Iterator[Table]:
    """Join batches whose columns are of the same types, up to the size of a partition."""
    run: list[Table] = []

    def joined() -> Table:
        frame = pl.concat([each.frame for each in run], rechunk=False)
        table = Table(frame, run[0].source, np.concatenate([np.asarray(each.rows) for each in run]))
        run.clear()
        return table

    for batch in batches:
        if batch.matrix is not None:
            raise ValueError(
                f"{batch.source.name} is a LIBSVM file. Join such files into one, and give no --scheduler."
            )
        if run and batch.frame.schema != run[0].frame.schema:
            yield joined()
        run.append(batch)
        if sum(each.frame.estimated_size() for each in run) > PARTITION_BYTES * stretch(batch.frame.width):
            yield joined()
    if run:
        yield joined()


def _has_value(table: Table, name: str) -> np.ndarray:
    if (cells := table.cells(name)).dtype.is_numeric():
        return ~np.isnan(parse_numbers(table, name).values)
    distinct = cells.unique()
    gaps = distinct.filter(tidy(distinct, table.source.options.missing).is_null())
    return ~cells.is_in(gaps.implode(), nulls_equal=True).to_numpy()


def _spelling(names: list[str], own: list[str], first: Source, source: Source) -> dict[str, str]:
    found = match_names(names, own)
    if odd := [name for name in names if name not in found] + [
        name for name in own if name not in found.values()
    ]:
        raise ValueError(
            f"{first.name} and {source.name} differ in {counted(len(odd), 'column')}: {listed(odd, 5)}. "
            "Give files with the same columns, each with its header."
        )
    return {name: found[name] for name in names}


def _sample(
    partitions: Partitions,
    spellings: list[dict[str, str]],
    share: float,
    source: Source,
    sources: list[Source],
) -> _StandIn:
    """Some rows from everywhere in the table."""

    def draw(partition: Partition) -> list[Any]:
        file, drawn = partition.place[0], partition.drawn(share)
        table = cells_of(partition, spellings[file])
        numbers = np.asarray(table.rows)[drawn], np.full(len(drawn), file)
        return [(table.frame[drawn], np.array(numbers))]

    frames, numbers = zip(*partitions.fold(draw), strict=True)
    frame = pl.DataFrame([stacked_cells(pieces) for pieces in zip(*frames, strict=True)])
    rows, files = np.hstack(numbers)
    return _StandIn(frame, source, rows, files=files, sources=sources)


def _needs_tally(sample: Table, name: str, kind: str | None) -> bool:
    """Whether values that the sample missed could change what the column is, or add to its categories."""
    if kind is not None:
        return kind == "category"
    if sample.variety(name) <= MOST_CLASSES / 10:
        return True
    with suppress(ValueError):  # It is raised again when the column is decided.
        trial = Table(sample.frame, replace(sample.source, _notes={}))
        return understand(trial, name)[0].kind in ("category", "ignore")
    return False


def _tally(
    spellings: list[dict[str, str]], limits: dict[str, float], partition: Partition
) -> dict[str, _Tally]:
    file = partition.place[0]
    table = cells_of(partition, {name: spellings[file][name] for name in limits})
    each_row: dict[str, Any] = {"count": pl.lit(1, pl.Int64), "file": file, "row": pl.Series(table.rows)}
    return {
        name: _Tally.of(table.frame.get_column(name).to_frame("cell").with_columns(**each_row), most)
        for name, most in limits.items()
    }


def _in_proportion(counts: pl.DataFrame, name: str, share: float, sample: _StandIn) -> Table:
    counts = counts.sort("file", "row")
    totals = counts["count"].to_numpy()
    copies = np.maximum(np.ceil(totals * share).astype(int), np.minimum(totals, _COPIES))
    # Some rules look only at a column's first cells.
    counts = counts[np.random.default_rng(0).permutation(np.repeat(np.arange(len(copies)), copies))]
    frame = counts["cell"].to_frame(name)
    return replace(sample, frame=frame, rows=counts["row"].to_numpy(), files=counts["file"].to_numpy())


def _row_numbers(
    partitions: Partitions, spellings: list[dict[str, str]], names: list[str], sample: Table, rows: int
) -> list[str]:
    """Those of `names` that number the rows. A sample cannot show that few numbers are skipped."""

    def are_distinct_and_whole(values: np.ndarray) -> bool:
        return bool((np.floor(values) == values).all()) and len(np.unique(values)) == len(values)

    def ends(partition: Partition) -> dict[str, list[float]]:
        table = cells_of(partition, {name: spellings[partition.place[0]][name] for name in names})
        found = {name: parse_numbers(table, name).values for name in names if partition.length}
        return {
            name: [values.min(), values.max()] if are_distinct_and_whole(values) else [np.nan]
            for name, values in found.items()
        }

    names = [name for name in names if are_distinct_and_whole(parse_numbers(sample, name).values)]
    found = partitions.fold(ends) if names else {}
    return [name for name, own in found.items() if is_counter_run(np.min(own), np.max(own), rows)]
