"""How each column of a table is read, and finding those columns in a later table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy import sparse

from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import NO_CODE, UNSEEN, Levels
from margrave.tables.cells.dates import SPREADSHEET_1970, parse_dates
from margrave.tables.cells.numbers import MULTIPLIERS
from margrave.tables.cells.words import Words, split_words
from margrave.tables.columns import reading
from margrave.tables.files.libsvm import stack_rows
from margrave.tables.table import (
    MIXED,
    Table,
    counted,
    find_column,
    listed,
    match_names,
    numbered_names,
    suggest,
)

KINDS = ("number", "category", "date", "text", "ignore")
UNUSED = ("ignore", "target")
MATRIX = "features"  # The name and the kind of the one column that stands for a sparse matrix.

# The columns in use, by name. A number is float64 with NaN for a gap, and so is a date, in days since 1970
# began. A category is an int32 index into its levels, a text is `Words`, and MATRIX is a CSR matrix.
Values: TypeAlias = dict[str, Any]


def take_rows(values: Values, rows: np.ndarray) -> Values:
    """The rows that a mask marks, or those at some positions."""
    positions = np.flatnonzero(rows) if rows.dtype == bool else rows
    return {name: own[positions] for name, own in values.items()}


def join_values(runs: Sequence[Values]) -> Values:
    """Put runs of rows under one another."""

    def join(pieces: list[Any]) -> Any:
        if sparse.issparse(pieces[0]):
            return stack_rows(pieces)
        return Words.join(pieces) if isinstance(pieces[0], Words) else np.concatenate(pieces)

    return runs[0] if len(runs) == 1 else {name: join([run[name] for run in runs]) for name in runs[0]}


@dataclass
class Column:
    """How one column is read."""

    name: str
    kind: str  # One of KINDS, "target" or MATRIX.
    remark: str = ""  # Why it is left out, or what was odd about it.
    unit: str = ""
    date_order: str = ""
    levels: list[str] = field(default_factory=list)
    keeps_case: bool = False
    quotes_na: bool = False  # Training had both the value "NA", in quotes, and a bare NA for a gap.
    may_be_days: bool = False  # Its numbers were of the size that a spreadsheet gives to recent dates.
    symbol: str = ""  # The currency of its numbers, or the sign that they are percentages or times.
    # A category's training cells that are not spelt as a level is. An export, which cannot tidy, lists them.
    spellings: list[str] = field(default_factory=list, compare=False)

    def show(self, value: Any) -> str:
        """Spell one of its values, other than a text, for people."""
        if value < 0 if self.kind == "category" else np.isnan(value):
            return "missing"
        if self.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        return self.levels[value] if self.kind == "category" else f"{value:.6g}"

    def read(self, table: Table, name: str, remedy: str = "") -> Any:
        """Return the values of the table's column `name`. `remedy` ends the advice on a bad cell."""
        if self.kind == "number":
            return self._read_numbers(table, name, remedy)
        if self.kind == "date":
            return reading.read_dates(table, name, self.date_order, remedy)
        if self.kind == "text":
            return split_words(table.cells(name), table.source.options.missing)
        codes, unseen = self.match(table, name)
        if unseen:
            message = f"Column {name!r} has values that training never saw, such as {listed(unseen, 3)}."
            table.source.note(message, topic=f"unseen in {name}")
            codes[codes >= len(self.levels)] = UNSEEN
        return codes

    def match(self, table: Table, name: str) -> tuple[np.ndarray, list[str]]:
        """Return each row's level, and the values that are no level, whose codes count on from the last."""
        codes, unseen = self._matcher.match(table.cells(name), table.source.options.missing)
        if self.quotes_na and table.source.separator and "NA" in self.levels:
            codes[(codes == self.levels.index("NA")) & np.logical_not(table.quoted_na.get(name, False))] = (
                NO_CODE
            )
        return codes, unseen

    @cached_property
    def _matcher(self) -> Levels:
        return Levels(self.levels, self.keeps_case)

    def _read_numbers(self, table: Table, name: str, remedy: str) -> np.ndarray:
        # A model from 0.2.0 took the 万 of 3.2万 for a unit, and must still get 3.2.
        numbers = reading.parse_column(table, name, not self.unit.startswith(tuple(MULTIPLIERS)))
        if numbers.is_stray.any() and not remedy:
            is_date = numbers.is_stray & ~np.isnan(parse_dates(table.cells(name), ()).day_first)
            if self.may_be_days and is_date.any():
                table.source.note(
                    f"The model learnt {name!r} as numbers, so its dates count as a spreadsheet's."
                )
                reading.observe(table, reading.DATE_ORDER, [name])
                return reading.read_dates(table, name) + SPREADSHEET_1970
            if is_date.any():
                advice = f"If those were dates too, train again with --date {self.name!r}."
                raise reading.refuse(table, name, is_date, "is a date, and the model learnt numbers", advice)
        reading.require_symbol(table, name, numbers, self.symbol)
        units = [self.unit, *re.split(r"[\s_()\[\]]+", self.name)]
        return reading.require_numbers(table, name, numbers, units, remedy)

    def count_missing(self, values: Any) -> int:
        if self.kind == "text":
            return int(np.count_nonzero(values.sequence.getnnz(axis=1) == 0))
        return int(np.count_nonzero(values == NO_CODE if self.kind == "category" else np.isnan(values)))


