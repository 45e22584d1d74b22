"""`margrave predict`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from margrave.cli.console import say_json, shows_progress, tell
from margrave.cli.inputs import apply_to_files, expand, open_model
from margrave.cli.options import (
    Data,
    Json,
    ModelFile,
    Positive,
    Reading,
    Threshold,
    Truth,
    column_list,
    with_groups,
)
from margrave.cli.paths import STANDARD, check_paths
from margrave.cli.scheduler import Scheduler, workers_at
from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from margrave.tables import Table, TableModel
    from margrave.tables.evaluation.predictions import Outputs
    from margrave.tables.partitions import Workers

WATCHED_BYTES = 20_000_000  # A smaller file is done before a progress bar could be read.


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
    threshold: Threshold = None,
    positive: Positive = None,
    reasons: Annotated[
        int, Option(min=0, max=100, metavar="N", help="Add each row's N strongest reasons.")
    ] = 0,
    interval: Annotated[
        float | None,
        Option(metavar="SHARE", help="Add a range that holds this share of true amounts, such as 0.9."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Copy these input columns. Repeat, or part with commas."),
    ] = None,
    keep_all: Annotated[bool, Option("--keep-all", help="Copy every input column.")] = False,
    output_encoding: Annotated[
        str, Option(metavar="NAME", help="The output's encoding. Excel needs utf-8-sig to show all letters.")
    ] = "utf-8",
    target: Truth = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Write a prediction for each row of a table."""
    paths = expand(data, scheduler)
    check_paths(output, model_file, *paths)
    model = open_model(model_file)

    from margrave.runtime.progress import progress_bar
    from margrave.tables.evaluation.predictions import Outputs
    from margrave.tables.files.writing import format_of, write_file, write_stream
    from margrave.tables.table import counted

    output = None if output == STANDARD else output
    if output is not None:
        format_of(output)
    (outputs := Outputs(probabilities, scores, reasons, interval, threshold, positive)).check(model)
    rows = 0

    def frames(workers: "Workers", advance: Callable[[float], None]) -> Iterator["pa.Table"]:
        nonlocal rows
        names = None
        function = partial(_predictions, model, outputs, keep, keep_all)
        for name, frame in apply_to_files(workers, function, model, paths, reading, target):
            names = names or frame.column_names
            yield frame if frame.column_names == names else _in_order(frame, names, name)
            rows += len(frame)
            advance(len(frame))

    with workers_at(scheduler) as workers:
        if output is None:
            write_stream(
                frames(workers, lambda _: None),
                sys.stdout.buffer,
                "json" if as_json else "csv",
                output_encoding,
            )
            return
        is_long = len(paths) > 1 or (paths[0].is_file() and paths[0].stat().st_size > WATCHED_BYTES)
        with progress_bar("Predicting", None, shows_progress() and is_long) as advance:
            write_file(frames(workers, advance), output, output_encoding)
    tell(f"Wrote {counted(rows, 'prediction')} to {output}")
    if as_json:
        say_json({"rows": rows, "output": output})


def _predictions(
    model: "TableModel",
    outputs: "Outputs",
    keep: list[str] | None,
    keep_all: bool,
    file: Iterable["Table"],
) -> Iterator[tuple[str, "pa.Table"]]:
    """For each batch of one file, the file's name and the rows to write."""
    from margrave.tables.evaluation.predictions import Predictor
    from margrave.tables.table import find_column

    kept, predictor = None, Predictor(model, outputs)
    for batch in file:
        names = batch.names
        if kept is None:
            asked = [find_column(name, names, batch.source.name) for name in column_list(keep, names)]
            kept = names if keep_all else list(dict.fromkeys(asked))
        yield batch.source.name, predictor.frame(batch, kept)
    if kept is not None:
        predictor.note_drift(batch.source)


def _in_order(frame: "pa.Table", names: list[str], file: str) -> "pa.Table":
    """A later file's columns, in the order and the spelling of the first file's."""
    from margrave.tables.table import match_names

    found = match_names(names, frame.column_names)
    if not len(found) == len(names) == frame.num_columns:
        raise InputError(f"{file} has other columns than the first file. Name those they share, with --keep.")
    return frame.select([found[name] for name in names]).rename_columns(names)
