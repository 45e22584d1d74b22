"""Solving Newton's equations, (diag(penalties) + σ·XᵀDX)·step = descent, for one D after another.

With few columns the matrix is formed, updated by the rows whose D has changed, and factored. With many,
conjugate gradients need only its products. Their preconditioner is the exact block of the commonest columns,
such as a table's numbers and frequent categories, and the diagonal elsewhere. Between the two, conjugate
gradients go first, and give way once a solve has cost as much as a factorisation would.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from margrave.linear.design import Design, WeightedRows
from margrave.linear.problem import Monitor

Operator = Callable[[np.ndarray], np.ndarray]

MOST_COLUMNS = 2500  # A larger matrix takes over 50 MB, and its factorisation keeps Ctrl-C waiting.
_BLOCK_COLUMNS = 256
_MOST_PRODUCTS = 2000  # In one solve.
_FEWEST_PRODUCTS = 10  # A factorisation that costs less than this many products is used from the start.


def product_cost(design: Design, count: int) -> float:
    """Estimate the nanoseconds for a step of conjugate gradients on `count` rows."""
    return 20e3 + 3 * design.size + count * (5 + design.row_entries * (1.0 if design.is_sparse else 0.4))


def factoring_cost(design: Design, count: int) -> float:
    """Estimate the nanoseconds to form the matrix from `count` rows and factor it."""
    if design.size > MOST_COLUMNS:
        return np.inf
    forming = count * design.row_entries**2 * (0.5 if design.is_sparse else 0.02)
    return forming + design.size**2 * (10 + design.size * 0.01)


class Hessian:
    def __init__(self, design: Design, penalties: np.ndarray, monitor: Monitor) -> None:
        self._design, self._penalties, self._monitor = design, penalties, monitor
        self._columns: np.ndarray | None = None  # Those of the block. None is all of them.
        self._block: np.ndarray | None = None  # XᵀDX over those columns, for the D in `_factors`.
        self._factors = np.zeros(0)
        count = design.count
        self._is_direct = factoring_cost(design, count) < _FEWEST_PRODUCTS * product_cost(design, count)

    def solve(self, factors: np.ndarray, sigma: float, descent: np.ndarray, accuracy: float) -> np.ndarray:
        """Return the step. `factors` is D, and `accuracy` is the share of the residual that may remain."""
        design, penalties = self._design, self._penalties
        if not self._is_direct:
            rows = design.weighted(factors)
            affordable = factoring_cost(design, rows.count) / product_cost(design, rows.count)
            step, is_solved = conjugate_gradients(
                lambda vector: penalties * vector + sigma * rows.gram_product(vector),
                self._preconditioner(rows, factors, sigma),
                descent,
                accuracy,
                int(min(affordable / 2 + 1, _MOST_PRODUCTS)),
                self._monitor,
            )
            if is_solved or design.size > MOST_COLUMNS or self._monitor.limit():
                return step
            self._is_direct, self._columns, self._block = True, None, None
        return inverse(sigma * self._updated_block(factors), penalties)(descent)

    def _updated_block(self, factors: np.ndarray) -> np.ndarray:
        if self._block is not None and np.count_nonzero(factors != self._factors) < np.count_nonzero(
            factors != 0
        ):
            self._block += self._design.weighted(factors - self._factors).gram(self._columns)
        else:
            self._block = self._design.weighted(factors).gram(self._columns)
        self._factors = factors
        return self._block

    def _preconditioner(self, rows: WeightedRows, factors: np.ndarray, sigma: float) -> Operator:
        design, diagonal = self._design, self._penalties + sigma * rows.gram_diagonal()
        # A block of long rows would cost more than the products that it saves.
        if design.row_entries > _BLOCK_COLUMNS / 4 or design.size <= _BLOCK_COLUMNS:
            return lambda vector: vector / diagonal
        if self._columns is None:
            self._columns = np.sort(np.argpartition(diagonal[:-1], -_BLOCK_COLUMNS)[-_BLOCK_COLUMNS:])
        chosen = np.append(self._columns, design.size - 1)
        solve_block = inverse(sigma * self._updated_block(factors), self._penalties[chosen])

        def precondition(vector: np.ndarray) -> np.ndarray:
            result = vector / diagonal
            result[chosen] = solve_block(vector[chosen])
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
) -> tuple[np.ndarray, bool]:
    """Solve Ax = right. Also return whether `most` steps cut the residual to the share `accuracy`."""
    x, residual = np.zeros(len(right)), right.copy()
    direction = precondition(residual)
    size = first_size = residual @ direction
    for _ in range(most):
        if size <= accuracy**2 * first_size or monitor.limit():
            break
        product = multiply(direction)
        if not (curvature := direction @ product) > 0:
            break
        x += size / curvature * direction
        residual -= size / curvature * product
        scaled, old_size = precondition(residual), size
        size = residual @ scaled
        direction = scaled + size / old_size * direction
    return x, bool(size <= accuracy**2 * first_size)
