"""Failures, raised as `cv2.error` where OpenCV is installed, so that existing handlers catch them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_Base: Any
try:
    from cv2 import error as _Base
except ImportError:
    _Base = Exception

BAD_ARGUMENT, OUT_OF_RANGE, PARSE_ERROR, ASSERTION = -5, -211, -212, -215


class error(ValueError, _Base):
    """`code` is the one that OpenCV gives for the same mistake."""

    def __init__(self, message: str, code: int = BAD_ARGUMENT) -> None:
        super().__init__(message)
        self.code, self.msg, self.err = code, message, message


@contextmanager
def failing_with(code: int) -> Iterator[None]:
    """Pass the estimators' and the files' errors on as OpenCV's."""
    try:
        yield
    except error:
        raise
    except (ValueError, OSError) as cause:
        raise error(str(cause), code) from cause
