"""The compiled loops behind `bayes.gaussians`. Each adds log densities to tiled scores."""

import numpy as np

from margrave.bayes.loops.tiles import HEIGHT, LANES, is_finite, multiply, read_tile, scratch
from margrave.runtime.jit import index, jit, jit_helper, jit_sums
from margrave.runtime.simd import SQUARE, fma, full, item, load, store, total, where_greater

LOG_TAU = float(np.log(2 * np.pi))
_LARGEST = np.finfo(np.float64).max
# This many columns are scored at a time, so that the tile stays in the first-level cache.
_STRIP = 128


@jit
def add_diagonal(
    X: np.ndarray, mean: np.ndarray, scale: np.ndarray, peak: np.ndarray, scores: np.ndarray
) -> bool:
    """Add Σⱼ peakⱼ - ((xⱼ - meanⱼ)·scaleⱼ)² over the columns that are not NaN. False if X has infinity."""
    classes, width = mean.shape
    tile = scratch((min(width, _STRIP) + SQUARE) * LANES)
    for t in range(len(scores)):
        for first in range(0, width, _STRIP):
            count = min(_STRIP, width - first)
            read_tile(X, t * LANES, first, count, tile)
            complete = is_finite(tile, count)
            if not complete:
                for j in range(count):
                    x = load(tile, j * LANES)
                    if total(where_greater(x, _LARGEST, 1.0, 0.0) + where_greater(-_LARGEST, x, 1.0, 0.0)):
                        return False
            for c in range(classes):
                loss, peaks = full(tile, 0), 0.0
                start = c * width + first
                if complete:
                    for j in range(count):
                        z = (load(tile, j * LANES) - item(mean, start + j)) * item(scale, start + j)
                        loss = fma(z, z, loss)
                        peaks += item(peak, start + j)
                else:
                    for j in range(count):
                        z = (load(tile, j * LANES) - item(mean, start + j)) * item(scale, start + j)
                        loss = loss + where_greater(z * z, -1.0, z * z - item(peak, start + j), 0.0)
                at = (t * classes + c) * LANES
                store(scores, at, load(scores, at) + (peaks - loss))
    return True


