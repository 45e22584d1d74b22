"""Training, predicting and scoring. `libsvm_tools` does the work, as it does for the commands."""

import copy
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from margrave.libsvm_tools import reports, training
from margrave.libsvm_tools.flags import LibsvmError
from margrave.libsvm_tools.predicting import predict_with_probabilities, predict_with_values
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError
from margrave.svmutil.model import record_of, svm_model
from margrave.svmutil.parameters import kernel_names, svm_parameter
from margrave.svmutil.problems import indexed_rows, svm_problem, targets_for

Scores = tuple[float, float, float]


def svm_train(arg1: ArrayLike, arg2: ArrayLike = None, arg3: ArrayLike = None) -> svm_model | float:
    """Train a model, by `svm_train(y, x, options)` or `svm_train(problem, options)`.

    Parameters
    ----------
    arg1, arg2, arg3
        Labels and rows as `svm_problem` takes them, or else an `svm_problem`. Then, if any are wanted, the
        flags of `svm-train` or an `svm_parameter`. A `gamma` of 0 in it is replaced by the default.

    Returns
    -------
    svm_model or float
        The model. With -v, the cross-validated accuracy in percent, or a regressor's mean squared error.

    Examples
    --------
    >>> from margrave.svmutil import svm_train
    >>> y, x = [1, 1, 1, 2, 2, 2], [[0], [1], [2], [7], [8], [9]]
    >>> svm_train(y, x, "-c 4 -q").get_nr_class()
    2
    >>> svm_train(y, x, "-t 0 -v 3 -q")
    Cross Validation Accuracy = 100%
    100.0
    """
    options = arg2 if isinstance(arg1, svm_problem) else arg3
    param = options if isinstance(options, svm_parameter) else svm_parameter(options)
    is_kernel = param.kernel_type == kernel_names.PRECOMPUTED
    problem = arg1 if isinstance(arg1, svm_problem) else svm_problem(arg1, arg2, is_kernel)
    targets = targets_for(problem._rows.shape[0], problem.y)
    if not len(targets):
        raise InputError("The problem has no rows. Give at least one.")
    if not np.isfinite(targets).all():
        raise InputError(f"y[{np.isfinite(targets).argmin()}] is NaN or infinite. Drop that row.")
    with _with_details():
        param.check()
        param.set_default_gamma(problem.n)
        data, parameters = training.set_up(param, problem._rows, targets, _warn)
    if param.cross_validation:
        predictions, log = training.cross_validate(data, parameters, param.nr_fold, _warn)
        _show(([] if param.quiet else log) + reports.cross_validation_lines(data.kind, predictions, targets))
        return evaluations(targets, predictions)[data.kind.endswith("svr")]
    svm, log = training.train(data, parameters, _warn)
    _show([] if param.quiet else log)
    rows = svm.machine.support
    if data.serials is not None:
        order = data.serials.argsort(kind="stable")
        rows = order[data.serials[order].searchsorted(rows)]
    kept = copy.copy(param)  # A program may have set the weights as C arrays, which cannot be pickled.
    kept.weight_label, kept.weight = list(param.weight_label or ()), list(param.weight or ())
    return svm_model._of(svm, kept, rows + 1)


def svm_predict(
    y: ArrayLike, x: ArrayLike, m: svm_model, options: str = ""
) -> tuple[list[float], Scores, list[list[float]]]:
    """Predict some rows, and print how well that went.

    Parameters
    ----------
    y : list, tuple or ndarray
        The true labels or targets, for the scores. Give [] if they are not known.
    x : list, tuple, ndarray or sparse matrix
        The rows, as `svm_problem` takes them.
    m : svm_model
        The model.
    options : str, optional
        "-b 1" asks for probabilities, and "-q" prints nothing.

    Returns
    -------
    labels : list of float
        The predictions.
    scores : tuple of float
        What `evaluations` gives for them.
    values : list of list of float
        Each row's decision values, one for each pair of classes, or with "-b 1" its probabilities. Both
        follow the order of `m.get_labels()`.

    Examples
    --------
    >>> from margrave.svmutil import svm_predict, svm_train
    >>> model = svm_train([5, 3], [[1], [-1]], "-t 0 -q")
    >>> labels, scores, values = svm_predict([], [[2], [-0.5]], model, "-q")
    >>> labels, values
    ([5.0, 3.0], [[2.0], [-0.5]])
    """
    if not (flags := re.fullmatch(r"(?:-b (\d) |(-q) )*", " ".join([*options.split(), ""]))):
        raise InputError(f"Wrong options: svm_predict takes -b 0, -b 1 and -q, not {options!r}")
    svm, wants_probabilities = record_of(m), bool(int(flags[1] or 0))
    with _with_details():
        notices = reports.probability_notices(svm, wants_probabilities)
    rows = indexed_rows(x, svm.machine.kernel is None)
    targets = targets_for(rows.shape[0], y) if len(y) else np.zeros(rows.shape[0])
    if not len(targets):
        table = np.zeros((0, 1))
    elif not wants_probabilities:
        table = predict_with_values(svm, rows)
        if m.nr_class == 1:
            table = np.column_stack([table[:, 0], np.ones(len(table))])
    elif svm.kind.endswith("svr"):
        table = predict_with_values(svm, rows)[:, :1]
    else:
        table = predict_with_probabilities(svm, rows)
    if not flags[2]:
        _show(notices + reports.score_lines(svm.kind, table[:, 0], targets))
    return table[:, 0].tolist(), evaluations(targets, table[:, 0]), table[:, 1:].tolist()


def evaluations(ty: ArrayLike, pv: ArrayLike, useScipy: bool = True) -> Scores:
    """Score some predictions.

    Parameters
    ----------
    ty, pv : list, tuple or ndarray
        The true and the predicted values.
    useScipy : bool, default=True
        Ignored. LIBSVM's signature has it.

    Returns
    -------
    tuple of float
        The accuracy in percent, the mean squared error and the squared correlation. The last is NaN if
        either side is constant.

    Examples
    --------
    >>> from margrave.svmutil import evaluations
    >>> evaluations([1, 1, 3, 3], [1, 1, 5, 5])
    (50.0, 2.0, 1.0)
    """
    targets, predictions = (np.asarray(values, np.float64).ravel() for values in (ty, pv))
    if len(targets) != len(predictions):
        raise InputError(f"len(ty) must be equal to len(pv), and they are {len(ty)} and {len(pv)}.")
    error, correlation = reports.regression_scores(predictions, targets)
    return float(reports.accuracy(predictions, targets)), float(error), float(correlation)


@contextmanager
def _with_details() -> Iterator[None]:
    """Add the remedy, which a command keeps apart from LIBSVM's words."""
    try:
        yield
    except LibsvmError as error:
        raise InputError(f"{str(error).replace('ERROR', 'Error')}. {error.detail}".strip()) from None


def _warn(line: str) -> None:
    print(line, file=sys.stderr)


def _show(lines: list[str]) -> None:
    for line in lines:
        print(line)
