"""Scoring a model on rows that neither it nor its preprocessing was trained on."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from sklearn.base import clone

from margrave.runtime.errors import InputError
from margrave.tables.columns.target import CLASSIFICATION, REGRESSION
from margrave.tables.dataset import Dataset, Examples
from margrave.tables.evaluation.metrics import METRICS
from margrave.tables.evaluation.scorecard import Scorecard
from margrave.tables.evaluation.splits import Selection, Split, Splitter
from margrave.tables.model import TableModel
from margrave.tables.training import fit_rule

TRIAL_ROWS = 200


def usual_answer(dataset: Dataset, rows: Selection = None) -> Any:
    """The commonest class, or the mean."""
    task, classes = dataset.target.task, dataset.target.classes.tolist()

    def sums(examples: Examples) -> np.ndarray:
        answers = examples.target.values
        weights = np.ones(len(answers)) if examples.weights is None else examples.weights
        if task == CLASSIFICATION:
            return np.bincount(answers, weights, len(classes))
        return np.array([weights / dataset_weight @ answers, weights.sum() / dataset_weight])

    dataset_weight = dataset.totals.sum()
    found = dataset.fold(sums, rows, ())
    return classes[found.argmax()] if task == CLASSIFICATION else found[0] / found[1]


def is_usable(dataset: Dataset, split: Split) -> bool:
    """Whether a split leaves rows to train on, and enough for a score."""
    return dataset.count(split.test) > (dataset.target.task == REGRESSION) and dataset.count(split.train) > 0


def score_split(
    model: TableModel, dataset: Dataset, split: Split, inner: Splitter | None = None
) -> Scorecard:
    """Train a copy of the model on one side and score it on the other. `inner` cuts any folds of its own."""
    training = replace(dataset, splitter=inner or dataset.splitter)
    fitted = clone(model).fit_dataset(training, split.train, profiles=False)
    return dataset.fold(fitted.score_examples, split.test)


def summarise(model: TableModel, dataset: Dataset, card: Scorecard, training: Selection) -> dict[str, Any]:
    rule = fit_rule(dataset, model.metric, model.positive)
    positive = None if rule.positive is None else dataset.target.classes[rule.positive]
    return card.summary(rule.metric, positive, usual_answer(dataset, training))


def fit_trial(model: TableModel, dataset: Dataset) -> TableModel | None:
    """Quietly fit a copy of the model to a few rows. It is None if they are too few."""
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        rows, _ = dataset.drawn(TRIAL_ROWS, None)
        trial = without_run_settings(clone(model)).fit_dataset(dataset, rows)
        dataset.fold(trial.score_examples, rows)
        return trial
    return None


def without_run_settings(model: TableModel) -> TableModel:
    """Whoever loads a model has not asked for the progress bars or the checkpoint of its training."""
    fitted = getattr(model, "estimator_", None)
    for each in model, model.estimator, fitted, getattr(fitted, "best_estimator_", None):
        own = {} if each is None else each.get_params(deep=False)
        if settings := {
            key: value for key, value in (("verbose", False), ("checkpoint", None)) if own.get(key)
        }:
            each.set_params(**settings)  # type: ignore[union-attr]
    return model


def cross_validate(
    model: TableModel, dataset: Dataset, folds: int, advance: Callable[[float], None]
) -> dict[str, Any]:
    """Return each metric's mean over the folds; and the headline's scores, spread, interval and baseline."""
    if model.estimator is not None:
        # This loads the model's compiled code, which must not count towards its time.
        fit_trial(model, dataset)
    start, cards, summaries, faults = time.perf_counter(), [], [], []
    for split in dataset.splitter.folds(folds):
        if dataset.count(split.test):
            cards.append(score_split(model, dataset, split))
            try:
                summaries.append(summarise(model, dataset, cards[-1], split.train))
            except InputError as error:  # A fold may lack a class that the metric needs.
                faults.append(error)
        advance(1)
    if not summaries:
        raise faults[0] if faults else InputError("No rows can be held out. Give more rows of each class.")
    seconds = (time.perf_counter() - start) / len(cards)
    pooled = summarise(model, dataset, reduce(Scorecard.merge, cards), None)
    scores = [summary["score"] for summary in summaries]
    means = {name: [each[name] for each in summaries if name in each] for name in METRICS}
    return {
        "score": (score := float(np.mean(scores))),
        "spread": float(np.std(scores)),
        "interval": [end + score - pooled["score"] for end in pooled["interval"]],
        **{name: float(np.mean(own)) for name, own in means.items() if own},
        "seconds": seconds,
        "scores": scores,
        "baseline": float(np.mean([summary["baseline"]["score"] for summary in summaries])),
    }
