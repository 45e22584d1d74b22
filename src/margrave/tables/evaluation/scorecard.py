"""How good predictions are. The cards of two runs of rows merge into the card of both."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from margrave.runtime.errors import InputError
from margrave.tables.columns.statistics import Summary
from margrave.tables.columns.target import (
    CLASSIFICATION,
    MOST_CLASSES,
    OUTLIERS,
    REGRESSION,
    find_class,
)
from margrave.tables.evaluation.metrics import (
    ACCURACY,
    BALANCED_ACCURACY,
    LOG_LOSS,
    METRICS,
    Outcomes,
    metric_for,
    r2_of,
    rarer_class,
    root_mean_square,
)
from margrave.tables.evaluation.splits import scrambled
from margrave.tables.table import listed

# Counts and errors are exact. What needs the rows themselves comes from at most this many, drawn at random.
MOST_OUTCOMES, _MOST_SCORES = 100_000, 10_000_000
NORMAL, OUTLIER = "normal", "outlier"


def class_positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's index in `classes`."""
    index = {label: at for at, label in enumerate(classes.tolist())}
    if labels.dtype == object:
        return np.fromiter(map(index.__getitem__, labels.tolist()), np.intp, len(labels))
    distinct = np.unique(labels)
    return np.array([index[label] for label in distinct.tolist()], np.intp)[distinct.searchsorted(labels)]


def _moments(values: np.ndarray, weights: np.ndarray) -> Summary:
    """A summary whose count is the total weight."""
    if not (total := weights.sum()):
        return Summary()
    shares = weights / total
    mean = float(shares @ values) if np.ptp(values) else float(values[0])
    high = float(values[weights > 0].max())
    return Summary(count=total, high=high, mean=mean, deviation=root_mean_square(values - mean, shares))


