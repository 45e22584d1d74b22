"""Choosing a working set: the worst violators from both ends of each group."""

import numpy as np

from margrave.runtime.jit import jit
from margrave.runtime.simd import item
from margrave.solver.problem import Variables


def working_set(
    variables: Variables, split: int, status: np.void, kept: np.ndarray, more: int, pool_ratio: float = 1
) -> np.ndarray:
    """Return sorted positions: `kept`, and up to `more` from among the `pool_ratio`·`more` worst others."""
    count = len(variables.beta)
    chosen = np.zeros(count, bool)
    chosen[kept] = True
    groups = [(0, split), (split, count)] if split < count else [(0, count)]
    if not (quota := more // (2 * len(groups))):
        return np.flatnonzero(chosen)
    keys, places = np.empty(count + 1), np.empty(count + 1, np.intp)
    for span, top, bottom in zip(groups, status["top"], status["bottom"], strict=False):
        for bound, sign, limit in (variables.high, -1.0, -bottom), (variables.low, 1.0, top):
            found = _violators(variables, *span, bound, sign, limit, chosen, keys, places)
            chosen[places[_pick(keys[:found], quota, pool_ratio)]] = True
    return np.flatnonzero(chosen)


def _pick(keys: np.ndarray, quota: int, pool_ratio: float) -> np.ndarray | slice:
    """Pick `quota` keys: a quarter are the lowest, and the rest an even sample of the pool above those."""
    if len(keys) <= quota:
        return slice(len(keys))
    pool, sure = min(int(quota * pool_ratio), len(keys)), quota // 4 + 1
    lowest = keys.argpartition(pool - 1)[:pool]
    if pool == quota:
        return lowest
    lowest = lowest[keys[lowest].argpartition(sure)]
    others = np.sort(lowest[sure:])[np.arange(quota - sure) * (pool - sure) // max(quota - sure, 1)]
    return np.concatenate([lowest[:sure], others])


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
