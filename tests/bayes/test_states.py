"""Saved models. In `saved/`, release 0.1.0 wrote the files and 0.2.0 the pickles. Never rewrite them."""

import gzip
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from margrave import bayes, load, save

SAVED = Path(__file__).parent / "saved"
ANSWERS = json.loads((SAVED / "answers.json").read_text())
X, Y = np.array(ANSWERS["X"], float), np.array(ANSWERS["y"])
OLD = pickle.loads(gzip.decompress((SAVED / "pickles-0.2.0.pkl.gz").read_bytes()))
every_name = pytest.mark.parametrize("name", bayes.__all__)


@every_name
def test_an_old_file_answers_as_it_did_and_goes_on_learning(name):
    model = load(SAVED / f"{name}.margrave")
    assert_allclose(model.predict_joint_log_proba(X), ANSWERS[name], rtol=1e-9)
    whole = clone(model).fit(np.r_[X, X[:4] + 1], [*Y, *"aacc"])
    assert_allclose(model.partial_fit(X[:4] + 1, list("aacc")).predict_proba(X), whole.predict_proba(X))


@every_name
def test_a_reloaded_model_is_identical_whatever_was_set_since(name, tmp_path):
    model = clone(load(SAVED / f"{name}.margrave")).fit(X, Y).set_params(priors=[0.9, 0.1])
    save(model, tmp_path / "m.margrave")
    assert_array_equal(load(tmp_path / "m.margrave").predict_proba(X), model.predict_proba(X))


@every_name
@pytest.mark.parametrize(
    "fault",
    [
        {"n_features": 9},
        {"classes": np.array(["a", "a"])},
        {"classes": np.array(["a", "b", "c"]), "class_count": np.ones(3)},
        {"class_count": np.array([1, np.nan])},
        {"feature_names": np.array(["x"], object)},
    ],
)
def test_a_state_that_does_not_hang_together_is_refused(name, fault):
    model = load(SAVED / f"{name}.margrave")
    with pytest.raises(ValueError, match=r"^its? "):
        clone(model).import_state(model.export_state() | fault)


@every_name
def test_a_refused_state_leaves_the_model_as_it_was(name):
    model = load(SAVED / f"{name}.margrave")
    with pytest.raises(ValueError, match=r"^its? "):
        model.import_state(model.export_state() | {"n_features": 900})
    assert_allclose(model.predict_joint_log_proba(X), ANSWERS[name], rtol=1e-9)


@pytest.mark.parametrize("name", OLD["models"])
def test_an_old_pickle_answers_as_it_did_and_goes_on_learning(name):
    case = OLD["models"][name]
    rows, queries = (
        pd.DataFrame(OLD[part], columns=case["columns"]) if case["columns"] else OLD[part]
        for part in ("X", "queries")
    )
    model = pickle.loads(case["pickle"])
    for same in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(same.predict_joint_log_proba(queries), case["joint"], rtol=1e-9)
    model.partial_fit(rows, OLD["y"])
    assert_allclose(model.predict_joint_log_proba(queries), case["after"], rtol=1e-9)


def test_old_pickles_of_the_other_public_objects_open():
    assert pickle.loads(OLD["unfitted"]).get_params() == bayes.GaussianNB(ddof=1).get_params()
    assert_allclose(pickle.loads(OLD["gaussians"]).log_density(OLD["queries"]), OLD["density"])
    assert_allclose(pickle.loads(OLD["moments"]).mean[0], np.mean(OLD["X"][::3], axis=0))


@every_name
def test_a_pickle_names_only_the_public_class(name):
    pickled = pickle.dumps(load(SAVED / f"{name}.margrave"), 3)
    names = [named for code, named, _ in pickletools.genops(pickled) if code.name == "GLOBAL"]
    assert [named for named in names if not named.startswith("numpy")] == [f"margrave {name}"]
