"""From an SVM estimator to an `SVMRecord`, and back."""

from dataclasses import replace

import numpy as np

from margrave.formats.svm_record import KINDS, SVMRecord
from margrave.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from margrave.svm.base import BaseSVM
from margrave.svm.one_vs_one import BaseClassifier
from margrave.svm.origin import Origin

ESTIMATORS: dict[str, type[BaseSVM]] = dict(zip(KINDS, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True))


def as_record(model: BaseSVM, order: np.ndarray | None = None) -> SVMRecord:
    """Describe a fitted estimator, with its classes in `order`: by default as imported, or as fitted."""
    machine, classes = model.machine_, model.classes_ if isinstance(model, BaseClassifier) else None
    kind = next(kind for kind, estimator in ESTIMATORS.items() if isinstance(model, estimator))
    origin = model.origin_ or Origin(np.arange(len(machine.counts)))
    origin = replace(origin, order=origin.order if order is None else order)
    return SVMRecord(
        kind, machine, model.n_features_in_, origin, classes, model.calibration_, model.get_params()
    )


def as_estimator(svm: SVMRecord) -> BaseSVM:
    """An ordinary estimator that answers as the tool does."""
    return ESTIMATORS[svm.kind].from_machine(
        svm.machine,
        svm.width,
        classes=svm.classes,
        calibration=svm.calibration,
        origin=svm.origin,
        **svm.parameters,
    )


def follows_calibration(model: BaseSVM) -> bool:
    """Whether `predict` gives the likeliest class, and not the winner of the pairs' vote."""
    if not isinstance(model, BaseClassifier) or model.calibration_ is None:
        return False
    return model.origin_ is None or model.break_ties
