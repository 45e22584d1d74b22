"""Damaged and odd foreign files give an InputError or a whole model, never a crash."""

import gzip
import os
import re
import shlex
import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from libsvm import svmutil
from sklearn.datasets import load_iris

import margrave
from margrave import cv2ml
from margrave.cli import run
from margrave.runtime.errors import InputError

X, Y = load_iris(return_X_y=True)
X, Y = np.float32(X[::6] / 8), np.int32(Y[::6])
NAMES = [f"{model}{suffix}" for model in ("svm", "base64", "bayes") for suffix in (".xml", ".yml", ".json")]
NAMES += ["libsvm.model"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The contents of files that the tools themselves wrote."""
    folder = tmp_path_factory.mktemp("files")
    for name in NAMES[:-1]:
        model = cv2.ml.NormalBayesClassifier_create() if "bayes" in name else cv2.ml.SVM_create()
        model.train(X, 0, Y)
        storage = cv2.FileStorage(
            str(folder / name), cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_BASE64 * ("64" in name)
        )
        model.write(storage, model.getDefaultName())
        storage.release()
    svmutil.svm_save_model(str(folder / NAMES[-1]), svmutil.svm_train(Y, np.float64(X), "-q -b 1"))
    return {name: (folder / name).read_bytes() for name in NAMES}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("loading") / "file"

    def load(content, **options):
        path.write_bytes(content)
        return margrave.load(path, **options)

    return load


def answers(model):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


@pytest.mark.parametrize("name", NAMES)
def test_line_ends_marks_and_gzip_change_nothing(files, load, name):
    content = files[name]
    for variant in (
        content.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + content,
        content + b"\n\n",
        gzip.compress(content),
    ):
        assert np.array_equal(answers(load(variant)), answers(load(content)))


@pytest.mark.parametrize("name", ["svm.yml", "libsvm.model"])
def test_line_ends_that_neither_tool_reads_are_named(files, load, name):
    with pytest.raises(InputError, match="carriage return"):
        load(files[name].replace(b"\n", b"\r"))


@settings(max_examples=200)
@given(st.sampled_from(NAMES), st.floats(0, 1), st.booleans(), st.booleans())
def test_a_cut_file_is_refused(files, load, name, share, at_line_end, zipped):
    content = gzip.compress(files[name]) if zipped else files[name]
    cut = content[: int(share * (len(content) - 3))]
    with pytest.raises(InputError, match="file"):
        load(cut[: cut.rfind(b"\n") + 1] if at_line_end else cut)


WORDS = [
    *(bytes([mark]) for mark in b"[]{}<>:,-\"'#!&/\\ \n\t\0\xff"),
    b"",
    b"-1",
    b"0",
    b"0.5",
    b"1e999",
    b"nan",
    b"1000000000",
]


@settings(max_examples=int(os.environ.get("MARGRAVE_DAMAGE_EXAMPLES", 400)))
@given(st.sampled_from(NAMES), st.randoms(use_true_random=False), st.sampled_from(WORDS), st.integers(0, 4))
@pytest.mark.filterwarnings("error")
def test_an_edited_file_is_refused_or_gives_a_whole_model(files, load, name, random, word, way):
    content = files[name]
    pattern = [rb"\w+", rb"[^\w\s.]", rb".*\n", rb"(?<=[a-z])\W{1,3}\d+", rb"\b"][way]
    start, end = random.choice([found.span() for found in re.finditer(pattern, content)])
    try:
        model = load(content[:start] + word + content[end:])
    except InputError:
        return
    assert np.isfinite(answers(model)).all()
    assert set(model.predict(X)) <= set(model.classes_)


@pytest.mark.parametrize(
    ("name", "old", "new", "reason"),
    [
        ("libsvm.model", rb"total_sv \d+", b"total_sv 1000000000", "does not add up"),
        ("libsvm.model", rb"nr_class 3", b"nr_class 1000000000", "limit is 2000"),
        ("libsvm.model", rb"label 0 1", b"label 1 1", "label twice"),
        ("libsvm.model", rb"probB.*\n", b"", "no probB"),
        ("libsvm.model", rb"rho", b"sigma", "unknown or repeated key"),
        ("libsvm.model", rb" 2:", b" 1:", "line 12 is not 2 coefficients"),
        ("svm.yml", rb"sv_total: \d+", b"sv_total: 1000000000", "in place of 1000000000"),
        ("svm.yml", rb"var_count: 4", b"var_count: 1000000000", "in place of 1000000000"),
        ("svm.yml", rb"index: \[ \d+", b"index: [ 99", "index must be whole"),
        ("svm.yml", rb"      - \[", b"...      - [", "not one YAML map"),
        ("svm.yml", rb"RBF", b"CUSTOM", "none of LINEAR"),
        ("svm.yml", rb"svmType", b"ntrees", "neither an SVM nor"),
        ("svm.yml", rb"format: 3", b"format: " + b"[" * 10**5, "nests"),
        ("svm.yml", rb"format: 3", b"format:\n      " + b"- " * 10**5 + b"3", "nests"),
        ("svm.yml", rb"format: 3", b"format: " + b"a: " * 10**5 + b"3", "nests"),
        ("svm.json", rb'"format": 3', b'"format": ' + b'["]",' * 10**5, "nests"),
        ("svm.xml", rb"<format>", b"<a>" * 10**5, "nests"),
        ("bayes.xml", rb"<var_count>4", b"<var_count>100000", "in place of 100000"),
        ("bayes.json", rb'"rows": 3', b'"rows": 2000000000', "in place of 2000000000"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_an_inconsistent_or_oversized_file_is_refused_with_the_reason(files, load, name, old, new, reason):
    with pytest.raises(InputError, match=reason):
        load(re.sub(old, new, files[name], count=1))


@pytest.mark.parametrize("name", ["svm.yml", "libsvm.model"])
def test_a_gzip_that_expands_without_end_is_refused(files, load, name):
    with pytest.raises(InputError, match="unzips to over"):
        load(gzip.compress(files[name]) + gzip.compress(b" " * 2**24) * 1000)


@pytest.mark.parametrize(
    ("content", "reason"), [(b"", "empty"), (b"\x80\x04K\x01.", "Pickles"), (b"a,b\n", "nor one of")]
)
def test_other_files_are_named_for_what_they_are(load, content, reason):
    with pytest.raises(InputError, match=reason):
        load(content)


def test_many_classes_load(load, tmp_path):
    rows = np.random.default_rng(0).random((60, 4), np.float32)
    theirs = cv2.ml.SVM_create()
    theirs.train(rows, 0, np.int32(np.arange(60) % 30))
    for suffix in ".xml", ".yml", ".json":
        theirs.save(path := str(tmp_path / f"model{suffix}"))
        assert margrave.load(path).predict(rows).tolist() == theirs.predict(rows)[1].ravel().tolist()


def test_other_nodes_and_unusual_fields_change_nothing(files, load):
    for name, old, new in [
        ("svm.xml", b"<format>", b"<note>3 classes</note><format>"),
        ("svm.yml", b"   format:", b"   note: [ 1, .Nan, two ]\n   format:"),
        ("svm.yml", b"         rho:", b"         note: 1\n         rho:"),
        ("svm.json", b'"rho":', b'"note": 1, "rho":'),
    ]:
        assert np.array_equal(answers(load(files[name].replace(old, new, 1))), answers(load(files[name])))


def in_old_style(path):
    """The file as OpenCV wrote it until 4.9: every real with an exponent, and no word of the sign."""
    head, _, text = re.sub(rb".*sigmoid_sign.*\n", b"", path.read_bytes()).partition(b"\n")
    return head + b"\n" + re.sub(rb"\d+\.\d+(e[-+]\d+)?", lambda real: b"%.16e" % float(real[0]), text)


def negated(content):
    """The model that the old kernel, -tanh, would need for the same answers."""

    def flip(found):
        return found[1] + b" ".join(b"%.16e" % -float(word) for word in found[2].split())

    return re.sub(rb"(<alpha>)([^<]*)", flip, content)


def test_a_sigmoid_of_unknown_sign_is_refused_until_it_is_given(load, tmp_path):
    model = margrave.SVR(kernel="sigmoid", gamma=0.3, epsilon=0.01).fit(X, Y)
    margrave.save(model, path := tmp_path / "model.xml")
    with pytest.raises(InputError, match="sigmoid_sign"):
        load(content := in_old_style(path))
    with pytest.raises(InputError, match="sigmoid_sign"):  # A number in a comment shows nothing.
        load(content.replace(b"<opencv_storage>", b"<opencv_storage><!-- OpenCV 3.4 -->"))
    np.testing.assert_allclose(load(content, sigmoid_sign=1).predict(X), model.predict(X), atol=1e-6)
    np.testing.assert_allclose(
        load(negated(content), sigmoid_sign=-1).predict(X), model.predict(X), atol=1e-6
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_cv2ml_refuses_an_unknown_sign_with_the_command_that_repairs_it(tmp_path, monkeypatch, sign):
    monkeypatch.chdir(tmp_path)
    model = margrave.SVR(kernel="sigmoid", gamma=0.3, epsilon=0.01).fit(X, Y)
    margrave.save(model, path := tmp_path / "old model.xml")
    path.write_bytes(in_old_style(path) if sign == 1 else negated(in_old_style(path)))
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    with pytest.raises(cv2.error, match="margrave convert --sigmoid-sign"):
        cv2ml.SVM_create().read(storage.getFirstTopLevelNode())
    with pytest.raises(cv2.error) as caught:
        cv2ml.SVM_load(path)
    command = re.search(r"margrave (convert --sigmoid-sign 1 .* repaired.xml)", caught.value.msg)[1]
    assert run(shlex.split(command.replace("sign 1", f"sign {sign}"))) == 0
    storage = cv2.FileStorage("repaired.xml", cv2.FILE_STORAGE_READ)
    (from_node := cv2ml.SVM_create()).read(storage.getFirstTopLevelNode())
    for repaired in cv2ml.SVM_load("repaired.xml"), cv2.ml.SVM_load("repaired.xml"), from_node:
        np.testing.assert_allclose(repaired.predict(X)[1].ravel(), model.predict(X), atol=1e-5)


def test_a_classifiers_margins_show_the_sign(load, tmp_path):
    kernel = -np.tanh(0.4 * np.float64(X) @ X.T - 0.5)
    for sign in 1, -1:
        trained = margrave.SVC(kernel="precomputed", C=30).fit(sign * -kernel, Y > 0)
        numbers = lambda values: " ".join(f"{value:.16e}" for value in values)  # noqa: E731
        count = len(trained.support_)
        vectors = "".join(f"<_>{numbers(row)}</_>" for row in X[trained.support_])
        content = f"""<?xml version="1.0"?>\n<opencv_storage><svm><format>3</format><svmType>C_SVC</svmType>
            <kernel><type>SIGMOID</type><gamma>4.0e-01</gamma><coef0>-5.0e-01</coef0></kernel><C>30.</C>
            <var_count>4</var_count><class_count>2</class_count><class_labels>0 1</class_labels>
            <sv_total>{count}</sv_total>
            <support_vectors>{vectors}</support_vectors>
            <decision_functions><_><sv_count>{count}</sv_count><rho>{numbers(trained.intercept_)}</rho>
            <alpha>{numbers(-trained.dual_coef_[0])}</alpha><index>{" ".join(map(str, range(count)))}</index>
            </_></decision_functions></svm></opencv_storage>"""
        expected = trained.decision_function(sign * -kernel)
        np.testing.assert_allclose(load(content.encode()).decision_function(X), expected, atol=1e-6)


def test_the_columns_of_a_2_4_model_are_picked(files, load, tmp_path):
    extra = b"var_all: 6\n   var_idx: !!opencv-matrix\n      rows: 1\n      cols: 4\n"
    extra += b"      dt: i\n      data: [ 0, 2, 3, 5 ]\n   var_count"
    model = load(files["svm.yml"].replace(b"svmType", b"svm_type").replace(b"var_count", extra))
    margrave.save(model, tmp_path / "model.margrave")
    for each in model, margrave.load(tmp_path / "model.margrave"):
        assert np.array_equal(
            each.decision_function(np.insert(X, [1, 3], 9, axis=1)), answers(load(files["svm.yml"]))
        )


def test_a_native_file_loads_without_the_other_formats_libraries(tmp_path):
    margrave.save(margrave.SVC().fit(X, Y), path := tmp_path / "model")
    code = "import sys, margrave; margrave.load(sys.argv[1]); "
    code += "assert not {'cv2', 'onnx', 'polars'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code, path], check=True)
