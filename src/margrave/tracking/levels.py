"""Stretching frames of any numeric type to the 256 levels that the trackers and video files take.

The type says nothing of the range in use: a thermal camera may fill 200 of its 65,536 counts.
"""

import math
from collections.abc import Sequence

import numpy as np

# These shares of the values may fall outside the range, so that dead and hot pixels do not decide it.
_QUANTILES = 0.002, 0.998
# The range is measured on about this many pixels.
_MOST_SAMPLES = 4000


class Levels:
    """A linear map to 0-255 that changes only when the values leave its range, as when a sensor drifts.

    The range is never narrower than it was at first, so the noise of an empty view is not amplified.
    """

    def __init__(self) -> None:
        self._low, self._span, self._first_span = 0.0, 0.0, 0.0

    def as_bytes(self, frame: np.ndarray, box: Sequence[float] | None = None) -> np.ndarray:
        """The frame as uint8, with the contrast that suits the surroundings of `box`, or the whole frame."""
        if frame.dtype == np.uint8:
            return frame
        if frame.ndim == 3:
            frame = frame[:, :, :3]  # Alpha is no brightness.
        self._cover(frame if box is None else _surroundings(frame, box))
        if not self._span:
            return np.zeros(frame.shape, np.uint8)
        with np.errstate(over="ignore"):
            levels = np.subtract(frame, self._low, dtype=np.result_type(frame, np.float32))
            levels *= 255 / self._span
        levels += 0.5
        # Unlike `clip`, these two turn NaN into black.
        return np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels).astype(np.uint8)

    def _cover(self, pixels: np.ndarray) -> None:
        """Move and widen the range by as little as makes it hold these pixels."""
        step = 1 + int(math.sqrt(pixels.shape[0] * pixels.shape[1] / _MOST_SAMPLES))
        values = pixels[::step, ::step].astype(float)
        values = values[np.isfinite(values)]
        if not values.size:
            return
        low, high = np.quantile(values, _QUANTILES).tolist()
        if high > low:
            self._first_span = self._first_span or high - low
            self._span = max(self._first_span, high - low)
            self._low = min(max(self._low, high - self._span), low)


def _surroundings(frame: np.ndarray, box: Sequence[float]) -> np.ndarray:
    """The part of the frame within the box's own size of it."""
    x, y, width, height = box
    left, top, right, bottom = (
        max(round(edge), 0) for edge in (x - width, y - height, x + 2 * width, y + 2 * height)
    )
    return frame[top:bottom, left:right]
