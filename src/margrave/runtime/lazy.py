"""A package's names, loaded on first use."""

import sys
from collections.abc import Callable
from importlib import import_module


def lazy_names(package: str, **exports: str) -> Callable[[str], object]:
    """Return the package's `__getattr__`. Each keyword is a module in it, and lists that module's names."""
    homes = {name: module for module, names in exports.items() for name in names.split()}

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(f"{package}.{homes[name]}"), name)
        setattr(sys.modules[package], name, value)
        return value

    return find
