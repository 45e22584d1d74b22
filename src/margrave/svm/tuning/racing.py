"""A grid search that needs only the winner, and so drops a candidate as soon as it cannot win.

This is the search behind OpenCV's `trainAuto`. It chooses as a search of every point on every fold would.
"""

import copy
import itertools
from collections.abc import Sequence

import numpy as np
from sklearn.base import is_classifier

from margrave.svm.base import BaseSVM
from margrave.svm.gamma import resolve_gamma
from margrave.svm.tuning.folds import fit_folds
from margrave.svm.tuning.shuffled_folds import shuffled_folds

# The folds of a round share their kernel values, and candidates are dropped between rounds.
_ROUND = 2


def race(
    estimator: BaseSVM,
    X: np.ndarray,
    y: np.ndarray,
    axes: dict[str, list[float]],
    folds: int,
    *,
    extends_gamma: bool,
) -> BaseSVM:
    """Fit a copy of `estimator` with the first of the best points, where the first axis varies slowest.

    With `extends_gamma`, a γ that suits the data's scale is tried too, if the grid misses that scale.
    """
    estimator._read_training_data(X, None)  # This names a bad value by its row in X, and not in a fold.
    axes = _suited(axes, str(estimator.kernel), X, extends_gamma)
    points = list(itertools.product(*axes.values()))
    candidates = [copy.copy(estimator) for _ in points]  # `clone` takes as long as a small fit.
    for candidate, values in zip(candidates, points, strict=True):
        candidate.__dict__.update(zip(axes, values, strict=True))
    splits = shuffled_folds(y, folds, stratified=is_classifier(estimator))
    # With one value of y left to learn from, every candidate would answer alike.
    splits = [(kept, held) for kept, held in splits if len(kept) and y[kept].min() < y[kept].max()]
    return candidates[_winner(candidates, X, y, splits)].fit(X, y)


def _suited(
    axes: dict[str, list[float]], kernel: str, X: np.ndarray, extends_gamma: bool
) -> dict[str, list[float]]:
    """The axes without the values that make no sense for this kernel and data."""
    axes = dict(axes)
    if kernel == "intersection":
        del axes["gamma"]  # OpenCV stores it, and the kernel does not use it.
    elif "gamma" in axes and extends_gamma:
        # OpenCV's default grid suits features of about unit size, up to one step past its end.
        gammas, natural = axes["gamma"], resolve_gamma(kernel, "variance", X, np.ones(len(X)))
        if not gammas[0] <= natural <= gammas[-1] ** 2 / gammas[-2]:
            axes["gamma"] = [*gammas, natural]
    if "degree" in axes and (X.min() < 0 or min(axes["coef0"]) < 0):  # A fractional power would be undefined.
        axes["degree"] = sorted({float(max(1, round(degree))) for degree in axes["degree"]})
    return axes


def _winner(
    candidates: Sequence[BaseSVM],
    X: np.ndarray,
    y: np.ndarray,
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
) -> int:
    """The first candidate with the least loss over all folds: wrong labels, or squared errors.

    Losses only grow. So once an early leader's total is known, a candidate that has passed it has lost.
    """

    counts_labels = is_classifier(candidates[0])

    def loss(model: BaseSVM, held_out: np.ndarray, rows: np.ndarray) -> float:
        misses = model.predict(held_out) - y[rows].astype(np.float64)
        return float(np.count_nonzero(misses) if counts_labels else misses @ misses)

    def add_losses(numbers: np.ndarray, folds: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        if len(numbers) and folds:
            outcomes = fit_folds([candidates[number] for number in numbers], X, y, None, folds, loss)
            # As in OpenCV, a point that cannot be trained, such as an infeasible ν, is passed over.
            totals[numbers] += [
                sum(np.inf if one.value is None else one.value for one in row) for row in outcomes
            ]

    totals, everyone = np.zeros(len(candidates)), np.arange(len(candidates))
    add_losses(everyone, splits[:_ROUND])
    leader = int(totals.argmin())
    add_losses(np.array([leader]), splits[_ROUND:])
    for start in range(_ROUND, len(splits), _ROUND):
        can_win = np.where(everyone < leader, totals <= totals[leader], totals < totals[leader])
        add_losses(np.flatnonzero(can_win), splits[start : start + _ROUND])
    return int(totals.argmin())
