"""Folding a table model's scaling into its SVM, for formats that have no place for preprocessing."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from margrave.formats.preprocessing import Preprocessing
from margrave.formats.svm_record import SVMRecord
from margrave.kernels.rows import dense
from margrave.runtime.aliases import Matrix
from margrave.runtime.errors import InputError
from margrave.svm.origin import Origin


def folded(svm: SVMRecord, steps: Preprocessing) -> SVMRecord:
    """The SVM that gives on raw rows x what `svm` gives on the scaled rows z = (x - shift)·gain."""
    kernel, machine, gain, shift = svm.kernel, svm.machine, steps.gain, steps.shift
    assert kernel is not None
    if steps.is_flag.any():
        raise InputError("it fills and marks missing values, which the format cannot. Write .onnx")
    vectors, weights, intercepts = machine.vectors, machine.weights, machine.intercepts
    raw_vectors = _placed(steps, vectors, np.divide(1, gain, out=np.zeros(len(gain)), where=gain != 0), shift)
    if kernel.name == "linear" or (kernel.name in ("poly", "sigmoid") and not shift.any()):
        # s·z = (gain·s)·x - (gain·s)·shift. Only a linear kernel can pass the last term to the intercept.
        vectors = _placed(steps, vectors, gain)
        if weights is not None:
            intercepts = intercepts - weights @ (gain * shift)
            weights = _placed(steps, weights, gain * steps.target_scale)
    elif kernel.name == "rbf" and len(gain) == steps.width and gain[0] > 0 and (gain == gain[0]).all():
        kernel, vectors = kernel._replace(gamma=float(kernel.gamma * gain[0] ** 2)), raw_vectors
    elif not steps.is_identity():
        raise InputError(
            f"its preprocessing scales or drops columns, which cannot be folded into the {kernel.name} "
            "kernel. Write .onnx, or train with a linear kernel or without scaling"
        )
    machine = replace(
        machine,
        kernel=kernel,
        vectors=vectors,
        weights=weights,
        coefficients=machine.coefficients * steps.target_scale,
        intercepts=intercepts * steps.target_scale + steps.target_shift,
    )
    origin = Origin(svm.origin.order, steps.first_index)
    return replace(svm, machine=machine, width=steps.width, origin=origin, raw_vectors=raw_vectors)


def _placed(steps: Preprocessing, rows: Matrix, factors: np.ndarray, offsets: np.ndarray | int = 0) -> Matrix:
    """rows·factors + offsets, with each feature in the raw column that it came from."""
    if not (isinstance(rows, np.ndarray) or np.any(offsets)):
        parts = rows.data * factors[rows.indices], steps.columns[rows.indices], rows.indptr
        return sparse.csr_matrix(parts, (rows.shape[0], steps.width))
    placed = np.zeros((rows.shape[0], steps.width))
    placed[:, steps.columns] = dense(rows) * factors + offsets
    return placed
