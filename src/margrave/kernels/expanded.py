"""Preparing wide dense rows so that a squared distance is one dot product: ‖x‖² + ‖s‖² - 2x·s.

That halves the arithmetic of Σ(x - s)². It also costs digits in proportion to γ‖s‖², so the rows are first
centred on a typical row, and data with far outliers keep the plain form. The centre is a median, which turns
most of a one-hot column into zeros, however it was scaled. A dot product can then skip those.
"""

from enum import IntEnum

import numpy as np

from margrave.kernels.functions import Formula, Kernel
from margrave.kernels.rows import ExpandedRows, Features, as_rows, plain, typical_row
from margrave.kernels.tiles import COLUMNS_AT_ONCE
from margrave.runtime.aliases import Matrix
from margrave.runtime.jit import jit, jit_sums
from margrave.runtime.threads import Team, spans

_LEAST_COLUMNS = 24  # With fewer, the exponential takes most of the time.
_LEAST_CELLS = 2**16  # With fewer, the saving does not repay preparing the rows, or compiling for them.
_LEAST_ROWS = 350  # A row is prepared once, and then saves time against each other row.
# The most that γ‖s‖² may be, times the terms in a sum. Past this, float32's error bound is of no use.
_FARTHEST = 2.5e4
_LISTED_SHARE = 0.55  # Skipping zeros pays if no more than this share of the values are left.
_UNLISTED = plain(np.zeros(0)), plain(np.zeros(0, np.int32)), plain(np.zeros(0, np.intp))


class Form(IntEnum):
    """The forms of a kernel's rows. Rows that suit one also suit those before it."""

    PLAIN = 0
    EXPANDED = 1
    LISTED = 2  # Expanded, with a list of the non-zero values.


def quickest_form(kernel: Kernel, X: Matrix, team: Team) -> tuple[Formula, Features, np.ndarray | None]:
    """Return how to compute this kernel against X, X in that form, and its centre if it is expanded."""
    if _is_wide_rbf(kernel, X) and X.size >= _LEAST_CELLS and len(X) >= _LEAST_ROWS:
        rows = expanded_rows(X, centre := typical_row(X), team)
        if form := _form_of(kernel, rows):
            return kernel.formula(rows), _listed(rows) if form == Form.LISTED else rows, centre
    unchanged = as_rows(X)
    return kernel.formula(unchanged), unchanged, None


def best_form(X: Matrix, kernel: Kernel, centre: np.ndarray) -> Form:
    """The last form that suits these rows, which are part of the data."""
    if not X.shape[0]:
        return Form.LISTED
    return _form_of(kernel, expanded_rows(X, centre)) if _is_wide_rbf(kernel, X) else Form.PLAIN


def in_form(X: Matrix, form: Form, centre: np.ndarray, team: Team | None = None) -> Features:
    if form == Form.PLAIN:
        return as_rows(X)
    rows = expanded_rows(X, centre, team)
    return _listed(rows) if form == Form.LISTED else rows


def _is_wide_rbf(kernel: Kernel, X: Matrix) -> bool:
    return kernel.name == "rbf" and isinstance(X, np.ndarray) and X.shape[1] >= _LEAST_COLUMNS


def _form_of(kernel: Kernel, rows: ExpandedRows) -> Form:
    count = _count_nonzero(rows.values)
    terms = min(count / len(rows.squares), COLUMNS_AT_ONCE) + 8
    if not kernel.gamma * float(rows.squares.max()) * terms < _FARTHEST:
        return Form.PLAIN
    return Form.LISTED if count <= _LISTED_SHARE * rows.values.size else Form.EXPANDED


def _listed(rows: ExpandedRows) -> ExpandedRows:
    data, indices, indptr = map(plain, _list_nonzero(rows.values, _count_nonzero(rows.values)))
    return rows._replace(data=data, indices=indices, indptr=indptr)


def expanded_rows(X: np.ndarray, centre: np.ndarray, team: Team | None = None) -> ExpandedRows:
    """X less the centre, with no list of its non-zero values."""
    values, squares = np.empty(X.shape), np.empty(len(X))

    def fill(span: slice) -> None:
        _subtract_and_square(plain(X[span], np.float64), centre, values[span], squares[span])

    if team is None:
        fill(slice(None))
    else:
        team.map(fill, spans(len(X), 2**18 // X.shape[1] + 1))
    return ExpandedRows(plain(values), squares, *_UNLISTED)


@jit_sums
def _subtract_and_square(X: np.ndarray, centre: np.ndarray, values: np.ndarray, squares: np.ndarray) -> None:
    for row in range(len(X)):
        total = 0.0
        for column in range(len(centre)):
            value = values[row, column] = X[row, column] - centre[column]
            total += value * value
        squares[row] = total


@jit
def _count_nonzero(values: np.ndarray) -> int:
    count = 0
    for row in range(len(values)):
        for column in range(values.shape[1]):
            count += values[row, column] != 0
    return count


@jit
def _list_nonzero(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The data, indices and indptr of a CSR matrix. Each value is written, and a zero then overwritten."""
    data, indices, indptr = (
        np.empty(count + 1),
        np.empty(count + 1, np.int32),
        np.empty(len(values) + 1, np.intp),
    )
    indptr[0] = at = 0
    for row in range(len(values)):
        for column in range(values.shape[1]):
            data[np.uintp(at)], indices[np.uintp(at)] = values[row, column], column
            at += values[row, column] != 0
        indptr[row + 1] = at
    return data[:count], indices[:count], indptr
