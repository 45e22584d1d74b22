"""svm-train, svm-predict and svm-scale: against LIBSVM's recorded commands, and against its library."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from libsvm import svmutil
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_diabetes, load_iris

import margrave
from margrave.cli import run
from margrave.libsvm_tools.training import density_marks


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder, and return its status, standard output and standard error."""
    monkeypatch.chdir(tmp_path)

    def call(command):
        capsys.readouterr()
        status = run(command.split() if isinstance(command, str) else command)
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def recordings(shared, tmp_path):
    shutil.copytree(shared / "formats/libsvm", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    tmp_path.chmod(0o755)
    return {
        path.name.split(".")[0]: json.loads(path.read_text())
        for path in sorted(tmp_path.glob("*.expected.json"))
    }


@pytest.fixture
def iris(tmp_path):
    X, y = load_iris(return_X_y=True)
    y = np.array([7, -2, 3])[y]
    dump_svmlight_file(X, y, str(tmp_path / "iris"), zero_based=False)
    return X, y


def form(text):
    """The lines, without their numbers and the solver's dots and stars."""
    lines = re.sub(r"-?\d+(\.\d+)?(e-?\d+)?", "N", text).splitlines()
    return [line for line in lines if line.strip(".*") and "may be faster" not in line]


def test_recorded_predictions_match(call, recordings):
    commands = [
        value
        for name, entry in recordings.items()
        if name != "cli"
        for key, value in entry.items()
        if "_cli_" in key
    ]
    assert len(commands) > 30
    for recorded in commands:
        assert call(recorded["argv"]) == (recorded["rc"], recorded["stdout"], recorded["stderr"]), recorded[
            "argv"
        ]
        if "(regression)" in recorded["stdout"]:
            expected = np.array(recorded["output_file"].split(), float)
            np.testing.assert_allclose(np.loadtxt("out.txt"), expected, rtol=1e-9, err_msg=recorded["argv"])
        else:
            assert Path("out.txt").read_text() == recorded["output_file"], recorded["argv"]


def test_recorded_scaling_and_errors_match(call, recordings):
    ranges = {name: Path(name).read_text() for name in ("default.range", "with_y.range")}
    for recorded in recordings["cli"]:
        status, output, errors = call(recorded["argv"])
        assert (status, errors) == (recorded["rc"], recorded["stderr"]), recorded["argv"]
        if "-v" in recorded["argv"]:
            assert list(dict.fromkeys(form(output))) == list(dict.fromkeys(form(recorded["stdout"])))
        else:
            assert output == recorded["stdout"], recorded["argv"]
    assert ranges == {name: Path(name).read_text() for name in ranges}


def test_recorded_training_gives_the_same_models_and_logs(call, recordings):
    for name, entry in recordings.items():
        if name == "cli":
            continue
        recorded, theirs = entry["train"], Path(f"{name}.model").read_text()
        status, log, errors = call(recorded["argv"])
        assert (status, errors) == (0, recorded["stderr"]), name
        if "-b" in recorded["argv"]:
            assert set(form(log)) == set(form(recorded["stdout"])), name
        else:
            assert form(log) == form(recorded["stdout"]), name
        ours = Path(f"{name}.model").read_text()
        assert form(ours.split("SV\n")[0]) == form(theirs.split("SV\n")[0]), name
        model = svmutil.svm_load_model(f"{name}.model")
        assert entry["labels"] is None or model.get_labels() == entry["labels"]
        if "sigmoid" in name or "single" in name or name == "nusvc4_prob":
            continue  # A sigmoid has several optima, and LIBSVM's Python overruns on a multi-class ν model.
        values = svmutil.svm_predict([], entry["X"], model, "-q")[2]
        np.testing.assert_allclose(values, entry["decision_values"], atol=0.02, rtol=0.01, err_msg=name)
        if "-b" not in recorded["argv"]:
            figures = [
                re.findall(r"(?:nu|C|epsilon|obj|rho) = (\S+?),?\s", text)
                for text in (log, recorded["stdout"])
            ]
            np.testing.assert_allclose(*np.array(figures, float), atol=0.01, rtol=0.01, err_msg=name)


def test_density_marks_are_libsvms_for_the_same_decision_values(iris):
    model = svmutil.svm_train(iris[1], iris[0], "-q -s 2 -n 0.3 -b 1")
    values = np.ravel(svmutil.svm_predict([], iris[0], model, "-q")[2])
    np.testing.assert_allclose(density_marks(values), model.prob_density_marks[:10], atol=1e-12)


def test_a_script_scales_trains_and_predicts(call, iris):
    Path("data").mkdir()
    Path("data/scaled").write_text(call("svm-scale -s range iris")[1])
    assert call("svm-train -q -c 4 -w-2 0.5 -h 0 data/scaled") == (0, "", "")
    _, output, _ = call("svm-predict data/scaled scaled.model out")
    y, x = svmutil.svm_read_problem("data/scaled")
    expected = svmutil.svm_predict(y, x, svmutil.svm_train(y, x, "-q -c 4 -w-2 0.5"), "-q")[0]
    assert np.loadtxt("out").tolist() == expected
    assert f"({np.sum(np.equal(expected, y))}/150)" in output
    assert (
        margrave.load("scaled.model").predict(margrave.load("range").transform(iris[0])).tolist() == expected
    )


def test_probabilities_are_calibrated_and_read_by_libsvm(call, iris):
    call("svm-train -b 1 iris")
    call("svm-predict -b 1 iris iris.model out")
    labels, _, expected = svmutil.svm_predict([], iris[0], svmutil.svm_load_model("iris.model"), "-q -b 1")
    table = np.loadtxt("out", skiprows=1)
    assert Path("out").read_text().startswith("labels 7 -2 3\n")
    np.testing.assert_allclose(table, np.column_stack([labels, expected]), rtol=1e-5)
    assert np.mean(table[:, 0] == iris[1]) > 0.95


@pytest.mark.parametrize("kernel", range(4))
@pytest.mark.parametrize("density", [0.05, 0.9])
def test_regression_has_libsvms_answers(call, kernel, density):
    X = sparse.random(90, 40, density, "csr", random_state=0)
    y = np.asarray(X.sum(axis=1)).ravel()
    dump_svmlight_file(X[:60, :30], y[:60], "train", zero_based=False)
    dump_svmlight_file(
        X[60:], y[60:], "test", zero_based=True
    )  # It has indices on both sides of the model's.
    call(f"svm-train -q -s 3 -t {kernel} train")
    call("svm-predict test train.model out")
    expected = svmutil.svm_predict(
        *svmutil.svm_read_problem("test"), svmutil.svm_load_model("train.model"), "-q"
    )[0]
    np.testing.assert_allclose(np.loadtxt("out"), expected, rtol=1e-9)


def test_index_0_and_unseen_indices_count_in_distances(call):
    Path("test").write_text("1 0:1 1:1\n1 1:1 900000000:1\n1\n1 1:1\n")
    for first in 0, 1:
        Path("train").write_text(f"1 {first}:1\n1 {first}:1.1\n2 2:1\n2 2:3\n2 2:-4\n")
        call("svm-train -q -g 2 -b 1 train")
        assert call("svm-predict -q -b 1 test train.model out") == (0, "", "")
        model = svmutil.svm_load_model("train.model")
        expected = svmutil.svm_predict(*svmutil.svm_read_problem("test"), model, "-q -b 1")[2]
        np.testing.assert_allclose(np.loadtxt("out", skiprows=1)[:, 1:], expected, rtol=1e-5)


def test_a_precomputed_kernel_follows_its_serial_numbers(call, iris):
    X, y = iris
    rows = np.random.default_rng(0).permutation(150)[:100]
    table = np.column_stack([np.arange(150) + 1, X @ X.T])
    dump_svmlight_file(table[rows], y[rows], "train")
    dump_svmlight_file(table, y, "test")
    assert call("svm-train -q -t 4 train")[0] == call("svm-predict test train.model out")[0] == 0
    expected = margrave.SVC(kernel="linear").fit(X[rows], y[rows]).predict(X)
    assert np.loadtxt("out").tolist() == expected.tolist()
    theirs = svmutil.svm_predict(
        *svmutil.svm_read_problem("test"), svmutil.svm_load_model("train.model"), "-q"
    )[0]
    assert theirs == expected.tolist()
    assert "needs kernel values up to index" in call("svm-predict iris train.model out")[2]
    assert call("svm-train -t 4 iris")[::2] == (
        1,
        "Wrong input format: first column must be 0:sample_serial_number\n",
    )


@pytest.mark.parametrize("flags", ["-s 0 -c 0.1", "-s 1", "-s 2 -n 0.3", "-s 3", "-s 4 -t 0"])
def test_leave_one_out_matches_libsvm(call, iris, flags):
    Path("few").write_text("".join(Path("iris").read_text().splitlines(True)[::4]))
    if "-s 2" in flags:
        Path("few").write_text(re.sub(r"(?m)^\S+", "1", Path("few").read_text()))
    expected = svmutil.svm_train(*svmutil.svm_read_problem("few"), f"-q -v 38 {flags}")
    status, output, errors = call(f"svm-train -q -v 50 {flags} few")
    assert (status, errors[:24]) == (0, "WARNING: # folds (50) > ")
    assert float(re.search(r"= ([\d.]+)", output)[1]) == pytest.approx(expected, rel=0.01)
    assert not list(Path().glob("*.model"))


@pytest.mark.parametrize(
    ("text", "expected"), [("1 1:1\n1 1:2\n", "100%"), ("1 1:0\n1 1:1\n1 1:2\n2 1:9\n", "75%")]
)
def test_cross_validation_runs_where_a_fold_has_one_class(call, text, expected):
    Path("few").write_text(text)
    assert call("svm-train -q -v 2 few") == (0, f"Cross Validation Accuracy = {expected}\n", "")


@pytest.mark.parametrize("flags", ["-b 0", "-b 1", "-t 0", "-t 4"])
def test_rows_of_one_class_give_a_model_of_that_label(call, flags):
    Path("data").write_text("4 0:1 1:1 2:3\n4 0:2 1:3 2:1\n")
    assert call(f"svm-train -q {flags} data")[0] == 0
    assert call(f"svm-predict {flags if '-b' in flags else ''} data data.model out")[0] == 0
    assert Path("out").read_text() == ("labels 4\n4 1\n4 1\n" if flags == "-b 1" else "4\n4\n")
    assert svmutil.svm_load_model("data.model").get_labels() == [4]


def test_a_regressors_laplace_scale_is_near_libsvms(call):
    X, y = load_diabetes(return_X_y=True)
    dump_svmlight_file(X * 20, y / 100, "data", zero_based=False)
    call("svm-train -s 3 -b 1 data")
    expected = svmutil.svm_train(y / 100, X * 20, "-q -s 3 -b 1").get_svr_probability()
    assert margrave.load("data.model").laplace_scale_ == pytest.approx(expected, rel=0.1)


def test_scaling_fills_absent_values_and_warns_of_it(call):
    Path("data").write_text("1 1:1\n2 2:1 3:2\n3 2000000000:1\n")
    _, output, errors = call("svm-scale data")
    assert output.splitlines()[1] == "2 1:-1 2:1 3:1 2000000000:-1 "
    assert errors.startswith("WARNING: original #nonzeros 4\n       > new      #nonzeros 12\n")
    assert call("svm-scale -l 0 data") == (0, "1 1:1 \n2 2:1 3:1 \n3 2000000000:1 \n", "")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("svm-train", "Usage: svm-train"),
        ("svm-train -x 1 iris", "Unknown option: -x"),
        ("svm-train -c", "Usage: svm-train"),
        ("svm-train -c ten iris", "-c takes a number"),
        ("svm-train iris -q", "Options come before"),
        ("svm-train -v 1 iris", "n must >= 2"),
        ("svm-train -t 5 iris", "ERROR: unknown kernel type"),
        ("svm-train iris iris", "overwrite the input"),
        ("svm-train iris nowhere/model", "can't save model to file nowhere/model"),
        ("svm-predict iris iris out", "can't open model file iris"),
        ("svm-predict nothing iris out", "can't open input file nothing"),
        ("svm-scale -s iris iris", "overwrite the input"),
        ("svm-scale -r iris iris", "not a usable svm-scale range file"),
    ],
)
def test_mistakes_exit_with_1_and_lose_nothing(call, iris, command, message):
    before = Path("iris").read_bytes()
    status, output, errors = call(command)
    assert status == 1
    assert message in output + errors
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_range_file_cut_inside_its_last_number_is_refused(call, iris):
    call("svm-scale -s range iris")
    Path("range").write_bytes(Path("range").read_bytes().removesuffix(b".5\n"))
    status, output, errors = call("svm-scale -r range iris")
    assert (status, output) == (1, "")
    assert "cut short" in errors


