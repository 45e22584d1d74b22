"""`cv2.ml.NormalBayesClassifier` on `NormalBayes` with equal priors."""

import math

import numpy as np

from margrave.bayes import NormalBayes
from margrave.cv2ml.constants import STAT_MODEL_RAW_OUTPUT, STAT_MODEL_UPDATE_MODEL
from margrave.cv2ml.errors import error, estimating, whole_number
from margrave.cv2ml.stat_model import StatModel, class_labels, filled
from margrave.cv2ml.train_data import TrainData
from margrave.formats.fields import FieldMap, Tree
from margrave.formats.opencv import bayes as opencv_bayes
from margrave.inputs.estimator import exported_by
from margrave.runtime.aliases import ArrayLike, FilePath


@exported_by("margrave.cv2ml")
class NormalBayesClassifier(StatModel[NormalBayes]):
    """A classifier with one full Gaussian for each class, and equal priors. It has no parameters.

    Attributes
    ----------
    estimator : margrave.NormalBayes or None
        The fitted estimator. It takes only the columns that `varIdx` chose, where this model takes them all.

    Examples
    --------
    >>> import numpy as np
    >>> import margrave.cv2ml as ml
    >>> samples, labels = np.float32([[0], [1], [2], [7], [8], [9]]), np.int32([3, 3, 3, 5, 5, 5])
    >>> model = ml.NormalBayesClassifier_create()
    >>> model.train(samples, ml.ROW_SAMPLE, labels)
    True
    >>> _, predicted, densities = model.predictProb(np.float32([[1], [8]]))
    >>> predicted.tolist(), densities.shape
    ([[3], [5]], (2, 2))
    """

    _NAME = opencv_bayes.NAME
    _is_used: np.ndarray  # A mask of the input's columns that `estimator` takes.

    def getVarCount(self) -> int:
        """Return the number of columns that the model takes, used or not, or 0 before training."""
        return 0 if self.estimator is None else len(self._is_used)

    def predictProb(
        self, inputs: ArrayLike, outputs: ArrayLike = None, outputProbs: ArrayLike = None, flags: int = 0
    ) -> tuple[float, np.ndarray | None, np.ndarray | None]:
        """Predict each row's label, with its density under each class.

        Parameters
        ----------
        inputs : float32 ndarray
            One sample to a row.
        outputs, outputProbs : ndarray, optional
            Arrays to fill. Each is used only if it has its result's shape and type.
        flags : int, default=0
            With `STAT_MODEL_RAW_OUTPUT`, a label's position among the classes takes its place.

        Returns
        -------
        retval : float
            Always 0.0, as in OpenCV.
        outputs : int32 ndarray of shape (rows, 1)
            The labels.
        outputProbs : float32 ndarray of shape (rows, classes)
            exp(-score / 2) for each class. As in OpenCV, these are not normalised, and can exceed 1.
        """
        rows, flags = self._read(inputs), whole_number(flags, "flags")
        if not len(rows):
            return 0.0, None, None
        model = self._trained()
        with estimating():
            joint = model.predict_joint_log_proba(rows)
        winners = joint.argmax(axis=1)
        labels = winners if flags & STAT_MODEL_RAW_OUTPUT else model.classes_[winners]
        # OpenCV's score has neither the prior nor the Gaussian's constant factor, so take both back out.
        joint += math.log(len(model.classes_)) + len(model.gaussians_.columns) * math.log(2 * math.pi) / 2
        with np.errstate(over="ignore"):
            densities = np.exp(joint, out=joint).astype(np.float32)
        return 0.0, filled(outputs, labels.astype(np.int32)[:, None]), filled(outputProbs, densities)

    def _read(self, samples: ArrayLike) -> np.ndarray:
        rows = super()._read(samples)
        return (
            rows if rows.shape[1] == self._trained().n_features_in_ else rows.compress(self._is_used, axis=1)
        )

    def _train(self, data: TrainData, flags: int) -> bool:
        is_used, columns = np.zeros(data.getNAllVars(), bool), data.getVarIdx()
        is_used[slice(None) if columns is None else columns] = True
        X, y = data.getTrainSamples(), class_labels(data)
        if not flags & STAT_MODEL_UPDATE_MODEL or self.estimator is None:
            self.estimator, self._is_used = NormalBayes(priors="uniform").fit(X, y), is_used
        elif np.array_equal(is_used, self._is_used):
            self.estimator.partial_fit(X, y)
        else:
            raise error(
                "The new rows must have the columns, and the varIdx, that the model was trained with."
            )
        return True

    def _predict(self, rows: np.ndarray, flags: int) -> np.ndarray:
        labels = self._trained().predict(rows)
        if flags & STAT_MODEL_RAW_OUTPUT:
            labels = self._trained().classes_.searchsorted(labels)
        return labels.astype(np.int32, copy=False)

    def _tree(self) -> Tree:
        return opencv_bayes.bayes_tree(self._trained(), self._is_used, strict=False)

    def _adopt(self, fields: FieldMap, text: bytes, path: FilePath) -> None:
        self.estimator, self._is_used = opencv_bayes.read_bayes(fields)
