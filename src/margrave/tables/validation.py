"""Scoring a model on rows that it was not trained on."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from margrave.tables.examples import Examples
from margrave.tables.model import TableModel
from margrave.tables.scores import Scorecard, usual_answer
from margrave.tables.targets import CLASSIFICATION, Target

_DRAWN_ROWS = 1_000_000  # Among so many, chance alone keeps the classes in proportion.


def _dealt(target: Target, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows shuffled and then grouped by class, and which of them are alone in their class.

    Every nth row of that order is a sample with the classes in proportion. Unlike scikit-learn's splitters,
    this takes a class of any size.
    """
    order = np.random.default_rng(seed).permutation(len(target.values))
    if target.task != CLASSIFICATION:
        return order, np.zeros(len(order), bool)
    codes = target.values.astype(np.uint16)  # Short integers sort in linear time.
    return order[codes[order].argsort(kind="stable")], (np.bincount(codes) == 1)[codes]


def held_out_rows(target: Target, share: float, seed: int = 0) -> np.ndarray:
    """Mark about `share` of each class's rows, and leave every class a row to train on."""
    if len(target.values) > _DRAWN_ROWS:
        held = np.random.default_rng(seed).random(len(target.values), np.float32) < share
        if target.task == CLASSIFICATION:
            held &= (np.bincount(target.values, ~held) > 0)[target.values]
        return held
    order, is_alone = _dealt(target, seed)
    count = round(share * len(order))
    held = np.zeros(len(order), bool)
    held[order[((np.arange(count) + 0.5) * len(order) / max(count, 1)).astype(np.intp)]] = True
    return held & ~is_alone


def fold_numbers(target: Target, folds: int, seed: int = 0) -> np.ndarray:
    """The fold in which each row is scored, or -1 for a row that alone must teach its class."""
    order, is_alone = _dealt(target, seed)
    numbers = np.empty(len(order), np.intp)
    numbers[order] = np.arange(len(order)) % folds
    return np.where(is_alone, -1, numbers)


def score_held_out(model: TableModel, examples: Examples, held: np.ndarray) -> Scorecard:
    """Train a copy of the model, preprocessing included, on the other rows, and score it on those `held`."""
    testing = examples.take(held)
    card = Scorecard(examples.target.task, usual_answer(examples.target.take(~held)))
    card.add(testing.target, clone(model).fit_examples(examples, ~held).predict(testing))
    return card


def cross_validate(
    model: TableModel, examples: Examples, folds: np.ndarray, advance: Callable[[float], None]
) -> dict[str, Any]:
    """The mean score over the folds, its standard deviation, the baseline's mean, and the seconds a fold."""
    start, summaries = time.perf_counter(), []
    for fold in np.unique(folds[folds >= 0]):
        summaries.append(score_held_out(model, examples, folds == fold).summary())
        advance(1)
    scores = [summary["score"] for summary in summaries]
    return {
        "score": float(np.mean(scores)),
        "spread": float(np.std(scores)),
        "seconds": (time.perf_counter() - start) / len(scores),
        "scores": scores,
        "baseline": float(np.mean([summary["baseline"]["score"] for summary in summaries])),
    }
