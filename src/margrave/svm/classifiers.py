"""Support vector classification, one class against another."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from margrave.cluster import ScoresOnDask, lazy_on_dask
from margrave.inputs.parameters import require_choice, require_flag, store_parameters
from margrave.inputs.targets import read_class_weights, read_labels
from margrave.runtime.threads import Team
from margrave.solver.problem import Problems, Solutions, Stop
from margrave.svm import formulations
from margrave.svm.base import CACHE_SIZE, BaseSVM
from margrave.svm.calibration import calibrate
from margrave.svm.origin import Origin
from margrave.svm.pairs import MAX_CLASSES, class_pairs
from margrave.svm.probability import Calibration
from margrave.svm.training import Training, report
from margrave.svm.voting import tally

# A ν margin under this many times the gap that rounding leaves cannot be told from none.
_LEAST_MARGIN = 20


def _has_probability(model: "BaseClassifier") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseClassifier(ScoresOnDask, ClassifierMixin, BaseSVM):
    probability: bool
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    classes_: np.ndarray
    class_weight_: np.ndarray
    _calibration: Calibration | None

    def _prepare(self, team: Team, X: Any, y: Any, sample_weight: Any) -> tuple[Training, Any]:
        X, weights = self._read_training_data(X, sample_weight)
        codes, weights = self._read_classes(y, weights)
        training = self._set_up(team, X, weights)
        return training, codes[training.kept]

    def _train(self, training: Training, y: Any) -> Solutions:
        order, ends = y.argsort(kind="stable"), np.bincount(y).cumsum().tolist()
        members = [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        sides = [members[side] for side in np.column_stack(class_pairs(len(members))).ravel().tolist()]
        solutions, intercepts, scales = self._solve(training, sides)
        self._check_solutions(solutions, intercepts)
        self._fitted = training.machine(solutions, intercepts, y)
        self._calibration, stop = None, Stop.OPTIMAL
        if self.probability:
            solve = partial(self._solve, training, title="Calibrating")
            self._calibration, stop = calibrate(
                training, members, (solutions, intercepts), solve, self.random_state
            )
        self._report = report(self, solutions.verdicts, scales, stop)
        return solutions

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_random_state(self.random_state)
        require_flag("probability", self.probability)
        require_flag("break_ties", self.break_ties)
        require_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))

    def _read_classes(self, y: Any, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's class and its weight, class weight included. A class of no weight is left out."""
        classes, codes = read_labels(self, y, len(weights))
        totals = np.bincount(codes, weights)
        multipliers = read_class_weights(self.class_weight, classes, totals)
        totals *= multipliers
        present = totals > 0
        self.classes_, self.class_weight_ = classes[present], multipliers[present]
        if len(self.classes_) < 2:
            raise ValueError(
                f"{type(self).__name__} needs at least 2 classes with a positive weight, but y has "
                f"{len(self.classes_)} class. To learn from one class, use OneClassSVM."
            )
        if len(self.classes_) > MAX_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_)} classes; the limit is {MAX_CLASSES}. For quantities use SVR."
            )
        self._check_class_totals(totals[present])
        return (present.cumsum() - 1)[codes], weights * multipliers[codes]

    def _solve(
        self, training: Training, sides: Sequence[np.ndarray], title: str = "Training"
    ) -> tuple[Solutions, np.ndarray, Any]:
        """Solve a problem for each two entries of `sides`. Return solutions, intercepts and margins."""

        def build(numbers: np.ndarray) -> Problems:
            chosen = [side for number in numbers.tolist() for side in sides[2 * number : 2 * number + 2]]
            return self._formulate(training, chosen)

        lengths = np.fromiter(map(len, sides), np.intp, len(sides))
        solutions = training.solve(lengths[::2] + lengths[1::2], build, title)
        return self._read_back(solutions)

    def _formulate(self, training: Training, sides: Sequence[np.ndarray]) -> Problems:
        raise NotImplementedError

    def _read_back(self, solutions: Solutions) -> tuple[Solutions, np.ndarray, Any]:
        raise NotImplementedError

    def _check_class_totals(self, totals: np.ndarray) -> None:
        pass

    def _check_solutions(self, solutions: Solutions, intercepts: np.ndarray) -> None:
        raise NotImplementedError

    @lazy_on_dask
    def predict(self, X: Any) -> np.ndarray:
        """The class with the highest score. With `break_ties=False`, a tied vote goes to the first class."""
        machine, X = self._read_queries(X)
        goes_by_vote = self._calibration is None or self._voting_origin
        decide = machine.predictor.classify if goes_by_vote else machine.predictor.evaluate
        return self.classes_[decide(X, self._winners, self.n_jobs)]

    @lazy_on_dask
    def decision_function(self, X: Any) -> np.ndarray:
        """Scores: one for two classes, positive for the second; otherwise one for each class or each pair.

        With `probability=True` they are log-odds, and for each class log-probabilities.
        """
        return self._evaluate(X, self._scores)

    @available_if(_has_probability)
    @lazy_on_dask
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, in the order of `classes_`."""
        calibration = self._calibrated()
        if origin := self._origin:
            return self._evaluate(X, lambda values: origin.probabilities(calibration, values))
        return self._evaluate(X, lambda values: calibration.probabilities(values, len(self.classes_)))

    @available_if(_has_probability)
    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> np.ndarray:
        calibration = self._calibrated()
        if len(self.classes_) > 2 or self._origin:
            return np.log(self.predict_proba(X))
        return self._evaluate(X, lambda values: log_expit(calibration.log_odds(values).T * [-1, 1]))

    def _calibrated(self) -> Calibration:
        check_is_fitted(self)
        if self._calibration is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return self._calibration

    @property
    def _voting_origin(self) -> Origin | None:
        """An imported model keeps its tool's vote and raw values, until `break_ties` is set."""
        return None if self.break_ties else self._origin

    def _winners(self, values: np.ndarray) -> np.ndarray:
        if origin := self._voting_origin:
            return origin.winners(values)
        classes = len(self.classes_)
        if self._calibration is not None:
            return self._calibration.probabilities(values, classes).argmax(axis=1)
        if classes == 2:
            return (values[0] > 0 if self.break_ties else values[0] >= 0).view(np.int8)
        return tally(values, classes, bool(self.break_ties)).argmax(axis=1)

    def _scores(self, values: np.ndarray) -> np.ndarray:
        classes, calibration = len(self.classes_), None if self._voting_origin else self._calibration
        if classes == 2 or self.decision_function_shape == "ovo":
            values = values if calibration is None else calibration.log_odds(values)
            return values[0] if classes == 2 else values.T
        if calibration is None:
            return tally(values, classes, True)
        return np.log(calibration.probabilities(values, classes))

    @property
    def probA_(self) -> np.ndarray:
        """Platt's A for each pair, as LIBSVM has it: P(first class) = 1 / (1 + exp(A·f + B))."""
        return -self._calibration.slopes if self._calibration else np.zeros(0)

    @property
    def probB_(self) -> np.ndarray:
        if self._calibration:
            return self._calibration.offsets * (1 if len(self.classes_) == 2 else -1)
        return np.zeros(0)

    def export_state(self) -> dict[str, Any]:
        return {
            **super().export_state(),
            "classes": self.classes_,
            "class_weight": self.class_weight_,
            "calibration": self._calibration and self._calibration._asdict(),
        }

    def import_state(self, state: dict[str, Any]) -> None:
        super().import_state(state)
        self.classes_, self.class_weight_ = state["classes"], state["class_weight"]
        self._calibration = state["calibration"] and Calibration(**state["calibration"])
        for array in self._calibration or ():
            if array.shape != self.intercept_.shape or not np.isfinite(array).all():
                raise ValueError("the calibration does not match the class pairs")


