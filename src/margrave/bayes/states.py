"""Checks of the arrays in a model file. Compiled loops trust their shapes."""

from typing import Any

import numpy as np

from margrave.bayes.moments import Moments


def checked(array: Any, shape: tuple[int, ...], least: float = -np.inf) -> np.ndarray:
    array = np.ascontiguousarray(array, np.float64)
    if array.shape != shape:
        raise ValueError(f"it holds an array of shape {array.shape} in place of {shape}")
    if not (np.isfinite(array) & (array >= least)).all():
        raise ValueError("it holds a number that is out of range")
    return array


def export_moments(moments: Moments) -> dict[str, Any]:
    return {name: getattr(moments, name) for name in ("weight", "mean", "scatter", "overlap")}


def import_moments(state: dict[str, Any], classes: int, width: int, full: bool = False) -> Moments:
    shape = classes, width
    has_overlap = full and state["overlap"] is not None
    return Moments(
        checked(state["weight"], shape, least=0),
        checked(state["mean"], shape),
        checked(state["scatter"], (*shape, width)) if full else checked(state["scatter"], shape, least=0),
        checked(state["overlap"], (classes, 2, width, width)) if has_overlap else None,
    )
