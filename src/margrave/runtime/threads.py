"""Threads for compiled code that releases the GIL.

A team lives for one public call and waits for its tasks on the way out, so no work survives an
interrupt or is inherited by a fork. Results must not depend on the number of threads. Wherever the
division of work could change a result, divide it by the size of the data.
"""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache, partial
from numbers import Integral
from queue import SimpleQueue
from typing import Self, TypeVar, cast

import joblib
from threadpoolctl import LibController, ThreadpoolController

from margrave.runtime.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_cores = cache(joblib.cpu_count)  # Honours affinity masks and container quotas.
_open_teams: set["Team"] = set()


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. None is every core that this process may fairly use; -1 is all, -2 all but one."""
    if n_jobs is None:
        # joblib and Dask give each worker its share of the cores in this variable. A worker of any
        # other pool takes one core, since its siblings probably use the rest.
        share = os.environ.get("OMP_NUM_THREADS", "")
        if share.isdigit():
            return max(1, min(int(share), _cores()))
        return _cores() if multiprocessing.parent_process() is None else 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


class Team:
    """The calling thread and its helpers, which start only when there is work for them."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self._offers: SimpleQueue[_Offer | None] = SimpleQueue()  # None tells the helpers to end.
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
        for offer in list(self._open_offers):  # Offers stay open only after Ctrl-C.
            offer.close()

    def __del__(self) -> None:
        self._offers.put(None)

    def alone(self) -> "Team":
        """Return a team of one, for a task that keeps to its own thread. It is cancelled with this team."""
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
        results: list[Result | None] = [None] * len(items)
        unclaimed = list(range(len(items)))[::-1]

        def work() -> None:
            try:
                while self._failure is None and (claim := _claim(unclaimed)) is not None:
                    self.check()
                    results[claim] = function(items[claim])
            except BaseException as error:
                self._failure = self._failure or error

        helpers = min(threads, len(items), most or threads) - 1
        offers = [_Offer(partial(copy_context().run, work)) for _ in range(helpers)]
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
        return cast("list[Result]", results)

    def _post(self, offer: "_Offer") -> None:
        self._open_offers.add(offer)
        self._offers.put(offer)
        # Start another helper only when there are more open offers than helpers.
        if len(self._open_offers) + len(self._unstarted) >= self.size and _claim(self._unstarted) is not None:
            with suppress(RuntimeError):  # If no thread can start, the caller does all the work.
                threading.Thread(target=_help, args=(self._offers,), name="margrave", daemon=True).start()


class _Offer:
    """An invitation to one helper to share some work. Closing it waits only if a helper has joined."""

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
    offers.put(None)  # Pass the signal on to the next helper.


def _claim(unclaimed: list[int]) -> int | None:
    """Take the last number, if any is left. `list.pop` is atomic, so no two threads get the same one."""
    try:
        return unclaimed.pop()
    except IndexError:
        return None


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into slices of `step` items."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


_blas = cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_holders: list[object] = []
_process_wide_limits: dict[LibController, int] = {}  # What the last holder to leave must restore.


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, and then restore its limits. Several threads may be inside at once."""
    holder = object()
    own_limits: dict[LibController, int] = {}
    try:
        with _blas_lock:
            _blas_holders.append(holder)
            libraries = [library for library in _blas().lib_controllers if library.user_api == "blas"]
            limits = {library: count for library in libraries if (count := library.num_threads or 1) > 1}
            for library, count in limits.items():
                (_process_wide_limits if _is_process_wide(library) else own_limits)[library] = count
            _set_blas_limits(dict.fromkeys(limits, 1))
        yield
    finally:
        with _blas_lock:
            _set_blas_limits(own_limits)
            if holder in _blas_holders:  # A forked child starts with no holders.
                _blas_holders.remove(holder)
            if not _blas_holders:
                _restore_process_wide_limits()


def _is_process_wide(library: LibController) -> bool:
    """OpenBLAS's own pool has one limit for the process. Other libraries may have one for each thread."""
    return bool(library.internal_api == "openblas" and library.threading_layer != "openmp")


def _set_blas_limits(limits: dict[LibController, int]) -> None:
    if limits:
        # Once a thread sets a limit, threadpoolctl ignores other threads until that one leaves a `with`
        # block. This block selects no library, so it has no other effect.
        with _blas().select(user_api=[]).limit():
            for library, count in limits.items():
                library.set_num_threads(count)


def _restore_process_wide_limits() -> None:
    _set_blas_limits(_process_wide_limits)
    _process_wide_limits.clear()


def _forget_other_threads() -> None:
    """Release what the parent's other threads held at a fork, since they do not exist in the child."""
    global _blas_lock
    _blas_lock = threading.Lock()
    _open_teams.clear()
    _blas_holders.clear()
    _restore_process_wide_limits()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_other_threads)
