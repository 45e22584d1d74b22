"""ONNX from a raw table, in float32 and in blocks of rows, as ONNX Runtime runs it."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_regressor

import margrave
from margrave import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM
from margrave.cli import run
from margrave.formats.onnx.graph import Graph, Port
from margrave.formats.onnx.tables import _levels
from margrave.runtime.errors import InputError
from margrave.tables import TableModel
from margrave.tables.encoding.parts import LevelsPart

METHODS = {"probabilities": "predict_proba", "scores": "decision_function", "prediction": "predict"}
pytestmark = pytest.mark.filterwarnings("ignore:.*(never saw|stops the run|read .Mcdonald)")


def table(rows, seed):
    """Numbers, categories and dates, all with gaps, and an amount that depends on each."""
    generator = np.random.default_rng(seed)
    seconds = generator.integers(1.5e9, 1.7e9, rows)
    frame = pd.DataFrame(
        {
            "size": generator.lognormal(3, 0.5, rows),
            "colour": generator.choice(["Red", "dark green", "blue"], rows),
            "sold": pd.to_datetime(seconds, unit="s"),
            "label": generator.choice(["yes", "no"], rows),
            "doors": generator.integers(1, 5, rows).astype(float),
        }
    )
    amount = (
        frame["size"] / 9 + (frame.colour == "Red") + frame.sold.dt.day_of_week / 3 + (frame.label == "no")
    )
    return frame.mask(generator.random(frame.shape) < 0.05), amount.to_numpy()


def fed(session, frame):
    """The manual's way to give a frame to a session."""
    forms = {
        "tensor(string)": lambda column: column.astype("string").fillna("").to_numpy(object),
        "tensor(int64)": lambda column: column.to_numpy("datetime64[s]").astype(np.int64),
        "tensor(double)": lambda column: column.to_numpy(np.float64),
        "tensor(float)": lambda column: column.to_numpy(np.float32),
    }
    inputs = session.get_inputs()
    return {each.name: forms[each.type](frame if each.name == "X" else frame[each.name]) for each in inputs}


@pytest.fixture
def outputs(tmp_path):
    def outputs(model, X, **options):
        margrave.save(model, path := tmp_path / "model.onnx", **options)
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        results = session.run(None, fed(session, pd.DataFrame(X)))
        return {
            each.name.rstrip("_"): value for each, value in zip(session.get_outputs(), results, strict=True)
        }

    return outputs


def assert_same(found, model, X, tolerance):
    for name in set(found) & set(METHODS):
        expected = getattr(model, METHODS[name])(X)
        np.testing.assert_allclose(found[name], expected, rtol=tolerance, atol=tolerance, err_msg=name)
    assert is_regressor(model) or found["label"].tolist() == model.predict(X).tolist()


def holds_doubles(graph):
    kinds = [constant.data_type for constant in graph.initializer]
    kinds += [each.i for node in graph.node for each in node.attribute if each.name == "to"]
    inner = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
    return onnx.TensorProto.DOUBLE in kinds or any(map(holds_doubles, inner))


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        SVC(probability=True),
        SVC(kernel="chi2"),
        SVR(),
        OneClassSVM(nu=0.2),
        LinearSVC(probability=True),
        LinearSVR(),
        margrave.NaiveBayes(),
        margrave.NormalBayes(shrinkage=0.3),
        margrave.CategoricalNB(),
        margrave.MultinomialNB(),
    ],
    ids=repr,
)
def test_a_raw_table_gives_the_models_answers(outputs, tmp_path, estimator):
    (frame, amount), (later, _) = table(300, 0), table(100, 1)
    later.loc[:6, "colour"] = ["RED", " blue", "Dark Green", "pink", "N/A", "?", "blue."]
    later.loc[:1, "label"], later.loc[9, "size"] = ["True", "n"], 0.0
    y = (
        amount
        if estimator is not None and is_regressor(estimator)
        else np.array(["a", "b", "c"])[np.digitize(amount, [3.5, 5])]
    )
    model = TableModel(estimator).fit(frame, y)
    if isinstance(estimator, margrave.NormalBayes):  # Its export stops at a gap in a number or a date.
        later = later.fillna(dict(frame[["size", "sold", "doors"]].median()))
    assert_same(found := outputs(model, later), model, later, 1e-8)
    assert np.flatnonzero(found["unseen"]).tolist() == [3]
    assert_same(outputs(model, later, float32=True), model, later, 5e-3)
    assert not holds_doubles(onnx.load(tmp_path / "model.onnx").graph)


