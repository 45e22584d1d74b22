"""Gaussian naive Bayes."""

import numpy as np

from margrave.bayes.gaussians import DiagonalGaussians
from margrave.bayes.moments import Moments, measure_rows
from margrave.bayes.naive import NaiveClassifier
from margrave.bayes.priors import Priors
from margrave.bayes.settings import DOCS, ClassWeight, FittedParameters
from margrave.bayes.statistics import Targets
from margrave.inputs.estimator import exported_by, read_only
from margrave.inputs.parameters import require_number, store_parameters
from margrave.runtime.aliases import Matrix, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.threads import Team

# A class's variance is at least this share of its column's, which is where float64's digits run out.
_LEAST_SHARE = 1e-32
# The share that a class is given in a column where all its rows have one value. With next to none, one
# stray value would rule the class out whatever the other columns say, which costs 11 points on digits.
_CONSTANT_SHARE = 0.01


def check_gaussian(settings: FittedParameters) -> None:
    require_number("var_smoothing", settings.var_smoothing, least=0)
    require_number("ddof", settings.ddof, least=0, most=1, whole=True)


def independent_gaussians(moments: Moments, settings: FittedParameters) -> DiagonalGaussians:
    """Give each class its variance plus `var_smoothing` times that of the same column over all rows.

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
        np.copyto(variance, np.minimum(_CONSTANT_SHARE * overall, narrowest), where=variance == 0)
    variance += settings.var_smoothing * overall
    return DiagonalGaussians(mean, np.maximum(variance, _LEAST_SHARE * overall, out=variance))


@exported_by("margrave")
@substitute(DOCS)
class GaussianNB(NaiveClassifier[Matrix, Moments, DiagonalGaussians]):
    """Naive Bayes for measurements, with a mean and a variance for each class and column.

    A column that is constant in training is skipped. Sparse rows stay sparse.

    Parameters
    ----------
    %(gaussian)s
    %(learning)s

    Attributes
    ----------
    theta_, var_ : ndarray of shape (n_classes, n_features)
        The means and the variances that score.
    epsilon_ : ndarray of shape (n_features,)
        What `var_smoothing` added to each column's variances.
    %(attributes)s

    Examples
    --------
    >>> from margrave import GaussianNB
    >>> model = GaussianNB().fit([[1.0], [2.0], [8.0], [10.0]], ["low", "low", "high", "high"])
    >>> model.predict([[3.0], [7.0]]).tolist()
    ['low', 'high']
    >>> model.theta_.tolist()
    [[9.0], [1.5]]
    """

    def __init__(
        self,
        *,
        priors: Priors = None,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        prior_smoothing: float = 0.0,
        class_weight: ClassWeight = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def theta_(self) -> np.ndarray:
        return self._estimates.scorer.mean

    @property
    def var_(self) -> np.ndarray:
        return self._estimates.scorer.variance

    @property
    def epsilon_(self) -> np.ndarray:
        return read_only(self._estimates.statistics.pooled()[1] * self._settings.var_smoothing)

    def _check(self, settings: FittedParameters) -> None:
        super()._check(settings)
        check_gaussian(settings)

    def _measure(self, X: Matrix, targets: Targets, earlier: Moments | None, team: Team) -> Moments:
        return measure_rows(X, targets, False, team, earlier, self._names())

    def _scorer(self, statistics: Moments, totals: np.ndarray, team: Team) -> DiagonalGaussians:
        return independent_gaussians(statistics, self._settings)

    def _import_statistics(self, state: State, classes: int) -> Moments:
        return Moments.from_state(state, classes, self._width)
