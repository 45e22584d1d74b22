"""`margrave predict`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from margrave.cli.console import say_json, shows_progress, tell
from margrave.cli.imports import is_large
from margrave.cli.inputs import model_batches, open_model
from margrave.cli.options import Data, Json, ModelFile, Reading, Truth, column_list, with_groups
from margrave.cli.paths import STANDARD, check_paths


@with_groups
def predict(
    model_file: ModelFile,
    data: Data,
    *,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="FILE", help="A .csv, .tsv, .json, .jsonl or .parquet file to write."
        ),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", "--proba", help="Add each class's probability.")
    ] = False,
    scores: Annotated[
        bool, Option("--scores", help="Add the decision values or joint log-probabilities.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Copy these input columns. Repeat, or part with commas."),
    ] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Copy every input column.")] = False,
    target: Truth = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Write a prediction for each row of a table."""
    check_paths(output, model_file, data)
    model = open_model(model_file)

    from margrave.runtime.progress import progress_bar
    from margrave.tables.predictions import prediction_frame, require_outputs
    from margrave.tables.table import counted, find_column
    from margrave.tables.writing import format_of, write_file, write_stream

    output = None if output == STANDARD else output
    if output is not None:
        format_of(output)
    require_outputs(model, probabilities, scores)
    rows = 0

    def frames(advance: Any) -> Iterator[Any]:
        nonlocal rows
        kept = None
        for batch in model_batches(model, data, reading, target, as_text=None if keep or keep_all else ()):
            names = batch.frame.columns
            if kept is None:
                asked = [find_column(name, names, batch.source.name) for name in column_list(keep, names)]
                kept = names if keep_all else list(dict.fromkeys(asked))
            yield prediction_frame(model, batch, probabilities, scores, kept)
            rows += len(batch)
            advance(len(batch))

    if output is None:
        write_stream(frames(lambda _: None), sys.stdout.buffer, "json" if as_json else "csv")
        return
    with progress_bar("Predicting", None, shows_progress() and is_large(data)) as advance:
        write_file(frames(advance), output)
    tell(f"Wrote {counted(rows, 'prediction')} to {output}")
    if as_json:
        say_json({"rows": rows, "output": output})
