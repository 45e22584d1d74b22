"""Formats that type their cells, and data in memory: a typed cell keeps its value."""

import datetime
import gzip
import json
import os
import pickle
import subprocess
import sys
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import arff

from margrave.runtime.errors import InputError
from margrave.tables.files import streams
from margrave.tables.files.frames import as_table
from margrave.tables.files.reading import read_batches, read_table
from margrave.tables.table import MIXED, ReadOptions

DAY = datetime.datetime(2024, 1, 25)
COLUMNS = {
    "city": ["São Paulo", "Köln", "NA"],
    "weight": [1.234567890123e-10, None, 0.1234567890123456],
    "count": [7, 0, -3],
    "joined": [DAY, DAY + datetime.timedelta(hours=30), DAY],
    "paid": [True, False, None],
}
ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]


def values(table):
    """Each column's cells, with a mixed cell as the value of its one field."""

    def value(cell):
        filled = [each for each in cell.values() if each is not None] if isinstance(cell, dict) else [cell]
        assert len(filled) <= 1
        return filled[0] if filled else None

    return {name: list(map(value, table.cells(name).to_pylist())) for name in table.names}


@pytest.fixture
def workbook(tmp_path):
    def workbook(rows, edit=lambda book, sheet: None):
        with xlsxwriter.Workbook(tmp_path / "data.xlsx", {"default_date_format": "dd/mm/yyyy hh:mm"}) as book:
            book.add_worksheet("Notes").write(0, 0, "Read me")
            sheet = book.add_worksheet("Data")
            sheet.write(1, 1, "Members")
            for number, row in enumerate(rows, 3):
                sheet.write_row(number, 1, row)
            edit(book, sheet)
        return tmp_path / "data.xlsx"

    return workbook


def test_excel(workbook):
    table = read_table(path := workbook(ROWS))
    assert values(table) == COLUMNS
    assert table.rows.tolist() == [5, 6, 7] and table.frame["count"].type == pa.int64()
    with pytest.raises(InputError, match=r"no sheet 'Dta'\. Did you mean 'Data'"):
        read_table(path, ReadOptions(sheet="Dta"))


def test_an_excel_number_beside_text_stays_a_number(workbook):
    table = read_table(workbook([["x", 2020], [1.125, 1], ["2,5", 2], [DAY, 3], [3.375, 4]]), expected=["x"])
    assert table.frame["x"].type == MIXED
    assert values(table) == {"x": [1.125, "2,5", DAY, 3.375], "2020": [1, 2, 3, 4]}


def test_a_header_of_two_merged_rows_over_words(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "two.xlsx") as book:
        sheet = book.add_worksheet()
        for cells, name in ("A1:A2", "g"), ("B1:C1", "Answers"), ("D1:D2", "y"):
            sheet.merge_range(cells, name)
        sheet.write_row(1, 1, ["q1", "q2"])
        for at in range(12):
            sheet.write_row(2 + at, 0, ["uv"[at % 2], "yes", "no", "ab"[at % 2]])
    table = read_table(tmp_path / "two.xlsx", expected=["y"])
    assert (table.names, len(table)) == (["g", "q1", "q2", "y"], 12)


def test_a_merged_cell_fills_its_range(workbook):
    def merge(_, sheet):
        sheet.merge_range(0, 1, 0, 3, "A title")
        sheet.merge_range(4, 3, 8, 3, "a")
        sheet.merge_range(9, 3, 13, 3, "b")
        sheet.merge_range(14, 1, 14, 2, "")
        sheet.write_row(14, 1, [7, None, "c"])
        sheet.merge_range(15, 1, 15, 3, "From our own books")

    table = read_table(workbook([["x", "y", "label"], *([at, at % 3] for at in range(10))], merge))
    assert values(table)["label"] == list("aaaaabbbbbc") and values(table)["y"][-1] == 7
    assert table.source.skipped == {"above the table": 2, "below the table": 1}


