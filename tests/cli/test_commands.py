"""The commands, run as a user runs them."""

import gzip
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import typer
from sklearn import metrics, svm
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import margrave
from margrave.cli import models, run
from margrave.cli.app import app
from margrave.cli.commands import train
from margrave.tables.columns.target import Target
from margrave.tables.evaluation.splits import deal
from margrave.tables.files import streams

WINE_FILE = Path(__file__).parents[2] / "examples" / "wine.csv"
WINE = pd.read_csv(WINE_FILE)
X, Y = WINE.drop(columns="cultivar"), WINE.cultivar
CLASSES = Target("classification", np.unique(Y, return_inverse=True)[1])
RANKS = deal(np.arange(178), CLASSES.values, 0)
TRAIN = "train wine.csv --target cultivar -m svc"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder that holds wine.csv, and require the status given."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(WINE_FILE, tmp_path)

    def cli(line, status=0):
        found = run(shlex.split(line))
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in line and out else None)

    return cli


def by_hand(**parameters):
    return make_pipeline(StandardScaler(), svm.SVC(break_ties=True, **parameters))


def test_train_scores_on_held_out_rows_and_saves_a_model_of_all(cli):
    out = cli(f"{TRAIN} -o wine.margrave").out
    held = (RANKS * 36 + 89) % 178 >= 178 - 36
    score = by_hand().fit(X[~held], Y[~held]).score(X[held], Y[held])
    assert f"Held-out accuracy: {score:.4f} on 36 rows (95% interval" in out
    assert f"always guessing 'B': {(Y[held] == 'B').mean():.4f})" in out
    scores = margrave.load("wine.margrave").decision_function(WINE)
    np.testing.assert_allclose(scores, by_hand().fit(X, Y).decision_function(X), atol=2e-3)


@pytest.mark.parametrize("name", models.MODELS)
def test_every_model_by_its_name(cli, name):
    target = "proline" if name.endswith("svr") else "cultivar"
    trained = cli(f"train wine.csv -t {target} -m {name} -o m.margrave --json").json
    assert trained["held_out"]["score"] > (0.3 if name != "one-class" else -1)
    assert cli("inspect m.margrave --json").json["model"] == models.MODELS[name]
    assert models.MODELS[name] in cli("inspect m.margrave").out
    predicted = pl.read_csv(cli("predict m.margrave wine.csv").out.encode())
    assert predicted["prediction"].to_list() == margrave.load("m.margrave").predict(WINE).tolist()
    assert "on 178 rows" in cli("evaluate m.margrave wine.csv").out


def test_flags_override_each_choice(cli):
    line = "train wine.csv -t 5 --task classification --ignore ash,HUE --category 1 --text cultivar"
    result = cli(f"{line} -m naive-bayes --holdout 0 --json").json
    kinds = {column["name"]: column["kind"] for column in result["columns"] if column["kind"] != "number"}
    assert kinds == {
        "alcohol": "category",
        "ash": "ignore",
        "magnesium": "target",
        "hue": "ignore",
        "cultivar": "text",
    }
    assert (result["task"], result["held_out"]) == ("classification", None)
    assert cli("train wine.csv -t magnesium -s C=2 --json").json["model"] == "svr"


def test_parameters_are_typed_as_in_python_or_more_loosely(cli):
    cli(f"{TRAIN} -s c=2.5 -s kernel=poly -s break-ties=false -s class_weight=a:2,B:1,C:1 -o m.margrave")
    given = margrave.load("m.margrave").estimator_.get_params()
    assert (given["C"], given["kernel"], given["break_ties"]) == (2.5, "poly", False)
    assert given["class_weight"] == {"A": 2, "B": 1, "C": 1}
    cli(f"{TRAIN} -m gaussian-nb -s priors=0.2,0.3,0.5 -o m.margrave")
    assert margrave.load("m.margrave").estimator_.class_prior_.tolist() == [0.2, 0.3, 0.5]


def test_tuning(cli, monkeypatch):
    monkeypatch.setattr(train, "shows_progress", lambda: True)
    result = cli(f"{TRAIN} --tune --grid C=0.001,5 -s kernel=linear -s cv=3 -o m.margrave --json").json
    search = margrave.load("m.margrave").estimator_
    assert result["best_params"] == search.best_params_ == {"C": 5}
    assert not search.verbose and not search.best_estimator_.verbose
    assert "best of 2 candidates" in cli("inspect m.margrave").out


