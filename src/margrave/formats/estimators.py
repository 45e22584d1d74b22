"""The way between an SVM estimator and a `PairwiseSVM`."""

from typing import Any

import numpy as np

from margrave.formats.pairwise import CLASSIFIERS, KINDS, PairwiseSVM, picked
from margrave.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from margrave.svm.origin import pairs_in_order
from margrave.svm.training import Report

ESTIMATORS = dict(zip(KINDS, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True))


def describe(model: Any, order: np.ndarray | None = None) -> PairwiseSVM:
    """Describe a fitted estimator, with its classes in `order`: by default as imported, or ascending."""
    machine, origin = model.machine_, model._origin
    if callable(machine.kernel):
        raise ValueError("its kernel is a Python function. Use a named kernel")
    kind = next(kind for kind, estimator in ESTIMATORS.items() if isinstance(model, estimator))
    svm = PairwiseSVM(kind, machine.kernel, machine.vectors, machine.by_output(), -machine.intercepts)
    svm.serials, svm.weights, svm.parameters = machine.support, machine.weights, model.get_params()
    if origin is not None:
        svm.origin = {name: value for name, value in origin.export().items() if name != "order"}
    if kind not in CLASSIFIERS:
        return svm
    if order is None:
        order = np.arange(len(model.classes_)) if origin is None else origin.order
    outputs, signs = pairs_in_order(order)
    svm.labels, svm.rho = model.classes_[order], svm.rho[outputs] * signs
    svm.functions = picked(svm.functions, outputs, signs)
    svm.weights = None if svm.weights is None else picked(svm.weights, outputs, signs)
    if (calibration := model._calibration) is not None:
        svm.sigmoids = -np.array([calibration.slopes[outputs], calibration.offsets[outputs] * signs])
    return svm


def as_estimator(svm: PairwiseSVM) -> Any:
    """An ordinary estimator that answers as the tool does."""
    machine, origin, calibration, width = svm.fitted()
    kernel: dict[str, Any] = {"name": "precomputed"} if svm.kernel is None else svm.kernel._asdict()
    parameters = svm.parameters | kernel
    parameters["kernel"], unknown = parameters.pop("name"), np.full(len(machine.intercepts), np.nan)
    state: dict[str, Any] = {
        "shape": (len(machine.support), width),
        "feature_names": None,
        "machine": machine.export(),
        "report": Report(np.zeros(len(unknown), np.int64), unknown, unknown, "imported")._asdict(),
        "origin": origin.export(),
    }
    if svm.labels is not None:
        state["classes"], multipliers = np.sort(svm.labels), parameters.get("class_weight") or {}
        state["class_weight"] = np.array([multipliers.get(label, 1.0) for label in state["classes"].tolist()])
        state["calibration"] = calibration and calibration._asdict()
        parameters |= {"break_ties": False, "probability": calibration is not None}
    model = ESTIMATORS[svm.kind](**parameters)
    model.import_state(state)
    return model
