"""The same programs, run against `cv2.ml` and against `margrave.cv2ml`."""

import pickle
import subprocess
import sys

import cv2
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid, cross_val_predict

import margrave
import margrave.cv2ml as ours
from margrave.svm.tuning.shuffled_folds import shuffled_folds

X, CLASS = load_iris(return_X_y=True)
X = np.float32(X / 8 + np.random.default_rng(0).normal(0, 1e-3, X.shape))
LABELS, QUERIES = np.int32([7, -2, 3])[CLASS], (X[:-1:3] + X[1::3]) / 2
SIDES, TARGETS = np.int32(np.where(CLASS == 2, 1, -1)), np.float32(X[:, 0] * X[:, 3] * 4)
TIGHT = (cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 10**6, 1e-7)
GETTERS = "Type KernelType C Gamma P Nu Coef0 Degree TermCriteria VarCount DefaultName"


def assert_alike(mine, theirs, tolerance):
    """The same types, shapes and dtypes throughout, and values within the tolerance."""
    assert type(mine) is type(theirs)
    if isinstance(mine, tuple | list):
        assert len(mine) == len(theirs)
        for pair in zip(mine, theirs, strict=True):
            assert_alike(*pair, tolerance)
    elif isinstance(mine, np.ndarray | float):
        np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance, strict=True)
    else:
        assert mine == theirs


def compare(program, tolerance=2e-3):
    assert_alike(list(program(ours)), list(program(cv2.ml)), tolerance)


def svm(ml, **settings):
    model = ml.SVM_create()
    for name, value in ({"TermCriteria": TIGHT} | settings).items():
        getattr(model, f"set{name}")(value)
    return model


def settings_of(model):
    return [getattr(model, f"get{name}")() for name in GETTERS.split()]


def test_constants_and_methods_are_all_there():
    prefixes = ("SVM_", "STAT_MODEL_", "StatModel_", "VAR_", "ROW_", "COL_", "NormalBayes", "ParamGrid")
    for name in filter(lambda name: name.startswith(prefixes), dir(cv2.ml)):
        value = getattr(ours, name)
        assert callable(value) or value == getattr(cv2.ml, name)
    for name in "SVM", "NormalBayesClassifier":
        assert {method for method in dir(getattr(cv2.ml, name)) if method[0] != "_"} <= set(
            dir(getattr(ours, name))
        )


def test_defaults():
    def program(ml):
        model, bayes = ml.SVM.create(), ml.NormalBayesClassifier.create()
        yield settings_of(model)[:-2], model.getClassWeights(), model.getSupportVectors()
        yield [
            (each.empty(), each.isTrained(), each.isClassifier(), each.getDefaultName())
            for each in (model, bayes)
        ]
        grids = [
            *map(ml.SVM_getDefaultGridPtr, range(6)),
            ml.ParamGrid_create(),
            ml.ParamGrid_create(5, 1, logstep=0.3),
        ]
        yield [(grid.minVal, grid.maxVal, grid.logStep) for grid in grids]

    compare(program, 0)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "CHI2", "INTER"])
@pytest.mark.parametrize(
    ("kind", "y"),
    [
        ("C_SVC", LABELS),
        ("C_SVC", SIDES),
        ("NU_SVC", SIDES),
        ("ONE_CLASS", None),
        ("EPS_SVR", TARGETS),
        ("NU_SVR", TARGETS),
    ],
)
def test_training_predicting_and_saving(tmp_path, kind, y, kernel):
    def program(ml):
        model = svm(
            ml, Type=getattr(ml, f"SVM_{kind}"), Kernel=getattr(ml, f"SVM_{kernel}"), C=3, Nu=0.31, P=0.05
        )
        model.setGamma(2), model.setDegree(2), model.setCoef0(0.5)
        yield model.train(X, ml.ROW_SAMPLE, y), settings_of(model), model.isClassifier()
        yield (
            model.predict(QUERIES),
            model.predict(QUERIES[:1], flags=ml.STAT_MODEL_RAW_OUTPUT),
            model.predict(X[:0]),
        )
        yield model.save(path := str(tmp_path / "model.dat"))
        for loaded in ours.SVM_load(path), cv2.ml.SVM_load(path):
            yield settings_of(loaded)[:3], settings_of(loaded)[4:], loaded.predict(QUERIES, None, 1)
            assert_alike(loaded.getSupportVectors(), model.getSupportVectors(), 0)
            assert_alike(loaded.getUncompressedSupportVectors(), model.getUncompressedSupportVectors(), 0)
            assert_alike(loaded.getDecisionFunction(0), model.getDecisionFunction(0), 0)

    compare(program, 0.01)


