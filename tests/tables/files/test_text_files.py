"""A text file as people really save it gives the same cells as a clean one."""

import bz2
import csv
import gzip
import io
import lzma
import sys
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave.runtime.errors import InputError
from margrave.tables.files import limits, streams
from margrave.tables.files.parts import table_files
from margrave.tables.files.reading import read_batches, read_table
from margrave.tables.table import ReadOptions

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


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def as_csv(rows, **dialect):
    csv.writer(buffer := io.StringIO(), **dialect).writerows(rows)
    return buffer.getvalue()


def rows_of(table):
    return [list(row.values()) for row in table.frame.to_pylist()]


def assert_clean(table, names=HEADER):
    assert table.names == names
    assert [[(cell or "").strip().replace(",", ".") for cell in row] for row in rows_of(table)] == ROWS


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "Zstandard": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(**{"folder/": "", "folder/data.csv": CLEAN, "__MACOSX/folder/._data.csv": "\0"}),
    "zip in gzip": gzip.compress(zipped(data=CLEAN)),
    "two files joined": CLEAN.replace("yes\n", "yes\n" + CLEAN[: -len(BODY)], 1),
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
    "Markdown": f"```csv\n{CLEAN}```\n",
    "no last line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_like_the_clean_file(save, variant):
    assert_clean(read_table(save(VARIANTS[variant])))


@pytest.mark.parametrize("text", [BODY, GERMAN.partition("\n")[2], "Members\n" + BODY])
def test_no_header(save, text):
    assert_clean(read_table(save(text)), [f"column{number}" for number in range(1, 6)])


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
        ("income,churn\n20.0,stay\n21.5,churn\n23.0,churn\n24.5,stay\n", ["income", "churn"], 4),
        ("x,kind\n0,a\n6,b\nx,kind\n1,a\n5,b\n2,a\n4,b\n", ["x", "kind"], 6),
        ("x,kind\n0,a\n\ufeffx,kind\n1,b\n", ["x", "kind"], 2),
        ("colour,size\n" + "red,big\nblue,small\n" * 5 + "colour,size\nred,big\n", ["colour", "size"], 11),
        ("red,big\nblue,small\n" * 5, ["column1", "column2"], 10),
        ("1 10:30\n2 11:45\n1 9:05\n", ["column1", "column2"], 3),
        ('"a b" 1 2\n"c"   3 4\ne 5 6\n', ["column1", "column2", "column3"], 3),
        ("a,b,c\n1,2\n3,4,5\n6,7,8\n", ["a", "b", "c"], 3),
        ("a,b\r\r\n1,2\r\r\n3,4\r\r\n", ["a", "b"], 2),
        ("land,1990,2000\nPeru,745,2666\nChad,37,80\nFiji,21,23\n", ["land", "1990", "2000"], 3),
        ("1990,2000\n1991,1995\n1980,2001\n1999,2004\n", ["column1", "column2"], 4),
        ("x,y,z\n-,-,\n1,2,a\n3,4,b\n5,6,a\n", ["x", "y", "z"], 3),
        ("^a$,*\n1,2\n", ["^a$", "*"], 1),
    ],
)
def test_layouts(save, text, names, rows):
    table = read_table(save(text))
    assert (table.names, len(table)) == (names, rows)


@pytest.mark.parametrize("last", [3, 20, 39])
def test_a_value_that_is_spelt_like_the_target_is_no_header(save, last):
    rows = [[20 + at * 1.5, "churn" if at in (1, last) else "stay"] for at in range(40)]
    table = read_table(save(as_csv([["income", "churn"], *rows])), expected=["churn"])
    assert (table.names, len(table), table.source.notes) == (["income", "churn"], 40, [])


def test_every_row_is_read_or_counted(save):
    units, header = ",kg,EUR,,\n", CLEAN[: -len(BODY)]
    text = f"Members\n{header}{units}{BODY}\n{header}{BODY}Total,433.75,281804,,\nSource: our own books\n\n"
    table = read_table(save(text))
    assert table.rows.tolist() == [*range(4, 10), *range(12, 18)]
    assert 1 + len(table) + table.source.skipped.total() == len(text.rstrip().splitlines())
    assert table.source.notes == [
        "Skipped 1 row above the table, starting 'Members'.",
        "Skipped 1 row of units, which is row 3.",
        "Skipped 1 row with nothing in any cell, the first being row 10.",
        "Skipped 1 row repeating the header, the first being row 11.",
        "Skipped 2 rows below the table, namely row 18 ('Total'), row 19 ('Source: our own books').",
    ]