@pytest.mark.parametrize(("cell", "text"), [("XFD1048576", "x"), ("Z1048576", " ")])
def test_a_stray_cell_far_away_is_refused(workbook, cell, text):
    with pytest.raises(InputError, match="stray cell"):
        read_table(workbook(ROWS, lambda _, sheet: sheet.write(cell, text)))


def test_a_cell_far_away_that_is_only_formatted_does_no_harm(workbook):
    path = workbook(
        ROWS, lambda book, sheet: sheet.write_blank("Z1048576", None, book.add_format({"bold": 1}))
    )
    assert values(read_table(path)) == COLUMNS


def test_excel_errors_and_durations(workbook, tmp_path):
    def edit(book, sheet):
        sheet.write_formula(5, 1, "=1/0", None, "#DIV/0!")
        sheet.write_column(4, 2, [1.5, 0.25, 2], book.add_format({"num_format": "[h]:mm"}))

    path = workbook([["x", "took"], [1.5], [], [2.5]], edit)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "spilt.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    expected = {"x": [1.5, None, 2.5], "took": [129_600, 21_600, 172_800]}
    assert values(read_table(path)) == values(read_table(tmp_path / "spilt.xlsx")) == expected


def test_opendocument(tmp_path):
    spaces = " ".join(
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in ("office", "table")
    )
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    rows = "".join(f"<table:table-row>{cell(at)}{cell(at / 8)}</table:table-row>" for at in (7, 9))
    sheet = f'<office:spreadsheet><table:table table:name="Data">{rows}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(tmp_path / "data.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml", f"<office:document {spaces}><office:body>{sheet}</office:body></office:document>"
        )
    assert values(read_table(tmp_path / "data.ods")) == {"column1": [7, 9], "column2": [0.875, 1.125]}


def test_parquet(tmp_path, save):
    india = pa.array([DAY] * 3, pa.timestamp("ns", "+05:30"))
    odd = {
        "at": india,
        "price": [Decimal("1.10")] * 3,
        "home": [{"town": "Ulm"}, None, {}],
        "tags": [[1]] * 3,
    }
    pq.write_table(pa.table(COLUMNS | odd), tmp_path / "data")
    expected = {"at": [DAY] * 3, "price": [1.1] * 3, "home.town": ["Ulm", None, None], "tags": ["[1]"] * 3}
    assert values(read_table(tmp_path / "data")) == COLUMNS | expected
    assert values(read_table(save(gzip.compress((tmp_path / "data").read_bytes())))) == COLUMNS | expected


@pytest.mark.parametrize("name", [None, "customer"])
def test_a_pandas_index_is_marked_or_left_out(tmp_path, name):
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5]}, pd.Index([9, 2, 4], name=name))
    frame.to_parquet(tmp_path / "data")
    assert read_table(tmp_path / "data").source.index_columns == [name or "__index_level_0__"]
    assert as_table(pa.Table.from_pandas(frame)).source.index_columns == [name or "__index_level_0__"]
    assert as_table(frame).names == ["x"]


def test_json(save):
    columns = COLUMNS | {"joined": ["2024-01-25"] * 3}
    records = pa.table(columns).to_pylist()
    lines = "\n".join(map(json.dumps, records))
    for text in lines, lines.replace("null", "NaN").replace("NaN", "null", 1), json.dumps(records, indent=2):
        assert values(read_table(save(text))) == columns
    assert values(read_table(save('{"a": {"b": 1, "c": {"d": 2}}}'))) == {"a.b": [1], "a.c.d": [2]}


@pytest.mark.parametrize("row", [1, 3, 150])
def test_an_object_among_plain_values_is_refused_by_its_row(save, small_blocks, row):
    lines = ['{"price": 2.5, "y": 1}'] * 200
    lines[row - 1] = '{"price": {"amount": 1}, "y": 1}'
    with pytest.raises(InputError, match=f"'price' holds an object in row {row},"):
        read_table(save("\n".join(lines)))


