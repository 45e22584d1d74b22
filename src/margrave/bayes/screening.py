"""The winner among many linear scores, found in float32 at twice the speed and proved by an error bound.

Taking one number from a column's weight in every class changes no winner, so the table is centred. With
sizeⱼ its largest entry in column j, a float32 sum of n terms errs by less than n·2⁻²⁴·Σⱼ xⱼ·sizeⱼ. A row
whose two best scores are nearer than their errors is left in doubt, for float64 to settle. So is one
with a value that is missing or unusable.
"""

from typing import Any

import numpy as np
from scipy import sparse

from margrave.bayes.blocks import dense_rows, sparse_rows
from margrave.bayes.count_loops import FEW_ROWS, Rule, listed, read_entries, read_value
from margrave.bayes.tiles import HEIGHT, multiply
from margrave.runtime.jit import index, jit, jit_helper, jit_inline, jit_sums
from margrave.runtime.simd import (
    aligned_empty,
    fma,
    full,
    item,
    lane_count,
    largest,
    load,
    store,
    total,
    where_greater,
)

IN_DOUBT = -1
# Classes in a panel, one to a lane.
_PANEL = lane_count(np.float32)
# Dense columns summed before they join the rest, which keeps both the rounding and the cached part small.
_STRIP = 96
# Twice float32's rounding, which also covers the bound's own.
_ROUNDING = 2.0**-23
# The roundings besides a sum's: of the value, the weight, their product and the bias, and to spare.
_OTHER_ROUNDINGS = 8
# Numbers within this factor of 1 neither overflow in float32 nor lose anything that matters to underflow.
_RANGE = 1e15
# A lead within float64's own rounding is no lead. This is that rounding, in units of float32's.
_FLOAT64 = 1e-7


