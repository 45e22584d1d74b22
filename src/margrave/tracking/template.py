"""The object's mean appearance on a fine grid, which sets the box's size and confirms a match.

The discriminant cannot do either: a linear score goes on rising past the object's mean, so it is
easily raised by a larger contrast. A normalised correlation peaks only at the object itself.
"""

import numpy as np

from margrave.runtime.jit import jit
from margrave.runtime.simd import fma, load16, store, total
from margrave.tracking.channels import CHANNELS
from margrave.tracking.rectangles import channel_means, lattice
from margrave.tracking.window import Window

# A tile's rectangle is this much larger than the tile, so that features change smoothly as a box moves.
_OVERLAP = 1.3
# A squared length below this is the rounding error of a flat patch.
_FLAT = 1e-4


class Template:
    def __init__(self, half: np.ndarray, pitch: float, taper: float, anchor: float) -> None:
        """Tiles of about `pitch` cells cover ±`half`, and weigh exp(-taper·r²), with r = 1 at the edge.

        The first appearance keeps a share `anchor` for good, which stops the size from drifting.
        """
        counts = np.maximum(np.round(2 * half / pitch), 2)
        centres = lattice(*((2 * np.arange(count) + 1) / count - 1 for count in counts))
        reach = half / counts * _OVERLAP
        self._rectangles = np.hstack([centres * half - reach, centres * half + reach]).astype(np.float32)
        self._weights = np.exp(-taper * np.square(centres).sum(axis=1)).astype(np.float32)
        self._anchor = anchor
        self._first: np.ndarray | None = None

    def score(self, window: Window, boxes: np.ndarray) -> np.ndarray:
        """Each box's correlation with the template, from -1 to 1."""
        return self._describe(window, boxes) @ self._pattern

    def learn(self, window: Window, box: np.ndarray, rate: float) -> None:
        seen = self._describe(window, box[None])[0]
        if self._first is None:
            self._first, self._recent = self._anchor * seen, seen
        self._recent += rate * (seen - self._recent)
        pattern = self._first + (1 - self._anchor) * self._recent
        self._pattern = pattern / max(float(pattern @ pattern), _FLAT) ** 0.5

    def _describe(self, window: Window, boxes: np.ndarray) -> np.ndarray:
        features = channel_means(window.sums, self._rectangles, boxes)
        _standardise(features, self._weights)
        return features


@jit
def _standardise(features: np.ndarray, weights: np.ndarray) -> None:
    """In each row, centre every channel, weigh the tiles, and scale the whole to unit length."""
    boxes, width = features.shape
    for start in range(0, boxes * width, width):
        mean = load16(features, start)
        for at in range(start + CHANNELS, start + width, CHANNELS):
            mean = mean + load16(features, at)
        mean = mean / np.float32(len(weights))
        squares = mean * np.float32(0)
        for tile in range(len(weights)):
            value = (load16(features, start + tile * CHANNELS) - mean) * weights[tile]
            store(features, start + tile * CHANNELS, value)
            squares = fma(value, value, squares)
        scale = 1 / np.sqrt(total(squares)) if total(squares) > _FLAT else 0.0
        for at in range(start, start + width, CHANNELS):
            store(features, at, load16(features, at) * scale)
