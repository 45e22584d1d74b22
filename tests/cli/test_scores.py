"""The default model, its scores and its reasons, through the commands."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import margrave
from margrave.cli.commands import train
from tests.cli.test_commands import cli  # noqa: F401
from tests.tables.test_scores import patients

# ruff: noqa: F811


def write_loans(rows=500):
    random = np.random.default_rng(0)
    loans = pd.DataFrame(
        {"debt": random.lognormal(9, 0.5, rows).round(), "age": random.integers(18, 80, rows)}
    )
    loans["status"] = np.where(np.log(loans.debt) + random.normal(size=rows) / 4 > 9.8, "bad", "good")
    loans.to_csv("loans.csv", index=False)
    return loans


def test_the_default_on_a_rare_class(cli, monkeypatch):
    monkeypatch.setattr(train, "shows_progress", lambda: True)
    loans = write_loans()
    done = cli("train loans.csv -t status -o m.margrave")
    assert all(each in done.out for each in ("Chose a", "Held-out balanced accuracy", "precision for 'bad'"))
    model = margrave.load("m.margrave")
    assert "Choosing a model" in done.err and not model.verbose
    chances, is_bad = model.predict_proba(loans)[:, 0], loans.status == "bad"
    found = cli("evaluate m.margrave loans.csv --weight age --json").json
    assert found["score"] == pytest.approx(
        metrics.balanced_accuracy_score(loans.status, model.predict(loans), sample_weight=loans.age)
    )
    found = cli("evaluate m.margrave loans.csv --metric average-precision --positive GOOD --json").json
    assert found["score"] == pytest.approx(metrics.average_precision_score(~is_bad, -chances))
    assert cli("inspect m.margrave --json").json["threshold"] == pytest.approx(is_bad.mean())
    rows = pd.DataFrame(cli("predict m.margrave loans.csv --threshold 0.4 --reasons 1 --json").json)
    assert ((rows.prediction == "bad") == (chances >= 0.4)).all()
    at = chances.argmax()
    assert rows.reason_1[at].startswith(f"debt = {loans.debt[at]:.0f} (+")
    assert cli("explain m.margrave loans.csv --rows 40 --json").json["columns"][0]["name"] == "debt"
    loans.assign(debt=100 * loans.debt).to_csv("cents.csv", index=False)
    assert "'debt' has moved far" in cli("predict m.margrave cents.csv").err
    ranking = cli("compare loans.csv -t status -m linear-svc,naive-bayes --metric roc-auc --json").json[
        "models"
    ]
    assert ranking[0]["score"] == ranking[0]["roc_auc"] >= ranking[1]["roc_auc"] > 0.9


def test_a_model_of_noise_is_called_no_better_than_guessing(cli):
    write_loans().assign(status=np.arange(500) % 10 == 0).to_csv("noise.csv", index=False)
    assert "the model is no better than guessing" in cli("train noise.csv -t status -m svc").out


def test_repeated_patients_and_dates_get_their_own_scores(cli):
    X, y, who = patients()
    day = np.datetime64("2024-01-01") + np.arange(320)
    pd.DataFrame(X).add_prefix("x").assign(patient=who, day=day, ill=y).to_csv("visits.csv", index=False)
    line = "train visits.csv -t ill -s gamma=1 -s C=10"
    found = cli(f"{line} --json").json
    assert found["held_out"]["score"] > 0.9
    assert {each["column"]: each["score"] < 0.75 for each in found["checks"]} == {
        "patient": True,
        "day": True,
    }
    assert "train with --group 'patient'" in cli(line).out
    for flag in "--group patient", "--time day":
        found = cli(f"{line} {flag} --json").json
        assert found["held_out"]["score"] < 0.75 and not found["checks"]


def test_a_named_regressor_gets_intervals_from_its_held_out_rows(cli):
    loans = write_loans(1000)
    cli("train loans.csv -t debt -m linear-svr --holdout 0.5 -o m.margrave")
    rows = pd.DataFrame(cli("predict m.margrave loans.csv --interval 0.8 --json").json)
    assert loans.debt.between(rows.low, rows.high).mean() == pytest.approx(0.8, abs=0.05)
    cli("train loans.csv -t debt -m linear-svr --holdout 0 -o m.margrave")
    assert "no held-out errors" in cli("predict m.margrave loans.csv --interval 0.8", 1).err


def test_one_class_flags_a_twentieth_and_is_scored_against_labels(cli):
    loans = write_loans(1500)
    loans.query("status == 'good'").to_csv("good.csv", index=False)
    found = cli("train good.csv -t status -m one-class -o m.margrave --json").json["held_out"]
    assert found["score"] == pytest.approx(0.05, abs=0.03)
    found, model = cli("evaluate m.margrave loans.csv --json").json, margrave.load("m.margrave")
    assert found["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(loans.status == "bad", -model.decision_function(loans))
    )
    assert (
        found["confusion"]
        == metrics.confusion_matrix(loans.status == "bad", model.predict(loans) == -1).tolist()
    )
    assert cli("evaluate m.margrave good.csv --json").json["metric"] == "outlier_share"
    cli("plot m.margrave loans.csv -k roc -o roc.svg")


@pytest.mark.parametrize("spelling", ["{}", "P{}"])
def test_an_ignored_identifier_still_gets_its_own_score(cli, spelling):
    who = np.arange(200) // 5
    visits = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4))[who], columns=list("abcy"))
    visits["dose"] = np.random.default_rng(1).random(200)
    visits.assign(patient=list(map(spelling.format, who))).to_csv("visits.csv", index=False)
    assert "train with --group 'patient'" in cli("train visits.csv -t y --ignore patient").out
    visits[:50].to_csv("more.csv", index=False)
    assert "unseen" not in cli("train visits.csv -t y -m svr --group patient --test more.csv").out


@pytest.mark.parametrize(
    ("metric", "interval", "beats_guessing", "is_worse"),
    [
        ("r2", [0.1, 0.4], True, True),
        ("r2", [0.6, 0.9], True, False),
        ("r2", [-3, 1], None, True),
        ("r2", [np.nan, np.nan], None, False),
        ("rmse", [0.6, 0.9], True, True),
    ],
)
def test_only_a_worse_check_brings_advice(metric, interval, beats_guessing, is_worse):
    check = {
        "metric": metric,
        "score": np.mean(interval),
        "interval": interval,
        "beats_guessing": beats_guessing,
    }
    assert train._is_worse(check, {"score": 0.5, "interval": [0.4, 0.6], "beats_guessing": True}) == is_worse


def test_rows_without_weight_do_not_widen_the_intervals(cli):
    x, weights = np.random.default_rng(0).normal(size=300), np.arange(300) % 2
    pd.DataFrame({"x": x, "w": weights, "y": np.where(weights, x, 9)}).to_csv("t.csv", index=False)
    cli("train t.csv -t y --weight w -m svr -o m.margrave")
    assert np.ptp(margrave.load("m.margrave").predict_interval({"x": 0.0}, 0.8)) < 2


def test_two_rows_give_r2_no_interval(cli):
    pd.DataFrame(np.random.default_rng(0).normal(size=(10, 2)), columns=["x", "y"]).to_csv(
        "t.csv", index=False
    )
    assert "on 2 rows (95% interval unknown" in cli("train t.csv -t y -m svr").out