def test_the_default_models_decision_rule_and_logarithmic_target_carry_over(outputs):
    (frame, amount), (later, _) = table(150, 0), table(100, 1)
    later.loc[0, "size"] = 1e12
    prices = TableModel().fit(frame, np.exp(amount))
    assert prices.target_scale_.offset is not None
    assert_same(outputs(prices, later), prices, later, 1e-8)
    rare = TableModel(metric="balanced-accuracy").fit(frame, amount + np.sin(np.arange(150)) > 6)
    assert (rare.predict(later) != rare.predict_proba(later).argmax(axis=1)).any()
    assert_same(outputs(rare, later), rare, later, 1e-8)


@given(
    st.lists(st.integers(-(10**10), 10**11) | st.sampled_from([951782400, 951868799, 4107542400]), min_size=1)
)
def test_the_calendar_agrees_with_pandas(seconds):
    graph, aspects = Graph(), ("month", "weekday", "hour")
    ports = {
        each: Port(_levels(graph, LevelsPart("", np.zeros(0), each), "t", "date"), np.int64)
        for each in aspects
    }
    session = onnxruntime.InferenceSession(graph.model([Port("t", np.int64)], ports).SerializeToString())
    moments = pd.DatetimeIndex(np.array(seconds, "M8[s]"))
    found = session.run(None, {"t": np.array(seconds)})
    np.testing.assert_array_equal(found, [moments.month - 1, moments.day_of_week, moments.hour])


def test_numbered_categories_are_matched_however_a_frame_spells_them(outputs):
    frame, amount = table(100, 0)
    model = TableModel(SVR(), kinds={"doors": "category"}).fit(frame[["doors"]], amount)
    for later in frame[["doors"]], frame[["doors"]].astype("Int64"):
        assert_same(found := outputs(model, later), model, later, 1e-9)
        assert not found["unseen"].any()


@pytest.mark.parametrize("estimator", [SVC(), margrave.NaiveBayes(), margrave.CategoricalNB()], ids=repr)
@pytest.mark.parametrize("options", [{}, {"by_column": True, "float32": True}])
def test_a_number_that_marks_a_gap_is_a_gap(outputs, estimator, options):
    frame, amount = table(100, 0)
    frame = frame[["size", "doors"]].fillna({"size": -999, "doors": np.inf})
    model = TableModel(estimator, missing=["-999", "inf", "gone"]).fit(frame, amount > 4)
    assert_same(outputs(model, frame, **options), model, frame, 1e-3)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_every_spelling_that_training_saw_is_known(outputs, tmp_path, dtype):
    cells = ["Boston", "Boston", "Boston   ", "McDonald", "McDonald", "Mcdonald ", "  n/a  ", "Le  Mans"] * 9
    frame = pd.DataFrame({"city": pd.Series(cells, dtype=dtype)})
    margrave.save(TableModel(SVC()).fit(frame, np.arange(72) % 8 < 3), path := tmp_path / "model.margrave")
    assert_same(found := outputs(model := margrave.load(path), frame), model, frame, 1e-9)
    assert not found["unseen"].any()


@pytest.mark.parametrize(
    ("model", "warning"),
    [
        (TableModel(margrave.NormalBayes(shrinkage=0.3)), "a gap in 'size'.*stops the run"),
        (TableModel(SVC(), missing=["1900-01-01"]), "'1900-01-01' would count as a date in 'sold'"),
        (TableModel(SVC(), missing=["-9,5"], decimal=","), "'-9,5' would count as a number in 'size'"),
    ],
)
def test_a_gap_that_the_graph_cannot_carry_is_warned_of(tmp_path, model, warning):
    frame, amount = table(100, 0)
    model.fit(frame, amount > 4)
    with pytest.warns(UserWarning, match=warning):
        margrave.save(model, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("estimator", "values"),
    [
        (None, np.append(np.zeros(180), 1.7e9 + np.linspace(0, 86_400, 120))),
        (margrave.CategoricalNB(), 1.7e9 + np.linspace(0, 200, 300)),
        (margrave.CategoricalNB(), 1.7e9 + np.arange(300) % 2),
        (margrave.CategoricalNB(), 1.7e9 + np.tile([0, 0, 0, 1, 1e9], 60)),
    ],
)
def test_float32_must_resolve_each_ramp_and_bin(outputs, estimator, values):
    frame = pd.DataFrame({"v": values})
    model = TableModel(estimator, kinds={"v": "number"}).fit(frame, values > np.median(values[values > 0]))
    assert_same(outputs(model, frame), model, frame, 1e-8)
    with pytest.raises(InputError, match="values of column 'v'"):
        outputs(model, frame, float32=True)


