"""Categorical naive Bayes."""

from typing import Any

import numpy as np

from margrave.bayes import categories, category_counts
from margrave.bayes.batches import Batch
from margrave.bayes.blocks import dense_whole
from margrave.bayes.discrete import DiscreteClassifier
from margrave.bayes.frames import column_names, read_table
from margrave.bayes.matrices import refuse_bad_value
from margrave.bayes.memory import require_memory
from margrave.inputs.parameters import require_number, store_parameters
from margrave.runtime.threads import Team


class CategoricalNB(DiscreteClassifier):
    """Naive Bayes on strings or codes: P(value | class) = (count + α) / (class count + α·values).

    A value that is missing, or that training never saw, is no evidence.

    Parameters
    ----------
    min_categories : int, one for each column, or None
        The least number of values in a column. One of numbers is filled up with the smallest unused codes.
    alpha, force_alpha, fit_prior, class_prior, priors, prior_smoothing, class_weight, forgetting, n_jobs
        As in `MultinomialNB`.

    Attributes
    ----------
    categories_ : for each column, its sorted values
    category_count_, feature_log_prob_ : for each column, (classes, values)
    n_categories_ : (columns,)
    classes_, class_count_, class_prior_, class_log_prior_ : (classes,)
    """

    input_kind = "categories"

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        priors: Any = None,
        prior_smoothing: float = 0.0,
        class_weight: Any = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def categories_(self) -> list[np.ndarray]:
        return [np.fromiter(own, object) for own in self._fitted.scorer.values]

    @property
    def category_count_(self) -> list[np.ndarray]:
        return self._fitted.scorer.counts

    @property
    def feature_log_prob_(self) -> list[np.ndarray]:
        return self._fitted.scorer.log_probs

    @property
    def n_categories_(self) -> np.ndarray:
        return self._fitted.scorer.sizes

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        return tags

    def _check(self, settings: Any) -> None:
        super()._check(settings)
        if settings.min_categories is not None:
            for least in np.ravel(settings.min_categories).tolist():
                require_number("min_categories", least, least=1, most=2**31, whole=True)

    def _read(self, X: Any, reset: bool) -> Any:
        X = read_table(self, X, reset)
        if isinstance(X, list):
            return category_counts.Coded(X, column_names(self), self.n_jobs)
        return X if isinstance(X, np.ndarray) else dense_whole(X)

    def _read_query(self, X: Any) -> Any:
        return self._fitted.scorer.prepared(self._read(X, False), column_names(self), self.n_jobs)

    def _measure(self, X: Any, batch: Batch) -> category_counts.CategoryCounts:
        return category_counts.count_categories(X, batch, column_names(self))

    def _scorer(self, statistics: Any, class_weight: np.ndarray, team: Team) -> categories.CategoricalScores:
        asked = self._settings.min_categories
        least = np.full(self.n_features_in_, 0 if asked is None else asked, int)
        # Each category also takes a dict's entry and a Python number, which are worth about 16 floats.
        require_memory((6 * len(class_weight) + 16) * int(least.sum()), "min_categories", "Lower it.")
        return categories.CategoricalScores(statistics, self._alpha(), least)

    def _refuse(self, X: Any) -> None:
        refuse_bad_value(self, X.parts[0][0])  # Only a matrix that is read in place can still hold infinity.

    def _export_statistics(self) -> dict[str, Any]:
        return category_counts.export_categories(self._statistics)

    def _import_statistics(self, state: dict[str, Any]) -> category_counts.CategoryCounts:
        return category_counts.import_categories(state, len(self.classes_), self.n_features_in_)
