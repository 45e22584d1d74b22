"""Choosing a working set: the worst violators from both ends of each group."""

import numpy as np

from margrave.runtime.jit import jit
from margrave.runtime.simd import item
from margrave.solver.problem import Variables


def working_set(
    variables: Variables, split: int, verdict: np.void, kept: np.ndarray, more: int
) -> np.ndarray:
    """Return sorted positions: those in `kept`, and up to `more` of the worst of the rest."""
    count = len(variables.beta)
    chosen = np.zeros(count, bool)
    chosen[kept] = True
    groups = [(0, split), (split, count)] if split < count else [(0, count)]
    quota = more // (2 * len(groups))
    keys, places = np.empty(count + 1), np.empty(count + 1, np.intp)
    for span, top, bottom in zip(groups, verdict["top"], verdict["bottom"], strict=False):
        for bound, sign, limit in (variables.high, -1.0, -bottom), (variables.low, 1.0, top):
            found = _violators(variables, *span, bound, sign, limit, chosen, keys, places)
            chosen[places[keys[:found].argpartition(quota)[:quota]] if found > quota else places[:found]] = (
                True
            )
    return np.flatnonzero(chosen)


@jit
def _violators(
    variables: Variables,
    first: int,
    last: int,
    bound: np.ndarray,
    sign: float,
    limit: float,
    chosen: np.ndarray,
    keys: np.ndarray,
    places: np.ndarray,
) -> int:
    """List the unchosen variables off `bound` whose key, sign·gradient, is under `limit`. Return how many."""
    found = 0
    for k in range(first, last):
        key = sign * item(variables.gradient, k)
        keys[np.uintp(found)], places[np.uintp(found)] = key, k
        found += (key < limit) & (item(variables.beta, k) != item(bound, k)) & (not chosen[np.uintp(k)])
    return found
