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
from margrave.tables.columns.schema import (
    KINDS,
    MATRIX,
    Column,
    Schema,
    Values,
    read_weight_column,
    take_rows,
)
from margrave.tables.columns.target import CLASSIFICATION, OUTLIERS, REGRESSION, Target, read_target, task_for
from margrave.tables.dataset import Dataset, Examples
from margrave.tables.encoding.encoder import Encoder, fields_of, record_of
from margrave.tables.evaluation.drift import DriftWatch, Profile
from margrave.tables.evaluation.explanations import Explainer, Explanation
from margrave.tables.evaluation.metrics import BALANCED_ACCURACY, Outcomes
from margrave.tables.evaluation.scorecard import NORMAL, Scorecard
from margrave.tables.evaluation.splits import Selection
from margrave.tables.files.frames import as_table
from margrave.tables.fitted import DecisionRule, TargetScale, TextBayes, Trained, best_of
from margrave.tables.partitions import ThisProcess
from margrave.tables.survey import read_dataset, with_roles
from margrave.tables.table import ReadOptions, Table, match_names
from margrave.tables.training import fit_rule, suited, task_of, train

_takes_a_table = substitute(
    X="""X : table
    A pandas, Polars or Arrow table, a dict of columns, a list of rows, a dict of one row's cells, an
    array, a sparse matrix or a file's path. Later tables are matched to the first by their columns' names."""
)


def _warn_of(table: Table) -> None:
    for note in table.source.notes:
        warnings.warn(note, stacklevel=4)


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
        return getattr(self.trained_ if method == "decision_function" else self.scorer_, method)(features)

    def exists(model: "TableModel") -> bool:
        inner = getattr(model, "estimator_", model.estimator)
        return method != "predict_joint_log_proba" if inner is None else hasattr(inner, method)

    call.__name__, call.__doc__ = method, summary + (call.__doc__ or "")
    return available_if(exists)(lazy_on_dask(_takes_a_table(call)))