@jit_sums
def add_diagonal_by_row(
    X: np.ndarray, mean: np.ndarray, scale: np.ndarray, peak: np.ndarray, scores: np.ndarray
) -> bool:
    """`add_diagonal` for a few rows, with a column to a lane."""
    is_infinite = False
    for row in range(len(X)):
        for c in range(len(mean)):
            score = 0.0
            for j in range(X.shape[1]):
                z = (X[row, j] - mean[c, j]) * scale[c, j]
                score += peak[c, j] - z * z if z == z else 0.0
                is_infinite |= abs(X[row, j]) == np.inf
            scores[row // LANES, c, row % LANES] += score
    return not is_infinite


@jit
def add_departures(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    gaussians: tuple[np.ndarray, np.ndarray, np.ndarray],
    slots: np.ndarray,
    others: np.ndarray,
    scores: np.ndarray,
) -> bool:
    """Add what each sparse entry changes in `add_diagonal`'s score for a row of zeros. False on infinity.

    An entry in a column whose slot is 0 or more is only copied, to that column of `others`.
    """
    mean, scale, peak = gaussians
    for row in range(len(indptr) - 1):
        for at in range(indptr[row], indptr[row + 1]):
            x, j = np.float64(data[at]), np.uintp(indices[at])
            if np.isinf(x):
                return False
            if slots[j] >= 0:
                others[row, slots[j]] = x
                continue
            for c in range(len(mean)):
                z, zero = (x - mean[c, j]) * scale[c, j], mean[c, j] * scale[c, j]
                scores[row // LANES, c, row % LANES] += zero * zero - (z * z if x == x else peak[c, j])
    return True


@jit_helper
def whiten(
    whitening: np.ndarray, c: int, first: int, last: int, centred: np.ndarray, white: np.ndarray
) -> None:
    """Multiply a tile by rows first:last of the lower-triangular matrix `whitening[c]`."""
    width, whole = whitening.shape[1], first + (last - first) % HEIGHT
    for i in range(first, whole):
        z = full(white, 0)
        for j in range(i + 1):
            z = fma(load(centred, j * LANES), item(whitening, (c * width + i) * width + j), z)
        store(white, i * LANES, z)
    for i in range(whole, last, HEIGHT):
        rows = ((c * width + i) * width, width, 1)
        multiply(whitening, rows, centred, (0, LANES), i + HEIGHT, white, (i * LANES, LANES), False)


@jit
def add_full(
    X: np.ndarray,
    mean: np.ndarray,
    whitening: np.ndarray,
    log_det: np.ndarray,
    offset: np.ndarray,
    scores: np.ndarray,
) -> bool:
    """Add -½(‖W(x - μ)‖² + ln|Σ| + d·ln 2π). Return whether X is finite: other rows get NaN or infinity.

    A single W serves all classes. It is applied once, about μ₀, and `offset` holds each W(μ - μ₀).
    """
    classes, width = mean.shape
    tile, centred, white = scratch((width + SQUARE) * LANES), scratch(width * LANES), scratch(width * LANES)
    finite = True
    for t in range(len(scores)):
        read_tile(X, t * LANES, 0, width, tile)
        finite &= is_finite(tile, width)
        for c in range(classes):
            if c < len(whitening):
                for j in range(width):
                    store(centred, j * LANES, load(tile, j * LANES) - item(mean, c * width + j))
                whiten(whitening, c, index(0), width, centred, white)
            loss = full(tile, log_det[c] + width * LOG_TAU)
            for j in range(width):
                z = load(white, j * LANES) - item(offset, c * width + j)
                loss = fma(z, z, loss)
            at = (t * classes + c) * LANES
            store(scores, at, fma(loss, -0.5, load(scores, at)))
    return finite


@jit_sums
def add_marginals(
    X: np.ndarray,
    rows: np.ndarray,
    mean: np.ndarray,
    whitening: np.ndarray,
    log_det: np.ndarray,
    scores: np.ndarray,
) -> bool:
    """Add the log density of the values that each of `rows` has, a row at a time. False on infinity.

    Let B be W's columns for the missing values, and z = W(x - μ) with those values put at the mean.
    The marginal's distance is the part of z outside B's span, and its ln|Σ| is larger by ln|BᵀB|.
    Gram-Schmidt on B gives both, and is reused while rows lack the same columns.
    """
    classes, width = mean.shape
    most = 0
    for row in rows:
        gaps = 0
        for j in range(width):
            if np.isinf(X[row, j]):
                return False
            gaps += np.isnan(X[row, j])
        most = max(most, gaps)
    basis, centred, absent = np.empty((most + 1, width)), np.empty(width), np.empty(width, np.bool_)
    for c in range(classes):
        W = whitening[min(c, len(whitening) - 1)]
        gaps, volume = 0, 0.0
        absent[:] = False
        for row in rows:
            same = True
            for j in range(width):
                gap = np.isnan(X[row, j])
                same &= gap == absent[j]
                absent[j] = gap
                centred[j] = 0.0 if gap else X[row, j] - mean[c, j]
            if not same:
                gaps, volume = 0, 0.0
            # Past the columns of B, if they are new, one more turn of this loop projects z.
            for j in range(width if same else 0, width + 1):
                if j < width and not absent[j]:
                    continue
                z = basis[gaps]
                for i in range(width):
                    if j < width:
                        z[i] = W[i, j]
                    else:
                        dot = 0.0
                        for k in range(i + 1):
                            dot += item(W, i * width + k) * item(centred, k)
                        z[i] = dot
                for known in range(gaps):
                    dot = 0.0
                    for i in range(width):
                        dot += basis[known, i] * z[i]
                    for i in range(width):
                        z[i] -= dot * basis[known, i]
                squared = 0.0
                for i in range(width):
                    squared += z[i] * z[i]
                if j < width:
                    inverse = 1 / np.sqrt(squared)
                    for i in range(width):
                        z[i] *= inverse
                    gaps, volume = gaps + 1, volume + np.log(squared)
                elif gaps < width:
                    loss = squared + log_det[c] + volume + (width - gaps) * LOG_TAU
                    scores[row // LANES, c, row % LANES] -= 0.5 * loss
    return True


@jit_sums
def factorise_small(
    scatter: np.ndarray,
    divisor: np.ndarray,
    least_share: float,
    most_inflation: float,
    whitening: np.ndarray,
    log_det: np.ndarray,
) -> bool:
    """Write each class's whitening matrix and ln|Σ|, where a call to LAPACK would cost more than the sums.

    Return False if a variance is under `least_share` of another class's, or an inflation factor too large.
    Row i of the Cholesky factor L is W·Σ[:i, i], from the rows of W = L⁻¹ above it, and gives W's next.
    """
    classes, width = divisor.shape
    widest, row, inflation = np.zeros(width), np.empty(width), np.empty(width)
    for c in range(classes):
        for j in range(width):
            widest[j] = max(widest[j], scatter[c, j, j] / divisor[c, j])
    for c in range(classes):
        W, share = whitening[c], 1 / divisor[c, 0]
        for i in range(width):
            left = variance = scatter[c, i, i] * share
            for k in range(i):
                dot = 0.0
                for j in range(k + 1):
                    dot += item(W, k * width + j) * item(scatter, (c * width + i) * width + j)
                row[k] = dot * share
                left -= row[k] * row[k]
            if not (left > 0 and variance > least_share * widest[i]):
                return False
            W[i, i], inflation[i] = 1 / np.sqrt(left), 0.0
            log_det[c] += np.log(left)
            for k in range(i):
                factor = row[k] * W[i, i]
                for j in range(k + 1):
                    W[i, j] -= factor * W[k, j]
            for j in range(i + 1):
                inflation[j] += W[i, j] * W[i, j] * scatter[c, j, j] * share
                if not inflation[j] < most_inflation:
                    return False
    return True
