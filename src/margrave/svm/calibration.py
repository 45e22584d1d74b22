"""Fitting each pair's sigmoid (Platt, 1999) to values that five-fold cross-validation holds out."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from margrave.cluster import map_rows
from margrave.kernels.functions import Kernel
from margrave.kernels.linear import project
from margrave.kernels.rows import as_rows
from margrave.runtime.jit import jit, jit_helper
from margrave.solver.problem import Solutions, Stop
from margrave.svm.gamma import column_moments
from margrave.svm.pairs import class_pairs
from margrave.svm.probability import Calibration
from margrave.svm.training import Training

FOLDS = 5
# Where held-out values show no skill, the log-odds still rise by this much for each standard deviation
# of the model's values, so that probabilities rank rows as the model does.
_LEAST_SLOPE = 0.05
# A few held-out rows place the boundary worse than the SVM does. So its own, where that runs through the
# rows, counts as this many more at even odds.
_BOUNDARY_ROWS = 16
_USUAL_SLOPE = 2.0  # For a pair that `max_time` leaves no time to calibrate: 88% on the margin.

# Takes each problem's positive rows, then its negative rows. Gives solutions and intercepts, NaN if unusable.
SolvePairs = Callable[[Sequence[np.ndarray]], tuple[Solutions, np.ndarray, Any]]


def calibrate(
    training: Training,
    members: list[np.ndarray],
    final: tuple[Solutions, np.ndarray],
    solve: SolvePairs,
    random_state: Any,
) -> tuple[Calibration, Stop]:
    """`members` lists each class's rows, and `final` is the model fitted on all of them.

    Also return which of the user's limits, if any, cut a fold short.
    """
    pairs = list(zip(*class_pairs(len(members)), strict=True))
    if _is_late(training):
        return Calibration(np.full(len(pairs), _USUAL_SLOPE), np.zeros(len(pairs))), Stop.MAX_TIME
    keys = _row_keys(training, check_random_state(0 if random_state is None else random_state))
    fold_of, counts = np.empty(len(keys), np.intp), []
    for rows in members:
        distinct, ranks = np.unique(keys[rows], return_inverse=True)
        fold_of[rows] = ranks % FOLDS if len(distinct) > 1 else -1  # A class's only row is never held out.
        counts.append(max(len(distinct), training.weights[rows].sum()))
    kept = [[rows[fold_of[rows] != fold] for rows in members] for fold in range(FOLDS)]
    folds, intercepts, _ = solve(
        [kept[fold][side] for pair in pairs for fold in range(FOLDS) for side in pair]
    )
    predict_held_out, predict_final = training.predictor(folds), training.predictor(final[0])
    stops = folds.verdicts["stop"].reshape(-1, FOLDS).max(axis=1)

    def fit_pair(number: int) -> tuple[float, float]:
        if stops[number] == Stop.MAX_TIME or _is_late(training):
            stops[number] = Stop.MAX_TIME
            return _USUAL_SLOPE, 0.0
        sides = pairs[number]
        rows = np.concatenate([members[side] for side in sides])
        values = np.full(len(rows), np.nan)
        for fold in range(FOLDS):
            places, problem = np.flatnonzero(fold_of[rows] == fold), number * FOLDS + fold
            values[places] = predict_held_out(problem, rows[places]) + intercepts[problem]
        places = np.flatnonzero(np.isnan(values))
        values[places] = predict_final(number, rows[places]) + final[1][number]
        # Platt's targets are Laplace's rule for each class, which keeps a separable pair's slope finite.
        # A class's doubt is shared between its rivals.
        sizes = np.array([counts[side] for side in sides])
        doubt = 1 / ((sizes + 2) * (len(members) - 1))
        targets = np.repeat([1 - doubt[0], doubt[1]], [len(members[side]) for side in sides])
        shares = training.weights[rows] / training.weights[rows].sum()
        mean, deviation = _moments(values, shares)
        trust = _BOUNDARY_ROWS / sizes.sum() * (abs(mean) < deviation)
        slope, offset = _fit_sigmoid(
            (np.append(values, 0) - mean) / deviation,
            np.append(targets, 0.5),
            np.append(shares, trust) / (1 + trust),
        )
        if slope < _LEAST_SLOPE:
            mean, deviation = _moments(predict_final(number, rows) + final[1][number], shares)
            prior = (shares * targets).sum()
            slope, offset = _LEAST_SLOPE, math.log(prior / (1 - prior))
        return slope / deviation, offset - slope * mean / deviation

    sigmoids = np.array(training.gram.team.map(fit_pair, range(len(pairs))))
    return Calibration(*sigmoids.T.copy()), Stop(stops.max(where=stops >= Stop.MAX_ITER, initial=0))


def _is_late(training: Training) -> bool:
    return time.monotonic() > training.settings.deadline


def _row_keys(training: Training, generator: np.random.RandomState) -> np.ndarray:
    """A random number for each row that its copies share, so that they fall in one fold, as a weight does."""
    if not isinstance(training.kernel, Kernel):
        return generator.permutation(len(training.kept))
    weights = np.bincount(training.kept, minlength=training.X.shape[0]).astype(np.float64)
    direction = column_moments(training.X, weights)[1]
    varies = direction > 0
    direction[varies] = generator.standard_normal(np.count_nonzero(varies))
    return np.concatenate(map_rows(_project, training.X, direction=direction))[training.kept]


def _project(X: Any, direction: np.ndarray) -> np.ndarray:
    return project(as_rows(X), np.arange(X.shape[0]), direction)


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
            h_slope += bend * values[k] ** 2
            h_both += bend * values[k]
            h_offset += bend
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
