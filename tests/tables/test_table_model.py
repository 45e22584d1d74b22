"""TableModel against scikit-learn's preprocessing written out by hand."""

import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn import naive_bayes, svm
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import margrave
from margrave.runtime.errors import InputError
from margrave.tables import TableModel
from margrave.tables.auto import search
from margrave.tables.bare import as_table_model
from margrave.tables.evaluation.validation import score_split
from margrave.tables.files.frames import as_table
from margrave.tables.partitions import ThisProcess
from margrave.tables.survey import read_dataset

SAVED = Path(__file__).parent / "saved"
CLASSIFIERS = ["SVC", "NuSVC", "NaiveBayes", "NormalBayes", "GaussianNB", "CategoricalNB"]
CLASSIFIERS += ["MultinomialNB", "BernoulliNB", "ComplementNB"]


def make_people(rows=120):
    random = np.random.default_rng(0)
    is_happy = random.random(rows) < 0.4
    moods = np.where(is_happy, "good", "bad")
    return pd.DataFrame(
        {
            "id": np.arange(rows),
            "age": np.where(random.random(rows) < 0.1, np.nan, random.normal(40 + 10 * is_happy, 8).round(1)),
            "income": random.lognormal(10, 0.5, rows).round(2),
            "city": random.choice(["Oslo", "Rome", "Lima"], rows),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1000, rows), "D"),
            "review": [" ".join([mood, *random.choice(list("abcdefghijkl"), 4)]) for mood in moods],
            "mood": np.where(is_happy ^ (random.random(rows) < 0.1), "happy", "sad"),
        }
    )


PEOPLE = make_people()
TRAIN, TEST = PEOPLE[:90].drop(columns="joined"), PEOPLE[90:]


def by_hand():
    return make_column_transformer(
        (make_pipeline(StandardScaler(), SimpleImputer()), ["age", "income"]),
        (MissingIndicator(), ["age"]),
        (OneHotEncoder(), ["city"]),
        (TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True), "review"),
    )


def test_an_svm_matches_a_hand_made_pipeline():
    ours = TableModel(margrave.SVC(gamma=0.3, tol=1e-9), target="mood").fit(TRAIN)
    theirs = make_pipeline(by_hand(), svm.SVC(gamma=0.3, tol=1e-9)).fit(TRAIN, TRAIN.mood)
    np.testing.assert_allclose(ours.decision_function(TEST), theirs.decision_function(TEST), atol=1e-5)
    assert ours.score(TEST) == ours.score(TEST, TEST.mood) == theirs.score(TEST, TEST.mood)


def test_a_regression_target_is_scaled_and_comes_back_in_its_unit():
    y = 1e6 + 300 * PEOPLE.income**0.5
    ours = TableModel(margrave.SVR(gamma=0.3, tol=1e-9), kinds={"mood": "ignore"}).fit(TRAIN, y[:90])
    mean, spread = y[:90].mean(), y[:90].std(ddof=0)
    theirs = make_pipeline(by_hand(), svm.SVR(gamma=0.3, tol=1e-9)).fit(TRAIN, (y[:90] - mean) / spread)
    np.testing.assert_allclose((ours.predict(TEST) - mean) / spread, theirs.predict(TEST), atol=1e-5)


def test_naive_bayes_multiplies_the_evidence_of_numbers_categories_and_words():
    ours = TableModel(margrave.NaiveBayes(), target="mood", kinds={"age": "ignore"}).fit(TRAIN)
    words = CountVectorizer(token_pattern=r"\w+").fit(TRAIN.review)
    pieces = [
        (naive_bayes.GaussianNB(), lambda rows: rows[["income"]]),
        (naive_bayes.CategoricalNB(), lambda rows: np.unique(rows.city, return_inverse=True)[1][:, None]),
        (naive_bayes.MultinomialNB(), lambda rows: words.transform(rows.review)),
    ]
    joint = sum(nb.fit(read(TRAIN), TRAIN.mood).predict_joint_log_proba(read(TEST)) for nb, read in pieces)
    joint -= 2 * pieces[2][0].class_log_prior_
    np.testing.assert_allclose(ours.predict_proba(TEST), softmax(joint, axis=1), rtol=1e-6)
    reasons = ours.explain(TEST)
    np.testing.assert_allclose(
        reasons.base + reasons.contributions.sum(axis=1), np.ptp(joint, axis=1), atol=1e-6
    )