class Screen:
    """For score = bias + x @ table, with x read by `rule`. The table is (columns, classes) and finite."""

    def __init__(self, table: np.ndarray, bias: np.ndarray, rule: Rule) -> None:
        (width, classes), self._rule = table.shape, rule
        panels = -(-classes // _PANEL)
        self._panels = aligned_empty(panels * width * _PANEL, np.float32).reshape(panels, width, _PANEL)
        self._sizes = np.empty(width)
        _write_panels(table, self._panels, self._sizes)
        self._bias = np.full(panels * _PANEL, -np.inf, np.float32)
        self._bias[:classes] = bias - bias.max()
        self._least = _FLOAT64 * abs(bias.max()) + 1 / _RANGE

    def block_rows(self, X: Any) -> int:
        """Enough rows to reuse each panel well, and few enough to stay in the cache beside it."""
        if sparse.issparse(X):
            return 1 + min(2048, X.shape[0] * (1 << 17) // (1 + X.nnz))
        return HEIGHT * max(4, min(64, (1 << 14) // X.shape[1]))

    def write_winners(self, X: Any, rows: slice, out: np.ndarray) -> None:
        """Write the index of each row's class, or `IN_DOUBT`."""
        model = self._panels, self._bias, self._sizes, self._least, self._rule
        if sparse.issparse(X):
            data, indices, indptr = sparse_rows(X, rows)
        elif len(out) < FEW_ROWS and not self._rule[2] < 0:
            data, indices, indptr = listed(dense_rows(X, rows))
        else:
            _screen_dense(dense_rows(X, rows), *model, out)
            return
        _screen_sparse(data, indices, indptr, *model, out)


@jit_sums
def _write_panels(table: np.ndarray, panels: np.ndarray, sizes: np.ndarray) -> None:
    width, classes = table.shape
    for j in range(width):
        centre, size = 0.0, full(panels, 0)
        for c in range(classes):
            centre += table[j, c]
        centre /= classes
        for panel in range(len(panels)):
            count = min(_PANEL, classes - panel * _PANEL)
            store(panels, (panel * width + j) * _PANEL, full(panels, 0))
            for lane in range(count):
                panels[panel, j, lane] = item(table, j * classes + panel * _PANEL + lane) - centre
            weights = load(panels, (panel * width + j) * _PANEL)
            size = where_greater(
                weights, size, weights, where_greater(0.0 - weights, size, 0.0 - weights, size)
            )
        sizes[j] = largest(size) + _FLOAT64 * abs(centre) + 1 / _RANGE


@jit
def _new_race(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best score, second-best score, best class and Σx·size; and the lanes' numbers."""
    race, lanes = np.empty((rows, 4)), np.empty(_PANEL, np.float32)
    for row in range(rows):
        race[row, 0], race[row, 1], race[row, 2], race[row, 3] = -np.inf, -np.inf, 0.0, 0.0
    for lane in range(_PANEL):
        lanes[lane] = lane
    return race, lanes


@jit_inline
def _enter(race: np.ndarray, row: int, scores: Any, panel: int, lanes: np.ndarray) -> None:
    """Let a panel's scores compete for a row's two best places."""
    best, top = race[row, 0], largest(scores)
    if top > best:
        is_tied = total(where_greater(top, scores, 0.0, 1.0)) > 1
        race[row, 0] = top
        race[row, 1] = top if is_tied else max(best, largest(where_greater(top, scores, scores, -np.inf)))
        race[row, 2] = panel * _PANEL + largest(where_greater(top, scores, 0.0, load(lanes, 0)))
    else:
        race[row, 1] = max(race[row, 1], top)


@jit_helper
def _verdict(race: np.ndarray, row: int, terms: int, least: float) -> int:
    best, second, winner, size = race[row, 0], race[row, 1], race[row, 2], race[row, 3]
    # A bias that can compete is no larger than the best score and the sum together.
    error = _ROUNDING * ((terms + _OTHER_ROUNDINGS) * (size + least) + 2 * abs(best))
    return index(winner) if size < _RANGE and best - second > 2 * error else IN_DOUBT


@jit_sums
def _screen_dense(
    X: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    sizes: np.ndarray,
    least: float,
    rule: Rule,
    out: np.ndarray,
) -> None:
    rows, width = X.shape
    race, lanes = _new_race(rows)
    values = np.zeros((rows + HEIGHT, width), np.float32)
    for row in range(rows):
        size, is_fit = 0.0, True
        for j in range(width):
            x: Any = np.float64(X[row, j])
            is_fit &= (x >= rule[0]) & (x <= rule[1])
            values[row, j] = x = read_value(x, rule)
            size += x * sizes[j]
        race[row, 3] = size if is_fit else np.inf
    part, sums = np.empty(HEIGHT * _PANEL, np.float32), np.empty((rows + HEIGHT) * _PANEL, np.float32)
    for panel in range(len(panels)):
        for first in range(0, width, _STRIP):
            weights, count = ((panel * width + first) * _PANEL, _PANEL), min(_STRIP, width - first)
            for top in range(0, rows, HEIGHT):
                multiply(
                    values, (top * width + first, width, 1), panels, weights, count, part, (0, _PANEL), False
                )
                for row in range(top, top + HEIGHT):
                    before = load(sums, row * _PANEL) if first else full(sums, 0)
                    store(sums, row * _PANEL, before + load(part, (row - top) * _PANEL))
        for row in range(rows):
            _enter(race, row, load(sums, row * _PANEL) + load(bias, panel * _PANEL), panel, lanes)
    for row in range(rows):
        out[row] = _verdict(race, row, min(_STRIP, width) + width // _STRIP, least)


@jit
def _screen_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    sizes: np.ndarray,
    least: float,
    rule: Rule,
    out: np.ndarray,
) -> None:
    rows, width, origin = len(out), len(sizes), index(indptr[0])
    race, lanes = _new_race(rows)
    values = np.empty(indptr[rows] - origin, np.float32)
    if read_entries(data, indices, origin, index(indptr[rows]), width, rule, values):
        for row in range(rows):
            out[row] = IN_DOUBT
        return
    for panel in range(len(panels)):
        for row in range(rows):
            summed = full(panels, 0)
            for at in range(indptr[row], indptr[row + 1]):
                weights = load(panels, (panel * width + item(indices, at)) * _PANEL)
                summed = fma(weights, item(values, at - origin), summed)
            _enter(race, row, summed + load(bias, panel * _PANEL), panel, lanes)
    for row in range(rows):
        size = 0.0
        for at in range(indptr[row], indptr[row + 1]):
            size += item(values, at - origin) * item(sizes, item(indices, at))
        race[row, 3] = size
        out[row] = _verdict(race, row, index(indptr[row + 1] - indptr[row]), least)