def test_the_getters_rebuild_each_decision_function():
    def program(ml):
        model = svm(ml, Gamma=5, ClassWeights=np.float32([1, 4, 0.5]))
        model.train(X.T.copy(), ml.COL_SAMPLE, LABELS[None])
        vectors = model.getSupportVectors()
        kernel = np.exp(-5 * np.square(QUERIES[:, None] - vectors).sum(axis=2))
        for rho, alpha, index in map(model.getDecisionFunction, range(3)):
            yield kernel[:, index[0]] @ alpha[0] - rho, str(index.dtype)
        yield vectors, model.getClassWeights(), model.getUncompressedSupportVectors()

    compare(program)


def test_results_are_filled_in_place_and_odd_layouts_work():
    def program(ml):
        model, results = svm(ml), np.zeros((len(QUERIES), 1), np.float32)
        model.train(samples=np.asfortranarray(X), layout=ml.ROW_SAMPLE, responses=np.int64(SIDES)[:, None])
        yield model.predict(QUERIES, results)[1] is results, results
        yield (
            model.predict(QUERIES[:, :, None]),
            model.predict(QUERIES, True),
            model.predict(QUERIES.view(np.matrix)),
        )
        model.clear()
        yield model.empty()

    compare(program)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    "subset", [{}, {"varIdx": np.int32([3, 0]), "sampleIdx": np.int32(np.arange(150)[::-2])}]
)
@pytest.mark.parametrize("split", [False, True])
def test_train_data(layout, subset, split):
    names = (
        "Layout NSamples NTrainSamples NTestSamples NVars NAllVars Samples TrainSamples TestSamples Responses"
    )
    names += (
        " TrainResponses TestResponses ClassLabels VarIdx VarType ResponseType TrainSampleIdx TestSampleIdx"
    )

    def program(ml):
        data = ml.TrainData_create(X.T.copy() if layout else X, layout, LABELS, **subset)
        if split:
            data.setTrainTestSplitRatio(0.8, shuffle=False)
        yield [getattr(data, f"get{name}")() for name in names.split()]
        model = svm(ml, C=10)
        yield (
            model.train(data),
            model.getVarCount(),
            model.predict(QUERIES[:, [0, 3]].copy() if subset else QUERIES),
        )
        if not subset and not layout:  # OpenCV's calcError fails on the others.
            yield model.calcError(data, False), model.calcError(data, True)

    compare(program)


@pytest.mark.parametrize("types", [None, np.uint8([1, 0, 1, 1])])
def test_categorical_columns_and_subsets(types):
    rows, picks = np.float32([[1, 0.5, 5], [2, 1.5, 5], [3, 0.5, 9], [1, 2, 7]]), np.int32([2, 0])

    def program(ml):
        data = ml.TrainData_create(rows, 0, labels := np.int32([4, 2, 4, 9]), varType=types)
        yield data.getCatMap(), data.getCatOfs(), data.getDefaultSubstValues(), data.getVarSymbolFlags()
        yield [data.getCatCount(column) for column in range(3)]
        yield ml.TrainData_getSubVector(labels, picks), data.getSubVector(labels[None], picks)
        yield [ml.TrainData_getSubMatrix(rows, picks, layout) for layout in (0, 1)]

    compare(program, 0)


def test_umats_go_in_and_come_out():
    def program(ml):
        model = svm(ml)
        yield model.train(cv2.UMat(X), ml.ROW_SAMPLE, cv2.UMat(LABELS))
        yield model.predict(cv2.UMat(QUERIES))[1].get()

    compare(program)


@pytest.mark.filterwarnings("error")
def test_a_count_without_an_epsilon_converges_quietly():
    points = np.float32([[501, 10], [255, 10], [501, 255], [10, 501]])  # As in OpenCV's tutorial.

    def program(ml):
        model = svm(ml, Kernel=ml.SVM_LINEAR, TermCriteria=(cv2.TERM_CRITERIA_MAX_ITER, 100, 1e-6))
        yield model.train(points, ml.ROW_SAMPLE, np.int32([1, -1, -1, -1])), model.getTermCriteria()
        yield model.predict(points, flags=ml.STAT_MODEL_RAW_OUTPUT)

    compare(program)


