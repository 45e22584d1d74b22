"""What a fitted SVM of any kind offers: its outputs, its attributes and its saved state.

The fitted state is private and never changes after a fit. Public attributes are read-only views of it.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from margrave.inputs.estimator import Estimator, read_only
from margrave.inputs.features import first_entry, read_features, require_finite
from margrave.inputs.sparse import checked_sparse
from margrave.kernels.functions import Kernel
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.errors import InputError
from margrave.svm.kernel_choice import row_count
from margrave.svm.machine import KernelFunction, Machine
from margrave.svm.origin import Origin
from margrave.svm.probability import Calibration
from margrave.svm.training import Report

_RENAMEABLE = "classes_", "feature_names_in_"


class FittedSVM(Estimator):
    n_jobs: int | None
    n_features_in_: int

    _machine: Machine
    _report: Report
    _shape: tuple[int, ...]  # Of the training data. A kernel function's rows may have no width.
    _calibration: Calibration | None = None
    _origin: Origin | None = None  # Set on a model that another tool trained.
    # The columns are not listed, because an unfitted copy carries them to the workers that read partitions.
    _fitted_attributes = frozenset({"_machine", "_report", "_shape", "_calibration", "_origin"})

    def __sklearn_is_fitted__(self) -> bool:
        return "_machine" in vars(self)

    def __copy__(self) -> Self:
        """Share the fitted state, which needs no second validation because nothing can change it."""
        twin = object.__new__(type(self))
        labels = {name: copy.copy(vars(self)[name]) for name in _RENAMEABLE if name in vars(self)}
        twin.__dict__.update(vars(self) | labels)
        return twin

    def _fitted_machine(self) -> Machine:
        if "_machine" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._machine

    def _intact_machine(self) -> Machine:
        """Return the machine, after checking that no edit has made a public attribute contradict it."""
        machine = self._fitted_machine()
        if len(self._shape) > 1:
            self._require_intact(self._shape[1])
        return machine

    def _read(self, X: ArrayLike, kernel: str | KernelFunction | None, *, reset: bool) -> Matrix:
        """Validate rows for this kernel. With `reset`, record their columns. Without, hold them to those."""
        if callable(kernel):  # A function may take anything, such as a list of strings.
            if not row_count(X):
                raise InputError("X has no rows. Give at least one.")
            if reset:
                self.__dict__.pop("n_features_in_", None)
            validate_data(self, X, reset=reset, skip_check_array=True)
            return checked_sparse(X) if sparse.issparse(X) else X
        X = read_features(self, X, reset=reset)
        require_finite(self, X)
        if kernel == "chi2" and X.min() < 0:
            place, value = first_entry(self, X, (X.data if sparse.issparse(X) else X) < 0)
            raise InputError(
                f"Negative values in data: X has {value} at {place}. "
                "The chi2 kernel compares counts or histograms; use rbf for other data."
            )
        return X

    def _read_queries(self, X: ArrayLike) -> tuple[Machine, Matrix]:
        machine = self._intact_machine()
        kernel = machine.kernel.name if isinstance(machine.kernel, Kernel) else machine.kernel
        if self._origin is None:
            return machine, self._read(X, kernel, reset=False)
        return self._origin.adapt(machine, X, self._shape[1], partial(self._read, kernel=kernel, reset=False))

    def _evaluate(self, X: ArrayLike, finish: Callable[[np.ndarray], np.ndarray] = np.ravel) -> np.ndarray:
        """Apply `finish` to the machine's outputs × queries values."""
        machine, X = self._read_queries(X)
        return machine.predictor.evaluate(X, finish, self.n_jobs)

    # Fitted attributes. Those that scikit-learn makes sparse after a sparse fit are sparse here too.

    @property
    def machine_(self) -> Machine:
        """The fitted form, with read-only arrays: the kernel, vectors, coefficients and intercepts."""
        return self._intact_machine().view(read_only)

    @property
    def calibration_(self) -> Calibration | None:
        """Each class pair's sigmoid, if the model was fitted with ``probability=True``."""
        self._intact_machine()
        return self._calibration and Calibration(*map(read_only, self._calibration))

    @property
    def origin_(self) -> Origin | None:
        """The rules of the tool that trained the model, if it was loaded from a LIBSVM or OpenCV file."""
        self._intact_machine()
        return self._origin and Origin(**_protected(self._origin.export()))

    @property
    def shape_fit_(self) -> tuple[int, ...]:
        """The shape of the training data."""
        self._fitted_machine()
        return self._shape

    @property
    def support_(self) -> np.ndarray:
        """The support vectors' row numbers in the training data."""
        return read_only(self._fitted_machine().support)

    @property
    def support_vectors_(self) -> Matrix:
        """The support vectors. A precomputed kernel has none."""
        return read_only(self._fitted_machine().with_copied_vectors().vectors)

    @property
    def n_support_(self) -> np.ndarray:
        """The number of support vectors, which a classifier gives for each class."""
        return read_only(self._fitted_machine().counts)

    @property
    def dual_coef_(self) -> Matrix:
        """The support vectors' coefficients, in scikit-learn's layout."""
        machine = self._fitted_machine()
        coefficients = machine.coefficients
        if not (sparse.issparse(machine.vectors) and isinstance(machine.kernel, Kernel)):
            return read_only(coefficients)
        # Zeros are stored too, so that `.data` lines up with the support vectors.
        rows, columns = np.indices(coefficients.shape).reshape(2, -1)
        return read_only(sparse.csr_matrix((coefficients.ravel(), (rows, columns)), coefficients.shape))

    @property
    def intercept_(self) -> np.ndarray:
        """The constant term of each output."""
        return read_only(self._fitted_machine().intercepts)

    @property
    def coef_(self) -> Matrix:
        """A weight vector for each output, if the kernel is linear."""
        if (weights := self._fitted_machine().weights) is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return read_only(weights)

    @property
    def gamma_(self) -> float:
        """The value of gamma that the fit used."""
        if not isinstance(kernel := self._fitted_machine().kernel, Kernel):
            raise AttributeError("gamma_ is only available when using a named kernel")
        return kernel.gamma

    @property
    def n_iter_(self) -> np.ndarray | int:
        """The number of solver steps."""
        return self._per_output(self._fit_report().iterations)

    @property
    def objective_(self) -> np.ndarray | float:
        """The minimised dual objective, as LIBSVM reports it."""
        return self._per_output(self._fit_report().objective)

    @property
    def optimality_gap_(self) -> np.ndarray | float:
        """The largest violation of the optimality conditions, in the units of ``tol``."""
        return self._per_output(self._fit_report().gap)

    @property
    def stop_reason_(self) -> str:
        """The worst, over all outputs, of "optimal", "rounding", "max_iter" and "max_time"."""
        return self._fit_report().stop_reason

    @property
    def fit_status_(self) -> int:
        """1 if a limit cut the fit short, and otherwise 0."""
        return int(self.stop_reason_ in ("max_iter", "max_time"))

    def _fit_report(self) -> Report:
        self._fitted_machine()
        return self._report

    def _per_output(self, values: np.ndarray) -> np.ndarray:
        """A classifier has a value for each pair. The other models have one plain number."""
        return read_only(values) if len(self._machine.counts) > 1 else values.item()

    # Saving and loading

    @classmethod
    def from_machine(
        cls,
        machine: Machine,
        n_features: int,
        *,
        classes: np.ndarray | None = None,
        calibration: Calibration | None = None,
        origin: Origin | None = None,
        **parameters: object,
    ) -> Self:
        """Build a fitted estimator from a model that was trained elsewhere.

        Parameters
        ----------
        machine : Machine
            The fitted form. It is validated, and it sets the estimator's kernel parameters.
        n_features : int
            The width of the rows that the model takes.
        classes : ndarray, optional
            A classifier's labels, in the order of the machine's classes.
        calibration : Calibration, optional
            A classifier's sigmoids, if it gives probabilities.
        origin : Origin, optional
            The rules by which the other tool answers.
        **parameters
            Other arguments for the constructor, such as ``C``.

        Returns
        -------
        estimator
            A fitted model whose ``stop_reason_`` is "imported".
        """
        if isinstance(machine.kernel, Kernel):
            parameters |= dict(zip(("kernel", "gamma", "coef0", "degree"), machine.kernel, strict=True))
        else:
            parameters["kernel"] = machine.kernel or "precomputed"
        unknown = np.full(len(machine.intercepts), np.nan)
        state: State = {
            "shape": (len(machine.support), n_features),
            "feature_names": None,
            "machine": machine.export(),
            "report": Report(np.zeros(len(unknown), np.int64), unknown, unknown, "imported")._asdict(),
            "origin": origin and origin.export(),
        }
        if classes is not None:
            parameters |= {"break_ties": False, "probability": calibration is not None}
            weights = given if isinstance(given := parameters.get("class_weight"), dict) else {}
            state["class_weight"] = np.array([weights.get(label, 1) for label in classes.tolist()], float)
            state |= {"classes": classes, "calibration": calibration and calibration._asdict()}
        model = cls(**parameters)
        model.import_state(state)
        return model

    def export_state(self) -> State:
        """Return the fitted state as plain, read-only data."""
        return {
            "machine": self.machine_.export(),
            "shape": self._shape,
            "feature_names": vars(self).get("feature_names_in_"),
            "report": _protected(self._report._asdict()),
            "origin": self._origin and _protected(self._origin.export()),
        }

    def import_state(self, state: State) -> None:
        """Validate the result of `export_state`, and take it. A refused state changes nothing."""
        attributes = self._validated_state(state)
        for name in *self._fitted_attributes, "n_features_in_", "feature_names_in_":
            self.__dict__.pop(name, None)
        self.__dict__.update(attributes)

    def _validated_state(self, state: State) -> State:
        """Return the attributes that a saved state stands for, or raise `InputError`."""
        shape, names, origin = tuple(state["shape"]), state["feature_names"], state["origin"]
        is_function = callable(state["machine"]["kernel"])
        if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
            raise InputError(f"the shape of the training data is not a list of sizes: {shape}")
        if not (is_function or (len(shape) == 2 and shape[1] > 0)):
            raise InputError(f"the training data were not a table: their shape is {shape}")
        width = int(shape[1]) if len(shape) > 1 else 0
        machine, report = Machine.restore(state["machine"], width), Report(**state["report"])
        if len(machine.counts) != self._class_count(state):
            raise InputError("the number of classes does not match the support vectors")
        if any(np.shape(values) != machine.intercepts.shape for values in report[:-1]):
            raise InputError("the report of the fit does not match the outputs")
        attributes = {
            "_machine": machine,
            "_report": Report._make([*map(np.array, report[:-1]), str(report.stop_reason)]),
            "_shape": shape,
            "_origin": None if origin is None else Origin.restore(_protected(origin), machine, width),
        }
        if len(shape) > 1:
            attributes["n_features_in_"] = width
        if names is not None:
            if not (isinstance(names, np.ndarray) and names.shape == (width,)):
                raise InputError("the names of the columns do not match their number")
            attributes["feature_names_in_"] = names.copy()
        return attributes

    def _class_count(self, state: State) -> int:
        """Return the number of groups of support vectors that the state's machine must have."""
        return 1

    def _take_old_pickle(self, attributes: State) -> State | None:
        if "_fitted" not in attributes:
            return None
        shape, width = attributes.pop("shape_fit_"), attributes.pop("n_features_in_", None)
        origin = attributes.pop("_origin", None)
        return {
            "shape": shape if len(shape) > 1 or width is None else (*shape, width),
            "feature_names": attributes.pop("feature_names_in_", None),
            "machine": attributes.pop("_fitted").export(),
            "report": attributes.pop("_report")._asdict(),
            "origin": origin and origin.export(),
        }


def _protected(values: State) -> State:
    return {name: read_only(value) for name, value in values.items()}
