"""What is written reads back the same, and text stays text."""

import csv
import datetime
import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave.runtime.errors import InputError
from margrave.tables.files.values import column_of
from margrave.tables.files.writing import write_file, write_stream


class Terminal(io.BytesIO):
    def isatty(self):
        return True


def written(columns, form="csv", stream=io.BytesIO, **options):
    frame = pa.table(columns)
    write_stream([frame[:1], frame[:0], frame[1:]], output := stream(), form, **options)
    return output.getvalue().decode(options.get("encoding", "utf-8").removesuffix("-sig"))


FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@given(st.lists(st.tuples(FLOATS, st.text(st.sampled_from('a ,"\n\r\t\\é\x9b'))), min_size=1, max_size=5))
def test_cells_read_back_exactly(rows):
    rows = [(number, f"<{text}") for number, text in rows]
    columns = {"x": [number for number, _ in rows], 'a,"b': [text for _, text in rows]}
    for form, separator in ("csv", ","), ("tsv", "\t"):
        header, *body = csv.reader(io.StringIO(written(columns, form), newline=""), delimiter=separator)
        assert (header, [(float(number), text) for number, text in body]) == (list(columns), rows)
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    assert json.loads(written(columns, "json")) == records
    assert list(map(json.loads, written(columns, "jsonl").splitlines())) == records


def test_each_type():
    day = datetime.datetime(2024, 1, 25)
    columns = {
        "float": [1.0, float("nan")],
        "whole": [None, -7],
        "truth": [True, None],
        "label": pa.array(["a", ""]).dictionary_encode(),
        "time": [day, day + datetime.timedelta(seconds=60.5)],
        "mixed": column_of([7, "x"]),
    }
    assert written(columns).splitlines()[1:] == [
        "1.0,,true,a,2024-01-25,7",
        'nan,-7,,"",2024-01-25 00:01:00.500000,x',
    ]
    assert [list(row.values()) for row in json.loads(written(columns, "json"))] == [
        [1.0, None, True, "a", "2024-01-25", 7],
        [None, -7, None, "", "2024-01-25 00:01:00.500000", "x"],
    ]


def test_a_spreadsheet_runs_no_cell():
    cells = ["=1+1", " @SUM(A1)", "-cmd", "\u3000＝1", "-1.5", "+", "-5%"]
    assert written({"=name": cells}).splitlines() == [
        "'=name",
        *(f"'{cell}" for cell in cells[:4]),
        *cells[4:],
    ]


@pytest.mark.parametrize("form", ["csv", "json", "jsonl"])
def test_a_terminal_gets_no_control_character(form):
    assert not {"\x1b", "\x9b", "\x7f"} & set(written({"a\x9b": ["\x1b[2J\x9b\x7f"]}, form, Terminal))


def test_the_encoding_can_be_chosen():
    columns = {"标签": ["好评", "差评"]}
    assert written(columns, encoding="utf-8-sig") == "\ufeff标签\n好评\n差评\n"
    assert written(columns, encoding="gb18030") == written(columns, encoding="utf-16") == "标签\n好评\n差评\n"
    with pytest.raises(InputError, match="cp1252 has no '标'"):
        written(columns, encoding="cp1252")


def test_files_are_written_by_their_names(tmp_path):
    frames = [pa.table({"x": [1], "y": [1]}), pa.table({"x": [2.5], "y": ["a"]})]
    write_file(frames, tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {"x": [1, 2.5], "y": ["1", "a"]}
    write_file(frames, tmp_path / "out.tsv.gz")
    assert gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()) == b"x\ty\n1\t1\n2.5\ta\n"
    with pytest.raises(InputError, match=r"Cannot write a table as \.xlsx"):
        write_file(frames, tmp_path / "out.xlsx")
    assert len(list(tmp_path.iterdir())) == 2
