"""A model's answers for a table, as a table."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import label_text
from margrave.tables.columns.target import CLASSIFICATION, REGRESSION
from margrave.tables.evaluation.metrics import class_positions
from margrave.tables.model import TableModel
from margrave.tables.table import Table


def require_outputs(model: TableModel, probabilities: bool, scores: bool) -> None:
    if scores and model.task_ == REGRESSION:
        raise InputError("A regression model has no scores beside its predictions. Leave out --scores.")
    if probabilities and not hasattr(model, "predict_proba"):
        remedy = (
            "Train it with --probability, or ask for --scores"
            if model.task_ == CLASSIFICATION
            else "Only classifiers do"
        )
        raise InputError(f"This model gives no probabilities. {remedy}.")


def class_scores(model: TableModel, features: Any) -> np.ndarray:
    """Return an SVM's decision values, or a Bayes model's joint log-probabilities."""
    method = "decision_function" if hasattr(model, "decision_function") else "predict_joint_log_proba"
    return getattr(model.scorer_, method)(features)


def prediction_frame(
    model: TableModel, table: Table, probabilities: bool, scores: bool, keep: Sequence[str]
) -> pa.Table:
    """The columns to `keep`, then `prediction`, each `probability_CLASS`, and `score` or `score_CLASS`."""
    features = model.encode(model.values(table))
    labels = list(map(label_text, model.classes_.tolist())) if model.task_ == CLASSIFICATION else []
    answers = {"prediction": (predicted := model.predict_features(features))}
    if labels and predicted.dtype.kind == "f" and (model.classes_ % 1 == 0).all():
        answers["prediction"] = predicted.astype(np.int64)
    elif labels and predicted.dtype.kind not in "iub":
        answers["prediction"] = pa.DictionaryArray.from_arrays(
            class_positions(predicted, model.classes_), labels
        )
    if probabilities:
        answers |= zip(
            [f"probability_{each}" for each in labels], model.scorer_.predict_proba(features).T, strict=True
        )
    if scores:
        values = class_scores(model, features)
        if values.ndim == 2 and getattr(model.scorer_, "decision_function_shape", "") == "ovo":
            labels = [f"{first}_vs_{second}" for first, second in combinations(labels, 2)]
        names = ["score"] if values.ndim == 1 else [f"score_{label}" for label in labels]
        answers |= zip(names, values.reshape(len(table), -1).T, strict=True)
    kept, columns = {}, dict(zip(table.names, table.frame.columns, strict=True)) if keep else {}
    for name in keep:
        heading = name
        while heading in answers or (heading != name and heading in keep):
            heading = f"input_{heading}"
        kept[heading] = columns.get(name, pa.nulls(len(table)))  # A batch of JSON may lack a field.
    return pa.table(kept | answers)