def test_a_repeated_name_is_told(save):
    assert "'a_2'" in read_table(save("a,a\n1,2\n")).source.notes[0]


@pytest.mark.parametrize(
    ("text", "index"),
    [
        (",x,y\n0,5,a\n3,6,b\n", ["column1"]),
        ("Unnamed: 0,x,y\n0,5,a\n3,6,b\n", ["Unnamed: 0"]),
        ('"x","y"\n"1",0.5,a\n"2",0.7,b\n', ["column1"]),
        ("0,5,a\n3,6,b\n", []),
        ("x,,y\n0,5,a\n3,6,b\n", []),
    ],
)
def test_a_stored_index_is_marked(save, text, index):
    assert read_table(save(text)).source.index_columns == index


def test_tensorflow_header(save):
    table = read_table(save("3,2,low,high\n1.5,2,0\n2.5,1,1\n3.5,1,1\n"))
    assert table.frame[table.source.target].to_pylist() == ["0", "1", "1"]


def test_a_quoted_na_is_told_from_a_bare_one(save):
    path = save('region,x\n"EU",1\n"NA",NA\nNA,3\n"",4\n')
    table = read_table(path)
    assert table.frame["region"].to_pylist() == ["EU", "NA", "NA", None]
    assert {name: mask.tolist() for name, mask in table.quoted_na.items()} == {"region": [0, 1, 0, 0]}
    assert [batch.quoted_na["region"].sum() for batch in read_batches(path, batch_rows=2)] == [1, 0]


def test_stray_quotes_in_a_tsv_swallow_no_rows(save):
    texts = ['"Hi there', 'it is 5" long', '"so" she said', 'the end"']
    table = read_table(save("".join(f"{label}\t{text}\n" for label, text in zip("abab", texts, strict=True))))
    assert table.frame["column2"].to_pylist() == texts


def test_a_stray_quote_changes_only_its_own_cell(save, small_blocks):
    texts = ["plain"] * 300 + ['"I liked it', "fine", 'it was 12"', '"Best" ever', "plain"]
    table = read_table(
        save("y\ttext\n" + "".join(f'"a"\t{text}\n' for text in texts)), ReadOptions(header=True)
    )
    assert table.frame.to_pydict() == {"y": ["a"] * 305, "text": texts}
    assert table.source.notes == ["Read a stray quote in row 302 as plain text."]
    swallowing = read_table(save('y,text\n1,ok\n1,"I liked it\n2,fine\n3,good\n4,it was 12"\n5,ok\n'))
    assert "Row 3 has a quoted cell whose lines look like rows" in swallowing.source.notes[0]


@pytest.mark.parametrize(
    ("row", "at", "rows", "note"),
    [
        ("Total sales,21,210", 6, 6, "Skipped 1 row below"),
        ("Average,3.5,35", 6, 6, "Skipped 1 row below"),
        ("Subtotal,6,60", 3, 6, "Skipped 1 row of subtotals"),
        ("Average,2,20", 3, 7, "Row 5 starts with 'Average'"),
        ("Total Recall,30,40", 6, 7, "Row 8 starts with 'Total Recall'"),
    ],
)
def test_a_row_that_may_sum_up_others_is_skipped_or_pointed_out(save, row, at, rows, note):
    lines = [f"big shop {name},{count},{10 * count}" for count, name in enumerate("abcdef", 1)]
    table = read_table(save("\n".join(["shop,x,y", *lines[:at], row, *lines[at:]])))
    assert len(table) == rows and note in table.source.notes[0]


