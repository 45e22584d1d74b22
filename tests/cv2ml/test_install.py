"""After `install`, a program that is written for `cv2.ml` runs on Margrave, and hears OpenCV's terms."""

import importlib
import re
import sys
import warnings

import cv2
import numpy as np
import pytest
from sklearn.datasets import load_iris

import margrave.cv2ml as ours

X, Y = load_iris(return_X_y=True)
X, Y = np.float32(X[::3]), np.int32(Y[::3])


@pytest.fixture(autouse=True)
def restored():
    module = cv2.ml
    before = [(vars(each), dict(vars(each))) for each in (cv2, module)]
    yield
    sys.modules["cv2.ml"] = module
    for names, original in before:
        names.clear()
        names.update(original)


def remove_ml():
    """Leave `cv2` as OpenCV 5's main wheel has it."""
    del sys.modules["cv2.ml"]
    for name in [name for name in vars(cv2) if re.match("ml(_|$)", name)]:
        delattr(cv2, name)


@pytest.mark.parametrize("has_ml", [True, False])
def test_every_spelling_leads_to_margrave(has_ml):
    if not has_ml:
        remove_ml()
    ours.install(), ours.install()
    names = {}
    exec("from cv2 import ml\nfrom cv2.ml import *", names)
    assert names["ml"] is cv2.ml is importlib.import_module("cv2.ml")
    for create in cv2.ml.SVM_create, cv2.ml.SVM.create, cv2.ml_SVM.create, names["SVM_create"]:
        assert type(model := create()) is ours.SVM
    assert cv2.ml_NormalBayesClassifier is ours.NormalBayesClassifier and "sys" not in names
    assert model.train(cv2.ml.TrainData_create(X, cv2.ml.ROW_SAMPLE, Y))
    assert (model.predict(X)[1].ravel() == Y).mean() > 0.9
    if not has_ml:
        with pytest.raises(AttributeError, match="opencv-contrib-python"):
            cv2.ml.KNearest_create()


def test_opencvs_other_models_and_ours_share_one_train_data():
    ours.install()
    data = cv2.ml.TrainData_create(X, cv2.ml.ROW_SAMPLE, Y, np.int32([1, 2, 3]))
    data.setTrainTestSplitRatio(0.7)
    assert cv2.ml.RTrees_create().train(data)
    (model := cv2.ml.SVM_create()).train(data)
    (alike := ours.SVM_create()).train(data.getTrainSamples(), 0, data.getTrainResponses())
    error, predicted = model.calcError(data, True)
    np.testing.assert_array_equal(predicted, alike.predict(data.getTestSamples()[:, 1:].copy())[1])
    assert error == pytest.approx(100 * (predicted.ravel() != data.getTestResponses().ravel()).mean())


@pytest.mark.parametrize(
    ("settings", "samples", "responses", "words"),
    [
        ({"TermCriteria": (3, 1, 1e-9)}, X, Y, "SVM_C_SVC stopped.*setTermCriteria"),
        ({"Type": ours.SVM_NU_SVC, "Nu": 0.9}, X, np.int32(Y == 0), "Lower nu or use SVM_C_SVC"),
        ({}, X, Y * 0, "`responses` has 1 class.*SVM_ONE_CLASS"),
        ({}, X * np.nan, Y, "`samples` contains NaN"),
        ({"Kernel": ours.SVM_CHI2}, -X, Y, "SVM_CHI2.*SVM_RBF"),
        ({"ClassWeights": [1, -1, 1]}, X, Y, "ClassWeights"),
    ],
)
@pytest.mark.parametrize("call", ["train", "trainAuto"])
def test_messages_name_opencvs_parameters(settings, samples, responses, words, call):
    model = ours.SVM_create()
    for name, value in settings.items():
        getattr(model, f"set{name}")(value)
    grids = {"kFold": 2, "nuGrid": ours.ParamGrid_create()} if call == "trainAuto" else {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            getattr(model, call)(samples, 0, responses, **grids)
        except cv2.error as error:
            warnings.warn(str(error), stacklevel=1)
    assert caught
    for message in (str(each.message) for each in caught):
        assert re.search(words, message) and not re.search(r"max_iter|class_weight|Imputer|\bX\b", message)
