"""Bayes classifiers: statistics that merge exactly, and a score built from them.

The estimators load on first use, so that `moments` and `gaussians` can be had without scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from margrave.bayes.categorical_nb import CategoricalNB
    from margrave.bayes.count_nb import BernoulliNB, ComplementNB, MultinomialNB
    from margrave.bayes.gaussian_nb import GaussianNB
    from margrave.bayes.naive_bayes import NaiveBayes
    from margrave.bayes.normal_bayes import NormalBayes

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
    "NormalBayes",
]

_HOMES = {
    "CategoricalNB": "categorical_nb",
    "GaussianNB": "gaussian_nb",
    "NaiveBayes": "naive_bayes",
    "NormalBayes": "normal_bayes",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'margrave.bayes' has no attribute {name!r}")
    return getattr(import_module(f"margrave.bayes.{_HOMES.get(name, 'count_nb')}"), name)
