"""Real-time compressive tracking as published (Zhang, Zhang and Yang, ECCV 2012).

A box's features are v = Rx, for a very sparse random R over all the rectangle sums x of the box. The
next box is the one nearby with the largest Σᵢ [ln p(vᵢ | object) - ln p(vᵢ | background)].
"""

import numpy as np

from margrave.bayes.gaussians import DiagonalGaussians
from margrave.bayes.moments import Moments, measure
from margrave.runtime.jit import jit
from margrave.runtime.simd import item
from margrave.tracking.boxes import LEAST_SIDE, Sighting, cropped

# The settings of the authors' demonstration. Distances are in pixels.
FEATURES, FEWEST_RECTANGLES, MOST_RECTANGLES = 50, 2, 4
SEARCH_RADIUS, POSITIVE_RADIUS = 20, 4
NEGATIVES, NEGATIVE_RING = 50, (8, 30)
KEEP = 0.85  # λ

_MARGIN = SEARCH_RADIUS + NEGATIVE_RING[1]
# Added to each variance, for flat regions. It is that of one pixel's rounding.
_LEAST_VARIANCE = 1 / 12


def _ring(inner: int, outer: int) -> np.ndarray:
    """Whole (x, y) at distances from `inner` up to `outer`, row by row."""
    y, x = np.mgrid[-outer : outer + 1, -outer : outer + 1].reshape(2, -1)
    distance = np.hypot(x, y)
    return np.column_stack([x, y])[(distance >= inner) & (distance < outer)]


_CANDIDATES, _POSITIVES, _NEGATIVES = (
    _ring(0, SEARCH_RADIUS),
    _ring(0, POSITIVE_RADIUS),
    _ring(*NEGATIVE_RING),
)
_CODES = np.repeat([0, 1], [len(_POSITIVES), NEGATIVES])


