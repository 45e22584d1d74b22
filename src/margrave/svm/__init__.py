"""Support vector machines: five formulations on one solver.

The estimators load on first use, so that a `Machine` can predict without scikit-learn.
"""

from typing import TYPE_CHECKING

from margrave.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from margrave.svm.classifiers import SVC, NuSVC
    from margrave.svm.one_class import OneClassSVM
    from margrave.svm.regressors import SVR, NuSVR
    from margrave.svm.tuning.linear import AutoLinearSVC, AutoLinearSVR
    from margrave.svm.tuning.searches import AutoSVC, AutoSVR

__all__ = [
    "SVC",
    "SVR",
    "AutoLinearSVC",
    "AutoLinearSVR",
    "AutoSVC",
    "AutoSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
]

__getattr__ = lazy_names(
    __name__,
    classifiers="SVC NuSVC",
    one_class="OneClassSVM",
    regressors="SVR NuSVR",
    **{"tuning.searches": "AutoSVC AutoSVR", "tuning.linear": "AutoLinearSVC AutoLinearSVR"},
)
