"""What the five estimators share: their parameters, and the course of a fit."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import ClassVar, Self

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags

from margrave.cluster import Backend, PartitionedRows, Rows, choose_backend, is_collection, map_rows
from margrave.inputs.parameters import all_or_nothing, require_choice, require_flag, require_number
from margrave.inputs.targets import read_weights
from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.runtime.aliases import ArrayLike, FilePath, Matrix
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.runtime.memory import available_bytes
from margrave.runtime.threads import Team, thread_count
from margrave.solver.checkpoint import Checkpoint
from margrave.solver.problem import Problems, Settings, Solutions
from margrave.svm.descriptions import PARAMETERS
from margrave.svm.fitted import FittedSVM
from margrave.svm.formulations import with_squared_loss
from margrave.svm.gamma import GAMMA_RULES, resolve_gamma
from margrave.svm.kernel_choice import make_gram, require_no_overflow, row_count
from margrave.svm.machine import KernelFunction
from margrave.svm.training import Training

_DEFAULT_CACHE_BYTES = 2e9  # It is taken only as needed.
# C=inf is solved with the bound at which C·K is this large. float64 could not resolve a larger one.
_HARD_MARGIN = 1e11
_EXTREME_WEIGHT = 1e100


def cache_bytes(cache_size: float | None) -> int:
    """Resolve `cache_size`. The default leaves at least half of the process's memory for everything else."""
    if cache_size is not None:
        return int(min(cache_size, 1e12) * 1e6)
    # The workers of a pool share one allowance, so each takes the same share of it as of the cores.
    share = thread_count(None) / thread_count(-1)
    return int(min(_DEFAULT_CACHE_BYTES, share * available_bytes() / 2))


def _digest(X: Matrix) -> str:
    """Hash the values of X, whatever their order in memory."""
    return str(joblib.hash(np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X))


