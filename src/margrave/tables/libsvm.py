"""LIBSVM's data format: on each line a label, then `index:value` pairs with rising indices."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from margrave.tables.streams import display_name, open_bytes, text_blocks
from margrave.tables.table import quoted

LARGEST_INDEX = 2**31 - 2  # LIBSVM's indices are C ints.

_NEW_LINE = -1  # Stands as the index of each label.
_TOKENS_AS_LINES = bytes.maketrans(b" \t\r", b"\n\n\n")


class LibsvmData(NamedTuple):
    """Column j of `features` is the file's index j. Most files start at 1: use `features[:, 1:]`."""

    features: sparse.csr_matrix
    labels: np.ndarray
    lines: np.ndarray


class LibsvmFormatError(ValueError):
    def __init__(self, name: str, line: int, fault: str) -> None:
        super().__init__(f"{name}, line {line}: {fault}. A line reads: label index:value index:value ...")
        self.line = line


def read_libsvm(path: str | os.PathLike[str], *, allow_blank_lines: bool = True) -> LibsvmData:
    """Read a whole file, gzipped or not; "-" is standard input. Zeros that it spells out stay stored."""
    name = display_name(path)
    with open_bytes(path) as stream:
        parts = list(libsvm_batches(text_blocks(stream, name), name, allow_blank_lines))
    if not any(len(part.labels) for part in parts):
        raise ValueError(f"{name} is empty. Give a file with a row of data on each line.")
    features, labels, lines = zip(*parts, strict=True)
    return LibsvmData(stack_rows(features), np.concatenate(labels), np.concatenate(lines))


def stack_rows(matrices: Iterable[sparse.csr_matrix]) -> sparse.csr_matrix:
    """Put matrices under one another, widening each to the widest."""
    matrices = list(matrices)
    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    return sparse.vstack(matrices, format="csr")


def libsvm_batches(
    blocks: Iterable[bytes], name: str, allow_blank_lines: bool = True
) -> Iterator[LibsvmData]:
    first_line = 1
    for block in blocks:
        block = block.removesuffix(b"\n")
        line_count = block.count(b"\n") + 1
        data = _parse(block, first_line, line_count)
        if data is None:  # Comments and indents are rare, so only now is time spent on them.
            block = b"\n".join(line.partition(b"#")[0].strip() for line in block.split(b"\n"))
            data = _parse(block, first_line, line_count)
        if data is None or not (allow_blank_lines or len(data.labels) == line_count):
            for number, line in enumerate(block.decode().split("\n"), first_line):
                if fault := _find_fault(line.split(), allow_blank_lines):
                    raise LibsvmFormatError(name, number, fault)
            raise LibsvmFormatError(name, first_line, "from here on, the text is not in LIBSVM's format")
        yield data
        first_line += line_count


def _parse(block: bytes, first_line: int, line_count: int) -> LibsvmData | None:
    """Give every token a line of its own, so that Polars reads them as a two-column table. None if faulty."""
    tokens = (b"\n" + block).replace(b"\n", b"\n%d:" % _NEW_LINE).translate(_TOKENS_AS_LINES)
    schema = {"index": pl.Int32, "value": pl.Float64}
    try:
        pairs = pl.read_csv(b"index:value" + tokens, separator=":", quote_char=None, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    pairs = pairs.filter(pl.any_horizontal(pl.all().is_not_null()))
    index, value = pairs["index"].fill_null(_NEW_LINE - 1).to_numpy(), pairs["value"].to_numpy()
    is_label = index == _NEW_LINE
    starts = np.flatnonzero(is_label)
    if len(starts) != line_count or index.max() > LARGEST_INDEX:
        return None
    lengths = np.diff(starts, append=len(index)) - 1
    filled = (lengths > 0) | pairs["value"].gather(starts).is_not_null().to_numpy()
    labels, values = value[starts[filled]], value[~is_label]
    rising = (index[1:] > index[:-1]) | is_label[1:]
    if not (rising.all() and np.isfinite(labels).all() and np.isfinite(values).all()):
        return None
    offsets = np.concatenate([[0], lengths[filled].cumsum()])
    shape = len(labels), max(int(index.max()), 0) + 1
    features = sparse.csr_matrix((values, index[~is_label], offsets), shape=shape)
    return LibsvmData(features, labels, first_line + np.flatnonzero(filled))


def _find_fault(tokens: list[str], allow_blank: bool) -> str | None:
    if not tokens:
        return None if allow_blank else "the line is blank"
    if not _is_number(tokens[0]):
        return f"the label {quoted(tokens[0])} is not a finite number"
    previous = -1
    for token in tokens[1:]:
        index, _, value = token.partition(":")
        if not re.fullmatch(r"\+?[0-9]{1,18}", index) or not _is_number(value):
            return f"{quoted(token)} is not an index and a finite number"
        if int(index) > LARGEST_INDEX:
            return f"the index {index} is above the limit of {LARGEST_INDEX}"
        if int(index) <= previous:
            return f"the index {index} follows {previous}, and indices must rise"
        previous = int(index)
    return None


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text)) and text.isascii() and "_" not in text
    except ValueError:
        return False
