"""The named kernels. Each is a link applied to a metric, which is a sum over columns.

kernel        metric m(x, s)         link
linear        Σ x·s                  m
poly          Σ x·s                  (γm + coef0)^degree
sigmoid       Σ x·s                  tanh(γm + coef0)
rbf           Σ (x - s)²             exp(-γm)
chi2          Σ (x - s)² / (x + s)   exp(-γm)
intersection  Σ min(x, s)            m
"""

import math
from typing import NamedTuple

import numpy as np

from margrave.kernels.rows import (
    MAGNITUDES,
    VALUES,
    ExpandedRows,
    Features,
    SparseRows,
    count_of,
    row_sums,
    squared_lengths,
)
from margrave.runtime.jit import index, jit, jit_helper, jit_inline
from margrave.runtime.simd import exp2, fma, full, item, lanes, load, padded, store, where_greater
from margrave.runtime.vector_type import Vector

# Two metrics have a second form that needs only a row's non-zero entries. EXPANDED is SQUARED as
# ‖x‖² + ‖s‖² - 2x·s. CHI2_EXPANDED is CHI2 as Σs, its value at x = 0, and what each entry of x changes.
DOT, SQUARED, CHI2, MINIMUM, EXPANDED, CHI2_EXPANDED = range(6)
IDENTITY, POWER, TANH, EXP = range(4)
KERNELS = {
    "linear": (DOT, IDENTITY),
    "poly": (DOT, POWER),
    "sigmoid": (DOT, TANH),
    "rbf": (SQUARED, EXP),
    "chi2": (CHI2, EXP),
    "intersection": (MINIMUM, IDENTITY),
}
# The expanded forms lose about γ·m(s, 0) units in the last place. Under this limit that is less than 1e-10.
_EXPANSION_LIMIT = 1e5
_LOG2_E = 1 / math.log(2)


class Formula(NamedTuple):
    """A kernel as compiled code takes it."""

    metric: int = DOT
    link: int = IDENTITY
    gamma: float = 1.0
    coef0: float = 0.0
    degree: float = 1.0


class Kernel(NamedTuple):
    """A kernel as users name it."""

    name: str
    gamma: float = 1.0
    coef0: float = 0.0
    degree: float = 3.0

    def formula(self, rows: Features) -> Formula:
        """How to compute this kernel against these rows."""
        metric, link = KERNELS[self.name]
        if isinstance(rows, ExpandedRows):
            metric = EXPANDED
        elif link == EXP and isinstance(rows, SparseRows):
            expanded = EXPANDED if metric == SQUARED else CHI2_EXPANDED
            if self.gamma * distances_from_zero(expanded, rows).max(initial=0) < _EXPANSION_LIMIT:
                metric = expanded
        return Formula(metric, link, float(self.gamma), float(self.coef0), float(self.degree))


def distances_from_zero(metric: int, rows: Features) -> np.ndarray:
    """m(s, 0) for each row s, under the metric of the rbf or the chi2 kernel."""
    if metric in (SQUARED, EXPANDED):
        return squared_lengths(rows).astype(np.float64)
    return row_sums(rows, MAGNITUDES)


@jit_inline
def add_term(metric: int, total: Vector, s: Vector, x: float) -> Vector:
    """Add one column's term of the metric to `total`."""
    if metric == DOT:
        return fma(s, x, total)
    if metric == MINIMUM:
        return total + where_greater(s, x, x, s)
    difference = x - s  # In this order, s can be read from memory by the same instruction.
    if metric == CHI2:
        both = s + x
        return fma(difference, difference / where_greater(both, 0, both, 1), total)
    return fma(difference, difference, total)


@jit_helper
def apply_link(formula: Formula, out: np.ndarray, starts: np.ndarray, first: int, count: int) -> None:
    """Turn metrics into kernel values, in the `count` entries from each of `out[starts + first]`."""
    if formula.link == EXP:
        factor = -formula.gamma * _LOG2_E
        for k in range(len(starts)):
            start = item(starts, k) + first
            for at in range(start, start + count, lanes(out)):
                store(out, at, exp2(load(out, at), factor))
    elif formula.link != IDENTITY:
        for k in range(len(starts)):
            start = item(starts, k) + first
            for at in range(start, start + count, lanes(out)):
                _link_product(formula, out, at)


@jit_inline
def _link_product(formula: Formula, out: np.ndarray, at: int) -> None:
    u, bits = fma(load(out, at), formula.gamma, formula.coef0), int(formula.degree)
    if formula.link == TANH:
        # Near zero the closed form cancels, and the series is exact to the last place. tanh(20) rounds to 1.
        v, closed = u * u, 1 - 2 / (1 + exp2(where_greater(u, 20, 20, u), 2 * _LOG2_E))
        series = u * fma(fma(fma(v, -17 / 315, 2 / 15), v, -1 / 3), v, 1)
        store(out, at, where_greater(v, 1e-4, closed, series))
    elif bits == formula.degree:
        power = full(out, 1)
        while bits:
            if bits & 1:
                power = power * u
            u = u * u
            bits >>= 1
        store(out, at, power)
    else:
        store(out, at, u)
        for lane in range(at, at + lanes(out)):
            out[lane] = math.pow(np.float64(out[lane]), formula.degree)


@jit
def link_in_place(formula: Formula, values: np.ndarray) -> None:
    """Turn a flat array of metrics, a whole number of vectors long, into kernel values."""
    apply_link(formula, values, np.zeros(1, np.intp), index(0), len(values))


def linked(formula: Formula, metrics: np.ndarray) -> np.ndarray:
    """The kernel values for an array of metrics."""
    out = np.zeros(padded(len(metrics), np.float64))
    out[: len(metrics)] = metrics
    link_in_place(formula, out)
    return out[: len(metrics)]


def diagonal(formula: Formula, rows: Features) -> np.ndarray:
    """K(x, x) for each row."""
    if formula.metric == DOT:
        return linked(formula, squared_lengths(rows))
    if formula.metric == MINIMUM:
        return row_sums(rows, VALUES)
    return np.ones(count_of(rows))
