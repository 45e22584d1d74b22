"""Class probabilities: a sigmoid for each pair of classes, and the coupling of the pairs.

The sigmoids (Platt, 1999) are fitted to values that five-fold cross-validation holds out.
"""

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import expit

from margrave.cluster import map_rows
from margrave.kernels.functions import Kernel
from margrave.kernels.linear import project
from margrave.kernels.rows import as_rows
from margrave.runtime.aliases import Matrix
from margrave.runtime.jit import jit, jit_helper, jit_sums
from margrave.solver.problem import Solutions, Stop
from margrave.svm.gamma import column_moments
from margrave.svm.pairs import class_pairs

if TYPE_CHECKING:  # Training imports scikit-learn, which `svm-predict` does without.
    from margrave.svm.training import Training

# Coupling needs each pair's probability to stay this far from 0 and 1. The value is LIBSVM's.
LEAST_PROBABILITY = 1e-7
# Coupling ends when its conditions hold to this tolerance, divided by the number of classes.
COUPLING_TOLERANCE, LIBSVM_COUPLING_TOLERANCE = 1e-6, 0.005

FOLDS = 5
# Where held-out values show no skill, the log-odds still rise by this much for each standard deviation
# of the model's values, so that probabilities rank rows as the model does.
_LEAST_SLOPE = 0.05
# A few held-out rows place the boundary worse than the SVM does. So where the SVM's boundary runs through
# the rows, the sigmoid is also fitted to this many imaginary rows that lie on it and have even odds.
_BOUNDARY_ROWS = 16
# The slope of a pair that `max_time` leaves no time to calibrate. It gives 88% on the margin.
_USUAL_SLOPE = 2.0


class Calibration(NamedTuple):
    """For each pair, the log-odds of the class that a positive value f favours are slope·f + offset."""

    slopes: np.ndarray
    offsets: np.ndarray

    def log_odds(self, values: np.ndarray) -> np.ndarray:
        log_odds = self.slopes[:, None] * values + self.offsets[:, None]
        log_odds[np.abs(log_odds) < 1e-15] = 0  # Both probabilities would round to ½ and lose the sign.
        return log_odds

    def probabilities(self, values: np.ndarray, classes: int) -> np.ndarray:
        """Return queries × classes for pairs × queries `values`."""
        log_odds = self.log_odds(values)
        if classes == 2:
            return expit(log_odds.T * [-1, 1])
        return couple(_pairwise(log_odds), classes, COUPLING_TOLERANCE / classes)


def libsvm_probabilities(log_odds: np.ndarray, classes: int) -> np.ndarray:
    """Queries × classes by LIBSVM's rules, from the log-odds of each pair's first class."""
    pairwise = _pairwise(log_odds)
    if classes == 2:
        return np.column_stack([pairwise[0], 1 - pairwise[0]])
    return couple(pairwise, classes, LIBSVM_COUPLING_TOLERANCE / classes)


def _pairwise(log_odds: np.ndarray) -> np.ndarray:
    return np.clip(expit(log_odds), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)


@jit_sums
def couple(pairwise: np.ndarray, classes: int, tolerance: float) -> np.ndarray:
    """Find the p that best fits rᵢⱼ = P(i | i or j), by method 2 of Wu, Lin and Weng (JMLR 5, 2004).

    It minimises pᵀQp = Σᵢ<ⱼ (rⱼᵢpᵢ - rᵢⱼpⱼ)² with Σp = 1, where every entry of Qp equals pᵀQp. Each step
    meets that condition for one class and normalises. `scale` tracks Σp, so p is divided once a sweep.
    """
    result = np.empty((pairwise.shape[1], classes))
    Q, Qp = np.empty((classes, classes)), np.empty(classes)
    for query in range(len(result)):
        p, pair = result[query], 0
        for i in range(classes):
            Q[i, i], p[i] = 0, 1 / classes
        for i in range(classes):
            for j in range(i + 1, classes):
                r = pairwise[pair, query]
                Q[i, i] += (1 - r) ** 2
                Q[j, j] += r**2
                Q[i, j] = Q[j, i] = -r * (1 - r)
                pair += 1
        for _ in range(max(100, classes)):
            cost = error = 0.0
            for i in range(classes):
                total = 0.0
                for j in range(classes):
                    total += Q[i, j] * p[j]
                Qp[i] = total
                cost += p[i] * total
            for i in range(classes):
                error = max(error, abs(Qp[i] - cost))
            if error < tolerance:
                break
            scale = 1.0
            for i in range(classes):
                step = (cost / scale - Qp[i]) / Q[i, i]
                cost += step * (step * Q[i, i] + 2 * Qp[i])
                p[i] += step
                scale += step
                for j in range(classes):
                    Qp[j] += step * Q[i, j]
            for i in range(classes):
                p[i] /= scale
    return result


class PairSolutions(NamedTuple):
    """The solutions of several two-class problems."""

    solutions: Solutions
    intercepts: np.ndarray  # NaN for a ν problem that has no margin.
    margins: np.ndarray | float  # What each solution was divided by.


