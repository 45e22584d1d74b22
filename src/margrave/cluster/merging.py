"""Learning from each partition on its own, and merging what was learnt."""

from collections.abc import Callable
from typing import Any

import dask
import numpy as np

from margrave.cluster import is_collection
from margrave.cluster.partitions import in_memory, in_partition, lengths_of, partitions

_FAN_IN = 8  # Results that one task merges.


def learn_and_merge(learn: Callable[..., Any], X: Any, *by_row: Any) -> Any:
    """Merge `learn(partition, *its part of by_row)` over X's partitions, in order, by the results' `merge`.

    The result is None if every partition is empty.
    """
    parts, shared = partitions(X), dask.delayed(learn, pure=False)
    columns = [
        [values] * len(parts) if values is None or np.isscalar(values) else _aligned(values, X)
        for values in by_row
    ]
    results = [
        dask.delayed(_learn)(number, shared, *part)
        for number, part in enumerate(zip(parts, *columns, strict=True))
    ]
    while len(results) > 1:
        results = [
            dask.delayed(_merge)(*results[at : at + _FAN_IN]) for at in range(0, len(results), _FAN_IN)
        ]
    return results[0].compute()


def _aligned(values: Any, X: Any) -> list[Any]:
    """Values for each row, cut as X is."""
    if is_collection(values) and len(parts := partitions(values)) == len(partitions(X)):
        differences = np.subtract(*(getattr(one, "chunks", [np.nan])[0] for one in (values, X)))
        if not (np.abs(differences) > 0).any():  # Unknown lengths are taken to match, and checked later.
            return parts
    values, lengths = np.asarray(in_memory(values)[0]), lengths_of(partitions(X))
    if len(values) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but its labels or weights have {len(values)}.")
    return np.split(values, np.cumsum(lengths)[:-1])


def _learn(number: int, learn: Callable[..., Any], X: Any, y: Any, *others: Any) -> Any:
    is_empty = X.shape[0] == 0 and (y is None or len(y) == 0)
    return None if is_empty else in_partition(number, learn, X, y, *others)


def _merge(*results: Any) -> Any:
    merged = None
    for result in results:
        if result is not None:
            merged = result if merged is None else merged.merge(result)
    return merged
