"""An active-set method, for problems on which SMO converges slowly: a huge C, or a ν with little margin.

SMO's steps shrink as the kernel among the free variables grows ill-conditioned. This method minimises over
all of them at once, so neither the conditioning nor C matters (Scheinberg, JMLR 7, 2006). It keeps a *basis*
F of free variables and the Cholesky factor R of their kernel, RᵀR = K_FF + δ·diag(K_FF), where K includes the
problem's ridge. A round adds some violators to F, and then takes Newton steps d, where E marks each
variable's group and b are the biases:

    RᵀR·d + E·b = g_F,    Eᵀd = 0.

A step that meets a bound ends there, and that variable leaves F. Each such *pivot* costs O(|F|²).
The damping δ keeps R regular. It shortens the steps but not the way, since each round starts from the true g.
"""

import math

import numpy as np
from scipy.linalg import solve_triangular

from margrave.kernels.cache import block_rows
from margrave.runtime.jit import jit_sums
from margrave.runtime.threads import Team, spans
from margrave.solver.problem import Variables
from margrave.solver.shard import Request, WorkingSet

_DAMPING = 1e-12  # δ. It is about a thousand times the rounding of a factor of the largest size.
_LEAST_INTAKE, _INTAKE_SHARE = 64, 16  # A round tries this many violators, or one for every 16 in the basis.
_SOLVED_AT_ONCE = 128  # Rows of R, and right-hand sides, in one call to BLAS.
# Nanoseconds for each entry of R in a pivot, and for each entry and right-hand side in a triangular solve.
_PIVOT_COST, _SOLVE_COST = 0.5, 0.05
_LONGEST_CALL = 100e6  # Nanoseconds. Ctrl-C waits for a compiled call to end.


