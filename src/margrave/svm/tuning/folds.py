"""Fitting many candidates on many folds. Each gets the answer that it would alone, but they share work.

Candidates that differ only in C form a *path*. On each fold a path sets up its kernel once, and each fit
starts from the one before. For wide data, distances are shared between γs and kernel values between folds.
"""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from margrave.cluster import Backend, Rows, choose_backend
from margrave.inputs.estimator import Estimator
from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.sharing import SharedValues
from margrave.runtime.aliases import Matrix
from margrave.runtime.progress import progress_bar
from margrave.runtime.threads import Team
from margrave.solver.warm_start import WarmStart
from margrave.svm.base import BaseSVM, cache_bytes
from margrave.svm.kernel_choice import take_rows

# Between these numbers of rows, each thread makes its own fits. A smaller fit is mostly Python, so threads
# would only wait for the interpreter. A larger one keeps every thread busy, and may want the whole cache.
_CONCURRENT_FROM, _CONCURRENT_UP_TO = 400, 4096

SVM = TypeVar("SVM", bound=BaseSVM)
Value = TypeVar("Value")
Split: TypeAlias = tuple[np.ndarray, np.ndarray]  # The training rows and the held-out rows of a fold.
Path: TypeAlias = list[int]  # The numbers of the candidates on a path, in order of C.


@dataclass
class Outcome(Generic[Value]):
    """What `visit` returned for one candidate on one fold, or the error that it or the fit raised."""

    value: Value | None
    error: ValueError | None = None
    fit_time: float = 0.0
    visit_time: float = 0.0


def fit_folds(
    candidates: Sequence[SVM],
    X: Rows,
    y: np.ndarray,
    weights: np.ndarray | None,
    splits: Sequence[Split],
    visit: Callable[[SVM, Matrix, np.ndarray], Value],
    backend: Backend | None = None,
) -> list[list[Outcome[Value]]]:
    """Return candidates × splits outcomes of `visit(fitted model, held-out X, held-out row numbers)`.

    The candidates are unfitted, and stay so. The first one's `n_jobs`, `cache_size` and `verbose` apply.
    X has been validated, or is whatever a kernel function takes.
    """
    backend, search = backend or choose_backend(X), _Search(candidates, y, weights, splits, visit)
    paths, folds = paths_along_c(candidates), range(len(splits))
    outcomes: dict[tuple[int, int], Outcome[Value]] = {}
    with progress_bar("Tuning", len(candidates) * len(splits), bool(candidates[0].verbose)) as advance:
        if backend.is_cluster:
            for part in backend.run(
                _on_worker, X, search, [(path, fold) for path in paths for fold in folds]
            ):
                outcomes |= part
                advance(len(part))
        else:
            outcomes = search.run(X, paths, folds, advance)
    return [[outcomes[number, fold] for fold in folds] for number in range(len(candidates))]


