"""An estimator without preprocessing, such as one from an OpenCV or LIBSVM file, applied to tables."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from margrave.runtime.errors import InputError
from margrave.tables.cells.categories import NO_CODE, differ_by_case, label_text
from margrave.tables.cells.text import SECONDS_A_DAY
from margrave.tables.columns.schema import MATRIX, Column, Schema, Values, read_matrix
from margrave.tables.columns.statistics import ColumnStats
from margrave.tables.encoding.encoder import Encoder
from margrave.tables.encoding.parts import NumberPart
from margrave.tables.files.frames import as_column
from margrave.tables.fitted import Trained, best_of
from margrave.tables.model import TableModel
from margrave.tables.table import Table, numbered_names
from margrave.tables.training import style_for

WIDEST_TABLE = 100_000  # A wider model takes only sparse data.


def as_table_model(model: BaseEstimator) -> TableModel:
    return model if isinstance(model, TableModel) else BareModel(model)


class BareModel(TableModel):
    """Matches a table's columns to a fitted estimator's features and parses them, but changes no value."""

    def __init__(self, estimator: BaseEstimator) -> None:
        super().__init__(estimator)
        given, width = list(getattr(estimator, "feature_names_in_", ())), estimator.n_features_in_
        names, fitted = given or numbered_names(min(width, WIDEST_TABLE)), best_of(estimator)
        known = dict(enumerate(getattr(fitted, "categories_", ())))
        for at, own in enumerate(getattr(fitted, "distributions_", {}).values()):
            known |= {at: own["categories"]} if "categories" in own else {}
        columns, self._categories = [Column(name, "number") for name in names], {}
        for at, values in known.items():
            levels = list(map(label_text, values))
            columns[at] = Column(names[at], "category", levels=levels, keeps_case=differ_by_case(levels))
            self._categories[names[at]] = np.fromiter([*values, None], object)  # A gap's code picks None.
        encoder = Encoder("plain", [NumberPart(name) for name in names])
        self._adopt(Schema(columns, bool(given)), Trained(encoder, estimator))
        self.n_features_in_ = width

    def __reduce__(self) -> tuple[Any, ...]:
        return BareModel, (self.estimator_,)

    def _read(self, table: Table) -> Values:
        schema = self.schema_
        # A LIBSVM file states no width. Its model takes any, and counts features that no vector has.
        first_index = getattr(getattr(self.estimator_, "origin_", None), "first_index", None)
        if table.matrix is not None and first_index is not None:
            width = table.matrix.shape[1] - first_index * table.indexed
            return {MATRIX: read_matrix(table, first_index, max(width, self.n_features_in_))}
        if table.matrix is not None and not self._categories and not schema.has_header:
            is_zero_based = table.indexed and (table.matrix.indices == 0).any()
            return {MATRIX: read_matrix(table, int(not is_zero_based), self.n_features_in_)}
        matches, columns = schema.match(table) if table.matrix is None else {}, list(schema.columns)
        # `NaiveBayes` takes dates as seconds, and does not record which of its columns held them.
        for at, column in enumerate(columns if matches and style_for(self.estimator_) == "frame" else ()):
            if column.kind == "number":
                stats, _ = ColumnStats.of(table, matches[column.name])
                columns[at] = (
                    Column(column.name, "date") if stats.dates.count > stats.numbers.count else column
                )
        values = replace(schema, columns=columns).read(table)
        values |= {each.name: values[each.name] * SECONDS_A_DAY for each in columns if each.kind == "date"}
        for name, own in {} if get_tags(self.estimator_).input_tags.allow_nan else values.items():
            if (gaps := np.isnan(own)).any():
                place = table.place(matches[name], int(gaps.argmax()))
                raise InputError(f"{place} is empty, and this model needs every value. Fill it in.")
        return values

    def encode(self, values: Values) -> Any:
        if MATRIX in values and not self.schema_.has_header:
            return values[MATRIX]
        cells = {
            name: self._categories[name][own.clip(NO_CODE)] if name in self._categories else own
            for name, own in values.items()
        }
        if not self.schema_.has_header:
            return np.column_stack(list(cells.values()))
        return pa.table({name: as_column(own) for name, own in cells.items()})
