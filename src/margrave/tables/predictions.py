"""A model's answers for a table, as a table."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from margrave.tables.model import TableModel
from margrave.tables.scores import class_positions
from margrave.tables.table import Table
from margrave.tables.targets import CLASSIFICATION, REGRESSION, label_text


def require_outputs(model: TableModel, probabilities: bool, scores: bool) -> None:
    if scores and model.task_ == REGRESSION:
        raise ValueError("A regression model has no scores beside its predictions. Leave out --scores.")
    if probabilities and not hasattr(model.scorer_, "predict_proba"):
        remedy = (
            "Train it with --probability, or ask for --scores"
            if model.task_ == CLASSIFICATION
            else "Only classifiers do"
        )
        raise ValueError(f"This model gives no probabilities. {remedy}.")


def class_scores(model: TableModel, features: Any) -> np.ndarray:
    """An SVM's decision values, or a Bayes model's joint log-probabilities."""
    scorer = model.scorer_
    return (
        scorer.decision_function(features)
        if hasattr(scorer, "decision_function")
        else scorer.predict_joint_log_proba(features)
    )


def prediction_frame(
    model: TableModel,
    table: Table,
    probabilities: bool = False,
    scores: bool = False,
    keep: Sequence[str] = (),
) -> pl.DataFrame:
    """The columns to `keep`, then `prediction`, each `probability_CLASS`, and `score` or `score_CLASS`."""
    features = model.features(table)
    answers = {"prediction": _predictions(model, model.predict_features(features))}
    labels = list(map(label_text, model.classes_.tolist())) if model.task_ == CLASSIFICATION else []
    if probabilities:
        answers |= zip(
            [f"probability_{label}" for label in labels], model.scorer_.predict_proba(features).T, strict=True
        )
    if scores:
        values = class_scores(model, features)
        if values.ndim == 2 and getattr(model.scorer_, "decision_function_shape", "") == "ovo":
            labels = [f"{first}_vs_{second}" for first, second in combinations(labels, 2)]
        names = ["score"] if values.ndim == 1 else [f"score_{label}" for label in labels]
        answers |= zip(names, values.reshape(len(table), -1).T, strict=True)
    kept = {}
    for name in keep:
        heading = name
        while heading in answers or (heading != name and heading in keep):
            heading = f"input_{heading}"
        # A batch of JSON Lines may lack a field that the first one had.
        kept[heading] = table.cells(name) if name in table.frame.columns else pl.Series([None] * len(table))
    return pl.DataFrame(kept | answers)


def _predictions(model: TableModel, predicted: np.ndarray) -> Any:
    if model.task_ != CLASSIFICATION or predicted.dtype.kind in "iub":
        return predicted
    positions = class_positions(predicted, model.classes_)
    if predicted.dtype.kind == "f" and (model.classes_ % 1 == 0).all():
        return model.classes_.astype(np.int64)[positions]
    labels = list(map(label_text, model.classes_.tolist()))
    return pl.Series(labels, dtype=pl.Enum(labels)).gather(positions)
