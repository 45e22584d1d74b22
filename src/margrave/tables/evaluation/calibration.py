"""Calibrating one of our SVMs by its outputs on folds that the table's own splitter cut."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, clone

from margrave.linear import probability as linear
from margrave.linear.base import LinearModel
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.svm import probability as pairwise
from margrave.tables.evaluation.splits import Fold
from margrave.tables.fitted import with_shape

Calibration = linear.Calibration | pairwise.Calibration
_LOWEST_RATIO = -0.95  # At -1, no row would be outside an RBF kernel's boundary, however far away.


def raw_outputs(estimator: BaseEstimator, X: Matrix) -> np.ndarray:
    """A column for each class of a linear SVM, or each pair of a kernel SVM. Two classes have one."""
    return np.asarray(with_shape(estimator, "ovo").decision_function(X)).reshape(X.shape[0], -1)


def calibrate(
    estimator: BaseEstimator, outputs: np.ndarray, codes: np.ndarray, weights: np.ndarray, classes: int
) -> Calibration:
    if isinstance(estimator, LinearModel):
        return linear.calibrate(outputs, codes, weights)
    return pairwise.fit_sigmoids(outputs.T, codes, weights, classes)


def probabilities(calibration: Calibration, outputs: np.ndarray, classes: int) -> np.ndarray:
    if isinstance(calibration, linear.Calibration):
        return softmax(linear.per_class(calibration.slope * outputs + calibration.offsets), axis=1)
    return calibration.probabilities(outputs.T, classes)


def install(estimator: Any, calibration: Calibration) -> None:
    state = estimator.export_state() | {"calibration": calibration._asdict()}
    estimator.set_params(probability=True).import_state(state)


def _held_out(
    estimator: BaseEstimator, X: Matrix, y: ArrayLike, weights: np.ndarray, folds: list[Fold]
) -> Iterator[tuple[BaseEstimator, np.ndarray]]:
    """Each fold's model, with its raw outputs on the rows that it did not see."""
    plain = {
        key: value for key, value in (("probability", False), ("checkpoint", None)) if key in vars(estimator)
    }
    for train, test in folds:
        model = (
            clone(estimator).set_params(**plain).fit(X[train], y if y is None else y[train], weights[train])
        )
        yield model, raw_outputs(model, X[test])


def recalibrate(
    estimator: BaseEstimator, X: Matrix, y: ArrayLike, weights: np.ndarray, folds: list[Fold]
) -> None:
    """An SVM's own folds would part a group's rows, and its probabilities would then be too sure."""
    outputs = np.concatenate([own for _, own in _held_out(estimator, X, y, weights, folds)])
    tested, classes = np.concatenate([test for _, test in folds]), estimator.classes_
    install(
        estimator,
        calibrate(estimator, outputs, classes.searchsorted(y[tested]), weights[tested], len(classes)),
    )


def move_boundary(estimator: Any, X: Matrix, weights: np.ndarray, folds: list[Fold], share: float) -> None:
    """Put a one-class SVM's boundary where `share` of the held-out rows fall outside.

    Its outputs grow with the number of rows, so they are compared as shares of each model's offset.
    """
    ratios = [
        own.ravel() / abs(model.offset_[0]) for model, own in _held_out(estimator, X, None, weights, folds)
    ]
    tested = np.concatenate([test for _, test in folds])
    ratio = np.quantile(np.concatenate(ratios), share, weights=weights[tested], method="inverted_cdf")
    state = estimator.export_state()
    state["machine"]["intercepts"] = estimator.intercept_ - max(ratio, _LOWEST_RATIO) * abs(estimator.offset_)
    estimator.import_state(state)
