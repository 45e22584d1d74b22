"""The linear scores of the multinomial, complement and Bernoulli models."""

from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np
from scipy import sparse

from margrave.bayes.column_sums import ColumnSums, gaps_of
from margrave.bayes.loops import counts as loops
from margrave.bayes.loops.blocks import dense_rows, dense_whole, sparse_rows
from margrave.bayes.loops.counts import COUNTS, FEW_ROWS, LARGEST, ValueRule, has_gaps, presence_rule
from margrave.bayes.loops.screening import UNDECIDED, Screen
from margrave.bayes.loops.tiles import add_rows
from margrave.bayes.old_pickles import OldRecord
from margrave.bayes.scoring import Scorer, in_blocks, score_rows
from margrave.bayes.statistics import ratio
from margrave.kernels.rows import plain
from margrave.runtime.aliases import Matrix
from margrave.runtime.errors import InputError
from margrave.runtime.simd import LONGEST_SPAN, span_of
from margrave.runtime.threads import Team, spans

Result = TypeVar("Result")

# One task writes this many values of a table, which fit in the cache.
_TABLE_VALUES = 1 << 16
# With a smaller table, the loop for a few rows saves too little to be worth compiling.
_SMALL_TABLE = 1024
# From this many classes, winners are screened in float32.
_MANY_CLASSES = 40
# Making a screen costs about as much as reading the table this many times, so it waits for that much work.
_SCREEN_COST = 8
# The rows that the screen left undecided are copied this many at a time.
_UNDECIDED_ROWS = 1024
# Two sums of a class's weights, taken in different orders, may differ by this share. That is no absence.
_ROUNDING = 1e-11
# Beside a smaller α, a probability may round to 0 or its odds overflow, as if there were no smoothing.
_TINY_ALPHA = 1e-100

_rebuilt = OldRecord  # Pickles from 0.2.0 look for this name here.


def _new_table(width: int, classes: int) -> np.ndarray:
    """Return an empty (columns, classes) table. Its `base` is flat, with room for a last vector load."""
    room = np.empty(width * classes + LONGEST_SPAN)
    room[-LONGEST_SPAN:] = 0
    return room[:-LONGEST_SPAN].reshape(width, classes)


def _table_of(values: np.ndarray) -> np.ndarray:
    table = _new_table(*values.shape)
    table[:] = values
    return table


class LinearScores(Scorer[Matrix]):
    """score = bias + x @ table, with x read by `rule`. The table is finite, and comes from `_new_table`.

    Without smoothing, some weights are infinite, and 0·∞ would give NaN. So the table holds 0 for those,
    and each of `_infinities` pairs scores that count a row's infinite terms with the score that they force.
    """

    def __init__(self, table: np.ndarray, rule: ValueRule = COUNTS, bias: np.ndarray | None = None) -> None:
        self._table, self._rule, self._bias = table, rule, bias
        self._infinities: list[tuple[LinearScores, float]] = []
        self._screen: Screen | None = None
        self._values_scored = 0

    def row_cost(self, X: Matrix) -> float:
        classes = self._table.shape[1]
        if isinstance(X, np.ndarray):
            return X.shape[1] * (0.3 + 0.02 * classes)
        return X.nnz / X.shape[0] * (1 + 0.05 * classes)

    def winners(self, X: Matrix, log_prior: np.ndarray, n_jobs: int | None) -> np.ndarray:
        if self._screen is None and len(log_prior) >= _MANY_CLASSES and not self._infinities:
            self._values_scored += X.size  # A sparse matrix's size is its number of entries.
            if self._values_scored > _SCREEN_COST * len(self._table):
                bias = log_prior if self._bias is None else log_prior + self._bias
                self._screen = Screen(self._table, bias, self._rule)
        if (screen := self._screen) is None:
            return score_rows(self, log_prior, X, None, n_jobs)
        out = np.empty(X.shape[0], np.intp)
        in_blocks(
            lambda rows: screen.write_winners(X, rows, out[rows]), len(out), screen.block_rows(X), n_jobs
        )
        undecided = (out == UNDECIDED).nonzero()[0]
        for part in spans(len(undecided), _UNDECIDED_ROWS):
            out[undecided[part]] = score_rows(self, log_prior, X[undecided[part]], None, n_jobs)
        return out

    def add_scores(self, X: Matrix, rows: slice, scores: np.ndarray) -> None:
        self._add_finite(X, rows, scores)
        for counter, score in self._infinities:
            hits = np.zeros_like(scores)
            counter.add_scores(X, rows, hits)
            scores[(hits > 0) & (scores > -np.inf)] = score

    def _add_finite(self, X: Matrix, rows: slice, scores: np.ndarray) -> bool:
        """Add bias + x @ table, with NaN read as 0. Return whether there was any NaN."""
        padded = cast(np.ndarray, self._table.base)
        if self._bias is not None:
            scores += self._bias[:, None]
        if isinstance(X, np.ndarray):
            block = dense_rows(X, rows)
            # Under a negative threshold zeros are present, so they cannot be skipped.
            if len(block) >= FEW_ROWS or self._table.size < _SMALL_TABLE or self._rule[2] < 0:
                return has_gaps(loops.add_dense(block, padded, self._rule, scores))
            data, indices, indptr = map(plain, loops.as_entries(block))
        else:
            data, indices, indptr = sparse_rows(X, rows)
        span = span_of(self._table.shape[1])
        return has_gaps(loops.add_sparse(data, indices, indptr, padded, span, self._rule, scores))


