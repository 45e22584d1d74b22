import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from margrave.inputs.scores import accuracy
from margrave.inputs.targets import read_labels, read_targets, read_weights


@given(st.sampled_from(["i1", "u1", "i4", "i8", "u8", "f8", "U4", "O"]), st.sampled_from([5, 300]), st.data())
def test_labels_are_coded_as_numpy_would(dtype, rows, data):
    distinct = data.draw(st.lists(st.integers(0 if "u" in dtype else -128, 127), min_size=1, max_size=5))
    y = np.resize(distinct, rows).astype(dtype)
    for ours, theirs in zip(read_labels(None, y, rows), np.unique(y, return_inverse=True), strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, np.nan, 1], "no label at row 1"),
        (pd.Series(["a", "b", None], dtype="string"), "no label at row 2"),
        ([0, 0.5, 1], "continuous values such as 0.5"),
        ([1, "a", 2], "int, str"),
        ([1, b"a", 2], "bytes, int"),
        (np.ma.array([0, 1, 1], mask=[0, 0, 1]), "masked at row 2"),
        ([0, 1], "inconsistent numbers of samples: 3 and 2"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        read_labels(None, y, 3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, np.inf], "infinity at row 1"),
        (["a", "b"], "Use a classifier"),
        (np.array([1, "NaT"], "m8[s]"), "NaN at row 1"),
    ],
)
def test_bad_targets(y, message):
    with pytest.raises(ValueError, match=message):
        read_targets(None, y, 2)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative at row 1"),
        ([0, 0], "zero"),
        ([1], "shape"),
        ([1, np.nan], "NaN"),
        (np.ma.array([1.0, 1], mask=[0, 1]), "masked at row 1"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        read_weights(weights, 2)


@pytest.mark.parametrize("rare", ["a", "m", "zebra"])
def test_a_label_that_stands_once_among_many_is_found(rare):
    y = np.array(["b", "x"] * 3000 + [rare, "b"])[::-1]
    classes, codes = read_labels(None, y, len(y))
    assert classes.tolist() == sorted(["b", "x", rare])
    assert (classes[codes] == y).all()


def test_long_labels_of_variable_width_keep_their_rows():
    y = np.array([f"{letter}: a label too long to lie in the array" for letter in "cab" * 500 + "d"], "T")
    classes, codes = read_labels(None, y, len(y))
    assert classes.dtype == y.dtype and classes[codes].tolist() == y.tolist()


def test_huge_labels_in_a_list_are_not_rounded_together():
    y = [2**63 + 1, 2**63 + 3, -1]
    assert np.take(*read_labels(None, y, 3)).tolist() == y


def test_a_long_series_of_categories_has_only_the_classes_that_it_holds():
    y = pd.Series(pd.Categorical(["z", "b"] * 200, ["unused", "z", "m", "b"]))
    classes, codes = read_labels(None, y, len(y))
    assert classes.tolist() == ["b", "z"] and codes.tolist() == [1, 0] * 200


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [False, False, True, True], [2.0, 2.0, 5.0, 5.0], "aabb"])
def test_labels_of_object_type_are_scored(labels):
    y = pd.Series(list(labels), dtype=object)
    for predicted in y.to_numpy(), np.array(list(labels)):
        assert accuracy(None, y, predicted) == 1
        assert accuracy(None, y, predicted[[0, 2, 2, 3]], [1, 5, 1, 1]) == 3 / 8


def test_text_is_not_scored_against_numbers():
    with pytest.raises(ValueError, match="labels such as '0'"):
        accuracy(None, ["0", "1"], np.array([0, 1]))
