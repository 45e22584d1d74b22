"""Compiled passes over the rows. They take dense or sparse rows, of float32 or float64, and sum in float64.

The rows have one more column than is stored, for the intercept. Its value is `constant`: 1, or 0 for none.
"""

from collections.abc import Callable

import numpy as np
from numba import types

from margrave.kernels.rows import Features, SparseRows
from margrave.runtime.jit import by_type, jit, jit_inline, jit_sums
from margrave.runtime.simd import item, prefetch


@by_type
def extent(rows: types.Type, i: types.Type) -> Callable[..., tuple[int, int]]:
    """Return where row i starts among the stored values, and how many it has."""
    if isinstance(rows, types.Array):
        return lambda rows, i: (i * rows.shape[1], rows.shape[1])
    return lambda rows, i: (item(rows.indptr, i), item(rows.indptr, i + 1) - item(rows.indptr, i))


@by_type
def entry(rows: types.Type, start: types.Type, k: types.Type) -> Callable[..., tuple[np.uintp, np.float64]]:
    """Return the column and the value of entry k of the row at `start`. An unsigned index needs no test."""
    if isinstance(rows, types.Array):
        return lambda rows, start, k: (np.uintp(k), np.float64(item(rows, start + k)))
    return lambda rows, start, k: (
        np.uintp(np.uint32(item(rows.indices, start + k))),
        np.float64(item(rows.data, start + k)),
    )


@by_type
def fetch_extent(rows: types.Type, i: types.Type) -> Callable[..., None]:
    """Start to bring what `extent` reads into the cache."""
    if isinstance(rows, types.Array):
        return lambda rows, i: None
    return lambda rows, i: prefetch(rows.indptr, i)


@by_type
def fetch_row(rows: types.Type, start: types.Type) -> Callable[..., None]:
    """Start to bring the head of a row into the cache. The processor foresees the rest of a long one."""

    def dense(rows: np.ndarray, start: int) -> None:
        for k in range(0, 32, 8):
            prefetch(rows, start + k)

    def sparse(rows: SparseRows, start: int) -> None:
        for k in range(0, 32, 8):
            prefetch(rows.data, start + k)
        for k in range(0, 48, 16):
            prefetch(rows.indices, start + k)

    return dense if isinstance(rows, types.Array) else sparse


@jit_inline
def dot(rows: Features, i: int, vector: np.ndarray) -> float:
    start, length = extent(rows, i)
    total = 0.0
    for k in range(length):
        column, value = entry(rows, start, k)
        total += value * vector[column]
    return total


@jit_inline
def add(rows: Features, i: int, factor: float, vector: np.ndarray) -> None:
    """Add `factor` times row i to the vector."""
    start, length = extent(rows, i)
    for k in range(length):
        column, value = entry(rows, start, k)
        vector[column] += factor * value


@jit_sums
def outputs(rows: Features, constant: float, first: int, weights: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with Xw, from row `first` on."""
    intercept = constant * weights[-1]
    for k in range(len(out)):
        out[k] = dot(rows, first + k, weights) + intercept


@jit_sums
def combine(rows: Features, constant: float, which: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Add Σₖ factors[k]·x to `out`, where x is row which[k]."""
    total = 0.0
    for k in range(len(which)):
        add(rows, which[k], factors[k], out)
        total += factors[k]
    out[-1] += constant * total


@jit_sums
def gram_product(
    rows: Features,
    constant: float,
    which: np.ndarray,
    factors: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add Σₖ factors[k]·(x·vector)·x to `out`."""
    total, intercept = 0.0, constant * vector[-1]
    for k in range(len(which)):
        factor = factors[k] * (dot(rows, which[k], vector) + intercept)
        add(rows, which[k], factor, out)
        total += factor
    out[-1] += constant * total


@jit_sums
def gram_diagonal(
    rows: Features, constant: float, which: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """Add the diagonal of Σₖ factors[k]·xxᵀ to `out`."""
    total = 0.0
    for k in range(len(which)):
        start, length = extent(rows, which[k])
        for at in range(length):
            column, value = entry(rows, start, at)
            out[column] += factors[k] * value * value
        total += factors[k]
    out[-1] += constant * total


@jit
def half_gram(
    rows: SparseRows,
    constant: float,
    which: np.ndarray,
    factors: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add a matrix A to `out`, such that A + Aᵀ is Σₖ factors[k]·xxᵀ over some of the columns.

    `places` gives each column's position in `out`, or -1. The intercept's position is the last.
    """
    size = len(out)
    held, values = np.empty(size + 1, np.uintp), np.empty(size + 1)
    for k in range(len(which)):
        start, length = extent(rows, which[k])
        count = np.uintp(0)
        for at in range(length):
            column, value = entry(rows, start, at)
            held[count], values[count] = places[column], value
            count += np.uintp(places[column] >= 0)
        held[count], values[count] = size - 1, constant
        for a in range(np.intp(count) + 1):
            line, scaled = held[a], factors[k] * values[a]
            for b in range(a):
                out[line, held[b]] += scaled * values[b]
            out[line, line] += scaled * values[a] / 2


@jit
def gram_border(
    rows: Features,
    constant: float,
    which: np.ndarray,
    factors: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the heavy columns of Σₖ factors[k]·xxᵀ to `out`, which has a row for every column of X.

    `places` gives each heavy column's position, or -1 for a light one. The heavy rows of `out` get what
    `half_gram` gives. Its last column gets a diagonal that is no smaller than the block of the light columns:
    their squares, times the row's number of light entries.
    """
    last = out.shape[1] - 1
    columns, held, values = np.empty(last + 1, np.uintp), np.empty(last + 1, np.uintp), np.empty(last + 1)
    for k in range(len(which)):
        start, length = extent(rows, which[k])
        count = 0
        for at in range(length):
            column, value = entry(rows, start, at)
            columns[count], held[count], values[count] = column, places[column], value
            count += places[column] >= 0
        columns[count], held[count], values[count] = len(out) - 1, last - 1, constant
        for a in range(count + 1):
            line, scaled = columns[a], factors[k] * values[a]
            for b in range(a):
                out[line, held[b]] += scaled * values[b]
            out[line, held[a]] += scaled * values[a] / 2
        for at in range(length):
            column, value = entry(rows, start, at)
            if places[column] < 0:
                for b in range(count + 1):
                    out[column, held[b]] += factors[k] * value * values[b]
                out[column, last] += factors[k] * value * value * (length - count)


@jit
def scaled_rows(
    rows: np.ndarray, constant: float, which: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """Fill row k of `out` with factors[k]·x."""
    for k in range(len(which)):
        start, length = extent(rows, which[k])
        for column in range(length):
            out[k, column] = factors[k] * item(rows, start + column)
        out[k, length] = factors[k] * constant
