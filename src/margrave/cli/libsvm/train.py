"""`margrave svm-train`."""

from collections.abc import Sequence
from pathlib import Path

from margrave.cli.console import tell
from margrave.cli.libsvm.shell import opening, read_data, run_command
from margrave.cli.paths import check_paths
from margrave.libsvm_tools.flags import UsageError
from margrave.libsvm_tools.options import Options
from margrave.libsvm_tools.reports import cross_validation_lines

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


def main(arguments: Sequence[str]) -> int:
    return run_command(_train, arguments, USAGE)


def _train(arguments: Sequence[str]) -> None:
    options = Options()
    files = options.read_flags(arguments)
    if len(files) not in (1, 2):
        raise UsageError
    model_path = files[1] if len(files) == 2 else f"{Path(files[0]).name}.model"
    rows, targets = read_data(files[0])
    options.check()
    if not options.cross_validation:
        with opening(f"can't save model to file {model_path}"):
            check_paths(Path(model_path), Path(files[0]))

    # These load scikit-learn and Numba, which a mistake in the flags or the file need not wait for.
    from margrave.formats.libsvm.models import write_model
    from margrave.libsvm_tools.training import cross_validate, set_up, train

    options.set_default_gamma(rows.shape[1] - 1)
    data, parameters = set_up(options, rows, targets, tell)
    del rows
    if options.cross_validation:
        predictions, log = cross_validate(data, parameters, options.nr_fold, tell)
        results = cross_validation_lines(data.kind, predictions, targets)
    else:
        (svm, log), results = train(data, parameters, tell), []
        with opening(f"can't save model to file {model_path}"):
            write_model(svm, model_path)
    for line in results if options.quiet else log + results:
        print(line)
