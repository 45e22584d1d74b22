"""The one way from files to training data. A table in memory is one partition, and a stream is many.

Each step maps one of `passes` over the partitions and merges what they found. So no result depends on where
the table was cut, nor on whether threads or a cluster did the mapping.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from margrave.runtime.errors import InputError
from margrave.tables.columns import reading
from margrave.tables.columns.inference import infer_column, last_resort, tally_limit
from margrave.tables.columns.schema import KINDS, MATRIX, Column, Schema, raise_together
from margrave.tables.columns.statistics import ColumnStats, Tally
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, Target, infer_target
from margrave.tables.dataset import Dataset
from margrave.tables.evaluation.splits import deal
from margrave.tables.partitions import Partitions, Workers, merged
from margrave.tables.passes import Passes, load, matrix_shape, names_in
from margrave.tables.table import Source, Table, counted, find_column, listed, match_names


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
    is_alone = len(files) == 1

    def find_target(names: list[str], source: Source) -> str | None:
        wanted = None if isinstance(target, Target) else target or source.target
        if wanted is None and task != OUTLIERS and not isinstance(target, Target):
            raise InputError(
                f"Say which column to predict, with --target. {source.name} has {listed(names)}."
            )
        return None if wanted is None else find_column(wanted, names, source.name)

    def check(table: Table) -> None:
        if table.matrix is not None and not is_alone:
            raise InputError(f"{table.source.name} is a LIBSVM file. Join such files into one.")
        find_target(table.names, table.source)

    survey = _Survey(
        Partitions(workers, workers.keep(partial(load, check), list(enumerate(files)))), name, find_target
    )
    try:
        asked = survey.match_kinds(kinds(survey.names))
        survey.observe(reading.DECIMAL, survey.names)
        column, like = survey.read_answers(target if isinstance(target, Target) else task)
        return survey.parse(survey.infer_schema(column, asked, task == OUTLIERS), like, seed)
    except InputError as error:  # How the file was read may be the cause.
        raise InputError(" ".join([str(error), *survey.first.notes[:1]])) from error


class _Survey:
    """Runs the passes, and keeps what they have found. `source` stands for all the files together."""

    def __init__(
        self, partitions: Partitions, name: str | None, find_target: Callable[[list[str], Source], str | None]
    ) -> None:
        self.partitions = partitions
        found = partitions.fold(lambda each: [(each.place[0], each.source, names_in(each))])
        if not found:
            raise InputError(f"{name} has no rows of data: it is empty, or holds only a header.")
        self.sources = {file: source for file, source, _ in found}
        headings: list[list[str]] = [[] for _ in partitions.files]
        for file, _, names in found:
            headings[file] = list(dict.fromkeys(headings[file] + names))
        self.first, self.names = found[0][1], headings[found[0][0]]
        self.source = replace(self.first, name=name or self.first.name, skipped=Counter(), _notes={})
        self.target = find_target(self.names, self.first)
        self.passes = Passes([match_names(self.names, own) for own in headings], [{} for _ in headings])
        for file, source in self.sources.items():
            matches, both = self.passes.names[file], f"{self.first.name} and {source.name}"
            shared = {*matches, *matches.values(), *source.index_columns, *self.first.index_columns}
            if odd := [each for each in self.names + headings[file] if each not in shared]:
                raise InputError(
                    f"{both} differ in {counted(len(odd), 'column')}: {listed(odd, 5)}. "
                    "Give files with the same columns, each with its header."
                )
            if self.target is not None and find_target(headings[file], source) != matches.get(self.target):
                raise InputError(f"{both} order their columns differently. Give --target a name.")

    def match_kinds(self, kinds: Mapping[str, str]) -> dict[str, str]:
        asked: dict[str, str] = {}
        for wanted, kind in kinds.items():
            if kind not in KINDS:
                raise InputError(f"A column's kind is one of {listed(KINDS)}, not {kind!r}.")
            if (name := find_column(wanted, self.names, self.source.name)) == self.target:
                raise InputError(f"{name!r} is the target. Say how to read it with --task, not --{kind}.")
            if asked.setdefault(name, kind) != kind:
                raise InputError(f"{name!r} cannot be both {asked[name]} and {kind}. Choose one.")
        return asked

    def observe(self, topic: str, names: list[str]) -> None:
        """Files may differ in their conventions. One that shows none follows the others."""
        by_file = self.partitions.fold(partial(self.passes.observe, topic, names))
        for evidence in by_file.values():
            self.source.evidence = merged(self.source.evidence, evidence)
        overall = {key: shown for key, shown in self.source.evidence.items() if key[0] == topic}
        for file, evidence in by_file.items():
            self.passes.evidence[file] |= overall | evidence

    def _measure(self, names: list[str]) -> dict[str, ColumnStats]:
        self.partitions = self.partitions.map(partial(self.passes.measure, names))
        return self.partitions.facts()

    def _tally(self, limits: dict[str, float]) -> dict[str, Tally]:
        return self.partitions.fold(partial(self.passes.tally, limits)) if limits else {}

    def read_answers(self, given: Target | str | None) -> tuple[Column | None, Target]:
        """Find the task and the classes. `given` is the answers themselves, or the task if it is known."""
        column = None if (name := self.target) is None else Column(name, "target")
        if isinstance(given, Target) or name is None or given == OUTLIERS:
            like = given if isinstance(given, Target) else Target(OUTLIERS)
        else:
            stats = self._measure([name])[name]
            column, like = infer_target(
                name, stats, lambda limit: self._tally({name: limit})[name], given, self.source
            )
        self.partitions = self.partitions.map(partial(self.passes.answer, column, like))
        facts = self.partitions.facts()
        self.sizes, self.rows = facts["sizes"], int(sum(map(np.sum, facts["sizes"].values())))
        for file, count, first in facts["skipped"]:
            where = f" of {self.sources[file].name}" if len(self.sources) > 1 else ""
            self.source.skip(count, f"with no {name!r}", f"the first being row {first}{where}")
        if self.rows < 2:
            raise InputError(f"{self.source.name} has {self.rows} sample to learn from. Give two or more.")
        return column, replace(like, values=np.empty(0))

    def infer_schema(self, target: Column | None, asked: dict[str, str], for_outliers: bool) -> Schema:
        source = self.source
        reasons = {name: "a stored index of the rows" for name in source.index_columns if name not in asked}
        reasons |= {name: "as asked" for name, kind in asked.items() if kind == "ignore"}
        columns = {name: Column(name, "ignore", reason) for name, reason in reasons.items()}
        columns |= {} if target is None else {target.name: target}
        stats = self._measure([name for name in self.names if name not in columns])
        limits = {name: tally_limit(name, own, asked.get(name)) for name, own in stats.items()}
        tallies = self._tally({name: limit for name, limit in limits.items() if limit})
        if ordered := [name for name, own in stats.items() if own.cells["ordered"]]:
            self.observe(reading.DATE_ORDER, ordered)
        for name, own in stats.items():
            columns[name] = infer_column(name, own, tallies.get(name), asked.get(name), source, for_outliers)
        found = [columns[name] for name in self.names]
        if shape := self.partitions.fold(matrix_shape):
            return Schema([*found, Column(MATRIX, MATRIX)], source.has_header, *shape)
        return Schema(found if Schema(found).used else last_resort(source.name, found), source.has_header)

    def parse(self, schema: Schema, like: Target, seed: int) -> Dataset:
        rank = partial(deal, self.sizes, like.task == CLASSIFICATION, seed)
        partitions = self.partitions.map(partial(self.passes.parse, schema, like.task, rank))
        facts, sources = partitions.facts(), self.sources.values()
        raise_together([facts["faults"][each.name] for each in schema.used if each.name in facts["faults"]])
        notes = [f"{each.name}: " * (len(sources) > 1) + note for each in sources for note in each.notes]
        skipped = sum((each.skipped for each in sources), self.source.skipped)
        notes += self.source.notes
        return Dataset(partitions, schema, like, self.rows, facts["missing"], skipped, notes)
