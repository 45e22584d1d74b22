"""`margrave compare`."""

from typing import Annotated, Any

from typer import Option

from margrave.cli import models
from margrave.cli.console import say, say_json, say_table, shows_progress, tell
from margrave.cli.inputs import expand, open_dataset
from margrave.cli.options import Data, Json, Meaning, Reading, Seed, column_list, with_groups
from margrave.cli.paths import check_paths
from margrave.cli.reports import interval_text, metric_title, score_text
from margrave.runtime.errors import InputError

_ALSO_SHOWN = "roc_auc", "average_precision", "log_loss", "rmse", "mae"


@with_groups
def compare(
    data: Data,
    *,
    chosen: Annotated[
        list[str] | None,
        Option("--model", "-m", metavar="NAMES", help="Compare these, not all that suit the table."),
    ] = None,
    folds: Annotated[int, Option(min=2, max=100, metavar="N", help="Folds of cross-validation.")] = 5,
    seed: Seed = 0,
    as_json: Json = False,
    meaning: Meaning,
    reading: Reading,
) -> None:
    """Cross-validate the models that suit a table, and rank them."""
    check_paths(None, *(paths := expand(data)))
    names = [models.model_name(name) for name in column_list(chosen, [])]
    task: str | None = meaning.task
    for name in names:
        task = models.task_for(name, task)
    if task == "outliers":
        raise InputError("one-class has no right answers to be ranked by. Compare classifiers or regressors.")

    from margrave.tables.partitions import Store, ThisProcess

    dataset = open_dataset(ThisProcess(Store().put), data, paths, reading, meaning, task, seed)

    from margrave.tables.workflows import compare_models, suitable_models

    if not names and models.AUTO not in (names := suitable_models(dataset)):
        tell(
            f"Left out auto and the kernel SVMs, which are slow on {dataset.rows:,} rows. --model names them."
        )
    candidates = {name: meaning.model(models.build(name)) for name in names}
    if models.AUTO in candidates:
        candidates[models.AUTO].set_params(scaling="standard")
    result = compare_models(candidates, dataset, folds, shows_progress())
    tell(*(f"Left out {failure['model']}: {failure['error']}" for failure in result["left_out"]))
    (say_json if as_json else _say_ranking)(result)


def _say_ranking(result: dict[str, Any]) -> None:
    metric, ranking = result["metric"], result["models"]
    others = [name for name in _ALSO_SHOWN if name != metric and any(name in entry for entry in ranking)]
    rows = [
        [rank, entry["model"], score_text(metric, entry["score"]), interval_text(metric, entry["interval"])]
        + [score_text(name, entry[name]) if name in entry else "-" for name in others]
        + [f"{entry['seconds']:.3f}"]
        for rank, entry in enumerate(ranking, 1)
    ]
    rows.append(["", "guessing", score_text(metric, result["baseline"]), *[""] * (len(others) + 2)])
    header = ["", "Model", metric_title(metric), "95% interval", *map(metric_title, others), "Seconds a fold"]
    say_table(header, rows, "><>")
    say()
    say(f"The means over {result['folds']} folds of {result['rows']:,} rows.")
    if poor := [entry["model"] for entry in ranking if not entry["beats_guessing"]]:
        say(f"No better than guessing, as far as these rows show: {', '.join(poor)}.")
    say(f"To train the first: margrave train DATA --model {ranking[0]['model']} -o MODEL ...")
