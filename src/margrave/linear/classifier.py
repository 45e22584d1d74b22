"""Linear support vector classification."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Literal, Self

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from margrave.cluster import ScoresOnDask, lazy_on_dask
from margrave.inputs.estimator import exported_by
from margrave.inputs.parameters import require_choice, require_flag, store_parameters
from margrave.inputs.targets import read_class_weights, read_labels
from margrave.kernels.rows import dense
from margrave.linear.base import LinearModel
from margrave.linear.crammer_singer import JointProblem
from margrave.linear.descriptions import SHARED
from margrave.linear.probability import FOLDS, Calibration, calibrate, choose_folds, per_class, uncalibrated
from margrave.linear.problem import Loss, Problem
from margrave.linear.training import Solution, Training
from margrave.runtime.aliases import ArrayLike, State
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.solver.problem import Stop


def _has_probability(model: "LinearSVC") -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@exported_by("margrave")
@substitute(SHARED)
class LinearSVC(ScoresOnDask, ClassifierMixin, LinearModel):
    """Linear support vector classification, for many rows or many columns, such as text.

    It has the parameters and the objective of scikit-learn's ``LinearSVC``.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        The penalty on the weights. "l1" makes many of them 0, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        How a row that falls short of the margin counts.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Whether each class is learnt against the rest, or all together. "crammer_singer" has a loss and a
        penalty of its own, and ignores those two parameters.
    class_weight : dict or "balanced", optional
        A multiplier for the row weights of each label. "balanced" gives every class the same total. With
        "ovr" and three or more classes, it applies in that class's own problem only, as in scikit-learn.
    probability : bool, default=False
        Whether to calibrate probabilities on five held-out folds, which takes about five times as long.
        ``predict`` and ``decision_function`` then follow the probabilities.
    %(objective)s
    %(solver)s

    Attributes
    ----------
    coef_ : ndarray of shape (n_outputs, n_features)
        The weight of each column. Two classes have one output, and more have one each.
    intercept_ : ndarray of shape (n_outputs,)
        The constant terms. It is 0.0 without ``fit_intercept``.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. Assign an array of the same length to rename them.
    calibration_ : tuple or None
        With ``probability``, the `slope` and `offsets` that turn the outputs into log-odds.
    %(attributes)s

    See Also
    --------
    SVC : Classification with any kernel, by pairs of classes.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from margrave import LinearSVC
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LinearSVC().fit(X, y)
    >>> model.predict(X[[0, 100, 177]]).tolist(), model.stop_reason_
    ([0, 1, 2], 'optimal')
    """

    penalty: str
    multi_class: str
    class_weight: Mapping[Hashable, float] | Literal["balanced"] | None
    probability: bool

    classes_: np.ndarray
    _calibration: Calibration | None = None
    _fitted_attributes = LinearModel._fitted_attributes | {"classes_", "_calibration"}

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Mapping[Hashable, float] | Literal["balanced"] | None = None,
        verbose: bool | int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        probability: bool = False,
    ) -> None:
        store_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        require_choice("penalty", self.penalty, ("l2", "l1"))
        require_choice("loss", self.loss, ("squared_hinge", "hinge"))
        require_choice("multi_class", self.multi_class, ("ovr", "crammer_singer"))
        require_flag("probability", self.probability)
        is_l1, is_hinge = self.penalty == "l1", self.loss == "hinge"
        is_contrary = self.dual != "auto" and (is_l1 if self.dual else is_hinge)
        if self.multi_class == "ovr" and ((is_l1 and is_hinge) or is_contrary):
            raise InputError(
                f"Unsupported set of arguments: penalty={self.penalty!r}, loss={self.loss!r}, "
                f"dual={self.dual}. Leave dual as 'auto', and use the squared hinge with the 'l1' penalty."
            )

    def _read_classes(self, y: ArrayLike, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's class and each class's multiplier. A class of no row weight is left out."""
        classes, codes = read_labels(self, y, len(weights))
        totals = np.bincount(codes, weights)
        multipliers, present = read_class_weights(self.class_weight, classes, totals), totals > 0
        if (count := np.count_nonzero(totals * multipliers)) < 2:
            raise InputError(
                f"LinearSVC needs at least 2 classes with a positive weight, but y has {count} class."
            )
        self.classes_ = classes[present]
        self._require_room(len(self.classes_))
        return codes if present.all() else (present.cumsum() - 1).clip(0)[codes], multipliers[present]

    def _problem(
        self, codes: np.ndarray, multipliers: np.ndarray, weights: np.ndarray, number: int
    ) -> Problem | JointProblem:
        classes, costs, is_joint = len(multipliers), float(self.C) * weights, self.multi_class != "ovr"
        loss = Loss(self.loss == "squared_hinge" and not is_joint, True)
        if classes == 2:
            # Crammer and Singer's two weight vectors are ±w/2, where w solves the hinge problem for 2C.
            costs *= (multipliers * (1 + is_joint))[codes]
            return Problem(loss, 2.0 * codes - 1, costs, self._intercept_penalty)
        if is_joint:
            return JointProblem(codes, classes, costs * multipliers[codes], self._intercept_penalty)
        is_own = codes == number
        costs[is_own] *= multipliers[number]
        return Problem(loss, 2.0 * is_own - 1, costs, self._intercept_penalty)

    def _train(self, training: Training, y: ArrayLike, weights: np.ndarray) -> tuple[Solution, Stop]:
        codes, multipliers = self._read_classes(y, weights)
        classes, is_joint, design = len(multipliers), self.multi_class != "ovr", training.design
        training.is_l1 = self.penalty == "l1" and not is_joint
        count, build = 1 if is_joint or classes == 2 else classes, partial(self._problem, codes, multipliers)
        starts = self._starts(design, count, classes if is_joint and classes > 2 else 0)
        keep = self.warm_start or self.probability
        final = training.solve(count, partial(build, weights), starts, keep_points=keep)
        if is_joint and classes == 2:
            final.monitors[0].objective /= 2
        self._calibration, stop = None, final.stop
        if not self.probability:
            return final, stop

        def outputs(solution: Solution) -> np.ndarray:
            return np.column_stack([design.outputs(column.copy()) for column in solution.weights.T])

        folds, scores = choose_folds(design, codes, weights, training.seed), outputs(final)
        for fold in range(FOLDS):
            if stop != Stop.MAX_TIME and (is_held := folds == fold).any():
                title = f"Calibrating {fold + 1}/{FOLDS}"
                solution = training.solve(
                    count, partial(build, weights * ~is_held), final.points, title=title
                )
                scores[is_held] = outputs(solution)[is_held]
                stop = max(stop, solution.stop) if solution.stop >= Stop.MAX_ITER else stop
        if stop == Stop.MAX_TIME:
            self._calibration = uncalibrated(scores.shape[1])
        else:
            self._calibration = calibrate(scores, codes, weights * multipliers[codes])
        return final, stop

    @property
    def calibration_(self) -> Calibration | None:
        """With ``probability``, the `slope` and `offsets` that turn the outputs into log-odds."""
        self._require_fitted()
        return self._calibration and self._calibration._replace(offsets=self._calibration.offsets.copy())

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        weights = super()._weights()
        self._require_labels("classes_", max(2, self._shape[0]))
        return weights

    def output_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix W and the vector b for which the model's scores are X·Wᵀ + b."""
        coefficients, intercepts = super().output_weights()
        slope, offsets = self._calibration or (1.0, 0.0)
        return slope * coefficients, slope * intercepts + offsets

    def tie_order(self) -> np.ndarray:
        """Return the positions in `classes_`, in the order in which they win a tie."""
        return np.arange(max(2, self._shape[0])) if (origin := self.origin_) is None else origin.order

    def _scores(self, X: ArrayLike) -> np.ndarray:
        outputs, calibration = self._outputs(X), self._calibration
        return outputs if calibration is None else calibration.slope * outputs + calibration.offsets

    def _log_odds(self, X: ArrayLike) -> np.ndarray:
        if self.calibration_ is None:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        return per_class(self._scores(X))

    @lazy_on_dask
    @substitute(SHARED)
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,)
            The label with the highest score. A tie goes to the first.
        """
        scores = self._scores(X)
        if origin := self._origin:
            return self.classes_[origin.order[per_class(scores)[:, origin.order].argmax(axis=1)]]
        return self.classes_[
            (scores[:, 0] > 0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(axis=1)
        ]

    @lazy_on_dask
    @substitute(SHARED)
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the scores from which the labels are chosen. With ``probability=True``, they are log-odds.

        Parameters
        ----------
        %(rows)s

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            Two classes have one score, which is positive for the second. More have one each.
        """
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    @available_if(_has_probability)
    @lazy_on_dask
    @substitute(SHARED)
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
        return softmax(self._log_odds(X), axis=1)

    @available_if(_has_probability)
    @lazy_on_dask
    @substitute(SHARED)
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
        return log_softmax(self._log_odds(X), axis=1)

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix, which is smaller if most weights are 0.

        Returns
        -------
        self
            The same model.
        """
        self.coef_ = sparse.csr_matrix(self._weights()[0])
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array again.

        Returns
        -------
        self
            The same model.
        """
        self.coef_ = np.asfortranarray(dense(self._weights()[0]))
        return self

    def export_state(self) -> State:
        """Return the fitted state as plain data."""
        state, calibration = super().export_state(), self.calibration_
        return state | {"classes": self.classes_, "calibration": calibration and calibration._asdict()}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        classes, given, outputs = state["classes"], state["calibration"], self._shape[0]
        if not (isinstance(classes, np.ndarray) and classes.shape == (max(2, outputs),) and outputs != 2):
            raise InputError("the classes do not match the weights")
        if not np.array_equal(np.sort(self.tie_order()), np.arange(len(classes))):
            raise InputError("the order of the classes does not match them")
        self.classes_, self._calibration = classes.copy(), None
        if given is not None:
            self._calibration = slope, offsets = Calibration(
                float(given["slope"]), np.array(given["offsets"], float)
            )
            if offsets.shape != (outputs,) or not np.isfinite([slope, *offsets]).all():
                raise InputError("the calibration does not match the weights")
