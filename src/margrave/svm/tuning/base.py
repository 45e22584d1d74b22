"""What the searches share: scoring a grid on folds, and answering from the best model."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import BaseCrossValidator, ParameterGrid, check_cv
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from margrave.cluster import PartitionedRows, Rows, choose_backend
from margrave.inputs.estimator import Estimator, read_only
from margrave.inputs.targets import read_labels, read_targets
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.svm.descriptions import PARAMETERS
from margrave.svm.one_vs_one import BaseClassifier, Probability, wants_probability
from margrave.svm.regressors import BaseRegressor
from margrave.svm.tuning.folds import Outcome, Split
from margrave.svm.tuning.results import Candidate, Measurements

FOLDS = 5
_SEARCH_PARAMETERS = ("param_grid", "cv", "scoring")

Model = TypeVar("Model", bound=BaseClassifier | BaseRegressor)
Grid: TypeAlias = Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]] | None
Folds: TypeAlias = int | BaseCrossValidator | Iterable[Split] | None
Scoring: TypeAlias = str | Callable[..., float] | None


def forwarded(name: str) -> property:
    """Return an attribute that reads and writes the best model's, so that the two cannot disagree."""
    return property(
        lambda search: getattr(search.best_estimator_, name),
        lambda search, value: setattr(search.best_estimator_, name, value),
        doc=f"The best model's ``{name}``.",
    )


