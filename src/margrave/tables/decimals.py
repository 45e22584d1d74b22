"""A fast path for the later blocks of a large CSV file, whose numbers are mostly short plain decimals.

A decimal of up to 15 digits is m / 10^k, where m and 10^k are both exact in float64. One division therefore
rounds as any correct parser does. A block that holds anything else is left to Polars.
"""

from typing import Any, NamedTuple

import numpy as np

from margrave.runtime.jit import jit

_MOST_DIGITS = 15
_TRIAL = 64  # Values that a power of ten is tried on first.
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
    text = np.frombuffer(block, np.uint8)
    rows = _count_lines(text)
    if rows * len(is_number) > len(text):
        return None
    numbers, has_gaps = np.empty((sum(is_number), rows)), np.zeros(sum(is_number), bool)
    others = np.empty(0 if all(is_number) else len(text) + rows, np.uint8)
    length = _split(text, ord(separator), np.array(is_number), numbers, has_gaps, others)
    return None if length < 0 else Split(numbers, has_gaps, others[:length].tobytes())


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
    numbers: np.ndarray,
    has_gaps: np.ndarray,
    others: np.ndarray,
) -> int:
    """Return the length of `others`, or -1. No scan passes a line feed, and the text ends in one."""
    # Unsigned positions spare a check for negative indices at every byte.
    at, one, ten, zero = np.uint64(0), np.uint64(1), np.uint64(10), np.uint64(_ZERO)
    length, last = 0, len(is_number) - 1
    for row in range(numbers.shape[1]):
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


class _Packed(NamedTuple):
    mantissas: np.ndarray
    power: float

    def __reduce__(self) -> Any:
        return np.divide, (self.mantissas, self.power)


def packed(value: Any) -> Any:
    """What to pickle in place of `value`: short decimals take half the room, and load as the same numbers."""
    if type(value) is not np.ndarray or value.dtype != np.float64 or value.ndim != 1:
        return value
    values, mantissas = np.require(value, requirements="C").view(), np.empty(len(value), np.int32)
    values.flags.writeable = False  # One compiled variant serves all.
    for power in _POWERS_OF_TEN:
        if _pack(values[:_TRIAL], power, mantissas) and _pack(values, power, mantissas):
            return _Packed(mantissas, power)
    return value


@jit
def _pack(values: np.ndarray, power: float, mantissas: np.ndarray) -> bool:
    misses = 0
    for at in range(len(values)):
        mantissa = np.rint(values[at] * power)
        mantissa = mantissa if abs(mantissa) < 2**31 else 0.0
        mantissas[at] = mantissa
        misses += mantissa / power != values[at]
    return misses == 0
