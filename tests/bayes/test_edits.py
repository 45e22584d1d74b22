"""What a user may do to a fitted model. `tests/test_no_crash.py` tries edits at random."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from margrave import GaussianNB, MultinomialNB, load, save
from margrave.runtime.errors import InputError
from tests.bayes.test_base import assert_same, every_model, make

X, Y = make()


def reloaded(model, folder):
    save(model, folder / "m.margrave")
    return load(folder / "m.margrave")


@every_model
@pytest.mark.parametrize("names", [["z", "a", "m"], [1, 2, 0]])
def test_renamed_classes_keep_their_weights_and_priors(model, names, tmp_path):
    names, weights, priors = np.array(names), {0: 3, 1: 0.5, 2: 1}, {0: 0.6, 1: 0.3, 2: 0.1}
    model = clone(model).set_params(class_weight=weights, priors=priors)
    once, twice = clone(model).fit(X, Y), clone(model).fit(X, Y, 2)
    model.partial_fit(X, Y).classes_ = names
    other = clone(model).set_params(class_weight=None, priors=None).fit(X, names[Y])
    for same in reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)), model:
        assert_array_equal(same.predict(X), names[once.predict(X)])
        assert_allclose(same.merge(other).predict_proba(X), twice.predict_proba(X))
        if hasattr(same, "explain"):
            assert_allclose(same.explain(X, names[2]).log_odds, once.explain(X, 2).log_odds)
        assert_allclose(same.partial_fit(X, names[Y]).predict_proba(X), twice.predict_proba(X))
        assert_array_equal(same.classes_, names)


def test_parameters_that_are_set_after_a_renaming_use_the_new_labels():
    model = GaussianNB(class_weight={0: 3, 1: 1, 2: 1}).fit(X, Y)
    model.classes_ += 1
    model.set_params(class_weight={1: 1, 2: 5, 3: 1}).partial_fit(X, Y + 1)
    assert_allclose(model.class_count_, [40, 200, 40])


def test_a_renamed_model_takes_new_classes():
    model = GaussianNB().fit(X[Y < 2], Y[Y < 2])
    model.classes_ = ["z", "a"]
    names = np.array(["z", "a", "m"])
    assert_same(model.partial_fit(X[Y == 2], names[Y[Y == 2]]), GaussianNB().fit(X, names[Y]), X)


@every_model
@pytest.mark.parametrize(
    ("name", "value"), [("classes_", np.arange(100)), ("classes_", np.arange(2)), ("n_features_in_", 900)]
)
def test_an_edit_that_contradicts_the_fit_is_refused(model, name, value):
    model = clone(model).fit(X, Y)
    setattr(model, name, value)
    for call in model.predict, lambda X: model.partial_fit(X, Y), lambda _: model.export_state():
        with pytest.raises(InputError, match=f"{name} was changed"):
            call(X)


def test_classes_with_one_name_are_not_saved(tmp_path):
    model = GaussianNB().fit(X, Y)
    model.classes_ = np.array(["a", "a", "b"])
    with pytest.raises(ValueError, match="3 distinct labels"):
        save(model, tmp_path / "m.margrave")


def test_fitted_arrays_and_the_exported_state_are_read_only():
    model = MultinomialNB().fit(X, Y)
    total = model.export_state()["statistics"]["total"]
    for array in model.feature_log_prob_, model.class_count_, model.feature_count_, total:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_parameters_that_change_after_learning_wait_for_the_next_batch(tmp_path):
    alpha, weights = np.ones(5), {0: 2, 1: 1, 2: 1}
    model = MultinomialNB(alpha=alpha, class_weight=weights)
    expected = clone(model).fit(X, Y)
    model.partial_fit(X, Y)
    alpha[:], weights[0] = 50, 9
    for same in model, reloaded(model, tmp_path):
        assert_same(same, expected, X)
    model.partial_fit(X, Y, sample_weight=np.zeros(len(Y)))
    for same in model, reloaded(model, tmp_path):
        assert_same(same, clone(model).fit(X, Y), X)
