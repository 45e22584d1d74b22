"""What LinearSVC and LinearSVR share: the course of a fit, the outputs, and the saved state.

As in scikit-learn, `coef_` and `intercept_` may be assigned. They never reach a compiled loop of ours, and
are checked before each use.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from margrave.cluster import PartitionedRows, Rows, choose_backend
from margrave.inputs.estimator import Estimator
from margrave.inputs.features import as_input_error, read_features, require_finite
from margrave.inputs.parameters import all_or_nothing, require_flag, require_number
from margrave.inputs.sparse import checked_sparse
from margrave.inputs.targets import read_weights
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.kernels.rows import dense
from margrave.linear.descriptions import SHARED
from margrave.linear.design import Design, LocalDesign, without_repeats
from margrave.linear.distributed import PartitionedDesign
from margrave.linear.problem import Point
from margrave.linear.products import times
from margrave.linear.training import Solution, Training, warn_if_short
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.runtime.memory import available_bytes
from margrave.runtime.threads import Team, serial_blas
from margrave.solver.problem import Settings, Stop

_REPORT = "n_iter_", "objective_", "optimality_gap_", "stop_reason_"
_WORTH_THREADS = 2**18  # Dense values in X, for a prediction.


class Origin(NamedTuple):
    """The rules by which a model from a LIBLINEAR file answers as it did there."""

    order: np.ndarray  # The positions in `classes_`, in the order in which they win a tie.
    first_index: int = 1  # The data files' index of column 0. Sparse rows may have any number of columns.


class LinearModel(Estimator):
    """A linear SVM. A subclass reads its target and states its problems in `_train`."""

    C: float
    tol: float
    loss: str
    fit_intercept: bool
    intercept_scaling: float
    dual: bool | str
    verbose: bool | int
    random_state: int | np.random.RandomState | None
    max_iter: int
    max_time: float | None
    n_jobs: int | None
    warm_start: bool

    coef_: Matrix
    intercept_: np.ndarray | float
    n_features_in_: int
    n_iter_: int
    objective_: np.ndarray
    optimality_gap_: np.ndarray
    stop_reason_: str
    _shape: tuple[int, int]  # The numbers of outputs and of columns.
    _points: list[Point]  # The last solutions, kept only for `warm_start`.
    _origin: Origin | None
    _fitted_attributes = frozenset({"coef_", "intercept_", "_shape", "_points", "_origin", *_REPORT})

    def __sklearn_is_fitted__(self) -> bool:
        return "_shape" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @substitute(SHARED)
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> Self:
        """Train the model. If this fails or is interrupted, the model stays as it was.

        If X is a Dask collection and a ``Client`` is open, its rows stay on the workers.

        Parameters
        ----------
        %(rows)s
        y : array-like of shape (n_samples,)
            A classifier's labels, or a regressor's targets.
        sample_weight : array-like of shape (n_samples,), optional
            Weights of at least 0. A weight of k counts as k copies of the row.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_parameters()
        settings = Settings(
            float(self.tol),
            max_steps=Settings.max_steps if self.max_iter < 0 else int(self.max_iter),
            deadline=np.inf if self.max_time is None else time.monotonic() + self.max_time,
        )
        with as_input_error():
            seed = (
                0 if self.random_state is None else check_random_state(self.random_state).randint(2**31 - 1)
            )
        with all_or_nothing(self), Team(self.n_jobs) as team, serial_blas():
            X, y, sample_weight = choose_backend(X).load(X, (y, sample_weight), self._partition_reader)
            X = X if isinstance(X, PartitionedRows) else self._read_rows(X, reset=True)
            self._require_room(1)
            weights = read_weights(sample_weight, X.shape[0])
            design, columns = self._design(X, team)
            training = Training(design, team, settings, seed, bool(self.verbose))
            solution, stop = self._train(training, y, np.ones(X.shape[0]) if weights is None else weights)
            self._take(solution, columns, stop)
            warn_if_short(type(self).__name__, stop, self.optimality_gap_.max())
        return self

    def _train(self, training: Training, y: ArrayLike, weights: np.ndarray) -> tuple[Solution, Stop]:
        """Solve. Also return the worst way in which any part of the fit ended."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        require_number("C", self.C, above=0)
        require_number("tol", self.tol, above=0)
        require_number("max_iter", self.max_iter, least=-1, whole=True)
        require_flag("fit_intercept", self.fit_intercept)
        require_flag("warm_start", self.warm_start)
        if self.fit_intercept:
            require_number("intercept_scaling", self.intercept_scaling, least=1e-100, most=1e100)
        if not (isinstance(self.dual, str) and self.dual == "auto"):
            require_flag("dual, unless it is 'auto',", self.dual)
        if self.max_time is not None:
            require_number("max_time", self.max_time, above=0)

    def _read_rows(self, X: ArrayLike, *, reset: bool) -> Matrix:
        X = read_features(self, X, reset=reset, keep_order=True)
        require_finite(self, X)
        return X

    def _read_partition(self, X: ArrayLike) -> Matrix:
        X = self._read_rows(X, reset=False)
        return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else without_repeats(X)

    def _partition_reader(self, first_row: ArrayLike) -> Callable[[ArrayLike], Matrix]:
        reader = clone(self)  # The workers have no use for an earlier fit.
        for model in self, reader:
            model._read_rows(first_row, reset=True)
        return partial(LinearModel._read_partition, reader)

    def _design(self, X: Rows, team: Team) -> tuple[Design, np.ndarray | None]:
        """Return the design, and its columns if it leaves out the empty ones of X."""
        if isinstance(X, PartitionedRows):
            return PartitionedDesign(X, self.fit_intercept), None
        columns = used_columns(X)
        return LocalDesign(without_repeats(narrowed(X, columns)), self.fit_intercept, team), columns

    def _require_room(self, outputs: int) -> None:
        if (needed := 8 * outputs * self.n_features_in_) > available_bytes() / 2:
            raise InputError(
                f"{outputs:,} x {self.n_features_in_:,} weights would take {needed / 1e9:,.1f} GB, "
                "which is over half of the memory. Drop the empty columns, or hash them into fewer."
            )

    @property
    def _intercept_penalty(self) -> float:
        return float(self.intercept_scaling) ** -2 if self.fit_intercept else 1.0

    def _starts(self, design: Design, count: int, joint_classes: int = 0) -> list[Point]:
        """Return the last fit's solutions, if they are wanted and have the shapes of these problems."""
        points = vars(self).get("_points", []) if self.warm_start else []
        more = (joint_classes,) if joint_classes else ()
        shapes = [(point.weights.shape, point.beta.shape) for point in points]
        if shapes != [((design.size, *more), (design.count, *more))] * count:
            return []
        if not self.fit_intercept and any(point.weights[-1].any() for point in points):
            return []
        return points

    def _take(self, solution: Solution, columns: np.ndarray | None, stop: Stop) -> None:
        weights, monitors = solution.weights[:-1], solution.monitors
        if columns is not None:
            weights = np.zeros((self.n_features_in_, weights.shape[1]))
            weights[columns] = solution.weights[:-1]
        self._set_weights(weights.T, solution.weights[-1].copy())
        self._points, self._origin = solution.points if self.warm_start else [], None
        self.n_iter_ = max(monitor.iterations for monitor in monitors)
        self.objective_ = np.array([monitor.objective for monitor in monitors])
        self.optimality_gap_ = np.array([monitor.gap for monitor in monitors])
        self.stop_reason_ = stop.name.lower()

    def _set_weights(self, coefficients: Matrix, intercepts: np.ndarray) -> None:
        self.coef_, self._shape = coefficients, (coefficients.shape[0], coefficients.shape[1])
        self.intercept_ = intercepts if self.fit_intercept or intercepts.any() else 0.0

    @property
    def fit_status_(self) -> int:
        """1 if a limit cut the fit short, and otherwise 0."""
        self._require_fitted()
        return int(self.stop_reason_ in ("max_iter", "max_time"))

    @property
    def origin_(self) -> Origin | None:
        """LIBLINEAR's rules, if the model was loaded from one of its files."""
        self._require_fitted()
        return self._origin and self._origin._replace(order=self._origin.order.copy())

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _weights(self) -> tuple[Matrix, np.ndarray]:
        """Return `coef_` with a row for each output, and `intercept_` with an entry for each."""
        self._require_fitted()
        outputs, width = self._shape
        self._require_intact(width)
        coefficients, intercepts = vars(self).get("coef_"), vars(self).get("intercept_")
        try:
            if sparse.issparse(coefficients):
                coefficients = checked_sparse(coefficients, "coef_")
            else:
                coefficients = np.atleast_2d(
                    np.asarray(coefficients).astype(np.float64, casting="safe", copy=False)
                )
            intercepts = np.asarray(intercepts).astype(np.float64, casting="safe")
            if coefficients.shape == self._shape and intercepts.shape in ((), (outputs,)):
                return coefficients, np.full(outputs, intercepts)
        except (TypeError, ValueError):
            pass
        raise self._edited("coef_ or intercept_", f"numbers for {outputs} outputs and {width} columns")

    def output_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix W and the vector b for which the model's scores are X·Wᵀ + b."""
        coefficients, intercepts = self._weights()
        return dense(coefficients), intercepts

    def _outputs(self, X: ArrayLike) -> np.ndarray:
        """Return X·coef_ᵀ + intercept_, with a column for each output."""
        coefficients, intercepts = self._weights()
        if self._origin and sparse.issparse(X) and X.shape[1:] != self._shape[1:]:
            X = checked_sparse(X).copy()
            X.resize(X.shape[0], self._shape[1])
        X = self._read_rows(X, reset=False)
        if isinstance(X, np.ndarray) and X.size * len(intercepts) > _WORTH_THREADS:
            with Team(self.n_jobs) as team, serial_blas():
                outputs = times(
                    X, coefficients.T if isinstance(coefficients, np.ndarray) else dense(coefficients.T), team
                )
        else:
            outputs = dense(X @ coefficients.T).astype(np.float64, copy=False)
        outputs += intercepts
        if not np.isfinite(outputs).all():
            raise InputError(
                "The model's outputs are not finite: X is too large, or coef_ or intercept_ was given NaN or "
                "infinity. Scale X as in training, or fit the model again."
            )
        return outputs

    def export_state(self) -> State:
        """Return the fitted state as plain data."""
        coefficients, intercepts = self._weights()
        return {
            "coefficients": coefficients,
            "intercepts": intercepts,
            "feature_names": vars(self).get("feature_names_in_"),
            "origin": (origin := self.origin_) and origin._asdict(),
            "report": {name.rstrip("_"): getattr(self, name) for name in _REPORT},
        }

    def import_state(self, state: State) -> None:
        """Validate the result of `export_state`, and take it. A refused state changes nothing."""
        with all_or_nothing(self):
            self._restore(state)

    def _restore(self, state: State) -> None:
        coefficients, intercepts, names = state["coefficients"], state["intercepts"], state["feature_names"]
        is_sparse = sparse.issparse(coefficients)
        coefficients = (
            checked_sparse(coefficients, "coef_") if is_sparse else np.array(coefficients, order="F")
        )
        for values in coefficients.data if is_sparse else coefficients, intercepts:
            if not (
                isinstance(values, np.ndarray) and values.dtype.kind in "fiu" and np.isfinite(values).all()
            ):
                raise InputError("the weights are not all finite numbers")
        if coefficients.ndim != 2 or 0 in coefficients.shape or intercepts.shape != coefficients.shape[:1]:
            raise InputError("the weights do not match the intercepts")
        self._set_weights(coefficients, intercepts.astype(np.float64))
        self.n_features_in_ = self._shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            if not (isinstance(names, np.ndarray) and names.shape == (self.n_features_in_,)):
                raise InputError("the names of the columns do not match their number")
            self.feature_names_in_ = names.copy()
        report, self._points, self._origin = state["report"], [], None
        if state["origin"] is not None:
            self._origin = Origin(np.array(state["origin"]["order"], np.intp))
        self.n_iter_, self.stop_reason_ = int(report["n_iter"]), str(report["stop_reason"])
        self.objective_ = np.array(report["objective"], np.float64)
        self.optimality_gap_ = np.array(report["optimality_gap"], np.float64)
