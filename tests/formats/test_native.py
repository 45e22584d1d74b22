"""Margrave's own files. Run this as a script to keep a file of each model for a new format version."""

import datetime
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold

import margrave
from margrave import SVC
from margrave.inputs.estimator import FORMAT_VERSION
from margrave.runtime.errors import InputError
from margrave.tables import TableModel

# One file of each model for each format version, with its answers. They are never written again.
SAVED = Path(__file__).parent / "saved"
X, y = load_iris(return_X_y=True)
MODELS = {
    "svc": lambda: SVC(probability=True, class_weight={0: 2.0}).fit(X, y),
    "svc-linear-sparse": lambda: SVC(kernel="linear").fit(sparse.csr_matrix(X), y),
    "nu-svc": lambda: margrave.NuSVC(kernel="poly").fit(X, np.array(["a", "b", "c"])[y]),
    "one-class": lambda: margrave.OneClassSVM(kernel="chi2").fit(X),
    "svr": lambda: margrave.SVR(kernel="intersection").fit(X, y),
    "nu-svr": lambda: margrave.NuSVR(kernel="sigmoid").fit(X, y),
    "auto-svc": lambda: margrave.AutoSVC({"C": range(1, 3)}, cv=KFold(2, shuffle=True, random_state=0)).fit(
        X, y
    ),
    "auto-svr": lambda: margrave.AutoSVR({"C": np.array([1.0, 2])}).fit(X, y),
}
# Version 1 files of the Bayes and table models are kept with those packages' own tests.
SVMS = list(MODELS)
BAYES = "GaussianNB CategoricalNB MultinomialNB BernoulliNB ComplementNB NaiveBayes NormalBayes"
for name in BAYES.split():
    MODELS[name] = lambda name=name: getattr(margrave, name)().fit(X.round(), y)
MODELS["table-svc"] = lambda: TableModel(SVC()).fit(X, y)
MODELS["table-naive-bayes"] = lambda: TableModel(margrave.NaiveBayes()).fit(X, np.array(["a", "b", "c"])[y])


def scores(model, X):
    method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    return getattr(model, method)(X)


def round_trip(model, folder):
    margrave.save(model, folder / "model.margrave")
    return margrave.load(folder / "model.margrave")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The bytes of a file, and a function that loads other bytes."""
    path = tmp_path_factory.mktemp("native") / "model.margrave"
    margrave.save(SVC().fit(X, y), path)
    return path.read_bytes(), lambda content: path.write_bytes(content) and margrave.load(path)


def rewritten(content, change):
    """The same archive, with sound checksums, after `change` has edited the dict of its members."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return out.getvalue()


def in_header(old, new):
    return lambda members: members.update({"model.json": members["model.json"].replace(old, new)})


def npy(array):
    np.save(out := io.BytesIO(), array)
    return out.getvalue()


