"""Dask collections as lists of partitions."""

from typing import Any

import dask
import numpy as np
from scipy import sparse

from margrave.cluster import is_collection


def partitions(collection: Any) -> list[Any]:
    """One delayed value for each run of whole rows."""
    blocks = collection.to_delayed()
    if isinstance(blocks, list):
        return blocks
    if blocks.ndim == 1:
        return blocks.tolist()
    return [row[0] if len(row) == 1 else dask.delayed(_side_by_side)(*row) for row in blocks]


def _side_by_side(*blocks: Any) -> Any:
    return sparse.hstack(blocks, "csr") if sparse.issparse(blocks[0]) else np.hstack(blocks)


def lengths_of(parts: list[Any]) -> tuple[int, ...]:
    return tuple(dask.compute(*(dask.delayed(_length)(part) for part in parts)))


def _length(part: Any) -> int:
    return int(part.shape[0])


def stacked(*parts: Any) -> Any:
    """Arrays, or CSR matrices, one under another."""
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def in_memory(*values: Any) -> tuple[Any, ...]:
    """Compute the collections among `values` together, so that their rows correspond."""
    computed = iter(dask.compute(*filter(is_collection, values)))
    return tuple(next(computed) if is_collection(value) else value for value in values)


def in_partition(number: int, function: Any, *arguments: Any) -> Any:
    """Call a function on a partition. Its errors count rows within that partition, so they name it."""
    try:
        return function(*arguments)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from error