@dataclass
class Schema:
    """All the columns of a training table in its order, including the target and those left out."""

    columns: list[Column]
    has_header: bool = True
    first_index: int = 1  # The number that a LIBSVM file gives to its first feature.
    matrix_width: int = 0

    @cached_property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind not in UNUSED]

    @property
    def inputs(self) -> list[str]:
        return [column.name for column in self.columns if column.kind != "target"]

    @property
    def target(self) -> Column | None:
        return next((column for column in self.columns if column.kind == "target"), None)

    def without_text(self) -> "Schema":
        if all(column.kind == "text" for column in self.used):
            raise InputError(
                "This model takes no free text, and the table has nothing else. Use naive-bayes or svc."
            )
        remark = "free text, which this model does not take"
        columns = [
            Column(each.name, "ignore", remark) if each.kind == "text" else each for each in self.columns
        ]
        return replace(self, columns=columns)

    def read(self, table: Table) -> Values:
        """Return the values of the columns in use from a later table, or from one batch of it."""
        if self.used[0].kind == MATRIX:
            return {MATRIX: read_matrix(table, self.first_index, self.matrix_width)}
        if table.matrix is not None:
            if any(column.kind != "number" for column in self.used):
                raise InputError(
                    f"{table.source.name} holds only numbers, and the model takes more. Give a table."
                )
            grid = read_matrix(table, self.first_index, len(self.inputs)).T.toarray()
            by_name = dict(zip(self.inputs, grid, strict=True))
            return {column.name: by_name[column.name] for column in self.used}
        matches, types = self.match(table), dict(zip(table.names, table.frame.schema.types, strict=True))
        spelt = {each.kind for each in self.used if _may_be_text(types[matches[each.name]])}
        if "number" in spelt:
            reading.observe(table, reading.DECIMAL, table.names)
        if "date" in spelt:
            numbers = {matches[each.name] for each in self.used if each.kind == "number"}
            reading.observe(table, reading.DATE_ORDER, [name for name in table.names if name not in numbers])
        values, faults = {}, []
        for column in self.used:
            try:
                values[column.name] = column.read(table, matches[column.name])
            except reading.CellError as error:
                faults.append(error)
        raise_together(faults)
        return values

    def match(self, table: Table) -> dict[str, str]:
        """Map our names to the table's: by name if both have real names, and otherwise by position."""
        source, names = table.source, table.names
        everything, used = ([column.name for column in each] for each in (self.columns, self.used))
        matches = match_names(everything, names)
        absent = [name for name in used if name not in matches]
        if source.has_header and not absent:
            return matches
        if source.has_header and self.has_header:
            spare = [name for name in names if name not in matches.values()]
            advice = suggest(absent[0], spare, "Its other columns are").replace(
                "Did you mean", "Is it called"
            )
            raise InputError(
                f"{source.name} lacks the model's column{'s' * (len(absent) > 1)} {listed(absent, 5)}. "
                + (advice if spare else "Add it, with empty cells if need be.")
            )
        layouts = [everything, self.inputs, used]
        if source.target is not None:
            names, layouts = [name for name in names if name != source.target], layouts[1:]
        for layout in layouts:
            if len(layout) == len(names):
                if source.has_header or self.has_header:
                    more = len(names) > 3
                    pairs = [
                        f"{theirs!r} is {ours!r}" for ours, theirs in zip(layout[:3], names[:3], strict=True)
                    ]
                    source.note(
                        f"Matched the columns by position: {', '.join(pairs + ['and so on'] * more)}."
                    )
                return dict(zip(layout, names, strict=True))
        raise InputError(
            f"{source.name} has {counted(len(names), 'column')}, and the model takes {len(self.inputs)}. "
            "Without names they are matched by position: give those of training, and name any column of "
            "answers with --target."
        )

    def has_answers(self, table: Table) -> bool:
        return table.source.target is not None or (
            self.target is not None and self.target.name in self.match(table)
        )

    def find_answers(self, table: Table) -> str:
        """Name the table's column of right answers: the one that its source names, or else our target."""
        if table.source.target is not None:
            return table.source.target
        if self.target is not None and (found := self.match(table).get(self.target.name)):
            return found
        lack = "" if self.target is None else f"{table.source.name} lacks the column {self.target.name!r}. "
        raise InputError(
            f"{lack}Say which column holds the right answers, with --target. There are {listed(table.names)}."
        )


