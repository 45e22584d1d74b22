"""How far a point is from the optimum, and how close the kernel's rounding lets us get."""

import math
from typing import Any, NamedTuple

import numpy as np

from margrave.runtime.jit import jit, jit_helper
from margrave.runtime.simd import item
from margrave.solver.problem import VERDICT, Variables

_EPSILON = float(np.finfo(np.float64).eps)
# A solve certifies itself if rounding takes no more than this share of the tolerance.
_ROUNDING_SHARE = 0.7
# Otherwise it goes this far under the tolerance, which usually leaves float64 nothing to do but confirm,
_HEADROOM = 0.85
# and no further than this share of the bound, which is about the error that it really has.
_TYPICAL_ERROR = 1 / 64
# Nothing finer can confirm float64, so its bound is not the worst case but this many times the noise.
_DEVIATIONS = 4


class Rule(NamedTuple):
    tolerance: float
    per_margin: bool
    is_coarse: bool
    # What variables that were set aside add to the verdict's fields of these names.
    errors: float = 0.0
    squares: float = 0.0


@jit_helper
def judge(variables: Variables, split: int, rounding: np.ndarray, rule: Rule, verdict: Any) -> None:
    """Fill in a verdict. Variables whose gradient is NaN, meaning unknown, are passed over."""
    rows, beta, gradient, low, high = variables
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
            error = abs(value) * item(rounding, item(rows, k))
            errors += error
            squares += error * error
        verdict.top[group], verdict.bottom[group] = top, bottom
        verdict.free[group], verdict.total[group] = free, total
    verdict.errors, verdict.squares = errors, squares
    _conclude(rule, verdict)


@jit_helper
def _conclude(rule: Rule, verdict: Any) -> None:
    gap = size = 0.0
    for group in range(2):
        top, bottom = verdict.top[group], verdict.bottom[group]
        if verdict.free[group]:
            level = verdict.total[group] / verdict.free[group]
        elif top == -np.inf:
            level = bottom if bottom < np.inf else 0.0
        else:
            level = (top + bottom) / 2 if bottom < np.inf else top
        verdict.level[group], gap, size = level, max(gap, top - bottom), max(size, abs(level))
    tolerance = rule.tolerance
    if rule.per_margin:
        tolerance *= min(1.0, max(0.0, (verdict.level[1] - verdict.level[0]) / 2))
    bound, noise = verdict.errors, math.sqrt(verdict.squares) + 4 * _EPSILON * size
    if not rule.is_coarse:
        bound = _DEVIATIONS * noise
    if 2 * bound <= _ROUNDING_SHARE * tolerance:
        verdict.target = tolerance - 2 * bound
    else:
        verdict.target = max(_HEADROOM * tolerance, _TYPICAL_ERROR * bound, noise)
    verdict.gap, verdict.tolerance, verdict.bound, verdict.noise = gap, tolerance, bound, noise


@jit
def _judge(variables: Variables, split: int, rounding: np.ndarray, rule: Rule, verdicts: np.ndarray) -> None:
    judge(variables, split, rounding, rule, verdicts[0])


def assess(variables: Variables, split: int, rounding: np.ndarray, rule: Rule) -> np.void:
    verdicts = np.zeros(1, VERDICT)
    _judge(variables, split, rounding, rule, verdicts)
    return verdicts[0]


@jit
def _conclude_first(rule: Rule, verdicts: np.ndarray) -> None:
    _conclude(rule, verdicts[0])


def merged(parts: np.ndarray, rule: Rule) -> np.void:
    """The verdict on a whole problem, from those on its shards."""
    verdicts = np.zeros(1, VERDICT)
    verdicts["top"], verdicts["bottom"] = parts["top"].max(axis=0), parts["bottom"].min(axis=0)
    for name in "free", "total", "errors", "squares":
        verdicts[name] = parts[name].sum(axis=0)
    _conclude_first(rule, verdicts)
    return verdicts[0]


def is_certain(verdicts: Any) -> Any:
    """Whether the gap is within the tolerance, rounding included."""
    return verdicts["gap"] <= verdicts["tolerance"] - 2 * verdicts["bound"]


def in_play(variables: Variables, split: int, verdict: np.void, slack: float = 0.0) -> np.ndarray:
    """Mark the variables that are in a violating pair or set a level, or are within `slack` of that."""
    marked = np.empty(len(variables.beta), bool)
    for group, span in enumerate((slice(split), slice(split, None))):
        _, beta, gradient, low, high = variables.take(span)
        lower, upper = sorted([verdict["bottom"][group], verdict["top"][group]])
        may_rise = (beta < high) & (gradient >= lower - slack)
        marked[span] = may_rise | ((beta > low) & (gradient <= upper + slack))
    return marked