class BaseSearch(Estimator, Generic[Model]):
    param_grid: Grid
    cv: Folds
    scoring: Scoring

    _forms: tuple[type[Model], type[Model]]  # The model without ν, and the one with it.
    # These three are all that differs between the kernel and the linear searches.
    # The first gives X as loaded, its checked rows, y, the weights and the groups.
    _read_data: Callable[..., tuple[ArrayLike, ...]]
    _default_grid: Callable[..., dict[str, list[float]]]
    _fit_folds: Callable[..., list[list[Outcome[float]]]]
    _best: Model
    _measurements: Measurements
    _fitted_attributes = frozenset({"_best", "_measurements"})
    # The search has no use for groups itself. They reach it when its splitter asks for them.
    __metadata_request__fit: ClassVar = {"groups": False}

    def __sklearn_is_fitted__(self) -> bool:
        return "_best" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """Say how metadata is routed: to the fits, the splitter and the scorer, as each asks.

        Returns
        -------
        MetadataRouter
            The routes, for scikit-learn's meta-estimators.
        """
        own, to_scorer = super().get_metadata_routing(), MethodMapping().add(caller="fit", callee="score")
        if self.scoring is None:  # The search's own `set_score_request` then applies to the folds too.
            scorer = own
        else:
            scorer = self._scorer(self._forms[0]())
            own.score.add_request(param="sample_weight", alias=UNUSED)
            to_scorer.add(caller="score", callee="score")
        router = MetadataRouter(owner=self).add_self_request(own).add(scorer=scorer, method_mapping=to_scorer)
        return router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    @substitute(PARAMETERS)
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike = None,
        groups: ArrayLike = None,
        **metadata: ArrayLike,
    ) -> Self:
        """Score every candidate on every fold, and then fit the best on all rows.

        Parameters
        ----------
        %(rows)s
        y : array-like of shape (n_samples,)
            The labels, or the targets of a regression.
        sample_weight : array-like of shape (n_samples,), optional
            Weights for the fits and the scores. A weight of k counts as k copies of the row.
        groups : array-like of shape (n_samples,), optional
            Each row's group, for a splitter such as ``GroupKFold``.
        **metadata
            Whatever else the splitter or the scorer asks for, if metadata routing is on.

        Returns
        -------
        self
            The fitted search.
        """
        backend = choose_backend(X)
        grid = None if self.param_grid is None else list(ParameterGrid(self.param_grid))
        if grid == []:
            raise InputError(
                "param_grid is empty. Give at least one candidate, or None for the default grid."
            )
        reader = self._model(grid[0] if grid else {})
        given, rows, y, weights, groups = self._read_data(reader, backend, X, y, sample_weight, groups)
        if is_classifier(self):
            y = np.take(*read_labels(self, y, len(weights)))
        else:
            y = read_targets(self, y, len(weights))
        fit_weights, for_splitter, for_scorer = self._route(
            None if sample_weight is None else weights, groups, metadata
        )
        if grid is None:
            weights = np.ones(len(y)) if fit_weights is None else fit_weights
            steps = self._default_grid(reader, rows, weights, None if is_classifier(self) else y)
            grid = list(ParameterGrid({name: steps[name] for name in steps if vars(self)[name] is None}))
        candidates = [self._model(candidate) for candidate in grid]
        if is_accuracy := self.scoring in (None, "accuracy") and is_classifier(self):
            for model in candidates:
                model.set_params(probability=False)  # Accuracy has no need of five more fits.
        score = _FoldScorer(_own_score if is_accuracy else self._scorer(candidates[0]), y, for_scorer)
        outcomes = self._fit_folds(
            candidates, rows, y, fit_weights, self._splits(rows, y, for_splitter), score, backend
        )
        measurements = Measurements.of(grid, outcomes)
        best = self._model(grid[measurements.best])
        best.fit(X if isinstance(given, PartitionedRows) else given, y, fit_weights)
        self._best, self._measurements = best, measurements
        return self

    def _model(self, candidate: Candidate) -> Model:
        """Return the SVM for a candidate, with this object's other parameters. A ν selects the ν form."""
        own = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        parameters = {name: own[name] for name in own if name not in _SEARCH_PARAMETERS} | candidate
        model = self._forms["nu" in parameters]()
        if unknown := sorted(parameters.keys() - vars(model).keys()):
            raise InputError(
                f"{type(model).__name__} has no parameter {unknown[0]!r}. "
                f"It takes {', '.join(sorted(vars(model)))}."
            )
        for name, value in parameters.items():
            setattr(model, name, value)
        model._check_parameters()
        return model

    def _scorer(self, model: Model) -> Callable[..., float]:
        if isinstance(self.scoring, list | tuple | set | dict):
            raise InputError("scoring must be one metric: a name, a scorer or None.")
        return _own_score if self.scoring is None else check_scoring(model, self.scoring)

    def _route(
        self, weights: np.ndarray | None, groups: ArrayLike, metadata: State
    ) -> tuple[np.ndarray | None, State, State]:
        """Return the weights for the fits, and the keyword arguments for the splitter and for the scorer."""
        if not _is_routing(metadata):
            takes = inspect.signature(self._scorer(self._forms[0]())).parameters.keys()
            for_scorer = _given(sample_weight=weights) if takes & {"sample_weight", "kwargs"} else {}
            return weights, _given(groups=groups), for_scorer
        routed = process_routing(self, "fit", **_given(sample_weight=weights, groups=groups), **metadata)
        is_declined = super().get_metadata_routing().fit.requests["sample_weight"] is False
        return None if is_declined else weights, routed["splitter"]["split"], routed["scorer"]["score"]

    def _splits(self, X: Rows, y: np.ndarray, metadata: State) -> list[Split]:
        cv, everything = self.cv, np.arange(len(y))
        if is_classifier(self) and isinstance(cv, Integral | None):
            y = read_labels(self, y, len(y))[1]  # scikit-learn stratifies only some types of label.
        if cv is None:  # R² needs two rows in a fold.
            cv = min(FOLDS, np.bincount(y).max() if is_classifier(self) else len(y) // 2)
            if cv < 2:
                return [(everything, everything)]
        rows = np.zeros((len(y), 0)) if isinstance(X, PartitionedRows) else X
        splits = check_cv(cv, y, classifier=is_classifier(self)).split(rows, y, **{"groups": None} | metadata)
        return [(everything[train], everything[test]) for train, test in splits]

    # The results. Each is derived from the private state, so that no edit can part it from a saved copy.

    n_features_in_ = forwarded("n_features_in_")
    feature_names_in_ = forwarded("feature_names_in_")
    n_iter_ = forwarded("n_iter_")

    @property
    def best_estimator_(self) -> Model:
        """The best candidate, fitted on all rows."""
        check_is_fitted(self)
        return self._best

    @property
    def _results(self) -> Measurements:
        check_is_fitted(self)
        return self._measurements

    @property
    def best_index_(self) -> int:
        """The best candidate's position in ``cv_results_``."""
        return self._results.best

    @property
    def best_params_(self) -> Candidate:
        """The best candidate's parameters from the grid."""
        return dict(self._results.grid[self.best_index_])

    @property
    def best_score_(self) -> float:
        """The best candidate's mean score on the held-out folds."""
        return self._results.mean_scores[self.best_index_]

    @property
    def n_splits_(self) -> int:
        """The number of folds."""
        return self._results.scores.shape[1]

    @property
    def cv_results_(self) -> State:
        """Every candidate's parameters, scores and times, laid out as by ``GridSearchCV``."""
        return self._results.cv_results()

    @substitute(PARAMETERS)
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict with the best model.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,)
            Each row's label, or its target in a regression.
        """
        return self.best_estimator_.predict(X)

    @substitute(PARAMETERS)
    def score(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None, **metadata: ArrayLike
    ) -> float:
        """Score the best model by ``scoring``.

        Parameters
        ----------
        %(rows)s
        y : array-like of shape (n_samples,)
            The true labels or targets.
        %(sample_weight)s
        **metadata
            Whatever else the scorer asks for, if metadata routing is on.

        Returns
        -------
        float
            The score, where higher is better.
        """
        best, arguments = self.best_estimator_, _given(sample_weight=sample_weight) | metadata
        if _is_routing(metadata) and self.scoring is not None:
            arguments = process_routing(self, "score", **arguments)["scorer"]["score"]
        return float(self._scorer(best)(best, X, y, **arguments))

    # Saving and loading

    def export_parameters(self) -> State:
        """Return the parameters for a model file, which keeps no splitter or scorer, as those are code."""
        return self.get_params(deep=False) | {
            "cv": self.cv if isinstance(self.cv, int | None) else getattr(self, "n_splits_", None),
            "scoring": self.scoring if isinstance(self.scoring, str) else None,
        }

    def export_state(self) -> State:
        """Return the best model and the measurements."""
        grid, *arrays = self._results
        return {"best": self._best, "measurements": (list(map(dict, grid)), *map(read_only, arrays))}

    def import_state(self, state: State) -> None:
        """Validate the result of `export_state`, and take it."""
        if not (isinstance(state["best"], self._forms) and state["best"].__sklearn_is_fitted__()):
            raise InputError(f"the best model of the search is not a fitted {self._forms[0].__name__}")
        self._best, self._measurements = state["best"], Measurements(*state["measurements"]).validated()

    def _take_old_pickle(self, attributes: State) -> State | None:
        if "best_estimator_" not in attributes:
            return None
        state = {"best": attributes["best_estimator_"], "measurements": attributes.pop("_measurements")}
        for name in [name for name in attributes if name.endswith("_") and hasattr(type(self), name)]:
            del attributes[name]  # A property now gives it.
        return state


def _has_probability(search: "SearchClassifier") -> bool:
    is_fitted = hasattr(search, "best_estimator_")
    return wants_probability(search.best_estimator_.probability if is_fitted else search.probability)


class SearchClassifier(ClassifierMixin):
    """The methods of a search for a classifier. List it before the search's own base."""

    best_estimator_: Any
    probability: Probability
    classes_ = forwarded("classes_")
    score = BaseSearch.score  # The mixin's would ignore `scoring`.

    @substitute(PARAMETERS)
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the best model's scores, as its own ``decision_function`` does.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray
            One score for two classes. For more, a score for each class or for each pair.
        """
        return self.best_estimator_.decision_function(X)

    @available_if(_has_probability)
    @substitute(PARAMETERS)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the best model's probabilities. This needs ``probability=True``.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        return self.best_estimator_.predict_proba(X)

    @available_if(_has_probability)
    @substitute(PARAMETERS)
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the best model's log-probabilities. This needs ``probability=True``.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of ``classes_``.
        """
        return self.best_estimator_.predict_log_proba(X)


