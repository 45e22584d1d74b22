"""The default model, on tables whose truth is known; and the reasons, intervals and drift of any model."""

import math
import pickle
from functools import partial
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import margrave
from margrave.runtime.errors import InputError
from margrave.tables import TableModel
from margrave.tables.auto import search
from margrave.tables.bare import as_table_model
from margrave.tables.cells.words import Words, split_words
from margrave.tables.files.frames import as_column
from tests.tables.test_scores import patients

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def numbers(rows, width=4, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, width))).add_prefix("x"), random


def test_a_rare_class_is_found_and_keeps_its_true_rate(monkeypatch, tmp_path):
    monkeypatch.setattr(
        search, "SEARCH_ROWS", 400
    )  # The sample then has far more than its share of the class.
    X, random = numbers(6000)
    chances = expit(1.5 * X.x0 - 4)
    y = np.where(random.random(6000) < chances, "Bad", "able")
    model = TableModel().fit(X[:1900], y[:1900])
    found, predicted = model.predict_proba(X[1900:])[:, 0], model.predict(X[1900:])
    assert model.classes_.tolist() == ["Bad", "able"]
    assert found.mean() == pytest.approx((y[:1900] == "Bad").mean(), rel=0.15)
    assert np.abs(found - chances[1900:]).mean() < 0.015
    assert balanced_accuracy_score(y[1900:], predicted) > 0.72
    assert ((found > model.rule_.threshold) == (predicted == "Bad")).all()
    assert ((model.decision_function(X[1900:]) < 0) == (predicted == "Bad")).all()
    assert (TableModel(metric="accuracy").fit(X[:1900], y[:1900]).predict(X) == "Bad").mean() < 0.02
    margrave.save(model, tmp_path / "model.margrave")
    for copy in margrave.load(tmp_path / "model.margrave"), pickle.loads(pickle.dumps(model)):
        assert (copy.predict(X[1900:]) == predicted).all() and copy.choice_ == model.choice_
        np.testing.assert_allclose(copy.explain(X[:2]).contributions, model.explain(X[:2]).contributions)


def test_a_product_is_found_among_useless_columns():
    X, _ = numbers(900, 12)
    model = TableModel().fit(X[:500], (y := X.x0 * X.x1 > 0)[:500])
    assert "RBF" in model.choice_ and "relevance" in model.choice_
    assert roc_auc_score(y[500:], model.predict_proba(X[500:])[:, 1]) > 0.95


def test_a_district_code_is_learnt_as_a_code():
    X, random = numbers(900, 1)
    district = random.integers(50, size=900)
    y = random.normal(size=50)[district] + X.x0
    model = TableModel().fit((rows := X.assign(district=district))[:600], y[:600])
    assert "codes" in model.choice_ and model.score(rows[600:], y[600:]) > 0.95


def test_a_skewed_amount_is_never_negative_and_its_intervals_cover_their_share(monkeypatch):
    monkeypatch.setattr(search, "SEARCH_ROWS", 150)
    monkeypatch.setattr(search, "KERNEL_ROWS", 800)
    monkeypatch.setattr(search, "LINEAR_VALUES", 30_000)
    X, random = numbers(4000)
    y = np.exp(X.x0 + random.normal(size=4000) / 3)
    model = TableModel().fit(X[:2000], y[:2000])
    assert "logarithm" in model.choice_ and f"on {model.n_rows_:,} of the 2,000 rows" in model.choice_
    assert model.predict(X[2000:]).mean() == pytest.approx(y[2000:].mean(), rel=0.08)
    assert min(model.predict(100 * X).min(), model.predict_interval(100 * X).min()) >= 0
    for share in 0.5, 0.9:
        assert y[2000:].between(*model.predict_interval(X[2000:], share).T).mean() == pytest.approx(
            share, abs=0.06
        )
    with pytest.raises(InputError, match="Ask for a smaller share"):
        model.predict_interval(X, 0.9999)
    assert TableModel().fit(X[:99], (2 - X.x0[:99]).clip(0)).predict(100 * X).min() == 0


def test_with_groups_it_does_not_learn_the_individuals():
    X, y, who = patients()
    sure, wary = (
        TableModel().fit(X, y, groups=each).predict_proba(X).max(axis=1).mean() for each in (None, who)
    )
    assert sure > 0.95 and wary < 0.75


@pytest.mark.parametrize("texts", [("dog bites man", "man bites dog"), ("我很喜欢他的书", "他很喜欢我的书")])
def test_the_order_of_words_counts(texts):
    rows = {"text": [f"{texts[at % 2]} n{at}" for at in range(40)], "y": np.arange(40) % 2}
    assert TableModel(target="y").fit(rows).predict({"text": texts}).tolist() == [0, 1]


def test_pairs_of_words_are_scikit_learns():
    texts = ["b a, b a c", "", "c", None, "c b b", "a"]
    words = Words.join([split_words(as_column(run)) for run in (texts[:2], texts[2:])])[np.arange(6)[::-1]]
    counts, terms = words.bag(pairs=True)
    theirs = CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2))
    expected = theirs.fit_transform([text or "" for text in texts[::-1]]).toarray()
    assert sorted(terms) == theirs.get_feature_names_out().tolist()
    np.testing.assert_array_equal(counts.toarray()[:, np.argsort(terms)], expected)


def test_five_per_cent_of_new_rows_are_flagged():
    X, _ = numbers(3000, 12)
    plain, moved = (
        TableModel(margrave.OneClassSVM(nu=0.05), outlier_share=each).fit(X[:200]) for each in (None, 0.05)
    )
    assert (plain.predict(X[200:]) == -1).mean() > 0.15 > 0.09 > (moved.predict(X[200:]) == -1).mean() > 0.02
    assert (moved.predict(X[:50] + 3) == -1).all()


