"""`train` and `predict` on partitions: streamed, from a glob, and on a cluster. Memory is the oracle."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from polars.testing import assert_frame_equal
from sklearn import svm
from sklearn.preprocessing import StandardScaler

import margrave
from margrave.cli import models, run, scheduler
from margrave.cli.inputs import expand
from margrave.solver.checkpoint import Checkpoint
from margrave.svm.base import BaseSVM
from margrave.tables import ReadOptions, TableModel, partitions, passes
from margrave.tables.encoding.encoder import fields_of
from margrave.tables.evaluation.validation import score_split
from margrave.tables.files import streams
from margrave.tables.files.frames import as_table
from margrave.tables.files.parts import table_files
from margrave.tables.survey import read_dataset
from tests.tables.test_one_path import CASES, require_the_same_as_in_memory

ROWS = 900
BAYES = [name for name in models.MODELS if name.endswith(("bayes", "nb"))]
SVMS = [name for name in models.MODELS if name not in BAYES]


def make_table():
    """Sorted by class, with columns whose nature shows only in a few late rows."""
    random = np.random.default_rng(0)
    codes, at = np.sort(random.integers(3, size=ROWS)), np.arange(ROWS)
    size = (10 + 2 * codes + random.normal(size=ROWS)).round(3)
    words = np.array([f"word{number}" for number in range(60)])
    return pl.DataFrame(
        {
            "line": at + 1,
            "size": pl.Series(np.where(at % 50 == 7, np.nan, size), nan_to_null=True),
            "visits": random.poisson(1 + codes),
            "amount": (5 * size + random.normal(size=ROWS)).round(2),
            "late": (at >= ROWS - 2).astype(int),
            "same": 4,
            "town": np.where(at == 880, "Zug", random.choice(["Bern", "Bern", "bern ", "Basel"], ROWS)),
            "day": (np.datetime64("2020-01-01") + random.integers(900, size=ROWS)).astype(str),
            "note": [" ".join(random.choice(words[10 * code :], 5)) for code in codes],
            "key": [f"k{number}x" for number in random.permutation(ROWS)],
            "kind": np.array(["ash", "elm", "oak"])[codes],
        }
    )


TABLE = make_table()


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds the table whole, and in eleven parts of two formats."""
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("whole.csv")
    for number, part in enumerate(TABLE.iter_slices(85)):
        if number == 3:
            part.select(reversed(part.columns)).write_parquet("part-3.parquet")
        else:
            part.write_csv(f"part-{number}.csv")

    def cli(line, status=0):
        found = run(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in line else None)

    return cli


@pytest.fixture
def stream(monkeypatch):
    """From the call on, even a small file is streamed, in several batches."""

    def stream():
        monkeypatch.setattr(partitions, "MEMORY_BYTES", 20_000)
        monkeypatch.setattr(passes, "PARTITION_BYTES", 3000)
        monkeypatch.setattr(streams, "FIRST_BLOCK", 12_000)
        monkeypatch.setattr(streams, "BLOCK", 25_000)

    return stream


@pytest.fixture
def address(client):
    return client.scheduler.address


def assert_same_model(ours, theirs, tolerance=1e-9):
    ours, theirs = margrave.load(ours), margrave.load(theirs)
    assert ours.n_rows_ == theirs.n_rows_
    for column, other in zip(ours.columns_, theirs.columns_, strict=True):
        assert column == other
    for part, other in zip(ours.encoder_.parts, theirs.encoder_.parts, strict=True):
        for name, value in fields_of(part).items():
            if np.asarray(value).dtype.kind == "f":
                np.testing.assert_allclose(value, vars(other)[name], 1e-12, err_msg=part.column)
            else:
                np.testing.assert_equal(value, vars(other)[name], part.column)
    method = next(
        name for name in ("predict_joint_log_proba", "decision_function", "predict") if hasattr(ours, name)
    )
    np.testing.assert_allclose(
        *(getattr(each, method)(TABLE) for each in (ours, theirs)), tolerance, tolerance
    )


def assert_same_report(ours, theirs):
    assert ours | dict.fromkeys(["held_out", "checks", "output"]) == theirs | dict.fromkeys(
        ["held_out", "checks", "output"]
    )
    assert ours["held_out"]["rows"] == theirs["held_out"]["rows"] == ROWS / 5
    assert ours["held_out"]["score"] == pytest.approx(theirs["held_out"]["score"], abs=1e-5)


