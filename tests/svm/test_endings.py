"""A fit ends at the optimum, or says that it did not; impossible input is refused by name."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import margrave
from margrave import SVC, SVR, NuSVC, OneClassSVM
from margrave.kernels import products
from tests.svm.oracle import assert_optimal, kernel_matrix, scores

MODELS = ["SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"]
X, y = make_classification(3000, 6, flip_y=0.1, random_state=0)
HALVES = np.array([0, 0, 0, 1, 1, 1])


def column(*values):
    return np.array(values, dtype=float)[:, None]


@pytest.mark.parametrize("unit", [1e3, 1e5, 1e8])
def test_an_unscaled_linear_problem_is_solved_at_once(unit):
    A = unit * column(0, 1, 4, 2, 5, 6)
    model = SVC(kernel="linear").fit(A, HALVES)
    assert_allclose(model.decision_function(A), [-1.5, -1, 0.5, -0.5, 1, 1.5], atol=1e-3)
    assert model.stop_reason_ == "optimal"
    assert model.n_iter_[0] < 1e6


@pytest.mark.parametrize(
    "model", [SVC(kernel="linear", C=1e4), SVR(kernel="linear"), SVC(kernel="poly", C=1e7)]
)
def test_raw_real_columns_are_solved(model):
    A, labels = load_breast_cancer(return_X_y=True)
    assert_optimal(model.fit(A, labels), A, labels)


def test_a_saturated_sigmoid():
    A = column(-20, -10, 10, 20)
    assert_allclose(SVC(kernel="sigmoid", gamma=1).fit(A, [0, 0, 1, 1]).decision_function(A), [-1, -1, 1, 1])


def test_nu_fits_at_its_limit_and_names_it_above():
    A, labels = column(*range(10)), np.arange(10) > 7
    assert_optimal(NuSVC(kernel="linear", nu=0.4).fit(A, labels), A, labels)
    with pytest.raises(ValueError, match=r"at most 0\.4\."):
        NuSVC(kernel="linear", nu=0.5).fit(A, labels)


def test_nu_too_small_for_the_overlap():
    with pytest.raises(ValueError, match=r"nu=0\.2 is too small .* overlap"):
        NuSVC(kernel="linear", nu=0.2).fit(column(0, 2, 4, 1, 3, 5), HALVES)


@pytest.mark.parametrize("nu", [1e-5, 0.05, 0.31, 1])
@pytest.mark.parametrize("A", [column(*range(10)), X, np.ones((7, 2))], ids=["line", "cloud", "point"])
def test_at_most_a_share_nu_is_outside(A, nu):
    model = OneClassSVM(gamma=0.1, nu=nu).fit(A)
    assert (model.predict(A) == -1).mean() <= nu
    assert_optimal(model, A, None)


def test_a_hard_margin():
    A = column(0, 1, 2, 2.01, 5, 6)
    assert_allclose(SVC(kernel="linear", C=np.inf).fit(A, HALVES).coef_, [[200]])
    with pytest.raises(ValueError, match="Use a finite C"):
        SVC(kernel="linear", C=np.inf).fit(A, [0, 1, 0, 1, 0, 1])


def test_the_report_is_true():
    model = SVC(C=3).fit(X, y)
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    K = kernel_matrix("rbf", vectors, vectors, model.gamma_)
    assert model.objective_[0] == pytest.approx(beta @ K @ beta / 2 - np.abs(beta).sum(), rel=1e-6)
    assert 0 < model.optimality_gap_[0] <= model.tol
    assert (model.stop_reason_, model.fit_status_) == ("optimal", 0)


@pytest.mark.parametrize("rows", [300, 3000])
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("limit", "value"), [("max_iter", 7), ("max_time", 1e-9)])
def test_a_limit_warns_with_the_gap(limit, value, name, rows):
    with pytest.warns(ConvergenceWarning, match=rf"optimality gap of \d.*{limit}"):
        model = getattr(margrave, name)(**{limit: value}).fit(X[:rows], y[:rows])
    assert (model.stop_reason_, model.fit_status_) == (limit, 1)
    assert np.all(model.n_iter_ == (7 if limit == "max_iter" else 0))
    assert np.all(model.optimality_gap_ > model.tol)
    assert np.isfinite(scores(model, X)).all()


def test_a_scale_beyond_float64_warns():
    with pytest.warns(ConvergenceWarning, match="float64 cannot resolve"):
        model = SVC(kernel="poly", gamma=1).fit(X[:200, :1] * 1e4, y[:200])
    assert model.stop_reason_ == "rounding"


@pytest.mark.parametrize("call", ["fit", "predict"])
def test_ctrl_c_stops_every_thread_and_keeps_the_old_model(monkeypatch, call):
    model = SVC(n_jobs=2).fit(X, y)
    before, calls, ended, multiply = model.dual_coef_, [], [], products.multiply

    def interrupting(*arguments):
        calls.append(threading.get_ident())
        if len(calls) == 5:
            _thread.interrupt_main()
        try:
            multiply(*arguments)
        finally:
            ended.append(threading.get_ident())

    monkeypatch.setattr(products, "multiply", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.tile(X, (5, 1)), np.tile(1 - y, 5)) if call == "fit" else model.predict(
            np.tile(X, (200, 1))
        )
    assert len(calls) < 20
    assert all(calls.count(thread) == ended.count(thread) for thread in set(calls) - {threading.get_ident()})
    assert_array_equal(model.dual_coef_, before)


def test_verbose_shows_a_bar_that_finishes(capsys):
    SVC(verbose=True).fit(X, y)
    shown = capsys.readouterr()
    assert "Training" in shown.err and "100%" in shown.err and not shown.out


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_named_by_row_and_column(value, cause, layout):
    bad = X[:50].copy()
    bad[7, 2] = value
    model = SVC().fit(X[:50], y[:50])
    for call in model.predict, lambda A: SVC().fit(A, y[:50]):
        with pytest.raises(ValueError, match=f"{cause} at row 7, column 2"):
            call(layout(bad))
    with pytest.raises(ValueError, match="row 7, column 'c'"):
        SVC().fit(pd.DataFrame(bad, columns=list("abcdef")), y[:50])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(C=0), "C must be a finite number above 0, not 0"),
        (SVC(C="1"), "C must be"),
        (SVC(gamma=-1), "gamma must be"),
        (SVC(gamma="median"), "'variance', 'scale', 'auto'"),
        (SVC(kernel="RBF"), "kernel.* must be one of"),
        (SVC(tol=np.nan), "tol must be"),
        (SVC(n_jobs=0), "n_jobs must be"),
        (SVC(max_time=-1), "max_time must be"),
        (SVC(decision_function_shape="ova"), "decision_function_shape must be"),
        (SVC(class_weight={"0": 2}), r"names \['0'\], which y lacks"),
        (SVC(class_weight={0: 0}), "at least 2 classes"),
        (SVC(kernel="poly", degree=2.5), "fractional"),
        (SVC(kernel="poly", gamma=10, degree=200), "overflows"),
        (SVC(kernel="chi2"), "Negative values .* row 0"),
        (SVC(kernel="precomputed"), "square"),
        (SVC(kernel=lambda A, B: A), "returned shape"),
        (SVC(kernel=lambda A, B: A @ B[::-1].T), "not symmetric"),
        (NuSVC(nu=1.5), "nu must be .* at most 1"),
        (SVR(epsilon=-1), "epsilon must be"),
    ],
)
def test_a_bad_parameter_is_named_and_leaves_no_model(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X[:50], y[:50])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_fractional_degree_works_on_positive_products_only():
    A = np.abs(X[:100])
    model = SVC(kernel="poly", degree=2.5).fit(A, y[:100])
    assert_optimal(model, A, y[:100])
    with pytest.raises(ValueError, match="fractional degree"):
        model.predict(-A)


def test_a_failed_fit_keeps_the_old_model():
    model = NuSVC(kernel="linear", nu=0.2).fit(X[:60, :4] + 9 * y[:60, None], y[:60])
    before = model.decision_function(X[:, :4])
    with pytest.raises(ValueError, match="too small"):
        model.fit(column(0, 2, 4, 1, 3, 5), ["a", "a", "a", "b", "b", "b"])
    assert_array_equal(model.decision_function(X[:, :4]), before)
    assert model.classes_.tolist() == [0, 1]


def test_a_model_with_no_support_vectors_predicts_its_intercept():
    for A in X[:20], sparse.csr_matrix(X[:20]):
        model = SVR(epsilon=5).fit(A, y[:20])
        assert len(model.support_) == 0
        assert model.predict(A).tolist() == [0.5] * 20
        assert model.predict(A[:1]).tolist() == [0.5]


def test_unscaled_sparse_columns_beside_many_empty_and_one_hot_ones():
    A, labels = load_breast_cancer(return_X_y=True)
    hot = sparse.eye(300, 9000, format="csr")[np.arange(len(A)) % 300]
    A = sparse.hstack([A * 100, hot], "csr")
    model = SVC(kernel="linear", cache_size=1).fit(A, labels)
    assert model.stop_reason_ == "optimal"
    assert_optimal(model, A, labels)


def test_a_large_sparse_precomputed_kernel():
    labels = np.arange(5000) % 2
    K = sparse.eye(5000, format="csr")
    assert_allclose(
        SVC(kernel="precomputed", C=9).fit(K, labels).decision_function(K), 2 * labels - 1, atol=1e-3
    )


def test_unusable_features_are_named():
    with pytest.raises(ValueError, match=r"columns \['town'\]"):
        SVC().fit(pd.DataFrame({"age": [1, 2], "town": ["x", "y"]}), [0, 1])
    with pytest.raises(ValueError, match="NaN at row 1, column 0"):
        SVC().fit(np.ma.masked_equal([[1], [2]], 2), [0, 1])
    with pytest.raises(ValueError, match="too small to square"):
        SVC().fit(column(1e-170, 2e-170), [0, 1])


def test_fitted_arrays_cannot_be_edited():
    with pytest.raises(ValueError, match="read-only"):
        SVC().fit(X[:50], y[:50]).dual_coef_[0, 0] = 1


@pytest.mark.parametrize("seed", range(6))
def test_no_margin_is_found_among_rows_of_zeros_with_an_indefinite_kernel(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(1031, 2)) * (rng.random((1031, 2)) < 0.05)
    with pytest.raises(ValueError, match="no margin"):
        NuSVC(kernel="intersection", max_iter=3 * 10**6).fit(rows, np.arange(1031) % 2)
