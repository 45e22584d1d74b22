"""The scores and times of a search, and the ranking that follows from them."""

import warnings
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from margrave.inputs.estimator import read_only
from margrave.runtime.aliases import State
from margrave.runtime.errors import InputError
from margrave.svm.tuning.folds import Outcome

Candidate: TypeAlias = dict[str, object]  # Values by parameter.


class Measurements(NamedTuple):
    """Each array is candidates × folds. A fit that failed has a score of NaN."""

    grid: list[Candidate]
    scores: np.ndarray
    fit_times: np.ndarray
    score_times: np.ndarray

    @classmethod
    def of(cls, grid: list[Candidate], outcomes: list[list[Outcome[float]]]) -> "Measurements":
        """Tabulate the outcomes. Warn of fits that failed, and raise if no candidate is left."""
        table = [[(one.value, one.fit_time, one.visit_time) for one in row] for row in outcomes]
        measurements = cls(grid, *np.moveaxis(np.array(table, float), 2, 0))
        counted = np.flatnonzero(measurements._is_counted)
        errors = [error for row in outcomes for fold in counted if (error := row[fold].error)]
        if not len(counted) or np.isnan(measurements.mean_scores).all():
            raise next(
                filter(None, [*errors, *(one.error for one in outcomes[0])]),
                InputError("No candidate has a score on every fold. Use fewer folds, or another metric."),
            )
        if errors:
            message = f"{len(errors)} fits failed, so their candidates have no score. The first: {errors[0]}"
            warnings.warn(message, FitFailedWarning, stacklevel=3)
        return measurements

    def validated(self) -> "Measurements":
        """Return a copy of measurements that were loaded, or raise `InputError`."""
        grid, arrays = [dict(candidate) for candidate in self.grid], [np.array(a, float) for a in self[1:]]
        shape = arrays[0].shape
        if len(shape) != 2 or 0 in shape or any(array.shape != (len(grid), shape[1]) for array in arrays):
            raise InputError("the scores of the search do not match its candidates")
        return Measurements(grid, *arrays)

    @property
    def _is_counted(self) -> np.ndarray:
        """A fold on which no candidate has a score, such as one with a class's only row, is left out."""
        return ~np.isnan(self.scores).all(axis=0)

    @property
    def mean_scores(self) -> np.ndarray:
        return self.scores[:, self._is_counted].mean(axis=1)

    @property
    def ranks(self) -> np.ndarray:
        """1 for the best candidates. Those without a score come last."""
        return rankdata(-np.nan_to_num(self.mean_scores, nan=-np.inf), method="min").astype(np.int32)

    @property
    def best(self) -> int:
        return int(self.ranks.argmin())

    def cv_results(self) -> State:
        """Lay the measurements out as `GridSearchCV` does."""
        grid = [dict(candidate) for candidate in self.grid]
        results: State = {"params": grid}
        counted = self.scores[:, self._is_counted]
        for name, values in (
            ("fit_time", self.fit_times),
            ("score_time", self.score_times),
            ("test_score", counted),
        ):
            results[f"mean_{name}"], results[f"std_{name}"] = values.mean(axis=1), values.std(axis=1)
        for name in sorted({name for candidate in grid for name in candidate}):
            values = np.fromiter((candidate.get(name) for candidate in grid), object)
            results[f"param_{name}"] = np.ma.MaskedArray(
                values, [name not in candidate for candidate in grid]
            )
        for fold in range(self.scores.shape[1]):
            results[f"split{fold}_test_score"] = self.scores[:, fold].copy()
        results["rank_test_score"] = self.ranks
        return {name: read_only(values) for name, values in results.items()}
