"""Training as `svm-train` does it: its order of labels, its log and its probability models."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from margrave.formats.estimators import ESTIMATORS, describe
from margrave.formats.labels import integer_labels
from margrave.formats.libsvm.models import exportable, from_first_index
from margrave.formats.pairwise import CLASSIFIERS, PairwiseSVM
from margrave.kernels.functions import Kernel
from margrave.svm.origin import DENSITY_MARKS, pairs_in_order
from margrave.svm.tuning.folds import fit_folds
from margrave.svm.tuning.shuffled_folds import shuffled_folds

_LAPLACE_FOLDS = 5
_EDGE_ROWS = 100  # Every free vector lies on the edge of the tube, so a few give its width.
_ONE_LABEL_LOG = ["WARNING: training data in only one class. See README for details.", "Total nSV = 0"]


@dataclass
class Problem:
    """A data file as an estimator takes it."""

    kind: str
    X: Any
    y: np.ndarray
    first_index: int
    serials: np.ndarray | None = None  # For a precomputed kernel, each row's column in a later file, from 0.

    @classmethod
    def of(cls, kind: str, rows: sparse.csr_matrix, targets: np.ndarray, is_precomputed: bool) -> "Problem":
        y = integer_labels(np.trunc(targets)) if kind in CLASSIFIERS else targets
        if not is_precomputed:
            X, first_index = from_first_index(rows)
            return cls(kind, X, y, first_index)
        if not np.diff(rows.indptr).all() or rows.indices[rows.indptr[:-1]].any():
            raise PrecomputedError("first column must be 0:sample_serial_number")
        serials = np.trunc(rows.data[rows.indptr[:-1]])
        if serials.min() < 1 or serials.max() >= rows.shape[1]:
            raise PrecomputedError("sample_serial_number out of range")
        return cls(kind, rows[:, serials.astype(np.intp)].toarray(), y, 1, serials.astype(np.intp) - 1)

    def labels(self) -> np.ndarray:
        """In order of first appearance, except that +1 comes before -1."""
        labels = self.y[np.sort(np.unique(self.y, return_index=True)[1])]
        return labels[::-1] if labels.tolist() == [-1, 1] else labels

    def estimator(self, parameters: dict[str, Any]) -> Any:
        """The estimator of this kind, with those of the parameters that it has."""
        model = ESTIMATORS[self.kind]()
        return model.set_params(
            **{name: value for name, value in parameters.items() if name in model.get_params()}
        )


class PrecomputedError(ValueError):
    pass


def train(problem: Problem, parameters: dict[str, Any]) -> tuple[PairwiseSVM, list[str]]:
    """Return the model to write, and the lines of the log."""
    model, order = problem.estimator(parameters), None
    if problem.kind in CLASSIFIERS and len(problem.labels()) == 1:
        return _one_label(problem, model), list(_ONE_LABEL_LOG)
    model.fit(problem.X, problem.y)
    if problem.kind in CLASSIFIERS:
        order = model.classes_.searchsorted(problem.labels()[np.isin(problem.labels(), model.classes_)])
    svm = describe(model, order)
    log = list(_log(problem, np.arange(len(problem.y)), model, svm))
    svm.origin["first_index"] = problem.first_index
    if problem.serials is not None:
        svm.serials = problem.serials[model.support_]
    if parameters["probability"] and problem.kind == "one_class":
        svm.origin["density_marks"] = density_marks(model.decision_function(problem.X))
    elif parameters["probability"] and problem.kind not in CLASSIFIERS:
        predictions, lines = held_out(problem, parameters, _LAPLACE_FOLDS)
        svm.origin["laplace_scale"], log = _laplace_scale(problem.y - predictions), log + lines
    return exportable(svm, keeps_vote=True), log


def held_out(problem: Problem, parameters: dict[str, Any], folds: int) -> tuple[np.ndarray, list[str]]:
    """Each row's prediction by a model that was trained without its fold, and the lines of the log."""
    if len(problem.y) < 2:
        raise ValueError("Cross-validation needs at least two rows.")
    splits = shuffled_folds(problem.y, folds, stratified=problem.kind in CLASSIFIERS)
    training_rows = {int(held[0]): kept for kept, held in splits}

    def visit(model: Any, X: Any, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
        kept = training_rows[int(rows[0])]
        return model.predict(X), list(_log(problem, kept, model, describe(model)))

    predictions, log = np.empty(len(problem.y)), []
    (outcomes,) = fit_folds([problem.estimator(parameters)], problem.X, problem.y, None, splits, visit)
    for (kept, held), outcome in zip(splits, outcomes, strict=True):
        if outcome.error is None:
            predictions[held], lines = outcome.value
        elif problem.kind in CLASSIFIERS and np.ptp(problem.y[kept]) == 0:
            predictions[held], lines = problem.y[kept[0]], _ONE_LABEL_LOG
        else:
            raise outcome.error
        log += lines
    return predictions, log


def _one_label(problem: Problem, model: Any) -> PairwiseSVM:
    kernel = (
        None
        if model.kernel == "precomputed"
        else Kernel(model.kernel, model.gamma, model.coef0, model.degree)
    )
    svm = PairwiseSVM(
        problem.kind, kernel, np.zeros((0, 1)), sparse.csr_matrix((0, 0)), np.zeros(0), problem.labels()
    )
    svm.serials, svm.sigmoids = np.zeros(0, np.intp), np.zeros((2, 0)) if model.probability else None
    return svm


def _log(problem: Problem, rows: np.ndarray, model: Any, svm: PairwiseSVM) -> Iterator[str]:
    """LIBSVM's lines for each function. `nu`, `C` and `epsilon` are the other form's equivalents."""
    outputs, sizes = np.zeros(1, np.intp), [len(rows)]
    multipliers = np.ones((1, 2))
    if svm.labels is not None:
        order, labels = model.classes_.searchsorted(svm.labels), problem.y[rows]
        outputs, sides = pairs_in_order(order)[0], order[np.column_stack(np.triu_indices(len(order), 1))]
        counts = np.array([np.count_nonzero(labels == label) for label in model.classes_])
        sizes, multipliers = counts[sides].sum(axis=1).tolist(), model.class_weight_[sides]
    iterations, objectives = np.ravel(model.n_iter_)[outputs], np.ravel(model.objective_)[outputs]
    for number, (size, (first, second)) in enumerate(zip(sizes, multipliers, strict=True)):
        span = slice(*svm.functions.indptr[number : number + 2])
        is_stored = svm.functions.data[span] != 0
        alpha, vectors = svm.functions.data[span][is_stored], svm.functions.indices[span][is_stored]
        total = np.abs(alpha).sum()
        cost = total / (model.nu * size) if problem.kind == "nu_svc" else getattr(model, "C", 1.0)
        is_bounded = np.abs(alpha) >= cost * np.where(alpha > 0, first, second) * (1 - 1e-9)
        yield f"*\noptimization finished, #iter = {iterations[number]}"
        if problem.kind == "nu_svc":
            yield f"C = {cost:f}"
        elif problem.kind == "nu_svr" and len(alpha):
            edge = rows[model.support_[vectors if is_bounded.all() else vectors[~is_bounded][:_EDGE_ROWS]]]
            X = problem.X[edge] if problem.serials is None else problem.X[np.ix_(edge, rows)]
            misses = np.abs(problem.y[edge] - model.predict(X))
            yield f"epsilon = {misses.min() if is_bounded.all() else misses.mean():f}"
        elif problem.kind in ("c_svc", "epsilon_svr") and first == second:
            yield f"nu = {total / (cost * first * size):f}"
        yield f"obj = {objectives[number]:f}, rho = {svm.rho[number] + 0:f}"
        yield f"nSV = {len(alpha)}, nBSV = {np.count_nonzero(is_bounded)}"
    if svm.labels is not None:
        yield f"Total nSV = {len(model.support_)}"


def density_marks(values: np.ndarray) -> np.ndarray | None:
    """Que and Lin's binning: the midpoints between 0 and the quintiles of the values on each side of it.

    None if a side has too few.
    """
    values, bins = np.sort(values), DENSITY_MARKS // 2
    outside, inside = np.split(values, [values.searchsorted(0)])
    if min(len(outside), len(inside)) < bins:
        return None
    steps = np.arange(bins)
    edges = np.hstack(
        [outside[steps * len(outside) // bins], 0, inside[(steps + 1) * len(inside) // bins - 1]]
    )
    return (edges[:-1] + edges[1:]) / 2


def _laplace_scale(errors: np.ndarray) -> float:
    """The mean absolute error, less the errors beyond five standard deviations of a first such estimate."""
    errors = np.abs(errors)
    return float(errors[errors <= 5 * np.sqrt(2) * errors.mean()].mean())
