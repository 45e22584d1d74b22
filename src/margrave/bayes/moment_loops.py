"""The compiled loops behind `moments`."""

import numpy as np

from margrave.bayes.tiles import HEIGHT, LANES, multiply, scratch
from margrave.runtime.jit import jit
from margrave.runtime.simd import fma, full, item, load, load_wide, maximum, store, where_greater

_TINY = np.finfo(np.float64).tiny
# Rows gathered before they are multiplied: enough to pay for loading the sums, few enough for the cache.
_GATHERED = 96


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
def class_scatters(
    X: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    weight: np.ndarray,
    mean: np.ndarray,
    scatter: np.ndarray,
) -> None:
    """Fill in the full moments of the classes that `starts` marks out in `order`.

    With z = x - x₀, S = Σwzzᵀ - (Σwz)(Σwz)ᵀ / W. The origin x₀ is the class's heaviest row, which
    bounds what the subtraction can cancel. NaN or infinity in a class makes its mean the same.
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
        heaviest, mass = members[0], float(len(members))
        if len(weights):
            mass = 0.0
            for row in members:
                mass += weights[row]
                heaviest = row if weights[row] > weights[heaviest] else heaviest
        for j in range(width):
            origin[j], sums[j] = X[heaviest, j], 0.0
        for first in range(0, len(members), _GATHERED):
            count = min(_GATHERED, len(members) - first)
            for r in range(count):
                row = members[first + r]
                roots[r] = np.sqrt(weights[row]) if len(weights) else 1.0
                if X.flags.c_contiguous and row * width + padded <= X.size:
                    for j in range(0, padded, LANES):
                        store(gathered, r * stride + j, load_wide(X, row * width + j))
                else:
                    for j in range(width):
                        gathered[r * stride + j] = X[row, j]
            for j in range(0, padded, LANES):
                summed = full(sums, 0)
                for r in range(count):
                    z = (load(gathered, r * stride + j) - load(origin, j)) * roots[r]
                    store(gathered, r * stride + j, z)
                    summed = fma(z, roots[r], summed)
                store(sums, j, load(sums, j) + summed)
            for j in range(0, padded, LANES):
                for i in range(j // HEIGHT * HEIGHT, width, HEIGHT):
                    target = (i * stride + j, stride)
                    multiply(
                        gathered, (i, 1, stride), gathered, (j, stride), count, products, target, first > 0
                    )
        share = 1 / mass if mass > 0 else 0.0
        for i in range(width):
            weight[c, i] = mass
            mean[c, i] = (origin[i] if mass > 0 else 0.0) + sums[i] * share
            for j in range(i + 1):
                scatter[c, i, j] = scatter[c, j, i] = products[i * stride + j] - sums[i] * share * sums[j]


@jit
def merge_moments(
    a: tuple[np.ndarray, np.ndarray, np.ndarray],
    a_scale: np.ndarray,
    b: tuple[np.ndarray, np.ndarray, np.ndarray],
    b_scale: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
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
