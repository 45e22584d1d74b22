"""What a fitted SVM of any kind offers: its outputs, its attributes and its saved state."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from margrave.inputs.features import first_entry, read_features, require_finite
from margrave.kernels.functions import Kernel
from margrave.svm.kernel_choice import row_count
from margrave.svm.machine import Machine
from margrave.svm.origin import Origin
from margrave.svm.training import Report


def _read_only(array: Any) -> Any:
    """Prediction keeps what it derives from the fitted arrays, so an edit to them would be half heard."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array


class FittedSVM(BaseEstimator):
    n_jobs: int | None
    n_features_in_: int
    shape_fit_: tuple[int, ...]
    _fitted: Machine
    _report: Report
    _origin: Origin | None = None  # Set on a model that another tool trained.

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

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

    @property
    def machine_(self) -> Machine:
        """The fitted form: vectors, coefficients, intercepts and the kernel."""
        try:
            return self._fitted
        except AttributeError:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.") from None

    def _evaluate(self, X: Any, finish: Callable[[np.ndarray], np.ndarray] = np.ravel) -> np.ndarray:
        machine, X = self._read_queries(X)
        return machine.predictor.evaluate(X, finish, self.n_jobs)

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
        # Zeros are stored, so `.data` lines up.
        rows, columns = np.indices(coefficients.shape).reshape(2, -1)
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

    def export_state(self) -> dict[str, Any]:
        return {
            "shape": self.shape_fit_,
            "feature_names": getattr(self, "feature_names_in_", None),
            "machine": self._fitted.export(),
            "report": self._report._asdict(),
            "origin": self._origin and self._origin.export(),
        }

    def import_state(self, state: dict[str, Any]) -> None:
        _, self.n_features_in_ = self.shape_fit_ = tuple(state["shape"])
        if state["feature_names"] is not None:
            self.feature_names_in_ = state["feature_names"].reshape(self.n_features_in_)
        self._fitted = Machine.restore(state["machine"], self.n_features_in_)
        self._report = Report(**state["report"])
        if len(self._fitted.counts) != len(state.get("classes", [None])):
            raise ValueError("the number of classes does not match the support vectors")
        self._origin = state["origin"] and Origin.restore(state["origin"], self._fitted, self.n_features_in_)
