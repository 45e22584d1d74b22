"""The one way from files to training data. A table in memory is one partition, and a stream is many.

Each step maps one of `passes` over the partitions and merges what they found. So no result depends on where
the table was cut, nor on whether threads or a cluster did the mapping.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError
from margrave.tables.columns import reading
from margrave.tables.columns.inference import (
    ROW_NUMBER,
    infer_column,
    is_named_as_identifier,
    is_repeating_identifier,
    is_stored_index,
    last_resort,
    tally_limit,
)
from margrave.tables.columns.schema import KINDS, MATRIX, Column, Schema, join_values, raise_together
from margrave.tables.columns.statistics import ColumnStats, Tally
from margrave.tables.columns.target import OUTLIERS, Target, infer_target
from margrave.tables.dataset import GROUP, TIME, WEIGHTS, Dataset
from margrave.tables.partitions import Partitions, Workers, merged
from margrave.tables.passes import Parsing, Passes, load, matrix_shape, names_in
from margrave.tables.table import Source, Table, counted, find_column, listed, match_names

SAMPLE_ROWS, SAMPLE_CELLS = 2000, 1_000_000  # The size of a dataset's sample, which has at least 200 rows.


class Roles(NamedTuple):
    """The columns that group, order and weigh the rows."""

    group: str | None = None
    time: str | None = None
    weight: str | None = None
    added: tuple[str, ...] = ()  # Those that came as arrays, and so are not columns of the user's table.


def with_roles(table: Table, groups: ArrayLike, time: ArrayLike, weights: ArrayLike) -> tuple[Table, Roles]:
    """Each role is a column's name, an array or None. An array joins the table as a column."""
    from margrave.inputs.targets import read_weights
    from margrave.tables.files.frames import as_column

    names, added = list[str | None](), {}
    for name, given in ("(groups)", groups), ("(time)", time), ("(sample_weight)", weights):
        is_array = not isinstance(given, str | None)
        names.append(name if is_array else given)
        if is_array:
            added[name] = as_column(read_weights(given, len(table)) if given is weights else given)
            if len(added[name]) != len(table):
                raise InputError(
                    f"X has {len(table)} rows and {name[1:-1]} has {len(added[name])}. Give one for each row."
                )
    if added:
        table = replace(
            table, frame=pa.table(dict(zip(table.names, table.frame.columns, strict=True)) | added)
        )
    return table, Roles(names[0], names[1], names[2], tuple(added))


