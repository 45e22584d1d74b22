"""What `margrave train` and `margrave compare` do with a dataset."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from margrave.runtime.errors import InputError
from margrave.runtime.progress import progress_bar
from margrave.tables.columns.target import REGRESSION
from margrave.tables.dataset import GROUP, Dataset
from margrave.tables.encoding.fitting import holds_only_counts
from margrave.tables.evaluation import validation
from margrave.tables.evaluation.checkpoints import Checkpoints
from margrave.tables.evaluation.metrics import METRICS
from margrave.tables.evaluation.scorecard import Scorecard, beats_guessing
from margrave.tables.model import TableModel
from margrave.tables.training import fit_rule

# Above this, the default model and the kernel SVMs are compared only if they are named.
KERNEL_ROWS = 100_000
COVARIANCE_COLUMNS = 1000
# The default model's own errors come from a sample. With this many, those of the held-out rows are better.
_ENOUGH_ERRORS = 500


def train_and_score(
    model: TableModel,
    dataset: Dataset,
    holdout: float,
    checkpoints: Checkpoints,
    test: Callable[[TableModel], Scorecard] | None = None,
    is_wanted: bool = True,
) -> dict[str, Any]:
    """Score the model on a share of the rows or by `test`. Fit it to all rows, at least if it `is_wanted`.

    The result has "held_out", which may be None, and "checks": the scores on unseen identifiers and latest
    rows.
    """
    result = checkpoints.scored("held-out", partial(_score, model, dataset, holdout))
    checks = (
        checkpoints.scored(role, partial(_check, model, dataset, holdout, role, column))
        for role, column in (dataset.groupings.items() if result["held_out"] else ())
    )
    result["checks"] = list(filter(None, checks))
    errors = result.pop("errors", None)
    if is_wanted or test or result["held_out"] is None:
        model.fit_dataset(dataset)
        if test:
            result["held_out"] = validation.summarise(model, dataset, card := test(model), None)
            errors = _errors(card)
        is_better = errors is not None and (model.trained_.errors is None or len(errors[0]) >= _ENOUGH_ERRORS)
        if is_better:
            model.trained_.learn_errors(*map(np.array, errors))
    validation.without_run_settings(model)
    return result


def _score(model: TableModel, dataset: Dataset, share: float) -> dict[str, Any]:
    if not (share and validation.is_usable(dataset, split := dataset.splitter.held_out(share))):
        return {"held_out": None}
    card = validation.score_split(model, dataset, split)
    return {"held_out": validation.summarise(model, dataset, card, split.train), "errors": _errors(card)}


def _errors(card: Scorecard) -> tuple[list[float], list[float]] | None:
    """A regression's true and predicted amounts, in the rows that have any weight."""
    if card.task != REGRESSION:
        return None
    counted = card.sample.take(card.sample.weights > 0)
    return counted.truth.tolist(), counted.predicted.tolist()


def _check(
    model: TableModel, dataset: Dataset, share: float, role: str, column: str
) -> dict[str, Any] | None:
    """Score on other groups or later rows. The model cuts its own folds as the one that is delivered does."""
    other = dataset.split_by(column, None) if role == GROUP else dataset.split_by(None, column)
    if not validation.is_usable(other, split := other.splitter.held_out(share)):
        return None
    try:
        card = validation.score_split(model, other, split, dataset.splitter)
        return {"split": role, "column": column} | validation.summarise(model, other, card, split.train)
    except InputError as error:  # The earlier rows, say, may be all of one class.
        return {"split": role, "column": column, "error": str(error)}


def suitable_models(dataset: Dataset) -> list[str]:
    """The names of the models that are worth comparing on a table."""
    is_short = dataset.rows <= KERNEL_ROWS
    if dataset.target.task == REGRESSION:
        return ["auto", "svr", "nu-svr"] * is_short + ["linear-svr"]
    used, names = dataset.schema.used, ["auto", "svc"] * is_short + ["linear-svc", "naive-bayes"]
    kinds = {column.kind for column in used}
    width = dataset.schema.matrix_width or sum(len(column.levels) or 1 for column in used)
    if kinds & {"number", "date", "features"} and width <= COVARIANCE_COLUMNS:
        names.append("normal-bayes")
    if kinds & {"number", "date"}:
        names.append("categorical-nb")
    if kinds & {"text", "features"} and holds_only_counts(dataset):
        names += ["complement-nb", "bernoulli-nb"]  # On words, naive-bayes is multinomial-nb.
    return names


def compare_models(
    models: Mapping[str, TableModel], dataset: Dataset, folds: int, verbose: bool = False
) -> dict[str, Any]:
    """Rank models that share a metric by the same folds. Any that refuses the table is left out."""
    if dataset.rows < 2 * folds:
        raise InputError(f"{dataset.rows} rows are too few for {folds} folds. Lower --folds.")
    first = next(iter(models.values()))
    metric, ranking, failures = (
        fit_rule(dataset, first.metric, first.positive).metric,
        list[dict[str, Any]](),
        [],
    )
    with progress_bar("Comparing", len(models) * folds, verbose) as advance:
        for name, model in models.items():
            try:
                ranking.append({"model": name} | validation.cross_validate(model, dataset, folds, advance))
            except InputError as error:
                failures.append({"model": name, "error": str(error)})
    if not ranking:
        raise InputError(failures[0]["error"])
    ranking.sort(key=lambda entry: -METRICS[metric].sign * entry["score"])
    baseline, *_ = [entry.pop("baseline") for entry in ranking]
    for entry in ranking:
        entry["beats_guessing"] = beats_guessing(metric, entry["score"], entry["interval"], baseline)
    result = {"task": dataset.target.task, "metric": metric, "rows": dataset.rows, "folds": folds}
    return result | {"models": ranking, "baseline": baseline, "left_out": failures}
