"""Solving Newton's equations, (diag(penalties) + σ·XᵀDX)·step = descent, for one D after another.

With few columns the matrix is formed, updated by the rows whose D has changed, and factored. With few rows
whose D is not 0, their kernel matrix is factored instead (the Woodbury identity). With many of both,
conjugate gradients need only the matrix's products. Where it is unclear which is the quicker, they go
first, and give way once they have cost as much as factoring.

The preconditioner is the diagonal. For tall data with short rows it also has the matrix's *border*, which
is all of its heaviest columns. That is nearly exact for a table of numbers and one-hot categories.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from margrave.linear.design import Design, LocalDesign, LocalRows, WeightedRows
from margrave.linear.problem import Monitor
from margrave.linear.products import kernel_matrix

Operator = Callable[[np.ndarray], np.ndarray]

MOST_COLUMNS = 2500  # A larger matrix takes over 50 MB, and its factorisation keeps Ctrl-C waiting.
_HEAVY_COLUMNS, _BORDER_ENTRIES = 192, 2**22
_LONGEST_ROW = 48  # The border of longer rows would cost more than the products that it saves.
_MOST_PRODUCTS = 1000  # In one solve.
_FEWEST_PRODUCTS = 10  # A factorisation that costs less than this many products is used from the start.
_MOST_TRACE = 1e11  # Of σ·XᵀDX, for the Woodbury identity to be chosen where there is a choice.
_CORRECTIONS = 10  # The Woodbury identity cancels digits, which a few steps of conjugate gradients restore.


def _product_cost(design: Design, count: int) -> float:
    """Estimate the nanoseconds for a step of conjugate gradients on `count` rows."""
    if not isinstance(design, LocalDesign):
        return 30e6  # A round trip to the workers.
    return 20e3 + 3 * design.size + count * (5 + design.row_entries * (1.0 if design.is_sparse else 0.5))


def _factoring_costs(design: Design, count: int) -> tuple[float, float]:
    """Estimate the nanoseconds to form and factor the matrix of the columns, and that of `count` rows."""

    def cost(side: int, terms: float) -> float:
        if side > MOST_COLUMNS:
            return np.inf
        return terms * (0.5 if design.is_sparse else 0.02) + side**2 * (10 + side * 0.01)

    by_rows = (
        500e3 + cost(count, count**2 * design.row_entries) if isinstance(design, LocalDesign) else np.inf
    )
    return cost(design.size, count * design.row_entries**2), by_rows


class _RunningSum:
    """A sum over the rows that is linear in their factors, and so can be updated by those that changed."""

    def __init__(self, design: Design, sum_of: Callable[[WeightedRows], np.ndarray]) -> None:
        self._design, self._sum_of = design, sum_of
        self._factors = self._sum = np.zeros(1)

    def at(self, factors: np.ndarray) -> np.ndarray:
        if np.count_nonzero(factors != self._factors) < np.count_nonzero(factors != 0):
            self._sum += self._sum_of(self._design.weighted(factors - self._factors))
        else:
            self._sum = self._sum_of(self._design.weighted(factors))
        self._factors = factors
        return self._sum


class Hessian:
    def __init__(self, design: Design, penalties: np.ndarray, monitor: Monitor) -> None:
        self._design, self._penalties, self._monitor = design, penalties, monitor
        self._gram = _RunningSum(design, lambda rows: rows.gram())
        self._border: _RunningSum | None = None
        self._heavy = np.zeros(0, np.intp)
        self._spent = 0.0  # Nanoseconds, on products that a factorisation could have replaced.
        self._kernel_rows, self._kernel = np.zeros(0, np.intp), np.zeros((0, 0))
        self._is_direct = _factoring_costs(design, design.count)[0] < _FEWEST_PRODUCTS * _product_cost(
            design, design.count
        )

    def solve(self, factors: np.ndarray, sigma: float, descent: np.ndarray, accuracy: float) -> np.ndarray:
        """Return the step. `factors` is D, and `accuracy` is the share of the residual that may remain."""
        design, penalties, count = self._design, self._penalties, int(np.count_nonzero(factors != 0))
        by_columns, by_rows = _factoring_costs(design, count)
        direct_cost = min(by_columns, by_rows)

        def iterate(rows: WeightedRows, precondition: Operator, most: int) -> tuple[np.ndarray, int]:
            def multiply(vector: np.ndarray) -> np.ndarray:
                return penalties * vector + sigma * rows.gram_product(vector)

            return conjugate_gradients(multiply, precondition, descent, accuracy, most, self._monitor)

        if not self._is_direct or direct_cost == np.inf:
            rows, each = design.weighted(factors), _product_cost(design, count)
            most = int(min((direct_cost - self._spent) / each, _MOST_PRODUCTS))
            if most > 0:
                step, products = iterate(rows, self._preconditioner(rows, factors, sigma), most)
                self._spent += (products + 1) * each * (direct_cost < np.inf)
                if products < most or direct_cost == np.inf or self._monitor.limit():
                    return step
            self._is_direct = True
        # The kernel loses small columns beside huge ones, which the matrix of the columns does not.
        if by_rows < by_columns and (by_columns == np.inf or self._is_mild(factors, sigma)):
            return iterate(design.weighted(factors), self._inverse_by_rows(factors, sigma), _CORRECTIONS)[0]
        return inverse(sigma * self._gram.at(factors), penalties)(descent)

    def _is_mild(self, factors: np.ndarray, sigma: float) -> bool:
        return (
            isinstance(self._design, LocalDesign) and sigma * (factors @ self._design.squares) < _MOST_TRACE
        )

    def _inverse_by_rows(self, factors: np.ndarray, sigma: float) -> Operator:
        """(R + σAᵀDA)⁻¹ = R⁻¹ - R⁻¹Aᵀ(D⁻¹/σ + AR⁻¹Aᵀ)⁻¹AR⁻¹, for the rows A and the penalties R."""
        design, which = self._design, np.flatnonzero(factors != 0)
        assert isinstance(design, LocalDesign)
        if not np.isin(which, self._kernel_rows).all():
            self._kernel_rows, self._kernel = which, kernel_matrix(design.X, which)
        places, ridge = self._kernel_rows.searchsorted(which), self._penalties.copy()
        # An intercept with almost no penalty would swamp the kernel. The corrections make up for this floor.
        ridge[-1] = max(ridge[-1], 1e-4 / max(self._kernel.diagonal().max(initial=0), 1e-100))
        solve = inverse(
            self._kernel[np.ix_(places, places)] + design.constant / ridge[-1], 1 / (sigma * factors[which])
        )

        def apply(vector: np.ndarray) -> np.ndarray:
            pushes = solve(design.outputs_of(which, vector / ridge)) if len(which) else np.zeros(0)
            return (vector - LocalRows(design, which, pushes).total()) / ridge

        return apply

    def _preconditioner(self, rows: WeightedRows, factors: np.ndarray, sigma: float) -> Operator:
        design, penalties = self._design, self._penalties
        count = min(_HEAVY_COLUMNS, _BORDER_ENTRIES // design.size, design.size // 4)
        if design.row_entries >= min(count, _LONGEST_ROW) or design.count < design.size:
            diagonal = penalties + sigma * rows.gram_diagonal()
            return lambda vector: vector / diagonal
        if self._border is None:
            sizes = design.weighted(np.ones(design.count)).gram_diagonal()[:-1]
            heavy = self._heavy = np.append(np.sort(np.argpartition(sizes, -count)[-count:]), design.size - 1)
            self._border = _RunningSum(design, lambda rows: rows.gram_border(heavy))
        # The matrix is [[A, Bᵀ], [B, L]] with L diagonal. Eliminating L leaves A - BᵀL⁻¹B.
        heavy, border = self._heavy, self._border.at(factors)
        half, scales = border[heavy, :-1], 1 / np.sqrt(penalties + sigma * np.abs(border[:, -1]))
        scales[heavy] = 0
        scaled = border[:, :-1] * (sigma * scales[:, None])
        solve = inverse(sigma * (half + half.T) - scaled.T @ scaled, penalties[heavy])

        def precondition(vector: np.ndarray) -> np.ndarray:
            light = scales * vector
            solved = solve(vector[heavy] - light @ scaled)
            result = scales * (light - scaled @ solved)
            result[heavy] = solved
            return result

        return precondition


def inverse(matrix: np.ndarray, penalties: np.ndarray) -> Operator:
    """Return the function that solves (matrix + diag(penalties))·x = y. The matrix is overwritten.

    Large columns that depend on each other can lose the penalties to rounding. The diagonal then grows until
    the matrix is positive definite, which still gives a direction of descent.
    """
    diagonal = np.abs(matrix.diagonal()) + penalties
    for growth in 1e-15, 1e-13, 1e-11, 1e-8, 1e-4:
        np.fill_diagonal(matrix, diagonal * (1 + growth))
        try:
            upper = np.linalg.cholesky(matrix).T
        except np.linalg.LinAlgError:
            continue
        return lambda vector: lapack.dpotrs(upper, vector)[0]
    return lambda vector: vector / diagonal


def conjugate_gradients(
    multiply: Operator,
    precondition: Operator,
    right: np.ndarray,
    accuracy: float,
    most: int,
    monitor: Monitor,
) -> tuple[np.ndarray, int]:
    """Solve Ax = right. Stop when the residual has fallen to the share `accuracy`, and count the products."""
    x, residual = np.zeros(len(right)), right.copy()
    direction = precondition(residual)
    size = first_size = residual @ direction
    for products in range(most):
        if size <= accuracy**2 * first_size or monitor.limit():
            return x, products
        product = multiply(direction)
        if not (curvature := direction @ product) > 0:
            return x, products
        x += size / curvature * direction
        residual -= size / curvature * product
        scaled, old_size = precondition(residual), size
        size = residual @ scaled
        direction = scaled + size / old_size * direction
    return x, most
