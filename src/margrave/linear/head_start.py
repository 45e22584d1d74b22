"""The linear solvers' work for `SVC` and `SVR` with a linear kernel, whose intercept is free.

Each problem is solved on its weight vector, and its β is then judged by the kernel solver's own optimality
conditions. One that meets them is finished, and any other goes on by SMO. Either way the problem and the
meaning of `tol` are those of every other kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from margrave.kernels.gram import Gram, LinearGram
from margrave.linear import solving
from margrave.linear.design import LocalDesign
from margrave.linear.problem import Loss, Monitor, Point, Problem, Status
from margrave.runtime.aliases import Matrix
from margrave.runtime.threads import serial_blas
from margrave.solver.batch import Job
from margrave.solver.optimality import StoppingRule, assess, is_certain
from margrave.solver.problem import KKT_STATUS, Problems, Settings, Solutions, Stop
from margrave.solver.warm_start import HeadStart

# SMO on a whole block is quicker for a problem with fewer variables. The second number is for sparse rows of
# small C·‖x‖², such as tf-idf, on which a few sweeps are enough.
_FEWEST_VARIABLES, _FEWEST_IF_EASY, _EASY_STIFFNESS = 4096, 500, 3
_MOST_STIFFNESS = 1e7  # C·‖x‖². Above it Xᵀβ cancels too many digits, which the interior-point method avoids.
_MOST_ITERATIONS = 500
_FIRST_GAP = (
    1e-2  # The duality gap at which the conditions are first tried, as a multiple of their tolerance.
)


def head_start(gram: Gram, job: Job) -> HeadStart | None:
    """Solve the large problems of a C-SVC or an ε-SVR. Return None if the job has none.

    A limit on the steps counts those of SMO, so such a job is left to it.
    """
    if not isinstance(gram, LinearGram) or job.sizes.max() < _FEWEST_IF_EASY:
        return None
    first = job.build(np.zeros(1, np.intp))
    if first.beta.any() or job.settings.max_steps < Settings.max_steps:  # The ν forms start away from 0.
        return None
    stiffness = _costs(first).mean() * gram.diagonal.mean()
    is_easy = sparse.issparse(gram.X) and stiffness <= _EASY_STIFFNESS
    fewest = _FEWEST_IF_EASY if is_easy else _FEWEST_VARIABLES
    if stiffness > _MOST_STIFFNESS or job.sizes.max() < fewest:
        return None
    with serial_blas():
        parts = gram.team.map(lambda number: _solve(gram, job, number, fewest), range(len(job.sizes)))
    return HeadStart(Solutions.join(parts))


def _costs(problem: Problems) -> np.ndarray:
    return 0.5 / problem.ridge if problem.ridge.any() else problem.high - problem.low


@dataclass
class _Judge(Monitor):
    """Ends a solve when `excess`, the ratio of the optimality gap to its target, says so."""

    excess: Callable[[Point], float | None] = field(kw_only=True)

    def is_finished(self, point: Point, status: Status) -> bool:
        self.objective, self.gap, self.stop = status.objective, status.gap, self.limit()
        if self.gap <= self.settings.tolerance:
            if (excess := self.excess(point)) is None:
                self.stop = Stop.OPTIMAL
            else:  # The duality gap goes as the square of the violations.
                tolerance = max(self.gap, self.settings.tolerance / 10) / min(max(excess**2, 2), 100)
                self.settings = replace(self.settings, tolerance=tolerance)
        return self.stop is not None


def _solve(gram: LinearGram, job: Job, number: int, fewest: int) -> Solutions:
    problem, statuses = job.build(np.array([number])), np.zeros(1, KKT_STATUS)
    statuses["stop"], size = Stop.MAX_ITER, len(problem.rows)
    if size < fewest:
        return Solutions.of(problem, statuses, {})
    # Regression has a rising and then a falling variable for each row, with t = y - ε and y + ε.
    is_regression = np.array_equal(problem.rows[: size // 2], problem.rows[size // 2 :])
    own = slice(size // 2 if is_regression else size)
    epsilon = float(problem.linear[size // 2] - problem.linear[0]) / 2 if is_regression else 0.0
    X, places = _rows_of(gram.rows if isinstance(gram.rows, np.ndarray) else gram.X, problem.rows[own])
    design, targets, costs = LocalDesign(X, True, gram.team), np.ones(X.shape[0]), np.zeros(X.shape[0])
    targets[places], costs[places] = problem.linear[own] + epsilon, _costs(problem)[own]
    rule, vectors = StoppingRule(job.settings.tolerance, False, False), {}

    def excess(point: Point) -> float | None:
        beta = point.beta[places]
        beta = np.concatenate([beta, beta]) if is_regression else beta
        problem.beta[:] = beta = _balanced(beta.clip(problem.low, problem.high), problem.low, problem.high)
        at = np.concatenate([places, places]) if is_regression else places
        weights = design.weighted(np.bincount(at, beta, design.count)).total()
        weights[-1] = 0
        variables = problem.variables().at(beta, problem.linear - design.outputs(weights)[at])
        statuses[0] = assess(variables, size, gram.rounding, rule)
        statuses["objective"] = variables.objective_terms(problem.linear).sum()
        if not design.is_sparse:
            vectors[0] = weights[:-1]
        is_done = is_certain(statuses[0]) and np.isfinite(statuses["objective"][0])
        return None if is_done else float(statuses["gap"][0] / statuses["target"][0])

    settings = Settings(
        _FIRST_GAP * rule.tolerance, max_steps=_MOST_ITERATIONS, deadline=job.settings.deadline
    )
    judge = _Judge(settings, gram.team, excess=excess)
    loss = Loss(bool(problem.ridge.any()), not is_regression, epsilon)
    with np.errstate(all="ignore"):
        point = solving.solve(design, Problem(loss, targets, costs, 0.0), None, judge, 0)
        is_done = judge.stop == Stop.OPTIMAL or excess(point) is None
    if not (is_done or statuses["objective"][0] < 0):  # The start that SMO would take is better.
        problem.beta[:] = 0
    statuses["stop"], statuses["steps"] = Stop.OPTIMAL if is_done else Stop.MAX_ITER, judge.iterations
    job.advance(size * is_done)
    return Solutions.of(problem, statuses, vectors if is_done else {})


def _rows_of(X: Matrix, rows: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Return a matrix that has these rows, and their places in it. A minority of rows is copied out."""
    if 2 * len(rows) > X.shape[0]:
        return X, rows
    X = X[rows]
    if not isinstance(X, np.ndarray):  # They use few of the columns, and fewer weights stay in the cache.
        is_used = np.zeros(X.shape[1], bool)
        is_used[X.indices] = True
        used, columns = np.flatnonzero(is_used), np.empty(X.shape[1], np.int32)
        columns[used] = np.arange(len(used))
        X = sparse.csr_matrix((X.data, columns[X.indices], X.indptr), (len(rows), max(len(used), 1)))
    return X, np.arange(len(rows))


def _balanced(beta: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Make β add up to 0, by moving only the free variables if they have the room."""
    surplus, room = beta.sum(), np.minimum(beta - low, high - beta)
    if room.sum() < abs(surplus):
        room = np.maximum(beta if surplus > 0 else -beta, 0)
    return (beta - surplus / room.sum() * room).clip(low, high) if surplus else beta
