"""A memory of the scene, which tells the object from look-alikes that were there all along.

A patch that looks as it did while the object was somewhere else is not the object, however well it
matches. Pixels are compared in place, so this helps only while the camera is still.
"""

import math

import numpy as np

from margrave.tracking.scores import overlap

# A larger frame is thinned to about this many pixels, so that its size costs nothing.
_MOST_PIXELS = 100_000
# A patch is thinned to about the first count. Fewer than the second could agree by chance.
_MOST_SAMPLES, _LEAST_SAMPLES = 400, 16
# Unchanged patches correlate above this, in spite of noise and changes of exposure.
_UNCHANGED = 0.9


class Scenery:
    def __init__(self, frame: np.ndarray, centre: np.ndarray, size: np.ndarray) -> None:
        """Remember a frame in which the object is known to be in this box."""
        self._step = math.ceil(math.sqrt(frame.shape[0] * frame.shape[1] / _MOST_PIXELS))
        self._pixels = self._thinned(frame).copy()
        self._box = np.concatenate([centre - size / 2, size])

    def holds(self, frame: np.ndarray, centre: np.ndarray, size: np.ndarray) -> bool:
        """Whether this box of a later frame is clear of where the object was, and has not changed."""
        box = np.concatenate([centre - size / 2, size])
        if overlap(box, self._box) > 0:
            return False
        (left, top), (right, bottom) = np.ceil(np.maximum([box[:2], box[:2] + size], 0) / self._step).astype(
            int
        )
        step = 1 + int(math.sqrt((right - left) * (bottom - top) / _MOST_SAMPLES))
        patch = np.s_[top:bottom:step, left:right:step]
        then, now = (pixels[patch].ravel().astype(float) for pixels in (self._pixels, self._thinned(frame)))
        if len(now) < _LEAST_SAMPLES:
            return False
        then, now = then - then.mean(), now - now.mean()
        return bool(then @ now > _UNCHANGED * math.sqrt((then @ then) * (now @ now)))

    def _thinned(self, frame: np.ndarray) -> np.ndarray:
        """A view of the green channel, or of the grey one."""
        return frame[:: self._step, :: self._step, int(frame.shape[2] > 1)]
