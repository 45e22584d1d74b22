"""Folding a table model's scaling into its SVM."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from margrave.formats.pairwise import PairwiseSVM
from margrave.formats.preprocessing import Preprocessing
from margrave.kernels.rows import dense


def folded_into(steps: Preprocessing, svm: PairwiseSVM) -> PairwiseSVM:
    """The SVM that gives on raw rows what `svm` gives on scaled ones."""
    assert svm.kernel is not None
    kernel = svm.kernel
    name, gain, shift = kernel.name, steps.gain, steps.shift
    if steps.is_flag.any():
        raise ValueError("it fills and marks missing values, which the format cannot. Write .onnx")
    inverse = np.divide(1, gain, out=np.zeros(len(gain)), where=gain != 0)
    is_uniform = len(gain) == steps.width and gain[0] > 0 and (gain == gain[0]).all()
    if name == "linear" or (name in ("poly", "sigmoid") and not shift.any()):
        # s·z = (gain·s)·x - (gain·s)·shift, and only a linear kernel can pass the last term to rho.
        weights = None if svm.weights is None else _raw(steps, svm.weights, gain)
        rho = svm.rho if weights is None else svm.rho + svm.weights @ (gain * shift)
        samples = _raw(steps, svm.probes(), inverse, shift)
        svm = replace(svm, vectors=_raw(steps, svm.vectors, gain), weights=weights, rho=rho, samples=samples)
    elif name == "rbf" and is_uniform:
        kernel = kernel._replace(gamma=float(kernel.gamma * gain[0] ** 2))
        svm = replace(svm, kernel=kernel, vectors=_raw(steps, svm.vectors, inverse, shift))
    elif not steps.is_identity():
        raise ValueError(
            f"its preprocessing scales or drops columns, which cannot be folded into the {name} kernel. "
            "Write .onnx, or train with a linear kernel or without scaling"
        )
    scale = steps.target_scale
    return replace(
        svm,
        functions=svm.functions * scale,
        weights=None if svm.weights is None else svm.weights * scale,
        rho=svm.rho * scale - steps.target_shift,
        origin={"first_index": steps.first_index},
    )


def _raw(steps: Preprocessing, rows: Any, factors: np.ndarray, offsets: Any = 0) -> Any:
    """rows·factors + offsets, placed in the raw columns."""
    if sparse.issparse(rows) and not np.any(offsets):
        parts = rows.data * factors[rows.indices], steps.columns[rows.indices], rows.indptr
        return sparse.csr_matrix(parts, (rows.shape[0], steps.width))
    placed = np.zeros((rows.shape[0], steps.width))
    placed[:, steps.columns] = dense(rows) * factors + offsets
    return placed
