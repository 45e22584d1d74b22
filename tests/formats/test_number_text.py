"""Printing and parsing, against Python's own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave.formats.number_text import parse_lists, printed

DOUBLES = st.lists(st.floats(allow_nan=False, allow_infinity=False))


@given(DOUBLES)
def test_printing_keeps_every_bit(values):
    assert (
        np.array([float(word) for word in printed(np.array(values)).to_pylist()]).tobytes()
        == np.array(values).tobytes()
    )


@given(
    st.lists(DOUBLES), st.sampled_from(["%r", "%.17g", "%+.8e", "%#.0f"]), st.sampled_from([" ", ",\r\n\t"])
)
def test_parsing_agrees_with_python(lists, style, gap):
    words = [[style % value for value in values] for values in lists]
    parsed = parse_lists([f" {gap.join(own)}\n".encode() for own in words])
    assert [values.tolist() for values in parsed] == [list(map(float, own)) for own in words]


@pytest.mark.parametrize("word", [b"1_0", b"0x10", b"1e", b".Inf", b"1.2.3", b"\xff"])
def test_any_other_word_is_refused(word):
    with pytest.raises(ValueError):
        parse_lists([b"1 " + word])
