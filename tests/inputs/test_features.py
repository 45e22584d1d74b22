from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from margrave.inputs.features import FLOATS, read_features, require_finite
from margrave.kernels.rows import dense

COUNTS = np.arange(12).reshape(4, 3) % 5
UNSORTED = sparse.csr_matrix(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 3, 4, 4]), (4, 3))
FORMS = [
    *(COUNTS.astype(kind) for kind in ("f8", "f4", "f2", "u1", "i8", "?", ">f8", object)),
    *(form(COUNTS) for form in (sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix, pd.DataFrame)),
    UNSORTED,
    pd.DataFrame(COUNTS, columns=list("abc")).astype(pd.SparseDtype(float, 0)),
    pd.DataFrame(COUNTS, columns=list("abc")),
    pd.DataFrame(COUNTS, columns=list("abc")).astype({"a": bool, "b": "Int64", "c": "f4"}),
    pl.DataFrame(COUNTS, schema=list("abc")).cast({"a": pl.Float32}),
    pl.DataFrame({"a": [1, None], "b": [True, False], "c": [0.5, 2]}),
]


@pytest.mark.parametrize("X", FORMS)
def test_every_form_reads_as_scikit_learn_reads_it(X):
    ours, theirs = BaseEstimator(), BaseEstimator()
    ours.feature_names_in_ = np.array(["left over"], object)
    found = read_features(ours, X, reset=True)
    expected = validate_data(
        theirs, X.copy() if X is UNSORTED else X, accept_sparse="csr", dtype=FLOATS, ensure_all_finite=False
    )
    assert found.dtype in FLOATS and sparse.issparse(found) == sparse.issparse(expected)
    assert_array_equal(dense(found), dense(expected))
    assert_array_equal(dense(read_features(ours, X, reset=False)), dense(expected))
    np.testing.assert_equal(vars(ours), vars(theirs))


def test_repeats_are_summed_in_a_copy():
    assert read_features(BaseEstimator(), UNSORTED, reset=True).data.tolist() == [2, 4, 4]
    assert UNSORTED.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize(
    ("part", "at", "value"), [("indices", 0, -1), ("indices", -1, 3), ("indptr", 1, 99), ("indptr", -1, 0)]
)
def test_indices_out_of_range_are_refused(part, at, value):
    X = sparse.csr_matrix(COUNTS * 1.0)
    getattr(X, part)[at] = value
    with pytest.raises(ValueError, match=r"ind(ices|ptr|ex)"):
        read_features(BaseEstimator(), X, reset=True)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_in_another_order_are_refused(frame):
    read_features(model := BaseEstimator(), frame({"a": [1.0], "b": [2.0]}), reset=True)
    with pytest.raises(ValueError, match="same order"):
        read_features(model, frame({"b": [2.0], "a": [1.0]}), reset=False)


@pytest.mark.parametrize("others", [{}, {"a": [1, 2]}])
@pytest.mark.parametrize("time", [datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC), timedelta(1)])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_date_is_no_number(frame, time, others):
    with pytest.raises(ValueError, match="column 'b' of X holds dates"):
        read_features(BaseEstimator(), frame({**others, "b": [time, None]}), reset=True)


def test_an_array_of_dates_is_refused():
    with pytest.raises(ValueError, match="column 0 of X holds dates"):
        read_features(BaseEstimator(), np.array([["2020-01-01"], ["NaT"]], "M8[D]"), reset=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", [["a", "b"], [("a", 1), ("a", 2)]])
@pytest.mark.parametrize("kind", ["i8", "u1", "f4", "?"])
def test_a_missing_category_is_nan(kind, names):
    column = pd.Categorical.from_codes([0, -1], np.ones(1, kind))
    frame = pd.DataFrame({"a": np.ones(2, kind), "b": column}).set_axis(names, axis=1)
    assert_array_equal(read_features(BaseEstimator(), frame, reset=True), [[1, 1], [1, np.nan]])


def test_the_last_value_of_a_large_matrix_is_checked():
    X = np.zeros((3, 2**20), np.float32)
    X[-1, -1] = np.inf
    with pytest.raises(ValueError, match=f"infinity at row 2, column {2**20 - 1}"):
        require_finite(BaseEstimator(), X)


@pytest.mark.parametrize("kind", ["category", "string", object])
def test_a_column_of_text_is_named(kind):
    frame = pd.DataFrame({"a": [1.0, 2], "city": ["x", "y"]}).astype({"city": kind})
    with pytest.raises(ValueError, match=r"columns \['city'\] hold .* margrave\.tables\.TableModel"):
        read_features(BaseEstimator(), frame, reset=True)
