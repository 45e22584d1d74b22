"""What Margrave writes, as the real OpenCV, LIBSVM and ONNX Runtime read it."""

from contextlib import nullcontext

import cv2
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from libsvm import svmutil
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_wine, make_blobs

import margrave
from margrave import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from margrave.kernels.rows import dense
from margrave.runtime.errors import InputError
from margrave.tables import TableModel

RAW, CLASS = load_wine(return_X_y=True)
ROWS = ((RAW - RAW.min(axis=0)) / np.ptp(RAW, axis=0)).astype(np.float32).astype(float)
LABELS = np.array([7, -2, 3])[CLASS]
QUERIES = np.random.default_rng(0).random((60, 13)).astype(np.float32).astype(float)
D, SIDES = np.array([[0.0], [1], [2], [4], [5], [6]]), [0, 0, 0, 1, 1, 1]

KERNELS = {
    "linear": {},
    "poly": {"degree": 2, "coef0": 1.0},
    "rbf": {},
    "sigmoid": {"gamma": 0.1, "coef0": -0.2},
    "chi2": {},
    "intersection": {},
}
MODELS = {
    "three classes": (SVC(break_ties=False, class_weight={7: 2, -2: 1, 3: 1}), LABELS),
    "two classes": (NuSVC(nu=0.3), np.where(CLASS == 1, 5, -1)),
    "one class": (OneClassSVM(nu=0.2), None),
    "epsilon": (SVR(epsilon=0), RAW[:, 0]),
    "nu": (NuSVR(nu=1), RAW[:, 0]),
}


def fitted(task, kernel):
    model, y = MODELS[task]
    return clone(model).set_params(kernel=kernel, **KERNELS[kernel]).fit(ROWS, y)


@pytest.fixture
def written(tmp_path):
    def written(model, suffix):
        margrave.save(model, tmp_path / f"model{suffix}")
        return str(tmp_path / f"model{suffix}")

    return written


def in_libsvm(path, X, flags=""):
    return svmutil.svm_predict([], X, svmutil.svm_load_model(path), f"-q {flags}")


def in_onnx(path, X):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return dict(
        zip([output.name for output in session.get_outputs()], session.run(None, {"X": X}), strict=True)
    )


