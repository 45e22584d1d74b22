"""Letting a front end put the estimators' messages into the terms that its own users know."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_translation: ContextVar[Callable[[str], str]] = ContextVar("translation", default=str)


@contextmanager
def translating(translate: Callable[[str], str]) -> Iterator[None]:
    """Apply `translate` to warnings in this block. Unlike catching them, this is safe among threads."""
    token = _translation.set(translate)
    try:
        yield
    finally:
        _translation.reset(token)


def translated(message: str) -> str:
    return _translation.get()(message)
