"""Threads for compiled code that releases the GIL.

A team lives for one public call and waits for its tasks on the way out, so no work survives an
interrupt or is inherited by a fork. Results must not depend on the thread count, so where a split
could change one, split by the size of the data.
"""

import _thread
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache
from numbers import Integral
from queue import SimpleQueue
from typing import Any, Self, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = cache(joblib.cpu_count)  # Honours affinity masks and container quotas.
_open_teams: set["Team"] = set()


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None is every core that this process may fairly use; -1 is all, -2 all but one."""
    if n_jobs is None:
        # joblib and Dask tell their workers their share in this variable. Other pools do not.
        share = os.environ.get("OMP_NUM_THREADS", "")
        if share.isdigit():
            return max(1, min(int(share), _cores()))
        return _cores() if multiprocessing.parent_process() is None else 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


class Team:
    """The calling thread and its helpers, which start only when there is work for them."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self._offers: SimpleQueue[_Offer | None] = SimpleQueue()  # None sends the helpers home.
        self.size = thread_count(n_jobs)
        self._shares_cores = n_jobs is None
        self._open_offers: set[_Offer] = set()
        self._unstarted = list(range(self.size - 1))
        self._failure: BaseException | None = None
        self._parent: Team | None = None

    def __enter__(self) -> Self:
        _open_teams.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open_teams.discard(self)
        self._offers.put(None)
        for offer in list(self._open_offers):  # Only Ctrl-C leaves any.
            offer.close()

    def __del__(self) -> None:
        self._offers.put(None)

    def alone(self) -> "Team":
        """A team of one, for a task that keeps to its own thread. It is cancelled with this one."""
        team = Team(1)
        team._parent = self
        return team

    def check(self) -> None:
        """Abandon a long task if another has failed or the user has pressed Ctrl-C."""
        if self._failure is not None or (self._parent and self._parent._failure):
            raise CancelledError

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], most: int = 0) -> list[Result]:
        """Return `[function(item) for item in items]`, with up to `most` at a time. Calls may nest."""
        if len(items) == 1:
            self.check()
            return [function(items[0])]
        # Calls made from several threads at once divide the cores between them.
        threads = self.size // max(1, len(_open_teams)) if self._shares_cores else self.size
        results: list[Any] = [None] * len(items)
        unclaimed = list(range(len(items)))[::-1]

        def work() -> None:
            try:
                while self._failure is None and (claim := _claim(unclaimed)) is not None:
                    self.check()
                    results[claim] = function(items[claim])
            except BaseException as error:
                self._failure = self._failure or error

        offers = [_Offer(work) for _ in range(min(threads, len(items), most or threads) - 1)]
        try:
            for offer in offers:
                self._post(offer)
            work()
            for offer in offers:
                offer.close()
            self._open_offers.difference_update(offers)
        except BaseException as error:
            self._failure = error
        if self._failure is not None:
            raise self._failure
        return results

    def _post(self, offer: "_Offer") -> None:
        self._open_offers.add(offer)
        self._offers.put(offer)
        if len(self._open_offers) + len(self._unstarted) >= self.size and _claim(self._unstarted) is not None:
            # `Thread.start` and `join` wait for the thread to be scheduled: 4 ms where its core is busy.
            with suppress(RuntimeError):  # At a limit on threads, or at exit. The caller does the work.
                _thread.start_new_thread(_help, (self._offers,))


class _Offer:
    """Work that a helper may join in. Nobody waits for a helper that comes too late."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work: Callable[[], None] | None = work
        self._lock = threading.Lock()

    def take(self) -> None:
        with self._lock:
            if work := self._work:
                work()

    def close(self) -> None:
        self._work = None
        with self._lock:
            pass


def _help(offers: "SimpleQueue[_Offer | None]") -> None:
    for offer in iter(offers.get, None):
        offer.take()
    offers.put(None)


def _claim(unclaimed: list[int]) -> int | None:
    try:
        return unclaimed.pop()
    except IndexError:
        return None


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into slices of `step` items."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


_blas = cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_limit: Any = None
_blas_holders = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its limit is process-wide, so the last holder to leave restores it."""
    global _blas_holders, _blas_limit
    with _blas_lock:
        if _blas_holders == 0:
            _blas_limit = _blas().limit(limits=1, user_api="blas")
            # threadpoolctl now ignores other threads, until this one leaves a `with` block, even an idle one.
            with _blas().select(user_api=[]).limit():
                pass
        _blas_holders += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders -= 1
            if _blas_holders == 0:
                with _blas_limit:  # Leaving it restores the old limit.
                    pass
