"""Constructor parameters, and the promise that a failed fit changes nothing."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np

from margrave.runtime.errors import InputError


def store_parameters(arguments: dict[str, object]) -> None:
    """Keep a constructor's `locals()`, unchecked, under their own names, as scikit-learn requires."""
    vars(arguments["self"]).update({name: value for name, value in arguments.items() if name != "self"})


def require_number(
    name: str,
    value: object,
    *,
    above: float | None = None,
    least: float | None = None,
    most: float | None = None,
    whole: bool = False,
) -> None:
    """Refuse anything but a finite number within the limits given."""
    if (
        isinstance(value, float | int | np.floating | np.integer)
        and math.isfinite(value)
        and (above is None or value > above)
        and (least is None or value >= least)
        and (most is None or value <= most)
        and (not whole or value == math.floor(value))
    ):
        return
    limits = {"above": above, "of at least": least, "at most": most}
    words = " and".join(f" {word} {limit}" for word, limit in limits.items() if limit is not None)
    raise InputError(f"{name} must be a {'whole' if whole else 'finite'} number{words}, not {value!r}.")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


@contextmanager
def all_or_nothing(model: object) -> Iterator[None]:
    """Restore the model's attributes if the block fails. Rebind them inside; never write into them."""
    before = dict(vars(model))
    try:
        yield
    except BaseException:
        vars(model).clear()
        vars(model).update(before)
        raise
