"""A file as people really save it means the same as a clean one."""

import numpy as np
import pytest

from margrave.tables import read_batches
from margrave.tables.partitions import ThisProcess
from margrave.tables.survey import read_dataset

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


VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("000", ".000"),
    "tabs": CLEAN.replace(",", "\t"),
    "Windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "padded title": "Members;;;;\n;;;;\n" + GERMAN,
    "units": CLEAN.replace("label\n", "label\n,kg,EUR,,\n"),
    "total": CLEAN + "Total,216.875,140902,,\n\nSource: our own books\n",
    "blank rows": "\n" + CLEAN.replace("yes\n", "yes\n\n   \n,,,,\n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quoted and spaced": "".join(" , ".join(f'"{cell}"' for cell in row) + "\n" for row in [HEADER, *ROWS]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "header in capitals": CLEAN[: -len(BODY)].upper() + BODY,
    "a label in capitals": CLEAN.replace("yes", "YES", 1),
    "decomposed accent": CLEAN.replace("ö", "o\u0308", 1),
    "question mark": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "spreadsheet error": CLEAN.replace(",,", ",#DIV/0!,"),
    "no header": BODY,
    "no header, and decimal commas": GERMAN.partition("\n")[2],
}


def prepare(path, target):
    return read_dataset(
        ThisProcess(), [read_batches(path, batch_rows=4 if path.stem == "data" else None)], target
    )


@pytest.fixture
def read(tmp_path):
    def read(contents, target):
        (tmp_path / "data.csv").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return prepare(tmp_path / "data.csv", target)

    return read


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_like_the_clean_file(read, variant):
    found = read(VARIANTS[variant], "5")
    (values, target, *_), columns = found.gather(None), found.schema.columns
    assert [column.kind for column in columns[:5]] == ["category", "number", "number", "date", "target"]
    city, weight, income, joined = values.values()
    assert [columns[0].levels[code] for code in city] == [row[0] for row in ROWS]
    np.testing.assert_array_equal(weight, [70.5, -80.25, np.nan, 90.5, 75, 61.125])
    np.testing.assert_array_equal(income, [12000.5, 32000, 2000.75, 52000.25, 42000.5, 900])
    np.testing.assert_array_equal(joined, [np.datetime64(row[3]).astype(int) for row in ROWS])
    assert target.classes[target.values].tolist() == [row[4] for row in ROWS]


@pytest.mark.parametrize("name", ["", "n"])
def test_row_numbers_stay_out_when_rows_without_a_target_do(read, name):
    rows = "".join(f"{at},{at % 7},{'' if at == 9 else at // 20}\n" for at in range(40))
    assert [column.name for column in read(f"{name},x,y\n{rows}", "y").schema.used] == ["x"]


def test_leading_zeros_stay_in_labels(read):
    found = read("x,y\n" + "".join(f"{at}.5,00{at % 3}\n" for at in range(30)), "y")
    assert found.target.classes.tolist() == ["000", "001", "002"]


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
    found = prepare(shared / "data" / "tables" / name, target)
    assert [found.rows, len(found.schema.used), len(found.target.classes) or None] == expected


def test_an_inch_mark_among_quoted_line_breaks_is_text(read):
    found = read('item,x,y\n5" nail,1.5,a\n"two\nlines",2.5,b\n5" nail,3.5,a\n"two\nlines",4.5,b\n', "y")
    assert found.rows == 4 and found.schema.columns[0].levels == ['5" nail', "two lines"]
