"""Support vector regression."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from margrave.cluster import ScoresOnDask, lazy_on_dask
from margrave.inputs.parameters import require_number, store_parameters
from margrave.inputs.targets import read_targets
from margrave.runtime.threads import Team
from margrave.solver.problem import Problems, Solutions
from margrave.svm import formulations
from margrave.svm.base import CACHE_SIZE, BaseSVM
from margrave.svm.training import Training, report


class BaseRegressor(ScoresOnDask, RegressorMixin, BaseSVM):
    _groups: int

    def _prepare(self, team: Team, X: Any, y: Any, sample_weight: Any) -> tuple[Training, Any]:
        X, weights = self._read_training_data(X, sample_weight)
        y = read_targets(self, y, len(weights))[weights > 0]
        return self._set_up(team, X, weights, np.ptp(y) or 1.0), y

    def _train(self, training: Training, y: Any) -> Solutions:
        centre = np.partition(y, len(y) // 2)[len(y) // 2]  # An offset in y only moves the intercept.
        solutions = training.solve(np.array([2 * len(y)]), lambda _: self._formulate(training, y - centre))
        self._check_hard_margin(solutions)
        intercepts = solutions.verdicts["level"][:, : self._groups].mean(axis=1) + centre
        self._fitted = training.machine(solutions, intercepts)
        self._report = report(self, solutions.verdicts)
        return solutions

    def _formulate(self, training: Training, y: np.ndarray) -> Problems:
        raise NotImplementedError

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        return self._evaluate(X)

    @property
    def laplace_scale_(self) -> float:
        """The scale of the errors, for a LIBSVM model that was trained with `-b 1`."""
        if self._origin is None or self._origin.laplace_scale is None:
            raise AttributeError("laplace_scale_ is only available on a LIBSVM model trained with -b 1")
        return self._origin.laplace_scale


class SVR(BaseRegressor):
    """ε-support vector regression: errors under `epsilon` are free, and larger ones cost `C` for each unit.

    It takes scikit-learn's parameters, with `max_time`, `n_jobs` and `checkpoint` added. See docs/svm.md.
    """

    _groups = 1

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: str | Callable[..., Any] = "rbf",
        degree: float = 3,
        gamma: float | str = "variance",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        store_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_number("epsilon", self.epsilon, least=0)

    def _formulate(self, training: Training, y: np.ndarray) -> Problems:
        return formulations.epsilon_regression(y, training.weights, self._penalty(training), self.epsilon)


class NuSVR(BaseRegressor):
    """ν-support vector regression: ε is chosen so that at most a share `nu` of the errors exceed it.

    It takes scikit-learn's parameters, with `max_time`, `n_jobs` and `checkpoint` added. See docs/svm.md.
    """

    _groups = 2

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: float = 3,
        gamma: float | str = "variance",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        store_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_number("C", self.C, above=0)

    def _formulate(self, training: Training, y: np.ndarray) -> Problems:
        return formulations.nu_regression(y, training.weights, self.C, self.nu)
