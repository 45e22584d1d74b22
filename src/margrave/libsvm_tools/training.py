"""Training as `svm-train` does it: its order of labels, its log and its probability models."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from margrave.formats.estimators import ESTIMATORS, as_record
from margrave.formats.labels import integer_labels
from margrave.formats.libsvm.models import LIBSVM_KERNELS, from_first_index
from margrave.formats.svm_record import CLASSIFIERS, KINDS, SVMRecord, assemble
from margrave.kernels.functions import Kernel
from margrave.libsvm_tools.flags import LibsvmError
from margrave.libsvm_tools.options import Options
from margrave.libsvm_tools.reports import laplace_notice
from margrave.runtime.aliases import Matrix, State
from margrave.runtime.errors import InputError
from margrave.svm.base import BaseSVM
from margrave.svm.one_vs_one import BaseClassifier
from margrave.svm.origin import DENSITY_MARKS
from margrave.svm.tuning.folds import fit_folds
from margrave.svm.tuning.shuffled_folds import shuffled_folds

Warn = Callable[[str], None]  # Shows one of LIBSVM's warnings.

_LAPLACE_FOLDS = 5
_EDGE_ROWS = 100  # Every free vector lies on the edge of the tube, so a few give its width.
_ONE_LABEL_LOG = ["WARNING: training data in only one class. See README for details.", "Total nSV = 0"]


@dataclass
class TrainingSet:
    """A data file as an estimator takes it."""

    kind: str
    X: Matrix
    y: np.ndarray
    first_index: int
    serials: np.ndarray | None = None  # For a precomputed kernel, each row's column in a later file, from 0.

    @classmethod
    def of(
        cls, kind: str, rows: sparse.csr_matrix, targets: np.ndarray, is_precomputed: bool
    ) -> "TrainingSet":
        y = targets
        if kind in CLASSIFIERS:
            classes, codes = np.unique(np.trunc(targets), return_inverse=True)
            y = integer_labels(classes)[codes]
        if not is_precomputed:
            X, first_index = from_first_index(rows)
            return cls(kind, X, y, first_index)
        if not np.diff(rows.indptr).all() or rows.indices[rows.indptr[:-1]].any():
            raise LibsvmError("Wrong input format: first column must be 0:sample_serial_number")
        serials = np.trunc(rows.data[rows.indptr[:-1]])
        if serials.min() < 1 or serials.max() >= rows.shape[1]:
            raise LibsvmError("Wrong input format: sample_serial_number out of range")
        return cls(kind, rows[:, serials.astype(np.intp)].toarray(), y, 1, serials.astype(np.intp) - 1)

    def labels(self) -> np.ndarray:
        """In order of first appearance, except that +1 comes before -1."""
        labels = self.y[np.sort(np.unique(self.y, return_index=True)[1])]
        return labels[::-1] if labels.tolist() == [-1, 1] else labels

    def largest_nu(self) -> float:
        """A ν-SVC has no solution above this, which the smallest and the largest class set."""
        counts = np.unique(self.y, return_counts=True)[1]
        return 2 * counts.min() / (counts.min() + counts.max())

    def estimator(self, parameters: State) -> BaseSVM:
        """The estimator of this kind, with those of the parameters that it has."""
        model = ESTIMATORS[self.kind]()
        return model.set_params(
            **{name: value for name, value in parameters.items() if name in model.get_params()}
        )


def set_up(
    options: Options, rows: sparse.csr_matrix, targets: np.ndarray, warn: Warn
) -> tuple[TrainingSet, State]:
    """The data, from rows whose column j is index j, and the options by the estimators' names."""
    kernel, _ = list(LIBSVM_KERNELS.values())[options.kernel_type]
    data = TrainingSet.of(KINDS[options.svm_type], rows, targets, kernel == "precomputed")
    parameters: State = {
        "kernel": kernel,
        # LIBSVM allows a negative degree or gamma that it does not use.
        "degree": abs(options.degree),
        "gamma": abs(options.gamma),
        "coef0": options.coef0,
        "C": options.C,
        "nu": options.nu,
        "epsilon": options.p,
        "cache_size": options.cache_size,
        "tol": options.eps,
        "shrinking": bool(options.shrinking),
        "probability": bool(options.probability),
        "break_ties": False,
    }
    if data.kind == "nu_svc" and options.nu > (limit := data.largest_nu()):
        raise LibsvmError(
            "ERROR: specified nu is infeasible", f"With these classes, -n can be at most {limit:g}."
        )
    if data.kind in CLASSIFIERS and (weights := options.class_weights()):
        labels = data.labels().tolist()
        for label in weights:
            if label not in labels:
                warn(f"WARNING: class label {label} specified in weight is not found")
        if data.kind == "c_svc":
            parameters["class_weight"] = {label: weights.get(label, 1.0) for label in labels}
    return data, parameters


def train(data: TrainingSet, parameters: State, warn: Warn) -> tuple[SVMRecord, list[str]]:
    """Return the model to write, and the lines of the log."""
    model, order = data.estimator(parameters), None
    if data.kind in CLASSIFIERS and len(data.labels()) == 1:
        return _one_label(data, parameters), list(_ONE_LABEL_LOG)
    model.fit(data.X, data.y)
    if data.kind in CLASSIFIERS:
        order = model.classes_.searchsorted(data.labels()[np.isin(data.labels(), model.classes_)])
    svm = as_record(model, order)
    log = list(_log(data, np.arange(len(data.y)), model, svm))
    svm.origin.first_index = data.first_index
    if data.serials is not None:
        svm.machine = replace(svm.machine, support=data.serials[svm.machine.support])
        svm.width = int(svm.machine.support.max(initial=0)) + 1
    if parameters["probability"] and data.kind == "one_class":
        svm.origin.density_marks = density_marks(model.decision_function(data.X))
        if svm.origin.density_marks is None:
            warn(
                "WARNING: number of positive or negative decision values <5; "
                "too few to do a probability estimation."
            )
    elif parameters["probability"] and data.kind not in CLASSIFIERS:
        predictions, lines = _held_out(data, parameters, _LAPLACE_FOLDS)
        svm.origin.laplace_scale = _laplace_scale(data.y - predictions)
        log += [*lines, laplace_notice(f" {svm.origin.laplace_scale:g}")]
    return svm, log


