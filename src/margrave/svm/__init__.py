"""Support vector machines: five formulations on one solver."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from margrave.svm.classifiers import SVC, NuSVC
from margrave.svm.one_class import OneClassSVM
from margrave.svm.regressors import SVR, NuSVR

if TYPE_CHECKING:
    from margrave.svm.auto import AutoSVC, AutoSVR

__all__ = ["SVC", "SVR", "AutoSVC", "AutoSVR", "NuSVC", "NuSVR", "OneClassSVM"]


def __getattr__(name: str) -> Any:
    """The tuners load on first use: scikit-learn's metrics and splitters are slow to import."""
    if name not in __all__:
        raise AttributeError(f"module 'margrave.svm' has no attribute {name!r}")
    return getattr(import_module("margrave.svm.auto"), name)
