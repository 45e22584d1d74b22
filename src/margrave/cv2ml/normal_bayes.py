"""`cv2.ml.NormalBayesClassifier` on `NormalBayes` with equal priors."""

import math
from typing import Any

import numpy as np

from margrave.bayes import NormalBayes
from margrave.cv2ml.constants import STAT_MODEL_RAW_OUTPUT, STAT_MODEL_UPDATE_MODEL
from margrave.cv2ml.errors import BAD_ARGUMENT, error, failing_with
from margrave.cv2ml.stat_model import StatModel, class_labels, filled
from margrave.cv2ml.train_data import TrainData
from margrave.formats.opencv import bayes as opencv_bayes
from margrave.formats.opencv.fields import Fields


class NormalBayesClassifier(StatModel):
    """It takes rows with all columns, and `estimator` those that `varIdx` chose."""

    _NAME = opencv_bayes.NAME
    _is_used: np.ndarray

    def getVarCount(self) -> int:
        return 0 if self.estimator is None else len(self._is_used)

    def predictProb(
        self, inputs: Any, outputs: Any = None, outputProbs: Any = None, flags: int = 0
    ) -> tuple[float, Any, Any]:
        """Return 0.0, the labels and exp(-score / 2) for each class, not normalised, as in OpenCV."""
        rows = self._read(inputs)
        if not len(rows):
            return 0.0, None, None
        model = self.estimator
        with failing_with(BAD_ARGUMENT):
            joint = model.predict_joint_log_proba(rows)
        winners = joint.argmax(axis=1)
        labels = winners if flags & STAT_MODEL_RAW_OUTPUT else model.classes_[winners]
        joint += math.log(len(model.classes_)) + len(model.gaussians_.columns) * math.log(2 * math.pi) / 2
        with np.errstate(over="ignore"):
            densities = np.exp(joint, out=joint).astype(np.float32)
        return 0.0, filled(outputs, labels.astype(np.int32)[:, None]), filled(outputProbs, densities)

    def _read(self, samples: Any) -> np.ndarray:
        rows = super()._read(samples)
        return (
            rows if rows.shape[1] == self.estimator.n_features_in_ else rows.compress(self._is_used, axis=1)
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
        labels = self.estimator.predict(rows)
        if flags & STAT_MODEL_RAW_OUTPUT:
            labels = self.estimator.classes_.searchsorted(labels)
        return labels.astype(np.int32, copy=False)

    def _fields(self) -> dict[str, Any]:
        return opencv_bayes.bayes_fields(self.estimator, self._is_used, strict=False)

    def _adopt(self, fields: Fields, text: bytes) -> None:
        self.estimator, self._is_used = opencv_bayes.read_bayes(fields)
