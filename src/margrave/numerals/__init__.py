"""Doubles to and from decimal text, in bulk, with exactly the results of Python's `float` and `%`.

Python does short texts itself. Long ones go to compiled loops, which hand back whatever they are not sure of.
Polars is slower at this, and hangs in a forked child.
"""

import re
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

Result = TypeVar("Result")

# The work, in numbers, that repays a compiled call, and that which repays loading Numba for it.
_WORTH_A_CALL, _WORTH_LOADING = 500, 150_000
_BYTES_A_NUMBER = 6  # Roughly.
_PIECE = 1 << 16  # Numbers that a thread takes at a time.
_PIECE_BYTES = 1 << 19  # And text.
_FORMAT = re.compile(r"%(?:\.(\d+)g|(d)|r)(.*)", re.DOTALL)
_LONGEST = 24  # -1.2345678901234567e-100


def is_long(text_bytes: int) -> bool:
    """Whether this much text is for the compiled loops."""
    return text_bytes >= _BYTES_A_NUMBER * (_WORTH_A_CALL if "numba" in sys.modules else _WORTH_LOADING)


def in_threads(function: Callable[[Any], Result], pieces: Sequence[Any]) -> list[Result]:
    from margrave.runtime.threads import Team

    with Team() as team:
        return team.map(function, pieces)


def pieces_of_lines(block: bytes) -> list[np.ndarray]:
    """Cut text that ends in a line feed into whole lines for each thread."""
    ends = (block.index(b"\n", at) + 1 for at in range(_PIECE_BYTES, len(block), _PIECE_BYTES))
    text = np.frombuffer(block, np.uint8)
    return [text[start:end] for start, end in pairwise(sorted({0, *ends, len(block)}))]


def running_count(pieces: list[np.ndarray], byte: int) -> np.ndarray:
    """How often a byte occurs before each piece, and then in all."""
    return np.cumsum([0, *(np.count_nonzero(piece == byte) for piece in pieces)])


def parse(text: bytes) -> np.ndarray:
    """The numbers between blanks and commas. Anything else raises ValueError."""
    if is_long(len(text)):
        from margrave.numerals.reading import read_list

        values = np.empty(len(text) // 2 + 1)
        if (count := read_list(np.frombuffer(text + b"\n", np.uint8), values)) >= 0:
            return values[:count].copy()
    if b"_" in text:
        raise ValueError("a number has no underscore")
    words = text.replace(b",", b" ").split()
    return np.fromiter(map(float, words), np.float64, len(words))


def render(values: np.ndarray, kinds: np.ndarray, formats: Sequence[str]) -> bytes:
    """Join `formats[kind] % value` over float64 values and uint8 kinds.

    A format is %r, %d (for whole numbers) or %.Ng with N up to 17, and then any ASCII text without a %.
    """

    def in_python(span: slice) -> bytes:
        template = "".join(map(formats.__getitem__, kinds[span].tolist()))
        return (template % tuple(values[span].tolist())).encode()

    if not is_long(len(values) * _BYTES_A_NUMBER):
        return in_python(slice(None))
    from margrave.numerals.writing import SHORTEST, WHOLE, write_numbers

    found: list[Any] = [_FORMAT.fullmatch(format) for format in formats]
    digits = np.array([int(parts[1] or (WHOLE if parts[2] else SHORTEST)) for parts in found])
    endings = np.frombuffer("".join(parts[3] for parts in found).encode(), np.uint8)
    bounds = np.cumsum([0, *(len(parts[3]) for parts in found)])

    def compiled(start: int) -> Any:
        """The kinds are copied because read-only ones would compile the loop again."""
        span = slice(start, start + _PIECE)
        out = np.empty(len(values[span]) * (_LONGEST + int(np.diff(bounds).max())), np.uint8)
        length = write_numbers(values[span], kinds[span].copy(), digits, endings, bounds, out)
        return in_python(span) if length < 0 else out[:length].data

    return b"".join(in_threads(compiled, range(0, len(values), _PIECE)))
