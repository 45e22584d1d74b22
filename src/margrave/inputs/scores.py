"""`score`, with y and the weights read as `fit` reads them.

scikit-learn's metrics refuse whole numbers in an array of objects, and hand a sparse y to SciPy unchecked.
"""

import numpy as np
from sklearn.base import BaseEstimator

from margrave.inputs.targets import read_labels, read_targets, read_weights
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError


def accuracy(
    model: BaseEstimator, y: ArrayLike, predicted: np.ndarray, sample_weight: ArrayLike = None
) -> float:
    """Return the weighted share of rows whose label was predicted."""
    classes, codes = read_labels(model, y, len(predicted))
    if isinstance(classes[0], str) != isinstance(predicted[0], str):
        raise InputError(
            f"y holds labels such as {classes.tolist()[0]!r}, and the model predicts ones such as "
            f"{predicted[:1].tolist()[0]!r}. Give y the type that it had in training."
        )
    return float(np.average(classes[codes] == predicted, weights=read_weights(sample_weight, len(codes))))


def r2(model: BaseEstimator, y: ArrayLike, predicted: np.ndarray, sample_weight: ArrayLike = None) -> float:
    """Return the coefficient of determination."""
    from sklearn.metrics import r2_score

    y, weights = read_targets(model, y, len(predicted)), read_weights(sample_weight, len(predicted))
    return float(r2_score(y, predicted, sample_weight=weights))
