"""Finding a model's columns in a later table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from margrave.tables.columns import UNUSED, Column
from margrave.tables.examples import MATRIX
from margrave.tables.table import Table, counted, listed, match_names, numbered_names, suggest


def match_columns(table: Table, columns: Sequence[Column], had_header: bool) -> dict[str, str]:
    """Map the model's names to the table's: by name if both have real names, and otherwise by position."""
    source, names = table.source, table.frame.columns
    used = [column.name for column in columns if column.kind not in UNUSED]
    matches = match_names([column.name for column in columns], names)
    absent = [name for name in used if name not in matches]
    if source.has_header and not absent:
        return matches
    if source.has_header and had_header:
        spare = [name for name in names if name not in matches.values()]
        advice = (
            suggest(absent[0], spare, "Its other columns are")
            if spare
            else "Add it, with empty cells if need be."
        )
        advice = advice.replace("Did you mean", "Is it called")
        raise ValueError(
            f"{source.name} lacks the model's column{'s' * (len(absent) > 1)} {listed(absent, 5)}. {advice}"
        )
    features = [column.name for column in columns if column.kind != "target"]
    layouts = [[column.name for column in columns], features, used]
    if source.target is not None:
        names, layouts = [name for name in names if name != source.target], layouts[1:]
    for layout in layouts:
        if len(layout) == len(names):
            if source.has_header or had_header:
                pairs = ", ".join(
                    f"{theirs!r} is {ours!r}" for ours, theirs in list(zip(layout, names, strict=True))[:3]
                )
                source.note(f"Matched the columns by position: {pairs}{', and so on' * (len(names) > 3)}.")
            return dict(zip(layout, names, strict=True))
    raise ValueError(
        f"{source.name} has {counted(len(names), 'column')}, and the model takes {len(features)}. "
        "Without names they are matched by position: give those of training, and name any column of "
        "answers with --target."
    )


def find_truth(table: Table, wanted: str | None, columns: Sequence[Column], had_header: bool) -> str:
    """The table's column of right answers: the one `wanted`, the file's own, or the model's target."""
    source, names = table.source, table.frame.columns
    table.name_target(wanted)
    if source.target is not None:
        return source.target
    target = next((column.name for column in columns if column.kind == "target"), None)
    if target is not None and (found := match_columns(table, columns, had_header).get(target)):
        return found
    lack = "Say" if target is None else f"{source.name} lacks the column {target!r}. Say"
    raise ValueError(
        f"{lack} which column holds the right answers, with --target. There are {listed(names)}."
    )


def read_values(
    table: Table, columns: Sequence[Column], had_header: bool, first_index: int, width: int
) -> dict[str, Any]:
    """The values of the columns in use. `width` is the number of features, where the model has a matrix."""
    used = [column for column in columns if column.kind not in UNUSED]
    if used[0].kind == MATRIX:
        return {MATRIX: read_matrix(table, first_index, width)}
    if table.matrix is not None:
        features = [column for column in columns if column.kind != "target"]
        if any(column.kind != "number" for column in used):
            raise ValueError(
                f"{table.source.name} holds only numbers, and the model takes more. Give a table."
            )
        grid = read_matrix(table, first_index, len(features)).T.toarray()
        return {column.name: grid[at] for at, column in enumerate(features) if column.kind == "number"}
    matches = match_columns(table, columns, had_header)
    return {column.name: column.read(table, matches[column.name]) for column in used}


def read_matrix(table: Table, first_index: int, width: int) -> Any:
    if table.matrix is None:
        if width > table.frame.width:
            raise ValueError(
                f"{table.source.name} has fewer columns than the model's {width:,}. Give a LIBSVM file."
            )
        columns = [Column(name, "number") for name in numbered_names(width)]
        values = read_values(table, columns, False, first_index, width)
        return sparse.csr_matrix(np.nan_to_num(np.column_stack(list(values.values()))))
    if not table.indexed:
        if table.matrix.shape[1] != width:
            raise ValueError(
                f"X has {table.matrix.shape[1]} features, and the model takes {width}. Give the same."
            )
        return table.matrix
    if first_index and (table.matrix.indices == 0).any():
        raise ValueError(
            f"{table.source.name} numbers its features from 0, and the model from 1. Renumber them."
        )
    matrix = table.matrix[:, first_index : first_index + width]
    if matrix.count_nonzero() < table.matrix.count_nonzero():
        table.source.note(
            f"Left out the features above index {first_index + width - 1}, which the model has never seen."
        )
    matrix.resize(len(table), width)
    return matrix
