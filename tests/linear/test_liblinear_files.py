"""LIBLINEAR's model files, with the real library as the oracle in both directions."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import margrave
from margrave import InputError, LinearSVC, LinearSVR, cli
from margrave.tables import TableModel
from tests.linear.test_optimum import CLASSIFIERS, REGRESSORS, data

liblinear = pytest.importorskip("liblinear.liblinearutil")

LABELS = np.array([7, -2, 4])
SMALL = b"solver_type L2R_L2LOSS_SVC\nnr_class 2\nlabel 1 -1\nnr_feature 2\nbias 2\nw\n1.5 \n-1 \n0.25 \n"


def rows_and_targets(classes):
    """The last row is empty, so that without an intercept its scores tie."""
    X, y, _ = data("tall", classes)
    X[-1] = 0
    return sparse.csr_matrix(X), LABELS[y] if classes else y


def their_answers(path, X):
    labels, _, values = liblinear.predict([], X, liblinear.load_model(str(path)), "-q")
    return np.array(labels), np.array(values)


@pytest.mark.parametrize("bias", [-1, 3])
@pytest.mark.parametrize(
    ("solver", "classes"), [(s, k) for s in range(1, 6) for k in (2, 3)] + [(11, 0), (12, 0), (13, 0)]
)
def test_their_files_answer_alike_here_and_when_written_again(solver, classes, bias, tmp_path):
    X, y = rows_and_targets(classes)
    liblinear.save_model(str(tmp_path / "theirs"), liblinear.train(y, X, f"-s {solver} -B {bias} -q"))
    labels, values = their_answers(tmp_path / "theirs", X)
    model = pickle.loads(pickle.dumps(margrave.load(tmp_path / "theirs")))
    assert model.stop_reason_ == "imported"
    np.testing.assert_allclose(model.predict(X), labels, atol=1e-12)
    for other in X[:, :4], sparse.hstack([X, X], "csr"):
        np.testing.assert_allclose(
            model.predict(other), their_answers(tmp_path / "theirs", other)[0], atol=1e-12
        )
    margrave.save(model, tmp_path / "ours.model")
    for ours, theirs in zip(their_answers(tmp_path / "ours.model", X), (labels, values), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("kind", "parameters", "classes"),
    [(LinearSVC, p, k) for p in CLASSIFIERS for k in (2, 3)] + [(LinearSVR, p, 0) for p in REGRESSORS[1:]],
)
def test_our_files_answer_alike_there(kind, parameters, classes, fit_intercept, tmp_path):
    X, y = rows_and_targets(classes)
    model = kind(fit_intercept=fit_intercept, intercept_scaling=5, **parameters).fit(X, y)
    margrave.save(model, path := tmp_path / "ours.liblinear")
    np.testing.assert_allclose(their_answers(path, X)[0], model.predict(X), atol=1e-12)
    np.testing.assert_array_equal(margrave.load(path).coef_, model.coef_)


@pytest.mark.parametrize(("estimator", "classes"), [(LinearSVC(probability=True), 3), (LinearSVR(), 0)])
@pytest.mark.filterwarnings("ignore:.*no probabilities")
def test_scaling_and_calibration_are_folded_in(estimator, classes, tmp_path):
    X, y = rows_and_targets(classes)
    frame = pd.DataFrame(50 * X.toarray() + 9, columns=list("abcdef"))
    model = TableModel(estimator).fit(frame, 10 * y + 100)
    margrave.save(model, tmp_path / "table.margrave")
    assert not run("convert", tmp_path / "table.margrave", tmp_path / "table.model")
    np.testing.assert_allclose(
        their_answers(tmp_path / "table.model", frame.to_numpy())[0], model.predict(frame)
    )


def run(*arguments):
    return cli.run(list(map(str, arguments)))


def test_the_command_line_and_onnx_use_their_files(tmp_path):
    (path := tmp_path / "small").write_bytes(SMALL.replace(b"1 -1", b"-1 1"))
    (tmp_path / "rows.svm").write_text("1 1:1 9:5\n1 2:3\n1 2:0.5\n")  # The last is a tie.
    assert not run("predict", path, tmp_path / "rows.svm", "-o", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").iloc[:, -1].tolist() == [-1, 1, 1]
    assert not run("inspect", path)
    margrave.save(margrave.load(path), tmp_path / "small.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "small.onnx")
    assert session.run(["label"], {"X": np.array([[1, 0], [0, 3], [0, 0.5]])})[0].tolist() == [-1, 1, 1]


@pytest.mark.parametrize(
    "content", [SMALL.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + SMALL, gzip.compress(SMALL)]
)
def test_files_as_they_are_saved(content, tmp_path):
    (tmp_path / "m").write_bytes(content)
    assert margrave.load(tmp_path / "m").decision_function([[2.0, 1.0]]).tolist() == [2.5]


def test_a_cut_file_is_refused(tmp_path):
    for length in range(len(SMALL) - 1):
        (tmp_path / "m").write_bytes(SMALL[:length])
        with pytest.raises(InputError):
            margrave.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"L2R_L2LOSS_SVC", b"L2R_LR", "logistic regression"),
        (b"L2R_L2LOSS_SVC", b"OTHER", "none of"),
        (b"label 1 -1", b"label 1 1", "same label"),
        (b"label 1 -1", b"label a b", "numbers belong"),
        (b"nr_feature 2", b"nr_feature 2000000000", "cut short"),
        (b"nr_feature 2", b"nr_feature 1", "calls for"),
        (b"1.5", b"nan", "finite"),
        (b"1.5", b"1.5x", "other than a number"),
    ],
)
def test_a_damaged_file_is_refused(old, new, message, tmp_path):
    (tmp_path / "m").write_bytes(SMALL.replace(old, new))
    with pytest.raises(InputError, match=message):
        margrave.load(tmp_path / "m")


def test_what_the_format_cannot_hold(tmp_path):
    X = [[0.0], [1.0]]
    for model, format, message in [
        (LinearSVC().fit(X, ["a", "b"]), "liblinear", "text label"),
        (LinearSVC().fit(X, [0, 1]), "libsvm", "Write .liblinear"),
        (margrave.SVC().fit(X, [0, 1]), "liblinear", "neither"),
    ]:
        with pytest.raises(InputError, match=message):
            margrave.save(model, tmp_path / "m", format=format)
    assert not list(tmp_path.iterdir())