class BaseSVM(FittedSVM):
    """An SVM estimator. A subclass reads the target in `_prepare`, and states its problem in `_train`."""

    _form_parameters: ClassVar[tuple[str, ...]]  # Those of C, nu and epsilon that this model has.
    C: float
    nu: float
    epsilon: float
    kernel: str | KernelFunction
    degree: float
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float | None
    verbose: bool
    max_iter: int
    max_time: float | None
    checkpoint: FilePath | None

    _losses: ClassVar[tuple[str, ...]] = ()  # The plain loss and the squared one, if there is a choice.
    loss: str

    _per_margin = False  # Whether the tolerance is relative to the margin: see `Settings`.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags

    @substitute(PARAMETERS)
    def fit(self, X: ArrayLike, y: ArrayLike = None, sample_weight: ArrayLike = None) -> Self:
        """Train the model. If this fails or is interrupted, the model stays as it was.

        A Dask cluster does the work if X is a Dask collection and a ``Client`` is open, or if the call is
        inside ``joblib.parallel_config(backend="dask")``.

        Parameters
        ----------
        %(rows)s
        y : array-like of shape (n_samples,)
            A classifier's labels, or a regressor's targets. ``OneClassSVM`` ignores it.
        %(sample_weight)s

        Returns
        -------
        self
            The fitted model.
        """
        backend = choose_backend(X)
        with all_or_nothing(self), Team(self.n_jobs) as team:
            training, target = self._prepare(backend, team, *self._load(backend, X, y, sample_weight))
            if self.checkpoint is None:
                self._train(training, target)
                return self
            fingerprint = self._fingerprint(training, target)
            training.checkpoint = checkpoint = Checkpoint(self.checkpoint, fingerprint)
            try:
                self._train(training, target)
            except ValueError:  # The user must change the parameters, which makes the checkpoint useless.
                checkpoint.discard()
                raise
            except BaseException:
                checkpoint.save()
                raise
            if self.fit_status_:
                checkpoint.save()
            else:
                checkpoint.discard()
        return self

    def _load(self, backend: Backend, X: ArrayLike, *others: ArrayLike) -> tuple[ArrayLike, ...]:
        """Compute any Dask collections. On a cluster, the rows of X stay with the workers."""
        if backend.is_cluster and is_collection(X):
            self._check_parameters()
            if callable(self.kernel) or self.kernel == "precomputed":
                raise InputError(
                    "On a cluster the kernel must be a named one. For another, pass X.compute()."
                )
        return backend.load(X, others, self._partition_reader)

    def _partition_reader(self, first_row: ArrayLike) -> Callable[[ArrayLike], Matrix]:
        """Record the columns of a collection, and return the function that validates each partition."""
        reader = clone(self)  # The workers have no use for an earlier fit.
        for model in self, reader:
            model._read(first_row, self.kernel, reset=True)
        return partial(reader._read, kernel=self.kernel, reset=False)

    def _fingerprint(self, training: Training, target: np.ndarray) -> str:
        """Hash everything that decides which β are feasible and optimal."""
        parameters = [vars(self).get(name) for name in ("C", "nu", "epsilon", "loss")]
        kernel = getattr(training.kernel, "__name__", repr(training.kernel))
        data = map_rows(_digest, training.X), target, training.kept, training.weights
        return str(joblib.hash((type(self).__name__, parameters, kernel, data)))

    def _prepare(
        self, backend: Backend, team: Team, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike
    ) -> tuple[Training, np.ndarray]:
        """Validate the input and set up the kernel. Return that, and y as `_train` takes it."""
        raise NotImplementedError

    def _train(self, training: Training, y: np.ndarray) -> Solutions:
        """Solve, and set the fitted state. A search calls this again with another C."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        if not callable(self.kernel):
            require_choice("kernel, unless it is a function,", self.kernel, (*KERNELS, "precomputed"))
        if isinstance(self.gamma, str):
            require_choice("gamma, unless it is a number,", self.gamma, GAMMA_RULES)
        else:
            require_number("gamma", self.gamma, least=0)
        require_number("degree", self.degree, least=0, most=2**31 - 1)
        require_number("coef0", self.coef0)
        require_number("tol", self.tol, above=0)
        require_number("max_iter", self.max_iter, least=-1, whole=True)
        require_flag("shrinking", self.shrinking)
        is_path = isinstance(self.checkpoint, str | os.PathLike) and self.checkpoint
        if not (is_path or self.checkpoint is None):
            raise InputError(f"checkpoint must be a file's path or None, not {self.checkpoint!r}.")
        for name, limit in ("cache_size", self.cache_size), ("max_time", self.max_time):
            if limit is not None:
                require_number(name, limit, above=0)
        if "C" in self._form_parameters and self.C != np.inf:
            require_number("C", self.C, above=0)
        if self._losses:
            require_choice("loss", self.loss, self._losses)
        if "nu" in self._form_parameters:
            require_number("nu", self.nu, above=0, most=1)

    def _read_training_data(self, X: ArrayLike, sample_weight: ArrayLike) -> tuple[Rows, np.ndarray]:
        """Validate the parameters, X and the weights, and record the columns of X."""
        self._check_parameters()
        self._origin = None
        X = X if isinstance(X, PartitionedRows) else self._read(X, self.kernel, reset=True)
        rows = row_count(X)
        if self.kernel == "precomputed" and X.shape[1] != rows:
            raise InputError(f"A precomputed kernel must be a square matrix, but X has shape {X.shape}.")
        if self.kernel == "poly" and self.degree % 1 and (self.coef0 < 0 or X.min() < 0):
            raise InputError(
                f"degree={self.degree} is fractional, so it is undefined on the negative products that "
                "negative values in X or coef0 allow. Use a whole degree."
            )
        self._shape = (rows, self.n_features_in_) if "n_features_in_" in vars(self) else (rows,)
        weights = read_weights(sample_weight, rows)
        return X, np.ones(rows) if weights is None else weights

    def _set_up(
        self,
        backend: Backend,
        team: Team,
        X: Rows,
        weights: np.ndarray,
        output_scale: float = 1.0,
        *,
        zero_sum: bool = True,
    ) -> Training:
        """Resolve the settings and the kernel, and build the Gram matrix of the rows that have weight.

        Where the outputs' natural size, `output_scale`, is under 1, the tolerance shrinks with it.
        `zero_sum` says that the coefficients add up to 0, so that a linear kernel may centre the rows.
        """
        if not 1 / _EXTREME_WEIGHT < weights.max() < _EXTREME_WEIGHT:
            raise InputError(
                f"The largest weight is {weights.max():.3g}, and the solver's squares of such numbers would "
                "leave float64's range. A weight of 1 stands for one row, so rescale the weights."
            )
        max_steps = min(int(self.max_iter), Settings.max_steps) if self.max_iter >= 0 else Settings.max_steps
        settings = Settings(
            tolerance=float(self.tol * min(1.0, output_scale)),
            per_margin=self._per_margin,
            max_steps=max_steps,
            deadline=np.inf if self.max_time is None else time.monotonic() + self.max_time,
            cache_bytes=cache_bytes(self.cache_size),
            shrinking=bool(self.shrinking),
        )
        kernel: Kernel | KernelFunction | None = None
        if callable(self.kernel):
            kernel = self.kernel
        elif self.kernel != "precomputed":
            gamma = resolve_gamma(self.kernel, self.gamma, X, weights)
            kernel = Kernel(self.kernel, gamma, float(self.coef0), float(self.degree))
        kept, cluster, gram, width = np.flatnonzero(weights), None, None, 0
        if (columns := used_columns(X) if isinstance(kernel, Kernel) else None) is not None:
            X, width = narrowed(X, columns), X.shape[1]
        if isinstance(kernel, Kernel):
            cluster, gram = backend.set_up(team, kernel, X, kept, zero_sum=zero_sum)
            gram = gram and require_no_overflow(gram, kernel)
        gram = gram or make_gram(team, kernel, X, kept, settings.cache_bytes, zero_sum=zero_sum)
        return Training(
            X, kept, weights[kept], kernel, gram, settings, bool(self.verbose), columns, width, cluster
        )

    def _penalty(self, training: Training) -> float:
        """Return C, or a finite stand-in for an infinite C."""
        if self.C < np.inf:
            return float(self.C)
        return float(_HARD_MARGIN / (np.abs(training.gram.diagonal).max() or 1) / training.weights.min())

    @property
    def _has_squared_loss(self) -> bool:
        """With C=inf there are no errors, and so the losses are the same."""
        return bool(self._losses) and self.loss == self._losses[1] and self.C < np.inf

    def _with_loss(self, problems: Problems) -> Problems:
        return with_squared_loss(problems) if self._has_squared_loss else problems

    def _check_bounds(self, solutions: Solutions) -> None:
        """Refuse a solution that reached a bound which only stands in for infinity."""
        if self._has_squared_loss and solutions.is_bound.any():
            raise InputError(
                f"loss={self.loss!r} has no minimum here, because the kernel is not positive definite. "
                f"Lower C, or use another kernel or loss={self._losses[0]!r}."
            )
        if self.C == np.inf and solutions.is_bound.any():
            raise InputError(
                "C=inf allows no training error, and no model fits these rows so. Use a finite C."
            )
