"""What `svm-predict` answers for rows of a data file, whose column j is index j."""

import numpy as np
from scipy import sparse

from margrave.formats.libsvm_digits import regress
from margrave.formats.pairwise import PairwiseSVM


class Predictor:
    def __init__(self, svm: PairwiseSVM) -> None:
        self._svm, self._model = svm, svm.estimator()

    def __call__(self, rows: sparse.csr_matrix) -> np.ndarray:
        if self._svm.kind.endswith("svr") and self._svm.kernel is not None:
            return regress(self._svm, rows)
        return self._model.predict(self._aligned(rows))

    def with_probabilities(self, rows: sparse.csr_matrix) -> np.ndarray:
        """Each row's label (for a classifier, the likeliest), then its probabilities in the file's order."""
        X, labels = self._aligned(rows), self._svm.labels
        if labels is None:
            return np.column_stack([self._model.predict(X), self._model.predict_proba(X)[:, ::-1]])
        if len(labels) == 1:
            return np.tile([labels[0], 1.0], (rows.shape[0], 1))
        probabilities = self._model.predict_proba(X)[:, self._model.classes_.searchsorted(labels)]
        return np.column_stack([labels[probabilities.argmax(axis=1)], probabilities])

    def _aligned(self, rows: sparse.csr_matrix) -> sparse.csr_matrix:
        """Start the columns at the model's first index. An index 0 that it lacks goes after all the rest."""
        first = self._svm.origin["first_index"]
        columns, width = rows.indices - first, max(rows.shape[1] - first, 1)
        if self._svm.kernel is not None:
            width = max(width, self._model.n_features_in_)
        if (is_early := columns < 0).any():
            columns[is_early], width = width, width + 1
        return sparse.csr_matrix((rows.data.copy(), columns, rows.indptr), (rows.shape[0], width))
