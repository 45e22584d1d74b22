"""Dask collections as lists of partitions."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import dask
import numpy as np
from dask.delayed import Delayed
from scipy import sparse

from margrave.cluster import Result, is_collection
from margrave.inputs.sparse import checked_sparse
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


def partitions(collection: ArrayLike) -> list[Delayed]:
    """Return one delayed value for each run of whole rows."""
    blocks = collection.to_delayed()
    if isinstance(blocks, list):
        return blocks
    if blocks.ndim == 1:
        return blocks.tolist()
    return [row[0] if len(row) == 1 else dask.delayed(_side_by_side)(*row) for row in blocks]


def _side_by_side(*blocks: Matrix) -> Matrix:
    return (
        sparse.hstack(list(map(checked_sparse, blocks)), "csr")
        if sparse.issparse(blocks[0])
        else np.hstack(blocks)
    )


def lengths_of(parts: list[Delayed], scheduler: "Client | None" = None) -> tuple[int, ...]:
    return tuple(dask.compute(*(dask.delayed(_length)(part) for part in parts), scheduler=scheduler))


def _length(part: ArrayLike) -> int:
    return int(part.shape[0])


def stacked(*parts: Matrix) -> Matrix:
    """Join arrays, or CSR matrices, one under another."""
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


def in_memory(*values: ArrayLike, scheduler: "Client | None" = None) -> tuple[ArrayLike, ...]:
    """Compute the collections among `values` together, so that their rows correspond."""
    computed = iter(dask.compute(*filter(is_collection, values), scheduler=scheduler))
    return tuple(next(computed) if is_collection(value) else value for value in values)


def in_partition(number: int, function: Callable[..., Result], *arguments: object) -> Result:
    """Call a function on a partition. Its errors count rows within that partition, so they name it."""
    try:
        return function(*arguments)
    except ValueError as error:
        raise InputError(f"In partition {number}: {error}") from error
