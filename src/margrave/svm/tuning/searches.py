"""SVMs that choose their own parameters by cross-validation."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from margrave.cluster import is_on_cluster, lazy_on_dask
from margrave.inputs.parameters import all_or_nothing, store_parameters
from margrave.inputs.targets import read_labels, read_targets
from margrave.svm.base import CACHE_SIZE, BaseSVM
from margrave.svm.classifiers import SVC, NuSVC
from margrave.svm.regressors import SVR, NuSVR
from margrave.svm.tuning.default_grid import default_grid
from margrave.svm.tuning.folds import Outcome, fit_folds

FOLDS = 5
_SEARCH_PARAMETERS = ("param_grid", "cv", "scoring")


class BaseAuto(BaseEstimator):
    param_grid: Any
    cv: Any
    scoring: Any
    _forms: tuple[type[BaseSVM], type[BaseSVM]]  # Without ν, and with it.

    best_estimator_: Any
    cv_results_: dict[str, Any]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._forms[0](kernel=vars(self)["kernel"])).input_tags
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every candidate on every fold, then fit the best on all rows. `groups` goes to `cv`."""
        with all_or_nothing(self):
            grid = None if self.param_grid is None else list(ParameterGrid(self.param_grid))
            if grid == []:
                raise ValueError(
                    "param_grid is empty. Give at least one candidate, or None for the default grid."
                )
            reader = self._model(grid[0] if grid else {})
            given, y, sample_weight, groups = reader._gather(X, y, sample_weight, groups)
            rows, weights = reader._read_training_data(given, sample_weight)
            if is_classifier(self):
                labels = np.take(*read_labels(self, y, len(weights)))
            else:
                labels = read_targets(self, y, len(weights))
            if grid is None:
                steps = default_grid(reader, rows, weights, None if is_classifier(self) else labels)
                grid = list(ParameterGrid({name: steps[name] for name in steps if vars(self)[name] is None}))
            outcomes = self._search(grid, rows, labels, None if sample_weight is None else weights, groups)
            self._record(grid, *np.moveaxis(_table(outcomes), 2, 0))
            best = self._model(self.best_params_)
            self._adopt(best.fit(X if is_on_cluster(given) else given, labels, sample_weight))
        return self

    def _model(self, candidate: Mapping[str, Any]) -> BaseSVM:
        """The SVM for a candidate, with this object's other parameters. A ν selects the ν form."""
        own = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        parameters = {name: own[name] for name in own if name not in _SEARCH_PARAMETERS} | dict(candidate)
        model = self._forms["nu" in parameters]()
        if unknown := sorted(parameters.keys() - vars(model).keys()):
            raise ValueError(
                f"{type(model).__name__} has no parameter {unknown[0]!r}. "
                f"It takes {', '.join(sorted(vars(model)))}."
            )
        for name, value in parameters.items():
            setattr(model, name, value)
        model._check_parameters()
        return model

    def _search(
        self, grid: list[dict[str, Any]], X: Any, y: np.ndarray, weights: np.ndarray | None, groups: Any
    ) -> list[list[Outcome]]:
        candidates = [self._model(candidate) for candidate in grid]
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one metric: a name, a scorer or None.")
        if is_accuracy := self.scoring in (None, "accuracy") and is_classifier(self):
            for model in candidates:
                model.set_params(probability=False)  # Accuracy has no need of five more fits.
        scorer = check_scoring(candidates[0], self.scoring)
        takes_weights = inspect.signature(scorer).parameters.keys() & {"sample_weight", "kwargs"}

        def score(model: Any, held_out: Any, rows: np.ndarray) -> float:
            if weights is None and is_accuracy:  # scikit-learn's checks take longer than a small prediction.
                return float(np.mean(model.predict(held_out) == y[rows]))
            weighted = {"sample_weight": weights[rows]} if weights is not None and takes_weights else {}
            if weighted and not weighted["sample_weight"].any():
                return np.nan
            try:
                return float(scorer(model, held_out, y[rows], **weighted))
            except AttributeError as error:
                if "predict_proba" not in str(error):
                    raise
                raise ValueError(
                    f"scoring={self.scoring!r} needs probabilities. Set probability=True."
                ) from error

        return fit_folds(candidates, X, y, weights, self._splits(X, y, groups), score)

    def _splits(self, X: Any, y: np.ndarray, groups: Any) -> list[tuple[np.ndarray, np.ndarray]]:
        cv, everything = self.cv, np.arange(len(y))
        if is_classifier(self) and isinstance(cv, Integral | None):
            y = read_labels(self, y, len(y))[1]  # scikit-learn stratifies only some types of label.
        if cv is None:  # R² needs two rows in a fold.
            cv = min(FOLDS, np.bincount(y).max() if is_classifier(self) else len(y) // 2)
            if cv < 2:
                return [(everything, everything)]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            rows = np.zeros((len(y), 0)) if is_on_cluster(X) else X
            splits = check_cv(cv, y, classifier=is_classifier(self)).split(rows, y, groups)
            return [(everything[train], everything[test]) for train, test in splits]

    def _record(self, grid: list[dict[str, Any]], scores: np.ndarray, *times: np.ndarray) -> None:
        """Lay out candidates × folds of scores, fit times and score times as GridSearchCV does."""
        self._measurements = grid, scores, *times
        # A fold that no candidate can be scored on, such as one without a class's only row, favours none.
        counted = scores[:, ~np.isnan(scores).all(axis=0)]
        results: dict[str, Any] = {"params": grid}
        for name, values in zip(("fit_time", "score_time", "test_score"), (*times, counted), strict=True):
            results[f"mean_{name}"], results[f"std_{name}"] = values.mean(axis=1), values.std(axis=1)
        for name in sorted({name for candidate in grid for name in candidate}):
            values = np.fromiter((candidate.get(name) for candidate in grid), object)
            results[f"param_{name}"] = np.ma.MaskedArray(
                values, [name not in candidate for candidate in grid]
            )
        for fold in range(scores.shape[1]):
            results[f"split{fold}_test_score"] = scores[:, fold]
        means = np.nan_to_num(results["mean_test_score"], nan=-np.inf)
        results["rank_test_score"] = rankdata(-means, method="min").astype(np.int32)
        self.cv_results_, self.n_splits_ = results, scores.shape[1]
        self.best_index_ = int(means.argmax())
        self.best_params_ = grid[self.best_index_]
        self.best_score_ = results["mean_test_score"][self.best_index_]

    def _adopt(self, model: BaseSVM) -> None:
        self.best_estimator_ = model
        for name in "n_features_in_", "feature_names_in_", "classes_", "n_iter_":
            self.__dict__.pop(name, None)
            if hasattr(model, name):
                setattr(self, name, getattr(model, name))

    @property
    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        return self._best.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The best model's score by `scoring`."""
        if self.scoring is None:
            return float(self._best.score(X, y, sample_weight))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(self._best, self.scoring)(self._best, X, y, **weights))

    def export_parameters(self) -> dict[str, Any]:
        """A splitter or a scorer is code, so a file keeps only the number of folds, and a metric's name."""
        return self.get_params(deep=False) | {
            "cv": self.cv if isinstance(self.cv, int | None) else getattr(self, "n_splits_", None),
            "scoring": self.scoring if isinstance(self.scoring, str) else None,
        }

    def export_state(self) -> dict[str, Any]:
        return {"best": self.best_estimator_, "measurements": self._measurements}

    def import_state(self, state: dict[str, Any]) -> None:
        check_is_fitted(state["best"])
        self._record(*state["measurements"])
        self._adopt(state["best"])