class SVC(BaseClassifier):
    """C-support vector classification: a larger `C` buys fewer training errors with a narrower margin.

    It takes scikit-learn's parameters, with `max_time`, `n_jobs` and `checkpoint` added. See docs/svm.md.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: float = 3,
        gamma: float | str = "variance",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Any = None,
    ) -> None:
        store_parameters(locals())

    def _formulate(self, training: Training, sides: Sequence[np.ndarray]) -> Problems:
        return formulations.c_classification(sides, training.weights, self._penalty(training))

    def _read_back(self, solutions: Solutions) -> tuple[Solutions, np.ndarray, Any]:
        return solutions, solutions.verdicts["level"][:, 0].copy(), 1.0

    def _check_solutions(self, solutions: Solutions, intercepts: np.ndarray) -> None:
        self._check_hard_margin(solutions)


class NuSVC(BaseClassifier):
    """ν-support vector classification: at most a share `nu` of a pair's rows are margin errors, and at
    least that share are support vectors.

    It takes scikit-learn's parameters, with `max_time`, `n_jobs` and `checkpoint` added. See docs/svm.md.
    """

    _per_margin = True

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | Callable[..., Any] = "rbf",
        degree: float = 3,
        gamma: float | str = "variance",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = CACHE_SIZE,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Any = None,
    ) -> None:
        store_parameters(locals())

    def _check_class_totals(self, totals: np.ndarray) -> None:
        limit = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu > limit * (1 + 1e-11):
            small, large = self.classes_[[totals.argmin(), totals.argmax()]].tolist()
            raise ValueError(
                f"nu={self.nu} is infeasible: class {small!r} is so much smaller than class {large!r} "
                f"that nu can be at most {limit:.12g}. Lower nu, set class_weight='balanced', or use SVC."
            )

    def _formulate(self, training: Training, sides: Sequence[np.ndarray]) -> Problems:
        return formulations.nu_classification(sides, training.weights, self.nu)

    def _read_back(self, solutions: Solutions) -> tuple[Solutions, np.ndarray, Any]:
        """Divide by the margins. The intercept is NaN where there is no margin."""
        verdicts = solutions.verdicts
        margins = formulations.margins(verdicts)
        doubt = np.maximum(verdicts["noise"], verdicts["gap"]) * (verdicts["stop"] == Stop.ROUNDING)
        has_margin = margins > _LEAST_MARGIN * doubt
        scales = np.where(has_margin, margins, 1.0)
        is_cut_short = verdicts["stop"] >= Stop.MAX_ITER  # Such a fit gets a warning instead.
        intercepts = np.where(has_margin | is_cut_short, verdicts["level"].mean(axis=1) / scales, np.nan)
        return solutions.divided(scales), intercepts, scales

    def _check_solutions(self, solutions: Solutions, intercepts: np.ndarray) -> None:
        if np.isnan(intercepts).any():
            pair = sorted(side[np.isnan(intercepts).argmax()] for side in class_pairs(len(self.classes_)))
            first, second = self.classes_[pair].tolist()
            raise ValueError(
                f"nu={self.nu} is too small for classes {first!r} and {second!r}: they overlap so much "
                "that no margin is left between them. Raise nu, or use SVC."
            )
