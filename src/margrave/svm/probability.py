"""From the pairs' values to class probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from margrave.runtime.jit import jit_sums

# Coupling needs every pair's probability off 0 and 1. LIBSVM keeps it this far.
LEAST_PROBABILITY = 1e-7
# Coupling ends when its conditions hold to this, over the number of classes.
COUPLING_TOLERANCE, LIBSVM_COUPLING_TOLERANCE = 1e-6, 0.005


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
    meets that condition for one class and normalises. Here `scale` stands in for the normalising.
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
