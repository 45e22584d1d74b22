"""On real worker processes, every model is the one that memory gives."""

import copy
import os
import signal
import warnings
from concurrent.futures import CancelledError

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

import margrave
from margrave import SVC, AutoSVC
from margrave.cluster import backend, solving
from margrave.cluster.rows import ClusterRows
from margrave.cluster.shards import ClusterShards
from tests.solver.test_large_problems import make
from tests.svm.oracle import assert_optimal, raw_outputs

pytestmark = pytest.mark.usefixtures("client")
X, y = make(5000, 6, 3)
ORDER = y.argsort(kind="stable")
X, y = X[ORDER], y[ORDER]  # Most partitions lack a class.
CHUNKS = (1200, 0, 1800, 1, 1999)


def lazy(array):
    return da.from_array(array, (CHUNKS, 4) if array.ndim == 2 else (CHUNKS,), asarray=False)


def in_process(model, *data):
    return clone(model).fit(*data)


def asking_for_dask():
    return joblib.parallel_config(backend="dask")


@pytest.mark.parametrize(
    "model",
    [
        SVC(C=30),
        SVC(kernel="linear"),
        SVC(kernel="chi2", shrinking=False),
        margrave.NuSVC(nu=0.7, kernel="poly", coef0=1),
        margrave.OneClassSVM(nu=0.1),
        margrave.SVR(),
        margrave.NuSVR(nu=0.2),
    ],
    ids=str,
)
def test_a_sharded_fit_reaches_the_optimum(model, sharded):
    weights = np.arange(len(y)) % 3.0
    expected = in_process(model, X, y, weights)
    model = clone(model).fit(lazy(X), lazy(y), weights)
    assert model.gamma_ == pytest.approx(expected.gamma_)
    assert_optimal(model, X, y, weights)
    assert_allclose(model.objective_, expected.objective_, rtol=1e-4)
    assert_allclose(raw_outputs(model, X), raw_outputs(expected, X), atol=0.02)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_sparse_partitions(kernel, sharded):
    model = SVC(kernel=kernel).fit(lazy(sparse.csr_matrix(X)), y > 0)
    assert sparse.issparse(model.support_vectors_)
    assert_optimal(model, X, y > 0)


def test_the_client_never_holds_all_the_rows(sharded, monkeypatch):
    fetched, fetch = [], ClusterRows.__getitem__
    monkeypatch.setattr(
        ClusterRows, "__getitem__", lambda self, rows: fetched.append(len(rows)) or fetch(self, rows)
    )
    SVC().fit(lazy(X), X[:, 0] > 1)
    assert 0 < max(fetched) < len(X) / 4


def test_pairs_are_shared_between_the_workers(client, monkeypatch):
    monkeypatch.setattr(solving, "_WORTH_SENDING", 0)
    model, labels = SVC(gamma=0.2, probability=True), np.arange(len(y)) * 6 // len(y)
    expected = in_process(model, X, labels)
    with get_task_stream(client) as stream, asking_for_dask():
        assert_allclose(clone(model).fit(X, labels).predict_proba(X), expected.predict_proba(X), atol=5e-3)
    assert len({task["worker"] for task in stream.data if "solve_whole" in str(task["key"])}) == 2
    assert_allclose(clone(model).fit(lazy(X), labels).predict_proba(X), expected.predict_proba(X), atol=5e-3)


def test_a_search_is_a_task_for_each_path_and_fold(client):
    search = AutoSVC({"C": [1, 10], "gamma": [0.1, 1]}, cv=2)
    with get_task_stream(client) as stream, asking_for_dask():
        results = [clone(search).fit(X, y).cv_results_["mean_test_score"]]
    assert len({task["key"] for task in stream.data if "on_worker" in str(task["key"])}) == 4
    results.append(clone(search).fit(lazy(X), y).cv_results_["mean_test_score"])
    assert_allclose(results, [search.fit(X, y).cv_results_["mean_test_score"]] * 2)


def test_an_open_client_is_used_only_for_dask_input_or_when_asked(client, monkeypatch):
    monkeypatch.setattr(solving, "_WORTH_SENDING", 0)
    with monkeypatch.context() as patch:
        for name in "submit", "compute", "persist":
            patch.setattr(client, name, lambda *_, **__: pytest.fail("It used the cluster."))
        expected = AutoSVC({"C": [1, 10]}, cv=2).fit(X[::9], y[::9])
        with dask.config.set(scheduler="synchronous"):
            assert_array_equal(SVC().fit(lazy(X), y).support_, SVC().fit(X, y).support_)
    with asking_for_dask():  # The fits that joblib sends to a worker stay on it.
        outer = GridSearchCV(SVC(), {"C": [1, 10]}, cv=2, n_jobs=2).fit(X[::9], y[::9])
    assert outer.best_score_ == pytest.approx(expected.best_score_)


