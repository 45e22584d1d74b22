import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.metrics import balanced_accuracy_score

from margrave import GaussianNB, NormalBayes, load, save
from margrave.bayes.gaussians import FullGaussians

D, Y = np.array([[0.0], [1], [2], [4], [5], [6]]), [0, 0, 0, 1, 1, 1]
P = [[0.880797, 0.119203]]


def log_densities(X, means, covariances):
    return np.transpose(
        [multivariate_normal(*pair).logpdf(X) for pair in zip(means, covariances, strict=True)]
    )


def test_height_weight_and_foot_size(people):
    model = NormalBayes().fit(*people)
    assert model.predict([[6, 130, 8]]) == ["man"]
    assert_allclose(
        model.predict_joint_log_proba([[6, 130, 8]]) - np.log(0.5), [[-15.888, -28.728]], atol=1e-3
    )


def test_published_scores(published_split):
    train, test, score = published_split
    assert NormalBayes(priors="uniform").fit(*train).score(*test) == score


def test_matches_opencv():
    X, y = load_wine(return_X_y=True)
    X, peer = X.astype(np.float32), cv2.ml.NormalBayesClassifier_create()
    peer.train(X, cv2.ml.ROW_SAMPLE, y.astype(np.int32))
    queries = (X + np.random.default_rng(0).normal(size=X.shape) * X.std(axis=0)).astype(np.float32)
    assert_array_equal(
        NormalBayes(priors="uniform").fit(X, y).predict(queries), peer.predict(queries)[1].ravel()
    )


def test_probabilities_are_normalised_even_in_the_tails():
    model = NormalBayes().fit([[-1], [0], [1], [2], [4], [6]], Y)
    assert_allclose(model.predict_proba([[1.5], [40]]), [[0.586471, 0.413529], [0, 1]], atol=1e-6)


@pytest.mark.parametrize(("unit", "offset"), [(0.01, 0), (1e-5, 0), (1e-60, 0), (1e60, 0), (1, 1.7e9)])
@pytest.mark.parametrize("copies", [1, 3])
def test_an_offset_a_unit_or_a_copy_changes_nothing(unit, offset, copies):
    model = NormalBayes().fit(np.tile(D * unit + offset, copies), Y)
    assert_allclose(model.predict_proba([[2.5 * unit + offset] * copies]), P, atol=1e-6)


@pytest.mark.parametrize("parameters", [{}, {"shrinkage": 0.3}, {"shared_covariance": True}])
@given(rows=st.sampled_from([4, 7, 12, 30, 42, 178]), seed=st.integers(0, 99))
def test_useless_columns_change_no_posterior(parameters, rows, seed):
    X, y = load_wine(return_X_y=True)
    rng = np.random.default_rng(seed)
    train, units = rng.permutation(len(y))[:rows], 10.0 ** rng.integers(-6, 6, 13)
    padded = np.c_[np.full(len(y), 0.1), X[:, 4] * -3 + 7, X * units, X[:, :2]]
    plain, wide = (NormalBayes(**parameters).fit(form[train], y[train]) for form in (X, padded))
    assert_allclose(wide.predict_proba(padded), plain.predict_proba(X), atol=1e-6)


def test_a_combination_of_columns_changes_nothing_and_stands_in_for_a_gap():
    X, y = load_iris(return_X_y=True)
    padded = np.c_[X, X[:, 0] + 2 * X[:, 2], X[:, 3]]
    model, expected = NormalBayes().fit(padded, y), NormalBayes().fit(X, y).predict_proba(X)
    for gaps in [], [0], [2], [4], [2, 3], [0, 5]:
        query = np.where(np.isin(np.arange(6), gaps), np.nan, padded)
        assert_allclose(model.predict_proba(query), expected, atol=1e-9)


def test_breast_cancer_is_left_exact():
    X, y = load_breast_cancer(return_X_y=True)
    model = NormalBayes().fit(X, y)
    assert not model.repaired_.any()
    assert (model.predict(X) == y).sum() in (554, 555)
    Z = X / X.std(axis=0)
    expected = log_densities(
        Z, *zip(*((Z[y == c].mean(0), np.cov(Z[y == c].T)) for c in (0, 1)), strict=True)
    )
    joint = model.predict_joint_log_proba(X) + np.log(X.std(axis=0)).sum()
    assert_allclose(joint, expected + np.log([212 / 569, 357 / 569]), atol=1e-6)


