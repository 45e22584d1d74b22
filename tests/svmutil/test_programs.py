"""The same programs, run against `libsvm.svmutil` and against `margrave.svmutil`."""

import ctypes
import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from libsvm import svmutil as theirs
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_iris

import margrave
from margrave import svmutil as ours
from margrave.runtime.errors import InputError

X, CLASS = load_iris(return_X_y=True)
X = np.column_stack([X / 4 + np.random.default_rng(0).normal(0, 1e-2, X.shape), np.zeros(len(X))])[::2]
X[::3, 1], CLASS = 0, CLASS[::2]
LABELS, SIDES, TARGETS = np.array([7, -2, 3])[CLASS], np.where(CLASS == 2, 1, -1), X[:, 0] * X[:, 3]
QUERIES = (X[:-1:3] + X[1::3]) / 2
FORMS = {
    "array": np.asarray,
    "sparse": sparse.csr_matrix,
    "lists": lambda X: X.tolist(),
    "dicts": lambda X: [dict(reversed(list(enumerate(row, 1)))) for row in X.tolist()],
    "index pairs": lambda X: [(row.nonzero()[0], row[row != 0]) for row in X],
}


def assert_alike(mine, expected, tolerance):
    assert type(mine) is type(expected) or mine == expected == 1  # With one class, LIBSVM's value is an int.
    if isinstance(mine, dict):
        assert_alike(list(mine.items()), list(expected.items()), tolerance)
    elif isinstance(mine, tuple | list):
        assert len(mine) == len(expected)
        for pair in zip(mine, expected, strict=True):
            assert_alike(*pair, tolerance)
    elif isinstance(mine, float):
        assert mine == pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)
    else:
        assert mine == expected


def compare(program, tolerance=1e-3):
    assert_alike(list(program(ours)), list(program(theirs)), tolerance)


def described(model):
    pairs = model.nr_class * (model.nr_class - 1) // 2
    getters = "svm_type nr_class labels nr_sv sv_indices sv_coef SV svr_probability"
    return [
        *(getattr(model, f"get_{name}")() for name in getters.split()),
        (model.is_probability_model(), model.l, model.rho[:pairs], int(model.param.kernel_type)),
        model.sv_coef[0][: model.l] if model.l else [],
        (model.label[: model.nr_class], model.nSV[: model.nr_class]) if model.get_svm_type() < 2 else (),
    ]


@pytest.mark.parametrize(
    ("y", "options", "form"),
    [
        *((LABELS, "-c 4", form) for form in FORMS),
        (SIDES, "-t 0 -w1 2 -w-1 0.5", "dicts"),
        (-SIDES * 3, "-s 1 -n 0.3 -t 1 -d 2 -r 1", "array"),
        (SIDES, "-s 2 -n 0.21 -g 2", "lists"),
        (TARGETS, "-s 3 -p 0.05", "sparse"),
        (TARGETS, "-s 4 -n 0.3 -g 3", "array"),
        (np.full(len(X), 4), "", "array"),
    ],
)
def test_training_predicting_and_the_getters(y, options, form):
    def program(svm):
        model = svm.svm_train(y, FORMS[form](X), f"{options} -e 1e-8 -q")
        yield described(model), model.param.gamma
        yield svm.svm_predict(list(y[:-1:3]), FORMS[form](QUERIES), model)
        yield svm.svm_predict([], [{2: 1, 9: 0.5}], model, "-q")

    compare(program)


@pytest.mark.parametrize("form", ["array", "sparse", "lists"])
def test_a_precomputed_kernel_on_some_of_its_rows(form):
    K = np.column_stack([np.arange(len(X)) + 1, np.exp(-np.square(X[:, None] - X).sum(axis=2))])

    def program(svm):
        problem = svm.svm_problem(LABELS[::-2], FORMS[form](K[::-2]), isKernel=True)
        model = svm.svm_train(problem, "-t 4 -e 1e-8 -q")
        yield model.get_sv_indices(), model.get_sv_coef(), [vector[0] for vector in model.get_SV()]
        yield svm.svm_predict(LABELS[1::2], FORMS[form](K[1::2]), model, "-q")

    compare(program)


@pytest.mark.parametrize(("y", "kind"), [(LABELS, 0), (SIDES, 1), (SIDES, 2), (TARGETS, 3)])
@pytest.mark.parametrize("writer", [ours, theirs], ids=["ours", "theirs"])
def test_either_ones_file_gives_the_same_answers_and_lines(tmp_path, capsys, y, kind, writer):
    writer.svm_save_model(
        path := str(tmp_path / "model"), trained := writer.svm_train(y, X, f"-s {kind} -n 0.3 -b 1 -q")
    )

    def program(svm):
        yield described(model := svm.svm_load_model(path))
        capsys.readouterr()
        yield svm.svm_predict(y[:-1:3], QUERIES, model, "-b 1")
        yield capsys.readouterr().out
        yield svm.svm_predict(y[:-1:3], QUERIES, model, "-q -b 0")
        yield svm.svm_load_model(str(tmp_path / "absent")) is None

    compare(program, 1e-8)
    if writer is ours:
        answers = [
            ours.svm_predict([], QUERIES, model, "-b 1 -q")
            for model in (trained, ours.svm_load_model(path), pickle.loads(pickle.dumps(trained)))
        ]
        assert_alike(answers[:2], answers[1:], 1e-12)


