"""Text that several docstrings share, such as the description of a parameter."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import TypeVar

Documented = TypeVar("Documented")

_PLACEHOLDER = re.compile(r"^(?P<indent> *)%\((?P<name>\w+)\)s *$", re.MULTILINE)


def substitute(*shared: Mapping[str, str], **texts: str) -> Callable[[Documented], Documented]:
    """Return a decorator that replaces each docstring line of the form `%(name)s` by the text of that name.

    The texts come from the mappings and keywords. Each is dedented, and then indented like the line
    that it replaces. A name that has no text raises `KeyError` at import.
    """
    known = {name: text for mapping in (*shared, texts) for name, text in mapping.items()}

    def expand(line: re.Match[str]) -> str:
        text = textwrap.dedent(known[line["name"]]).strip("\n").rstrip()
        return textwrap.indent(text, line["indent"])

    def decorate(target: Documented) -> Documented:
        if target.__doc__:  # `python -OO` strips docstrings.
            target.__doc__ = _PLACEHOLDER.sub(expand, inspect.cleandoc(target.__doc__))
        return target

    return decorate
