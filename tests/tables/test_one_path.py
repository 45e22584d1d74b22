"""Neither the format of a table nor the places where it is cut change what is learnt from it."""

import csv
import datetime
import json
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import margrave
from margrave.runtime.errors import InputError
from margrave.tables import ReadOptions, TableModel, partitions, passes
from margrave.tables.columns import statistics
from margrave.tables.files.frames import as_table
from margrave.tables.files.parts import table_files
from margrave.tables.partitions import Store, ThisProcess
from margrave.tables.survey import read_dataset

START = datetime.datetime(2021, 1, 1)


def messy_table(seed):
    """Several columns show their nature in only a row or two."""
    random = np.random.default_rng(seed)
    rows = int(random.integers(24, 70))

    def some(*values):
        return [values[at] for at in random.integers(len(values), size=rows)]

    def with_rare(cells, *rare):
        for cell, at in zip(rare, random.permutation(rows), strict=False):
            cells[at] = cell
        return cells

    columns = {
        "line": (1 + random.permutation(rows)).tolist(),
        "size": with_rare(random.normal(9, 3, rows).round(3).tolist(), None, None),
        "count": with_rare(random.poisson(3, rows).tolist(), None),
        "flag": with_rare([0] * rows, 1),
        "price": with_rare([f"{each}.{each * 7:03}" for each in random.integers(1, 99, rows)], "12,5", "n/a"),
        "weight": with_rare([f"{each} kg" for each in random.integers(50, 99, rows)], "70", "-"),
        "code": with_rare(some("7", "12", "30"), "071", "0071", "V22"),
        "account": some(*(str(10**17 + each) for each in (1, 2, 3))),
        "town": with_rare(some("Bern", "bern ", "Basel", None), "Zug", "N/A"),
        "region": with_rare(some("NA", "B"), "EU"),
        "rooms": with_rare(some("1", "2"), "3+", "3+", "3+"),
        "paid": with_rare([f"{each}/{13 - each}/2023" for each in random.integers(1, 13, rows)], "25/1/2023"),
        "seen": with_rare(
            [START + datetime.timedelta(int(each)) for each in random.integers(900, size=rows)], None
        ),
        "note": [
            " ".join(random.choice(["very", "good", "Bad", "很好", "it's", "€5"], 5)) for _ in range(rows)
        ],
        "same": [4] * rows,
    }
    kept = {name: cells for name, cells in columns.items() if random.random() < 0.6}
    return kept | {
        "amount": with_rare(random.normal(size=rows).round(2).tolist(), None),
        "kind": with_rare(sorted(some("ash", "elm", "oak")), "yew", None, "ASH"),
    }


def write(path, columns):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    if path.suffix == ".parquet":
        parquet.write_table(pa.table(columns), path)
    elif path.suffix == ".jsonl":
        path.write_text(
            "".join(json.dumps(dict(zip(columns, row, strict=True)), default=str) + "\n" for row in rows[1:])
        )
    elif path.suffix == ".arff":
        types = {"size": "real", "amount": "real", "line": "integer", "count": "numeric"}
        lines = [
            "@relation r",
            *(f"@attribute {name} {types.get(name, 'string')}" for name in columns),
            "@data",
        ]
        lines += [",".join("?" if cell is None else f'"{cell}"' for cell in row) for row in rows[1:]]
        path.write_text("\n".join(lines), "utf-8")
    elif path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            sheet = book.add_worksheet()
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    else:  # The points of `price` group thousands, so the file's own numbers get a decimal comma too.
        spelt = [
            [str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in row] for row in rows
        ]
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=";" if path.suffix == ".csv" else "\t").writerows(spelt)


def learnt(found, estimator, columns):
    held = found.fold(lambda examples: [examples.target.values], found.splitter.held_out(0.25).test, ())
    model = TableModel(estimator).fit_dataset(found)
    method = next(
        name for name in ("predict_joint_log_proba", "decision_function", "predict") if hasattr(model, name)
    )
    ranks = found.gather(None, ()).ranks.tolist()
    facts = found.schema, found.rows, found.missing, found.skipped, ranks, np.concatenate(held).tolist()
    return facts, getattr(model, method)(columns)


