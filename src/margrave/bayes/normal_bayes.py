"""The normal Bayes classifier: one multivariate Gaussian for each class."""

from typing import Any, Self

import numpy as np

from margrave.bayes.base import BayesClassifier
from margrave.bayes.batches import Batch
from margrave.bayes.covariance import estimate
from margrave.bayes.gaussians import FullGaussians
from margrave.bayes.memory import require_memory
from margrave.bayes.moments import Moments, measure
from margrave.bayes.states import checked, export_moments, import_moments
from margrave.inputs.parameters import require_flag, require_number, store_parameters
from margrave.runtime.threads import Team

# Square matrices alive at the peak of a fit: this many for each class, and this many besides.
_MATRICES_PER_CLASS, _OTHER_MATRICES = 4, 8


class NormalBayes(BayesClassifier):
    """The class that minimises ln|Σ| + (x - μ)ᵀΣ⁻¹(x - μ) - 2 ln prior, with Σ divided by n - 1.

    With `priors="uniform"` this is OpenCV's NormalBayesClassifier. Singular covariances are repaired.

    Parameters
    ----------
    shrinkage : float from 0 to 1
        Multiplies every correlation by 1 - shrinkage. At 1 the model is naive Bayes.
    shared_covariance : bool
        Use the pooled covariance for all classes, which makes the boundaries linear.
    priors, prior_smoothing, class_weight, forgetting, n_jobs
        As in `GaussianNB`.

    Attributes
    ----------
    means_ : (classes, columns)
    covariance_ : (classes, columns, columns), as measured: before sharing, shrinkage and repair
    repaired_ : (classes,), whether the covariance was too near singular to use as it is
    moments_ : `Moments`, the counts, means and scatter matrices
    gaussians_ : `FullGaussians`, the used columns, whitening matrices and log-determinants that score
    classes_, class_count_, class_prior_, class_log_prior_ : (classes,)
    """

    def __init__(
        self,
        *,
        priors: Any = None,
        shrinkage: float = 0.0,
        shared_covariance: bool = False,
        prior_smoothing: float = 0.0,
        class_weight: Any = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @classmethod
    def from_statistics(
        cls,
        classes: Any,
        counts: Any,
        means: Any,
        scatters: Any,
        gaussians: FullGaussians | None = None,
        **parameters: Any,
    ) -> Self:
        """Build a fitted model from each class's label, row count, mean and Σ(x - μ)(x - μ)ᵀ.

        If `gaussians` is given, it scores in place of what the statistics imply, through saving and
        loading, until the model learns more rows.
        """
        model, classes, means = cls(**parameters), np.asarray(classes), np.asarray(means)
        if classes.ndim != 1 or means.ndim != 2 or not np.array_equal(classes, np.unique(classes)):
            raise ValueError("Give distinct classes in ascending order, and a row of means for each.")
        model._settle()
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
            raise ValueError(f"These statistics do not make a model: {error}.") from error
        return model

    @property
    def means_(self) -> np.ndarray:
        return self.moments_.mean

    @property
    def covariance_(self) -> np.ndarray:
        return self.moments_.covariance(ddof=1)

    @property
    def moments_(self) -> Moments:
        return self._fitted.statistics

    @property
    def gaussians_(self) -> FullGaussians:
        return self._fitted.scorer

    @property
    def repaired_(self) -> np.ndarray:
        return getattr(self.gaussians_, "repaired", np.zeros(len(self.classes_), bool))

    def _check(self, settings: Any) -> None:
        super()._check(settings)
        require_number("shrinkage", settings.shrinkage, least=0, most=1)
        require_flag("shared_covariance", settings.shared_covariance)

    def _measure(self, X: Any, batch: Batch) -> Moments:
        classes, width = len(batch.class_weight), X.shape[1]
        require_memory(
            (_MATRICES_PER_CLASS * classes + _OTHER_MATRICES) * width**2,
            f"The covariances of {width:,} columns in {classes:,} classes",
            "Use fewer columns, for example with PCA, or use GaussianNB.",
        )
        return measure(X, batch.codes, classes, weights=batch.weights, full=True, team=batch.team)

    def _remember(self, classes: np.ndarray, statistics: Any, seen: np.ndarray, recent: np.ndarray) -> None:
        super()._remember(classes, statistics, seen, recent)
        self._given: FullGaussians | None = None

    def _scorer(self, statistics: Moments, class_weight: np.ndarray, team: Team) -> FullGaussians:
        if self._given is not None:
            return self._given
        return estimate(statistics, self._settings.shrinkage, self._settings.shared_covariance)

    def _export_statistics(self) -> dict[str, Any]:
        return export_moments(self._statistics)

    def _import_statistics(self, state: dict[str, Any]) -> Moments:
        return import_moments(state, len(self.classes_), self.n_features_in_, full=True)

    def export_state(self) -> dict[str, Any]:
        return super().export_state() | {"gaussians": _export_gaussians(self._given)}

    def import_state(self, state: dict[str, Any]) -> None:
        super().import_state(state)
        if (given := state["gaussians"]) is not None:
            mean = checked(given["mean"], (len(self.classes_), len(given["columns"])))
            whitening, log_det = (
                checked(given[name], given[name].shape) for name in ("whitening", "log_det")
            )
            self._given = FullGaussians(mean, whitening, log_det, given["columns"], self.n_features_in_)


def _export_gaussians(gaussians: FullGaussians | None) -> dict[str, Any] | None:
    if gaussians is None:
        return None
    return {name: getattr(gaussians, name) for name in ("mean", "whitening", "log_det", "columns")}
