"""One fit: the rows that count, their kernel, and the way from solutions to a machine and a report."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from margrave.kernels.functions import Kernel
from margrave.kernels.gram import Gram
from margrave.kernels.linear import combine, project
from margrave.kernels.narrowing import widened
from margrave.kernels.rows import as_rows, centred
from margrave.linear.head_start import head_start
from margrave.runtime.aliases import Matrix
from margrave.runtime.progress import progress_bar
from margrave.runtime.wording import translated
from margrave.solver.batch import BatchSolver, Build, Job
from margrave.solver.checkpoint import Checkpoint
from margrave.solver.problem import Settings, Solutions, Stop
from margrave.solver.warm_start import WarmStart
from margrave.svm.kernel_choice import KernelFunction, take_rows
from margrave.svm.machine import Machine
from margrave.svm.pairs import class_pairs

if TYPE_CHECKING:
    from margrave.cluster.solving import ClusterSolver

# A fit that rounding stopped within this gap is as optimal as anyone can use, and passes without a warning.
_NEGLIGIBLE_GAP = 1e-8
_NEGLIGIBLE_SHARE = 1e-12  # Of the intercept, which grows with the kernel in a one-class model.
_STOP_MESSAGES = {
    Stop.ROUNDING: "float64 cannot resolve a smaller one at this scale. Scale the features, or lower C.",
    Stop.MAX_ITER: "it reached max_iter. Raise that limit, or scale the features.",
    Stop.MAX_TIME: "it reached max_time. Raise that limit, or scale the features.",
}


class Report(NamedTuple):
    """How a fit went, with one entry for each output."""

    iterations: np.ndarray
    objective: np.ndarray
    gap: np.ndarray
    stop_reason: str


@dataclass
class Training:
    """The solver sees only the rows with a positive weight, numbered from 0."""

    X: Matrix  # All the rows, over just `columns` of the full `width` if those are given.
    kept: np.ndarray  # The solver's rows in X.
    weights: np.ndarray
    kernel: Kernel | KernelFunction | None
    gram: Gram
    settings: Settings
    verbose: bool
    columns: np.ndarray | None
    width: int
    cluster: "ClusterSolver | None"
    fast: Gram | None = None  # Values that a search shares between its fits.
    warm_start: WarmStart | None = None  # For the next solve only.
    checkpoint: Checkpoint | None = None

    def solve(self, sizes: np.ndarray, build: Build, title: str = "Training") -> Solutions:
        """Solve problems with these numbers of variables. `build` makes any of them, given their numbers."""
        warm_start, self.warm_start = self.warm_start, None
        with progress_bar(title, float(sizes.sum()), self.verbose) as advance:
            job = Job(sizes, build, self.settings, advance, warm_start, self.checkpoint)
            if self.cluster and self.cluster.takes(job):
                return self.cluster.solve(job)
            if self.fast is None and (start := head_start(self.gram, job)):
                if start.settled().all():
                    return start.solutions
                job = replace(job, warm_start=start, advance=lambda _: None)
            return BatchSolver(self.gram, job, self.fast).solve()

    def predictor(self, solutions: Solutions) -> Callable[[int, np.ndarray], np.ndarray]:
        """A function that gives Kβ of one of the problems, on some of the solver's rows."""
        entries, centre = solutions.entries(), self.gram.centre

        def predict(problem: int, rows: np.ndarray) -> np.ndarray:
            sources, beta = solutions.rows[entries[problem]], solutions.beta[entries[problem]]
            if not (len(rows) and len(sources)):
                return np.zeros(len(rows))
            if centre is None or problem not in solutions.weights:
                return self.gram.product(rows, sources, beta)
            X = as_rows(centred(self.X[self.kept[rows]], centre))
            return project(X, np.arange(len(rows)), solutions.weights[problem])

        return predict

    def machine(
        self, solutions: Solutions, intercepts: np.ndarray, codes: np.ndarray | None = None
    ) -> Machine:
        """Gather solutions, one for each output, storing each vector once. `codes` are the rows' classes."""
        rows, problems, beta = solutions.rows, solutions.problems, solutions.beta
        if codes is None:
            sums = np.bincount(rows, beta, len(self.kept))
            support = np.flatnonzero(sums)
            counts, coefficients = np.array([len(support)]), np.atleast_2d(sums[support].astype(np.float64))
        else:
            classes = int(codes.max()) + 1
            support = np.flatnonzero(np.bincount(rows, minlength=len(codes)))
            support = support[codes[support].argsort(kind="stable")]
            counts, place = np.bincount(codes[support], minlength=classes), np.empty(len(codes), np.intp)
            place[support] = np.arange(len(support))
            own = codes[rows]
            rival = np.add(*class_pairs(classes))[problems] - own
            coefficients = np.zeros((classes - 1, len(support)))
            coefficients[rival - (rival > own), place[rows]] = beta
        if isinstance(self.kernel, Kernel):
            vectors = self.X[self.kept[support]].astype(np.float64, copy=False)
        else:
            vectors = np.zeros((0, 0)) if self.kernel is None else take_rows(self.X, self.kept[support])
        weights = None
        if self.gram.centre is not None:
            weights, shifts = self._linear_weights(self.gram.centre, solutions, support, vectors)
            weights, intercepts = widened(weights, self.columns, self.width), intercepts - shifts
        support, vectors = self.kept[support], widened(vectors, self.columns, self.width)
        support, counts = support.astype(np.int32), counts.astype(np.int32)
        return Machine(self.kernel, vectors, support, counts, coefficients, intercepts, weights)

    def _linear_weights(
        self, centre: np.ndarray, solutions: Solutions, support: np.ndarray, vectors: Matrix
    ) -> tuple[Matrix, np.ndarray]:
        """Each output's weight vector, and its product with the centre that the solver took off the rows."""
        is_sparse, moved, entries = sparse.issparse(vectors), np.flatnonzero(centre != 0), solutions.entries()
        is_known = len(solutions.weights) == len(entries)  # Then the vectors need no centred copy.
        rows, place = as_rows(vectors if is_known else centred(vectors, centre)), np.full(len(self.kept), -1)
        place[support] = np.arange(len(support))

        def weigh(problem: int) -> tuple[np.ndarray, np.ndarray, float]:
            vector = solutions.weights.get(problem)
            if vector is None:  # A regression row whose two variables cancel is no support vector.
                sources, beta = place[solutions.rows[entries[problem]]], solutions.beta[entries[problem]]
                vector = combine(rows, sources[sources >= 0], beta[sources >= 0])
            columns = np.flatnonzero(vector != 0) if is_sparse else moved
            return vector[columns] if is_sparse else vector, columns, (vector[moved] * centre[moved]).sum()

        results = self.gram.team.map(weigh, range(len(entries)), 0 if is_sparse else 1)
        values, columns, shifts = zip(*results, strict=True)
        if not is_sparse:
            return np.array(values), np.array(shifts)
        starts = np.cumsum([0, *map(len, values)])
        parts = np.concatenate(values), np.concatenate(columns, dtype=np.int32), starts
        return sparse.csr_matrix(parts, (len(values), len(centre))), np.array(shifts)


def report(
    name: str, tol: float, statuses: np.ndarray, scales: np.ndarray | float = 1.0, stop: Stop = Stop.OPTIMAL
) -> Report:
    """Summarise the statuses, of solutions that were divided by `scales`, and warn if any fell short.

    `name` and `tol` are the estimator's. `stop` is how the rest of the fit, such as calibration, ended.
    """
    stop = Stop(max(stop, statuses["stop"].max()))
    gaps = statuses["gap"] / scales
    if stop:
        gaps = gaps + 2 * statuses["bound"] / scales * (statuses["stop"] == Stop.ROUNDING)
        negligible = _NEGLIGIBLE_SHARE * np.abs(statuses["bias"]).max(axis=1) / scales
        if stop != Stop.ROUNDING or (gaps > np.maximum(negligible, max(_NEGLIGIBLE_GAP, tol))).any():
            message = f"{name} stopped with an optimality gap of {gaps.max():.3g}: {_STOP_MESSAGES[stop]}"
            warnings.warn(translated(message), ConvergenceWarning, stacklevel=4)
    return Report(statuses["steps"].copy(), statuses["objective"] / scales**2, gaps, stop.name.lower())
