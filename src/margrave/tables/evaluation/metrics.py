"""The metrics, each as a function of the rows' weights, and their intervals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from margrave.runtime.errors import InputError
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, REGRESSION

ACCURACY, BALANCED_ACCURACY, LOG_LOSS = "accuracy", "balanced_accuracy", "log_loss"
COMMON_CLASS = 0.8  # Where one class has more of the rows, accuracy says little.
CONFIDENCE = 0.95
_WORST_LOSS = -np.log(np.finfo(float).eps)  # Of one row, as in scikit-learn.
_FEW_ROWS, _JACKKNIFE_PARTS = 5000, (100, 20)  # The number of parts, for that many rows and for more.


class Metric(NamedTuple):
    task: str
    title: str
    sign: int = 1  # -1 where lower is better.
    is_share: bool = True  # Whether it lies between 0 and 1.


# The first metric of each task is its usual one.
METRICS = {
    ACCURACY: Metric(CLASSIFICATION, "accuracy"),
    BALANCED_ACCURACY: Metric(CLASSIFICATION, "balanced accuracy"),
    "roc_auc": Metric(CLASSIFICATION, "ROC AUC"),
    "average_precision": Metric(CLASSIFICATION, "average precision"),
    LOG_LOSS: Metric(CLASSIFICATION, "log loss", -1, False),
    "r2": Metric(REGRESSION, "R²", 1, False),
    "rmse": Metric(REGRESSION, "root mean squared error", -1, False),
    "mae": Metric(REGRESSION, "mean absolute error", -1, False),
    "outlier_share": Metric(OUTLIERS, "share of outliers"),
}


def metric_for(task: str, asked: str | None, totals: np.ndarray) -> str:
    """Check the metric that was asked for, or choose one. `totals` are the classes' weights."""
    own = [name for name, metric in METRICS.items() if metric.task == task]
    if asked is None:
        return BALANCED_ACCURACY if task == CLASSIFICATION and is_imbalanced(totals) else own[0]
    if (name := str(asked).lower().replace("-", "_")) not in own:
        raise InputError(f"{asked!r} is no metric for {task}. Choose one of {', '.join(own)}.")
    return name


def is_imbalanced(totals: np.ndarray) -> bool:
    return bool(totals.max() > COMMON_CLASS * totals.sum() and np.count_nonzero(totals) > 1)


def rarer_class(totals: np.ndarray) -> int | None:
    """The usual positive class. More than two classes have none, and each is scored against the rest."""
    return int(totals[1] <= totals[0]) if len(totals) == 2 else None


def one_against_rest(log_scores: np.ndarray) -> np.ndarray:
    """Each class's log-odds, from its log-probability plus any constant. They do not round as p does."""
    rest = log_scores.clip(-1e300)
    rest -= rest.max(axis=1, keepdims=True)
    odds, best = rest.copy(), (np.arange(len(rest)), rest.argmax(axis=1))
    rest[best] = -np.inf
    second = rest.max(axis=1, keepdims=True)
    shares = np.exp(rest - second)
    others = shares.sum(axis=1, keepdims=True)
    odds -= np.log1p((others - shares) * np.exp(second))
    odds[best] = -(second + np.log(others)).ravel()
    return odds


