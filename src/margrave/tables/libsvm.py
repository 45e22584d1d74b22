"""LIBSVM's data format: on each line a label, then `index:value` pairs with rising indices.

The vectors in its model files are written alike, with several coefficients in the label's place.
"""

import math
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margrave import numerals
from margrave.tables.streams import display_name, open_bytes, text_blocks

LARGEST_INDEX = 2**31 - 2  # LIBSVM's indices are C ints.


class LibsvmData(NamedTuple):
    """Column j of `features` is the file's index j. Most files start at 1: use `features[:, 1:]`."""

    features: sparse.csr_matrix
    labels: np.ndarray  # The `leading` numbers of each row in turn.
    lines: np.ndarray


class LibsvmFormatError(ValueError):
    def __init__(self, name: str, line: int, fault: str) -> None:
        super().__init__(f"{name}, line {line}: {fault}. A line reads: label index:value index:value ...")
        self.line = line


def read_libsvm(path: str | os.PathLike[str], *, allow_blank_lines: bool = True) -> LibsvmData:
    """Read a whole file, gzipped or not; "-" is standard input. Zeros that it spells out stay stored."""
    name = display_name(path)
    with open_bytes(path) as stream:
        data = joined(libsvm_batches(text_blocks(stream, name), name, allow_blank_lines))
    if not len(data.lines):
        raise ValueError(f"{name} is empty. Give a file with a row of data on each line.")
    return data


def joined(batches: Iterable[LibsvmData]) -> LibsvmData:
    parts = list(batches) or [_data([], [0], [], [])]
    if len(parts) == 1:
        return parts[0]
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
    blocks: Iterable[bytes], name: str, allow_blank_lines: bool = True, leading: int = 1
) -> Iterator[LibsvmData]:
    """Blank lines at the end are always allowed."""
    first_line, blanks = 1, list[int]()
    for block in blocks:
        block = block if block.endswith(b"\n") else block + b"\n"
        if not blanks and (data := _read_quickly(block, leading)) is not None:
            yield data._replace(lines=data.lines + first_line)
            first_line += len(data.lines)
            continue
        # Comments and blank lines are rare, so only now is time spent on them.
        lines = dict(enumerate(block[:-1].split(b"\n"), first_line))
        kept = {at: row for at, line in lines.items() if (row := line.partition(b"#")[0].strip())}
        if not (allow_blank_lines or blanks):
            blanks = [at for at, line in lines.items() if not line.strip()]
        if blanks and blanks[0] < max(kept, default=0):
            _read_plainly({at: kept[at] for at in kept if at < blanks[0]}, name, leading)  # An earlier fault.
            raise LibsvmFormatError(name, blanks[0], "the line is blank")
        data = _read_quickly(b"\n".join([*kept.values(), b""]), leading) or _read_plainly(kept, name, leading)
        yield data._replace(lines=np.fromiter(kept, np.intp))
        first_line += len(lines)


def _data(leading: Any, ends: Any, indices: Any, values: Any) -> LibsvmData:
    indices, count = np.asarray(indices, np.int32), len(ends) - 1
    shape = count, int(indices.max(initial=0)) + 1
    features = sparse.csr_matrix((np.asarray(values, np.float64), indices, ends), shape)
    return LibsvmData(features, np.asarray(leading, np.float64).ravel(), np.arange(count))


def _read_quickly(block: bytes, leading: int) -> LibsvmData | None:
    """None if the block is short, or if a line in it is faulty or unusual."""
    if not numerals.is_long(len(block)):
        return None
    from margrave.numerals.reading import read_rows

    pieces = numerals.pieces_of_lines(block)
    rows, pairs = (numerals.running_count(pieces, mark) for mark in b"\n:")
    if rows[-1] * leading > len(block):
        return None
    numbers, ends = np.empty((rows[-1], leading)), np.zeros(rows[-1] + 1, np.intp)
    indices, values = np.empty(pairs[-1], np.int32), np.empty(pairs[-1])

    def read(at: int) -> bool:
        own = slice(rows[at], rows[at + 1])
        return read_rows(pieces[at], numbers[own], ends[1:][own], pairs[at], indices, values)

    return (
        _data(numbers, ends, indices, values) if all(numerals.in_threads(read, range(len(pieces)))) else None
    )


def _read_plainly(lines: dict[int, bytes], name: str, leading: int) -> LibsvmData:
    numbers, ends, indices, values = [], [0], [], []
    for number, line in lines.items():
        if len(words := line.split()) < leading:
            raise LibsvmFormatError(name, number, "the line is too short")
        for word in words[:leading]:
            numbers.append(_number(word))
            if not math.isfinite(numbers[-1]):
                raise LibsvmFormatError(name, number, f"the label {_quoted(word)} is not a finite number")
        previous = -1
        for word in words[leading:]:
            head, _, tail = word.removeprefix(b"+").partition(b":")
            if not (head.isdigit() and len(head) < 19 and math.isfinite(value := _number(tail))):
                raise LibsvmFormatError(name, number, f"{_quoted(word)} is not an index and a finite number")
            if (index := int(head)) > LARGEST_INDEX:
                raise LibsvmFormatError(
                    name, number, f"the index {index} is above the limit of {LARGEST_INDEX}"
                )
            if index <= previous:
                raise LibsvmFormatError(
                    name, number, f"the index {index} follows {previous}, and indices must rise"
                )
            indices.append(previous := index)
            values.append(value)
        ends.append(len(values))
    return _data(numbers, ends, indices, values)


def _number(word: bytes) -> float:
    try:
        return math.nan if ord("_") in word else float(word)
    except ValueError:
        return math.nan


def _quoted(word: bytes) -> str:
    from margrave.tables.table import quoted  # That module takes Polars with it.

    return quoted(word.decode(errors="replace"))


def libsvm_lines(leading: np.ndarray, rows: sparse.csr_matrix, value_format: str) -> bytes:
    """For each row, its `leading` numbers with 17 digits and then its pairs. A space follows each."""
    (count, width), formats = leading.shape, ["%d:", "%.17g ", f"{value_format} "]
    starts = 2 * rows.indptr.astype(np.intp) + width * np.arange(count + 1)
    places = (starts[:-1, None] + np.arange(width)).ravel()
    pairs, is_pair = np.empty((rows.nnz, 2)), np.ones(starts[-1], bool)
    pairs[:, 0], pairs[:, 1], is_pair[places] = rows.indices, rows.data, False
    numbers, kinds = np.empty(len(is_pair)), np.ones(len(is_pair), np.uint8)
    numbers[places], numbers[is_pair] = leading.ravel(), pairs.ravel()
    kinds[is_pair] = np.frombuffer(b"\0\2" * rows.nnz, np.uint8)
    kinds[starts[1:] - 1] += len(formats)
    return numerals.render(numbers, kinds, formats + [f"{format}\n" for format in formats])
