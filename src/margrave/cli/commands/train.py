"""`margrave train`."""

from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from margrave.cli import models
from margrave.cli.console import figure, say, say_json, shows_progress, tell
from margrave.cli.inputs import expand, open_dataset, score_files
from margrave.cli.options import Data, Json, Meaning, Reading, Seed, with_groups
from margrave.cli.paths import STANDARD, check_paths
from margrave.cli.reports import describe_columns, say_columns, say_headline, say_score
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
            "--model", "-m", metavar="NAME", help=f"auto, which is the default, {', '.join(models.MODELS)}."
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
    from margrave.formats import format_of, save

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

        from margrave.tables import training
        from margrave.tables.evaluation.checkpoints import Checkpoints
        from margrave.tables.workflows import train_and_score

        # These flags are about an SVM's parameters and preprocessing, which auto would choose for itself.
        wants_svm = settings or tune or meaning.scaling != "standard"
        if name is None and (wants_svm or is_export):
            name = "svr" if dataset.target.task == "regression" else "svc"
        elif name == models.AUTO and meaning.scaling != "standard":
            raise InputError("auto chooses its own scaling. Leave out --scaling, or name another --model.")
        estimator = models.build(name := name or models.AUTO, settings or (), tune, grid or ())
        fitted = meaning.model(estimator, reading.missing or ())
        if probability and dataset.target.task != "classification":
            raise InputError(
                f"{name} gives no probabilities here, as only classifiers do. Leave out --probability."
            )
        if estimator is not None:
            if probability and not isinstance(estimator, training.PartitionLearner):
                models.learn_probabilities(estimator, seed)
            if name == "one-class" and not models.sets("nu", settings or ()):
                fitted.set_params(outlier_share=models.OUTLIER_SHARE, estimator__nu=models.OUTLIER_SHARE)
            models.adopt_labels(estimator, dataset.target.classes.tolist())
            dataset = training.suited(dataset, estimator)
        training.fit_rule(dataset, meaning.metric, meaning.positive)  # Refuse these before any long work.
        _check_tests(workers, dataset, tests, reading)
        result = _introduce(dataset, name, estimator, as_json)
        watched = fitted if estimator is None else estimator
        if (
            "verbose" in vars(watched)
            and shows_progress()
            and (tune or not estimator or dataset.rows > WATCHED_ROWS)
        ):
            watched.set_params(verbose=True)
        if output is not None and is_export and dataset.rows > WATCHED_ROWS:
            _rehearse_export(fitted, dataset, output.name)
        checkpoints = Checkpoints(estimator, paths, (holdout, seed, meaning, reading), tell)
        score_tests = partial(score_files, workers, paths=tests, reading=reading, weight=meaning.weight)
        is_wanted = output is not None or tune or estimator is None
        result |= train_and_score(
            fitted, dataset, holdout, checkpoints, score_tests if tests else None, is_wanted
        )
    if holdout and result["held_out"] is None:
        tell("There are too few rows to hold any out, so there is no score.")
    if output is not None:
        save(fitted, output)
    checkpoints.finish()
    if tune:
        result |= {"best_params": fitted.estimator_.best_params_, "best_score": fitted.estimator_.best_score_}
    if estimator is None:
        result |= {"choice": fitted.choice_, "rows_learnt": fitted.n_rows_}
    if as_json:
        say_json(result | {"output": output})
    else:
        _say_outcome(result | {"output": output}, bool(tests))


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


def _introduce(
    dataset: "Dataset", name: str, estimator: "BaseEstimator | None", as_json: bool
) -> dict[str, Any]:
    """Say what is about to be trained, and return the start of the result."""
    target, rows, columns = dataset.target, dataset.rows, describe_columns(dataset.schema, dataset.missing)
    if rows > SLOW_SVM_ROWS and estimator is not None and "kernel" in estimator.get_params():
        tell(f"An SVM can take long on {rows:,} rows. --model naive-bayes takes seconds.")
    if not as_json:
        say_columns(columns)
        classes = f", {len(target.classes)} classes" if len(target.classes) else ""
        title = name if estimator is None else models.title(estimator)
        say()
        say(f"Model: {title} for {target.task}, on {rows:,} rows{classes}")
    result = {
        "rows": rows,
        "skipped": dataset.skipped,
        "task": target.task,
        "model": name,
        "columns": columns,
    }
    return result | {"group": dataset.splitter.group, "time": dataset.splitter.time}


def _rehearse_export(model: "TableModel", dataset: "Dataset", name: str) -> None:
    """Another tool's format holds only some models. Find out from a few rows whether it holds this one."""
    from margrave.formats import save
    from margrave.tables.evaluation.validation import fit_trial

    if (trial := fit_trial(model, dataset)) is not None:
        with TemporaryDirectory() as folder:
            save(trial, Path(folder, name))


def _say_outcome(result: dict[str, Any], has_test_file: bool) -> None:
    if "best_params" in result:
        chosen = ", ".join(
            f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}"
            for key, value in result["best_params"].items()
        )
        say(f"Tuned: {chosen} (cross-validated score {figure(result['best_score'])})")
    if "choice" in result:
        say(f"Chose {result['choice']}")
    if result["held_out"] is not None:
        role = "time" if result["time"] else "group"
        is_split = result[role] and not has_test_file  # A test file may share the groups, or be earlier.
        say_score(result["held_out"], _held_out(role, result[role]) if is_split else "held-out")
    for check in result["checks"]:
        opening = _held_out(check["split"], check["column"])
        if "error" in check:
            say(f"{opening} there is no score. {check['error']}")
            continue
        say_headline(check, opening)
        if _is_worse(check, result["held_out"]):
            say(f"For such rows, trust this score, and train with --{check['split']} {check['column']!r}.")
    if result["output"] is None:
        tell("The model is not saved. To keep it, add -o model.margrave")
    else:
        learnt = result.get("rows_learnt", result["rows"])
        say(f"Saved {result['output']}, trained on {'all ' * (learnt == result['rows'])}{learnt:,} rows")


def _is_worse(check: dict[str, Any], held_out: dict[str, Any]) -> bool:
    """Whether a check is worse than the held-out score by more than chance.

    A check on a few groups has a wide interval. If only it may be guessing, the other interval decides.
    """
    from margrave.tables.evaluation.metrics import METRICS

    sign = -1 if check["metric"] == "outlier_share" else METRICS[check["metric"]].sign
    if held_out.get("beats_guessing") and not check["beats_guessing"]:
        return all(sign * (end - check["score"]) > 0 for end in held_out["interval"])
    return all(sign * (held_out["score"] - end) > 0 for end in check["interval"])


def _held_out(role: str, column: str) -> str:
    return f"On the latest rows by {column!r}," if role == "time" else f"On unseen values of {column!r},"