@dataclass
class Scorecard:
    """A model of outliers predicts 1 for an outlier and otherwise 0, whatever the true `labels` are."""

    task: str
    rows: int
    sample: Outcomes
    draws: np.ndarray  # The sample keeps the rows that drew the lowest numbers.
    known: int = 0  # How many of the first `labels` the model can give. 0 stands for all.
    labels: list[Any] = field(default_factory=list)
    # Weight by true label and predicted class.
    pairs: Counter[tuple[Any, int]] = field(default_factory=Counter)
    amounts: Summary = field(default_factory=Summary)
    errors: Summary = field(default_factory=Summary)  # Their sizes.

    @classmethod
    def of(cls, task: str, outcomes: Outcomes, classes: np.ndarray, known: int = 0) -> "Scorecard":
        truth, predicted, weights = outcomes.truth, outcomes.predicted, outcomes.weights
        card = cls(
            task, len(truth), outcomes, scrambled(np.arange(len(truth)), int(outcomes.units.sum())), known
        )
        if task == REGRESSION:
            card.amounts, card.errors = _moments(truth, weights), _moments(np.abs(predicted - truth), weights)
        else:
            card.labels, width = classes.tolist(), max(len(classes), 2)
            cells, index = np.unique(truth.astype(np.int64) * width + predicted, return_inverse=True)
            for cell, weight in zip(cells.tolist(), np.bincount(index, weights).tolist(), strict=True):
                card.pairs[card.labels[cell // width], cell % width] = weight
        return card._thinned()

    @classmethod
    def empty(cls, task: str, classes: np.ndarray, known: int) -> "Scorecard":
        nothing = np.empty(0, np.intp)
        return cls.of(task, Outcomes(nothing, nothing, nothing, nothing, np.empty((0, 0))), classes, known)

    def merge(self, other: "Scorecard") -> "Scorecard":
        if not (self.rows and other.rows):
            return self if self.rows else other
        labels, theirs = list(dict.fromkeys(self.labels + other.labels)), other.sample
        if other.labels:
            theirs = replace(theirs, truth=np.array(list(map(labels.index, other.labels)))[theirs.truth])
        card = Scorecard(
            self.task, self.rows + other.rows, self.sample.join(theirs), np.append(self.draws, other.draws)
        )
        card.known, card.labels, card.pairs = self.known, labels, self.pairs + other.pairs
        card.amounts, card.errors = self.amounts.merge(other.amounts), self.errors.merge(other.errors)
        return card._thinned()

    def _thinned(self) -> "Scorecard":
        if len(self.draws) <= (
            most := min(MOST_OUTCOMES, _MOST_SCORES // max(self.sample.scores.shape[1], 1))
        ):
            return self
        kept = np.flatnonzero(self.draws < np.partition(self.draws, most)[most])
        return replace(self, sample=self.sample.take(kept), draws=self.draws[kept])

    @property
    def confusion(self) -> np.ndarray:
        """The weight of each true class, down, that went to each predicted class, across."""
        index = {label: at for at, label in enumerate(self.labels)}
        confusion = np.zeros((len(index), 2 if self.task == OUTLIERS else len(index)))
        for (true, given), weight in self.pairs.items():
            confusion[index[true], given] = weight
        return confusion

    @property
    def score(self) -> float:
        """Accuracy, R², or the share of outliers."""
        if not (self.pairs.total() or self.errors.count):
            raise InputError("No row has an answer to score against. Fill in the target column.")
        if self.task == REGRESSION:
            return r2_of(self._rmse, self.amounts.deviation)
        if self.task == OUTLIERS:
            return sum(weight for (_, flagged), weight in self.pairs.items() if flagged) / self.pairs.total()
        ours = self.labels[: self.known or None]
        if len(self.labels) > 2 * MOST_CLASSES or set(ours).isdisjoint(true for true, _ in self.pairs):
            raise InputError(
                f"The answers include {listed(self.labels[len(ours) :], 4)}, and the model's classes are "
                f"{listed(ours, 4)}. Use the same labels, or another --target."
            )
        return sum(self.pairs[label, at] for at, label in enumerate(ours)) / self.pairs.total()

    @property
    def _rmse(self) -> float:
        return math.hypot(self.errors.mean, self.errors.deviation)

    def against_labels(self, positive: object = None) -> "Scorecard":
        """An outlier model's card as a classifier's. Outliers are `positive`, or not the commonest."""
        confusion, codes = self.confusion, np.arange(len(self.labels))
        if positive is None:
            is_outlier = codes != confusion.sum(axis=1).argmax()
        else:
            is_outlier = codes == find_class(positive, np.array(self.labels, object))
        pairs: Counter[tuple[Any, int]] = Counter()
        for (code, flagged), weight in np.ndenumerate(confusion):
            pairs.update({(OUTLIER if is_outlier[code] else NORMAL, flagged): weight.item()})
        sample = replace(self.sample, truth=is_outlier.astype(np.intp)[self.sample.truth])
        return Scorecard(CLASSIFICATION, self.rows, sample, self.draws, 2, [NORMAL, OUTLIER], pairs)

    def summary(
        self, metric: str | None = None, positive: object = None, guess: Any = None
    ) -> dict[str, Any]:
        """Report everything, beside a baseline that always answers `guess`, or else the usual answer.

        `metric` is the headline, which gets an interval. `positive` is the class that the rankings are of.
        """
        _ = self.score  # This refuses answers that cannot be scored.
        if self.task == OUTLIERS:
            return self._of_outliers(metric, positive)
        code = None
        if self.task == REGRESSION:
            metric, (found, baselines) = metric_for(self.task, metric, np.ones(1)), self._of_amounts(guess)
        else:
            totals = self.confusion.sum(axis=1)
            metric, ours = metric_for(self.task, metric, totals), self.known or None
            labels = np.array(self.labels[:ours], object)
            code = rarer_class(totals[:ours]) if positive is None else find_class(positive, labels)
            found, baselines = self._of_classes(code, guess)
        if (score := found.get(metric)) is None:
            raise InputError(
                f"There is no {METRICS[metric].title} here: it needs rows of two classes and a model with "
                f"{'probabilities' if metric == LOG_LOSS else 'scores'}. Choose another --metric."
            )
        below, above = self.sample.margins(metric, code)
        headline = {"metric": metric, "score": score, "interval": [score - below, score + above]}
        headline["beats_guessing"] = beats_guessing(metric, score, headline["interval"], baselines[metric])
        baseline = baselines | {"score": baselines[metric]}
        return {"task": self.task, "rows": self.rows} | headline | found | {"baseline": baseline}

    def _of_outliers(self, metric: str | None, positive: object) -> dict[str, Any]:
        found = {"outlier_share": (share := self.score), "outliers": round(share * self.pairs.total())}
        if len(self.labels) > 1:
            return self.against_labels(positive).summary(metric or BALANCED_ACCURACY, OUTLIER) | found
        below, above = self.sample.margins(metric := metric_for(OUTLIERS, metric, np.ones(1)))
        headline = {"metric": metric, "score": share, "interval": [share - below, share + above]}
        return {"task": self.task, "rows": self.rows} | headline | found

    def _of_amounts(self, guess: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        guess = self.amounts.mean if guess is None else float(guess)
        rmse = math.hypot(self.amounts.deviation, guess - self.amounts.mean)
        mae = replace(self.sample, predicted=np.full(len(self.draws), guess)).value("mae")
        found = {"r2": self.score, "rmse": self._rmse, "mae": self.errors.mean, "max_error": self.errors.high}
        return found, {"guess": guess, "r2": r2_of(rmse, self.amounts.deviation), "rmse": rmse, "mae": mae}

    def _of_classes(self, positive: int | None, guess: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        def share(part: float, whole: float) -> float | None:
            return part / whole if whole else None

        confusion = self.confusion
        confusion = confusion if (confusion % 1).any() else confusion.astype(np.int64)
        totals = np.transpose([confusion.diagonal(), confusion.sum(1), confusion.sum(0)]).tolist()
        classes: list[dict[str, Any]] = [
            {"label": label, "precision": share(right, called), "recall": share(right, rows)}
            | {"f1": share(2 * right, rows + called), "rows": rows}
            for label, (right, rows, called) in zip(self.labels, totals, strict=True)
        ]
        recalls = [each["recall"] for each in classes if each["rows"]]
        found: dict[str, Any] = {ACCURACY: self.score, BALANCED_ACCURACY: float(np.mean(recalls))}
        for name in "roc_auc", "average_precision", LOG_LOSS:
            if not math.isnan(value := self.sample.value(name, positive)):
                found[name] = value
        found |= {"positive": None if positive is None else self.labels[positive]}
        found |= {"classes": classes, "confusion": confusion.tolist()}
        shares = confusion.sum(1) / confusion.sum()
        guess, present = self.labels[shares.argmax()] if guess is None else guess, shares[shares > 0]
        return found, {
            "guess": guess,
            ACCURACY: float(shares[self.labels.index(guess)]),
            BALANCED_ACCURACY: 1 / len(present),
            "roc_auc": 0.5,
            "average_precision": float(present.mean() if positive is None else shares[positive]),
            LOG_LOSS: float(-present @ np.log(present)),
        }


def beats_guessing(metric: str, score: float, interval: list[float], baseline: float) -> bool | None:
    """None where the score is better than the baseline, but its interval is not."""
    sign = METRICS[metric].sign
    if sign * (score - baseline) <= 1e-12:
        return False
    return True if all(sign * (end - baseline) > 0 for end in interval) else None
