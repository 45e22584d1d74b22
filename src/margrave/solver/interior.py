"""An interior-point method, for kernels of low rank on which SMO is slow: unscaled features, or a huge C.

Given K = FFᵀ with F of rank r, dense or sparse, it takes a few dozen steps of O(nr²), whatever the scale.
Write v = (w, biases) and G = [F, group indicators], and let x = β - low and s = high - β have
multipliers λ and μ. Mehrotra's predictor-corrector follows

    Gv + Rβ - t = λ - μ,    Gᵀβ = (w, group sums),    xλ = sμ → 0.

w is a variable of its own. At large scales the terms of Fᵀβ cancel almost wholly, and w is the more exact.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from margrave.kernels.rows import dense
from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import spans
from margrave.solver.problem import Variables

_EPSILON = np.finfo(np.float64).eps
_MOST_STEPS = 150
_TYPICAL_STEPS = 30
_STEP_COST, _VARIABLE_COST, _TERM_COST = 200e3, 60, 0.04  # Nanoseconds: a step takes a + b·n + c·n·r².
_DENSE_SHARE = 1 / 8  # Of the steps on a sparse factor, about this many need dense arithmetic.
_PRECISION = 1e-10  # The share of the objective at which a point is near enough to try rounding it off.
_MOST_ATTEMPTS = 15
_RESOLUTION = 1e-13  # The share of its terms' size to which Fᵀβ is known.
_TO_BOUNDARY = 0.995


def affordable_rank(cost: float, count: int, *, is_sparse: bool = False) -> int:
    """The rank at which a solve of `count` variables takes about `cost` nanoseconds."""
    each_step = cost / _TYPICAL_STEPS - _STEP_COST - _VARIABLE_COST * count
    return int(np.sqrt(max(each_step, 0) / (_TERM_COST * count * (_DENSE_SHARE if is_sparse else 1))))


class InteriorSolution(NamedTuple):
    beta: np.ndarray  # With exact values at its bounds.
    weights: np.ndarray  # w if it agrees with Fᵀβ to within the rounding of that sum, and otherwise Fᵀβ.
    is_exact: bool  # Whether it does.
    steps: int


def solve(
    factor: Matrix,
    linear: np.ndarray,
    start: Variables,
    split: int,
    excess: Callable[[Variables], float],
    check: Callable[[], None],
) -> InteriorSolution | None:
    """Return the best solution met. `excess` is a point's gap less its tolerance; at zero the search ends."""
    low, high, rank = start.low, start.high, factor.shape[1]
    is_first = np.arange(len(low)) < split
    groups = np.column_stack([is_first] if is_first.all() else [is_first, ~is_first])
    G = sparse.hstack([factor, groups], "csr") if sparse.issparse(factor) else np.hstack([factor, groups])
    is_weight = np.arange(G.shape[1]) < rank
    sums = np.where(is_weight, 0, _accurate_product(start.beta, G))
    reach = dense(abs(G).max(axis=0)).ravel()[:rank]

    scale = np.abs(linear).max() or len(low) * (reach @ reach) * np.abs(start.beta).mean() or 1.0
    slacks = np.stack([high - low, high - low]) / 2  # x and s
    duals = np.stack([np.maximum(-linear, 0), np.maximum(linear, 0)]) + scale  # λ and μ
    v, infeasible, attempts = np.zeros(G.shape[1]), 1.0, 0
    snapshots = [(np.inf, slacks / duals)] * 2  # x/λ and s/μ, at each hundredfold fall in their products.
    best, least = None, (True, np.inf)
    for steps in range(_MOST_STEPS + 1):
        beta = np.where(slacks[0] < slacks[1], low + slacks[0], high - slacks[1])
        weights, wanted, product = v[:rank], np.where(is_weight, v, sums), np.vdot(slacks, duals)
        if product < snapshots[1][0] / 100:
            snapshots = [snapshots[1], (product, slacks / duals)]
        resolution = _RESOLUTION * np.abs(beta).sum() * reach
        if is_trivial := not linear.any() and (np.abs(weights) <= resolution).all():
            weights = np.zeros(rank)  # The objective is zero, so no share of it can be reached.
        surplus = G @ v + start.ridge * beta - linear
        step = _newton_step(G, is_weight, start.ridge, slacks, duals, surplus, beta @ G - wanted, check)
        is_near = is_trivial or product <= _PRECISION * (abs(linear @ beta) + weights @ weights)
        if (is_near and infeasible <= _PRECISION) or step is None or steps == _MOST_STEPS:
            # x/λ falls with the product for a variable on its way to a bound, and rises for a free one.
            # Where it holds steady either is optimal, and the variable is left where it is.
            is_bound = (slacks / duals < snapshots[0][1] * np.sqrt(product / snapshots[0][0])) & (
                slacks <= slacks[::-1]
            )
            beta = np.where(is_bound[0], low, np.where(is_bound[1], high, beta))
            _restore(G, wanted, beta, low, high)
            for group in is_first, ~is_first:
                _settle_sum(beta, low, high, np.flatnonzero(group), start.beta[group].sum())
            is_exact = bool((np.abs(beta @ factor - weights) <= resolution).all())
            found = InteriorSolution(beta, weights if is_exact else beta @ factor, is_exact, steps)
            score = not is_exact, excess(start.at(beta, linear - factor @ found.weights))
            if score < least:
                best, least = found, score
            attempts += 1
            if least <= (False, 0) or attempts == _MOST_ATTEMPTS:
                break
        if step is None:
            break
        length, d_v, d_slacks, d_duals = step
        v, slacks, duals = v + length * d_v, slacks + length * d_slacks, duals + length * d_duals
        infeasible *= 1 - length
    if best is not None and best.is_exact:
        other = _reconciled(best, G, factor, sums, start, reach)
        point = start.at(other.beta, linear - factor @ other.weights)
        return other if excess(point) <= max(least[1], 0) else best
    return best


