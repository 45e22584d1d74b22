"""Gaussian naive Bayes."""

from typing import Any

import numpy as np

from margrave.bayes.batches import Batch
from margrave.bayes.explanation import NaiveClassifier
from margrave.bayes.gaussians import DiagonalGaussians
from margrave.bayes.moments import Moments, measure
from margrave.bayes.states import export_moments, import_moments
from margrave.inputs.parameters import require_number, store_parameters
from margrave.runtime.threads import Team

# The least share of a column's variance that a class's can be: where float64's digits run out.
_NARROWEST = 1e-32
# The share that a class is given in a column where all its rows have one value. With next to none, one
# stray value would veto the class, whatever the other columns say: that costs 11 points on digits.
_UNVARIED = 0.01


def check_gaussian(settings: Any) -> None:
    require_number("var_smoothing", settings.var_smoothing, least=0)
    require_number("ddof", settings.ddof, least=0, most=1, whole=True)


def independent_gaussians(moments: Moments, settings: Any) -> DiagonalGaussians:
    """Each class's variance plus `var_smoothing` times that of the same column over all rows.

    A constant column thus has variance 0 and is skipped. A class that has no value in a column
    takes the column's overall mean and variance. One that has a single value there takes a small
    share of that variance, but no more than a class that does vary has.
    """
    overall_mean, overall = moments.pooled()
    mean, variance = moments.mean, moments.variance(settings.ddof)
    if not moments.weight.all():
        is_absent = moments.weight == 0
        mean = np.where(is_absent, overall_mean, mean)
        np.copyto(variance, overall, where=is_absent)
    if settings.var_smoothing and not variance.all():
        narrowest = variance.min(axis=0, where=variance > 0, initial=np.inf)
        np.copyto(variance, np.minimum(_UNVARIED * overall, narrowest), where=variance == 0)
    variance += settings.var_smoothing * overall
    return DiagonalGaussians(mean, np.maximum(variance, _NARROWEST * overall, out=variance))


class GaussianNB(NaiveClassifier):
    """Naive Bayes with a mean and a variance for each class and column.

    Parameters
    ----------
    priors : None, "empirical", "uniform", sequence or dict by label
        P(class). None and "empirical" take it from the data.
    var_smoothing : float
        The share of each column's own overall variance that is added to its variance in every class.
    ddof : 0 or 1
        Divide by n (maximum likelihood) or by n - 1 (unbiased).
    prior_smoothing : float
        Added to each class's count where priors come from the data.
    class_weight : None, "balanced" or dict by label
        Multiplies the weight of each class's rows.
    forgetting : float or None
        The old model's weight λ against each batch's 1 - λ in `partial_fit`. None forgets nothing.
    n_jobs : int or None
        Threads. None is every core available.

    Attributes
    ----------
    theta_, var_ : (classes, columns)
    epsilon_ : (columns,), what `var_smoothing` added
    classes_, class_count_, class_prior_, class_log_prior_ : (classes,)
    """

    def __init__(
        self,
        *,
        priors: Any = None,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        prior_smoothing: float = 0.0,
        class_weight: Any = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def theta_(self) -> np.ndarray:
        return self._fitted.scorer.mean

    @property
    def var_(self) -> np.ndarray:
        return self._fitted.scorer.variance

    @property
    def epsilon_(self) -> np.ndarray:
        return self._fitted.statistics.pooled()[1] * self._settings.var_smoothing

    def _check(self, settings: Any) -> None:
        super()._check(settings)
        check_gaussian(settings)

    def _measure(self, X: Any, batch: Batch) -> Moments:
        return measure(X, batch.codes, len(batch.class_weight), weights=batch.weights, team=batch.team)

    def _scorer(self, statistics: Moments, class_weight: np.ndarray, team: Team) -> DiagonalGaussians:
        return independent_gaussians(statistics, self._settings)

    def _export_statistics(self) -> dict[str, Any]:
        return export_moments(self._statistics)

    def _import_statistics(self, state: dict[str, Any]) -> Moments:
        return import_moments(state, len(self.classes_), self.n_features_in_)
