"""Fitting each pair's sigmoid (Platt, 1999) to values that five-fold cross-validation holds out."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from margrave.cluster import map_rows
from margrave.kernels.functions import Kernel
from margrave.kernels.linear import project
from margrave.kernels.rows import as_rows
from margrave.runtime.jit import jit, jit_helper
from margrave.solver.problem import Solutions
from margrave.svm.machine import class_pairs
from margrave.svm.probability import Calibration
from margrave.svm.training import Training

FOLDS = 5
# Where held-out values show no skill, the log-odds still rise by this much for each standard deviation
# of the model's values, so that probabilities rank rows as the model does.
_LEAST_SLOPE = 0.05

# Takes each problem's positive rows, then its negative rows. Gives solutions and intercepts, NaN if unusable.
SolvePairs = Callable[[Sequence[np.ndarray]], tuple[Solutions, np.ndarray, Any]]


def calibrate(
    training: Training,
    members: list[np.ndarray],
    final: tuple[Solutions, np.ndarray],
    solve: SolvePairs,
    random_state: Any,
) -> Calibration:
    """`members` lists each class's rows, and `final` is the model fitted on all of them."""
    keys = _row_keys(training, check_random_state(0 if random_state is None else random_state))
    fold_of, counts = np.empty(len(keys), np.intp), []
    for rows in members:
        distinct, ranks = np.unique(keys[rows], return_inverse=True)
        fold_of[rows] = ranks % FOLDS if len(distinct) > 1 else -1  # A class's only row is never held out.
        counts.append(max(len(distinct), training.weights[rows].sum()))
    pairs = list(zip(*class_pairs(len(members)), strict=True))
    kept = [[rows[fold_of[rows] != fold] for rows in members] for fold in range(FOLDS)]
    held_out = solve([kept[fold][side] for pair in pairs for fold in range(FOLDS) for side in pair])[:2]
    predict_held_out, predict_final = _predictor(training, *held_out), _predictor(training, *final)

    def fit_pair(number: int) -> tuple[float, float]:
        positive, negative = pairs[number]
        rows = np.concatenate([members[positive], members[negative]])
        values, folds = np.full(len(rows), np.nan), fold_of[rows]
        for fold in range(FOLDS):
            places = np.flatnonzero(folds == fold)
            values[places] = predict_held_out(number * FOLDS + fold, rows[places])
        places = np.flatnonzero(np.isnan(values))
        values[places] = predict_final(number, rows[places])
        # Platt's targets are Laplace's rule for each class, which keeps a separable pair's slope finite.
        # A class's doubt is shared between its rivals.
        doubt = 1 / ((np.take(counts, [positive, negative]) + 2) * (len(members) - 1))
        targets = np.repeat([1 - doubt[0], doubt[1]], [len(members[positive]), len(members[negative])])
        shares = training.weights[rows] / training.weights[rows].sum()
        mean, deviation = _moments(values, shares)
        slope, offset = _fit_sigmoid((values - mean) / deviation, targets, shares)
        if slope < _LEAST_SLOPE:
            mean, deviation = _moments(predict_final(number, rows), shares)
            prior = (shares * targets).sum()
            slope, offset = _LEAST_SLOPE, math.log(prior / (1 - prior))
        return slope / deviation, offset - slope * mean / deviation

    return Calibration(*np.array(training.gram.team.map(fit_pair, range(len(pairs)))).T.copy())


def _row_keys(training: Training, generator: np.random.RandomState) -> np.ndarray:
    """A random number for each row that its copies share, so that they fall in one fold, as a weight does."""
    if not isinstance(training.kernel, Kernel):
        return generator.permutation(len(training.kept))
    direction = generator.standard_normal(training.X.shape[1])
    return np.concatenate(map_rows(_project, training.X, direction=direction))[training.kept]


def _project(X: Any, direction: np.ndarray) -> np.ndarray:
    return project(as_rows(X), np.arange(X.shape[0]), direction)


def _predictor(
    training: Training, solutions: Solutions, intercepts: np.ndarray
) -> Callable[[int, np.ndarray], np.ndarray]:
    entries = solutions.entries()

    def predict(problem: int, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.zeros(0)
        sources, beta = solutions.rows[entries[problem]], solutions.beta[entries[problem]]
        return training.gram.product(rows, sources, beta) + intercepts[problem]

    return predict


def _moments(values: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    mean = (shares * values).sum()
    deviation = math.sqrt((shares * np.square(values - mean)).sum())
    return mean, deviation if deviation > 1e-12 * abs(mean) else 1.0


@jit_helper
def _log_loss(
    values: np.ndarray, targets: np.ndarray, shares: np.ndarray, slope: float, offset: float
) -> float:
    loss = 0.0
    for k in range(len(values)):
        z = slope * values[k] + offset
        loss += shares[k] * (max(z, 0.0) - targets[k] * z + math.log1p(math.exp(-abs(z))))
    return loss


@jit
def _fit_sigmoid(values: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Minimise the log loss of sigmoid(slope·value + offset) by Newton's method, with backtracking."""
    slope = offset = 0.0
    loss = math.log(2)
    for _ in range(100):
        g_slope = g_offset = h_both = 0.0
        h_slope = h_offset = 1e-12
        for k in range(len(values)):
            p = 1 / (1 + math.exp(-slope * values[k] - offset))
            error, bend = shares[k] * (p - targets[k]), shares[k] * p * (1 - p)
            g_slope, g_offset = g_slope + error * values[k], g_offset + error
            h_slope, h_both, h_offset = (
                h_slope + bend * values[k] ** 2,
                h_both + bend * values[k],
                h_offset + bend,
            )
        determinant = h_slope * h_offset - h_both**2
        d_slope = (h_both * g_offset - h_offset * g_slope) / determinant
        d_offset = (h_both * g_slope - h_slope * g_offset) / determinant
        if -(g_slope * d_slope + g_offset * d_offset) < 1e-12 * loss:  # Too small a gain to measure.
            return slope + d_slope, offset + d_offset
        for _ in range(60):
            trial = _log_loss(values, targets, shares, slope + d_slope, offset + d_offset)
            if trial < loss:
                slope, offset, loss = slope + d_slope, offset + d_offset, trial
                break
            d_slope, d_offset = d_slope / 2, d_offset / 2
    return slope, offset