@pytest.mark.parametrize(("rows", "least"), [(10, 0.45), (50, 0.72), (300, 0.93), (650, 0.96), (1200, 0.97)])
def test_singular_covariances_classify_well(rows, least):
    X, y = load_digits(return_X_y=True)
    order = np.r_[:10, 10 + np.random.default_rng(0).permutation(len(y) - 10)]  # One of each digit first.
    train, test = order[:rows], order[1200:]
    for weights in None, np.full(rows, 1 / rows):
        assert NormalBayes().fit(X[train], y[train], weights).score(X[test], y[test]) > least


def test_a_one_row_class_leaves_the_others_exact():
    X, y = load_iris(return_X_y=True)
    model = NormalBayes(priors="uniform").fit(np.r_[X, [[9, 9, 1, 1]]], [*y, 3])
    assert model.repaired_.tolist() == [False, False, False, True]
    assert model.predict([[8.5, 8, 1.5, 1]]) == [3]
    assert_allclose(model.gaussians_.log_density(X)[:, :3], NormalBayes().fit(X, y).gaussians_.log_density(X))


def test_classes_on_either_side_of_singular_both_win_rows():
    rng = np.random.default_rng(0)
    y = np.r_[[0] * 45, [1] * 55, [0, 1] * 200]
    X = rng.normal(size=(len(y), 50)) + 0.8 * y[:, None]
    assert NormalBayes().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.9


@pytest.mark.parametrize(("name", "least"), [("usps", 0.92), ("fashion_mnist_30k", 0.75)])
def test_nearly_singular_classes_do_not_crowd_out_singular_ones(shared, name, least):
    with np.load(shared / "data" / "tables" / f"{name}.npz") as arrays:
        X, y, cut = arrays["X"], arrays["y"], int(arrays["n_train"])
    assert NormalBayes().fit(X[:cut], y[:cut]).score(X[cut : cut + 2500], y[cut : cut + 2500]) > least


def test_a_column_that_is_constant_in_each_class_separates_them():
    X = np.c_[np.random.default_rng(0).normal(size=6), Y]
    assert_array_equal(NormalBayes().fit(X, Y).predict([[0.5, 0], [0.5, 1]]), [0, 1])
    assert_allclose(
        NormalBayes().fit([[5, 5]] * 4, [0, 1, 1, 1]).predict_proba([[5, 9]] * 5), [[0.25, 0.75]] * 5
    )


def test_shared_covariance_and_shrinkage():
    X, y = (part[:120] for part in load_iris(return_X_y=True))
    model = NormalBayes(shared_covariance=True).fit(X, y)
    residuals = X - model.means_[y]
    expected = log_densities(X, model.means_, [residuals.T @ residuals / 117] * 3) + model.class_log_prior_
    assert_allclose(model.predict_joint_log_proba(X), expected)
    naive = GaussianNB(ddof=1, var_smoothing=0).fit(X, y)
    assert_allclose(
        NormalBayes(shrinkage=1).fit(X, y).predict_joint_log_proba(X), naive.predict_joint_log_proba(X)
    )


def test_a_missing_column_is_marginalised_exactly():
    X, y = load_iris(return_X_y=True)
    expected = NormalBayes().fit(X[:, [0, 2]], y).predict_joint_log_proba(X[:, [0, 2]])
    assert_allclose(NormalBayes().fit(X, y).predict_joint_log_proba(X * [1, np.nan, 1, np.nan]), expected)


@pytest.mark.parametrize("missing", [0.02, 0.3])
def test_incomplete_rows_train_a_good_model(missing):
    X, y = load_breast_cancer(return_X_y=True)
    gappy = np.where(np.random.default_rng(0).random(X.shape) < missing, np.nan, X)
    model = NormalBayes().fit(gappy[::2], y[::2])
    assert min(model.score(X[1::2], y[1::2]), model.score(gappy[1::2], y[1::2])) > 0.9


def test_weights_normalised_in_each_class_divide_by_their_sum():
    X, y = load_iris(return_X_y=True)
    model = NormalBayes().fit(X, y, np.full(150, 1 / 50))
    assert_allclose(model.covariance_[1], np.cov(X[y == 1].T, ddof=0))


