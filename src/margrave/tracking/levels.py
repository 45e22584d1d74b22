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
# A box's surroundings reach its own size past each edge, and at least this many pixels.
_LEAST_MARGIN = 18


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
        self._cover(*_range_in_use(frame, box))
        if not self._span:
            return np.zeros(frame.shape, np.uint8)
        with np.errstate(over="ignore"):
            levels = np.subtract(frame, self._low, dtype=np.result_type(frame, np.float32))
            levels *= 255 / self._span
        levels += 0.5
        # Unlike `clip`, these two turn NaN into black.
        return np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels).astype(np.uint8)

    def _cover(self, low: float, high: float) -> None:
        """Move and widen the range by as little as makes it hold these values."""
        if high > low:
            self._first_span = self._first_span or high - low
            self._span = max(self._first_span, high - low)
            self._low = min(max(self._low, high - self._span), low)


def _range_in_use(frame: np.ndarray, box: Sequence[float] | None) -> tuple[float, float]:
    """The lowest and highest values that matter around the box. They are equal if the view is blank."""
    # Even a tiny box needs wide surroundings, or one hot pixel would be too large a share of them to ignore.
    around = _samples(frame if box is None else _crop(frame, box, *np.maximum(box[2:], _LEAST_MARGIN)))
    inside = around if box is None else _samples(_crop(frame, box, 0, 0))
    low, high = np.quantile(around, _QUANTILES).tolist() if around.size else (0.0, 0.0)
    if not inside.size:
        return low, high
    # An object of a few pixels must not pass for hot pixels. On a flat background, it is all there is to see.
    own = [inside.min(), inside.max()] if low == high else [np.median(inside)]
    return float(min(low, *own)), float(max(high, *own))


def _samples(pixels: np.ndarray) -> np.ndarray:
    """The finite values of an even sample of the pixels."""
    step = 1 + int(math.sqrt(pixels.shape[0] * pixels.shape[1] / _MOST_SAMPLES))
    values = pixels[::step, ::step].astype(float)
    return values[np.isfinite(values)]


def _crop(frame: np.ndarray, box: Sequence[float], across: float, down: float) -> np.ndarray:
    """The part of the frame in the box, or within these margins of it."""
    x, y, width, height = box
    left, top, right, bottom = (
        max(round(edge), 0) for edge in (x - across, y - down, x + width + across, y + height + down)
    )
    return frame[top:bottom, left:right]
