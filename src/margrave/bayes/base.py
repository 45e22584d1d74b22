"""What all the Bayes classifiers share.

A subclass says how to read X, how to measure a batch, and how to build a scorer from statistics.
Fitting, streaming, merging, forgetting, priors, predicting and saving follow from those here.
"""

import copy
from collections.abc import Mapping
from functools import cache, cached_property
from inspect import signature
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from margrave.bayes import posterior, scoring
from margrave.bayes.batches import UNWEIGHTED, Batch, class_totals, placed
from margrave.bayes.blocks import UnusableValueError
from margrave.bayes.classes import check_priors, class_priors, require_enough_priors, unite
from margrave.bayes.matrices import read_matrix, refuse_bad_value
from margrave.bayes.moments import forgetting_scales
from margrave.bayes.on_dask import learn_partitions
from margrave.bayes.series import read_classes
from margrave.bayes.states import checked
from margrave.cluster import ScoresOnDask, is_collection, lazy_on_dask
from margrave.inputs.parameters import all_or_nothing, require_number
from margrave.inputs.scores import Classifier
from margrave.inputs.targets import read_class_weights, read_labels, read_weights
from margrave.runtime.threads import Team

# A class that stays away fades to this share of all the weight, and no further, lest it underflow.
_FAINTEST = 1e-30


class Statistics(Protocol):
    """Sums over rows, by class. Methods return new objects."""

    def merged(self, other: Self) -> Self: ...
    def scaled(self, scales: np.ndarray) -> Self: ...
    def placed(self, positions: np.ndarray, classes: int) -> Self: ...


class Fitted(NamedTuple):
    """What follows from the statistics and the parameters, with class weights applied. See `scoring`."""

    class_weight: np.ndarray
    statistics: Any
    prior: np.ndarray
    log_prior: np.ndarray
    scorer: Any


@cache
def _defaults(constructor: Any) -> dict[str, Any]:
    """The parameters that shape a model, with their default values."""
    parameters = signature(constructor).parameters
    return {name: parameters[name].default for name in parameters if name not in ("self", "n_jobs")}


