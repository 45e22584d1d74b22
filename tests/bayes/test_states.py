"""Model files. Those in `saved/` were written by release 0.1.0, and must never be rewritten."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from margrave import bayes, load, save

SAVED = Path(__file__).parent / "saved"
ANSWERS = json.loads((SAVED / "answers.json").read_text())
X, Y = np.array(ANSWERS["X"], float), np.array(ANSWERS["y"])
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