def test_a_new_key_in_each_row_is_refused(save):
    with pytest.raises(InputError, match="11,000 columns"):
        read_table(save("".join(f'{{"k{at}":1}}\n' for at in range(11_000))))


def test_a_field_that_later_json_rows_lack_is_empty(save, small_blocks):
    batches = list(read_batches(save('{"a": 1, "b": "x"}\n' + '{"a": 2}\n' * 200)))
    assert batches[-1].frame.to_pylist()[0] == {"a": 2, "b": None}


CELLS = st.sampled_from([None, 7, 2.5, "007", "2024-01-25", "é", 10**17 + 1, 10**30, -(2**53) - 1])


@given(st.lists(st.tuples(st.dictionaries(st.sampled_from("ab"), CELLS), st.integers(1, 6)), max_size=6))
def test_no_cut_changes_a_json_value(tmp_path_factory, runs):
    records = [{"a": None, "b": None}] + [record for record, count in runs for _ in range(count)]
    path = tmp_path_factory.mktemp("json") / "data"
    path.write_text("\n".join(map(json.dumps, records)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "FIRST_BLOCK", 30)
        patch.setattr(streams, "BLOCK", 40)
        read = values(read_table(path))
    for name in "ab":
        for cell, written in zip(read[name], (record.get(name) for record in records), strict=True):
            assert cell == written or (cell == str(written) and abs(written) > 2**53)


def test_npz(tmp_path):
    np.savez(tmp_path / "data.npz", X=[[1, 2], [3, 5]], y=[b"a", b"b"], feature_names=["p", "q"])
    table = read_table(tmp_path / "data.npz")
    assert (values(table), table.source.target) == ({"p": [1, 3], "q": [2, 5], "y": ["a", "b"]}, "y")
    np.save(tmp_path / "data.npy", np.array([[1.5, 2]], ">f4"))
    assert values(read_table(tmp_path / "data.npy")) == {"column1": [1.5], "column2": [2]}
    np.savez(tmp_path / "pickled.npz", X=np.array([[{}]], object))
    with pytest.raises(InputError, match="allow_pickle"):
        read_table(tmp_path / "pickled.npz")


ARFF = r"""% Made up
@RELATION 'our members'
@attribute 'body weight' REAL
@attribute class{0,1}
@attribute remark string
@attribute joined date "dd/MM/yyyy"

@data
70.5,1,fine,25/01/2024
? , 0, 'it\'s 5%, \n?', ? % A comment
{0 -3, 2 "?", 3 25/01/2024}
"""


def test_arff(save):
    table = read_table(save(ARFF))
    assert values(table) == {
        "body weight": [70.5, None, -3],
        "class": ["1", "0", "0"],
        "remark": ["fine", "it's 5%, \n?", "?"],
        "joined": [DAY, None, DAY],
    }
    assert pa.types.is_dictionary(table.cells("class").type)
    assert (table.source.target, table.rows.tolist()) == ("class", [9, 10, 11])


def test_arff_agrees_with_scipy(save, small_blocks):
    random = np.random.default_rng(0)
    rows = "".join(
        f"{random.normal()!r},{random.integers(9)},{random.choice(list('ab'))}\n" for _ in range(99)
    )
    path = save("@relation r\n@attribute x numeric\n@attribute n integer\n@attribute y {a,b}\n@data\n" + rows)
    data = arff.loadarff(path)[0]
    expected = {"x": data["x"].tolist(), "n": data["n"].tolist(), "y": data["y"].astype(str).tolist()}
    assert values(read_table(path)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ARFF + "1,1\n", "row 12 has 2 cells, not 4"),
        (ARFF + "{9 1}\n", "row 12 is not pairs"),
        (ARFF + "1,1,a,?,{2}\n", "row 12 has a weight"),
        (ARFF.replace("string", "relational"), "line 5 declares no"),
    ],
    ids=range(4),
)
def test_faulty_arff(save, text, message):
    with pytest.raises(InputError, match=message):
        read_table(save(text))