def test_float_labels_marked_categorical_and_regression_error():
    def program(ml):
        data = ml.TrainData_create(
            X, 0, np.float32(LABELS), varType=np.uint8([0, 0, 0, 0, ml.VAR_CATEGORICAL])
        )
        model = svm(ml)
        yield model.train(data), model.predict(QUERIES), data.getClassLabels()
        data, model = ml.TrainData_create(X, 0, TARGETS), svm(ml, Type=ml.SVM_EPS_SVR, P=0.1)
        yield model.train(trainData=data, flags=ml.STAT_MODEL_UPDATE_MODEL), model.calcError(data, False)

    compare(program)


@pytest.mark.parametrize("columns", [None, np.uint8([1, 0, 1, 1])])
def test_normal_bayes(tmp_path, columns):
    def program(ml):
        model = ml.NormalBayesClassifier_create()
        yield model.train(ml.TrainData_create(X[::2].copy(), 0, LABELS[::2].copy(), columns))
        yield model.train(
            ml.TrainData_create(X[1::2].copy(), 0, LABELS[1::2].copy(), columns), ml.STAT_MODEL_UPDATE_MODEL
        )
        model.save(path := str(tmp_path / "model.xml"))
        for each in model, ours.NormalBayesClassifier_load(path), cv2.ml.NormalBayesClassifier_load(path):
            yield (
                each.getVarCount(),
                each.predict(QUERIES),
                each.predict(QUERIES, flags=1),
                each.predictProb(QUERIES),
            )
        yield (
            model.calcError(ml.TrainData_create(X, 0, LABELS), False),
            margrave.load(path).predict(QUERIES).tolist(),
        )

    compare(program)


@pytest.mark.parametrize("suffix", [".xml", ".yml", ".json"])
@pytest.mark.parametrize("name", ["SVM", "NormalBayesClassifier"])
def test_models_inside_a_file_storage(tmp_path, name, suffix):
    path, modules = str(tmp_path / f"both{suffix}"), (ours, cv2.ml)
    for writer in modules:
        model = getattr(writer, name).create()
        model.train(X, 0, LABELS)
        storage = cv2.FileStorage(path, cv2.FILE_STORAGE_WRITE)
        model.write(storage)
        model.write(storage, "named")
        storage.release()
        storage = cv2.FileStorage(path, cv2.FILE_STORAGE_READ)
        for reader in modules:
            for node in storage.root(), storage.getNode("named"):
                (copy := getattr(reader, name).create()).read(node)
                assert_alike(copy.predict(QUERIES), model.predict(QUERIES), 0)
        for loaded in getattr(ours, name).load(path), getattr(ours, name).load(path, "named"):
            assert_alike(loaded.predict(QUERIES), model.predict(QUERIES), 0)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda ml: svm(ml).train(np.float64(X), 0, LABELS),
        lambda ml: svm(ml).train(X, 0, np.float32(LABELS)),
        lambda ml: svm(ml).train(X, 0, LABELS[1:]),
        lambda ml: svm(ml, C=0).train(X, 0, LABELS),
        lambda ml: svm(ml, Kernel=ml.SVM_POLY).train(X, 0, LABELS),
        lambda ml: svm(ml, Type=ml.SVM_NU_SVC).train(X, 0, LABELS),
        lambda ml: svm(ml, Type=ml.SVM_EPS_SVR).train(X, 0, TARGETS),
        lambda ml: svm(ml, Type=7).train(X, 0, LABELS),
        lambda ml: svm(ml, ClassWeights=np.ones(2)).train(X, 0, LABELS),
        lambda ml: svm(ml).getDecisionFunction(0),
        lambda ml: svm(ml).trainAuto(X, 0, LABELS, 1),
        lambda ml: ml.SVM_load("absent.xml"),
        lambda ml: ml.SVM_getDefaultGridPtr(9),
        lambda ml: ml.TrainData_create(X, 0, LABELS).setTrainTestSplit(150),
    ],
)
def test_mistakes_raise_the_same_error(mistake):
    def program(ml):
        with pytest.raises(cv2.error) as caught:
            mistake(ml)
        yield caught.value.code

    compare(program)


def test_an_infeasible_nu_returns_false():
    with pytest.warns(UserWarning, match="infeasible"):
        compare(lambda ml: [svm(ml, Type=ml.SVM_NU_SVC, Nu=0.9).train(X, 0, SIDES)])


