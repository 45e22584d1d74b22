"""`margrave train`."""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from typer import Option

from margrave.cli import models
from margrave.cli.console import figure, say, say_json, shows_progress, tell
from margrave.cli.inputs import model_batches, read_examples
from margrave.cli.options import Data, Json, Meaning, Reading, Seed, with_groups
from margrave.cli.paths import STANDARD, check_paths
from margrave.cli.reports import describe_columns, say_columns, say_score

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
    as_json: Json = False,
    meaning: Meaning,
    reading: Reading,
) -> None:
    """Train a model on a table, score it, and save it."""
    from margrave.formats import format_of, save

    check_paths(output, data, test)
    if output == STANDARD:
        raise ValueError("A model is saved in a file. Give -o a name that ends in .margrave.")
    is_export = output is not None and format_of(output) != "margrave"
    tune = tune or bool(grid)
    name = None if model is None else models.model_name(model)
    examples = read_examples(data, reading, meaning, models.task_for(name, meaning.task))

    from margrave.tables.encoding import suited
    from margrave.tables.model import TableModel

    if tune:  # The search cuts its folds in row order, and tables are often sorted.
        examples = examples.shuffled(seed)
    target = examples.target
    name = name or ("svr" if target.task == "regression" else "svc")
    learns_odds = probability and not name.endswith(("bayes", "nb"))
    estimator = models.build(name, [*(settings or ()), *["probability=true"] * learns_odds], tune, grid or ())
    if "random_state" in estimator.get_params() and estimator.random_state is None and learns_odds:
        estimator.set_params(random_state=seed)
    if target.classes is not None:
        models.adopt_labels(estimator, target.classes.tolist())
    if len(examples) > SLOW_SVM_ROWS and hasattr(estimator, "kernel"):
        tell(f"An SVM can take long on {len(examples):,} rows. --model naive-bayes takes seconds.")
    examples = suited(examples, estimator)
    result: dict[str, Any] = {"rows": len(examples), "task": target.task, "model": name}
    result["columns"] = describe_columns(examples.columns, examples.values)
    if not as_json:
        say_columns(result["columns"])
        classes = "" if target.classes is None else f", {len(target.classes)} classes"
        say()
        say(f"Model: {models.title(estimator)} for {target.task}, on {len(examples):,} rows{classes}")
    quiet = estimator.get_params().get("verbose")
    if shows_progress() and (tune or len(examples) > WATCHED_ROWS):
        models.watch(estimator)
    fitted = TableModel(estimator, scaling=meaning.scaling, missing=reading.missing or ())
    if output is not None and is_export and len(examples) > WATCHED_ROWS:
        _rehearse_export(fitted, examples, output)
    result["held_out"] = None if test else _score_holdout(fitted, examples, holdout, seed)
    if output is not None or test is not None or result["held_out"] is None or tune:
        fitted.fit_examples(examples)
    if test is not None:
        result["held_out"] = _score_file(fitted, examples, test, reading)
    if output is not None:
        if quiet is not None:  # Whoever loads the model has not asked for progress bars.
            for each in (
                estimator,
                fitted.estimator_,
                getattr(fitted.estimator_, "best_estimator_", estimator),
            ):
                each.set_params(verbose=quiet)
        save(fitted, output)
    if tune:
        search = fitted.estimator_
        result |= {"best_params": search.best_params_, "best_score": search.best_score_}
    result["output"] = output
    (say_json if as_json else _say_outcome)(result)


def _rehearse_export(model: Any, examples: Any, output: Path) -> None:
    """Another tool's format holds only some models. Find out from a few rows whether it holds this one."""
    from sklearn.base import clone

    from margrave.formats import save
    from margrave.tables.validation import held_out_rows

    with warnings.catch_warnings(action="ignore"), TemporaryDirectory() as folder:
        try:
            trial = clone(model).fit_examples(examples, held_out_rows(examples.target, 200 / len(examples)))
        except ValueError:
            return
        save(trial, Path(folder, output.name))


def _score_holdout(model: Any, examples: Any, share: float, seed: int) -> dict[str, Any] | None:
    from margrave.tables.validation import held_out_rows, score_held_out

    if not share:
        return None
    held = held_out_rows(examples.target, share, seed)
    if held.sum() < (2 if examples.target.task == "regression" else 1):
        tell("There are too few rows to hold any out, so there is no score.")
        return None
    return score_held_out(model, examples, held).summary()


def _score_file(model: Any, examples: Any, test: Path, reading: Reading) -> dict[str, Any]:
    from margrave.tables.scores import Scorecard, usual_answer

    card = Scorecard(model.task_, usual_answer(examples.target))
    for batch in model_batches(model, test, reading):
        card.add_table(model, batch)
    return card.summary()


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
