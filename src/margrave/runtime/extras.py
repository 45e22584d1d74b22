"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that an extra provides, or say how to get it. `purpose` starts the message."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module}, which Margrave's '{extra}' extra provides. "
            f'From a copy of Margrave, run: pip install ".[{extra}]"'
        ) from error
