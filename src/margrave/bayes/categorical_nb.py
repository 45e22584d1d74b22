"""Categorical naive Bayes."""

import numpy as np
from sklearn.utils import Tags

from margrave.bayes.base import refuse_bad_value
from margrave.bayes.categories import CategoricalScores, CategoryCounts, CategoryTable, count_categories
from margrave.bayes.loops.blocks import require_memory
from margrave.bayes.naive import DiscreteClassifier
from margrave.bayes.priors import Priors
from margrave.bayes.settings import DOCS, ClassWeight, FittedParameters
from margrave.bayes.statistics import Targets
from margrave.inputs.estimator import exported_by, read_only
from margrave.inputs.parameters import require_number, store_parameters
from margrave.runtime.aliases import ArrayLike, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.threads import Team


@exported_by("margrave")
@substitute(DOCS)
class CategoricalNB(DiscreteClassifier[CategoryTable, CategoryCounts, CategoricalScores]):
    """Naive Bayes on strings or codes: P(value | class) = (count + α) / (class count + α·values).

    A value that is missing, or that training never saw, is no evidence.

    Parameters
    ----------
    min_categories : int or array-like of shape (n_features,), default=None
        The least number of values that a column has. A column of numbers is filled up with the
        smallest unused codes.
    %(counting)s
    %(learning)s

    Attributes
    ----------
    categories_ : list of ndarray
        Each column's values, sorted.
    n_categories_ : ndarray of shape (n_features,)
        The number of values that each column is smoothed over.
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_values)
        For each column, the summed weight of each value and ln P(value | class).
    %(attributes)s

    Examples
    --------
    >>> from margrave import CategoricalNB
    >>> model = CategoricalNB().fit([["sun"], ["sun"], ["rain"], ["rain"]], ["bike", "bike", "bus", "bus"])
    >>> model.predict_proba([["sun"], ["snow"]]).round(2).tolist()
    [[0.75, 0.25], [0.5, 0.5]]
    """

    input_kind = "categories"

    def __init__(
        self,
        *,
        alpha: ArrayLike = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Priors = None,
        min_categories: ArrayLike = None,
        priors: Priors = None,
        prior_smoothing: float = 0.0,
        class_weight: ClassWeight = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def categories_(self) -> list[np.ndarray]:
        return [read_only(np.fromiter(own, object)) for own in self._estimates.scorer.values]

    @property
    def category_count_(self) -> list[np.ndarray]:
        return list(map(read_only, self._estimates.scorer.counts))

    @property
    def feature_log_prob_(self) -> list[np.ndarray]:
        return list(map(read_only, self._estimates.scorer.log_probs))

    @property
    def n_categories_(self) -> np.ndarray:
        return read_only(self._estimates.scorer.sizes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _check(self, settings: FittedParameters) -> None:
        super()._check(settings)
        if settings.min_categories is not None:
            for least in np.ravel(settings.min_categories).tolist():
                require_number("min_categories", least, least=1, most=2**31, whole=True)

    def _read(self, X: ArrayLike, reset: bool) -> CategoryTable:
        return CategoryTable(self._read_mixed(X, reset), self._names(), self.n_jobs)

    def _measure(
        self, X: CategoryTable, targets: Targets, earlier: CategoryCounts | None, team: Team
    ) -> CategoryCounts:
        return count_categories(X, targets, team)

    def _refuse(self, X: CategoryTable) -> None:
        if X.matrix is not None:  # Hashed columns were checked as they were read.
            refuse_bad_value(self, X.matrix)

    def _scorer(self, statistics: CategoryCounts, totals: np.ndarray, team: Team) -> CategoricalScores:
        asked = self._settings.min_categories
        least = np.full(self._width, 0 if asked is None else asked, int)
        # Each category also takes a dict's entry and a Python number, which are worth about 16 floats.
        require_memory((6 * len(totals) + 16) * int(least.sum()), "min_categories", "Lower it.")
        return CategoricalScores(statistics, self._alpha(), least)

    def _import_statistics(self, state: State, classes: int) -> CategoryCounts:
        return CategoryCounts.from_state(state, classes, self._width)
