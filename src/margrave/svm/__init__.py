"""Support vector machines: five formulations on one solver."""

from margrave.svm.auto import AutoSVC, AutoSVR
from margrave.svm.classifiers import SVC, NuSVC
from margrave.svm.one_class import OneClassSVM
from margrave.svm.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "AutoSVC", "AutoSVR", "NuSVC", "NuSVR", "OneClassSVM"]
