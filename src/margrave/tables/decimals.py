"""A fast path for the later blocks of a large CSV file, whose numbers are mostly short plain decimals.

A decimal of up to 15 digits is m / 10^k, where m and 10^k are both exact in float64. One division therefore
rounds as any correct parser does. A block that holds anything else is left to Polars.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from margrave.runtime.jit import jit
from margrave.runtime.threads import Team, thread_count

_MOST_DIGITS = 15
_PIECE = 1 << 20  # Bytes that a thread takes at a time.
_POWERS_OF_TEN = np.array([10**exponent for exponent in range(_MOST_DIGITS + 1)], np.float64)
_DIVISORS = np.array([_POWERS_OF_TEN, -_POWERS_OF_TEN])  # A branch on the sign is often mispredicted.
_LINE_FEED, _RETURN, _MINUS, _POINT, _ZERO = b"\n\r-.0"


class Split(NamedTuple):
    numbers: np.ndarray  # (number columns, rows), NaN for an empty cell.
    has_gaps: np.ndarray  # For each of those columns.
    others: bytes  # The other columns, as CSV with a separator after every cell.


def split_numbers(block: bytes, separator: str, is_number: list[bool]) -> Split | None:
    """Parse the columns marked, and set the others aside. None unless every row is whole and plain."""
    if b'"' in block or not block.endswith(b"\n"):
        return None
    text, kinds = np.frombuffer(block, np.uint8), np.array(is_number)
    cuts = sorted({0, *(block.index(b"\n", at) + 1 for at in range(_PIECE, len(block), _PIECE)), len(block)})
    pieces = [text[start:end] for start, end in pairwise(cuts)]
    starts = list(accumulate(map(_count_lines, pieces), initial=0))
    if starts[-1] * len(kinds) > len(text):
        return None
    numbers, has_gaps = np.empty((kinds.sum(), starts[-1])), np.zeros(kinds.sum(), bool)

    def split(at: int) -> bytes | None:
        others = np.empty(0 if all(is_number) else len(pieces[at]) + starts[at + 1] - starts[at], np.uint8)
        rows = starts[at], starts[at + 1]
        length = _split(pieces[at], ord(separator), kinds, rows, numbers, has_gaps, others)
        return None if length < 0 else others[:length].tobytes()

    # Every core, not a share of them: whoever else is at work is mostly waiting for these rows.
    with Team(thread_count(None)) as team:
        others = team.map(split, range(len(pieces)))
    return None if None in others else Split(numbers, has_gaps, b"".join(filter(None, others)))


@jit
def _count_lines(text: np.ndarray) -> int:
    count = 0
    for at in range(len(text)):
        count += text[at] == _LINE_FEED
    return count


@jit
def _split(
    text: np.ndarray,
    separator: int,
    is_number: np.ndarray,
    rows: tuple[int, int],
    numbers: np.ndarray,
    has_gaps: np.ndarray,
    others: np.ndarray,
) -> int:
    """Return the length of `others`, or -1. No scan passes a line feed, and the text ends in one."""
    # Unsigned positions spare a check for negative indices at every byte.
    at, one, ten, zero = np.uint64(0), np.uint64(1), np.uint64(10), np.uint64(_ZERO)
    length, last = 0, len(is_number) - 1
    for row in range(rows[0], rows[1]):
        slot = np.uint64(0)
        for column in range(last + 1):
            if is_number[column]:
                is_negative = text[at] == _MINUS
                at += np.uint64(is_negative)
                start, mantissa, decimals, points = at, np.uint64(0), np.uint64(0), np.uint64(0)
                while text[at] - zero < ten:
                    mantissa, at = ten * mantissa + (text[at] - zero), at + one
                if text[at] == _POINT:
                    points, at = one, at + one
                    while text[at] - zero < ten:
                        mantissa, at, decimals = ten * mantissa + (text[at] - zero), at + one, decimals + one
                digits = at - start - points
                if digits - one < np.uint64(_MOST_DIGITS):
                    numbers[slot, row] = np.int64(mantissa) / _DIVISORS[np.uint64(is_negative), decimals]
                elif at == start and not is_negative:
                    numbers[slot, row], has_gaps[slot] = np.nan, True
                else:
                    return -1
                slot += one
            else:
                while text[at] != separator and text[at] != _LINE_FEED and text[at] != _RETURN:
                    others[length] = text[at]
                    length, at = length + 1, at + one
                others[length] = separator
                length += 1
            if column == last and text[at] == _RETURN:
                at += one
            if text[at] != (_LINE_FEED if column == last else separator):
                return -1
            at += one
        if len(others):
            others[length] = _LINE_FEED
            length += 1
    return length
