"""Each picture shows the model's own numbers."""

import io
import warnings

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_iris

import margrave
from margrave import plots
from margrave.tables import TableModel

IRIS = load_iris(as_frame=True)
X = IRIS.data.set_axis(["a", "b", "c", "d"], axis=1)
Y = IRIS.target_names[IRIS.target]
PAIR, TWO = X[["a", "b"]][50:], Y[50:]


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO(), format="svg")


def drawn(ax, label):
    return next(artist for artist in [*ax.collections, *ax.lines] if artist.get_label().startswith(label))


def test_regions_margins_and_support_vectors(ax):
    model = TableModel(margrave.SVC(C=10)).fit(PAIR, TWO)
    plots.regions(model, PAIR, TWO, ax=ax)
    mesh, _, *_ = ax.collections
    corners = mesh.get_coordinates().data
    centres = ((corners[1:, 1:] + corners[:-1, :-1]) / 2).reshape(-1, 2)
    assert (model.classes_[mesh.get_array().ravel()] == model.predict(centres)).all()
    np.testing.assert_allclose(drawn(ax, "support").get_offsets(), PAIR.iloc[model.estimator_.support_])
    (margin,) = next(each for each in ax.collections if hasattr(each, "levels")).get_paths()
    np.testing.assert_allclose(np.abs(model.decision_function(margin.vertices)), 1, atol=0.01)


def test_the_default_models_support_vectors_are_drawn_on_their_rows(ax):
    rows = np.random.default_rng(0).normal(size=(150, 3))
    model = TableModel().fit(rows, y := np.hypot(rows[:, 0], rows[:, 1]) > 1)
    plots.regions(model, rows, y, columns=[0, 1], ax=ax)
    np.testing.assert_allclose(drawn(ax, "support").get_offsets(), rows[model.estimator_.support_, :2])


@pytest.mark.parametrize("name", ["NormalBayes", "GaussianNB", "NaiveBayes"])
def test_ellipses_hold_95_percent(ax, name):
    plots.regions(getattr(margrave, name)().fit(X, Y), X, Y, columns=["d", "b"], ax=ax)
    rows = X[["d", "b"]][:50]
    covariance = rows.cov() if name == "NormalBayes" else np.diag(rows.var(ddof=0))
    offsets = ax.lines[1].get_xydata() - rows.mean().to_numpy()
    np.testing.assert_allclose((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1), 5.9915, atol=1e-3)


def test_regions_choose_the_telling_columns(ax):
    rows = X.assign(
        a=np.random.default_rng(0).random(150), b=np.arange(150) * 7 % 13, kind=Y, size=["x", "y"] * 75
    )
    plots.regions(TableModel(margrave.SVC(), target="kind").fit(rows), rows, ax=ax)
    assert {ax.get_xlabel(), ax.get_ylabel()} == {"c", "d"}


@pytest.mark.parametrize("name", ["SVR", "OneClassSVM"])
def test_regions_need_no_answers(ax, name):
    model = getattr(margrave, name)().fit(PAIR.to_numpy(), X.c[50:])
    plots.regions(model, PAIR.to_numpy(), ax=ax)
    np.testing.assert_allclose(drawn(ax, "support").get_offsets(), model.support_vectors_)


def test_confusion(ax):
    labels = np.char.add("$\\frac_", Y) + "$"  # This would be faulty mathematics.
    model = margrave.GaussianNB().fit(X, labels)
    plots.confusion(model, X, labels, ax=ax)
    expected = metrics.confusion_matrix(labels, model.predict(X))
    assert [int(text.get_text()) for text in ax.texts] == expected.ravel().tolist()