@pytest.mark.parametrize("name", BAYES)
def test_a_streamed_file_gives_the_model_from_memory(cli, stream, name):
    line = f"train whole.csv -t kind -m {name} -s class_weight=oak:2 --json -o"
    expected = cli(f"{line} memory.margrave").json
    stream()
    assert_same_report(cli(f"{line} streamed.margrave").json, expected)
    assert_same_model("streamed.margrave", "memory.margrave")


@pytest.mark.parametrize("name", [*SVMS, "naive-bayes", "categorical-nb", "complement-nb", "normal-bayes"])
def test_a_cluster_gives_the_model_from_memory(cli, address, name):
    flags = f"-t {'amount' if name.endswith('svr') else 'kind'} -m {name} --json" + " -s tol=1e-7" * (
        name in SVMS
    )
    expected = cli(f"train whole.csv {flags} -o memory.margrave").json
    assert_same_report(cli(f"train 'part-*' {flags} --scheduler {address} -o spread.margrave").json, expected)
    assert_same_model("spread.margrave", "memory.margrave", 1e-4 if name in SVMS else 1e-9)


@settings(max_examples=6)
@given(CASES)
def test_any_cuts_in_any_formats_give_a_cluster_the_same_schema_split_and_model(client, case):
    require_the_same_as_in_memory(scheduler.ClusterWorkers(client), *case)


@pytest.mark.parametrize("flags", ["-t kind --group key --weight visits", "-t amount --time day"])
def test_a_cluster_gives_the_default_model_from_memory(cli, address, monkeypatch, flags):
    monkeypatch.setattr("margrave.tables.auto.search.SEARCH_ROWS", 200)
    flags += " --ignore note,town --json"
    expected = cli(f"train whole.csv {flags} -o memory.margrave").json
    found = cli(f"train 'part-*' {flags} --scheduler {address} -o spread.margrave").json
    assert (found["choice"], found["held_out"]["rows"]) == (expected["choice"], expected["held_out"]["rows"])
    assert found["held_out"]["score"] == pytest.approx(expected["held_out"]["score"], abs=0.01)
    assert_same_model("spread.margrave", "memory.margrave", 0.05)


def test_a_glob_needs_no_scheduler(cli):
    expected = cli("train whole.csv -t kind -m svc --json -o whole.margrave").json
    assert_same_report(cli("train 'part-*' -t kind -m svc --json -o parts.margrave").json, expected)
    assert_same_model("parts.margrave", "whole.margrave")


def test_tuning_and_a_test_file_on_a_cluster(cli, address):
    for number in range(2):
        TABLE.slice(450 * number, 400).write_csv(f"test-{number}.csv")
    line = "train 'part-*' -t kind --ignore note,day --grid C=0.0001,1 -s cv=3 --test 'test-*' --json"
    result = cli(f"{line} --scheduler {address} -o tuned.margrave").json
    assert result["best_params"] == {"C": 1}
    assert result["held_out"]["rows"] == 800
    assert result["held_out"]["score"] == margrave.load("tuned.margrave").score(pl.read_csv("test-*"))


def test_the_held_out_score_is_of_preprocessing_and_a_model_that_never_saw_those_rows(cli, address):
    files = table_files([Path("whole.csv").absolute()] * 2, ReadOptions())
    kinds = dict.fromkeys(set(TABLE.columns) - {"visits", "amount"}, "ignore")
    with scheduler.connected(address) as workers:
        both = read_dataset(workers, files, "amount", None, lambda _: kinds)
        split = both.splitter.held_out(0.3)
        held = np.concatenate(both.partitions.fold(lambda each: [split.test(each)]))
        summary = score_split(TableModel(margrave.SVR(tol=1e-8)), both, split).summary()
    X, y = (np.tile(TABLE[name].to_numpy().astype(float), 2)[:, None] for name in ("visits", "amount"))
    X, y = (StandardScaler().fit(each[~held]).transform(each) for each in (X, y))
    oracle = svm.SVR(tol=1e-8).fit(X[~held], y[~held, 0])
    assert summary["rows"] == held.sum() == 0.3 * 2 * ROWS
    assert summary["r2"] == pytest.approx(oracle.score(X[held], y[held, 0]), abs=1e-5)


