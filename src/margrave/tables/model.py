"""A model together with its preprocessing, which takes tables as they come."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from margrave.cluster import is_collection, lazy_on_dask
from margrave.inputs.targets import read_labels, read_targets
from margrave.tables.columns import KINDS, UNUSED, Column
from margrave.tables.encoding import Encoder, fields_of, style_for, suited
from margrave.tables.examples import MATRIX, Examples, prepare
from margrave.tables.frames import as_table
from margrave.tables.learning import LARGE_TABLE, Learnt, answers_of, learners, scaling_for
from margrave.tables.matching import find_truth, read_values
from margrave.tables.parts import NumberPart
from margrave.tables.scores import Scorecard
from margrave.tables.table import ReadOptions, Table
from margrave.tables.targets import (
    CLASSIFICATION,
    OUTLIERS,
    REGRESSION,
    Target,
    match_target,
    understand_target,
)
from margrave.tables.text_bayes import TextBayes

_TASKS = {"classifier": CLASSIFICATION, "regressor": REGRESSION, "outlier_detector": OUTLIERS}


def task_of(estimator: Any) -> str:
    if (kind := get_tags(estimator).estimator_type) not in _TASKS:
        raise ValueError(
            f"{type(estimator).__name__} is no classifier, regressor or outlier detector. Use one."
        )
    return _TASKS[kind]


def _inner_has(method: str) -> Any:
    def check(model: "TableModel") -> bool:
        inner = vars(model).get("estimator_", model.estimator)
        return method == "decision_function" if inner is None else hasattr(inner, method)

    return available_if(check)


class TableModel(BaseEstimator):
    """Reads each column for what it is, prepares it as `estimator` needs, and trains that.

    X is a pandas, Polars or Arrow table, a dict of columns, a list of rows, an array, a sparse matrix or a
    file's path.

    Parameters
    ----------
    estimator : estimator or None
        None is `SVC()` or `SVR()`, as the target suggests.
    target : str or None
        The column of X to predict, where `fit` is given no y.
    kinds : dict or None
        By column name, "number", "category", "date", "text" or "ignore", in place of what the cells suggest.
    scaling : "standard", "range" or "none"
        For an SVM's numbers and its regression target: to mean 0 and variance 1, from 0 to 1, or not at all.
    decimal, date_order, missing
        The decimal mark ("." or ","), "dmy" or "mdy", and more words for "no value", for cells of text.

    Attributes
    ----------
    estimator_ : the fitted estimator, which takes the prepared features
    columns_ : a `Column` for each of the training table's, with its `name`, `kind` and `remark`
    task_ : "classification", "regression" or "outliers"
    classes_, target_, n_rows_, n_features_in_
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        target: str | None = None,
        kinds: Mapping[str, str] | None = None,
        scaling: str = "standard",
        decimal: str | None = None,
        date_order: str | None = None,
        missing: Sequence[str] = (),
    ) -> None:
        self.estimator = estimator
        self.target = target
        self.kinds = kinds
        self.scaling = scaling
        self.decimal = decimal
        self.date_order = date_order
        self.missing = missing

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if (inner := vars(self).get("estimator_", self.estimator)) is not None:
            theirs = get_tags(inner)
            tags.estimator_type = theirs.estimator_type
            tags.classifier_tags, tags.regressor_tags = theirs.classifier_tags, theirs.regressor_tags
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    # Fitting

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn y, or the column `target`. Rows with an empty `target` are left out, with a warning."""
        return self.fit_examples(self._prepare(X, y))

    def fit_examples(self, examples: Examples, rows: np.ndarray | None = None) -> Self:
        """Learn from a table that is already understood: from all of it, or from the `rows` marked."""
        estimator = (
            _usual_estimator(examples.target.task) if self.estimator is None else clone(self.estimator)
        )
        scaling, style = scaling_for(estimator, self.scaling), style_for(estimator)
        examples = suited(examples, estimator)
        # A row of no weight is absent to a Bayes model, so a large table need not be copied.
        if rows is not None and (style != "frame" or len(examples) <= LARGE_TABLE):
            examples, rows = examples.take(rows), None
        encoder = Encoder.fitted(style, scaling, examples.columns, examples.values, rows)
        scale = NumberPart("")
        if examples.target.task == REGRESSION and scaling != "none":
            scale = NumberPart.scaled("", examples.target.values, "standard")
        y = answers_of(examples.target, scale)
        extras = {} if rows is None else {"sample_weight": rows.astype(np.float64)}
        models = [model.fit(X, y, **extras) for model, X in learners(estimator, encoder, examples)]
        return self.adopt(
            examples, Learnt(encoder, scale, models, len(examples) if rows is None else int(rows.sum()))
        )

    def adopt(self, layout: Examples, learnt: Learnt) -> Self:
        """Become the model that was fitted on a table with these columns."""
        self.columns_, self.task_ = layout.columns, layout.target.task
        self._has_header, self._first_index = layout.has_header, layout.first_index
        self.n_features_in_ = sum(column.kind != "target" for column in self.columns_)
        if self.columns_[-1].kind == MATRIX:
            self.n_features_in_ = layout.values[MATRIX].shape[1]
        self.encoder_, self._target_scale, models, self.n_rows_ = learnt
        self.estimator_, self._word_model = models[0], models[1] if len(models) > 1 else None
        return self

    def _prepare(self, X: Any, y: Any) -> Examples:
        table = self.as_table(X)
        task = None if self.estimator is None else task_of(self.estimator)
        if y is None or task == OUTLIERS:
            examples = prepare(table, self.target, task, self.kinds)
            if len(examples) < len(table):
                warnings.warn(f"Left out {len(table) - len(examples)} rows with no target.", stacklevel=3)
            return examples
        if task is None:
            task = understand_target(as_table({"y": np.ravel(y)}, table.source.options), "y").task
        if task == REGRESSION:
            target = Target(task, read_targets(self, y, len(table)))
        else:
            classes, codes = read_labels(self, y, len(table))
            target = Target(task, codes, classes)
        kinds = dict(self.kinds or {})
        if self.target in table.frame.columns:  # It must not give the answer away.
            kinds[str(self.target)] = "ignore"
        return prepare(table, target, task, kinds)

    # Predicting

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def target_(self) -> str | None:
        """The name of the column that was predicted in training, if it was in the table."""
        return next((column.name for column in self.columns_ if column.kind == "target"), None)

    @property
    def scorer_(self) -> Any:
        """What takes `features`: the estimator, with the model of the table's words if there is one."""
        return self.estimator_ if self._word_model is None else TextBayes(self.estimator_, self._word_model)

    def as_table(self, X: Any) -> Table:
        """X as a `Table`, to be read with this model's options."""
        if is_collection(X):
            raise ValueError(
                "A TableModel takes a Dask collection only to predict. Call X.compute() first, "
                "or train on the files with 'margrave train --scheduler'."
            )
        missing = [self.missing] if isinstance(self.missing, str) else list(map(str, self.missing))
        return as_table(X, ReadOptions(decimal=self.decimal, date_order=self.date_order, missing=missing))

    def values(self, X: Any) -> dict[str, Any]:
        """The values of the model's columns in X, as `Column` describes them."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("This TableModel is not fitted yet. Call fit first.")
        if isinstance(X, Examples):
            return X.values
        table = self.as_table(X)
        return read_values(table, self.columns_, self._has_header, self._first_index, self.n_features_in_)

    def encode(self, values: dict[str, Any]) -> Any:
        """What `scorer_` takes, from `values`."""
        features = self.encoder_.transform(values)
        if self.encoder_.style == "frame" and self._word_model is None:
            return features[0] if features[1] is None else features[1]
        return features

    def features(self, X: Any) -> Any:
        """What `scorer_` takes, from a table."""
        return self.encode(self.values(X))

    def predict_features(self, features: Any) -> np.ndarray:
        predictions = self.scorer_.predict(features)
        if self.task_ != REGRESSION:
            return predictions
        scale = self._target_scale.scale  # Infinite where the target was constant.
        return predictions * (scale if np.isfinite(scale) else 0) + self._target_scale.shift

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """Each row's class or amount. Columns are matched by name, and others are ignored."""
        return self.predict_features(self.features(X))

    @_inner_has("predict_proba")
    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        features = self.features(X)
        return self.scorer_.predict_proba(features)

    @_inner_has("predict_joint_log_proba")
    @lazy_on_dask
    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        features = self.features(X)
        return self.scorer_.predict_joint_log_proba(features)

    @_inner_has("decision_function")
    @lazy_on_dask
    def decision_function(self, X: Any) -> np.ndarray:
        features = self.features(X)
        return self.scorer_.decision_function(features)

    def truth(self, table: Table, wanted: str | None = None) -> tuple[Target, np.ndarray]:
        """A table's own answers, from the column `wanted` or the model's target, and which rows have one."""
        name = find_truth(table, wanted, self.columns_, self._has_header)
        target = match_target(table, name, self.classes_ if self.task_ == CLASSIFICATION else None)
        return target, target.known(table, name)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy, or R² for regression, against y or the target column of X."""
        if y is not None:
            mixin = RegressorMixin if getattr(self, "task_", None) == REGRESSION else ClassifierMixin
            return float(mixin.score(self, X, y, sample_weight))
        if sample_weight is not None:
            raise ValueError("sample_weight needs y, with an answer for each weight. Give the target as y.")
        card = Scorecard(self.task_)
        card.add_table(self, self.as_table(X))
        return card.score

    # Saving

    def export_state(self) -> dict[str, Any]:
        return {
            "estimator": self.estimator_,
            "word_model": self._word_model,
            "columns": list(map(fields_of, self.columns_)),
            "encoder": self.encoder_.export(),
            "target_scale": [self._target_scale.shift, self._target_scale.scale],
            "shape": [self.n_rows_, self.n_features_in_],
            "has_header": self._has_header,
            "first_index": self._first_index,
        }

    def import_state(self, state: dict[str, Any]) -> None:
        self.columns_ = [Column(**fields) for fields in state["columns"]]
        kinds = {column.kind for column in self.columns_}
        if not kinds <= {*KINDS, "target", MATRIX} or kinds <= set(UNUSED):
            raise ValueError("its columns are of unknown kinds")
        self.encoder_ = Encoder.restore(state["encoder"], self.columns_)
        self.n_rows_, self.n_features_in_ = map(int, state["shape"])
        self._has_header, self._first_index = bool(state["has_header"]), int(state["first_index"])
        shift, scale = map(float, state["target_scale"])
        self._target_scale = NumberPart("", 0.0, shift, scale)
        self.estimator_, self._word_model = state["estimator"], state["word_model"]
        self.task_ = task_of(self.estimator_)
        width = sum(map(self.encoder_.width, self.encoder_.parts))
        if width != self.estimator_.n_features_in_ + getattr(self._word_model, "n_features_in_", 0):
            raise ValueError("its preprocessing does not match its model")


def _usual_estimator(task: str) -> Any:
    from margrave.svm import SVC, SVR

    return SVR() if task == REGRESSION else SVC()