@pytest.mark.parametrize("name", ["SVC", "GaussianNB"])
def test_roc(ax, name):
    model = getattr(margrave, name)().fit(PAIR, TWO)
    plots.roc(model, PAIR, TWO, ax=ax)
    scores = model.decision_function(PAIR) if name == "SVC" else model.predict_proba(PAIR)[:, 1]
    assert metrics.auc(*drawn(ax, "virginica").get_data()) == pytest.approx(
        metrics.roc_auc_score(TWO, scores)
    )


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_precision_and_recall_with_the_rule_marked(ax, threshold):
    model = margrave.GaussianNB().fit(PAIR, TWO)
    plots.precision_recall(model, PAIR, TWO, positive="versicolor", threshold=threshold, ax=ax)
    is_own, chances = TWO == "versicolor", model.predict_proba(PAIR)[:, 0]
    np.testing.assert_allclose(
        drawn(ax, "versicolor").get_data(), metrics.precision_recall_curve(is_own, chances)[1::-1]
    )
    given = chances >= (threshold or 0.5)
    mark = [metrics.recall_score(is_own, given), metrics.precision_score(is_own, given)]
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [mark])


def test_a_regressions_contributions_lead_to_its_prediction(ax):
    model = TableModel(margrave.SVR(), target="d").fit(X)
    plots.contributions(model, X, row=70, ax=ax)
    assert sum(bar.get_width() for bar in ax.patches) + model.explain(X[:1]).base[0] == pytest.approx(
        model.predict(X)[70]
    )


def test_calibration(ax):
    model = margrave.GaussianNB().fit(PAIR, TWO)
    plots.calibration(model, PAIR, TWO, ax=ax)
    found, given = calibration_curve(
        TWO == "virginica", model.predict_proba(PAIR)[:, 1], n_bins=10, strategy="uniform"
    )
    np.testing.assert_allclose(drawn(ax, "virginica").get_data(), [given, found])


def test_errors(ax):
    model = TableModel(target="d").fit(X)
    plots.errors(model, X, ax=ax)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), np.column_stack([X.d, model.predict(X)]))


def test_tuning(ax):
    search = margrave.AutoSVC({"C": [10, 0.1], "gamma": [0.01, 0.1, 1]}).fit(X, Y)
    plots.tuning(search, ax=ax)
    expected = search.cv_results_["mean_test_score"].reshape(2, 3)[::-1]
    np.testing.assert_array_equal(ax.images[0].get_array(), expected)
    assert (ax.get_ylabel(), ax.get_xlabel()) == ("C", "gamma")


def test_contributions_sum_to_the_log_odds(ax):
    model = margrave.GaussianNB(priors=[0.2, 0.3, 0.5]).fit(X, Y)
    plots.contributions(model, X, row=70, ax=ax)
    *_, second, best = np.sort(model.predict_log_proba(X[70:71])[0])
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(best - second)
    assert "d = 1.8" in [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("plot", "message"), [("calibration", "probability=True"), ("errors", "is for regression")]
)
def test_a_plot_that_does_not_suit_the_model_says_why(ax, plot, message):
    with pytest.raises(ValueError, match=message):
        getattr(plots, plot)(margrave.SVC().fit(X, Y), X, Y, ax=ax)


def write_font(path, letters):
    """A font with a triangle for each letter."""
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    for point in (400, 800), (800, 0):
        pen.lineTo(point)
    pen.closePath()
    builder.setupGlyphOrder(names := [".notdef", "shape"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, letters), "shape"))
    builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (900, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Triangles", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)


@pytest.mark.parametrize("kind", ["regions", "confusion", "roc"])
def test_chinese_labels_are_drawn_with_an_installed_font(kind, tmp_path, monkeypatch):
    write_font(tmp_path / "font.ttf", "猫狗长宽")
    monkeypatch.setattr(font_manager.fontManager, "ttflist", list(font_manager.fontManager.ttflist))
    font_manager.fontManager.addfont(tmp_path / "font.ttf")
    rows, labels = PAIR.set_axis(["长", "宽"], axis=1), np.where(TWO == TWO[0], "猫", "狗")
    ax = getattr(plots, kind)(margrave.GaussianNB().fit(rows, labels), rows, labels, ax=Figure().subplots())
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each letter that it cannot draw.
        ax.figure.savefig(io.BytesIO(), format="png")
