"""SVMs that choose their own parameters by cross-validation."""

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from margrave.inputs.estimator import exported_by
from margrave.inputs.parameters import store_parameters
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.docstrings import substitute
from margrave.svm.classifiers import SVC, NuSVC
from margrave.svm.descriptions import ATTRIBUTES, PARAMETERS, SEARCHES
from margrave.svm.machine import KernelFunction
from margrave.svm.one_vs_one import BaseClassifier, ClassWeight, Probability, Seed, wants_probability
from margrave.svm.regressors import SVR, BaseRegressor, NuSVR
from margrave.svm.tuning.base import BaseSearch, Folds, Grid, Scoring, forwarded


def _has_probability(search: "AutoSVC") -> bool:
    is_fitted = search.__sklearn_is_fitted__()
    return wants_probability(search.best_estimator_.probability if is_fitted else search.probability)


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES, SEARCHES)
class AutoSVC(ClassifierMixin, BaseSearch[BaseClassifier]):
    """``SVC`` with the best parameters of a cross-validated grid.

    It does the job of ``GridSearchCV(SVC())``, but its fits share kernel values and warm starts. Every
    parameter after ``scoring`` is given to each candidate.

    Parameters
    ----------
    %(search)s
    %(kernel)s
    %(searched_gamma)s
    %(solver)s
    %(classifier)s

    Attributes
    ----------
    %(results)s
    %(classes)s
    %(columns)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import AutoSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> search = AutoSVC({"C": [0.01, 10], "gamma": [0.1, 100]}).fit(X, y)
    >>> search.best_params_
    {'C': 10, 'gamma': 0.1}
    >>> search.predict(X[:2]).tolist()
    [0, 0]
    """

    probability: Probability
    classes_ = forwarded("classes_")
    _forms = SVC, NuSVC
    score = BaseSearch.score  # The mixin's would ignore `scoring`.

    def __init__(
        self,
        param_grid: Grid = None,
        *,
        cv: Folds = None,
        scoring: Scoring = None,
        C: float | None = None,
        nu: float | None = None,
        kernel: str | KernelFunction = "rbf",
        degree: float = 3,
        gamma: float | str | None = None,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        probability: Probability = False,
        class_weight: ClassWeight = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
    ) -> None:
        store_parameters(locals())

    @substitute(PARAMETERS)
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the best model's scores, as ``SVC.decision_function`` does.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray
            One score for two classes. For more, a score for each class or for each pair.
        """
        return self.best_estimator_.decision_function(X)

    @available_if(_has_probability)
    @substitute(PARAMETERS)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the best model's probabilities. This needs ``probability=True``.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self.best_estimator_.predict_proba(X)

    @available_if(_has_probability)
    @substitute(PARAMETERS)
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the best model's log-probabilities. This needs ``probability=True``.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of ``classes_``.
        """
        return self.best_estimator_.predict_log_proba(X)


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES, SEARCHES)
class AutoSVR(RegressorMixin, BaseSearch[BaseRegressor]):
    """``SVR`` with the best parameters of a cross-validated grid.

    It does the job of ``GridSearchCV(SVR())``, but its fits share kernel values and warm starts. Every
    parameter after ``scoring`` is given to each candidate.

    Parameters
    ----------
    %(search)s
    %(kernel)s
    %(searched_gamma)s
    %(solver)s
    epsilon : float, optional
        A fixed size under which errors are free. By default it is searched.

    Attributes
    ----------
    %(results)s
    %(columns)s

    Examples
    --------
    >>> import numpy as np
    >>> from margrave import AutoSVR
    >>> X = np.random.default_rng(0).uniform(0, 6, (100, 1))
    >>> search = AutoSVR().fit(X, np.sin(X[:, 0]))
    >>> sorted(search.best_params_)
    ['C', 'epsilon', 'gamma']
    >>> search.predict([[1.57]]).round(1).tolist()
    [1.0]
    """

    _forms = SVR, NuSVR
    score = BaseSearch.score  # The mixin's would ignore `scoring`.

    def __init__(
        self,
        param_grid: Grid = None,
        *,
        cv: Folds = None,
        scoring: Scoring = None,
        C: float | None = None,
        nu: float | None = None,
        kernel: str | KernelFunction = "rbf",
        degree: float = 3,
        gamma: float | str | None = None,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        epsilon: float | None = None,
    ) -> None:
        store_parameters(locals())
