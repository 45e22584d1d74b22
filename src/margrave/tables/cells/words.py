"""Cells as bags of words."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from margrave.tables.cells import text as strings
from margrave.tables.cells.categories import distinct_cells, spell

# Chinese and Japanese put no spaces between words, so each of their letters counts as one.
_UNSPACED = "[⺀-⿕々〇〡-〩〸-〻ぁ-ゖゝ-ゟァ-ヺヽ-ヿㇰ-ㇿ㐀-䶿一-鿿\uf900-\ufad9\U00020000-\U000323af]"


class _Spacing(dict[int, str]):
    """A table for `str.translate` that leaves only words, parted by spaces. A symbol is a word of its own."""

    def __missing__(self, point: int) -> str:
        kind = unicodedata.category(letter := chr(point))
        is_alone = kind in ("Sc", "So") or re.match(_UNSPACED, letter)
        is_letter = kind[0] in "LM" or kind in ("Nd", "Nl", "Pc") or letter in "\u200c\u200d"
        self[point] = f" {letter} " if is_alone else letter if is_letter else " "
        return self[point]


_SPACING = _Spacing()


@dataclass(frozen=True)
class Words:
    """The words of a text column. Each row of `sequence` has their places in `vocabulary`, in their order."""

    sequence: sparse.csr_matrix
    vocabulary: pa.Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.sequence.shape

    def __getitem__(self, rows: np.ndarray) -> "Words":
        return Words(self.sequence[rows], self.vocabulary)

    def bag(self, pairs: bool = False) -> tuple[sparse.csr_matrix, list[str]]:
        """Return how often each row has each term, and the terms. With `pairs`, "a b" is a term too."""
        counts, terms = self.sequence.copy(), self.vocabulary.to_pylist()
        if pairs:
            words, offsets = counts.indices.astype(np.int64), counts.indptr
            follows = np.ones(len(words) + 1, bool)
            follows[offsets] = False
            second = np.flatnonzero(follows)
            distinct, index = np.unique(words[second - 1] * len(terms) + words[second], return_inverse=True)
            halves = (self.vocabulary.take(half) for half in np.divmod(distinct, max(len(terms), 1)))
            terms += pc.binary_join_element_wise(*halves, " ").to_pylist()
            counts = sparse.hstack([counts, _ones(index, second.searchsorted(offsets), len(distinct))], "csr")
        counts.sum_duplicates()
        return counts, terms

    @staticmethod
    def join(runs: Sequence["Words"]) -> "Words":
        """Put runs of rows under one another, with one vocabulary."""
        vocabulary, index = strings.factorise(pa.concat_arrays([run.vocabulary for run in runs]))
        places = np.split(index, np.cumsum([run.shape[1] for run in runs[:-1]], dtype=int))
        words = np.concatenate([own[run.sequence.indices] for own, run in zip(places, runs, strict=True)])
        lengths = np.concatenate([[0], *(np.diff(run.sequence.indptr) for run in runs)])
        return Words(_ones(words, lengths.cumsum(), len(vocabulary)), vocabulary)


def split_words(cells: pa.Array, missing: Sequence[str] = ()) -> Words:
    """Arrow splits the cells at their spaces, and each distinct piece is then split into words only once."""
    if cells.type != pa.string():
        distinct, index = distinct_cells(cells)
        cells = pa.array(spell(distinct), pa.string()).take(index)
    pieces = pc.ascii_split_whitespace(strings.nulled(pc.utf8_trim_whitespace(cells), missing).fill_null(""))
    distinct, piece_index = strings.factorise(pieces.flatten())
    split = [
        unicodedata.normalize("NFKC", each).lower().translate(_SPACING).split()
        for each in distinct.to_pylist()
    ]
    vocabulary, word_index = strings.factorise(pa.array(chain.from_iterable(split), pa.string()))
    by_piece = _ones(word_index, np.cumsum([0, *map(len, split)]), len(vocabulary))[piece_index]
    offsets = by_piece.indptr[pieces.offsets.to_numpy()]
    return Words(_ones(by_piece.indices, offsets, len(vocabulary)), vocabulary)


def _ones(columns: np.ndarray, offsets: np.ndarray, width: int) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(columns)), columns, offsets), (len(offsets) - 1, width))


def word_lengths(text: pa.Array) -> np.ndarray:
    """Return the number of words in each cell, counting two Chinese or Japanese letters as one."""
    lengths = strings.as_floats(
        pc.list_value_length(pc.ascii_split_whitespace(pc.ascii_trim_whitespace(text)))
    )
    if pc.string_is_ascii(text).false_count:
        letters = strings.as_floats(pc.count_substring_regex(text, _UNSPACED))
        lengths = lengths + letters / 2 - (letters > 0)
    return np.nan_to_num(lengths)
