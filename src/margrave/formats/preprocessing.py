"""The part of a `TableModel`'s preprocessing that an export can carry: scaling columns of numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Preprocessing:
    """Feature k is (x[columns[k]] - shift[k])·gain[k], with fill[k] for NaN, or if `is_flag[k]`, 1 for NaN.

    x has `width` columns: those of the table that the model uses, in order. A regressor's output is then
    multiplied by `target_scale` and moved by `target_shift`.
    """

    width: int
    columns: np.ndarray
    shift: np.ndarray
    gain: np.ndarray
    fill: np.ndarray
    is_flag: np.ndarray
    target_shift: float = 0.0
    target_scale: float = 1.0
    first_index: int = 1

    def is_identity(self) -> bool:
        keeps_all = np.array_equal(self.columns, np.arange(self.width))
        return keeps_all and not self.shift.any() and bool((self.gain == 1).all())


def unwrap(model: Any) -> tuple[Any, Preprocessing | None]:
    """The estimator inside a table model or a search, and what prepares its input."""
    preprocessing = None
    if hasattr(model, "encoder_"):
        model, preprocessing = model.estimator_, _preprocessing_of(model)
    return getattr(model, "best_estimator_", model), preprocessing


def _preprocessing_of(model: Any) -> Preprocessing:
    from margrave.tables.examples import MATRIX
    from margrave.tables.matching import UNUSED
    from margrave.tables.parts import NumberPart

    for column in model.columns_:
        if column.kind not in ("number", MATRIX, *UNUSED):
            raise ValueError(
                f"its column {column.name!r} is read as a {column.kind}, and an export takes numbers only. "
                "Keep it as .margrave, or train on columns of numbers"
            )
    parts = model.encoder_.parts
    if model.columns_[-1].kind == MATRIX and not parts[0].tf_idf:
        kept, gain = parts[0].kept, parts[0].weights
        zeros = np.zeros(len(kept))
        gain = zeros + 1 if gain is None else gain
        steps = Preprocessing(
            model.n_features_in_, kept.astype(np.intp), zeros, gain, zeros + np.nan, zeros > 0
        )
        steps.first_index = model._first_index
    elif all(isinstance(part, NumberPart) for part in parts):
        rows = [
            (column, 0.0, 1.0, 0.0, True)
            if is_flag
            else (column, part.shift, 1 / part.scale, part.fill, False)
            for column, part in enumerate(parts)
            for is_flag in range(part.width)
        ]
        columns, shift, gain, fill, is_flag = map(np.array, zip(*rows, strict=True))
        steps = Preprocessing(len(parts), columns, shift, gain, fill, is_flag)
    else:
        raise ValueError(
            "its preprocessing bins or reweights values, which an export cannot. Keep it as .margrave"
        )
    target = model._target_scale
    steps.target_shift, steps.target_scale = target.shift, target.scale if np.isfinite(target.scale) else 0.0
    return steps
