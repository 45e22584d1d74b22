"""How the camera moves, and what in the search window moves against the ground."""

import math

import numpy as np
from scipy import fft

from margrave.runtime.jit import jit
from margrave.runtime.simd import item
from margrave.tracking.peaks import summit
from margrave.tracking.rectangles import plain_means
from margrave.tracking.window import Window

# The frame is shrunk to a picture with no more pixels than a square of the first side.
# If a side of that picture is shorter than the second, the camera is taken to be still.
_PICTURE_SIDE, _LEAST_PICTURE_SIDE = 64, 8
_PEAK_WIDTH = 0.8  # In its pixels. Finer detail is mostly aliasing.
# Below this share of a perfect peak the shift is unclear, and this share of the last one stands in for it.
_LEAST_PEAK, _FADE = 0.25, 0.8

# Aligning the ground stops after this many steps, or at a step shorter than this many cells.
_MOST_STEPS, _SHORTEST_STEP = 6, 0.05
# Added to the normal equations, so that flat ground keeps the camera's estimate of its motion.
_DAMPING = np.diag([3e4, 3e4, 30.0] * 2)
_OVERSHOOT = 1.3  # Robust weights shorten the steps, and this makes up for it.
_FIRST_ERROR, _LEAST_ERROR = 30.0, 0.5  # Mean errors of an alignment, in grey levels.
# A box's score compares its core with a larger rectangle. These are their sizes, as multiples of its own.
_CORE, _RIM = 0.85, 1.6


