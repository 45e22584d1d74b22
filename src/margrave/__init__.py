"""Fast, exact support vector machines and Bayes classifiers.

Names load on first use, because importing scikit-learn and Numba takes most of a second.
"""

from typing import TYPE_CHECKING

from margrave.runtime.errors import InputError
from margrave.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from margrave.bayes import (
        BernoulliNB,
        CategoricalNB,
        ComplementNB,
        GaussianNB,
        MultinomialNB,
        NaiveBayes,
        NormalBayes,
    )
    from margrave.formats import load, save
    from margrave.linear import LinearSVC, LinearSVR
    from margrave.svm import (
        SVC,
        SVR,
        AutoLinearSVC,
        AutoLinearSVR,
        AutoSVC,
        AutoSVR,
        NuSVC,
        NuSVR,
        OneClassSVM,
    )

__version__ = "0.2.0"

__all__ = [
    "SVC",
    "SVR",
    "AutoLinearSVC",
    "AutoLinearSVR",
    "AutoSVC",
    "AutoSVR",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "InputError",
    "LinearSVC",
    "LinearSVR",
    "MultinomialNB",
    "NaiveBayes",
    "NormalBayes",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "load",
    "save",
]

__getattr__ = lazy_names(
    __name__,
    bayes="BernoulliNB CategoricalNB ComplementNB GaussianNB MultinomialNB NaiveBayes NormalBayes",
    formats="load save",
    linear="LinearSVC LinearSVR",
    svm="SVC SVR AutoLinearSVC AutoLinearSVR AutoSVC AutoSVR NuSVC NuSVR OneClassSVM",
)


def __dir__() -> list[str]:
    return __all__
