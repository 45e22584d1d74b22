"""Fast, exact support vector machines and Bayes classifiers.

Names load on first use, because importing scikit-learn and Numba takes over a second.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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
    from margrave.svm import SVC, SVR, AutoSVC, AutoSVR, NuSVC, NuSVR, OneClassSVM

__all__ = [
    "SVC",
    "SVR",
    "AutoSVC",
    "AutoSVR",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MultinomialNB",
    "NaiveBayes",
    "NormalBayes",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "load",
    "save",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'margrave' has no attribute {name!r}")
    package = "formats" if name.islower() else "svm" if "SV" in name else "bayes"
    globals()[name] = getattr(import_module(f"margrave.{package}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