class Camera:
    """Measures the shift of the whole picture from frame to frame, by phase correlation."""

    def __init__(self, frame: np.ndarray) -> None:
        self._step = math.ceil(math.sqrt(frame.shape[0] * frame.shape[1]) / _PICTURE_SIDE / 2)
        sides = [side // self._step // 2 for side in frame.shape[:2]]
        self._shift = np.zeros(2)
        self._last: np.ndarray | None = None
        if min(sides) >= _LEAST_PICTURE_SIDE:
            self._shape = rows, columns = [fft.prev_fast_len(side, real=True) for side in sides]
            self._taper = np.sqrt(np.outer(np.hanning(rows), np.hanning(columns)), dtype=np.float32)
            squares = fft.fftfreq(rows)[:, None] ** 2 + fft.rfftfreq(columns) ** 2
            blur = np.exp(-2 * (np.pi * _PEAK_WIDTH) ** 2 * squares)
            self._blur = (blur / fft.irfft2(blur, self._shape)[0, 0]).astype(np.float32)
            self._last = self._phases(frame)

    def shift(self, frame: np.ndarray) -> np.ndarray:
        """The scene's (x, y) move since the last frame, in pixels."""
        if self._last is None:
            return self._shift
        last, self._last = self._last, self._phases(frame)
        scores = fft.irfft2(self._last * last.conj() * self._blur, self._shape)
        rows, columns = self._shape
        row, column = divmod(int(scores.argmax()), columns)
        if scores[row, column] < _LEAST_PEAK:
            self._shift = _FADE * self._shift
            return self._shift
        whole = column - columns * (2 * column >= columns), row - rows * (2 * row >= rows)
        self._shift = 2 * self._step * (summit(scores, row, column) + whole)
        return self._shift

    def _phases(self, frame: np.ndarray) -> np.ndarray:
        rows, columns = self._shape
        green = frame[:: self._step, :: self._step, int(frame.shape[2] > 1)]
        picture = _halved(green[: 2 * rows, : 2 * columns].astype(np.float32))
        spectrum = fft.rfft2((picture - picture.sum() / picture.size) * self._taper)
        return spectrum * (1 / (np.abs(spectrum) + 1e-3))


class Ground:
    """Compares each frame's first window with the last frame's, after aligning what surrounds the object.

    The alignment is an affine map, fitted by Lucas and Kanade's method with Cauchy weights. It is made only
    in the frames that ask for a score, which are those of a tiny object.
    """

    def __init__(self, window: Window, half: np.ndarray, centre: np.ndarray, zoom: np.ndarray) -> None:
        self._rectangles = np.outer([_CORE, _RIM], [*-half, *half]).astype(np.float32)
        rows, columns = window.bins.shape
        # The fit uses every other cell, and none near the middle, where the object is expected.
        down, across = np.mgrid[1 : rows - 1 : 2, 1 : columns - 1 : 2].reshape(2, -1)
        x, y = across - (columns - 1) / 2, down - (rows - 1) / 2
        is_ground = (np.abs(x) > 1.1 * half[0]) | (np.abs(y) > 1.1 * half[1])
        self._cells = (down * columns + across)[is_ground]
        self._places = np.array([x, y, np.ones_like(x)], np.float32)[:, is_ground]
        self._grey, self._centre, self._zoom = _grey(window), centre, zoom
        self._sums: np.ndarray | None = None

    def see(self, window: Window, centre: np.ndarray, zoom: np.ndarray, shift: np.ndarray) -> None:
        """Take in the next frame's window. The camera has moved the scene by `shift` pixels."""
        (x, y), (wider, taller) = (centre - shift - self._centre) / self._zoom, zoom / self._zoom
        self._guess = np.array([[wider, 0, x], [0, taller, y]])
        self._last, self._sums = self._grey, None
        self._grey, self._centre, self._zoom = _grey(window), centre, zoom

    def score(self, boxes: np.ndarray) -> np.ndarray:
        """How much more each box has changed than its rim: about 0 on the ground, and 0.3 if it moves."""
        if self._sums is None:
            self._sums = _integrate_change(*self._align())
        core, rim = plain_means(self._sums, self._rectangles, boxes).T
        return core - rim

    def _align(self) -> tuple[np.ndarray, float]:
        """Each cell's difference from the last frame, and the mean size of that on the ground."""
        grey, cells, columns = self._grey.ravel(), self._cells, self._grey.shape[1]
        slopes = [(grey[cells + step] - grey[cells - step]) / 2 for step in (1, columns)]
        jacobian = np.vstack([slope * self._places for slope in slopes])
        affine, error = self._guess, _FIRST_ERROR
        for _ in range(_MOST_STEPS):
            differences = _differences(self._grey, self._last, affine)
            errors = differences.take(cells)
            weighted = jacobian / (1 + np.square(errors / (2 * error)))
            error = float(np.abs(errors).sum()) / len(cells) + _LEAST_ERROR
            step = np.linalg.solve(weighted @ jacobian.T + _DAMPING, weighted @ errors).reshape(2, 3)
            if abs(step[0, 2]) + abs(step[1, 2]) < _SHORTEST_STEP:
                break
            affine = affine + _OVERSHOOT * step
        return differences, error


def _grey(window: Window) -> np.ndarray:
    """The mean green of each cell."""
    return _halved(window.planes[1, 1:-1, 1:-1])


def _halved(picture: np.ndarray) -> np.ndarray:
    pairs = picture[::2] + picture[1::2]
    return (pairs[:, ::2] + pairs[:, 1::2]) / 4


@jit
def _differences(now: np.ndarray, last: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """now(p) - last(affine·p), with p measured from the middle. It is 0 where `last` does not reach."""
    rows, columns = now.shape
    out = np.zeros((rows, columns), np.float32)
    middle_x, middle_y = (columns - 1) / 2, (rows - 1) / 2
    for i in range(rows):
        for j in range(columns):
            x = affine[0, 0] * (j - middle_x) + affine[0, 1] * (i - middle_y) + affine[0, 2] + middle_x
            y = affine[1, 0] * (j - middle_x) + affine[1, 1] * (i - middle_y) + affine[1, 2] + middle_y
            if 0 <= x < columns - 1 and 0 <= y < rows - 1:
                at, right = int(y) * columns + int(x), x - int(x)
                upper, lower = item(last, at), item(last, at + columns)
                above = upper + right * (item(last, at + 1) - upper)
                below = lower + right * (item(last, at + columns + 1) - lower)
                out[i, j] = now[i, j] - (above + (y - int(y)) * (below - above))
    return out


@jit
def _integrate_change(differences: np.ndarray, error: float) -> np.ndarray:
    """The integral image of d² / (d² + (2·error)²), where d is the differences' size, smoothed."""
    rows, columns = differences.shape
    sums = np.zeros((rows + 1, columns + 1), np.float32)
    for i in range(rows):
        running = 0.0
        for j in range(columns):
            size = abs(differences[max(i - 1, 0), j]) + abs(differences[min(i + 1, rows - 1), j])
            size += abs(differences[i, max(j - 1, 0)]) + abs(differences[i, min(j + 1, columns - 1)])
            square = ((size + 2 * abs(differences[i, j])) / 6) ** 2
            running += square / (square + 4 * error * error)
            sums[i + 1, j + 1] = sums[i, j + 1] + running
    return sums
