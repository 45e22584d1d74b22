"""`margrave train`."""

import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from margrave.cli import models
from margrave.cli.applying import apply_to_files
from margrave.cli.checkpoints import Checkpoints
from margrave.cli.console import figure, say, say_json, shows_progress, tell
from margrave.cli.options import Data, Json, Meaning, Reading, Seed, with_groups
from margrave.cli.paths import STANDARD, check_paths
from margrave.cli.reports import describe_columns, say_columns, say_score
from margrave.cli.scheduler import Scheduler
from margrave.cli.sources import expand, workers_at
from margrave.cli.training_data import open_training_data

WATCHED_ROWS = 2000  # Fewer train before a progress bar could be read.
SLOW_SVM_ROWS = 200_000
REHEARSED_ROWS = 200


@with_groups
def train(
    data: Data,
    *,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "--model", "-m", metavar="NAME", help=f"{', '.join(models.MODELS)}. The default is svc or svr."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", "-s", metavar="NAME=VALUE", help="Any parameter of the model, as in C=10. Repeatable."
        ),
    ] = None,
    probability: Annotated[
        bool, Option("--probability", help="Have an SVM learn probabilities too.")
    ] = False,
    tune: Annotated[
        bool, Option("--tune", help="Search for an SVM's best parameters by cross-validation.")
    ] = False,
    grid: Annotated[
        list[str] | None, Option(metavar="NAME=A,B,C", help="Values for --tune to try. Repeatable.")
    ] = None,
    holdout: Annotated[
        float, Option(min=0, max=0.5, metavar="SHARE", help="The share of rows to score on; 0 skips scoring.")
    ] = 0.2,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Score on this file, and hold no rows out.")
    ] = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    as_json: Json = False,
    meaning: Meaning,
    reading: Reading,
) -> None:
    """Train a model on a table, score it, and save it."""
    from margrave.formats import format_of

    paths, tests = expand(data, scheduler), expand(test, scheduler)
    check_paths(output, *paths, *tests)
    if any(each.is_file() and path.is_file() and each.samefile(path) for each in tests for path in paths):
        raise ValueError("--test names a training file, so its score would flatter the model. Leave it out.")
    if output == STANDARD:
        raise ValueError("A model is saved in a file. Give -o a name that ends in .margrave.")
    is_export = output is not None and format_of(output) != "margrave"
    tune, holdout = tune or bool(grid), 0 if tests else holdout
    name = None if model is None else models.model_name(model)
    is_bayes = name is not None and name.endswith(("bayes", "nb"))
    with workers_at(scheduler) as workers, ExitStack() as stack:
        cluster, task = None if scheduler is None else workers, models.task_for(name, meaning.task)
        rows = open_training_data(
            stack, data, paths, cluster, is_bayes, reading, meaning, task, holdout, seed
        )

        from margrave.tables.encoding import suited
        from margrave.tables.model import TableModel

        name = name or ("svr" if rows.layout.target.task == "regression" else "svc")
        estimator = models.build(name, settings or (), tune, grid or ())
        if probability and not is_bayes:
            models.learn_probabilities(estimator, name, seed)
        if rows.layout.target.classes is not None:
            models.adopt_labels(estimator, rows.layout.target.classes.tolist())
        rows.layout = suited(rows.layout, estimator)
        if tune:  # The search cuts its folds in row order, and tables are often sorted.
            rows.shuffle()
        _check_tests(workers, rows.layout, tests, reading)
        result = _introduce(rows, name, estimator, as_json)
        # Whoever loads the model has not asked for progress bars, nor to write to this run's checkpoint.
        parameters = estimator.get_params()
        restored = {key: parameters[key] for key in ("verbose",) if key in parameters}
        restored |= {key: None for key in ("checkpoint",) if key in parameters}
        if shows_progress() and (tune or len(rows) > WATCHED_ROWS):
            models.watch(estimator)
        fitted = TableModel(estimator, scaling=meaning.scaling, missing=reading.missing or ())
        if output is not None and is_export and len(rows) > WATCHED_ROWS:
            _rehearse_export(fitted, rows.sample(REHEARSED_ROWS), output, restored)
        checkpoints = Checkpoints(estimator, paths, (holdout, seed, meaning, reading, scheduler is None))
        result["held_out"] = checkpoints.scored(lambda: _score_holdout(fitted, rows) if holdout else None)
        if output is not None or tests or result["held_out"] is None or tune:
            fitted = rows.fit(fitted)
        if tests:
            result["held_out"] = _score_files(workers, fitted, rows.usual_answer(), tests, reading)
    if output is not None:
        _save(fitted, output, restored)
    checkpoints.finish()
    if tune:
        search = fitted.estimator_
        result |= {"best_params": search.best_params_, "best_score": search.best_score_}
    result["output"] = output
    (say_json if as_json else _say_outcome)(result)


