"""What OpenCV's models have in common."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from margrave.cv2ml.constants import ROW_SAMPLE
from margrave.cv2ml.errors import ASSERTION, BAD_ARGUMENT, PARSE_ERROR, error, failing_with
from margrave.cv2ml.train_data import TrainData, is_umat, read_samples
from margrave.formats.opencv.fields import Fields
from margrave.formats.opencv.writing import write_to_storage, write_tree
from margrave.formats.sources import blaming


class StatModel:
    """`estimator` is the Margrave model behind it, or None before training."""

    _NAME: str

    def __init__(self) -> None:
        self.estimator: Any = None

    @classmethod
    def create(cls) -> Self:
        return cls()

    def train(
        self,
        samples: Any = None,
        layout: int = ROW_SAMPLE,
        responses: Any = None,
        *,
        trainData: TrainData | None = None,
        flags: int = 0,
    ) -> bool:
        """train(samples, layout, responses) or train(trainData[, flags]). A failure keeps the old model."""
        if isinstance(samples, TrainData):
            trainData, flags = samples, flags or layout
        with failing_with(BAD_ARGUMENT):
            return self._train(trainData or TrainData(samples, layout, responses), flags)

    def predict(self, samples: Any, results: Any = None, flags: int = 0) -> tuple[float, Any]:
        """Return 0.0 and a column of predictions, in `results` if that fits."""
        rows = self._read(samples)
        if not len(rows):
            return 0.0, None
        try:
            column = self._predict(rows, flags)[:, None]
        except ValueError as cause:
            raise error(str(cause)) from cause
        if results is None and rows is samples:
            return 0.0, column
        return 0.0, type(samples)(column) if is_umat(samples) else filled(results, column)

    def calcError(self, data: TrainData, test: bool, resp: Any = None) -> tuple[float, np.ndarray]:
        """The percentage wrong, or the mean squared error, and the predictions. Without a split, of all."""
        rows = data.getTestSampleIdx() if test else data.getTrainSampleIdx()
        chosen = slice(None) if rows is None else rows.ravel()
        samples = data.getTrainSamples(
            compressSamples=False, compressVars=data.getNVars() == self.getVarCount()
        )
        if (responses := data.getResponses()) is None:
            raise error("calcError needs TrainData that has responses.", ASSERTION)
        predictions = self.predict(samples[chosen])[1]
        misses = predictions.ravel().astype(np.float64) - responses.ravel()[chosen]
        costs = 100.0 * (misses != 0) if self.isClassifier() else np.square(misses)
        loss = np.average(costs, weights=data.getSampleWeights().ravel()[chosen])
        return float(np.float32(loss)), filled(resp, as_float(predictions))

    def isTrained(self) -> bool:
        return self.estimator is not None

    def empty(self) -> bool:
        return self.estimator is None

    def clear(self) -> None:
        self.estimator = None

    def isClassifier(self) -> bool:
        return True

    def getVarCount(self) -> int:
        return 0 if self.estimator is None else self.estimator.n_features_in_

    def getDefaultName(self) -> str:
        return self._NAME

    # Files

    def save(self, filename: str | os.PathLike[str]) -> None:
        """Write XML or JSON if the extension says so, and otherwise YAML. A final .gz zips it."""
        self._require_trained()
        suffix = Path(Path(filename).name.lower().removesuffix(".gz")).suffix
        with failing_with(BAD_ARGUMENT):
            write_tree(
                self._NAME, self._fields(), filename, suffix[1:] if suffix in (".xml", ".json") else "yaml"
            )

    @classmethod
    def load(cls, filepath: str | os.PathLike[str], nodeName: str = "") -> Self:
        """Return a new model. As in OpenCV, calling this on a model leaves that one as it is."""
        from margrave.formats.opencv.models import read_file

        model = cls()
        with failing_with(PARSE_ERROR), blaming(filepath, f"OpenCV {cls.__name__}"):
            model._adopt(*read_file(filepath, nodeName))
        return model

    def write(self, fs: Any, name: str = "") -> None:
        """Write into a `cv2.FileStorage`: under `name`, or else into the map that is open."""
        self._require_trained()
        with failing_with(BAD_ARGUMENT):
            tree = self._fields()
        for key, value in ({name: tree} if name else tree).items():
            write_to_storage(fs, key, value)

    def read(self, fn: Any) -> None:
        """Read from a `cv2.FileNode`. `load` is many times quicker."""
        from margrave.formats.opencv.reading import from_node

        with failing_with(PARSE_ERROR), blaming("The node", f"OpenCV {type(self).__name__}"):
            self._adopt(Fields(from_node(fn)), b"")

    def _require_trained(self) -> None:
        if self.estimator is None:
            raise error(
                f"This {type(self).__name__} is not trained. Call train, or keep what load returns.",
                ASSERTION,
            )

    def _read(self, samples: Any) -> np.ndarray:
        rows = read_samples(samples)
        if rows.shape[1] != self.getVarCount() or self.estimator is None:
            self._require_trained()
            raise error(
                f"The samples have {rows.shape[1]} columns, and the model takes {self.getVarCount()}.",
                ASSERTION,
            )
        return rows

    # What a model fills in

    def _train(self, data: TrainData, flags: int) -> bool:
        raise NotImplementedError

    def _predict(self, rows: np.ndarray, flags: int) -> np.ndarray:
        raise NotImplementedError

    def _fields(self) -> dict[str, Any]:
        raise NotImplementedError

    def _adopt(self, fields: Fields, text: bytes) -> None:
        raise NotImplementedError


def class_labels(data: TrainData) -> np.ndarray:
    """The training rows' labels."""
    if (responses := data.getTrainResponses()) is None or not data.getResponseType():
        raise error(
            "A classifier's responses must be integers, or be marked VAR_CATEGORICAL. Use np.int32(labels)."
        )
    return responses.ravel().astype(np.int32, copy=False)


def as_float(values: np.ndarray) -> np.ndarray:
    """float32, as in OpenCV, unless that would change a label."""
    rounded = values.astype(np.float32, copy=False)
    return rounded if np.array_equal(rounded, values) else values.astype(np.float64)


def filled(given: Any, values: np.ndarray) -> np.ndarray:
    """The caller's array with the values in it, if it fits them, and otherwise the values."""
    if isinstance(given, np.ndarray) and (given.shape, given.dtype) == (values.shape, values.dtype):
        given[...] = values
        return given
    return values
