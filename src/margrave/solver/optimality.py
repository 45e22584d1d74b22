"""How far a point is from the optimum, and how close the kernel's rounding lets us get."""

import math
from typing import Any, NamedTuple

import numpy as np

from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.simd import item
from margrave.solver.problem import KKT_STATUS, Variables

_EPSILON = float(np.finfo(np.float64).eps)
# If rounding can take no more than this share of the tolerance, the target leaves room for all of it.
_ROUNDING_SHARE = 0.7
# Otherwise the target is this share of the tolerance, which usually leaves float64 only to confirm it.
_HEADROOM = 0.85
# float32's noise is summed from worst cases, and its real error is about this share of that. A smaller gap
# is not worth chasing in float32.
_TYPICAL_ERROR = 1 / 24
# float64 cannot be checked in a higher precision, so its error is taken to be this multiple of its noise.
_DEVIATIONS = 4
# A ν classifier has no margin if the margin and the gap together are under this many times the noise.
# Since βᵀKβ ≤ (margin + gap)·Σ|β|, the classes' reduced hulls then meet, as nearly as float64 can tell.
NO_MARGIN = 1e4


Record = Any  # In compiled code, one entry of a structured array has its fields as attributes.


class StoppingRule(NamedTuple):
    """What counts as optimal. See `Settings` for the first two fields."""

    tolerance: float
    per_margin: bool
    is_float32: bool
    # What variables that were set aside add to the status's fields of these names.
    errors: float = 0.0
    squares: float = 0.0


@jit_helper
def check_kkt(
    variables: Variables, split: int, rounding: np.ndarray, rule: StoppingRule, status: Record
) -> None:
    """Fill in a status. Variables whose gradient is NaN, meaning unknown, are passed over."""
    rows, beta, gradient, low, high, ridge = variables
    errors, squares = rule.errors, rule.squares
    for group in range(2):
        top, bottom, total, free = -np.inf, np.inf, 0.0, 0
        for k in range(split * group, len(beta) if group else split):
            value, g = item(beta, k), item(gradient, k)
            can_rise, can_fall = value < item(high, k), value > item(low, k)
            top = g if can_rise & (g > top) else top
            bottom = g if can_fall & (g < bottom) else bottom
            is_free = can_rise & can_fall & (g == g)
            total += g if is_free else 0.0
            free += is_free
            error = abs(value) * (item(rounding, item(rows, k)) + _EPSILON * item(ridge, k))
            errors += error
            squares += error * error
        status.top[group], status.bottom[group] = top, bottom
        status.free[group], status.total[group] = free, total
    status.errors, status.squares = errors, squares
    _conclude(rule, status)


@jit_helper
def _conclude(rule: StoppingRule, status: Record) -> None:
    gap = size = 0.0
    for group in range(2):
        top, bottom = status.top[group], status.bottom[group]
        if status.free[group]:
            bias = status.total[group] / status.free[group]
        elif top == -np.inf:
            bias = bottom if bottom < np.inf else 0.0
        else:
            bias = (top + bottom) / 2 if bottom < np.inf else top
        status.bias[group], gap, size = bias, max(gap, top - bottom), max(size, abs(bias))
    margin = max(0.0, (status.bias[1] - status.bias[0]) / 2)
    tolerance = rule.tolerance * (min(1.0, margin) if rule.per_margin else 1.0)
    bound, noise = status.errors, math.sqrt(status.squares) + 4 * _EPSILON * size
    if not rule.is_float32:
        bound = _DEVIATIONS * noise
    if 2 * bound <= _ROUNDING_SHARE * tolerance:
        status.target = tolerance - 2 * bound
    elif rule.is_float32:
        status.target = max(_HEADROOM * tolerance, _TYPICAL_ERROR * noise)
    else:
        status.target = max(_HEADROOM * tolerance, noise)
        if rule.per_margin:
            status.target = max(status.target, NO_MARGIN * noise - margin)
    status.gap, status.tolerance, status.bound, status.noise = gap, tolerance, bound, noise


@jit
def _check_kkt(
    variables: Variables, split: int, rounding: np.ndarray, rule: StoppingRule, statuses: np.ndarray
) -> None:
    check_kkt(variables, split, rounding, rule, statuses[0])


def assess(variables: Variables, split: int, rounding: np.ndarray, rule: StoppingRule) -> np.void:
    statuses = np.zeros(1, KKT_STATUS)
    _check_kkt(variables, split, rounding, rule, statuses)
    return statuses[0]


@jit
def _conclude_first(rule: StoppingRule, statuses: np.ndarray) -> None:
    _conclude(rule, statuses[0])


def merged(parts: np.ndarray, rule: StoppingRule) -> np.void:
    """The status on a whole problem, from those on its shards."""
    statuses = np.zeros(1, KKT_STATUS)
    statuses["top"], statuses["bottom"] = parts["top"].max(axis=0), parts["bottom"].min(axis=0)
    for name in "free", "total", "errors", "squares":
        statuses[name] = parts[name].sum(axis=0)
    _conclude_first(rule, statuses)
    return statuses[0]


def is_certain(statuses: Any) -> Any:
    """Whether the gap is within the tolerance, rounding included."""
    return statuses["gap"] <= statuses["tolerance"] - 2 * statuses["bound"]


def in_play(variables: Variables, split: int, status: np.void, slack: float = 0.0) -> np.ndarray:
    """Mark the variables that are in a violating pair or set a bias, or are within `slack` of that."""
    starts, splits = np.array([0, len(variables.beta)]), np.array([split])
    return mark_in_play(variables, starts, splits, np.array([status]), np.array([slack]))


@jit
def mark_in_play(
    variables: Variables, starts: np.ndarray, splits: np.ndarray, statuses: np.ndarray, slacks: np.ndarray
) -> np.ndarray:
    """`in_play`, for problems laid end to end."""
    _, beta, gradient, low, high, _ = variables
    marked = np.empty(len(beta), np.bool_)
    for problem in range(len(splits)):
        edges = starts[problem], starts[problem] + splits[problem], starts[problem + 1]
        for group in range(2):
            top, bottom = statuses[problem].top[group], statuses[problem].bottom[group]
            lower, upper = min(top, bottom) - slacks[problem], max(top, bottom) + slacks[problem]
            for k in range(edges[group], edges[group + 1]):
                value, g = item(beta, k), item(gradient, k)
                may_rise, may_fall = (
                    (value < item(high, k)) & (g >= lower),
                    (value > item(low, k)) & (g <= upper),
                )
                marked[np.uintp(k)] = may_rise | may_fall
    return marked


def doubt(statuses: Any) -> Any:
    """How near to being in play a variable must be in float32, for rounding to leave its part in doubt."""
    return 2 * statuses["bound"] + statuses["tolerance"]
