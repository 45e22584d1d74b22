"""What `svm-predict` answers for the rows of a data file, whose column j is index j.

It asks the machine and not an estimator, since importing scikit-learn would double the time of a small run.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from margrave.formats.svm_record import SVMRecord
from margrave.runtime.errors import InputError
from margrave.svm.machine import Machine


def predict(svm: SVMRecord, rows: sparse.csr_matrix) -> np.ndarray:
    if svm.classes is not None:
        machine, X = _aligned(svm, rows)
        return svm.classes[machine.predictor.classify(X, svm.origin.winners, None)]
    values = _evaluate(svm, rows)
    return np.where(values > 0, 1, -1) if svm.kind == "one_class" else values


def predict_with_probabilities(svm: SVMRecord, rows: sparse.csr_matrix) -> np.ndarray:
    """Each row's label (for a classifier, the likeliest), then its probabilities in the file's order."""
    if (labels := svm.labels) is None or svm.calibration is None:
        inside = svm.origin.normal_probability(values := _evaluate(svm, rows))
        return np.column_stack([np.where(values > 0, 1, -1), inside, 1 - inside])
    probabilities = _evaluate(svm, rows, partial(svm.origin.probabilities, svm.calibration))[
        :, svm.origin.order
    ]
    return np.column_stack([labels[probabilities.argmax(axis=1)], probabilities])


def predict_with_values(svm: SVMRecord, rows: sparse.csr_matrix) -> np.ndarray:
    """Each row's prediction, then its decision values in the file's order of pairs."""
    outputs, signs = svm.outputs()

    def finish(values: np.ndarray) -> np.ndarray:
        if svm.classes is not None:
            predictions = svm.classes[svm.origin.winners(values)]
        else:
            predictions = np.where(values[0] > 0, 1, -1) if svm.kind == "one_class" else values[0]
        return np.column_stack([predictions, values[outputs].T * signs])

    return _evaluate(svm, rows, finish)


def _evaluate(
    svm: SVMRecord, rows: sparse.csr_matrix, finish: Callable[[np.ndarray], np.ndarray] = np.ravel
) -> np.ndarray:
    machine, X = _aligned(svm, rows)
    return machine.predictor.evaluate(X, finish, None)


def _aligned(svm: SVMRecord, rows: sparse.csr_matrix) -> tuple[Machine, sparse.csr_matrix]:
    """The rows in the model's columns, and a machine that counts any other columns in its distances."""
    first, count = svm.origin.first_index or 0, rows.shape[0]
    last = first + svm.width
    if svm.kernel is None and rows.shape[1] < last:
        raise InputError(f"The precomputed model needs kernel values up to index {last - 1} in each row.")
    if rows.shape[1] <= last and rows.indices.min(initial=first) >= first:
        return svm.machine, sparse.csr_matrix(
            (rows.data, rows.indices - first, rows.indptr), (count, svm.width)
        )
    rows = sparse.csr_matrix((rows.data, rows.indices, rows.indptr), (count, max(rows.shape[1], last + 1)))
    others = sparse.hstack([rows[:, :first], rows[:, last:]], "csr")
    return svm.origin.widened(svm.machine, rows[:, first:last], others)
