"""What `svm-predict` answers for rows of a data file, whose column j is index j.

It uses no estimator, since importing scikit-learn would double the time of a small run.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from margrave.formats.pairwise import PairwiseSVM
from margrave.libsvm_tools.digits import regress
from margrave.svm.machine import Machine
from margrave.svm.origin import Origin


class Predictor:
    def __init__(self, svm: PairwiseSVM) -> None:
        self._svm, (machine, origin, self._calibration, self._width) = svm, svm.fitted()
        # Compiled loops trust a model, and restoring it checks it.
        self._machine = Machine.restore(machine.export(), self._width)
        self._origin = Origin.restore(origin.export(), self._machine, self._width)

    def __call__(self, rows: sparse.csr_matrix) -> np.ndarray:
        if (labels := self._svm.labels) is not None:
            machine, X = self._aligned(rows)
            return np.sort(labels)[machine.predictor.classify(X, self._origin.winners, None)]
        if self._svm.kind == "one_class":
            return np.where(self._evaluate(rows) > 0, 1, -1)
        return self._evaluate(rows) if self._svm.kernel is None else regress(self._svm, rows)

    def with_probabilities(self, rows: sparse.csr_matrix) -> np.ndarray:
        """Each row's label (for a classifier, the likeliest), then its probabilities in the file's order."""
        if (labels := self._svm.labels) is None:
            inside = self._origin.normal_probability(values := self._evaluate(rows))
            return np.column_stack([np.where(values > 0, 1, -1), inside, 1 - inside])
        if self._calibration is None:  # It has one label.
            return np.tile([labels[0], 1.0], (rows.shape[0], 1))
        probabilities = self._evaluate(rows, partial(self._origin.probabilities, self._calibration))
        probabilities = probabilities[:, self._origin.order]
        return np.column_stack([labels[probabilities.argmax(axis=1)], probabilities])

    def _evaluate(self, rows: sparse.csr_matrix, finish: Callable[..., np.ndarray] = np.ravel) -> np.ndarray:
        machine, X = self._aligned(rows)
        return machine.predictor.evaluate(X, finish, None)

    def _aligned(self, rows: sparse.csr_matrix) -> tuple[Machine, sparse.csr_matrix]:
        """The rows in the model's columns, and a machine that counts the other columns in its distances."""
        first, count = self._svm.origin["first_index"], rows.shape[0]
        last = first + self._width
        if self._svm.kernel is None and rows.shape[1] < last:
            raise ValueError(f"The precomputed model needs kernel values up to index {last - 1} in each row.")
        if rows.shape[1] <= last and rows.indices.min(initial=first) >= first:
            parts = rows.data, rows.indices - first, rows.indptr
            return self._machine, sparse.csr_matrix(parts, (count, self._width))
        rows = sparse.csr_matrix(
            (rows.data, rows.indices, rows.indptr), (count, max(rows.shape[1], last + 1))
        )
        others = sparse.hstack([rows[:, :first], rows[:, last:]], "csr")
        return self._origin.widened(self._machine, rows[:, first:last], others)
