"""A Bayes classifier of single cells by their colour. It ignores layout, so deformation does not upset it.

P(object | colour) = (p(colour | object) + ε·q) / (p(colour | object) + p(colour | surroundings) + ε),
from two histograms that forget. A colour that was never seen gets q.
"""

import numpy as np

from margrave.runtime.jit import jit
from margrave.tracking.channels import COLOUR_BINS
from margrave.tracking.rectangles import plain_means
from margrave.tracking.window import Window

_UNSEEN, _UNSEEN_MASS = 0.3, 1e-4  # q and ε. New colours are more often the background's.
# Smaller shares are dropped before they become subnormal, which is slow.
_NEGLIGIBLE = 1e-20
# A box's score compares its core, which holds little background, with a larger rectangle around it.
# These are their sizes, as multiples of the box's.
_CORE, _RIM = 0.85, 1.4


class ColourModel:
    def __init__(self, half: np.ndarray, surround: float, rim_weight: float) -> None:
        """`half` is half the object's size, and `surround` the width of its surroundings, in cells."""
        self._half, self._surround = half, surround
        self._rectangles = np.outer([_CORE, _RIM], [*-half, *half]).astype(np.float32)
        self._signs = np.array([1, -rim_weight], np.float32)
        self._histograms = np.zeros((2, COLOUR_BINS), np.float32)
        self.posterior = np.full(COLOUR_BINS, _UNSEEN, np.float32)

    def score(self, window: Window, boxes: np.ndarray) -> np.ndarray:
        """How much more each box has the object's colours than what lies around it."""
        return plain_means(window.posterior_sums, self._rectangles, boxes) @ self._signs

    def learn(self, window: Window, box: np.ndarray, rate: float) -> None:
        x, y, stretch_x, stretch_y = box.tolist()
        half_x, half_y = self._half[0] * stretch_x, self._half[1] * stretch_y
        _learn(window.bins, (x, y, half_x, half_y), self._surround, rate, self._histograms, self.posterior)


@jit
def _learn(
    bins: np.ndarray,
    box: tuple[float, float, float, float],
    surround: float,
    rate: float,
    histograms: np.ndarray,
    posterior: np.ndarray,
) -> None:
    x, y, half_x, half_y = box
    rows, columns = bins.shape
    weights = np.empty((rows, columns), np.float32)
    keep = np.float32(1 - rate)
    for side in range(2):
        margin, mass = side * surround, 0.0
        down = range(max(int(y - half_y - margin), 0), min(int(y + half_y + margin) + 1, rows))
        across = range(max(int(x - half_x - margin), 0), min(int(x + half_x + margin) + 1, columns))
        for i in down:
            for j in across:
                u, v = (j + 0.5 - x) / half_x, (i + 0.5 - y) / half_y
                # The object's cells count for less towards its edge (Epanechnikov's kernel).
                weights[i, j] = 1.0 * (max(abs(u), abs(v)) > 1) if side else max(0.0, 1 - u * u - v * v)
                mass += weights[i, j]
        for k in range(len(posterior)):
            share = histograms[side, k]
            histograms[side, k] = share * keep if share > np.float32(_NEGLIGIBLE) else np.float32(0)
        for i in down:
            for j in across:
                histograms[side, bins[i, j]] += weights[i, j] * (rate / max(mass, _NEGLIGIBLE))
    for k in range(len(posterior)):
        both = histograms[0, k] + histograms[1, k] + np.float32(_UNSEEN_MASS)
        posterior[k] = (histograms[0, k] + np.float32(_UNSEEN * _UNSEEN_MASS)) / both