def test_a_parameter_object_is_edited_and_reused():
    def program(svm):
        problem, param = svm.svm_problem(tuple(LABELS), FORMS["dicts"](X)), svm.svm_parameter("-q -e 1e-8")
        param.kernel_type, param.C, param.nr_weight = svm.kernel_names.POLY, 10, 1
        param.weight_label, param.weight = (ctypes.c_int * 1)(3), (ctypes.c_double * 1)(0.1)
        yield described(svm.svm_train(problem, param)), problem.l, problem.n, param.gamma
        # With a fold for each row, the shuffle makes no difference.
        yield svm.svm_train(problem, f"-v {len(X)} -q")
        yield svm.svm_train(TARGETS, X, ["-s", "3", "-e", "1e-8", "-v", str(len(X)), "-q"])

    compare(program)


def test_reading_and_scaling(tmp_path):
    dump_svmlight_file(X - (X == X[0, 0]) * 9, LABELS, path := str(tmp_path / "data"), zero_based=False)

    def program(svm):
        yield svm.svm_read_problem(path), svm.svm_read_problem(io.StringIO("+1 0:2 3:0\r\n-1\n"))
        y, x = svm.svm_read_problem(path, return_scipy=True)
        yield y.tolist(), x.toarray().tolist(), type(x).__name__
        for limits in (), (0, 2):
            scaling = svm.csr_find_scale_param(x, *limits)
            yield scaling["coef"].tolist(), scaling["offset"].tolist()
            yield svm.csr_scale(x * 2, scaling).toarray().tolist()

    compare(program, 1e-12)


def test_scaling_takes_a_test_file_of_another_width():
    scaling = ours.csr_find_scale_param(sparse.csr_matrix([[0, 0], [2, 4]]))
    assert ours.csr_scale(sparse.csr_matrix([[2]]), scaling).toarray().tolist() == [[1, -1]]
    assert ours.csr_scale(sparse.csr_matrix([[2, 1, 9]]), scaling).toarray().tolist() == [[1, -0.5, 0]]


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1))
def test_evaluations(pairs):
    compare(lambda svm: svm.evaluations(*zip(*pairs, strict=True)), 1e-9)


def test_a_multi_class_nu_svc_gives_every_pairs_value_and_an_estimator(tmp_path):
    """LIBSVM's own `svm_predict` overruns its buffer here."""
    model = ours.svm_train(LABELS, X, "-s 1 -q")
    labels, _, values = ours.svm_predict([], QUERIES, model, "-q")
    margrave.save(model.estimator, tmp_path / "model.margrave")
    assert np.shape(values) == (len(QUERIES), 3)
    assert margrave.load(tmp_path / "model.margrave").predict(QUERIES).tolist() == labels


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda model: ours.svm_train(LABELS, X, "-c"), "Wrong options: the last"),
        (lambda model: ours.svm_train(LABELS, X, "-z 1"), "Unknown option: -z"),
        (lambda model: ours.svm_train(LABELS, X, "c 1"), "'c' is not a flag"),
        (lambda model: ours.svm_train(LABELS, X, "-c 0"), "Error: C <= 0"),
        (lambda model: ours.svm_train(SIDES, X, "-s 1 -n 0.9"), "infeasible.*at most 0.66"),
        (lambda model: ours.svm_train(LABELS, X + 99, "-t 4"), "Wrong input format"),
        (lambda model: ours.svm_train(LABELS[1:], X), "74 labels and 75 rows"),
        (lambda model: ours.svm_train([], []), "no rows"),
        (lambda model: ours.svm_train(["a", "b"], [[1], [2]]), "Number the classes"),
        (lambda model: ours.svm_train([1, np.nan], [[1], [2]]), r"y\[1\] is NaN"),
        (lambda model: ours.svm_train([1, 2], [{1: 1}, {-1: 2}]), "indices"),
        (lambda model: ours.svm_train([1, 2], [{1: 1}, {1.5: 2}]), "indices"),
        (lambda model: ours.svm_predict([], [1.0, 2.0], model), "not rows of numbers"),
        (lambda model: ours.svm_predict([], X[0], model), r"shape \(5,\)"),
        (lambda model: ours.svm_predict([], [[1], [np.nan]], model), r"x\[1\] has NaN"),
        (lambda model: ours.svm_predict([], X, model, "-b 1"), "Train it with -b 1"),
        (lambda model: ours.svm_predict([], X, model, "-c 1"), "Wrong options"),
        (lambda model: ours.svm_predict([], X, 97.5), "without -v"),
        (lambda model: ours.svm_read_problem(io.StringIO("1 1:1\n1 x\n")), "line 2"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(InputError, match=words):
        mistake(ours.svm_train(SIDES, X, "-q"))
