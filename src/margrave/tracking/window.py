"""The patch of a frame in which the default tracker searches, always resampled to the same size."""

import numpy as np

from margrave.runtime.simd import aligned_empty
from margrave.tracking.channels import CHANNELS, coefficients, integrate
from margrave.tracking.resampling import resample

# A window is blank if no gradient in it is longer than this, in grey levels.
_BLANK = 0.25
_COEFFICIENTS = coefficients()


class Window:
    """A grid of cells that reaches `middle` cells each way from its centre, with its integral images."""

    def __init__(self, middle: np.ndarray) -> None:
        self.middle = middle
        self.central_box = self.boxes(np.zeros((1, 2)))[0]
        columns, rows = 2 * middle.astype(int)
        self.planes = np.empty((3, 2 * rows + 2, 2 * columns + 2), np.float32)
        self.bins = np.empty((rows, columns), np.int32)
        self.posterior_sums = np.zeros((rows + 1, columns + 1), np.float32)
        self.sums = aligned_empty(self.posterior_sums.size * CHANNELS, np.float32).reshape(
            rows + 1, -1, CHANNELS
        )
        self.sums.fill(0)
        self.is_blank = True

    def look(self, frame: np.ndarray, centre: np.ndarray, zoom: np.ndarray, posterior: np.ndarray) -> None:
        """Move to `centre`, with cells of `zoom` pixels. `posterior` is P(object | colour) for each bin."""
        resample(frame, centre - (self.middle + 0.5) * zoom, zoom / 2, self.planes)
        strongest = integrate(
            self.planes, _COEFFICIENTS, posterior, self.bins, self.sums, self.posterior_sums
        )
        self.is_blank = strongest < _BLANK**2

    def boxes(self, offsets: np.ndarray, stretches: np.ndarray | float = 1.0) -> np.ndarray:
        """Boxes at `offsets`, (boxes, 2), from the centre, in the form that `rectangles` takes."""
        boxes = np.empty((len(offsets), 4), np.float32)
        boxes[:, :2], boxes[:, 2:] = offsets + self.middle, stretches
        return boxes