class ActiveSet:
    """The basis and its factor, which last from round to round. They may take `memory` bytes."""

    def __init__(self, memory: int) -> None:
        self._capacity = math.isqrt(memory // 12)  # While R grows, the old one takes half as much again.
        self._factor = np.zeros((0, 0))
        self._basis = np.zeros(0, np.intp)  # Places in the problem, in the order of R's columns.
        self._surplus = np.zeros(2)  # What rounding has added to each group's sum.
        self._is_interrupted = False

    @property
    def is_full(self) -> bool:
        return len(self._basis) >= self._capacity

    def request(self) -> Request:
        """The working set that the next round needs."""
        intake = max(_LEAST_INTAKE, len(self._basis) // _INTAKE_SHARE)
        return Request(self._basis, 0 if self._is_interrupted else intake)

    def improve(self, chosen: WorkingSet, biases: np.ndarray, most_steps: int) -> tuple[int, float]:
        """Do one round on `chosen`, whose β and gradient change in place. Return its steps and its cost."""
        variables, count = chosen.variables, len(chosen.places)
        groups = (np.arange(count) >= chosen.split).astype(np.intp)
        start, residual = variables.beta.copy(), variables.gradient - biases[groups]
        basis = chosen.places.searchsorted(self._basis)
        entering = np.setdiff1d(np.arange(count), basis)
        entering = entering[np.argsort(-np.abs(residual[entering]), kind="stable")]
        basis = self._extend(chosen, basis, entering[: self._capacity - len(basis)])

        entries = len(basis) ** 2 + 1
        most_steps = min(most_steps, int(_LONGEST_CALL / (_PIVOT_COST * entries)) + 1)
        size, steps, self._is_interrupted = _pivot(
            self._factor, basis, variables._replace(gradient=residual), groups, self._surplus, most_steps
        )
        self._surplus += np.bincount(groups, variables.beta - start, 2)
        self._basis = chosen.places[basis[:size]]
        return steps, entries * (_PIVOT_COST * steps + _SOLVE_COST * len(entering))

    def _extend(self, chosen: WorkingSet, basis: np.ndarray, entering: np.ndarray) -> np.ndarray:
        """Add columns to R, and return the longer basis. Both arguments are positions in `chosen`."""
        size, members = len(basis), np.concatenate([basis, entering])
        if not len(entering):
            return basis
        if len(members) > len(self._factor):
            old, room = self._factor[:size, :size], min(len(members) * 3 // 2, self._capacity)
            self._factor = np.zeros((room, room))
            self._factor[:size, :size] = old
        values = block_rows(chosen.gram, chosen.variables.rows[members], size)
        # With K_FN = RᵀS, the new corner of R is the factor of the Schur complement K_NN - SᵀS.
        solved, corner = values[:, :size], values[:, size:]
        _solve_transposed(chosen.gram.team, self._factor, solved)
        diagonal = np.abs(corner.diagonal())
        damping = _DAMPING * np.where(diagonal > 0, diagonal, chosen.gram.diagonal.max())
        corner = corner - solved @ solved.T + np.diag(damping + chosen.variables.ridge[entering])
        taken = _factor_corner(corner, damping / 2)
        end = size + len(taken)
        self._factor[:size, size:end] = solved[taken].T
        self._factor[size:end, size:end] = corner[np.ix_(taken, taken)]
        return np.concatenate([basis, entering[taken]])


def _solve_transposed(team: Team, factor: np.ndarray, rows: np.ndarray) -> None:
    """Replace each row k by the s with Rᵀs = k. Working by blocks spares a copy of R."""

    def solve(some: slice) -> None:
        for span in spans(rows.shape[1], _SOLVED_AT_ONCE):
            rest = rows[some, span] - rows[some, : span.start] @ factor[: span.start, span]
            rows[some, span] = solve_triangular(factor[span, span], rest.T, "T", check_finite=False).T

    team.map(solve, spans(len(rows), _SOLVED_AT_ONCE))


@jit_sums
def _factor_corner(matrix: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Cholesky factorisation in the upper triangle. Return the rows that it took.

    A row whose pivot is not above `least` is left out: there the kernel is indefinite, and SMO must act.
    """
    is_taken = np.zeros(len(matrix), np.bool_)
    for i in range(len(matrix)):
        if matrix[i, i] > least[i]:
            is_taken[i], root = True, math.sqrt(matrix[i, i])
            for k in range(i, len(matrix)):
                matrix[i, k] /= root
            for j in range(i + 1, len(matrix)):
                _subtract_multiple(matrix[j, j:], matrix[i, j], matrix[i, j:])
    return np.flatnonzero(is_taken)


@jit_sums
def _pivot(
    R: np.ndarray, basis: np.ndarray, variables: Variables, groups: np.ndarray, surplus: np.ndarray, most: int
) -> tuple[int, int, bool]:
    """Take Newton steps until one is whole, or `most` are taken.

    Return the size of the basis, the number of steps, and whether it stopped short of the minimum.
    """
    _, beta, gradient, low, high, _ = variables
    size, steps, remaining = len(basis), 0, 1.0
    # The rows are R⁻ᵀg and the two columns of R⁻ᵀE. They are kept up to date as R changes.
    solved, direction = np.zeros((3, size)), np.empty(size)
    for i in range(size):
        solved[0, i] += gradient[basis[i]]
        solved[1 + groups[basis[i]], i] += 1
        for vector in solved:
            vector[i] /= R[i, i]
            _subtract_multiple(vector[i + 1 : size], vector[i], R[i, i + 1 : size])
    while size and steps < most:
        y = solved[0, :size]
        _take_out_biases(y, solved, groups, basis[:size], surplus, remaining)
        length, blocker = 1.0, -1
        for i in range(size - 1, -1, -1):
            direction[i] = (y[i] - _dot(R[i, i + 1 : size], direction[i + 1 : size])) / R[i, i]
            room = (high[basis[i]] if direction[i] > 0 else low[basis[i]]) - beta[basis[i]]
            if direction[i] != 0 and abs(room) <= length * abs(direction[i]):
                length, blocker = room / direction[i], i
                if length == 0:  # A newcomer would move the wrong way. They come last, so this is cheap.
                    break
        if length > 0:
            steps, remaining = steps + 1, remaining * (1 - length)
            for i in range(size):
                k = basis[i]
                beta[k] = min(max(beta[k] + length * direction[i], low[k]), high[k])
                y[i] *= 1 - length
        if blocker < 0:
            break
        beta[basis[blocker]] = high[basis[blocker]] if direction[blocker] > 0 else low[basis[blocker]]
        _remove(R, size, blocker, solved, basis)
        size -= 1
    is_interrupted = steps >= most
    # The basis keeps only free variables, which shrinking never sets aside.
    for i in range(size - 1, -1, -1):
        if not low[basis[i]] < beta[basis[i]] < high[basis[i]]:
            _remove(R, size, i, solved, basis)
            size -= 1
    return size, steps, is_interrupted


@jit_sums
def _take_out_biases(
    y: np.ndarray,
    solved: np.ndarray,
    groups: np.ndarray,
    basis: np.ndarray,
    surplus: np.ndarray,
    share: float,
) -> None:
    """Subtract R⁻ᵀE·b from y, with the b for which d = R⁻¹y takes `share` of `surplus` off each group."""
    e, f, in_second = solved[1, : len(y)], solved[2, : len(y)], 0
    for k in basis:
        in_second += groups[k]
    has_first, has_second, e_surplus, f_surplus = (
        in_second < len(basis),
        in_second > 0,
        surplus[0],
        surplus[1],
    )
    if has_first and has_second:
        # Where a row has a variable in each group, e and f are nearly parallel. So f is made orthogonal to e.
        f = f.copy()
        for _ in range(2):
            overlap = _dot(e, f) / _dot(e, e)
            _subtract_multiple(f, overlap, e)
            f_surplus -= overlap * e_surplus
    for _ in range(2):  # The second pass removes the rounding of the first.
        if has_first:
            _subtract_multiple(y, (_dot(e, y) + share * e_surplus) / _dot(e, e), e)
        if has_second:
            _subtract_multiple(y, (_dot(f, y) + share * f_surplus) / _dot(f, f), f)


@jit_sums
def _remove(R: np.ndarray, size: int, column: int, solved: np.ndarray, basis: np.ndarray) -> None:
    """Delete a column of R, and make it triangular again by Givens rotations, which `solved` follows."""
    for i in range(column + 1):
        row = R[i, column:size]
        for k in range(len(row) - 1):
            row[k] = row[k + 1]
    for i in range(column, size - 1):
        upper, lower = R[i, i : size - 1], R[i + 1, i:size]
        radius = math.hypot(upper[0], lower[1])
        cosine, sine = upper[0] / radius, lower[1] / radius
        for k in range(len(upper)):
            a, b = upper[k], lower[k + 1]
            upper[k], lower[k] = cosine * a + sine * b, cosine * b - sine * a
        for vector in solved:
            a, b = vector[i], vector[i + 1]
            vector[i], vector[i + 1] = cosine * a + sine * b, cosine * b - sine * a
        basis[i] = basis[i + 1]


@jit_sums
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@jit_sums
def _subtract_multiple(out: np.ndarray, weight: float, values: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] -= weight * values[k]
