"""The one way that Margrave compiles a function: lazily, without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import overload

try:
    from margrave.runtime.numba_internals import HELPER_OPTIONS, compile_with_cache
except ImportError:  # An untested Numba has moved a private name, so each process compiles for itself.
    HELPER_OPTIONS = {}

    def compile_with_cache(function: Callable[..., object], **options: object) -> Callable[..., object]:
        return cast(Callable[..., object], numba.njit(**options)(function))


Function = TypeVar("Function", bound=Callable[..., object])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_FOR_HELPERS = {**_OPTIONS, "no_cpython_wrapper": True, **HELPER_OPTIONS}
# These flags let LLVM reorder a sum and so vectorise it. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}

# Pass `index(0)` to a helper, not `0`: each literal triggers another compilation.
index = cast(Callable[[int], int], np.intp)


def jit(function: Function) -> Function:
    """Compile a function that Python calls. Floating-point operations stay in the order written."""
    return cast(Function, compile_with_cache(function, **_OPTIONS))


def jit_sums(function: Function) -> Function:
    """Like `jit`, but sums may be reordered, so that reductions vectorise."""
    return cast(Function, compile_with_cache(function, fastmath=_REORDER, **_OPTIONS))


def jit_helper(function: Function) -> Function:
    """Compile a function that only compiled code calls. It compiles and runs quicker than with `jit`.

    It does no reference counting, so it may not allocate or return arrays.
    """
    return cast(Function, numba.njit(**_FOR_HELPERS)(function))


def jit_inline(function: Function) -> Function:
    """Like `jit_helper`, but always inlined, so that vectors stay in registers and constants fold."""
    return cast(Function, numba.njit(forceinline=True, **_FOR_HELPERS)(function))


def by_type(choose: Callable[..., object]) -> Callable[..., Any]:
    """Make a helper from `choose`, which maps the arguments' Numba types to the function to compile."""

    def helper(*_: object) -> None:
        raise TypeError(f"{choose.__name__} exists in compiled code only.")

    helper.__module__, helper.__doc__ = choose.__module__, choose.__doc__
    overload(helper, jit_options=_FOR_HELPERS, strict=False)(choose)
    return helper
