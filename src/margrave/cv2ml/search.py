"""`trainAuto`'s search, as a call of `AutoSVC` or `AutoSVR`."""

import itertools
import math
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning

from margrave.cv2ml.errors import error
from margrave.cv2ml.grids import MOST_POINTS
from margrave.svm import AutoSVC, AutoSVR
from margrave.svm.kernel_choice import resolve_gamma
from margrave.svm.shuffled_folds import shuffled_folds


def best_model(
    estimator: Any, X: np.ndarray, y: Any, axes: dict[str, list[float]], folds: int, *, extends_gamma: bool
) -> Any:
    """Fit `estimator` with the first of the best points, where the first axis varies slowest."""
    axes = dict(axes)
    if estimator.kernel == "intersection":
        del axes["gamma"]  # OpenCV stores it, and the kernel does not use it.
    elif "gamma" in axes and extends_gamma:
        # The default grid suits features of about unit size. Where it misses the data's scale, add that.
        gammas, natural = axes["gamma"], resolve_gamma(estimator.kernel, "variance", X, np.ones(len(X)))
        if not gammas[0] <= natural <= gammas[-1] ** 2 / gammas[-2]:
            axes["gamma"] = [*gammas, natural]
    if "degree" in axes and (X.min() < 0 or min(axes["coef0"]) < 0):  # A fractional power would be undefined.
        axes["degree"] = sorted({float(max(1, round(degree))) for degree in axes["degree"]})
    if math.prod(map(len, axes.values())) > MOST_POINTS:
        raise error(f"The grids have over {MOST_POINTS:,} points together. Use larger steps.")
    points = [
        {name: [value] for name, value in zip(axes, values, strict=True)}
        for values in itertools.product(*axes.values())
    ]
    splits = shuffled_folds(y, folds, stratified=is_classifier(estimator))
    search: Any = AutoSVC if is_classifier(estimator) else AutoSVR
    scoring = None if is_classifier(estimator) else "neg_mean_squared_error"
    settable = search().get_params().keys() - axes.keys()
    fixed = {name: value for name, value in estimator.get_params().items() if name in settable}
    with warnings.catch_warnings():  # As in OpenCV, a ν that does not suit is passed over.
        warnings.simplefilter("ignore", FitFailedWarning)
        return search(points, cv=splits, scoring=scoring, **fixed).fit(X, y).best_estimator_
