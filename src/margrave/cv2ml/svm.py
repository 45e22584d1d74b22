"""`cv2.ml.SVM` on the five SVM estimators."""

import math
import warnings
from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import numpy as np

from margrave.cv2ml.constants import (
    STAT_MODEL_RAW_OUTPUT,
    SVM_C_SVC,
    SVM_EPS_SVR,
    SVM_NU_SVR,
    SVM_ONE_CLASS,
    SVM_RBF,
)
from margrave.cv2ml.errors import ASSERTION, OUT_OF_RANGE, error, estimating, whole_number
from margrave.cv2ml.grids import DEFAULT_GRIDS, MOST_POINTS, ParamGrid, grid_values
from margrave.cv2ml.stat_model import StatModel, as_float, class_labels
from margrave.cv2ml.train_data import TrainData
from margrave.cv2ml.wording import in_opencvs_terms
from margrave.formats.estimators import ESTIMATORS, as_estimator, as_record
from margrave.formats.fields import FieldMap, Tree
from margrave.formats.opencv.svm import (
    NAME,
    OPENCV_KERNELS,
    OPENCV_TYPES,
    OUR_NAMES,
    StoredSVM,
    read_svm,
    svm_tree,
)
from margrave.inputs.estimator import exported_by
from margrave.runtime.aliases import ArrayLike, FilePath, State
from margrave.svm.base import BaseSVM
from margrave.svm.classifiers import UnusableNuError
from margrave.svm.one_vs_one import BaseClassifier
from margrave.svm.tuning.racing import race

_COUNT, _EPS = 1, 2  # The bits of a TermCriteria's type.
_NO_COUNT, _NO_EPS = 2**31 - 1, 2.0**-52
_FLOAT32_EPS = 2.0**-23
_DEFAULT_CRITERIA = (_COUNT | _EPS, 1000, _FLOAT32_EPS)
# What training resets the parameters that it does not use to.
_UNUSED = {"C": 0.0, "gamma": 1.0, "p": 0.0, "nu": 0.0, "coef0": 0.0, "degree": 0.0}
_TYPES, _KERNELS = dict(enumerate(OPENCV_TYPES.values(), SVM_C_SVC)), dict(enumerate(OPENCV_KERNELS.values()))

Criteria = tuple[int, int, float]  # OpenCV's TermCriteria: its type, a count of steps and a tolerance.
Value = TypeVar("Value")


def _accessors(
    key: str, name: str, convert: Callable[[ArrayLike], Value], meaning: str
) -> tuple[Callable[["SVM"], Value], Callable[["SVM", ArrayLike], None]]:
    """Make the methods `get<name>` and `set<name>` for one entry of an SVM's `_values`."""

    def getter(self: "SVM") -> Value:
        return copy(self._values[key])

    def setter(self: "SVM", val: ArrayLike) -> None:
        try:
            self._values[key] = convert(val)
        except (TypeError, ValueError, OverflowError) as cause:
            raise error(f"{name} cannot be {val!r}: {cause}") from cause

    getter.__doc__ = f"Return {meaning}."
    setter.__doc__ = f"Set {meaning}.\n\nParameters\n----------\nval\n    The value for the next training."
    for method, verb in (getter, "get"), (setter, "set"):
        method.__name__, method.__qualname__ = verb + name, f"SVM.{verb}{name}"
    return getter, setter


def _weights(value: ArrayLike) -> np.ndarray | None:
    if value is not None and (value := np.array(value)).dtype.kind not in "iuf":
        raise TypeError("give a number for each class")
    return value


def _criteria(value: ArrayLike) -> Criteria:
    kind, count, epsilon = value
    return int(kind), int(count), float(epsilon)