@pytest.mark.parametrize(("kind", "sign"), [("EPS_SVR", 1), ("C_SVC", -1)])
def test_a_linear_model_is_a_hog_detector(kind, sign):
    hog, generator = cv2.HOGDescriptor((32, 32), (16, 16), (8, 8), (8, 8), 9), np.random.default_rng(0)

    def picture(has_ring):
        noise = generator.integers(0, 60, (32, 32), np.uint8)
        return cv2.circle(noise, (16, 16), 10, 255, 2) if has_ring else noise

    features = np.float32([hog.compute(picture(at % 2)) for at in range(40)])
    model = svm(ours, Type=getattr(ours, f"SVM_{kind}"), Kernel=ours.SVM_LINEAR, P=0.1, Gamma=0)
    model.train(features, ours.ROW_SAMPLE, np.int32([-1, 1] * 20))
    hog.setSVMDetector(
        sign * np.append(model.getSupportVectors(), -model.getDecisionFunction(0)[0]).astype(np.float32)
    )
    scene = np.hstack([picture(False), picture(True), picture(False)])
    places, scores = hog.detect(scene, winStride=(32, 32), padding=(0, 0))
    assert places.tolist() == [[32, 0]]
    raw = model.predict(hog.compute(scene, (32, 32), (0, 0)).reshape(3, -1), flags=1)[1]
    assert scores.item() == pytest.approx(sign * raw[1, 0], abs=1e-5)


def test_train_auto_finds_a_good_point_and_leaves_it_in_the_getters():
    moons, sides = make_moons(120, noise=0.1, random_state=0)
    moons, sides = np.float32(moons), np.int32(sides)

    def program(ml):
        model = ml.SVM_create()
        grids = {"Cgrid": ml.ParamGrid_create(100, 101, 2), "gammaGrid": ml.ParamGrid_create(1e-4, 2, 100)}
        yield model.trainAuto(moons, ml.ROW_SAMPLE, sides, kFold=5, **grids), model.getC(), model.getGamma()
        yield model.predict(moons)
        model = svm(ml, Type=ml.SVM_EPS_SVR, Kernel=ml.SVM_LINEAR, P=0.2, C=2)
        yield model.trainAuto(
            X, 0, TARGETS, 3, ml.ParamGrid_create(), pGrid=ml.ParamGrid_create(0.01, 0.5, 30)
        )
        yield settings_of(model)

    compare(program)


@pytest.mark.parametrize(
    "settings", [{}, {"Kernel": 1, "Degree": 2}, {"Type": 101, "Nu": 0.5}, {"Kernel": 5}]
)
def test_train_auto_on_default_grids(settings):
    model, rows = ours.SVM_create(), (X[::2] - X.mean(axis=0)) * 8
    for name, value in settings.items():
        getattr(model, f"set{name}")(value)
    assert model.trainAuto(rows, 0, LABELS[::2], 3)
    assert np.mean(model.predict(rows)[1].ravel() == LABELS[::2]) > 0.93


@pytest.mark.parametrize(("kind", "y"), [("C_SVC", LABELS), ("NU_SVC", SIDES), ("EPS_SVR", TARGETS)])
@pytest.mark.parametrize("folds", [2, 7])
def test_train_auto_chooses_as_a_search_of_every_point_on_every_fold(kind, y, folds):
    model = svm(ours, Type=getattr(ours, f"SVM_{kind}"), Nu=0.5, P=0.02)
    grids = {"Cgrid": (1, 200, 10), "gammaGrid": (0.1, 200, 10), "nuGrid": (0.2, 1, 2), "pGrid": ()}
    model.trainAuto(X, 0, y, folds, **{name: ours.ParamGrid_create(*grid) for name, grid in grids.items()})
    first_axis = {"nu": [0.2, 0.4]} if kind == "NU_SVC" else {"C": [1, 10, 100]}  # A ν of 0.8 is infeasible.
    points = list(ParameterGrid(first_axis | {"gamma": [0.1, 1, 10, 100]}))
    splits, losses = shuffled_folds(y, folds, stratified=kind != "EPS_SVR"), []
    for point in points:
        misses = cross_val_predict(clone(model.estimator).set_params(**point), X, y, cv=splits) - y
        losses.append(misses @ misses if kind == "EPS_SVR" else np.count_nonzero(misses))
    best = points[np.argmin(losses)]
    assert {name: getattr(model.estimator, name) for name in best} == best


def test_train_auto_follows_the_datas_scale_and_takes_a_lone_row():
    model, rows = ours.SVM_create(), np.float32(1e4 * np.r_[0:10, 20:30, 90])[:, None]
    model.trainAuto(rows, 0, np.int32([0] * 10 + [1] * 10 + [2]))
    assert model.predict(np.float32([[4.5e4], [24.5e4]]))[1].ravel().tolist() == [0, 1]


