"""Novelty detection."""

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from margrave.cluster import Backend, lazy_on_dask
from margrave.inputs.estimator import exported_by, read_only
from margrave.inputs.parameters import store_parameters
from margrave.runtime.aliases import ArrayLike, FilePath
from margrave.runtime.docstrings import substitute
from margrave.runtime.threads import Team
from margrave.solver.problem import Solutions
from margrave.svm import formulations
from margrave.svm.base import BaseSVM
from margrave.svm.descriptions import ATTRIBUTES, PARAMETERS
from margrave.svm.machine import KernelFunction
from margrave.svm.training import Training, report


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES)
class OneClassSVM(OutlierMixin, BaseSVM):
    """Novelty detection: a boundary around most of the training rows.

    It takes the parameters of scikit-learn's ``OneClassSVM``. Put the columns on one scale first.

    Parameters
    ----------
    nu : float, default=0.5
        A number in (0, 1]. At most this share of the training rows is left outside the boundary, and at
        least this share are support vectors.
    %(kernel)s
    %(gamma)s
    %(solver)s
    %(checkpoint)s

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        What ``decision_function`` subtracts from ``score_samples``.
    %(attributes)s
    %(columns)s

    See Also
    --------
    SVC : Classification, for when there are examples of every class.

    Examples
    --------
    >>> import numpy as np
    >>> from margrave import OneClassSVM
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> OneClassSVM(nu=0.1).fit(X).predict([[0.5, 0.5], [6, 6]]).tolist()
    [1, -1]
    """

    _form_parameters = ("nu",)

    def __init__(
        self,
        *,
        nu: float = 0.5,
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

    def _prepare(
        self, backend: Backend, team: Team, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike
    ) -> tuple[Training, np.ndarray]:
        X, weights = self._read_training_data(X, sample_weight)
        return self._set_up(backend, team, X, weights, self.nu * weights.sum(), zero_sum=False), np.zeros(0)

    def _train(self, training: Training, y: np.ndarray) -> Solutions:
        problem = formulations.one_class(training.weights, self.nu)
        solutions = training.solve(problem.splits, lambda _: problem)
        # The gap and rounding scatter the free support vectors around the boundary, so it is put just
        # outside them all. Then only rows at their bound can be outliers, and they weigh νΣw at most.
        statuses = solutions.statuses
        outside = statuses["top"][:, 0] + statuses["bound"] + np.finfo(float).tiny
        self._machine = training.machine(
            solutions, np.maximum(statuses["bias"][:, 0], outside)
        ).with_copied_vectors()
        self._report = report(type(self).__name__, self.tol, statuses)
        return solutions

    @property
    def offset_(self) -> np.ndarray:
        """What `decision_function` subtracts from `score_samples`."""
        return read_only(-self.intercept_)

    @lazy_on_dask
    @substitute(PARAMETERS)
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return each row's signed score.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,)
            Positive inside the boundary, and negative outside.
        """
        return self._evaluate(X)

    @lazy_on_dask
    @substitute(PARAMETERS)
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return each row's weighted similarity to the support vectors.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,)
            ``decision_function`` plus ``offset_``. A lower value is more unusual.
        """
        return self.decision_function(X) + self.offset_

    @lazy_on_dask
    @substitute(PARAMETERS)
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Say whether each row is like the training rows.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,)
            1 inside the boundary, and -1 outside.
        """
        machine, X = self._read_queries(X)
        return np.where(machine.predictor.is_positive(X, self.n_jobs), 1, -1)

    @available_if(lambda model: model._origin is not None and model._origin.density_marks is not None)
    @lazy_on_dask
    @substitute(PARAMETERS)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return probabilities, for a LIBSVM model that was trained with ``-b 1``.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The probability that each row is outside, and that it is inside.
        """
        assert self._origin is not None
        inside = self._origin.normal_probability(self.decision_function(X))
        return np.column_stack([1 - inside, inside])
