"""Multiplying by a power of ten with twice the digits of float64 (Dekker, Numer. Math. 18, 1971)."""

from typing import Any

import numpy as np

from margrave.runtime.jit import jit_inline

signed: Any = np.int64  # Mixed with unsigned integers, signed ones would give floats.

MOST_EXPONENT = 120  # Rarer powers are left to Python, so nothing here overflows or underflows.


def _two_parts(exponent: int) -> tuple[float, float]:
    """10ᵉ rounded, and what the rounding left out. Python divides integers exactly."""
    above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    numerator, denominator = (above / below).as_integer_ratio()
    return above / below, (above * denominator - numerator * below) / (below * denominator)


_POWERS = np.array([_two_parts(exponent) for exponent in range(-MOST_EXPONENT, MOST_EXPONENT + 1)])


@jit_inline
def _halves(value: float) -> tuple[float, float]:
    """Two parts of 26 bits, whose products are exact."""
    spread = value * (2.0**27 + 1)
    upper = spread - (spread - value)
    return upper, value - upper


@jit_inline
def times_power(high: float, low: float, exponent: int) -> tuple[float, float]:
    """(high + low)·10ᵉ as a sum of two, to a relative 2⁻¹⁰⁰. It is exact if low = 0 and 0 ≤ e ≤ 22."""
    row = np.uintp(exponent + MOST_EXPONENT)
    power, rest = _POWERS[row, 0], _POWERS[row, 1]
    (a, b), (c, d) = _halves(high), _halves(power)
    product = high * power
    return product, (((a * c - product) + a * d + b * c) + b * d) + (high * rest + low * power)
