"""A model's answers for a table, as a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import label_text
from margrave.tables.columns.schema import Values
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, REGRESSION, find_class
from margrave.tables.evaluation.drift import DriftWatch
from margrave.tables.evaluation.explanations import Explainer
from margrave.tables.evaluation.scorecard import class_positions
from margrave.tables.model import TableModel
from margrave.tables.table import Source, Table


@dataclass(frozen=True)
class Outputs:
    """What to give besides each prediction, and how to decide it."""

    probabilities: bool = False
    scores: bool = False
    reasons: int = 0
    interval: float | None = None
    threshold: float | None = None
    positive: object = None

    def check(self, model: TableModel) -> None:
        if self.scores and model.task_ == REGRESSION:
            raise InputError("A regression model has no scores beside its predictions. Leave out --scores.")
        if self.probabilities or self.threshold is not None:
            require_probabilities(model)
        if self.threshold is not None:
            positive_class(model, self.positive)
        elif self.positive is not None:
            raise InputError("--positive names the class that --threshold is for. Give both, or neither.")
        if self.interval is not None:
            model.trained_.interval(np.zeros(0), self.interval)


def require_probabilities(model: TableModel) -> None:
    if not hasattr(model, "predict_proba"):
        is_classifier = model.task_ == CLASSIFICATION
        remedy = (
            "Train it with --probability, or probability=True in Python"
            if is_classifier
            else "Only classifiers do"
        )
        raise InputError(f"This model gives no probabilities. {remedy}.")


def positive_class(model: TableModel, asked: object) -> int:
    """The position of the class that was asked for, or else of the one that training took for positive."""
    if asked is not None:
        return find_class(asked, model.classes_)
    if model.rule_.positive is None and len(model.classes_) > 2:
        raise InputError("This model has over two classes. Say which one is meant, with --positive.")
    return 1 if model.rule_.positive is None else model.rule_.positive


def at_threshold(model: TableModel, probabilities: np.ndarray, positive: int, threshold: float) -> np.ndarray:
    """The positive class from this probability on, and otherwise the model's own choice among the rest."""
    merits = probabilities * (1 if model.rule_.weights is None else model.rule_.weights)
    merits[:, positive] = np.where(probabilities[:, positive] >= threshold, np.inf, -np.inf)
    return model.classes_[merits.argmax(axis=1)]


class Predictor:
    """Turns the batches of one file into rows to write, and watches them for drift."""

    def __init__(self, model: TableModel, outputs: Outputs) -> None:
        self._model, self._outputs = model, outputs
        self._watch = DriftWatch(model.schema_, model.encoder_, model.trained_.profile)
        self._explainer = Explainer(model) if outputs.reasons else None

    def frame(self, table: Table, keep: Sequence[str]) -> pa.Table:
        """The columns to `keep`, then `prediction`, and then whatever else was asked for."""
        self._watch.see(values := self._model.values(table))
        answers = self._answers(values)
        kept, columns = {}, dict(zip(table.names, table.frame.columns, strict=True)) if keep else {}
        for name in keep:
            heading = name
            while heading in answers or (heading != name and heading in keep):
                heading = f"input_{heading}"
            kept[heading] = columns.get(name, pa.nulls(len(table)))  # A batch of JSON may lack a field.
        return pa.table(kept | answers)

    def note_drift(self, source: Source) -> None:
        for finding in self._watch.findings().values():
            source.note(finding)

    def _answers(self, values: Values) -> dict[str, Any]:
        model, outputs = self._model, self._outputs
        features = model.encode(values)
        labels = list(map(label_text, model.classes_.tolist())) if model.task_ == CLASSIFICATION else []
        chances = (
            model.scorer_.predict_proba(features)
            if outputs.probabilities or outputs.threshold is not None
            else None
        )
        if chances is not None and outputs.threshold is not None:
            predicted = at_threshold(
                model, chances, positive_class(model, outputs.positive), outputs.threshold
            )
        else:
            predicted = model.predict_features(features)
        answers: dict[str, Any] = {"prediction": predicted}
        if labels and predicted.dtype.kind == "f" and (model.classes_ % 1 == 0).all():
            answers["prediction"] = predicted.astype(np.int64)
        elif labels and predicted.dtype.kind not in "iub":
            answers["prediction"] = pa.DictionaryArray.from_arrays(
                class_positions(predicted, model.classes_), labels
            )
        if outputs.interval is not None:
            answers["low"], answers["high"] = model.trained_.interval(predicted, outputs.interval).T
        if chances is not None and outputs.probabilities:
            answers |= zip([f"probability_{each}" for each in labels], chances.T, strict=True)
        if outputs.scores:
            has_margins = hasattr(model, "decision_function")
            scores = (
                model.trained_.decision_function if has_margins else model.scorer_.predict_joint_log_proba
            )(features)
            if scores.ndim == 2 and getattr(model.scorer_, "decision_function_shape", "") == "ovo":
                labels = [f"{first}_vs_{second}" for first, second in combinations(labels, 2)]
            names = ["score"] if scores.ndim == 1 else [f"score_{label}" for label in labels]
            answers |= zip(names, scores.reshape(len(predicted), -1).T, strict=True)
        return answers | (
            {} if self._explainer is None else self._reasons(self._explainer, values, predicted)
        )

    def _reasons(self, explainer: Explainer, values: Values, predicted: np.ndarray) -> dict[str, pa.Array]:
        """The terms that speak most for each answer. For an amount, those that move it most either way."""
        task, count = self._model.task_, self._outputs.reasons
        shares = explainer.by_term(values, predicted).contributions
        cells: list[list[str | None]] = []
        for row, (start, end) in enumerate(pairwise(shares.indptr)):
            own = shares.data[start:end]
            support = np.abs(own) if task == REGRESSION else own * (predicted[row] if task == OUTLIERS else 1)
            best = np.argsort(-support, kind="stable")[:count]
            best = best[support[best] > 0]
            names = explainer.describe(values, row, shares.indices[start:end][best])
            sizes = (f"{size:+,.0f}" if 1000 <= abs(size) < 1e15 else f"{size:+.3g}" for size in own[best])
            cells.append(
                [
                    *(f"{name} ({size})" for name, size in zip(names, sizes, strict=True)),
                    *[None] * (count - len(best)),
                ]
            )
        return {
            f"reason_{at}": pa.array(column, pa.string())
            for at, column in enumerate(zip(*cells, strict=True), 1)
        }
