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

from typing import NoReturn

from margrave.cv2ml.constants import *  # noqa: F403
from margrave.cv2ml.errors import error as error
from margrave.cv2ml.grids import ParamGrid
from margrave.cv2ml.normal_bayes import NormalBayesClassifier
from margrave.cv2ml.stat_model import StatModel as StatModel
from margrave.cv2ml.svm import SVM
from margrave.cv2ml.train_data import TrainData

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


def __getattr__(name: str) -> NoReturn:
    message = f"module 'margrave.cv2ml' has no attribute {name!r}"
    for start, nearest in _ELSEWHERE.items():
        if name.upper().startswith(start):
            message += (
                ". Margrave has OpenCV's SVM and NormalBayesClassifier only. The others are in cv2.ml of "
                f"the opencv-contrib-python package, and scikit-learn's nearest is sklearn.{nearest}."
            )
    raise AttributeError(message)
