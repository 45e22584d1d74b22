"""The winner among many linear scores, found in float32 and proved by a worst-case error bound.

Taking one number from a column's weight in every class changes no winner, so the table is centred. Let sizeⱼ
be its largest magnitude in column j, and u = 2⁻²⁴. If no term passes through more than n roundings, the
computed Σⱼ xⱼ·wⱼ errs by at most n·u·Σⱼ xⱼ·sizeⱼ to first order. That holds even if every rounding goes
the same way. The bound uses 2u, which covers the higher orders.

A row whose two best scores are nearer than their errors is left undecided, for float64 to settle. So is a
row with a value that is missing or unusable.
"""

import numpy as np

from margrave.bayes.loops.blocks import dense_rows, sparse_rows
from margrave.bayes.loops.counts import FEW_ROWS, ValueRule, as_entries, read_entries, read_value
from margrave.bayes.loops.tiles import HEIGHT, multiply
from margrave.kernels.rows import plain
from margrave.runtime.aliases import Matrix
from margrave.runtime.jit import index, jit, jit_helper, jit_inline, jit_sums
from margrave.runtime.simd import (
    Vector,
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

UNDECIDED = -1
# The table is stored in panels of this many classes, one to a lane.
_PANEL = lane_count(np.float32)
# Dense columns are summed in strips of this many, which keeps both the rounding and the cached part small.
_STRIP = 96
# This is 2u.
_ROUNDING = 2.0**-23
# Besides the sum, the value, the weight, their product and the bias are rounded. The rest is spare.
_OTHER_ROUNDINGS = 8
# Numbers within this factor of 1 neither overflow in float32 nor lose anything that matters to underflow.
_RANGE = 1e15
# A lead must also exceed the rounding of the float64 scores, whose table is not centred. This share of a
# centre, counted as a size, covers n·2⁻⁵³ of it for n columns.
_FLOAT64 = 1e-7


class Screen:
    """A float32 copy of score = bias + x @ table, with x read by `rule`. The table must be finite."""

    def __init__(self, table: np.ndarray, bias: np.ndarray, rule: ValueRule) -> None:
        (width, classes), self._rule = table.shape, rule
        panels = -(-classes // _PANEL)
        self._panels = aligned_empty(panels * width * _PANEL, np.float32).reshape(panels, width, _PANEL)
        self._sizes = np.empty(width)
        _write_panels(table, self._panels, self._sizes)
        self._bias = np.full(panels * _PANEL, -np.inf, np.float32)
        self._bias[:classes] = bias - bias.max()
        self._least = _FLOAT64 * abs(bias.max()) + 1 / _RANGE

    def block_rows(self, X: Matrix) -> int:
        """Return enough rows to reuse each panel well, and few enough to stay in the cache beside it."""
        if not isinstance(X, np.ndarray):
            return 1 + min(2048, X.shape[0] * (1 << 17) // (1 + X.size))
        return HEIGHT * max(4, min(64, (1 << 14) // X.shape[1]))

    def write_winners(self, X: Matrix, rows: slice, out: np.ndarray) -> None:
        """Write the index of each row's class, or `UNDECIDED`."""
        model = self._panels, self._bias, self._sizes, self._least, self._rule
        if not isinstance(X, np.ndarray):
            data, indices, indptr = sparse_rows(X, rows)
        elif len(out) < FEW_ROWS and not self._rule[2] < 0:
            data, indices, indptr = map(plain, as_entries(dense_rows(X, rows)))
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
def _new_leaders(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return room for each row's best score, second best, best class and Σx·size, and the lanes' numbers."""
    leaders, lanes = np.empty((rows, 4)), np.empty(_PANEL, np.float32)
    for row in range(rows):
        leaders[row, 0], leaders[row, 1], leaders[row, 2], leaders[row, 3] = -np.inf, -np.inf, 0.0, 0.0
    for lane in range(_PANEL):
        lanes[lane] = lane
    return leaders, lanes


@jit_inline
def _update_leaders(leaders: np.ndarray, row: int, scores: Vector, panel: int, lanes: np.ndarray) -> None:
    """Update a row's two best scores with those of one panel."""
    best, top = leaders[row, 0], largest(scores)
    if top > best:
        is_tied = total(where_greater(top, scores, 0.0, 1.0)) > 1
        leaders[row, 0] = top
        leaders[row, 1] = top if is_tied else max(best, largest(where_greater(top, scores, scores, -np.inf)))
        leaders[row, 2] = panel * _PANEL + largest(where_greater(top, scores, 0.0, load(lanes, 0)))
    else:
        leaders[row, 1] = max(leaders[row, 1], top)


@jit_helper
def _proven_winner(leaders: np.ndarray, row: int, terms: int, least: float) -> int:
    best, second, winner, size = leaders[row, 0], leaders[row, 1], leaders[row, 2], leaders[row, 3]
    # The bias of a class that could win is no larger than the best score and the sum together.
    error = _ROUNDING * ((terms + _OTHER_ROUNDINGS) * (size + least) + 2 * abs(best))
    return index(winner) if size < _RANGE and best - second > 2 * error else UNDECIDED


@jit_sums
def _screen_dense(
    X: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    sizes: np.ndarray,
    least: float,
    rule: ValueRule,
    out: np.ndarray,
) -> None:
    rows, width = X.shape
    leaders, lanes = _new_leaders(rows)
    values = np.zeros((rows + HEIGHT, width), np.float32)
    for row in range(rows):
        size, is_fit = 0.0, True
        for j in range(width):
            x: float = np.float64(X[row, j])
            is_fit &= (x >= rule[0]) & (x <= rule[1])
            values[row, j] = value = read_value(x, rule)
            size += value * sizes[j]
        leaders[row, 3] = size if is_fit else np.inf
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
            _update_leaders(leaders, row, load(sums, row * _PANEL) + load(bias, panel * _PANEL), panel, lanes)
    for row in range(rows):
        out[row] = _proven_winner(leaders, row, min(_STRIP, width) + width // _STRIP, least)


@jit
def _screen_sparse(
    data: np.ndarray,
    indices: np.ndarray,
    indptr: np.ndarray,
    panels: np.ndarray,
    bias: np.ndarray,
    sizes: np.ndarray,
    least: float,
    rule: ValueRule,
    out: np.ndarray,
) -> None:
    rows, width, origin = len(out), len(sizes), index(indptr[0])
    leaders, lanes = _new_leaders(rows)
    values = np.empty(indptr[rows] - origin, np.float32)
    if read_entries(data, origin, index(indptr[rows]), rule, values):
        for row in range(rows):
            out[row] = UNDECIDED
        return
    for panel in range(len(panels)):
        for row in range(rows):
            summed = full(panels, 0)
            for at in range(indptr[row], indptr[row + 1]):
                weights = load(panels, (panel * width + item(indices, at)) * _PANEL)
                summed = fma(weights, item(values, at - origin), summed)
            _update_leaders(leaders, row, summed + load(bias, panel * _PANEL), panel, lanes)
    for row in range(rows):
        size = 0.0
        for at in range(indptr[row], indptr[row + 1]):
            size += item(values, at - origin) * item(sizes, item(indices, at))
        leaders[row, 3] = size
        out[row] = _proven_winner(leaders, row, index(indptr[row + 1] - indptr[row]), least)
