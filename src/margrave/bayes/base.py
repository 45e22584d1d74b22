"""What all the Bayes classifiers share: fitting, streaming, merging, predicting and saving.

A subclass says how to read X, how to measure its rows, and how to build a scorer from the statistics.
"""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Self, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from margrave.bayes.fitted import FittedBayes, Likelihood, RowsT
from margrave.bayes.loops import posterior
from margrave.bayes.loops.blocks import UnusableValueError
from margrave.bayes.loops.classes import UNWEIGHTED, class_totals
from margrave.bayes.loops.counts import FINITE, ValueRule
from margrave.bayes.old_pickles import OldRecord
from margrave.bayes.scoring import score_rows
from margrave.bayes.settings import DOCS
from margrave.bayes.statistics import LabelledStatistics, Stats, Targets, unite
from margrave.cluster import ScoresOnDask, is_collection, lazy_on_dask
from margrave.inputs.columns import ColumnValues
from margrave.inputs.features import first_entry, read_features, read_mixed
from margrave.inputs.parameters import all_or_nothing
from margrave.inputs.targets import read_labels, read_weights, require_dense
from margrave.kernels.rows import plain
from margrave.runtime.aliases import ArrayLike, Matrix
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team

Fitted = OldRecord  # Pickles from 0.2.0 look for this name here.


class BayesClassifier(ScoresOnDask, ClassifierMixin, FittedBayes[RowsT, Stats, Likelihood]):
    """A classifier that is statistics which merge, plus a log-likelihood that is estimated from them."""

    @substitute(DOCS)
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> Self:
        """Learn from X and y, replacing what was learnt before. A fit that fails changes nothing.

        Parameters
        ----------
        %(X)s
        %(y)s
        %(sample_weight)s

        Returns
        -------
        self
        """
        with all_or_nothing(self), Team(self.n_jobs) as team:
            self._forget()
            self._learn(X, y, None, sample_weight, team)
            self._cached = self._estimate(team)
        return self

    @substitute(DOCS)
    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, classes: ArrayLike = None, sample_weight: ArrayLike = None
    ) -> Self:
        """Learn from one more batch of rows. Any batching gives the model of one `fit`, up to rounding.

        Parameters
        ----------
        %(X)s
        %(y)s
        classes : array-like, default=None
            Labels that the model should have even if no row has them yet. New ones may come at any time.
        %(sample_weight)s

        Returns
        -------
        self
        """
        with all_or_nothing(self), Team(self.n_jobs) as team:
            self._learn(X, y, classes, sample_weight, team)
        return self

    def merge(self, other: Self) -> Self:
        """Return a new model that has learnt the rows of both this one and `other`.

        Parameters
        ----------
        other : a fitted model of the same class
            It must have the same columns, in the same order. Its classes may differ.

        Returns
        -------
        A new model, with this one's parameters. Nothing is forgotten, and neither model changes.
        """
        model = type(self).__new__(type(self))
        vars(model).update(vars(self))
        model._absorb(other, None)
        if "feature_names_in_" in vars(model):
            model.feature_names_in_ = model.feature_names_in_.copy()
        return model

    @lazy_on_dask
    @substitute(DOCS)
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the likeliest class of each row.

        Parameters
        ----------
        %(X)s

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        winners = self._predict(X, None)[1]
        return self.classes_.take(winners)

    @lazy_on_dask
    @substitute(DOCS)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return P(class | row).

        Parameters
        ----------
        %(X)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes), with a column for each of `classes_`
        """
        return self._predict(X, posterior.POSTERIOR)[1]

    @lazy_on_dask
    @substitute(DOCS)
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return ln P(class | row).

        Parameters
        ----------
        %(X)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes), with a column for each of `classes_`
        """
        return self._predict(X, posterior.LOG_POSTERIOR)[1]

    @lazy_on_dask
    @substitute(DOCS)
    def predict_joint_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return ln P(class) + ln p(row | class).

        Parameters
        ----------
        %(X)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes), with a column for each of `classes_`
        """
        return self._predict(X, posterior.JOINT)[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    # What a subclass fills in, besides the methods that `FittedBayes` lists.

    def _read(self, X: ArrayLike, reset: bool) -> RowsT:
        """Validate X and return it in the form that the statistics and the scorer take."""
        return cast(RowsT, read_features(self, X, reset=reset, keep_type=True))

    def _read_mixed(self, X: ArrayLike, reset: bool) -> "Matrix | list[ColumnValues]":
        """Read columns of any type, for the models that take more than numbers."""
        data, names = read_mixed(self, X, None if reset else self._given_names(), reset=reset)
        if reset and "feature_names_in_" not in vars(self):
            self._column_labels = names
        return data

    def _read_query(self, X: ArrayLike) -> RowsT:
        return self._read(X, False)

    def _measure(self, X: RowsT, targets: Targets, earlier: Stats | None, team: Team) -> Stats:
        """Return the statistics of X's rows. `earlier` holds those that they will be merged with."""
        raise NotImplementedError

    def _refuse(self, X: RowsT) -> None:
        """Raise an error that says where the value is that a loop could not use."""
        refuse_bad_value(self, cast(Matrix, X))

    def _merge_terms(self) -> dict[str, object]:
        """Return what two models must agree on if their statistics are to merge."""
        return {"their number of columns": self._width, "their column names": self._given_names()}

    # Learning and predicting.

    def _learn(self, X: ArrayLike, y: ArrayLike, declared: ArrayLike, weights: ArrayLike, team: Team) -> None:
        self._read_settings()
        if not is_collection(X):
            self._learn_rows(X, y, declared, weights, team, allow_zero=self.__sklearn_is_fitted__())
            return
        from margrave.cluster.merging import learn_and_merge

        blank = type(self)(**vars(self._settings), n_jobs=self.n_jobs)
        model = learn_and_merge(partial(_learn_partition, blank, declared), X, y, weights)
        if model is None or not model._learnt.totals.any():
            raise InputError("X has no rows with a positive weight. Check its partitions.")
        if self.__sklearn_is_fitted__():
            self._absorb(model, self._settings.forgetting)
        else:
            self.import_state(model.export_state())

    def _learn_rows(
        self,
        X: ArrayLike,
        y: ArrayLike,
        declared: ArrayLike,
        weights: ArrayLike,
        team: Team,
        allow_zero: bool,
    ) -> None:
        earlier = self._learnt if self.__sklearn_is_fitted__() else None
        rows = self._read(X, earlier is None)
        self._width = rows.shape[1]
        labels, codes = read_labels(self, y, rows.shape[0])
        weights = UNWEIGHTED if weights is None else read_weights(weights, len(codes), allow_zero=allow_zero)
        require_dense("classes", declared)
        declared = None if declared is None else read_labels(self, declared, len(declared))[0]
        for known in declared, earlier and earlier.labels:
            if known is not None:
                labels, _, moved = unite(known, labels)
                codes = codes if moved == list(range(len(moved))) else np.array(moved)[codes]
        self._check_sizes(labels)
        codes = plain(codes)
        try:
            targets = Targets(codes, weights, len(labels))
            statistics = self._measure(rows, targets, earlier and earlier.statistics, team)
        except UnusableValueError:
            self._refuse(rows)
            raise
        totals = class_totals(codes, weights, len(labels))
        batch = LabelledStatistics(labels, statistics, totals, totals)
        if earlier is None:
            self._adopt(batch)
        elif totals.any() or len(labels) > len(earlier.labels):
            self._adopt(earlier.merged(batch, self._settings.forgetting))

    def _absorb(self, other: Self, keep: float | None) -> None:
        if type(other) is not type(self):
            raise InputError(f"A {type(self).__name__} cannot merge with a {type(other).__name__}.")
        self._follow_renaming()
        other._follow_renaming()
        for (name, ours), theirs in zip(
            self._merge_terms().items(), other._merge_terms().values(), strict=True
        ):
            if ours != theirs:
                raise InputError(f"Models cannot merge if they differ in {name}: {ours}, {theirs}.")
        self._adopt(self._learnt.merged(other._learnt, keep))

    def _predict(self, X: ArrayLike, kind: int | None) -> tuple[RowsT, np.ndarray]:
        """Return X as it was read, and a table of one of `posterior`'s kinds or each row's class index."""
        *_, log_prior, scorer = self._estimates
        rows = self._read_query(X)
        scorer.prepare(rows)
        try:
            if kind is None:
                return rows, scorer.winners(rows, log_prior, self.n_jobs)
            return rows, score_rows(scorer, log_prior, rows, kind, self.n_jobs)
        except UnusableValueError:
            self._refuse(rows)
            raise


