"""`margrave explain`."""

from typing import Annotated

from typer import Option

from margrave.cli.console import amount, say, say_json, say_table
from margrave.cli.inputs import apply_to_files, expand, open_model
from margrave.cli.options import Data, Json, ModelFile, Reading, Truth, with_groups
from margrave.cli.paths import check_paths

COLUMNS_LISTED = 40
_UNITS = {
    "classification": "the predicted class's lead over the next",
    "regression": "the prediction",
    "outliers": "the decision value",
}


@with_groups
def explain(
    model_file: ModelFile,
    data: Data,
    *,
    rows: Annotated[int, Option(min=1, metavar="N", help="How many random rows to explain.")] = 300,
    target: Truth = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Rank the columns by how far each moves a model's answers."""
    check_paths(None, model_file, *(paths := expand(data)))
    model = open_model(model_file)

    from margrave.tables.evaluation.explanations import importances, random_rows
    from margrave.tables.partitions import ThisProcess
    from margrave.tables.table import counted

    batches = apply_to_files(
        ThisProcess(), lambda file: map(model.values, file), model, paths, reading, target
    )
    values, count = random_rows(batches, rows)
    total = sum((sizes := importances(model, values)).values()) or 1
    columns = [{"name": name, "importance": size, "share": size / total} for name, size in sizes.items()]
    if as_json:
        say_json({"rows": count, "columns": columns})
        return
    listed = [
        [name, amount(size), f"{size / total:.1%}"] for name, size in list(sizes.items())[:COLUMNS_LISTED]
    ]
    say_table(["Column", "Importance", "Share"], listed, "<>")
    if len(sizes) > COLUMNS_LISTED:
        say(f"and {len(sizes) - COLUMNS_LISTED:,} more, which --json lists")
    say()
    say(f"How far each column moves {_UNITS[model.task_]}, on average over {counted(count, 'row')}.")
