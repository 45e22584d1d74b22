"""Support vector regression."""

import numpy as np
from sklearn.base import RegressorMixin

from margrave.cluster import Backend, ScoresOnDask, lazy_on_dask
from margrave.inputs.estimator import exported_by
from margrave.inputs.parameters import require_number, store_parameters
from margrave.inputs.targets import read_targets
from margrave.runtime.aliases import ArrayLike, FilePath
from margrave.runtime.docstrings import substitute
from margrave.runtime.threads import Team
from margrave.solver.problem import Problems, Solutions
from margrave.svm import formulations
from margrave.svm.base import BaseSVM
from margrave.svm.descriptions import ATTRIBUTES, PARAMETERS
from margrave.svm.machine import KernelFunction
from margrave.svm.training import Training, report


class BaseRegressor(ScoresOnDask, RegressorMixin, BaseSVM):
    """What SVR and NuSVR share."""

    _groups: int  # The number of equality constraints. The intercept is the mean of their multipliers.

    def _prepare(
        self, backend: Backend, team: Team, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike
    ) -> tuple[Training, np.ndarray]:
        X, weights = self._read_training_data(X, sample_weight)
        y = read_targets(self, y, len(weights))[weights > 0]
        return self._set_up(backend, team, X, weights, np.ptp(y) or 1.0), y

    def _train(self, training: Training, y: np.ndarray) -> Solutions:
        centre = np.partition(y, len(y) // 2)[len(y) // 2]  # An offset in y only moves the intercept.
        solutions = training.solve(np.array([2 * len(y)]), lambda _: self._formulate(training, y - centre))
        self._check_bounds(solutions)
        intercepts = solutions.statuses["bias"][:, : self._groups].mean(axis=1) + centre
        self._machine = training.machine(solutions, intercepts).with_copied_vectors()
        self._report = report(type(self).__name__, self.tol, solutions.statuses)
        return solutions

    def _formulate(self, training: Training, y: np.ndarray) -> Problems:
        raise NotImplementedError

    @lazy_on_dask
    @substitute(PARAMETERS)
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
        return self._evaluate(X)

    @property
    def laplace_scale_(self) -> float:
        """The scale of the errors, for a LIBSVM model that was trained with `-b 1`."""
        if self._origin is None or self._origin.laplace_scale is None:
            raise AttributeError("laplace_scale_ is only available on a LIBSVM model trained with -b 1")
        return self._origin.laplace_scale


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES)
class SVR(BaseRegressor):
    """ε-support vector regression, in which small errors are free.

    It takes the parameters of scikit-learn's ``SVR``. Put the columns on one scale first.

    Parameters
    ----------
    C : float, default=1.0
        The cost of each unit of error beyond ``epsilon``. A larger value follows the data more closely.
    epsilon : float, default=0.1
        Errors smaller than this, in the units of y, cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        Whether the part of an error beyond ``epsilon`` costs its size or the square of that. The square
        aims at the mean of y, where the default aims at its median.
    %(kernel)s
    %(gamma)s
    %(solver)s
    %(checkpoint)s

    Attributes
    ----------
    %(attributes)s
    %(columns)s

    See Also
    --------
    NuSVR : The same model, with ``epsilon`` chosen by the fit.
    AutoSVR : Chooses ``C``, ``gamma`` and ``epsilon`` by cross-validation.

    Examples
    --------
    >>> import numpy as np
    >>> from margrave import SVR
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> model = SVR(C=10, epsilon=0.01).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.57], [4.71]]).round(1).tolist()
    [1.0, -1.0]
    """

    _form_parameters = ("C", "epsilon")
    _losses = "epsilon_insensitive", "squared_epsilon_insensitive"
    _groups = 1

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        loss: str = "epsilon_insensitive",
        kernel: str | KernelFunction = "rbf",
        degree: float = 3,
        gamma: float | str = "variance",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        checkpoint: FilePath | None = None,
    ) -> None:
        store_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_number("epsilon", self.epsilon, least=0)

    def _formulate(self, training: Training, y: np.ndarray) -> Problems:
        C = self._penalty(training)
        return self._with_loss(formulations.epsilon_regression(y, training.weights, C, self.epsilon))


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES)
class NuSVR(BaseRegressor):
    """ν-support vector regression, which chooses for itself how large an error is free.

    It takes the parameters of scikit-learn's ``NuSVR``. Put the columns on one scale first.

    Parameters
    ----------
    nu : float, default=0.5
        A number in (0, 1]. At most this share of the training errors exceed the free size, and at least
        this share of the rows are support vectors.
    C : float, default=1.0
        The cost of each unit of error beyond the free size.
    %(kernel)s
    %(gamma)s
    %(solver)s
    %(checkpoint)s

    Attributes
    ----------
    %(attributes)s
    %(columns)s

    See Also
    --------
    SVR : The same model, with the free size given as ``epsilon``.
    AutoSVR : Chooses the parameters by cross-validation.

    Examples
    --------
    >>> import numpy as np
    >>> from margrave import NuSVR
    >>> X = np.linspace(0, 6, 100)[:, None]
    >>> model = NuSVR(C=10).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.57], [4.71]]).round(1).tolist()
    [1.0, -1.0]
    """

    _form_parameters = ("C", "nu")
    _groups = 2

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | KernelFunction = "rbf",
        degree: float = 3,
        gamma: float | str = "variance",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        checkpoint: FilePath | None = None,
    ) -> None:
        store_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_number("C", self.C, above=0)

    def _formulate(self, training: Training, y: np.ndarray) -> Problems:
        return formulations.nu_regression(y, training.weights, self.C, self.nu)
