"""The part of a `TableModel`'s preprocessing that LIBSVM's and OpenCV's files can carry: scaling numbers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator

from margrave.runtime.errors import InputError

if TYPE_CHECKING:
    from margrave.tables import TableModel


@dataclass
class Preprocessing:
    """How a row x, made of the `width` columns that a table model uses, becomes its estimator's features.

    Feature k is (x[columns[k]] - shift[k])·gain[k], where fill[k] takes the place of a NaN. If `is_flag[k]`,
    it is instead 1 for a NaN and otherwise 0. A regressor's output is multiplied by `target_scale`, and then
    `target_shift` is added.
    """

    width: int
    columns: np.ndarray
    shift: np.ndarray
    gain: np.ndarray
    fill: np.ndarray
    is_flag: np.ndarray
    target_shift: float = 0.0
    target_scale: float = 1.0
    first_index: int = 1  # The index that column 0 had in the LIBSVM data file, if there was one.

    def is_identity(self) -> bool:
        keeps_all = np.array_equal(self.columns, np.arange(self.width))
        return keeps_all and not self.shift.any() and bool((self.gain == 1).all())


def unwrap(model: BaseEstimator) -> tuple[BaseEstimator, "TableModel | None"]:
    """The estimator inside a table model or a search, and the table model if there is one."""
    from margrave.tables.fitted import best_of
    from margrave.tables.model import TableModel

    if isinstance(model, TableModel):
        return best_of(model.estimator_), model
    return best_of(model), None


def preprocessing_of(model: "TableModel") -> Preprocessing:
    from margrave.tables.columns import MATRIX, UNUSED
    from margrave.tables.encoding.parts import NumberPart, SparsePart

    for column in model.columns_:
        if column.kind not in ("number", MATRIX, *UNUSED):
            raise InputError(
                f"its column {column.name!r} is read as a {column.kind}, and the format takes numbers only. "
                "Write .onnx or .margrave, or train on columns of numbers"
            )
    if model.choice_:
        raise InputError(
            "the default model's preprocessing and decision rule are more than the format holds. "
            "Write .onnx or .margrave, or train with --model svc or svr"
        )
    parts = model.encoder_.parts
    numbers = [part for part in parts if isinstance(part, NumberPart)]
    if isinstance(parts[0], SparsePart) and not parts[0].tf_idf:
        kept, gain = np.asarray(parts[0].kept), parts[0].weights
        zeros = np.zeros(len(kept))
        gain = zeros + 1 if gain is None else gain
        steps = Preprocessing(
            model.n_features_in_, kept.astype(np.intp), zeros, gain, zeros + np.nan, zeros > 0
        )
        steps.first_index = model.schema_.first_index
    elif len(numbers) == len(parts):
        rows = [
            (column, 0.0, 1.0, 0.0, True)
            if is_flag
            else (column, part.shift, 1 / part.scale, part.fill, False)
            for column, part in enumerate(numbers)
            for is_flag in range(part.width)
        ]
        columns, shift, gain, fill, is_flag = map(np.array, zip(*rows, strict=True))
        steps = Preprocessing(len(parts), columns, shift, gain, fill, is_flag)
    else:
        raise InputError("its preprocessing bins or reweights values, which the format cannot. Write .onnx")
    target = model.target_scale_
    steps.target_shift, steps.target_scale = target.shift, target.scale if np.isfinite(target.scale) else 0.0
    return steps
