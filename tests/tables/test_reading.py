"""A file as people really save it reads the same as a clean one."""

import datetime
import gzip
import io
import json
import sys

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from margrave.tables import ReadOptions, read_batches, read_table, streams
from margrave.tables.examples import prepare

HEADER = ["city", "weight", "income", "joined", "label"]
ROWS = [
    ["São Paulo", "70.5", "12000.5", "2024-01-25", "yes"],
    ["Köln", "-80.25", "32000", "2024-02-15", "no"],
    ["São Paulo", "", "2000.75", "2024-03-05", "yes"],
    ["Köln", "90.5", "52000.25", "2024-04-01", "no"],
    ["São Paulo", "75", "42000.5", "2024-05-13", "no"],
    ["Köln", "61.125", "900", "2024-06-30", "yes"],
]
CLEAN = "".join(",".join(row) + "\n" for row in [HEADER, *ROWS])
BODY = CLEAN.partition("\n")[2]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def save(contents, name="data.csv"):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return tmp_path / name

    return save


def assert_clean(table, target="label"):
    examples = prepare(table, target)
    assert [column.kind for column in examples.columns[:5]] == [
        "category",
        "number",
        "number",
        "date",
        "target",
    ]
    city, weight, income, joined = examples.values.values()
    assert [examples.columns[0].levels[code] for code in city] == [row[0] for row in ROWS]
    np.testing.assert_array_equal(weight, [70.5, -80.25, np.nan, 90.5, 75, 61.125])
    np.testing.assert_array_equal(income, [12000.5, 32000, 2000.75, 52000.25, 42000.5, 900])
    np.testing.assert_array_equal(joined, [np.datetime64(row[3]).astype(int) for row in ROWS])
    assert examples.target.classes[examples.target.values].tolist() == [row[4] for row in ROWS]


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("000", ".000"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "gzip": gzip.compress(CLEAN.encode()),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "many blank lines first": "\n" * 400 + CLEAN,
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Members, by city\n\n" + CLEAN,
    "padded title": "Members;;;;\n;;;;\n" + GERMAN,
    "export details": "# Exported: 2024-07-01\nSource:,accounts\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "group headings": "Who,Measures,,When,\n" + CLEAN,
    "units": CLEAN.replace("label\n", "label\n,kg,EUR,,\n"),
    "total": CLEAN + "Total,216.875,140902,,\n\nSource: our own books\n",
    "blank rows": "\n" + CLEAN.replace("yes\n", "yes\n\n   \n,,,,\n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quoted and spaced": "".join(" , ".join(f'"{cell}"' for cell in row) + "\n" for row in [HEADER, *ROWS]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on the rows only": CLEAN[: -len(BODY)] + BODY.replace("\n", ",\n"),
    "header in capitals": CLEAN[: -len(BODY)].upper() + BODY,
    "a label in capitals": CLEAN.replace("yes", "YES", 1),
    "decomposed accent": CLEAN.replace("ö", "o\u0308", 1),
    "question mark": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "spreadsheet error": CLEAN.replace(",,", ",#DIV/0!,"),
    "Markdown": f"```csv\n{CLEAN}```\n",
    "no last line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_like_the_clean_file(save, variant):
    assert_clean(read_table(save(VARIANTS[variant])))


@pytest.mark.parametrize("text", [BODY, GERMAN.partition("\n")[2], "Members\n" + BODY])
def test_no_header(save, text):
    table = read_table(save(text))
    assert table.frame.columns == ["column1", "column2", "column3", "column4", "column5"]
    assert_clean(table, "last")


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("colour,size\nred,big\nred,small\nblue,big\nred,big\n", ["colour", "size"], 4),
        ("red,big\nred,small\nblue,big\n", ["column1", "column2"], 3),
        ("0,1,2\n0.5,1.5,1\n0.2,1.1,0\n0.1,1.7,1\n", ["0", "1", "2"], 3),
        ("0,1,2\n5,1,1\n2,1,0\n1,7,1\n", ["column1", "column2", "column3"], 4),
        ("1,,,2\n5,1,1,2\n2,1,0,3\n1,7,1,4\n", ["column1", "column2", "column3", "column4"], 4),
        ("5.1,3.5,setosa", ["column1", "column2", "column3"], 1),
        (" 1.5  2.5 a\n10.5  3.5 b\n", ["column1", "column2", "column3"], 2),
        ('"a","b"\n"1",0.5,x\n"2",0.7,y\n', ["column1", "a", "b"], 2),
        ("a,a,,b\n1,2,3,4\n", ["a", "a_2", "column3", "b"], 1),
        ('text\n"one, two"\nthree four\n', ["text"], 2),
        ("name,staff\nShell,90\nBP,70\nTotal,100\n", ["name", "staff"], 3),
        ("id,x,y\n1,5,6\n2,7,8\nC-77,,\n", ["id", "x", "y"], 3),
        ("^a$,*\n1,2\n", ["^a$", "*"], 1),
    ],
)
def test_layouts(save, text, names, rows):
    table = read_table(save(text))
    assert (table.frame.columns, len(table)) == (names, rows)


def test_whatever_is_skipped_is_told(save):
    notes = " ".join(read_table(save("Members\n" + VARIANTS["total"])).source.notes)
    assert "'Members'" in notes and "row 9" in notes and "'Source: our own books'" in notes


def test_a_repeated_name_is_told(save):
    assert "'a_2'" in read_table(save("a,a\n1,2\n")).source.notes[0]


def test_row_numbers_stay_out_when_rows_without_a_target_do(save):
    rows = "".join(f"{at},{at % 7},{'' if at == 9 else at // 20}\n" for at in range(40))
    assert list(prepare(read_table(save(",x,y\n" + rows)), "y").values) == ["x"]


def test_tensorflow_header(save):
    table = read_table(save("3,2,low,high\n1.5,2,0\n2.5,1,1\n3.5,1,1\n"))
    assert prepare(table, None).target.values.tolist() == [0, 1, 1]


def test_stray_quotes_in_a_tsv_swallow_no_rows(save):
    texts = ['"Hi there', 'it is 5" long', '"so" she said', 'the end"']
    table = read_table(save("".join(f"{label}\t{text}\n" for label, text in zip("abab", texts, strict=True))))
    assert table.frame["column2"].to_list() == texts


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва большой город", "Хорошая погода сегодня", "Очень плохое обслуживание"]),
        ("cp932", ["東京は大きな都市です", "今日は天気がいいですね", "サービスがとても悪い"]),
        ("cp1252", ["crème brûlée", "£5", "niño’s"]),
        ("cp1252", ["très élevé", "Århus", "25 °C"] * 30),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk"] * 30),
        ("cp1250", ["muž", "žena", "Přerov"]),
        ("cp1254", ["İstanbul", "Muğla", "Eskişehir"]),
        ("gbk", ["北京", "上海", "广州"]),
        ("utf-8", ["👩‍🔬 ✅", "55 ℃, 31 µm", "№ 23"]),
    ],
)
def test_encodings(save, encoding, words):
    text = "words;x\n" + "".join(f"{word};1\n" for word in words)
    table = read_table(save(text.encode(encoding)))
    assert table.frame["words"].to_list() == words
    assert ("--encoding" in "".join(table.source.notes)) == (encoding != "utf-8")


