"""Failures, raised as `cv2.error` where OpenCV is installed, so that existing handlers catch them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np

from margrave.cv2ml.wording import in_opencvs_terms
from margrave.runtime.errors import InputError
from margrave.runtime.wording import translating

_Base = Exception
if not TYPE_CHECKING:
    with suppress(ImportError):
        from cv2 import error as _Base

BAD_ARGUMENT, OUT_OF_RANGE, PARSE_ERROR, ASSERTION = -5, -211, -212, -215


class error(InputError, _Base):
    """What every failure raises. It is a `ValueError` and, where OpenCV is installed, a `cv2.error`.

    Parameters
    ----------
    message : str
        The cause and the remedy. It is also kept as `msg` and `err`.
    code : int, default=-5
        The code that OpenCV gives for the same mistake: -5 for a bad argument, -211 for a parameter out of
        range, -212 for a file that cannot be read, and -215 for a failed assertion.

    Examples
    --------
    >>> import margrave.cv2ml as ml
    >>> try:
    ...     ml.SVM_create().getDecisionFunction(0)
    ... except ml.error as error:
    ...     error.code
    -215
    """

    def __init__(self, message: str, code: int = BAD_ARGUMENT) -> None:
        super().__init__(message)
        self.code, self.msg, self.err = code, message, message


@contextmanager
def failing_with(code: int) -> Iterator[None]:
    """Pass a file's errors on as OpenCV's."""
    try:
        yield
    except error:
        raise
    except (ValueError, OSError) as cause:
        raise error(str(cause), code) from cause


@contextmanager
def estimating() -> Iterator[None]:
    """Pass an estimator's errors and warnings on in OpenCV's terms."""
    try:
        with translating(in_opencvs_terms):
            yield
    except error:
        raise
    except ValueError as cause:
        raise error(in_opencvs_terms(str(cause))) from cause


def whole_number(value: object, name: str) -> int:
    """An argument that must be an integer, such as a count, a position or flags."""
    if not isinstance(value, int | np.integer):
        raise error(f"{name} must be a whole number, not {value!r}.")
    return int(value)