def test_the_log_and_the_warning_of_a_tiny_problem_are_libsvms(call):
    Path("data").write_text("1 1:1\n-1 1:-1\n")
    assert "obj = -1.018316, rho = 0.000000\n" in call("svm-train data")[1]
    assert call("svm-train -q -s 2 -b 1 data")[2].startswith("WARNING: number of positive or negative")


def test_a_bad_line_leaves_the_old_predictions(call, iris):
    call("svm-train -q iris")
    Path("out").write_text("old")
    Path("bad").write_text("1 1:1\n1 2:1 1:1\n")
    assert call("svm-predict bad iris.model out") == (1, "", "Wrong input format at line 2\n")
    assert Path("out").read_text() == "old"


@pytest.mark.parametrize(
    ("command", "spared"),
    [("svm-scale iris", "sklearn numba"), ("svm-predict -b 1 wide iris.model out", "sklearn pandas")],
)
def test_a_command_imports_only_what_it_needs(call, iris, command, spared):
    call("svm-train -q -b 1 iris")
    Path("wide").write_text("7 1:5 9:1\n")
    check = f"assert not {{'polars', 'typer', *{spared.split()}}} & set(sys.modules)"
    code = f"import sys; from margrave.cli import run; assert run({command.split()}) == 0; {check}"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize("flags", ["-t 0", "-g 1", "-s 3 -t 0"])
