"""Stand-ins for the internal classes that the pickles of release 0.2.0 name.

Those pickles hold an estimator's whole `__dict__`, and so name its internal classes by module. A class
that has since changed or gone is unpickled as a `PickledRecord`, which the estimator then migrates.
"""

import sys
from types import ModuleType
from typing import Any, Self


class PickledRecord:
    """The data of an old object: its attributes, and in `items` the fields of a named tuple."""

    items: tuple[Any, ...]

    def __new__(cls, *items: Any) -> Self:
        record = super().__new__(cls)
        record.items = items
        return record


def retire_module(name: str, **classes: type) -> None:
    """Let a pickle find `classes` in a module that no longer exists. Call this in the parent package."""
    module = sys.modules[name] = ModuleType(name, "What pickles from Margrave 0.2.0 look for here.")
    vars(module).update(classes)