class BayesClassifier(ScoresOnDask, Classifier, BaseEstimator):
    """Mergeable statistics plus a log-likelihood.

    `_statistics` and `_seen`, each class's summed row weight, are kept without class weights, so that
    "balanced" is the same however the rows came. `_recent` gives the priors: it is `_seen`, except that
    forgetting fades it for a class that a batch lacks too. `_settings` holds the parameters as fitted.
    """

    input_kind: ClassVar[str] = "measurements"
    n_jobs: int | None
    n_features_in_: int

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from X and y, replacing what was learnt before."""
        with all_or_nothing(self), Team(self.n_jobs) as team:
            if is_collection(X):
                self._become(learn_partitions(self, X, y, None, sample_weight))
            else:
                self._learn(X, y, None, sample_weight, team, fresh=True)
            self._fitted = self._derive(team)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. New classes may come at any time, so `classes` is optional."""
        with all_or_nothing(self), Team(self.n_jobs) as team:
            fresh = not self.__sklearn_is_fitted__()
            if is_collection(X):
                batch = learn_partitions(self, X, y, classes, sample_weight)
                self._become(batch if fresh else self._merged(batch, batch._settings.forgetting))
            else:
                self._learn(X, y, classes, sample_weight, team, fresh)
        return self

    def merge(self, other: Self) -> Self:
        """Return a new model, with this one's parameters, that has learnt the rows of both."""
        return self._merged(other, None)

    def _merged(self, other: Self, keep: float | None) -> Self:
        if type(other) is not type(self):
            raise ValueError(f"A {type(self).__name__} cannot merge with a {type(other).__name__}.")
        ours, theirs = self._layout(), other._layout()
        for name in ours:
            if ours[name] != theirs[name]:
                raise ValueError(
                    f"Models cannot merge if they differ in {name}: {ours[name]}, {theirs[name]}."
                )
        model = copy.copy(self)
        classes, here, there = unite(self.classes_, other.classes_)
        statistics = other._statistics.placed(there, len(classes))
        seen, recent = (placed(counts, there, len(classes)) for counts in (other._seen, other._recent))
        model._absorb(classes, here, statistics, seen, recent, keep)
        return model

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        winners = self._predict(X, None)
        return self.classes_.take(winners)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """P(class | row), with a column for each of `classes_`."""
        return self._predict(X, posterior.POSTERIOR)

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """ln P(class | row)."""
        return self._predict(X, posterior.LOG_POSTERIOR)

    @lazy_on_dask
    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """ln P(class) + ln p(row | class)."""
        return self._predict(X, posterior.JOINT)

    @property
    def class_count_(self) -> np.ndarray:
        return self._fitted.class_weight

    @property
    def class_prior_(self) -> np.ndarray:
        return self._fitted.prior

    @property
    def class_log_prior_(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._fitted.prior)

    def __sklearn_is_fitted__(self) -> bool:
        return "classes_" in vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Every loop would be compiled again for the read-only arrays of a memory-mapped model.
        is_mapped = "_seen" in state and not state["_seen"].flags.writeable
        super().__setstate__(copy.deepcopy(state) if is_mapped else state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    # What a subclass fills in.

    def _check(self, settings: Any) -> None:
        check_priors(self._priors(settings), settings.prior_smoothing)
        # A dict has to wait until the classes are known.
        if not isinstance(settings.class_weight, Mapping | None):
            read_class_weights(settings.class_weight, np.ones(1), np.ones(1))
        if settings.forgetting is not None:
            require_number("forgetting", settings.forgetting, least=0, most=1)

    def _check_sizes(self, classes: np.ndarray) -> None:
        """Hold the parameters to the classes and the width, now that those are known."""
        require_enough_priors(self._priors(self._settings), classes)

    def _priors(self, settings: Any) -> Any:
        return settings.priors

    def _log_prior(self, prior: np.ndarray) -> np.ndarray:
        return np.log(prior)

    def _read(self, X: Any, reset: bool) -> Any:
        return read_matrix(self, X, reset)

    def _read_query(self, X: Any) -> Any:
        return self._read(X, False)

    def _measure(self, X: Any, batch: Batch) -> Statistics:
        raise NotImplementedError

    def _scorer(self, statistics: Any, class_weight: np.ndarray, team: Team) -> Any:
        raise NotImplementedError

    def _refuse(self, X: Any) -> None:
        """Raise an error that says where the value is that a loop could not use."""
        refuse_bad_value(self, X)

    def _layout(self) -> dict[str, Any]:
        """What two models must agree on if their statistics are to merge."""
        self._require_fitted()
        names = list(getattr(self, "feature_names_in_", getattr(self, "_column_labels", [])))
        return {"their number of columns": self.n_features_in_, "their column names": names}

    def _export_statistics(self) -> dict[str, Any]:
        raise NotImplementedError

    def _import_statistics(self, state: dict[str, Any]) -> Statistics:
        raise NotImplementedError

    # Learning.

    def _settle(self) -> None:
        settings = SimpleNamespace(**{name: getattr(self, name) for name in _defaults(type(self).__init__)})
        self._check(settings)
        self._settings = settings

    def _learn(self, X: Any, y: Any, declared: Any, sample_weight: Any, team: Team, fresh: bool) -> None:
        self._settle()
        X = self._read(X, fresh)
        classes, codes = read_classes(self, y, X.shape[0])
        weights = UNWEIGHTED
        if sample_weight is not None:
            # A batch that weighs nothing is harmless once the model has learnt something.
            idle = not fresh and np.shape(sample_weight) == codes.shape and not np.any(sample_weight)
            weights = np.zeros(len(codes)) if idle else np.asarray(read_weights(sample_weight, len(codes)))
        if declared is not None:
            classes, _, moved = unite(read_labels(self, declared, len(declared))[0], classes)
            codes = moved[codes]
        if not fresh:
            classes, positions, moved = unite(self.classes_, classes)
            codes = moved[codes]
        self._check_sizes(classes)
        seen = class_totals(codes, weights, len(classes))
        try:
            statistics = self._measure(X, Batch(codes, weights, seen, team))
        except UnusableValueError:
            self._refuse(X)
            raise
        if fresh:
            self._remember(classes, statistics, seen, seen)
        elif seen.any() or len(classes) > len(positions):
            keep = self._settings.forgetting if seen.any() else None
            self._absorb(classes, positions, statistics, seen, seen, keep)

    def _become(self, other: Self) -> None:
        self.__dict__.clear()
        self.__dict__.update(vars(other))

    def _absorb(
        self,
        classes: np.ndarray,
        positions: np.ndarray,
        new: Any,
        new_seen: np.ndarray,
        new_recent: np.ndarray,
        keep: float | None,
    ) -> None:
        """Merge in statistics over `classes`, among which the model's own are at `positions`."""
        old, old_seen, recent = self._statistics, self._seen, self._recent
        if len(classes) > len(positions):
            old, old_seen = old.placed(positions, len(classes)), placed(old_seen, positions, len(classes))
            recent = placed(recent, positions, len(classes))
        if keep is not None:
            old_scales, new_scales = forgetting_scales(old_seen, new_seen, keep)
            old, old_seen = old.scaled(old_scales), old_seen * old_scales
            new, new_seen = new.scaled(new_scales), new_seen * new_scales
            recent = np.maximum(keep * recent, np.minimum(recent, _FAINTEST * new_recent.sum()))
        self._remember(classes, old.merged(new), old_seen + new_seen, recent + new_recent)

    def _remember(self, classes: np.ndarray, statistics: Any, seen: np.ndarray, recent: np.ndarray) -> None:
        self.classes_: np.ndarray = classes
        self._statistics: Any = statistics
        self._seen: np.ndarray = seen
        self._recent: np.ndarray = recent
        self.__dict__.pop("_fitted", None)

    @cached_property
    def _fitted(self) -> Fitted:
        """Worked out on first use after `partial_fit`, so that a run of small batches pays for it once."""
        self._require_fitted()
        with Team(self.n_jobs) as team:
            return self._derive(team)

    def _derive(self, team: Team) -> Fitted:
        settings, statistics, weight, recent = self._settings, self._statistics, self._seen, self._recent
        if settings.class_weight is not None:
            scales = read_class_weights(settings.class_weight, self.classes_, weight)
            statistics, weight = statistics.scaled(scales), weight * scales
            recent = recent * read_class_weights(settings.class_weight, self.classes_, recent)
        prior = class_priors(self._priors(settings), settings.prior_smoothing, self.classes_, recent)
        with np.errstate(divide="ignore"):
            # A class without rows has no likelihood, and is never predicted.
            log_prior = np.where(weight > 0, self._log_prior(prior), -np.inf)
        return Fitted(recent, statistics, prior, log_prior, self._scorer(statistics, weight, team))

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    # Predicting.

    def _predict(self, X: Any, kind: int | None) -> np.ndarray:
        *_, log_prior, scorer = self._fitted
        X = self._read_query(X)
        try:
            return scoring.predict(scorer, log_prior, X, kind, self.n_jobs)
        except UnusableValueError:
            self._refuse(X)
            raise

    # Saving.

    def export_scorers(self) -> tuple[np.ndarray, list[tuple[np.ndarray, Any]]]:
        """Return the log prior, and copies of the scorers that add to it, each with its columns of X."""
        *_, log_prior, scorer = copy.deepcopy(self._fitted)
        if self.input_kind != "table":
            return log_prior, [(np.arange(self.n_features_in_), scorer)]
        return log_prior, [(np.array(scorer.groups[kind]), part) for kind, part in scorer.parts.items()]

    def export_state(self) -> dict[str, Any]:
        return {
            "settings": vars(self._settings),
            "n_features": self.n_features_in_,
            "feature_names": getattr(self, "feature_names_in_", None),
            "column_labels": getattr(self, "_column_labels", None),
            "classes": self.classes_,
            "class_count": self._seen,
            "recent_count": self._recent,
            "statistics": self._export_statistics(),
        }

    def import_state(self, state: dict[str, Any]) -> None:
        # A parameter that is newer than the file takes its default.
        self._settings = SimpleNamespace(**(_defaults(type(self).__init__) | state["settings"]))
        self._check(self._settings)
        classes, names = state["classes"], state["feature_names"]
        require_number("n_features", state["n_features"], least=1, whole=True)
        self.n_features_in_ = int(state["n_features"])
        if classes.ndim != 1 or len(classes) == 0 or len(set(classes.tolist())) < len(classes):
            raise ValueError("its classes are not a list of distinct labels")
        if names is not None:
            if names.shape != (self.n_features_in_,):
                raise ValueError("its column names do not match its width")
            self.feature_names_in_ = names
        if (labels := state.get("column_labels")) is not None:
            if not len(labels) == len(set(labels)) == self.n_features_in_:
                raise ValueError("its column labels do not match its width")
            self._column_labels = list(labels)
        self.classes_ = classes
        self._check_sizes(classes)
        seen = checked(state["class_count"], (len(classes),), least=0)
        recent = checked(state.get("recent_count", seen), (len(classes),), least=0)
        self._remember(classes, self._import_statistics(state["statistics"]), seen, recent)
