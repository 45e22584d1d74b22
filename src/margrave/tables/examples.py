"""A table once its columns are understood: what a model is trained and scored on."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from margrave.tables.columns import KINDS, ROW_NUMBER, Column, understand
from margrave.tables.table import Table, find_column, listed
from margrave.tables.targets import OUTLIERS, Target, understand_target

MATRIX = "features"  # The name and the kind of the one column that stands for a sparse matrix.


@dataclass
class Examples:
    columns: list[Column]  # All of the table's, in its order, the target and those left out included.
    values: dict[str, Any]  # Those of the columns in use, by name.
    target: Target
    has_header: bool
    first_index: int = 1  # Of a LIBSVM file's features.

    def __len__(self) -> int:
        return len(self.target.values)

    def without_text(self) -> "Examples":
        texts = {column.name for column in self.columns if column.kind == "text"}
        if texts == set(self.values):
            raise ValueError(
                "This model takes no free text, and the table has nothing else. Use naive-bayes or svc."
            )
        remark = "free text, which this model does not take"
        columns = [
            Column(each.name, "ignore", remark) if each.name in texts else each for each in self.columns
        ]
        return replace(
            self,
            columns=columns,
            values={name: self.values[name] for name in self.values if name not in texts},
        )

    def shuffled(self, seed: int) -> "Examples":
        return self.take(np.random.default_rng(seed).permutation(len(self)))

    def take(self, kept: np.ndarray) -> "Examples":
        """The rows that a mask marks, or those with these indices."""
        return replace(self, values=take_values(self.values, kept), target=self.target.take(kept))


def take_values(values: dict[str, Any], kept: np.ndarray) -> dict[str, Any]:
    rows = np.flatnonzero(kept) if kept.dtype == bool else kept
    return {
        name: cells.take(rows) if isinstance(cells, np.ndarray) else cells[rows]
        for name, cells in values.items()
    }


def find_target(table: Table, wanted: str | None, purpose: str = "predict") -> str:
    names, source = table.frame.columns, table.source
    if wanted is None and source.target is None:
        raise ValueError(f"Say which column to {purpose}, with --target. {source.name} has {listed(names)}.")
    return find_column(wanted or str(source.target), names, source.name)


def prepare(
    table: Table, target: str | Target | None, task: str | None = None, kinds: Mapping[str, str] | None = None
) -> Examples:
    """Decide what each column is, where `task` and `kinds` do not say, and read it.

    `target` is a column's name, or the target itself where it is not in the table.
    """
    names, target_name = table.frame.columns, None
    if task == OUTLIERS:
        target_name = find_target(table, target) if isinstance(target, str) else table.source.target
        target = Target(task, np.zeros(len(table)))
    elif not isinstance(target, Target):
        target_name = find_target(table, target)
        target = understand_target(table, target_name, task)
        if not (known := target.known(table, target_name)).all():
            table, target = table.take(known), target.take(known)
    require_rows(table.source.name, len(table))
    asked = asked_kinds(table, kinds or {}, target_name)
    columns, values = {}, {}
    for name in names:
        if name == target_name:
            columns[name] = Column(name, "target")
        else:
            columns[name], values[name] = understand(table, name, asked.get(name))
    values = {name: cells for name, cells in values.items() if cells is not None}
    first_index = 1
    if table.matrix is not None:
        first_index = int(not (table.indexed and (table.matrix.indices == 0).any()))
        columns[MATRIX] = Column(MATRIX, MATRIX)
        values[MATRIX] = table.matrix[:, first_index:] if table.indexed else table.matrix
    if not values:
        name = last_resort(table.source.name, list(columns.values()))
        columns[name], values[name] = understand(table, name, "number")
    return Examples(list(columns.values()), values, target, table.source.has_header, first_index)


def require_rows(table: str, rows: int) -> None:
    if rows < 2:
        raise ValueError(f"{table} has {rows} sample to learn from. Give two or more rows.")


def last_resort(table: str, columns: list[Column]) -> str:
    """Where all the columns are left out, one that counts 1, 2, 3 is the x of a curve."""
    if counters := [column.name for column in columns if column.remark == ROW_NUMBER]:
        return counters[-1]
    reasons = "".join(f" {each.name!r} is left out ({each.remark})." for each in columns[:4] if each.remark)
    raise ValueError(
        f"{table} has no column to learn from.{reasons} "
        "Check its --separator, or bring a column in with --number, --category or --text."
    )


def asked_kinds(table: Table, kinds: Mapping[str, str], target: str | None) -> dict[str, str]:
    asked: dict[str, str] = {}
    for wanted, kind in kinds.items():
        if kind not in KINDS:
            raise ValueError(f"A column's kind is one of {listed(KINDS)}, not {kind!r}.")
        name = find_column(wanted, table.frame.columns, table.source.name)
        if name == target:
            raise ValueError(f"{name!r} is the target. Say how to read it with --task, not --{kind}.")
        if asked.setdefault(name, kind) != kind:
            raise ValueError(f"{name!r} cannot be both {asked[name]} and {kind}. Choose one.")
    return asked
