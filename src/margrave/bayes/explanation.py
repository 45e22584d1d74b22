"""Each column's part in a naive model's prediction."""

from typing import Any, NamedTuple

import numpy as np

from margrave.bayes.base import BayesClassifier


class Explanation(NamedTuple):
    """Why each row is `label` rather than `against`: log_odds = prior + contributions.sum(axis=1)."""

    label: np.ndarray
    against: np.ndarray
    log_odds: np.ndarray
    prior: np.ndarray
    contributions: Any


class NaiveClassifier(BayesClassifier):
    """A classifier whose log-likelihood is a sum over the columns."""

    def explain(self, X: Any, label: Any = None, against: Any = None) -> Explanation:
        """Split each row's ln P(label | row) - ln P(against | row) into the prior's part and each column's.

        `label` is the predicted class unless given, and `against` the likeliest of the others.
        """
        ranking = np.argsort(-self.predict_log_proba(X), axis=1, kind="stable")
        if len(self.classes_) < 2:
            raise ValueError("Log-odds compare two classes, and this model has only one.")

        def pick(named: Any, avoid: Any) -> np.ndarray:
            if named is None:
                return np.where(ranking[:, 0] == avoid, ranking[:, 1], ranking[:, 0])
            if named not in (labels := self.classes_.tolist()):
                raise ValueError(f"{named!r} is not one of the model's classes, which are {labels}.")
            return np.full(len(ranking), labels.index(named))

        chosen = pick(label, -1 if against is None else pick(against, -1))
        rival = pick(against, chosen)
        X, scorer = self._read_query(X), self._fitted.scorer
        with np.errstate(invalid="ignore"):  # Two impossible classes have no odds.
            parts = scorer.contributions(X, chosen, rival)
            prior = self._fitted.log_prior[chosen] - self._fitted.log_prior[rival]
            log_odds = prior + np.asarray(parts.sum(axis=1)).ravel()
        return Explanation(self.classes_[chosen], self.classes_[rival], log_odds, prior, parts)