def cross_validate(
    data: TrainingSet, parameters: State, folds: int, warn: Warn
) -> tuple[np.ndarray, list[str]]:
    if folds > len(data.y):
        warn(
            f"WARNING: # folds ({folds}) > # data ({len(data.y)}). Will use # folds = # data instead "
            "(i.e., leave-one-out cross validation)"
        )
    return _held_out(data, parameters, folds)


def _held_out(data: TrainingSet, parameters: State, folds: int) -> tuple[np.ndarray, list[str]]:
    """Each row's prediction by a model that was trained without its fold, and the lines of the log."""
    if len(data.y) < 2:
        raise InputError("Cross-validation needs at least two rows.")
    splits = shuffled_folds(data.y, folds, stratified=data.kind in CLASSIFIERS)
    training_rows = {int(held[0]): kept for kept, held in splits}

    def visit(model: BaseSVM, X: Matrix, rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
        kept = training_rows[int(rows[0])]
        return model.predict(X), list(_log(data, kept, model, as_record(model)))

    predictions, log = np.empty(len(data.y)), list[str]()
    (outcomes,) = fit_folds([data.estimator(parameters)], data.X, data.y, None, splits, visit)
    for (kept, held), outcome in zip(splits, outcomes, strict=True):
        if outcome.value is not None:
            predictions[held], lines = outcome.value
        elif data.kind in CLASSIFIERS and np.ptp(data.y[kept]) == 0:
            predictions[held], lines = data.y[kept[0]], _ONE_LABEL_LOG
        else:
            assert outcome.error is not None
            raise outcome.error
        log += lines
    return predictions, log


def _one_label(data: TrainingSet, parameters: State) -> SVMRecord:
    """LIBSVM's model for rows of one class, which has no vectors and always gives that label."""
    kernel: Kernel | None = Kernel(*(parameters[name] for name in ("kernel", "gamma", "coef0", "degree")))
    kernel, vectors = (kernel, np.zeros((0, 1))) if data.serials is None else (None, np.zeros((0, 0)))
    functions, sigmoids = sparse.csr_matrix((0, 0)), np.zeros((2, 0)) if parameters["probability"] else None
    return assemble(data.kind, kernel, vectors, functions, np.zeros(0), data.labels(), sigmoids=sigmoids)


def _log(data: TrainingSet, rows: np.ndarray, model: BaseSVM, svm: SVMRecord) -> Iterator[str]:
    """LIBSVM's lines for each function of a model that was fitted to `rows`.

    A C form reports the `nu` that would give the same solution, and a ν form the `C` or `epsilon`.
    """
    (functions, rho), (outputs, _) = svm.functions(), svm.outputs()
    sizes, multipliers = [len(rows)], np.ones((1, 2))
    if isinstance(model, BaseClassifier):
        order, labels = svm.origin.order, data.y[rows]
        sides = order[np.column_stack(np.triu_indices(len(order), 1))]
        counts = np.array([np.count_nonzero(labels == label) for label in model.classes_])
        sizes, multipliers = counts[sides].sum(axis=1).tolist(), model.class_weight_[sides]
    iterations, objectives = np.ravel(model.n_iter_)[outputs], np.ravel(model.objective_)[outputs]
    functions.eliminate_zeros()
    for number, (size, (first, second)) in enumerate(zip(sizes, multipliers, strict=True)):
        span = slice(*functions.indptr[number : number + 2])
        alpha, vectors = functions.data[span], functions.indices[span]
        total = np.abs(alpha).sum()
        cost = total / (model.nu * size) if data.kind == "nu_svc" else svm.parameters.get("C", 1.0)
        is_bounded = np.abs(alpha) >= cost * np.where(alpha > 0, first, second) * (1 - 1e-9)
        yield f"*\noptimization finished, #iter = {iterations[number]}"
        if data.kind == "nu_svc":
            yield f"C = {cost:f}"
        elif data.kind == "nu_svr" and len(alpha):
            edge = rows[model.support_[vectors if is_bounded.all() else vectors[~is_bounded][:_EDGE_ROWS]]]
            X = data.X[edge] if data.serials is None else data.X[np.ix_(edge, rows)]
            misses = np.abs(data.y[edge] - model.predict(X))
            yield f"epsilon = {misses.min() if is_bounded.all() else misses.mean():f}"
        elif data.kind in ("c_svc", "epsilon_svr") and first == second:
            yield f"nu = {total / (cost * first * size):f}"
        yield f"obj = {objectives[number]:f}, rho = {rho[number] + 0:f}"
        yield f"nSV = {len(alpha)}, nBSV = {np.count_nonzero(is_bounded)}"
    if svm.classes is not None:
        yield f"Total nSV = {len(model.support_)}"


def density_marks(values: np.ndarray) -> np.ndarray | None:
    """LIBSVM's one-class probability model, by Que and Lin's binning of the training rows' decision values.

    The bins' edges are 0 and the quintiles on each side of it, and the marks lie midway between the edges.
    Return None if a side has too few values.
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
