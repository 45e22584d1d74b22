"""Keeping kernel values that cost more to compute than to read."""

import numpy as np

from margrave.kernels.costs import WHOLE_PANELS
from margrave.kernels.functions import Formula
from margrave.kernels.gram import Block, Gram, StoredGram, stored_product
from margrave.kernels.products import compute_rows
from margrave.kernels.rows import StoredValues, plain
from margrave.kernels.tiles import make_panels
from margrave.runtime.jit import jit
from margrave.runtime.simd import SQUARE, aligned_empty, copy_transposed, whole_panels
from margrave.runtime.threads import spans

# About this share of a working set does not move, and so needs no whole row.
_IDLE_SHARE = 0.25


class RowCache(Gram):
    """The most recently used rows of a Gram matrix, over the columns that the solver works on.

    Rows stay at full length while they all fit, because dropped rows must be brought up to date in the
    end. Once the cache is full, it starts afresh with shorter rows when half the columns are out of use.
    """

    def __init__(self, gram: Gram, budget: int) -> None:
        super().__init__(gram.team)
        self._gram, self._budget = gram, budget
        self.diagonal, self.rounding, self.dtype = gram.diagonal, gram.rounding, gram.dtype
        self.cost, self.is_float32 = StoredGram.cost, gram.is_float32
        self._values = np.zeros(0, gram.dtype)
        self._reset(np.zeros(0, np.intp))

    def focus(self, targets: np.ndarray) -> None:
        is_full = self._last_used.all()
        if not self._covers(targets) or (is_full and 2 * len(targets) <= len(self._columns)):
            self._reset(targets)

    def block(self, members: np.ndarray) -> Block:
        missing = np.count_nonzero(self._table.starts[self._place[members]] < 0)
        is_wasteful = _IDLE_SHARE * missing * len(self._columns) > len(members) ** 2 / 2
        if is_wasteful or len(members) > len(self._owners):
            return self._gram.block(members)
        return Block(Formula(), self._table, self._fetch(members), 1)

    def product(self, targets: np.ndarray, sources: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if len(sources) > len(self._owners) or not (self._covers(targets) and self._covers(sources)):
            return self._gram.product(targets, sources, weights)
        return stored_product(self.team, self._table, self._place[targets], self._fetch(sources), weights)

    def _covers(self, rows: np.ndarray) -> bool:
        return bool((self._place[rows] >= 0).all())

    def _reset(self, columns: np.ndarray) -> None:
        self._columns = columns
        self._place = np.full(len(self.diagonal), -1)
        self._place[columns] = np.arange(len(columns))
        self._stride = whole_panels(len(columns), self.dtype)
        capacity = min(len(columns), self._budget // (self._stride * self.dtype.itemsize or 1))
        if len(self._values) < capacity * self._stride:  # Pages are taken only as rows are written.
            self._values = aligned_empty(capacity * self._stride, self.dtype)
        self._table = StoredValues(plain(self._values), np.full(len(columns), -1))
        self._owners = np.full(capacity, -1)
        self._last_used = np.zeros(capacity, np.intp)
        self._clock = 0

    def _fetch(self, rows: np.ndarray) -> np.ndarray:
        """Make these rows present, and return their places in the table."""
        places, starts = self._place[rows], self._table.starts
        self._clock += 1
        is_present = starts[places] >= 0
        self._last_used[starts[places[is_present]] // self._stride] = self._clock
        missing = np.unique(places[~is_present])
        if len(missing):
            slots = np.argsort(self._last_used, kind="stable")[: len(missing)]
            evicted = self._owners[slots]
            starts[evicted[evicted >= 0]] = -1
            self._owners[slots], self._last_used[slots] = missing, self._clock
            starts[missing] = slots * self._stride
            self._gram.write_rows(self._columns[missing], self._columns, self._values, starts[missing])
        return places


def whole_matrix(gram: Gram, formula: Formula | None = None) -> np.ndarray:
    """Compute the whole matrix, with each row padded to whole panels. `formula` replaces the kernel's own.

    The threads compute strips of the lower triangle, and mirror them.
    """
    size, stride = len(gram.diagonal), whole_panels(len(gram.diagonal), gram.dtype)
    own_formula, data, members, _ = gram.block(np.arange(size))
    values = aligned_empty(size * stride, gram.dtype)
    matrix = values.reshape(size, stride)

    def fill(strip: slice) -> None:
        sources, starts = members[strip.start :], np.arange(strip.start, size) * stride
        panels, out = make_panels(data), values[strip.start :]
        compute_rows(formula or own_formula, data, sources, members[strip], panels, out, starts)
        _mirror(matrix, strip.start, strip.stop)

    gram.team.map(fill, spans(size, WHOLE_PANELS))
    matrix[:, size:] = 0  # The mirroring leaves the padding unwritten.
    return matrix


def block_rows(gram: Gram, members: np.ndarray, first: int) -> np.ndarray:
    """The kernel of `members[first:]` against all the members, in float64."""
    formula, data, members, _ = gram.block(members)
    values = np.empty((len(members) - first, whole_panels(len(members), gram.dtype)), gram.dtype)
    starts = np.arange(len(values)) * values.shape[1]
    compute_rows(formula, data, members[first:], members, make_panels(data), values.ravel(), starts)
    return values[:, : len(members)].astype(np.float64, copy=False)


def stored_gram(gram: Gram, matrix: np.ndarray, subset: np.ndarray | None = None) -> StoredGram:
    """A stand-in for `gram` that reads its values from `matrix`."""
    table = StoredGram(gram.team, matrix, subset)
    table.rounding, table.is_float32 = (
        gram.rounding[slice(None) if subset is None else subset],
        gram.is_float32,
    )
    return table


@jit
def _mirror(matrix: np.ndarray, first: int, last: int) -> None:
    """Copy the strip of columns first:last below the diagonal to the same rows above it."""
    stride = matrix.shape[1]
    whole = last + (len(matrix) - last) // SQUARE * SQUARE
    for column in range(last, whole, SQUARE):
        for row in range(first, last, SQUARE):
            below, above = column * stride + row, row * stride + column
            copy_transposed(matrix, None, stride, below, matrix, above, stride)
    for row in range(first, last):
        for column in range(whole, len(matrix)):
            matrix[row, column] = matrix[column, row]
