"""LIBSVM's data format: on each line a label, then `index:value` pairs with rising indices.

The vectors in its model files are written alike, with several coefficients in the label's place.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from margrave.runtime.aliases import FilePath
from margrave.runtime.errors import InputError
from margrave.tables.files.streams import display_name, open_bytes, text_blocks

LARGEST_INDEX = 2**31 - 2  # LIBSVM's indices are C ints.
SHORT_BLOCK = 200_000  # Bytes. Python reads this much in less time than importing PyArrow takes.
_PIECE = 1 << 19  # Bytes that are parsed at once. The working arrays then stay in the processor's cache.
_MARKS = b" \t\r\n:"
_IS_MARK = bytes(byte in _MARKS for byte in range(256))


class LibsvmData(NamedTuple):
    """Column j of `features` is the file's index j. Most files start at 1: use `features[:, 1:]`."""

    features: sparse.csr_matrix
    labels: np.ndarray  # The `leading` numbers of each row in turn.
    lines: np.ndarray


class LibsvmFormatError(InputError):
    def __init__(self, name: str, line: int, fault: str) -> None:
        super().__init__(f"{name}, line {line}: {fault}. A line reads: label index:value index:value ...")
        self.line, self._parts = line, (name, line, fault)

    def __reduce__(self) -> tuple[type, tuple[str, int, str]]:
        """Let the error travel back from a worker process."""
        return type(self), self._parts


def read_libsvm(path: FilePath, *, allow_blank_lines: bool = True) -> LibsvmData:
    """Read a whole file, compressed or not; "-" is standard input. Zeros that it spells out stay stored."""
    name = display_name(path)
    with open_bytes(path) as stream:
        data = joined(libsvm_batches(text_blocks(stream, name), name, allow_blank_lines))
    if not len(data.lines):
        raise InputError(f"{name} is empty. Give a file with a row of data on each line.")
    return data


def joined(batches: Iterable[LibsvmData]) -> LibsvmData:
    parts = list(batches) or [_data([], [0], [], [])]
    if len(parts) == 1:
        return parts[0]
    features, labels, lines = zip(*parts, strict=True)
    return LibsvmData(stack_rows(features), np.concatenate(labels), np.concatenate(lines))


def stack_rows(matrices: Sequence[sparse.csr_matrix]) -> sparse.csr_matrix:
    """Put matrices under one another, widening each to the widest."""
    width = max(matrix.shape[1] for matrix in matrices)
    widened = [sparse.csr_matrix((m.data, m.indices, m.indptr), (m.shape[0], width)) for m in matrices]
    return sparse.vstack(widened, format="csr")


def libsvm_batches(
    blocks: Iterable[bytes], name: str, allow_blank_lines: bool = True, leading: int = 1
) -> Iterator[LibsvmData]:
    """Yield the rows of each block of whole lines. Blank lines at the end are always allowed."""
    first_line, blanks = 1, list[int]()
    for block in blocks:
        block = block if block.endswith(b"\n") else block + b"\n"
        if not blanks and (data := _read_with_arrow(block, leading)) is not None:
            yield data._replace(lines=np.arange(first_line, first_line + len(data.lines)))
            first_line += len(data.lines)
            continue
        # Comments and blank lines are rare, so only now is time spent on them.
        lines = dict(enumerate(block[:-1].split(b"\n"), first_line))
        kept = {at: row for at, line in lines.items() if (row := line.partition(b"#")[0].strip())}
        if not (allow_blank_lines or blanks):
            blanks = [at for at, line in lines.items() if not line.strip()]
        if blanks and blanks[0] < max(kept, default=0):
            _read_by_line({at: kept[at] for at in kept if at < blanks[0]}, name, leading)  # An earlier fault.
            raise LibsvmFormatError(name, blanks[0], "the line is blank")
        data = _read_with_arrow(b"\n".join([*kept.values(), b""]), leading)
        yield (data or _read_by_line(kept, name, leading))._replace(lines=np.fromiter(kept, np.intp))
        first_line += len(lines)


def _data(leading: ArrayLike, ends: ArrayLike, indices: ArrayLike, values: ArrayLike) -> LibsvmData:
    indices, count = np.asarray(indices, np.int32), np.size(ends) - 1
    shape = count, int(indices.max(initial=0)) + 1
    features = sparse.csr_matrix((np.asarray(values, np.float64), indices, ends), shape)
    return LibsvmData(features, np.asarray(leading, np.float64).ravel(), np.arange(count))


def _read_with_arrow(block: bytes, leading: int) -> LibsvmData | None:
    """None if the block is short, or if a line in it is faulty or unusual."""
    if len(block) < SHORT_BLOCK:
        return None
    from margrave.runtime.threads import Team

    ends = sorted({0, len(block), *(block.index(b"\n", at) + 1 for at in range(_PIECE, len(block), _PIECE))})
    with Team() as team:
        parts = team.map(
            lambda at: _read_piece(block[ends[at] : ends[at + 1]], leading), range(len(ends) - 1)
        )
    return joined(filter(None, parts)) if all(parts) else None


def _read_piece(text: bytes, leading: int) -> LibsvmData | None:
    """Cut the text into words at blanks and colons, have Arrow parse them, and check their order."""
    import pyarrow as pa
    import pyarrow.compute as pc

    places = np.flatnonzero(np.frombuffer(text.translate(_IS_MARK), bool))
    marks = np.frombuffer(text, np.uint8)[places]
    ends_word = np.diff(places, prepend=-1) > 1
    offsets = np.append(0, (places - np.arange(len(places)))[ends_word]).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text.translate(None, _MARKS))]
    words = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
    try:
        numbers = np.from_dlpack(words.cast(pa.float64()))
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    line_ends = np.append(0, np.cumsum(ends_word)[marks == ord("\n")])  # Counted in words.
    pairs, odd = np.divmod(np.diff(line_ends) - leading, 2)
    if odd.any() or (pairs < 0).any() or not np.isfinite(numbers).all():
        return None
    is_pair = np.ones(len(numbers), bool)
    is_pair[line_ends[:-1, None] + np.arange(leading)] = False
    at_index = np.flatnonzero(is_pair)[::2]
    is_digits = np.from_dlpack(pc.ascii_is_decimal(words).cast(pa.uint8()))
    is_index = (marks[ends_word] == ord(":")) & is_digits
    indices = numbers[at_index]
    if not is_index[at_index].all() or text.count(b":") != len(indices) or (indices > LARGEST_INDEX).any():
        return None
    data = _data(numbers[~is_pair], np.append(0, np.cumsum(pairs)), indices, numbers[at_index + 1])
    return data if data.features.has_canonical_format else None


def _read_by_line(lines: dict[int, bytes], name: str, leading: int) -> LibsvmData:
    """The slow reader, which knows the line and the cause of a fault."""
    numbers, ends, indices, values = [], [0], [], []
    for number, line in lines.items():
        if len(words := re.sub(rb":\s+(?=[^\s:]++(?!:))", b":", line).split()) < leading:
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
                    name, number, f"the index {index} is above the limit, {LARGEST_INDEX}"
                )
            if index <= previous:
                raise LibsvmFormatError(
                    name, number, f"the index {index} follows {previous}, but they must rise"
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
    return repr(word[:60].decode(errors="replace"))
