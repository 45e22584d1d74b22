"""Finding the rows that are copies of each other, and so must fall on one side of every split.

Equal rows are not always copies. A table of three yes-or-no columns has only eight different rows, and to
hold out all the rows of one kind would test the model on something that it will never meet. So equal rows
count as copies only where chance would not give the table even one such row: where n·p < 1, with p the
product of the shares of the row's values in their columns.
"""

import zlib
from collections.abc import Iterable

import numpy as np
from scipy import sparse

from margrave.tables.cells.words import Words
from margrave.tables.columns.schema import Values
from margrave.tables.evaluation.splits import scrambled

# What one entry adds to -ln p: a word or any measurement in a sparse matrix, and a 1 in such a matrix.
_RARE_ENTRY, _FLAG_ENTRY = 4.0, 1.0
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def text_keys(texts: Iterable[str]) -> np.ndarray:
    """A 64-bit hash of each text, which is the same in every process."""
    encoded = (text.encode() for text in texts)
    return np.fromiter((zlib.crc32(each) << 32 | zlib.crc32(each[::-1]) for each in encoded), np.uint64)


def _bits(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values.astype(np.uint64)
    return np.fmin(values + 0.0, np.inf, dtype=np.float64).view(np.uint64)  # One zero, and one gap.


def _row_sums(matrix: sparse.csr_matrix, entries: np.ndarray) -> np.ndarray:
    return np.diff(np.concatenate([np.zeros(1, entries.dtype), entries.cumsum()])[matrix.indptr])


class CopyFinder:
    """Gives equal keys to copies. The shares come from a `sample` of the table's `rows`."""

    def __init__(self, sample: Values, rows: int) -> None:
        self._enough = np.log(rows)
        # For each column: its commonest value, -ln p of that, and -ln p of any other.
        self._commonest: dict[str, tuple[np.uint64, float, float]] = {}
        assured = 0.0
        for name, values in sample.items():
            if isinstance(values, np.ndarray) and assured <= self._enough:
                distinct, counts = np.unique(_bits(values), return_counts=True)
                share = counts.max() / (len(values) + 1)
                other = (1 - share) / max(len(distinct) - 1, 1)
                self._commonest[name] = distinct[counts.argmax()], -np.log(share), -np.log(other)
                assured -= np.log(max(share, other))

    def keys(self, values: Values, positions: np.ndarray) -> np.ndarray:
        """A row that is no copy's like has its position for a key."""
        keys, surprise = np.zeros(len(positions), np.uint64), np.zeros(len(positions))
        for name, own in values.items():
            if isinstance(own, Words):
                bits = _row_sums(own.sequence, text_keys(own.vocabulary.to_pylist())[own.sequence.indices])
                surprise += _RARE_ENTRY * np.diff(own.sequence.indptr)
            elif sparse.issparse(own):
                bits = _row_sums(own, scrambled(scrambled(own.indices) ^ _bits(own.data)) * (own.data != 0))
                surprise += _row_sums(
                    own, np.where(own.data == 1, _FLAG_ENTRY, _RARE_ENTRY * (own.data != 0))
                )
            else:
                bits = _bits(own)
                if name in self._commonest:
                    commonest, *surprises = self._commonest[name]
                    surprise += np.where(bits == commonest, *surprises)
            keys ^= bits
            keys *= _MIXER
            keys ^= keys >> np.uint64(32)
        return np.where(surprise > self._enough, keys, positions.astype(np.uint64))
