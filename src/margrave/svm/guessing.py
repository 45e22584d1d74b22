"""Labels for many classes, from the pairs of one guessed class in place of all pairs.

A class that wins every one of its own pairs has the most votes, whatever the other pairs say. Its pairs use
only part of the support vectors. So each query is tried against the class with the nearest mean, and then
against whichever rival beat that one by most. A guess only orders the work: every label needs that proof.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from margrave.kernels.costs import split_work
from margrave.kernels.expansion import Expansion, LinearExpansion
from margrave.kernels.functions import Formula
from margrave.kernels.products import Scratch, Weights, make_scratch, multiply
from margrave.kernels.rows import Features, as_rows, squared_lengths
from margrave.kernels.tiles import make_panels
from margrave.runtime.aliases import Matrix
from margrave.runtime.jit import jit
from margrave.runtime.threads import Team
from margrave.svm.pairs import class_pairs, output_table

_MOST_ROUNDS = 4
_ROUND_COST = 150e3  # Nanoseconds, besides the sums.
_TRIES = 2  # Where the means guess poorly, a query needs about this many guesses.


class _OwnPairs(NamedTuple):
    """Each class's own pairs, signed in its favour. Class i has the sources `firsts[i]:firsts[i + 1]`."""

    firsts: np.ndarray
    sources: np.ndarray  # Support vectors, by number.
    weights: Weights  # From those sources to each rival class.
    intercepts: np.ndarray  # Classes × rivals.
    bounds: np.ndarray  # Classes × rivals.


class Guesser:
    """`expansion` sums all the pairs. Its `vectors` are grouped by class, with `counts` in each."""

    def __init__(
        self, expansion: Expansion, vectors: Matrix, counts: np.ndarray, intercepts: np.ndarray
    ) -> None:
        self._expansion, self._classes = expansion, len(counts)
        self._pairs = pairs = _own_pairs(expansion, intercepts, len(counts))
        costs = expansion.cost_of(np.diff(pairs.firsts), np.diff(pairs.weights.starts[pairs.firsts]))
        self._cost = float(
            np.average(costs, weights=counts + 1)
        )  # Common classes tend to have the most vectors.
        # The nearest mean m has the largest x·m - ‖m‖²/2.
        shares = (1 / counts.clip(1)).repeat(counts), np.arange(counts.sum()), np.append(0, counts.cumsum())
        means = sparse.csr_matrix(shares, (len(counts), vectors.shape[0])) @ vectors
        self._products, self._halves = LinearExpansion(means), squared_lengths(as_rows(means)) / 2

    def saves_time(self, count: int, cost: float) -> bool:
        """Whether a round on this many queries is quicker than another way, which takes `cost` for each."""
        padding = min(count, self._classes) * self._expansion.lanes / 2
        return _ROUND_COST + (_TRIES * count + padding) * self._cost < count * cost

    def winners(
        self, X: Matrix, team: Team, cost: float, most: int, narrowed: Callable[[Matrix], Matrix]
    ) -> np.ndarray:
        """Return each query's class, or -1 where none was proved. Up to `most` are `narrowed` at a time."""
        winners, waiting, expansion = np.full(X.shape[0], -1), np.arange(X.shape[0]), self._expansion

        def guess(span: slice) -> np.ndarray:
            with np.errstate(all="ignore"):
                return (self._products(narrowed(X[span])).T - self._halves).argmax(axis=1)

        def try_guesses(rows: np.ndarray) -> None:
            queries = expansion.queries(narrowed(X[rows]))
            scratch = make_scratch(make_panels(queries), self._classes)
            _try_guesses(
                expansion.formula, expansion.rows, self._pairs, queries, scratch, rows, guesses, winners
            )

        guesses = np.concatenate(team.map(guess, split_work(team, len(waiting), self._products.cost, most)))
        for _ in range(_MOST_ROUNDS):
            order = waiting[guesses[waiting].astype(np.int16).argsort(kind="stable")]
            team.map(try_guesses, [order[span] for span in split_work(team, len(order), self._cost, most)])
            waiting = waiting[winners[waiting] < 0]
            if not self.saves_time(len(waiting), cost):
                break
        return winners


def _own_pairs(expansion: Expansion, intercepts: np.ndarray, classes: int) -> _OwnPairs:
    """Every weight appears twice: once for the class that it favours, and negated for the other."""
    weights, table = expansion.weights, output_table(classes)
    sides, count = np.column_stack(class_pairs(classes))[weights.outputs], len(weights.starts) - 1
    # int16 holds `MAX_CLASSES`, and NumPy sorts it in linear time.
    order = sides.ravel().astype(np.int16).argsort(kind="stable")
    owners, rivals = sides.ravel()[order], sides[:, ::-1].ravel()[order]
    vectors = np.arange(count).repeat(2 * np.diff(weights.starts))[order]
    # A new source starts wherever the class or the vector changes.
    starts = np.flatnonzero(np.diff(owners * count + vectors, prepend=-1))
    values = np.outer(weights.values, [1, -1]).ravel()[order]
    signs = np.where(np.tri(classes, dtype=bool), -1, 1)  # An output favours the earlier of its two classes.
    return _OwnPairs(
        owners[starts].searchsorted(np.arange(classes + 1)),
        vectors[starts],
        Weights(values, rivals, np.append(starts, len(order)), classes),
        intercepts[table] * signs,
        expansion.bounds[table],
    )


@jit
def _try_guesses(
    formula: Formula,
    vectors: Features,
    pairs: _OwnPairs,
    queries: Features,
    scratch: Scratch,
    rows: np.ndarray,
    guesses: np.ndarray,
    winners: np.ndarray,
) -> None:
    """Set each row's winner if its guess is proved, and its next guess. The rows are in order of guess."""
    values, rivals, starts, classes = pairs.weights
    end = 0
    while end < len(rows):
        start, own = end, guesses[rows[end]]
        while end < len(rows) and guesses[rows[end]] == own:
            end += 1
        first, last = pairs.firsts[own], pairs.firsts[own + 1]
        weights, sums = (
            Weights(values, rivals, starts[first : last + 1], classes),
            np.empty((classes, end - start)),
        )
        multiply(
            formula,
            vectors,
            pairs.sources[first:last],
            weights,
            queries,
            np.arange(start, end),
            scratch,
            sums,
        )
        for at in range(start, end):
            is_proved, least = True, np.inf
            for rival in range(classes):
                if rival != own:
                    lead = sums[rival, at - start] + pairs.intercepts[own, rival]
                    is_proved &= pairs.bounds[own, rival] < lead < np.inf
                    if lead < least:
                        least, guesses[rows[at]] = lead, rival
            winners[rows[at]] = own if is_proved else -1
