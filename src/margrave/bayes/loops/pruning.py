"""The likeliest of several full Gaussians, without finishing the classes that have already lost.

A class's loss is a sum of squares, ‖W(x - μ)‖², and W is triangular. So the first half of the terms takes a
quarter of the work, and more terms can only lower the score. The class that leads at halfway is finished
first. Every other goes on, a band of terms at a time, for only the rows where it could still win.

The terms are added as `gaussians.add_full` adds them, so a finished score has the same digits.
"""

import numpy as np

from margrave.bayes.loops.gaussians import LOG_TAU, whiten
from margrave.bayes.loops.tiles import HEIGHT, LANES, scratch
from margrave.runtime.jit import index, jit, jit_helper
from margrave.runtime.simd import SQUARE, copy_transposed, fma, item, load, store

_LATER_BANDS = 3

Gaussians = tuple[np.ndarray, np.ndarray]  # The means and the whitening matrices.
Tiles = tuple[np.ndarray, np.ndarray, np.ndarray]  # Room for centred rows, whitened rows and their losses.


@jit_helper
def _add_band(
    X: np.ndarray,
    rows: np.ndarray,
    count: int,
    gaussians: Gaussians,
    c: int,
    band: tuple[int, int],
    tiles: Tiles,
    losses: np.ndarray,
) -> None:
    """Add a band of class c's terms to its losses, for the first `count` of `rows`."""
    (mean, whitening), (first, last), (centred, white, sums), width = gaussians, band, tiles, X.shape[1]
    for at in range(count, count + -count % LANES):  # Spare lanes repeat a row.
        rows[at] = rows[0]
    for start in range(0, count, LANES):
        for base in range(0, LANES, SQUARE):
            for j in range(0, last, SQUARE):
                left = min(j, width - SQUARE)  # The last squares overlap.
                copy_transposed(X, rows[start + base :], width, left, centred, left * LANES + base, LANES)
        for j in range(last):
            store(centred, j * LANES, load(centred, j * LANES) - item(mean, c * width + j))
        whiten(whitening, c, first, last, centred, white)
        for lane in range(LANES):
            sums[lane] = losses[c, item(rows, start + lane)]
        loss = load(sums, 0)
        for j in range(first, last):
            loss = fma(load(white, j * LANES), load(white, j * LANES), loss)
        store(sums, 0, loss)
        for lane in range(min(LANES, count - start)):
            losses[c, item(rows, start + lane)] = sums[lane]


@jit
def add_contenders(X: np.ndarray, gaussians: Gaussians, log_det: np.ndarray, scores: np.ndarray) -> None:
    """`add_full` for finite, wide rows, except that a loser may get any score under the best."""
    (count, width), classes = X.shape, len(log_det)
    step = max(1, width // (2 * _LATER_BANDS * HEIGHT)) * HEIGHT
    half = width - _LATER_BANDS * step
    tiles = scratch(width * LANES), scratch(width * LANES), scratch(LANES)
    losses, rows = np.empty((classes, count)), np.arange(count + LANES)
    leaders, best = np.zeros(count, np.intp), np.full(count, -np.inf)
    for c in range(classes):
        for row in range(count):
            losses[c, row] = log_det[c] + width * LOG_TAU
        _add_band(X, rows, count, gaussians, c, (index(0), half), tiles, losses)
        for row in range(count):
            if _score(scores, losses, row, c) > best[row]:
                leaders[row], best[row] = c, _score(scores, losses, row, c)
    for c in range(classes):
        found = index(0)
        for row in range(count):
            rows[found] = row
            found += leaders[row] == c
        _add_band(X, rows, found, gaussians, c, (half, width), tiles, losses)
    for row in range(count):
        best[row] = _score(scores, losses, row, leaders[row])
    for c in range(classes):
        for first in range(half, width, step):
            found = index(0)
            for row in range(count):
                rows[found] = row
                found += (leaders[row] != c) & (not _score(scores, losses, row, c) < best[row])
            _add_band(X, rows, found, gaussians, c, (first, first + step), tiles, losses)
        for row in range(count):
            score = scores[row // LANES, c, row % LANES] = _score(scores, losses, row, c)
            best[row] = score if score > best[row] else best[row]


@jit_helper
def _score(scores: np.ndarray, losses: np.ndarray, row: int, c: int) -> float:
    at = (row // LANES * len(losses) + c) * LANES + row % LANES
    return item(scores, at) - 0.5 * item(losses, c * losses.shape[1] + row)
