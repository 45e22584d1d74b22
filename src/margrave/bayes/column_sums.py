"""Column sums by class: the statistics of the multinomial, complement and Bernoulli models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margrave.bayes import count_loops as loops
from margrave.bayes.batches import Batch, group_by_class, placed, weights_of
from margrave.bayes.blocks import UnusableValueError, dense_rows, fold, run_all, sparse_rows
from margrave.bayes.count_loops import MISSING, UNUSABLE, Rule
from margrave.bayes.matrices import LARGEST
from margrave.bayes.memory import require_memory
from margrave.bayes.states import checked
from margrave.runtime.threads import spans

COUNTS: Rule = (0.0, LARGEST, np.nan)
# Values in one task: a fraction of a millisecond's work.
_TASK_VALUES = 1 << 19
# Rows that a block holds for each class, at least, so that merging blocks costs little beside counting.
_ROWS_PER_CLASS = 32


def presence_rule(threshold: float | None) -> Rule:
    """How a Bernoulli model reads values."""
    return (0.0, 1.0, np.nan) if threshold is None else (-LARGEST, LARGEST, float(threshold))


@dataclass(frozen=True, slots=True)
class Counts:
    """total: (classes, columns), Σwx. missing: the summed weight of the rows with NaN, or None if none."""

    total: np.ndarray
    missing: np.ndarray | None = None

    def merged(self, other: "Counts") -> "Counts":
        gaps = [part.missing for part in (self, other) if part.missing is not None]
        return Counts(self.total + other.total, np.sum(gaps, axis=0) if gaps else None)

    def scaled(self, scales: np.ndarray) -> "Counts":
        return self._mapped(lambda array: array * scales[:, None])

    def placed(self, positions: np.ndarray, classes: int) -> "Counts":
        return self._mapped(lambda array: placed(array, positions, classes))

    def _mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "Counts":
        return Counts(function(self.total), None if self.missing is None else function(self.missing))


def export_counts(counts: Counts) -> dict[str, Any]:
    return {"total": counts.total, "missing": counts.missing}


def import_counts(state: dict[str, Any], classes: int, width: int) -> Counts:
    missing = None if state["missing"] is None else checked(state["missing"], (classes, width), least=0)
    return Counts(checked(state["total"], (classes, width), least=0), missing)


def count(X: Any, batch: Batch, rule: Rule) -> Counts:
    classes, (rows, width) = len(batch.class_weight), X.shape
    require_memory(3 * classes * width, f"Counting {width:,} columns in {classes:,} classes", "Use fewer.")
    if sparse.issparse(X):
        return _count_sparse(X, batch, rule)

    def count_block(block: slice) -> Counts:
        values, own = dense_rows(X, block), (batch.codes[block], weights_of(batch.weights, block))
        total = np.zeros((classes, width))
        if not passed(loops.count_dense(values, *own, rule, total)) & MISSING:
            return Counts(total)
        missing = np.zeros((classes, width))
        loops.count_dense(gaps_of(values), *own, COUNTS, missing)
        return Counts(total, missing)

    return fold(batch.team, count_block, spans(rows, max(_TASK_VALUES // width, _ROWS_PER_CLASS * classes)))


def _count_sparse(X: Any, batch: Batch, rule: Rule) -> Counts:
    classes = len(batch.class_weight)
    order, starts = group_by_class(batch.codes, classes)
    total, entries = np.empty((classes, X.shape[1])), sparse_rows(X, slice(0, X.shape[0]))

    def count_classes(part: slice) -> int:
        marks = starts[part.start : part.stop + 1]
        return passed(loops.count_sparse(*entries, order, marks, batch.weights, rule, total[part]))

    met = run_all(batch.team, count_classes, spans(classes, 1 + classes * _TASK_VALUES // (1 + 2 * X.nnz)))
    return Counts(total, _count_sparse(gaps_of(X), batch, COUNTS).total if any(met) else None)


def gaps_of(X: Any) -> Any:
    """1 where X is NaN and 0 elsewhere, in X's own form."""
    if sparse.issparse(X):
        return sparse.csr_matrix((gaps_of(X.data), X.indices, X.indptr), X.shape)
    return np.isnan(X).astype(X.dtype)


def passed(met: int) -> int:
    """What a loop met, unless that was unusable."""
    if met & UNUSABLE:
        raise UnusableValueError("X contains a value that is out of range.")
    return met
