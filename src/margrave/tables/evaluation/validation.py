"""Scoring a model on rows that neither it nor its preprocessing was trained on."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from margrave.tables.columns.statistics import Summary
from margrave.tables.columns.target import CLASSIFICATION, REGRESSION
from margrave.tables.dataset import Dataset, Examples, Selection
from margrave.tables.evaluation.metrics import Scorecard
from margrave.tables.evaluation.splits import in_fold, in_sample
from margrave.tables.model import TableModel

TRIAL_ROWS = 200


def usual_answer(dataset: Dataset, rows: Selection = None) -> Any:
    """The commonest class, or the mean."""
    if dataset.target.task != CLASSIFICATION:
        return dataset.fold(lambda examples: Summary.of(examples.target.values), rows, ()).mean
    classes = dataset.target.classes.tolist()
    return classes[
        dataset.fold(lambda each: np.bincount(each.target.values, minlength=len(classes)), rows, ()).argmax()
    ]


def held_out(dataset: Dataset, share: float) -> Selection:
    """Choose about `share` of each class, or None if that leaves too few rows for a score."""
    held = partial(in_sample, round(share * dataset.rows), dataset.rows)
    count = dataset.fold(lambda examples: len(examples.target.values), held, ()) or 0
    return held if count > (dataset.target.task == REGRESSION) else None


def score_rows(
    model: TableModel, dataset: Dataset, held: Callable[[np.ndarray], np.ndarray]
) -> dict[str, Any]:
    """Train a copy of the model on the rows that are not `held`, and score it on those that are."""

    def training(ranks: np.ndarray) -> np.ndarray:
        return ~held(ranks)

    def score(examples: Examples) -> Scorecard:
        return Scorecard.of(examples.target, fitted.predict_features(fitted.encode(examples.values)))

    fitted = clone(model).fit_dataset(dataset, training)
    return dataset.fold(score, held).summary(usual_answer(dataset, training))


def fit_trial(model: TableModel, dataset: Dataset) -> TableModel | None:
    """Fit a copy of the model to a few rows. It is None if they are too few for it."""
    rows = partial(in_sample, min(TRIAL_ROWS, dataset.rows), dataset.rows)
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        trial = clone(model).fit_dataset(dataset, rows)
        dataset.fold(lambda examples: len(trial.predict_features(trial.encode(examples.values))), rows)
        return trial
    return None


def cross_validate(
    model: TableModel, dataset: Dataset, folds: int, advance: Callable[[float], None]
) -> dict[str, Any]:
    """Return the folds' scores, their mean and standard deviation, the baseline and the seconds a fold."""
    fit_trial(model, dataset)  # This loads the model's compiled code, which must not count towards its time.
    start, summaries = time.perf_counter(), []
    for held in (partial(in_fold, fold, folds) for fold in range(folds)):
        if dataset.fold(lambda examples: 1, held, ()):
            summaries.append(score_rows(model, dataset, held))
        advance(1)
    scores = [summary["score"] for summary in summaries]
    return {
        "score": float(np.mean(scores)),
        "spread": float(np.std(scores)),
        "seconds": (time.perf_counter() - start) / len(scores),
        "scores": scores,
        "baseline": float(np.mean([summary["baseline"]["score"] for summary in summaries])),
    }