def mixed_table():
    X, random = numbers(90, 2)
    return X.assign(town=random.choice(["Bern", "Zug", "Chur"], 90)), X.x0 + X.x0 * X.x1


def shapley(score, row, reference, spans):
    """The definition: the mean gain over every order."""
    shares = np.zeros(len(spans))
    for order in permutations(range(len(spans))):
        point = reference.copy()
        for at in order:
            shares[at] -= score(point[None])[0]
            point[spans[at]] = row[spans[at]]
            shares[at] += score(point[None])[0]
    return shares / math.factorial(len(spans))


@pytest.mark.parametrize(
    ("estimator", "tolerance"),
    [
        (margrave.LinearSVC(probability=True), 1e-9),
        (margrave.SVC(kernel="linear", decision_function_shape="ovo"), 1e-9),
        (margrave.SVC(probability=True, decision_function_shape="ovo"), 0.1),
        (LogisticRegression(), 1e-9),
        (margrave.LinearSVR(), 1e-9),
        (margrave.SVR(), 0.05),
        (margrave.OneClassSVM(), 0.5),
    ],
)
def test_reasons_are_shapley_values(estimator, tolerance):
    X, amount = mixed_table()
    model = TableModel(estimator).fit(
        X, amount if "SVR" in repr(estimator) else np.digitize(amount, [-0.4, 0.4])
    )
    found, features, fitted = model.explain(X[:6]), model.encode(model.values(X)), model.estimator_
    assert found.columns == list(X) and (found.prediction == model.predict(X[:6])).all()

    def score(at, points):
        if model.task_ == "regression":
            return model.predict_features(points)
        scores = fitted.decision_function(points)
        if model.task_ == "outliers":
            return scores
        first, second = found.prediction[at], found.against[at]
        if hasattr(fitted, "decision_function_shape"):
            return scores[:, first + second - 1] * np.sign(second - first)
        return scores[:, first] - scores[:, second]

    for at in range(6):
        expected = shapley(partial(score, at), features[at], features.mean(axis=0), [0, 1, slice(2, None)])
        np.testing.assert_allclose(found.contributions[at], expected, atol=tolerance)
        assert found.base[at] + found.contributions[at].sum() == pytest.approx(score(at, features[[at]])[0])


@pytest.mark.parametrize("name", ["NormalBayes", "BernoulliNB", "CategoricalNB", "SVC", "LinearSVC"])
@pytest.mark.parametrize("form", ["table", "bare", "sparse"])
def test_reasons_add_up_for_any_model_and_input(name, form):
    X, amount = mixed_table()
    counts = (X[["x0", "x1"]].abs() * 2).round()
    rows = {
        "table": X.assign(
            note=[f"{town} is {size:.0f} big" for town, size in zip(X.town, amount, strict=True)]
        )
    }
    rows = (rows | {"bare": counts, "sparse": sparse.csr_matrix(counts)})[form]
    if (name, form) == ("CategoricalNB", "sparse"):
        rows = counts
    estimator = getattr(margrave, name)()
    model = as_table_model((estimator if form == "bare" else TableModel(estimator)).fit(rows, amount > 0))
    found = model.explain(rows[:5])
    scores = (
        model.decision_function(rows[:5])
        if "SVC" in name
        else np.diff(model.predict_joint_log_proba(rows[:5]))
    )
    np.testing.assert_allclose(
        found.base + np.ravel(found.contributions.sum(axis=1)), np.abs(scores).ravel(), atol=1e-7
    )


def test_a_changed_unit_is_named_and_like_rows_are_not():
    random = np.random.default_rng(0)
    price = random.lognormal(3, 1.2, 900) * (random.random(900) < 0.4)
    rows = pd.DataFrame(
        {"price": price, "age": random.normal(40, 9, 900), "flag": random.integers(2, size=900)}
    )
    rows["note"] = [" ".join(random.choice(list("abcdefgh"), 6)) for _ in range(900)]
    model = TableModel(margrave.NaiveBayes()).fit(rows[:500], np.arange(500) % 2)
    assert not any(
        model.drift(rows[start : start + size]) for start in range(500, 900, 40) for size in (1, 6, 400)
    )
    for change in (
        {"price": 100 * rows.price},
        {"price": rows.price / 100},
        {"age": np.nan},
        {"note": "un autre texte"},
    ):
        assert model.drift(rows.assign(**change)).keys() == change.keys()
    assert "above the usual range" in model.drift(rows[:1].assign(age=4000))["age"]


def test_a_class_that_the_later_half_lacks_is_still_found():
    X, time = np.random.default_rng(0).normal(size=(300, 2)), np.arange(300)
    y = (X[:, 0] > 1) & (time < 140)
    assert balanced_accuracy_score(y, TableModel().fit(X, y, time=time).predict(X)) > 0.8


def test_a_kernel_that_keeps_few_words_sees_no_drift_in_its_own_text():
    random = np.random.default_rng(0)
    vocabulary = ["".join(random.choice(list("abcdefghij"), 6)) for _ in range(600)]
    X = pd.DataFrame(random.normal(size=(200, 2)), columns=["a", "b"])
    X["note"] = [" ".join(random.choice(vocabulary, 12)) for _ in range(200)]
    model = TableModel().fit(X, X.a * X.b > 0)
    assert "RBF" in model.choice_ and not model.drift(X)
    assert list(model.drift(X.assign(note="ganz andere Wörter"))) == ["note"]
