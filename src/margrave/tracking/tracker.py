"""The public tracker: OpenCV's interface over one of two methods."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol, Self

import numpy as np

from margrave.inputs.parameters import require_number
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError
from margrave.tracking.boxes import Sighting, read_box, read_frame, visible_part
from margrave.tracking.classic import ClassicMethod
from margrave.tracking.levels import Levels
from margrave.tracking.robust import RobustMethod


class Method(Protocol):
    def update(self, frame: np.ndarray) -> Sighting: ...


class CompressiveTracker:
    """Follows one object through a video with a Bayes classifier that learns as it goes.

    The calls are those of OpenCV's trackers. Use one tracker for each object.

    Parameters
    ----------
    seed : int, default=0
        Decides the random features. The same seed gives the same track on one machine.

    Attributes
    ----------
    box : tuple of float
        The last box in which the object was found, as (x, y, width, height), to a fraction of a pixel.
    confidence : float
        How well the last frame's best match agrees with the object, from 0 to 1. A match as good as this
        object's usually are scores 1. It is not a probability.

    Examples
    --------
    >>> from margrave.tracking import CompressiveTracker, overlap
    >>> from margrave.tracking.demo import demo_clip
    >>> frames, truth = demo_clip()
    >>> tracker = CompressiveTracker()
    >>> tracker.init(frames[0], truth[0])
    >>> found, box = tracker.update(frames[1])
    >>> found, bool(overlap(box, truth[1]) > 0.8)
    (True, True)
    """

    _levels: Levels | None = None  # Only frames that are not uint8 need them.
    _frame_type: np.dtype = np.dtype(np.uint8)  # A tracker pickled by 0.2.0 has neither of these two.

    def __init__(self, seed: int = 0) -> None:
        require_number("seed", seed, least=0, whole=True)
        self.seed = int(seed)
        self.box: tuple[float, ...] = ()
        self.confidence = 0.0
        self._start: Callable[..., Method] = RobustMethod
        self._method: Method | None = None

    @classmethod
    def create(cls, seed: int = 0) -> Self:
        """Make a default tracker, as `create` does for OpenCV's.

        Parameters
        ----------
        seed : int, default=0
            Decides the random features.

        Returns
        -------
        CompressiveTracker
            A tracker that awaits `init`.
        """
        return cls(seed)

    @classmethod
    def classic(cls, seed: int = 0) -> Self:
        """Make a tracker that uses the method as published in 2012.

        It applies naive Bayes to grey frames, keeps the box's size, and cannot tell that the object has gone.

        Parameters
        ----------
        seed : int, default=0
            Decides the random features.

        Returns
        -------
        CompressiveTracker
            A tracker that awaits `init`.
        """
        tracker = cls(seed)
        tracker._start = ClassicMethod
        return tracker

    def init(
        self,
        frame: ArrayLike | None = None,
        box: ArrayLike | None = None,
        *,
        image: ArrayLike | None = None,
        boundingBox: ArrayLike | None = None,
    ) -> None:
        """Start afresh on an object. A refused frame or box leaves the tracker as it was.

        Parameters
        ----------
        frame : ndarray or cv2.UMat
            A grey, BGR or BGRA picture. Unless it is uint8, the range of values around the object is
            stretched to 256 levels. If it is blank, the object is taken from the same box of the first
            later frame that is not.
        box : sequence of 4 numbers
            The object's (x, y, width, height), in pixels from the top left. It may overhang the frame.
        image, boundingBox : optional
            OpenCV's names for `frame` and `box`.
        """
        pixels, given = read_frame(_either(frame, image)), read_box(_either(box, boundingBox))
        centre, size = visible_part(given, pixels)
        levels = None if pixels.dtype == np.uint8 else Levels()
        picture = levels.as_bytes(pixels, given.tolist()) if levels else pixels
        self._method = self._start(picture, centre, size, np.random.default_rng(self.seed))
        self._frame_shape, self._frame_type, self._levels = pixels.shape[:2], pixels.dtype, levels
        # The method follows only the part of the box inside the first frame. The whole box moves with it.
        self._to_corner, self._size = given[:2] - centre, given[2:]
        self.box, self.confidence = tuple(given.tolist()), 1.0

    def update(
        self, frame: ArrayLike | None = None, *, image: ArrayLike | None = None
    ) -> tuple[bool, tuple[int, int, int, int]]:
        """Find the object in the next frame, and learn how it looks there.

        Parameters
        ----------
        frame : ndarray or cv2.UMat
            A grey, BGR or BGRA picture, of the same size and type as the first.
        image : optional
            OpenCV's name for `frame`.

        Returns
        -------
        found : bool
            Whether the object was found.
        box : tuple of 4 int
            Its (x, y, width, height). While the object is not found, this is its last box.
        """
        if self._method is None:
            raise RuntimeError("The tracker has no object to follow. Call init(frame, box) before update.")
        pixels = read_frame(_either(frame, image))
        if pixels.shape[:2] != self._frame_shape:
            (height, width), (first_height, first_width) = pixels.shape[:2], self._frame_shape
            raise InputError(
                f"The frame's size changed from {first_width}x{first_height} to {width}x{height}. "
                "Resize the frames to one size, or start again from this one."
            )
        if pixels.dtype != self._frame_type:
            raise InputError(
                f"This frame holds {pixels.dtype}, unlike the first. "
                "Give all the frames one type, or start again from this one."
            )
        if self._levels:
            pixels = self._levels.as_bytes(pixels, self.box)
        found, centre, growth, confidence = self._method.update(pixels)
        self.confidence = min(max(confidence, 0.0), 1.0)
        if found:
            self.box = (*(centre + self._to_corner * growth).tolist(), *(self._size * growth).tolist())
        return found, whole_pixels(self.box)


def _either(ours: ArrayLike | None, opencvs: ArrayLike | None) -> ArrayLike | None:
    """An argument that has two names."""
    if ours is not None and opencvs is not None:
        raise TypeError("`image` is another name for `frame`, and `boundingBox` for `box`. Give each once.")
    return opencvs if ours is None else ours


def whole_pixels(box: Sequence[float]) -> tuple[int, int, int, int]:
    """Round a box's size, and then its corner so that the centre moves least."""
    x, y, width, height = box
    across, down = max(round(width), 1), max(round(height), 1)
    return math.floor(x + (width - across + 1) / 2), math.floor(y + (height - down + 1) / 2), across, down
