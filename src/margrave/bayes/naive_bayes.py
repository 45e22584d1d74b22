"""Naive Bayes on a table as it is, with a likelihood for each column."""

from collections.abc import Mapping
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from margrave.bayes.base import refuse_bad_value
from margrave.bayes.categories import CategoricalScores, CategoryCounts, CategoryTable, count_categories
from margrave.bayes.column_sums import ColumnSums, sum_columns
from margrave.bayes.counts import BernoulliScores, MultinomialScores, multinomial_scores
from margrave.bayes.fitted import read_only_copy
from margrave.bayes.gaussian_nb import check_gaussian, independent_gaussians
from margrave.bayes.gaussians import DiagonalGaussians
from margrave.bayes.loops.blocks import dense_whole
from margrave.bayes.loops.counts import COUNTS, FINITE, presence_rule
from margrave.bayes.moments import Moments, measure_rows
from margrave.bayes.naive import NaiveClassifier
from margrave.bayes.old_pickles import OldRecord
from margrave.bayes.priors import Priors
from margrave.bayes.scoring import Scorer
from margrave.bayes.settings import DOCS, ClassWeight, FittedParameters
from margrave.bayes.statistics import Statistics, Targets
from margrave.inputs.columns import ColumnValues, as_numbers, holds_measurements, length_of
from margrave.inputs.estimator import exported_by
from margrave.inputs.parameters import require_choice, require_number, store_parameters
from margrave.runtime.aliases import ArrayLike, Matrix, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team

_STATISTICS: dict[str, type[Moments | CategoryCounts | ColumnSums]] = {
    "gaussian": Moments,
    "categorical": CategoryCounts,
    "multinomial": ColumnSums,
    "bernoulli": ColumnSums,
}
_LIKELIHOODS = (*_STATISTICS, "ignore")
_RULES = {"multinomial": COUNTS, "bernoulli": presence_rule(0)}

_Statistics = _Scores = OldRecord  # Pickles from 0.2.0 look for these names here.


def _groups(kinds: list[str]) -> dict[str, list[int]]:
    """Return the positions of the columns that have each likelihood."""
    return {
        kind: [at for at, own in enumerate(kinds) if own == kind] for kind in _STATISTICS if kind in kinds
    }


class MixedTable(NamedTuple):
    """A table's columns, grouped by likelihood. `kinds` names each column's."""

    shape: tuple[int, int]
    kinds: list[str]
    parts: dict[str, "Matrix | CategoryTable"]


class MixedStatistics:
    """The statistics of each group of columns."""

    def __init__(self, kinds: list[str], parts: dict[str, Statistics], classes: int) -> None:
        self.kinds, self.parts, self.groups, self._classes = kinds, parts, _groups(kinds), classes

    def merged(self, other: "MixedStatistics") -> "MixedStatistics":
        ours = self.retyped(other.kinds)
        theirs = other.retyped(ours.kinds)
        if ours.kinds != theirs.kinds:
            raise InputError(
                f"Models cannot merge if their likelihoods differ: {ours.kinds}, {theirs.kinds}."
            )
        parts = {kind: part.merged(theirs.parts[kind]) for kind, part in ours.parts.items()}
        return MixedStatistics(ours.kinds, parts, self._classes)

    def scaled(self, scales: np.ndarray) -> "MixedStatistics":
        parts = {kind: part.scaled(scales) for kind, part in self.parts.items()}
        return MixedStatistics(self.kinds, parts, self._classes)

    def expanded(self, positions: np.ndarray, classes: int) -> "MixedStatistics":
        parts = {kind: part.expanded(positions, classes) for kind, part in self.parts.items()}
        return MixedStatistics(self.kinds, parts, classes)

    def export(self) -> State:
        return {"likelihoods": self.kinds} | {kind: part.export() for kind, part in self.parts.items()}

    @cached_property
    def empty_columns(self) -> list[int]:
        """The columns that have had no value yet, so that their type has said nothing."""
        empty: list[int] = []
        if isinstance(moments := self.parts.get("gaussian"), Moments):
            empty += compress(self.groups["gaussian"], (moments.weight.sum(axis=0) == 0).tolist())
        if isinstance(counted := self.parts.get("categorical"), CategoryCounts):
            empty += compress(self.groups["categorical"], (not values for values, _ in counted.columns))
        return empty

    def kinds_given(self, offered: list[str]) -> list[str]:
        """Return `kinds`, with each empty column made Gaussian or categorical as `offered` has it."""
        changed = {at: offered[at] for at in self.empty_columns if offered[at] in ("gaussian", "categorical")}
        return [changed.get(at, kind) for at, kind in enumerate(self.kinds)]

    def retyped(self, offered: list[str]) -> "MixedStatistics":
        """Move the empty columns to the groups that `kinds_given` puts them in."""
        if offered == self.kinds:
            return self
        kinds, parts = self.kinds_given(offered), dict(self.parts)
        groups, moments, counted = _groups(kinds), parts.pop("gaussian", None), parts.pop("categorical", None)
        if "gaussian" in groups:
            arrays = np.zeros((3, self._classes, len(kinds)))
            if isinstance(moments, Moments):
                arrays[:, :, self.groups["gaussian"]] = moments.weight, moments.mean, moments.scatter
            parts["gaussian"] = Moments(*arrays.take(groups["gaussian"], axis=2))
        if "categorical" in groups:
            old = counted.columns if isinstance(counted, CategoryCounts) else []
            known = dict(zip(self.groups.get("categorical", []), old, strict=True))
            columns = [known.get(at, ([], np.zeros((self._classes, 0)))) for at in groups["categorical"]]
            parts["categorical"] = CategoryCounts(columns)
        return MixedStatistics(kinds, parts, self._classes)


