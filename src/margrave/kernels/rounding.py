"""How far rounding can move a kernel value.

float32 values only ever decide something under `float32_bounds`, which holds for any data, even where
every rounding goes the same way. float64 values are final, and `float64_errors` estimates their noise.

The bounds follow the standard model (Higham, Accuracy and Stability of Numerical Algorithms, chapter 3).
Each operation has a relative error of at most u, the unit roundoff, so a sum whose terms each pass through
at most D additions is off by at most Du times the sum of the terms' magnitudes. D is the sum's *depth*.
"""

import math

import numpy as np

from margrave.kernels.functions import (
    CHI2,
    CHI2_EXPANDED,
    DOT,
    EXP,
    EXPANDED,
    MINIMUM,
    POWER,
    SQUARED,
    TANH,
    Formula,
    diagonal,
    distances_from_zero,
    linked,
)
from margrave.kernels.rows import (
    MAGNITUDES,
    ExpandedRows,
    Features,
    SparseRows,
    row_sums,
    squared_lengths,
    terms_per_row,
    values_of,
)
from margrave.kernels.tiles import COLUMNS_AT_ONCE

_UNIT = 2.0**-24  # u, for float32.
# The derivations keep the terms of first order in u. Bounds above this share of the largest kernel value
# are not used, and under it the terms of higher order add less than `_HIGHER_ORDERS` allows for.
_LARGEST_SHARE = 1e-2
_HIGHER_ORDERS = 1.05
_UNDERFLOW = 1e-23  # `exp2` flushes smaller values to zero, and subnormal numbers lose less.


def float32_bounds(formula: Formula, rows: Features, *, for_queries: bool) -> np.ndarray | None:
    """For each row s, a bound on the error of K(x, s) in float32, or None if there is no useful one.

    `rows` are already rounded to float32, and the bound includes that rounding. x is one of the rows or,
    with `for_queries`, any row at all. The intersection kernel's queries must not be negative.
    """
    if formula.link == EXP:
        units = _exponential_units(formula, rows, for_queries)
    elif formula.metric == MINIMUM:
        # Rounding is monotonic, so a term is the rounded minimum, and that lies between 0 and s.
        values = values_of(rows)
        units = (_depth(rows) + 2) * row_sums(rows, MAGNITUDES) if values.min(initial=0) >= 0 else None
    else:
        units = None if for_queries else _dot_product_units(formula, rows)
    if units is None:
        return None
    bounds = _HIGHER_ORDERS * _UNIT * units + _UNDERFLOW
    return bounds if bounds.max() < _LARGEST_SHARE * diagonal(formula, rows).max() else None


def _depth(rows: Features) -> np.ndarray | int:
    """D for each row. A sparse row's entries are summed in turn, and a dense row's a block at a time."""
    if isinstance(rows, SparseRows):
        return np.diff(rows.indptr)
    columns = int(values_of(rows).shape[1])
    later_blocks = (columns - 1) // COLUMNS_AT_ONCE
    # Adding a zero is exact, so a listed row's depth is the same however it is summed.
    if isinstance(rows, ExpandedRows) and len(rows.indptr):
        return np.diff(rows.indptr) + later_blocks
    return min(columns, COLUMNS_AT_ONCE) + later_blocks