@pytest.mark.parametrize("where", ["here", "cluster"])
def test_predictions_come_in_the_order_of_the_files_or_not_at_all(cli, address, where):
    flags = "--keep line,key --probabilities" + f" --scheduler {address}" * (where == "cluster")
    cli("train whole.csv -t kind -m naive-bayes -o model.margrave")
    cli("predict model.margrave whole.csv --keep line,key --probabilities -o expected.csv")
    cli(f"predict model.margrave 'part-*' {flags} -o found.csv")
    assert_frame_equal(pl.read_csv("found.csv"), pl.read_csv("expected.csv"), rel_tol=1e-10, abs_tol=0)
    before = Path("found.csv").read_text()
    TABLE.head(5).with_columns(size=pl.Series(["1", "2", "oops", "4", "5"])).write_csv("part-11.csv")
    error = cli(f"predict model.margrave 'part-*' {flags} -o found.csv", 1).err
    assert "part-11.csv, row 4, column 'size'" in error
    assert Path("found.csv").read_text() == before


def test_kept_columns_line_up_across_files(cli):
    cli("train whole.csv -t kind -m gaussian-nb -o model.margrave")
    assert (
        cli("predict model.margrave 'part-*' --keep-all").out
        == cli("predict model.margrave whole.csv --keep-all").out
    )
    TABLE.head(5).drop("key").write_csv("part-11.csv")
    assert "part-11.csv has other columns" in cli("predict model.margrave 'part-*' --keep-all", 1).err


def test_streaming_reads_gaps_in_the_target_and_names_the_row_of_a_slip(cli, stream):
    table = TABLE.with_columns(pl.col("visits").clip(0, 3), pl.col("size").cast(pl.String))
    table[[3, 700], "visits"] = None
    table.write_csv("gaps.csv")
    line = "train gaps.csv -t visits -m naive-bayes -o"
    cli(f"{line} memory.margrave")
    stream()
    assert "Skipped 2 rows" in cli(f"{line} streamed.margrave").err
    assert_same_model("streamed.margrave", "memory.margrave")
    table[800, "size"] = "1O.5"
    table.write_csv("gaps.csv")
    assert "gaps.csv, row 802, column 'size'" in cli(f"{line} streamed.margrave", 1).err


def test_a_file_without_answers_and_a_field_that_comes_late(monkeypatch):
    monkeypatch.setattr(passes, "PARTITION_BYTES", 0)
    first = pl.DataFrame({"x": [1.5, 2.5, 3.5, 0.5], "y": ["a", "b", "a", "b"]})
    batches = [first, first.with_columns(y=None), first.with_columns(z=pl.Series([4.5, 1.5, 2.0, 2.5]))]
    found = read_dataset(partitions.ThisProcess(), [list(map(as_table, batches))], "y")
    assert (found.rows, found.skipped.total(), found.missing) == (8, 4, {"x": 0, "z": 4})
    assert TableModel(margrave.GaussianNB()).fit_dataset(found).estimator_.theta_.tolist() == [
        [2.5, 3.25],
        [1.5, 2.0],
    ]


def test_bad_globs_are_refused(cli):
    assert "No file matches" in cli("train 'none-*.csv' -t kind", 1).err
    cli("train whole.csv -t kind -m gaussian-nb -o model.margrave")
    assert "overwrite the input" in cli("predict model.margrave 'part-*' -o part-1.csv", 1).err
    assert "names a training file" in cli("train 'part-*' -t kind --test part-1.csv", 1).err
    TABLE.drop("town").write_csv("part-11.csv")
    refused = cli("train whole.csv -t kind --test part-11.csv", 1)
    assert "lacks the model's column 'town'" in refused.err
    assert "Model:" not in refused.out
    assert "part-11.csv differ in 1 column: 'town'" in cli("train 'part-*' -t kind", 1).err


