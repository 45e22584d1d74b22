"""Bayes classifiers: statistics that merge exactly, and a score built from them.

The estimators load on first use, so that `moments` and `gaussians` can be had without scikit-learn.
"""

from typing import TYPE_CHECKING

from margrave.bayes.old_pickles import OldRecord
from margrave.runtime.lazy import lazy_names
from margrave.runtime.old_pickles import retire_module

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

retire_module("margrave.bayes.category_counts", CategoryCounts=OldRecord)

__getattr__ = lazy_names(
    __name__,
    categorical_nb="CategoricalNB",
    count_nb="BernoulliNB ComplementNB MultinomialNB",
    gaussian_nb="GaussianNB",
    naive_bayes="NaiveBayes",
    normal_bayes="NormalBayes",
)
