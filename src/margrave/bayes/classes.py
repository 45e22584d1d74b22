"""The set of classes as it grows, and their prior probabilities."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from margrave.inputs.parameters import require_choice, require_number

# Given priors may miss one by this much, as when they were typed to six decimals.
_PRIOR_TOLERANCE = 1e-5


def unite(known: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sorted union of two sets of labels, and the positions in it of each."""
    first, second = known.tolist(), new.tolist()
    labels, union = first, known
    if not set(first).issuperset(second):
        try:
            labels = sorted({*first, *second})
        except TypeError as error:
            raise ValueError(
                f"Labels such as {second[0]!r} cannot join a model with labels such as {first[0]!r}. "
                "Use one type of label throughout."
            ) from error
        union = np.array(labels, np.result_type(known, new))
        if union.tolist() != labels:  # The common type would round them.
            union = np.array(labels, object)
    index = {label: position for position, label in enumerate(labels)}
    return union, np.array([index[label] for label in first]), np.array([index[label] for label in second])


def check_priors(priors: Any, smoothing: Any) -> None:
    """Refuse what is wrong whatever the classes turn out to be."""
    require_number("prior_smoothing", smoothing, least=0)
    if isinstance(priors, str):
        require_choice("priors", priors, ("empirical", "uniform"))
    elif priors is not None:
        values = np.asarray(list(priors.values()) if isinstance(priors, Mapping) else priors, np.float64)
        if values.ndim != 1 or not (values >= 0).all():
            raise ValueError(f"Priors must be non-negative numbers, one for each class, not {priors!r}.")
        if abs(values.sum() - 1) > _PRIOR_TOLERANCE:
            raise ValueError(f"The sum of the priors should be 1, not {values.sum():g}. Divide them by it.")


def _by_label(priors: Any, classes: np.ndarray) -> Any:
    """A pandas series that is indexed by the labels, as from `value_counts`, is in no class order."""
    if hasattr(priors, "to_dict") and set(labelled := priors.to_dict()).issuperset(classes.tolist()):
        return labelled
    return priors


def require_enough_priors(priors: Any, classes: np.ndarray, complete: bool = False) -> None:
    """Refuse given priors that leave a class out. Unless `complete`, more classes may yet come."""
    if priors is None or isinstance(priors, str):
        return
    if isinstance(priors := _by_label(priors, classes), Mapping):
        if unnamed := [label for label in classes.tolist() if label not in priors]:
            raise ValueError(f"priors omits the classes {unnamed}. Use the labels exactly as they are in y.")
    elif len(priors) < len(classes) or (complete and len(priors) > len(classes)):
        raise ValueError(
            f"Number of priors must match number of classes: there are {len(priors)} and {len(classes)}. "
            "Give one for each class in sorted order, or a dict by label."
        )


def class_priors(priors: Any, smoothing: float, classes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """P(class): uniform, as given, or (class weight + λ) / (all weight + λ·classes) with λ = `smoothing`."""
    require_enough_priors(priors, classes, complete=True)
    if priors is None or isinstance(priors, str):
        mass = (weight > 0) * 1.0 if priors == "uniform" else weight + smoothing
    elif isinstance(priors := _by_label(priors, classes), Mapping):
        mass = np.array([priors[label] for label in classes.tolist()], np.float64)
    else:
        mass = np.asarray(priors, np.float64)
    if not mass[weight > 0].any():
        raise ValueError("Every class has a weight or a prior of zero. Give at least one class both.")
    return mass / mass.sum()
