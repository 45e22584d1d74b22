"""What OpenCV's models have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import numpy as np

from margrave.cv2ml.constants import ROW_SAMPLE
from margrave.cv2ml.errors import (
    ASSERTION,
    BAD_ARGUMENT,
    PARSE_ERROR,
    error,
    estimating,
    failing_with,
    whole_number,
)
from margrave.cv2ml.train_data import TrainData, as_train_data, is_umat, read_samples
from margrave.cv2ml.wording import in_opencvs_terms
from margrave.formats.fields import FieldMap, Tree
from margrave.formats.opencv.reading import from_node, read_file
from margrave.formats.opencv.writing import write_to_storage, write_tree
from margrave.formats.sources import blaming
from margrave.inputs.estimator import Estimator
from margrave.runtime.aliases import ArrayLike, FilePath

if TYPE_CHECKING:
    import cv2

Model = TypeVar("Model", bound=Estimator)


class StatModel(Generic[Model]):
    """What `SVM` and `NormalBayesClassifier` have in common. Create one of those.

    Attributes
    ----------
    estimator : estimator or None
        The fitted Margrave estimator behind the model, or None before training.

    Examples
    --------
    >>> import numpy as np
    >>> import margrave.cv2ml as ml
    >>> samples, labels = np.float32([[0], [1], [2], [7], [8], [9]]), np.int32([3, 3, 3, 5, 5, 5])
    >>> model = ml.NormalBayesClassifier_create()
    >>> model.train(samples, ml.ROW_SAMPLE, labels)
    True
    >>> model.save("model.xml")
    >>> model.load("model.xml").predict(np.float32([[7.5]]))[1].tolist()
    [[5]]
    """

    _NAME: str

    def __init__(self) -> None:
        self.estimator: Model | None = None

    @classmethod
    def create(cls) -> Self:
        """Return a new, untrained model with OpenCV's default parameters."""
        return cls()

    def train(
        self,
        samples: ArrayLike = None,
        layout: int = ROW_SAMPLE,
        responses: ArrayLike = None,
        *,
        trainData: TrainData | None = None,
        flags: int = 0,
    ) -> bool:
        """Train the model, by `train(samples, layout, responses)` or `train(trainData, flags)`.

        A failure leaves the model as it was.

        Parameters
        ----------
        samples : float32 ndarray or TrainData
            The training samples.
        layout : {ROW_SAMPLE, COL_SAMPLE}, default=ROW_SAMPLE
            Whether a sample is a row or a column.
        responses : ndarray, optional
            An integer label, or for regression a number, for each sample. A one-class SVM needs none.
        trainData : TrainData, optional
            Samples and responses together, in place of the first three arguments.
        flags : int, default=0
            With `STAT_MODEL_UPDATE_MODEL`, a `NormalBayesClassifier` adds these samples to what it knows.

        Returns
        -------
        bool
            True, unless an SVM's `nu` does not suit the classes. A warning then gives the reason.
        """
        if hasattr(samples, "getTrainSamples"):
            trainData, flags = samples, flags or layout
        with estimating():
            data = TrainData(samples, layout, responses) if trainData is None else as_train_data(trainData)
            return self._train(data, whole_number(flags, "flags"))

    def predict(
        self, samples: ArrayLike, results: ArrayLike = None, flags: int = 0
    ) -> tuple[float, ArrayLike]:
        """Predict a label or a value for each row.

        Parameters
        ----------
        samples : float32 ndarray or cv2.UMat
            One sample to a row. A 1-D array is one sample.
        results : ndarray, optional
            An array to fill. It is used only if it has the predictions' shape and type.
        flags : int, default=0
            With `STAT_MODEL_RAW_OUTPUT`, an SVM of one or two classes gives its decision value. With two,
            that is positive for the smaller label. A `NormalBayesClassifier` gives the label's position.

        Returns
        -------
        retval : float
            Always 0.0, as in OpenCV.
        results : ndarray of shape (rows, 1)
            The predictions: float32 from an SVM, and int32 from a `NormalBayesClassifier`. None for no rows.
        """
        rows, flags = self._read(samples), whole_number(flags, "flags")
        if not len(rows):
            return 0.0, None
        try:  # `estimating` would be a noticeable part of the time that one row takes.
            column = self._predict(rows, flags)[:, None]
        except ValueError as cause:
            raise error(in_opencvs_terms(str(cause))) from cause
        return 0.0, type(samples)(column) if is_umat(samples) else filled(results, column)

    def calcError(self, data: TrainData, test: bool, resp: ArrayLike = None) -> tuple[float, np.ndarray]:
        """Measure the model's error on the training or the test rows of some data.

        Parameters
        ----------
        data : TrainData
            The samples and their responses. If it has no split, all its rows are used.
        test : bool
            Whether to use the test rows in place of the training rows.
        resp : ndarray, optional
            An array to fill with the predictions, if it has their shape and type.

        Returns
        -------
        error : float
            The percentage of wrong labels, or for regression the mean squared error.
        resp : float32 ndarray of shape (rows, 1)
            The predictions.
        """
        data = as_train_data(data)
        rows = data.getTestSampleIdx() if test else data.getTrainSampleIdx()
        chosen = slice(None) if rows is None else rows.ravel()
        samples = data.getTrainSamples(
            compressSamples=False, compressVars=data.getNVars() == self.getVarCount()
        )
        if (responses := data.getResponses()) is None or not len(samples[chosen]):
            raise error("calcError needs TrainData that has rows and responses.", ASSERTION)
        predictions = self.predict(samples[chosen])[1]
        misses = predictions.ravel().astype(np.float64) - responses.ravel()[chosen]
        costs = 100.0 * (misses != 0) if self.isClassifier() else np.square(misses)
        if not (weights := data.getSampleWeights().ravel()[chosen]).sum() > 0:
            raise error("The sampleWeights of these rows must add up to more than 0.")
        loss = np.average(costs, weights=weights)
        return float(np.float32(loss)), filled(resp, as_float(predictions))

    def isTrained(self) -> bool:
        """Return whether the model has been trained or loaded."""
        return self.estimator is not None

    def empty(self) -> bool:
        """Return whether the model is still untrained."""
        return self.estimator is None

    def clear(self) -> None:
        """Forget the training, and keep the parameters."""
        self.estimator = None

    def isClassifier(self) -> bool:
        """Return whether the model predicts labels, and not quantities."""
        return True

    def getVarCount(self) -> int:
        """Return the number of columns that the model takes, or 0 before training."""
        return 0 if self.estimator is None else self.estimator.n_features_in_

    def getDefaultName(self) -> str:
        """Return the name of the model's node in a saved file."""
        return self._NAME

    # Files

    def save(self, filename: FilePath) -> None:
        """Write the model as a file that OpenCV can load.

        Parameters
        ----------
        filename : str or path-like
            The extension .xml or .json gives that syntax, and any other gives YAML. A final .gz zips it.
        """
        suffix = Path(Path(filename).name.lower().removesuffix(".gz")).suffix
        with failing_with(BAD_ARGUMENT):
            write_tree(
                self._NAME, self._tree(), filename, suffix[1:] if suffix in (".xml", ".json") else "yaml"
            )

    @classmethod
    def load(cls, filepath: FilePath, nodeName: str = "") -> Self:
        """Read a model from a file that OpenCV 2.4 to 5, or Margrave, wrote.

        Parameters
        ----------
        filepath : str or path-like
            The file, in XML, YAML or JSON, gzipped or not.
        nodeName : str, optional
            The top-level node that holds the model. The default is the first.

        Returns
        -------
        model
            A new model. As in OpenCV, calling `load` on a model leaves that one as it is.
        """
        model = cls()
        with failing_with(PARSE_ERROR), blaming(filepath, f"OpenCV {cls.__name__}"):
            model._adopt(*read_file(filepath, nodeName), filepath)
        return model

    def write(self, fs: "cv2.FileStorage", name: str = "") -> None:
        """Write the model into an open file, beside other nodes.

        Parameters
        ----------
        fs : cv2.FileStorage
            A storage that is open for writing.
        name : str, optional
            The name of a new node. Without it, the fields go into the map that is open.
        """
        with failing_with(BAD_ARGUMENT):
            tree = self._tree()
        for key, value in ({name: tree} if name else tree).items():
            write_to_storage(fs, key, value)

    def read(self, fn: "cv2.FileNode") -> None:
        """Replace this model by the one in a node of an open file. `load` is many times quicker.

        Parameters
        ----------
        fn : cv2.FileNode
            The map that holds the model's fields.
        """
        with failing_with(PARSE_ERROR), blaming("The node", f"OpenCV {type(self).__name__}"):
            self._adopt(FieldMap(from_node(fn)), b"", "MODEL")

    def _trained(self) -> Model:
        if self.estimator is None:
            raise error(
                f"This {type(self).__name__} is not trained. Call train, or keep what load returns.",
                ASSERTION,
            )
        return self.estimator

    def _read(self, samples: ArrayLike) -> np.ndarray:
        rows = read_samples(samples)
        if rows.shape[1] != self.getVarCount() or self.estimator is None:
            self._trained()
            raise error(
                f"The samples have {rows.shape[1]} columns, and the model takes {self.getVarCount()}.",
                ASSERTION,
            )
        return rows

    # What a subclass fills in

    def _train(self, data: TrainData, flags: int) -> bool:
        raise NotImplementedError

    def _predict(self, rows: np.ndarray, flags: int) -> np.ndarray:
        raise NotImplementedError

    def _tree(self) -> Tree:
        raise NotImplementedError

    def _adopt(self, fields: FieldMap, text: bytes, path: FilePath) -> None:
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


def filled(given: ArrayLike, values: np.ndarray) -> np.ndarray:
    """The caller's array with the values in it, if it fits them, and otherwise the values."""
    if isinstance(given, np.ndarray) and (given.shape, given.dtype) == (values.shape, values.dtype):
        if not given.flags.writeable:
            raise error("The array for the results is read-only. Give another, or None.")
        given[...] = values
        return given
    return values
