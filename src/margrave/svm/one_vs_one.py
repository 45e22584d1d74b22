"""What the two classifiers share: a problem for each pair of classes, and answers from their outputs."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from margrave.cluster import Backend, ScoresOnDask, lazy_on_dask
from margrave.inputs.estimator import read_only
from margrave.inputs.parameters import require_choice, require_flag
from margrave.inputs.targets import read_class_weights, read_labels
from margrave.runtime.aliases import ArrayLike, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.runtime.threads import Team
from margrave.solver.problem import Problems, Solutions, Stop
from margrave.svm.base import BaseSVM
from margrave.svm.descriptions import PARAMETERS
from margrave.svm.machine import Machine, checked_floats
from margrave.svm.origin import Origin
from margrave.svm.pairs import MAX_CLASSES, class_pairs, tally
from margrave.svm.probability import Calibration, PairSolutions, calibrate
from margrave.svm.training import Training, report

ClassWeight: TypeAlias = Mapping[Hashable, float] | Literal["balanced"] | None
Seed: TypeAlias = int | np.random.RandomState | None
# scikit-learn's default for `probability` is "deprecated", which it reads as False.
Probability: TypeAlias = bool | Literal["deprecated"]


def wants_probability(probability: Probability) -> bool:
    return bool(probability) and probability != "deprecated"


def _has_probability(model: "BaseClassifier") -> bool:
    if not wants_probability(model.probability):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseClassifier(ScoresOnDask, ClassifierMixin, BaseSVM):
    """What SVC and NuSVC share: a two-class problem for each pair of classes, and a vote."""

    probability: Probability
    class_weight: ClassWeight
    decision_function_shape: str
    break_ties: bool
    random_state: Seed

    classes_: np.ndarray
    _class_weight: np.ndarray
    _fitted_attributes = BaseSVM._fitted_attributes | {"classes_", "_class_weight"}

    def _prepare(
        self, backend: Backend, team: Team, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike
    ) -> tuple[Training, np.ndarray]:
        X, weights = self._read_training_data(X, sample_weight)
        codes, weights = self._read_classes(y, weights)
        training = self._set_up(backend, team, X, weights)
        return training, codes[training.kept]

    def _train(self, training: Training, y: np.ndarray) -> Solutions:
        order, ends = y.argsort(kind="stable"), np.bincount(y).cumsum().tolist()
        members = [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        sides = [members[side] for side in np.column_stack(class_pairs(len(members))).ravel().tolist()]
        final = self._solve(training, sides)
        self._check_solutions(final)
        self._machine = training.machine(final.solutions, final.intercepts, y).with_copied_vectors()
        self._calibration, stop = None, Stop.OPTIMAL
        if wants_probability(self.probability):
            solve = partial(self._solve, training, title="Calibrating")
            generator = check_random_state(0 if self.random_state is None else self.random_state)
            self._calibration, stop = calibrate(training, members, final, solve, generator)
        self._report = report(type(self).__name__, self.tol, final.solutions.statuses, final.margins, stop)
        return final.solutions

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_random_state(self.random_state)
        if self.probability != "deprecated":
            require_flag("probability", self.probability)
        require_flag("break_ties", self.break_ties)
        require_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))

    def _read_classes(self, y: ArrayLike, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's class and its weight, class weight included. A class of no weight is left out."""
        classes, codes = read_labels(self, y, len(weights))
        totals = np.bincount(codes, weights)
        multipliers = read_class_weights(self.class_weight, classes, totals)
        totals *= multipliers
        present = totals > 0
        self.classes_, self._class_weight = classes[present], multipliers[present]
        if len(self.classes_) < 2:
            raise InputError(
                f"{type(self).__name__} needs at least 2 classes with a positive weight, but y has "
                f"{len(self.classes_)} class. To learn from one class, use OneClassSVM."
            )
        if len(self.classes_) > MAX_CLASSES:
            raise InputError(
                f"y has {len(self.classes_)} classes; the limit is {MAX_CLASSES}. For quantities use SVR."
            )
        self._check_class_totals(totals[present])
        return (present.cumsum() - 1)[codes], weights * multipliers[codes]

    def _solve(
        self, training: Training, sides: Sequence[np.ndarray], title: str = "Training"
    ) -> PairSolutions:
        """Solve two-class problems. `sides` lists each one's positive rows and then its negative rows."""

        def build(numbers: np.ndarray) -> Problems:
            chosen = [side for number in numbers.tolist() for side in sides[2 * number : 2 * number + 2]]
            return self._formulate(training, chosen)

        lengths = np.fromiter(map(len, sides), np.intp, len(sides))
        solutions = training.solve(lengths[::2] + lengths[1::2], build, title)
        return self._pair_solutions(solutions)

    def _formulate(self, training: Training, sides: Sequence[np.ndarray]) -> Problems:
        raise NotImplementedError

    def _pair_solutions(self, solutions: Solutions) -> PairSolutions:
        """Find the intercepts, and scale the solutions so that each margin is 1."""
        raise NotImplementedError

    def _check_class_totals(self, totals: np.ndarray) -> None:
        """Refuse parameters that classes of these total weights make infeasible."""

    def _check_solutions(self, pairs: PairSolutions) -> None:
        raise NotImplementedError

    @lazy_on_dask
    @substitute(PARAMETERS)
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,)
            The label with the highest score. With ``break_ties=False``, a tied vote goes to the first.
        """
        machine, X = self._read_queries(X)
        goes_by_vote = self._calibration is None or self._voting_origin
        decide = machine.predictor.classify if goes_by_vote else machine.predictor.evaluate
        return self.classes_[decide(X, self._winners, self.n_jobs)]

    @lazy_on_dask
    @substitute(PARAMETERS)
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the scores from which the labels are chosen.

        With ``probability=True``, a pair's score is its log-odds and a class's is its log-probability.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            Two classes have one score, which is positive for the second. More have a score for each
            class, or with "ovo" for each pair, in the order (0, 1), (0, 2), …, positive for the first.
        """
        return self._evaluate(X, self._scores)

    @available_if(_has_probability)
    @lazy_on_dask
    @substitute(PARAMETERS)
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return each class's probability. This needs ``probability=True``.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        calibration = self._calibrated()
        if origin := self._origin:
            return self._evaluate(X, lambda values: origin.probabilities(calibration, values))
        return self._evaluate(X, lambda values: calibration.probabilities(values, self._n_classes))

    @available_if(_has_probability)
    @lazy_on_dask
    @substitute(PARAMETERS)
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the logarithm of each class's probability. This needs ``probability=True``.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The log-probabilities, in the order of ``classes_``.
        """
        calibration = self._calibrated()
        if self._n_classes > 2 or self._origin:
            return np.log(self.predict_proba(X))
        return self._evaluate(X, lambda values: log_expit(calibration.log_odds(values).T * [-1, 1]))

    @property
    def _n_classes(self) -> int:
        return len(self._machine.counts)

    def _intact_machine(self) -> Machine:
        machine = super()._intact_machine()
        self._require_labels("classes_", len(machine.counts))
        return machine

    def _calibrated(self) -> Calibration:
        self._fitted_machine()
        if self._calibration is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return self._calibration

    @property
    def _voting_origin(self) -> Origin | None:
        """The tool whose vote and raw scores an imported model follows, unless `break_ties` is set."""
        return None if self.break_ties else self._origin

    def _winners(self, values: np.ndarray) -> np.ndarray:
        """Return the position of the winning class for pairs × queries `values`."""
        if origin := self._voting_origin:
            return origin.winners(values)
        classes = self._n_classes
        if self._calibration is not None:
            return self._calibration.probabilities(values, classes).argmax(axis=1)
        if classes == 2:
            return (values[0] > 0 if self.break_ties else values[0] >= 0).view(np.int8)
        return tally(values, classes, bool(self.break_ties)).argmax(axis=1)

    def _scores(self, values: np.ndarray) -> np.ndarray:
        classes, calibration = self._n_classes, None if self._voting_origin else self._calibration
        if classes == 2 or self.decision_function_shape == "ovo":
            values = values if calibration is None else calibration.log_odds(values)
            return values[0] if classes == 2 else values.T
        if calibration is None:
            return tally(values, classes, True)
        return np.log(calibration.probabilities(values, classes))

    @property
    def class_weight_(self) -> np.ndarray:
        """The multiplier that each class's weights were given."""
        self._fitted_machine()
        return read_only(self._class_weight)

    @property
    def probA_(self) -> np.ndarray:
        """Platt's A for each pair, as LIBSVM has it: P(first class) = 1 / (1 + exp(A·f + B))."""
        calibration = self.calibration_
        return read_only(-calibration.slopes if calibration else np.zeros(0))

    @property
    def probB_(self) -> np.ndarray:
        """Platt's B for each pair."""
        calibration, sign = self.calibration_, 1 if self._n_classes == 2 else -1
        return read_only(sign * calibration.offsets if calibration else np.zeros(0))

    def export_state(self) -> State:
        """Return the fitted state as plain, read-only data."""
        state, calibration = super().export_state(), self.calibration_
        return state | {
            "classes": self.classes_,
            "class_weight": self.class_weight_,
            "calibration": calibration and calibration._asdict(),
        }

    def _class_count(self, state: State) -> int:
        if not (isinstance(state["classes"], np.ndarray) and state["classes"].ndim == 1):
            raise InputError("the classes are not a list of labels")
        return len(state["classes"])

    def _validated_state(self, state: State) -> State:
        attributes, classes, calibration = super()._validated_state(state), state["classes"], None
        if state["calibration"]:
            pairs, given = attributes["_machine"].intercepts.shape, Calibration(**state["calibration"])
            calibration = Calibration(
                *(checked_floats("calibration's values", part, pairs) for part in given)
            )
        if np.shape(state["class_weight"]) != classes.shape:
            raise InputError("the class weights do not match the classes")
        weights = np.array(state["class_weight"], float)
        return attributes | {
            "classes_": np.array(classes),
            "_class_weight": weights,
            "_calibration": calibration,
        }

    def _take_old_pickle(self, attributes: State) -> State | None:
        if (state := super()._take_old_pickle(attributes)) is None:
            return None
        calibration = attributes.pop("_calibration")
        return state | {
            "classes": attributes.pop("classes_"),
            "class_weight": attributes.pop("class_weight_"),
            "calibration": calibration and calibration._asdict(),
        }
