"""The linear scores of the multinomial, complement and Bernoulli models."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from margrave.bayes import count_loops as loops
from margrave.bayes.blocks import dense_rows, dense_whole, run_all, sparse_rows
from margrave.bayes.column_sums import COUNTS, Counts, gaps_of, passed
from margrave.bayes.count_loops import FEW_ROWS, MISSING, Rule
from margrave.bayes.matrices import LARGEST
from margrave.bayes.moments import ratio
from margrave.bayes.screening import Screen
from margrave.bayes.tiles import add_rows
from margrave.runtime.simd import LONGEST_SPAN, span_of
from margrave.runtime.threads import Team, spans

# Values of a table that one task writes: what fits the cache.
_TABLE_VALUES = 1 << 16
# With a table smaller than this, the saving is not worth compiling another loop.
_SMALL_TABLE = 1024
# From this many classes, winners are screened in float32.
_MANY_CLASSES = 40
# Making a screen costs about as much as reading the whole table this many times, so it waits for that.
_SCREEN_COST = 8
# Two sums of a class's weights, taken in different orders, may differ by this share. That is no absence.
_ROUNDING = 1e-11
# Beside a smaller α, a probability may round to 0 or its odds overflow, as if there were no smoothing.
_FAINT = 1e-100


def _new_table(width: int, classes: int) -> np.ndarray:
    """An empty (columns, classes) table, with room after it for a vector to overrun."""
    room = np.empty(width * classes + LONGEST_SPAN)
    room[-LONGEST_SPAN:] = 0
    return room[:-LONGEST_SPAN].reshape(width, classes)


def _table_of(values: np.ndarray) -> np.ndarray:
    table = _new_table(*values.shape)
    table[:] = values
    return table


class LinearScores:
    """score = bias + x @ table, with x read by `rule`. The table is (columns, classes), from `_new_table`."""

    _vetoes: Any = None
    _screen: Screen | None = None

    def __init__(self, table: np.ndarray, rule: Rule = COUNTS, bias: np.ndarray | None = None) -> None:
        self.table, self.rule, self.bias = table, rule, bias
        self._values_asked = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), vars(self) | {"_screen": None})

    def row_cost(self, X: Any) -> float:
        classes = self.table.shape[1]
        if sparse.issparse(X):
            return X.nnz / X.shape[0] * (1 + 0.05 * classes)
        return X.shape[1] * (0.3 + 0.02 * classes)

    def screen(self, X: Any, log_prior: np.ndarray) -> Screen | None:
        if self._screen is None and len(log_prior) >= _MANY_CLASSES and not self._vetoes:
            self._values_asked += X.nnz if sparse.issparse(X) else X.shape[0] * X.shape[1]
            if self._values_asked > _SCREEN_COST * len(self.table):
                self._screen = Screen(
                    self.table, log_prior if self.bias is None else log_prior + self.bias, self.rule
                )
        return self._screen

    def add_scores(self, X: Any, rows: slice, scores: np.ndarray) -> None:
        self._add(X, rows, scores)

    def _add(self, X: Any, rows: slice, scores: np.ndarray) -> int:
        if self.bias is not None:
            scores += self.bias[:, None]
        if sparse.issparse(X):
            data, indices, ends = sparse_rows(X, rows)
        else:
            X = dense_rows(X, rows)
            if len(X) >= FEW_ROWS or self.table.size < _SMALL_TABLE or self.rule[2] < 0:
                return passed(loops.add_dense(X, self.table, self.rule, scores))
            data, indices, ends = loops.listed(X)
        span = span_of(self.table.shape[1])
        return passed(loops.add_sparse(data, indices, ends, self.table, span, self.rule, scores))


def _rebuilt(kind: type, attributes: dict[str, Any]) -> Any:
    """Unpickle linear scores. Pickling alone would lose the room after the table."""
    scores: Any = object.__new__(kind)
    vars(scores).update(attributes, table=_table_of(attributes["table"]))
    return scores


class MultinomialScores(LinearScores):
    """Σⱼ xⱼ·ln θⱼ. Where θ may be 0, the sum is over finite terms, and `_vetoes` counts the others."""

    def __init__(self, table: np.ndarray, may_be_infinite: bool) -> None:
        self.log_prob = None
        self._vetoes: list[tuple[LinearScores, float]] = []
        if may_be_infinite:
            self.log_prob = table.copy()
            self._vetoes = [(LinearScores(_table_of(table == end)), end) for end in (np.inf, -np.inf)]
            table[np.isinf(table)] = 0
        super().__init__(table)

    @property
    def weights(self) -> np.ndarray:
        """(classes, columns)"""
        return (self.table if self.log_prob is None else self.log_prob).T

    def add_scores(self, X: Any, rows: slice, scores: np.ndarray) -> None:
        self._add(X, rows, scores)
        for vetoes, end in self._vetoes:
            hits = np.zeros_like(scores)
            vetoes.add_scores(X, rows, hits)
            scores[(hits > 0) & (scores > -np.inf)] = min(end, LARGEST)

    def contributions(self, X: Any, chosen: np.ndarray, rival: np.ndarray) -> Any:
        parts = sparse.coo_matrix(X if sparse.issparse(X) else dense_whole(X))
        gain = self.weights[chosen[parts.row], parts.col] - self.weights[rival[parts.row], parts.col]
        parts.data = np.where(parts.data > 0, parts.data * gain, 0)
        return parts.tocsr() if sparse.issparse(X) else parts.toarray()


def _log_table(counts: np.ndarray, write: Callable[[int, np.ndarray], Any], team: Team) -> tuple[Any, Any]:
    """The logarithm of the table that `write(first column, part)` fills, and what each call returned."""
    table = _new_table(*counts.shape[::-1])

    def fill(part: slice) -> Any:
        result = write(part.start, table[part])
        with np.errstate(divide="ignore"):
            np.log(table[part], out=table[part])
        return result

    return table, run_all(team, fill, spans(len(table), 1 + _TABLE_VALUES // len(counts)))


def _log_shares(counts: np.ndarray, alpha: np.ndarray, team: Team) -> np.ndarray:
    """ln θ, where θ = (count + α) / Σ(count + α) over the columns, or uniform where that sum is 0."""
    mass = counts.sum(axis=1) + alpha.sum()
    if not np.isfinite(mass).all():
        raise ValueError("The counts are so large that their sum overflows. Rescale them.")
    table, _ = _log_table(
        counts, lambda first, out: loops.write_shares(counts, alpha, mass, first, out), team
    )
    table[:, mass == 0] = -np.log(len(table))
    return table


def multinomial_scores(counts: Counts, alpha: np.ndarray, team: Team) -> MultinomialScores:
    return MultinomialScores(_log_shares(counts.total, alpha, team), alpha.min() < _FAINT)


def complement_scores(counts: Counts, alpha: np.ndarray, norm: bool, team: Team) -> MultinomialScores:
    """Rennie et al. (2003): -ln θ of all the other classes' counts, divided by its sum if `norm`."""
    table = _log_shares(loops.complements(counts.total), alpha, team)
    if norm and alpha.min() < _FAINT and np.isinf(table).any():
        raise ValueError("With norm=True, a count of zero has no weight unless it is smoothed. Raise alpha.")
    table *= -ratio(1.0, -table.sum(axis=0)) if norm else -1
    return MultinomialScores(table, alpha.min() < _FAINT)


