"""The five SVMs as instances of the solver's problem, with w the row weights.

model       t          bounds of β                        groups and their sums
C-SVC       y = ±1     [0, Cw] or [-Cw, 0] by label       one, 0
ν-SVC       0          [0, w] or [-w, 0] by label         each label, ±νΣw/2
one-class   0          [0, w]                             one, νΣw
ε-SVR       y ∓ ε      [0, Cw] and [-Cw, 0] for each row  one, 0
ν-SVR       y          [0, Cw] and [-Cw, 0] for each row  each side, ±CνΣw/2

The intercept is the solver's bias, or the mean of the two biases. ν-SVC is then divided by its margin.
A squared loss replaces C-SVC's or ε-SVR's outer bounds by a ridge of 1 / (2Cw).
"""

from collections.abc import Sequence

import numpy as np

from margrave.solver.optimality import NO_MARGIN
from margrave.solver.problem import Problems, Stop


def _two_sided(rows: np.ndarray, bounds: np.ndarray, lengths: np.ndarray) -> Problems:
    """Problems with t = ±1 and β = 0. `lengths` counts each one's rising variables, then its falling ones."""
    signs = np.empty(len(lengths))
    signs[::2], signs[1::2] = 1, -1
    signs = signs.repeat(lengths)
    bounds = bounds * signs
    edges = np.zeros(len(lengths) + 1, np.intp)
    lengths.cumsum(out=edges[1:])
    low, high, sizes = np.minimum(bounds, 0), np.maximum(bounds, 0), lengths[::2] + lengths[1::2]
    return Problems(
        rows, signs, low, high, np.zeros(len(rows)), np.zeros(len(rows)), edges[::2].copy(), sizes
    )


def _filled(bounds: np.ndarray, before: np.ndarray, total: np.ndarray | float) -> np.ndarray:
    """Fill variables to their bounds, in order, up to a total. `before` sums the bounds ahead of each."""
    left = total - before
    dust = 1e-13 * total  # What rounding leaves must not make a variable look free.
    return np.where(left >= bounds - dust, bounds, np.where(left > dust, left, 0))


def _sums_before(weights: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], weights[:-1].cumsum()])


def c_classification(sides: Sequence[np.ndarray], weights: np.ndarray, C: float) -> Problems:
    """`sides` lists each problem's positive rows, then its negative rows."""
    rows = np.concatenate(sides)
    return _two_sided(rows, C * weights[rows], np.fromiter(map(len, sides), np.intp, len(sides)))


def nu_classification(sides: Sequence[np.ndarray], weights: np.ndarray, nu: float) -> Problems:
    """Where ν is more than a problem allows, as in a fold, its limit is used."""
    problems = c_classification(sides, weights, 1.0)
    lengths = np.fromiter(map(len, sides), np.intp, len(sides))
    bounds = problems.high - problems.low
    sums = np.add.reduceat(bounds, lengths.cumsum() - lengths).reshape(-1, 2)
    totals = np.minimum(nu * sums.mean(axis=1), sums.min(axis=1)).repeat(problems.splits)
    before = np.concatenate([_sums_before(weights[side]) for side in sides])
    beta = problems.linear * _filled(bounds, before, totals)
    return problems._replace(linear=np.zeros(len(beta)), beta=beta, splits=lengths[::2].copy())


def one_class(weights: np.ndarray, nu: float) -> Problems:
    count = len(weights)
    beta = _filled(weights, _sums_before(weights), nu * weights.sum())
    zeros, starts = np.zeros(count), np.array([0, count])
    return Problems(np.arange(count), zeros, zeros, weights.copy(), zeros, beta, starts, np.array([count]))


def epsilon_regression(y: np.ndarray, weights: np.ndarray, C: float, epsilon: float) -> Problems:
    problems = c_classification([np.arange(len(y))] * 2, weights, C)
    return problems._replace(linear=y[problems.rows] - epsilon * problems.linear)


def nu_regression(y: np.ndarray, weights: np.ndarray, C: float, nu: float) -> Problems:
    """Both variables of a row start alike, so they cancel and the start's gradient costs nothing."""
    problems = nu_classification([np.arange(len(y))] * 2, C * weights, nu / 2)
    return problems._replace(linear=y[problems.rows])


def with_squared_loss(problems: Problems) -> Problems:
    """The same problems when an error ξ costs Cwξ² in place of Cwξ, so that |β| = 2Cwξ.

    The optimum costs no more than the model f = 0 does, which bounds each |β| by 2·max|t|·√(Cw·ΣCw).
    Twice that is the outer bound. Only an indefinite kernel can reach it.
    """
    costs, firsts, sizes = problems.high - problems.low, problems.starts[:-1], np.diff(problems.starts)
    totals = np.add.reduceat(costs, firsts).repeat(sizes)
    growth = 4 * (np.abs(problems.linear).max() or 1) * np.sqrt(totals / costs)
    return problems._replace(low=problems.low * growth, high=problems.high * growth, ridge=0.5 / costs)


def margins(statuses: np.ndarray) -> np.ndarray:
    """Half the distance between the biases."""
    return (statuses["bias"][:, 1] - statuses["bias"][:, 0]) / 2


def has_margin(statuses: np.ndarray) -> np.ndarray:
    """Whether each ν classifier's margin stands clear of the rounding, and of the gap that rounding left."""
    least = np.maximum(NO_MARGIN * statuses["noise"], 20 * statuses["gap"])
    return margins(statuses) > least * (statuses["stop"] == Stop.ROUNDING)
