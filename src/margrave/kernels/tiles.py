"""Kernel values one tile at a time: any number of *source* rows against one *panel*.

A panel is one vector's worth of *target* rows, stored column by column, so that each lane works on its
own target and sources are read where they lie. A value never depends on the tile that it falls in.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba.types import Type

from margrave.kernels.functions import (
    CHI2,
    CHI2_EXPANDED,
    DOT,
    EXPANDED,
    MINIMUM,
    SQUARED,
    Formula,
    add_term,
    apply_link,
)
from margrave.kernels.rows import Rows, SparseRows, StoredValues, values_of
from margrave.runtime.jit import by_type, index, jit_helper, jit_inline
from margrave.runtime.simd import (
    SQUARE,
    aligned_empty,
    copy_transposed,
    fma,
    full,
    item,
    lane_count,
    lanes,
    load,
    maximum,
    store,
    where_greater,
)
from margrave.runtime.vector_type import Vector

Loop = Callable[..., None]

# This many sources share each load of the panel. Their totals and the panel's column fill the registers.
SOURCES_AT_ONCE = 6
# Dense columns are summed in blocks of this many, which keeps the bound on a long sum's rounding small.
COLUMNS_AT_ONCE = 64
# Sums over each sparse target: of its squares, of its positive entries and of its negative ones.
_SQUARES, _POSITIVE, _NEGATIVE, _DENSE_SOURCE = range(4)


class Panels(NamedTuple):
    """Room for panels. Dense ones lie `stride` apart; with `stride` 0 each takes the place of the last.

    A sparse panel holds only the columns that its rows use. `columns[0]` counts them and
    `columns[1:]` lists them; `slots` maps a column to its place in that list, or to 0, a column of zeros.
    """

    values: np.ndarray
    stride: int
    columns: np.ndarray
    slots: np.ndarray
    spare: np.ndarray  # A vector for each of the targets' sums, then one source scattered over the slots.


_NO_INDICES = np.zeros(0, np.int32)


def make_panels(rows: Rows, keep: int = 0) -> Panels:
    """Room for one panel of these rows or, if they are dense, for `keep` rows at once."""
    dtype = values_of(rows).dtype
    width = lane_count(dtype)
    if isinstance(rows, StoredValues):
        return Panels(np.zeros(0, dtype), 0, np.zeros(width, np.int32), _NO_INDICES, np.zeros(0, dtype))
    if isinstance(rows, SparseRows):
        used = 1 + min(rows.width, len(rows.data), width * int(np.diff(rows.indptr).max(initial=0)))
        values, spare = aligned_empty(used * width, dtype), np.zeros(_DENSE_SOURCE * width + used, dtype)
        return Panels(values, 0, np.zeros(used, np.int32), np.zeros(rows.width, np.int32), spare)
    size = rows.shape[1] * width
    values = aligned_empty(size * max(1, -(-keep // width)), dtype)
    return Panels(values, size if keep else 0, _NO_INDICES, _NO_INDICES, values[:0])


def _pack_dense(rows: np.ndarray, targets: np.ndarray, panels: Panels, at: int) -> None:
    width, columns = lanes(rows), rows.shape[1]
    values = panels.values[at:]
    if len(targets) < width:
        for column in range(columns):
            store(values, column * width, full(values, 0))
    whole_lanes, whole_columns = len(targets) // SQUARE * SQUARE, columns // SQUARE * SQUARE
    for first in range(0, whole_columns, 64):  # A stretch of the panel that fits the first-level cache.
        for lane in range(0, whole_lanes, SQUARE):
            for column in range(first, min(first + 64, whole_columns), SQUARE):
                copy_transposed(rows, targets[lane:], columns, column, values, column * width + lane, width)
    for lane in range(len(targets)):
        start = item(targets, lane) * columns
        for column in range(whole_columns if lane < whole_lanes else 0, columns):
            values[np.uintp(column * width + lane)] = item(rows, start + column)


def _pack_sparse(rows: SparseRows, targets: np.ndarray, panels: Panels, at: int) -> None:
    values, columns, slots = panels.values, panels.columns, panels.slots
    width = lanes(values)
    for slot in range(1, columns[0] + 1):
        slots[np.uintp(item(columns, slot))] = 0
    store(values, 0, full(values, 0))
    used = 0
    for lane in range(len(targets)):
        row = item(targets, lane)
        positive = negative = 0.0
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            column = item(rows.indices, entry)
            if item(slots, column) == 0:
                used += 1
                slots[column], columns[used] = used, column
                store(values, used * width, full(values, 0))
            value = values[np.uintp(item(slots, column) * width + lane)] = item(rows.data, entry)
            positive, negative = (positive + value, negative) if value > 0 else (positive, negative + value)
        panels.spare[_SQUARES * width + lane] = rows.squares[row]
        panels.spare[_POSITIVE * width + lane], panels.spare[_NEGATIVE * width + lane] = positive, negative
    columns[0] = used


def _pack_stored(rows: StoredValues, targets: np.ndarray, panels: Panels, at: int) -> None:
    for lane in range(len(panels.columns)):
        panels.columns[lane] = item(targets, min(lane, len(targets) - 1))


@jit_inline
def _sum_terms(metric: int, rows: np.ndarray, start: int, first: int, last: int, panel: np.ndarray) -> Vector:
    """The terms of columns first:last, for the source whose row begins at `rows.flat[start]`."""
    total = full(panel, 0)
    for column in range(first, last):
        total = add_term(metric, total, load(panel, column * lanes(panel)), item(rows, start + column))
    return total


@jit_inline
def _add_block(out: np.ndarray, at: int, total: Vector, first: int) -> None:
    store(out, at, total + load(out, at) if first else total)


@jit_inline
def _measure_many(
    metric: int, rows: np.ndarray, sources: np.ndarray, panel: np.ndarray, out: np.ndarray, starts: np.ndarray
) -> None:
    columns = rows.shape[1]
    whole = len(sources) - len(sources) % SOURCES_AT_ONCE
    for first in range(0, columns, COLUMNS_AT_ONCE):
        last = min(first + COLUMNS_AT_ONCE, columns)
        for k in range(0, whole, SOURCES_AT_ONCE):
            x0, x1, x2 = item(sources, k), item(sources, k + 1), item(sources, k + 2)
            x3, x4, x5 = item(sources, k + 3), item(sources, k + 4), item(sources, k + 5)
            t0 = t1 = t2 = t3 = t4 = t5 = full(panel, 0)
            for column in range(first, last):
                s = load(panel, column * lanes(panel))
                t0 = add_term(metric, t0, s, item(rows, x0 * columns + column))
                t1 = add_term(metric, t1, s, item(rows, x1 * columns + column))
                t2 = add_term(metric, t2, s, item(rows, x2 * columns + column))
                t3 = add_term(metric, t3, s, item(rows, x3 * columns + column))
                t4 = add_term(metric, t4, s, item(rows, x4 * columns + column))
                t5 = add_term(metric, t5, s, item(rows, x5 * columns + column))
            _add_block(out, item(starts, k), t0, first)
            _add_block(out, item(starts, k + 1), t1, first)
            _add_block(out, item(starts, k + 2), t2, first)
            _add_block(out, item(starts, k + 3), t3, first)
            _add_block(out, item(starts, k + 4), t4, first)
            _add_block(out, item(starts, k + 5), t5, first)
        for k in range(whole, len(sources)):
            total = _sum_terms(metric, rows, item(sources, k) * columns, first, last, panel)
            _add_block(out, item(starts, k), total, first)


def _measure_dense(
    metric: int,
    rows: np.ndarray,
    sources: np.ndarray,
    panels: Panels,
    at: int,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    # Each call has a constant metric, and so compiles to a loop without branches.
    panel = panels.values[at:]
    if metric == SQUARED:
        _measure_many(index(SQUARED), rows, sources, panel, out, starts)
    elif metric == DOT:
        _measure_many(index(DOT), rows, sources, panel, out, starts)
    elif metric == CHI2:
        _measure_many(index(CHI2), rows, sources, panel, out, starts)
    else:
        _measure_many(index(MINIMUM), rows, sources, panel, out, starts)


@jit_inline
def _as_distance(total: Vector) -> Vector:
    """Rounding can leave a distance below 0. NaN comes of a huge target, and stays: its kernel value is 0."""
    return where_greater(0, total, 0, total)


def _measure_sparse(
    metric: int,
    rows: SparseRows,
    sources: np.ndarray,
    panels: Panels,
    at: int,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    panel, slots = panels.values, panels.slots
    width, zero = lanes(panel), full(panel, 0)
    source = panels.spare[_DENSE_SOURCE * width :]
    for k in range(len(sources)):
        row = item(sources, k)
        first, last = item(rows.indptr, row), item(rows.indptr, row + 1)
        total = zero
        if metric == DOT or metric == EXPANDED:  # noqa: SIM109
            for entry in range(first, last):
                s = load(panel, item(slots, item(rows.indices, entry)) * width)
                total = fma(s, item(rows.data, entry), total)
            if metric == EXPANDED:
                squares = load(panels.spare, _SQUARES * width) + item(rows.squares, row)
                total = _as_distance(fma(total, -2, squares))
        elif metric == MINIMUM:
            for entry in range(first, last):
                s = load(panel, item(slots, item(rows.indices, entry)) * width)
                total = add_term(index(MINIMUM), total + maximum(0 - s, 0), s, item(rows.data, entry))
            total = total + load(panels.spare, _NEGATIVE * width)
        elif metric == CHI2_EXPANDED:
            for entry in range(first, last):
                s = load(panel, item(slots, item(rows.indices, entry)) * width)
                total = add_term(index(CHI2), total - s, s, item(rows.data, entry))
            total = _as_distance(total + load(panels.spare, _POSITIVE * width))
        else:
            # A zero against a value counts too, so the row is made dense over the panel's columns.
            for entry in range(first, last):
                slot = item(slots, item(rows.indices, entry))
                if slot:
                    source[slot] = item(rows.data, entry)
                else:
                    total = add_term(metric, total, zero, item(rows.data, entry))
            total = total + _sum_terms(metric, source, index(0), index(0), panels.columns[0] + 1, panel)
            for entry in range(first, last):
                source[item(slots, item(rows.indices, entry))] = 0
        store(out, item(starts, k), total)


def _measure_stored(
    metric: int,
    rows: StoredValues,
    sources: np.ndarray,
    panels: Panels,
    at: int,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    for k in range(len(sources)):
        start, to = item(rows.starts, item(sources, k)), item(starts, k)
        for lane in range(lanes(out)):
            out[np.uintp(to + lane)] = item(rows.values, start + item(panels.columns, lane))


def _for_layout(rows: Type, dense: Loop, sparse: Loop, table: Loop) -> Loop:
    loops: dict[type, Loop] = {SparseRows: sparse, StoredValues: table}
    return loops.get(getattr(rows, "instance_class", object), dense)


@by_type
def pack(rows: Type, targets: Type, panels: Type, at: Type) -> Loop:
    """Put up to one vector's worth of target rows in the panel at `panels.values[at]`."""
    return _for_layout(rows, _pack_dense, _pack_sparse, _pack_stored)


@by_type
def measure(metric: Type, rows: Type, sources: Type, panels: Type, at: Type, out: Type, starts: Type) -> Loop:
    """Write the metric between source k and the panel as a vector at `out[starts[k]]`."""
    return _for_layout(rows, _measure_dense, _measure_sparse, _measure_stored)


@jit_helper
def keep_panels(rows: Rows, targets: np.ndarray, panels: Panels) -> None:
    """Pack all the targets now, if `panels` has room to keep them."""
    width = lanes(panels.values)
    if panels.stride:
        for first in range(0, len(targets), width):
            pack(rows, targets[first : first + width], panels, first // width * panels.stride)


@jit_helper
def write_rows(
    formula: Formula,
    rows: Rows,
    sources: np.ndarray,
    targets: np.ndarray,
    panels: Panels,
    out: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Set `out[starts[k] + t]` to K(sources[k], targets[t]), writing whole vectors. Follows `keep_panels`."""
    width, at = lanes(out), index(0)
    for first in range(0, len(targets), width):
        if not panels.stride:
            pack(rows, targets[first : first + width], panels, at)
        measure(formula.metric, rows, sources, panels, at, out[first:], starts)
        apply_link(formula, out, starts, first)
        at += panels.stride
