"""Column sums by class: the statistics of the multinomial, complement and Bernoulli models."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from margrave.bayes.loops import counts as loops
from margrave.bayes.loops.blocks import dense_rows, require_memory, sparse_rows
from margrave.bayes.loops.classes import group_by_class, weights_of
from margrave.bayes.loops.counts import COUNTS, ValueRule, has_gaps
from margrave.bayes.old_pickles import OldRecord
from margrave.bayes.statistics import Targets, checked, expanded, merge_blocks
from margrave.runtime.aliases import Matrix, State
from margrave.runtime.threads import Team, spans

# The values in one task, which is a fraction of a millisecond's work.
_TASK_VALUES = 1 << 19
# A block holds at least this many rows for each class, so that merging blocks costs little beside counting.
_ROWS_PER_CLASS = 32

Counts = OldRecord  # Pickles from 0.2.0 look for this name here.


class ColumnSums(NamedTuple):
    """`total` is Σwx, and `missing` the summed weight of the rows with NaN, or None if there are none.

    Both have the shape (classes, columns).
    """

    total: np.ndarray
    missing: np.ndarray | None = None

    def merged(self, other: "ColumnSums") -> "ColumnSums":
        gaps = [part.missing for part in (self, other) if part.missing is not None]
        return ColumnSums(self.total + other.total, np.sum(gaps, axis=0) if gaps else None)

    def scaled(self, scales: np.ndarray) -> "ColumnSums":
        return ColumnSums(*(sums * scales[:, None] for sums in self if sums is not None))

    def expanded(self, positions: np.ndarray, classes: int) -> "ColumnSums":
        return ColumnSums(*(expanded(sums, positions, classes) for sums in self if sums is not None))

    def export(self) -> State:
        return self._asdict()

    @classmethod
    def from_state(cls, state: State, classes: int, width: int) -> "ColumnSums":
        missing = None if state["missing"] is None else checked(state["missing"], (classes, width), least=0)
        return cls(checked(state["total"], (classes, width), least=0), missing)


def sum_columns(X: Matrix, targets: Targets, rule: ValueRule, team: Team) -> ColumnSums:
    """Sum each class's values, as `rule` reads them."""
    (codes, weights, classes), (rows, width) = targets, X.shape
    require_memory(3 * classes * width, f"Counting {width:,} columns in {classes:,} classes", "Use fewer.")
    if not isinstance(X, np.ndarray):
        return _sum_sparse(X, targets, rule, team)

    def sum_block(block: slice) -> ColumnSums:
        values, own = dense_rows(X, block), (codes[block], weights_of(weights, block))
        total = np.zeros((classes, width))
        if not has_gaps(loops.count_dense(values, *own, rule, total)):
            return ColumnSums(total)
        missing = np.zeros((classes, width))
        loops.count_dense(gaps_of(values), *own, COUNTS, missing)
        return ColumnSums(total, missing)

    return merge_blocks(sum_block, spans(rows, max(_TASK_VALUES // width, _ROWS_PER_CLASS * classes)), team)


def _sum_sparse(X: sparse.csr_matrix, targets: Targets, rule: ValueRule, team: Team) -> ColumnSums:
    """Give each thread some classes. A block of rows would need its own copy of a wide table."""
    codes, weights, classes = targets
    order, starts = group_by_class(codes, classes)
    total, entries = np.empty((classes, X.shape[1])), sparse_rows(X, slice(0, X.shape[0]))

    def sum_classes(part: slice) -> bool:
        marks = starts[part.start : part.stop + 1]
        return has_gaps(loops.count_sparse(*entries, order, marks, weights, rule, total[part]))

    gaps = team.map(sum_classes, spans(classes, 1 + classes * _TASK_VALUES // (1 + 2 * X.nnz)))
    return ColumnSums(total, _sum_sparse(gaps_of(X), targets, COUNTS, team).total if any(gaps) else None)


def gaps_of(X: Matrix) -> Matrix:
    """Return 1 where X is NaN and 0 elsewhere, in X's own form."""
    if isinstance(X, np.ndarray):
        return np.isnan(X).astype(X.dtype)
    return sparse.csr_matrix((gaps_of(X.data), X.indices, X.indptr), X.shape)
