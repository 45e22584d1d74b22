"""Kernel values one tile at a time: any number of *source* rows against one *panel*.

A panel is 64 *target* rows in float32, or 32 in float64. It is stored column by column, so that each lane
works on its own target and sources are read where they lie.
A value never depends on the tile that it falls in.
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
from margrave.kernels.rows import ExpandedRows, Rows, SparseRows, StoredValues, values_of
from margrave.runtime.jit import by_type, index, jit_helper, jit_inline
from margrave.runtime.simd import (
    PANEL_VECTORS,
    SQUARE,
    aligned_empty,
    copy_transposed,
    fma,
    full,
    item,
    lanes,
    load,
    load_like,
    maximum,
    panel_lanes,
    panel_zeros,
    store,
    where_greater,
)
from margrave.runtime.vector_type import Vector

Loop = Callable[..., None]

# This many sources share each load of the panel. Their totals and the panel's column fill the registers.
SOURCES_AT_ONCE = 6
# A tile of this many sources stays in the first-level cache until it is finished.
TILE_SOURCES = 8 * SOURCES_AT_ONCE
# Dense columns are taken in blocks of this many, which stay in the first-level cache. float32 sums each block
# apart, to keep the bound on its rounding small. float64 sums straight on, as a list of entries does.
COLUMNS_AT_ONCE = 64
# Sums over each sparse target: of its squares, of its positive entries and of its negative ones.
_SQUARES, _POSITIVE, _NEGATIVE, _DENSE_SOURCE = range(4)


class Panels(NamedTuple):
    """Room for panels. Dense ones lie `stride` apart; with `stride` 0 each takes the place of the last.

    A panel of `ExpandedRows` has their squared lengths as one more column.
    A sparse panel holds only the columns that its rows use. `columns[0]` counts them and
    `columns[1:]` lists them; `slots` maps a column to its place in that list, or to 0, a column of zeros.
    """

    values: np.ndarray
    stride: int
    columns: np.ndarray
    slots: np.ndarray
    spare: np.ndarray  # A vector for each of the targets' sums, then one source scattered over the slots.


class Tile(NamedTuple):
    """Where to put the values of some sources against so many `targets`, of one panel or of kept ones.

    Source k has the entries from `values[starts[k]]`. The rest of a panel's width there may be overwritten.
    """

    sources: np.ndarray
    targets: int
    values: np.ndarray
    starts: np.ndarray


_NO_INDICES = np.zeros(0, np.int32)


def make_panels(rows: Rows, keep: int = 0) -> Panels:
    """Room for one panel of these rows or, if they are dense, for `keep` rows at once."""
    dtype = values_of(rows).dtype
    width = panel_lanes(dtype)
    if isinstance(rows, StoredValues):
        return Panels(np.zeros(0, dtype), 0, np.zeros(width, np.int32), _NO_INDICES, np.zeros(0, dtype))
    if isinstance(rows, SparseRows):
        used = 1 + min(rows.width, len(rows.data), width * int(np.diff(rows.indptr).max(initial=0)))
        values, spare = aligned_empty(used * width, dtype), np.zeros(_DENSE_SOURCE * width + used, dtype)
        return Panels(values, 0, np.zeros(used, np.int32), np.zeros(rows.width, np.int32), spare)
    size = (values_of(rows).shape[1] + 1) * width
    values = aligned_empty(size * max(1, -(-keep // width)), dtype)
    values[-size:] = 0  # Unused lanes are computed with, and stray subnormal numbers there would be slow.
    return Panels(values, size if keep else 0, _NO_INDICES, _NO_INDICES, values[:0])


@jit_inline
def panel_width(array: np.ndarray) -> int:
    """`simd.panel_lanes`, for compiled code."""
    return PANEL_VECTORS * lanes(array)


def _pack_dense(rows: np.ndarray, targets: np.ndarray, panels: Panels, at: int) -> None:
    width, columns = panel_width(rows), rows.shape[1]
    values = panels.values[at:]
    filled = len(targets) // lanes(rows) * lanes(rows)
    if filled < len(targets):
        for column in range(columns + 1):
            store(values, column * width + filled, full(values, 0))
    whole_lanes, whole_columns = len(targets) // SQUARE * SQUARE, columns // SQUARE * SQUARE
    for first in range(0, whole_columns, 64):  # A stretch of the panel that fits the first-level cache.
        for lane in range(0, whole_lanes, SQUARE):
            for column in range(first, min(first + 64, whole_columns), SQUARE):
                copy_transposed(rows, targets[lane:], columns, column, values, column * width + lane, width)
    for lane in range(len(targets)):
        start = item(targets, lane) * columns
        for column in range(whole_columns if lane < whole_lanes else 0, columns):
            values[np.uintp(column * width + lane)] = item(rows, start + column)


_pack_values = jit_helper(_pack_dense)


def _pack_expanded(rows: ExpandedRows, targets: np.ndarray, panels: Panels, at: int) -> None:
    _pack_values(rows.values, targets, panels, at)
    squares = panels.values[at + rows.values.shape[1] * panel_width(rows.values) :]
    for lane in range(len(targets)):
        squares[lane] = item(rows.squares, item(targets, lane))


def _pack_sparse(rows: SparseRows, targets: np.ndarray, panels: Panels, at: int) -> None:
    values, columns, slots = panels.values, panels.columns, panels.slots
    width = panel_width(values)
    for slot in range(1, columns[0] + 1):
        slots[np.uintp(item(columns, slot))] = 0
    store(values, 0, panel_zeros(values))
    used = 0
    for lane in range(len(targets)):
        row = item(targets, lane)
        positive = negative = 0.0
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            column = item(rows.indices, entry)
            if item(slots, column) == 0:
                used += 1
                slots[column], columns[used] = used, column
                store(values, used * width, panel_zeros(values))
            value = values[np.uintp(item(slots, column) * width + lane)] = item(rows.data, entry)
            positive, negative = (positive + value, negative) if value > 0 else (positive, negative + value)
        panels.spare[_SQUARES * width + lane] = rows.squares[row]
        panels.spare[_POSITIVE * width + lane], panels.spare[_NEGATIVE * width + lane] = positive, negative
    columns[0] = used


def _pack_stored(rows: StoredValues, targets: np.ndarray, panels: Panels, at: int) -> None:
    for lane in range(len(panels.columns)):
        panels.columns[lane] = item(targets, min(lane, len(targets) - 1))


@jit_inline
def _add_terms(
    metric: int, total: Vector, rows: np.ndarray, start: int, first: int, last: int, panel: np.ndarray
) -> Vector:
    """Add the terms of columns first:last, for the source whose row begins at `rows.flat[start]`."""
    for column in range(first, last):
        s = load_like(panel, column * panel_width(panel), total)
        total = add_term(metric, total, s, item(rows, start + column))
    return total


@jit_inline
def _is_double(array: np.ndarray) -> bool:
    """A panel holds 32 float64 values, and unlike `itemsize` its width is known at compile time."""
    return panel_width(array) == 32


@jit_inline
def _begin_block(out: np.ndarray, at: int, first: int) -> Vector:
    return load(out, at) if _is_double(out) and first else full(out, 0)


@jit_inline
def _end_block(out: np.ndarray, at: int, first: int, total: Vector) -> None:
    store(out, at, total + load(out, at) if not _is_double(out) and first else total)


@jit_inline
def _measure_many(metric: int, rows: np.ndarray, panel: np.ndarray, tile: Tile) -> None:
    sources, count, values, starts = tile
    columns, width = rows.shape[1], panel_width(panel)
    whole = len(sources) - len(sources) % SOURCES_AT_ONCE
    for first in range(0, columns, COLUMNS_AT_ONCE):
        last = min(first + COLUMNS_AT_ONCE, columns)
        for k in range(0, whole, SOURCES_AT_ONCE):
            x0, x1, x2 = item(sources, k), item(sources, k + 1), item(sources, k + 2)
            x3, x4, x5 = item(sources, k + 3), item(sources, k + 4), item(sources, k + 5)
            for lane in range(0, count, lanes(panel)):
                t0 = _begin_block(values, item(starts, k) + lane, first)
                t1 = _begin_block(values, item(starts, k + 1) + lane, first)
                t2 = _begin_block(values, item(starts, k + 2) + lane, first)
                t3 = _begin_block(values, item(starts, k + 3) + lane, first)
                t4 = _begin_block(values, item(starts, k + 4) + lane, first)
                t5 = _begin_block(values, item(starts, k + 5) + lane, first)
                for column in range(first, last):
                    s = load(panel, column * width + lane)
                    t0 = add_term(metric, t0, s, item(rows, x0 * columns + column))
                    t1 = add_term(metric, t1, s, item(rows, x1 * columns + column))
                    t2 = add_term(metric, t2, s, item(rows, x2 * columns + column))
                    t3 = add_term(metric, t3, s, item(rows, x3 * columns + column))
                    t4 = add_term(metric, t4, s, item(rows, x4 * columns + column))
                    t5 = add_term(metric, t5, s, item(rows, x5 * columns + column))
                _end_block(values, item(starts, k) + lane, first, t0)
                _end_block(values, item(starts, k + 1) + lane, first, t1)
                _end_block(values, item(starts, k + 2) + lane, first, t2)
                _end_block(values, item(starts, k + 3) + lane, first, t3)
                _end_block(values, item(starts, k + 4) + lane, first, t4)
                _end_block(values, item(starts, k + 5) + lane, first, t5)
        # A lone source takes the whole panel, to keep as many sums going.
        for k in range(whole, len(sources)):
            at, total = item(starts, k), panel_zeros(panel)
            if first and _is_double(values):
                total = load_like(values, at, total)
            total = _add_terms(metric, total, rows, item(sources, k) * columns, first, last, panel)
            if first and not _is_double(values):
                total = total + load_like(values, at, total)
            store(values, at, total)


def _measure_dense(metric: int, rows: np.ndarray, panels: Panels, at: int, tile: Tile) -> None:
    width = panel_width(rows)
    for first in range(0, tile.targets, width):
        panel = panels.values[at + first // width * panels.stride :]
        part = Tile(tile.sources, min(width, tile.targets - first), tile.values[first:], tile.starts)
        # Each call has a constant metric, and so compiles to a loop without branches.
        if metric == SQUARED:
            _measure_many(index(SQUARED), rows, panel, part)
        elif metric == DOT:
            _measure_many(index(DOT), rows, panel, part)
        elif metric == CHI2:
            _measure_many(index(CHI2), rows, panel, part)
        else:
            _measure_many(index(MINIMUM), rows, panel, part)


def _measure_expanded(metric: int, rows: ExpandedRows, panels: Panels, at: int, tile: Tile) -> None:
    sources, targets, values, starts = tile
    width, is_listed = panel_width(values), len(rows.indptr) > 0
    for first in range(0, targets, width):
        panel, out = panels.values[at + first // width * panels.stride :], values[first:]
        if not is_listed:
            _measure_many(
                index(DOT), rows.values, panel, Tile(sources, min(width, targets - first), out, starts)
            )
        for k in range(len(sources)):
            row, total = item(sources, k), panel_zeros(panel)
            if is_listed:
                for entry in range(item(rows.indptr, row), item(rows.indptr, row + 1)):
                    s = load_like(panel, item(rows.indices, entry) * width, total)
                    total = fma(s, item(rows.data, entry), total)
            else:
                total = load_like(out, item(starts, k), total)
            squares = load_like(panel, rows.values.shape[1] * width, total) + item(rows.squares, row)
            store(out, item(starts, k), _as_distance(fma(total, -2, squares)))


@jit_inline
def _as_distance(total: Vector) -> Vector:
    """Rounding can leave a distance below 0. NaN comes of a huge target, and stays: its kernel value is 0."""
    return where_greater(0, total, 0, total)


def _measure_sparse(metric: int, rows: SparseRows, panels: Panels, at: int, tile: Tile) -> None:
    sources, _, out, starts = tile
    panel, slots = panels.values, panels.slots
    width, zero = panel_width(panel), panel_zeros(panel)
    source = panels.spare[_DENSE_SOURCE * width :]
    for k in range(len(sources)):
        row = item(sources, k)
        first, last = item(rows.indptr, row), item(rows.indptr, row + 1)
        total = zero
        if metric == DOT or metric == EXPANDED:  # noqa: SIM109
            for entry in range(first, last):
                s = load_like(panel, item(slots, item(rows.indices, entry)) * width, zero)
                total = fma(s, item(rows.data, entry), total)
            if metric == EXPANDED:
                squares = load_like(panels.spare, _SQUARES * width, zero) + item(rows.squares, row)
                total = _as_distance(fma(total, -2, squares))
        elif metric == MINIMUM:
            for entry in range(first, last):
                s = load_like(panel, item(slots, item(rows.indices, entry)) * width, zero)
                total = add_term(index(MINIMUM), total + maximum(0 - s, 0), s, item(rows.data, entry))
            total = total + load_like(panels.spare, _NEGATIVE * width, zero)
        elif metric == CHI2_EXPANDED:
            for entry in range(first, last):
                s = load_like(panel, item(slots, item(rows.indices, entry)) * width, zero)
                total = add_term(index(CHI2), total - s, s, item(rows.data, entry))
            total = _as_distance(total + load_like(panels.spare, _POSITIVE * width, zero))
        else:
            # A zero against a value counts too, so the row is made dense over the panel's columns.
            for entry in range(first, last):
                slot = item(slots, item(rows.indices, entry))
                if slot:
                    source[slot] = item(rows.data, entry)
                else:
                    total = add_term(metric, total, zero, item(rows.data, entry))
            total = total + _add_terms(metric, zero, source, index(0), index(0), panels.columns[0] + 1, panel)
            for entry in range(first, last):
                source[item(slots, item(rows.indices, entry))] = 0
        store(out, item(starts, k), total)


def _measure_stored(metric: int, rows: StoredValues, panels: Panels, at: int, tile: Tile) -> None:
    sources, count, out, starts = tile
    for k in range(len(sources)):
        start, to = item(rows.starts, item(sources, k)), item(starts, k)
        for lane in range(count + -count % lanes(out)):
            out[np.uintp(to + lane)] = item(rows.values, start + item(panels.columns, lane))


def _for_layout(rows: Type, dense: Loop, expanded: Loop, sparse: Loop, stored: Loop) -> Loop:
    loops: dict[type, Loop] = {ExpandedRows: expanded, SparseRows: sparse, StoredValues: stored}
    return loops.get(getattr(rows, "instance_class", object), dense)


@by_type
def pack(rows: Type, targets: Type, panels: Type, at: Type) -> Loop:
    """Put up to one panel's worth of target rows in the panel at `panels.values[at]`."""
    return _for_layout(rows, _pack_dense, _pack_expanded, _pack_sparse, _pack_stored)


