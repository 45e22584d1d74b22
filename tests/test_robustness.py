"""Threads, processes, read-only memory, full disks and kills change no answer."""

import errno
import multiprocessing
import os
import signal
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

import margrave

resource = pytest.importorskip("resource", reason="needs POSIX")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

generator = np.random.default_rng(0)
Y = generator.integers(3, size=2000)
X = generator.poisson(1 + 3 * np.eye(3, 6)[Y]).astype(float)
WEIGHTS = generator.uniform(0.5, 2, len(Y))

SVMS = [margrave.SVC(probability=True, random_state=0), margrave.SVR(kernel="linear"), margrave.OneClassSVM()]
BAYES = [margrave.GaussianNB(), margrave.NormalBayes(), margrave.MultinomialNB(), margrave.CategoricalNB()]
MODELS = [*SVMS, *BAYES, margrave.NaiveBayes()]
READABLE = [".margrave", ".model", ".xml", ".yml", ".json.gz"]


def answers(model, rows=X):
    scores = getattr(model, "predict_proba", model.predict)(rows)
    return np.concatenate([scores.ravel(), model.predict(rows), model.predict(rows[:1])])


def fit_and_answer(model, rows=X, y=Y, weights=WEIGHTS):
    return answers(clone(model).fit(rows, y, weights), rows)


def save_and_load(model, path):
    margrave.save(model, path)
    return margrave.load(path).decision_function(X)


@pytest.fixture(scope="module")
def expected():
    return [fit_and_answer(model) for model in MODELS]


@pytest.fixture(scope="module")
def svm():
    return margrave.SVC(break_ties=False).fit(X + generator.random(X.shape), Y)


def assert_all_equal(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs)


# Threads and processes


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_fits_inside_joblib(expected, backend):
    """With `max_nbytes=0`, loky's workers get every array as a read-only memory map."""
    parallel = joblib.Parallel(2 if backend == "loky" else 6, backend, max_nbytes=0)
    found = parallel(joblib.delayed(fit_and_answer)(model, X, Y, WEIGHTS) for model in 2 * MODELS)
    assert_all_equal(found, 2 * expected)


@pytest.mark.parametrize("number", range(len(MODELS)), ids=lambda number: type(MODELS[number]).__name__)
def test_threads_share_a_model_from_its_first_prediction_on(expected, number):
    model = clone(MODELS[number]).fit(X, Y, WEIGHTS)
    with ThreadPoolExecutor(6) as pool:
        assert_all_equal(pool.map(answers, [model] * 12), [expected[number]] * 12)


def test_a_forked_child_fits_and_predicts(expected):
    fitted = [clone(model).fit(X, Y, WEIGHTS) for model in MODELS]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_all_equal(pool.map_async(fit_and_answer, MODELS).get(120), expected)
        assert_all_equal(pool.map_async(answers, fitted).get(120), expected)


@pytest.mark.parametrize("suffix", READABLE)
def test_a_forked_child_saves_and_loads(svm, tmp_path, suffix):
    before = save_and_load(svm, path := tmp_path / f"model{suffix}")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(save_and_load, (svm, path)).get(60), before)


# Read-only memory


def mapped(value, path):
    """The value with each of its arrays in a read-only memory map."""
    joblib.dump(value, path)
    return joblib.load(path, mmap_mode="r")


def compiled():
    """Every variant of a compiled function that this process holds."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("margrave.")]
    functions = [item for module in modules for item in vars(module).values() if isinstance(item, Dispatcher)]
    return {(function.__name__, str(types)) for function in functions for types in function.signatures}


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix], ids=["dense", "sparse"])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_read_only_rows_and_models_need_no_code_of_their_own(model, layout, tmp_path):
    rows = layout(X)
    fitted = clone(model).fit(rows, Y, WEIGHTS)
    before, variants = answers(fitted, rows), compiled()
    assert_array_equal(fit_and_answer(model, *mapped((rows, Y, WEIGHTS), tmp_path / "data")), before)
    assert_array_equal(answers(mapped(fitted, tmp_path / "model"), rows), before)
    assert not {name for name, _ in compiled() - variants}


@pytest.mark.parametrize("model", [margrave.SVC(), *BAYES[:3]], ids=lambda model: type(model).__name__)
def test_a_memory_map_is_not_copied(model, tmp_path):
    rows, y = np.tile(X, (25, 8)), np.tile(Y, 25)
    rows, model = mapped(rows, tmp_path / "rows"), clone(model).set_params(n_jobs=1)
    fitted_on = slice(300) if isinstance(model, margrave.SVC) else slice(None)
    for _ in range(2):  # The first round compiles.
        tracemalloc.start()
        model.fit(rows[fitted_on], y[fitted_on]).predict(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < rows.nbytes / 2


# Saving


def save_until_stopped(model, path, size, is_killed):
    """Exit with the error's number. SIGXFSZ, like SIGKILL, ends a process in mid-write with no clean-up."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if is_killed else signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # As if the disk were full after this many bytes.
    try:
        margrave.save(model, path)
    except OSError as error:
        os._exit(error.errno)


@pytest.mark.parametrize("is_killed", [False, True], ids=["full disk", "kill"])
@pytest.mark.parametrize("suffix", [*READABLE, ".onnx"])
def test_a_save_that_is_stopped_keeps_the_old_file(svm, tmp_path, suffix, is_killed):
    margrave.save(svm, path := tmp_path / f"model{suffix}")
    whole = path.stat().st_size
    path.write_text("old")
    for size in 0, whole // 2, whole - 1:
        arguments = svm, path, size, is_killed
        child = multiprocessing.get_context("fork").Process(target=save_until_stopped, args=arguments)
        child.start()
        child.join()
        assert child.exitcode == (-signal.SIGXFSZ if is_killed else errno.EFBIG)
        assert path.read_text() == "old"
        assert is_killed or list(tmp_path.iterdir()) == [path]