# Where OpenCV misbehaves, the right answer.


def test_the_default_rule_reaches_the_optimum_and_a_set_one_is_honoured(tmp_path):
    moons, sides = make_moons(3000, noise=0.5, random_state=0)
    moons, sides = np.float32(moons), np.int32(sides)
    model, converged = ours.SVM_create(), svm(cv2.ml, C=50)
    model.setC(50)
    for each in model, converged:
        each.train(moons, 0, sides)
    model.save(tmp_path / "model.xml")
    (again := ours.SVM_load(tmp_path / "model.xml")).train(moons, 0, sides)
    for each in model, again:
        assert_alike(each.predict(moons, flags=1), converged.predict(moons, flags=1), 0.02)
    with pytest.warns(ConvergenceWarning):
        svm(ours, TermCriteria=(cv2.TERM_CRITERIA_COUNT, 5, 0)).train(moons, 0, sides)


def test_setters_and_failures_leave_a_trained_model_alone(tmp_path):
    model = svm(ours)
    model.train(X, 0, SIDES)
    expected = model.predict(QUERIES, flags=1)
    model.setGamma(90), model.setType(ours.SVM_ONE_CLASS), model.setNu(0.5)
    with pytest.raises(cv2.error, match="NaN at row 0"):
        model.train(X * np.nan, 0, None)
    model.save(tmp_path / "model.yml")
    for each in model, model.load(tmp_path / "model.yml"), pickle.loads(pickle.dumps(model)):
        assert_alike(each.predict(QUERIES, flags=1), expected, 1e-6)


def test_large_labels_come_back_exactly(tmp_path):
    model = svm(ours, C=100)
    model.train(X, 0, labels := LABELS + 20250100)
    model.save(tmp_path / "model.xml")
    for each in model, ours.SVM_load(tmp_path / "model.xml"):
        assert set(each.predict(X)[1].ravel().tolist()) == set(labels.tolist())


def test_normal_bayes_keeps_shuffled_rows_with_their_labels():
    data, model = ours.TrainData_create(X, 0, LABELS, np.int32([2, 3])), ours.NormalBayesClassifier_create()
    data.setTrainTestSplit(100)
    assert sorted(np.append(data.getTrainSampleIdx(), data.getTestSampleIdx())) == list(range(150))
    assert len(set(data.getTestResponses().ravel())) == 3
    model.train(data)
    assert model.calcError(data, True)[0] < 10
    with pytest.raises(cv2.error, match="integers"):
        model.train(X, 0, np.float32(LABELS))


@pytest.mark.parametrize("columns", [None, np.int32([0, 2])])
def test_normal_bayes_updates_after_loading_and_learns_new_classes(tmp_path, columns):
    first, whole = ours.NormalBayesClassifier_create(), ours.NormalBayesClassifier_create()
    first.train(ours.TrainData_create(X[:70], 0, LABELS[:70], columns))
    first.save(path := tmp_path / "first.json")
    (model := first.load(path)).train(
        ours.TrainData_create(X[70:], 0, LABELS[70:], columns), ours.STAT_MODEL_UPDATE_MODEL
    )
    whole.train(ours.TrainData_create(X, 0, LABELS, columns))
    assert_alike(model.predictProb(QUERIES), whole.predictProb(QUERIES), 1e-5)
    assert margrave.load(path).partial_fit(X[70:], LABELS[70:]).classes_.tolist() == [-2, 3, 7]
    assert model.predict(X[:1] * 1e20)[1].item() in LABELS


@pytest.mark.parametrize(
    "name", ["KNearest_create", "RTrees", "ANN_MLP_SIGMOID_SYM", "SVMSGD_create", "EM_load"]
)
def test_other_models_are_pointed_to(name):
    with pytest.raises(AttributeError, match="opencv-contrib-python"):
        getattr(ours, name)


def test_training_and_saving_need_no_opencv(tmp_path):
    code = """
import sys; sys.modules["cv2"] = None
import numpy as np, margrave.cv2ml as ml
model = ml.SVM_create()
model.train(np.float32([[0], [1]]), ml.ROW_SAMPLE, np.int32([3, 4]))
model.save(sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", code, path := str(tmp_path / "model.xml")], check=True)
    assert cv2.ml.SVM_load(path).predict(np.float32([[0.1], [0.9]]))[1].ravel().tolist() == [3, 4]
