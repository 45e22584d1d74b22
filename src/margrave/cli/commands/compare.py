"""`margrave compare`."""

from typing import Annotated, Any

from typer import Option

from margrave.cli import models
from margrave.cli.console import figure, is_users_fault, say, say_json, say_table, shows_progress, tell
from margrave.cli.inputs import expand, open_dataset
from margrave.cli.options import Data, Json, Meaning, Reading, Seed, column_list, with_groups
from margrave.cli.paths import check_paths
from margrave.cli.reports import METRIC_NAMES
from margrave.runtime.errors import InputError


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

    from margrave.runtime.progress import progress_bar
    from margrave.tables.evaluation.metrics import METRICS
    from margrave.tables.evaluation.validation import cross_validate
    from margrave.tables.model import TableModel
    from margrave.tables.partitions import Store, ThisProcess

    dataset = open_dataset(ThisProcess(Store().put), data, paths, reading, meaning, task, seed)
    if dataset.rows < 2 * folds:
        raise InputError(f"{dataset.rows} rows are too few for {folds} folds. Lower --folds.")
    candidates: list[tuple[str, list[str]]] = [(name, []) for name in names] or models.suitable(dataset)
    if not names and not candidates[0][0].startswith("sv"):
        tell(f"Left out the SVMs, which can take long on {dataset.rows:,} rows. Name them with --model.")
    ranking: list[dict[str, Any]] = []
    failures = []
    with progress_bar("Comparing", len(candidates) * folds, shows_progress()) as advance:
        for name, settings in candidates:
            entry = {"model": " --set ".join([name, *settings])}
            model = TableModel(models.build(name, settings), scaling=meaning.scaling)
            try:
                ranking.append(entry | cross_validate(model, dataset, folds, advance))
            except ValueError as error:
                if not is_users_fault(error):
                    raise
                failures.append(entry | {"error": str(error)})
    if not ranking:
        raise InputError(failures[0]["error"])
    tell(*(f"Left out {failure['model']}: {failure['error']}" for failure in failures))
    ranking.sort(key=lambda entry: -entry["score"])
    baseline, *_ = [entry.pop("baseline") for entry in ranking]
    result = {"task": dataset.target.task, "metric": METRICS[dataset.target.task], "rows": dataset.rows}
    result |= {"folds": folds, "models": ranking, "baseline": baseline, "left_out": failures}
    (say_json if as_json else _say_ranking)(result)


def _say_ranking(result: dict[str, Any]) -> None:
    metric = METRIC_NAMES[result["metric"]]
    rows = [
        [
            rank,
            entry["model"],
            figure(entry["score"]),
            f"±{figure(entry['spread'])}",
            f"{entry['seconds']:.3f}",
        ]
        for rank, entry in enumerate(result["models"], 1)
    ]
    usual = "the mean" if result["task"] == "regression" else "the commonest class"
    rows.append(["", f"always guessing {usual}", figure(result["baseline"]), "", ""])
    say_table(["", "Model", metric.capitalize(), "Spread", "Seconds a fold"], rows, "><>")
    say()
    say(f"The mean and standard deviation over {result['folds']} folds of {result['rows']:,} rows.")
    say(f"To train the first: margrave train DATA --model {result['models'][0]['model']} -o MODEL ...")
