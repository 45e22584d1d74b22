"""Polars' threads do not survive a fork, and the child would wait on them for ever."""

import os
import threading
from functools import cache

import polars as pl

_PATIENCE = 5  # Seconds, for a task of microseconds.
_is_forked = False


def _note_fork() -> None:
    global _is_forked
    _is_forked = True
    _has_threads.cache_clear()


@cache
def _has_threads() -> bool:
    """A child whose parent had not yet used Polars starts threads of its own."""
    trial = threading.Thread(target=pl.read_csv, args=[b"a\n1\n"], daemon=True)
    trial.start()
    trial.join(_PATIENCE)
    return not trial.is_alive()


def require_polars() -> None:
    if _is_forked and not _has_threads():
        raise RuntimeError(
            "Tables cannot be read in a process that was forked after its parent had read one. "
            "Start workers with joblib, or with multiprocessing.get_context('spawn')."
        )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
