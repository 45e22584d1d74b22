"""A Bayes model's fitted state: how it is kept, estimated from, shown and saved.

The model is its private settings and statistics. Everything else is estimated from those, so a saved model
always answers as the live one does. Fitted attributes are read-only, except for the labels and names.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import signature
from typing import ClassVar, Generic, NamedTuple, TypeVar, cast

import numpy as np
from sklearn.exceptions import NotFittedError

from margrave.bayes.old_pickles import take_state
from margrave.bayes.priors import Priors, check_priors, class_priors, require_enough_priors
from margrave.bayes.scoring import Scorer, Shaped
from margrave.bayes.settings import FittedParameters
from margrave.bayes.statistics import LabelledStatistics, Stats, checked
from margrave.inputs.columns import is_missing
from margrave.inputs.estimator import Estimator, read_only
from margrave.inputs.parameters import all_or_nothing, require_number
from margrave.inputs.targets import read_class_weights
from margrave.runtime.aliases import State
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team

Value = TypeVar("Value")
RowsT = TypeVar("RowsT", bound=Shaped)
Likelihood = TypeVar("Likelihood", bound=Scorer)


class Estimates(NamedTuple, Generic[Stats, Likelihood]):
    """What follows from the statistics and the settings, with class weights applied."""

    class_count: np.ndarray
    statistics: Stats
    prior: np.ndarray
    log_prior: np.ndarray
    scorer: Likelihood


@cache
def _defaults(constructor: Callable) -> dict[str, object]:
    """Return the parameters that shape a model, with their default values."""
    parameters = signature(constructor).parameters
    return {name: parameters[name].default for name in parameters if name not in ("self", "n_jobs")}


class FittedBayes(Estimator, Generic[RowsT, Stats, Likelihood]):
    """The fitted state of a model that reads X as `RowsT`, keeps `Stats` and scores with `Likelihood`."""

    # What the model takes: "measurements", "counts", "categories", or a "table" of any columns.
    input_kind: ClassVar[str] = "measurements"
    n_jobs: int | None
    classes_: np.ndarray
    n_features_in_: int
    feature_names_in_: np.ndarray

    _settings: FittedParameters
    _learnt: LabelledStatistics[Stats]
    _width: int
    _cached: Estimates[Stats, Likelihood] | None = None
    # Column names that are not all strings, such as years. scikit-learn's attribute cannot hold those.
    _column_labels: list | None = None
    # The parameters by label as they were given, if the classes have been renamed since.
    _before_renaming: dict[str, dict] | None = None
    _fitted_attributes = frozenset(
        {"classes_", "n_features_in_", "feature_names_in_", "_settings", "_learnt", "_width", "_cached"}
        | {"_column_labels", "_before_renaming", "_given"}
    )

    def __sklearn_is_fitted__(self) -> bool:
        return "_learnt" in vars(self)

    @property
    def class_count_(self) -> np.ndarray:
        return read_only(self._estimates.class_count)

    @property
    def class_prior_(self) -> np.ndarray:
        return read_only(self._estimates.prior)

    @property
    def class_log_prior_(self) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return read_only(np.log(self._estimates.prior))

    # What a subclass fills in or extends.

    def _check(self, settings: FittedParameters) -> None:
        """Refuse parameters that are wrong whatever the data."""
        check_priors(self._priors(settings), settings.prior_smoothing)
        if not isinstance(settings.class_weight, Mapping | None):  # A dict has to wait for the classes.
            read_class_weights(settings.class_weight, np.ones(1), np.ones(1))
        if settings.forgetting is not None:
            require_number("forgetting", settings.forgetting, least=0, most=1)

    def _check_sizes(self, labels: np.ndarray) -> None:
        """Hold the parameters to the classes and the width, now that those are known."""
        require_enough_priors(self._priors(self._settings), labels)

    def _priors(self, settings: FittedParameters) -> Priors:
        return settings.priors

    def _log_prior(self, prior: np.ndarray) -> np.ndarray:
        return np.log(prior)

    def _scorer(self, statistics: Stats, totals: np.ndarray, team: Team) -> Likelihood:
        """Estimate the likelihood from statistics and each class's summed weight."""
        raise NotImplementedError

    def _scorer_parts(self) -> list[tuple[np.ndarray, Scorer]]:
        return [(np.arange(self._width), self._estimates.scorer)]

    def _import_statistics(self, state: State, classes: int) -> Stats:
        """Check and copy the statistics of a saved state."""
        raise NotImplementedError

    # Keeping the state.

    def _forget(self) -> None:
        for name in self._fitted_attributes:
            vars(self).pop(name, None)

    def _adopt(self, learnt: LabelledStatistics[Stats]) -> None:
        self._learnt, self.classes_, self._cached = learnt, learnt.labels.copy(), None

    def _read_settings(self) -> None:
        """Take the parameters as they now stand, at the start of a fit or a batch."""
        settings = FittedParameters({name: getattr(self, name) for name in _defaults(type(self).__init__)})
        if self.__sklearn_is_fitted__():
            self._follow_renaming()
        if self._before_renaming:  # A parameter that has not been set again still uses the old labels.
            self._before_renaming = {
                name: given
                for name, given in self._before_renaming.items()
                if settings.by_label(np.array(list(given), object)).get(name) == given
            }
            vars(settings).update({name: getattr(self._settings, name) for name in self._before_renaming})
        self._check(settings)
        self._settings, self._cached = settings, None

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        self._require_intact(self._width, len(self._learnt.labels))

    def _follow_renaming(self) -> None:
        """Give the statistics and the settings whatever labels `classes_` now holds."""
        self._require_fitted()
        old, new = self._learnt.labels, self.classes_
        if old.dtype == new.dtype and old.tolist() == new.tolist():
            return
        if not _are_labels(new):
            raise self._edited("classes_", f"{len(old)} distinct labels")
        self._before_renaming = self._settings.by_label(old) | (self._before_renaming or {})
        self._settings = self._settings.renamed(old, new)
        self._learnt = self._learnt._replace(labels=np.array(new))

    def _given_names(self) -> list | None:
        names = vars(self).get("feature_names_in_")
        return self._column_labels if names is None else names.tolist()

    def _names(self) -> Sequence:
        """Return the columns' names, or else their positions."""
        return self._given_names() or range(self.n_features_in_)

    @property
    def _estimates(self) -> Estimates[Stats, Likelihood]:
        """These are worked out on first use after `partial_fit`, so a run of small batches pays once."""
        self._require_fitted()
        if self._cached is None:
            with Team(self.n_jobs) as team:
                self._cached = self._estimate(team)
        return self._cached

    def _estimate(self, team: Team) -> Estimates[Stats, Likelihood]:
        settings, (labels, statistics, totals, prior_totals) = self._settings, self._learnt
        if settings.class_weight is not None:
            scales = read_class_weights(settings.class_weight, labels, totals)
            statistics, totals = statistics.scaled(scales), totals * scales
            prior_totals = prior_totals * read_class_weights(settings.class_weight, labels, prior_totals)
        prior = class_priors(self._priors(settings), settings.prior_smoothing, labels, prior_totals)
        with np.errstate(divide="ignore"):
            # A class without rows has no likelihood, and is never predicted.
            log_prior = np.where(totals > 0, self._log_prior(prior), -np.inf)
        return Estimates(prior_totals, statistics, prior, log_prior, self._scorer(statistics, totals, team))

    # Saving.

    def export_scorers(self) -> tuple[np.ndarray, list[tuple[np.ndarray, Scorer]]]:
        """Return the terms of the model's score, for writing it in another tool's format.

        Returns
        -------
        log_prior : ndarray of shape (n_classes,)
            What each class's score starts from.
        parts : list of (columns, scorer)
            Copies of the scorers that add to it, each with the positions of the columns that it reads.
        """
        twin = copy.copy(self)
        return twin._estimates.log_prior, twin._scorer_parts()

    def export_state(self) -> State:
        """Return the fitted state as plain data, in the current format version."""
        self._follow_renaming()
        state = {
            "settings": vars(self._settings),
            "before_renaming": self._before_renaming,
            "n_features": self._width,
            "feature_names": vars(self).get("feature_names_in_"),
            "column_labels": self._column_labels,
            "classes": self._learnt.labels,
            "class_count": self._learnt.totals,
            "recent_count": self._learnt.prior_totals,
            "statistics": self._learnt.statistics.export(),
        }
        return read_only_copy(state)

    def import_state(self, state: State) -> None:
        """Take the result of `export_state`. A state that does not hang together raises an error."""
        with all_or_nothing(self):
            self._forget()
            self._import(state)

    def _import(self, state: State) -> None:
        # A parameter that is newer than the file takes its default.
        defaults = _defaults(type(self).__init__)
        self._settings = FittedParameters(
            {name: state["settings"].get(name, defaults[name]) for name in defaults}
        )
        self._check(self._settings)
        self._before_renaming = read_only_copy(state.get("before_renaming"))
        require_number("n_features", state["n_features"], least=1, whole=True)
        self.n_features_in_ = self._width = int(state["n_features"])
        if not _are_labels(labels := np.array(state["classes"])):
            raise InputError("its classes are not a list of distinct labels")
        if (names := state["feature_names"]) is not None:
            if np.shape(names) != (self._width,):
                raise InputError("its column names do not match its width")
            self.feature_names_in_ = np.array(names)
        if (names := state.get("column_labels")) is not None:
            if not len(names) == len(set(names)) == self._width:
                raise InputError("its column labels do not match its width")
            self._column_labels = list(names)
        self._check_sizes(labels)
        totals = checked(state["class_count"], labels.shape, least=0)
        prior_totals = checked(state.get("recent_count", totals), labels.shape, least=0)
        statistics = self._import_statistics(state["statistics"], len(labels))
        self._adopt(LabelledStatistics(labels, statistics, totals, prior_totals))

    def _take_old_pickle(self, attributes: State) -> State | None:
        return take_state(attributes, self.input_kind)


def _are_labels(labels: np.ndarray) -> bool:
    """Whether this is a vector of at least one label, with none repeated or missing."""
    try:
        distinct = set(labels.tolist())
    except TypeError:
        return False
    return labels.shape == (len(distinct),) and bool(distinct) and not any(map(is_missing, distinct))


def read_only_copy(value: Value) -> Value:
    """Copy nested dicts and lists and make their arrays read-only, so that no edit reaches the model."""
    if isinstance(value, dict):
        return cast(Value, {key: read_only_copy(item) for key, item in value.items()})
    return cast(Value, list(map(read_only_copy, value))) if isinstance(value, list) else read_only(value)