def test_an_inch_mark_among_quoted_line_breaks(save, small_blocks):
    table = read_table(save("x,item\n" + '1,"two\nlines"\n2,5" nail\n3,"a, ""b""\n"\n' * 50))
    assert table.frame["item"].to_pylist() == ["two\nlines", '5" nail', 'a, "b"\n'] * 50


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва большой город", "Хорошая погода сегодня", "Очень плохое обслуживание"]),
        ("cp932", ["東京は大きな都市です", "今日は天気がいいですね", "サービスがとても悪い"]),
        ("cp1252", ["crème brûlée", "£5", "niño’s"]),
        ("cp1257", ["Šiaulių miestas yra gražus", "Klaipėda prie jūros", "ačiū už pagalbą"]),
        ("cp874", ["กรุงเทพเป็นเมืองใหญ่", "วันนี้อากาศดีมาก"]),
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
    assert table.frame["words"].to_pylist() == words
    assert ("--encoding" in "".join(table.source.notes)) == (encoding != "utf-8")


@pytest.mark.parametrize("start", [0, 5000])
def test_real_chinese_text(shared, save, start):
    header, *lines = (
        gzip.decompress((shared / "data/texts/takeaway.csv.gz").read_bytes()).decode().splitlines()
    )
    text = "\n".join([header, *lines[start : start + 500]])
    assert read_table(save(text.encode("gb18030"))).frame == read_table(save(text)).frame


def test_a_code_page_can_be_named(save):
    path = save("words;x\ntrès élevé;1\nÅrhus;2\n".encode("cp1252"))
    assert read_table(path, ReadOptions(encoding="cp1252")).frame["words"].to_pylist() == [
        "très élevé",
        "Århus",
    ]
    with pytest.raises(InputError, match="not all utf-8"):
        read_table(path, ReadOptions(encoding="utf-8"))
    with pytest.raises(InputError, match="no encoding 'rot13'"):
        read_table(path, ReadOptions(encoding="rot13"))


