"""A search grid that follows the scale of the data.

Each list starts at the usual value and moves outwards. The first best candidate wins, so a tie goes to the
more usual one.
"""

import numpy as np

from margrave.cluster import PartitionedRows, Rows
from margrave.kernels.narrowing import narrowed, used_columns
from margrave.svm.base import BaseSVM
from margrave.svm.gamma import column_moments, resolve_gamma

C_STEPS = (1, 10, 100, 0.1)  # Multiples of the target's standard deviation, divided by `_kernel_size`.
GAMMA_STEPS = (1, 1 / 4, 4, 1 / 16, 16)  # Multiples of the "variance" rule's γ.
EPSILON_STEPS = (0.1, 0.02)  # Multiples of the target's standard deviation.


def default_grid(
    model: BaseSVM, X: Rows, weights: np.ndarray, targets: np.ndarray | None
) -> dict[str, list[float]]:
    """List values for those of C, gamma and epsilon that the model uses. A classifier has no `targets`."""
    deviation, grid = _deviation(targets, weights), {}
    if "C" in model._form_parameters:
        grid["C"] = [step * deviation / (_kernel_size(model, X, weights) or 1.0) for step in C_STEPS]
    if "epsilon" in model._form_parameters:
        grid["epsilon"] = [step * deviation for step in EPSILON_STEPS]
    if model.kernel in ("rbf", "chi2", "poly", "sigmoid"):
        gamma = resolve_gamma(str(model.kernel), "variance", X, weights)
        grid["gamma"] = [step * gamma for step in GAMMA_STEPS]
    return grid


def linear_grid(X: Rows, weights: np.ndarray, targets: np.ndarray | None) -> dict[str, list[float]]:
    """List values of C for `LinearSVC` or `LinearSVR`. A loss that is squared needs no `targets`."""
    unit = _deviation(targets, weights) / (_total_variance(X, weights) or 1.0)
    return {"C": [step * unit for step in (*C_STEPS, 0.01)]}


def _deviation(targets: np.ndarray | None, weights: np.ndarray) -> float:
    variance = 1.0 if targets is None else column_moments(targets[:, None], weights)[1][0]
    return float(np.sqrt(variance)) or 1.0


def _total_variance(X: Rows, weights: np.ndarray) -> float:
    return float(column_moments(narrowed(X, used_columns(X)), weights)[1].sum())


def _kernel_size(model: BaseSVM, X: Rows, weights: np.ndarray) -> float:
    """Estimate how much the kernel varies between rows. For one with a γ from the grid, that is about 1."""
    if model.kernel == "linear":
        return _total_variance(X, weights)
    if model.kernel == "intersection":
        return float(np.sqrt(column_moments(narrowed(X, used_columns(X)), weights)[1]).sum())
    if model.kernel == "precomputed" and not isinstance(X, PartitionedRows):
        shares = weights / weights.sum()
        return abs(float(shares @ X.diagonal() - shares @ X @ shares))
    return 1.0
