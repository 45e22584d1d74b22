"""The fitted form of every table model: an encoder, an estimator, and what turns its outputs into answers."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from margrave.runtime.aliases import State
from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import Schema, Values
from margrave.tables.encoding.encoder import Encoder, fields_of, record_of
from margrave.tables.evaluation.drift import Profile
from margrave.tables.evaluation.metrics import METRICS, one_against_rest
from margrave.tables.evaluation.scorecard import class_positions

_KEPT_ERRORS = 1999  # Their quantiles are then 0.05% apart.


def best_of(estimator: BaseEstimator) -> BaseEstimator:
    """The model that a fitted search chose, or any other estimator itself."""
    return getattr(estimator, "best_estimator_", estimator)


def with_shape(estimator: BaseEstimator, shape: str) -> BaseEstimator:
    """A fitted SVM that scores each class ("ovr") or each pair ("ovo"). Other models are unchanged."""
    if getattr(estimator, "decision_function_shape", shape) != shape:
        (estimator := copy.copy(estimator)).decision_function_shape = shape
    return estimator


class TextBayes(NamedTuple):
    """Naive Bayes with free text: ln P(class, row) = ln P(class, other columns) + ln P(words | class)."""

    columns: BaseEstimator
    words: BaseEstimator

    def predict_joint_log_proba(self, X: list[Any]) -> np.ndarray:
        return self.columns.predict_joint_log_proba(X[0]) + X[1] @ self.words.feature_log_prob_.T

    def predict_proba(self, X: list[Any]) -> np.ndarray:
        return softmax(self.predict_joint_log_proba(X), axis=1)

    def predict(self, X: list[Any]) -> np.ndarray:
        return self.columns.classes_[self.predict_joint_log_proba(X).argmax(axis=1)]


@dataclass
class TargetScale:
    """A regressor learns f = (z - shift) / scale, where z is y or, with an `offset`, ln(y + offset).

    An infinite scale stands for a constant y. `ceiling` keeps exp(z) from running away, and no prediction is
    below `floor`.
    """

    shift: float = 0.0
    scale: float = 1.0
    offset: float | None = None
    ceiling: float = math.inf
    floor: float = -math.inf

    def z(self, amounts: np.ndarray) -> np.ndarray:
        return amounts if self.offset is None else np.log(np.maximum(amounts, 0) + self.offset)

    def amounts(self, z: np.ndarray) -> np.ndarray:
        return np.maximum(z if self.offset is None else np.exp(z) - self.offset, self.floor)

    def apply(self, amounts: np.ndarray) -> np.ndarray:
        return (self.z(amounts) - self.shift) / self.scale

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        z = outputs * (self.scale if math.isfinite(self.scale) else 0) + self.shift
        return self.amounts(np.minimum(z, self.ceiling))


@dataclass
class DecisionRule:
    """What a model is for. With `weights`, it gives the class whose probability times weight is largest."""

    metric: str = ""  # Empty in a model that is older than this field.
    positive: int | None = None  # The position of the class that matters.
    weights: np.ndarray | None = None

    @property
    def threshold(self) -> float:
        """Of two classes, the probability from which the positive one is given."""
        return 0.5 if self.weights is None else float(1 - self.weights[self.positive] / self.weights.sum())


@dataclass
class Trained:
    encoder: Encoder
    estimator: BaseEstimator
    rows: int = 0
    target_scale: TargetScale = field(default_factory=TargetScale)
    word_model: BaseEstimator | None = None
    rule: DecisionRule = field(default_factory=DecisionRule)
    choice: str = ""  # What the default model chose, in words.
    errors: np.ndarray | None = None  # Sorted values of z - ẑ on rows that were held out.
    profile: Profile | None = None

    @property
    def scorer(self) -> BaseEstimator | TextBayes:
        return (
            self.estimator if self.word_model is None else TextBayes(best_of(self.estimator), self.word_model)
        )

    def encode(self, values: Values) -> Any:
        inputs = self.encoder.transform(values)
        return inputs[0] if self.word_model is None else inputs

    def predict(self, features: Any) -> np.ndarray:
        if self.rule.weights is not None:
            return self.estimator.classes_[
                (self.scorer.predict_proba(features) * self.rule.weights).argmax(axis=1)
            ]
        outputs = self.scorer.predict(features)
        return self.target_scale.restore(outputs) if is_regressor(self.estimator) else outputs

    def decision_function(self, features: Any) -> np.ndarray:
        """The estimator's values, moved to agree with the rule. Under a rule they are logarithms."""
        scores = self.estimator.decision_function(features)
        if self.rule.weights is None:
            return scores
        shifts = np.log(self.rule.weights)
        return scores + (shifts if scores.ndim == 2 else shifts[1] - shifts[0])

    def class_scores(self, features: Any) -> tuple[np.ndarray, bool]:
        """For each class, a column that rises with its odds; and whether these are its log-odds.

        A model of outliers has the classes "inside" and "outside". One without scores has no columns.
        """
        scorer = self.scorer if self.word_model is not None else with_shape(best_of(self.estimator), "ovr")
        if hasattr(scorer, "predict_joint_log_proba"):
            return one_against_rest(scorer.predict_joint_log_proba(features)), True
        if hasattr(scorer, "predict_proba"):
            return one_against_rest(np.log(scorer.predict_proba(features).clip(1e-300))), True
        if not hasattr(scorer, "decision_function"):
            return np.empty((features.shape[0], 0)), False
        if (scores := scorer.decision_function(features)).ndim == 1:
            scores = np.outer(scores, [-1, 1] if is_classifier(scorer) else [1, -1])
        return scores, False

    def judge(self, features: Any, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
        """The predictions and `class_scores`, laid out by `classes`, which may have more than training had.

        A model of outliers predicts 1 for an outlier and 0 for any other row.
        """
        scores, are_log_odds = self.class_scores(features)
        if not is_classifier(self.estimator):
            return (self.predict(features) != 1).astype(np.intp), scores, False
        places = class_positions(self.estimator.classes_, classes)
        if self.rule.weights is None:
            predicted = class_positions(self.predict(features), classes)
        else:  # This spares a kernel SVM a second pass.
            predicted = places[(expit(scores) * self.rule.weights).argmax(axis=1)]
        laid_out = np.full((len(scores), places.max() + 1 if scores.shape[1] else 0), -np.inf)
        laid_out[:, places[: scores.shape[1]]] = scores
        return predicted, laid_out, are_log_odds

    def learn_errors(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        errors = np.sort(self.target_scale.z(truth) - self.target_scale.z(predicted))
        places = np.arange(1, _KEPT_ERRORS + 1) * (len(errors) + 1) // (_KEPT_ERRORS + 1) - 1
        self.errors = errors[places] if len(errors) > _KEPT_ERRORS else errors

    def interval(self, predicted: np.ndarray, share: float) -> np.ndarray:
        """Split conformal prediction: a new error lies between the kth least and the kth greatest of m
        earlier ones with the chance 1 - 2k / (m + 1).
        """
        if not is_regressor(self.estimator):
            raise InputError("Only a regression has intervals. For classes, ask for --probabilities.")
        if not 0 < share < 1:
            raise InputError(f"An interval covers a share between 0 and 1, such as 0.9, and not {share}.")
        if self.errors is None:
            raise InputError(
                "This model has kept no held-out errors to make intervals from. Use the default model, "
                "or 'margrave train' with some rows held out."
            )
        if not (k := int((len(self.errors) + 1) * (1 - share) / 2 + 1e-9)):
            most = math.floor(1000 * (len(self.errors) - 1) / (len(self.errors) + 1)) / 1000
            raise InputError(
                f"The model's {len(self.errors):,} held-out errors give intervals of up to {most}. "
                "Ask for a smaller share, or train on more rows."
            )
        return self.target_scale.amounts(self.target_scale.z(predicted)[:, None] + self.errors[[k - 1, -k]])

    def export(self) -> State:
        return {
            "estimator": self.estimator,
            "word_model": self.word_model,
            "encoder": self.encoder.export(),
            "target_scale": list(fields_of(self.target_scale).values()),
            "rule": fields_of(self.rule),
            "choice": self.choice,
            "errors": self.errors,
            "profile": self.profile and fields_of(self.profile),
        }

    @classmethod
    def restore(cls, state: State, schema: Schema, rows: int) -> "Trained":
        """Format 1 has no rule, choice, errors or profile, and only a target's shift and scale."""
        scale = record_of(TargetScale, dict(zip(vars(TargetScale()), state["target_scale"], strict=False)))
        trained = record_of(
            cls, {key: state[key] for key in ("choice", "errors") if key in state}, None, None
        )
        trained.encoder, trained.rows, trained.target_scale = (
            Encoder.restore(state["encoder"], schema),
            rows,
            scale,
        )
        trained.estimator, trained.word_model = state["estimator"], state["word_model"]
        trained.rule = rule = record_of(DecisionRule, state.get("rule", {}))
        trained.profile = state.get("profile") and record_of(Profile, state["profile"])
        width = sum(map(trained.encoder.width, trained.encoder.parts))
        if width != sum(
            each.n_features_in_ for each in (state["estimator"], state["word_model"]) if each is not None
        ):
            raise InputError("its preprocessing does not match its model")
        if trained.profile is not None and not (
            trained.profile and trained.profile.suits(schema, trained.encoder, width)
        ):
            raise InputError("its profile of the training rows does not match its columns")
        classes = len(getattr(trained.estimator, "classes_", ()))
        weighs_classes = rule.weights is None or (
            rule.weights.shape == (classes,)
            and rule.weights.min() > 0
            and hasattr(trained.scorer, "predict_proba")
        )
        if not (
            weighs_classes and rule.metric in ("", *METRICS) and rule.positive in (None, *range(classes))
        ):
            raise InputError("its decision rule does not match its model")
        return trained
