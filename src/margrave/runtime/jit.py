"""The one way that Margrave compiles a function: lazily, without the GIL, and cached on disk."""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Enough freedom to vectorise a sum. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


def jit(function: Function) -> Function:
    """Compile a function that Python calls. Floating-point operations stay in the order written."""
    return _cached(function)


def jit_sums(function: Function) -> Function:
    """Like `jit`, but sums may be reordered, so that reductions vectorise."""
    return _cached(function, fastmath=_REORDER)


def jit_helper(function: Function) -> Function:
    """Compile a function that only compiled code calls, which is quicker than `jit`.

    It may not allocate or return arrays, and in exchange does no reference counting.
    """
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def _cached(function: Function, **options: Any) -> Function:
    # Numba notices edits to a function's own file only. It names cache files after __qualname__, so a
    # digest there also retires code that was built from an older version of an imported helper.
    function.__qualname__ += f"_{_digest(function.__module__):08x}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS, **options)(function))
    except RuntimeError:  # No folder is writable: compile in each process.
        return cast(Function, numba.njit(**_OPTIONS, **options)(function))


@cache
def _digest(name: str) -> int:
    """Checksum a module's source and that of the Margrave modules it imports from."""
    module = sys.modules[name]
    homes = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        for value in vars(module).values()
    }
    imported = sorted(home for home in homes - {name} if home and home.startswith("margrave."))
    digests = repr([_digest(home) for home in imported]).encode()
    return zlib.crc32(Path(inspect.getfile(module)).read_bytes() + digests)


class _CompileNotice(event.Listener):
    """Tells a terminal, once, why the first run waits."""

    told = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.told and compilation.data["dispatcher"].py_func.__module__.startswith("margrave."):
            self.told = True
            if sys.stderr is not None and sys.stderr.isatty():
                print("Margrave is compiling for this processor. Later runs skip this.", file=sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