@exported_by("margrave.tables")
class TableModel(Estimator):
    """Reads each column for what it is, prepares it as `estimator` needs, and trains that.

    Parameters
    ----------
    estimator : estimator, default=None
        Any classifier, regressor or outlier detector. None is the default model, which chooses its features,
        a linear or a kernel SVM and its parameters by cross-validation, and has calibrated probabilities.
    target : str, default=None
        The column of X to predict, where `fit` is given no y.
    kinds : dict, default=None
        By column name, "number", "category", "date", "text" or "ignore", in place of what the cells suggest.
    scaling : {"standard", "range", "none"}, default="standard"
        Whether an SVM's numbers are scaled to mean 0 and variance 1, from 0 to 1, or not at all. With
        "range" or "none" and no `estimator`, the model is a plain `SVC()` or `SVR()`.
    decimal : {".", ","}, default=None
        The decimal mark of numbers that are written as text. None works it out from the cells.
    date_order : {"dmy", "mdy"}, default=None
        Whether 03/04/2024 starts with the day or with the month. None works it out from the cells.
    missing : sequence of str, default=()
        More spellings of a missing value, such as "-999".
    metric : str, default=None
        What the default model, or a search with no `scoring`, aims at: "accuracy", "balanced_accuracy",
        "roc_auc", "average_precision" or "log_loss"; "r2", "rmse" or "mae". None is accuracy or R², but
        balanced accuracy where one class has over 80 per cent of the rows.
    positive : label, default=None
        The class that ROC AUC and average precision are of. None is the rarer of two, or each of more in
        turn.
    outlier_share : float, default=None
        For a `OneClassSVM`, the share of rows like the training rows to flag, which cross-validation finds
        the boundary for. None leaves the estimator's own boundary.
    verbose : bool, default=False
        Whether the default model shows a progress bar.

    Attributes
    ----------
    estimator_ : estimator
        The fitted estimator, which takes the prepared features.
    choice_ : str
        What the default model chose, in words. It is empty for any other.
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
    schema_, encoder_, scorer_, rule_, target_scale_, trained_ : object
        The stages of a prediction: reading cells, making features, scoring them, and turning the scores into
        a class or an amount. `trained_` holds all but the first.

    Examples
    --------
    >>> from margrave.tables import TableModel
    >>> pets = {"weight": ["4 kg", "5 kg", "30 kg", "34 kg"], "pet": ["cat", "cat", "dog", "dog"]}
    >>> TableModel(target="pet").fit(pets).predict({"Weight": 28.5}).tolist()
    ['dog']
    """

    _fitted_attributes = frozenset({"schema_", "trained_", "task_", "n_features_in_", "feature_names_in_"})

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
        metric: str | None = None,
        positive: object = None,
        outlier_share: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator, self.target, self.kinds, self.scaling = estimator, target, kinds, scaling
        self.decimal, self.date_order, self.missing = decimal, date_order, missing
        self.metric, self.positive, self.outlier_share, self.verbose = (
            metric,
            positive,
            outlier_share,
            verbose,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Until it has seen a target, the default counts as a classifier, so that its folds are stratified.
        tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        if (inner := getattr(self, "estimator_", self.estimator)) is not None:
            theirs = get_tags(inner)
            tags.estimator_type = theirs.estimator_type
            tags.classifier_tags, tags.regressor_tags = theirs.classifier_tags, theirs.regressor_tags
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "trained_" in vars(self)

    @_takes_a_table
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike = None,
        sample_weight: ArrayLike = None,
        groups: ArrayLike = None,
        time: ArrayLike = None,
    ) -> Self:
        """Learn y, or else the column `target`. Skipped rows and guesses about the cells give warnings.

        Parameters
        ----------
        %(X)s
        y : array-like of shape (n_samples,), default=None
            The labels or amounts to predict.
        sample_weight : str or array-like of shape (n_samples,), default=None
            How much each row counts, or the column that says so.
        groups : str or array-like of shape (n_samples,), default=None
            Each row's group, such as a patient, or that column. No fold parts a group's rows.
        time : str or array-like of shape (n_samples,), default=None
            Each row's date or number in time, or that column. Each fold is scored on rows later than its own.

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
        table, roles = with_roles(table, groups, time, sample_weight)
        dataset = read_dataset(ThisProcess(), [[table]], target, task, lambda _: kinds, roles=roles)
        for note in dataset.notes:
            warnings.warn(note, stacklevel=2)
        return self.fit_dataset(dataset)

    def fit_dataset(self, dataset: Dataset, rows: Selection = None, *, profiles: bool = True) -> Self:
        """Learn from all or some rows of a table that is already understood.

        A model that is only to be scored needs no profile of the rows, which serves `explain` and `drift`.
        """
        rule, estimator = fit_rule(dataset, self.metric, self.positive), self.estimator
        if estimator is None and self.scaling != "standard":
            from margrave.svm import SVC, SVR

            estimator = SVR() if dataset.target.task == REGRESSION else SVC()
        if estimator is None:
            from margrave.tables.auto.search import choose_model

            trained = choose_model(dataset, rows, rule, bool(self.verbose))
        else:
            dataset = suited(dataset, estimator)
            trained = train(clone(estimator), self.scaling, dataset, rows, rule, self.outlier_share)
        trained.profile = Profile.of(dataset.schema, trained.encoder, dataset.sample) if profiles else None
        self._adopt(dataset.schema, trained)
        return self

    def _adopt(self, schema: Schema, trained: Trained) -> None:
        self.schema_, self.trained_, self.task_ = schema, trained, task_of(trained.estimator)
        self.n_features_in_ = schema.matrix_width or len(schema.inputs)
        self.__dict__.pop("feature_names_in_", None)
        if schema.has_header and not schema.matrix_width:
            self.feature_names_in_ = np.array(schema.inputs, object)

    @property
    def estimator_(self) -> BaseEstimator:
        return self.trained_.estimator

    @property
    def encoder_(self) -> Encoder:
        return self.trained_.encoder

    @property
    def target_scale_(self) -> TargetScale:
        return self.trained_.target_scale

    @property
    def rule_(self) -> DecisionRule:
        return self.trained_.rule

    @property
    def choice_(self) -> str:
        return self.trained_.choice

    @property
    def n_rows_(self) -> int:
        return self.trained_.rows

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
        return self.trained_.scorer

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
        """Parse the model's columns in X. Its notes become warnings, unless X is a `Table` and keeps them."""
        check_is_fitted(self)
        values = self._read(table := self.as_table(X))
        if table is not X:
            _warn_of(table)
        return values

    def _read(self, table: Table) -> Values:
        self._require_intact(self.schema_.matrix_width or len(self.schema_.inputs))
        return self.schema_.read(table)

    def encode(self, values: Values) -> Any:
        """Make the features that `scorer_` takes."""
        return self.trained_.encode(values)

    def predict_features(self, features: Any) -> np.ndarray:
        """Predict from the result of `encode`, with amounts in the target's own unit."""
        return self.trained_.predict(features)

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

    @_takes_a_table
    def predict_interval(self, X: ArrayLike, share: float = 0.9) -> np.ndarray:
        """Give each row of a regression an interval, from the errors on rows that were held out of training.

        The default model has such errors, and so has any model that `margrave train` scored.

        Parameters
        ----------
        %(X)s
        share : float, default=0.9
            The share of new rows whose true amounts the intervals should cover.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper ends.
        """
        predicted = self.predict_features(self.encode(self.values(X)))
        return self.trained_.interval(predicted, share)

    @_takes_a_table
    def explain(self, X: ArrayLike) -> Explanation:
        """Say what each column adds to each row's prediction. It is exact for linear and naive Bayes models.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        Explanation
            A named tuple of `prediction`, `against`, `base`, `contributions` and `columns`.
        """
        values = self.values(X)
        return Explainer(self).by_column(values)

    @_takes_a_table
    def drift(self, X: ArrayLike) -> dict[str, str]:
        """Find the columns that have moved far from training, such as dollars that became cents.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        dict
            A sentence on each such column, by its name.
        """
        values = self.values(X)
        (watch := DriftWatch(self.schema_, self.encoder_, self.trained_.profile)).see(values)
        return watch.findings()

    def read_answers(self, table: Table) -> tuple[Target, np.ndarray]:
        """Return a table's own answers, and mark the rows that have one."""
        name, like = self.schema_.find_answers(table), Target(self.task_)
        if self.task_ == OUTLIERS:  # It has no classes of its own, so all the labels are new.
            like = Target(CLASSIFICATION, classes=np.empty(0, object))
        elif self.task_ == CLASSIFICATION:
            like.classes = self.classes_
        target = read_target(table, name, self.schema_.target, like)
        if not (known := target.is_known).all():
            first = table.row_number(int(known.argmin()))
            table.source.skip(int((~known).sum()), f"with no {name!r}", f"the first being row {first}")
        return target, known

    def scorecard(self, table: Table, weight: str | None = None) -> Scorecard:
        """Score the rows of a table that have an answer. A model of outliers can do without answers."""
        values, rows = self.values(table), np.arange(len(table))
        weights = None if weight is None else read_weight_column(table, weight)
        if self.task_ == OUTLIERS and not self.schema_.has_answers(table):
            return self.score_examples(Examples(values, Target(OUTLIERS), weights, rows))
        truth, known = self.read_answers(table)
        if not known.any():
            return Scorecard.empty(self.task_, truth.classes, len(getattr(self, "classes_", ())))
        values = values if known.all() else take_rows(values, known)
        card = self.score_examples(
            Examples(
                values,
                truth.take(known),
                weights if weights is None else weights[known],
                rows[known] + table.row_number(0),
            )
        )
        return replace(card, known=len(getattr(self, "classes_", ())))

    def score_examples(self, examples: Examples) -> Scorecard:
        features, truth, count = self.encode(examples.values), examples.target, len(examples.ranks)
        weights = np.ones(count) if examples.weights is None else examples.weights
        if self.task_ == REGRESSION:
            predicted, scores, are_log_odds = self.predict_features(features), np.empty((count, 0)), False
        else:
            predicted, scores, are_log_odds = self.trained_.judge(features, truth.classes)
        if truth.task == OUTLIERS:
            truth = Target(CLASSIFICATION, np.zeros(count, np.intp), np.array([NORMAL], object))
        return Scorecard.of(
            self.task_,
            Outcomes(truth.values, predicted, weights, examples.ranks, scores, are_log_odds),
            truth.classes,
        )

    def summarise(
        self, card: Scorecard, metric: str | None = None, positive: object = None
    ) -> dict[str, Any]:
        """Report a card by the metric and the positive class of training, unless others are given."""
        rule = self.rule_
        if positive is None and rule.positive is not None:
            positive = self.classes_[rule.positive]
        # Plain accuracy, where nobody asked for it, gives way if the card's own classes are uneven.
        usual = rule.metric if self.metric or rule.metric == BALANCED_ACCURACY else None
        return card.summary(metric or usual, positive)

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
        card = self.scorecard(table := self.as_table(X))
        _warn_of(table)
        return card.score

    def export_state(self) -> State:
        self._require_intact(self.schema_.matrix_width or len(self.schema_.inputs))
        return self.trained_.export() | {
            "columns": list(map(fields_of, self.columns_)),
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
        self._adopt(schema, Trained.restore(state, schema, index(rows)))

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
