"""Lists of numbers to and from text, by PyArrow's calls. They release the GIL, so threads can share them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def parse_lists(texts: Sequence[bytes]) -> list[np.ndarray]:
    """The numbers between each text's blanks and commas. Any other word raises a `ValueError`."""
    texts = [text.replace(b",", b" ").strip() for text in texts]
    filled = [text for text in texts if text]
    # `pa.array` and `to_numpy` would import pandas, which takes longer than a small `svm-predict`.
    buffers = [None, pa.py_buffer(np.cumsum([0, *map(len, filled)])), pa.py_buffer(b"".join(filled))]
    words = pc.ascii_split_whitespace(pa.Array.from_buffers(pa.large_string(), len(filled), buffers))
    values = np.from_dlpack(words.flatten().cast(pa.float64()))
    lists = (values[start:end] for start, end in pairwise(words.offsets.to_pylist()))
    return [next(lists) if text else values[:0] for text in texts]


def printed(values: np.ndarray) -> pa.StringArray:
    """Each number as the shortest text that reads back as the same value of its type."""
    return pa.array(values).cast(pa.string())


def joined(words: pa.StringArray, bounds: np.ndarray, separator: str) -> pa.StringArray:
    """Join the words from each of the `bounds` to the next."""
    return pc.binary_join(pa.ListArray.from_arrays(bounds.astype(np.int32), words), separator)