def _check_tests(workers: Any, layout: Any, paths: list[Path], reading: Reading) -> None:
    """Find a missing column now, and not after the fit."""
    from margrave.tables.matching import find_truth
    from margrave.tables.partitions import TableFile

    columns, has_header = layout.columns, layout.has_header
    if paths and layout.target.task != "outliers":
        expected = [column.name for column in columns]
        files = [TableFile(path, reading.options(), expected) for path in paths if path.is_file()]
        list(workers.stream(lambda file: [find_truth(next(iter(file)), None, columns, has_header)], files))


def _introduce(rows: Any, name: str, estimator: Any, as_json: bool) -> dict[str, Any]:
    """Say what is about to be trained, and return the start of the result."""
    target, columns = (
        rows.layout.target,
        describe_columns(rows.layout.columns, None if rows.missing else rows.layout.values),
    )
    for column in columns:
        if column["name"] in rows.missing and column["kind"] != "ignore":
            column["missing"] = rows.missing[column["name"]]
    if len(rows) > SLOW_SVM_ROWS and hasattr(estimator, "kernel"):
        tell(f"An SVM can take long on {len(rows):,} rows. --model naive-bayes takes seconds.")
    if not as_json:
        say_columns(columns)
        classes = "" if target.classes is None else f", {len(target.classes)} classes"
        say()
        say(f"Model: {models.title(estimator)} for {target.task}, on {len(rows):,} rows{classes}")
    return {"rows": len(rows), "task": target.task, "model": name, "columns": columns}


def _save(model: Any, output: Path, settings: dict[str, Any]) -> None:
    """Save the model with these parameters in place of this run's."""
    from margrave.formats import save

    for each in model.estimator, model.estimator_, getattr(model.estimator_, "best_estimator_", None):
        if each is not None:
            each.set_params(**settings)
    save(model, output)


def _rehearse_export(model: Any, sample: Any, output: Path, settings: dict[str, Any]) -> None:
    """Another tool's format holds only some models. Find out from a few rows whether it holds this one."""
    from sklearn.base import clone

    from margrave.formats import save

    trial = clone(model)
    trial.estimator.set_params(**settings)
    with warnings.catch_warnings(action="ignore"), TemporaryDirectory() as folder:
        try:
            trial.fit_examples(sample)
        except ValueError:
            return
        save(trial, Path(folder, output.name))


def _score_holdout(model: Any, rows: Any) -> dict[str, Any] | None:
    if rows.held_out_count < (2 if rows.layout.target.task == "regression" else 1):
        tell("There are too few rows to hold any out, so there is no score.")
        return None
    return rows.score_held_out(model).summary()


def _score_files(workers: Any, model: Any, guess: Any, paths: list[Path], reading: Reading) -> dict[str, Any]:
    from margrave.tables.scores import Scorecard

    def score(batches: Iterable[Any]) -> list[Scorecard]:
        card = Scorecard(model.task_, guess)
        for batch in batches:
            card.add_table(model, batch)
        return [card]

    return reduce(Scorecard.merge, apply_to_files(workers, score, model, paths, reading)).summary()


def _say_outcome(result: dict[str, Any]) -> None:
    if "best_params" in result:
        chosen = ", ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in result["best_params"].items()
        )
        say(f"Tuned: {chosen} (cross-validated score {figure(result['best_score'])})")
    if result["held_out"] is not None:
        say_score(result["held_out"], "held-out")
    if result["output"] is None:
        tell("The model is not saved. To keep it, add -o model.margrave")
    else:
        say(f"Saved {result['output']}, trained on all {result['rows']:,} rows")
