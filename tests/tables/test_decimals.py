"""The compiled reader of CSV numbers gives Python's own numbers, or leaves the block alone."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave import numerals
from margrave.tables import decimals, delimited, read_table, streams
from margrave.tables.decimals import split_numbers

NUMBER = r"[-+]?([0-9]{1,7}\.?[0-9]{0,8}|\.[0-9]{1,15})([eE]-[0-9]{1,2})?"


@given(st.lists(st.from_regex(NUMBER, fullmatch=True), min_size=1))
def test_numbers_are_rounded_as_python_rounds_them(cells):
    split = split_numbers("".join(f"{cell}\n" for cell in cells).encode(), ",", [True])
    assert split.numbers.tobytes() == np.array(list(map(float, cells))).tobytes()


@pytest.mark.parametrize(
    "row",
    ["1e,2", "-,2", ".,2", "1.2.3,2", " 1,2", "1", "1,2,3", "", '"1",2', "1\r,2", "1" * 20 + ",2"],
)
def test_anything_else_is_left_to_polars(row):
    assert split_numbers(f"1.5,2.5\n{row}\n".encode(), ",", [True, True]) is None


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_reads_the_same_either_way(tmp_path, monkeypatch, end):
    rows = [
        f"{at / 8},{['é', '', ' b'][at % 3]},{'' if at % 7 == 0 else -at},{at % 2}" for at in range(1, 400)
    ]
    rows[200], rows[300] = "1e3,c,NA,1", ",,,"
    (path := tmp_path / "data.csv").write_bytes(end.join(["x,word,y,z", *rows]).encode())
    monkeypatch.setattr(streams, "FIRST_BLOCK", 400)
    monkeypatch.setattr(streams, "BLOCK", 300)
    expected, splits = read_table(path), []
    monkeypatch.setattr(numerals, "_PIECE_BYTES", 100)
    monkeypatch.setattr(delimited, "COMPILED_AFTER", 0)
    monkeypatch.setattr(
        decimals, "split_numbers", lambda *given: splits.append(split_numbers(*given)) or splits[-1]
    )
    found = read_table(path)
    assert 10 < sum(split is not None for split in splits) < len(splits)
    assert found.frame.equals(expected.frame) and found.frame["y"].dtype == pl.Float64
    assert found.rows.tolist() == expected.rows.tolist()