def calibrate(
    training: "Training",
    members: list[np.ndarray],
    final: PairSolutions,
    solve: Callable[[Sequence[np.ndarray]], PairSolutions],
    generator: np.random.RandomState,
) -> tuple[Calibration, Stop]:
    """Fit each pair's sigmoid to held-out values. Also return the limit, if any, that cut a fold short.

    `members` lists each class's rows, and `final` is the model fitted on all of them. `solve` takes each
    problem's positive rows and then its negative rows.
    """
    pairs = list(zip(*class_pairs(len(members)), strict=True))
    if _is_late(training):
        return Calibration(np.full(len(pairs), _USUAL_SLOPE), np.zeros(len(pairs))), Stop.MAX_TIME
    keys = _row_keys(training, generator)
    fold_of, counts = np.empty(len(keys), np.intp), []
    for rows in members:
        distinct, ranks = np.unique(keys[rows], return_inverse=True)
        fold_of[rows] = ranks % FOLDS if len(distinct) > 1 else -1  # A class's only row is never held out.
        counts.append(max(len(distinct), training.weights[rows].sum()))
    kept = [[rows[fold_of[rows] != fold] for rows in members] for fold in range(FOLDS)]
    folds, intercepts, _ = solve(
        [kept[fold][side] for pair in pairs for fold in range(FOLDS) for side in pair]
    )
    predict_held_out, predict_final = training.predictor(folds), training.predictor(final.solutions)
    stops = folds.statuses["stop"].reshape(-1, FOLDS).max(axis=1)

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
        values[places] = predict_final(number, rows[places]) + final.intercepts[number]
        # Platt's targets are Laplace's rule for each class, which keeps a separable pair's slope finite.
        # The chance of a wrong label that the rule gives a class is divided among the other classes.
        sizes = np.array([counts[side] for side in sides])
        smoothing = 1 / ((sizes + 2) * (len(members) - 1))
        targets = np.repeat([1 - smoothing[0], smoothing[1]], [len(members[side]) for side in sides])
        shares = training.weights[rows] / training.weights[rows].sum()
        mean, deviation = _moments(values, shares)
        boundary_share = _BOUNDARY_ROWS / sizes.sum() * (abs(mean) < deviation)
        slope, offset = _fit_sigmoid(
            (np.append(values, 0) - mean) / deviation,
            np.append(targets, 0.5),
            np.append(shares, boundary_share) / (1 + boundary_share),
        )
        if slope < _LEAST_SLOPE:
            mean, deviation = _moments(predict_final(number, rows) + final.intercepts[number], shares)
            prior = (shares * targets).sum()
            slope, offset = _LEAST_SLOPE, math.log(prior / (1 - prior))
        return slope / deviation, offset - slope * mean / deviation

    sigmoids = np.array(training.gram.team.map(fit_pair, range(len(pairs))))
    return Calibration(*sigmoids.T.copy()), Stop(stops.max(where=stops >= Stop.MAX_ITER, initial=0))


def fit_sigmoids(values: np.ndarray, codes: np.ndarray, weights: np.ndarray, classes: int) -> Calibration:
    """Fit each pair's sigmoid to pairs × rows `values`, which were held out in folds that the caller cut."""
    sizes, sigmoids = np.maximum(np.bincount(codes, weights, classes), 1), []
    smoothing = 1 / ((sizes + 2) * (classes - 1))
    for own, first, second in zip(values, *class_pairs(classes), strict=True):
        rows = np.flatnonzero(((codes == first) | (codes == second)) & (weights > 0))
        if len(np.unique(codes[rows])) < 2:
            sigmoids.append((_USUAL_SLOPE, 0.0))
            continue
        targets = np.where(codes[rows] == first, 1 - smoothing[first], smoothing[second])
        shares = weights[rows] / weights[rows].sum()
        mean, deviation = _moments(own[rows], shares)
        slope, offset = _fit_sigmoid((own[rows] - mean) / deviation, targets, shares)
        if slope < _LEAST_SLOPE:
            slope, offset = _LEAST_SLOPE, math.log((prior := shares @ targets) / (1 - prior))
        sigmoids.append((slope / deviation, offset - slope * mean / deviation))
    return Calibration(*np.array(sigmoids).T.copy())


def _is_late(training: "Training") -> bool:
    return time.monotonic() > training.settings.deadline


def _row_keys(training: "Training", generator: np.random.RandomState) -> np.ndarray:
    """Give each row a random key. Equal rows get one key, so that copies share a fold as a weight does."""
    if not isinstance(training.kernel, Kernel):
        return generator.permutation(len(training.kept))
    weights = np.bincount(training.kept, minlength=training.X.shape[0]).astype(np.float64)
    direction = column_moments(training.X, weights)[1]
    varies = direction > 0
    direction[varies] = generator.standard_normal(np.count_nonzero(varies))
    return np.concatenate(map_rows(_project, training.X, direction=direction))[training.kept]


def _project(X: Matrix, direction: np.ndarray) -> np.ndarray:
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