def test_a_table_of_numbers_takes_a_matrix_unless_asked(outputs, tmp_path, capsys):
    frame, amount = table(100, 0)
    model = TableModel(SVR()).fit(frame := frame[["size", "doors"]], amount)
    margrave.save(model, saved := tmp_path / "model.margrave")
    for flags, names, words in (
        ([], ["X"], "order: size, doors"),
        (["--by-column", "--float32"], ["size", "doors"], "size (number)"),
    ):
        path = str(tmp_path / "model.onnx")
        assert run(["convert", str(saved), path, *flags]) == 0
        session = onnxruntime.InferenceSession(path)
        assert [each.name for each in session.get_inputs()] == names and words in capsys.readouterr().err
        np.testing.assert_allclose(session.run(None, fed(session, frame))[0], model.predict(frame), rtol=1e-5)


def test_word_counts_in_a_sparse_matrix_are_reweighted(outputs):
    X = sparse.random(80, 1500, 0.03, "csr", rng=0, data_rvs=lambda count: 1.0 + np.arange(count) % 3)
    model = TableModel(LinearSVC()).fit(X, np.arange(80) % 2)
    later = sparse.vstack([X[:9], X[:1] * 0]).tocsr()
    assert model.encoder_.parts[0].tf_idf
    assert_same(outputs(model, later.toarray()), model, later, 1e-9)


@pytest.mark.parametrize("model", [SVC(probability=True), SVR(kernel="intersection", epsilon=0)], ids=repr)
def test_a_large_model_takes_any_number_of_rows_in_blocks(outputs, tmp_path, model):
    generator = np.random.default_rng(0)
    model = clone(model).fit(generator.random((400, 2)), generator.integers(3, size=400))
    for rows in 1, 700, 2001:
        X = generator.random((rows, 2))
        assert_same(outputs(model, X), model, X, 1e-8)
    assert is_regressor(model) or all(len(value) == 0 for value in outputs(model, X[:0]).values())
    # The kernel's values exist only inside the loop.
    operators = [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert "Loop" in operators and "MatMul" not in operators


X, Y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
X += Y[:, None]


@pytest.mark.parametrize(
    ("model", "X", "y", "options", "reason"),
    [
        (SVC(), X + 1e7, Y, {"float32": True}, "float32 would move"),
        (SVC(kernel="linear"), X + 1e7, Y, {"float32": True}, "float32 would move"),
        (SVR(), X, Y + 1e7, {"float32": True}, "float32 would move"),
        (LinearSVC(intercept_scaling=1e7, C=1e3), X + 1e6, Y, {"float32": True}, "float32 would move"),
        (margrave.GaussianNB(), X + 1e7, Y, {"float32": True}, "float32 would move"),
        (margrave.NormalBayes(), X + 1e7, Y, {"float32": True}, "float32 would move"),
        (margrave.CategoricalNB(), Y[:, None] + 2**30, Y, {"float32": True}, "categories apart"),
        (TableModel(SVC()), {"t": X[:, 0] + 1e7}, Y, {"float32": True}, "values of column 't'"),
        (TableModel(SVR()), X, X[:, 0] + 1e7, {"float32": True}, "values of the target"),
        (TableModel(SVC(), kinds={"note": "text"}), {"note": ["a b", "c d"] * 20}, Y, {}, "'note' as text"),
        (SVC(), X, Y, {"by_column": True}, "only a table model"),
        (SVC(), X, Y, {"float32": True, "format": "libsvm"}, "only an ONNX file"),
    ],
)
def test_a_refusal_gives_its_reason_and_writes_nothing(tmp_path, model, X, y, options, reason):
    with pytest.raises(InputError, match=reason):
        margrave.save(clone(model).fit(X, y), tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())
