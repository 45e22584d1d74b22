import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import naive_bayes
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OrdinalEncoder

from margrave import GaussianNB, NaiveBayes, load, save

LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas, nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas, Arrow types": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, objects": lambda table: table.to_pandas().astype(object),
    "polars": pl.from_arrow,
    "arrow": lambda table: pa.concat_tables([table[:7], table[7:]]),
    "arrow, one batch": lambda table: table.to_batches()[0],
}


def make(rows):
    """A table with a column of every common type, and gaps in each."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)

    def column(values, kind=None):
        return pa.array(list(values), kind, mask=rng.random(rows) < 0.1)

    def steps():
        return (rng.integers(3, size=rows) + y).tolist()

    start = datetime.datetime(2024, 1, 1)
    return pa.table(
        {
            "real": column(rng.normal(y)),
            "whole": column(steps()),
            "time": column(
                (start + datetime.timedelta(hours=n) for n in steps()), pa.timestamp("us", "Asia/Tokyo")
            ),
            "day": column(start.date() + datetime.timedelta(n) for n in steps()),
            "wait": column(datetime.timedelta(seconds=n) for n in steps()),
            "text": column("abcd"[n] for n in steps()),
            "level": column("wxyz"[n] for n in steps()).dictionary_encode(),
            "flag": column(n > 1 for n in steps()),
            "nothing": pa.nulls(rows),
        }
    ), y


@pytest.mark.parametrize("rows", [40, 400])
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("named", [None, "categorical"])
def test_every_library_gives_one_model(library, rows, named, tmp_path):
    table, y = make(rows)
    frame, reference = LIBRARIES[library](table), NaiveBayes(likelihoods=named).fit(table, y)
    model = NaiveBayes(likelihoods=named).fit(frame, y)
    assert list(model.likelihoods_.values()) == [named or "gaussian"] * 5 + ["categorical"] * 4
    save(model, tmp_path / "m.margrave")
    expected = reference.predict_joint_log_proba(table)
    assert_allclose(load(tmp_path / "m.margrave").predict_joint_log_proba(table), expected)
    assert_allclose(reference.predict_joint_log_proba(frame), expected)
    assert_allclose(reference.predict_joint_log_proba(frame[3:4]), expected[3:4])


def test_the_score_is_the_sum_of_the_columns_models():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame(rng.poisson(2, (300, 6)), columns=list("abcdef")), rng.integers(3, size=300)
    named = {"b": "categorical", "c": "multinomial", 3: "multinomial", "e": "bernoulli", "f": "ignore"}
    model = NaiveBayes(likelihoods=named).fit(X, y)
    peers = {
        "a": naive_bayes.GaussianNB(),
        "b": naive_bayes.CategoricalNB(min_categories=X.b.nunique()),
        "cd": naive_bayes.MultinomialNB(),
        "e": naive_bayes.BernoulliNB(),
    }
    coded = X.assign(b=X.b.rank(method="dense") - 1)
    joints = [
        peer.fit(coded[list(own)], y).predict_joint_log_proba(coded[list(own)]) for own, peer in peers.items()
    ]
    assert_allclose(model.predict_joint_log_proba(X), sum(joints) - 3 * model.class_log_prior_)
    assert list(model.distributions_) == list("abcde")
    assert_allclose(model.distributions_["a"]["mean"], peers["a"].theta_[:, 0])
    assert_allclose(model.distributions_["d"]["log_prob"], peers["cd"].feature_log_prob_[:, 1])


def test_a_matrix_is_gaussian_and_a_list_may_be_mixed(people):
    assert_allclose(
        NaiveBayes().fit(*people).predict_proba(people[0]), GaussianNB().fit(*people).predict_proba(people[0])
    )
    assert NaiveBayes().fit([[1.5, "a"], [2, "b"]], [0, 1]).likelihoods_ == {0: "gaussian", 1: "categorical"}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_stream_may_start_with_an_empty_column(library):
    rows = [(np.nan, None), (np.nan, None), ("a", 1.0), ("b", 2.5), ("a", 1.5), (None, 4.0)]
    y, model, parts = [0, 1] * 3, NaiveBayes(), []
    for start in 0, 2, 4:
        batch = library(dict(zip("tx", map(list, zip(*rows[start : start + 2], strict=True)), strict=True)))
        parts.append(NaiveBayes().fit(batch, y[:2]))
        model.partial_fit(batch, y[:2])
    X = pd.DataFrame(rows, columns=["t", "x"])
    for streamed in model, parts[0].merge(parts[1]).merge(parts[2]), parts[2].merge(parts[0]).merge(parts[1]):
        assert_allclose(
            streamed.predict_joint_log_proba(X), NaiveBayes().fit(X, y).predict_joint_log_proba(X)
        )


@pytest.mark.parametrize("series", [pd.Series, pl.Series, lambda labels: pa.chunked_array([labels])])
def test_a_long_series_of_labels_is_read(series):
    labels = ["b", "a", "c"] * 100
    X = np.arange(300.0)[:, None] % 3
    assert NaiveBayes().fit(X, series(labels)).predict(X).tolist() == labels


def test_binned_values_are_categories(tmp_path):
    X, y = pd.DataFrame({"age": pd.cut(np.arange(300), 3)}), np.arange(300) // 100
    save(NaiveBayes().fit(X, y), tmp_path / "m.margrave")
    assert_array_equal(load(tmp_path / "m.margrave").predict(X[::50]), y[::50])


def test_columns_are_matched_by_name():
    table, y = make(40)
    X, model = table.to_pandas(), NaiveBayes().fit(table, y)
    assert_array_equal(model.predict_proba(X.iloc[:, ::-1]), model.predict_proba(X))
    for other, cause in [
        (X.rename(columns={"real": "Real"}), r"lacks \['real'\] and also has \['Real'\]"),
        (X.rename(columns={"real": "text"}), "two columns of one name"),
        (X.assign(whole="many"), "Column 'whole' has a gaussian likelihood"),
        (X.assign(whole=np.inf), "infinity at row 0, column 'whole'"),
        (X.assign(text=1), "Column 'text' holds values such as 1"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(other)
    with pytest.raises(ValueError, match=r"names \['size'\], which X lacks"):
        NaiveBayes(likelihoods={"size": "gaussian"}).fit(X, y)
    with pytest.raises(ValueError, match=r"Negative values .* column 'real'"):
        NaiveBayes(likelihoods={"real": "multinomial"}).fit(X, y)


@pytest.mark.parametrize(
    ("file", "target", "dropped"),
    [
        ("mushroom.csv", "edibility", []),
        ("penguins.csv", "species", []),
        ("titanic.csv", "Survived", ["PassengerId", "Name", "Ticket", "Cabin"]),
        ("adult.csv.gz", None, []),
    ],
)
def test_raw_tables_do_as_well_as_preprocessed_ones(shared, file, target, dropped):
    X = pd.read_csv(shared / "data" / "tables" / file)
    y = X.pop(target or X.columns[-1]).to_numpy()
    tidy = X.drop(columns=dropped)
    codes = OrdinalEncoder().fit_transform(tidy.select_dtypes(exclude="number").fillna("?"))
    peers = [(naive_bayes.CategoricalNB(min_categories=np.int64(codes.max(axis=0)) + 1), codes)]
    if codes.shape != tidy.shape:
        peers.append((naive_bayes.GaussianNB(), SimpleImputer().fit_transform(tidy.select_dtypes("number"))))
    ours = theirs = 0
    for fold in range(5):
        test = np.arange(len(y)) % 5 == fold
        ours += (NaiveBayes().fit(X[~test], y[~test]).predict(X[test]) == y[test]).sum()
        joint = sum(
            peer.fit(part[~test], y[~test]).predict_joint_log_proba(part[test]) for peer, part in peers
        )
        joint -= (len(peers) - 1) * peers[0][0].class_log_prior_
        theirs += (peers[0][0].classes_[joint.argmax(axis=1)] == y[test]).sum()
    assert ours / len(y) > theirs / len(y) - 0.005


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"x": pd.arrays.SparseArray([1, 2, np.nan, 7, 8, 9])}),
        pl.DataFrame({"x": pl.Series([1, 2, None, 7, 8, 9], dtype=pl.Int128)}),
        pa.table({"x": pa.array([n and n * 86_400_000 for n in (1, 2, None, 7, 8, 9)], pa.date64())}),
    ],
)
def test_rarer_types_of_number_are_gaussian(frame):
    X, y = np.c_[[1, 2, np.nan, 7, 8, 9]], [0, 1, 0, 0, 1, 1]
    assert_allclose(NaiveBayes().fit(frame, y).predict_proba(frame), GaussianNB().fit(X, y).predict_proba(X))


def test_a_date_is_the_same_category_as_its_midnight():
    days = pl.DataFrame({"day": [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)]})
    model = NaiveBayes(likelihoods="categorical").fit(days, [0, 1])
    assert_allclose(model.predict_proba(days.to_pandas()), [[2 / 3, 1 / 3], [1 / 3, 2 / 3]])


def test_a_column_of_lists_is_named():
    with pytest.raises(TypeError, match="Column 'tags' cannot be counted"):
        NaiveBayes().fit(pd.DataFrame({"x": [1, 2], "tags": [["a"], []]}), [0, 1])


@pytest.mark.parametrize("names", [[2020, 2021], [1, 0], [0, 1], ["a", 7]])
def test_columns_that_are_named_by_numbers_are_matched_too(names, tmp_path):
    X, y = pd.DataFrame([[0, 5], [1, 7], [3, 1], [5, 2]], columns=names), [0, 0, 1, 1]
    save(NaiveBayes(likelihoods={names[1]: "categorical"}).fit(X, y), tmp_path / "m.margrave")
    model = load(tmp_path / "m.margrave")
    assert model.likelihoods_ == {names[0]: "gaussian", names[1]: "categorical"}
    assert_array_equal(model.predict_joint_log_proba(X[names[::-1]]), model.predict_joint_log_proba(X))
    if names != [0, 1]:
        with pytest.raises(ValueError, match=r"also has \[1999\]"):
            model.predict(X.rename(columns={names[0]: 1999}))
    assert list(model.set_params(likelihoods=None).fit(X.to_numpy(), y).likelihoods_) == [0, 1]


FORKED = """
import os, signal, numpy as np, polars as pl
from margrave import CategoricalNB, GaussianNB, NaiveBayes