def read_dataset(
    workers: Workers,
    files: Sequence[Iterable[Table]],
    target: str | Target | None,
    task: str | None = None,
    kinds: Callable[[list[str]], Mapping[str, str]] = lambda names: {},
    seed: int = 0,
    name: str | None = None,
    roles: Roles = Roles(),  # noqa: B008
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
        survey.match_roles(roles)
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

    def match_roles(self, roles: Roles) -> None:
        names = [
            None if each is None else find_column(each, self.names, self.source.name) for each in roles[:3]
        ]
        self.roles = Roles(names[0], names[1], names[2], roles.added)
        for flag, name in zip(Roles._fields, names, strict=False):
            if name is not None and name == self.target:
                raise InputError(f"{name!r} is the target. Give --{flag} another column.")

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
        self.sizes, self.rows = facts["sizes"], sum(facts["sizes"].values())
        for file, count, first in facts["skipped"]:
            where = f" of {self.sources[file].name}" if len(self.sources) > 1 else ""
            self.source.skip(count, f"with no {name!r}", f"the first being row {first}{where}")
        if self.rows < 2:
            raise InputError(f"{self.source.name} has {self.rows} sample to learn from. Give two or more.")
        return column, replace(like, values=np.empty(0))

    def infer_schema(self, target: Column | None, asked: dict[str, str], for_outliers: bool) -> Schema:
        source, (group, time, weight, added) = self.source, self.roles
        reasons = dict.fromkeys(source.index_columns, "a stored index of the rows")
        reasons |= dict.fromkeys(filter(None, [group]), "it groups the rows")
        reasons |= dict.fromkeys(filter(None, [weight]), "it weighs the rows") | dict.fromkeys(added, "")
        reasons = {name: reason for name, reason in reasons.items() if name not in asked}
        reasons |= {name: "as asked" for name, kind in asked.items() if kind == "ignore"}
        columns = {name: Column(name, "ignore", reason) for name, reason in reasons.items()}
        columns |= {} if target is None else {target.name: target}
        # The other columns can give away who a row is about, so an identifier that is ignored still counts.
        ignored = [name for name, kind in asked.items() if kind == "ignore" and group is time is None]
        hidden = list(filter(is_named_as_identifier, ignored))
        stats = self._measure([name for name in self.names if name not in columns or name in (time, *hidden)])
        limits = {
            name: tally_limit(name, own, None if name in hidden else asked.get(name))
            for name, own in stats.items()
        }
        tallies = self._tally({name: limit for name, limit in limits.items() if limit})
        if ordered := [name for name, own in stats.items() if own.cells["ordered"]]:
            self.observe(reading.DATE_ORDER, ordered)
        self.groupings = {role: name for role, name in ((GROUP, group), (TIME, time)) if name is not None}
        first = self.names[0] if self.names else ""
        if first in stats and first not in asked and is_stored_index(self.names, stats[first]):
            columns[first] = Column(first, "ignore", ROW_NUMBER)
        for name, own in stats.items():
            if name not in columns:
                columns[name] = infer_column(
                    name, own, tallies.get(name), asked.get(name), source, for_outliers
                )
                if group is time is None and columns[name].kind == "date":
                    self.groupings.setdefault(TIME, name)
                if group is time is None and is_repeating_identifier(columns[name], own, tallies.get(name)):
                    self.groupings.setdefault(GROUP, name)
            elif name in hidden and is_repeating_identifier(columns[name], own, tallies.get(name)):
                self.groupings.setdefault(GROUP, name)
        self.role_columns: dict[Hashable, Column] = {WEIGHTS: Column(weight, "number")} if weight else {}
        for role, name in self.groupings.items():
            holds_dates = role == TIME and stats[name].dates.count > stats[name].numbers.count
            is_read = columns[name].kind in ("date", "number")
            column = columns[name] if is_read else Column(name, "date" if holds_dates else "number")
            self.role_columns[name, role] = column
        found = [columns[name] for name in self.names if name not in added]
        if shape := self.partitions.fold(matrix_shape):
            return Schema([*found, Column(MATRIX, MATRIX)], source.has_header, *shape)
        return Schema(found if Schema(found).used else last_resort(source.name, found), source.has_header)

    def parse(self, schema: Schema, like: Target, seed: int) -> Dataset:
        starts = dict(zip(self.sizes, accumulate(self.sizes.values(), initial=0), strict=False))
        share = np.clip(SAMPLE_CELLS / len(schema.used), 200, SAMPLE_ROWS) / self.rows
        plan = Parsing(schema, like.task, len(like.classes) or 1, starts, self.role_columns, share, seed)
        partitions = self.partitions.map(partial(self.passes.parse, plan))
        facts, sources = partitions.facts(), self.sources.values()
        raise_together(
            [facts["faults"][each.name] for each in schema.used if each.name in facts.get("faults", ())]
        )
        if not facts["totals"].any():
            raise InputError("All the weights are zero. Give some rows a weight above zero.")
        notes = [f"{each.name}: " * (len(sources) > 1) + note for each in sources for note in each.notes]
        skipped = sum((each.skipped for each in sources), self.source.skipped)
        notes += self.source.notes
        found = facts["missing"], skipped, notes, join_values(facts["sample"]), facts["totals"], seed
        dataset, (group, time, *_) = Dataset(partitions, schema, like, self.rows, *found), self.roles
        if group is time is None:
            return replace(dataset, groupings=self.groupings).split_by()
        if (dataset := dataset.split_by(group, time)).splitter.size < 2:
            raise InputError(
                f"No rows can be held out by {time or group!r}: it has too few different values, or a class "
                "is in only one group. Name another column."
            )
        return dataset