def test_no_scheduler_is_one_clear_line(cli, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    monkeypatch.setattr(scheduler, "CONNECT_SECONDS", 0.2)
    (line,) = cli(f"train whole.csv -t kind --scheduler {address}", 1).err.splitlines()
    assert line.startswith(f"Error: No Dask scheduler answers at {address}.")
    assert "standard input" in cli(f"train - -t kind --scheduler {address}", 1).err
    monkeypatch.setitem(sys.modules, "distributed", None)
    (line,) = cli(f"train whole.csv -t kind --scheduler {address}", 1).err.splitlines()
    assert "'dask' extra" in line
    assert "no scheduler's address" in cli("train whole.csv -t kind --scheduler ''", 1).err


def test_streaming_a_pipe_imports_no_dask(cli):
    script = (
        "import sys; from margrave.cli import run; from margrave.tables import partitions, passes\n"
        "from margrave.tables.files import streams\n"
        "partitions.MEMORY_BYTES, passes.PARTITION_BYTES, streams.FIRST_BLOCK = 0, 0, 20_000\n"
        "assert run('train - -t kind -m gaussian-nb'.split()) == 0 and 'dask' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], input=Path("whole.csv").read_bytes(), check=True)


@pytest.mark.parametrize("killed", [1, 2, 3])
def test_train_resumes_in_whichever_fit_it_was_killed(cli, monkeypatch, killed):
    line = "train whole.csv -t kind --json -s checkpoint=run.checkpoint -o"
    expected = cli(f"{line} expected.margrave").json["held_out"]
    solve, read, fits, resumed = BaseSVM.fit, Checkpoint._read, [], []

    def discard(checkpoint):
        if len(fits) == killed:
            raise KeyboardInterrupt
        checkpoint._path.unlink()

    monkeypatch.setattr(BaseSVM, "fit", lambda model, X, y: fits.append(len(y)) or solve(model, X, y))
    monkeypatch.setattr(Checkpoint, "_read", lambda self: resumed.append(self._path.name) or read(self))
    monkeypatch.setattr(Checkpoint, "discard", discard)
    cli(f"{line.replace('--json', '')} found.margrave", 130)
    assert cli(f"{line} found.margrave").json["held_out"] == expected
    assert fits == sorted([720, 720, 900, 900 if killed == 3 else 720])
    assert resumed == ["run.checkpoint" + [".held-out", ".time", ""][killed - 1]]
    assert not list(Path().glob("run.*"))
    assert margrave.load("found.margrave").estimator.checkpoint is None
    assert_same_model("found.margrave", "expected.margrave", 1e-2)


@pytest.mark.parametrize(
    ("estimator", "methods"),
    [
        (margrave.NaiveBayes(), ["predict", "predict_proba", "predict_joint_log_proba"]),
        (margrave.SVC(), ["predict", "decision_function"]),
    ],
)
def test_a_table_model_predicts_lazily_and_refuses_to_fit(client, estimator, methods):
    model = TableModel(estimator, target="kind").fit(TABLE)
    frame = dd.from_pandas(TABLE.to_pandas(), npartitions=3)
    for method in methods:
        lazy, expected = getattr(model, method)(frame), getattr(model, method)(TABLE)
        assert lazy.shape[1:] == expected.shape[1:]
        assert lazy.compute() == pytest.approx(expected)
    with pytest.raises(ValueError, match="only to predict"):
        model.fit(frame)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_glob_passes_over_parts_with_no_rows(cli, kind, tmp_path):
    (tmp_path := tmp_path / "parts").mkdir()
    (tmp_path / "_SUCCESS").touch()
    for name, part in ("a", TABLE[:1]), ("b", TABLE[:0]), ("c", TABLE):
        getattr(part, f"write_{kind}")(tmp_path / f"{name}.{kind}")
    assert cli("train 'parts/*' -t kind -m gaussian-nb -o m.margrave --json").json["rows"] == ROWS + 1
    assert len(cli("predict m.margrave 'parts/*' --json").json) == ROWS + 1


def test_a_glob_is_in_natural_order(tmp_path):
    names = ["a2.csv", "A3.csv", "a3-more.csv", "a10.csv", "a10.csv.9", "a10.csv.10"]
    for name in names:
        (tmp_path / name).write_text("x\n1\n")
    assert [path.name for path in expand(tmp_path / "*")] == names


def test_train_outlives_a_worker_that_holds_its_partitions(cli, client, address, monkeypatch):
    line = "train 'part-*' -t kind -m naive-bayes -o"
    cli(f"{line} expected.margrave")
    fit, killed = TableModel.fit_dataset, []

    def kill_and_fit(model, spread, *given, **named):
        if not killed:
            (holder, *_), *_ = client.who_has(spread.partitions.files).values()
            killed.append(client.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)
        return fit(model, spread, *given, **named)

    monkeypatch.setattr(TableModel, "fit_dataset", kill_and_fit)
    cli(f"{line} found.margrave --scheduler {address}")
    client.wait_for_workers(2, timeout=60)
    assert killed and killed[0] not in client.run(os.getpid).values()
    assert_same_model("found.margrave", "expected.margrave")
