"""A compiled loop that writes doubles as Python's `%` does."""

import math
from typing import Any

import numpy as np

from margrave.numerals.powers import MOST_EXPONENT, signed, times_power
from margrave.runtime.jit import jit, jit_inline

SHORTEST, WHOLE = 0, -1  # In place of a count of digits: %r and %d.

_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_ONE, _TEN = np.uint64(1), np.uint64(10)
_TENS = 10 ** np.arange(19)
_DOUBT = 1e-9  # Of a unit in the 17th digit: well above the error of `times_power`.


@jit_inline
def _seventeen_digits(size: float, exponent: int) -> tuple[int, float]:
    """size·10¹⁶⁻ᵉ as a whole number and a fraction."""
    high, low = times_power(size, 0.0, 16 - exponent)
    return int(high) + math.floor(low), low - np.floor(low)


@jit_inline
def _rounded(size: float, bits: int, digits: int) -> tuple[int, int, int]:
    """Return m, its count of digits n, and e, so that size ≈ m·10ᵉ⁺¹⁻ⁿ. `bits` are those of `size`.

    m is 0 where the answer is in doubt.
    """
    exponent = ((bits >> 52) - 1023) * 78913 >> 18  # Times log₁₀2: the right one, or one too few.
    if abs(exponent) > MOST_EXPONENT - 21:
        return 0, 0, 0
    exponent += times_power(1.0, 0.0, exponent + 1)[0] <= size
    whole, fraction = _seventeen_digits(size, exponent)
    if whole < _TENS[16]:  # Just under a power of ten.
        exponent -= 1
        whole, fraction = _seventeen_digits(size, exponent)
    # A decimal reads back as `size` within half a gap between doubles. Below a power of two that gap halves.
    mantissa = bits & (2**52 - 1)
    reach = whole / (2.0**52 + mantissa) / 2
    sure = (reach if mantissa else reach / 2) - _DOUBT
    count = digits or 15
    while True:
        unit = _TENS[17 - count]
        kept = signed(np.uint64(whole) // np.uint64(unit))
        excess = (whole - kept * unit - unit / 2) + fraction
        if digits or count == 17 or unit / 2 - abs(excess) < sure:
            break
        if unit / 2 - abs(excess) < reach + _DOUBT:  # At the edge, Python might stop here.
            return 0, 0, 0
        count += 1
    if abs(excess) < _DOUBT and not -6 <= exponent <= 16:  # A tie, unless the product is off.
        return 0, 0, 0
    kept += excess > 0 or (excess == 0 and kept & 1 == 1)
    return (1, 1, exponent + 1) if kept == _TENS[count] else (kept, count, exponent)


@jit_inline
def _put(out: np.ndarray, at: Any, number: Any, count: int) -> Any:
    """Write a number's last `count` digits, and return the others."""
    for place in range(count):
        out[at + np.uint64(count - 1 - place)] = number % _TEN + _ZERO
        number //= _TEN
    return number


@jit_inline
def _put_decimal(out: np.ndarray, at: Any, number: Any, count: int, before: int) -> Any:
    """Write `count` digits with a point after `before` of them, unless none follow. Return the next place."""
    _put(out, at, _put(out, at + np.uint64(before + 1), number, count - before), before)
    out[at + np.uint64(before)] = _POINT
    return at + np.uint64(count + (count > before))


@jit
def write_numbers(
    values: np.ndarray,
    kinds: np.ndarray,
    digits: np.ndarray,
    endings: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
) -> int:
    """A value of kind k gets `digits[k]` digits and then `endings[bounds[k] : bounds[k + 1]]`.

    Return the length, or -1 at a number that is extreme, not finite or too near a tie.
    """
    at, bits = np.uint64(0), values.view(np.int64)
    for item in range(len(values)):
        size, kind = abs(values[item]), kinds[item]
        wanted = digits[kind]
        out[at] = _MINUS
        at += np.uint64(bits[item] < 0 and (wanted != WHOLE or size > 0))
        exponent, has_exponent = 0, False
        if size < _TENS[min(wanted, 15) if wanted > 0 else 15] and size == math.floor(size):
            number, count = np.uint64(size), 1
            while signed(number) >= _TENS[count]:
                count += 1
            before = count
        else:
            kept, count, exponent = _rounded(size, bits[item] & (2**63 - 1), wanted if wanted > 0 else 0)
            if kept == 0 or wanted == WHOLE:
                return -1
            number = np.uint64(kept)
            while number % _TEN == 0:
                number, count = number // _TEN, count - 1
            has_exponent = exponent < -4 or exponent >= (wanted or 16)
            before = 1 if has_exponent else max(exponent, 0) + 1
            if not has_exponent:  # Zeros lead or follow.
                number *= np.uint64(_TENS[max(before - count, 0)])
                count = max(count - min(exponent, 0), before)
        if wanted == SHORTEST and count == before and not has_exponent:
            number, count = number * _TEN, count + 1
        at = _put_decimal(out, at, number, count, before)
        if has_exponent:
            out[at], out[at + _ONE] = _E, _MINUS if exponent < 0 else _PLUS
            count = 2 + (abs(exponent) >= 100)
            _put(out, at + np.uint64(2), np.uint64(abs(exponent)), count)
            at += np.uint64(2 + count)
        for place in range(bounds[kind], bounds[kind + 1]):
            out[at] = endings[np.uint64(place)]
            at += _ONE
    return signed(at)