def assert_same_in_onnx(model, path, X):
    outputs = in_onnx(path, np.asarray(X, float))
    if is_regressor(model):
        np.testing.assert_allclose(outputs["prediction"], model.predict(X), rtol=1e-9)
        return
    assert outputs["label"].tolist() == model.predict(X).tolist()
    if hasattr(model, "decision_function"):
        np.testing.assert_allclose(outputs["scores"], model.decision_function(X), atol=1e-8)
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(outputs["probabilities"], model.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("task", MODELS)
def test_every_svm_predicts_the_same_in_every_tool(written, task, kernel):
    model = fitted(task, kernel)
    expected = model.predict(QUERIES)
    for suffix in ".xml", ".yml", ".JSON", ".yaml.gz":
        path = written(model, suffix)
        answers = cv2.ml.SVM_load(path).predict(QUERIES.astype(np.float32))[1].ravel()
        np.testing.assert_allclose(2 * answers - 1 if task == "one class" else answers, expected, rtol=1e-5)
        np.testing.assert_allclose(margrave.load(path).predict(QUERIES), expected, rtol=1e-5)
    if kernel not in ("chi2", "intersection"):
        path = written(model, ".model")
        np.testing.assert_allclose(in_libsvm(path, QUERIES)[0], expected, rtol=1e-11)
        np.testing.assert_allclose(margrave.load(path).predict(QUERIES), expected, rtol=1e-11)
    assert_same_in_onnx(model, written(model, ".onnx"), QUERIES)


@pytest.mark.parametrize("y", [LABELS, CLASS > 0])
def test_probabilities_carry_over(written, y):
    model = SVC(probability=True).fit(ROWS, y)
    with nullcontext() if y.dtype == bool else pytest.warns(UserWarning, match="svm-predict -b 1"):
        path = written(model, ".model")
    labels, _, probabilities = in_libsvm(path, QUERIES, "-b 1")
    np.testing.assert_allclose(probabilities, model.predict_proba(QUERIES), atol=0.005)
    assert labels == model.predict(QUERIES).tolist()
    if y.dtype == bool:
        assert in_libsvm(path, ROWS)[0] == model.predict(ROWS).tolist()
    assert_same_in_onnx(model, written(model, ".onnx"), QUERIES)


def test_a_calibrated_models_vote_differs_only_where_no_class_is_clear(written):
    X, y = make_blobs(1500, centers=6, cluster_std=4, random_state=0)
    model = SVC(probability=True, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="svm-predict -b 1"):
        differs = in_libsvm(written(model, ".model"), X)[0] != model.predict(X)
    assert 0 < differs.mean() < 0.05
    assert model.predict_proba(X[differs]).max() < 0.55


@pytest.mark.filterwarnings("ignore:.*no place for its probabilities")
@pytest.mark.parametrize("flags", ["-b 1", "-s 2 -b 1", "-g 9 -c 0.1"])
def test_an_imported_model_keeps_its_ties_and_probabilities(written, tmp_path, flags):
    y = np.random.default_rng(0).permutation(np.arange(len(ROWS)) % 5) * -3
    svmutil.svm_save_model(source := str(tmp_path / "source"), svmutil.svm_train(y, ROWS, f"-q {flags}"))
    model, expected = margrave.load(source), in_libsvm(source, QUERIES)[0]
    assert model.predict(QUERIES).tolist() == expected == in_libsvm(written(model, ".model"), QUERIES)[0]
    assert_same_in_onnx(model, written(model, ".onnx"), QUERIES)
    if "-s 2" not in flags:
        assert (
            cv2.ml.SVM_load(written(model, ".xml")).predict(np.float32(QUERIES))[1].ravel().tolist()
            == expected
        )


def test_onnx_breaks_ties_and_takes_text_labels_and_any_row_count(written):
    names = np.array(list("abcdef"))[np.random.default_rng(0).integers(6, size=len(ROWS))]
    for model in SVC(C=50), SVC(decision_function_shape="ovo"), SVC(gamma=1e7):
        path = written(model.fit(ROWS, names), ".onnx")
        assert_same_in_onnx(model, path, QUERIES)
        assert_same_in_onnx(model, path, QUERIES[:1])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_an_offset_survives_in_float64_and_is_refused_in_float32(written, kernel):
    model = SVC(kernel=kernel, gamma=0.5).fit(X := D + 1.7e9, SIDES)
    values = np.ravel(in_libsvm(written(model, ".model"), X)[2])
    np.testing.assert_allclose(-values, model.decision_function(X), atol=1e-5)
    np.testing.assert_allclose(
        in_onnx(written(model, ".onnx"), X)["scores"], model.decision_function(X), atol=1e-5
    )
    with pytest.raises(InputError, match="precision"):
        written(model, ".xml")


@pytest.mark.parametrize("model", [SVC(kernel="linear"), SVR(kernel="linear")], ids=repr)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_a_linear_model_of_unevenly_scaled_columns_answers_the_same_everywhere(written, model, container):
    generator = np.random.default_rng(0)
    unscaled = generator.normal(size=(900, 30))
    rows = np.float64(np.float32(unscaled * np.logspace(-2, 4, 30)))
    y, queries = (unscaled.sum(axis=1) + generator.normal(0, 3, 900) > 0)[:600] * 2 - 1, rows[600:]
    model = clone(model).fit(container(rows[:600]), y)
    sign, expected = (
        (1, model.predict(queries)) if is_regressor(model) else (-1, model.decision_function(queries))
    )
    np.testing.assert_allclose(
        sign * np.ravel(in_libsvm(written(model, ".model"), queries)[2]), expected, atol=1e-9
    )
    raw = cv2.ml.SVM_load(written(model, ".xml")).predict(np.float32(queries), flags=1)[1]
    np.testing.assert_allclose(sign * raw.ravel(), expected, atol=1e-5)
    assert_same_in_onnx(model, written(model, ".onnx"), queries)
    for suffix, tolerance in (".margrave", 0), (".model", 1e-12), (".xml", 1e-7):
        np.testing.assert_allclose(
            dense(margrave.load(written(model, suffix)).coef_), dense(model.coef_), rtol=tolerance
        )


def test_a_well_scaled_linear_model_keeps_its_support_vectors_for_libsvm(written):
    model = fitted("three classes", "linear")
    assert svmutil.svm_load_model(written(model, ".model")).get_nr_sv() == len(model.support_)


def test_weights_that_passed_through_libsvm_are_still_tested_for_float32(written):
    model = margrave.load(written(SVC(kernel="linear").fit(0.7 * D + 1.7e9, SIDES), ".model"))
    with pytest.raises(InputError, match="precision"):
        written(model, ".xml")


@pytest.mark.parametrize("suffix", [".xml", ".yml", ".json"])
def test_opencv_reads_whole_numbers_beyond_int32(written, suffix):
    model = SVC(gamma=1e-19).fit(D * 1e9 - 3e9, SIDES)
    vectors = cv2.ml.SVM_load(written(model, suffix)).getSupportVectors()
    assert np.array_equal(vectors, np.float32(model.support_vectors_))


@pytest.mark.parametrize("model", [SVC(break_ties=False), margrave.NormalBayes()], ids=repr)
@pytest.mark.parametrize("names", [[9, 4], [9, 1, 4]])
def test_renamed_classes_are_exported(written, model, names):
    model = clone(model).fit(ROWS, CLASS % len(names))
    model.classes_ = np.array(names)
    expected, path = model.predict(ROWS).tolist(), written(model, ".xml")
    theirs = cv2.ml.SVM_load(path) if isinstance(model, SVC) else cv2.ml.NormalBayesClassifier_load(path)
    assert theirs.predict(np.float32(ROWS))[1].ravel().tolist() == expected
    assert margrave.load(path).predict(ROWS).tolist() == expected
    for edited, reason in (
        ([7] * len(names), "same label|distinct labels"),
        (range(100), "classes_ was changed"),
    ):
        model.classes_ = np.array(edited)
        with pytest.raises(InputError, match=reason):
            written(model, ".xml")


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_hashed_columns_take_no_memory(written, kernel):
    X = sparse.csr_matrix(([1.0, 1, 2, 1], [7, 2 * 10**9, 7, 90], [0, 1, 2, 4]))
    model = SVC(kernel=kernel, gamma=1, C=100).fit(X, [1, -1, 1])
    loaded = margrave.load(written(model, ".model"))
    np.testing.assert_allclose(loaded.decision_function(X), model.decision_function(X), atol=1e-12)


def test_sparse_precomputed_and_empty_models(written):
    X = sparse.random(80, 500, 0.02, "csr", random_state=0)
    y = np.arange(80) % 3
    for kernel in "linear", "rbf":
        model = SVC(kernel=kernel, break_ties=False).fit(X, y)
        assert in_libsvm(written(model, ".model"), X)[0] == model.predict(X).tolist()
        assert margrave.load(written(model, ".model")).predict(X).tolist() == model.predict(X).tolist()
        assert margrave.load(written(model, ".yml")).predict(X).tolist() == model.predict(X).tolist()
        assert_same_in_onnx(model, written(model, ".onnx"), X.toarray())
    model = SVC(kernel="precomputed").fit(K := ROWS @ ROWS.T, LABELS)
    assert margrave.load(written(model, ".model")).predict(K).tolist() == model.predict(K).tolist()
    assert_same_in_onnx(model, written(model, ".onnx"), K)
    for kernel in "linear", "rbf":
        constant = SVR(kernel=kernel, epsilon=9).fit(D, SIDES)
        assert not len(constant.support_)
        assert (
            cv2.ml.SVM_load(written(constant, ".xml")).predict(np.float32(D))[1].ravel().tolist() == [0.5] * 6
        )
        assert in_libsvm(written(constant, ".model"), D)[0] == [0.5] * 6
        assert margrave.load(written(constant, ".model")).predict(D).tolist() == [0.5] * 6
        assert_same_in_onnx(constant, written(constant, ".onnx"), D)


@pytest.mark.parametrize(
    "model",
    [
        margrave.NormalBayes(priors=[0.98, 0.01, 0.01]),
        margrave.NormalBayes(priors=[0, 0.5, 0.5], shrinkage=0.3),
        margrave.NormalBayes(shared_covariance=True),
        margrave.GaussianNB(),
        margrave.NaiveBayes(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("units", [1, 10.0 ** np.arange(-7, 8)])
def test_gaussian_models_carry_their_priors_and_repairs(written, model, units):
    X = np.column_stack([ROWS, ROWS[:, 0], np.ones(len(ROWS))]) * units
    queries = (X + X[::-1]) / 2
    model = clone(model).fit(X, LABELS)
    for suffix in ".xml", ".yml", ".json":
        theirs = cv2.ml.NormalBayesClassifier_load(path := written(model, suffix))
        assert theirs.predict(np.float32(queries))[1].ravel().tolist() == model.predict(queries).tolist()
        np.testing.assert_allclose(
            margrave.load(path).predict_proba(queries), model.predict_proba(queries), atol=1e-6
        )
    assert_same_in_onnx(model, written(model, ".onnx"), queries)


@pytest.mark.parametrize(
    "model",
    [
        margrave.GaussianNB(),
        margrave.MultinomialNB(),
        margrave.MultinomialNB(alpha=0),
        margrave.ComplementNB(norm=True),
        margrave.ComplementNB(alpha=0),
        margrave.BernoulliNB(binarize=1),
        margrave.BernoulliNB(alpha=0),
        margrave.CategoricalNB(),
        margrave.CategoricalNB(alpha=0),
        margrave.NaiveBayes(
            likelihoods={0: "categorical", 1: "bernoulli", 2: "ignore", 3: "multinomial", 4: "multinomial"}
        ),
    ],
    ids=repr,
)
def test_naive_bayes_in_onnx_with_gaps_and_unseen_values(written, model):
    generator = np.random.default_rng(0)
    X = generator.poisson(0.4, (15, 8)).astype(float)
    queries = np.where(generator.random((200, 8)) < 0.1, np.nan, generator.poisson(0.6, (200, 8)))
    model = clone(model).fit(X, generator.choice(["x", "y", "z"], 15))
    outputs, expected = in_onnx(written(model, ".onnx"), queries), model.predict_proba(queries)
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-9)
    is_clear = np.diff(np.sort(expected))[:, -1] > 1e-9
    assert outputs["label"][is_clear].tolist() == model.predict(queries)[is_clear].tolist()


@pytest.mark.parametrize(
    ("estimator", "scaling"),
    [(SVC(kernel="linear"), "standard"), (SVR(kernel="linear"), "range"), (SVC(), "none"), (SVR(), "none")],
    ids=repr,
)
def test_a_table_models_scaling_is_folded_in(written, estimator, scaling):
    table = pd.DataFrame(RAW[:, 1:]).add_prefix("x")
    model = TableModel(estimator, scaling=scaling).fit(
        table, RAW[:, 0] if is_regressor(estimator) else LABELS
    )
    expected = model.predict(table)
    np.testing.assert_allclose(in_libsvm(written(model, ".model"), RAW[:, 1:])[0], expected, rtol=1e-9)
    answers = cv2.ml.SVM_load(written(model, ".yml")).predict(np.float32(RAW[:, 1:]))[1]
    np.testing.assert_allclose(answers.ravel(), expected, rtol=1e-5)


def test_a_table_model_of_sparse_rows_is_folded_in(written):
    X = sparse.hstack([sparse.csr_matrix((len(RAW), 2)), RAW], "csr")
    model = TableModel(SVC(kernel="poly")).fit(X, LABELS)
    assert in_libsvm(written(model, ".model"), X)[0] == model.predict(X).tolist()
    assert in_onnx(written(model, ".onnx"), X.toarray())["label"].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("estimator", [SVC(), SVR(), margrave.NaiveBayes(), margrave.GaussianNB()], ids=repr)
def test_onnx_scales_and_fills_as_the_table_model_does(written, estimator):
    X = np.where(np.random.default_rng(0).random((len(RAW), 4)) < [0, 0.1, 0.1, 0], np.nan, RAW[:, 1:5])
    table = pd.DataFrame(X).add_prefix("x")
    model = TableModel(estimator).fit(table, RAW[:, 0] if is_regressor(estimator) else LABELS)
    assert_same_in_onnx(model, written(model, ".onnx"), table)


@pytest.mark.parametrize(
    ("model", "X", "y", "suffix", "reason"),
    [
        (SVC(), D, list("aaabbb"), ".model", "text label 'a'"),
        (margrave.NormalBayes(), D, list("aaabbb"), ".xml", "text label 'a'"),
        (SVC(), D, np.array(SIDES) * 2**40, ".model", "32-bit"),
        (SVC(), D, np.array(SIDES) * 20250101, ".xml", "precision would change labels"),
        (SVC(), D, np.array(SIDES).astype("M8[D]"), ".onnx", "no type for labels"),
        (SVC(kernel="chi2"), D, SIDES, ".model", "no chi2 kernel"),
        (SVC(kernel="poly", degree=2.5), D, SIDES, ".model", "whole number"),
        (SVC(kernel="sigmoid", gamma=5), D, SIDES, ".xml", "overflows"),
        (SVC(kernel="precomputed"), D @ D.T, SIDES, ".xml", "no precomputed kernel"),
        (SVC(kernel=lambda A, B: A @ B.T), D, SIDES, ".onnx", "Python function"),
        (SVC(probability=True), D, SIDES, ".xml", "calibration"),
        (SVR(), D, D[:, 0] + 1.7e9, ".xml", "Centre the targets"),
        (margrave.NormalBayes(), D + 1.7e9, SIDES, ".xml", "precision"),
        (margrave.GaussianNB(), D, SIDES, ".model", "only SVMs"),
        (margrave.MultinomialNB(), D, SIDES, ".xml", "Gaussian"),
        (margrave.CategoricalNB(), [["u"], ["v"]], [0, 1], ".onnx", "numbers only"),
        (TableModel(SVC()), RAW, LABELS, ".model", "cannot be folded into the rbf kernel"),
        (TableModel(SVC()), {"colour": list("rgbrgb")}, SIDES, ".model", "'colour' is read as a category"),
        (SVC(), D, SIDES, ".pkl", "does not say which format"),
        (SVC(), D, SIDES, ".model.gz", "does not say which format"),
        (SVC(), D, SIDES, ".range", "holds svm-scale's ranges"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_and_the_old_file_kept(tmp_path, model, X, y, suffix, reason):
    (path := tmp_path / f"model{suffix}").write_text("old")
    with pytest.raises(InputError, match=reason):
        margrave.save(model.fit(X, y), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("model", [SVC(), OneClassSVM(), margrave.NormalBayes()], ids=repr)
def test_onnx_invents_no_label_for_a_gap_that_it_cannot_handle(written, model):
    path = written(model.fit(D, SIDES), ".onnx")
    with pytest.raises(Exception, match="X has NaN"):
        in_onnx(path, np.array([[1], [np.nan]]))
