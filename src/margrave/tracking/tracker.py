"""The public tracker: OpenCV's interface over one of two methods."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import numpy as np

from margrave.inputs.parameters import require_number
from margrave.tracking.boxes import Sighting, read_box, read_frame, visible_part
from margrave.tracking.classic import ClassicMethod
from margrave.tracking.robust import RobustMethod


class Method(Protocol):
    def update(self, frame: np.ndarray) -> Sighting: ...


class CompressiveTracker:
    """Follows one object through a video with a Bayes classifier that learns as it goes.

        tracker = CompressiveTracker()
        tracker.init(frame, (x, y, width, height))
        found, (x, y, width, height) = tracker.update(next_frame)

    Frames are uint8 arrays, grey or BGR. The same `seed` gives the same track.

    Attributes:
        box: The last box in which the object was found, to a fraction of a pixel.
        confidence: From 0 to 1, how well the last frame's best match agrees with the object.
    """

    def __init__(self, seed: int = 0) -> None:
        require_number("seed", seed, least=0, whole=True)
        self.seed = int(seed)
        self.box: tuple[float, ...] = ()
        self.confidence = 0.0
        self._start: Callable[..., Method] = RobustMethod
        self._method: Method | None = None

    @classmethod
    def classic(cls, seed: int = 0) -> Self:
        """The method as published: grey, naive Bayes, and a box of fixed size."""
        tracker = cls(seed)
        tracker._start = ClassicMethod
        return tracker

    def init(self, frame: Any, box: Sequence[float] | np.ndarray) -> None:
        """Start afresh on the object in `box`, (x, y, width, height) in pixels from the top left."""
        pixels, given = read_frame(frame), read_box(box)
        centre, size = visible_part(given, pixels)
        self._method = self._start(pixels, centre, size, np.random.default_rng(self.seed))
        self._frame_shape = pixels.shape[:2]
        # A method follows the part that it could see, and the whole box moves with that.
        self._to_corner, self._size = given[:2] - centre, given[2:]
        self.box, self.confidence = tuple(given.tolist()), 1.0

    def update(self, frame: Any) -> tuple[bool, tuple[int, int, int, int]]:
        """Return whether the object is in the next frame, and its box: if not found, the last one."""
        if self._method is None:
            raise RuntimeError("The tracker has no object to follow. Call init(frame, box) before update.")
        pixels = read_frame(frame)
        if pixels.shape[:2] != self._frame_shape:
            (height, width), (first_height, first_width) = pixels.shape[:2], self._frame_shape
            raise ValueError(
                f"The frame's size changed from {first_width}x{first_height} to {width}x{height}. "
                "Resize the frames to one size, or start again from this one."
            )
        found, centre, growth, confidence = self._method.update(pixels)
        self.confidence = min(max(confidence, 0.0), 1.0)
        if found:
            self.box = (*(centre + self._to_corner * growth).tolist(), *(self._size * growth).tolist())
        return found, whole_pixels(self.box)


def whole_pixels(box: Sequence[float]) -> tuple[int, int, int, int]:
    """Round a box's size, and then its corner so that the centre moves least."""
    x, y, width, height = box
    across, down = max(round(width), 1), max(round(height), 1)
    return math.floor(x + (width - across + 1) / 2), math.floor(y + (height - down + 1) / 2), across, down