@dataclass
class _FoldScorer:
    """Scores a model on held-out rows. `metadata` holds the scorer's keyword arguments for all rows."""

    scorer: Callable[..., float]
    y: np.ndarray
    metadata: State

    def __call__(self, model: BaseClassifier | BaseRegressor, held_out: Matrix, rows: np.ndarray) -> float:
        metadata = {
            name: np.asarray(values)[rows] if np.shape(values)[:1] == self.y.shape else values
            for name, values in self.metadata.items()
        }
        if not np.any(metadata.get("sample_weight", True)):
            return np.nan
        try:
            return float(self.scorer(model, held_out, self.y[rows], **metadata))
        except AttributeError as error:
            if "predict_proba" not in str(error):
                raise
            raise InputError("This scoring needs probabilities. Set probability=True.") from error


def _own_score(
    model: BaseClassifier | BaseRegressor, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None
) -> float:
    return model.score(X, y, sample_weight)


def _given(**arguments: ArrayLike) -> State:
    return {name: value for name, value in arguments.items() if value is not None}


def _is_routing(metadata: State) -> bool:
    """Say whether scikit-learn's metadata routing is on. Without it, refuse any extra arguments."""
    if not (is_on := get_config()["enable_metadata_routing"]) and metadata:
        raise TypeError(
            f"Unexpected arguments {sorted(metadata)}. To pass them to the splitter or the scorer, call "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return bool(is_on)
