"""SVMs that choose their own parameters by cross-validation."""

from sklearn.base import RegressorMixin
from sklearn.utils import Tags, get_tags

from margrave.cluster import Backend
from margrave.inputs.estimator import exported_by
from margrave.inputs.parameters import store_parameters
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.docstrings import substitute
from margrave.svm.base import BaseSVM
from margrave.svm.classifiers import SVC, NuSVC
from margrave.svm.descriptions import ATTRIBUTES, PARAMETERS, SEARCHES
from margrave.svm.machine import KernelFunction
from margrave.svm.one_vs_one import BaseClassifier, ClassWeight, Probability, Seed
from margrave.svm.regressors import SVR, BaseRegressor, NuSVR
from margrave.svm.tuning.base import BaseSearch, Folds, Grid, Model, Scoring, SearchClassifier
from margrave.svm.tuning.default_grid import default_grid
from margrave.svm.tuning.folds import fit_folds


class _KernelSearch(BaseSearch[Model]):
    """Its fits share kernel values, and can run on a cluster."""

    kernel: str | KernelFunction
    _fit_folds = staticmethod(fit_folds)
    _default_grid = staticmethod(default_grid)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._forms[0](kernel=self.kernel)).input_tags
        return tags

    def _read_data(
        self, reader: BaseSVM, backend: Backend, X: ArrayLike, *others: ArrayLike
    ) -> tuple[ArrayLike, ...]:
        given, y, sample_weight, groups = reader._load(backend, X, *others)
        rows, weights = reader._read_training_data(given, sample_weight)
        return given, rows, y, weights, groups


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES, SEARCHES)
class AutoSVC(SearchClassifier, _KernelSearch[BaseClassifier]):
    """``SVC`` with the best parameters of a cross-validated grid.

    It does the job of ``GridSearchCV(SVC())``, but its fits share kernel values and warm starts. Every
    parameter after ``scoring`` is given to each candidate.

    Parameters
    ----------
    %(grid)s
    %(nu)s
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

    _forms = SVC, NuSVC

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


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES, SEARCHES)
class AutoSVR(RegressorMixin, _KernelSearch[BaseRegressor]):
    """``SVR`` with the best parameters of a cross-validated grid.

    It does the job of ``GridSearchCV(SVR())``, but its fits share kernel values and warm starts. Every
    parameter after ``scoring`` is given to each candidate.

    Parameters
    ----------
    %(grid)s
    %(nu)s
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
