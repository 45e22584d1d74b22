"""The compiled loops behind `bayes.moments`."""

import numpy as np

from margrave.bayes.loops.tiles import HEIGHT, LANES, multiply, scratch
from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.simd import (
    fma,
    full,
    item,
    load,
    load_wide,
    maximum,
    prefetch,
    store,
    total,
    where_greater,
)

Triple = tuple[np.ndarray, np.ndarray, np.ndarray]  # weight, mean, scatter

_TINY = np.finfo(np.float64).tiny
# Values whose mean square is below this are too small to measure.
_LEAST_SQUARE = 1e-260
# This many rows are gathered and then multiplied. They pay for loading the sums, and fit in the cache.
_GATHERED, _GATHERED_ACROSS = 96, 256
# A class's rows lie apart, so they are fetched this far ahead.
_ROWS_AHEAD = 16


@jit
def column_moments(X: np.ndarray, codes: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, of shape (3, classes, columns), with weights, means and scatters, leaving NaN out.

    West's update, for a value x of weight w: δ = x - μ, r = w / (W + w), μ += rδ, S += Wrδ², W += w.
    Values are taken from the first in their class and column, so that an offset costs no digits.
    """
    rows, width = X.shape
    vectors = (width + LANES - 1) // LANES
    state = scratch(out.shape[1] * vectors * 4 * LANES)
    last = scratch(LANES)
    for row in range(rows):
        weight = weights[row] if len(weights) else 1.0
        for vector in range(vectors):
            # Lanes past the last column read on into the next row, and are ignored at the end.
            source = row * width + vector * LANES
            if source + LANES <= X.size:
                x = load_wide(X, source)
            else:
                for lane in range(X.size - source):
                    last[lane] = item(X, source + lane)
                x = load(last, 0)
            at = (codes[row] * vectors + vector) * 4 * LANES
            before = load(state, at)
            origin = where_greater(before, 0.0, load(state, at + LANES), x)
            mean = load(state, at + 2 * LANES)
            size = x * x
            w = where_greater(size, -1.0, weight, 0.0)  # Only NaN fails this test.
            delta = where_greater(size, -1.0, x - origin - mean, 0.0)
            step = delta * (w / maximum(before + w, _TINY))
            store(state, at, before + w)
            store(state, at + LANES, origin)
            store(state, at + 2 * LANES, mean + step)
            store(state, at + 3 * LANES, fma(before * step, delta, load(state, at + 3 * LANES)))
    for c in range(out.shape[1]):
        for j in range(width):
            at = (c * vectors + j // LANES) * 4 * LANES + j % LANES
            out[0, c, j] = state[at]
            out[1, c, j] = state[at + LANES] + state[at + 2 * LANES] if state[at] > 0 else 0.0
            out[2, c, j] = state[at + 3 * LANES]


@jit
def sparse_moments(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    out: Triple,
) -> None:
    """`column_moments` of a CSR matrix's entries, pooled with its zeros, for the classes that `starts` marks.

    Zeros weigh what the class has gained between a column's entries. `order` lists a class's lighter rows
    first, so that those differences keep their digits.
    """
    width = out[0].shape[1]
    for c in range(len(starts) - 1):
        # For each column: weight, origin, mean, scatter, the zeros' weight, and `passed` at its last entry.
        state, passed = np.zeros((width, 6)), 0.0
        for row in order[starts[c] : starts[c + 1]]:
            w = weights[row] if len(weights) else 1.0
            for at in range(indptr[row], indptr[row + 1]):
                x, j = np.float64(data[at]), np.uintp(indices[at])
                state[j, 4] += passed - state[j, 5]
                state[j, 5], before = passed + w, state[j, 0]
                if np.isinf(x):
                    state[j, 3] = np.nan
                if x == x and w > 0:
                    state[j, 1] = state[j, 1] if before else x
                    delta = x - state[j, 1] - state[j, 2]
                    step = delta * (w / (before + w))
                    state[j, 0] += w
                    state[j, 2] += step
                    state[j, 3] += before * step * delta
            passed += w
        for column in range(width):
            stored, zeros = state[column, 0], state[column, 4] + (passed - state[column, 5])
            mean, share = state[column, 1] + state[column, 2], stored / max(stored + zeros, _TINY)
            out[0][c, column], out[1][c, column] = stored + zeros, mean * share
            out[2][c, column] = state[column, 3] + mean * share * zeros * mean


@jit_helper
def _start_class(X: np.ndarray, members: np.ndarray, weights: np.ndarray, origin: np.ndarray) -> float:
    """Copy the class's heaviest row to `origin`, and return the class's weight."""
    heaviest, mass = members[0], float(len(members))
    if len(weights):
        mass = 0.0
        for row in members:
            mass += weights[row]
            heaviest = row if weights[row] > weights[heaviest] else heaviest
    for j in range(X.shape[1]):
        origin[j] = X[heaviest, j]
    return mass


@jit_helper
def _finish_class(
    mass: float, origin: np.ndarray, sums: np.ndarray, products: np.ndarray, stride: int, out: Triple, c: int
) -> None:
    """With z = x - x₀, μ = x₀ + Σwz / W and S = Σwzzᵀ - (Σwz)(Σwz)ᵀ / W.

    The origin x₀ is the class's heaviest row, which bounds what the subtraction can cancel.
    """
    weight, mean, scatter = out
    share = 1 / mass if mass > 0 else 0.0
    for i in range(mean.shape[1]):
        weight[c, i] = mass
        mean[c, i] = (origin[i] if mass > 0 else 0.0) + sums[i] * share
        for j in range(i + 1):
            scatter[c, i, j] = scatter[c, j, i] = products[i * stride + j] - sums[i] * share * sums[j]


@jit
def wide_scatters(
    X: np.ndarray, order: np.ndarray, starts: np.ndarray, weights: np.ndarray, out: Triple
) -> None:
    """Fill in the full moments of the classes that `starts` marks out in `order`, a column to a lane.

    NaN or infinity in a class makes its scatter the same.
    """
    width = X.shape[1]
    padded = (width + LANES - 1) // LANES * LANES
    stride = padded + 8  # Room for `multiply` to overrun, and not a power of two, which caches dislike.
    gathered, products = scratch(_GATHERED * stride), scratch((width + HEIGHT) * stride)
    origin, sums, roots = scratch(padded), scratch(padded), scratch(_GATHERED)
    for c in range(len(starts) - 1):
        members = order[starts[c] : starts[c + 1]]
        if len(members) == 0:
            continue
        mass = _start_class(X, members, weights, origin)
        for first in range(0, len(members), _GATHERED):
            count = min(_GATHERED, len(members) - first)
            for r in range(count):
                row = members[first + r]
                roots[r] = np.sqrt(weights[row]) if len(weights) else 1.0
                later = members[min(first + r + _ROWS_AHEAD, len(members) - 1)]
                for j in range(0, width + 8, 8):
                    prefetch(X, later * width + j)
                if row * width + padded <= X.size:
                    for j in range(0, padded, LANES):
                        store(gathered, r * stride + j, load_wide(X, row * width + j))
                else:
                    for j in range(width):
                        gathered[r * stride + j] = X[row, j]
            for j in range(0, padded, LANES):
                summed = load(sums, j) if first else full(sums, 0)
                for r in range(count):
                    z = (load(gathered, r * stride + j) - load(origin, j)) * roots[r]
                    store(gathered, r * stride + j, z)
                    summed = fma(z, roots[r], summed)
                store(sums, j, summed)
            for j in range(0, padded, LANES):
                for i in range(j // HEIGHT * HEIGHT, width, HEIGHT):
                    down, across, to = (i, 1, stride), (j, stride), (i * stride + j, stride)
                    multiply(gathered, down, gathered, across, count, products, to, first > 0)
        _finish_class(mass, origin, sums, products, stride, out, c)


@jit
def narrow_scatters(
    X: np.ndarray, order: np.ndarray, starts: np.ndarray, weights: np.ndarray, out: Triple
) -> None:
    """`wide_scatters` with a row to a lane, for when the columns would leave most lanes idle."""
    width = X.shape[1]
    stride = _GATHERED_ACROSS + 8
    # Column j of the gathered rows starts at j·stride. The last column holds the roots of their weights.
    gathered, origin = scratch((width + 1) * stride), scratch(width)
    products, roots = scratch((width + 1) * width), width * stride
    for c in range(len(starts) - 1):
        members = order[starts[c] : starts[c + 1]]
        if len(members) == 0:
            continue
        mass = _start_class(X, members, weights, origin)
        for at in range(len(products)):
            products[at] = 0.0
        for first in range(0, len(members), _GATHERED_ACROSS):
            count = min(_GATHERED_ACROSS, len(members) - first)
            padded = (count + LANES - 1) // LANES * LANES
            for r in range(0, padded, 4):  # Rows past the last repeat it, and weigh nothing.
                rows = (
                    np.uintp(item(members, first + min(r, count - 1))),
                    np.uintp(item(members, first + min(r + 1, count - 1))),
                    np.uintp(item(members, first + min(r + 2, count - 1))),
                    np.uintp(item(members, first + min(r + 3, count - 1))),
                )
                for j in range(width):
                    for k in range(4):
                        gathered[np.uintp(j * stride + r + k)] = X[rows[k], j]
                for k in range(4):
                    root = np.sqrt(weights[rows[k]]) if len(weights) else 1.0
                    gathered[np.uintp(roots + r + k)] = root if r + k < count else 0.0
            for i in range(width + 1):
                if i < width:
                    for r in range(0, padded, LANES):
                        z = (load(gathered, i * stride + r) - origin[i]) * load(gathered, roots + r)
                        store(gathered, i * stride + r, z)
                for j in range(0, min(i + 1, width), 2):
                    a = b = full(gathered, 0)
                    for r in range(0, padded, LANES):
                        z = load(gathered, i * stride + r)
                        a = fma(z, load(gathered, j * stride + r), a)
                        b = fma(z, load(gathered, (j + 1) * stride + r), b)
                    products[i * width + j] += total(a)
                    if j + 1 < width:
                        products[i * width + j + 1] += total(b)
        _finish_class(mass, origin, products[width * width :], products, width, out, c)


@jit
def merge_moments(a: Triple, a_scale: np.ndarray, b: Triple, b_scale: np.ndarray, out: Triple) -> None:
    """Pool two (weight, mean, scatter) triples, each class's weight in each multiplied by its scale.

    With δ = μ_b - μ_a: W = W_a + W_b, μ = μ_a + δ·W_b / W and S = S_a + S_b + δδᵀ·W_a·W_b / W.
    Scatters have shape (classes, 1, columns) if diagonal, and (classes, columns, columns) if full.
    """
    classes, height, width = a[2].shape
    spread = np.empty(width)
    for c in range(classes):
        p, q = a_scale[c], b_scale[c]
        for j in range(width):
            a_weight, b_weight = p * a[0][c, j], q * b[0][c, j]
            share = b_weight / (a_weight + b_weight) if b_weight > 0 else 0.0
            delta = b[1][c, j] - a[1][c, j]
            out[0][c, j] = a_weight + b_weight
            out[1][c, j] = a[1][c, j] + delta * share if share < 1 else b[1][c, j]
            spread[j] = delta * np.sqrt(a_weight * share)
        for i in range(height):
            for j in range(width):
                between = spread[j] * (spread[j] if height == 1 else spread[i])
                out[2][c, i, j] = p * a[2][c, i, j] + q * b[2][c, i, j] + between


@jit
def pool_classes(weight: np.ndarray, mean: np.ndarray, within: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and variance over all classes, by West's update on the class means."""
    (classes, width), is_full = mean.shape, within.shape[1] > 1
    mass, origin, shift, scatter = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width)
    for c in range(classes):
        for j in range(width):
            before, w = mass[j], weight[c, j]
            origin[j] = origin[j] if before > 0 else mean[c, j]
            delta = mean[c, j] - origin[j] - shift[j] if w > 0 else 0.0
            step = delta * (w / max(before + w, _TINY))
            mass[j], shift[j] = before + w, shift[j] + step
            scatter[j] += within[c, j if is_full else 0, j] + before * step * delta
    for j in range(width):
        origin[j] += shift[j]
        scatter[j] /= max(mass[j], _TINY)
    return origin, scatter


@jit
def keep_tiny(weight: np.ndarray, mean: np.ndarray, scatter: np.ndarray, is_tiny: np.ndarray) -> bool:
    """Unmark each column that some class has large enough values in. Return whether any mark is left.

    `scatter` is shaped as in `merge_moments`. Differences of 1e-16 of a value must survive squaring.
    """
    is_full = scatter.shape[1] > 1
    for c in range(len(mean)):
        for j in range(mean.shape[1]):
            squares = weight[c, j] * mean[c, j] * mean[c, j] + scatter[c, j if is_full else 0, j]
            is_tiny[j] &= squares <= _LEAST_SQUARE * max(weight[c, j], 1e-30)
    return bool(is_tiny.any())


@jit
def nonzero_column(X: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> int:
    """Return one of `columns` that has a value other than 0 or NaN in a row of some weight, or else -1."""
    for row in range(len(X)):
        for j in columns:
            if abs(X[row, np.uintp(j)]) > 0 and (len(weights) == 0 or weights[row] > 0):
                return j
    return -1
