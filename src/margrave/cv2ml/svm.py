"""`cv2.ml.SVM` on the five SVM estimators."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave.cv2ml.constants import (
    STAT_MODEL_RAW_OUTPUT,
    SVM_C_SVC,
    SVM_EPS_SVR,
    SVM_LINEAR,
    SVM_NU_SVR,
    SVM_ONE_CLASS,
    SVM_RBF,
)
from margrave.cv2ml.errors import ASSERTION, BAD_ARGUMENT, OUT_OF_RANGE, error, failing_with
from margrave.cv2ml.grids import DEFAULT_GRIDS, ParamGrid, grid_values
from margrave.cv2ml.search import best_model
from margrave.cv2ml.stat_model import StatModel, as_float, class_labels
from margrave.cv2ml.train_data import TrainData
from margrave.formats.estimators import ESTIMATORS, as_estimator, describe
from margrave.formats.opencv import svm as opencv_svm
from margrave.formats.opencv.fields import Fields
from margrave.formats.opencv.sigmoid import UnknownSignError
from margrave.formats.opencv.svm import KERNELS, OUR_NAMES, TYPES
from margrave.formats.pairwise import PairwiseSVM

_COUNT, _EPS = 1, 2  # The bits of a TermCriteria's type.
_NO_COUNT, _NO_EPS = 2**31 - 1, 2.0**-52
_FLOAT32_EPS = 2.0**-23
_DEFAULT_CRITERIA = (_COUNT | _EPS, 1000, _FLOAT32_EPS)
# What training resets the parameters that it does not use to.
_UNUSED = {"C": 0.0, "gamma": 1.0, "p": 0.0, "nu": 0.0, "coef0": 0.0, "degree": 0.0}
_TYPES, _KERNELS = dict(enumerate(TYPES.values(), SVM_C_SVC)), dict(enumerate(KERNELS.values()))


def _accessors(
    name: str, convert: Callable[[Any], Any] = float
) -> tuple[Callable[..., Any], Callable[..., None]]:
    def getter(self: "SVM") -> Any:
        return self._values[name]

    def setter(self: "SVM", val: Any) -> None:
        try:
            self._values[name] = convert(val)
        except (TypeError, ValueError) as cause:
            raise error(f"{name} cannot be {val!r}: {cause}") from cause

    return getter, setter


def _criteria(value: Any) -> tuple[int, int, float]:
    kind, count, epsilon = value
    return int(kind), int(count), float(epsilon)


class SVM(StatModel):
    _NAME = opencv_svm.NAME

    def __init__(self) -> None:
        super().__init__()
        self._values: dict[str, Any] = _UNUSED | {"C": 1.0, "type": SVM_C_SVC, "kernel": SVM_RBF}
        self._values |= {"weights": None, "criteria": None}  # No criteria: solve to the optimum.

    getType, setType = _accessors("type", int)
    getKernelType, _set_kernel = _accessors("kernel", int)
    getC, setC = _accessors("C")
    getGamma, setGamma = _accessors("gamma")
    getP, setP = _accessors("p")
    getNu, setNu = _accessors("nu")
    getCoef0, setCoef0 = _accessors("coef0")
    getDegree, setDegree = _accessors("degree")
    getClassWeights, setClassWeights = _accessors(
        "weights", lambda value: None if value is None else np.array(value)
    )
    _get_criteria, setTermCriteria = _accessors("criteria", _criteria)

    def setKernel(self, kernelType: int) -> None:
        self._set_kernel(kernelType)

    def getTermCriteria(self) -> tuple[int, int, float]:
        return self._get_criteria() or _DEFAULT_CRITERIA

    def isClassifier(self) -> bool:
        return self.getType() not in (SVM_EPS_SVR, SVM_NU_SVR)

    @staticmethod
    def getDefaultGridPtr(param_id: int) -> ParamGrid:
        if param_id not in range(len(DEFAULT_GRIDS)):
            raise error("Name the grid by SVM_C, SVM_GAMMA, SVM_P, SVM_NU, SVM_COEF or SVM_DEGREE.")
        return ParamGrid.create(*list(DEFAULT_GRIDS.values())[param_id])

    # Training

    def trainAuto(
        self,
        samples: Any,
        layout: int,
        responses: Any,
        kFold: int = 10,
        Cgrid: ParamGrid | None = None,
        gammaGrid: ParamGrid | None = None,
        pGrid: ParamGrid | None = None,
        nuGrid: ParamGrid | None = None,
        coeffGrid: ParamGrid | None = None,
        degreeGrid: ParamGrid | None = None,
        balanced: bool = False,
    ) -> bool:
        """Choose the parameters by cross-validation, and train on all rows. Folds are always balanced."""
        data, used = TrainData(samples, layout, responses), self._used_parameters()
        if kFold < 2:
            raise error(f"kFold must be at least 2, not {kFold}.", ASSERTION)
        if self.getType() == SVM_ONE_CLASS:  # There are no answers to score against.
            return self.train(data)
        given = dict(
            zip(DEFAULT_GRIDS, (Cgrid, gammaGrid, pGrid, nuGrid, coeffGrid, degreeGrid), strict=True)
        )
        axes = {
            OUR_NAMES.get(name, name): grid_values(
                grid or ParamGrid(*DEFAULT_GRIDS[name]), name, self._values[name]
            )
            for name, grid in given.items()
            if name in used
        }
        with failing_with(BAD_ARGUMENT):
            problem = self._problem(data)
            is_trained = self._fit(lambda: best_model(*problem, axes, kFold, extends_gamma=gammaGrid is None))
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

    def _problem(self, data: TrainData) -> tuple[Any, np.ndarray, np.ndarray | None]:
        """An estimator with these parameters, and its X and y."""
        parameters = {OUR_NAMES.get(name, name): self._values[name] for name in self._used_parameters()}
        if (criteria := self._get_criteria()) is not None:
            kind, count, epsilon = _settled(criteria)
            # Without an epsilon, stop where float32 answers no longer change: rounding can bar 2⁻⁵².
            parameters["tol"] = epsilon if kind & _EPS else _FLOAT32_EPS
            parameters["max_iter"] = -1 if count == _NO_COUNT else count
        y = None if self.getType() == SVM_ONE_CLASS else data.getTrainResponses()
        if self.getType() < SVM_ONE_CLASS:
            y, parameters["break_ties"] = class_labels(data), False
        if self.getType() == SVM_C_SVC and np.size(weights := self.getClassWeights()) and weights is not None:
            labels = np.ravel(data.getClassLabels()).tolist()  # type: ignore[arg-type]
            if weights.size != len(labels):
                raise error(
                    f"There are {weights.size} class weights and {len(labels)} classes. Give one for each."
                )
            parameters["class_weight"] = dict(zip(labels, weights.ravel().tolist(), strict=True))
        estimator = ESTIMATORS[_TYPES[self.getType()][0]](
            kernel=_KERNELS[self.getKernelType()][0], **parameters
        )
        return estimator, data.getTrainSamples(), None if y is None else y.ravel()

    def _train(self, data: TrainData, flags: int) -> bool:
        estimator, X, y = self._problem(data)
        return self._fit(lambda: estimator.fit(X, y))

    def _fit(self, fit: Callable[[], Any]) -> bool:
        """Take the model that `fit` returns. A ν that does not suit the classes gives False."""
        try:
            estimator = fit()
        except ValueError as cause:
            if not str(cause).startswith("nu="):
                raise
            warnings.warn(f"The SVM was not trained. {cause}", stacklevel=4)
            return False
        used = self._used_parameters()
        self._values |= {name: value for name, value in _UNUSED.items() if name not in used}
        self._values["criteria"] = self._get_criteria() and _settled(self._get_criteria())
        if self.getType() != SVM_C_SVC:
            self._values["weights"] = None
        self._take(estimator)
        return True

    def _take(self, estimator: Any) -> None:
        """Keep a fitted model, and with it what later calls of the setters must not change."""
        self.estimator, self._trained_type = estimator, self.getType()
        self._trained_criteria = self.getTermCriteria()
        self._stored: tuple[PairwiseSVM, np.ndarray | None] | None = None
        self._label_type = as_float(getattr(estimator, "classes_", np.zeros(0))).dtype

    # Predicting

    def _predict(self, rows: np.ndarray, flags: int) -> np.ndarray:
        model, is_raw = self.estimator, flags & STAT_MODEL_RAW_OUTPUT
        if self._trained_type == SVM_ONE_CLASS:
            values = model.decision_function(rows)
            return (values if is_raw else values > 0).astype(np.float32)
        if is_raw and self._trained_type < SVM_ONE_CLASS and len(model.classes_) == 2:
            is_ascending = model._origin is None or model._origin.order[0] == 0
            return (model.decision_function(rows) * (-1 if is_ascending else 1)).astype(np.float32)
        return model.predict(rows).astype(self._label_type)

    def getSupportVectors(self) -> np.ndarray | None:
        """For the linear kernel, one weight vector for each decision function."""
        return None if self.empty() else self._stored_form()[0].vectors.astype(np.float32)

    def getUncompressedSupportVectors(self) -> np.ndarray | None:
        originals = None if self.empty() else self._stored_form()[1]
        return None if originals is None else originals.astype(np.float32)

    def getDecisionFunction(self, i: int, alpha: Any = None, svidx: Any = None) -> tuple[float, Any, Any]:
        """rho, the coefficients, and their rows in `getSupportVectors`."""
        self._require_trained()
        stored = self._stored_form()[0]
        if not 0 <= i < len(stored.rho):
            raise error(f"The model's decision functions are 0 to {len(stored.rho) - 1}, not {i}.", ASSERTION)
        function = opencv_svm.function_fields(stored, i)
        rows = function.get("index", np.arange(function["sv_count"]))
        return function["rho"], function["alpha"][None].copy(), rows.astype(np.int32)[None]

    def _stored_form(self) -> tuple[PairwiseSVM, np.ndarray | None]:
        self._stored = self._stored or opencv_svm.stored_form(describe(self.estimator))
        return self._stored

    # Files

    def _fields(self) -> dict[str, Any]:
        kind, count, epsilon = self._trained_criteria
        criteria = ({"epsilon": epsilon} if kind & _EPS else {}) | (
            {"iterations": count} if kind & _COUNT else {}
        )
        return opencv_svm.svm_fields(describe(self.estimator), criteria or {"epsilon": epsilon}, strict=False)

    def _adopt(self, fields: Fields, text: bytes) -> None:
        try:
            svm = opencv_svm.read_svm(fields, text, None)
        except UnknownSignError:
            warnings.warn(
                "Nothing in this sigmoid model shows which OpenCV trained it, so it is read as in 4.1 and "
                "later. If it is from before 3.4.6 or from 4.0, repair it with: "
                "margrave convert --sigmoid-sign -1 OLD NEW.xml",
                stacklevel=3,
            )
            svm = opencv_svm.read_svm(fields, text, 1)
        assert svm.kernel is not None
        estimator = as_estimator(svm)
        values: dict[str, Any] = dict(_UNUSED)
        values["type"] = next(number for number, (kind, _) in _TYPES.items() if kind == svm.kind)
        values["kernel"] = next(number for number, (name, _) in _KERNELS.items() if name == svm.kernel.name)
        values |= {name: fields.number(name) for name in _TYPES[values["type"]][1]}
        values |= {name: Fields(fields["kernel"]).number(name) for name in _KERNELS[values["kernel"]][1]}
        values["weights"] = fields.numbers("class_weights")[:, None] if "class_weights" in fields else None
        self._values = values | {"criteria": _read_criteria(fields)}
        self._take(estimator)
        if values["kernel"] != SVM_LINEAR or len(svm.vectors) != len(svm.rho):
            self._stored = svm, None  # Exactly as in the file.


def _settled(criteria: tuple[int, int, float]) -> tuple[int, int, float]:
    kind, count, epsilon = criteria
    return (
        kind,
        max(count, 1) if kind & _COUNT else _NO_COUNT,
        max(epsilon, _NO_EPS) if kind & _EPS else _NO_EPS,
    )


def _read_criteria(fields: Fields) -> tuple[int, int, float] | None:
    if "term_criteria" not in fields:
        return None
    stated = Fields(fields["term_criteria"])
    count = stated.count("iterations") if "iterations" in stated else 0
    epsilon = stated.number("epsilon") if "epsilon" in stated else 0.0
    criteria = _settled((_COUNT * (count > 0) | _EPS * (epsilon > 0), count, epsilon))
    return None if criteria == _DEFAULT_CRITERIA or not criteria[0] else criteria
