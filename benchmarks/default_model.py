"""The default model beside a linear script, gradient boosting and a TF-IDF script.

python -m benchmarks.default_model [tables] [texts] [time] [--publish]

The tasks and the scripts are in `table_tasks.py` of the shared folder, and in `default_model_tasks.py`.
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.model_selection import train_test_split

from benchmarks.cli import MARGRAVE, cache_bytecode, launch, script
from benchmarks.default_model_tasks import specs
from benchmarks.harness import SHARED, duration, publish, table
from margrave.tables import TableModel

sys.path.insert(0, str(SHARED))
import table_tasks as tasks

TEXTS = {
    "app_reviews": True,
    "takeaway": False,
    "headlines": False,
    "wordnet": True,
}  # Whether it has spaces.
MOST_TEXTS = 40_000
# What `margrave train` does: score on a fifth, fit on all rows, and save.
BOOSTING = """
import sys, pickle, pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
X = pd.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
is_amount = y.dtype.kind in "if"
coder = TargetEncoder(target_type="continuous" if is_amount else "auto")
coder = make_column_transformer((coder, list(X.select_dtypes(exclude="number"))), remainder="passthrough")
trees = HistGradientBoostingRegressor() if is_amount else HistGradientBoostingClassifier()
model = make_pipeline(coder, trees)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
print(model.fit(X_train, y_train).score(X_test, y_test))
open(sys.argv[3], "wb").write(pickle.dumps(model.fit(X, y)))
"""


def judge(name, spec):
    """One table's scores, the coverage of its 90% intervals, and the ratio of the fits' CPU times."""
    train, test = tasks.split(spec)
    start = time.process_time()
    model = TableModel(target=spec.target).fit(train)
    seconds, truth = time.process_time() - start, test[spec.target]
    if spec.is_classification:  # The scorer wants the classes in the order of their own values.
        order = pd.Series(model.classes_).astype(truth.dtype).argsort().to_numpy()
        found = {"ours": tasks.score(spec, truth, chances := model.predict_proba(test)[:, order])}
        found["bias"] = np.abs(chances.mean(axis=0) - pd.get_dummies(truth).mean().to_numpy()).max()
    else:
        low, high = model.predict_interval(test).T
        found = {
            "ours": tasks.score(spec, truth, model.predict(test)),
            "covered": truth.between(low, high).mean(),
        }
    found |= tasks.baselines(spec, train, test) | {
        "name": name,
        "task": "ROC AUC" if spec.is_classification else "R²",
    }
    print(found, f"{seconds:.1f} s", file=sys.stderr)
    return found


def tables(_):
    sets = {
        "Guided the design": tasks.TABLE_TASKS
        | {name: tasks.Spec(*spec) for name, spec in specs(False).items()},
        "Held out": {name: tasks.Spec(*spec) for name, spec in specs(True).items()},
    }
    rows, covered = [], []
    for title, own in sets.items():
        found = pd.DataFrame([judge(name, spec) for name, spec in own.items()])
        found["better"] = found[["linear", "boosting"]].max(axis=1)
        for task, group in found.groupby("task"):
            means = (f"{group[column].mean():.3f}" for column in ("linear", "boosting", "better", "ours"))
            worst = (gaps := group.ours - group.better).idxmin()
            rows.append([title, task, len(group), *means, f"{gaps[worst]:+.3f} ({group.name[worst]})"])
        covered, bias = found.covered.dropna(), found.bias.max()
    header = [
        "Tables",
        "Score",
        "How many",
        "Linear",
        "Boosting",
        "The better of the two",
        "Margrave",
        "Worst gap",
    ]
    coverage = f"{covered.mean():.1%} on average, and from {covered.min():.1%} to {covered.max():.1%}"
    rates = f"On the held-out classifications, each class's mean probability is its share ± {bias:.3f}."
    return (
        f"{table(header, rows)}\n\nOn the held-out regressions, the 90% intervals cover {coverage}.\n{rates}"
    )


def texts(_):
    rows = []
    for name, has_spaces in TEXTS.items():
        frame = pd.read_csv(tasks.TEXTS / f"{name}.csv.gz", keep_default_na=False)
        frame = frame.sample(min(len(frame), MOST_TEXTS), random_state=0)
        train, test = train_test_split(frame, test_size=0.25, random_state=0, stratify=frame.label)
        theirs = tasks.text_baseline(train, test, has_spaces=has_spaces)
        ours = TableModel(target="label").fit(train).score(test)
        rows.append(
            [name, "English" if has_spaces else "Chinese", f"{len(train):,}", f"{theirs:.3f}", f"{ours:.3f}"]
        )
        print(rows[-1], file=sys.stderr)
    return table(["Texts", "Language", "Training rows", "TF-IDF script", "Margrave"], rows)


def write_million(path, rows=1_000_000):
    """Fifty columns, of which eight decide the class, through bends and a product."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 50)).round(3)
    odds = X[:, :4].sum(axis=1) / 2 + np.abs(X[:, 4]) - np.square(X[:, 5]) / 2 + X[:, 6] * X[:, 7]
    labels = pl.Series(["no", "yes"]).gather((odds > random.logistic(size=rows)).astype(int))
    pl.DataFrame(X, [f"x{at}" for at in range(50)], orient="row").with_columns(label=labels).write_csv(path)


def times(folder):
    """CPU seconds of whole commands."""
    rows, model = [], folder / "model.margrave"

    def add(name, count, data, target, peer, theirs):
        ours = launch([*MARGRAVE, "train", data, "--target", target, "-o", model])
        seconds = launch(theirs, OMP_NUM_THREADS="1")[2]  # Idle OpenMP threads spin, and would count.
        rows.append(
            [name, f"{count:,}", duration(ours[2]), f"{ours[1]:,.0f} MB", peer, f"{ours[2] / seconds:.1f}x"]
        )
        print(rows[-1], file=sys.stderr)

    for spec in tasks.TABLE_TASKS["lending"], tasks.Spec(*specs(False)["diamonds"]):
        (frame := pd.concat(tasks.split(spec, most=10_000))).to_csv(data := folder / "table.csv", index=False)
        add(
            spec.item,
            len(frame),
            data,
            spec.target,
            "The boosting script",
            script(BOOSTING, data, spec.target, model),
        )
    write_million(data := folder / "million.csv")
    bayes = [
        *MARGRAVE,
        "train",
        data,
        "--target",
        "label",
        "-m",
        "naive-bayes",
        "-o",
        folder / "bayes.margrave",
    ]
    add("50 generated columns", 1_000_000, data, "label", "`-m naive-bayes`", bayes)
    return table(["Table", "Rows", "CPU time", "Peak memory", "Against", "Ratio"], rows)


def main():
    sections = {"tables": tables, "texts": texts, "time": times}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--publish", action="store_true", help="write the figures into the docs")
    options = parser.parse_args()
    cache_bytecode()
    for name in options.sections or sections:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            print(text := sections[name](Path(folder)), end="\n\n")
        if options.publish:
            publish("docs/default-model.md", name, text)


if __name__ == "__main__":
    main()
