"""Testing that OpenCV, which works in float32, would answer as an SVM does."""

import numpy as np
from scipy import sparse

from margrave.formats.svm_record import SVMRecord
from margrave.kernels.expansion import Expansion
from margrave.kernels.functions import Kernel
from margrave.kernels.products import Weights
from margrave.kernels.rows import as_rows
from margrave.runtime.errors import InputError

_SIGMOID_OVERFLOW = 44  # OpenCV computes tanh(u) from exp(2u) in float32.


def to_single(values: np.ndarray) -> np.ndarray:
    """The values rounded to float32, as float64."""
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    if not np.isfinite(rounded).all():
        raise InputError("a vector holds a number too large for float32. Scale the features")
    return rounded.astype(np.float64)


def kernel_values(kernel: Kernel, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """K(vectors, rows), for a few rows."""
    if not (count := len(rows)):
        return np.zeros((len(vectors), 0))
    each_alone, stored = Weights(np.ones(count), np.arange(count), np.arange(count + 1), count), as_rows(rows)
    return Expansion(kernel.formula(stored), stored, each_alone)(vectors).T


def require_precision(
    svm: SVMRecord, vectors: np.ndarray, functions: sparse.csr_matrix, rows: np.ndarray, strict: bool
) -> None:
    """Evaluate `rows` with inputs and vectors in float32, and refuse a model that this moves too far.

    `strict` also counts what OpenCV rounds while it predicts: the kernel values and the answers.
    """
    kernel = svm.kernel
    assert kernel is not None
    exact = kernel_values(kernel, vectors, rows)
    rounded = kernel_values(kernel, to_single(vectors), to_single(rows))
    tolerance = svm.tolerance(sums := functions @ exact)
    if strict:
        rounded += (to_single(rounded) - rounded) * (kernel.degree if kernel.name == "poly" else 1)
        is_sigmoid = kernel.name == "sigmoid"
        if is_sigmoid and np.abs(kernel.gamma * vectors @ rows.T + kernel.coef0).max() > _SIGMOID_OVERFLOW:
            raise InputError(
                "OpenCV's sigmoid kernel overflows on its data. Scale the features, or lower gamma"
            )
    if strict and svm.kind.endswith("svr"):
        step = np.spacing(np.float32(np.abs(sums + svm.machine.intercepts).max()))
        if not step / 2 <= tolerance:
            raise InputError(
                f"OpenCV answers in float32, whose precision is only {step:.2g} at targets this far from "
                "zero. Centre the targets, or write .model or .onnx, which keep float64"
            )
    if not (error := np.abs(functions @ (rounded - exact)).max()) <= tolerance:
        raise InputError(
            f"OpenCV works in float32, and that loss of precision would move decision values by {error:.2g}. "
            "Centre and scale the features, or write .model or .onnx, which keep float64"
        )