def _exponential_units(formula: Formula, rows: Features, for_queries: bool) -> np.ndarray | None:
    """The error of K = exp(-z), where z = γ·m(x, s), in units of u.

    Each metric gives |Δz| ≤ u(A + B√z + Cz) in terms of a = γ·m(s, 0) alone, because x can only be large
    if it is far from s. Since √z·exp(-z) < 0.43 and z·exp(-z) < 0.37, that bounds the error for every x.
    """
    depth, a = _depth(rows), formula.gamma * distances_from_zero(formula.metric, rows)
    A: np.ndarray | float
    B: np.ndarray | float
    C: np.ndarray | float
    if formula.metric in (SQUARED, CHI2) and isinstance(rows, SparseRows):
        return None  # The depth of these sums depends on the other row.
    if formula.metric == SQUARED:
        # Rounding x and s moves √z by at most u(2√a + √z). A term is then rounded three times.
        A, B, C = 0.0, 4 * np.sqrt(a), depth + 5.0
    elif formula.metric == CHI2:
        # Rounding x and s moves z by at most 2uγΣ|x - s| ≤ 2u(√(2az) + z). A term is then rounded five times.
        A, B, C = 0.0, 2 * np.sqrt(2 * a), depth + 7.0
    elif formula.metric == CHI2_EXPANDED:
        # Two additions for each entry, and ten other roundings, each move z by at most uγΣ(x + s),
        # which is at most u(√(2a) + √z)². Either of the two rows may be the one whose entries are visited.
        C = 2.0 * np.max(depth) + 10
        A, B = 2 * C * a, 2 * C * np.sqrt(2 * a)
    elif not for_queries and _are_small_integers(rows):
        A, B, C = 0.0, 0.0, np.zeros(len(a))  # Counts and one-hot columns have exact distances.
    else:
        # In ‖x‖² + ‖s‖² - 2x·s the squares are rounded twice, and the product D + 3 times.
        # The triangle inequality gives √γ‖x‖ ≤ √a + √z.
        A, B, C = (2 * depth + 10) * a, (2 * depth + 10) * np.sqrt(a), 3.0
    # Multiplying by γ rounds z twice more, and `exp2` is good to 2u.
    return np.asarray(A + 0.43 * B + 0.37 * (C + 2) + 2)


def _are_small_integers(rows: Features) -> bool:
    """Whether float32 holds the rows, and every partial sum of a distance between two of them, exactly."""
    return isinstance(rows, SparseRows) and rows.are_integers and bool(rows.squares.max() <= 2**22)


def _dot_product_units(formula: Formula, rows: Features) -> np.ndarray | None:
    """The error of a link of v = γ·x·s + coef0, in units of u."""
    if formula.link == POWER and formula.degree < 1:
        return None  # The slope at v = 0 is infinite.
    # Besides its D additions, a term is rounded three times as a product and three times on its way to v.
    reach, roundings = _largest_products(rows), _depth(rows) + 6
    if formula.link == TANH:  # Its slope is at most 1, and its evaluation is good to 10u.
        return roundings * (formula.gamma * reach + abs(formula.coef0)) + 10
    degree = formula.degree if formula.link == POWER else 1
    return np.asarray(degree * (roundings + 1) * linked(formula._replace(coef0=abs(formula.coef0)), reach))


def _largest_products(rows: Features) -> np.ndarray:
    """For each row s, a bound on Σ|x·s| over the rows x, by the Cauchy-Schwarz inequality."""
    lengths = np.sqrt(squared_lengths(rows), dtype=np.float64)
    return np.asarray(lengths * lengths.max())


def float64_errors(formula: Formula, rows: Features) -> np.ndarray:
    """For each row s, the usual size of the error of K(x, s) in float64, among the rows x.

    Roundings of either sign partly cancel, so a sum of d terms is taken to be off by (2 + √d/2)u.
    """
    # z·exp(-z) < ½, so the exponential halves a relative error in z.
    relative = 2.0**-53 * (2 + math.sqrt(terms_per_row(rows)) / (4 if formula.link == EXP else 2))
    if formula.metric in (EXPANDED, CHI2_EXPANDED):
        return relative * (2 + 2 * formula.gamma * distances_from_zero(formula.metric, rows))
    if formula.metric != DOT:
        return floored(
            relative * (row_sums(rows, MAGNITUDES) if formula.metric == MINIMUM else diagonal(formula, rows))
        )
    reach = _largest_products(rows)
    if formula.link == TANH:
        return relative * (1 + formula.gamma * reach)
    degree = max(1, formula.degree) if formula.link == POWER else 1
    return floored(relative * degree * linked(formula._replace(coef0=abs(formula.coef0)), reach))


def given_errors(diagonal: np.ndarray) -> np.ndarray:
    """The same for values that the user gives. They are exact by definition, but their products are not."""
    lengths = np.sqrt(np.abs(diagonal))
    return floored(np.finfo(np.float64).eps * lengths * lengths.max())


def floored(errors: np.ndarray) -> np.ndarray:
    """Give rows of zeros a typical row's error.

    Their kernel values are exact. But the last digit of their coefficients still limits the steps that
    they can take with another row, and so how far its gradient can be resolved.
    """
    is_zero = errors == 0
    if is_zero.any() and not is_zero.all():
        errors[is_zero] = np.median(errors[~is_zero])
    return errors
