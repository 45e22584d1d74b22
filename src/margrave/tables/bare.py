"""An estimator without preprocessing, such as one from an OpenCV or LIBSVM file, applied to tables."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.utils import get_tags

from margrave.tables.categories import differ_by_case
from margrave.tables.columns import Column, mostly, probe
from margrave.tables.dates import SECONDS_A_DAY, parse_dates, read_dates
from margrave.tables.encoding import Encoder
from margrave.tables.examples import MATRIX
from margrave.tables.matching import match_columns, read_matrix
from margrave.tables.model import TableModel, task_of
from margrave.tables.numbers import parse_numbers
from margrave.tables.parts import NumberPart
from margrave.tables.table import Table, numbered_names
from margrave.tables.targets import label_text

WIDEST_TABLE = 100_000  # A wider model takes only sparse data.


def as_table_model(model: Any) -> TableModel:
    return model if isinstance(model, TableModel) else BareModel.around(model)


class BareModel(TableModel):
    """Matches a table's columns to a fitted estimator's features and parses them, but changes no value."""

    _categories: dict[str, np.ndarray]

    @classmethod
    def around(cls, estimator: Any) -> "BareModel":
        model = cls(estimator)
        model.estimator_, model.task_ = estimator, task_of(estimator)
        model.n_features_in_ = width = estimator.n_features_in_
        model._has_header, model._first_index = hasattr(estimator, "feature_names_in_"), 1
        model._word_model, model._target_scale = None, NumberPart("")
        names = (
            list(estimator.feature_names_in_)
            if model._has_header
            else numbered_names(min(width, WIDEST_TABLE))
        )
        model._categories = {names[at]: known for at, known in _known_categories(estimator).items()}
        number = _NumberOrDate if hasattr(estimator, "likelihoods_") else Column
        model.columns_ = [
            _category(name, model._categories[name]) if name in model._categories else number(name, "number")
            for name in names
        ]
        model.encoder_ = Encoder("plain", [NumberPart(name) for name in names])
        return model

    def values(self, X: Any) -> dict[str, Any]:
        table = self.as_table(X)
        # A LIBSVM file states no width. Its model takes any, and counts features that no vector has.
        first_index = getattr(getattr(self.estimator_, "_origin", None), "first_index", None)
        if table.matrix is not None and first_index is not None:
            width = table.matrix.shape[1] - first_index * table.indexed
            return {MATRIX: read_matrix(table, first_index, max(width, self.n_features_in_))}
        if table.matrix is not None and not self._categories and not self._has_header:
            is_zero_based = table.indexed and (table.matrix.indices == 0).any()
            return {MATRIX: read_matrix(table, int(not is_zero_based), self.n_features_in_)}
        values = super().values(table)
        if not get_tags(self.estimator_).input_tags.allow_nan:
            for name, cells in values.items():
                if (gaps := np.isnan(cells)).any():
                    place = table.place(
                        match_columns(table, self.columns_, self._has_header)[name], int(gaps.argmax())
                    )
                    raise ValueError(f"{place} is empty, and this model needs every value. Fill it in.")
        return values

    def encode(self, values: dict[str, Any]) -> Any:
        if MATRIX in values and not self._has_header:
            return values[MATRIX]
        cells = {
            name: self._categories[name][own] if name in self._categories else own
            for name, own in values.items()
        }
        if not self._has_header:
            return np.column_stack(list(cells.values()))
        return pl.DataFrame([_series(name, own) for name, own in cells.items()])


class _NumberOrDate(Column):
    """`NaiveBayes` takes dates as seconds, and does not record which of its columns held them."""

    def read(self, table: Table, name: str) -> np.ndarray:
        if not table.cells(name).dtype.is_numeric():
            sample = probe(table, name)
            numbers, strays, _ = parse_numbers(sample, name, guess=True)
            if not mostly(numbers, strays) and mostly(*parse_dates(sample, name, guess=True)[:2]):
                return read_dates(table, name).values * SECONDS_A_DAY
        return super().read(table, name)


def _category(name: str, categories: np.ndarray) -> Column:
    levels = list(map(label_text, categories[:-1]))
    return Column(name, "category", levels=levels, keeps_case=differ_by_case(levels))


def _series(name: str, cells: np.ndarray) -> pl.Series:
    return pl.Series(name, cells.tolist(), strict=False) if cells.dtype == object else pl.Series(name, cells)


def _known_categories(estimator: Any) -> dict[int, np.ndarray]:
    """By position, each categorical column's values and then None, which the code for "missing" picks."""
    known = dict(enumerate(getattr(estimator, "categories_", [])))
    for at, fields in enumerate(getattr(estimator, "distributions_", {}).values()):
        if "categories" in fields:
            known[at] = fields["categories"]
    return {at: np.fromiter([*values, None], object) for at, values in known.items()}