@pytest.mark.parametrize("name", [*CLASSIFIERS, "SVR", "NuSVR", "OneClassSVM"])
def test_every_model_learns_and_survives_saving(tmp_path, name):
    kinds = {"income": "ignore"} if "NB" in name else {}
    fitted = TableModel(getattr(margrave, name)(), target="age" if "SVR" in name else "mood", kinds=kinds)
    fitted.fit(rows := PEOPLE.dropna())
    assert fitted.score(rows) > (0.65 if name in CLASSIFIERS else 0.3)
    margrave.save(fitted, tmp_path / "model.margrave")
    for copy in (margrave.load(tmp_path / "model.margrave"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict(PEOPLE), fitted.predict(PEOPLE))


@pytest.mark.parametrize("name", ["svc", "naive-bayes"])
def test_a_file_from_the_first_release_gives_its_answers(name):
    loaded, rows = margrave.load(SAVED / f"{name}.margrave"), pl.read_csv(SAVED / "answers.csv")
    scores = loaded.decision_function(rows) if name == "svc" else loaded.predict_proba(rows)[:, 1]
    np.testing.assert_allclose(scores, rows[name], atol=1e-5)


def test_any_kind_of_table_gives_the_same_answers(tmp_path):
    fitted = TableModel(margrave.NaiveBayes(), target="mood").fit(PEOPLE)
    expected = fitted.predict_proba(TEST)
    TEST.to_csv(tmp_path / "test.csv", sep=";", decimal=",", date_format="%d %b %Y", index=False)
    forms = [
        pl.from_pandas(TEST),
        pa.Table.from_pandas(TEST),
        TEST.to_dict("list"),
        TEST.to_dict("records"),
        TEST.to_numpy(),
        TEST.astype(str),
        TEST.astype({"city": "category", "age": "Float64", "review": object}),
        TEST.iloc[:, ::-1].drop(columns=["id", "mood"]).rename(columns=str.upper).assign(spare=1),
        tmp_path / "test.csv",
    ]
    for form in forms:
        np.testing.assert_allclose(fitted.predict_proba(form), expected, rtol=1e-12)
    np.testing.assert_allclose(fitted.predict_proba(TEST.iloc[0].to_dict()), expected[:1], rtol=1e-12)


def test_an_offset_a_unit_or_a_useless_column_changes_nothing():
    moved = PEOPLE.assign(age=PEOPLE.age + 1.7e9, income=PEOPLE.income * 1e200, year=2024)
    scores = [
        TableModel(margrave.SVC(tol=1e-9), target="mood").fit(rows).decision_function(rows)
        for rows in (PEOPLE, moved)
    ]
    np.testing.assert_allclose(*scores, atol=1e-5)


@pytest.mark.parametrize("name", ["NormalBayes", "GaussianNB", "CategoricalNB"])
def test_models_that_words_would_swamp_leave_them_out(name):
    fitted = TableModel(getattr(margrave, name)(), target="mood").fit(PEOPLE)
    assert fitted.columns_[5].kind == "ignore" and "free text" in fitted.columns_[5].remark
    with pytest.raises(ValueError, match="takes no free text"):
        fitted.fit(PEOPLE[["review", "mood"]])


def test_a_histogram_kernel_takes_values_below_the_training_range():
    fitted = TableModel(margrave.SVC(kernel="chi2"), target="mood").fit(PEOPLE)
    below, zero = (fitted.decision_function(TEST.assign(age=age)) for age in (-5, 0))
    np.testing.assert_array_equal(below, zero)


def test_a_weekday_can_be_learnt():
    days = pd.date_range("2024-01-01", periods=200)
    rows = pd.DataFrame({"day": days, "open": days.day_of_week < 5})
    assert TableModel(target="open").fit(rows[:170]).score(rows[170:]) == 1


@pytest.mark.parametrize("name", ["SVC", "NaiveBayes"])
def test_held_out_rows_teach_nothing(name):
    dataset = read_dataset(ThisProcess(), [[as_table(PEOPLE)]], "mood")
    split = dataset.splitter.held_out(0.25)
    (held,) = dataset.partitions.fold(lambda each: [split.test(each)])
    rows = PEOPLE.assign(city=np.where(held, "Bern", PEOPLE.city), income=PEOPLE.income * (1 + held))
    rows["review"] += np.where(held, " unheard", "")
    dataset = read_dataset(ThisProcess(), [[as_table(rows)]], "mood")
    ours = TableModel(getattr(margrave, name)(), target="mood").fit_dataset(dataset, split.train)
    alone = TableModel(getattr(margrave, name)(), target="mood").fit(rows[~held])
    method = "decision_function" if name == "SVC" else "predict_proba"
    np.testing.assert_allclose(getattr(ours, method)(rows), getattr(alone, method)(rows), rtol=1e-9)
    assert score_split(ours, dataset, split).score == alone.score(rows[held])


def test_sparse_input_needs_no_memory_for_unused_columns():
    rows, columns = np.arange(40), np.where(np.arange(40) % 2, 5, 2**31 - 3)
    X = sparse.csr_matrix((np.ones(40), (rows, columns)), (40, 2**31 - 2))
    assert TableModel().fit(X, rows % 2).predict(X).tolist() == (rows % 2).tolist()


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_damaged_sparse_matrix_is_refused(form):
    X, y = sparse.identity(6, format=form), np.arange(6) % 2
    fitted = TableModel(margrave.MultinomialNB()).fit(X, y)
    (X.row if form == "coo" else X.indices)[3] = 10**9
    for call in partial(fitted.fit, X, y), partial(fitted.predict, X):
        with pytest.raises(InputError, match="damaged"):
            call()


def test_it_works_in_a_grid_search_and_keeps_its_labels():
    y = np.where(PEOPLE.mood == "happy", 20250101, -1).astype(np.int32)
    grid = GridSearchCV(TableModel(margrave.SVC()), {"estimator__C": [1e-3, 3]}, cv=3)
    grid.fit(PEOPLE.drop(columns="mood"), y)
    assert grid.best_params_ == {"estimator__C": 3}
    assert grid.predict(PEOPLE).dtype == np.int32 and grid.classes_.tolist() == [-1, 20250101]


def test_rows_without_a_target_are_left_out_aloud():
    with pytest.warns(UserWarning, match="Skipped 12 rows"):
        fitted = TableModel(target="mood").fit(PEOPLE.assign(mood=PEOPLE.mood.where(PEOPLE.id % 10 > 0)))
    assert fitted.n_rows_ == 108


def test_prediction_warns_of_skipped_rows_and_new_categories(tmp_path):
    fitted = TableModel(margrave.NaiveBayes(), target="mood").fit(PEOPLE[["age", "city", "mood"]])
    (tmp_path / "new.csv").write_text("age,city\n30,Oslo\n,\n40,Bern\n")
    with pytest.warns(UserWarning) as caught:
        fitted.predict(tmp_path / "new.csv")
    assert ["Skipped 1 row" in str(caught[0].message), "'Bern'" in str(caught[1].message)] == [True, True]


def test_mistakes_are_named_and_a_failed_fit_changes_nothing():
    with pytest.raises(NotFittedError):
        TableModel().predict(PEOPLE)
    fitted = TableModel(margrave.SVC(), target="mood").fit(PEOPLE)
    before = fitted.decision_function(PEOPLE)
    with pytest.raises(ValueError, match=r"lacks the model's column 'income'\. Is it called 'incomes'"):
        fitted.predict(PEOPLE.rename(columns={"income": "incomes"}))
    with pytest.raises(ValueError, match="C must be"):
        fitted.set_params(estimator__C=-1).fit(TRAIN)
    np.testing.assert_array_equal(fitted.decision_function(PEOPLE), before)
    with pytest.raises(ValueError, match="'age' holds -"):
        TableModel(margrave.MultinomialNB(), target="mood").fit(PEOPLE.assign(age=-PEOPLE.age))


@pytest.mark.parametrize("named", [True, False])
def test_a_bare_estimator_gets_its_own_categories_from_text(named):
    rows = PEOPLE[["income", "city"]].assign(floor=PEOPLE.id % 3)
    X = rows if named else rows.to_numpy()
    bare = margrave.NaiveBayes(likelihoods={2: "categorical"}).fit(X, PEOPLE.mood)
    np.testing.assert_allclose(as_table_model(bare).predict_proba(rows.astype(str)), bare.predict_proba(X))


def test_a_bare_naive_bayes_gets_its_dates_as_seconds():
    when = pd.date_range("2020", periods=20, freq="37h")
    X = pd.DataFrame({"when": when.where(when.day != 4), "zoned": when.tz_localize("Asia/Tokyo")})
    X = X.assign(wait=when - when[0], x=np.arange(20.0) % 7)
    bare = margrave.NaiveBayes().fit(X, np.arange(20) // 8)
    for rows in X, X.astype({"when": str, "zoned": str, "x": str}):
        np.testing.assert_allclose(as_table_model(bare).predict_proba(rows), bare.predict_proba(X), atol=1e-9)
    with pytest.raises(ValueError, match="'soon' is not a finite number"):
        as_table_model(bare).predict(X.assign(x=["soon"] + ["40000"] * 19))


def test_weights_are_never_ignored():
    table = {"x": [1.5, 2.5, 7.5, 8.5], "y": ["a", "a", "b", "b"]}
    fitted = TableModel(margrave.GaussianNB(), target="y").fit(table)
    assert fitted.score(table, ["a", "b", "b", "b"], [1, 5, 1, 1]) == 3 / 8
    with pytest.raises(ValueError, match="sample_weight needs y"):
        fitted.score(table, sample_weight=[1, 5, 1, 1])


@pytest.mark.parametrize("estimator", [margrave.SVC(), margrave.NaiveBayes()])
def test_one_row_is_read_as_it_is_among_many(estimator, tmp_path):
    towns = ["Bern", "Zug", "Chur"] * 50
    table = {"town": towns, "floor": [1, 2, 3, 3, 7] * 30, "y": [town == "Zug" for town in towns]}
    fitted = TableModel(estimator, target="y", kinds={"floor": "category"}).fit(table)
    odd = ["Bern", " bern", "ZUG.", "NA", None, "Sion", "Chur"]
    later = pd.DataFrame({"town": pd.Categorical(odd * 20), "floor": [1.0, 7, 2, 3, 9, np.nan, 2] * 20})
    codes = fitted.values(later)
    assert codes["town"][:7].tolist() == [0, 0, 2, -1, -1, -2, 1]
    assert codes["floor"][:7].tolist() == [0, 3, 1, 2, -2, -1, 1]
    for at, row in enumerate(later[:7].to_dict("records")):
        assert fitted.values(row) == {name: own[at] for name, own in codes.items()}
    predicted = fitted.predict(later)
    margrave.save(fitted, tmp_path / "used.margrave")  # What it has cached stays out of the file.
    assert margrave.load(tmp_path / "used.margrave").predict(later).tolist() == predicted.tolist()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_predicts_and_trains_without_polars(tmp_path):
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    script = """if True:
        import os, signal, sys
        import pandas as pd, pyarrow as pa
        from margrave import NaiveBayes
        from margrave.tables import TableModel
        frame = pd.read_csv("people.csv")
        def answers():
            models = [TableModel(each, target="mood").fit("people.csv") for each in (None, NaiveBayes())]
            forms = "people.csv", frame, pa.table(frame), frame.iloc[0].to_dict()
            return [model.predict(form).tolist() for model in models for form in forms]
        expected = answers()
        if not os.fork():
            signal.alarm(120)
            os._exit(answers() != expected)
        assert os.wait()[1] == 0 and "polars" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("change", [{"errors": 500}, {"errors": 1}, {"city": "Bern"}, {"mode": "debug"}])
def test_a_value_that_training_never_saw_is_an_outlier(change):
    rows = PEOPLE[["age", "income", "city"]].assign(errors=0, mode="normal")
    fitted = TableModel(margrave.OneClassSVM(nu=0.1)).fit(rows)
    assert (fitted.predict(rows) == 1).mean() > 0.8
    assert (fitted.predict(rows.assign(**change)) == -1).all()


class Renamed(margrave.MultinomialNB):
    pass


def searched(estimator):
    return GridSearchCV(estimator, {"alpha": [1.0]}, cv=2)


@pytest.mark.parametrize(
    ("estimator", "plain"),
    [
        (Renamed(), margrave.MultinomialNB()),
        (searched(Renamed()), margrave.MultinomialNB()),
        (searched(naive_bayes.MultinomialNB()), margrave.MultinomialNB()),
        (searched(margrave.NaiveBayes()), margrave.NaiveBayes()),
        (naive_bayes.CategoricalNB(), margrave.CategoricalNB()),
    ],
)
def test_preprocessing_follows_what_the_estimator_declares(estimator, plain):
    rows = TRAIN.dropna()
    ours, expected = (
        TableModel(each, target="mood").fit(rows).predict_proba(rows) for each in (estimator, plain)
    )
    np.testing.assert_allclose(ours, expected, atol=1e-9)


def test_the_default_model_gets_stratified_folds_and_knows_its_columns():
    X, y = load_iris(return_X_y=True, as_frame=True)
    assert cross_val_score(TableModel(), X, y, cv=3).min() > 0.9
    assert cross_val_score(TableModel(), X, X.sum(axis=1), cv=2).shape == (2,)
    fitted = TableModel(target="y").fit(X.assign(y=y))
    assert fitted.feature_names_in_.tolist() == list(X) and fitted.n_features_in_ == 4
    assert not hasattr(fitted.fit(X.to_numpy(), y), "feature_names_in_")


def test_edited_attributes_rename_or_are_refused():
    fitted = TableModel(target="mood").fit(TRAIN)
    before = fitted.predict(TEST)
    fitted.classes_ = np.array(["HAPPY", "SAD"], object)
    assert fitted.predict(TEST).tolist() == [label.upper() for label in before]
    fitted.n_features_in_ = 99
    with pytest.raises(ValueError, match="n_features_in_ was changed"):
        fitted.predict(TEST)


def excused(model):
    wordings = (
        "check_n_features_in_after_fitting",
        "check_estimators_empty_data_messages",
        "check_fit2d_predict1d",
    )
    checks = dict.fromkeys(
        wordings, "It refuses the input, but in terms of tables and not scikit-learn's words."
    )
    for form in "dense", "sparse":
        checks[f"check_sample_weight_equivalence_on_{form}_data"] = "The preprocessing counts each row once."
    if model.estimator is None:
        checks["check_classifiers_regression_target"] = "Amounts make the default model a regressor."
    return checks


@parametrize_with_checks([TableModel(), TableModel(margrave.SVR())], expected_failed_checks=excused)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(search, "_KERNEL_MOVES", [])  # A shorter search keeps these many fits quick.
    monkeypatch.setattr(search, "_LINEAR_MOVES", [])
    check(estimator)
