"""`margrave train`."""

from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from margrave.cli import models
from margrave.cli.checkpoints import Checkpoints
from margrave.cli.console import figure, say, say_json, shows_progress, tell
from margrave.cli.inputs import expand, open_dataset, score_files
from margrave.cli.options import Data, Json, Meaning, Reading, Seed, with_groups
from margrave.cli.paths import STANDARD, check_paths
from margrave.cli.reports import describe_columns, say_columns, say_score
from margrave.cli.scheduler import Scheduler, workers_at
from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from margrave.tables import TableModel
    from margrave.tables.dataset import Dataset
    from margrave.tables.partitions import Workers

WATCHED_ROWS = 2000  # Fewer train before a progress bar could be read.
SLOW_SVM_ROWS = 200_000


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
        raise InputError("--test names a training file, so its score would flatter the model. Leave it out.")
    if output == STANDARD:
        raise InputError("A model is saved in a file. Give -o a name that ends in .margrave.")
    is_export = output is not None and format_of(output) != "margrave"
    tune, holdout = tune or bool(grid), 0 if tests else holdout
    name = None if model is None else models.model_name(model)
    with workers_at(scheduler) as workers:
        dataset = open_dataset(
            workers, data, paths, reading, meaning, models.task_for(name, meaning.task), seed
        )

        from margrave.tables import TableModel, training
        from margrave.tables.evaluation import validation

        name = name or ("svr" if dataset.target.task == "regression" else "svc")
        estimator = models.build(name, settings or (), tune, grid or ())
        if probability and not isinstance(estimator, training.PartitionLearner):
            models.learn_probabilities(estimator, name, seed)
        models.adopt_labels(estimator, dataset.target.classes.tolist())
        dataset = training.suited(dataset, estimator)
        _check_tests(workers, dataset, tests, reading)
        result = _introduce(dataset, name, estimator, as_json)
        # Whoever loads the model has not asked for this run's progress bars, folds or checkpoint.
        parameters = estimator.get_params()
        restored = {key: parameters[key] for key in ("verbose", "cv") if key in parameters}
        restored |= {key: None for key in ("checkpoint",) if key in parameters}
        if "verbose" in parameters and shows_progress() and (tune or dataset.rows > WATCHED_ROWS):
            estimator.set_params(verbose=True)
        if tune:
            training.shuffle_folds(estimator, seed)
        fitted = TableModel(estimator, scaling=meaning.scaling, missing=reading.missing or ())
        if output is not None and is_export and dataset.rows > WATCHED_ROWS:
            _rehearse_export(fitted, dataset, output.name, restored)
        checkpoints = Checkpoints(estimator, paths, (holdout, seed, meaning, reading))
        result["held_out"] = checkpoints.scored(lambda: _score_holdout(fitted, dataset, holdout))
        if output is not None or tests or result["held_out"] is None or tune:
            fitted.fit_dataset(dataset)
        if tests:
            card = score_files(workers, fitted, tests, reading)
            result["held_out"] = card.summary(validation.usual_answer(dataset))
    if output is not None:
        _save(fitted, output, restored)
    checkpoints.finish()
    if tune:
        search = fitted.estimator_
        result |= {"best_params": search.best_params_, "best_score": search.best_score_}
    result["output"] = output
    (say_json if as_json else _say_outcome)(result)


def _check_tests(workers: "Workers", dataset: "Dataset", paths: list[Path], reading: Reading) -> None:
    """Find a missing column now, and not after the fit."""
    from margrave.tables.files.parts import table_files

    schema = dataset.schema
    if dataset.target.task != "outliers":
        files = table_files(
            [path for path in paths if path.is_file()],
            reading.options(),
            [each.name for each in schema.columns],
        )
        list(workers.stream(lambda file: map(schema.find_answers, islice(file, 1)), files))


def _introduce(dataset: "Dataset", name: str, estimator: "BaseEstimator", as_json: bool) -> dict[str, Any]:
    """Say what is about to be trained, and return the start of the result."""
    target, rows, columns = dataset.target, dataset.rows, describe_columns(dataset.schema, dataset.missing)
    if rows > SLOW_SVM_ROWS and "kernel" in estimator.get_params():
        tell(f"An SVM can take long on {rows:,} rows. --model naive-bayes takes seconds.")
    if not as_json:
        say_columns(columns)
        classes = f", {len(target.classes)} classes" if len(target.classes) else ""
        say()
        say(f"Model: {models.title(estimator)} for {target.task}, on {rows:,} rows{classes}")
    return {"rows": rows, "skipped": dataset.skipped, "task": target.task, "model": name, "columns": columns}


def _save(model: "TableModel", output: Path, settings: dict[str, object]) -> None:
    """Save the model with these parameters in place of this run's."""
    from margrave.formats import save
    from margrave.tables.training import best_of

    for each in model.estimator, model.estimator_, best_of(model.estimator_):
        if each is not None:
            each.set_params(**{key: value for key, value in settings.items() if key in each.get_params()})
    save(model, output)


def _rehearse_export(model: "TableModel", dataset: "Dataset", name: str, settings: dict[str, object]) -> None:
    """Another tool's format holds only some models. Find out from a few rows whether it holds this one."""
    from sklearn.base import clone

    from margrave.tables.evaluation.validation import fit_trial

    quiet = clone(model).set_params(**{f"estimator__{key}": value for key, value in settings.items()})
    if (trial := fit_trial(quiet, dataset)) is not None:
        with TemporaryDirectory() as folder:
            _save(trial, Path(folder, name), {})


def _score_holdout(model: "TableModel", dataset: "Dataset", share: float) -> dict[str, Any] | None:
    from margrave.tables.evaluation.validation import held_out, score_rows

    if share and (held := held_out(dataset, share)):
        return score_rows(model, dataset, held)
    if share:
        tell("There are too few rows to hold any out, so there is no score.")
    return None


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
