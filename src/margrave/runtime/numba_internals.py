"""Everything that relies on Numba's private names: our code cache, symbol names and quick helpers.

Numba's own cache keeps an index that concurrent writers can corrupt, sees edits to a function's own file
only, and ignores settings such as bounds checks. It has no public hook for a replacement.

`pyproject.toml` caps Numba at the newest release that this was tested with. If a name here is gone, the
import fails or the cache misses, and each process compiles for itself: slowly, but correctly.
"""

import gc
import inspect
import itertools
import pickle
import re
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace

import llvmlite
import numba
import numpy as np
from numba import config, types
from numba.core.base import BaseContext
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.cpu import CPUTargetOptions
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature
from numba.core.typing import Signature
from numba.misc.appdirs import AppDirs

from margrave.runtime.code_cache import CodeCache, source_digest
from margrave.runtime.vector_type import VECTOR_BYTES

if "_unique_ids" not in vars(FunctionIdentity):
    raise ImportError("This Numba numbers its symbols in a way that Margrave does not know.")
if not {"codegen", "_optimize_final_module", "_finalize_final_module"} <= set(dir(JITCodeLibrary)):
    raise ImportError("This Numba builds its libraries in a way that Margrave does not know.")

# Numba's settings that cannot change the code, and that often differ between processes on one machine.
_HARMLESS_SETTING = re.compile("THREAD|CACHE|CUDA|WARN|COLOR")


def compile_with_cache(function: Callable[..., object], **options: object) -> Callable[..., object]:
    """Return `numba.njit(**options)(function)`, with its machine code kept in a `CodeCache`."""
    dispatcher: Callable[..., object] = numba.njit(pipeline_class=_Compiler, **options)(function)
    if function.__closure__ is None:  # The source does not say what a closure holds.
        with suppress(OSError):
            vars(dispatcher)["_cache"] = _DispatcherCache(function)
    return dispatcher


class _Compiler(Compiler):
    """Numba's compiler, with symbol names that no other process uses."""

    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        _announce_compiling()
        # Numba tells functions of one name apart by a counter that starts at 1 in every process. Code
        # cached by two processes could then share a symbol, and one would call the other's function.
        # Numba's compiler lock is held here, so no other library's code gets these numbers.
        counter = FunctionIdentity._unique_ids
        FunctionIdentity._unique_ids = itertools.count(secrets.randbits(62))
        # Compiling makes millions of objects. Scanning them for cycles would take a quarter of its time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return _with_room_for_frames(super().compile_extra, function)
        finally:
            FunctionIdentity._unique_ids = counter
            if was_collecting:
                gc.enable()


def _with_room_for_frames(call: Callable[..., CompileResult], argument: object) -> CompileResult:
    """Return `call(argument)`, with a megabyte of Python's stack allocated for the frames below it.

    CPython keeps frames in chunks of 16 KB, and frees a chunk as soon as it is empty. Numba recurses deeply,
    and where a busy loop lies at the end of a chunk, each of its calls maps and unmaps memory. A frame of
    just over 1 MB gets a chunk of 2 MB, and leaves the rest to those that follow.
    """
    return call(argument)


_with_room_for_frames.__code__ = _with_room_for_frames.__code__.replace(co_stacksize=2**17)


class _HelperCompiler(Compiler):
    """A compiler that stops at LLVM's intermediate code.

    Numba optimises each helper and makes machine code of it, and then does both again inside every caller,
    up the whole chain of calls. A helper only ever runs as part of its caller, so once is enough.
    """

    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _HelperLibrary(JITCodeLibrary):
    """Code that is only linked into other libraries."""

    @property
    def codegen(self) -> object:
        return SimpleNamespace(set_env=lambda *_: None)  # There is no loaded code to hand an environment to.

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


# The options for a function that only compiled code calls. `_nrt` turns off reference counting.
HELPER_OPTIONS: dict[str, object] = {"pipeline_class": _HelperCompiler}
HELPER_OPTIONS |= {"_nrt": False} if "_nrt" in dir(CPUTargetOptions) else {}


@cache
def _announce_compiling() -> None:
    """Tell a terminal, once, why the first run waits."""
    with suppress(AttributeError, ValueError, OSError):  # Standard error may be missing or closed.
        if sys.stderr.isatty():
            print("Margrave is compiling for this processor. Later runs skip this.", file=sys.stderr)


def cache_folders(module: Path) -> list[Path]:
    """Where a module's code may be kept, in Numba's order of preference."""
    chosen = [Path(config.CACHE_DIR, "margrave")] if config.CACHE_DIR else []
    return [*chosen, module.parent / "__pycache__", Path(AppDirs("numba", False).user_cache_dir, "margrave")]


class _DispatcherCache(NullCache):
    """What a dispatcher asks for code before it compiles. Any failure, such as a full disk, is a miss."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._source = Path(inspect.getfile(function))
        self._source_digest = source_digest(self._source)

    @cached_property
    def _entries(self) -> CodeCache:
        return CodeCache(cache_folders(self._source), self._function.__module__, self._source_digest)

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        context.refresh()  # This loads Numba's run-time library, which the code calls.
        with suppress(Exception):
            key = self._key(signature, context)
            if code := self._entries.load(key):
                return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Signature, result: CompileResult) -> None:
        with suppress(Exception):
            if not result.library.has_dynamic_globals:  # Those are addresses in this process.
                self._entries.save(self._key(signature, result.target_context), dumps(result._reduce()))

    def _key(self, signature: Signature, context: BaseContext) -> str:
        """Describe all that the machine code depends on, apart from Margrave's source."""
        if _settings() != _first_settings():
            raise RuntimeError("Helpers that were compiled under the earlier settings may be linked in.")
        arguments, returned = normalize_signature(signature)
        function = (
            self._function.__module__,
            self._function.__qualname__,
            self._function.__code__.co_firstlineno,
        )
        processor = context.codegen().magic_tuple(), VECTOR_BYTES
        versions = sys.version, sys.flags.optimize, numba.__version__, llvmlite.__version__, np.__version__
        return repr((function, list(map(_describe, arguments)), returned, processor, versions, _settings()))


def _settings() -> str:
    names = (name for name in dir(config) if name.isupper() and not _HARMLESS_SETTING.search(name))
    return repr({name: getattr(config, name) for name in names})


_first_settings = cache(_settings)


def _describe(argument: types.Type) -> object:
    """Spell out a type. Numba's name for a named tuple omits its module and the order of its fields."""
    if not isinstance(argument, types.BaseTuple):
        return str(argument)
    named = (argument.instance_class, argument.fields) if isinstance(argument, types.BaseNamedTuple) else ()
    return str(argument), named, list(map(_describe, argument))
