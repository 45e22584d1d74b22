"""Naive Bayes on a table with free text: its words are one more independent piece of evidence."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from margrave.tables.parts import holds_counts


class TextBayes(NamedTuple):
    """ln P(class, row) = ln P(class, other columns) + ln P(words | class). X is (frame, counts)."""

    columns: Any
    words: Any

    @property
    def classes_(self) -> np.ndarray:
        return self.columns.classes_

    def predict_joint_log_proba(self, X: tuple[Any, Any]) -> np.ndarray:
        return self.columns.predict_joint_log_proba(X[0]) + X[1] @ self.words.feature_log_prob_.T

    def predict_proba(self, X: tuple[Any, Any]) -> np.ndarray:
        return softmax(self.predict_joint_log_proba(X), axis=1)

    def predict(self, X: tuple[Any, Any]) -> np.ndarray:
        return self.classes_[self.predict_joint_log_proba(X).argmax(axis=1)]


def sparse_bayes(naive_bayes: Any, matrix: Any) -> Any:
    """The unfitted model for sparse features, with the parameters that it shares with `naive_bayes`."""
    from margrave.bayes import GaussianNB, MultinomialNB

    model = MultinomialNB() if holds_counts(matrix) else GaussianNB()
    given = clone(naive_bayes).get_params()
    return model.set_params(**{name: given[name] for name in model.get_params() if name in given})
