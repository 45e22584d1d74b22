"""The normal Bayes classifier: one multivariate Gaussian for each class."""

import copy
from typing import Self

import numpy as np

from margrave.bayes.base import BayesClassifier
from margrave.bayes.covariance import EstimatedGaussians, estimate
from margrave.bayes.fitted import read_only_copy
from margrave.bayes.gaussians import FullGaussians
from margrave.bayes.loops.blocks import require_memory
from margrave.bayes.moments import Moments, measure_rows
from margrave.bayes.priors import Priors
from margrave.bayes.settings import DOCS, ClassWeight, FittedParameters
from margrave.bayes.statistics import LabelledStatistics, Targets, checked
from margrave.inputs.estimator import exported_by, read_only
from margrave.inputs.parameters import require_flag, require_number, store_parameters
from margrave.inputs.targets import require_dense
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team

# At its peak, a fit holds this many square matrices for each class, and this many besides.
_MATRICES_PER_CLASS, _OTHER_MATRICES = 4, 8


@exported_by("margrave")
@substitute(DOCS)
class NormalBayes(BayesClassifier[Matrix, Moments, FullGaussians]):
    """One multivariate Gaussian for each class, which is quadratic discriminant analysis.

    It picks the class that minimises ln|Σ| + (x - μ)ᵀΣ⁻¹(x - μ) - 2 ln prior, with Σ divided by n - 1.
    With `priors="uniform"` this is OpenCV's NormalBayesClassifier. Singular covariances are repaired.

    Parameters
    ----------
    shrinkage : float from 0 to 1, default=0
        Multiplies every correlation by 1 - shrinkage. At 1 the model is naive Bayes.
    shared_covariance : bool, default=False
        Use the pooled covariance for all classes, which is linear discriminant analysis.
    %(learning)s

    Attributes
    ----------
    means_ : ndarray of shape (n_classes, n_features)
        Each class's mean.
    covariance_ : ndarray of shape (n_classes, n_features, n_features)
        Each class's covariance as measured, before any sharing, shrinkage or repair.
    repaired_ : ndarray of shape (n_classes,)
        Whether the class's covariance was too near singular to use as it is.
    moments_ : margrave.bayes.moments.Moments
        The counts, means and scatter matrices.
    gaussians_ : margrave.bayes.gaussians.FullGaussians
        The columns, whitening matrices and log-determinants that score.
    %(attributes)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import NormalBayes
    >>> X, y = load_iris(return_X_y=True)
    >>> NormalBayes().fit(X, y).score(X, y)
    0.98
    """

    # The Gaussians that `from_statistics` was given, until the model learns more.
    _given: FullGaussians | None = None

    def __init__(
        self,
        *,
        priors: Priors = None,
        shrinkage: float = 0.0,
        shared_covariance: bool = False,
        prior_smoothing: float = 0.0,
        class_weight: ClassWeight = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @classmethod
    def from_statistics(
        cls,
        classes: ArrayLike,
        counts: ArrayLike,
        means: ArrayLike,
        scatters: ArrayLike,
        gaussians: FullGaussians | None = None,
        **parameters: ArrayLike,
    ) -> Self:
        """Build a fitted model from each class's statistics, without its rows.

        Parameters
        ----------
        classes : array-like of shape (n_classes,)
            The labels, in ascending order.
        counts : array-like of shape (n_classes,)
            Each class's number of rows, or their summed weight.
        means : array-like of shape (n_classes, n_features)
            Each class's mean.
        scatters : array-like of shape (n_classes, n_features, n_features)
            Each class's Σ(x - μ)(x - μ)ᵀ.
        gaussians : FullGaussians, default=None
            If given, a copy scores in place of what the statistics imply. It is kept through saving and
            loading, until the model learns more rows.
        **parameters
            The constructor's parameters.

        Returns
        -------
        NormalBayes
        """
        for name, array in {
            "classes": classes,
            "counts": counts,
            "means": means,
            "scatters": scatters,
        }.items():
            require_dense(name, array)
        model, classes, means = cls(**parameters), np.asarray(classes), np.asarray(means)
        if classes.ndim != 1 or means.ndim != 2 or not np.array_equal(classes, np.unique(classes)):
            raise InputError("Give distinct classes in ascending order, and a row of means for each.")
        model._read_settings()
        weight = np.outer(counts, np.ones(means.shape[1]))
        statistics = {"weight": weight, "mean": means, "scatter": scatters, "overlap": None}
        state = {
            "settings": vars(model._settings),
            "n_features": means.shape[1],
            "feature_names": None,
            "classes": classes,
            "class_count": counts,
            "statistics": statistics,
            "gaussians": _export_gaussians(gaussians),
        }
        try:
            model.import_state(state)
        except ValueError as error:
            raise InputError(f"These statistics do not make a model: {error}.") from error
        return model

    @property
    def means_(self) -> np.ndarray:
        return read_only(self._estimates.statistics.mean)

    @property
    def covariance_(self) -> np.ndarray:
        return read_only(self._estimates.statistics.covariance(ddof=1))

    @property
    def moments_(self) -> Moments:
        return Moments(**read_only_copy(self._estimates.statistics.export()))

    @property
    def gaussians_(self) -> FullGaussians:
        return copy.copy(self._estimates.scorer)

    @property
    def repaired_(self) -> np.ndarray:
        scorer = self._estimates.scorer
        return read_only(
            scorer.repaired if isinstance(scorer, EstimatedGaussians) else np.zeros(len(scorer.mean), bool)
        )

    def _check(self, settings: FittedParameters) -> None:
        super()._check(settings)
        require_number("shrinkage", settings.shrinkage, least=0, most=1)
        require_flag("shared_covariance", settings.shared_covariance)

    def _measure(self, X: Matrix, targets: Targets, earlier: Moments | None, team: Team) -> Moments:
        classes, width = targets.classes, X.shape[1]
        require_memory(
            (_MATRICES_PER_CLASS * classes + _OTHER_MATRICES) * width**2,
            f"The covariances of {width:,} columns in {classes:,} classes",
            "Use fewer columns, for example with PCA, or use GaussianNB.",
        )
        return measure_rows(X, targets, True, team, earlier, self._names())

    def _adopt(self, learnt: LabelledStatistics[Moments]) -> None:
        super()._adopt(learnt)
        self._given = None

    def _scorer(self, statistics: Moments, totals: np.ndarray, team: Team) -> FullGaussians:
        if self._given is not None:
            return self._given
        return estimate(statistics, self._settings.shrinkage, self._settings.shared_covariance)

    def _import_statistics(self, state: State, classes: int) -> Moments:
        return Moments.from_state(state, classes, self._width, full=True)

    def export_state(self) -> State:
        """Return the fitted state as plain data, in the current format version."""
        return super().export_state() | {"gaussians": _export_gaussians(self._given)}

    def _import(self, state: State) -> None:
        super()._import(state)
        if (given := state["gaussians"]) is not None:
            mean = checked(given["mean"], (len(self.classes_), len(given["columns"])))
            self._given = FullGaussians(
                mean, given["whitening"], given["log_det"], given["columns"], self._width
            )


def _export_gaussians(gaussians: FullGaussians | None) -> State | None:
    if gaussians is None:
        return None
    return {name: getattr(gaussians, name) for name in ("mean", "whitening", "log_det", "columns")}