class BernoulliScores(LinearScores):
    """Σⱼ ln(1 - pⱼ) + Σⱼ xⱼ·ln(pⱼ / (1 - pⱼ)), less the first term of each column that is missing."""

    def __init__(
        self, counts: Counts, class_weight: np.ndarray, alpha: np.ndarray, rule: Rule, team: Team
    ) -> None:
        seen = class_weight[:, None]
        if counts.missing is not None:
            seen = np.maximum(seen - counts.missing, counts.total)
        if not alpha.all():
            is_rounding = (seen - counts.total <= _ROUNDING * class_weight[:, None]) & (alpha == 0)
            seen = np.where(is_rounding, counts.total, seen)
        self.threshold = None if np.isnan(rule[2]) else rule[2]
        self._counts, self._seen, self._alpha = counts.total, seen, alpha

        def write(first: int, out: np.ndarray) -> np.ndarray:
            log_none = np.zeros(len(seen))
            loops.write_odds(counts.total, seen, alpha, first, out, log_none)
            return log_none

        if alpha.min() >= _FAINT:
            table, sums = _log_table(counts.total, write, team)
            super().__init__(table, rule, np.sum(sums, axis=0))
            return
        # A probability may be 0 or 1. Sum the finite terms, and count the others.
        yes, no = self.log_probs()
        never, always = np.isinf(yes), np.isinf(no)
        yes[never], no[always] = 0, 0
        super().__init__(_table_of((yes - no).T), rule, no.sum(axis=1))
        self._vetoes = LinearScores(_table_of((1.0 * never - always).T), rule, 1.0 * always.sum(axis=1))

    def log_probs(self, columns: Any = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """ln p and ln(1 - p), each (classes, columns). With nothing seen and no smoothing, p is ½."""
        counts, seen = self._counts[:, columns], np.broadcast_to(self._seen, self._counts.shape)[:, columns]
        alpha = self._alpha[columns] + (seen + self._alpha[columns] == 0)
        with np.errstate(divide="ignore"):
            yes, no = (
                np.log((part + alpha) / (seen + 2 * alpha)) for part in (counts, (seen - counts).clip(0))
            )
        return yes, no

    def add_scores(self, X: Any, rows: slice, scores: np.ndarray) -> None:
        met = self._add(X, rows, scores)
        hits = np.zeros(0)
        if self._vetoes is not None:
            hits = np.zeros_like(scores)
            self._vetoes.add_scores(X, rows, hits)
        if met & MISSING:
            gaps = sparse.csr_matrix(
                gaps_of(X[rows] if sparse.issparse(X) else dense_rows(X, rows)), copy=True
            )
            gaps.eliminate_zeros()
            columns = np.unique(gaps.indices)
            gaps, no, every = gaps[:, columns], self.log_probs(columns)[1].T, np.arange(gaps.shape[0])
            add_rows(scores, every, -(gaps @ np.where(np.isinf(no), 0, no)))
            if hits.size:
                add_rows(hits, every, -(gaps @ np.isinf(no)))
        if hits.size:
            scores[hits > 0] = -np.inf

    def contributions(self, X: Any, chosen: np.ndarray, rival: np.ndarray) -> np.ndarray:
        X = dense_whole(X)
        x = X if np.isnan(self.rule[2]) else np.greater(X, np.float64(self.rule[2])) * 1.0
        yes, no = (table[chosen] - table[rival] for table in self.log_probs())
        return np.where(np.isnan(X), 0, np.where(x > 0, x * yes, 0) + np.where(x < 1, (1 - x) * no, 0))
