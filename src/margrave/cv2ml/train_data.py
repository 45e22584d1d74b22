"""Samples and responses, with a choice of rows and columns and a split into training and test rows."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from margrave.cv2ml.constants import COL_SAMPLE, ROW_SAMPLE, VAR_CATEGORICAL
from margrave.cv2ml.errors import ASSERTION, error

_FLOAT32 = np.dtype(np.float32)
_SEED = 0  # As in OpenCV, a program shuffles the same way on every run.


def is_umat(values: Any) -> bool:
    return type(values).__name__ == "UMat"  # By name, since OpenCV may be absent.


def read_samples(samples: Any) -> np.ndarray:
    """A float32 matrix. A 1-D array is one row, as in OpenCV 5."""
    if type(samples) is np.ndarray and samples.ndim == 2 and samples.dtype is _FLOAT32:
        return samples
    samples = samples.get() if is_umat(samples) else samples
    if not isinstance(samples, np.ndarray) or samples.dtype != _FLOAT32:
        found = getattr(samples, "dtype", type(samples).__name__)
        raise error(f"The samples must be a float32 array, not {found}. Use np.float32(samples).", ASSERTION)
    if samples.ndim == 2:
        return np.asarray(samples)
    if samples.ndim == 1 or samples.shape[2:] == (1,):
        return samples[None] if samples.ndim == 1 else samples[:, :, 0]
    raise error(f"The samples have shape {samples.shape}. Flatten each into one row.", ASSERTION)


def _vector(values: Any, name: str, size: int) -> np.ndarray:
    values = np.asarray(values.get() if is_umat(values) else values)
    if values.dtype.kind not in "biuf" or values.size != size or max(values.shape, default=1) != size:
        raise error(f"{name} must be {size} numbers, not {values.dtype} of shape {values.shape}.", ASSERTION)
    return values


def _indices(chosen: Any, name: str, size: int) -> np.ndarray | None:
    """Positions, from a list of them or from an 8-bit mask. Empty means all."""
    if chosen is None or not np.size(chosen):
        return None
    chosen = np.asarray(chosen)
    if chosen.dtype.itemsize == 1:
        return np.flatnonzero(_vector(chosen, f"As a mask, {name}", size)).astype(np.int32)[None]
    if chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= size:
        raise error(f"{name} must be a uint8 mask, or int32 positions from 0 to {size - 1}.", ASSERTION)
    return chosen.astype(np.int32)


def _picked(values: np.ndarray | None, rows: np.ndarray | None) -> Any:
    return values if values is None or rows is None else values.take(rows.reshape(-1, 1))


class TrainData:
    def __init__(
        self,
        samples: Any,
        layout: int,
        responses: Any,
        varIdx: Any = None,
        sampleIdx: Any = None,
        sampleWeights: Any = None,
        varType: Any = None,
    ) -> None:
        if layout not in (ROW_SAMPLE, COL_SAMPLE):
            raise error(f"The layout must be ROW_SAMPLE or COL_SAMPLE, not {layout!r}.", ASSERTION)
        self._samples, self._layout = read_samples(samples), layout
        self._rows = self._samples if layout == ROW_SAMPLE else self._samples.T
        count, width = self._rows.shape
        self._responses = None if responses is None else _vector(responses, "The responses", count)
        self._types = np.zeros((1, width + (responses is not None)), np.uint8)
        if varType is not None and np.size(varType):
            self._types[0] = _vector(varType, "varType", self._types.size).ravel()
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
    def create(cls, *arguments: Any, **keywords: Any) -> "TrainData":
        """(samples, layout, responses[, varIdx, sampleIdx, sampleWeights, varType])"""
        return cls(*arguments, **keywords)

    @staticmethod
    def getSubMatrix(matrix: np.ndarray, idx: Any, layout: int) -> np.ndarray:
        """The samples at these positions. No positions means all."""
        chosen = _indices(idx, "idx", matrix.shape[layout])
        return matrix if chosen is None else matrix.take(chosen.ravel(), axis=layout)

    @staticmethod
    def getSubVector(vec: np.ndarray, idx: Any) -> np.ndarray:
        matrix = vec.reshape(len(vec), -1)
        return TrainData.getSubMatrix(matrix, idx, COL_SAMPLE if len(matrix) == 1 else ROW_SAMPLE)

    # The split

    def setTrainTestSplit(self, count: int, shuffle: bool = True) -> None:
        """Keep `count` rows for training, and the rest for testing. 0 keeps them all."""
        if not 0 <= count < self.getNSamples():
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
        self.setTrainTestSplit(round(self.getNSamples() * ratio), shuffle)

    def shuffleTrainTest(self) -> None:
        if self._train is not None and self._test is not None:
            self._generator = self._generator or np.random.default_rng(_SEED)
            rows = np.hstack([self._train, self._test])
            self._generator.shuffle(rows[0])
            self._train, self._test = rows[:, : self._train.size], rows[:, self._train.size :]

    def getTrainSampleIdx(self) -> np.ndarray | None:
        return self._train

    def getTestSampleIdx(self) -> np.ndarray | None:
        return self._test

    def getNSamples(self) -> int:
        return len(self._rows) if self._chosen is None else self._chosen.size

    def getNTrainSamples(self) -> int:
        return len(self._rows) if self._train is None else self._train.size

    def getNTestSamples(self) -> int:
        return 0 if self._test is None else self._test.size

    # Samples

    def getLayout(self) -> int:
        return self._layout

    def getNAllVars(self) -> int:
        return self._rows.shape[1]

    def getNVars(self) -> int:
        return self.getNAllVars() if self._columns is None else self._columns.size

    def getVarIdx(self) -> np.ndarray | None:
        return self._columns

    def getVarType(self) -> np.ndarray:
        return self._types

    def getMissing(self) -> None:
        return None

    def getSamples(self) -> np.ndarray:
        return self._samples

    def getTrainSamples(
        self, layout: int = ROW_SAMPLE, compressSamples: bool = True, compressVars: bool = True
    ) -> np.ndarray:
        rows = self._rows
        if compressSamples and self._train is not None:
            rows = self._samples.take(self._train.ravel(), axis=self._layout)
            rows = rows if self._layout == ROW_SAMPLE else rows.T
        if compressVars and self._columns is not None:
            rows = rows.take(self._columns.ravel(), axis=1)
        return np.ascontiguousarray(rows if layout == ROW_SAMPLE else rows.T)

    def getTestSamples(self) -> np.ndarray | None:
        """With all columns, and in the layout given."""
        return None if self._test is None else self._samples.take(self._test.ravel(), axis=self._layout)

    # Categorical columns. As in OpenCV, both models take them for numbers.

    def _categories(self) -> list[np.ndarray]:
        """Each column's distinct values, and none for an ordered one."""
        return [
            np.unique(column if kind == VAR_CATEGORICAL else column[:0]).astype(np.int32)
            for column, kind in zip(self._rows.T, self._types[0], strict=False)
        ]

    def getCatCount(self, vi: int) -> int:
        if not 0 <= vi < self.getNAllVars():
            raise error(f"The columns are 0 to {self.getNAllVars() - 1}, not {vi}.", ASSERTION)
        return len(np.unique(self._rows[:, vi])) if self._types[0, vi] == VAR_CATEGORICAL else 0

    def getCatMap(self) -> np.ndarray | None:
        values = np.concatenate(self._categories())
        return values[:, None] if len(values) else None

    def getCatOfs(self) -> np.ndarray:
        """Where each column's values start and end in `getCatMap`."""
        counts = np.array([len(values) for values in self._categories()])
        spans = np.column_stack([counts.cumsum() - counts, counts.cumsum()]) * (counts > 0)[:, None]
        return spans.astype(np.int32)[:, None]

    def getDefaultSubstValues(self) -> np.ndarray:
        values = np.where(self._types == VAR_CATEGORICAL, -1, 0).astype(np.float32)
        values[:, self.getNAllVars() :] = 0
        return values

    def getVarSymbolFlags(self) -> None:
        return None

    # Responses

    def getResponseType(self) -> int:
        return 0 if self._responses is None else int(self._types[0, -1] == VAR_CATEGORICAL)

    def getResponses(self) -> np.ndarray | None:
        return self._responses

    def getTrainResponses(self) -> np.ndarray | None:
        return _picked(self._responses, self._train)

    def getTestResponses(self) -> np.ndarray | None:
        return None if self._test is None else _picked(self._responses, self._test)

    @cached_property
    def _classes(self) -> Any:
        """The labels and each row's position among them, as columns."""
        if self._responses is None or not self.getResponseType():
            return None, None
        return [
            part.astype(np.int32).reshape(-1, 1) for part in np.unique(self._responses, return_inverse=True)
        ]

    def getClassLabels(self) -> np.ndarray | None:
        return copy(self._classes[0])

    def getNormCatResponses(self) -> np.ndarray | None:
        return copy(self._classes[1])

    def getTrainNormCatResponses(self) -> np.ndarray | None:
        return _picked(self.getNormCatResponses(), self._train)

    def getTestNormCatResponses(self) -> np.ndarray | None:
        return None if self._test is None else _picked(self.getNormCatResponses(), self._test)

    # Weights. As in OpenCV, only `calcError` uses them.

    def getSampleWeights(self) -> np.ndarray:
        return np.ones((len(self._rows), 1), np.float32) if self._weights is None else self._weights

    def getTrainSampleWeights(self) -> np.ndarray:
        return _picked(self.getSampleWeights(), self._train)

    def getTestSampleWeights(self) -> np.ndarray | None:
        return None if self._test is None else _picked(self.getSampleWeights(), self._test)
