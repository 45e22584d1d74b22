import itertools

import cv2
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import margrave
from margrave.cli import run

X, Y = load_iris(return_X_y=True)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_model_passes_through_every_format():
    search = margrave.AutoSVC({"C": [1, 10]}, cv=2).fit(X, Y)
    names = ["first", "a.XML", "b.model", "c.yml.gz", "d.json", "e.margrave"]
    margrave.save(search, names[0])
    for source, target in itertools.pairwise(names):
        assert run(["convert", source, target]) == 0
        assert margrave.load(target).predict(X).tolist() == search.predict(X).tolist()
    assert run(["convert", "e.margrave", "f.dat", "--to", "yaml"]) == 0
    assert cv2.ml.SVM_load("f.dat").predict(np.float32(X))[1].ravel().tolist() == search.predict(X).tolist()


def test_a_model_trained_on_a_table_names_the_columns_that_it_takes(capsys):
    pd.DataFrame(X, columns=list("abcd")).assign(kind=Y).to_csv("iris.csv", index=False)
    assert run(["train", "iris.csv", "--target", "kind", "--set", "kernel=linear", "-o", "m.margrave"]) == 0
    assert run(["convert", "m.margrave", "m.model"]) == 0
    assert "in this order: a, b, c, d" in capsys.readouterr().err
    assert (
        margrave.load("m.model").predict(X).tolist()
        == margrave.load("m.margrave").predict("iris.csv").tolist()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("m.margrave m.model", "text label"),
        ("m.margrave m.txt", "does not say which format"),
        ("m.margrave m.margrave", "overwrite the input"),
        ("m.margrave m.xml --to pmml", "format must be one of"),
        ("absent.xml m.onnx", "does not exist"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(tmp_path, capsys, arguments, message):
    margrave.save(margrave.SVC().fit(X, Y.astype(str)), "m.margrave")
    assert run(["convert", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["m.margrave"]
