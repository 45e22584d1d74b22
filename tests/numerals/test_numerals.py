"""The compiled loops against Python's own `float` and `%`."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margrave import numerals
from margrave.numerals.reading import read_list
from margrave.numerals.writing import SHORTEST, WHOLE, write_numbers

COUNT = int(os.environ.get("MARGRAVE_STRESS", 20)) * 250
generator = np.random.default_rng(0)
TENS = np.array([float(f"1e{exponent}") for exponent in range(-90, 90)])
SAMPLES = {
    "any bits": generator.normal(size=COUNT) * 10.0 ** generator.uniform(-90, 90, COUNT),
    "everyday": generator.normal(size=COUNT) * 10.0 ** generator.uniform(-6, 14, COUNT),
    "float32": generator.normal(size=COUNT).astype(np.float32).astype(float),
    "short": generator.integers(-(10**7), 10**7, COUNT) / 10.0 ** generator.integers(9, size=COUNT),
    "ties": generator.integers(2**22, size=COUNT) / 2.0 ** generator.integers(18, size=COUNT),
    "powers of ten": np.hstack([TENS, np.nextafter(TENS, 0), np.nextafter(TENS, np.inf), 0.0, -0.0]),
    "powers of two": 2.0 ** np.arange(-300, 300),
}


def written(value, digits):
    """None where the loop hands the number back."""
    out, none = np.empty(24, np.uint8), np.frombuffer(b"", np.uint8)
    arguments = np.array([value]), np.zeros(1, np.uint8), np.array([digits]), none, np.zeros(2, int), out
    return None if (length := write_numbers(*arguments)) < 0 else out[:length].tobytes().decode()


def read(text):
    values = np.empty(len(text) // 2 + 1)
    count = read_list(np.frombuffer(text.encode() + b"\n", np.uint8), values)
    return None if count < 0 else [value.hex() for value in values[:count].tolist()]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("digits", [6, 9, 17])
def test_fixed_digits_are_pythons_both_ways(name, digits):
    values, handed_back = SAMPLES[name].tolist(), 0
    for value in values:
        text = f"{value:.{digits}g}"
        ours, back = written(value, digits), read(text)
        assert ours in (text, None) and back in ([float(text).hex()], None)
        handed_back += None in (ours, back)
    assert handed_back < len(values) / 100


@pytest.mark.parametrize("name", SAMPLES)
def test_the_shortest_form_is_pythons(name):
    """Otherwise a model's file would depend on whether the process had loaded Numba."""
    values = SAMPLES[name].tolist()
    texts = [written(value, SHORTEST) for value in values]
    assert all(text in (repr(value), None) for text, value in zip(texts, values, strict=True))
    assert texts.count(None) < len(values) / (2 if name == "powers of two" else 20)


@settings(max_examples=500)
@given(st.floats(), st.integers(1, 17))
def test_any_double_is_written_right_or_handed_back(value, digits):
    assert written(value, digits) in (f"{value:.{digits}g}", None)
    assert written(value, SHORTEST) in (repr(value), None)
    assert (text := written(value, WHOLE)) is None or text == str(int(value))


@settings(max_examples=1000)
@given(
    st.text("0123456789.eE+- ,\n\0na", max_size=9) | st.from_regex(r"-?[0-9]{1,12}\.[0-9]{0,12}(e-?[0-9]+)?")
)
def test_any_text_is_read_right_or_handed_back(text):
    if (ours := read(text)) is not None:
        assert ours == [float(word).hex() for word in text.replace(",", " ").split()]


@pytest.mark.parametrize("rare", [1.0, 1e300, 5e-324, np.inf])
def test_python_does_what_the_loops_hand_back(rare):
    values = np.append(generator.integers(-999, 999, 70_000) / 8, rare)
    kinds, formats = np.arange(len(values), dtype=np.uint8) % 2, ["%r, ", "%.9g\n"]
    text = numerals.render(values, kinds, formats)
    assert text.decode() == "".join(formats[at % 2] % value for at, value in enumerate(values.tolist()))
    assert numerals.parse(text + b" 9007199254740993.0").tolist() == [*values.tolist(), 2.0**53]
    for word in b"1_0", b"1-2", b"1e", b".":
        with pytest.raises(ValueError):
            numerals.parse(text + word)
