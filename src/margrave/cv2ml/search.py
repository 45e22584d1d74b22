"""`trainAuto`'s search. It needs only the winner, so it drops a candidate as soon as that cannot win."""

import copy
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from margrave.cv2ml.errors import error
from margrave.cv2ml.grids import MOST_POINTS
from margrave.svm.gamma import resolve_gamma
from margrave.svm.tuning.folds import fit_folds
from margrave.svm.tuning.shuffled_folds import shuffled_folds

# The folds of a round share their kernel values, and candidates are dropped between rounds.
_ROUND = 2


def best_model(
    estimator: Any, X: np.ndarray, y: Any, axes: dict[str, list[float]], folds: int, *, extends_gamma: bool
) -> Any:
    """Fit `estimator` with the first of the best points, where the first axis varies slowest."""
    estimator._read_training_data(X, None)  # Name a bad value by its row in X, and not in a fold.
    axes = _suited(axes, estimator.kernel, X, extends_gamma)
    if (count := math.prod(map(len, axes.values()))) > MOST_POINTS:
        raise error(f"The grids have over {MOST_POINTS:,} points together. Use larger steps.")
    candidates = [copy.copy(estimator) for _ in range(count)]  # `clone` takes as long as a small fit.
    for candidate, values in zip(candidates, itertools.product(*axes.values()), strict=True):
        vars(candidate).update(zip(axes, values, strict=True))
    splits = shuffled_folds(y, folds, stratified=is_classifier(estimator))
    # With one value of y left to learn from, every candidate would answer alike.
    splits = [(kept, held) for kept, held in splits if len(kept) and y[kept].min() < y[kept].max()]
    return candidates[_winner(candidates, X, y, splits)].fit(X, y)


def _suited(axes: dict[str, list[float]], kernel: str, X: np.ndarray, extends_gamma: bool) -> dict[str, Any]:
    axes = dict(axes)
    if kernel == "intersection":
        del axes["gamma"]  # OpenCV stores it, and the kernel does not use it.
    elif "gamma" in axes and extends_gamma:
        # The default grid suits features of about unit size. Where it misses the data's scale, add that.
        gammas, natural = axes["gamma"], resolve_gamma(kernel, "variance", X, np.ones(len(X)))
        if not gammas[0] <= natural <= gammas[-1] ** 2 / gammas[-2]:
            axes["gamma"] = [*gammas, natural]
    if "degree" in axes and (X.min() < 0 or min(axes["coef0"]) < 0):  # A fractional power would be undefined.
        axes["degree"] = sorted({float(max(1, round(degree))) for degree in axes["degree"]})
    return axes


def _winner(candidates: Sequence[Any], X: np.ndarray, y: np.ndarray, splits: Sequence[Any]) -> int:
    """The first candidate with the least loss over all folds: wrong labels, or squared errors.

    Losses only grow. So once an early leader's total is known, a candidate that has passed it has lost.
    """

    counts_labels = is_classifier(candidates[0])

    def loss(model: Any, held_out: np.ndarray, rows: np.ndarray) -> float:
        misses = model.predict(held_out) - y[rows].astype(np.float64)
        return float(np.count_nonzero(misses) if counts_labels else misses @ misses)

    def add_losses(numbers: Any, folds: Sequence[Any]) -> None:
        if len(numbers) and folds:
            outcomes = fit_folds([candidates[number] for number in numbers], X, y, None, folds, loss)
            # As in OpenCV, a point that cannot be trained, such as an infeasible ν, is passed over.
            totals[numbers] += [sum(np.inf if one.error else one.value for one in row) for row in outcomes]

    totals, everyone = np.zeros(len(candidates)), np.arange(len(candidates))
    add_losses(everyone, splits[:_ROUND])
    leader = int(totals.argmin())
    add_losses([leader], splits[_ROUND:])
    for start in range(_ROUND, len(splits), _ROUND):
        can_win = np.where(everyone < leader, totals <= totals[leader], totals < totals[leader])
        add_losses(np.flatnonzero(can_win), splits[start : start + _ROUND])
    return int(totals.argmin())
