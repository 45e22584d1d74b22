"""What `cv2ml` is handed is validated, and what it hands out is the caller's own."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_iris

import margrave.cv2ml as ml

X, Y = load_iris(return_X_y=True)
X, Y = np.float32(X[::3]), np.int32(Y[::3])


def trained(model, data=None):
    model.train(data or ml.TrainData_create(X, 0, Y))
    return model


def getter_results(*objects):
    """What every getter that needs no argument returns."""
    needs_argument = "getDecisionFunction getDefaultGridPtr getCatCount getSubMatrix getSubVector"
    names = [(each, name) for each in objects for name in dir(each) if name.startswith("get")]
    return [getattr(each, name)() for each, name in names if name not in needs_argument.split()]


@pytest.mark.parametrize("kernel", [ml.SVM_LINEAR, ml.SVM_RBF, None])
@pytest.mark.parametrize("is_loaded", [False, True])
def test_editing_arrays_that_went_in_or_came_out_changes_nothing(tmp_path, kernel, is_loaded):
    given = [Y.copy(), np.int32([0, 1, 2, 3]), np.arange(50, dtype=np.int32), np.ones(50, np.float32)]
    data, weights = ml.TrainData_create(samples := X.copy(), 0, *given), np.float32([1, 2, 3])
    data.setTrainTestSplit(40)
    model = ml.NormalBayesClassifier_create() if kernel is None else ml.SVM_create()
    if kernel is not None:
        model.setKernel(kernel), model.setClassWeights(weights)
    trained(model, data).save(tmp_path / "before.xml")
    model = model.load(tmp_path / "before.xml") if is_loaded else model
    model.save(tmp_path / "before.xml")

    def results():
        extra = model.predictProb(X) if kernel is None else model.getDecisionFunction(1)
        found = [*getter_results(model, data), *extra, *model.predict(X), *model.calcError(data, True)]
        return [
            each for each in found if isinstance(each, np.ndarray) and not np.shares_memory(each, samples)
        ]

    expected = [array.copy() for array in results()]
    for array in [*results(), *given, weights]:
        array[...] = 99
    for array, before in zip(results(), expected, strict=True):
        np.testing.assert_array_equal(array, before)
    samples[...] = 0
    model.save(tmp_path / "after.xml")
    assert (tmp_path / "after.xml").read_text() == (tmp_path / "before.xml").read_text()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda svm: svm.predict(X[:, :3].copy()),
        lambda svm: svm.predict(X * np.nan),
        lambda svm: svm.predict(X, flags="raw"),
        lambda svm: svm.predict(X, np.broadcast_to(np.float32(0), (len(X), 1))),
        lambda svm: svm.getDecisionFunction(0.5),
        lambda svm: svm.getDecisionFunction(-1),
        lambda svm: svm.setClassWeights(["a", "b", "c"]),
        lambda svm: svm.setTermCriteria((3, np.inf, 0.1)),
        lambda svm: svm.train(trainData=X),
        lambda svm: svm.train(X, 0, [[1], [1, 2]]),
        lambda svm: svm.train(X[:0], 0, Y[:0]),
        lambda svm: svm.trainAuto(X, 0, None),
        lambda svm: svm.trainAuto(X, 0, Y, 2.5),
        lambda svm: svm.trainAuto(X, 0, Y, Cgrid=[1, 10]),
        lambda svm: svm.trainAuto(X, 0, Y, Cgrid=ml.ParamGrid(1, 10, np.nan)),
        lambda svm: svm.trainAuto(X, 0, Y, 2, *[ml.ParamGrid(1, 1e3, 1.01)] * 2),
        lambda svm: svm.calcError(X, False),
        lambda svm: svm.calcError(ml.TrainData_create(X[:0], 0, Y[:0]), False),
        lambda svm: svm.calcError(ml.TrainData_create(X, 0, Y, sampleWeights=np.zeros(50)), False),
        lambda svm: ml.TrainData_create(X, 0, Y, sampleIdx=np.int32([50])),
        lambda svm: ml.TrainData_create(X, 0, Y, varIdx=np.int32([-1])),
        lambda svm: ml.TrainData_create(X, 0, Y, varType=[0, 0, 0, 0, 257]),
        lambda svm: ml.TrainData_create(X, 0, Y).setTrainTestSplitRatio(np.nan),
        lambda svm: ml.TrainData_getSubMatrix(X, np.int32([0]), 2),
        lambda svm: ml.NormalBayesClassifier_create().train(X[:0], 0, Y[:0]),
        lambda svm: trained(ml.NormalBayesClassifier_create()).predictProb(X * np.inf),
    ],
)
def test_a_bad_argument_raises_opencvs_error_and_spares_the_model(mistake):
    expected = (svm := trained(ml.SVM_create())).predict(X)[1]
    with pytest.raises(ml.error):
        mistake(svm)
    np.testing.assert_array_equal(svm.predict(X)[1], expected)


@pytest.mark.parametrize("create", [ml.SVM_create, ml.NormalBayesClassifier_create])
def test_an_estimator_whose_classes_were_edited_is_refused(create, tmp_path):
    (model := trained(create())).estimator.classes_ = np.arange(100)
    for call in lambda: model.predict(X), lambda: model.save(tmp_path / "model.xml"):
        with pytest.raises(ml.error, match="classes_"):
            call()


def test_pickles_from_0_2_0_give_the_same_answers(tmp_path):
    old = pickle.loads((Path(__file__).parent / "pickles/0.2.0.pickle").read_bytes())
    again = pickle.dumps(old["models"])
    assert b"PickledRecord" not in again
    for name, model in [*old["models"].items(), *pickle.loads(again).items()]:
        model.save(tmp_path / "model.xml")
        for each in model, model.load(tmp_path / "model.xml"):
            np.testing.assert_allclose(
                each.predict(old["queries"], flags=1)[1], old["answers"][name], rtol=1e-6
            )
    assert old["models"]["loaded svm"].getSupportVectors().shape[1] == 3
    assert (old["untrained"].getC(), old["grid"].maxVal) == (9, 5)
    np.testing.assert_array_equal(old["data"].getTestResponses(), old["test responses"])