@dataclass
class _Search(Generic[SVM, Value]):
    """Everything about a search except X, which is sent to a worker separately."""

    candidates: Sequence[SVM]
    y: np.ndarray
    weights: np.ndarray | None
    splits: Sequence[Split]
    visit: Callable[[SVM, Matrix, np.ndarray], Value]

    def run(
        self, X: Matrix, paths: list[Path], folds: Sequence[int], advance: Callable[[float], None]
    ) -> dict[tuple[int, int], Outcome[Value]]:
        """Fit these paths on these folds, in this process. Return the outcomes by candidate and fold."""
        budget = cache_bytes(self.candidates[0].cache_size)
        outcomes: dict[tuple[int, int], Outcome[Value]] = {}

        def run_paths(paths: list[Path], shared: SharedValues | None) -> None:
            room = budget - (shared.bytes if shared else 0)
            at_once = 1
            if _CONCURRENT_FROM <= len(self.y) <= _CONCURRENT_UP_TO:
                # The largest block is a regression's, of 2n variables, in float64.
                at_once = max(1, room // (8 * min(2 * len(self.y), _CONCURRENT_UP_TO) ** 2))

            def run_path(task: tuple[Path, int]) -> None:
                path, fold = task
                own_team = team.alone() if at_once > 1 else team
                model = copy.copy(self.candidates[path[0]])
                model.verbose, model.cache_size, model.n_jobs = False, room / 1e6, own_team.size
                fits = self._fit_path(model, X, path, fold, own_team, shared)
                for number, outcome in zip(path, fits, strict=True):
                    outcomes[number, fold] = outcome
                    advance(1)

            team.map(run_path, [(path, fold) for path in paths for fold in folds], at_once)

        with Team(self.candidates[0].n_jobs) as team:
            # The tables hold one kernel at a time, so a path that gains from them runs by itself.
            others, shared = [], SharedValues(team, X, 0.75 * budget)
            for path in paths:
                kernel = _fixed_kernel(self.candidates[path[0]])
                if kernel and len(folds) > 1 and shared.load(kernel):
                    run_paths([path], shared)
                else:
                    others.append(path)
            del shared  # The other paths may use its memory.
            run_paths(others, None)
        return outcomes

    def _fit_path(
        self, model: SVM, X: Matrix, path: Path, fold: int, team: Team, shared: SharedValues | None
    ) -> Iterator[Outcome[Value]]:
        """Fit `model` on one fold with each C of the path, starting each fit from the one before."""
        train, test = self.splits[fold]
        rows, held_out = take_rows(X, train), take_rows(X, test)
        if model.kernel == "precomputed":
            rows, held_out = rows[:, train], held_out[:, train]
        weights = None if self.weights is None else self.weights[train]
        has_C, has_nu = "C" in model._form_parameters, "nu" in model._form_parameters
        training = solutions = None
        for number in path:
            started, growth = time.perf_counter(), _penalty(self.candidates[number]) / _penalty(model)
            model = copy.copy(model)  # `visit` may have kept the last one.
            if has_C:
                model.C = self.candidates[number].C
            try:
                if training is None:
                    training, target = model._prepare(Backend(), team, rows, self.y[train], weights)
                    training.fast = shared.stand_in(training.gram, train[training.kept]) if shared else None
                elif model.max_time is not None:
                    training.settings = replace(training.settings, deadline=time.monotonic() + model.max_time)
                # Under a limit of steps, a warm start would change the answer.
                if solutions is not None and has_C and growth < np.inf and model.max_iter < 0:
                    training.warm_start = WarmStart(solutions, growth, has_nu, model._has_squared_loss)
                solutions = model._train(training, target)
                fitted = time.perf_counter()
                value = self.visit(model, held_out, test)
                outcome = Outcome(value, None, fitted - started, time.perf_counter() - fitted)
            except (
                ValueError
            ) as error:  # scikit-learn's metrics raise this too, on a fold that lacks a class.
                solutions, outcome = None, Outcome(None, error)
            yield outcome


def _on_worker(
    X: Matrix, search: _Search[SVM, Value], task: tuple[Path, int]
) -> dict[tuple[int, int], Outcome[Value]]:
    path, fold = task
    return search.run(X, [path], [fold], lambda _: None)


def _penalty(model: Estimator) -> float:
    return vars(model).get("C", 1.0)


def paths_along_c(candidates: Sequence[Estimator]) -> list[Path]:
    """Group the candidates that differ only in C."""
    paths: dict[str, Path] = {}
    for number, model in enumerate(candidates):
        kernel = id(kernel) if callable(kernel := vars(model).get("kernel")) else kernel
        paths.setdefault(repr((type(model), {**vars(model), "C": None, "kernel": kernel})), []).append(number)
    return [sorted(path, key=lambda number: _penalty(candidates[number])) for path in paths.values()]


def _fixed_kernel(model: BaseSVM) -> Kernel | None:
    """Return the model's kernel, unless it depends on the fold or has no formula."""
    if callable(model.kernel) or model.kernel not in KERNELS:
        return None
    if model.kernel in ("linear", "intersection"):
        return Kernel(model.kernel)
    if isinstance(model.gamma, str):
        return None
    return Kernel(model.kernel, model.gamma, model.coef0, model.degree)
