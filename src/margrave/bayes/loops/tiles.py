"""Scoring `LANES` rows at a time, one in each lane of a vector.

Any number of classes or columns then fills the vectors. Scores are kept the same way, with shape
(tiles, classes, LANES): row r is lane r % LANES of tile r // LANES. Spare lanes hold no meaning.
"""

import numpy as np

from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.simd import (
    SQUARE,
    copy_transposed,
    fma,
    full,
    item,
    lane_count,
    load,
    prefetch,
    store,
    total,
)

LANES = lane_count(np.float64)
# `multiply` sums this many vectors at once, which is as many as the registers hold.
HEIGHT = 6
_LINE = 8  # float64 values in a cache line
# Rows with this many columns take so long to read that prefetching one square ahead is enough.
_LONG_RUN = 128


@jit
def new_scores(rows: int, start: np.ndarray) -> np.ndarray:
    """Return tiled scores in which every row holds `start`, a number for each class."""
    scores = np.empty(((rows + LANES - 1) // LANES, len(start), LANES))
    for tile in range(len(scores)):
        for c in range(len(start)):
            store(scores, (tile * len(start) + c) * LANES, full(scores, start[c]))
    return scores


def untiled(scores: np.ndarray, rows: int) -> np.ndarray:
    """Return tiled scores with shape (rows, classes)."""
    return scores.transpose(0, 2, 1).reshape(-1, scores.shape[1])[:rows]


def add_rows(scores: np.ndarray, amounts: np.ndarray) -> None:
    """Add `amounts`, of shape (rows, classes), to tiled scores."""
    rows = np.arange(len(amounts))
    scores[rows // LANES, :, rows % LANES] += amounts


@jit
def scratch(size: int) -> np.ndarray:
    """Return zeros that start on a cache line."""
    spare = np.zeros(size + _LINE)
    start = (_LINE - np.intp(spare.ctypes.data) // 8 % _LINE) % _LINE
    return spare[start : start + size]


@jit_helper
def read_tile(X: np.ndarray, start: int, first: int, count: int, tile: np.ndarray) -> None:
    """Copy `count` columns from `first` on, of the rows from `start` on, a column to a vector.

    Lanes past the last row get zeros. The tile needs room for `SQUARE` more columns.
    """
    rows, width = X.shape
    ahead = width * (LANES if count < _LONG_RUN else SQUARE)
    if start + LANES > rows:
        for j in range(count):
            store(tile, j * LANES, full(tile, 0))
    for base in range(0, min(LANES, rows - start), SQUARE):
        at = (start + base) * width + first
        # The last square may read on into the next row, but not past the end of X.
        if start + base + SQUARE <= rows and at + (SQUARE - 1) * width + count + -count % SQUARE <= X.size:
            for j in range(0, count, SQUARE):
                for lane in range(SQUARE):
                    prefetch(X, at + ahead + lane * width + j)
                copy_transposed(X, None, width, at + j, tile, j * LANES + base, LANES)
        else:
            for lane in range(min(SQUARE, rows - start - base)):
                for j in range(count):
                    tile[np.uintp(j * LANES + base + lane)] = item(X, at + lane * width + j)


@jit_helper
def is_finite(tile: np.ndarray, count: int) -> bool:
    residue = full(tile, 0)
    for j in range(count):
        residue = fma(load(tile, j * LANES), 0.0, residue)
    return total(residue) == 0


@jit_helper
def add_by_row(sums: np.ndarray, scores: np.ndarray, t: int) -> None:
    """Add `sums`, from `new_row_sums`, to tile `t` of the scores."""
    classes, stride = scores.shape[1], sums.shape[1]
    spare = LANES * stride
    for first in range(0, classes, SQUARE):
        for base in range(0, LANES, SQUARE):
            copy_transposed(sums, None, stride, base * stride + first, sums, spare + base, LANES)
        for c in range(min(SQUARE, classes - first)):
            at = (t * classes + first + c) * LANES
            store(scores, at, load(scores, at) + load(sums, spare + c * LANES))


@jit
def new_row_sums(classes: int, span: int) -> np.ndarray:
    """Return a row of zeros for each lane, padded to whole vectors of `span`, and then room to transpose."""
    stride = classes + -classes % span
    stride += -stride % SQUARE
    return np.zeros((LANES + 1 + LANES * SQUARE // stride, stride))


@jit_helper
def multiply(
    A: np.ndarray,
    a_layout: tuple[int, int, int],
    B: np.ndarray,
    b_layout: tuple[int, int],
    terms: int,
    out: np.ndarray,
    out_layout: tuple[int, int],
    add: bool,
) -> None:
    """outᵢ = Σₜ Aᵢₜ·Bₜ, or outᵢ += that, for `HEIGHT` values of i. Aᵢₜ is a number, Bₜ and outᵢ vectors.

    A layout gives the first flat offset, then the step for each index.
    """
    a, down, along = a_layout
    b, b_step = b_layout
    at, step = out_layout
    s0 = s1 = s2 = s3 = s4 = s5 = full(out, 0)
    if add:
        s0, s1, s2 = load(out, at), load(out, at + step), load(out, at + 2 * step)
        s3, s4, s5 = load(out, at + 3 * step), load(out, at + 4 * step), load(out, at + 5 * step)
    for _ in range(terms):
        vector = load(B, b)
        s0 = fma(vector, item(A, a), s0)
        s1 = fma(vector, item(A, a + down), s1)
        s2 = fma(vector, item(A, a + 2 * down), s2)
        s3 = fma(vector, item(A, a + 3 * down), s3)
        s4 = fma(vector, item(A, a + 4 * down), s4)
        s5 = fma(vector, item(A, a + 5 * down), s5)
        a += along
        b += b_step
    store(out, at, s0)
    store(out, at + step, s1)
    store(out, at + 2 * step, s2)
    store(out, at + 3 * step, s3)
    store(out, at + 4 * step, s4)
    store(out, at + 5 * step, s5)
