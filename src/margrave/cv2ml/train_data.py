"""Samples and responses, with a choice of rows and columns and a split into training and test rows."""

import sys
from copy import copy
from functools import cached_property

import numpy as np

from margrave.cv2ml.constants import COL_SAMPLE, ROW_SAMPLE, VAR_CATEGORICAL
from margrave.cv2ml.errors import ASSERTION, error, failing_with, whole_number
from margrave.inputs.estimator import exported_by
from margrave.runtime.aliases import ArrayLike

_SEED = 0  # As in OpenCV, a program shuffles the same way on every run.


def is_umat(values: object) -> bool:
    cv2 = sys.modules.get("cv2")  # Nobody can hold a UMat without having imported OpenCV.
    return cv2 is not None and isinstance(values, cv2.UMat)


def read_samples(samples: ArrayLike) -> np.ndarray:
    """A float32 matrix. A 1-D array is one row, as in OpenCV 5."""
    samples = samples.get() if is_umat(samples) else samples
    if not isinstance(samples, np.ndarray) or samples.dtype != np.float32:
        found = getattr(samples, "dtype", type(samples).__name__)
        raise error(f"The samples must be a float32 array, not {found}. Use np.float32(samples).", ASSERTION)
    if samples.ndim == 2:
        return np.asarray(samples)
    if samples.ndim == 1 or samples.shape[2:] == (1,):
        return samples[None] if samples.ndim == 1 else samples[:, :, 0]
    raise error(f"The samples have shape {samples.shape}. Flatten each into one row.", ASSERTION)


def _vector(values: ArrayLike, name: str, size: int) -> np.ndarray:
    """A copy of one number for each of `size` things, in the shape given."""
    with failing_with(ASSERTION):
        values = np.array(values.get() if is_umat(values) else values)
    if values.dtype.kind not in "biuf" or values.size != size or max(values.shape, default=1) != size:
        raise error(f"{name} must be {size} numbers, not {values.dtype} of shape {values.shape}.", ASSERTION)
    return values


def _indices(chosen: ArrayLike, name: str, size: int) -> np.ndarray | None:
    """Positions, from a list of them or from an 8-bit mask. Empty means all."""
    with failing_with(ASSERTION):
        chosen = np.asarray(() if chosen is None else chosen)
    if not chosen.size:
        return None
    if chosen.dtype.itemsize == 1:
        return np.flatnonzero(_vector(chosen, f"As a mask, {name}", size)).astype(np.int32)[None]
    if chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= size:
        raise error(f"{name} must be a uint8 mask, or int32 positions from 0 to {size - 1}.", ASSERTION)
    return chosen.astype(np.int32)


def _layout(layout: int) -> int:
    if whole_number(layout, "The layout") not in (ROW_SAMPLE, COL_SAMPLE):
        raise error(f"The layout must be ROW_SAMPLE or COL_SAMPLE, not {layout!r}.", ASSERTION)
    return int(layout)


def _picked(values: np.ndarray | None, rows: np.ndarray | None) -> np.ndarray | None:
    """A copy of the values, or of those in `rows`."""
    return copy(values) if values is None or rows is None else values.take(rows.reshape(-1, 1))


