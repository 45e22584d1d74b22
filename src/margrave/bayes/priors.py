"""The classes' prior probabilities."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import TypeAlias

import numpy as np
from narwhals.dependencies import is_pandas_like_series

from margrave.inputs.parameters import require_choice, require_number
from margrave.runtime.aliases import ArrayLike
from margrave.runtime.errors import InputError

# A rule's name, or probabilities in class order or by label. A pandas series may be either.
Priors: TypeAlias = str | Sequence[float] | np.ndarray | Mapping | None
# Given priors may miss one by this much, as when they were typed to six decimals.
_PRIOR_TOLERANCE = 1e-5


def check_priors(priors: Priors, smoothing: float) -> None:
    """Refuse what is wrong whatever the classes turn out to be."""
    require_number("prior_smoothing", smoothing, least=0)
    if isinstance(priors, str):
        require_choice("priors", priors, ("empirical", "uniform"))
    elif priors is not None:
        values = np.asarray(list(priors.values()) if isinstance(priors, Mapping) else priors)
        if values.ndim != 1 or not all(
            isinstance(value, Real) and not value < 0 for value in values.tolist()
        ):
            raise InputError(f"Priors must be non-negative numbers, one for each class, not {priors!r}.")
        if not abs(values.sum() - 1) <= _PRIOR_TOLERANCE:
            raise InputError(
                f"The sum of the priors should be 1, not {float(values.sum()):g}. Divide them by it."
            )


def by_label(priors: ArrayLike, classes: np.ndarray) -> Priors:
    """Turn a pandas series into a dict if the labels index it, as they do that of `value_counts`."""
    if is_pandas_like_series(priors) and set(labelled := priors.to_dict()).issuperset(classes.tolist()):
        return labelled
    return priors


def require_enough_priors(priors: Priors, classes: np.ndarray, complete: bool = False) -> None:
    """Refuse given priors that leave a class out. Unless `complete`, more classes may yet come."""
    if priors is None or isinstance(priors, str):
        return
    if isinstance(labelled := by_label(priors, classes), Mapping):
        if unnamed := [label for label in classes.tolist() if label not in labelled]:
            raise InputError(f"priors omits the classes {unnamed}. Use the labels exactly as they are in y.")
    elif len(priors) < len(classes) or (complete and len(priors) > len(classes)):
        raise InputError(
            f"Number of priors must match number of classes: there are {len(priors)} and {len(classes)}. "
            "Give one for each class in sorted order, or a dict by label."
        )


def class_priors(priors: Priors, smoothing: float, classes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """P(class): uniform, as given, or (class weight + λ) / (all weight + λ·classes) with λ = `smoothing`."""
    require_enough_priors(priors, classes, complete=True)
    if priors is None or isinstance(priors, str):
        mass = (weight > 0) * 1.0 if priors == "uniform" else weight + smoothing
    elif isinstance(priors := by_label(priors, classes), Mapping):
        mass = np.array([priors[label] for label in classes.tolist()], np.float64)
    else:
        mass = np.asarray(priors, np.float64)
    if not mass[weight > 0].any():
        raise InputError("Every class has a weight or a prior of zero. Give at least one class both.")
    return mass / mass.sum()
