"""What fitting a `TableModel` takes, whether the rows are in memory or in partitions."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.utils import get_tags

from margrave.inputs.parameters import require_choice
from margrave.tables.encoding import SCALINGS, Encoder
from margrave.tables.examples import Examples
from margrave.tables.parts import NumberPart
from margrave.tables.targets import CLASSIFICATION, REGRESSION, Target
from margrave.tables.text_bayes import sparse_bayes

LARGE_TABLE = 100_000  # Rows.


class Learnt(NamedTuple):
    """`models` are the estimator, and then the model of the table's words if there is one."""

    encoder: Encoder
    target_scale: NumberPart
    models: list[Any]
    rows: int


def scaling_for(estimator: Any, scaling: str) -> str:
    require_choice("scaling", scaling, SCALINGS)
    kernel = getattr(estimator, "kernel", None)
    if kernel == "precomputed":
        raise ValueError("A precomputed kernel takes no table. Name a kernel, or use the estimator alone.")
    # The histogram kernels need values of at least zero.
    return "positive" if scaling != "none" and kernel in ("chi2", "intersection") else scaling


def learners(estimator: Any, encoder: Encoder, examples: Examples) -> list[tuple[Any, Any]]:
    """Each of `Learnt.models`, not yet fitted, with its features."""
    features, counts = encoder.transform(examples.values), None
    if encoder.style == "frame":
        features, counts = features
    elif encoder.style == "counts" and get_tags(estimator).input_tags.positive_only:
        _require_counts(examples)
    found = [] if features is None else [(estimator, features)]
    return found if counts is None else [*found, (sparse_bayes(estimator, counts), counts)]


def answers_of(target: Target, scale: NumberPart | None = None) -> Any:
    """An estimator's y."""
    if target.task == REGRESSION:
        return target.values if scale is None else scale.scale_values(target.values)
    if target.task != CLASSIFICATION:
        return None
    if (
        len(target.values) > LARGE_TABLE
        and target.classes.dtype == object
        and isinstance(target.classes[0], str)
    ):
        return pl.Series(target.classes.tolist()).gather(target.values)  # Spares a Python object a row.
    return target.classes[target.values]


def _require_counts(examples: Examples) -> None:
    for column in examples.columns:
        if column.kind == "number" and (least := np.fmin.reduce(examples.values[column.name])) < 0:
            raise ValueError(
                f"Column {column.name!r} holds {least:g}, and this model takes counts, never below zero. "
                "Use naive-bayes, or leave the column out."
            )