@exported_by("margrave.cv2ml")
class TrainData:
    """Samples and responses, with a choice of rows and columns and a split into training and test rows.

    As in OpenCV, the samples are shared with the caller and not copied. Everything else is copied on the
    way in and on the way out. A trained model shares nothing with its data.

    Parameters
    ----------
    samples : float32 ndarray
        The samples.
    layout : {ROW_SAMPLE, COL_SAMPLE}
        Whether a sample is a row or a column.
    responses : ndarray or None
        One for each sample. Integers are class labels, and floats are quantities.
    varIdx, sampleIdx : ndarray, optional
        The variables and the samples to use, as int32 positions or as a uint8 mask. The default is all.
    sampleWeights : ndarray, optional
        A weight for each sample. As in OpenCV, only `calcError` uses them.
    varType : uint8 ndarray, optional
        `VAR_ORDERED` or `VAR_CATEGORICAL` for each variable, and last for the response.

    Examples
    --------
    >>> import numpy as np
    >>> import margrave.cv2ml as ml
    >>> samples, labels = np.float32([[0], [1], [2], [7], [8], [9]]), np.int32([3, 3, 3, 5, 5, 5])
    >>> data = ml.TrainData_create(samples, ml.ROW_SAMPLE, labels)
    >>> data.setTrainTestSplit(5, shuffle=False)
    >>> data.getTestSamples().tolist(), data.getTestResponses().tolist()
    ([[9.0]], [[5]])
    """

    def __init__(
        self,
        samples: ArrayLike,
        layout: int,
        responses: ArrayLike,
        varIdx: ArrayLike = None,
        sampleIdx: ArrayLike = None,
        sampleWeights: ArrayLike = None,
        varType: ArrayLike = None,
    ) -> None:
        self._samples, self._layout = read_samples(samples).view(), _layout(layout)
        self._rows = self._samples if layout == ROW_SAMPLE else self._samples.T
        count, width = self._rows.shape
        self._responses = None if responses is None else _vector(responses, "The responses", count)
        self._types = np.zeros((1, width + (responses is not None)), np.uint8)
        if varType is not None and np.size(varType):
            if not np.isin(types := _vector(varType, "varType", self._types.size), (0, 1)).all():
                raise error("Each entry of varType must be VAR_ORDERED or VAR_CATEGORICAL.")
            self._types[0] = types.ravel()
        elif self._responses is not None:
            self._types[0, -1] = self._responses.dtype.kind != "f"
        if self._responses is not None and (self.getResponseType() or self._responses.dtype.kind != "f"):
            with np.errstate(invalid="ignore"):
                whole = self._responses.astype(np.int32)
            if (whole != self._responses).any():
                raise error("Class labels must be whole numbers that fit in int32. Number the classes.")
            self._responses = self._responses if self._responses.dtype.kind == "f" else whole
        self._weights = None if sampleWeights is None else _vector(sampleWeights, "sampleWeights", count)
        self._columns = _indices(varIdx, "varIdx", width)
        if self._columns is not None:
            self._columns = np.unique(self._columns).reshape(
                (1, -1) if self._columns.shape[:-1] == (1,) else (-1, 1)
            )
        self._chosen = _indices(sampleIdx, "sampleIdx", count)
        self._train: np.ndarray | None = self._chosen
        self._test: np.ndarray | None = None
        self._generator: np.random.Generator | None = None

    @classmethod
    def create(cls, *arguments: ArrayLike, **keywords: ArrayLike) -> "TrainData":
        """Return a new `TrainData`.

        Parameters
        ----------
        *arguments, **keywords
            The constructor's: samples, layout, responses, varIdx, sampleIdx, sampleWeights and varType.
        """
        return cls(*arguments, **keywords)

    @staticmethod
    def getSubMatrix(matrix: np.ndarray, idx: ArrayLike, layout: int) -> np.ndarray:
        """Pick samples from any matrix.

        Parameters
        ----------
        matrix : ndarray
            The samples.
        idx : ndarray or None
            The positions to pick. None picks all.
        layout : {ROW_SAMPLE, COL_SAMPLE}
            Whether to pick rows or columns.

        Returns
        -------
        ndarray
            The chosen rows or columns.
        """
        chosen = _indices(idx, "idx", matrix.shape[_layout(layout)])
        return matrix if chosen is None else matrix.take(chosen.ravel(), axis=layout)

    @staticmethod
    def getSubVector(vec: np.ndarray, idx: ArrayLike) -> np.ndarray:
        """Pick entries from any vector.

        Parameters
        ----------
        vec : ndarray
            A row or a column.
        idx : ndarray or None
            The positions to pick. None picks all.
        """
        matrix = vec.reshape(len(vec), -1)
        return TrainData.getSubMatrix(matrix, idx, COL_SAMPLE if len(matrix) == 1 else ROW_SAMPLE)

    # The split

    def setTrainTestSplit(self, count: int, shuffle: bool = True) -> None:
        """Split the samples into a training and a test part.

        Parameters
        ----------
        count : int
            The number of training samples. 0 undoes the split.
        shuffle : bool, default=True
            Whether to choose them at random, in the same way on every run, or to take the first.
        """
        if not 0 <= whole_number(count, "count") < self.getNSamples():
            raise error(
                f"The training rows must number from 0 to {self.getNSamples() - 1}, not {count}.", ASSERTION
            )
        self._train, self._test = self._chosen, None
        if count:
            rows = (
                np.arange(len(self._rows), dtype=np.int32) if self._chosen is None else self._chosen.ravel()
            )
            self._train, self._test = rows[None, :count], rows[None, count:]
            if shuffle:
                self.shuffleTrainTest()

    def setTrainTestSplitRatio(self, ratio: float, shuffle: bool = True) -> None:
        """Split the samples into a training and a test part, by proportion.

        Parameters
        ----------
        ratio : float
            The share of the samples to train on, from 0 to below 1.
        shuffle : bool, default=True
            Whether to choose them at random, in the same way on every run, or to take the first.
        """
        if not 0 <= ratio <= 1:
            raise error(f"The ratio must be from 0 to 1, not {ratio}.", ASSERTION)
        self.setTrainTestSplit(round(self.getNSamples() * ratio), shuffle)

    def shuffleTrainTest(self) -> None:
        """Deal the samples out again between the two parts of a split, keeping their sizes."""
        if self._train is not None and self._test is not None:
            self._generator = self._generator or np.random.default_rng(_SEED)
            rows = np.hstack([self._train, self._test])
            self._generator.shuffle(rows[0])
            self._train, self._test = rows[:, : self._train.size], rows[:, self._train.size :]

    def getTrainSampleIdx(self) -> np.ndarray | None:
        """Return the training samples' positions, or None if all samples are for training."""
        return copy(self._train)

    def getTestSampleIdx(self) -> np.ndarray | None:
        """Return the test samples' positions, or None without a split."""
        return copy(self._test)

    def getNSamples(self) -> int:
        """Return the number of samples that `sampleIdx` chose."""
        return len(self._rows) if self._chosen is None else self._chosen.size

    def getNTrainSamples(self) -> int:
        """Return the number of training samples."""
        return len(self._rows) if self._train is None else self._train.size

    def getNTestSamples(self) -> int:
        """Return the number of test samples."""
        return 0 if self._test is None else self._test.size

    # Samples

    def getLayout(self) -> int:
        """Return `ROW_SAMPLE` or `COL_SAMPLE`, as given."""
        return self._layout

    def getNAllVars(self) -> int:
        """Return the number of variables, chosen or not."""
        return self._rows.shape[1]

    def getNVars(self) -> int:
        """Return the number of variables that `varIdx` chose."""
        return self.getNAllVars() if self._columns is None else self._columns.size

    def getVarIdx(self) -> np.ndarray | None:
        """Return the chosen variables' positions in ascending order, or None for all."""
        return copy(self._columns)

    def getVarType(self) -> np.ndarray:
        """Return each variable's type, and last the response's."""
        return self._types.copy()

    def getMissing(self) -> None:
        """Return None, since no sample has a missing value."""
        return None

    def getSamples(self) -> np.ndarray:
        """Return all the samples, in the layout given."""
        return self._samples.view()

    def getTrainSamples(
        self, layout: int = ROW_SAMPLE, compressSamples: bool = True, compressVars: bool = True
    ) -> np.ndarray:
        """Return the training samples.

        Parameters
        ----------
        layout : {ROW_SAMPLE, COL_SAMPLE}, default=ROW_SAMPLE
            The layout of the result.
        compressSamples, compressVars : bool, default=True
            Whether to keep only the training samples, and only the variables in `varIdx`.

        Returns
        -------
        float32 ndarray
            The samples. Where nothing is left out or transposed, they are shared and not copied.
        """
        rows = self._rows.view()
        if compressSamples and self._train is not None:
            rows = self._samples.take(self._train.ravel(), axis=self._layout)
            rows = rows if self._layout == ROW_SAMPLE else rows.T
        if compressVars and self._columns is not None:
            rows = rows.take(self._columns.ravel(), axis=1)
        return np.ascontiguousarray(rows if _layout(layout) == ROW_SAMPLE else rows.T)

    def getTestSamples(self) -> np.ndarray | None:
        """Return the test samples with all their variables, in the layout given, or None without a split."""
        return None if self._test is None else self._samples.take(self._test.ravel(), axis=self._layout)

    # Categorical columns. As in OpenCV, both models take them for numbers.

    def _categories(self) -> list[np.ndarray]:
        """Each column's distinct values, and none for an ordered one."""
        return [
            np.unique(column if kind == VAR_CATEGORICAL else column[:0]).astype(np.int32)
            for column, kind in zip(self._rows.T, self._types[0], strict=False)
        ]

    def getCatCount(self, vi: int) -> int:
        """Return the number of a variable's distinct values, or 0 if it is not categorical.

        Parameters
        ----------
        vi : int
            The variable's position.
        """
        if not 0 <= whole_number(vi, "vi") < self.getNAllVars():
            raise error(f"The columns are 0 to {self.getNAllVars() - 1}, not {vi}.", ASSERTION)
        return len(np.unique(self._rows[:, vi])) if self._types[0, vi] == VAR_CATEGORICAL else 0

    def getCatMap(self) -> np.ndarray | None:
        """Return the categorical variables' distinct values end to end, or None if there are none."""
        values = np.concatenate(self._categories())
        return values[:, None] if len(values) else None

    def getCatOfs(self) -> np.ndarray:
        """Return where each variable's values start and end in `getCatMap`."""
        counts = np.array([len(values) for values in self._categories()])
        spans = np.column_stack([counts.cumsum() - counts, counts.cumsum()]) * (counts > 0)[:, None]
        return spans.astype(np.int32)[:, None]

    def getDefaultSubstValues(self) -> np.ndarray:
        """Return OpenCV's stand-in for a missing value of each variable: -1 if it is categorical, else 0."""
        values = np.where(self._types == VAR_CATEGORICAL, -1, 0).astype(np.float32)
        values[:, self.getNAllVars() :] = 0
        return values

    def getVarSymbolFlags(self) -> None:
        """Return None. OpenCV has these flags only for data that it read from CSV."""
        return None

    # Responses

    def getResponseType(self) -> int:
        """Return `VAR_CATEGORICAL` for class labels, and otherwise `VAR_ORDERED`."""
        return 0 if self._responses is None else int(self._types[0, -1] == VAR_CATEGORICAL)

    def getResponses(self) -> np.ndarray | None:
        """Return all the responses, in the shape given."""
        return copy(self._responses)

    def getTrainResponses(self) -> np.ndarray | None:
        """Return the training samples' responses."""
        return _picked(self._responses, self._train)

    def getTestResponses(self) -> np.ndarray | None:
        """Return the test samples' responses, or None without a split."""
        return None if self._test is None else _picked(self._responses, self._test)

    @cached_property
    def _classes(self) -> list[np.ndarray | None]:
        """The labels and each row's position among them, as columns."""
        if self._responses is None or not self.getResponseType():
            return [None, None]
        return [
            part.astype(np.int32).reshape(-1, 1) for part in np.unique(self._responses, return_inverse=True)
        ]

    def getClassLabels(self) -> np.ndarray | None:
        """Return the distinct labels as an ascending column, or None for quantities."""
        return copy(self._classes[0])

    def getNormCatResponses(self) -> np.ndarray | None:
        """Return each sample's label as its position in `getClassLabels`."""
        return copy(self._classes[1])

    def getTrainNormCatResponses(self) -> np.ndarray | None:
        """Return `getNormCatResponses` for the training samples."""
        return _picked(self.getNormCatResponses(), self._train)

    def getTestNormCatResponses(self) -> np.ndarray | None:
        """Return `getNormCatResponses` for the test samples, or None without a split."""
        return None if self._test is None else _picked(self.getNormCatResponses(), self._test)

    # Weights

    def getSampleWeights(self) -> np.ndarray:
        """Return every sample's weight, which is 1 by default."""
        return np.ones((len(self._rows), 1), np.float32) if self._weights is None else self._weights.copy()

    def getTrainSampleWeights(self) -> np.ndarray | None:
        """Return the training samples' weights."""
        return _picked(self.getSampleWeights(), self._train)

    def getTestSampleWeights(self) -> np.ndarray | None:
        """Return the test samples' weights, or None without a split."""
        return None if self._test is None else _picked(self.getSampleWeights(), self._test)


def as_train_data(data: ArrayLike) -> TrainData:
    """Take our `TrainData`, or OpenCV's own with its choice of columns and its split."""
    if isinstance(data, TrainData):
        return data
    if not hasattr(data, "getTrainSamples"):
        raise error(f"The data must come from TrainData_create, and not be a {type(data)}.")
    ours = TrainData(
        data.getSamples(),
        data.getLayout(),
        data.getResponses(),
        data.getVarIdx(),
        data.getTrainSampleIdx(),
        data.getSampleWeights(),
        data.getVarType(),
    )
    ours._test = _indices(data.getTestSampleIdx(), "The test rows", len(ours._rows))
    return ours
