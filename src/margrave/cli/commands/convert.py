"""`margrave convert`."""

from pathlib import Path
from typing import Annotated

import typer

from margrave.cli.console import tell
from margrave.cli.paths import check_paths


def convert(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A Margrave, OpenCV, LIBSVM or LIBLINEAR model file.")
    ],
    output: Annotated[
        Path,
        typer.Argument(
            metavar="OUT",
            help="The file to write: .margrave, .model (LIBSVM or LIBLINEAR), .xml, .yml or .json "
            "(OpenCV), or .onnx.",
        ),
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="margrave, libsvm, liblinear, xml, yaml, json or onnx, whatever the extension.",
        ),
    ] = None,
    sigmoid_sign: Annotated[
        int | None,
        typer.Option(
            metavar="SIGN", help="For an OpenCV sigmoid model: -1 if from before 3.4.6 or from 4.0, else 1."
        ),
    ] = None,
    float32: Annotated[
        bool, typer.Option("--float32", help="For ONNX: work in float32, for runtimes that have no float64.")
    ] = False,
    by_column: Annotated[
        bool, typer.Option("--by-column", help="For ONNX: an input for each column, even if all are numbers.")
    ] = False,
) -> None:
    """Write a model for OpenCV, LIBSVM, LIBLINEAR or ONNX."""
    from margrave.formats import format_of, load, save
    from margrave.tables import TableModel

    format = to.lower() if to else format_of(output)
    check_paths(output, model)
    loaded = load(model, sigmoid_sign=sigmoid_sign)
    save(loaded, output, format=format if to else None, float32=float32, by_column=by_column)
    tell(f"Wrote {output}.")
    columns = loaded.schema_.used if format != "margrave" and isinstance(loaded, TableModel) else []
    if by_column or any(column.kind in ("category", "date") for column in columns):
        tell(f"Its inputs are: {', '.join(f'{each.name} ({each.kind})' for each in columns)}.")
    elif names := [column.name for column in columns if column.kind == "number"]:
        tell(f"It takes these columns, unscaled and in this order: {', '.join(names)}.")
