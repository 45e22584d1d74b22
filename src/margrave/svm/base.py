"""What the five estimators share: their parameters, and the course of a fit."""

import os
import time
from collections.abc import Callable
from typing import Any, Self

import joblib
import numpy as np
from sklearn.utils import Tags

from margrave.cluster import active_client, is_collection, is_on_cluster, map_rows
from margrave.inputs.parameters import all_or_nothing, require_choice, require_flag, require_number
from margrave.inputs.targets import read_weights
from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.runtime.threads import Team
from margrave.solver.checkpoint import Checkpoint
from margrave.solver.problem import Settings, Solutions
from margrave.svm.fitted import FittedSVM
from margrave.svm.gamma import GAMMA_RULES, resolve_gamma
from margrave.svm.kernel_choice import make_gram, require_no_overflow, row_count
from margrave.svm.training import Training

CACHE_SIZE = 2000  # Megabytes, taken only as needed.
# C=inf is solved with the bound at which C·K is this large. float64 could not resolve a larger one.
_HARD_MARGIN = 1e11


def _digest(X: Any) -> str:
    """The same for the same values, whatever their order in memory."""
    return str(joblib.hash(np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X))


class BaseSVM(FittedSVM):
    C: float  # A model has those of these three that its form uses.
    nu: float
    epsilon: float
    kernel: str | Callable[..., Any]
    degree: float
    gamma: float | str
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    verbose: bool
    max_iter: int
    max_time: float | None
    checkpoint: str | os.PathLike[str] | None

    _per_margin = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on rows X, with labels or targets y. A weight of k counts as k copies of its row."""
        with all_or_nothing(self), Team(self.n_jobs) as team:
            training, target = self._prepare(team, *self._gather(X, y, sample_weight))
            if self.checkpoint is None:
                self._train(training, target)
                return self
            fingerprint = self._fingerprint(training, target)
            training.checkpoint = checkpoint = Checkpoint(self.checkpoint, fingerprint)
            try:
                self._train(training, target)
            except ValueError:  # The parameters must change, and the file would then be refused.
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

    def _gather(self, X: Any, *others: Any) -> tuple[Any, ...]:
        """Compute any Dask collections, except that with a cluster the rows of X stay on it."""
        if not any(map(is_collection, (X, *others))):
            return X, *others
        if is_collection(X) and (client := active_client()):
            from margrave.svm import on_cluster

            self._check_parameters()
            return on_cluster.read(client, self, X, *others)
        from margrave.cluster.partitions import in_memory

        return in_memory(X, *others)

    def _fingerprint(self, training: Training, target: Any) -> str:
        """Stands for everything that decides which β are feasible and optimal."""
        parameters = [getattr(self, name, None) for name in ("C", "nu", "epsilon")]
        kernel = getattr(training.kernel, "__name__", repr(training.kernel))
        data = map_rows(_digest, training.X), target, training.kept, training.weights
        return str(joblib.hash((type(self).__name__, parameters, kernel, data)))

    def _prepare(self, team: Team, X: Any, y: Any, sample_weight: Any) -> tuple[Training, Any]:
        """Check the input and set up the kernel. Return that, and y as `_train` takes it."""
        raise NotImplementedError

    def _train(self, training: Training, y: Any) -> Solutions:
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
        require_number("cache_size", self.cache_size, above=0)
        require_number("max_iter", self.max_iter, least=-1, whole=True)
        require_flag("shrinking", self.shrinking)
        is_path = isinstance(self.checkpoint, str | os.PathLike) and self.checkpoint
        if not (is_path or self.checkpoint is None):
            raise ValueError(f"checkpoint must be a file's path or None, not {self.checkpoint!r}.")
        if self.max_time is not None:
            require_number("max_time", self.max_time, above=0)
        if hasattr(self, "C") and self.C != np.inf:
            require_number("C", self.C, above=0)
        if hasattr(self, "nu"):
            require_number("nu", self.nu, above=0, most=1)

    def _read_training_data(self, X: Any, sample_weight: Any) -> tuple[Any, np.ndarray]:
        self._check_parameters()
        self._origin = None
        X = X if is_on_cluster(X) else self._read(X, self.kernel, reset=True)
        rows = row_count(X)
        if self.kernel == "precomputed" and X.shape[1] != rows:
            raise ValueError(f"A precomputed kernel must be a square matrix, but X has shape {X.shape}.")
        if self.kernel == "poly" and self.degree % 1 and (self.coef0 < 0 or X.min() < 0):
            raise ValueError(
                f"degree={self.degree} is fractional, so it is undefined on the negative products that "
                "negative values in X or coef0 allow. Use a whole degree."
            )
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (rows,)
        weights = read_weights(sample_weight, rows)
        return X, np.ones(rows) if weights is None else weights

    def _set_up(
        self, team: Team, X: Any, weights: np.ndarray, unit: float = 1.0, *, zero_sum: bool = True
    ) -> Training:
        """Where `unit`, the outputs' natural size, is under 1, the tolerance shrinks with it."""
        max_steps = min(int(self.max_iter), Settings.max_steps) if self.max_iter >= 0 else Settings.max_steps
        settings = Settings(
            tolerance=float(self.tol * min(1.0, unit)),
            per_margin=self._per_margin,
            max_steps=max_steps,
            deadline=np.inf if self.max_time is None else time.monotonic() + self.max_time,
            cache_bytes=int(self.cache_size * 1e6),
            shrinking=bool(self.shrinking),
        )
        kernel: Kernel | Callable[..., Any] | None = None
        if callable(self.kernel):
            kernel = self.kernel
        elif self.kernel != "precomputed":
            gamma = resolve_gamma(self.kernel, self.gamma, X, weights)
            kernel = Kernel(self.kernel, gamma, float(self.coef0), float(self.degree))
        kept, cluster, gram, width = np.flatnonzero(weights), None, None, 0
        if (columns := used_columns(X) if isinstance(kernel, Kernel) else None) is not None:
            X, width = narrowed(X, columns), X.shape[1]
        if isinstance(kernel, Kernel) and (client := active_client()):
            from margrave.svm import on_cluster

            cluster, remote = on_cluster.set_up(client, team, kernel, X, kept, zero_sum=zero_sum)
            gram = remote and require_no_overflow(remote, kernel)
        gram = gram or make_gram(team, kernel, X, kept, settings.cache_bytes, zero_sum=zero_sum)
        return Training(
            X, kept, weights[kept], kernel, gram, settings, bool(self.verbose), columns, width, cluster
        )

    def _penalty(self, training: Training) -> float:
        if self.C < np.inf:
            return float(self.C)
        return float(_HARD_MARGIN / (np.abs(training.gram.diagonal).max() or 1) / training.weights.min())

    def _check_hard_margin(self, solutions: Solutions) -> None:
        if self.C == np.inf and solutions.is_bound.any():
            raise ValueError(
                "C=inf allows no training error, and no model fits these rows so. Use a finite C."
            )
