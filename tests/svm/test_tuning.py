import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, datasets, svm
from sklearn.exceptions import FitFailedWarning, UnsetMetadataPassedError
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import margrave
from margrave import AutoSVC, AutoSVR
from margrave.kernels import sharing
from margrave.kernels.sharing import SharedValues
from margrave.svm.tuning.folds import fit_folds
from tests.svm.oracle import assert_optimal

X, y = datasets.load_wine(return_X_y=True)
X = scale(X)
GRID = {"C": [10, 0.1, 1, 100], "gamma": [0.01, 0.3, "scale"]}


def assert_same_search(ours, theirs, atol=1e-6):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key in "mean_test_score", "std_test_score", "split1_test_score":
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol)
    assert ours.best_params_ == theirs.best_params_
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=atol)


@parametrize_with_checks([AutoSVC({"C": [1, 10]}, cv=2, tol=1e-12), AutoSVR({"C": [1, 10]}, cv=2, tol=1e-12)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix, pd.DataFrame])
def test_classification_matches_grid_search(layout, scoring):
    ours = AutoSVC(GRID, scoring=scoring, tol=1e-8).fit(layout(X), y)
    theirs = GridSearchCV(svm.SVC(break_ties=True, tol=1e-8), GRID, scoring=scoring).fit(layout(X), y)
    assert_same_search(ours, theirs)
    assert_array_equal(ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"])
    assert_allclose(ours.decision_function(layout(X)), theirs.decision_function(layout(X)), atol=1e-5)
    assert ours.score(layout(X), y[::-1]) == pytest.approx(theirs.score(layout(X), y[::-1]))


@pytest.mark.parametrize(
    ("peer", "extra"), [(svm.SVR, {"epsilon": [0.05, 0.3]}), (svm.NuSVR, {"nu": [0.3, 0.7]})]
)
def test_regression_matches_grid_search(peer, extra):
    cv, grid = KFold(3, shuffle=True, random_state=0), GRID | extra
    ours = AutoSVR(grid, cv=cv, tol=1e-8).fit(X, y)
    assert_same_search(ours, GridSearchCV(peer(tol=1e-8), grid, cv=cv).fit(X, y), atol=1e-4)
    assert type(ours.best_estimator_).__name__ == peer.__name__


def test_precomputed_kernels_groups_and_weights_match_grid_search():
    K, grid, cv = X @ X.T, {"C": [0.001, 0.01, 1]}, GroupKFold(3)
    extras = {"groups": np.arange(len(y)) % 7, "sample_weight": 1.0 + np.arange(len(y)) % 3}
    ours = AutoSVC(grid, cv=cv, kernel="precomputed").fit(K, y, **extras)
    assert_same_search(
        ours, GridSearchCV(margrave.SVC(kernel="precomputed"), grid, cv=cv).fit(K, y, **extras)
    )


@pytest.mark.parametrize("name", ["SVC", "SVR", "NuSVR"])
@pytest.mark.parametrize(("kernel", "layout"), [("rbf", np.asarray), ("linear", sparse.csr_matrix)])
def test_shared_tables_and_warm_starts_leave_every_fit_optimal(name, kernel, layout, monkeypatch):
    rng = np.random.default_rng(0)
    wide = np.maximum(X @ rng.normal(size=(13, 200)) + rng.normal(size=(len(X), 200)), 0) / 20
    models = [getattr(margrave, name)(kernel=kernel, C=C, gamma=g) for C in (0.1, 1, 30) for g in (0.1, 1)]
    splits, tables, stand_in = (
        list(KFold(2, shuffle=True, random_state=0).split(X)),
        [],
        SharedValues.stand_in,
    )
    monkeypatch.setattr(SharedValues, "stand_in", lambda *args: tables.append(stand_in(*args)) or tables[-1])
    monkeypatch.setattr(sharing, "_LEAST_ROWS", 0)
    outcomes = fit_folds(models, layout(wide), y, None, splits, lambda model, *_: model)
    assert len(tables) == 4 and all(tables)
    for model, row in zip(models, outcomes, strict=True):
        for outcome, (train, _) in zip(row, splits, strict=True):
            assert outcome.value.C == model.C
            assert_optimal(outcome.value, wide[train], y[train])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e4])
def test_the_default_grid_follows_the_scale(unit, kernel):
    A, labels = unit * np.r_[0:10, 20:30][:, None], np.arange(20) // 10
    assert AutoSVC(kernel=kernel).fit(A, labels).predict([[4.5 * unit], [24.5 * unit]]).tolist() == [0, 1]
    assert AutoSVR(kernel=kernel).fit(A, 7e5 * A[:, 0] + 3).score(A, 7e5 * A[:, 0] + 3) > 0.99


