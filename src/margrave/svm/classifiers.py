"""Support vector classification."""

from collections.abc import Sequence

import numpy as np

from margrave.inputs.estimator import exported_by
from margrave.inputs.parameters import store_parameters
from margrave.runtime.aliases import FilePath
from margrave.runtime.docstrings import substitute
from margrave.runtime.errors import InputError
from margrave.solver.problem import Problems, Solutions, Stop
from margrave.svm import formulations
from margrave.svm.descriptions import ATTRIBUTES, PARAMETERS
from margrave.svm.machine import KernelFunction
from margrave.svm.one_vs_one import BaseClassifier, ClassWeight, Probability, Seed
from margrave.svm.pairs import class_pairs
from margrave.svm.probability import PairSolutions
from margrave.svm.training import Training


class UnusableNuError(InputError):
    """`nu` is too large for the sizes of two classes, or too small to leave a margin between them."""


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES)
class SVC(BaseClassifier):
    """C-support vector classification, with one class against another for each pair.

    It takes the parameters of scikit-learn's ``SVC``. Put the columns on one scale first, for example with
    ``StandardScaler``, because every kernel adds them together.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin error. A larger value makes fewer training errors, with a narrower margin.
        ``inf`` allows none.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        Whether an error costs its size or the square of that. The square ranks overlapping classes better,
        and keeps more support vectors.
    %(kernel)s
    %(gamma)s
    %(solver)s
    %(checkpoint)s
    %(classifier)s

    Attributes
    ----------
    %(classes)s
    %(classifier_attributes)s
    %(attributes)s
    %(columns)s

    See Also
    --------
    NuSVC : The same model, with a bound on the share of errors in place of ``C``.
    AutoSVC : Chooses ``C`` and ``gamma`` by cross-validation.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import SVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = SVC(C=10, probability=True).fit(X, y)
    >>> model.predict([[5.0, 3.4, 1.5, 0.2], [6.9, 3.1, 5.8, 2.2]]).tolist()
    [0, 2]
    >>> model.predict_proba(X).shape, model.stop_reason_
    ((150, 3), 'optimal')
    """

    _form_parameters = ("C",)
    _losses = "hinge", "squared_hinge"

    def __init__(
        self,
        *,
        C: float = 1.0,
        loss: str = "hinge",
        kernel: str | KernelFunction = "rbf",
        degree: float = 3,
        gamma: float | str = "variance",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        checkpoint: FilePath | None = None,
        probability: Probability = False,
        class_weight: ClassWeight = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
    ) -> None:
        store_parameters(locals())

    def _formulate(self, training: Training, sides: Sequence[np.ndarray]) -> Problems:
        return self._with_loss(
            formulations.c_classification(sides, training.weights, self._penalty(training))
        )

    def _pair_solutions(self, solutions: Solutions) -> PairSolutions:
        return PairSolutions(solutions, solutions.statuses["bias"][:, 0].copy(), 1.0)

    def _check_solutions(self, pairs: PairSolutions) -> None:
        self._check_bounds(pairs.solutions)


@exported_by("margrave")
@substitute(PARAMETERS, ATTRIBUTES)
class NuSVC(BaseClassifier):
    """ν-support vector classification, with one class against another for each pair.

    It takes the parameters of scikit-learn's ``NuSVC``. Put the columns on one scale first.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of a pair's rows are margin errors, and at least this share are support vectors.
        It must be at most twice the smaller class's share of any pair, and large enough to leave a margin.
    %(kernel)s
    %(gamma)s
    %(solver)s
    %(checkpoint)s
    %(classifier)s

    Attributes
    ----------
    %(classes)s
    %(classifier_attributes)s
    %(attributes)s
    %(columns)s

    See Also
    --------
    SVC : The same model, with a cost ``C`` for each error.
    AutoSVC : Chooses the parameters by cross-validation.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import NuSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> NuSVC(nu=0.2).fit(X, y).predict([[5.0, 3.4, 1.5, 0.2], [6.9, 3.1, 5.8, 2.2]]).tolist()
    [0, 2]
    """

    _form_parameters = ("nu",)
    _per_margin = True

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: str | KernelFunction = "rbf",
        degree: float = 3,
        gamma: float | str = "variance",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        checkpoint: FilePath | None = None,
        probability: Probability = False,
        class_weight: ClassWeight = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: Seed = None,
    ) -> None:
        store_parameters(locals())

    def _check_class_totals(self, totals: np.ndarray) -> None:
        limit = 2 * totals.min() / (totals.min() + totals.max())
        if self.nu > limit * (1 + 1e-11):
            small, large = self.classes_[[totals.argmin(), totals.argmax()]].tolist()
            raise UnusableNuError(
                f"nu={self.nu} is infeasible: class {small!r} is so much smaller than class {large!r} "
                f"that nu can be at most {limit:.12g}. Lower nu, set class_weight='balanced', or use SVC."
            )

    def _formulate(self, training: Training, sides: Sequence[np.ndarray]) -> Problems:
        return formulations.nu_classification(sides, training.weights, self.nu)

    def _pair_solutions(self, solutions: Solutions) -> PairSolutions:
        """Divide by the margins. The intercept is NaN where there is no margin."""
        statuses = solutions.statuses
        margins = formulations.margins(statuses)
        has_margin = formulations.has_margin(statuses)
        scales = np.where(has_margin, margins, 1.0)
        is_cut_short = statuses["stop"] >= Stop.MAX_ITER  # Such a fit gets a warning instead.
        intercepts = np.where(has_margin | is_cut_short, statuses["bias"].mean(axis=1) / scales, np.nan)
        return PairSolutions(solutions.divided(scales), intercepts, scales)

    def _check_solutions(self, pairs: PairSolutions) -> None:
        if (lacks_margin := np.isnan(pairs.intercepts)).any():
            pair = sorted(side[lacks_margin.argmax()] for side in class_pairs(len(self.classes_)))
            first, second = self.classes_[pair].tolist()
            raise UnusableNuError(
                f"nu={self.nu} is too small for classes {first!r} and {second!r}: they overlap so much "
                "that no margin is left between them. Raise nu, or use SVC."
            )