def _may_be_text(kind: pa.DataType) -> bool:
    return kind == MIXED or not pa.types.is_primitive(kind)


def read_weight_column(table: Table, wanted: str) -> np.ndarray:
    name = find_column(wanted, table.names, table.source.name)
    weights = reading.require_numbers(table, name, reading.numbers_in(table, name), [""])
    reading.require_weights(table, name, weights)
    return weights


def raise_together(faults: list[reading.CellError]) -> None:
    """Report the bad cells of all the columns at once, so that one run finds them all."""
    if faults:
        rest = f" {counted(len(faults) - 5, 'more column')} cannot be read either." * (len(faults) > 5)
        raise InputError(" ".join(map(str, faults[:5])) + rest)


def read_matrix(table: Table, first_index: int, width: int) -> sparse.csr_matrix:
    """Read any table as `width` sparse features."""
    name, matrix = table.source.name, table.matrix
    if matrix is None:
        if width > len(table.names):
            raise InputError(f"{name} has fewer columns than the model's {width:,}. Give a LIBSVM file.")
        values = Schema([Column(each, "number") for each in numbered_names(width)], False).read(table)
        return sparse.csr_matrix(np.nan_to_num(np.column_stack(list(values.values()))))
    if not table.indexed:
        if matrix.shape[1] != width:
            raise InputError(
                f"X has {matrix.shape[1]} features, but TableModel is expecting {width} features as input."
            )
        return matrix
    if first_index and (matrix.indices == 0).any():
        raise InputError(f"{name} numbers its features from 0, and the model from 1. Renumber them.")
    kept = matrix[:, first_index : first_index + width]
    if kept.count_nonzero() < matrix.count_nonzero():
        last = first_index + width - 1
        table.source.note(f"Left out the features above index {last}, which the model has never seen.")
    kept.resize(len(table), width)
    return kept