def test_tuning_on_a_sorted_table(cli):
    WINE.sort_values("proline").to_csv("sorted.csv", index=False)
    out = cli("train sorted.csv -t proline --tune").out
    assert "Tuned: C=" in out and float(out.partition("cross-validated score ")[2][:6]) > 0.6


def test_a_test_file_in_place_of_held_out_rows(cli):
    WINE[::2].to_csv("odd.csv", index=False)
    WINE[1::2].to_csv("even.csv", index=False, header=False, sep=";", decimal=",")
    result = cli("train odd.csv -t cultivar -m svc --test even.csv --json").json["held_out"]
    assert (result["rows"], result["score"]) == (89, by_hand().fit(X[::2], Y[::2]).score(X[1::2], Y[1::2]))


def test_a_guessed_code_page_is_shown_and_can_be_overridden(cli):
    """One accented word among thousands of digits is too little to tell a code page from."""
    cli(f"{TRAIN} -m gaussian-nb -o m.margrave")
    WINE.assign(town="Köln").to_csv("next.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    guessed = cli("predict m.margrave next.csv --keep town --json")
    assert re.search(rf"as \S+, which gives '{guessed.json[0]['town']}'.*--encoding", guessed.err)
    named = cli("predict m.margrave next.csv --keep town --encoding cp1252 --json")
    assert (named.json[0]["town"], named.err) == ("Köln", "")


def test_predict_writes_utf8_with_commas_whatever_came_in(cli):
    town = "München"
    cli(f"{TRAIN} --probability -o m.margrave")
    sent = WINE.iloc[:, ::-1].rename(columns=str.title).assign(code="007", prediction=town)
    sent.to_csv("next.csv", sep=";", decimal=",", encoding="cp1252", index=False)
    cli("predict m.margrave next.csv --keep code,prediction --probabilities --scores -o out.csv")
    out, model = pd.read_csv("out.csv", dtype={"code": str}), margrave.load("m.margrave")
    assert out.iloc[0, :3].to_dict() == {"code": "007", "input_prediction": town, "prediction": "A"}
    np.testing.assert_allclose(out[[f"probability_{label}" for label in "ABC"]], model.predict_proba(X))
    np.testing.assert_allclose(out[[f"score_{label}" for label in "ABC"]], model.decision_function(X))


def test_predict_streams_into_every_format(cli, monkeypatch):
    cli(f"{TRAIN} -m naive-bayes -o m.margrave")
    monkeypatch.setattr(streams, "FIRST_BLOCK", 2000)
    monkeypatch.setattr(streams, "BLOCK", 2000)
    expected = margrave.load("m.margrave").predict(X).tolist()
    readers = {"csv": pl.read_csv, "json": pl.read_json, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}
    readers |= {"tsv.gz": lambda path: pl.read_csv(gzip.decompress(Path(path).read_bytes()), separator="\t")}
    for suffix, read in readers.items():
        cli(f"predict m.margrave wine.csv --keep-all -o out.{suffix}")
        assert read(f"out.{suffix}")["prediction"].to_list() == expected
    assert [row["prediction"] for row in cli("predict m.margrave wine.csv --json").json] == expected
    assert cli("evaluate m.margrave wine.csv --json").json["score"] == np.mean(expected == Y)
    assert cli(f"{TRAIN} --json").json["rows"] == 178


def test_a_json_key_may_first_appear_in_the_last_row(cli, monkeypatch):
    cli(f"{TRAIN} -m naive-bayes -o m.margrave")
    monkeypatch.setattr(streams, "FIRST_BLOCK", 2000)
    monkeypatch.setattr(streams, "BLOCK", 2000)
    early = X[:-1].drop(columns="hue").to_json(orient="records", lines=True)
    Path("late.jsonl").write_text(early + X[-1:].to_json(orient="records", lines=True))
    assert len(cli("predict m.margrave late.jsonl --json").json) == 178
    Path("never.jsonl").write_text(early)
    assert "lacks the model's column 'hue'" in cli("predict m.margrave never.jsonl", 1).err


def test_text_stays_text(cli):
    labels = {"A": "=1+1", "B": "-", "C": "\x1b[31mred"}
    WINE.assign(cultivar=Y.map(labels), **{"@note": "+cmd", "change": "-1.5"}).to_csv("odd.csv", index=False)
    printed = cli("train odd.csv -t cultivar -o m.margrave").out + cli("evaluate m.margrave odd.csv").out
    assert "\x1b" not in printed and "\\x1b[31mred" in printed
    cli("predict m.margrave odd.csv --keep @note,change -o out.csv")
    lines = Path("out.csv").read_text().splitlines()
    assert lines[:2] == ["'@note,change,prediction", "'+cmd,-1.5,'=1+1"] and "'+cmd,-1.5,-" in lines
    assert cli("predict m.margrave odd.csv --json").json[0] == {"prediction": "=1+1"}


def test_evaluate(cli):
    cli(f"{TRAIN} -m multinomial-nb -o m.margrave")
    truth = Y.str.lower().where(WINE.index > 0).where(WINE.index != 1, "d")
    WINE.assign(cultivar=truth).to_csv("next.csv", index=False)
    done, predicted = cli("evaluate m.margrave next.csv --json"), margrave.load("m.margrave").predict(X)
    assert done.json["confusion"] == metrics.confusion_matrix(truth[1:].str.upper(), predicted[1:]).tolist()
    assert (
        "Skipped 1 row with no 'cultivar', the first being row 2" in done.err
        and "never gives 'd'" in done.err
    )
    out = cli("evaluate m.margrave wine.csv").out
    assert (
        f"{metrics.precision_score(Y, predicted, average=None)[1]:.4f}" in out and "Confusion matrix" in out
    )


def test_evaluate_adds_up_the_files_of_a_glob(cli):
    cli(f"{TRAIN} -m naive-bayes -o wine.margrave")
    WINE[:100].to_csv("part1.csv", index=False)
    WINE[100:].to_csv("part2.csv", index=False, sep=";", decimal=",")
    whole = cli("evaluate wine.margrave wine.csv --json").json
    assert cli("evaluate wine.margrave part*.csv --json").json == whole


def test_compare_ranks_by_the_same_folds(cli):
    result = cli("compare wine.csv -t cultivar --json").json
    scores = {entry["model"]: entry["scores"] for entry in result["models"]}
    folds = RANKS % 5
    expected = [
        by_hand().fit(X[folds != at], Y[folds != at]).score(X[folds == at], Y[folds == at]) for at in range(5)
    ]
    assert scores["svc"] == expected and {"naive-bayes", "normal-bayes"} <= set(scores)
    means = [entry["score"] for entry in result["models"]]
    assert means == sorted(means, reverse=True) and result["baseline"] == pytest.approx(0.4, abs=0.01)
    assert "nu-svr" in cli("compare wine.csv -t proline --folds 2").out


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_data(cli, zero_based):
    dump_svmlight_file(X, CLASSES.values, "all.svm", zero_based=zero_based)
    cli("train all.svm -m svc -o m.margrave")
    expected = by_hand().fit(X, CLASSES.values).predict(X).tolist()
    assert margrave.load("m.margrave").predict(X.to_numpy()).tolist() == expected
    assert cli("predict m.margrave all.svm").out.split()[1:] == list(map(str, expected))
    Path("short.svm").write_text("0 1:13 99:1\n")
    assert "above index" in cli("predict m.margrave short.svm").err


@pytest.mark.parametrize("suffix", ["margrave", "model", "xml"])
def test_a_bare_estimator(cli, suffix):
    bare = margrave.SVC(C=100, break_ties=False).fit(X.to_numpy(), CLASSES.values)
    margrave.save(bare, f"m.{suffix}")
    expected = bare.predict(X.to_numpy())
    X.to_csv("features.csv", index=False)
    X.assign(answer=CLASSES.values).to_csv("answered.csv", index=False)
    dump_svmlight_file(X, CLASSES.values, "all.svm", zero_based=False)
    for data in ("features.csv", "answered.csv -t answer", "all.svm"):
        assert cli(f"predict m.{suffix} {data}").out.split()[1:] == list(map(str, expected))
    assert cli(f"evaluate m.{suffix} answered.csv -t last --json").json["score"] == np.mean(
        expected == CLASSES.values
    )
    assert cli(f"inspect m.{suffix} --json").json["support_vectors"] == len(bare.support_)
    cli(f"plot m.{suffix} all.svm -o picture.svg")
    assert "has 14 columns, and the model takes 13" in cli(f"predict m.{suffix} answered.csv", 1).err
    X.assign(ash=X.ash.where(X.index != 3)).to_csv("gap.csv", index=False)
    assert "row 5, column 'ash' is empty" in cli(f"predict m.{suffix} gap.csv", 1).err


def test_inspect_opens_other_tools_files(cli, shared):
    paths = [*(shared / "formats").glob("libsvm/*.model"), *(shared / "formats").glob("opencv/*.yml")]
    paths = [path for path in paths if "sigmoid" not in path.name and "noindex" not in path.name]
    assert len(paths) > 20
    for path in paths:
        assert cli(f"inspect {path} --json").json["model"] in cli(f"inspect {path}").out


@pytest.mark.parametrize(
    ("options", "start"),
    [("-o p.png", b"\x89PNG"), ("-k confusion -o p.PDF", b"%PDF"), ("--row 3 -o p.svg", b"<?xml")],
)
def test_plot(cli, options, start):
    cli(f"{TRAIN} -m naive-bayes -o m.margrave")
    cli(f"plot m.margrave wine.csv {options}")
    assert Path(options.split()[-1]).read_bytes().startswith(start)


MISTAKES = {
    "train wine.csv -t cultivr -o old.margrave": "Did you mean 'cultivar'?",
    "train wine.csv -o old.margrave": "with --target",
    "train vine.csv -t cultivar": "Did you mean wine.csv?",
    "train . -t cultivar": "is a folder",
    "train empty.csv -t y -o old.margrave": "is empty",
    "train one.csv -t cultivar -o old.margrave": "only one class",
    "train old.margrave -t y": "is a model, not a table",
    f"{TRAIN} -o nowhere/m.margrave": "folder does not exist",
    f"{TRAIN} -o ./wine.csv": "would overwrite the input",
    f"{TRAIN} -o link.margrave": "would overwrite the input",
    f"{TRAIN} -o m.pkl": "End it in .margrave",
    f"{TRAIN} -m svm": "The models are auto, svc, nu-svc",
    f"{TRAIN} -m svr": "is not a number",
    f"{TRAIN} -m svc --task regression": "svc is for classification",
    f"{TRAIN} -s gama=1": "Did you mean 'gamma'?",
    f"{TRAIN} -s C": "NAME=VALUE",
    f"{TRAIN} -s C=-1 -o old.margrave": "C must be",
    f"{TRAIN} -s class_weight=X:2": "which is no class",
    f"{TRAIN} -m naive-bayes --tune": "--tune works with svc, svr",
    f"{TRAIN} --ignore ahs": "Did you mean 'ash'?",
    f"{TRAIN} --ignore ash --text ash": "Choose one",
    f"{TRAIN} --encoding klingon": "no encoding",
    f"{TRAIN} --holdout 2": "--holdout",
    f"{TRAIN} --tagret x": "--target",
    "trian wine.csv": "train",
    "predict wine.csv old.margrave": "wine.csv is not a",
    "predict old.margrave wine.csv -o old.margrave": "would overwrite the input",
    "predict old.margrave wine.csv -o out.xlsx": ".csv",
    "predict old.margrave wine.csv --probabilities": "--probability",
    "predict old.margrave wine.csv --keep hew": "Did you mean 'hue'?",
    "predict old.margrave slip.csv -o old.csv": "row 179, column 'alcohol': 'l4.13'",
    "evaluate old.margrave features.csv": "lacks the column 'cultivar'",
    "evaluate old.margrave wine.csv -t magnesium": "Use the same labels",
    "compare wine.csv -t cultivar --folds 100": "Lower --folds",
    "plot old.margrave -o p.png": "needs a table",
    "plot old.margrave wine.csv -o p.bmp": ".png",
    "plot old.margrave -k tuning -o p.png": "--tune",
    "plot old.margrave wine.csv --threshold 0.5 -o p.png": "precision-recall",
    f"{TRAIN} --metric r2": "no metric for classification",
    f"{TRAIN} --metric log-loss": "--probability",
    f"{TRAIN} --positive D": "'D' is no class",
    f"{TRAIN} --group cultivar": "is the target",
    f"{TRAIN} --weight hew": "Did you mean 'hue'?",
    f"{TRAIN} -m auto -s C=1": "name another --model",
    f"{TRAIN} -m auto -o m.model": "train with --model svc",
    "predict old.margrave wine.csv --threshold 0.5": "--probability",
    "predict old.margrave wine.csv --interval 0.9": "Only a regression",
    "plot old.margrave wine.csv --columns ash -o p.png": "two different columns",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_line_and_changes_no_file(cli, capsys, line):
    cli(f"{TRAIN} --holdout 0 -o old.margrave")
    Path("empty.csv").touch()
    Path("old.csv").write_text("precious")
    Path("slip.csv").write_text(WINE_FILE.read_text().replace("\n14.13,4.1", "\nl4.13,4.1"))
    WINE[:20].to_csv("one.csv", index=False)
    X.to_csv("features.csv", index=False)
    os.link("wine.csv", "link.margrave")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(shlex.split(line)) in (1, 2)
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith("Error: ") and MISTAKES[line] in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_format_that_cannot_hold_the_model_is_refused_before_training(cli, monkeypatch):
    monkeypatch.setattr(train, "WATCHED_ROWS", 10)
    monkeypatch.setattr("margrave.tables.workflows.train_and_score", lambda *_: pytest.fail("training began"))
    pd.concat([WINE] * 3).to_csv("more.csv", index=False)
    assert (
        "Cannot write this model for LIBSVM"
        in cli("train more.csv -t cultivar -m gaussian-nb -o m.model", 1).err
    )


def python(code, *arguments, **options):
    return subprocess.run([sys.executable, *code, *arguments], capture_output=True, **options)


def test_help_cuts_no_summary_short(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    text = cli("--help").out
    assert "--version" in text and "...\n" not in text.partition("Commands:")[2]


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from margrave.cli import run; run(['--help']); run(['train', '-h']); print(*sys.modules)"
    )
    words = python(["-c", code], text=True, check=True).stdout.split()
    assert "predict" in words and not {"numpy", "numba", "sklearn", "polars", "rich"} & set(words)


def test_a_bug_shows_as_a_bug_and_a_refusal_by_scikit_learn_as_one_line(cli, monkeypatch):
    (line,) = cli(f"{TRAIN} --tune -s cv=1", 1).err.splitlines()
    assert line.startswith("Error: ") and "n_splits=1" in line
    monkeypatch.setattr(train, "_introduce", lambda *_: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        cli(TRAIN)


def test_the_output_can_be_marked_as_utf8_for_excel(cli):
    WINE.assign(cultivar=Y.map({"A": "甲", "B": "乙\x9b", "C": "丙"})).to_csv("odd.csv", index=False)
    cli("train odd.csv -t cultivar -o m.margrave")
    cli("predict m.margrave odd.csv --output-encoding utf-8-sig -o out.csv")
    assert Path("out.csv").read_bytes().startswith("\ufeffprediction\n甲".encode())
    for command in "predict m.margrave odd.csv", "evaluate m.margrave odd.csv", "inspect m.margrave":
        out = cli(f"{command} --json").out
        assert "\x9b" not in out and "\\u009b" in out


def test_every_row_is_reported_as_used_or_skipped(cli):
    lines = WINE.assign(cultivar=Y.where(WINE.index % 50 > 0)).to_csv(index=False).splitlines()
    Path("joined.csv").write_text("\n".join([*lines[:90], lines[0], *lines[90:]]))
    result = cli("train joined.csv -t cultivar --json").json
    assert result["rows"] == 174 and sorted(result["skipped"].values()) == [1, 4]


@pytest.mark.parametrize("name", ["noise.parquet", "noise.csv", "numbered.csv"])
def test_a_row_number_is_never_a_feature(cli, name):
    noise = pd.DataFrame({"x": np.random.default_rng(0).normal(size=800), "y": np.repeat(["a", "b"], 400)})
    noise = noise.sample(frac=0.5, random_state=0)
    noise.to_parquet(name) if "parquet" in name else noise.to_csv(
        name, index_label="n" * ("numbered" in name)
    )
    result = cli(f"train {name} -t y --json").json
    assert [each["name"] for each in result["columns"] if each["kind"] == "number"] == ["x"]
    assert result["held_out"]["score"] < 0.7


def test_na_in_quotes_is_a_value_and_a_bare_one_a_gap(cli):
    labels = ['"NA"', '"Peru"', "NA"] * 5
    Path("r.csv").write_text("x,y\n" + "".join(f"{at % 3}.5,{label}\n" for at, label in enumerate(labels)))
    assert cli("train r.csv -t y -o m.margrave --json").json["rows"] == 10
    assert margrave.load("m.margrave").classes_.tolist() == ["NA", "Peru"]
    assert cli("evaluate m.margrave r.csv --json").json["rows"] == 10


def test_a_headerless_part_that_repeats_another_parts_first_row_is_kept(cli):
    cli(f"{TRAIN} -o m.margrave")
    X.to_csv("part1.csv", index=False, header=False)
    X[:1].to_csv("part2.csv", index=False, header=False)
    assert len(cli("predict m.margrave part*.csv --json").json) == 179


def test_a_folder_of_texts(cli):
    for label, at in itertools.product(["good", "bad"], range(10)):
        Path("mail", label).mkdir(parents=True, exist_ok=True)
        Path("mail", label, f"{at}.txt").write_text(f"this one is {label} for reason {at}")
    assert cli("train mail -m naive-bayes --json").json["held_out"]["score"] == 1


@pytest.mark.parametrize(
    "name", ["train", "predict", "evaluate", "compare", "explain", "inspect", "plot", "track", "convert"]
)
def test_the_manual_lists_each_option_under_its_command(name):
    page = (WINE_FILE.parents[1] / "docs" / "command-line.md").read_text("utf-8")
    sections = dict(part.split("\n", 1) for part in page.split("\n## ")[1:])
    linked = [
        text for title, text in sections.items() if f"(#{title.lower().replace(' ', '-')})" in sections[name]
    ]
    rows = re.findall(r"(?m)^\| `-[^|]*", "".join([sections[name], *linked]))
    options = typer.main.get_command(app).commands[name].params
    flags = {flag for option in options for flag in option.opts + option.secondary_opts if flag[0] == "-"}
    assert flags == set(re.findall(r"`(-[\w-]+)", "".join(rows)))


def test_a_real_process_reads_a_pipe_and_names_a_missing_extra(cli):
    cli(f"{TRAIN} -m naive-bayes -o m.margrave")
    done = python(["-m", "margrave", "predict", "m.margrave", "-"], input=WINE_FILE.read_bytes())
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.decode().split()[1:] == margrave.load("m.margrave").predict(X).tolist()
    code = "import sys; sys.modules['matplotlib'] = None; from margrave.cli import main; main()"
    done = python(["-c", code], "plot", "m.margrave", "wine.csv", "-o", "p.png", text=True)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "[plot]" in done.stderr


@pytest.mark.parametrize(
    ("line", "least"),
    [
        ("pima_diabetes.csv -t Outcome", 0.74),
        ("titanic.csv -t Survived", 0.8),
        ("titanic.csv -t Survived -m normal-bayes", 0.74),
        ("penguins.csv -t species", 0.97),
        ("mushroom.csv -t edibility -m naive-bayes", 0.93),
        ("sms_spam.tsv -t 1 -m naive-bayes --metric accuracy", 0.98),
        ("abalone.csv -t rings -m svr", 0.5),
        ("heart_scale", 0.8),
        ("iris_training.csv --test iris_test.csv -m gaussian-nb", 29 / 30),
    ],
)
def test_real_tables(cli, shared, monkeypatch, line, least):
    monkeypatch.chdir(shared / "data" / "tables")
    assert cli(f"train {line} --json").json["held_out"]["score"] >= least