rng = np.random.default_rng(0)
parts = [{"x": rng.random(9000), "n": rng.integers(5, size=9000), "word": rng.choice(list("abc"), 9000)}] * 2
X = pl.concat(map(pl.DataFrame, parts), rechunk=False).with_columns(
    level=pl.col("word").cast(pl.Categorical), day=pl.col("n").cast(pl.Date), flag=pl.col("n") > 2,
    gap=pl.when(pl.col("n") > 0).then("n"),
)
cases = [(NaiveBayes, X), (CategoricalNB, X.drop("x")), (GaussianNB, X.select("x", "n", "flag", "gap"))]
cases, y = [(kind, rows, rows[:1]) for kind, rows in cases], X["word"]

def answers():
    return [kind().fit(rows, y).predict_proba(query) for kind, rows, row in cases for query in (rows, row)]

expected = answers()
X.group_by("word").len()  # This starts the thread pool that the child will lack.
if os.fork() == 0:
    signal.alarm(30)
    os._exit(0 if all(map(np.array_equal, answers(), expected)) else 1)
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot fork.")
def test_a_polars_frame_is_read_in_a_forked_child():
    done = subprocess.run([sys.executable, "-c", FORKED], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_one_type_keeps_that_type(library):
    flags = NaiveBayes().fit(library({"a": [True, False], "b": [True, True]}), [0, 1])
    assert set(flags.likelihoods_.values()) == {"categorical"}
    codes = [2**60 + 1, 2**60 + 2, None]
    frame = library({"code": pd.array(codes) if library is pd.DataFrame else codes})
    model = NaiveBayes(likelihoods="categorical").fit(frame, [0, 1, 1])
    assert model.distributions_["code"]["categories"] == codes[:2]
