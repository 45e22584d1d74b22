"""The range file of `svm-scale`, and the scaling that it stands for."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from margrave.formats.sources import blaming, model_text
from margrave.runtime.aliases import ArrayLike, FilePath
from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing


class Interval(NamedTuple):
    """The ends of one range, or arrays of the ends of many."""

    low: ArrayLike
    high: ArrayLike


@dataclass
class Ranges:
    """The scaling in an `svm-scale` range file, as `margrave.load` returns it.

    Values outside the observed range are not clipped, and a feature that the file does not list becomes 0.

    Attributes
    ----------
    indices : ndarray
        The features' indices in the data file, in ascending order.
    observed : (low, high)
        Arrays of each feature's least and greatest value.
    limits : (low, high)
        What those two are mapped to.
    target_observed, target_limits : (low, high) or None
        The same for the targets, if the file scales them.
    """

    indices: np.ndarray
    observed: Interval
    limits: Interval
    target_observed: Interval | None = None
    target_limits: Interval | None = None

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Scale an array or sparse matrix whose column 0 is index 1. The result is dense."""
        from margrave.inputs.sparse import checked_sparse  # `svm-scale` does not wait for Numba.

        X = checked_sparse(X).toarray() if sparse.issparse(X) else np.asarray(X, np.float64)
        if X.ndim != 2:
            raise InputError(f"X has shape {X.shape}. Give a matrix with a row for each sample.")
        scaled = np.zeros((X.shape[0], max(X.shape[1], self.indices.max(initial=0))))
        scaled[:, : X.shape[1]] = X
        values = stretch(scaled[:, self.indices - 1], self.observed, self.limits)
        scaled[:] = 0
        scaled[:, self.indices - 1] = values
        return scaled

    def transform_targets(self, y: ArrayLike) -> np.ndarray:
        """Scale the targets, if the file has limits for them."""
        y = np.asarray(y, np.float64)
        if self.target_observed is None or self.target_limits is None:
            return y
        return stretch(y, self.target_observed, self.target_limits)

    @classmethod
    def read(cls, path: FilePath) -> "Ranges":
        with blaming(path, "svm-scale range file"):
            text = b"".join(model_text(path))
            words, targets = text.split(), []
            if words[:1] == [b"y"]:
                targets, words = words[1:5], words[5:]
            if words[:1] != [b"x"] or len(words) % 3:
                raise InputError(
                    "it is cut short, or is not x, two limits and then lines of index, min and max"
                )
            if not text[-1:].isspace():
                raise InputError(
                    "its last line is cut short. Copy it again or, if it is whole, end that line"
                )
            try:
                numbers = np.array([float(word) for word in targets + words[1:]])
            except ValueError:
                raise InputError("it holds a word where a number belongs") from None
            y, limits, table = np.split(numbers, [len(targets), len(targets) + 2])
            indices, low, high = table.reshape(-1, 3)[table[::3].argsort()].T
            if not np.isfinite(numbers).all() or limits[0] >= limits[1] or (low > high).any():
                raise InputError("a number in it is not finite, or a minimum is above its maximum")
            if ((indices % 1 != 0) | (indices >= 2**31) | (np.diff(indices, prepend=0) <= 0)).any():
                raise InputError("its indices are not distinct whole numbers from 1")
        varies = low < high
        ranges = cls(indices[varies].astype(np.int64), Interval(low[varies], high[varies]), Interval(*limits))
        if targets:
            ranges.target_limits, ranges.target_observed = Interval(*y[:2]), Interval(*y[2:])
        return ranges

    def write(self, path: FilePath) -> None:
        """Write a range file. The format has no place for index 0, so that is left out."""
        lines = ["x", "{:.17g} {:.17g}".format(*self.limits)]
        if self.target_limits is not None and self.target_observed is not None:
            lines[:0] = (
                "y",
                *("{:.17g} {:.17g}".format(*pair) for pair in (self.target_limits, self.target_observed)),
            )
        table = zip(
            self.indices.tolist(), self.observed.low.tolist(), self.observed.high.tolist(), strict=True
        )
        lines += [f"{index} {low:.17g} {high:.17g}" for index, low, high in table if index > 0]
        with replacing(path) as draft:
            draft.write_bytes("\n".join([*lines, ""]).encode())


def stretch(values: np.ndarray, observed: Interval, limits: Interval) -> np.ndarray:
    """Map `observed` onto `limits`. The order of operations is LIBSVM's, so the digits are too."""
    with np.errstate(all="ignore"):
        between = limits.low + (limits.high - limits.low) * (values - observed.low) / (
            observed.high - observed.low
        )
    return np.where(
        values == observed.low, limits.low, np.where(values == observed.high, limits.high, between)
    )