def workbook(path, rows, *, notes_first=False):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        if notes_first:
            book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Members")
        for number, row in enumerate(rows, 3):
            sheet.write_row(number, 1, row)
    return path


TYPED = [[a, float(b) if b else None, float(c), datetime.date.fromisoformat(d), e] for a, b, c, d, e in ROWS]


def test_excel(tmp_path):
    path = workbook(tmp_path / "data.xlsx", [HEADER, *TYPED], notes_first=True)
    assert_clean(table := read_table(path))
    assert table.row_number(0) == 5
    with pytest.raises(ValueError, match=r"no sheet 'Dta'\. Did you mean 'Data'"):
        read_table(path, ReadOptions(sheet="Dta"))


def test_excel_numbers_keep_every_digit(tmp_path):
    numbers = [1.234567890123e-10, 0.1234567890123456, 3.0]
    table = read_table(workbook(tmp_path / "data.xlsx", [["x", "y"], *zip(numbers, "aba", strict=True)]))
    assert prepare(table, "y").values["x"].tolist() == numbers


def test_parquet_and_json(tmp_path, save):
    frame = pl.DataFrame(TYPED, HEADER, orient="row")
    frame.write_parquet(tmp_path / "data")
    assert_clean(read_table(tmp_path / "data"))
    assert_clean(read_table(save(frame.write_ndjson())))
    assert_clean(read_table(save(frame.write_ndjson().replace("null", "NaN"))))
    assert_clean(read_table(save(json.dumps(json.loads(frame.write_json()), indent=2))))
    assert read_table(save('{"a": {"b": 1, "c": {"d": 2}}}')).frame.row(0, named=True) == {
        "a.b": 1,
        "a.c.d": 2,
    }


