"""Means of rectangles, read from integral images.

Rectangles are rows of (left, top, right, bottom), measured from a box's centre. Boxes are rows of
(centre x, centre y, stretch x, stretch y). Both are float32 and in cells. Bilinear interpolation of an
integral image gives the exact sum of a rectangle whose edges cut through cells.
"""

import numpy as np

from margrave.runtime.jit import jit, jit_inline
from margrave.runtime.simd import fma, item, load16, store
from margrave.runtime.vector_type import Vector
from margrave.tracking.channels import CHANNELS

# A position along one axis of an integral image: the entry before it, and the fraction past that entry.
_Place = tuple[int, float]
# A random rectangle's side over its tile's, and its greatest shift in tiles and change of log-size.
_OVERLAP, _JITTER = 1.3, 0.2


def scattered(half: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random rectangles that cover ±`half`: one about each tile of an even tiling.

    Rectangles placed independently leave gaps, which make some seeds much worse than others.
    """
    rows = min(max(round(np.sqrt(count * half[1] / half[0])), 1), count)
    per_row = np.diff(np.linspace(0, count, rows + 1).round()).astype(int)
    places = np.array([(j + 0.5, i + 0.5) for i, columns in enumerate(per_row) for j in range(columns)])
    sides = 2 * half / np.array([(columns, rows) for columns in per_row for _ in range(columns)])
    shift, growth = rng.uniform(-_JITTER, _JITTER, (2, count, 2))
    return _around((places + shift) * sides - half, sides * _OVERLAP * np.exp(growth))


def tiles(across: np.ndarray, down: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Rectangles of one size about every (x, y), row by row."""
    return _around(lattice(across, down), size)


def _around(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.hstack([centres - sizes / 2, centres + sizes / 2]).astype(np.float32)


def lattice(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Every (x, y), row by row."""
    return np.stack(np.meshgrid(across, down), axis=-1).reshape(-1, 2)


@jit_inline
def _place(position: np.float32, count: int) -> _Place:
    """Split a position, after clamping it to an axis of `count` entries. NaN counts as 0."""
    position = min(position, np.float32(count - 1)) if position > 0 else np.float32(0)
    whole = min(int(position), count - 2)
    return whole, position - np.float32(whole)  # type: ignore[return-value]


@jit_inline
def _corner(sums: np.ndarray, x: _Place, y: _Place) -> Vector:
    stride = sums.shape[1] * CHANNELS
    at = y[0] * stride + x[0] * CHANNELS
    upper, lower = load16(sums, at), load16(sums, at + stride)
    upper = fma(load16(sums, at + CHANNELS) - upper, x[1], upper)
    lower = fma(load16(sums, at + stride + CHANNELS) - lower, x[1], lower)
    return fma(lower - upper, y[1], upper)


@jit_inline
def _plain_corner(sums: np.ndarray, x: _Place, y: _Place) -> np.float32:
    stride = sums.shape[1]
    at = y[0] * stride + x[0]
    upper, lower = item(sums, at), item(sums, at + stride)
    upper += (item(sums, at + 1) - upper) * x[1]
    lower += (item(sums, at + stride + 1) - lower) * x[1]
    return upper + (lower - upper) * y[1]


@jit_inline
def _edges(
    sums: np.ndarray, rectangles: np.ndarray, r: int, boxes: np.ndarray, b: int
) -> tuple[_Place, _Place, _Place, _Place, np.float32]:
    """A rectangle's four edges within a box, and one over its area."""
    left, right = boxes[b, 2] * rectangles[r, 0], boxes[b, 2] * rectangles[r, 2]
    top, bottom = boxes[b, 3] * rectangles[r, 1], boxes[b, 3] * rectangles[r, 3]
    return (
        _place(boxes[b, 0] + left, sums.shape[1]),
        _place(boxes[b, 1] + top, sums.shape[0]),
        _place(boxes[b, 0] + right, sums.shape[1]),
        _place(boxes[b, 1] + bottom, sums.shape[0]),
        np.float32(1) / ((right - left) * (bottom - top)),
    )


@jit
def channel_means(sums: np.ndarray, rectangles: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The features of each box: every channel's mean in every rectangle, (boxes, 16·rectangles)."""
    out = np.empty((len(boxes), len(rectangles) * CHANNELS), np.float32)
    for b in range(len(boxes)):
        for r in range(len(rectangles)):
            left, top, right, bottom, share = _edges(sums, rectangles, r, boxes, b)
            upper = _corner(sums, right, top) - _corner(sums, left, top)
            lower = _corner(sums, right, bottom) - _corner(sums, left, bottom)
            store(out, (b * len(rectangles) + r) * CHANNELS, (lower - upper) * share)
    return out


@jit
def plain_means(sums: np.ndarray, rectangles: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """`channel_means` for an integral image of one channel, (boxes, rectangles)."""
    out = np.empty((len(boxes), len(rectangles)), np.float32)
    for b in range(len(boxes)):
        for r in range(len(rectangles)):
            left, top, right, bottom, share = _edges(sums, rectangles, r, boxes, b)
            upper = _plain_corner(sums, right, top) - _plain_corner(sums, left, top)
            lower = _plain_corner(sums, right, bottom) - _plain_corner(sums, left, bottom)
            out[b, r] = (lower - upper) * share
    return out
