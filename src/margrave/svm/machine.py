"""The one fitted form. Training, every importer and every exporter meet here."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.products import Weights, one_output
from margrave.svm.pairs import output_table
from margrave.svm.prediction import Predictor


@dataclass
class Machine:
    """Output p is Σₖ coefficient(k, p)·K(vectors[k], x) + intercepts[p], with scikit-learn's signs.

    A classifier has an output for each of its `class_pairs`. Its vectors are grouped by class, `counts` to
    each, and a vector of class i keeps its coefficient against class j in row j - (j > i) of
    `coefficients`. The other models have one count, one row and one output.
    """

    kernel: Kernel | Callable[..., Any] | None  # None: precomputed, and `support` picks the columns.
    vectors: Any  # A float64 array or CSR matrix; for a callable, whatever it takes.
    support: np.ndarray  # The vectors' rows in the training data.
    counts: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    weights: Any = None  # For the linear kernel: outputs × columns, which prediction uses instead.

    @cached_property
    def predictor(self) -> Predictor:
        weights = self._by_vector if self.weights is None else self.weights
        return Predictor(self.kernel, self.vectors, self.support, weights, self.intercepts, len(self.counts))

    def by_output(self) -> sparse.csr_matrix:
        """The coefficients as an outputs × vectors matrix."""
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

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def export(self) -> dict[str, Any]:
        kernel = self.kernel._asdict() if isinstance(self.kernel, Kernel) else self.kernel
        return {**self.__getstate__(), "kernel": kernel}

    @classmethod
    def restore(cls, state: dict[str, Any], columns: int) -> "Machine":
        """Rebuild a machine from `export`'s dict for input of this width, unless it is inconsistent."""
        machine = cls(**{**state, "kernel": state["kernel"] and Kernel(**state["kernel"])})
        size, groups, outputs = len(machine.support), len(machine.counts), len(machine.intercepts)
        shapes = {
            "coefficients": (max(groups - 1, 1), size),
            "intercepts": (max(groups * (groups - 1) // 2, 1),),
            "vectors": (0, 0) if machine.kernel is None else (size, columns),
        }
        if isinstance(machine.kernel, Kernel):
            if machine.kernel.name not in KERNELS or not np.isfinite(machine.kernel[1:]).all():
                raise ValueError(f"the kernel is not a known one: {machine.kernel}")
            if not 0 <= machine.kernel.degree < 2**31:
                raise ValueError(f"the kernel's degree is out of range: {machine.kernel.degree}")
        elif size and not 0 <= machine.support.min() <= machine.support.max() < columns:
            raise ValueError("a support vector lies outside the precomputed kernel")
        if machine.weights is not None or getattr(machine.kernel, "name", None) == "linear":
            shapes["weights"] = (outputs, columns)
        for name, shape in shapes.items():
            array = getattr(machine, name)
            if np.shape(array) != shape or array.dtype != np.float64:
                raise ValueError(f"the {name} are not float64 of shape {shape}")
            if not np.isfinite(array.data if sparse.issparse(array) else array).all():
                raise ValueError(f"the {name} are not all finite")
        for indices in machine.support, machine.counts:
            if indices.ndim != 1 or indices.dtype.kind != "i" or (indices < 0).any():
                raise ValueError("the support vectors' numbers are not whole numbers")
        if sum(machine.counts.tolist()) != size:
            raise ValueError("the classes' counts do not add up to the number of support vectors")
        return machine