def test_a_width_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match=r"covariances of 2,000,000 columns .* GB"):
        NormalBayes().fit(np.broadcast_to(0.0, (2, 2_000_000)), [0, 1])


def test_a_given_scorer_lasts_until_more_is_learnt(tmp_path):
    X, y = load_iris(return_X_y=True)
    first = NormalBayes().fit(X[::2], y[::2])
    values, vectors = np.linalg.eigh(first.covariance_[:, 1:, 1:])
    given = FullGaussians(
        first.means_[:, 1:], vectors.mT / values[..., None] ** 0.5, [-700, 0, 1], [1, 2, 3], 4
    )
    statistics = first.classes_, first.class_count_, first.means_, first.moments_.scatter
    assert_allclose(NormalBayes.from_statistics(*statistics).predict_proba(X), first.predict_proba(X))
    save(NormalBayes.from_statistics(*statistics, given, priors="uniform"), tmp_path / "m.margrave")
    model = load(tmp_path / "m.margrave")
    assert_allclose(model.predict_joint_log_proba(X), given.log_density(X) - np.log(3))
    assert_allclose(model.partial_fit(X[1::2], y[1::2]).predict_proba(X), first.fit(X, y).predict_proba(X))
    with pytest.raises(ValueError, match="do not make a model"):
        NormalBayes.from_statistics(*statistics[:3], np.ones((3, 2, 2)))


@pytest.mark.parametrize(("rows", "least"), [(1, 0.7), (5, 0.8), (20, 0.9)])
def test_a_singular_class_leaves_a_correlated_one_exact_and_still_wins_rows(rows, least):
    X, y = load_breast_cancer(return_X_y=True)
    train = np.r_[np.flatnonzero(y[:400] == 0)[-rows:], np.flatnonzero(y[:400] == 1)]
    model, benign = NormalBayes(priors="uniform").fit(X[train], y[train]), X[train[rows:]]
    assert model.repaired_.tolist() == [True, False]
    unit = benign.std(axis=0)
    expected = multivariate_normal(benign.mean(axis=0) / unit, np.cov((benign / unit).T)).logpdf(X / unit)
    assert_allclose(model.gaussians_.log_density(X)[:, 1], expected - np.log(unit).sum(), rtol=1e-8)
    assert balanced_accuracy_score(y[400:], model.predict(X[400:])) > least


@given(seed=st.integers(0, 99))
def test_one_hot_columns_may_be_repeated_and_reordered(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(300) % 3
    levels = rng.integers(4, size=300) + y  # Each class lacks some, and the columns sum to one.
    X = np.c_[rng.normal(y), np.eye(6)[levels]]
    other = X[:, rng.permutation([*range(7), *rng.integers(7, size=2)])]
    model = NormalBayes().fit(X, y)
    assert model.repaired_.all()
    assert_allclose(NormalBayes().fit(other, y).predict_proba(other), model.predict_proba(X), atol=1e-9)


def test_a_gap_is_filled_only_by_columns_that_determine_it():
    X, y = load_iris(return_X_y=True)
    padded = np.c_[X, X[:, 0] + X[:, 1], X[:, 2] - X[:, 3]]
    query = padded * [1, 1, np.nan, np.nan, 1, np.nan]
    expected = NormalBayes().fit(X[:, :2], y).predict_proba(X[:, :2])
    assert_allclose(NormalBayes().fit(padded, y).predict_proba(query), expected, atol=1e-9)


@pytest.mark.parametrize(("width", "distance"), [(96, 0.05), (101, 0.3), (130, 2)])
def test_pruning_the_classes_that_have_lost_changes_no_label(width, distance):
    rng = np.random.default_rng(0)
    y = np.arange(1601) % 4
    X = rng.normal(size=(len(y), width)) * rng.uniform(0.9, 1.1, (4, width))[y]
    X += distance * rng.normal(size=(4, width))[y]
    X[y == 3] = X[y == 2][:400]  # These two classes tie on every row.
    model = NormalBayes(priors="uniform").fit(X, y)
    queries = np.vstack([X[:500] + rng.normal(size=(500, width)), X[:3] * 1e200])
    for rows in queries, np.where(rng.random(queries.shape) < 1e-4, np.nan, queries):
        assert model.predict(rows).tolist() == model.predict_joint_log_proba(rows).argmax(axis=1).tolist()