def test_a_folder_of_texts(save, tmp_path):
    files = {
        "README": "About",
        "ham/10.txt": "See you",
        "ham/2.txt": "Köln",
        "ham/.DS_Store": "x",
        "spam/1": "",
    }
    files |= {"spam/deep/2.txt": "Win,\nnow".encode("utf-16"), "spam/z.png": bytes(range(256)) * 9}
    for name, contents in files.items():
        save(contents, name)
    table = read_table(tmp_path)
    assert values(table) == {
        "file": ["ham/2.txt", "ham/10.txt", "spam/1", "spam/deep/2.txt"],
        "text": ["Köln", "See you", "", "Win,\nnow"],
        "label": ["ham", "ham", "spam", "spam"],
    }
    assert (table.source.target, table.source.index_columns, table.source.skipped.total()) == (
        "label",
        ["file"],
        2,
    )
    assert read_table(tmp_path / "ham").names == ["file", "text"]
    with pytest.raises(InputError, match=r"\*\.csv"):
        read_table(save("a,b\n1,2\n", "parts/1.csv").parent)


@pytest.mark.parametrize(
    "wrap",
    [
        dict,
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pd.DataFrame(columns).astype(object),
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        pa.record_batch,
        lambda columns: pa.table(columns).to_pylist(),
    ],
)
def test_data_in_memory(wrap):
    assert values(pickle.loads(pickle.dumps(as_table(wrap(COLUMNS))))) == COLUMNS


def test_odd_data_in_memory():
    mixed = [1.125, "2,5", pd.NA, pd.NaT, np.nan, np.int8(3), pd.Timestamp(DAY), Decimal("0.5"), 10**17 + 1]
    assert values(as_table(pd.DataFrame({"x": mixed})))["x"] == [
        *[1.125, "2,5", None, None, None, 3, DAY, 0.5, "100000000000000001"]
    ]
    frame = pd.DataFrame({"a": pd.Categorical([7, None]), "b": pd.arrays.SparseArray([0, 1])})
    assert values(as_table(frame.set_axis(["a", "a"], axis=1))) == {"a": ["7", None], "a_2": [0, 1]}
    assert values(as_table({"x": 1.5, "kind": "a"})) == {"x": [1.5], "kind": ["a"]}
    assert values(as_table([[1, "a"], [2.5, None]])) == {"column1": [1, 2.5], "column2": ["a", None]}
    assert values(as_table(["some text"])) == {"column1": ["some text"]}
    with pytest.raises(InputError, match="from 1 to 2 cells"):
        as_table({"a": [1], "b": [1, 2]})
    with pytest.raises(InputError, match="not 1D"):
        as_table([1, 2])


FORKED = """
import multiprocessing, pathlib, sys
import pandas as pd, pyarrow as pa
from margrave.tables.files.frames import as_table
from margrave.tables.files.writing import write_file

def count(folder):
    columns = {"x": [1.5, 2.5] * 20_000, "y": ["a,b", "c"] * 20_000}
    paths = [folder / name for name in ("t.csv", "t.parquet", "t.jsonl")]
    for path in paths:
        write_file([pa.table(columns)], path)
    inputs = [*paths, folder / "data.xlsx", folder / "data.svm", columns, pd.DataFrame(columns)]
    counts = [len(as_table(data)) for data in inputs]
    assert "polars" not in sys.modules
    return counts

folder = pathlib.Path(sys.argv[1])
in_parent = count(folder)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(count, [folder]).get(100) == in_parent == [40_000] * 3 + [3] + [40_000] * 3
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
def test_a_forked_child_reads_and_writes(workbook, save):
    save("1 1:0.5 2:0.25 3:0.125\n" * 40_000, "data.svm")
    subprocess.run([sys.executable, "-c", FORKED, workbook(ROWS).parent], check=True)
