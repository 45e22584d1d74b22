"""Fitting many candidates on many folds, each as if alone, with the work that they have in common done once.

Candidates that differ only in C form a *path*. On each fold a path sets up its kernel once, and each fit
starts from the one before. For wide data, distances are shared between γs and kernel values between folds.
"""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from margrave.cluster import active_client
from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.sharing import SharedValues
from margrave.runtime.progress import progress_bar
from margrave.runtime.threads import Team
from margrave.solver.warm_start import WarmStart
from margrave.svm.base import BaseSVM
from margrave.svm.kernel_choice import take_rows

# With more rows than this a fit keeps the team busy by itself, and may want the whole cache.
_SIDE_BY_SIDE = 4096
# With fewer a fit is mostly Python, and threads would only queue for the interpreter.
_WORTH_A_THREAD = 400


class Outcome(NamedTuple):
    """What `visit` returned for one candidate on one fold, or the error that it or the fit raised."""

    value: Any
    error: ValueError | None = None
    fit_time: float = 0.0
    visit_time: float = 0.0


def fit_folds(
    candidates: Sequence[BaseSVM],
    X: Any,
    y: np.ndarray,
    weights: np.ndarray | None,
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
    visit: Callable[[Any, Any, np.ndarray], Any],
) -> list[list[Outcome]]:
    """Return candidates × splits outcomes of `visit(fitted model, held-out X, held-out rows)`.

    The candidates are unfitted, and stay so. The first one's `n_jobs`, `cache_size` and `verbose` apply.
    X is an array or a CSR matrix, or whatever a callable kernel takes.
    """
    first, plan = candidates[0], _Plan(candidates, y, weights, splits, visit)
    bar = progress_bar("Tuning", len(candidates) * len(splits), bool(first.verbose))
    outcomes: dict[tuple[int, int], Outcome] = {}
    with bar as advance:
        if client := active_client():
            from margrave.svm.on_cluster import run_tasks

            def done(task: tuple[list[int], int], results: list[list[Outcome]]) -> None:
                path, fold = task
                outcomes.update({(number, fold): row[0] for number, row in zip(path, results, strict=True)})
                advance(len(results))

            tasks = [(path, fold) for path in _paths(candidates) for fold in range(len(splits))]
            run_tasks(client, _on_worker, X, plan, tasks, done)
        else:
            with Team(first.n_jobs) as team:
                search = _Search(plan, X, team, advance, outcomes)
                search.run(search.run_shared(_paths(candidates)))
    return [[outcomes[number, fold] for fold in range(len(splits))] for number in range(len(candidates))]


@dataclass
class _Plan:
    """A search without its rows, which reach a worker on their own."""

    candidates: Sequence[BaseSVM]
    y: np.ndarray
    weights: np.ndarray | None
    splits: Sequence[tuple[np.ndarray, np.ndarray]]
    visit: Callable[[Any, Any, np.ndarray], Any]


def _on_worker(X: Any, plan: _Plan, task: tuple[list[int], int]) -> list[list[Outcome]]:
    path, fold = task
    candidates = [copy.copy(plan.candidates[number]).set_params(verbose=False) for number in path]
    return fit_folds(candidates, X, plan.y, plan.weights, [plan.splits[fold]], plan.visit)


@dataclass
class _Search:
    plan: _Plan
    X: Any
    team: Team
    advance: Callable[[float], None]
    outcomes: dict[tuple[int, int], Outcome]

    def run_shared(self, paths: list[list[int]]) -> list[list[int]]:
        """Run the paths whose kernel is worth a table, one kernel at a time. Return the others."""
        others, shared = [], SharedValues(self.team, self.X, 0.75e6 * self.plan.candidates[0].cache_size)
        for path in paths:
            kernel = _fixed_kernel(self.plan.candidates[path[0]])
            if kernel and len(self.plan.splits) > 1 and shared.load(kernel):
                self.run([path], shared)
            else:
                others.append(path)
        return others

    def run(self, paths: list[list[int]], shared: SharedValues | None = None) -> None:
        megabytes = self.plan.candidates[0].cache_size - (shared.bytes / 1e6 if shared else 0)
        at_once = 1
        if _WORTH_A_THREAD <= len(self.plan.y) <= _SIDE_BY_SIDE:
            # The largest block is a regression's, of 2n variables, in float64.
            at_once = max(1, int(1e6 * megabytes / (8 * min(2 * len(self.plan.y), _SIDE_BY_SIDE) ** 2)))

        def walk(task: tuple[list[int], int]) -> None:
            model = copy.copy(self.plan.candidates[task[0][0]])
            model.verbose, model.cache_size = False, megabytes
            team = self.team.alone() if at_once > 1 else self.team
            model.n_jobs = team.size
            self._walk(model, *task, team, shared)

        tasks = [(path, fold) for path in paths for fold in range(len(self.plan.splits))]
        self.team.map(walk, tasks, at_once)

    def _walk(self, model: Any, path: list[int], fold: int, team: Team, shared: SharedValues | None) -> None:
        train, test = self.plan.splits[fold]
        rows, held_out = take_rows(self.X, train), take_rows(self.X, test)
        if model.kernel == "precomputed":
            rows, held_out = rows[:, train], held_out[:, train]
        weights = None if self.plan.weights is None else self.plan.weights[train]
        training = solutions = None
        for number in path:
            started, growth = time.perf_counter(), _penalty(self.plan.candidates[number]) / _penalty(model)
            model = copy.copy(model)
            if hasattr(model, "C"):
                model.C = _penalty(self.plan.candidates[number])
            try:
                if training is None:
                    training, target = model._prepare(team, rows, self.plan.y[train], weights)
                    training.cluster = None  # Threads on an in-process worker can see the client.
                    training.fast = shared and shared.stand_in(training.gram, train[training.kept])
                elif model.max_time is not None:
                    training.settings = replace(training.settings, deadline=time.monotonic() + model.max_time)
                # Under a limit of steps, a head start would change the answer.
                if solutions is not None and hasattr(model, "C") and growth < np.inf and model.max_iter < 0:
                    training.warm_start = WarmStart(solutions, growth, sums_grow=hasattr(model, "nu"))
                solutions = model._train(training, target)
                fitted = time.perf_counter()
                value = self.plan.visit(model, held_out, test)
                outcome = Outcome(value, None, fitted - started, time.perf_counter() - fitted)
            except ValueError as error:
                solutions, outcome = None, Outcome(None, error)
            self.outcomes[number, fold] = outcome
            self.advance(1)


def _penalty(model: BaseSVM) -> float:
    return getattr(model, "C", 1.0)


def _paths(candidates: Sequence[BaseSVM]) -> list[list[int]]:
    """Group the candidates' numbers by all that is not C, each group in order of C."""
    paths: dict[str, list[int]] = {}
    for number, model in enumerate(candidates):
        kernel = id(model.kernel) if callable(model.kernel) else model.kernel
        paths.setdefault(repr((type(model), {**vars(model), "C": None, "kernel": kernel})), []).append(number)
    return [sorted(path, key=lambda number: _penalty(candidates[number])) for path in paths.values()]


def _fixed_kernel(model: BaseSVM) -> Kernel | None:
    """The model's kernel, unless it depends on the fold or has no formula."""
    if callable(model.kernel) or model.kernel not in KERNELS:
        return None
    if model.kernel in ("linear", "intersection"):
        return Kernel(model.kernel)
    if isinstance(model.gamma, str):
        return None
    return Kernel(model.kernel, model.gamma, model.coef0, model.degree)