def test_a_cancelled_task_raises(client):
    def cancelling(client, tasks):
        client.cancel(tasks)
        return solving.completed(client, tasks)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(CancelledError):
        patch.setattr(backend, "completed", cancelling)
        AutoSVC({"gamma": [0.1, 1]}, cv=2).fit(lazy(X), y)


def test_a_fit_leaves_global_settings_alone(sharded):
    def settings():
        return copy.deepcopy(dask.config.config), list(warnings.filters), np.random.get_state()[1].tolist()  # noqa: NPY002

    def work():
        with asking_for_dask():
            AutoSVC({"C": [1]}, cv=2, probability=True).fit(X[::9], y[::9]).predict(lazy(X)).compute()
        SVC().fit(lazy(X)[::9], y[::9] > 0)

    work()  # The first call imports parts of Dask, which register their own defaults.
    before = settings()
    work()
    assert settings() == before


def test_unknown_chunk_sizes_and_frames(sharded):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(label=np.array(["no", "no", "yes"])[y])
    table = dd.from_pandas(frame, npartitions=7).query("a > 0")
    frame = frame.query("a > 0")
    model = SVC().fit(table.drop(columns="label"), table["label"])
    assert_optimal(model, frame.drop(columns="label"), frame["label"].to_numpy())
    answers = model.predict(table.drop(columns="label")).compute()
    assert_array_equal(answers, model.predict(frame.drop(columns="label")))
    for fitted in model, margrave.GaussianNB().fit(table.drop(columns="label"), table["label"], 2.0):
        expected = fitted.score(frame.drop(columns="label"), frame["label"])
        assert fitted.score(table.drop(columns="label"), table["label"]) == expected


@pytest.mark.parametrize(
    "name", ["GaussianNB", "NormalBayes", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"]
)
def test_bayes_equals_the_model_from_memory(name):
    A, weights = np.round(X), np.where(np.arange(len(y)) < 3001, 0, 1.5)
    model = getattr(margrave, name)(class_weight="balanced")
    expected = clone(model).fit(A, y, weights).predict_proba(A)
    for labels in y, lazy(y), da.from_array(y, 999):
        assert_allclose(model.fit(lazy(A), labels, lazy(weights)).predict_proba(A), expected, atol=1e-9)


def test_naive_bayes_learns_a_frame_in_batches_that_fade():
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.array(["red", "blue", None])[y], "y": y})
    ours, expected = margrave.NaiveBayes(forgetting=0.8), margrave.NaiveBayes(forgetting=0.8)
    for batch in frame[::2], frame[1::3].query("y < 2"):
        table = dd.from_pandas(batch, npartitions=5)
        ours.partial_fit(table[["size", "colour"]], table["y"])
        expected.partial_fit(batch[["size", "colour"]], batch["y"])
    assert_allclose(
        ours.predict_proba(frame[["size", "colour"]]), expected.predict_proba(frame[["size", "colour"]])
    )


