"""Compiled loops that read decimal text. No number runs past a line feed, and the text must end in one.

A loop gives up at a fault, and also at what is merely rare: over 19 digits, an extreme power, or a number
halfway between two doubles. Positions are unsigned, which spares a check for negative indices at each byte.
"""

from typing import Any

import numpy as np

from margrave.numerals.powers import MOST_EXPONENT, signed, times_power
from margrave.runtime.jit import jit, jit_inline

_TAB, _LINE_FEED, _RETURN, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _COLON, _A, _E, _N = b"\t\n\r +,-.:aen"
_ONE, _TEN, _ZERO = np.uint64(1), np.uint64(10), np.uint64(ord("0"))
_FULL = np.uint64(10**18)  # One more digit might not fit in 64 bits.
_DOUBT = 2.0**-95  # Well above the error of `times_power`.
_SIGNS = np.array([1.0, -1.0])  # A branch on the sign is often mispredicted.


@jit_inline
def _digits(text: np.ndarray, at: Any, value: Any) -> tuple[Any, Any]:
    """Append the digits at this place to `value`, while it has room. Return it and the next place."""
    while text[at] - _ZERO < _TEN and value < _FULL:
        value, at = _TEN * value + (text[at] - _ZERO), at + _ONE
    return value, at


@jit_inline
def _sign(text: np.ndarray, at: Any) -> tuple[Any, Any]:
    is_negative = np.uint64(text[at] == _MINUS)
    return is_negative, at + (is_negative | np.uint64(text[at] == _PLUS))


@jit_inline
def read_number(text: np.ndarray, at: Any) -> tuple[float, Any]:
    """The number at this place, or NaN, and the next place. The caller must find a separator there."""
    is_negative, start = _sign(text, at)
    mantissa, at = _digits(text, start, np.uint64(0))
    exponent, is_number = 0, at > start
    if text[at] == _POINT:
        start = at + _ONE
        mantissa, at = _digits(text, start, mantissa)
        exponent, is_number = signed(start - at), is_number or at > start
    if text[at] | 32 == _E:
        is_small, start = _sign(text, at + _ONE)
        power, at = _digits(text, start, np.uint64(0))
        exponent += (1 - 2 * signed(is_small)) * signed(min(power, _FULL))
        is_number = is_number and at > start
    if not is_number or abs(exponent) > MOST_EXPONENT:
        return np.nan, at
    value: float = np.float64(mantissa)
    if exponent:
        high, low = times_power(value, np.float64(signed(mantissa - np.uint64(value))), exponent)
        value = high + (low + high * _DOUBT)
        if value != high + (low - high * _DOUBT):
            return np.nan, at
    return value * _SIGNS[is_negative], at


@jit_inline
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB) | (byte == _RETURN)


@jit
def read_list(text: np.ndarray, values: np.ndarray) -> int:
    """Read numbers, or `nan`, between blanks, line ends and commas. Return how many, or -1."""
    at, end, count = np.uint64(0), np.uint64(len(text)), np.uint64(0)
    while True:
        start = at
        while at < end and (_is_blank(text[at]) or text[at] == _COMMA or text[at] == _LINE_FEED):
            at += _ONE
        if at == end:
            return signed(count)
        if count and at == start:
            return -1
        if text[at] == _N and text[at + _ONE] == _A and text[at + _ONE + _ONE] == _N:
            value, at = np.nan, at + np.uint64(3)
        else:
            value, at = read_number(text, at)
            if np.isnan(value):
                return -1
        values[count] = value
        count += _ONE


@jit
def read_rows(
    text: np.ndarray,
    leading: np.ndarray,
    ends: np.ndarray,
    first: int,
    indices: np.ndarray,
    values: np.ndarray,
) -> bool:
    """Read a whole line for each row of `leading`: its numbers, then `index:value` with rising indices.

    The pairs go in from place `first`, where each colon must have room, and `ends` gets each row's end.
    """
    at, count = np.uint64(0), np.uint64(first)
    for row in range(len(leading)):
        column, previous = 0, -1
        while True:
            start = at
            while _is_blank(text[at]):
                at += _ONE
            if text[at] == _LINE_FEED:
                break
            if column and at == start:
                return False
            if column >= leading.shape[1]:
                number, colon = _digits(text, at, np.uint64(0))
                if colon == at or text[colon] != _COLON or not previous < signed(number) < 2**31 - 1:
                    return False
                previous, at = signed(number), colon + _ONE
            value, at = read_number(text, at)
            if np.isnan(value):
                return False
            if column < leading.shape[1]:
                leading[row, column] = value
            else:
                indices[count], values[count] = previous, value
                count += _ONE
            column += 1
        if column < leading.shape[1]:
            return False
        ends[row], at = count, at + _ONE
    return True
