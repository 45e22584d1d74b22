"""Opening the tables and models that commands are given."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from margrave.cli.console import tell
from margrave.cli.options import Meaning, Reading
from margrave.cli.paths import STANDARD
from margrave.runtime.errors import InputError
from margrave.runtime.ordering import in_natural_order

if TYPE_CHECKING:
    from margrave.tables import Table, TableModel
    from margrave.tables.dataset import Dataset
    from margrave.tables.evaluation.scorecard import Scorecard
    from margrave.tables.partitions import Workers
    from margrave.tables.table import Source

Result = TypeVar("Result")


def expand(data: Path | None, scheduler: str | None = None) -> list[Path]:
    """Return a glob's files, with part-2 before part-10. A file that has the very name is no glob."""
    paths = [] if data is None else [data]
    if data is not None and not data.exists() and re.search(r"[*?[]", str(data)):
        found = glob.glob(str(data.expanduser()), recursive=True)  # noqa: PTH207
        if not (paths := in_natural_order(filter(Path.is_file, map(Path, set(found))))):
            raise InputError(f"No file matches {data}. Check the pattern.")
    if scheduler is not None and data == STANDARD:
        raise InputError("Workers cannot read standard input. Give files, or leave out --scheduler.")
    return paths if scheduler is None else [path.absolute() for path in paths]


def open_dataset(
    workers: "Workers",
    data: Path,
    paths: list[Path],
    reading: Reading,
    meaning: Meaning,
    task: str | None,
    seed: int,
) -> "Dataset":
    """Read a training table, and tell the user how it was read."""
    from margrave.tables.files.parts import table_files
    from margrave.tables.files.streams import display_name
    from margrave.tables.survey import Roles, read_dataset

    files = table_files(paths, reading.options(), [meaning.target] if meaning.target else [])
    roles = Roles(meaning.group, meaning.time, meaning.weight)
    dataset = read_dataset(
        workers, files, meaning.target, task, meaning.kinds, seed, display_name(data), roles
    )
    tell(*dataset.notes)
    return dataset


def open_model(path: Path) -> "TableModel":
    from sklearn.base import BaseEstimator

    from margrave.formats import load
    from margrave.tables.bare import as_table_model

    if not isinstance(model := load(path), BaseEstimator):
        raise InputError(f"{path} holds svm-scale's ranges, not a model. Apply them with svm-scale -r.")
    return as_table_model(model)


def apply_to_files(
    workers: "Workers",
    function: Callable[[Iterable["Table"]], Iterable[Result]],
    model: "TableModel",
    paths: list[Path],
    reading: Reading,
    target: str | None = None,
) -> Iterator[Result]:
    """Yield what `function` yields for each file's batches, in order. Notes on a file are told after it."""
    from margrave.tables.files.parts import table_files
    from margrave.tables.table import Source

    expected = [column.name for column in model.columns_] + ([target] if target else [])
    needed = [column.name for column in model.schema_.used if model.schema_.has_header]
    for result in workers.stream(
        partial(_apply, function, target, needed), table_files(paths, reading.options(model), expected)
    ):
        if isinstance(result, Source):
            tell(*(f"{result.name}: {note}" if len(paths) > 1 else note for note in result.notes))
        else:
            yield result


def _apply(
    function: Callable[[Iterable["Table"]], Iterable[Result]],
    target: str | None,
    needed: list[str],
    file: Iterable["Table"],
) -> Iterator["Result | Source"]:
    """Yield the results, and last the file's source if it had any rows."""
    from margrave.tables.files.joining import with_columns
    from margrave.tables.partitions import read_ahead

    sources: list[Source] = []

    def batches() -> Iterator["Table"]:
        for batch in with_columns(read_ahead(file), needed):
            sources[:] = [batch.source]
            yield with_target(batch, target)

    yield from function(batches())
    yield from sources


def with_target(table: "Table", wanted: str | None) -> "Table":
    """Mark the column that the user says holds the answers."""
    from margrave.tables.table import find_column

    if wanted is not None:
        table.source.target = find_column(wanted, table.names, table.source.name)
    return table


def score_files(
    workers: "Workers",
    model: "TableModel",
    paths: list[Path],
    reading: Reading,
    target: str | None = None,
    weight: str | None = None,
) -> "Scorecard":
    from margrave.tables.evaluation.scorecard import Scorecard
    from margrave.tables.table import listed

    score = partial(map, partial(model.scorecard, weight=weight))
    card = reduce(Scorecard.merge, apply_to_files(workers, score, model, paths, reading, target))
    # The score refuses labels that are all new.
    if card.known and (new := card.labels[card.known :]) and card.score is not None:
        tell(f"The model never gives {listed(new, 4)}, so those rows count as wrong.")
    return card
