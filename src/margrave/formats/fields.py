"""The tree of fields that stands between a model and its text in an OpenCV file or a LIBSVM header."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypeVar

import numpy as np

from margrave.formats.sources import shown
from margrave.runtime.errors import InputError

MOST_NUMBERS = 2**28  # The most that a file is written with. Its arrays are dense, so this is gigabytes.
_MOST_COLUMNS = 2**26  # The widest input that a file may claim without holding that many numbers.

# What a writer takes. A 1-D array is a list of numbers, and a 2-D array is a list of such lists.
Node: TypeAlias = "Tree | list[Node] | np.ndarray | str | float"
Tree: TypeAlias = dict[str, Node]
Choice = TypeVar("Choice")


def matrix(values: np.ndarray) -> Tree:
    """The node of a `cv::Mat`."""
    rows, columns = values.shape
    code = "i" if values.dtype.kind == "i" else "d"
    return {"type_id": "opencv-matrix", "rows": rows, "cols": columns, "dt": code, "data": values.ravel()}


class FieldMap:
    """A map of fields that was read from a file. Each method validates what it returns."""

    def __init__(self, values: object) -> None:
        if not isinstance(values, dict):
            raise InputError("it has a value where a map of fields belongs")
        self._values = values

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __getitem__(self, key: str) -> object:
        if self._values.get(key) is None:
            raise InputError(f"it has no {key}. If it was cut short, copy it again")
        return self._values[key]

    def map(self, key: str) -> "FieldMap":
        return FieldMap(self[key])

    def choice(self, key: str, choices: Mapping[str, Choice]) -> Choice:
        if not (isinstance(word := self[key], str) and word in choices):
            raise InputError(f"its {key} is {shown(str(word))}, which is none of {', '.join(choices)}")
        return choices[word]

    def number(self, key: str) -> float:
        value = self[key]
        if isinstance(value, np.ndarray) and len(value) == 1:
            value = float(value[0])
        return value if isinstance(value, float) and math.isfinite(value) else float(self.numbers(key, 1)[0])

    def count(self, key: str, least: int = 0) -> int:
        is_good = (value := self.number(key)).is_integer() and least <= value < 2**31
        return int(value if is_good else self.integers(key, 1, least)[0])

    def numbers(self, key: str, size: int | None = None) -> np.ndarray:
        return _joined([self[key]], key, size)

    def integers(
        self, key: str, size: int | None = None, least: int = -(2**31), below: int = 2**31
    ) -> np.ndarray:
        return whole(self.numbers(key, size), key, least, below)

    def items(self, key: str, count: int | None = None) -> Sequence[object]:
        if not isinstance(items := self[key], list):
            raise InputError(f"its {key} is not a list")
        if count not in (None, len(items)):
            raise InputError(
                f"it has {len(items)} {key} in place of {count}. If it was cut short, copy it again"
            )
        return items

    def table(self, key: str, rows: int, size: int) -> np.ndarray:
        """A list of number lists or of matrices, each as one row."""
        return _joined(self.items(key, rows), key, size).reshape(rows, size)

    def column(self, key: str, rows: int, field: str, sizes: int | list[int]) -> np.ndarray:
        """One field's numbers from each of a list of maps, end to end."""
        return _joined([FieldMap(item)[field] for item in self.items(key, rows)], field, sizes)

    def used_columns(self, width: int) -> np.ndarray:
        """`var_idx` as a mask over the input's columns."""
        is_used = np.zeros(self.integers("var_all", 1, width, _MOST_COLUMNS)[0], bool)
        columns = self.integers("var_idx", width, 0, len(is_used))
        if (np.diff(columns) <= 0).any():
            raise InputError("its var_idx is not in ascending order")
        is_used[columns] = True
        return is_used


def whole(values: np.ndarray, key: str, least: int = 0, below: int = 2**31) -> np.ndarray:
    """The values as integers, which must be at least `least` and less than `below`."""
    if len(values) and (values.min() < least or values.max() >= below or (values != values.round()).any()):
        raise InputError(f"its {key} must be whole, from {least} to {below - 1}")
    return values.astype(np.int64)


def _joined(items: Sequence[object], key: str, sizes: int | list[int] | None) -> np.ndarray:
    """The numbers of several fields, end to end. `sizes` is how many each must have."""
    parts = [item if isinstance(item, np.ndarray) else _flattened(item, key) for item in items]
    expected = [sizes] * len(parts) if isinstance(sizes, int) else sizes
    if expected not in (None, found := list(map(len, parts))):
        has, size = next(pair for pair in zip(found, expected or (), strict=True) if pair[0] != pair[1])
        raise InputError(f"its {key} has {has} numbers in place of {size}")
    with np.errstate(invalid="ignore"):
        values = np.concatenate([(), *parts], dtype=np.float64)
    if not np.isfinite(values).all():
        raise InputError(f"its {key} holds a number that is not finite")
    return values


def _flattened(value: object, key: str) -> Sequence[float] | np.ndarray:
    """A number, a list or a matrix, as a sequence."""
    if isinstance(value, float):
        return (value,)
    if isinstance(value, dict) and not isinstance(value.get("data"), dict):
        matrix = FieldMap(value)
        shape = (
            matrix.integers("sizes").tolist()
            if "sizes" in matrix
            else [matrix.count("rows"), matrix.count("cols")]
        )
        return matrix.numbers("data", math.prod(shape))
    if not (isinstance(value, list) and all(isinstance(item, float) for item in value)):
        raise InputError(f"its {key} holds something other than numbers")
    return value
