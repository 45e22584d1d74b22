"""How good predictions are, added up batch by batch."""

import math
from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from margrave.tables.table import Table, listed
from margrave.tables.targets import CLASSIFICATION, MOST_CLASSES, OUTLIERS, REGRESSION, Target

METRICS = {CLASSIFICATION: "accuracy", REGRESSION: "r2", OUTLIERS: "outlier_share"}


def class_positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's index in `classes`."""
    index = {label: at for at, label in enumerate(classes.tolist())}
    if labels.dtype == object:
        return np.fromiter(map(index.__getitem__, labels.tolist()), np.intp, len(labels))
    distinct = np.unique(labels)
    return np.array([index[label] for label in distinct.tolist()], np.intp)[distinct.searchsorted(labels)]


class Scorecard:
    """`guess` is the answer that the baseline always gives. Without one, it is the best for these rows."""

    def __init__(self, task: str, guess: Any = None) -> None:
        self.task, self.guess = task, guess
        self.rows = 0
        self._labels: dict[Any, None] = {}
        self._pairs: Counter[tuple[Any, Any]] = Counter()  # By true class and predicted class.
        self._mean = self._scatter = self._squares = self._absolute = self._worst = 0.0
        self._outliers = 0

    def add_table(self, model: Any, table: Table, target: str | None = None) -> None:
        """Score a model's predictions for the rows of a table that have an answer."""
        if self.task == OUTLIERS:
            return self.add(Target(OUTLIERS, np.empty(0)), model.predict(table))
        truth, known = model.truth(table, target)
        self.add(truth.take(known), model.predict(table)[known])
        if self.task == CLASSIFICATION and (new := truth.classes[len(model.classes_) :].tolist()):
            if (truth.values[known] >= len(model.classes_)).all() and not self._right():
                raise ValueError(
                    f"{table.source.name} has the answers {listed(new, 4)}, and the model's classes are "
                    f"{listed(model.classes_.tolist(), 4)}. Use the same labels, or another --target."
                )
            table.source.note(
                f"The model never gives {listed(new, 4)}, so those rows count as wrong.", "new classes"
            )
        return None

    def add(self, truth: Target, predicted: np.ndarray) -> None:
        if not len(predicted):
            return
        before, self.rows = self.rows, self.rows + len(predicted)
        if self.task == OUTLIERS:
            self._outliers += int((predicted != 1).sum())
        elif self.task == REGRESSION:
            errors, step = np.abs(predicted - truth.values), truth.values.mean() - self._mean
            self._scatter += len(errors) * (truth.values.var() + step**2 * before / self.rows)
            self._mean += step * len(errors) / self.rows
            self._squares += errors @ errors
            self._absolute += errors.sum()
            self._worst = max(self._worst, errors.max())
        else:
            labels = truth.classes.tolist()
            self._labels |= dict.fromkeys(labels)
            if len(self._labels) > 2 * MOST_CLASSES:
                raise ValueError("The answers have too many different values to be classes. Check --target.")
            pairs = pl.DataFrame({"true": truth.values, "given": class_positions(predicted, truth.classes)})
            for true, given, count in pairs.group_by("true", "given").len().iter_rows():
                self._pairs[labels[true], labels[given]] += count

    def merge(self, other: "Scorecard") -> "Scorecard":
        """Add the rows of another card to this one, and return it."""
        rows, step = self.rows + other.rows, other._mean - self._mean
        self._scatter += other._scatter + step**2 * self.rows * other.rows / max(rows, 1)
        self._mean += step * other.rows / max(rows, 1)
        self._squares += other._squares
        self._absolute += other._absolute
        self._worst = max(self._worst, other._worst)
        self._outliers += other._outliers
        self._labels |= other._labels
        self._pairs += other._pairs
        self.rows = rows
        return self

    def _right(self) -> int:
        return sum(self._pairs[label, label] for label in self._labels)

    @property
    def score(self) -> float:
        """Accuracy, R², or the share of outliers."""
        if not self.rows:
            raise ValueError("No row has an answer to score against. Fill in the target column.")
        if self.task == REGRESSION:
            return self._r2(self._squares)
        return (self._right() if self.task == CLASSIFICATION else self._outliers) / self.rows

    def _r2(self, squares: float) -> float:
        return float(1 - squares / self._scatter) if self._scatter else float(squares == 0)

    def summary(self) -> dict[str, Any]:
        """Everything measured, as plain values."""
        summary = {"task": self.task, "rows": self.rows, "metric": METRICS[self.task], "score": self.score}
        summary[METRICS[self.task]] = self.score
        if self.task == OUTLIERS:
            return summary | {"outliers": self._outliers}
        return summary | (self._errors() if self.task == REGRESSION else self._classes())

    def _errors(self) -> dict[str, Any]:
        guess = float(self._mean if self.guess is None else self.guess)
        squares = self._scatter + self.rows * (guess - self._mean) ** 2
        return {
            "rmse": math.sqrt(self._squares / self.rows),
            "mae": float(self._absolute / self.rows),
            "max_error": float(self._worst),
            "baseline": {"guess": guess, "score": self._r2(squares), "rmse": math.sqrt(squares / self.rows)},
        }

    def _classes(self) -> dict[str, Any]:
        labels = list(self._labels)
        index = {label: at for at, label in enumerate(labels)}
        confusion = np.zeros((len(labels), len(labels)), np.int64)
        for (true, given), count in self._pairs.items():
            confusion[index[true], index[given]] = count
        right, actual, called = (
            counts.tolist() for counts in (confusion.diagonal(), confusion.sum(1), confusion.sum(0))
        )
        classes = [
            {
                "label": label,
                "precision": _share(right[at], called[at]),
                "recall": _share(right[at], actual[at]),
                "f1": _share(2 * right[at], actual[at] + called[at]),
                "rows": actual[at],
            }
            for at, label in enumerate(labels)
        ]
        guess = labels[int(np.argmax(actual))] if self.guess is None else self.guess
        return {
            "balanced_accuracy": float(np.mean([each["recall"] for each in classes if each["rows"]])),
            "baseline": {
                "guess": guess,
                "score": actual[index[guess]] / self.rows if guess in index else 0.0,
            },
            "classes": classes,
            "confusion": confusion.tolist(),
        }


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def usual_answer(target: Target) -> Any:
    """The commonest class, or the mean."""
    if target.task == CLASSIFICATION:
        return target.classes.tolist()[np.bincount(target.values).argmax()]
    return float(target.values.mean())