@pytest.mark.parametrize(
    "model",
    [
        SVC(probability=True, decision_function_shape="ovo"),
        margrave.OneClassSVM(),
        margrave.SVR(),
        margrave.GaussianNB(),
        AutoSVC({"C": [1]}),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_prediction_method_is_lazy(model, client):
    model = clone(model).fit(X[::20], y[::20])
    names = "predict", "decision_function", "score_samples", "predict_proba", "predict_log_proba"
    for method in (
        getattr(model, name) for name in (*names, "predict_joint_log_proba") if hasattr(model, name)
    ):
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It computed.")):
            answers, expected = method(lazy(X)), method(X)
        assert (answers.shape, answers.dtype) == (expected.shape, expected.dtype)
        assert_allclose(answers.compute(), expected, atol=1e-12)
        assert sum(type(model).__name__.removeprefix("Auto") in str(key) for key in answers.dask) == 1


def test_errors_name_the_partition():
    bad = X.copy()
    bad[1203, 5] = np.inf
    for model in SVC(), margrave.GaussianNB():
        with pytest.raises(ValueError, match=r"partition 2: .*row 3, column 5"):
            model.fit(lazy(bad), y)
        with pytest.raises(ValueError, match=r"5000.*4999"):
            model.fit(lazy(X), y[1:])
        with pytest.raises(ValueError, match="no rows"):
            model.fit(lazy(X)[:0], y[:0])
    with pytest.raises(ValueError, match="named one"):
        SVC(kernel="precomputed").fit(lazy(X), y)


def test_a_cluster_fit_resumes_from_its_checkpoint(tmp_path):
    whole = SVC(C=10).fit(X, y > 0).n_iter_[0]
    model = SVC(C=10, checkpoint=tmp_path / "fit", max_iter=int(whole * 0.7))
    with pytest.warns(ConvergenceWarning):
        model.fit(lazy(X), y > 0)
    assert model.set_params(max_iter=-1).fit(lazy(X), y > 0).n_iter_[0] < 0.8 * whole
    assert_optimal(model, X, y > 0)


def test_a_fit_outlives_a_worker(client, sharded, monkeypatch):
    expected, rounds, choose = in_process(SVC(C=10), X, y > 0), [], ClusterShards.choose
    victim = min(client.run(os.getpid).values())

    def killing(self, status):
        rounds.append(self._round)
        if len(rounds) == 4:
            os.kill(victim, signal.SIGKILL)
        return choose(self, status)

    monkeypatch.setattr(ClusterShards, "choose", killing)
    model = SVC(C=10).fit(lazy(X), y > 0)
    assert rounds != sorted(rounds)  # The shards began again.
    assert_optimal(model, X, y > 0)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=0.02)


def test_a_search_outlives_every_worker(client, monkeypatch):
    search, killed, completed = AutoSVC({"C": [1], "gamma": [0.1, 0.3, 1]}, cv=4), [], backend.completed
    client.wait_for_workers(2, timeout=60)

    def killing(*arguments):
        for result in completed(*arguments):
            if not killed:
                killed.extend(os.kill(pid, signal.SIGKILL) for pid in client.run(os.getpid).values())
            yield result

    monkeypatch.setattr(backend, "completed", killing)
    with asking_for_dask():
        scores = clone(search).fit(X, y).cv_results_["mean_test_score"]
    assert len(killed) == 2
    assert_allclose(scores, search.fit(X, y).cv_results_["mean_test_score"])


def test_a_hard_problem_on_shards_ends_by_the_active_set_method(sharded, monkeypatch):
    requests, choose = [], ClusterShards.choose
    monkeypatch.setattr(
        ClusterShards, "choose", lambda *arguments: requests.extend(arguments[2:]) or choose(*arguments)
    )
    rows, labels = make(600, 4)
    model = SVC(C=1e7).fit(da.from_array(rows, (200, 4)), labels)
    assert requests
    assert_optimal(model, rows, labels)
    assert model.n_iter_[0] < 3000 * len(rows)


@pytest.mark.parametrize(
    ("model", "is_wide"),
    [
        (margrave.LinearSVC(class_weight="balanced"), False),
        (margrave.LinearSVC("l1", C=1e-3), False),
        (margrave.LinearSVC(multi_class="crammer_singer"), False),
        (margrave.LinearSVR(), False),
        (margrave.LinearSVR(loss="squared_epsilon_insensitive"), True),
    ],
    ids=repr,
)
def test_a_linear_model_leaves_the_rows_on_the_workers(model, is_wide, monkeypatch):
    monkeypatch.delattr(ClusterRows, "pieces")
    monkeypatch.delattr(ClusterRows, "whole")
    monkeypatch.setattr("margrave.cluster.rows._FAN_IN", 2)
    rows = (
        sparse.hstack([X, sparse.eye(3000, format="csr")[np.arange(len(y)) % 3000]], "csr") if is_wide else X
    )
    collection, weights = (
        da.from_array(
            rows, (CHUNKS if model.loss == "epsilon_insensitive" else (2000, 3000), -1), asarray=False
        ),
        np.arange(len(y)) % 3,
    )
    fitted = clone(model).fit(collection, lazy(y), weights)
    assert fitted.stop_reason_ == "optimal"
    assert_allclose(fitted.objective_, in_process(model, rows, y, weights).objective_, rtol=1e-4)
    assert_allclose(fitted.predict(collection).compute(), fitted.predict(rows))


@pytest.mark.parametrize("outlier", [0, 1e7])
def test_shards_of_wide_rows_agree_on_one_form_of_the_distances(outlier, sharded):
    """One worker's rows are mostly zeros. An outlier on it keeps both from expanding their distances."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 30))
    rows[:3000] *= rng.random((3000, 30)) < 0.1
    rows[0, 0], labels = outlier, (rows[:, :9].sum(axis=1) > 0) * 1
    assert_optimal(SVC(gamma=0.05).fit(lazy(rows), labels), rows, labels)
