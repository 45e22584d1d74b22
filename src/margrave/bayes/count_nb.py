"""Naive Bayes on counts and on presence, dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from margrave.bayes import column_sums, counts
from margrave.bayes.batches import Batch
from margrave.bayes.blocks import sparse_rows
from margrave.bayes.count_loops import Rule, has_duplicates
from margrave.bayes.discrete import DiscreteClassifier
from margrave.bayes.matrices import read_matrix, refuse_bad_value
from margrave.inputs.features import read_features
from margrave.inputs.parameters import require_flag, require_number, store_parameters
from margrave.runtime.threads import Team


class _CountClassifier(DiscreteClassifier):
    input_kind = "counts"

    @property
    def feature_count_(self) -> np.ndarray:
        return self._fitted.statistics.total

    @property
    def feature_log_prob_(self) -> np.ndarray:
        return self._fitted.scorer.weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = not isinstance(self, BernoulliNB)
        return tags

    def _rule(self) -> Rule:
        return column_sums.COUNTS

    def _read(self, X: Any, reset: bool) -> Any:
        return read_matrix(self, X, reset, checks_indices=True)

    def _measure(self, X: Any, batch: Batch) -> column_sums.Counts:
        return column_sums.count(X, batch, self._rule())

    def _refuse(self, X: Any) -> None:
        refuse_bad_value(self, X, self._rule())

    def _export_statistics(self) -> dict[str, Any]:
        return column_sums.export_counts(self._statistics)

    def _import_statistics(self, state: dict[str, Any]) -> column_sums.Counts:
        return column_sums.import_counts(state, len(self.classes_), self.n_features_in_)


class MultinomialNB(_CountClassifier):
    """Naive Bayes for counts, such as of words: P(column | class) = (count + α) / Σ(count + α).

    Parameters
    ----------
    alpha : float, or one for each column
        Added to every count. 1 is Laplace's rule, and 0 maximum likelihood.
    force_alpha : bool
        If False, raise an `alpha` below 1e-10 to that.
    fit_prior : bool
        False is the same as `priors="uniform"`.
    class_prior
        Another name for `priors`.
    priors, prior_smoothing, class_weight, forgetting, n_jobs
        As in `GaussianNB`.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : (classes, columns)
    classes_, class_count_, class_prior_, class_log_prior_ : (classes,)
    """

    def _scorer(self, statistics: column_sums.Counts, class_weight: np.ndarray, team: Team) -> Any:
        return counts.multinomial_scores(statistics, self._alpha(), team)


class ComplementNB(_CountClassifier):
    """Naive Bayes that picks the class whose complement fits worst, which suits classes of uneven size.

    As in scikit-learn, priors take no part unless they are asked for: here with `priors`
    (such as "empirical"), `class_prior` or `prior_smoothing`.

    Parameters
    ----------
    norm : bool
        Divide each class's weights by their sum.
    alpha, force_alpha, fit_prior, class_prior, priors, prior_smoothing, class_weight, forgetting, n_jobs
        As in `MultinomialNB`.

    Attributes
    ----------
    feature_all_ : (columns,), the counts over all classes. The rest are as in `MultinomialNB`.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
        priors: Any = None,
        prior_smoothing: float = 0.0,
        class_weight: Any = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def feature_all_(self) -> np.ndarray:
        return self.feature_count_.sum(axis=0)

    def _check(self, settings: Any) -> None:
        super()._check(settings)
        require_flag("norm", settings.norm)

    def _log_prior(self, prior: np.ndarray) -> np.ndarray:
        settings = self._settings
        is_asked = settings.priors is not None or settings.class_prior is not None or settings.prior_smoothing
        return np.log(prior) if is_asked else np.zeros(len(prior))

    def _scorer(self, statistics: column_sums.Counts, class_weight: np.ndarray, team: Team) -> Any:
        return counts.complement_scores(statistics, self._alpha(), self._settings.norm, team)


class BernoulliNB(_CountClassifier):
    """Naive Bayes for presence and absence: P(present | class) = (count + α) / (class count + 2α).

    Parameters
    ----------
    binarize : float or None
        A value above this is present. With None, X must already be from 0 to 1.
    alpha, force_alpha, fit_prior, class_prior, priors, prior_smoothing, class_weight, forgetting, n_jobs
        As in `MultinomialNB`, whose attributes this has too.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        priors: Any = None,
        prior_smoothing: float = 0.0,
        class_weight: Any = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def feature_log_prob_(self) -> np.ndarray:
        return self._fitted.scorer.log_probs()[0]

    def _check(self, settings: Any) -> None:
        super()._check(settings)
        if settings.binarize is not None:
            require_number("binarize", settings.binarize)

    def _rule(self) -> Rule:
        return column_sums.presence_rule(self._settings.binarize)

    def _read(self, X: Any, reset: bool) -> Any:
        X = super()._read(X, reset)
        if not sparse.issparse(X):
            return X
        if self._rule()[2] < 0:
            raise ValueError(
                "A negative binarize would make every zero of a sparse X present. Use a dense X."
            )
        # Entries that are listed twice must be summed before they meet the threshold.
        if not X.has_canonical_format and has_duplicates(
            *sparse_rows(X, slice(0, X.shape[0]))[1:], X.shape[1]
        ):
            return read_features(self, X, reset=reset)
        return X

    def _layout(self) -> dict[str, Any]:
        return super()._layout() | {"binarize": self._settings.binarize}

    def _scorer(self, statistics: column_sums.Counts, class_weight: np.ndarray, team: Team) -> Any:
        return counts.BernoulliScores(statistics, class_weight, self._alpha(), self._rule(), team)
