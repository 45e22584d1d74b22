"""The naive models, whose log-likelihood is a sum over the columns, and the discrete ones among them."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.utils import Tags

from margrave.bayes.base import BayesClassifier
from margrave.bayes.fitted import Likelihood, RowsT
from margrave.bayes.loops.posterior import LOG_POSTERIOR
from margrave.bayes.priors import Priors
from margrave.bayes.settings import DOCS, ClassWeight, FittedParameters
from margrave.bayes.statistics import Stats
from margrave.inputs.parameters import require_flag, require_number, store_parameters
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError

# scikit-learn's least smoothing under force_alpha=False.
_LEAST_ALPHA = 1e-10


class Explanation(NamedTuple):
    """Why each row is `label` rather than `against`: log_odds = prior + contributions.sum(axis=1)."""

    label: np.ndarray
    against: np.ndarray
    log_odds: np.ndarray
    prior: np.ndarray
    contributions: Matrix


class NaiveClassifier(BayesClassifier[RowsT, Stats, Likelihood]):
    """A classifier whose log-likelihood is a sum over the columns."""

    @substitute(DOCS)
    def explain(self, X: ArrayLike, label: object = None, against: object = None) -> Explanation:
        """Split each row's ln P(label | row) - ln P(against | row) into the prior's part and each column's.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows.
        label : one of `classes_`, default=None
            The class to explain. None is each row's predicted class.
        against : one of `classes_`, default=None
            The class to compare it with. None is the likeliest of the others.

        Returns
        -------
        Explanation
            A named tuple. `label`, `against`, `log_odds` and `prior` have a value for each row, and
            `contributions` has the shape of X. It is sparse for sparse counts.
        """
        rows, log_posterior = self._predict(X, LOG_POSTERIOR)
        ranking = np.argsort(-log_posterior, axis=1, kind="stable")
        if len(self.classes_) < 2:
            raise InputError("Log-odds compare two classes, and this model has only one.")

        def pick(named: object, avoid: np.ndarray | int) -> np.ndarray:
            if named is None:
                return np.where(ranking[:, 0] == avoid, ranking[:, 1], ranking[:, 0])
            if named not in (labels := self.classes_.tolist()):
                raise InputError(f"{named!r} is not one of the model's classes, which are {labels}.")
            return np.full(len(ranking), labels.index(named))

        chosen = pick(label, -1 if against is None else pick(against, -1))
        rival = pick(against, chosen)
        *_, log_prior, scorer = self._estimates
        with np.errstate(invalid="ignore"):  # Two impossible classes have no odds.
            parts = scorer.contributions(rows, chosen, rival)
            prior = log_prior[chosen] - log_prior[rival]
            log_odds = prior + np.asarray(parts.sum(axis=1)).ravel()
        return Explanation(self.classes_[chosen], self.classes_[rival], log_odds, prior, parts)


class DiscreteClassifier(NaiveClassifier[RowsT, Stats, Likelihood]):
    """A model that smooths counts by `alpha`, and also takes priors as `class_prior` and `fit_prior`."""

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Priors = None,
        priors: Priors = None,
        prior_smoothing: float = 0.0,
        class_weight: ClassWeight = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # It is poor on the continuous data that the checks use.
        return tags

    def _check(self, settings: FittedParameters) -> None:
        require_flag("fit_prior", settings.fit_prior)
        require_flag("force_alpha", settings.force_alpha)
        super()._check(settings)
        alpha = settings.alpha
        is_one = isinstance(alpha, float) or np.ndim(alpha) == 0
        for extreme in [alpha] if is_one else [np.max(alpha).item(), np.min(alpha).item()]:
            require_number("alpha", extreme, least=0)
        if extreme < _LEAST_ALPHA and not settings.force_alpha:
            message = f"alpha too small: using {_LEAST_ALPHA:g}. Set force_alpha=True to keep it."
            warnings.warn(message, stacklevel=5)

    def _check_sizes(self, labels: np.ndarray) -> None:
        super()._check_sizes(labels)
        for name in "alpha", "min_categories":
            if (shape := np.asarray(vars(self._settings).get(name)).shape) not in ((), (self._width,)):
                raise InputError(
                    f"{name} has shape {shape}. Give one number, or one for each of X's columns."
                )

    def _priors(self, settings: FittedParameters) -> Priors:
        if settings.priors is None:
            fallback = None if settings.fit_prior else "uniform"
            return fallback if settings.class_prior is None else settings.class_prior
        if settings.class_prior is not None:
            raise InputError("priors and class_prior are two names for one thing. Give only one of them.")
        return settings.priors

    def _alpha(self) -> np.ndarray:
        """Return the smoothing of each column."""
        least = 0 if self._settings.force_alpha else _LEAST_ALPHA
        return np.full(self._width, np.maximum(np.asarray(self._settings.alpha, np.float64), least))