@dataclass
class Outcomes:
    """For some rows: the true and the predicted class, as positions, or the amounts."""

    truth: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # Rows of one unit, such as a patient's, are not independent.
    scores: np.ndarray  # For each class, a column that rises with its odds. There may be no columns.
    are_log_odds: bool = False

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.truth, self.predicted, self.weights, self.units, self.scores

    def take(self, rows: np.ndarray) -> "Outcomes":
        truth, predicted, weights, units, scores = (each[rows] for each in self._arrays)
        return Outcomes(truth, predicted, weights, units, scores, self.are_log_odds)

    def join(self, other: "Outcomes") -> "Outcomes":
        pairs = zip(self._arrays[:-1], other._arrays[:-1], strict=True)
        truth, predicted, weights, units = map(np.concatenate, pairs)
        # A fold's model may lack the last classes.
        scores = np.full((len(truth), max(self.scores.shape[1], other.scores.shape[1])), -np.inf)
        scores[: len(self.truth), : self.scores.shape[1]] = self.scores
        scores[len(self.truth) :, : other.scores.shape[1]] = other.scores
        return Outcomes(truth, predicted, weights, units, scores, self.are_log_odds)

    def value(self, metric: str, positive: int | None = None) -> float:
        """The metric, or NaN if these rows cannot give it."""
        return self._function(metric, positive)(self.weights)

    def margins(self, metric: str, positive: int | None = None) -> tuple[float, float]:
        """How far the interval reaches below and above the metric.

        The variance comes from a jackknife that leaves out whole units. A share gets Wilson's interval for
        the number of independent rows that would have that variance, so that a perfect score is still in
        doubt.
        """
        function, (distinct, units) = (
            self._function(metric, positive),
            np.unique(self.units, return_inverse=True),
        )
        parts = min(len(distinct), _JACKKNIFE_PARTS[len(units) > _FEW_ROWS])
        # Of two rows, each alone has the same R², which would look like certainty.
        if parts < 2 or (metric == "r2" and len(units) < 3) or np.isnan(value := function(self.weights)):
            return np.nan, np.nan
        part_of = units % parts
        left_out = np.array([function(self.weights * (part_of != part)) for part in range(parts)])
        size = np.nanmax(np.abs(left_out), initial=0) or 1.0
        variance = (parts - 1) * np.var(np.nan_to_num(left_out, nan=value) / size)
        t = float(stdtrit(parts - 1, (1 + CONFIDENCE) / 2))
        if not METRICS[metric].is_share:
            reach = t * variance**0.5 * size
            return min(reach, value) if metric != "r2" else reach, min(
                reach, 1 - value
            ) if metric == "r2" else reach
        rows, spread = len(distinct), value * (1 - value)
        if metric not in (ACCURACY, "outlier_share"):  # These hang on the rarest class.
            counts = np.bincount(self.truth)
            rows = min(rows, 1 / np.mean(1 / counts[counts > 0]) * np.count_nonzero(counts))
        rows = spread / (variance * size**2) if min(variance, spread) > 1e-15 else rows
        centre = (value + t**2 / (2 * rows)) / (1 + t**2 / rows)
        reach = t * np.sqrt(max(spread, 0) / rows + t**2 / (4 * rows**2)) / (1 + t**2 / rows)
        return value - max(centre - reach, 0), min(centre + reach, 1) - value

    def _function(self, metric: str, positive: int | None) -> Callable[[np.ndarray], float]:
        function = getattr(self, f"_{metric}")

        def apply(weights: np.ndarray) -> float:
            with np.errstate(invalid="ignore", divide="ignore"):
                return float(function(weights / weights.sum(), positive))

        return apply

    def _accuracy(self, shares: np.ndarray, _: object) -> float:
        return shares @ (self.truth == self.predicted)

    def _balanced_accuracy(self, shares: np.ndarray, _: object) -> float:
        totals = np.bincount(self.truth, shares)
        recalls = np.bincount(self.truth, shares * (self.truth == self.predicted)) / totals
        return recalls[totals > 0].sum() / np.count_nonzero(totals > 0)

    def _outlier_share(self, shares: np.ndarray, _: object) -> float:
        return shares @ self.predicted

    def _log_loss(self, shares: np.ndarray, _: object) -> float:
        return shares @ self.losses if self.are_log_odds else np.nan

    @cached_property
    def losses(self) -> np.ndarray:
        """Each row's log loss."""
        known = self.truth.clip(0, self.scores.shape[1] - 1)
        losses = np.logaddexp(0, -self.scores[np.arange(len(known)), known])
        return np.where(known == self.truth, np.minimum(losses, _WORST_LOSS), _WORST_LOSS)

    def _roc_auc(self, shares: np.ndarray, positive: int | None) -> float:
        """The chance that a row of the class outscores one of the rest, with a tie as a half."""
        areas = [
            own @ (rest.cumsum() - rest / 2) / (own.sum() * rest.sum())
            for own, rest in self._by_score(shares, positive)
        ]
        return sum(areas) / len(areas) if areas else np.nan

    def _average_precision(self, shares: np.ndarray, positive: int | None) -> float:
        """The mean, over the rows of the class, of the precision among the rows that score as high."""
        means = [
            own[::-1] @ np.nan_to_num(own[::-1].cumsum() / (own + rest)[::-1].cumsum()) / own.sum()
            for own, rest in self._by_score(shares, positive)
        ]
        return sum(means) / len(means) if means else np.nan

    def _by_score(self, shares: np.ndarray, positive: int | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For the positive class, or for each: its weight and the rest's at each score, from the lowest."""
        for code, levels in enumerate(self._levels):
            if positive in (None, code):
                own = shares * (self.truth == code)
                if own.any() and (rest := shares - own).any():
                    yield np.bincount(levels, own), np.bincount(levels, rest)

    @cached_property
    def _levels(self) -> list[np.ndarray]:
        return [np.unique(column, return_inverse=True)[1] for column in self.scores.T]

    def _mae(self, shares: np.ndarray, _: object) -> float:
        return shares @ np.abs(self.predicted - self.truth)

    def _rmse(self, shares: np.ndarray, _: object) -> float:
        return root_mean_square(self.predicted - self.truth, shares)

    def _r2(self, shares: np.ndarray, _: object) -> float:
        return r2_of(self._rmse(shares, None), root_mean_square(self.truth - shares @ self.truth, shares))


def root_mean_square(values: np.ndarray, shares: np.ndarray) -> float:
    size = np.abs(values).max(initial=0) or 1.0  # Dividing by it keeps the squares finite.
    return float(np.sqrt(shares @ np.square(values / size)) * size)


def r2_of(rmse: float, deviation: float) -> float:
    return 1 - (rmse / deviation) ** 2 if deviation else float(rmse == 0)