def _learn_partition(
    blank: BayesClassifier, declared: ArrayLike, X: ArrayLike, y: ArrayLike, weights: ArrayLike
) -> BayesClassifier:
    """Fit a copy of `blank` to one partition of a Dask collection, whose rows may all weigh nothing."""
    model = copy.copy(blank)
    model._read_settings()
    with Team(model.n_jobs) as team:
        model._learn_rows(X, y, declared, weights, team, allow_zero=True)
    return model


def refuse_bad_value(
    model: BayesClassifier, X: Matrix, rule: ValueRule = FINITE, names: Sequence | None = None
) -> None:
    """Raise an error for the first value outside the rule's limits, if there is one. NaN is not bad."""
    values, (least, most) = X if isinstance(X, np.ndarray) else X.data, np.array(rule[:2])
    if not (is_bad := (values < least) | (values > most)).any():
        return
    place, value = first_entry(model, X, is_bad, names)
    if np.isinf(value):
        raise InputError(f"X contains infinity at {place}. Use NaN for a value that is missing.") from None
    if value < least:
        raise InputError(
            f"Negative values in data passed to {type(model).__name__}: {value:g} at {place}. "
            "Counts cannot be negative. For measurements, use a Gaussian model."
        ) from None
    raise InputError(
        f"X has {value:g} at {place}, and with binarize=None values must be from 0 to 1. Set binarize."
    ) from None
