"""Opening the tables and models that commands are given."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from margrave.cli.console import tell
from margrave.cli.imports import import_scikit_learn, importing_meanwhile
from margrave.cli.options import Meaning, Reading

if TYPE_CHECKING:
    from margrave.tables import Table, TableModel
    from margrave.tables.examples import Examples


def read_examples(
    data: Path, reading: Reading, meaning: Meaning, task: str | None, batches: "Iterator[Table] | None" = None
) -> "Examples":
    """`batches` are those of `data`, where it is open already."""
    from margrave.tables.examples import prepare
    from margrave.tables.joining import join_batches
    from margrave.tables.reading import read_batches

    with importing_meanwhile(data):
        expected = [meaning.target] if meaning.target else []
        table = join_batches(batches or read_batches(data, reading.options(), expected))
        try:
            examples = prepare(table, meaning.target, task, meaning.kinds(table.frame.columns))
        except ValueError as error:  # How the file was read may be the cause.
            raise ValueError(" ".join([str(error), *table.source.notes[:1]])) from error
        tell(*table.source.notes)
    return examples


def open_model(path: Path) -> "TableModel":
    import_scikit_learn()
    from margrave.formats import load
    from margrave.tables.bare import as_table_model

    if not hasattr(model := load(path), "predict"):
        raise ValueError(f"{path} holds svm-scale's ranges, not a model. Apply them with svm-scale -r.")
    return as_table_model(model)