@pytest.mark.parametrize("variant", ["UTF-16", "gzip", "Zstandard", "zip"])
def test_standard_input(monkeypatch, variant):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(VARIANTS[variant])))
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
        *((VARIANTS[name][:-20], "cut short") for name in ("bzip2", "xz", "Zstandard", "zip")),
        (CLEAN + 'Köln,1,1,2024-01-01,"no\n' + BODY, "row 8 has a stray quote"),
        (CLEAN + '"Köln" city,1,1,2024-01-01,no\n', "row 8 has a stray quote"),
        (zipped(train=CLEAN, test=CLEAN), "is a zip of 'train', 'test'"),
        (zipped(**{"model.json": "{}"}), "is a model"),
        ("," * 100_000 + "a\n" + "," * 100_000 + "1\n", "limit is 100,000"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "damaged"),
        (bytes(range(256)) * 10, "not text"),
        ('{"a": 1}\n{"a": 2,}\n', "line 2 is not JSON"),
        ('{"a":' * 5000, "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_faulty_file_is_refused_by_its_cause(save, contents, message):
    with pytest.raises(InputError, match=message):
        read_table(save(contents))


@pytest.mark.parametrize("pack", [gzip.compress, lambda text: gzip.compress(zipped(data=text))])
def test_a_file_that_unpacks_too_far_is_refused(save, monkeypatch, pack):
    monkeypatch.setattr(limits, "FREE_BYTES", 100_000)
    with pytest.raises(InputError, match="over 300 times its size"):
        read_table(save(pack(b"0,0\n" * 500_000)))
    numbers = "".join(f"{at},{at % 7}\n" for at in range(50_000))
    assert len(read_table(save(pack(numbers.encode())))) == 50_000


def test_a_long_cell_leaves_the_csv_module_alone(save):
    limit = csv.field_size_limit()
    table = read_table(save(f'x, text\n1, "{"ab," * limit}"\n2\n'))
    assert table.frame["text"].to_pylist() == ["ab," * limit, None]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_blocks_join_up(save, small_blocks, encoding):
    """Accents, codes and cells of several lines appear only after the first block."""
    texts = ["plain"] * 1000 + ['café\n"two",\n\nlines', "Köln", "x" * 200, "a, b\n" * 100] * 20
    codes = [*map(str, range(len(texts) - 3)), "007", "100000000000000001", "100000000000000002"]
    rows = [list(row) for row in zip(codes, texts, strict=True)]
    table = read_table(save(as_csv([["x", "text"], *rows]).encode(encoding)))
    assert rows_of(table) == rows
    assert table.rows.tolist() == list(range(2, len(rows) + 2))


def test_a_late_fault_is_found_by_its_row(save, small_blocks):
    with pytest.raises(InputError, match="row 252 has 3 cells"):
        read_table(save("x,y\n" + '1,"a\nb"\n' * 250 + "1,2,3\n"))


@pytest.mark.parametrize("names", [[f"x{at}" for at in range(900)], [*map(str, range(899)), "y"], []])
def test_a_wide_table(save, monkeypatch, names):
    monkeypatch.setattr(streams, "FIRST_BLOCK", 40_000)
    monkeypatch.setattr(streams, "BLOCK", 8000)
    cells = np.random.default_rng(0).normal(size=(30, 900)).round(2)
    table = read_table(save("\n".join(",".join(map(str, row)) for row in [names, *cells])))
    assert table.source.has_header == bool(names)
    np.testing.assert_array_equal(np.array(rows_of(table), float), cells)


@pytest.mark.parametrize("figures", [range(900), np.linspace(400, 700, 900)])
@pytest.mark.parametrize("at", [0, 450, 900])
def test_one_word_anywhere_marks_a_wide_header(save, figures, at):
    names = list(map(str, figures))
    names.insert(at, "label")
    cells = np.random.default_rng(0).integers(256, size=(30, 901))
    frame = read_table(save("\n".join(",".join(map(str, row)) for row in [names, *cells]))).frame
    assert (frame.column_names, len(frame)) == (names, 30)


@given(
    st.lists(st.text(st.sampled_from("ab ,;\"'\n\té"), max_size=8), min_size=3, max_size=30),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(80, 300),
)
def test_no_cut_changes_what_is_read(tmp_path_factory, texts, separator, quoting, block):
    rows = [[str(at), f"<{text}>", "0.5"] for at, text in enumerate(texts)]
    path = tmp_path_factory.mktemp("quoted") / "data.csv"
    lines = [["x", "text", "y"], *rows, [], ["Total", "", "9"], ["From our own books"]]
    path.write_bytes(as_csv(lines, delimiter=separator, quoting=quoting).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "FIRST_BLOCK", block)
        patch.setattr(streams, "BLOCK", block // 4)
        table = read_table(path)
    assert rows_of(table) == rows
    assert table.source.skipped == {"with nothing in any cell": 1, "below the table": 2}


@pytest.mark.parametrize(
    ("parts", "rows"),
    [
        (["1.5,a\n" + "2.5,b\n" * 199, "1.5,a\n"], [200, 1]),
        (["red,big\nblue,big\nred,small\n" * 3, "", "green,tiny\n" + "red,big\n" * 3], [9, 0, 4]),
        (["colour,size\n", "colour,size\n" + "red,big\n" * 9, "colour,size\nred,big\n"], [0, 9, 1]),
        (["x,y\n1,a\n", "2,b\n3,a\n4,b\n"], [1, 3]),
    ],
)
def test_each_part_of_a_table_keeps_its_rows(save, parts, rows):
    paths = [save(part, f"part-{at}.csv") for at, part in enumerate(parts)]
    assert [sum(map(len, file)) for file in table_files(paths, ReadOptions())] == rows


def test_parts_that_are_all_empty_are_refused(save):
    with pytest.raises(InputError, match="no rows"):
        [list(file) for file in table_files([save("a,b\n", "1.csv"), save("", "2.csv")], ReadOptions())]


REAL = {
    "abalone.csv": (4177, 9),
    "adult.csv.gz": (48842, 15),
    "diamonds.csv.gz": (53940, 10),
    "mushroom.csv": (8124, 23),
    "penguins.csv": (344, 8),
    "titanic.csv": (891, 12),
    "sms_spam.tsv": (5574, 2),
    "iris_training.csv": (120, 5),
    "heart_scale": (270, 1),
    "w8a.svm.gz": (49749, 1),
    "letter.npz": (20000, 17),
}


@pytest.mark.parametrize("name", REAL)
def test_real_tables(shared, name):
    assert read_table(shared / "data" / "tables" / name).frame.shape == REAL[name]
