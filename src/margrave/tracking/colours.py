"""A Bayes classifier of single cells by their colour and roughness. Deformation does not upset it.

P(object | bin) = (p(bin | object) + ε·q) / (p(bin | object) + p(bin | surroundings) + ε),
from histograms that forget. A bin that was never seen gets q. The object's histogram is a mixture of its
recent one, which follows the light, and its mean over the whole track, which outlasts an occlusion.
"""

from typing import NamedTuple

import numpy as np

from margrave.runtime.jit import index, jit, jit_helper
from margrave.tracking.channels import BINS
from margrave.tracking.rectangles import plain_means, tiles
from margrave.tracking.window import Window

_UNSEEN, _UNSEEN_MASS = 0.3, 1e-4  # q and ε. New colours are more often the background's.
_LASTING_SHARE = 0.4
# Smaller shares are dropped before they become subnormal, which is slow.
_NEGLIGIBLE = 1e-20
# A box's score compares its core, which holds little background, with a larger rectangle around it.
# These are their sizes, as multiples of the box's. The surroundings begin outside the larger, so that
# a part of the object that sticks out of the box is not learnt as background.
_CORE, _RIM = 0.85, 1.4
_SIGNS = np.array([1, -0.8], np.float32)
# The silhouette is read at these multiples of half the box, and fades out past the box's edge.
_PLACES = np.linspace(-1.425, 1.425, 20)
_POWERS = _PLACES[:, None] ** np.arange(3)
_FADE = np.outer(*[np.minimum((1.5 - np.abs(_PLACES)) / 0.4, 1)] * 2)
_IS_INSIDE = np.outer(*[np.abs(_PLACES) < 1] * 2)
_INSIDE_LESS_OUTSIDE = np.where(_IS_INSIDE, 1 / _IS_INSIDE.sum(), -1 / (~_IS_INSIDE).sum())
_FAINT = 0.003  # Every place weighs at least this, so that an empty silhouette has moments.


class Silhouette(NamedTuple):
    """The cells in and around a box that are more likely the object's than not.

    `centre` and `log_spread` are their mean and the logarithm of their deviation along x and y, in halves
    of the box. `clarity` is by how much the box's mean P(object) exceeds that around it.
    """

    centre: np.ndarray
    log_spread: np.ndarray
    clarity: float


class ColourModel:
    def __init__(self, half: np.ndarray) -> None:
        """`half` is half the object's size, in cells."""
        self._half = half
        self._rectangles = np.outer([_CORE, _RIM], [*-half, *half]).astype(np.float32)
        self._tiles = tiles(_PLACES * half[0], _PLACES * half[1], (_PLACES[1] - _PLACES[0]) * half)
        self._histograms = np.zeros((3, BINS), np.float32)  # Recent object, surroundings, lasting object.
        self.posterior = np.full(BINS, _UNSEEN, np.float32)

    def score(self, window: Window, boxes: np.ndarray) -> np.ndarray:
        """How much more each box has the object's colours than what lies around it."""
        return plain_means(window.posterior_sums, self._rectangles, boxes) @ _SIGNS

    def silhouette(self, window: Window, box: np.ndarray) -> Silhouette:
        chances = plain_means(window.posterior_sums, self._tiles, box[None]).reshape(_FADE.shape)
        weights = (np.maximum(chances - 0.5, 0) + _FAINT) * _FADE
        mass, first, second = (np.array([weights.sum(axis=0), weights.sum(axis=1)]) @ _POWERS).T
        variance = second / mass - (first / mass) ** 2 + _FAINT
        clarity = max(float(np.vdot(chances, _INSIDE_LESS_OUTSIDE)), 0)
        return Silhouette(first / mass, np.log(variance) / 2, clarity)

    def learn(self, window: Window, box: np.ndarray, rate: float, lasting_rate: float) -> None:
        x, y, stretch_x, stretch_y = box.tolist()
        half_x, half_y = self._half[0] * stretch_x, self._half[1] * stretch_y
        _learn(window.bins, (x, y, half_x, half_y), rate, lasting_rate, self._histograms, self.posterior)


@jit
def _learn(
    bins: np.ndarray,
    box: tuple[float, float, float, float],
    rate: float,
    lasting_rate: float,
    histograms: np.ndarray,
    posterior: np.ndarray,
) -> None:
    x, y, half_x, half_y = box
    rows, columns = bins.shape
    counts = np.zeros((2, len(posterior)), np.float32)
    inside = outside = _NEGLIGIBLE
    for i in range(rows):
        v = (i + 0.5 - y) / half_y
        for j in range(columns):
            u = (j + 0.5 - x) / half_x
            if max(abs(u), abs(v)) > _RIM:
                counts[1, bins[i, j]] += 1
                outside += 1
            elif u * u + v * v < 1:  # The object's cells count for less towards its edge (Epanechnikov).
                counts[0, bins[i, j]] += 1 - u * u - v * v
                inside += 1 - u * u - v * v
    _mix(histograms, index(0), counts, index(0), 1 / inside, rate)
    _mix(histograms, index(1), counts, index(1), 1 / outside, rate)
    _mix(histograms, index(2), histograms, index(0), 1.0, lasting_rate)
    for k in range(len(posterior)):
        own = histograms[0, k] + np.float32(_LASTING_SHARE) * (histograms[2, k] - histograms[0, k])
        both = own + histograms[1, k] + np.float32(_UNSEEN_MASS)
        posterior[k] = (own + np.float32(_UNSEEN * _UNSEEN_MASS)) / both


@jit_helper
def _mix(histograms: np.ndarray, row: int, new: np.ndarray, new_row: int, scale: float, rate: float) -> None:
    """Replace the share `rate` of a histogram with a row of `new` times `scale`."""
    keep, gain = np.float32(1 - rate), np.float32(rate * scale)
    for k in range(histograms.shape[1]):
        share = histograms[row, k] * keep + new[new_row, k] * gain
        histograms[row, k] = share if share > np.float32(_NEGLIGIBLE) else np.float32(0)
