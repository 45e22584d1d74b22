"""From tiled joint log-likelihoods to a prediction's outputs.

A row that every class finds impossible says nothing about the class, and gets the priors.
"""

import numpy as np

from margrave.bayes.loops.tiles import LANES
from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.simd import exp2, full, item, load, maximum, store, where_greater

JOINT, LOG_POSTERIOR, POSTERIOR = range(3)

_LOG2_E = float(np.log2(np.e))


@jit_helper
def _subtract_best(scores: np.ndarray, tile: int, log_prior: np.ndarray) -> None:
    """Shift each row's scores so that the largest is 0."""
    start = tile * len(log_prior) * LANES
    best, best_prior = full(scores, -np.inf), -np.inf
    for c in range(len(log_prior)):
        best = maximum(load(scores, start + c * LANES), best)
        best_prior = max(best_prior, log_prior[c])
    for c in range(len(log_prior)):
        shifted = maximum(load(scores, start + c * LANES) - best, -np.inf)  # NaN, from overflow, is -∞.
        store(scores, start + c * LANES, where_greater(best, -np.inf, shifted, log_prior[c] - best_prior))


@jit
def write_winners(scores: np.ndarray, log_prior: np.ndarray, out: np.ndarray) -> None:
    """Write the index of each row's likeliest class, the first on a tie. `scores` is overwritten."""
    classes, commonest = len(log_prior), 0
    for c in range(classes):
        commonest = c if log_prior[c] > log_prior[commonest] else commonest
    for tile in range(len(scores)):
        start = tile * classes * LANES
        best, winner = full(scores, -np.inf), full(scores, commonest)
        for c in range(classes):
            score = load(scores, start + c * LANES)
            best, winner = maximum(score, best), where_greater(score, best, c, winner)
        store(scores, start, winner)
        for lane in range(min(LANES, len(out) - tile * LANES)):
            out[np.uintp(tile * LANES + lane)] = np.intp(item(scores, start + lane))


@jit
def write_table(scores: np.ndarray, log_prior: np.ndarray, kind: int, out: np.ndarray) -> None:
    """Write `kind` of value for each row and class. `scores` is overwritten."""
    classes = len(log_prior)
    sums = np.empty(LANES)
    for tile in range(len(scores)):
        start = tile * classes * LANES
        if kind != JOINT:
            _subtract_best(scores, tile, log_prior)
            summed = full(scores, 0)
            for c in range(classes):
                odds = exp2(load(scores, start + c * LANES), _LOG2_E)
                summed = summed + odds
                if kind == POSTERIOR:
                    store(scores, start + c * LANES, odds)
            store(sums, 0, summed)
            if kind == POSTERIOR:
                inverse = 1.0 / summed
                for c in range(classes):
                    store(scores, start + c * LANES, load(scores, start + c * LANES) * inverse)
        for lane in range(min(LANES, len(out) - tile * LANES)):
            shift = np.log(sums[lane]) if kind == LOG_POSTERIOR else 0.0
            for c in range(classes):
                out[np.uintp(tile * LANES + lane), c] = item(scores, start + c * LANES + lane) - shift
