"""Naive Bayes on counts and on presence, dense or sparse."""

import numpy as np
from sklearn.utils import Tags

from margrave.bayes.base import refuse_bad_value
from margrave.bayes.column_sums import ColumnSums, sum_columns
from margrave.bayes.counts import BernoulliScores, MultinomialScores, complement_scores, multinomial_scores
from margrave.bayes.fitted import Likelihood
from margrave.bayes.loops.blocks import sparse_rows
from margrave.bayes.loops.counts import COUNTS, ValueRule, presence_rule
from margrave.bayes.naive import DiscreteClassifier
from margrave.bayes.priors import Priors
from margrave.bayes.settings import DOCS, ClassWeight, FittedParameters
from margrave.bayes.statistics import Targets
from margrave.inputs.estimator import exported_by, read_only
from margrave.inputs.features import read_features
from margrave.inputs.parameters import require_flag, require_number, store_parameters
from margrave.inputs.sparse import checked_sparse, has_duplicates
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team


class CountClassifier(DiscreteClassifier[Matrix, ColumnSums, Likelihood]):
    """A model whose statistics are each class's column sums."""

    input_kind = "counts"

    @property
    def feature_count_(self) -> np.ndarray:
        return read_only(self._estimates.statistics.total)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = not isinstance(self, BernoulliNB)
        return tags

    def _rule(self) -> ValueRule:
        return COUNTS

    def _read(self, X: ArrayLike, reset: bool) -> Matrix:
        # Sums need no order, and sorting the output of `CountVectorizer` would take ten times as long.
        return read_features(self, X, reset=reset, keep_type=True, keep_order=True)

    def _measure(self, X: Matrix, targets: Targets, earlier: ColumnSums | None, team: Team) -> ColumnSums:
        return sum_columns(X, targets, self._rule(), team)

    def _refuse(self, X: Matrix) -> None:
        refuse_bad_value(self, X, self._rule())

    def _import_statistics(self, state: State, classes: int) -> ColumnSums:
        return ColumnSums.from_state(state, classes, self._width)


@exported_by("margrave")
@substitute(DOCS)
class MultinomialNB(CountClassifier[MultinomialScores]):
    """Naive Bayes for counts, such as of words: P(column | class) = (count + α) / Σ(count + α).

    Parameters
    ----------
    %(counting)s
    %(learning)s

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each class's weighted sum of each column.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        ln P(column | class).
    %(attributes)s

    Examples
    --------
    >>> from margrave import MultinomialNB
    >>> model = MultinomialNB().fit([[3, 0, 1], [0, 4, 0]], ["ham", "spam"])
    >>> model.predict_proba([[1, 0, 0]]).round(2).tolist()
    [[0.8, 0.2]]
    """

    @property
    def feature_log_prob_(self) -> np.ndarray:
        return read_only(self._estimates.scorer.weights)

    def _scorer(self, statistics: ColumnSums, totals: np.ndarray, team: Team) -> MultinomialScores:
        return multinomial_scores(statistics, self._alpha(), team)


@exported_by("margrave")
@substitute(DOCS)
class ComplementNB(CountClassifier[MultinomialScores]):
    """Naive Bayes that picks the class whose complement fits worst, which suits classes of uneven size.

    As in scikit-learn, priors take no part unless they are asked for. Ask with `priors` (such as
    "empirical"), `class_prior` or `prior_smoothing`.

    Parameters
    ----------
    norm : bool, default=False
        Divide each class's weights by their sum.
    %(counting)s
    %(learning)s

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        Each class's weighted sum of each column.
    feature_all_ : ndarray of shape (n_features,)
        The sum of each column over all classes.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights that score: -ln P(column | any other class).
    %(attributes)s

    Examples
    --------
    >>> from margrave import ComplementNB
    >>> model = ComplementNB().fit([[3, 0], [2, 1], [0, 4]], ["ham", "ham", "spam"])
    >>> model.predict([[0, 1]]).tolist()
    ['spam']
    """

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Priors = None,
        norm: bool = False,
        priors: Priors = None,
        prior_smoothing: float = 0.0,
        class_weight: ClassWeight = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def feature_all_(self) -> np.ndarray:
        return read_only(self.feature_count_.sum(axis=0))

    @property
    def feature_log_prob_(self) -> np.ndarray:
        return read_only(self._estimates.scorer.weights)

    def _check(self, settings: FittedParameters) -> None:
        super()._check(settings)
        require_flag("norm", settings.norm)

    def _log_prior(self, prior: np.ndarray) -> np.ndarray:
        settings = self._settings
        is_asked = settings.priors is not None or settings.class_prior is not None or settings.prior_smoothing
        return np.log(prior) if is_asked else np.zeros(len(prior))

    def _scorer(self, statistics: ColumnSums, totals: np.ndarray, team: Team) -> MultinomialScores:
        return complement_scores(statistics, self._alpha(), self._settings.norm, team)


@exported_by("margrave")
@substitute(DOCS)
class BernoulliNB(CountClassifier[BernoulliScores]):
    """Naive Bayes for presence and absence: P(present | class) = (count + α) / (class count + 2α).

    Parameters
    ----------
    binarize : float or None, default=0
        A value above this is present. With None, X must already be from 0 to 1.
    %(counting)s
    %(learning)s

    Attributes
    ----------
    feature_count_ : ndarray of shape (n_classes, n_features)
        The summed weight of each class's rows in which the column is present.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        ln P(present | class).
    %(attributes)s

    Examples
    --------
    >>> from margrave import BernoulliNB
    >>> model = BernoulliNB().fit([[1, 0], [1, 1], [0, 1], [0, 1]], ["ham", "ham", "spam", "spam"])
    >>> model.predict([[1, 0], [0, 1]]).tolist()
    ['ham', 'spam']
    """

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Priors = None,
        priors: Priors = None,
        prior_smoothing: float = 0.0,
        class_weight: ClassWeight = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def feature_log_prob_(self) -> np.ndarray:
        return read_only(self._estimates.scorer.log_probs()[0])

    def _check(self, settings: FittedParameters) -> None:
        super()._check(settings)
        if settings.binarize is not None:
            require_number("binarize", settings.binarize)

    def _rule(self) -> ValueRule:
        return presence_rule(self._settings.binarize)

    def _read(self, X: ArrayLike, reset: bool) -> Matrix:
        X = super()._read(X, reset)
        if isinstance(X, np.ndarray):
            return X
        if self._rule()[2] < 0:
            raise InputError(
                "A negative binarize would make every zero of a sparse X present. Use a dense X."
            )
        # Entries that are listed twice must be summed before they meet the threshold.
        _, indices, indptr = sparse_rows(X, slice(0, X.shape[0]))
        is_ready = X.has_canonical_format or not has_duplicates(indices, indptr, X.shape[1])
        return X if is_ready else checked_sparse(X)

    def _merge_terms(self) -> dict[str, object]:
        return super()._merge_terms() | {"binarize": self._settings.binarize}

    def _scorer(self, statistics: ColumnSums, totals: np.ndarray, team: Team) -> BernoulliScores:
        return BernoulliScores(statistics, totals, self._alpha(), self._settings.binarize, team)