class MultinomialScores(LinearScores):
    """Σⱼ xⱼ·wⱼ, where `weights`, of shape (classes, columns), are logarithms of probabilities."""

    def __init__(self, table: np.ndarray, may_be_infinite: bool) -> None:
        super().__init__(table)
        self.weights = (table.copy() if may_be_infinite else table).T
        if may_be_infinite:
            ends = {np.inf: LARGEST, -np.inf: -np.inf}
            self._infinities = [(LinearScores(_table_of(table == end)), ends[end]) for end in ends]
            table[np.isinf(table)] = 0

    def contributions(self, X: Matrix, chosen: np.ndarray, rival: np.ndarray) -> Matrix:
        parts = sparse.coo_matrix(dense_whole(X) if isinstance(X, np.ndarray) else X)
        gain = self.weights[chosen[parts.row], parts.col] - self.weights[rival[parts.row], parts.col]
        parts.data = np.where(parts.data > 0, parts.data * gain, 0)
        return parts.toarray() if isinstance(X, np.ndarray) else parts.tocsr()


def _log_table(
    shape: tuple[int, ...], write: Callable[[slice, np.ndarray], Result], team: Team
) -> tuple[np.ndarray, list[Result]]:
    """Fill a table by calls of `write(columns, part)`. Return its logarithm, and what the calls returned."""
    table = _new_table(shape[1], shape[0])

    def fill(columns: slice) -> Result:
        result = write(columns, table[columns])
        with np.errstate(divide="ignore"):
            np.log(table[columns], out=table[columns])
        return result

    return table, team.map(fill, spans(len(table), 1 + _TABLE_VALUES // shape[0]))


def _log_shares(counts: np.ndarray, alpha: np.ndarray, team: Team) -> np.ndarray:
    """Return ln θ, where θ = (count + α) / Σ(count + α) over the columns, or uniform where that sum is 0."""
    mass = counts.sum(axis=1) + alpha.sum()
    if not np.isfinite(mass).all():
        raise InputError("The counts are so large that their sum overflows. Rescale them.")
    divisor = np.where(mass > 0, mass, 1)[:, None]

    def write(part: slice, out: np.ndarray) -> None:
        np.divide(counts[:, part] + alpha[part], divisor, out=out.T)

    table, _ = _log_table(counts.shape, write, team)
    table[:, mass == 0] = -np.log(len(table))
    return table


def multinomial_scores(sums: ColumnSums, alpha: np.ndarray, team: Team) -> MultinomialScores:
    return MultinomialScores(_log_shares(sums.total, alpha, team), alpha.min() < _TINY_ALPHA)


def complement_scores(sums: ColumnSums, alpha: np.ndarray, norm: bool, team: Team) -> MultinomialScores:
    """Rennie et al. (2003): -ln θ of all the other classes' counts, divided by its sum if `norm`."""
    table = _log_shares(loops.complements(sums.total), alpha, team)
    if norm and alpha.min() < _TINY_ALPHA and np.isinf(table).any():
        raise InputError("With norm=True, a count of zero has no weight unless it is smoothed. Raise alpha.")
    table *= -ratio(1.0, -table.sum(axis=0)) if norm else -1
    return MultinomialScores(table, alpha.min() < _TINY_ALPHA)


class BernoulliScores(LinearScores):
    """Σⱼ ln(1 - pⱼ) + Σⱼ xⱼ·ln(pⱼ / (1 - pⱼ)), less the first term of each column that is missing.

    xⱼ is 1 for a value above `threshold` and otherwise 0. If the threshold is None, it is the value itself.
    """

    def __init__(
        self, sums: ColumnSums, totals: np.ndarray, alpha: np.ndarray, threshold: float | None, team: Team
    ) -> None:
        seen = totals[:, None]  # The weight of each class's rows that have a value in the column.
        if sums.missing is not None:
            seen = np.maximum(seen - sums.missing, sums.total)
        if not alpha.all():
            is_rounding = (seen - sums.total <= _ROUNDING * totals[:, None]) & (alpha == 0)
            seen = np.where(is_rounding, sums.total, seen)
        self.threshold, self._counts, self._seen, self._alpha = threshold, sums.total, seen, alpha
        rule = presence_rule(threshold)
        if alpha.min() >= _TINY_ALPHA:
            table, logs = _log_table(sums.total.shape, self._write_odds, team)
            super().__init__(table, rule, np.sum(logs, axis=0))
            return
        yes, no = self.log_probs()
        never, always = np.isinf(yes), np.isinf(no)
        yes[never], no[always] = 0, 0
        super().__init__(_table_of((yes - no).T), rule, no.sum(axis=1))
        counter = LinearScores(_table_of((1.0 * never - always).T), rule, 1.0 * always.sum(axis=1))
        self._infinities = [(counter, -np.inf)]

    def _write_odds(self, columns: slice, out: np.ndarray) -> np.ndarray:
        return loops.write_odds(self._counts, self._seen, self._alpha, columns.start, out)

    def log_probs(self, columns: slice | np.ndarray = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Return ln p and ln(1 - p), each (classes, columns). With nothing seen and no smoothing, p is ½."""
        counts, seen = self._counts[:, columns], np.broadcast_to(self._seen, self._counts.shape)[:, columns]
        alpha = self._alpha[columns] + (seen + self._alpha[columns] == 0)
        with np.errstate(divide="ignore"):
            mass = seen + 2 * alpha
            return np.log((counts + alpha) / mass), np.log(((seen - counts).clip(0) + alpha) / mass)

    def _remove_gaps(self, X: Matrix, rows: slice, scores: np.ndarray, hits: np.ndarray | None) -> None:
        """Take back the ln(1 - p) that each missing value got by being read as 0."""
        block = dense_rows(X, rows) if isinstance(X, np.ndarray) else X[rows]
        gaps = sparse.csr_matrix(gaps_of(block), copy=True)
        gaps.eliminate_zeros()
        columns = np.unique(gaps.indices)
        gaps, no = gaps[:, columns], self.log_probs(columns)[1].T
        add_rows(scores, -(gaps @ np.where(np.isinf(no), 0, no)))
        if hits is not None:
            add_rows(hits, -(gaps @ np.isinf(no)))

    def add_scores(self, X: Matrix, rows: slice, scores: np.ndarray) -> None:
        hits = None
        for counter, _ in self._infinities:
            counter.add_scores(X, rows, hits := np.zeros_like(scores))
        if self._add_finite(X, rows, scores):
            self._remove_gaps(X, rows, scores, hits)
        if hits is not None:
            scores[hits > 0] = -np.inf

    def contributions(self, X: Matrix, chosen: np.ndarray, rival: np.ndarray) -> np.ndarray:
        X = dense_whole(X)
        x = X if self.threshold is None else np.greater(X, np.float64(self.threshold)) * 1.0
        yes, no = (table[chosen] - table[rival] for table in self.log_probs())
        return np.where(np.isnan(X), 0, np.where(x > 0, x * yes, 0) + np.where(x < 1, (1 - x) * no, 0))
