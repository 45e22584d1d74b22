"""Importing scikit-learn, which is most of the time that a small job takes."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

LARGE_FILE = 20_000_000  # Bytes. A smaller one is read before a thread could gain anything.


class _Postponed(ModuleType):
    """Satisfies `import name`, and gives way to the real module when anything is asked of it."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def import_scikit_learn() -> None:
    """Import it without pandas and scipy.stats, which would treble the wait. They still load when needed."""
    stand_ins: dict[str, Any] = {"pandas": None, "scipy.stats": _Postponed("scipy.stats")}
    stand_ins = {name: each for name, each in stand_ins.items() if name not in sys.modules}
    sys.modules.update(stand_ins)
    try:
        import_module("sklearn.base")
    finally:
        for name, each in stand_ins.items():
            if sys.modules.get(name) is each:
                del sys.modules[name]


def is_large(data: Path) -> bool:
    return data.is_file() and data.stat().st_size > LARGE_FILE


@contextmanager
def importing_meanwhile(data: Path) -> Iterator[None]:
    """Have scikit-learn imported by the end of a block that reads `data`."""
    if not is_large(data):
        yield  # A mistake in a small file is reported without waiting for the import.
        import_scikit_learn()
        return
    # Two threads must not import one package at once, so those that both need come first.
    for module in ("scipy.sparse", "scipy.linalg", "numba"):
        import_module(module)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # The reader needs the interpreter often, for a moment each time.
    try:
        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(import_scikit_learn)
            yield
            importing.result()
    finally:
        sys.setswitchinterval(interval)
