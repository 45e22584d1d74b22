"""The command line beside pandas and scikit-learn scripts that do the same jobs, each in a new process.

python -m benchmarks.cli [start-up] [first-run] [large] [--publish]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import ROOT, duration, machine, publish, switch_off_avx512, table

MARGRAVE = [sys.executable, "-m", "margrave"]
WINE = ROOT / "examples" / "wine.csv"

# What `margrave train` does: score on a stratified fifth, fit on all rows, save.
TRAIN = """
import sys, pickle, pandas as pd
from sklearn.model_selection import train_test_split
{imports}
X = pd.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
model = {model}
print(model.fit(X_train, y_train).score(X_test, y_test))
with open(sys.argv[3], "wb") as file:
    pickle.dump(model.fit(X, y), file)
"""
SVM = TRAIN.format(
    imports="from sklearn.pipeline import make_pipeline\n"
    "from sklearn.preprocessing import StandardScaler\n"
    "from sklearn.svm import SVC",
    model="make_pipeline(StandardScaler(), SVC())",
)
BAYES = TRAIN.format(imports="from sklearn.naive_bayes import GaussianNB", model="GaussianNB()")
PREDICT = """
import sys, pickle, pandas as pd
with open(sys.argv[1], "rb") as file:
    model = pickle.load(file)
X = pd.read_csv(sys.argv[2])[model.feature_names_in_]
pd.DataFrame({"prediction": model.predict(X)}).to_csv(sys.argv[3], index=False)
"""


def script(text, *arguments):
    return [sys.executable, "-c", text, *arguments]


def cache_bytecode():
    """An installed package has its bytecode cached, whatever this environment says."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(Path(tempfile.gettempdir(), "margrave-bytecode"))


def launch(command, **environment):
    """Return the seconds, the peak megabytes and the CPU seconds of a process."""
    start = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | environment,
    )
    messages = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(messages.decode())
    return time.perf_counter() - start, usage.ru_maxrss / 1e3, usage.ru_utime + usage.ru_stime


def race(ours, theirs, runs):
    """Each command's median seconds, taking turns."""
    results = [(launch(ours), launch(theirs)) for _ in range(runs)]
    return np.median(results, axis=0)[:, 0]


def jobs(folder, data, target, model, peer):
    """Our command and the script, for training and then for predicting."""
    ours, theirs = folder / "model.margrave", folder / "model.pickle"
    return {
        "train": (
            [*MARGRAVE, "train", data, "--target", target, "--model", model, "-o", ours],
            script(peer, data, target, theirs),
        ),
        "predict": (
            [*MARGRAVE, "predict", ours, data, "-o", folder / "ours.csv"],
            script(PREDICT, theirs, data, folder / "theirs.csv"),
        ),
    }


def require_agreement(folder):
    ours, theirs = (pl.read_csv(folder / name)["prediction"] for name in ("ours.csv", "theirs.csv"))
    if (ours != theirs).mean() > 1e-5:
        raise RuntimeError(f"The predictions differ in {(ours != theirs).sum()} rows.")


def start_up(folder):
    """If a first run has to compile, the median leaves it out."""
    pairs = {"`--help`, against `import numpy`": ([*MARGRAVE, "--help"], script("import numpy"))}
    rows = []
    for model, peer in (("svc", SVM), ("naive-bayes", BAYES)):
        pairs |= {
            f"`{job}`, {model}": pair for job, pair in jobs(folder, WINE, "cultivar", model, peer).items()
        }
        for name, (ours, theirs) in pairs.items():
            our_time, their_time = race(ours, theirs, runs=3)
            rows.append([name, duration(our_time), duration(their_time), f"{our_time / their_time:.2f}"])
        require_agreement(folder)
        pairs = {}
    return table(["Job", "Margrave", "Script", "Time ratio"], rows)


def first_run(folder):
    rows = []
    for model, peer in (("svc", SVM), ("naive-bayes", BAYES)):
        ours, theirs = jobs(folder, WINE, "cultivar", model, peer)["train"]
        cold = launch(ours, NUMBA_CACHE_DIR=str(folder / model))[2]
        warm = statistics.median(launch(theirs)[2] for _ in range(3))
        rows.append([f"`train`, {model}", duration(cold), duration(warm), f"{cold / warm:.1f}"])
    return table(["Job, with nothing compiled", "Margrave", "Script", "Time ratio"], rows)


def write_large(path, size=10**9, width=20, classes=5):
    """Gaussian classes that overlap, to four decimals."""
    random, rows = np.random.default_rng(0), 100_000
    centres = random.normal(size=(classes, width)) / 2
    if path.exists():
        return
    with path.open("wb") as file:
        while file.tell() < size:
            codes = random.integers(classes, size=rows)
            cells = (10 * (centres[codes] + random.normal(size=(rows, width)))).round(4)
            frame = pl.DataFrame(cells, [f"x{at}" for at in range(width)], orient="row")
            frame.with_columns(label=codes).write_csv(file, include_header=not file.tell())


def large(folder):
    """Our peak memory on a tenth of the file shows how it grows with the rows."""
    write_large(data := folder / "tenth.csv", size=10**8)
    pairs = jobs(folder, data, "label", "naive-bayes", BAYES)
    tenth = {job: launch(ours)[1] for job, (ours, _) in pairs.items()}
    write_large(data := folder / "large.csv")
    pairs = jobs(folder, data, "label", "naive-bayes", BAYES)
    rows = []
    for job, (ours, theirs) in pairs.items():
        (_, our_size, our_time), (_, their_size, their_time) = launch(ours), launch(theirs)
        sizes = (f"{size:,.0f} MB" for size in (our_size, tenth[job], their_size))
        rows.append([f"`{job}`", duration(our_time), f"{our_time / their_time:.2f}", *sizes])
    require_agreement(folder)
    return table(["Job", "CPU time", "Ratio", "Peak memory", "On a tenth", "The script's"], rows)


SECTIONS = {"start-up": start_up, "first-run": first_run, "large": large}


def main(sections, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--publish", action="store_true", help="write the figures into the docs")
    parser.add_argument("--folder", help="keep the generated files here, for the next run")
    options = parser.parse_args()
    switch_off_avx512()
    cache_bytecode()
    for name in options.sections or sections:
        with tempfile.TemporaryDirectory() as folder:
            text = sections[name](Path(options.folder or folder))
        print(text, end="\n\n")
        if options.publish:
            publish("docs/benchmarks-cli.md", name, text)
            publish(
                "docs/benchmarks-cli.md", "machine", machine("pyarrow", "polars", "pandas", "scikit-learn")
            )


if __name__ == "__main__":
    main(SECTIONS, __doc__)
