"""Files of many kinds, and every command, beside `script.py`; and `TableModel` beside a pipeline.

python -m benchmarks.tables [files] [commands] [python] [--publish]
"""

import sys
from functools import partial

import numpy as np
import polars as pl

from benchmarks import files
from benchmarks.cli import MARGRAVE, launch, main
from benchmarks.harness import ROOT, duration, median_seconds, table


def script(library, *arguments):
    return [sys.executable, ROOT / "benchmarks" / "script.py", library, *arguments]


def jobs(folder, data):
    """By name, our command and the script's arguments after the library."""
    ours, theirs = folder / "model.margrave", folder / "model.pickle"
    learn = [data, "--target", "label"]
    grid = ["--grid", "C=0.1,1,10", "--grid", "gamma=0.01,0.03,0.1", "--holdout", "0"]
    return {
        "train": (["train", *learn, "-m", "naive-bayes", "-o", ours], ["train", theirs, data]),
        "predict": (
            ["predict", ours, data, "-o", folder / "ours.csv"],
            ["predict", theirs, data, folder / "theirs.csv"],
        ),
        "evaluate": (["evaluate", ours, data], ["evaluate", theirs, data]),
        "plot": (
            ["plot", ours, data, "-k", "confusion", "-o", folder / "ours.png"],
            ["plot", theirs, data, folder / "theirs.png"],
        ),
        "inspect": (["inspect", ours], ["inspect", theirs, data]),
        "compare": (
            ["compare", *learn, "-m", "svc,linear-svc,naive-bayes,normal-bayes,categorical-nb"],
            ["compare", theirs, data],
        ),
        "train --tune": (["train", *learn, *grid, "-o", ours], ["tune", theirs, data]),
    }


def versus(ours, theirs, library):
    """Our seconds and the script's, and then the same in CPU seconds."""
    return np.transpose([launch([*MARGRAVE, *ours]), launch(script(library, *theirs))])[::2]


def kinds(folder):
    rows = []
    for kind, (_, count, *_) in files.KINDS.items():
        pairs, cells = jobs(folder, files.write(kind, folder)), [kind, f"{count:,}"]
        for job in "train", "predict":
            (our_time, their_time), _ = versus(*pairs[job], "pandas" if kind == "Excel" else "polars")
            cells += [duration(our_time), f"{our_time / their_time:.2f}"]
        ours, theirs = (pl.read_csv(folder / name)["prediction"] for name in ("ours.csv", "theirs.csv"))
        if (ours != theirs).mean() > 0.05:  # They treat gaps, words and priors a little differently.
            raise RuntimeError(f"The predictions for {kind} differ in {(ours != theirs).sum()} rows.")
        rows.append(cells)
        print(*cells, file=sys.stderr)
    return table(["File", "Rows", "`train`", "Time ratio", "`predict`", "Time ratio"], rows)


def commands(folder):
    rows, large = [], files.KINDS["quoted text"][1]
    for count, names in (
        (500, ["evaluate", "plot", "inspect", "compare", "train --tune"]),
        (8000, ["compare", "train --tune"]),
        (large, ["evaluate", "plot"]),
    ):
        pairs = jobs(folder, files.write("quoted text", folder, count / large))
        quicker = "polars" if count == large else "pandas"
        if "evaluate" in names:
            versus(*pairs["train"], quicker)
        for name in names:
            _, (ours, theirs) = versus(*pairs[name], quicker)
            rows.append([f"`{name}`", f"{count:,}", duration(ours), f"{ours / theirs:.2f}"])
    return table(["Command", "Rows", "CPU time", "Ratio"], sorted(rows, key=lambda row: row[0]))


def python(folder):
    from sklearn.compose import make_column_transformer
    from sklearn.naive_bayes import GaussianNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
    from sklearn.svm import SVC

    import margrave
    from margrave.tables import TableModel

    frame = pl.read_parquet(files.write("Parquet", folder, 0.1)).to_pandas()
    numbers, words = list(frame.filter(regex="^x")), list(frame.filter(regex="^c"))
    one_hot = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), words))
    coded = make_column_transformer(("passthrough", numbers), (OrdinalEncoder(), words))
    rows = []
    for ours, theirs, counts in (
        (margrave.SVC(), make_pipeline(one_hot, SVC()), [200, 5000]),
        (margrave.NaiveBayes(), make_pipeline(coded, GaussianNB()), [200, 200_000]),
    ):
        for count in counts:
            X, y, pair = frame[numbers + words][:count], frame["label"][:count], (TableModel(ours), theirs)
            pair[0].fit(X, y).predict(X)  # Loads compiled code.
            cells = []
            for method, *given in ("fit", X, y), ("predict", X), ("predict", X[:1]):
                seconds = np.array(
                    [median_seconds(partial(getattr(each, method), *given), 0.3) for each in pair]
                )
                cells.append(f"{duration(seconds[0])}, {seconds[1] / seconds[0]:.2g}x")
            rows.append([type(ours).__name__, f"{count:,}", *cells])
    return table(["Model", "Rows", "`fit`", "`predict`", "One row"], rows)


SECTIONS = {"files": kinds, "commands": commands, "python": python}

if __name__ == "__main__":
    main(SECTIONS, __doc__)
