"""Metrics against scikit-learn's, their intervals, and the rules of splitting."""

from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logit, softmax
from sklearn import metrics
from sklearn.model_selection import GridSearchCV

import margrave
from margrave.runtime.errors import InputError
from margrave.tables import TableModel, dataset, passes
from margrave.tables.evaluation import scorecard
from margrave.tables.evaluation.metrics import Outcomes, one_against_rest
from margrave.tables.evaluation.scorecard import Scorecard
from margrave.tables.files.frames import as_table
from margrave.tables.partitions import ThisProcess
from margrave.tables.survey import Roles, read_dataset

RUNS = np.split(np.arange(200), [1, 70])


def outcomes(truth, predicted, units=None):
    units = np.arange(len(truth)) if units is None else units
    return Outcomes(truth, predicted, np.ones(len(truth)), units, np.empty((len(truth), 0)))


@given(st.integers(0, 1000), st.sampled_from([2, 3]))
def test_the_metrics_of_merged_batches_are_scikit_learns(seed, classes):
    random = np.random.default_rng(seed)
    truth, weights = random.integers(classes, size=200), random.random(200)
    chances = softmax(random.integers(3, size=(200, classes)) + np.eye(classes)[truth], axis=1).round(12)
    given, odds = chances.argmax(axis=1), logit(chances)
    np.testing.assert_allclose(one_against_rest(np.log(chances) + 5), odds, atol=1e-9)
    rows = Outcomes(truth, given, weights, np.arange(200), odds, True)
    card = reduce(
        Scorecard.merge, (Scorecard.of("classification", rows.take(run), np.arange(classes)) for run in RUNS)
    )
    found, own, by = card.summary(positive=1), truth == 1, {"sample_weight": weights}
    expected = {
        "accuracy": metrics.accuracy_score(truth, given, **by),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, given, **by),
        "roc_auc": metrics.roc_auc_score(own, chances[:, 1], **by),
        "average_precision": metrics.average_precision_score(own, chances[:, 1], **by),
        "log_loss": metrics.log_loss(truth, chances, **by),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert {name: rows.value(name, 1) for name in expected} == pytest.approx(expected)
    np.testing.assert_allclose(found["confusion"], metrics.confusion_matrix(truth, given, **by))
    by_class = [[each[key] for each in found["classes"]] for key in ("precision", "recall", "f1", "rows")]
    np.testing.assert_allclose(by_class, metrics.precision_recall_fscore_support(truth, given, **by))
    if classes == 3:
        assert card.summary()["roc_auc"] == pytest.approx(
            metrics.roc_auc_score(truth, chances, multi_class="ovr", **by)
        )


def test_the_errors_of_merged_batches_are_scikit_learns(monkeypatch):
    monkeypatch.setattr(scorecard, "MOST_OUTCOMES", 50)  # They are exact, however few rows are kept.
    random = np.random.default_rng(0)
    amounts, weights = 1e9 + random.normal(size=200), random.random(200)
    rows = outcomes(amounts, guesses := amounts + random.normal(size=200) / 2)
    rows.weights = weights
    card = reduce(Scorecard.merge, (Scorecard.of("regression", rows.take(run), np.empty(0)) for run in RUNS))
    assert (card.rows, len(card.sample.truth)) == (200, 50)
    for name, metric in (
        ("r2", metrics.r2_score),
        ("rmse", metrics.root_mean_squared_error),
        ("mae", metrics.mean_absolute_error),
    ):
        expected = pytest.approx(metric(amounts, guesses, sample_weight=weights), 1e-5)
        assert card.summary()[name] == expected and rows.value(name) == expected


@pytest.mark.parametrize("right", [60, 80])
def test_an_accuracys_interval_is_wilsons(right):
    below, above = outcomes(np.zeros(80, int), (np.arange(80) >= right).astype(int)).margins("accuracy")
    expected = stats.binomtest(right, 80).proportion_ci(method="wilson")
    np.testing.assert_allclose([right / 80 - below, right / 80 + above], expected, atol=0.004)


def test_an_interval_covers_the_truth_even_where_rows_come_in_groups():
    random, units, hits = np.random.default_rng(0), np.arange(300) // 10, 0
    for _ in range(200):
        rows = outcomes(np.zeros(300), random.exponential(size=30)[units] ** 0.5, units)
        below, above = rows.margins("rmse")
        hits += rows.value("rmse") - below < 1 < rows.value("rmse") + above
    assert 0.9 < hits / 200 < 0.99


@pytest.mark.parametrize(("wrong", "verdict"), [(50, False), (46, None), (20, True)])
def test_a_model_is_told_from_guessing(wrong, verdict):
    truth = np.arange(100) % 2
    card = Scorecard.of("classification", outcomes(truth, truth ^ (np.arange(100) < wrong)), np.arange(2))
    assert card.summary()["beats_guessing"] is verdict


def read(columns, cut=None, **roles):
    table = as_table(columns)
    batches = [table] if cut is None else [table.take(slice(cut)), table.take(slice(cut, None))]
    return read_dataset(ThisProcess(), [batches], "y", roles=Roles(**roles))


def sides(found, split):
    return [np.concatenate(found.partitions.fold(lambda each: [side(each)])) for side in split]  # noqa: B023


def every_split(found):
    """The held-out split, the folds, and the inner folds of the training rows, as the rows' positions."""
    outer = [sides(found, split) for split in [found.splitter.held_out(0.2), *found.splitter.folds(4)]]
    rows = np.flatnonzero(outer[0][0])
    inner = found.splitter.inner_folds(found.gather(None, ()).ranks[rows], None, 3)
    assert 2 <= len(inner) <= 3  # Groups that start at one time can leave a fold empty.
    return [tuple(map(np.flatnonzero, masks)) for masks in outer] + [(rows[a], rows[b]) for a, b in inner]