def _reconciled(
    found: InteriorSolution, G: Matrix, factor: Matrix, sums: np.ndarray, start: Variables, reach: np.ndarray
) -> InteriorSolution:
    """Bring w and Fᵀβ together, so that they give the same outputs even on columns of very different scales.

    The free variables take up what they can of the difference. The rest is orthogonal to their rows, so w
    can take it up without moving their gradients. `reach` is each column's largest magnitude.
    """
    rank, beta = len(reach), found.beta.copy()
    unit = np.where(np.arange(len(sums)) < rank, 1, 1 / reach.max(initial=1))
    left = _restore(G, np.concatenate([found.weights, sums[rank:]]), beta, start.low, start.high, unit)
    weights, mass = found.weights - left[:rank], np.abs(beta).sum()
    error = _accurate_product(beta, factor) - weights
    old_error = _accurate_product(found.beta, factor) - found.weights
    is_better = (
        np.abs(factor @ error).max() < np.abs(factor @ old_error).max()
        and (np.abs(error) <= _RESOLUTION * mass * reach).all()
        and (np.abs(beta @ G - sums)[rank:] <= 16 * _EPSILON * mass).all()
    )
    return found._replace(beta=beta, weights=weights) if is_better else found


def _newton_step(
    G: Matrix,
    is_weight: np.ndarray,
    ridge: np.ndarray,
    slacks: np.ndarray,
    duals: np.ndarray,
    surplus: np.ndarray,
    residual: np.ndarray,
    check: Callable[[], None],
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray] | None:
    """Return a step's length and its changes to v, (x, s) and (λ, μ), or None once rounding forbids one.

    With D = R + λ/x + μ/s and J selecting w, the equations are D·Δβ + G·Δv = rhs and J·Δv - GᵀΔβ = residual.
    Eliminating Δβ leaves the matrix J + GᵀD⁻¹G.
    """
    barrier = duals / slacks
    inverse_d = 1 / (ridge + barrier[0] + barrier[1])
    root = _root(G, is_weight, np.sqrt(inverse_d), check)

    def direction(wanted: np.ndarray, passes: int) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The Newton direction towards xλ = wanted[0]·x and sμ = wanted[1]·s, and how far it can go."""
        d_beta, d_v = inverse_d * (wanted[0] - wanted[1] - surplus), np.zeros(len(root))
        for _ in range(passes):  # Each further pass corrects the rounding of the last.
            missing = residual + d_beta @ G - is_weight * d_v
            change = linalg.cho_solve((root, False), missing, check_finite=False)
            d_beta, d_v = d_beta - inverse_d * (G @ change), d_v + change
        d_slacks = d_beta * [[1.0], [-1.0]]
        d_duals = wanted - duals - barrier * d_slacks
        return 1 / max(-(d_slacks / slacks).min(), -(d_duals / duals).min(), 1e-9), d_v, d_slacks, d_duals

    reach, _, d_slacks, d_duals = direction(np.zeros_like(slacks), 1)
    reach, product = min(reach, 1.0), np.vdot(slacks, duals)
    centring = (np.vdot(slacks + reach * d_slacks, duals + reach * d_duals) / product) ** 3
    wanted = (centring * product / slacks.size - reach * d_slacks * d_duals) / slacks
    reach, d_v, d_slacks, d_duals = direction(wanted, 3)
    if not (np.isfinite(d_v).all() and np.isfinite(d_duals).all() and reach > 1e-10):
        return None
    return min(1.0, _TO_BOUNDARY * reach), d_v, d_slacks, d_duals


def _root(G: Matrix, is_weight: np.ndarray, scales: np.ndarray, check: Callable[[], None]) -> np.ndarray:
    """The upper triangle R with RᵀR = J + Gᵀ·diag(scales)²·G: by Cholesky, or by QR where that loses it."""

    def pieces() -> Iterator[np.ndarray]:
        for span in spans(G.shape[0], 2**18 // G.shape[1] + 256):
            check()
            yield dense(G[span]) * scales[span, None]

    root = np.diag(is_weight.astype(np.float64))
    if sparse.issparse(G):
        check()
        normal = root + (G.T @ sparse.diags(scales**2) @ G).toarray()
    else:
        normal = sum((piece.T @ piece for piece in pieces()), root)
    cholesky, failed = lapack.dpotrf(normal)
    if not failed and (cholesky.diagonal() ** 2 > 1e-9 * normal.diagonal()).all():
        return cholesky
    for piece in pieces():
        root = lapack.dtpqrt(0, min(32, len(root)), root, piece)[0]
    return root


def _restore(
    G: Matrix,
    wanted: np.ndarray,
    beta: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    unit: np.ndarray | None = None,
) -> np.ndarray:
    """Move the free variables, each in proportion to its room, so that Gᵀβ is as near `wanted` as can be.

    Each column's error counts in its `unit`, which by default is the column's own size.
    Return the part of the error that no such move can remove.
    """
    for _ in range(2):
        missing = wanted - _accurate_product(beta, G)
        free = np.flatnonzero((beta > low) & (beta < high))
        if not len(free):
            break
        room = np.minimum(beta - low, high - beta)[free]
        roomiest = np.argsort(-room, kind="stable")[: max(2**22 // G.shape[1], 2 * G.shape[1])]
        free, room = free[roomiest], room[roomiest]
        scaled = dense(G[free]) * room[:, None]
        sizes, cutoff = (np.linalg.norm(scaled, axis=0), 1e-9) if unit is None else (unit, 1e-14)
        sizes = np.where(sizes > 0, sizes, np.inf)
        change = linalg.lstsq((scaled / sizes).T, missing / sizes, cutoff, lapack_driver="gelsy")[0]
        beta[free] += room * np.clip(change, -1, 1)
        missing -= change @ scaled
    np.clip(beta, low, high, out=beta)
    return missing


def _accurate_product(beta: np.ndarray, G: Matrix) -> np.ndarray:
    """Gᵀβ. Its terms cancel almost wholly, so they are summed in extended precision where there is one."""
    wide = beta.astype(np.longdouble)
    return np.asarray(np.einsum("i,ij->j", wide, G) if isinstance(G, np.ndarray) else wide @ G, np.float64)


def _settle_sum(
    beta: np.ndarray, low: np.ndarray, high: np.ndarray, group: np.ndarray, wanted: float
) -> None:
    """Give a group its sum back, using free variables before those at a bound."""
    missing = wanted - beta[group].sum()
    if abs(missing) <= 16 * _EPSILON * np.abs(beta[group]).sum():
        return
    group = group[np.argsort(-np.minimum(beta - low, high - beta)[group], kind="stable")]
    room = np.abs((high if missing > 0 else low) - beta)[group]
    before = np.concatenate([[0], np.cumsum(room)[:-1]])
    beta[group] += np.sign(missing) * np.clip(abs(missing) - before, 0, room)
    np.clip(beta, low, high, out=beta)