@pytest.mark.parametrize("labels", [[0] * 9 + [1], [0] * 5 + [1] * 4 + [2], list(range(10))])
def test_a_class_of_one_row(labels):
    A = np.r_[0:9, 40][:, None]
    search = AutoSVC().fit(A, labels)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    assert search.predict([[40]]) == labels[-1]


def test_a_fixed_parameter_leaves_the_default_grid():
    search = AutoSVC(C=3).fit(X, y)
    assert list(search.best_params_) == ["gamma"] and search.best_estimator_.C == 3


def test_candidates_that_cannot_be_fitted():
    with pytest.warns(FitFailedWarning, match="nu=0.99 is infeasible"):
        assert AutoSVC({"nu": [0.99, 0.3]}).fit(X, y).best_params_ == {"nu": 0.3}
    for grid, message in [
        ({"nu": [0.99]}, "infeasible"),
        ({"c": [1]}, "no parameter 'c'"),
        ({"C": [-1]}, "C must"),
    ]:
        with pytest.raises(ValueError, match=message):
            AutoSVC(grid).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (margrave.NuSVC(), {"nu": [0.2, 0.2, 0.5]}),
        (margrave.SVC(), {"C": [0.1, 1, 100], "max_iter": [9]}),
        (margrave.SVC(), {"kernel": [RBF(1000.0), RBF(1004.0)], "C": [1e5]}),
    ],
)
def test_no_candidate_borrows_what_would_change_its_answer(model, grid):
    def margin(model, X, y):
        return model.decision_function(X)[np.arange(len(y)), y].mean()

    assert_same_search(
        AutoSVC(grid, scoring=margin).fit(X, y), GridSearchCV(model, grid, scoring=margin).fit(X, y), 1e-9
    )


def test_a_metric_that_needs_probabilities_says_so():
    with pytest.raises(ValueError, match="probability=True"):
        AutoSVC({"C": [1]}, scoring="neg_log_loss").fit(X, y)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("kind", [object, "T", "M8[D]"])
def test_folds_are_stratified_whatever_the_type_of_the_labels(kind, cv):
    labels = np.arange(3).repeat(20)
    rows = labels[:, None] + np.linspace(0, 0.1, 60)[:, None]
    assert AutoSVC({"C": [1]}, cv=cv).fit(rows, labels.astype(kind)).best_score_ == 1


GROUPS, WEIGHTS = np.arange(len(y)) % 7, 1.0 + 9 * (np.arange(len(y)) % 3 == 0)
WEAK_GRID = {"C": [0.03, 0.1]}  # These make errors, so weights change their scores.


def assert_same_nested_searches(ours, theirs, **params):
    ours, theirs = (
        cross_validate(
            search, X, y, cv=GroupKFold(2), params=params, return_estimator=True, error_score="raise"
        )
        for search in (ours, theirs)
    )
    assert_allclose(ours["test_score"], theirs["test_score"])
    for searches in zip(ours["estimator"], theirs["estimator"], strict=True):
        assert_same_search(*searches)


@pytest.mark.parametrize("cv", [2, GroupKFold(2)], ids=["plain", "grouped"])
@config_context(enable_metadata_routing=True)
def test_groups_are_routed_to_the_splitter_that_asks(cv):
    theirs = GridSearchCV(margrave.SVC(), WEAK_GRID, cv=cv)
    assert_same_nested_searches(AutoSVC(WEAK_GRID, cv=cv), theirs, groups=GROUPS)


@pytest.mark.parametrize("in_fit", [True, False])
@pytest.mark.parametrize("in_score", [True, False, "cost"])
@pytest.mark.parametrize("has_scorer", [True, False])
@config_context(enable_metadata_routing=True)
def test_weights_are_routed_as_by_grid_search(in_fit, in_score, has_scorer):
    scoring = make_scorer(accuracy_score).set_score_request(sample_weight=in_score) if has_scorer else None
    ours, model = AutoSVC(WEAK_GRID, cv=GroupKFold(2), scoring=scoring), margrave.SVC()
    for each in ours, model:
        each.set_fit_request(sample_weight=in_fit)
        if not has_scorer:
            each.set_score_request(sample_weight=in_score)
    params = {"sample_weight": WEIGHTS} if in_fit or in_score is True else {}
    params |= {"cost": WEIGHTS[::-1]} if in_score == "cost" else {}
    theirs = GridSearchCV(model, WEAK_GRID, cv=GroupKFold(2), scoring=scoring)
    assert_same_nested_searches(ours, theirs, groups=GROUPS, **params)


def test_metadata_that_nothing_asked_for_is_refused():
    with pytest.raises(TypeError, match="enable_metadata_routing"):
        AutoSVC().fit(X, y, cost=WEIGHTS)
    with config_context(enable_metadata_routing=True), pytest.raises(UnsetMetadataPassedError):
        AutoSVC(scoring="f1_macro").fit(X, y, WEIGHTS)
