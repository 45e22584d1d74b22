"""Searches for the linear SVMs. On each fold, the candidates that differ only in C start from one another."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.base import RegressorMixin, clone

from margrave.cluster import Backend, Rows
from margrave.inputs.estimator import exported_by
from margrave.inputs.parameters import store_parameters
from margrave.inputs.targets import read_weights
from margrave.linear import LinearSVC, LinearSVR
from margrave.linear.base import LinearModel
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.docstrings import substitute
from margrave.runtime.progress import progress_bar
from margrave.svm.descriptions import ATTRIBUTES, SEARCHES
from margrave.svm.one_vs_one import ClassWeight
from margrave.svm.tuning.base import BaseSearch, Folds, Grid, Scoring, SearchClassifier
from margrave.svm.tuning.default_grid import linear_grid
from margrave.svm.tuning.folds import Outcome, Split, paths_along_c

_OPTIONS = {
    "options": """
        tol, fit_intercept, intercept_scaling, max_iter, max_time, n_jobs, verbose : optional
            These, and the parameters above after ``C``, are given to every candidate.
    """
}


class _LinearSearch(BaseSearch):
    """It holds the rows in memory, and fits one candidate at a time, each on all the threads."""

    verbose: bool

    def _read_data(
        self, reader: LinearModel, backend: Backend, X: ArrayLike, *others: ArrayLike
    ) -> tuple[ArrayLike, ...]:
        given, y, sample_weight, groups = Backend().load(X, others, reader._partition_reader)
        rows = reader._read_rows(given, reset=True)
        weights = read_weights(sample_weight, rows.shape[0])
        return given, rows, y, np.ones(rows.shape[0]) if weights is None else weights, groups

    def _default_grid(
        self, reader: LinearModel, X: Rows, weights: np.ndarray, targets: np.ndarray | None
    ) -> dict[str, list[float]]:
        return linear_grid(X, weights, None if reader.loss.startswith("squared") else targets)

    def _fit_folds(
        self,
        candidates: Sequence[LinearModel],
        X: Matrix,
        y: np.ndarray,
        weights: np.ndarray | None,
        splits: Sequence[Split],
        score: Callable[..., float],
        backend: Backend,
    ) -> list[list[Outcome[float]]]:
        def fit_path(path: list[int]) -> Iterator[Outcome[float]]:
            model = clone(candidates[path[0]]).set_params(warm_start=True, verbose=False)
            for number in path:
                started = time.perf_counter()
                try:
                    model = (
                        copy.copy(model).set_params(C=candidates[number].C).fit(rows, y[train], own_weights)
                    )
                    fitted = time.perf_counter()
                    value = score(model, held_out, test)
                    yield Outcome(value, None, fitted - started, time.perf_counter() - fitted)
                except ValueError as error:
                    yield Outcome(None, error)

        outcomes: list[list[Outcome[float]]] = [[] for _ in candidates]
        with progress_bar("Tuning", len(candidates) * len(splits), bool(self.verbose)) as advance:
            for train, test in splits:
                rows, held_out, own_weights = X[train], X[test], None if weights is None else weights[train]
                for path in paths_along_c(candidates):
                    for number, outcome in zip(path, fit_path(path), strict=True):
                        outcomes[number].append(outcome)
                        advance(1)
        return outcomes


@exported_by("margrave")
@substitute(ATTRIBUTES, SEARCHES, _OPTIONS)
class AutoLinearSVC(SearchClassifier, _LinearSearch):
    """``LinearSVC`` with the best parameters of a cross-validated grid.

    It does the job of ``GridSearchCV(LinearSVC())``, but each fit starts from the one with the last ``C``.

    Parameters
    ----------
    %(grid)s
    penalty, loss, multi_class, class_weight, probability, random_state : optional
        As for ``LinearSVC``.
    %(options)s

    Attributes
    ----------
    %(results)s
    %(classes)s
    %(columns)s

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import AutoLinearSVC
    >>> AutoLinearSVC({"C": [0.0001, 1]}).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 1}
    """

    _forms = LinearSVC, LinearSVC

    def __init__(
        self,
        param_grid: Grid = None,
        *,
        cv: Folds = None,
        scoring: Scoring = None,
        C: float | None = None,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        multi_class: str = "ovr",
        class_weight: ClassWeight = None,
        probability: bool = False,
        random_state: int | None = None,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())


@exported_by("margrave")
@substitute(ATTRIBUTES, SEARCHES, _OPTIONS)
class AutoLinearSVR(RegressorMixin, _LinearSearch):
    """``LinearSVR`` with the best parameters of a cross-validated grid.

    It does the job of ``GridSearchCV(LinearSVR())``, but each fit starts from the one with the last ``C``.

    Parameters
    ----------
    %(grid)s
    epsilon, loss, random_state : optional
        As for ``LinearSVR``.
    %(options)s

    Attributes
    ----------
    %(results)s
    %(columns)s

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from margrave import AutoLinearSVR
    >>> AutoLinearSVR({"C": [0.01, 1000]}).fit(*load_diabetes(return_X_y=True)).best_params_
    {'C': 1000}
    """

    _forms = LinearSVR, LinearSVR
    score = BaseSearch.score  # The mixin's would ignore `scoring`.

    def __init__(
        self,
        param_grid: Grid = None,
        *,
        cv: Folds = None,
        scoring: Scoring = None,
        C: float | None = None,
        epsilon: float = 0.0,
        loss: str = "epsilon_insensitive",
        random_state: int | None = None,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        store_parameters(locals())
