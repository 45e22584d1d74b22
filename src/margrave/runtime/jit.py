"""The one way that Margrave compiles a function: lazily, without the GIL, and cached on disk."""

import inspect
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.sigutils import normalize_signature
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}
# Enough freedom to vectorise a sum. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


# `index(0)` is 0. Numba compiles a helper once for each literal that it is given, and this is none.
index = cast(Callable[[int], int], np.intp)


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
    return cast(Function, numba.njit(**_HELPER_OPTIONS)(function))


def jit_inline(function: Function) -> Function:
    """A `jit_helper` that is always inlined, so that vectors stay in registers and constants fold."""
    return cast(Function, numba.njit(forceinline=True, **_HELPER_OPTIONS)(function))


def by_type(choose: Callable[..., Any]) -> Callable[..., Any]:
    """Make a helper from `choose`, which maps the arguments' Numba types to the function to compile."""

    def helper(*_: Any) -> Any:
        raise TypeError(f"{choose.__name__} exists in compiled code only.")

    helper.__module__, helper.__doc__ = choose.__module__, choose.__doc__
    overload(helper, jit_options=_HELPER_OPTIONS, strict=False)(choose)
    return helper


def _cached(function: Function, **options: Any) -> Function:
    # Numba notices edits to a function's own file only. It names cache files after __qualname__, so a
    # digest there also retires code that was built from an older version of an imported helper.
    function.__qualname__ += f"_{_digest(function.__module__):08x}"
    compiled = numba.njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = _ForgivingCache(function)
    return cast(Function, compiled)


class _ForgivingCache(FunctionCache):
    """Numba's own cache fails the call when the disk is full or a file is damaged. This one compiles."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            code = super().load_overload(signature, context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None
        # Two processes that compile at once may save different signatures under one name.
        return code if code and code.signature.args == normalize_signature(signature)[0] else None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, code)


@cache
def _digest(name: str) -> int:
    """Checksum a module's source and that of the Margrave modules it imports from."""
    module = sys.modules[name]
    homes = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
        for value in vars(module).values()
    }
    ours = (home for home in homes - {name} if home and home.startswith("margrave."))
    # A package's attributes are whichever of its modules happen to be loaded, and it holds no compiled code.
    imported = sorted(home for home in ours if not hasattr(sys.modules[home], "__path__"))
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
