"""Prediction: a scorer adds log-likelihoods to blocks of rows, and the blocks become labels or posteriors."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from margrave.bayes.loops import posterior
from margrave.bayes.loops.tiles import LANES, new_scores
from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import Team, spans

# A block of rows takes long enough to hide the interpreter's time, and its scores stay in the cache.
_BLOCK_NANOSECONDS, _BLOCK_SCORES = 500_000, 1 << 16


class Shaped(Protocol):
    """Rows in the form that a model reads them into."""

    @property
    def shape(self) -> tuple[int, ...]: ...


RowsT = TypeVar("RowsT", bound=Shaped, contravariant=True)


class Scorer(Protocol[RowsT]):
    """ln p(row | class), with its parameters estimated. Scorers derive from this for its defaults."""

    def row_cost(self, X: RowsT) -> float:
        """Return roughly how many nanoseconds a row takes. This sets the size of a block."""

    def add_scores(self, X: RowsT, rows: slice, scores: np.ndarray) -> None:
        """Add the log-likelihoods of these rows to `scores`, which is tiled as `loops.tiles` describes."""

    def prepare(self, X: RowsT) -> None:
        """Do whatever all blocks of X share, before any is scored."""
        return

    def winners(self, X: RowsT, log_prior: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """Return the index of each row's likeliest class."""
        return score_rows(self, log_prior, X, None, n_jobs)

    def contributions(self, X: RowsT, chosen: np.ndarray, rival: np.ndarray) -> Matrix:
        """Return each column's ln p(x | chosen) - ln p(x | rival), for one pair of classes in each row."""
        raise TypeError(f"{type(self).__name__} is not a sum over the columns.")


def score_rows(
    scorer: Scorer[RowsT], log_prior: np.ndarray, X: RowsT, kind: int | None, n_jobs: int | None
) -> np.ndarray:
    """Return the table of one of `posterior`'s kinds, or with None the index of each row's class."""
    rows, classes = X.shape[0], len(log_prior)
    out = np.empty(rows, np.intp) if kind is None else np.empty((rows, classes))

    def score(block: slice) -> None:
        scores = new_scores(block.stop - block.start, log_prior)
        scorer.add_scores(X, block, scores)
        if kind is None:
            posterior.write_winners(scores, log_prior, out[block])
        else:
            posterior.write_table(scores, log_prior, kind, out[block])

    step = 0
    if rows > LANES:
        step = min(int(_BLOCK_NANOSECONDS / (scorer.row_cost(X) + classes)), _BLOCK_SCORES // classes)
    in_blocks(score, rows, (step // LANES + 1) * LANES, n_jobs)
    return out


def in_blocks(function: Callable[[slice], None], rows: int, step: int, n_jobs: int | None) -> None:
    """Call `function` on each block of `step` rows, side by side."""
    if rows <= step:
        function(slice(0, rows))
        return
    with Team(n_jobs) as team:
        team.map(function, spans(rows, step))