class ClassicMethod:
    def __init__(
        self, frame: np.ndarray, centre: np.ndarray, size: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self._size = np.maximum(size, LEAST_SIDE).round().astype(int)
        self._corner = np.floor(centre - self._size / 2 + 0.5).astype(int)
        self._to_centre = centre - self._corner
        # Candidates stay in the frame, or no further out of it than the first box.
        self._limits = np.minimum(self._corner, 0), np.maximum(self._corner, frame.shape[1::-1] - self._size)
        self.rectangles, self.weights = random_projection(self._size, rng)
        self._sums = np.zeros(self._size[::-1] + 2 * _MARGIN + 1)
        self._start(frame)

    def _start(self, frame: np.ndarray) -> None:
        """Learn the first box. A blank frame teaches nothing, so the next one is then tried."""
        self._is_started = self._look(frame)
        if self._is_started:
            self._adopt(self._sample(np.zeros(2, int)))

    def update(self, frame: np.ndarray) -> Sighting:
        if not self._is_started:
            self._start(frame)
            return Sighting(
                self._is_started, self._corner + self._to_centre, np.ones(2), float(self._is_started)
            )
        if not self._look(frame):
            return Sighting(False, self._corner + self._to_centre, np.ones(2), 0.0)
        low, high = (limit - self._corner for limit in self._limits)
        offsets = _CANDIDATES
        if max(*low, *-high) > -SEARCH_RADIUS:
            offsets = offsets[((offsets >= low) & (offsets <= high)).all(axis=1)]
        # The two classes' means are scored too, as the last rows, to set the scale of the confidence.
        features = np.empty((len(offsets) + 2, FEATURES))
        project(self._sums, self.rectangles, self.weights, offsets + _MARGIN, features)
        features[-2:] = self._moments.mean
        densities = self._gaussians.log_density(features)
        ratios = densities[:, 0] - densities[:, 1]
        best, (of_object, of_background) = ratios[:-2].max(), ratios[-2:]
        winners = offsets[ratios[:-2] == best]
        offset = winners[np.square(winners).sum(axis=1).argmin()]
        # The background's mean may lie any distance below even odds, so the scale starts there.
        confidence = best / of_object if of_object > max(of_background, 0) else 0.0
        self._corner = self._corner + offset
        self._adopt(self._moments.blended(self._sample(offset), KEEP))
        return Sighting(True, self._corner + self._to_centre, np.ones(2), float(confidence))

    def _look(self, frame: np.ndarray) -> bool:
        """Integrate the frame around the box. False if it is all one grey there."""
        low = self._corner - _MARGIN
        pixels, origin = cropped(frame, low, low + self._size + 2 * _MARGIN)
        return integrate_grey(pixels, low[0] - origin[0], low[1] - origin[1], self._sums)

    def _sample(self, offset: np.ndarray) -> Moments:
        negatives = _NEGATIVES[self._rng.choice(len(_NEGATIVES), NEGATIVES, replace=False)]
        corners = np.concatenate([_POSITIVES, negatives]) + (offset + _MARGIN)
        features = np.empty((len(corners), FEATURES))
        project(self._sums, self.rectangles, self.weights, corners, features)
        return measure(features, _CODES, 2)

    def _adopt(self, moments: Moments) -> None:
        self._moments = moments
        self._gaussians = DiagonalGaussians(moments.mean, moments.variance() + _LEAST_VARIANCE)


def random_projection(size: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's rectangles, as (left, top, right, bottom), and their weights: ±1/√count, or 0."""
    low = rng.integers(0, size - 2, (FEATURES, MOST_RECTANGLES, 2))
    high = rng.integers(low + 1, size)
    counts = rng.integers(FEWEST_RECTANGLES, MOST_RECTANGLES + 1, (FEATURES, 1))
    signs = rng.choice([-1.0, 1.0], (FEATURES, MOST_RECTANGLES))
    return np.concatenate([low, high], axis=2), signs * (np.arange(MOST_RECTANGLES) < counts) / np.sqrt(
        counts
    )


@jit
def integrate_grey(pixels: np.ndarray, x: int, y: int, sums: np.ndarray) -> bool:
    """Integrate the image from (x, y) on, repeating its edges. False if it is all one grey."""
    height, width, depth = pixels.shape
    step, darkest, lightest = int(depth > 1), 255, 0
    for i in range(sums.shape[0] - 1):
        row, running = min(max(y + i, 0), height - 1) * width, 0
        for j in range(sums.shape[1] - 1):
            at = (row + min(max(x + j, 0), width - 1)) * depth
            # Rec. 601 luma, in 256ths.
            grey = (
                29 * item(pixels, at) + 150 * item(pixels, at + step) + 77 * item(pixels, at + 2 * step)
            ) >> 8
            darkest, lightest, running = min(darkest, grey), max(lightest, grey), running + grey
            sums[i + 1, j + 1] = sums[i, j + 1] + running
    return lightest > darkest


@jit
def project(
    sums: np.ndarray, rectangles: np.ndarray, weights: np.ndarray, corners: np.ndarray, out: np.ndarray
) -> None:
    """Write the features of the box at each of `corners`. Boxes side by side are computed together."""
    stride, first = sums.shape[1], 0
    values = np.empty((1, len(corners)))
    while first < len(corners):
        x, y, run = corners[first, 0], corners[first, 1], 1
        while (
            first + run < len(corners) and corners[first + run, 0] == x + run and corners[first + run, 1] == y
        ):
            run += 1
        for f in range(len(weights)):
            for j in range(run):
                values[0, j] = 0
            for r in range(weights.shape[1]):
                weight, left, right = weights[f, r], x + rectangles[f, r, 0], x + rectangles[f, r, 2]
                top, bottom = (y + rectangles[f, r, 1]) * stride, (y + rectangles[f, r, 3]) * stride
                for j in range(run if weight else 0):
                    upper = item(sums, top + right + j) - item(sums, top + left + j)
                    values[0, j] += weight * (
                        item(sums, bottom + right + j) - item(sums, bottom + left + j) - upper
                    )
            for j in range(run):
                out[np.uintp(first + j), f] = values[0, j]
        first += run
