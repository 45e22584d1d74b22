"""What the five estimators share: parameters, input, fitted attributes and saving."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from margrave.cluster import active_client, is_collection, is_on_cluster, map_rows
from margrave.inputs.features import first_entry, read_features, require_finite
from margrave.inputs.parameters import all_or_nothing, require_choice, require_flag, require_number
from margrave.inputs.targets import read_weights
from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.runtime.threads import Team
from margrave.solver.checkpoint import Checkpoint
from margrave.solver.problem import Settings, Solutions
from margrave.svm.kernel_choice import GAMMA_RULES, make_gram, require_no_overflow, resolve_gamma, row_count
from margrave.svm.machine import Machine
from margrave.svm.origin import Origin
from margrave.svm.training import Report, Training

CACHE_SIZE = 2000  # Megabytes, taken only as needed.
# C=inf is solved with the bound at which C·K is this large. float64 could not resolve a larger one.
_HARD_MARGIN = 1e11


def _digest(X: Any) -> str:
    """The same for the same values, whatever their order in memory."""
    return str(joblib.hash(np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X))


def _read_only(array: Any) -> Any:
    """Prediction keeps what it derives from the fitted arrays, so an edit to them would be half heard."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array


class BaseSVM(BaseEstimator):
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
    n_jobs: int | None
    checkpoint: str | os.PathLike[str] | None

    n_features_in_: int
    shape_fit_: tuple[int, ...]
    _fitted: Machine
    _report: Report
    _per_margin = False
    _origin: Origin | None = None  # Set on a model that another tool trained.

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    # Fitting

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on rows X, with labels or targets y. A weight of k counts as k copies of its row."""
        with all_or_nothing(self), Team(self.n_jobs) as team:
            training, target = self._prepare(team, *self._gather(X, y, sample_weight))
            if self.checkpoint is None:
                self._train(training, target)
                return self
            training.checkpoint = checkpoint = Checkpoint(
                self.checkpoint, self._fingerprint(training, target)
            )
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
        if not (
            self.checkpoint is None or (isinstance(self.checkpoint, str | os.PathLike) and self.checkpoint)
        ):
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

    def _read(self, X: Any, kernel: Any, *, reset: bool) -> Any:
        if callable(kernel):  # It may take anything, such as a list of strings.
            if not row_count(X):
                raise ValueError("X has no rows. Give at least one.")
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X.tocsr() if sparse.issparse(X) else X
        X = read_features(self, X, reset=reset)
        require_finite(self, X)
        if kernel == "chi2" and X.min() < 0:
            place, value = first_entry(self, X, (X.data if sparse.issparse(X) else X) < 0)
            raise ValueError(
                f"Negative values in data: X has {value} at {place}. "
                "The chi2 kernel compares counts or histograms; use rbf for other data."
            )
        return X

    def _set_up(
        self, team: Team, X: Any, weights: np.ndarray, unit: float = 1.0, *, zero_sum: bool = True
    ) -> Training:
        """Where `unit`, the outputs' natural size, is under 1, the tolerance shrinks with it."""
        settings = Settings(
            tolerance=float(self.tol * min(1.0, unit)),
            per_margin=self._per_margin,
            max_steps=min(int(self.max_iter), Settings.max_steps)
            if self.max_iter >= 0
            else Settings.max_steps,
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

    # Predicting

    @property
    def machine_(self) -> Machine:
        """The fitted form: vectors, coefficients, intercepts and the kernel."""
        try:
            return self._fitted
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.") from None

    def _evaluate(self, X: Any, finish: Callable[[np.ndarray], np.ndarray] = np.ravel) -> np.ndarray:
        machine, X = self._read_queries(X)
        return machine.evaluate(X, finish, self.n_jobs)

    def _read_queries(self, X: Any) -> tuple[Machine, Any]:
        machine = self.machine_
        kernel = machine.kernel.name if isinstance(machine.kernel, Kernel) else machine.kernel
        if self._origin is None:
            return machine, self._read(X, kernel, reset=False)
        return self._origin.adapt(
            machine, X, self.n_features_in_, partial(self._read, kernel=kernel, reset=False)
        )

    # Fitted attributes. Those that scikit-learn makes sparse after a sparse fit are sparse here too.

    @property
    def support_(self) -> np.ndarray:
        return _read_only(self.machine_.support)

    @property
    def support_vectors_(self) -> Any:
        return _read_only(self.machine_.vectors)

    @property
    def n_support_(self) -> np.ndarray:
        return _read_only(self.machine_.counts)

    @property
    def dual_coef_(self) -> Any:
        coefficients = self.machine_.coefficients
        if not (sparse.issparse(self.machine_.vectors) and isinstance(self.machine_.kernel, Kernel)):
            return _read_only(coefficients)
        rows, columns = np.indices(coefficients.shape).reshape(
            2, -1
        )  # Zeros are stored, so `.data` lines up.
        return sparse.csr_matrix((coefficients.ravel(), (rows, columns)), coefficients.shape)

    @property
    def intercept_(self) -> np.ndarray:
        return _read_only(self.machine_.intercepts)

    @property
    def coef_(self) -> Any:
        """One weight vector for each output, for the linear kernel."""
        if self.machine_.weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return _read_only(self.machine_.weights)

    @property
    def gamma_(self) -> float:
        """The value that the rule for `gamma` gave."""
        if not isinstance(self.machine_.kernel, Kernel):
            raise AttributeError("gamma_ is only available when using a named kernel")
        return self.machine_.kernel.gamma

    @property
    def n_iter_(self) -> Any:
        return self._per_output("iterations")

    @property
    def objective_(self) -> Any:
        """The minimised dual objective, as LIBSVM reports it."""
        return self._per_output("objective")

    @property
    def optimality_gap_(self) -> Any:
        """The largest violation of the optimality conditions, in the units of `tol`."""
        return self._per_output("gap")

    @property
    def stop_reason_(self) -> str:
        """The worst over all outputs of "optimal", "rounding", "max_iter" and "max_time"."""
        check_is_fitted(self)
        return self._report.stop_reason

    @property
    def fit_status_(self) -> int:
        """1 if a limit cut the fit short, and otherwise 0."""
        return int(self.stop_reason_ in ("max_iter", "max_time"))

    def _per_output(self, name: str) -> Any:
        is_classifier = len(self.machine_.counts) > 1
        return getattr(self._report, name) if is_classifier else getattr(self._report, name).item()

    # Saving

    def _export_state(self) -> dict[str, Any]:
        return {
            "shape": self.shape_fit_,
            "feature_names": getattr(self, "feature_names_in_", None),
            "machine": self._fitted.export(),
            "report": self._report._asdict(),
            "origin": self._origin and self._origin.export(),
        }

    def _import_state(self, state: dict[str, Any]) -> None:
        _, self.n_features_in_ = self.shape_fit_ = tuple(state["shape"])
        if state["feature_names"] is not None:
            self.feature_names_in_ = state["feature_names"].reshape(self.n_features_in_)
        self._fitted = Machine.restore(state["machine"], self.n_features_in_)
        self._report = Report(**state["report"])
        if len(self._fitted.counts) != len(state.get("classes", [None])):
            raise ValueError("the number of classes does not match the support vectors")
        self._origin = state["origin"] and Origin.restore(state["origin"], self._fitted, self.n_features_in_)