@by_type
def measure(metric: Type, rows: Type, panels: Type, at: Type, tile: Type) -> Loop:
    """Fill a tile with the metric between its sources and the panel at `panels.values[at]`."""
    return _for_layout(rows, _measure_dense, _measure_expanded, _measure_sparse, _measure_stored)


@jit_helper
def keep_panels(rows: Rows, targets: np.ndarray, panels: Panels) -> None:
    """Pack all the targets now, if `panels` has room to keep them."""
    width = panel_width(panels.values)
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
    """Set `out[starts[k] + t]` to K(sources[k], targets[t]), writing whole panels. Follows `keep_panels`."""
    # A call costs as much as one source's values, so a few sources take all the kept panels in one.
    step = len(targets) if panels.stride and len(sources) <= 2 * SOURCES_AT_ONCE else panel_width(out)
    for first in range(0, len(targets), max(step, 1)):
        if not panels.stride:
            pack(rows, targets[first : first + step], panels, index(0))
        count, at = min(step, len(targets) - first), first // panel_width(out) * panels.stride
        for base in range(0, len(sources), TILE_SOURCES):
            some = slice(base, base + TILE_SOURCES)
            measure(formula.metric, rows, panels, at, Tile(sources[some], count, out[first:], starts[some]))
            apply_link(formula, out, starts[some], first, count)