def test_splits_keep_the_classes_in_proportion():
    y = np.repeat([0, 1, 2], [80, 20, 1])
    found = read({"x": np.arange(101) / 7, "y": y})
    assert np.bincount(y[sides(found, found.splitter.held_out(0.2))[1]], minlength=3).tolist() == [16, 4, 0]
    assert [np.bincount(y[sides(found, each)[1]]).tolist() for each in found.splitter.folds(4)] == [
        [20, 5]
    ] * 4


@pytest.mark.parametrize("dealt_rows", [10**5, 10])
@pytest.mark.parametrize("kind", ["numbers", "text"])
def test_copies_never_straddle_a_split(monkeypatch, dealt_rows, kind):
    monkeypatch.setattr(dataset, "DEALT_ROWS", dealt_rows)
    monkeypatch.setattr(passes, "PARTITION_BYTES", 0)
    original = np.random.default_rng(0).integers(100, size=300)
    numbers = {"a": np.sin(original), "b": np.where(original % 9, np.cos(original), np.nan)}
    columns = numbers if kind == "numbers" else {"a": [f"this is text {each}" for each in original]}
    splits = every_split(read(columns | {"y": original % 2}, cut=120))
    assert not any(set(original[train]) & set(original[test]) for train, test in splits)
    np.testing.assert_equal(splits, every_split(read(columns | {"y": original % 2})))


def test_rows_that_are_equal_by_chance_are_not_copies():
    a, b = np.random.default_rng(0).integers(3, size=(2, 300))
    for train, test in every_split(read({"a": a, "b": b, "y": a == b})):
        assert set((3 * a + b)[test]) <= set((3 * a + b)[train])


@given(st.integers(0, 1000), st.integers(1, 199))
def test_groups_and_times_set_every_split(seed, cut):
    random = np.random.default_rng(seed)
    who, when = random.integers(40, size=200), random.integers(60, size=200)
    columns = {
        "who": who.astype(str),
        "when": np.datetime64("2024-01-01") + when,
        "x": random.random(200),
        "y": who % 2,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "PARTITION_BYTES", 0)
        for roles in {"group": "who"}, {"group": "who", "time": "when"}:
            splits = every_split(found := read(columns, cut, **roles))
            assert not any(set(who[train]) & set(who[test]) for train, test in splits)
            assert found.schema.columns[0].kind == "ignore"
        assert all(
            when[train].max() < when[test].min()
            for train, test in every_split(read(columns, cut, time="when"))
        )


def patients(count=40):
    """The features tell the patients apart, and say nothing of their class."""
    random, who = np.random.default_rng(0), np.arange(8 * count) // 8
    return random.normal(size=(count, 4))[who] + random.normal(size=(len(who), 4)) / 50, who % 2, who


def test_a_search_and_a_calibration_follow_the_groups():
    X, y, who = patients()
    for search in margrave.AutoSVC({"gamma": [3]}), GridSearchCV(margrave.SVC(), {"gamma": [3]}):
        by_rows, by_groups = (TableModel(search).fit(X, y, groups=each).estimator_ for each in (None, who))
        assert by_rows.best_score_ > 0.95 > 0.7 > by_groups.best_score_ and by_groups.cv == search.cv
    model = TableModel(margrave.SVC(gamma=3, probability=True)).fit(X, y, groups=who)
    assert model.n_features_in_ == 4
    assert np.abs(model.predict_proba(np.random.default_rng(1).normal(size=(99, 4))) - 0.5).mean() < 0.1


def test_tuning_aims_at_balanced_accuracy_where_one_class_is_common():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 1)) + (y := np.arange(300) < 20)[:, None]
    search = margrave.AutoSVC({"class_weight": [None, "balanced"]})
    assert TableModel(search).fit(X, y).estimator_.best_params_ == {"class_weight": "balanced"}
    assert TableModel(search, metric="accuracy").fit(X, y).estimator_.best_params_ == {"class_weight": None}


def test_a_weight_counts_as_copies_of_a_row():
    X, y, _ = patients(6)
    table, weights = {"a": X[:, 0], "y": y}, np.arange(48) % 3
    by_name = TableModel(margrave.GaussianNB(), target="y").fit(table | {"w": weights}, sample_weight="w")
    by_array = TableModel(margrave.GaussianNB(), target="y").fit(table, sample_weight=weights)
    repeated = margrave.GaussianNB().fit(X[:, :1].repeat(weights, axis=0), y.repeat(weights))
    for model in by_name, by_array:
        np.testing.assert_allclose(model.predict_proba(table), repeated.predict_proba(X[:, :1]))
    with pytest.raises(InputError, match="row 0, column 'w' is empty or negative"):
        by_name.fit(table | {"w": weights - 1}, sample_weight="w")


def test_the_copies_in_an_oversampled_class_stay_together_however_many():
    X = np.random.default_rng(0).normal(size=(100, 3))
    rows = np.append(np.arange(100), np.tile(np.arange(5), 18))
    found = read(dict(zip("abc", X[rows].T, strict=True)) | {"y": np.where(rows < 5, "fraud", "ok")})
    train, test = (found.gather(side).values["a"] for side in found.splitter.held_out(0.2))
    assert np.isin(test, X[:5]).any() and not np.isin(test, train).any()
