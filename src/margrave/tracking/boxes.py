"""Boxes and frames as users give them, and what a tracking method reports."""

from typing import NamedTuple

import numpy as np

from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError

# A box narrower than this many pixels is widened to it, so that there is enough to describe.
LEAST_SIDE = 12.0
# Far beyond any frame, and small enough for exact arithmetic on pixels.
_LARGEST_COORDINATE = 1e7


class Sighting(NamedTuple):
    """`centre` is in pixels, and `growth` is the size along x and y over the first size."""

    found: bool
    centre: np.ndarray
    growth: np.ndarray
    confidence: float


def read_frame(frame: ArrayLike | None) -> np.ndarray:
    """A view of the frame with shape (height, width, 1, 3 or 4). Its pixels are not read."""
    if frame is None:
        raise InputError("The frame is None, as when a video has ended or an image could not be read.")
    # An OpenCV UMat has no array interface, and importing OpenCV to recognise one would be slow.
    pixels = np.asarray(frame.get() if type(frame).__name__ == "UMat" else frame)
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.size == 0:
        raise InputError(
            f"A frame must have the shape (height, width) or (height, width, 3), not {pixels.shape}."
        )
    if pixels.dtype.kind not in "uif":
        raise InputError(f"A frame must hold integers or floats, not {pixels.dtype}. Convert it with astype.")
    return pixels


def read_box(box: ArrayLike | None) -> np.ndarray:
    """Return (x, y, width, height) as floats."""
    try:
        values = np.array(box, float).ravel()
    except (TypeError, ValueError, OverflowError):
        values = np.empty(0)
    if len(values) != 4 or not (np.abs(values) < _LARGEST_COORDINATE).all():
        raise InputError(f"A box must be four numbers of pixels, (x, y, width, height), not {box!r}.")
    if values[2:].min() < 1:
        raise InputError(f"The box {_text(values)} is empty. Its width and height must be at least 1 pixel.")
    return values


def visible_part(box: np.ndarray, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and size of the part of a box that is in the frame."""
    height, width = frame.shape[:2]
    low, high = np.maximum(box[:2], 0), np.minimum(box[:2] + box[2:], (width, height))
    if (high <= low).any():
        raise InputError(
            f"The box {_text(box)} is outside the {width}x{height} frame. "
            "Give x, y, width and height in pixels, from the top left corner."
        )
    return (low + high) / 2, high - low


def _text(box: np.ndarray) -> str:
    return "(" + ", ".join(f"{value:g}" for value in box) + ")"


def cropped(frame: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A C-ordered copy of the pixels from `low` to `high`, or of the edge nearest them, and its corner."""
    size = np.array(frame.shape[1::-1])
    low = np.minimum(np.maximum(low, 0), size - 1).astype(int)
    high = np.maximum(high, low + 1).astype(int)
    return frame[low[1] : high[1], low[0] : high[0]].copy(), low
