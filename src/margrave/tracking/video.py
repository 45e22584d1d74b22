"""Frames from a video file, a folder of images or a camera, and annotated frames to a video file."""

import itertools
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.runtime.extras import require
from margrave.runtime.files import replacing
from margrave.runtime.ordering import in_natural_order
from margrave.tracking.levels import Levels

if TYPE_CHECKING:
    from cv2 import VideoCapture

__all__ = ["annotated", "open_video", "video_writer"]

IMAGES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
CODECS = {".avi": "MJPG", ".mkv": "mp4v", ".mov": "mp4v", ".mp4": "mp4v"}  # Every OpenCV wheel has these.
# Frames a second, for a source that states none, or states its clock's rate instead.
USUAL_RATE, _FASTEST_RATE = 30.0, 1000
# A container's frame count may be estimated from its duration, so a small shortfall means nothing.
_COMPLETE = 0.95
# MPEG-4 holds a rate as a fraction of 16-bit numbers, and OpenCV makes the denominator a power of ten.
_LARGEST_NUMERATOR = 65535
_GREY_16 = int.from_bytes(b"Y1\0\x10", "little")  # FFmpeg's tag for gray16le.
_NUMBER = re.compile(r"%0?\d*d")  # As in img/%04d.jpg.
_FOUND, _LOST = (80, 220, 0), (60, 60, 255)  # BGR


class Video(NamedTuple):
    """`frames` yields at least one BGR array. `length` is None if unknown, and `rate` is frames a second."""

    frames: Iterator[np.ndarray]
    length: int | None
    rate: float


def _opencv() -> ModuleType:
    return require("cv2", "vision", "Reading or writing video")


@contextmanager
def open_video(source: FilePath | int) -> Iterator[Video]:
    """Open a source of frames, for use in a `with` block. Needs OpenCV.

    Parameters
    ----------
    source : str, path or int
        A video file, a folder of images (2.jpg comes before 10.jpg), a pattern of numbered images such
        as img/%04d.jpg, or the number of a camera.

    Yields
    ------
    Video
        A named tuple. `frames` iterates over BGR arrays, `length` is their number or None if that is
        unknown, and `rate` is in frames a second. Images and 16-bit grey videos keep their depth.

    Examples
    --------
    >>> from pathlib import Path
    >>> import numpy as np
    >>> from margrave.tracking.video import open_video, video_writer
    >>> with video_writer(Path("clip.avi"), 25, (48, 64, 3)) as write:
    ...     write(np.zeros((48, 64, 3), np.uint8))
    >>> with open_video("clip.avi") as video:
    ...     print(video.rate, [frame.shape for frame in video.frames])
    25.0 [(48, 64, 3)]
    """
    cv2 = _opencv()
    if isinstance(source, int):
        capture = cv2.VideoCapture(source)
        trouble = f"Cannot read camera {source}. Check that it is connected and not in use."
    elif paths := image_paths(Path(source)):
        yield Video(map(_read_image, paths), len(paths), USUAL_RATE)
        return
    else:
        if not Path(source).is_fifo():
            Path(source).open("rb").close()  # OpenCV would not say that it is missing or forbidden.
        capture = cv2.VideoCapture(str(Path(source).absolute()))
        trouble = f"Cannot read {source} as a video. Check that it plays, or convert it to MP4."
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # OpenCV 4.11 alone leaves a phone's clip sideways.
        if capture.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == _GREY_16:
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # Converting would keep only the top byte.
        is_read, first = capture.read()
        # FFmpeg plays any .txt file, as pictures of its text.
        if not is_read or capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi"):
            raise InputError(trouble)
        count, rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        count = int(count) if count >= 1 else None
        frames = map(_as_bgr, itertools.chain([first], _later_frames(capture, count, rate, source)))
        yield Video(frames, count, rate if 0 < rate <= _FASTEST_RATE else USUAL_RATE)
    finally:
        capture.release()


def _later_frames(
    capture: "VideoCapture", expected: int | None, rate: float, source: FilePath | int
) -> Iterator[np.ndarray]:
    count, seconds, last_step = 1, 0.0, 0.0
    while (result := capture.read())[0]:
        now = capture.get(_opencv().CAP_PROP_POS_MSEC) / 1000
        count, seconds, last_step = count + 1, now, now - seconds
        yield result[1]
    # Where the rate varies, a whole video has fewer frames than its duration suggests, but lasts as long.
    if expected and max(count, (seconds + last_step) * rate) + 1 < _COMPLETE * expected:
        warnings.warn(
            f"{source} ended after {count} of its {expected} frames. It may be damaged.", stacklevel=2
        )