@exported_by("margrave.cv2ml")
class SVM(StatModel[BaseSVM]):
    """A support vector machine for classification, regression or novelty detection.

    Parameters are given through the setters, and take effect at the next `train`, which checks their
    ranges. The default is a `SVM_C_SVC` with the `SVM_RBF` kernel, C = 1 and gamma = 1. Training resets the
    parameters that it does not use, as OpenCV does.

    Attributes
    ----------
    estimator : SVC, NuSVC, OneClassSVM, SVR, NuSVR or None
        The fitted Margrave estimator behind the model.

    Examples
    --------
    >>> import numpy as np
    >>> import margrave.cv2ml as ml
    >>> samples, labels = np.float32([[0], [1], [2], [7], [8], [9]]), np.int32([3, 3, 3, 5, 5, 5])
    >>> svm = ml.SVM_create()
    >>> svm.setKernel(ml.SVM_LINEAR)
    >>> svm.setC(10)
    >>> svm.train(samples, ml.ROW_SAMPLE, labels)
    True
    >>> svm.predict(np.float32([[3], [6]]))[1].tolist()
    [[3.0], [5.0]]
    """

    _NAME = NAME
    _stored_svm: StoredSVM | None = None  # The getters' arrays: a file's own, or else built on first use.

    def __init__(self) -> None:
        super().__init__()
        self._values: dict[str, Any] = _UNUSED | {"C": 1.0, "type": SVM_C_SVC, "kernel": SVM_RBF}
        self._values |= {"weights": None, "criteria": None}  # Without criteria, training reaches the optimum.

    def __getstate__(self) -> State:
        """Leave out the getters' cache, which a pickle from 0.2.0 brings as `_stored`."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_stored")}

    getType, setType = _accessors("type", "Type", int, "the kind of SVM, from `SVM_C_SVC` to `SVM_NU_SVR`")
    getKernelType, _set_kernel = _accessors("kernel", "KernelType", int, "the kernel, such as `SVM_RBF`")
    getC, setC = _accessors("C", "C", float, "C, the cost of an error in C_SVC, EPS_SVR and NU_SVR")
    getGamma, setGamma = _accessors("gamma", "Gamma", float, "γ of the POLY, RBF, SIGMOID and CHI2 kernels")
    getP, setP = _accessors("p", "P", float, "ε of EPS_SVR, the size of error that costs nothing")
    getNu, setNu = _accessors("nu", "Nu", float, "ν of NU_SVC, ONE_CLASS and NU_SVR, between 0 and 1")
    getCoef0, setCoef0 = _accessors("coef0", "Coef0", float, "the constant in the POLY and SIGMOID kernels")
    getDegree, setDegree = _accessors("degree", "Degree", float, "the degree of the POLY kernel")
    getClassWeights, setClassWeights = _accessors(
        "weights", "ClassWeights", _weights, "C_SVC's multiplier of C for each class, by ascending label"
    )
    _get_criteria, setTermCriteria = _accessors(
        "criteria", "TermCriteria", _criteria, "when training stops, as (type, most steps, tolerance)"
    )

    def setKernel(self, kernelType: int) -> None:
        """Set the kernel.

        Parameters
        ----------
        kernelType : {SVM_LINEAR, SVM_POLY, SVM_RBF, SVM_SIGMOID, SVM_CHI2, SVM_INTER}
            The kernel for the next training.
        """
        self._set_kernel(kernelType)

    def getTermCriteria(self) -> Criteria:
        """Return the criteria that were set, or else OpenCV's default, whose step limit is not applied."""
        return self._get_criteria() or _DEFAULT_CRITERIA

    def isClassifier(self) -> bool:
        """Return whether the type that is set predicts labels, as the one-class SVM does too."""
        return self.getType() not in (SVM_EPS_SVR, SVM_NU_SVR)

    @staticmethod
    def getDefaultGridPtr(param_id: int) -> ParamGrid:
        """Return the grid that `trainAuto` uses for a parameter by default.

        Parameters
        ----------
        param_id : {SVM_C, SVM_GAMMA, SVM_P, SVM_NU, SVM_COEF, SVM_DEGREE}
            The parameter.

        Returns
        -------
        ParamGrid
            A new grid, which may be edited and passed to `trainAuto`.
        """
        if whole_number(param_id, "param_id") not in range(len(DEFAULT_GRIDS)):
            raise error("Name the grid by SVM_C, SVM_GAMMA, SVM_P, SVM_NU, SVM_COEF or SVM_DEGREE.")
        return ParamGrid.create(*list(DEFAULT_GRIDS.values())[param_id])

    # Training

    def trainAuto(
        self,
        samples: ArrayLike,
        layout: int,
        responses: ArrayLike,
        kFold: int = 10,
        Cgrid: ParamGrid | None = None,
        gammaGrid: ParamGrid | None = None,
        pGrid: ParamGrid | None = None,
        nuGrid: ParamGrid | None = None,
        coeffGrid: ParamGrid | None = None,
        degreeGrid: ParamGrid | None = None,
        balanced: bool = False,
    ) -> bool:
        """Choose the parameters by cross-validation, leave them in the getters, and train on all samples.

        Parameters
        ----------
        samples, layout, responses
            As for `train`.
        kFold : int, default=10
            The number of folds, at least 2.
        Cgrid, gammaGrid, pGrid, nuGrid, coeffGrid, degreeGrid : ParamGrid, optional
            The values to try for each parameter that the type and the kernel use. The defaults are those of
            `getDefaultGridPtr`. `ParamGrid_create()` leaves a parameter as it is.
        balanced : bool, default=False
            Ignored, because the folds always keep the classes' proportions.

        Returns
        -------
        bool
            As for `train`.

        Examples
        --------
        >>> import numpy as np
        >>> import margrave.cv2ml as ml
        >>> samples, labels = np.float32([[0], [1], [2], [7], [8], [9]]), np.int32([3, 3, 3, 5, 5, 5])
        >>> svm = ml.SVM_create()
        >>> svm.trainAuto(samples, ml.ROW_SAMPLE, labels, 3, Cgrid=ml.ParamGrid_create(10, 1000, 10))
        True
        >>> svm.getC()
        10.0
        """
        data, used = TrainData(samples, layout, responses), self._used_parameters()
        if whole_number(kFold, "kFold") < 2:
            raise error(f"kFold must be at least 2, not {kFold}.", ASSERTION)
        if self.getType() == SVM_ONE_CLASS:  # There are no answers to score against.
            return self.train(data)
        given = dict(
            zip(DEFAULT_GRIDS, (Cgrid, gammaGrid, pGrid, nuGrid, coeffGrid, degreeGrid), strict=True)
        )
        axes = {
            OUR_NAMES.get(name, name): grid_values(
                ParamGrid(*DEFAULT_GRIDS[name]) if grid is None else grid, name, self._values[name]
            )
            for name, grid in given.items()
            if name in used
        }
        if math.prod(map(len, axes.values())) > MOST_POINTS:
            raise error(f"The grids have over {MOST_POINTS:,} points together. Use larger steps.")
        with estimating():
            estimator, X, y = self._task(data)
            is_trained = self._fit(
                lambda: race(estimator, X, y, axes, kFold, extends_gamma=gammaGrid is None)
            )
        if is_trained:
            self._values |= {name: getattr(self.estimator, OUR_NAMES.get(name, name)) for name in used}
        return is_trained

    def _used_parameters(self) -> tuple[str, ...]:
        """Check the parameters that this type and kernel use, and name them."""
        if self.getKernelType() not in _KERNELS or self.getType() not in _TYPES:
            raise error("The type must be SVM_C_SVC to SVM_NU_SVR, and the kernel SVM_LINEAR to SVM_INTER.")
        used = _TYPES[self.getType()][1] + _KERNELS[self.getKernelType()][1]
        for name in used:
            if name != "coef0" and not 0 < self._values[name] < (1 if name == "nu" else np.inf):
                limits = "between 0 and 1" if name == "nu" else "positive"
                message = (
                    f"{name} must be {limits}, and is {self._values[name]}. Call set{name.capitalize()}."
                )
                raise error(message, OUT_OF_RANGE)
        return used

    def _task(self, data: TrainData) -> tuple[BaseSVM, np.ndarray, np.ndarray]:
        """An estimator with these parameters, and its X and y."""
        parameters = {OUR_NAMES.get(name, name): self._values[name] for name in self._used_parameters()}
        if (criteria := self._get_criteria()) is not None:
            kind, count, epsilon = _settled(criteria)
            # Rounding can put OpenCV's 2⁻⁵² out of reach, so stop where float32 answers no longer change.
            parameters["tol"] = epsilon if kind & _EPS else _FLOAT32_EPS
            parameters["max_iter"] = -1 if count == _NO_COUNT else count
        y = np.zeros(data.getNTrainSamples()) if self.getType() == SVM_ONE_CLASS else data.getTrainResponses()
        if y is None:
            raise error("Only a one-class SVM can be trained without responses.")
        if self.getType() < SVM_ONE_CLASS:
            y, parameters["break_ties"] = class_labels(data), False
        if self.getType() == SVM_C_SVC and (weights := self.getClassWeights()) is not None and weights.size:
            labels = np.unique(np.asarray(data.getClassLabels())).tolist()
            if weights.size != len(labels):
                raise error(
                    f"There are {weights.size} class weights and {len(labels)} classes. Give one for each."
                )
            parameters["class_weight"] = dict(zip(labels, weights.ravel().tolist(), strict=True))
        estimator = ESTIMATORS[_TYPES[self.getType()][0]](
            kernel=_KERNELS[self.getKernelType()][0], **parameters
        )
        return estimator, data.getTrainSamples(), y.ravel()

    def _train(self, data: TrainData, flags: int) -> bool:
        estimator, X, y = self._task(data)
        return self._fit(lambda: estimator.fit(X, y))

    def _fit(self, fit: Callable[[], BaseSVM]) -> bool:
        """Take the model that `fit` returns. A ν that does not suit the classes gives False."""
        try:
            estimator = fit()
        except UnusableNuError as cause:
            warnings.warn(f"The SVM was not trained. {in_opencvs_terms(str(cause))}", stacklevel=4)
            return False
        used = self._used_parameters()
        self._values |= {name: value for name, value in _UNUSED.items() if name not in used}
        self._values["criteria"] = self._get_criteria() and _settled(self._get_criteria())
        if self.getType() != SVM_C_SVC:
            self._values["weights"] = None
        self._take(estimator)
        return True

    def _take(self, estimator: BaseSVM, stored: StoredSVM | None = None) -> None:
        """Keep a fitted model, with the settings that later calls of the setters must not change."""
        self.estimator, self._trained_type = estimator, self.getType()
        self._trained_criteria = self.getTermCriteria()
        self._stored_svm = stored
        self._label_type = as_float(
            estimator.classes_ if isinstance(estimator, BaseClassifier) else np.zeros(0)
        ).dtype

    # Predicting

    def _predict(self, rows: np.ndarray, flags: int) -> np.ndarray:
        model, is_raw = self._trained(), flags & STAT_MODEL_RAW_OUTPUT
        if self._trained_type == SVM_ONE_CLASS:
            values = model.decision_function(rows)
            return (values if is_raw else values > 0).astype(np.float32)
        if is_raw and isinstance(model, BaseClassifier) and len(model.classes_) == 2:
            is_ascending = (origin := model.origin_) is None or origin.order[0] == 0
            return (model.decision_function(rows) * (-1 if is_ascending else 1)).astype(np.float32)
        return model.predict(rows).astype(self._label_type)

    def getSupportVectors(self) -> np.ndarray | None:
        """Return a float32 copy of the support vectors, or None before training.

        With the linear kernel, return one weight vector for each decision function, as OpenCV does.
        """
        return None if self.empty() else self._as_stored().vectors.astype(np.float32)

    def getUncompressedSupportVectors(self) -> np.ndarray | None:
        """Return a float32 copy of a linear model's support vectors, or None for any other model."""
        vectors = None if self.empty() else self._as_stored().uncompressed
        return None if vectors is None else vectors.astype(np.float32)

    def getDecisionFunction(
        self, i: int, alpha: ArrayLike = None, svidx: ArrayLike = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return one decision function, f(x) = Σₖ alpha[k]·K(vectors[svidx[k]], x) - rho.

        Parameters
        ----------
        i : int
            The function's number. A classifier has one for each pair of classes, in the order (0, 1),
            (0, 2), …, (1, 2), …, and f > 0 votes for the first of the pair. Other models have one.
        alpha, svidx : ndarray, optional
            Ignored. OpenCV's signature has them.

        Returns
        -------
        rho : float
            The offset.
        alpha : float64 ndarray of shape (1, count)
            The coefficients.
        svidx : int32 ndarray of shape (1, count)
            Their vectors' rows in `getSupportVectors()`.
        """
        stored = self._as_stored()
        if not 0 <= whole_number(i, "i") < len(stored.rho):
            raise error(f"The model's decision functions are 0 to {len(stored.rho) - 1}, not {i}.", ASSERTION)
        rho, coefficients, rows = stored.function(i, over_all=self._trained_type >= SVM_ONE_CLASS)
        return rho, coefficients[None].copy(), rows.astype(np.int32)[None]

    def _as_stored(self) -> StoredSVM:
        self._stored_svm = self._stored_svm or StoredSVM.of(as_record(self._trained()))
        return self._stored_svm

    # Files

    def _tree(self) -> Tree:
        svm, (kind, count, epsilon) = as_record(self._trained()), self._trained_criteria
        criteria: Tree = {"epsilon": epsilon} if kind & _EPS or not kind & _COUNT else {}
        return svm_tree(svm, {**criteria, "iterations": count} if kind & _COUNT else criteria, strict=False)

    def _adopt(self, fields: FieldMap, text: bytes, path: FilePath) -> None:
        svm, stored = read_svm(fields, text, path)
        assert svm.kernel is not None
        estimator = as_estimator(svm)
        values: dict[str, Any] = dict(_UNUSED)
        values["type"] = next(number for number, (kind, _) in _TYPES.items() if kind == svm.kind)
        values["kernel"] = next(number for number, (name, _) in _KERNELS.items() if name == svm.kernel.name)
        values |= {name: fields.number(name) for name in _TYPES[values["type"]][1]}
        values |= {name: fields.map("kernel").number(name) for name in _KERNELS[values["kernel"]][1]}
        values["weights"] = fields.numbers("class_weights")[:, None] if "class_weights" in fields else None
        self._values = values | {"criteria": _read_criteria(fields)}
        self._take(estimator, stored)


def _settled(criteria: Criteria) -> Criteria:
    """The criteria with OpenCV's stand-ins for the parts that their type switches off."""
    kind, count, epsilon = criteria
    return (
        kind,
        max(count, 1) if kind & _COUNT else _NO_COUNT,
        max(epsilon, _NO_EPS) if kind & _EPS else _NO_EPS,
    )


def _read_criteria(fields: FieldMap) -> Criteria | None:
    """None for OpenCV's default, so that training a loaded model again reaches the optimum."""
    if "term_criteria" not in fields:
        return None
    stated = fields.map("term_criteria")
    count = stated.count("iterations") if "iterations" in stated else 0
    epsilon = stated.number("epsilon") if "epsilon" in stated else 0.0
    criteria = _settled((_COUNT * (count > 0) | _EPS * (epsilon > 0), count, epsilon))
    return None if criteria == _DEFAULT_CRITERIA or not criteria[0] else criteria