FORMATS = ["csv", "tsv", "jsonl", "parquet", "xlsx", "arff"]
CASES = st.tuples(
    st.integers(0, 10**6),
    st.lists(st.tuples(st.floats(0, 1), st.sampled_from(FORMATS)), min_size=1, max_size=4),
    st.integers(3, 40),
    st.sampled_from(["SVC", "SVR", "NaiveBayes", "CategoricalNB", "NormalBayes"]),
)


@settings(max_examples=30)
@given(CASES)
def test_any_cuts_in_any_formats_give_the_same_schema_split_and_model(case):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(partitions, "MEMORY_BYTES", 2000)
        require_the_same_as_in_memory(ThisProcess(Store().put), *case)


def require_the_same_as_in_memory(workers, seed, parts, batch_rows, name):
    columns, target = messy_table(seed), "amount" if name == "SVR" else "kind"
    estimator = getattr(margrave, name)(**{"tol": 1e-9} if name.startswith("SV") else {})
    expected = learnt(read_dataset(ThisProcess(), [[as_table(columns)]], target), estimator, columns)
    ends = [0, *sorted(round(share * len(columns["kind"])) for share, _ in parts[1:]), None]
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "PARTITION_BYTES", 0)
        paths = [Path(folder, f"{at}.{suffix}") for at, (_, suffix) in enumerate(parts)]
        for path, (start, end) in zip(paths, pairwise(ends), strict=True):
            write(path, {name: cells[start:end] for name, cells in columns.items()})
        files = table_files(paths, ReadOptions(), [target], batch_rows)
        found = learnt(read_dataset(workers, files, target), estimator, columns)
    assert found[0] == expected[0]
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-6, atol=1e-6)


@given(st.lists(st.sampled_from([np.nan, 0, 1, 2, 3, -4, 0.5, 1e9, 1e200]), max_size=20), st.integers(0, 20))
def test_summaries_merge_into_the_summary_of_all(values, cut):
    values = np.array(values, float)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(statistics, "KEPT_VALUES", 3)
        found = statistics.Summary.of(values[:cut]).merge(statistics.Summary.of(values[cut:]))
    present = values[~np.isnan(values)]
    distinct, repeats = np.unique(present, return_counts=True)
    assert (found.least.tolist(), found.repeats.tolist()) == (distinct[:3].tolist(), repeats[:3].tolist())
    assert (found.count, found.gaps, found.is_whole) == (
        len(present),
        len(values) - len(present),
        0.5 not in present,
    )
    if size := np.abs(present).max(initial=0):
        expected = (present / size).mean(), (present / size).std()
        np.testing.assert_allclose([found.mean / size, found.deviation / size], expected, atol=1e-12)


@pytest.mark.parametrize("late", [["007"], ["100000000000000001", "100000000000000002"]])
def test_a_late_code_keeps_its_spelling(tmp_path, late):
    codes = [*map(str, np.arange(100_000) % 3 + 1), *late, *late]
    (tmp_path / "codes.csv").write_text(
        "x,code,y\n" + "".join(f"{at % 7}.5,{code},{code}\n" for at, code in enumerate(codes))
    )
    files = table_files([tmp_path / "codes.csv"], ReadOptions(), batch_rows=30_000)
    found = read_dataset(ThisProcess(), files, "y", None, lambda _: {"code": "category"})
    assert set(found.target.classes) == set(found.schema.columns[1].levels) == {"1", "2", "3", *late}


@pytest.mark.parametrize("suffix", ["jsonl", "arff", "parquet"])
def test_na_is_a_value_in_a_format_that_has_a_null(tmp_path, suffix):
    write(
        path := tmp_path / f"a.{suffix}",
        {"size": [1.5, 2.5, 4.5, 8.5] * 3, "y": ["Europe", "Asia", "NA", None] * 3},
    )
    found = read_dataset(ThisProcess(), table_files([path], ReadOptions()), "y")
    assert (found.rows, found.target.classes.tolist()) == (9, ["Asia", "Europe", "NA"])


def test_slips_are_counted_over_all_the_partitions(monkeypatch):
    monkeypatch.setattr(passes, "PARTITION_BYTES", 0)
    whole = as_table({"x": ["1.5", "oops", "2.5", "3.5", "4.5", "eh"], "y": list("aabbab")})
    batches = [whole.take(slice(at, at + 2)) for at in (0, 2, 4)]
    with pytest.raises(
        InputError, match=r"row 1, column 'x': 'oops' is not a finite number \(2 such cells\)"
    ):
        read_dataset(ThisProcess(), [batches], "y")