def image_paths(source: Path) -> list[Path]:
    """The images of a folder or a pattern, with 2.jpg before 10.jpg, or none if `source` is neither."""
    if source.is_dir():
        # Hidden files, such as macOS's ._1.jpg, are left out.
        paths = [path for path in source.iterdir() if path.suffix.lower() in IMAGES and path.name[0] != "."]
        trouble = f"{source} holds no images. Give a video, or the folder that has the frames in it."
    elif (number := _NUMBER.search(source.name)) and not source.exists():
        before, after = source.name[: number.start()], source.name[number.end() :]
        paths = [
            path
            for path in source.parent.iterdir()
            if (digits := path.name.removeprefix(before).removesuffix(after)).isdecimal()
            and path.name == before + number[0] % int(digits) + after
        ]
        trouble = f"No file matches {source}. Check the count of digits, or give the folder."
    else:
        return []
    if not paths:
        raise InputError(trouble)
    return in_natural_order(paths)


def _read_image(path: Path) -> np.ndarray:
    cv2, data = _opencv(), np.fromfile(path, np.uint8)  # On Windows, imread takes only ASCII names.
    image = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH) if len(data) else None
    if image is None:
        raise InputError(f"Cannot read {path} as an image. Replace it, or move it out of the folder.")
    return _as_bgr(image)


def _as_bgr(picture: np.ndarray) -> np.ndarray:
    return picture if picture.ndim == 3 else np.dstack([picture] * 3)


@contextmanager
def video_writer(path: Path, rate: float, shape: tuple[int, ...]) -> Iterator[Callable[[np.ndarray], None]]:
    """Write a video in a `with` block. The file appears when the block ends without an error. Needs OpenCV.

    Parameters
    ----------
    path : pathlib.Path
        The file to write. Its name ends in .mp4, .avi, .mkv or .mov.
    rate : float
        Frames a second. It is rounded to the four or five digits that the file can hold.
    shape : tuple of int
        The shape of every frame, (height, width, 3).

    Yields
    ------
    callable
        A function that appends one BGR frame. Unless that is uint8, its range is stretched to 256 levels.

    Examples
    --------
    >>> from pathlib import Path
    >>> import numpy as np
    >>> from margrave.tracking.video import video_writer
    >>> with video_writer(Path("fade.mp4"), 30, (48, 64, 3)) as write:
    ...     for grey in range(0, 250, 50):
    ...         write(np.full((48, 64, 3), grey, np.uint8))
    >>> Path("fade.mp4").exists()
    True
    """
    cv2 = _opencv()
    if path.suffix.lower() not in CODECS:
        raise InputError(f"Cannot write a video as {path.name}. End its name in .mp4, .avi, .mkv or .mov.")
    codec = cv2.VideoWriter.fourcc(*CODECS[path.suffix.lower()])
    rate = round(rate, sum(rate * 10**places <= _LARGEST_NUMERATOR for places in (1, 2, 3)))
    levels = Levels()
    with replacing(path) as draft:
        writer, count = cv2.VideoWriter(str(draft), codec, rate, shape[1::-1]), 0

        def write(frame: np.ndarray) -> None:
            nonlocal count
            writer.write(levels.as_bytes(frame))
            count += 1

        try:
            if not writer.isOpened():
                raise InputError(f"OpenCV cannot encode {path}. Check the disk's room, or try .avi.")
            yield write
        finally:
            writer.release()
        if draft.is_file() and _stored_frames(draft) < count:  # OpenCV reports no failure to write.
            raise OSError(f"Cannot write all of {path}. Make room on the disk, and run the command again.")


def _stored_frames(path: Path) -> int:
    """Count a video's frames without decoding them."""
    cv2 = _opencv()
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_FORMAT, -1)
    try:
        return sum(iter(capture.grab, False))
    finally:
        capture.release()


def annotated(
    frame: np.ndarray, box: tuple[int, int, int, int], found: bool, confidence: float, name: str = ""
) -> np.ndarray:
    """Draw a tracker's box on a copy of a frame. Needs OpenCV.

    Parameters
    ----------
    frame : ndarray of shape (height, width, 3)
        A BGR picture. Unless it is uint8, its range is stretched to 256 levels.
    box : tuple of 4 int
        The (x, y, width, height) to draw.
    found : bool
        If true, the box is green and shows `confidence`. If false, it is red and says "lost".
    confidence : float
        The number to show above the box.
    name : str, optional
        A label to show before it, which tells several objects apart.

    Returns
    -------
    ndarray
        The copy, as uint8.

    Examples
    --------
    >>> import numpy as np
    >>> from margrave.tracking.video import annotated
    >>> picture = annotated(np.zeros((90, 120, 3), np.uint8), (30, 30, 40, 40), True, 0.9)
    >>> picture[50, 30].tolist()
    [80, 220, 0]
    """
    cv2, picture = _opencv(), Levels().as_bytes(frame).copy()
    weight, colour = 1 + len(frame) // 540, _FOUND if found else _LOST
    cv2.rectangle(picture, box, colour, weight + 1)
    label = (f"{name}: " if name else "") + (f"{confidence:.2f}" if found else "lost")
    x, y = max(box[0] - weight, 0), max(box[1], 15 * weight)
    cv2.rectangle(picture, (x, y - 15 * weight, 9 * len(label) * weight, 15 * weight), colour, cv2.FILLED)
    corner = x + 2 * weight, y - 3 * weight
    cv2.putText(picture, label, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.42 * weight, 0, weight, cv2.LINE_AA)
    return picture
