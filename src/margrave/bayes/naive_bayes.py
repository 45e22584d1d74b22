"""Naive Bayes on a table as it is, with a likelihood for each column."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy import sparse

from margrave.bayes import categories, category_counts, column_sums, counts
from margrave.bayes.batches import Batch
from margrave.bayes.blocks import dense_whole
from margrave.bayes.explanation import NaiveClassifier
from margrave.bayes.frames import column_names, read_table
from margrave.bayes.gaussian_nb import check_gaussian, independent_gaussians
from margrave.bayes.matrices import FINITE, NumberColumns, refuse_bad_value
from margrave.bayes.moments import Moments, measure
from margrave.bayes.series import holds_numbers, numbers
from margrave.bayes.states import export_moments, import_moments
from margrave.inputs.parameters import require_choice, require_number, store_parameters
from margrave.runtime.threads import Team

_RULES = {"multinomial": column_sums.COUNTS, "bernoulli": column_sums.presence_rule(0)}
# How each likelihood's statistics are saved and loaded.
_FILED: dict[str, tuple[Any, Any]] = {
    "gaussian": (export_moments, import_moments),
    "categorical": (category_counts.export_categories, category_counts.import_categories),
    "multinomial": (column_sums.export_counts, column_sums.import_counts),
    "bernoulli": (column_sums.export_counts, column_sums.import_counts),
}
_LIKELIHOODS = (*_FILED, "ignore")


@dataclass(frozen=True, slots=True)
class _Table:
    """A table's columns, grouped by likelihood."""

    shape: tuple[int, int]
    parts: dict[str, Any]


@dataclass(frozen=True, slots=True)
class _Statistics:
    parts: dict[str, Any]

    def merged(self, other: "_Statistics") -> "_Statistics":
        return _Statistics({kind: part.merged(other.parts[kind]) for kind, part in self.parts.items()})

    def scaled(self, scales: np.ndarray) -> "_Statistics":
        return _Statistics({kind: part.scaled(scales) for kind, part in self.parts.items()})

    def placed(self, positions: np.ndarray, classes: int) -> "_Statistics":
        return _Statistics({kind: part.placed(positions, classes) for kind, part in self.parts.items()})


@dataclass(frozen=True, slots=True)
class _Scores:
    parts: dict[str, Any]
    groups: dict[str, list[int]]

    def row_cost(self, X: _Table) -> float:
        return sum(part.row_cost(X.parts[kind]) for kind, part in self.parts.items())

    def add_scores(self, X: _Table, rows: slice, scores: np.ndarray) -> None:
        for kind, part in self.parts.items():
            part.add_scores(X.parts[kind], rows, scores)

    def contributions(self, X: _Table, chosen: np.ndarray, rival: np.ndarray) -> np.ndarray:
        table = np.zeros(X.shape)
        for kind, part in self.parts.items():
            table[:, self.groups[kind]] = dense_whole(part.contributions(X.parts[kind], chosen, rival))
        return table


