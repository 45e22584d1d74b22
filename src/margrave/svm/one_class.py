"""Novelty detection."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from margrave.cluster import lazy_on_dask
from margrave.inputs.parameters import store_parameters
from margrave.runtime.threads import Team
from margrave.solver.problem import Solutions
from margrave.svm import formulations
from margrave.svm.base import CACHE_SIZE, BaseSVM
from margrave.svm.training import Training, report


class OneClassSVM(OutlierMixin, BaseSVM):
    """Draws a boundary that leaves at most a share `nu` of the training rows outside.

    It takes scikit-learn's parameters, with `max_time`, `n_jobs` and `checkpoint` added. See docs/svm.md.
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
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

    def _prepare(self, team: Team, X: Any, y: Any, sample_weight: Any) -> tuple[Training, Any]:
        X, weights = self._read_training_data(X, sample_weight)
        return self._set_up(team, X, weights, self.nu * weights.sum(), zero_sum=False), None

    def _train(self, training: Training, y: Any) -> Solutions:
        problem = formulations.one_class(training.weights, self.nu)
        solutions = training.solve(problem.splits, lambda _: problem)
        # Rows on the boundary scatter around it by the gap and by rounding. It is put just outside all of
        # them, so only rows at their bound, whose weights sum to νΣw at most, can be outliers.
        verdicts = solutions.verdicts
        outside = verdicts["top"][:, 0] + verdicts["bound"] + np.finfo(float).tiny
        self._fitted = training.machine(solutions, np.maximum(verdicts["level"][:, 0], outside))
        self._report = report(self, verdicts)
        return solutions

    @property
    def offset_(self) -> np.ndarray:
        """What `decision_function` subtracts from `score_samples`."""
        return -self.intercept_

    @lazy_on_dask
    def decision_function(self, X: Any) -> np.ndarray:
        """Positive inside the boundary, and negative outside."""
        return self._evaluate(X)

    @lazy_on_dask
    def score_samples(self, X: Any) -> np.ndarray:
        return self.decision_function(X) + self.offset_

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """1 inside the boundary, and -1 outside."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    @available_if(lambda model: model._origin is not None and model._origin.density_marks is not None)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """P(outside) and P(inside), for a LIBSVM model that was trained with `-b 1`."""
        assert self._origin is not None
        inside = self._origin.normal_probability(self.decision_function(X))
        return np.column_stack([1 - inside, inside])
