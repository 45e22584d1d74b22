"""Cutting a window out of a frame at any zoom, reading a bounded number of pixels."""

import numpy as np

from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.simd import fma, item, load16, store
from margrave.tracking.boxes import cropped

# A sample that covers more source pixels than this, along one axis, averages only this many of them.
_MOST_TAPS = 4
_SLOTS = 8  # Room for one sample's taps, which may be one more than `_MOST_TAPS`.
# The loops do not check bounds, so a position must be finite and far from overflowing an integer.
_FARTHEST = 1e12


def resample(frame: np.ndarray, corner: np.ndarray, zoom: np.ndarray, planes: np.ndarray) -> None:
    """Fill `planes`, float32 (3, rows, columns), from a uint8 frame of shape (height, width, 1, 3 or 4).

    Sample (i, j) is the mean of the frame over a box of `zoom` pixels, and at least one, centred on
    corner + (j + ½, i + ½)·zoom. Past the frame's edge, the edge repeats.
    """
    if not (abs(corner[0]) + abs(corner[1]) + zoom[0] + zoom[1] < _FARTHEST and min(zoom[0], zoom[1]) > 0):
        raise FloatingPointError(f"Cannot sample a window at {corner} with a zoom of {zoom}.")
    if frame.strides[2] < 0 and frame.shape[2] == 3:  # As from rgb[..., ::-1], which is slow to copy.
        resample(frame[:, :, ::-1], corner, zoom, planes)
        planes[:] = planes[::-1]
        return
    if not frame.flags.c_contiguous:  # Copy what the window covers, rather than the whole frame.
        frame, origin = cropped(frame, corner - 1, corner + zoom * planes.shape[:0:-1] + zoom + 2)
        corner = corner - origin
    frame = frame.view()
    frame.flags.writeable = False  # One compiled version then serves both kinds of array.
    _resample(frame, corner[0], corner[1], zoom[0], zoom[1], planes)


@jit_helper
def _plan(start: float, zoom: float, limit: int, sources: np.ndarray, weights: np.ndarray) -> int:
    """List the pixels that each sample along one axis reads, with their weights. Return how many."""
    width = max(zoom, 1.0)
    stride = int(np.ceil(width / _MOST_TAPS))
    taps = int(np.ceil(width / stride)) + 1
    for i in range(len(sources)):
        low = start + (i + 0.5) * zoom - width / 2
        for tap in range(taps):
            at = int(np.floor(low)) + tap * stride
            weights[i, tap] = max(0.0, min(at + stride, low + width) - max(at, low)) / width
            sources[i, tap] = min(max(at + stride // 2, 0), limit - 1)
    return taps


@jit
def _resample(
    frame: np.ndarray, x: float, y: float, zoom_x: float, zoom_y: float, planes: np.ndarray
) -> None:
    height, width, depth = frame.shape
    _, rows, columns = planes.shape
    across, across_weights = np.empty((columns, _SLOTS), np.intp), np.empty((columns, _SLOTS), np.float32)
    down, down_weights = np.empty((rows, _SLOTS), np.intp), np.empty((rows, _SLOTS), np.float32)
    across_taps = _plan(x, zoom_x, width, across, across_weights)
    down_taps = _plan(y, zoom_y, height, down, down_weights)
    left = across[0, 0]
    length = (across[columns - 1, across_taps - 1] + 1 - left) * depth
    line, pixels = np.empty((1, length + 16), np.float32), np.empty((columns, 16), np.float32)
    for i in range(rows):
        for j in range(length + 16):
            line[0, j] = 0
        for tap in range(down_taps):
            start, weight = (down[i, tap] * width + left) * depth, down_weights[i, tap]
            for j in range(length if weight > 0 else 0):
                line[0, j] += weight * np.float32(item(frame, start + j))
        for j in range(columns):  # A pixel's colours are the first lanes of a vector.
            pixel = load16(line, (across[j, 0] - left) * depth) * across_weights[j, 0]
            for tap in range(1, across_taps):
                source = (item(across, _SLOTS * j + tap) - left) * depth
                pixel = fma(load16(line, source), item(across_weights, _SLOTS * j + tap), pixel)
            store(pixels, 16 * j, pixel)
        for colour in range(3):
            lane = colour if depth > 1 else 0
            for j in range(columns):
                planes[colour, i, j] = item(pixels, 16 * j + lane)
