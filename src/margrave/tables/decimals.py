"""A fast path for the later blocks of a large CSV file of plain numbers. Polars reads any others."""

from typing import NamedTuple

import numpy as np

from margrave import numerals
from margrave.numerals.reading import read_number
from margrave.runtime.jit import jit
from margrave.runtime.threads import Team, thread_count

_LINE_FEED, _RETURN = b"\n\r"


class Split(NamedTuple):
    numbers: np.ndarray  # (number columns, rows), NaN for an empty cell.
    has_gaps: np.ndarray  # For each of those columns.
    others: bytes  # The other columns, as CSV with a separator after every cell.


def split_numbers(block: bytes, separator: str, is_number: list[bool]) -> Split | None:
    """Parse the columns marked, and set the others aside. None unless every row is whole and plain."""
    if b'"' in block or not block.endswith(b"\n"):
        return None
    pieces, kinds = numerals.pieces_of_lines(block), np.array(is_number)
    starts = numerals.running_count(pieces, _LINE_FEED)
    if starts[-1] * len(kinds) > len(block):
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
    at, one = np.uint64(0), np.uint64(1)
    length, last = 0, len(is_number) - 1
    for row in range(rows[0], rows[1]):
        slot = np.uint64(0)
        for column in range(last + 1):
            if is_number[column]:
                value, end = read_number(text, at)
                if np.isnan(value):
                    if end > at:
                        return -1
                    has_gaps[slot] = True
                numbers[slot, row], at = value, end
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
