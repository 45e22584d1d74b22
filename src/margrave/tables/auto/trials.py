"""Cross-validating one candidate on rows that are in memory, and choosing among candidates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator

from margrave.kernels.rows import dense
from margrave.linear import LinearSVC, LinearSVR
from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import Team
from margrave.svm import SVC, SVR
from margrave.tables.auto.features import relevance, squared_slopes
from margrave.tables.columns.target import CLASSIFICATION
from margrave.tables.dataset import Dataset, Examples
from margrave.tables.encoding.encoder import Encoder, weighted
from margrave.tables.evaluation import calibration
from margrave.tables.evaluation.metrics import (
    ACCURACY,
    BALANCED_ACCURACY,
    LOG_LOSS,
    METRICS,
    Outcomes,
    is_imbalanced,
    one_against_rest,
)
from margrave.tables.evaluation.splits import Fold, Selection, Splitter
from margrave.tables.fitted import DecisionRule, TargetScale

FOLDS = 4
_EPSILON = 0.05  # In the target's standard deviations. It spares a kernel SVM some support vectors.
_FREE_INTERCEPT = 30  # An `intercept_scaling` that leaves the intercept all but unpenalised.
_KERNEL_HANDICAP = 1.002  # A linear model is quicker and its reasons are exact, so it wins a near tie.
_LIFT = 0.5  # A row's weight in training is its class's share to the power of minus this.


@dataclass(frozen=True, eq=False)
class Candidate:
    """An SVM with a squared loss. It is linear unless it has a `gamma`."""

    encoder: Encoder
    target_scale: TargetScale
    C: float
    gamma: float | None = None
    # The relevance of the features, as each fold found it from its own training rows.
    relevance: np.ndarray | None = None
    is_weighted: bool = False  # By that relevance, or by one that its encoder applies.

    def estimator(self, task: str) -> BaseEstimator:
        if self.gamma is not None and task == CLASSIFICATION:
            return SVC(C=self.C, gamma=self.gamma, loss="squared_hinge")
        if self.gamma is not None:
            return SVR(C=self.C, gamma=self.gamma, loss="squared_epsilon_insensitive", epsilon=_EPSILON)
        # Words are of size 1 and need little intercept. A larger scaling would only slow their solver.
        scaling = 1 if all(getattr(part, "tf_idf", False) for part in self.encoder.parts) else _FREE_INTERCEPT
        if task == CLASSIFICATION:
            return LinearSVC(C=self.C, intercept_scaling=scaling)
        return LinearSVR(C=self.C, loss="squared_epsilon_insensitive", intercept_scaling=scaling)

    def pooled(self) -> "Candidate":
        """The candidate with one relevance for all rows, which its encoder applies."""
        if self.relevance is None:
            return self
        weights = self.encoder.weights * np.sqrt(np.square(self.relevance).mean(axis=0))
        return replace(self, encoder=replace(self.encoder, weights=weights), relevance=None)


@dataclass
class Trial:
    candidate: Candidate
    models: list[BaseEstimator]  # One for each fold.
    outcomes: Outcomes
    calibration: calibration.Calibration | None
    # The candidate's, corrected so that the held-out predictions have the right mean.
    target_scale: TargetScale

    @cached_property
    def loss(self) -> float:
        """The log loss or the squared error. Both vary far less by chance than an accuracy does."""
        return self.outcomes.value(LOG_LOSS) if self.calibration else self.outcomes.value("rmse")

    def surely_beats(self, other: "Trial") -> bool:
        """Whether its loss is lower by over a standard error, and so not by the luck of one or two rows."""
        size, shares = other.loss or 1, self.outcomes.weights / self.outcomes.weights.sum()
        ours, theirs = (
            each.losses if self.calibration else np.square((each.predicted - each.truth) / size)
            for each in (self.outcomes, other.outcomes)
        )
        gain = shares @ (theirs - ours)
        return bool(gain > np.linalg.norm(shares * (theirs - ours - gain)))


class Bench:
    """A sample of the training rows, cut into folds. `stand_for` is how many rows each counts for."""

    def __init__(
        self, dataset: Dataset, rows: Selection, size: int, rule: DecisionRule, team: Team, folds: int = FOLDS
    ) -> None:
        selection, factors = dataset.drawn(size, rows)
        self.examples, self.task, self._team = dataset.gather(selection), dataset.target.task, team
        self.values, self.y = self.examples.values, self.examples.target.values
        weights = np.ones(len(self.y)) if self.examples.weights is None else self.examples.weights
        self.weights, self.rule, self.present = weights / weights.mean(), rule, np.zeros(1, np.intp)
        self._shares = np.ones(len(factors))
        if self.task == CLASSIFICATION:
            self.weights *= factors[self.y]
            self._shares = np.bincount(self.y, self.weights, len(factors)) / self.weights.sum()
            # The classes that the rows have, in the order in which an estimator sorts their labels.
            self.present = (present := np.unique(self.y))[dataset.target.classes[present].argsort()]
            self.y = self.present.argsort()[present.searchsorted(self.y)]
        self._fit_weights = self.training_weights(self.examples, factors)
        self.folds = self._cut(dataset.splitter, folds)
        if self.task == CLASSIFICATION:
            self.rule = self._decision_rule(rule, dataset.splitter.time is not None)
        self._matrices: dict[int, tuple[Encoder, Matrix]] = {}

    def _cut(self, splitter: Splitter, count: int) -> list[Fold]:
        """The last `count` folds. By time, also the earlier ones that it takes to test every class."""
        codes, everything = self.y if self.task == CLASSIFICATION else None, np.arange(len(self.y))
        found = splitter.inner_folds(self.examples.ranks, codes, FOLDS)
        if splitter.time and codes is not None:
            last_folds = {code: at for at, (_, test) in enumerate(found) for code in np.unique(codes[test])}
            count = max(count, len(found) - min(last_folds.values(), default=0))
        return found[-count:] or [(everything, everything)]  # Two or three rows may leave none to test.

    def _decision_rule(self, rule: DecisionRule, is_by_time: bool) -> DecisionRule:
        shares = self._shares[self.present]
        evens_out = rule.metric == BALANCED_ACCURACY or (rule.metric != ACCURACY and is_imbalanced(shares))
        if is_by_time:  # The probabilities have the rates of the later rows, on which they are calibrated.
            tested = np.concatenate([test for _, test in self.folds])
            later = np.bincount(self.y[tested], self.weights[tested], len(shares))
            shares = np.where(later > 0, later / later.sum(), shares)
        positive = next((at for at, code in enumerate(self.present) if code == rule.positive), None)
        weights = shares.max() / shares if evens_out else np.ones(len(shares))
        return DecisionRule(rule.metric, positive, weights)

    def training_weights(self, examples: Examples, factors: np.ndarray) -> np.ndarray:
        """The weights to fit with, of mean 1. They lift the rare classes, which the calibration undoes."""
        weights = np.ones(len(examples.ranks)) if examples.weights is None else examples.weights
        if self.task == CLASSIFICATION:
            lifts = self._shares.clip(self._shares[self.present].min()) ** -_LIFT
            weights = weights * (factors * lifts)[examples.target.values]
        return weights / weights.mean()

    def features(self, encoder: Encoder) -> Matrix:
        if id(encoder) not in self._matrices:
            self._matrices[id(encoder)] = encoder, encoder.transform(self.values)[0]
        return self._matrices[id(encoder)][1]

    def variances(self, encoder: Encoder) -> np.ndarray:
        return dense(self.features(encoder)).var(axis=0)

    def run(self, candidate: Candidate) -> Trial:
        X, scale, is_classes = (
            self.features(candidate.encoder),
            candidate.target_scale,
            self.task == CLASSIFICATION,
        )
        y = self.y if is_classes else scale.apply(self.y)

        def run_fold(fold: int) -> tuple[BaseEstimator, np.ndarray]:
            (train, test), model = self.folds[fold], candidate.estimator(self.task)
            own = None if candidate.relevance is None else candidate.relevance[fold]
            model.set_params(n_jobs=1 if len(self.folds) > 1 else self._team.size)
            model.fit(weighted(X[train], own), y[train], self._fit_weights[train])
            queries = weighted(X[test], own)
            return model, calibration.raw_outputs(model, queries) if is_classes else model.predict(queries)

        models, outputs = zip(*self._team.map(run_fold, range(len(self.folds))), strict=True)
        tested, held = np.concatenate([test for _, test in self.folds]), np.concatenate(outputs)
        truth, weights, units, found = self.y[tested], self.weights[tested], self.examples.ranks[tested], None
        if is_classes:
            found = calibration.calibrate(models[0], held, truth, weights, len(self.present))
            chances = calibration.probabilities(found, held, len(self.present))
            odds = one_against_rest(np.log(chances.clip(1e-300)))
            outcomes = Outcomes(
                truth, (chances * self.rule.weights).argmax(axis=1), weights, units, odds, True
            )
        else:
            if scale.offset is not None:  # Duan's smearing: exp of the mean of ln y is below the mean of y.
                ratio = (weights @ (truth + scale.offset)) / (weights @ (scale.restore(held) + scale.offset))
                scale = replace(scale, shift=scale.shift + float(np.log(ratio)))
            outcomes = Outcomes(truth, scale.restore(held), weights, units, np.empty((len(held), 0)))
        return Trial(candidate, list(models), outcomes, found, scale)

    def reweighted(self, trial: Trial) -> Candidate:
        """The trial's candidate, with the relevance that its models show."""
        encoder = trial.candidate.encoder
        X, variances = self.features(encoder), self.variances(encoder)
        found = [
            relevance(encoder, squared_slopes(model, X[train]), variances)
            for model, (train, _) in zip(trial.models, self.folds, strict=True)
        ]
        return replace(trial.candidate, relevance=np.array(found), is_weighted=True)

    def best(self, trials: Iterable[Trial]) -> Trial:
        """Of the trials that the metric cannot tell from its leader, the one with the least loss."""
        metric, positive, trials = self.rule.metric, self.rule.positive, list(trials)
        scores = np.array([METRICS[metric].sign * each.outcomes.value(metric, positive) for each in trials])
        leader = int(np.nan_to_num(scores, nan=-np.inf).argmax())
        standard_error = sum(trials[leader].outcomes.margins(metric, positive)) / 4
        close = [
            each
            for each, score in zip(trials, scores, strict=True)
            if not score < scores[leader] - standard_error
        ]
        return min(
            close, key=lambda each: each.loss * (1 if each.candidate.gamma is None else _KERNEL_HANDICAP)
        )
