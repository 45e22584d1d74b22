"""`margrave svm-train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from margrave.cli.console import tell
from margrave.cli.libsvm.shell import (
    CommandError,
    UsageError,
    laplace_notice,
    number,
    opening,
    read_data,
    run_command,
    split_flags,
)
from margrave.cli.paths import check_paths
from margrave.runtime.aliases import State

if TYPE_CHECKING:
    from margrave.libsvm_tools.training import TrainingSet

USAGE = """\
Usage: svm-train [options] training_set_file [model_file]
options:
-s type : 0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
-t kernel : 0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid, 4 precomputed
-d degree : of the polynomial kernel (default 3)
-g gamma : of the kernel (default 1 / the largest index)
-r coef0 : of the polynomial and sigmoid kernels (default 0)
-c cost : C of C-SVC, epsilon-SVR and nu-SVR (default 1)
-n nu : of nu-SVC, one-class and nu-SVR (default 0.5)
-p epsilon : the error that is free in epsilon-SVR (default 0.1)
-m megabytes : of kernel cache (default 100)
-e tolerance : at which the solver stops (default 0.001)
-h 0|1 : shrinking (default 1)
-b 0|1 : fit a probability model too (default 0)
-wLABEL weight : multiply C for this class, in C-SVC (default 1)
-v folds : cross-validate, and write no model
-q : print no log"""

_DEFAULTS = dict(s=0, t=2, d=3, g=0, r=0, c=1, n=0.5, p=0.1, m=100, e=0.001, h=1, b=0)  # noqa: C408
_WHOLE = "stdhbv"  # The flags whose values LIBSVM reads as integers.


def main(arguments: Sequence[str]) -> int:
    return run_command(_train, arguments, USAGE)


def _train(arguments: Sequence[str]) -> None:
    flags, files = split_flags(arguments, dict.fromkeys([*_DEFAULTS, "w", "v"], 1) | {"q": 0})
    options: dict[str, float] = dict(_DEFAULTS)
    weights: dict[int, float] = {}
    for flag, *texts in flags:
        value = number(flag, texts[0]) if texts else 1
        if flag[1] == "w":
            label = int(number("-w", flag[2:]))
            weights[label] = weights.get(label, 1.0) * value
        else:
            options[flag[1]] = int(value) if flag[1] in _WHOLE else value
    if options.get("v", 2) < 2:
        raise UsageError("n-fold cross validation: n must >= 2")
    if len(files) not in (1, 2):
        raise UsageError
    model_path = files[1] if len(files) == 2 else f"{Path(files[0]).name}.model"
    rows, targets = read_data(files[0])
    _check(options)
    if "v" not in options:
        with opening(f"can't save model to file {model_path}"):
            check_paths(Path(model_path), Path(files[0]))

    # These load scikit-learn and Numba, which a mistake in the flags or the file need not wait for.
    from margrave.formats.libsvm.models import LIBSVM_KERNELS, write_model
    from margrave.formats.svm_record import KINDS
    from margrave.libsvm_tools.training import PrecomputedError, TrainingSet, train

    try:
        data = TrainingSet.of(KINDS[int(options["s"])], rows, targets, options["t"] == 4)
    except PrecomputedError as error:
        raise CommandError(f"Wrong input format: {error}") from error
    parameters = _parameters(options, rows.shape[1] - 1)
    parameters["kernel"], _ = list(LIBSVM_KERNELS.values())[int(options["t"])]
    del rows
    if options["s"] < 2:
        parameters |= _class_parameters(options, weights, data)
    if "v" in options:
        _cross_validate(data, parameters, int(options["v"]), targets, "q" in options)
        return
    svm, log = train(data, parameters)
    if options["b"] and data.kind == "one_class" and svm.origin.density_marks is None:
        tell(
            "WARNING: number of positive or negative decision values <5; "
            "too few to do a probability estimation."
        )
    if svm.origin.laplace_scale is not None:
        log.append(laplace_notice(f" {svm.origin.laplace_scale:g}"))
    with opening(f"can't save model to file {model_path}"):
        write_model(svm, model_path)
    if "q" not in options:
        print("\n".join(log))


def _check(options: dict[str, float]) -> None:
    kind, kernel = options["s"], options["t"]
    faults = {
        "unknown svm type": kind not in range(5),
        "unknown kernel type": kernel not in range(5),
        "gamma < 0": kernel in (1, 2, 3) and options["g"] < 0,
        "degree of polynomial kernel < 0": kernel == 1 and options["d"] < 0,
        "cache_size <= 0": options["m"] <= 0,
        "eps <= 0": options["e"] <= 0,
        "C <= 0": kind in (0, 3, 4) and options["c"] <= 0,
        "nu <= 0 or nu > 1": kind in (1, 2, 4) and not 0 < options["n"] <= 1,
        "p < 0": kind == 3 and options["p"] < 0,
        "shrinking != 0 and shrinking != 1": options["h"] not in (0, 1),
        "probability != 0 and probability != 1": options["b"] not in (0, 1),
    }
    for fault, is_present in faults.items():
        if is_present:
            raise CommandError(f"ERROR: {fault}", "See 'margrave svm-train --help'.")


def _parameters(options: dict[str, float], largest_index: int) -> State:
    """The flags by the estimators' names. LIBSVM allows a negative degree or gamma that it does not use."""
    return {
        "degree": abs(options["d"]),
        "gamma": abs(options["g"]) or (1 / largest_index if largest_index else 0.0),
        "coef0": options["r"],
        "C": options["c"],
        "nu": options["n"],
        "epsilon": options["p"],
        "cache_size": options["m"],
        "tol": options["e"],
        "shrinking": bool(options["h"]),
        "probability": bool(options["b"]),
        "break_ties": False,
    }


def _class_parameters(options: dict[str, float], weights: dict[int, float], data: "TrainingSet") -> State:
    labels = data.labels()
    if options["s"] == 1 and options["n"] > (limit := data.largest_nu()):
        raise CommandError(
            "ERROR: specified nu is infeasible", f"With these classes, -n can be at most {limit:g}."
        )
    for label in weights:
        if label not in labels.tolist():
            tell(f"WARNING: class label {label} specified in weight is not found")
    if options["s"] == 1 or not weights:
        return {}
    return {"class_weight": {label: weights.get(label, 1.0) for label in labels.tolist()}}


def _cross_validate(
    data: "TrainingSet", parameters: State, folds: int, targets: np.ndarray, is_quiet: bool
) -> None:
    from margrave.libsvm_tools.predicting import regression_scores
    from margrave.libsvm_tools.training import held_out

    if folds > len(targets):
        tell(
            f"WARNING: # folds ({folds}) > # data ({len(targets)}). Will use # folds = # data instead "
            "(i.e., leave-one-out cross validation)"
        )
    predictions, log = held_out(data, parameters, folds)
    if not is_quiet:
        print("\n".join(log))
    if data.kind.endswith("svr"):
        error, correlation = regression_scores(predictions, targets)
        print(f"Cross Validation Mean squared error = {error:g}")
        print(f"Cross Validation Squared correlation coefficient = {correlation:g}")
    else:
        print(
            f"Cross Validation Accuracy = {100 * np.count_nonzero(predictions == targets) / len(targets):g}%"
        )