class MixedScores(Scorer[MixedTable]):
    """The sum of each group's scores."""

    def __init__(self, parts: dict[str, Scorer], groups: dict[str, list[int]]) -> None:
        self.parts, self.groups = parts, groups

    def prepare(self, X: MixedTable) -> None:
        for kind, part in self.parts.items():
            part.prepare(X.parts[kind])

    def row_cost(self, X: MixedTable) -> float:
        return sum(part.row_cost(X.parts[kind]) for kind, part in self.parts.items())

    def add_scores(self, X: MixedTable, rows: slice, scores: np.ndarray) -> None:
        for kind, part in self.parts.items():
            part.add_scores(X.parts[kind], rows, scores)

    def contributions(self, X: MixedTable, chosen: np.ndarray, rival: np.ndarray) -> np.ndarray:
        table = np.zeros(X.shape)
        for kind, part in self.parts.items():
            table[:, self.groups[kind]] = dense_whole(part.contributions(X.parts[kind], chosen, rival))
        return table


@exported_by("margrave")
@substitute(DOCS)
class NaiveBayes(NaiveClassifier[MixedTable, MixedStatistics, MixedScores]):
    """Naive Bayes on a pandas, Polars or Arrow table, with strings, numbers, dates and gaps as they are.

    Each column has its own likelihood. A frame's columns are matched by name, in any order.

    Parameters
    ----------
    likelihoods : str or dict, default=None
        One name for all columns, or a dict by column name or position. The names are "gaussian",
        "categorical", "bernoulli" (above 0 or not), "multinomial" (these columns together are one bag of
        counts) and "ignore". A column that is not named is Gaussian if it holds numbers, dates or
        durations, and categorical otherwise.
    alpha : float, default=1
        Added to every count.
    %(gaussian)s
    %(learning)s

    Attributes
    ----------
    likelihoods_ : dict
        The likelihood of each column, by its name or position.
    distributions_ : dict
        The fitted parameters of each column that is used, by its name or position. They are "mean" and
        "variance", or "categories" and "log_prob", or "log_prob" alone. Arrays have a row for each class.
    %(attributes)s

    Examples
    --------
    >>> from margrave import NaiveBayes
    >>> trips = [["sun", 2.0], ["rain", 11.0], ["rain", 8.5], [None, 3.0]]
    >>> model = NaiveBayes().fit(trips, ["bike", "bus", "bus", "bike"])
    >>> model.likelihoods_
    {0: 'categorical', 1: 'gaussian'}
    >>> model.predict([["rain", 9.0]]).tolist()
    ['bus']
    """

    input_kind = "table"

    def __init__(
        self,
        *,
        likelihoods: str | Mapping | None = None,
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        ddof: int = 0,
        priors: Priors = None,
        prior_smoothing: float = 0.0,
        class_weight: ClassWeight = None,
        forgetting: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    @property
    def likelihoods_(self) -> dict[object, str]:
        self._require_fitted()
        return dict(zip(self._names(), self._learnt.statistics.kinds, strict=True))

    @property
    def distributions_(self) -> dict[object, State]:
        scorer, found = self._estimates.scorer, {}
        for kind, part in scorer.parts.items():
            fields: State = {}
            match part:
                case DiagonalGaussians():
                    fields = {"mean": part.mean.T, "variance": part.variance.T}
                case CategoricalScores():
                    fields = {"categories": part.values, "log_prob": part.log_probs}
                case BernoulliScores():
                    fields = {"log_prob": part.log_probs()[0].T}
                case MultinomialScores():
                    fields = {"log_prob": part.weights.T}
            for at, column in enumerate(scorer.groups[kind]):
                found[column] = {name: read_only_copy(values[at]) for name, values in fields.items()}
        return {name: found[column] for column, name in enumerate(self._names()) if column in found}

    def _check(self, settings: FittedParameters) -> None:
        super()._check(settings)
        check_gaussian(settings)
        require_number("alpha", settings.alpha, least=0)
        if (named := settings.likelihoods) is not None:
            for kind in named.values() if isinstance(named, Mapping) else [named]:
                require_choice("A likelihood", kind, _LIKELIHOODS)

    def _read(self, X: ArrayLike, reset: bool) -> MixedTable:
        data = self._read_mixed(X, reset)
        if reset:
            return self._grouped(data, self._choose_kinds(data))
        known = self._learnt.statistics
        kinds = known.kinds_given(self._choose_kinds(data)) if known.empty_columns else known.kinds
        return self._grouped(data, kinds)

    def _read_query(self, X: ArrayLike) -> MixedTable:
        data, known = self._read_mixed(X, False), self._learnt.statistics
        if isinstance(data, list):
            for at in known.empty_columns:  # These may hold values of any type, and are no evidence.
                data[at] = np.full(length_of(data[at]), np.nan)
        return self._grouped(data, known.kinds)

    def _choose_kinds(self, data: "Matrix | list[ColumnValues]") -> list[str]:
        named, names = self._settings.likelihoods or {}, self._names()
        if isinstance(named, str):
            return [named] * len(names)
        positions = {at: at for at in range(len(names))} | {name: at for at, name in enumerate(names)}
        if unknown := [key for key in named if key not in positions]:
            raise InputError(
                f"likelihoods names {unknown}, which X lacks. Use its column names or positions."
            )
        chosen = {positions[key]: kind for key, kind in named.items()}

        def by_type(at: int) -> str:
            return (
                "categorical" if isinstance(data, list) and not holds_measurements(data[at]) else "gaussian"
            )

        return [chosen.get(at) or by_type(at) for at in range(len(names))]

    def _grouped(self, data: "Matrix | list[ColumnValues]", kinds: list[str]) -> MixedTable:
        """Put the columns of each likelihood in the form that its statistics and its scorer take."""
        rows, names = length_of(data[0]) if isinstance(data, list) else data.shape[0], self._names()
        parts: dict[str, Matrix | CategoryTable] = {}
        for kind, group in _groups(kinds).items():
            if isinstance(data, list):
                part: Matrix | list[ColumnValues] = [data[at] for at in group]
            else:
                part = data if len(group) == len(kinds) else data[:, group]
            if kind == "categorical":
                parts[kind] = CategoryTable(part, [names[at] for at in group], self.n_jobs)
            elif isinstance(data, list):
                parts[kind] = np.array([_numbers(data[at], names[at], kind) for at in group], np.float64).T
            else:
                parts[kind] = part
        return MixedTable((rows, len(kinds)), kinds, parts)

    def _measure(
        self, X: MixedTable, targets: Targets, earlier: MixedStatistics | None, team: Team
    ) -> MixedStatistics:
        parts: dict[str, Statistics] = {}
        for kind, part in X.parts.items():
            if isinstance(part, CategoryTable):
                parts[kind] = count_categories(part, targets, team)
            elif kind in _RULES:
                parts[kind] = sum_columns(part, targets, _RULES[kind], team)
            else:
                known = earlier.retyped(X.kinds).parts[kind] if earlier else None
                parts[kind] = measure_rows(
                    part,
                    targets,
                    False,
                    team,
                    known if isinstance(known, Moments) else None,
                    self._names_of(X, kind),
                )
        return MixedStatistics(X.kinds, parts, targets.classes)

    def _names_of(self, X: MixedTable, kind: str) -> list:
        return [name for name, own in zip(self._names(), X.kinds, strict=True) if own == kind]

    def _refuse(self, X: MixedTable) -> None:
        for kind, part in X.parts.items():
            if (matrix := part.matrix if isinstance(part, CategoryTable) else part) is not None:
                refuse_bad_value(self, matrix, _RULES.get(kind, FINITE), self._names_of(X, kind))

    def _scorer(self, statistics: MixedStatistics, totals: np.ndarray, team: Team) -> MixedScores:
        parts: dict[str, Scorer] = {}
        for kind, group in statistics.groups.items():
            alpha = np.full(len(group), float(self._settings.alpha))
            match statistics.parts[kind]:
                case Moments() as moments:
                    parts[kind] = independent_gaussians(moments, self._settings)
                case CategoryCounts() as counted:
                    parts[kind] = CategoricalScores(counted, alpha, np.zeros(len(group), int))
                case ColumnSums() as sums if kind == "multinomial":
                    parts[kind] = multinomial_scores(sums, alpha, team)
                case ColumnSums() as sums:
                    parts[kind] = BernoulliScores(sums, totals, alpha, 0.0, team)
        return MixedScores(parts, statistics.groups)

    def _scorer_parts(self) -> list[tuple[np.ndarray, Scorer]]:
        scorer = self._estimates.scorer
        return [(np.array(scorer.groups[kind]), part) for kind, part in scorer.parts.items()]

    def _import_statistics(self, state: State, classes: int) -> MixedStatistics:
        kinds = list(state["likelihoods"])
        if len(kinds) != self._width or not set(kinds) <= set(_LIKELIHOODS):
            raise InputError("its likelihoods do not match its columns")
        parts: dict[str, Statistics] = {
            kind: _STATISTICS[kind].from_state(state[kind], classes, len(group))
            for kind, group in _groups(kinds).items()
        }
        return MixedStatistics(kinds, parts, classes)


def _numbers(column: ColumnValues, name: object, kind: str) -> np.ndarray:
    try:
        return as_numbers(column)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Column {name!r} has a {kind} likelihood, so it must hold numbers ({error}). "
            f"Correct the value, or train with likelihoods={{{name!r}: 'categorical'}}."
        ) from error
