"""Fitting many candidates on many folds, each as if alone, with the work that they have in common done once.

Candidates that differ only in C form a *path*. On each fold a path sets up its kernel once, and each fit
starts from the one before. For wide data, distances are shared between γs and kernel values between folds.
"""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from margrave.kernels.functions import KERNELS, Kernel
from margrave.kernels.gram import LinearGram
from margrave.kernels.sharing import SharedValues
from margrave.runtime.progress import progress_bar
from margrave.runtime.threads import Team
from margrave.svm.base import BaseSVM
from margrave.svm.kernel_choice import row_count

# With more rows than this a fit keeps the team busy by itself, and may want the whole cache.
_SIDE_BY_SIDE = 4096


class Outcome(NamedTuple):
    """What `visit` returned for one candidate on one fold, or the error that kept it from being fitted."""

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
    first, size = candidates[0], row_count(X)
    budget = int(first.cache_size * 1e6)
    outcomes = [[Outcome(None)] * len(splits) for _ in candidates]
    with (
        Team(first.n_jobs) as team,
        progress_bar("Tuning", len(candidates) * len(splits), bool(first.verbose)) as advance,
    ):

        def walk(path: list[int], fold: int, shared: SharedValues | None) -> None:
            train, test = splits[fold]
            model = copy.copy(candidates[path[0]])
            model.verbose, model.n_jobs = False, 1 if size <= _SIDE_BY_SIDE else first.n_jobs
            if shared:
                model.cache_size -= shared.bytes / 1e6
            rows, held_out = _safe_indexing(X, train), _safe_indexing(X, test)
            if model.kernel == "precomputed":
                rows, held_out = rows[:, train], held_out[:, train]
            training = solutions = None
            for number in path:
                started = time.perf_counter()
                try:
                    if training is None:
                        training, target = model._prepare(
                            team, rows, y[train], weights if weights is None else weights[train]
                        )
                        if shared and not (
                            isinstance(training.gram, LinearGram) and training.gram.centre.any()
                        ):
                            training.fast = shared.gram(train[training.kept])
                    model, last, C = copy.copy(model), _penalty(model), _penalty(candidates[number])
                    if C != last:
                        model.C = C
                    if solutions is not None and C < np.inf:
                        training.warm_start = solutions, C / last, not hasattr(model, "nu")
                    if model.max_time is not None:
                        training.settings = replace(
                            training.settings, deadline=time.monotonic() + model.max_time
                        )
                    solutions = model._train(training, target)
                except ValueError as error:
                    outcomes[number][fold], solutions = Outcome(None, error), None
                else:
                    fitted = time.perf_counter()
                    value = visit(model, held_out, test)
                    outcomes[number][fold] = Outcome(
                        value, None, fitted - started, time.perf_counter() - fitted
                    )
                advance(1)

        def run(paths: list[list[int]], shared: SharedValues | None) -> None:
            spare = budget - (shared.bytes if shared else 0)
            at_once = max(1, spare // (32 * size**2)) if size <= _SIDE_BY_SIDE else 1
            tasks = [(path, fold) for path in paths for fold in range(len(splits))]
            team.map(lambda task: walk(*task, shared), tasks, at_once)

        alone, tables = [], SharedValues(team, X, budget * 3 // 4) if hasattr(X, "shape") else None
        for path in _paths(candidates):
            kernel = _fixed_kernel(candidates[path[0]])
            if tables and kernel and (source := tables.source(kernel)):
                tables.load(source)
                run([path], tables)
            else:
                alone.append(path)
        del tables
        run(alone, None)
    return outcomes


def _penalty(model: BaseSVM) -> float:
    return getattr(model, "C", 1.0)


def _paths(candidates: Sequence[BaseSVM]) -> list[list[int]]:
    """Group the candidates' numbers by all that is not C, each group in order of C."""
    paths: dict[str, list[int]] = {}
    for number, model in enumerate(candidates):
        paths.setdefault(repr((type(model), {**vars(model), "C": None})), []).append(number)
    return [sorted(path, key=lambda number: _penalty(candidates[number])) for path in paths.values()]


def _fixed_kernel(model: BaseSVM) -> Kernel | None:
    """The model's kernel, unless it depends on the fold or has no formula."""
    if callable(model.kernel) or model.kernel not in KERNELS:
        return None
    if model.kernel in ("linear", "intersection"):
        return Kernel(model.kernel)
    return (
        None if isinstance(model.gamma, str) else Kernel(model.kernel, model.gamma, model.coef0, model.degree)
    )