def test_hashed_indices_take_no_memory(call, flags):
    Path("data").write_text("1 7:1\n-1 2000000000:1\n-1 7:1 2000000000:2\n1 7:2 90:1\n")
    assert call(f"svm-train -q -c 100 {flags} data")[0] == call("svm-predict data data.model out")[0] == 0
    np.testing.assert_allclose(np.loadtxt("out"), [1, -1, -1, 1], atol=0.11)
    assert " 2000000000:1" in Path("data.model").read_text()


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_the_manuals_commands_serve_grid_py_and_easy_py(iris, tmp_path):
    """The calls are those that LIBSVM's two scripts make from its `tools` folder, and are parsed alike."""
    page = (Path(__file__).parents[2] / "docs/from-libsvm.md").read_text(encoding="utf-8")
    (recipe,) = re.findall(r"```sh\n(for name .*?)```", page, re.DOTALL)
    environment = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    subprocess.run(recipe, shell=True, check=True, cwd=tmp_path, env=environment)
    (tools := tmp_path / "tools").mkdir()
    script = """set -e
        ../svm-scale -s range ../iris > scaled
        "../svm-train" -c 32.0 -g 0.0078125 -v 5 scaled
        ../svm-predict --help"""
    lines = subprocess.run(script, shell=True, check=True, cwd=tools, capture_output=True, text=True).stdout
    (rate,) = [float(line.split()[-1][:-1]) for line in lines.splitlines() if "Cross" in line]
    assert rate > 90 and "Usage: svm-predict" in lines
