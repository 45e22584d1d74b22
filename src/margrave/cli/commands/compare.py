"""`margrave compare`."""

import warnings
from contextlib import suppress
from typing import Annotated, Any

from typer import Option

from margrave.cli import models
from margrave.cli.console import figure, say, say_json, say_table, shows_progress, tell
from margrave.cli.inputs import read_examples
from margrave.cli.options import Data, Json, Meaning, Reading, Seed, column_list, with_groups
from margrave.cli.paths import check_paths
from margrave.cli.reports import METRIC_NAMES

SVM_ROWS = 100_000  # Above this, a kernel SVM is compared only if it is named.
COVARIANCE_COLUMNS = 1000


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
    check_paths(None, data)
    names = [models.model_name(name) for name in column_list(chosen, [])]
    task: str | None = meaning.task
    for name in names:
        task = models.task_for(name, task)
    if task == "outliers":
        raise ValueError("one-class has no right answers to be ranked by. Compare classifiers or regressors.")
    examples = read_examples(data, reading, meaning, task)

    from margrave.runtime.progress import progress_bar
    from margrave.tables.model import TableModel
    from margrave.tables.scores import METRICS
    from margrave.tables.validation import cross_validate, fold_numbers

    if len(examples) < 2 * folds:
        raise ValueError(f"{len(examples)} rows are too few for {folds} folds. Lower --folds.")
    numbers = fold_numbers(examples.target, folds, seed)
    candidates: list[tuple[str, list[str]]] = [(name, []) for name in names] or _suitable(examples)
    ranking: list[dict[str, Any]] = []
    failures = []
    with progress_bar("Comparing", len(candidates) * folds, shows_progress()) as advance:
        for name, settings in candidates:
            entry = {"model": " --set ".join([name, *settings])}
            model = TableModel(models.build(name, settings), scaling=meaning.scaling)
            try:
                _warm_up(model, examples, numbers)
                ranking.append(entry | cross_validate(model, examples, numbers, advance))
            except ValueError as error:
                failures.append(entry | {"error": str(error)})
    if not ranking:
        raise ValueError(failures[0]["error"])
    tell(*(f"Left out {failure['model']}: {failure['error']}" for failure in failures))
    ranking.sort(key=lambda entry: -entry["score"])
    baseline, *_ = [entry.pop("baseline") for entry in ranking]
    result = {"task": examples.target.task, "metric": METRICS[examples.target.task], "rows": len(examples)}
    result |= {"folds": folds, "models": ranking, "baseline": baseline, "left_out": failures}
    (say_json if as_json else _say_ranking)(result)


def _warm_up(model: Any, examples: Any, folds: Any) -> None:
    """Load the model's compiled code on a few rows, so that this does not count towards its time."""
    import numpy as np

    from margrave.tables.validation import score_held_out

    few = np.arange(len(examples)) % (1 + len(examples) // 200) == 0
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        score_held_out(model, examples.take(few), folds[few] == 0)


def _suitable(examples: Any) -> list[tuple[str, list[str]]]:
    import numpy as np

    from margrave.tables.parts import holds_counts

    linear = ["kernel=linear"]
    if examples.target.task == "regression":
        return [("svr", []), ("svr", linear), ("nu-svr", [])]
    used = [
        (column, examples.values[column.name])
        for column in examples.columns
        if column.name in examples.values
    ]
    kinds = {column.kind for column, _ in used}
    width = sum(
        cells.shape[1] if column.kind == "features" else len(column.levels) or 1 for column, cells in used
    )
    names = ["naive-bayes"]
    if kinds & {"number", "date", "features"} and width <= COVARIANCE_COLUMNS:
        names.append("normal-bayes")
    if kinds & {"number", "date"}:
        names.append("categorical-nb")
    is_counted = [
        holds_counts(cells) if column.kind == "features" else column.kind != "number" or not np.any(cells < 0)
        for column, cells in used
    ]
    if kinds & {"text", "features"} and all(is_counted):
        names += ["complement-nb", "bernoulli-nb"]  # On words, naive-bayes is multinomial-nb.
    if len(examples) > SVM_ROWS:
        tell(f"Left out the SVMs, which can take long on {len(examples):,} rows. Name them with --model.")
        return [(name, []) for name in names]
    return [("svc", []), ("svc", linear), *((name, []) for name in names)]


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