def test_npz(tmp_path):
    np.savez(tmp_path / "data.npz", X=[[1, 2], [3, 5], [4, 9]], y=["a", "b", "a"], feature_names=["p", "q"])
    examples = prepare(read_table(tmp_path / "data.npz"), None)
    assert {name: cells.tolist() for name, cells in examples.values.items()} == {
        "p": [1, 3, 4],
        "q": [2, 5, 9],
    }
    np.savez(tmp_path / "pickled.npz", X=np.array([[{}]], object))
    with pytest.raises(ValueError, match="allow_pickle"):
        read_table(tmp_path / "pickled.npz")


@pytest.mark.parametrize("contents", [GERMAN.encode("utf-16"), gzip.compress(CLEAN.encode())])
def test_standard_input(monkeypatch, contents):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(contents)))
    assert_clean(read_table("-"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        ("\n ,\n", "is empty"),
        ("a,b\n", "no rows"),
        (CLEAN + "Köln,1,1,000,2024-01-01,no\n", "row 8 has 6 cells, not 5"),
        (CLEAN + '"Köln,1,1,2024-01-01,no\n' + BODY, "row 8 has a stray quote"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (bytes(range(256)) * 10, "not text"),
        ('{"a": 1}\n{"a": 2,}\n', "line 2 is not JSON"),
        ('{"a":' * 5000, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_faulty_file_is_refused_by_its_cause(save, contents, message):
    with pytest.raises(ValueError, match=message):
        read_table(save(contents))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "FIRST_BLOCK", 400)
    monkeypatch.setattr(streams, "BLOCK", 150)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_blocks_join_up(save, small_blocks, encoding):
    """Accents, gaps and cells of several lines appear only after the first block."""
    texts = ["plain"] * 50 + ['café\n"two",\n\nlines', "Köln", "x" * 200] * 20
    numbers = [at / 4 for at in range(len(texts))]
    frame = pl.DataFrame({"x": numbers, "text": texts, "y": [0, 1] * 55})
    path = save(frame.write_csv().replace("25.0,", "NA,").encode(encoding))
    assert len(list(read_batches(path))) > 10
    table, numbers[100] = read_table(path), None
    assert table.frame["text"].to_list() == texts
    assert table.frame["x"].to_list() == numbers
    assert table.rows.tolist() == list(range(2, 112))


@pytest.mark.parametrize("word", ["NA", "?", r"\N"])
def test_a_word_for_no_value_leaves_later_blocks_parsed(save, small_blocks, word):
    """A row that holds only that word is data, not a blank row."""
    rows = [f"{at}.5,{word if at % 5 == 1 else at}" for at in range(300)]
    rows[200] = f"{word},{word}"
    path = save("\n".join(["x,y", *rows]))
    assert [*read_batches(path)][-2].frame.dtypes == [pl.Float64, pl.Float64]
    expected = [None if at % 5 == 1 or at == 200 else at for at in range(300)]
    assert read_table(path).frame["y"].to_list() == expected


@pytest.mark.parametrize("names", [[f"x{at}" for at in range(900)], [*map(str, range(899)), "y"], []])
def test_a_wide_table(save, monkeypatch, names):
    monkeypatch.setattr(streams, "FIRST_BLOCK", 40_000)
    monkeypatch.setattr(streams, "BLOCK", 8000)
    cells = np.random.default_rng(0).normal(size=(30, 900)).round(2)
    table = read_table(save("\n".join(",".join(map(str, row)) for row in [names, *cells])))
    assert table.source.has_header == bool(names)
    np.testing.assert_array_equal(table.frame, cells)


@pytest.mark.parametrize("figures", [range(900), np.linspace(400, 700, 900)])
@pytest.mark.parametrize("at", [0, 450, 900])
def test_one_word_anywhere_marks_a_wide_header(save, figures, at):
    names = list(map(str, figures))
    names.insert(at, "label")
    cells = np.random.default_rng(0).integers(256, size=(30, 901))
    frame = read_table(save("\n".join(",".join(map(str, row)) for row in [names, *cells]))).frame
    assert (frame.columns, frame.height) == (names, 30)


def test_leading_zeros_outlast_the_first_block(save, small_blocks):
    path = save("x,y\n" + "".join(f"{at}.5,00{at % 3}\n" for at in range(300)))
    assert prepare(read_table(path), "y").target.classes.tolist() == ["000", "001", "002"]


def test_cells_longer_than_a_block(save, small_blocks):
    texts = ["a, b\n" * 100, "short", 'say "c;\n' * 100]
    path = save(pl.DataFrame({"x": [1, 2, 3], "text": texts}).write_csv())
    assert read_table(path).frame["text"].to_list() == texts


def test_a_late_slip_is_found_by_its_row(save, small_blocks):
    rows = [f"{at}.5,{at % 2}\n" for at in range(300)]
    rows[250] = "l2.5,0\n"
    with pytest.raises(ValueError, match=r"row 252, column 'x': 'l2\.5' is not a finite number"):
        prepare(read_table(save("x,y\n" + "".join(rows))), "y")


def test_a_field_that_later_json_rows_lack_is_empty(save, small_blocks):
    batches = list(read_batches(save('{"a": 1, "b": "x"}\n' + '{"a": 2}\n' * 200)))
    assert batches[-1].frame.row(0, named=True) == {"a": 2, "b": None}


@given(
    st.lists(st.text(st.sampled_from("ab ,;\"'\n\té"), max_size=8), min_size=3, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_quoted_text_comes_back_as_written(tmp_path_factory, texts, separator):
    texts = [f"<{text}>" for text in texts]
    path = tmp_path_factory.mktemp("quoted") / "data.csv"
    pl.DataFrame({"x": range(len(texts)), "text": texts, "y": 0.5}).write_csv(path, separator=separator)
    assert read_table(path).frame["text"].to_list() == texts


REAL = {
    "abalone.csv": ("rings", 4177, 8, None),
    "adult.csv.gz": ("income", 48842, 14, 2),
    "diamonds.csv.gz": ("price", 53940, 9, None),
    "mushroom.csv": ("edibility", 8124, 21, 2),
    "penguins.csv": ("species", 344, 7, 3),
    "pima_diabetes.csv": ("outcome", 768, 8, 2),
    "titanic.csv": ("survived", 891, 8, 2),
    "sms_spam.tsv": ("1", 5574, 1, 2),
    "iris_training.csv": (None, 120, 4, 3),
    "iris_test.csv": (None, 30, 4, 3),
    "heart_scale": (None, 270, 1, 2),
    "w8a.svm.gz": (None, 49749, 1, 2),
    "news20.svm.gz": (None, 11314, 1, 20),
    "letter.npz": (None, 20000, 16, 26),
    "california_housing.npz": (None, 20640, 8, None),
}


@pytest.mark.parametrize("name", REAL)
def test_real_tables(shared, name):
    target, *expected = REAL[name]
    examples = prepare(read_table(shared / "data" / "tables" / name), target)
    classes = examples.target.classes
    assert [len(examples), len(examples.values), None if classes is None else len(classes)] == expected