class NaiveBayes(NaiveClassifier):
    """Naive Bayes on a pandas, Polars or Arrow table, with strings, numbers, dates and gaps as they are.

    Parameters
    ----------
    likelihoods : None, one name for all columns, or a dict by column name or position
        "gaussian", "categorical", "bernoulli" (above 0 or not), "multinomial" (these columns form one bag
        of counts) or "ignore". A column that is not named is Gaussian if its type is a number, date or
        duration, and categorical otherwise.
    alpha : float
        Added to every count.
    var_smoothing, ddof, priors, prior_smoothing, class_weight, forgetting, n_jobs
        As in `GaussianNB`.

    Attributes
    ----------
    likelihoods_ : dict from each column to its likelihood
    distributions_ : dict from each column that is used to its fitted parameters
    classes_, class_count_, class_prior_, class_log_prior_ : (classes,)
    """

    input_kind = "table"

    def __init__(
        self,
        *,
        likelihoods: Any = None,
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        priors: Any = None,
        prior_smoothing: float = 0.0,
        class_weight: Any = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def likelihoods_(self) -> dict[Any, str]:
        self._require_fitted()
        return dict(zip(column_names(self), self._kinds, strict=True))

    @property
    def distributions_(self) -> dict[Any, dict[str, Any]]:
        """By column: "mean" and "variance", "categories" and "log_prob", or "log_prob". Classes first."""
        found: dict[int, dict[str, Any]] = {}
        for kind, part in self._fitted.scorer.parts.items():
            if kind == "gaussian":
                fields = {"mean": part.mean.T, "variance": part.variance.T}
            elif kind == "categorical":
                fields = {"categories": part.values, "log_prob": part.log_probs}
            else:
                fields = {"log_prob": (part.log_probs()[0] if kind == "bernoulli" else part.weights).T}
            for at, column in enumerate(self._groups[kind]):
                found[column] = {name: values[at] for name, values in fields.items()}
        return {name: found[column] for column, name in enumerate(column_names(self)) if column in found}

    def _merged(self, other: Self, keep: float | None) -> Self:
        ours, theirs = copy.copy(self), copy.copy(other)
        if type(other) is type(self) and len(self.likelihoods_) == len(other.likelihoods_):
            ours._reassign_empty(theirs._kinds)
            theirs._reassign_empty(ours._kinds)
        return NaiveClassifier._merged(ours, theirs, keep)

    def _check(self, settings: Any) -> None:
        super()._check(settings)
        check_gaussian(settings)
        require_number("alpha", settings.alpha, least=0)
        if (named := settings.likelihoods) is not None:
            for kind in named.values() if isinstance(named, Mapping) else [named]:
                require_choice("A likelihood", kind, _LIKELIHOODS)

    def _assign(self, kinds: list[str]) -> None:
        self._kinds = kinds
        groups = {kind: [at for at, own in enumerate(kinds) if own == kind] for kind in _FILED}
        self._groups = {kind: group for kind, group in groups.items() if group}

    def _choose(self, X: Any) -> list[str]:
        named, names = self._settings.likelihoods or {}, column_names(self)
        if isinstance(named, str):
            return [named] * len(names)
        positions = {at: at for at in range(len(names))} | {name: at for at, name in enumerate(names)}
        if unknown := [key for key in named if key not in positions]:
            raise ValueError(
                f"likelihoods names {unknown}, which X lacks. Use its column names or positions."
            )
        chosen = {positions[key]: kind for key, kind in named.items()}
        return [chosen.get(at) or _by_type(X, at) for at in range(len(names))]

    def _empty_columns(self) -> list[int]:
        """The columns that have had no value yet, whose type therefore said nothing."""
        parts, empty = self._statistics.parts, list[int]()
        if "gaussian" in parts:
            empty += compress(self._groups["gaussian"], (parts["gaussian"].weight.sum(axis=0) == 0).tolist())
        if "categorical" in parts:
            empty += compress(self._groups["categorical"], (not own for own in parts["categorical"].values))
        return empty

    def _reassign_empty(self, kinds: list[str]) -> None:
        """Make each empty column Gaussian or categorical, as `kinds` has it."""
        changed = {at: kinds[at] for at in self._empty_columns() if kinds[at] in ("gaussian", "categorical")}
        parts, groups, classes = dict(self._statistics.parts), self._groups, len(self.classes_)
        self._assign([changed.get(at, kind) for at, kind in enumerate(self._kinds)])
        moments, counted = parts.pop("gaussian", None), parts.pop("categorical", None)
        if group := self._groups.get("gaussian"):
            arrays = np.zeros((3, classes, self.n_features_in_))
            if moments is not None:
                arrays[:, :, groups["gaussian"]] = moments.weight, moments.mean, moments.scatter
            parts["gaussian"] = Moments(*arrays.take(group, axis=2))
        if group := self._groups.get("categorical"):
            known = dict(zip(groups["categorical"], counted.columns(), strict=True)) if counted else {}
            columns = [known.get(at, ([], np.zeros((classes, 0)))) for at in group]
            parts["categorical"] = category_counts.CategoryCounts.of(columns)
        self._remember(self.classes_, _Statistics(parts), self._seen, self._recent)

    def _read(self, X: Any, reset: bool) -> _Table:
        X = read_table(self, X, reset)
        if reset:
            self._assign(self._choose(X))
        elif self._empty_columns():
            self._reassign_empty(self._choose(X))
        return self._grouped(X)

    def _grouped(self, X: Any) -> _Table:
        shape = (len(X[0]), len(X)) if isinstance(X, list) else X.shape
        return _Table(shape, {kind: self._part(X, kind, group) for kind, group in self._groups.items()})

    def _part(self, X: Any, kind: str, group: list[int]) -> Any:
        """The columns of one likelihood, in the form that its statistics and its scorer take."""
        if sparse.issparse(X):
            part = X if len(group) == X.shape[1] else X[:, group]
            return dense_whole(part) if kind == "categorical" else part
        if isinstance(X, np.ndarray) and len(group) == X.shape[1]:
            return X
        columns, names = [X[at] if isinstance(X, list) else X[:, at] for at in group], self._names(kind)
        if kind == "categorical":
            return category_counts.Coded(columns, names, self.n_jobs)
        return NumberColumns(
            [_numbers(column, name, kind) for column, name in zip(columns, names, strict=True)]
        )

    def _names(self, kind: str) -> list[Any]:
        names = column_names(self)
        return [names[at] for at in self._groups[kind]]

    def _read_query(self, X: Any) -> _Table:
        X = read_table(self, X, False)
        if isinstance(X, list):
            for at in self._empty_columns():
                X[at] = np.full(len(X[at]), np.nan)
        table = self._grouped(X)
        if (part := table.parts.get("categorical")) is not None:
            scorer = self._fitted.scorer.parts["categorical"]
            table.parts["categorical"] = scorer.prepared(part, self._names("categorical"), self.n_jobs)
        return table

    def _measure(self, X: _Table, batch: Batch) -> _Statistics:
        parts: dict[str, Any] = {}
        for kind, part in X.parts.items():
            if kind == "gaussian":
                classes = len(batch.class_weight)
                parts[kind] = measure(part, batch.codes, classes, weights=batch.weights, team=batch.team)
            elif kind == "categorical":
                parts[kind] = category_counts.count_categories(part, batch, self._names(kind))
            else:
                parts[kind] = column_sums.count(part, batch, _RULES[kind])
        return _Statistics(parts)

    def _scorer(self, statistics: _Statistics, class_weight: np.ndarray, team: Team) -> _Scores:
        parts: dict[str, Any] = {}
        for kind, group in self._groups.items():
            part, alpha = statistics.parts[kind], np.full(len(group), float(self._settings.alpha))
            if kind == "gaussian":
                parts[kind] = independent_gaussians(part, self._settings)
            elif kind == "categorical":
                parts[kind] = categories.CategoricalScores(part, alpha, np.zeros(len(alpha), int))
            elif kind == "multinomial":
                parts[kind] = counts.multinomial_scores(part, alpha, team)
            else:
                parts[kind] = counts.BernoulliScores(part, class_weight, alpha, _RULES[kind], team)
        return _Scores(parts, self._groups)

    def _refuse(self, X: _Table) -> None:
        for kind, part in X.parts.items():
            values = part.parts[0][0] if isinstance(part, categories.Lookups) else part
            if not isinstance(values, category_counts.Coded):
                refuse_bad_value(self, values, _RULES.get(kind, FINITE), self._names(kind))

    def _layout(self) -> dict[str, Any]:
        return super()._layout() | {"their likelihoods": self._kinds}

    def _export_statistics(self) -> dict[str, Any]:
        parts = {kind: _FILED[kind][0](part) for kind, part in self._statistics.parts.items()}
        return {"likelihoods": self._kinds, **parts}

    def _import_statistics(self, state: dict[str, Any]) -> _Statistics:
        kinds = list(state["likelihoods"])
        if len(kinds) != self.n_features_in_ or not set(kinds) <= set(_LIKELIHOODS):
            raise ValueError("its likelihoods do not match its columns")
        self._assign(kinds)
        classes = len(self.classes_)
        return _Statistics(
            {kind: _FILED[kind][1](state[kind], classes, len(group)) for kind, group in self._groups.items()}
        )


def _by_type(X: Any, column: int) -> str:
    return "gaussian" if not isinstance(X, list) or holds_numbers(X[column]) else "categorical"


def _numbers(column: Any, name: Any, kind: str) -> np.ndarray:
    try:
        return numbers(column)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {name!r} has a {kind} likelihood, so it must hold numbers ({error}). "
            f"Correct the value, or train with likelihoods={{{name!r}: 'categorical'}}."
        ) from error
