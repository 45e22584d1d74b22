"""What `svm-predict` answers for rows of a data file, whose column j is index j."""

import numpy as np
from scipy import sparse

from margrave.formats.pairwise import PairwiseSVM
from margrave.libsvm_tools.digits import regress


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
        """Put the model's columns first. The others follow, since they count in distances."""
        if self._svm.kernel is None:
            return rows[:, 1:]
        width = self._model.n_features_in_
        columns = rows.indices.astype(np.int64) - self._svm.origin["first_index"]
        is_other = (columns < 0) | (columns >= width)
        others, places = np.unique(rows.indices[is_other], return_inverse=True)
        columns[is_other] = width + places
        return sparse.csr_matrix(
            (rows.data.copy(), columns, rows.indptr), (rows.shape[0], width + len(others))
        )
