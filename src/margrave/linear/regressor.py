"""Linear support vector regression."""

import numpy as np
from sklearn.base import RegressorMixin

from margrave.cluster import ScoresOnDask, lazy_on_dask
from margrave.inputs.estimator import exported_by
from margrave.inputs.parameters import require_choice, require_number, store_parameters
from margrave.inputs.targets import read_targets
from margrave.linear.base import LinearModel
from margrave.linear.descriptions import SHARED
from margrave.linear.problem import Loss, Problem
from margrave.linear.training import Solution, Training
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.solver.problem import Stop


@exported_by("margrave")
@substitute(SHARED)
class LinearSVR(ScoresOnDask, RegressorMixin, LinearModel):
    """Linear support vector regression, for many rows or many columns.

    It has the parameters and the objective of scikit-learn's ``LinearSVR``. The intercept is penalised, so
    centre a target that lies far from 0, or raise ``intercept_scaling``.

    Parameters
    ----------
    epsilon : float, default=0.0
        An error of up to this size, in the units of y, costs nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        Whether the rest of an error counts as it is, or squared.
    %(objective)s
    %(solver)s

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weight of each column.
    intercept_ : ndarray of shape (1,)
        The constant term. It is 0.0 without ``fit_intercept``.
    %(attributes)s

    See Also
    --------
    SVR : Regression with any kernel, and an intercept that is not penalised.

    Examples
    --------
    >>> from margrave import LinearSVR
    >>> model = LinearSVR(C=100).fit([[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 5.0, 7.0])
    >>> model.predict([[10.0]]).round(1).tolist(), model.stop_reason_
    ([21.0], 'optimal')
    """

    epsilon: float

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
    ) -> None:
        store_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_number("epsilon", self.epsilon, least=0)
        require_choice("loss", self.loss, ("epsilon_insensitive", "squared_epsilon_insensitive"))

    def _train(self, training: Training, y: ArrayLike, weights: np.ndarray) -> tuple[Solution, Stop]:
        loss = Loss(self.loss != "epsilon_insensitive", False, float(self.epsilon))
        targets = read_targets(self, y, len(weights))
        problem = Problem(loss, targets, float(self.C) * weights, self._intercept_penalty)
        starts = self._starts(training.design, 1)
        solution = training.solve(1, lambda _: problem, starts, keep_points=self.warm_start)
        return solution, solution.stop

    def _set_weights(self, coefficients: Matrix, intercepts: np.ndarray) -> None:
        if len(intercepts) != 1:
            raise InputError("a regressor has one output")
        super()._set_weights(coefficients, intercepts)
        self.coef_ = coefficients[0]

    @lazy_on_dask
    @substitute(SHARED)
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._outputs(X).ravel()
