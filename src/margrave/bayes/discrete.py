"""The parameters that scikit-learn's discrete models have in common."""

import warnings
from typing import Any

import numpy as np

from margrave.bayes.explanation import NaiveClassifier
from margrave.inputs.parameters import require_flag, require_number, store_parameters

# scikit-learn's least smoothing under force_alpha=False.
_LEAST_ALPHA = 1e-10


class DiscreteClassifier(NaiveClassifier):
    """A model that smooths counts by `alpha`, and also takes priors as `class_prior` and `fit_prior`."""

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        priors: Any = None,
        prior_smoothing: float = 0.0,
        class_weight: Any = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # On the continuous data that the checks use.
        return tags

    def _check(self, settings: Any) -> None:
        require_flag("fit_prior", settings.fit_prior)
        require_flag("force_alpha", settings.force_alpha)
        super()._check(settings)
        if isinstance(settings.alpha, float) or np.ndim(settings.alpha) == 0:
            require_number("alpha", least := settings.alpha, least=0)
        else:
            require_number("alpha", least := np.min(settings.alpha).item(), least=0)
            require_number("alpha", np.max(settings.alpha).item(), least=0)
        if least < _LEAST_ALPHA and not settings.force_alpha:
            message = f"alpha too small: using {_LEAST_ALPHA:g}. Set force_alpha=True to keep it."
            warnings.warn(message, stacklevel=5)

    def _check_sizes(self, classes: np.ndarray) -> None:
        super()._check_sizes(classes)
        for name in "alpha", "min_categories":
            shape = np.asarray(getattr(self._settings, name, None)).shape
            if shape not in ((), (self.n_features_in_,)):
                raise ValueError(
                    f"{name} has shape {shape}. Give one number, or one for each of X's columns."
                )

    def _priors(self, settings: Any) -> Any:
        if settings.priors is None:
            fallback = None if settings.fit_prior else "uniform"
            return fallback if settings.class_prior is None else settings.class_prior
        if settings.class_prior is not None:
            raise ValueError("priors and class_prior are two names for one thing. Give only one of them.")
        return settings.priors

    def _alpha(self) -> np.ndarray:
        """The smoothing of each column."""
        alpha = np.asarray(self._settings.alpha, np.float64)
        return np.full(
            self.n_features_in_, np.maximum(alpha, 0 if self._settings.force_alpha else _LEAST_ALPHA)
        )
