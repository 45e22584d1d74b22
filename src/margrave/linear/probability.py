"""Class probabilities: a softmax of slope·score + offset, fitted to scores that cross-validation holds out.

The classes share the slope, which a rare class could not determine alone. For two classes this is Platt's
sigmoid. The log-odds stay linear in the row, so every export can fold them into the weights.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from margrave.linear.design import Design

FOLDS = 5
# Where held-out scores show no skill, the log-odds still rise by this much for each standard deviation of
# the scores, so that probabilities rank rows as the model does.
_LEAST_SLOPE = 0.05


class Calibration(NamedTuple):
    slope: float
    offsets: np.ndarray  # One for each output.


def uncalibrated(outputs: int) -> Calibration:
    """Return a stand-in for when `max_time` leaves no time. It gives 88% on the margin of two classes."""
    return Calibration(2.0, np.zeros(outputs))


def choose_folds(design: Design, codes: np.ndarray, weights: np.ndarray, seed: int) -> np.ndarray:
    """Give each row a fold, or -1 if it has no weight or is its class's only one.

    Rows are ranked within their class by a random projection, so that copies share a fold as a weight does.
    """
    keys = design.outputs(np.random.default_rng(seed).standard_normal(design.size))
    folds = np.full(len(codes), -1)
    for code in range(codes.max() + 1):
        rows = np.flatnonzero((codes == code) & (weights > 0))
        distinct, ranks = np.unique(keys[rows], return_inverse=True)
        folds[rows] = ranks % FOLDS if len(distinct) > 1 else -1
    return folds


def per_class(scores: np.ndarray) -> np.ndarray:
    """Return a column for each class. One score, for the second of two classes, is split between them."""
    return scores * [-0.5, 0.5] if scores.shape[1] == 1 else scores


def calibrate(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Calibration:
    """Minimise the log loss. Targets by Laplace's rule keep the slope of separable data finite."""
    values, shares = per_class(scores), weights / weights.sum()
    classes = values.shape[1]
    values = values - values.mean(axis=1, keepdims=True)
    means = shares @ values
    values -= means
    deviation = float(np.sqrt(shares @ np.square(values).mean(axis=1))) or 1.0
    values /= deviation
    # A row's target is 1 - doubt for its own class, and the doubt is divided among the other classes.
    sizes = np.maximum(np.bincount(codes, weights, classes), np.bincount(codes, weights > 0, classes) > 0)
    other = (1 / (sizes + 2) / (classes - 1))[codes]
    own = shares * (1 - other * classes)
    wanted = np.append(
        own @ values[np.arange(len(codes)), codes], np.bincount(codes, own, classes) + shares @ other
    )
    units = np.append(1, 1 / np.sqrt(wanted[1:].clip(1e-12)))  # They even out the curvature of rare classes.

    def log_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = parameters * units
        odds = parameters[0] * values + parameters[1:]
        top = odds.max(axis=1, keepdims=True)
        np.exp(np.subtract(odds, top, out=odds), out=odds)
        sums = odds.sum(axis=1)
        expected = np.append(np.einsum("ij,ij->i", odds, values) @ (shares / sums), (shares / sums) @ odds)
        return shares @ (np.log(sums) + top.ravel()) - parameters @ wanted, (expected - wanted) * units

    start = np.append(1, np.log(wanted[1:].clip(1e-12))) / units
    limits = [(_LEAST_SLOPE, None)] + [(None, None)] * classes
    options = {"gtol": 1e-7, "ftol": 1e-12, "maxiter": 200}
    found = minimize(log_loss, start, jac=True, method="L-BFGS-B", bounds=limits, options=options).x * units
    slope = float(found[0] / deviation)
    offsets = found[1:] - slope * means
    return Calibration(slope, np.diff(offsets) if scores.shape[1] == 1 else offsets - offsets.mean())
