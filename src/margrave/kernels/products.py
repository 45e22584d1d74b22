"""Kernel matrices times weights, without ever holding the matrix. Sums are float64 whatever the tiles are."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from margrave.kernels.functions import Formula, apply_link
from margrave.kernels.rows import Rows, StoredValues
from margrave.kernels.tiles import (
    TILE_SOURCES,
    Panels,
    Tile,
    keep_panels,
    measure,
    pack,
    panel_width,
    write_rows,
)
from margrave.runtime.jit import index, jit, jit_inline
from margrave.runtime.simd import (
    aligned_empty,
    fma,
    item,
    lanes,
    load,
    load_like,
    panel_lanes,
    panel_zeros,
    store,
)

_CHAINS = 4  # A lone output is summed as `weighing.weigh_one` sums it.


class Weights(NamedTuple):
    """A sources × outputs matrix in CSR form. With one output, `values` alone is used: one per source."""

    values: np.ndarray
    outputs: np.ndarray
    starts: np.ndarray
    width: int  # The number of outputs.

    def by_output(self) -> sparse.csr_matrix:
        """The outputs × sources matrix."""
        if not len(self.starts):
            count = len(self.values)  # Zeros are stored, so that each weight keeps its place in the sum.
            return sparse.csr_matrix((self.values, np.arange(count), [0, count]), (1, count))
        return sparse.csc_matrix(self[:3], (self.width, len(self.starts) - 1)).tocsr()

    def total_sizes(self, scales: np.ndarray) -> np.ndarray:
        """For each output, Σₖ |weights[k]|·scales[k]."""
        if not len(self.starts):
            return (np.abs(self.values) * scales).sum(keepdims=True)
        sizes = np.abs(self.values) * scales.repeat(np.diff(self.starts))
        return np.bincount(self.outputs, sizes, self.width)


_NO_INDICES = np.zeros(0, np.intp)


def one_output(values: np.ndarray) -> Weights:
    return Weights(values, _NO_INDICES, _NO_INDICES, 1)


class Scratch(NamedTuple):
    """One thread's working memory for `multiply`."""

    panels: Panels
    tile: np.ndarray
    starts: np.ndarray
    totals: np.ndarray


def make_scratch(panels: Panels, outputs: int = 1) -> Scratch:
    dtype = panels.values.dtype
    width = panel_lanes(dtype)
    tile = aligned_empty(TILE_SOURCES * width, dtype)
    tile[:] = 0
    totals = aligned_empty((outputs if outputs > 1 else _CHAINS) * width, np.float64)
    return Scratch(panels, tile, np.arange(0, len(tile), width), totals)


@jit
def multiply(
    formula: Formula,
    source_rows: Rows,
    sources: np.ndarray,
    weights: Weights,
    target_rows: Rows,
    targets: np.ndarray,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """out[p, t] = Σₖ weights[k, p] · K(sources[k], targets[t])."""
    panels, tile, starts, totals = scratch
    width, zero, none = panel_width(tile), index(0), panel_zeros(totals)
    for first in range(0, len(targets), width):
        used = min(width, len(targets) - first)
        pack(target_rows, targets[first : first + width], panels, zero)
        for at in range(0, len(totals), panel_width(totals)):
            store(totals, at, none)
        for base in range(0, len(sources), len(starts)):
            count = min(len(starts), len(sources) - base)
            measure(
                formula.metric,
                source_rows,
                panels,
                zero,
                Tile(sources[base : base + count], used, tile, starts),
            )
            apply_link(formula, tile, starts[:count], zero, used)
            for lane in range(0, used, panel_width(totals)):
                if weights.width == 1:
                    for chain in range(_CHAINS):
                        total = load_like(totals, chain * width + lane, none)
                        for k in range(chain, count, _CHAINS):
                            kernel = load_like(tile, k * width + lane, none)
                            total = fma(kernel, item(weights.values, base + k), total)
                        store(totals, chain * width + lane, total)
                    continue
                for k in range(count):
                    kernel = load_like(tile, k * width + lane, none)
                    for entry in range(item(weights.starts, base + k), item(weights.starts, base + k + 1)):
                        at = item(weights.outputs, entry) * width + lane
                        store(
                            totals, at, fma(kernel, item(weights.values, entry), load_like(totals, at, none))
                        )
        for lane in range(0, used if weights.width == 1 else 0, lanes(totals)):
            even = load(totals, lane) + load(totals, 2 * width + lane)
            store(totals, lane, even + (load(totals, width + lane) + load(totals, 3 * width + lane)))
        for output in range(weights.width):
            row = out[output, first:]
            for lane in range(used):
                row[lane] = item(totals, output * width + lane)


@jit
def compute_rows(
    formula: Formula,
    rows: Rows,
    sources: np.ndarray,
    targets: np.ndarray,
    panels: Panels,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    """`write_rows`, for Python."""
    write_rows(formula, rows, sources, targets, panels, out, starts)


@jit
def pack_all(rows: Rows, targets: np.ndarray, panels: Panels) -> None:
    """`keep_panels`, for Python."""
    keep_panels(rows, targets, panels)


@jit
def multiply_stored(
    table: StoredValues, sources: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Σₖ weights[k] · K(sources[k], targets), reading the table row by row."""
    out, values = np.zeros(len(targets)), table.values
    in_a_run = True
    for t in range(1, len(targets)):
        in_a_run &= targets[t] == targets[t - 1] + 1
    # Four rows at a time keep more of the memory's channels busy. Past the last, a row has no weight.
    for k in range(0, len(sources), 4):
        a, p = _row(table, sources, weights, k)
        b, q = _row(table, sources, weights, k + 1)
        c, r = _row(table, sources, weights, k + 2)
        d, s = _row(table, sources, weights, k + 3)
        first = targets[0]
        for t in range(len(targets)):
            at = first + t if in_a_run else targets[t]
            pair = p * item(values, a + at) + q * item(values, b + at)
            out[t] += pair + (r * item(values, c + at) + s * item(values, d + at))
    return out


@jit_inline
def _row(table: StoredValues, sources: np.ndarray, weights: np.ndarray, k: int) -> tuple[int, float]:
    return (table.starts[sources[k]], weights[k]) if k < len(sources) else (table.starts[sources[0]], 0.0)
