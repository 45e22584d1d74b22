"""`margrave plot`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from margrave.cli.console import say_json, tell
from margrave.cli.inputs import open_model, with_target
from margrave.cli.options import (
    Json,
    ModelFile,
    Positive,
    Reading,
    Threshold,
    Truth,
    column_list,
    with_groups,
)
from margrave.cli.paths import check_paths
from margrave.cli.pictures import check_picture, picture
from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from margrave.tables import TableModel

Kind = Literal[
    "regions", "confusion", "roc", "precision-recall", "calibration", "errors", "tuning", "contributions"
]
_RANKINGS = "roc", "precision-recall"


@with_groups
def plot(
    model_file: ModelFile,
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="A table. The tuning plot needs none.")
    ] = None,
    *,
    output: Annotated[
        Path, Option("--output", "-o", metavar="PICTURE", help="A .png, .svg, .pdf or .jpg file.")
    ],
    kind: Annotated[
        Kind | None,
        Option("--kind", "-k", help="The default is regions, where the model has two numeric columns."),
    ] = None,
    columns: Annotated[list[str] | None, Option(metavar="X,Y", help="The two columns for regions.")] = None,
    row: Annotated[
        int | None, Option(min=1, metavar="N", help="The row for contributions; 1 is the first row of data.")
    ] = None,
    positive: Positive = None,
    threshold: Threshold = None,
    target: Truth = None,
    as_json: Json = False,
    reading: Reading,
) -> None:
    """Draw a model's regions, mistakes, tuning or reasons."""
    check_paths(output, model_file, data)
    check_picture(output)
    model = open_model(model_file)

    from margrave import plots
    from margrave.tables.files.reading import read_table

    names = [column.name for column in model.columns_]
    chosen = kind or ("contributions" if row else "regions" if columns else _usual_kind(model, data))
    if (threshold is not None and chosen != "precision-recall") or (positive and chosen not in _RANKINGS):
        raise InputError("--positive is for --kind roc or precision-recall, and --threshold for the second.")
    if chosen == "tuning":
        with picture(output) as ax:
            plots.tuning(model, ax=ax)
    elif data is None:
        raise InputError(f"The {chosen} plot needs a table. Give DATA after the model.")
    else:
        table = read_table(data, reading.options(model), [*names, *filter(None, [target])])
        with_target(table, target)
        extras: dict[str, Any] = {"row": (row or 1) - 1} if chosen == "contributions" else {"target": target}
        if chosen == "regions":
            extras["columns"] = column_list(columns, names) or None
        extras |= {
            key: value
            for key, value in (("positive", positive), ("threshold", threshold))
            if value is not None
        }
        with picture(output) as ax:
            getattr(plots, chosen.replace("-", "_"))(model, table, ax=ax, **extras)
        tell(*table.source.notes)
    tell(f"Drew the {chosen} plot in {output}")
    if as_json:
        say_json({"kind": chosen, "output": output})


def _usual_kind(model: "TableModel", data: Path | None) -> str:
    from margrave.plots.plane import WIDEST
    from margrave.tables.fitted import best_of

    if data is None and best_of(model.estimator_) is not model.estimator_:
        return "tuning"
    kinds = [column.kind for column in model.columns_]
    if (kinds.count("number") >= 2 or "features" in kinds) and model.n_features_in_ <= WIDEST:
        return "regions"
    return {"classification": "confusion", "regression": "errors"}.get(model.task_, "regions")
