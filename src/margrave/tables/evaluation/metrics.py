"""How good predictions are. The cards of two runs of rows merge into the card of both."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from margrave.runtime.errors import InputError
from margrave.tables.columns.statistics import Summary
from margrave.tables.columns.target import CLASSIFICATION, MOST_CLASSES, OUTLIERS, REGRESSION, Target
from margrave.tables.table import listed

METRICS = {CLASSIFICATION: "accuracy", REGRESSION: "r2", OUTLIERS: "outlier_share"}


def class_positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's index in `classes`."""
    index = {label: at for at, label in enumerate(classes.tolist())}
    if labels.dtype == object:
        return np.fromiter(map(index.__getitem__, labels.tolist()), np.intp, len(labels))
    distinct = np.unique(labels)
    return np.array([index[label] for label in distinct.tolist()], np.intp)[distinct.searchsorted(labels)]


@dataclass
class Scorecard:
    task: str
    rows: int
    known: int = 0  # How many of the first `labels` the model can give. 0 stands for all.
    labels: list[Any] = field(default_factory=list)
    pairs: Counter[tuple[Any, Any]] = field(default_factory=Counter)  # By true class and predicted class.
    amounts: Summary = field(default_factory=Summary)
    errors: Summary = field(default_factory=Summary)  # Their sizes. A row that is an outlier counts 1.

    @classmethod
    def of(cls, truth: Target, predicted: np.ndarray, known: int = 0) -> "Scorecard":
        card = cls(truth.task, len(predicted), known)
        if truth.task == OUTLIERS:
            card.errors = Summary.of((predicted != 1).astype(float))
        elif truth.task == REGRESSION:
            card.amounts, card.errors = Summary.of(truth.values), Summary.of(np.abs(predicted - truth.values))
        else:
            labels = card.labels = truth.classes.tolist()
            cells = truth.values.astype(np.int64) * len(labels) + class_positions(predicted, truth.classes)
            for cell, count in zip(*np.unique(cells, return_counts=True), strict=True):
                card.pairs[labels[cell // len(labels)], labels[cell % len(labels)]] = int(count)
        return card

    def merge(self, other: "Scorecard") -> "Scorecard":
        labels, pairs = list(dict.fromkeys(self.labels + other.labels)), self.pairs + other.pairs
        summaries = self.amounts.merge(other.amounts), self.errors.merge(other.errors)
        return Scorecard(self.task, self.rows + other.rows, self.known, labels, pairs, *summaries)

    @property
    def score(self) -> float:
        """Accuracy, R², or the share of outliers."""
        if not self.rows:
            raise InputError("No row has an answer to score against. Fill in the target column.")
        if self.task != CLASSIFICATION:
            return self.errors.mean if self.task == OUTLIERS else self._r2(self._rmse)
        ours = self.labels[: self.known or None]
        if len(self.labels) > 2 * MOST_CLASSES or set(ours).isdisjoint(true for true, _ in self.pairs):
            raise InputError(
                f"The answers include {listed(self.labels[len(ours) :], 4)}, and the model's classes are "
                f"{listed(ours, 4)}. Use the same labels, or another --target."
            )
        return sum(self.pairs[label, label] for label in ours) / self.rows

    @property
    def _rmse(self) -> float:
        return math.hypot(self.errors.mean, self.errors.deviation)

    def _r2(self, rmse: float) -> float:
        return 1 - (rmse / self.amounts.deviation) ** 2 if self.amounts.deviation else float(rmse == 0)

    def summary(self, guess: Any = None) -> dict[str, Any]:
        """Report everything, beside a baseline that always answers `guess`, or else the usual answer."""
        summary = {"task": self.task, "rows": self.rows, "metric": METRICS[self.task], "score": self.score}
        summary[METRICS[self.task]] = self.score
        if self.task == OUTLIERS:
            return summary | {"outliers": round(self.errors.mean * self.rows)}
        if self.task == CLASSIFICATION:
            return summary | self._by_class(guess)
        guess = self.amounts.mean if guess is None else float(guess)
        rmse = math.hypot(self.amounts.deviation, guess - self.amounts.mean)
        baseline = {"guess": guess, "score": self._r2(rmse), "rmse": rmse}
        return summary | {
            "rmse": self._rmse,
            "mae": self.errors.mean,
            "max_error": self.errors.high,
            "baseline": baseline,
        }

    def _by_class(self, guess: Any) -> dict[str, Any]:
        def share(part: int, whole: int) -> float | None:
            return part / whole if whole else None

        index = {label: at for at, label in enumerate(self.labels)}
        confusion = np.zeros((len(index), len(index)), np.int64)
        for (true, given), count in self.pairs.items():
            confusion[index[true], index[given]] = count
        totals = np.transpose([confusion.diagonal(), confusion.sum(1), confusion.sum(0)]).tolist()
        classes: list[dict[str, Any]] = [
            {"label": label, "precision": share(right, called), "recall": share(right, rows)}
            | {"f1": share(2 * right, rows + called), "rows": rows}
            for label, (right, rows, called) in zip(index, totals, strict=True)
        ]
        guess = self.labels[confusion.sum(1).argmax()] if guess is None else guess
        return {
            "balanced_accuracy": float(np.mean([each["recall"] for each in classes if each["rows"]])),
            "baseline": {"guess": guess, "score": classes[index[guess]]["rows"] / self.rows},
            "classes": classes,
            "confusion": confusion.tolist(),
        }
