"""A model's parameters as they were when it last learnt, and their shared documentation."""

import copy
from collections.abc import Mapping

import numpy as np

from margrave.bayes.priors import Priors, by_label

ClassWeight = str | Mapping | None
# The parameters that may be dicts by class label.
_BY_LABEL = ("priors", "class_prior", "class_weight")


class FittedParameters:
    """A private copy of the parameters, so that no later edit or `set_params` changes a fitted model.

    A model has only those of these attributes that its constructor takes.
    """

    priors: Priors
    prior_smoothing: float
    class_weight: ClassWeight
    forgetting: float | None
    var_smoothing: float
    ddof: int
    shrinkage: float
    shared_covariance: bool
    alpha: float | np.ndarray
    force_alpha: bool
    fit_prior: bool
    class_prior: Priors
    norm: bool
    binarize: float | None
    min_categories: int | np.ndarray | None
    likelihoods: str | Mapping | None

    def __init__(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            vars(self)[name] = value if value is None or isinstance(value, int | float) else _copied(value)

    def by_label(self, labels: np.ndarray) -> dict[str, dict]:
        """Return the parameters that name classes by their labels."""
        values = {name: by_label(vars(self).get(name), labels) for name in _BY_LABEL}
        return {name: dict(value) for name, value in values.items() if isinstance(value, Mapping)}

    def renamed(self, old: np.ndarray, new: np.ndarray) -> "FittedParameters":
        """Return the same settings for classes that have been given new labels."""
        names, values = dict(zip(old.tolist(), new.tolist(), strict=True)), dict(vars(self))
        for name, given in self.by_label(old).items():
            kept = [label for label in given if label in names or label not in names.values()]
            values[name] = {names.get(label, label): given[label] for label in kept}
        return FittedParameters(values)


def _copied(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else copy.deepcopy(value)


# Text for `substitute`.
DOCS = {
    "learning": """
        priors : {"empirical", "uniform"}, array-like, dict or pandas series, default=None
            P(class). None and "empirical" take it from the data. Given priors sum to one, and are
            in the order of the sorted classes or are keyed by label.
        prior_smoothing : float, default=0
            Added to each class's count, where priors come from the data.
        class_weight : "balanced" or dict, default=None
            Multiplies the weight of each class's rows. "balanced" gives all classes the same total.
        forgetting : float from 0 to 1, default=None
            In `partial_fit`, the old model weighs this much and the batch the rest. None forgets nothing.
        n_jobs : int, default=None
            The number of threads. None uses every core available. Results do not depend on it.
    """,
    "gaussian": """
        var_smoothing : float, default=1e-9
            The share of each column's overall variance that is added to its variance in every class.
        ddof : {0, 1}, default=0
            Divide by n for the maximum-likelihood variance, or by n - 1 for the unbiased one.
    """,
    "counting": """
        alpha : float or array-like of shape (n_features,), default=1
            Added to every count. 1 is Laplace's rule, and 0 is maximum likelihood.
        force_alpha : bool, default=True
            If False, an `alpha` below 1e-10 is raised to that, with a warning.
        fit_prior : bool, default=True
            False is the same as `priors="uniform"`.
        class_prior : array-like of shape (n_classes,), default=None
            scikit-learn's name for `priors`. Give only one of them.
    """,
    "attributes": """
        classes_ : ndarray of shape (n_classes,)
            The labels. Assign as many distinct labels to rename the classes.
        class_count_ : ndarray of shape (n_classes,)
            Each class's summed row weight, after class weights and forgetting.
        class_prior_, class_log_prior_ : ndarray of shape (n_classes,)
            P(class) and its logarithm.
        n_features_in_ : int
            The number of columns.
        feature_names_in_ : ndarray of shape (n_features,)
            The columns' names, if X was a frame whose names are all strings.
    """,
    "X": """
        X : array-like, sparse matrix, data frame or Dask collection of shape (n_samples, n_features)
            The rows. NaN, None and null are missing values.
    """,
    "y": """
        y : array-like of shape (n_samples,)
            Each row's label, of any one type that can be sorted.
    """,
    "sample_weight": """
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k counts as k copies of the row.
    """,
}
