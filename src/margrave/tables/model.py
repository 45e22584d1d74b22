"""A model together with its preprocessing, which takes tables as they come."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import index
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import ClassifierTags, Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from margrave.cluster import is_collection, lazy_on_dask
from margrave.inputs.estimator import Estimator, exported_by
from margrave.inputs.scores import accuracy, r2
from margrave.inputs.targets import read_labels, read_targets
from margrave.runtime.aliases import ArrayLike, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.tables.columns.schema import KINDS, MATRIX, Column, Schema, Values
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, REGRESSION, Target, read_target, task_for
from margrave.tables.dataset import Dataset, Selection
from margrave.tables.encoding.encoder import Encoder, fields_of, record_of
from margrave.tables.encoding.parts import NumberPart
from margrave.tables.evaluation.metrics import Scorecard
from margrave.tables.files.frames import as_table
from margrave.tables.partitions import ThisProcess
from margrave.tables.survey import read_dataset
from margrave.tables.table import ReadOptions, Table, counted, match_names
from margrave.tables.training import TextBayes, Trained, best_of, suited, task_of, train

_takes_a_table = substitute(
    X="""X : table
    A pandas, Polars or Arrow table, a dict of columns, a list of rows, a dict of one row's cells, an
    array, a sparse matrix or a file's path. Later tables are matched to the first by their columns' names."""
)


def _forwarded(method: str, summary: str) -> Callable[..., np.ndarray]:
    """Make a method that hands a table's features to the estimator's own, and exists only if that does."""

    def call(self: "TableModel", X: ArrayLike) -> np.ndarray:
        """

        Parameters
        ----------
        %(X)s

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            What the estimator's method of this name returns.
        """
        features = self.encode(self.values(X))
        return getattr(self.scorer_, method)(features)

    def exists(model: "TableModel") -> bool:
        inner = vars(model).get("estimator_", model.estimator)
        return method == "decision_function" if inner is None else hasattr(inner, method)

    call.__name__, call.__doc__ = method, summary + (call.__doc__ or "")
    return available_if(exists)(lazy_on_dask(_takes_a_table(call)))


@exported_by("margrave.tables")
class TableModel(Estimator):
    """Reads each column for what it is, prepares it as `estimator` needs, and trains that.

    Parameters
    ----------
    estimator : estimator, default=None
        Any classifier, regressor or outlier detector. None is `SVC()` or `SVR()`, as the target suggests.
    target : str, default=None
        The column of X to predict, where `fit` is given no y.
    kinds : dict, default=None
        By column name, "number", "category", "date", "text" or "ignore", in place of what the cells suggest.
    scaling : {"standard", "range", "none"}, default="standard"
        Whether an SVM's numbers are scaled to mean 0 and variance 1, from 0 to 1, or not at all.
    decimal : {".", ","}, default=None
        The decimal mark of numbers that are written as text. None works it out from the cells.
    date_order : {"dmy", "mdy"}, default=None
        Whether 03/04/2024 starts with the day or with the month. None works it out from the cells.
    missing : sequence of str, default=()
        More spellings of a missing value, such as "-999".

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator, which takes the prepared features.
    columns_ : list of Column
        Each column of the training table, with its `name`, its `kind`, and a `remark` if it is left out.
    task_ : {"classification", "regression", "outliers"}
        What the model does.
    classes_ : ndarray of shape (n_classes,)
        A classifier's labels.
    target_ : str or None
        The name of the column that was predicted, if it was in the table.
    n_rows_, n_features_in_ : int
        The numbers of rows that were learnt, and of columns other than the target.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Those columns' names, if the table had any.
    schema_, encoder_, target_scale_, scorer_ : object
        The stages of a prediction: reading cells, making features, scaling a target, and scoring features.

    Examples
    --------
    >>> from margrave.tables import TableModel
    >>> pets = {"weight": ["4 kg", "5 kg", "30 kg", "34 kg"], "pet": ["cat", "cat", "dog", "dog"]}
    >>> TableModel(target="pet").fit(pets).predict({"Weight": 28.5}).tolist()
    ['dog']
    """

    _fitted_attributes = frozenset(
        [
            "schema_",
            "encoder_",
            "target_scale_",
            "estimator_",
            "_word_model",
            "task_",
            "n_rows_",
            "n_features_in_",
            "feature_names_in_",
        ]
    )

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        target: str | None = None,
        kinds: Mapping[str, str] | None = None,
        scaling: str = "standard",
        decimal: str | None = None,
        date_order: str | None = None,
        missing: Sequence[str] = (),
    ) -> None:
        self.estimator, self.target, self.kinds, self.scaling = estimator, target, kinds, scaling
        self.decimal, self.date_order, self.missing = decimal, date_order, missing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Until it has seen a target, the default counts as a classifier, so that its folds are stratified.
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        if (inner := vars(self).get("estimator_", self.estimator)) is not None:
            theirs = get_tags(inner)
            tags.estimator_type = theirs.estimator_type
            tags.classifier_tags, tags.regressor_tags = theirs.classifier_tags, theirs.regressor_tags
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "estimator_" in vars(self)

    @_takes_a_table
    def fit(self, X: ArrayLike, y: ArrayLike = None) -> Self:
        """Learn y, or else the column `target`. Any row that is left out is reported in a warning.

        Parameters
        ----------
        %(X)s
        y : array-like of shape (n_samples,), default=None
            The labels or amounts to predict.

        Returns
        -------
        TableModel
            This model.
        """
        table, kinds = self.as_table(X), dict(self.kinds or {})
        if not len(table):
            raise InputError("X has no rows or no columns. Give a table with cells in it.")
        task = None if self.estimator is None else task_of(self.estimator)
        target: Target | str | None = self.target
        if y is not None and task != OUTLIERS:
            if (
                task := task or task_for(as_table({"y": np.asarray(y).ravel()}, table.source.options))
            ) == REGRESSION:
                target = Target(task, read_targets(self, y, len(table)))
            else:
                target = Target(task, *read_labels(self, y, len(table))[::-1])
            # The column of answers must not be a feature.
            kinds |= dict.fromkeys(match_names(filter(None, [self.target]), table.names).values(), "ignore")
        dataset = read_dataset(ThisProcess(), [[table]], target, task, lambda _: kinds)
        for reason, count in dataset.skipped.items():
            warnings.warn(f"Left out {counted(count, 'row')} {reason}.", stacklevel=2)
        return self.fit_dataset(dataset)

    def fit_dataset(self, dataset: Dataset, rows: Selection = None) -> Self:
        """Learn from all or some rows of a table that is already understood."""
        from margrave.svm import SVC, SVR

        default = SVR if dataset.target.task == REGRESSION else SVC
        estimator = default() if self.estimator is None else clone(self.estimator)
        dataset = suited(dataset, estimator)
        self._adopt(dataset.schema, train(estimator, self.scaling, dataset, rows))
        return self

    def _adopt(self, schema: Schema, trained: Trained) -> None:
        self.schema_, self.task_ = schema, task_of(trained.estimator)
        self.encoder_, self.target_scale_, self.estimator_, self._word_model, self.n_rows_ = trained
        self.n_features_in_ = schema.matrix_width or len(schema.inputs)
        self.__dict__.pop("feature_names_in_", None)
        if schema.has_header and not schema.matrix_width:
            self.feature_names_in_ = np.array(schema.inputs, object)

    @property
    def columns_(self) -> list[Column]:
        return self.schema_.columns

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @classes_.setter
    def classes_(self, labels: np.ndarray) -> None:
        best_of(self.estimator_).classes_ = labels

    @property
    def target_(self) -> str | None:
        return None if self.schema_.target is None else self.schema_.target.name

    @property
    def scorer_(self) -> BaseEstimator | TextBayes:
        return (
            self.estimator_
            if self._word_model is None
            else TextBayes(best_of(self.estimator_), self._word_model)
        )

    def as_table(self, X: ArrayLike) -> Table:
        """Wrap X, to be read with this model's options."""
        if is_collection(X):
            raise InputError(
                "A TableModel takes a Dask collection only to predict. Call X.compute() first, "
                "or train on the files with 'margrave train --scheduler'."
            )
        return as_table(X, self._read_options())

    def _read_options(self) -> ReadOptions:
        return ReadOptions(decimal=self.decimal, date_order=self.date_order, missing=self.missing)

    def values(self, X: ArrayLike) -> Values:
        """Parse the model's columns in X."""
        check_is_fitted(self)
        self._require_intact(self.schema_.matrix_width or len(self.schema_.inputs))
        return self.schema_.read(self.as_table(X))

    def encode(self, values: Values) -> Any:
        """Make the features that `scorer_` takes."""
        inputs = self.encoder_.transform(values)
        return inputs[0] if self._word_model is None else inputs

    def predict_features(self, features: Any) -> np.ndarray:
        """Predict from the result of `encode`, with amounts in the target's own unit."""
        predictions, part = self.scorer_.predict(features), self.target_scale_
        if self.task_ != REGRESSION:
            return predictions
        return predictions * (part.scale if np.isfinite(part.scale) else 0) + part.shift

    @lazy_on_dask
    @_takes_a_table
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict each row's class or amount.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        ndarray of shape (n_samples,)
            A model of outliers gives 1 inside and -1 outside.
        """
        return self.predict_features(self.encode(self.values(X)))

    predict_proba = _forwarded("predict_proba", "Return each class's probability.")
    predict_joint_log_proba = _forwarded("predict_joint_log_proba", "Return ln P(class) + ln p(row | class).")
    decision_function = _forwarded("decision_function", "Return the estimator's decision values.")

    def read_answers(self, table: Table) -> tuple[Target, np.ndarray]:
        """Return a table's own answers, and mark the rows that have one."""
        name, like = self.schema_.find_answers(table), Target(self.task_)
        if self.task_ == CLASSIFICATION:
            like.classes = self.classes_
        target = read_target(table, name, self.schema_.target, like)
        if not (known := target.is_known).all():
            first = table.row_number(int(known.argmin()))
            table.source.skip(int((~known).sum()), f"with no {name!r}", f"the first being row {first}")
        return target, known

    def scorecard(self, table: Table) -> Scorecard:
        """Score the rows of a table that have an answer."""
        if self.task_ == OUTLIERS:
            return Scorecard.of(Target(OUTLIERS), self.predict(table))
        predicted, (truth, known) = self.predict(table), self.read_answers(table)
        return Scorecard.of(truth.take(known), predicted[known], len(getattr(self, "classes_", ())))

    @_takes_a_table
    def score(self, X: ArrayLike, y: ArrayLike = None, sample_weight: ArrayLike = None) -> float:
        """Score the predictions against y, or else against the target column of X.

        Parameters
        ----------
        %(X)s
        y, sample_weight : array-like of shape (n_samples,), default=None
            The right answers, and how much each counts. Weights need y.

        Returns
        -------
        float
            The accuracy, R² for regression, or without y the share of outliers.
        """
        if y is not None:
            predicted = np.asarray(self.predict(X))
            return (r2 if self.task_ == REGRESSION else accuracy)(self, y, predicted, sample_weight)
        if sample_weight is not None:
            raise InputError("sample_weight needs y, with an answer for each weight. Give the target as y.")
        check_is_fitted(self)
        return self.scorecard(self.as_table(X)).score

    def export_state(self) -> State:
        self._require_intact(self.schema_.matrix_width or len(self.schema_.inputs))
        return {
            "estimator": self.estimator_,
            "word_model": self._word_model,
            "columns": list(map(fields_of, self.columns_)),
            "encoder": self.encoder_.export(),
            "target_scale": [self.target_scale_.shift, self.target_scale_.scale],
            "shape": [self.n_rows_, self.n_features_in_],
            "has_header": self.schema_.has_header,
            "first_index": self.schema_.first_index,
        }

    def import_state(self, state: State) -> None:
        """Format 1 lacks some fields of the columns and the parts. Their defaults are how it behaved."""
        self._read_options()  # These parameters are used at prediction, so they too must be sound.
        columns, (rows, width) = [record_of(Column, each) for each in state["columns"]], state["shape"]
        layout = {key: state[key] for key in ("has_header", "first_index")}
        schema = replace(record_of(Schema, layout | {"columns": []}), columns=columns)
        schema.matrix_width = index(width) * (columns[-1].kind == MATRIX)
        if not schema.used or not {column.kind for column in columns} <= {*KINDS, "target", MATRIX}:
            raise InputError("its columns are of unknown kinds")
        encoder, models = Encoder.restore(state["encoder"], schema), (state["estimator"], state["word_model"])
        if sum(map(encoder.width, encoder.parts)) != sum(
            each.n_features_in_ for each in models if each is not None
        ):
            raise InputError("its preprocessing does not match its model")
        shift, scale = map(float, state["target_scale"])
        self._adopt(schema, Trained(encoder, NumberPart("", 0.0, shift, scale), *models, index(rows)))

    def _take_old_pickle(self, attributes: dict[str, Any]) -> State | None:
        def plain(record: object) -> State:  # The other attributes are caches.
            return {name: value for name, value in vars(record).items() if name[0] != "_" and name != "items"}

        if "estimator_" not in attributes:
            return None
        encoder, scale, _ = map(attributes.pop, ("encoder_", "_target_scale", "task_"))
        parts = [[type(part).__name__.removesuffix("Part").lower(), plain(part)] for part in encoder.parts]
        return {
            **{key: attributes.pop(f"_{key}") for key in ("word_model", "has_header", "first_index")},
            "estimator": attributes.pop("estimator_"),
            "columns": list(map(plain, attributes.pop("columns_"))),
            "encoder": {"style": encoder.style, "parts": parts},
            "target_scale": [scale.shift, scale.scale],
            "shape": [attributes.pop("n_rows_"), attributes.pop("n_features_in_")],
        }
