"""A stand-in for OpenCV's `cv2.ml`, with its SVM and its NormalBayesClassifier.

The names, and their spelling, are OpenCV's. docs/from-opencv.md lists where the behaviour differs.

Examples
--------
>>> import numpy as np
>>> import margrave.cv2ml as ml
>>> samples, labels = np.float32([[0], [1], [2], [7], [8], [9]]), np.int32([3, 3, 3, 5, 5, 5])
>>> svm = ml.SVM_create()
>>> svm.train(samples, ml.ROW_SAMPLE, labels)
True
"""

import sys
from types import ModuleType
from typing import NoReturn

from margrave.cv2ml import constants
from margrave.cv2ml.constants import *  # noqa: F403
from margrave.cv2ml.errors import error as error
from margrave.cv2ml.grids import ParamGrid
from margrave.cv2ml.normal_bayes import NormalBayesClassifier
from margrave.cv2ml.stat_model import StatModel as StatModel
from margrave.cv2ml.svm import SVM
from margrave.cv2ml.train_data import TrainData
from margrave.runtime import extras

SVM_create, SVM_load, SVM_getDefaultGridPtr = SVM.create, SVM.load, SVM.getDefaultGridPtr
NormalBayesClassifier_create = NormalBayesClassifier.create
NormalBayesClassifier_load = NormalBayesClassifier.load
TrainData_create, ParamGrid_create = TrainData.create, ParamGrid.create
TrainData_getSubMatrix, TrainData_getSubVector = TrainData.getSubMatrix, TrainData.getSubVector

# OpenCV's other models, by the start of their names, with scikit-learn's nearest.
_ELSEWHERE = {
    "ANN_MLP": "neural_network.MLPClassifier",
    "BOOST": "ensemble.AdaBoostClassifier",
    "DTREES": "tree.DecisionTreeClassifier",
    "EM": "mixture.GaussianMixture",
    "KNEAREST": "neighbors.KNeighborsClassifier",
    "LOGISTIC": "linear_model.LogisticRegression",
    "RTREES": "ensemble.RandomForestClassifier",
    "SVMSGD": "linear_model.SGDClassifier",
}


def install() -> None:
    """Put Margrave's SVM and NormalBayesClassifier into `cv2.ml`, for the whole process.

    Afterwards `cv2.ml.SVM_create`, `import cv2.ml`, `from cv2 import ml` and `cv2.ml_SVM` all lead here, on
    OpenCV 4 and 5. Where the wheel has a `cv2.ml`, its other models stay. So does its `TrainData`, which
    those models need and Margrave's also take. Calling this again changes nothing.

    Examples
    --------
    >>> import margrave.cv2ml
    >>> margrave.cv2ml.install()  # doctest: +SKIP
    >>> import cv2
    >>> svm = cv2.ml.SVM_create()
    """
    cv2 = extras.require("cv2", "vision", "margrave.cv2ml.install")
    if not hasattr(cv2, "ml"):
        vars(cv2)["ml"] = ModuleType("cv2.ml", __doc__)
    # The module is edited in place, so that code which has already imported it sees the change too.
    ml = sys.modules["cv2.ml"] = cv2.ml
    classes = [kind.__name__ for kind in (SVM, NormalBayesClassifier, StatModel, ParamGrid, TrainData)]
    for name, value in globals().items():
        is_opencvs_name = name in vars(constants) or name.partition("_")[0] in classes
        if name[0] != "_" and is_opencvs_name and not (name.startswith("TrainData") and name in vars(ml)):
            vars(ml)[name] = value
    vars(ml)["__getattr__"] = __getattr__
    vars(cv2).update({f"ml_{name}": getattr(ml, name) for name in classes})


def __getattr__(name: str) -> NoReturn:
    message = f"module 'margrave.cv2ml' has no attribute {name!r}"
    for start, nearest in _ELSEWHERE.items():
        if name.upper().startswith(start):
            message += (
                ". Margrave has OpenCV's SVM and NormalBayesClassifier only. The others are in cv2.ml of "
                f"the opencv-contrib-python package, and scikit-learn's nearest is sklearn.{nearest}."
            )
    raise AttributeError(message)
