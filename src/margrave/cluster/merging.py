"""Learning from each partition on its own, and merging what was learnt."""

from collections.abc import Callable
from typing import Protocol, Self, TypeVar

import dask
import numpy as np
from dask.delayed import Delayed

from margrave.cluster import is_collection
from margrave.cluster.partitions import in_memory, in_partition, lengths_of, partitions
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError

_FAN_IN = 8  # The number of results that one task merges.


class Mergeable(Protocol):
    def merge(self, other: Self, /) -> Self: ...


Learnt = TypeVar("Learnt", bound=Mergeable)


def learn_and_merge(learn: Callable[..., Learnt], X: ArrayLike, *by_row: ArrayLike) -> Learnt | None:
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


def _aligned(values: ArrayLike, X: ArrayLike) -> list[Delayed] | list[np.ndarray]:
    """Cut values that belong to the rows of X into the same partitions as X."""
    if is_collection(values) and len(parts := partitions(values)) == len(partitions(X)):
        differences = np.subtract(*(getattr(one, "chunks", [np.nan])[0] for one in (values, X)))
        if not (np.abs(differences) > 0).any():  # Unknown lengths are taken to match, and checked later.
            return parts
    values, lengths = np.asarray(in_memory(values)[0]), lengths_of(partitions(X))
    if len(values) != sum(lengths):
        raise InputError(f"X has {sum(lengths)} rows, but its labels or weights have {len(values)}.")
    return np.split(values, np.cumsum(lengths)[:-1])


def _learn(
    number: int, learn: Callable[..., Learnt], X: ArrayLike, y: ArrayLike, *others: ArrayLike
) -> Learnt | None:
    is_empty = X.shape[0] == 0 and (y is None or len(y) == 0)
    return None if is_empty else in_partition(number, learn, X, y, *others)


def _merge(*results: Learnt | None) -> Learnt | None:
    merged = None
    for result in results:
        if result is not None:
            merged = result if merged is None else merged.merge(result)
    return merged