def _table(outcomes: list[list[Outcome]]) -> np.ndarray:
    """Candidates × folds × (score, fit time, score time), with NaN for the score of a fit that failed."""
    table = np.array([[(one.value, one.fit_time, one.visit_time) for one in row] for row in outcomes], float)
    is_missing = np.isnan(table[:, :, 0])
    is_counted = ~is_missing.all(axis=0)
    errors = [one.error for row in outcomes for one, counts in zip(row, is_counted, strict=True) if counts]
    error = next(filter(None, [*errors, *(one.error for one in outcomes[0])]), None)
    if not is_counted.any() or is_missing[:, is_counted].any(axis=1).all():
        raise error or ValueError(
            "No candidate has a score on every fold. Use fewer folds, or another metric."
        )
    if any(errors):
        message = (
            f"{sum(map(bool, errors))} fits failed, so their candidates have no score. The first: {error}"
        )
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    return table


def _has_probability(search: Any) -> bool:
    return bool(getattr(search, "best_estimator_", search).probability)


class AutoSVC(ClassifierMixin, BaseAuto):
    """`SVC`, or `NuSVC` where a ν is given, with the best parameters of a cross-validated grid.

    `param_grid`, `cv`, `scoring` and the results are as in `GridSearchCV`. The other parameters go to every
    candidate. The default grid covers whichever of `C` and `gamma` are None. See docs/tuning.md.
    """

    _forms = SVC, NuSVC
    score = BaseAuto.score

    def __init__(
        self,
        param_grid: Any = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        C: float | None = None,
        nu: float | None = None,
        kernel: str | Callable[..., Any] = "rbf",
        degree: float = 3,
        gamma: float | str | None = None,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Any = None,
    ) -> None:
        store_parameters(locals())

    @lazy_on_dask
    def decision_function(self, X: Any) -> np.ndarray:
        return self._best.decision_function(X)

    @available_if(_has_probability)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        return self._best.predict_proba(X)

    @available_if(_has_probability)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return self._best.predict_log_proba(X)


class AutoSVR(RegressorMixin, BaseAuto):
    """`SVR`, or `NuSVR` where a ν is given, with the best parameters of a cross-validated grid.

    `param_grid`, `cv`, `scoring` and the results are as in `GridSearchCV`. The other parameters go to every
    candidate. The default grid covers whichever of `C`, `gamma` and `epsilon` are None. See docs/tuning.md.
    """

    _forms = SVR, NuSVR
    score = BaseAuto.score

    def __init__(
        self,
        param_grid: Any = None,
        *,
        cv: Any = None,
        scoring: Any = None,
        C: float | None = None,
        nu: float | None = None,
        kernel: str | Callable[..., Any] = "rbf",
        degree: float = 3,
        gamma: float | str | None = None,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        epsilon: float | None = None,
    ) -> None:
        store_parameters(locals())
