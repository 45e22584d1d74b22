"""Predicting a block of rows at a time, side by side.

A scorer has `add_scores(X, rows, scores)`, and `row_cost(X)`, a row's rough time in nanoseconds. It may
also have `screen(X, log_prior)`, which offers a quicker way to the winners: see `screening`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from margrave.bayes import posterior
from margrave.bayes.screening import IN_DOUBT
from margrave.bayes.tiles import LANES, new_scores
from margrave.runtime.threads import Team, spans

# A block of rows to score: long enough to hide the interpreter, with scores that stay in the cache.
_BLOCK_NANOSECONDS = 500_000
_BLOCK_SCORES = 1 << 16
# Rows in doubt that are copied at a time.
_DOUBTS = 1024


def predict(scorer: Any, log_prior: np.ndarray, X: Any, kind: int | None, n_jobs: int | None) -> np.ndarray:
    """The table of one of `posterior`'s kinds, or with None the index of each row's class."""
    screen = scorer.screen(X, log_prior) if kind is None and hasattr(scorer, "screen") else None
    if screen is None:
        return _scored(scorer, log_prior, X, kind, n_jobs)
    out = np.empty(X.shape[0], np.intp)
    _in_blocks(
        lambda block: screen.write_winners(X, block, out[block]), len(out), screen.block_rows(X), n_jobs
    )
    doubts = (out == IN_DOUBT).nonzero()[0]
    for part in spans(len(doubts), _DOUBTS):
        out[doubts[part]] = _scored(scorer, log_prior, X[doubts[part]], None, n_jobs)
    return out


def _scored(scorer: Any, log_prior: np.ndarray, X: Any, kind: int | None, n_jobs: int | None) -> np.ndarray:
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
    _in_blocks(score, rows, (step // LANES + 1) * LANES, n_jobs)
    return out


def _in_blocks(function: Callable[[slice], None], rows: int, step: int, n_jobs: int | None) -> None:
    if rows <= step:
        function(slice(0, rows))
        return
    with Team(n_jobs) as team:
        team.map(function, spans(rows, step))
