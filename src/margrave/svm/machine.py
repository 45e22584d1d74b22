"""The one fitted form. Training, every importer and every exporter meet here."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from margrave.inputs.sparse import checked_sparse
from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.products import Weights, one_output
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.errors import InputError
from margrave.svm.kernel_choice import KernelFunction, row_count
from margrave.svm.pairs import MAX_CLASSES, output_table
from margrave.svm.prediction import Predictor

_INT32_LIMIT = 2**31


@dataclass(frozen=True, eq=False)
class Machine:
    """A kernel expansion. Output p is Σₖ coefficient(k, p)·K(vectors[k], x) + intercepts[p].

    The signs are scikit-learn's. A classifier has an output for each of its `class_pairs`. Its vectors are
    grouped by class, and a vector of class i keeps its coefficient against class j in row j - (j > i) of
    `coefficients`. The other models have one count, one row of coefficients and one output.

    Compiled loops trust these arrays, so a machine that training did not build must pass `validated`.
    """

    kernel: Kernel | KernelFunction | None  # None means precomputed: `support` then picks the columns.
    vectors: Matrix  # In float64. For a kernel function, these are rows of whatever type it takes.
    support: np.ndarray  # The vectors' row numbers in the training data.
    counts: np.ndarray  # The number of vectors in each class.
    coefficients: np.ndarray
    intercepts: np.ndarray
    weights: "Matrix | None" = None  # For the linear kernel, outputs × columns. Prediction uses these.

    @cached_property
    def predictor(self) -> Predictor:
        if "_is_view" in vars(self):
            raise AttributeError(
                "This machine is only for reading. Predict with the estimator that it came from."
            )
        weights = self._by_vector if self.weights is None else self.weights
        return Predictor(self.kernel, self.vectors, self.support, weights, self.intercepts, self.counts)

    def by_output(self) -> sparse.csr_matrix:
        """Return the coefficients as an outputs × vectors matrix."""
        return self._by_vector.by_output()

    @cached_property
    def _by_vector(self) -> Weights:
        if len(self.intercepts) == 1:
            return one_output(self.coefficients[0].copy())
        # Row j - (j > i) of a vector of class i belongs to the output for classes i and j.
        classes = len(self.counts)
        output_of = output_table(classes)[~np.eye(classes, dtype=bool)].reshape(classes, classes - 1)
        values = self.coefficients.T.ravel()
        used = np.flatnonzero(values != 0)
        starts = used.searchsorted(np.arange(0, len(values) + 1, classes - 1))
        return Weights(
            values[used], output_of.repeat(self.counts, axis=0).take(used), starts, len(self.intercepts)
        )

    def view(self, protect: Callable[[Matrix], Matrix]) -> "Machine":
        """Return a machine to hand to a user, with each array passed through `protect`.

        It has no predictor, so neither its arrays nor a user's rows can reach a compiled loop unchecked.
        """
        arrays: State = {
            name: protect(value) for name, value in self.with_copied_vectors().__getstate__().items()
        }
        view = Machine(**arrays)
        vars(view)["_is_view"] = True
        return view

    def __getstate__(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def export(self) -> State:
        """Return the fields as plain data."""
        kernel = self.kernel._asdict() if isinstance(self.kernel, Kernel) else self.kernel
        return {**self.__getstate__(), "kernel": kernel}

    @classmethod
    def restore(cls, state: State, columns: int) -> "Machine":
        """Rebuild and validate a machine from the result of `export`, for rows of this width."""
        kernel = Kernel(**state["kernel"]) if isinstance(state["kernel"], dict) else state["kernel"]
        return cls(**{**state, "kernel": kernel}).validated(columns)

    def validated(self, columns: int) -> "Machine":
        """Return an equal machine that is safe for rows of this width, or raise `InputError`.

        The result has its own copy of every array that the caller could still edit.
        """
        support = _indices("support vectors' rows", self.support, _INT32_LIMIT if self.kernel else columns)
        counts = _indices("classes' counts", self.counts, len(support) + 1)
        size, classes = len(support), len(counts)
        if not 1 <= classes <= MAX_CLASSES or counts.sum() != size:
            raise InputError("the classes' counts do not add up to the number of support vectors")
        outputs = max(classes * (classes - 1) // 2, 1)
        coefficients = checked_floats("coefficients", self.coefficients, (max(classes - 1, 1), size))
        intercepts = checked_floats("intercepts", self.intercepts, (outputs,))
        kernel, vectors, weights = self.kernel, self.vectors, None
        if isinstance(kernel, Kernel):
            kernel, vectors = _checked_kernel(kernel), _checked_matrix("vectors", vectors, (size, columns))
            if kernel.name == "linear":
                weights = _checked_matrix("weights", self.weights, (outputs, columns))
        elif kernel is None:
            vectors = checked_floats("vectors", vectors, (0, 0))
        elif not callable(kernel) or row_count(vectors) != size:
            raise InputError("the kernel is not a known one, or a function of the support vectors")
        if weights is None and self.weights is not None:
            raise InputError("it has weights, which only a linear kernel can have")
        return Machine(kernel, vectors, support, counts, coefficients, intercepts, weights)

    def with_copied_vectors(self) -> "Machine":
        """Return a machine that shares no editable rows with the data that a kernel function was given."""
        return replace(self, vectors=_copied_rows(self.vectors)) if callable(self.kernel) else self


def _copied_rows(rows: ArrayLike) -> ArrayLike:
    """Copy the rows that a kernel function takes. A hashable row is kept, as its identity may matter."""
    if isinstance(rows, list):
        return [row if isinstance(row, Hashable) else copy.deepcopy(row) for row in rows]
    return rows.copy() if sparse.issparse(rows) else copy.copy(rows)


def checked_floats(name: str, array: object, shape: tuple[int, ...]) -> np.ndarray:
    """Return a finite float64 array of this shape, copied unless it is read-only, or raise `InputError`."""
    if not (isinstance(array, np.ndarray) and array.shape == shape and array.dtype == np.float64):
        raise InputError(f"the {name} are not float64 of shape {shape}")
    if not np.isfinite(view := array.view(np.ndarray)).all():
        raise InputError(f"the {name} are not all finite")
    return view.copy() if view.flags.writeable else view


def _indices(name: str, array: object, limit: int) -> np.ndarray:
    if not (isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype.kind == "i"):
        raise InputError(f"the {name} are not a list of whole numbers")
    array = np.array(array)
    if len(array) and not 0 <= array.min() <= array.max() < limit:
        raise InputError(f"the {name} lie outside the range from 0 to {limit - 1}")
    return array


def _checked_matrix(name: str, matrix: "Matrix | None", shape: tuple[int, int]) -> Matrix:
    if not isinstance(matrix, sparse.csr_matrix | sparse.csr_array):
        return checked_floats(name, matrix, shape)
    rows = checked_sparse(matrix, f"the array of {name}")
    if rows.shape != shape:
        raise InputError(f"the {name} are not of shape {shape}")
    data = checked_floats(name, rows.data, rows.indices.shape)
    return sparse.csr_matrix((data, rows.indices.copy(), rows.indptr.copy()), shape)


def _checked_kernel(kernel: Kernel) -> Kernel:
    are_numbers = all(isinstance(value, int | float | np.integer | np.floating) for value in kernel[1:])
    if not (kernel.name in list(KERNELS) and are_numbers and np.isfinite(kernel[1:]).all()):
        raise InputError(f"the kernel is not a known one: {kernel}")
    if kernel.gamma < 0 and kernel.name in ("rbf", "chi2"):
        raise InputError(f"the kernel's gamma is negative: {kernel.gamma}")
    if not 0 <= kernel.degree < _INT32_LIMIT:
        raise InputError(f"the kernel's degree is out of range: {kernel.degree}")
    return kernel
