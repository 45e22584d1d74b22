import multiprocessing
import os
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock, Mock

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from threadpoolctl import threadpool_info, threadpool_limits

from margrave import SVC
from margrave.runtime import threads
from margrave.runtime.threads import Team, serial_blas, thread_count

X, y = make_classification(3000, 6, random_state=0)


def fit_and_score(rows=X):
    return SVC().fit(rows, y).decision_function(rows)


def test_maps_keep_their_order_and_nest():
    with Team(3) as team:
        assert team.map(lambda n: sum(team.map(abs, range(n))), range(30)) == [
            sum(range(n)) for n in range(30)
        ]


def test_the_first_failure_is_raised_and_ends_the_rest():
    done = []
    with pytest.raises(ZeroDivisionError), Team(2) as team:
        team.map(lambda n: done.append(1 / n), range(10**6))
    assert len(done) < 10**6 - 1


@pytest.mark.parametrize("is_closed", [True, False])
def test_helpers_join_in_and_end_with_their_team(is_closed):
    team, barrier, local, ended = Team(3), threading.Barrier(3), threading.local(), threading.Semaphore(0)

    def meet(_):
        barrier.wait(30)
        if not hasattr(local, "mark"):
            local.mark = set()
            weakref.finalize(local.mark, ended.release)  # A thread's locals go when it ends.
        return threading.get_ident()

    assert len({thread for _ in range(5) for thread in team.map(meet, range(3))}) == 3
    if is_closed:
        team.__exit__()
    else:
        team = None
    assert ended.acquire(timeout=30) and ended.acquire(timeout=30)


def test_work_is_done_where_no_thread_can_start(monkeypatch):
    monkeypatch.setattr("threading.Thread.start", Mock(side_effect=RuntimeError("can't start new thread")))
    with Team(3) as team:
        assert team.map(abs, range(9)) == list(range(9))


def test_teams_in_several_threads_share_the_cores():
    with Team() as team, ThreadPoolExecutor(1) as pool:
        others = [pool.submit(Team().__enter__).result() for _ in range(team.size)]
        assert set(team.map(lambda _: threading.get_ident(), range(10**4))) == {threading.get_ident()}
        for other in others:
            other.__exit__()


def test_workers_of_another_pool_take_their_share():
    cores = joblib.cpu_count()
    assert joblib.Parallel(max(2, cores))(joblib.delayed(thread_count)(None) for _ in range(2)) == [1, 1]
    assert (thread_count(-1), thread_count(5)) == (cores, 5)


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def test_blas_gets_its_threads_back():
    before = blas_threads()
    with serial_blas():
        with serial_blas():
            pass
        assert 1 in blas_threads()
    assert blas_threads() == before


def test_blas_gets_them_back_when_a_helper_is_first_in_and_first_out():
    before, caller, barrier = blas_threads(), threading.get_ident(), threading.Barrier(2, timeout=30)

    def hold(_):
        is_caller = threading.get_ident() == caller
        if is_caller:
            barrier.wait()
        with serial_blas():
            barrier.wait()
            barrier.wait()
        if not is_caller:
            barrier.wait()

    with Team(2) as team:
        team.map(hold, range(2))
    assert blas_threads() == before
    with threadpool_limits(1, "blas"):  # The program's own limits still work.
        assert 1 in blas_threads()


def test_a_blas_with_a_limit_for_each_thread_gets_every_one_back(monkeypatch):
    class Mkl(threading.local):
        user_api, internal_api, num_threads = "blas", "mkl", 4

        def set_num_threads(self, count):
            self.num_threads = count

    library, barrier = Mkl(), threading.Barrier(2, timeout=30)
    monkeypatch.setattr(threads, "_blas", lambda: MagicMock(lib_controllers=[library]))

    def hold(_):
        with serial_blas():
            barrier.wait()
            inside = library.num_threads
        barrier.wait()
        return inside, library.num_threads

    with Team(2) as team:
        assert team.map(hold, range(2)) == [(1, 4), (1, 4)]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_another_threads_fit_has_its_blas_threads():
    before, barrier = blas_threads(), threading.Barrier(2, timeout=30)

    def hold():
        with serial_blas(), threads._blas_lock:
            barrier.wait()
            barrier.wait()

    (holder := threading.Thread(target=hold)).start()
    barrier.wait()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        barrier.wait()
        holder.join()
        pool.apply_async(test_blas_gets_its_threads_back).get(60)
        assert pool.apply_async(blas_threads).get(60) == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_every_thread():
    running = []

    def spin(number):
        running.append(number)
        try:
            if number == 2:
                os.kill(os.getpid(), signal.SIGINT)
            while True:
                team.check()
                time.sleep(0.001)
        finally:
            running.remove(number)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores Ctrl-C.
    try:
        with pytest.raises(KeyboardInterrupt), Team(3) as team:
            team.map(spin, range(9))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not running


def test_one_model_serves_many_threads_and_fits_run_side_by_side():
    model, expected = SVC().fit(X, y), fit_and_score()
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(fit_and_score) for _ in range(4)]
        jobs += [pool.submit(model.decision_function, X) for _ in range(8)]
    for job in jobs:
        assert_array_equal(job.result(), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_fits():
    expected = fit_and_score()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_score).get(60), expected)


def test_a_memory_map_fits(tmp_path):
    np.save(tmp_path / "X.npy", X)
    assert_array_equal(fit_and_score(np.load(tmp_path / "X.npy", mmap_mode="r")), fit_and_score())
