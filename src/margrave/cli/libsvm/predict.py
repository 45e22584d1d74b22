"""`margrave svm-predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from margrave.cli.libsvm.shell import (
    data_batches,
    opening,
    run_command,
)
from margrave.cli.paths import check_paths
from margrave.formats.libsvm.models import read_model
from margrave.formats.svm_record import SVMRecord
from margrave.libsvm_tools.flags import UsageError, number, split_flags
from margrave.libsvm_tools.predicting import predict, predict_with_probabilities
from margrave.libsvm_tools.reports import probability_notices, score_lines
from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing

USAGE = """\
Usage: svm-predict [options] test_file model_file output_file
options:
-b 0|1 : write probabilities too, for a model trained with -b 1 (default 0)
-q : print nothing"""


def main(arguments: Sequence[str]) -> int:
    return run_command(_predict, arguments, USAGE)


def _predict(arguments: Sequence[str]) -> None:
    flags, files = split_flags(arguments, {"b": 1, "q": 0})
    given = {flag[1]: values for flag, *values in flags}
    wants_probabilities = int(number("-b", given.get("b", ["0"])[0])) != 0
    if len(files) != 3:
        raise UsageError
    test_path, model_path, output_path = files
    with opening(f"can't open input file {test_path}"):
        check_paths(None, Path(test_path))
    with opening(f"can't open model file {model_path}"):
        check_paths(None, Path(model_path))
        try:
            svm = read_model(model_path)
        except InputError as error:
            raise InputError(f"can't open model file {model_path}: {error}") from error

    report = probability_notices(svm, wants_probabilities)
    with opening(f"can't open output file {output_path}"):
        check_paths(Path(output_path), Path(test_path), Path(model_path))
        with replacing(output_path) as draft, draft.open("w", newline="\n") as output:
            predictions, targets = _write_predictions(
                svm, test_path, wants_probabilities and not svm.kind.endswith("svr"), output
            )
    if "q" not in given:
        print("\n".join(report + score_lines(svm.kind, predictions, targets)))


def _write_predictions(
    svm: SVMRecord, path: str, with_probabilities: bool, output: TextIO
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictions and the file's own labels or targets."""
    template = "%.17g\n"
    if with_probabilities:
        names = ["label", "normal", "outlier"] if svm.labels is None else ["labels", *map(str, svm.labels)]
        output.write(" ".join(names) + "\n")
        template = " ".join(["%g"] * len(names)) + "\n"
        template = template.replace("%g", "%d", 1)  # %g would round a label of seven digits.
    predictions, targets = [np.zeros(0)], [np.zeros(0)]
    for batch in data_batches(path):
        rows = batch.features
        table = predict_with_probabilities(svm, rows) if with_probabilities else predict(svm, rows)[:, None]
        output.write(template * len(table) % tuple(table.ravel().tolist()))
        predictions.append(table[:, 0].copy())
        targets.append(batch.labels)
    return np.concatenate(predictions), np.concatenate(targets)