@pytest.mark.parametrize("name", SVMS)
def test_scores_are_identical_after_loading(name, tmp_path):
    model = MODELS[name]()
    loaded = round_trip(model, tmp_path)
    assert type(loaded) is type(model)
    assert_array_equal(scores(loaded, X), scores(model, X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.n_iter_, model.n_iter_)
    if name.startswith("auto"):
        assert loaded.cv_results_["params"] == model.cv_results_["params"]
    else:
        assert loaded.get_params() == model.get_params()


@pytest.mark.parametrize(
    ("version", "name"), [*((1, name) for name in SVMS), *((2, name) for name in MODELS)]
)
def test_files_of_every_format_version_open(version, name):
    expected = json.loads((SAVED / str(version) / "answers.json").read_text())[name]
    assert_allclose(
        scores(margrave.load(SAVED / str(version) / f"{name}.margrave"), X[::30]), expected, atol=1e-9
    )


def test_no_digit_is_lost(tmp_path):
    A = 1e7 + 0.1 * np.array([[0], [1], [2], [4], [5], [6]])
    model = SVC(gamma=10).fit(A, [0, 0, 0, 1, 1, 1])
    assert_array_equal(round_trip(model, tmp_path).decision_function(A), model.decision_function(A))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([20250101, 20250102, 2**62]),
        np.array(["=1+1", "x", "ÿ"], object),
        np.array([datetime.date(2025, 1, day) for day in (1, 2, 3)]),
        np.arange(3).astype("datetime64[D]"),
    ],
)
def test_labels_and_column_names_survive(labels, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    loaded = round_trip(SVC().fit(frame, labels[y]), tmp_path)
    assert_array_equal(loaded.classes_, labels, strict=True)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(frame[list("dcba")])


def test_a_precomputed_model_survives(tmp_path):
    model = SVC(kernel="precomputed").fit(X @ X.T, y)
    assert_array_equal(
        round_trip(model, tmp_path).decision_function(X @ X.T), model.decision_function(X @ X.T)
    )


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.margrave"
    path.write_text("old")
    with pytest.raises(InputError, match="never code"):
        margrave.save(SVC(kernel=lambda A, B: A @ B.T).fit(X, y), path)
    with pytest.raises(NotFittedError):
        margrave.save(SVC(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@given(st.data())
def test_a_cut_file_says_so(saved, data):
    content, load = saved
    with pytest.raises(InputError, match="cut short"):
        load(content[: data.draw(st.integers(4, len(content) - 1))])


@given(st.data())
def test_a_changed_byte_is_refused_or_harmless(saved, data):
    content, load = saved
    expected, damaged = load(content).decision_function(X), bytearray(content)
    damaged[data.draw(st.integers(4, len(content) - 23))] ^= data.draw(st.integers(1, 255))
    try:
        assert_array_equal(load(damaged).decision_function(X), expected)
    except InputError as error:
        assert "damaged" in str(error)


def test_a_newer_file_says_so(saved):
    content, load = saved
    with pytest.raises(InputError, match=r"newer .* version 99"):
        load(rewritten(content, in_header(b'"version": %d' % FORMAT_VERSION, b'"version": 99')))


@pytest.mark.parametrize(
    "change",
    [
        in_header(b'"SVC"', b'"os.system"'),
        in_header(b"[150, 4]", b"[150, 3]"),
        lambda members: members.update({"model.json": b"[" * 10**6}),
        lambda members: members.update({"0.npy": npy(np.zeros((2, 4)))}),
        lambda members: members.update({"0.npy": npy(np.array([print], object))}),
        lambda members: members.update({"0.npy": npy(np.zeros(9)).replace(b"(9,)      ", b"(9999999,)")}),
        lambda members: members.pop("1.npy"),
    ],
)
def test_an_inconsistent_file_is_refused(saved, change):
    content, load = saved
    with pytest.raises(InputError, match="damaged"):
        load(rewritten(content, change))


def test_edited_files_are_refused_or_safe_to_use():
    files = sorted((SAVED / str(FORMAT_VERSION)).glob("*.margrave"))
    count = os.environ.get("MARGRAVE_DAMAGE_EXAMPLES", "25")
    script = Path(__file__).with_name("edit_archives.py")
    result = subprocess.run([sys.executable, script, count, *files], capture_output=True, text=True)
    assert result.returncode == 0, (result.stdout.splitlines()[-1:], result.stderr)
    assert 0 < int(result.stdout.split()[-1]) < int(count) * len(files) / 2


def test_a_pickle_is_not_opened(saved):
    with pytest.raises(InputError, match="not a"):
        saved[1](pickle.dumps(SVC().fit(X, y)))


@pytest.mark.parametrize("name", ["a.margrave", "a.model"])
def test_another_librarys_model_is_refused_with_a_remedy(tmp_path, name):
    with pytest.raises(InputError, match=r"sklearn's SVC is not one\. Fit one such as margrave\.SVC"):
        margrave.save(svm.SVC().fit([[0], [1]], [0, 1]), tmp_path / name)


if __name__ == "__main__":
    (folder := SAVED / str(FORMAT_VERSION)).mkdir()
    answers = {}
    for name, fit in MODELS.items():
        margrave.save(model := fit(), folder / f"{name}.margrave")
        answers[name] = scores(model, X[::30]).tolist()
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
