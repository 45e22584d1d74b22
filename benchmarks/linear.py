"""Time the linear SVMs beside the peers, with AVX-512 off: `python -m benchmarks.linear [TASK ...]`.

Once every task has figures, the tables in docs/benchmarks-linear.md and the README are rewritten.
`--keep FILE` collects the figures of several runs. `--search` finds the peers' best settings instead, which
takes minutes.
"""

import argparse
import json
import statistics
from pathlib import Path

import numpy as np

import margrave
from benchmarks import linear_peers as peers
from benchmarks.harness import duration, machine, median_seconds, publish, switch_off_avx512, table
from benchmarks.linear_peers import ACCURACY, HELD_OUT, TENFOLD, TUNED

PAGE = "docs/benchmarks-linear.md"
_QUICK = 0.5  # A peer that takes fewer seconds gets the median of three runs.
_SLOW = 3  # LIBLINEAR is not timed on one thread if it takes more seconds than this on all.


def time_peer(task, setting):
    seconds, weights = peers.run_peer(task, *setting)
    if seconds < _QUICK:
        seconds = statistics.median([seconds, *(peers.run_peer(task, *setting)[0] for _ in range(2))])
    return {"setting": setting, "seconds": seconds, "objective": peers.objective(task, weights)}


def measure_peers(name, task):
    settings = peers.settings_for(name)
    if name in TENFOLD:
        return {"peers": [time_peer(task, settings[0])]}
    runs = []
    for setting in settings:
        if not (setting[0] == 1 and runs and runs[0]["seconds"] > _SLOW):
            runs.append(time_peer(task, setting))
    return {"peers": runs, "default": time_peer(task, ["scikit-learn", None, 1e-4])}


def measure_ours(name, task):
    X, y = task.X_train, task.y_train
    model = peers.fit_estimator(margrave, task)
    assert model.stop_reason_ == "optimal"
    result = {
        "shape": [*X.shape, len(np.unique(y)) if task.is_classification else 0],
        "seconds": median_seconds(lambda: peers.fit_estimator(margrave, task), 1.5),
        "objective": peers.objective(task, peers.weights_of(model)),
        "score": model.score(task.X_test, task.y_test),
    }
    if name not in TENFOLD and not isinstance(X, np.ndarray):
        kernel = (margrave.SVC if task.is_classification else margrave.SVR)(kernel="linear")
        kernel.fit(X[:3000], y[:3000])
        result["kernel"] = median_seconds(lambda: kernel.fit(X, y))
        result["kernel_score"] = kernel.score(task.X_test, task.y_test)
    return result


def excess(result, peer):
    return peer["objective"] / result["objective"] - 1


def rival(result):
    """The quickest peer that reached the optimum, or else the one that came nearest."""
    runs = result["peers"] + ([result["default"]] if "default" in result else [])
    right = [run for run in runs if excess(result, run) <= ACCURACY]
    return (
        min(right, key=lambda run: run["seconds"]) if right else min(runs, key=lambda run: run["objective"])
    )


def lead(result):
    return rival(result)["seconds"] / result["seconds"]


def timing(result, peer):
    short = f" ({excess(result, peer):.2%} short)" if excess(result, peer) > ACCURACY else ""
    return duration(peer["seconds"]) + short


def described(peer):
    library, solver, tolerance = peer["setting"]
    if library == "scikit-learn":
        return f"scikit-learn, `dual={'auto' if solver is None else solver != 2}, tol={tolerance}`"
    return f"LIBLINEAR `-s {solver} -e {tolerance} -m {library}`"


def fits(results, names):
    rows = []
    for name in names:
        result, (count, width, classes) = results[name], results[name]["shape"]
        shape = f"{count:,} × {width:,}, " + (f"{classes} classes" if classes else "regression")
        peer = rival(result)
        times = timing(result, result["default"]), timing(result, peer), described(peer)
        rows.append([name, shape, duration(result["seconds"]), *times, f"{lead(result):.1f}x"])
    return table(["Task", "Data", "Margrave", "scikit-learn's defaults", "Best peer", "Which", "Lead"], rows)


def sections(results):
    summary, kernel, growth = [], [], []
    regression = [name for name in TUNED + HELD_OUT if not results[name]["shape"][2]]
    groups = {
        "`LinearSVC`, tasks that guided the tuning": [name for name in TUNED if name not in regression],
        "`LinearSVC`, tasks set aside": [name for name in HELD_OUT if name not in regression],
        "`LinearSVR`, on which the peers converge slowly or not at all": regression,
    }
    for title, names in groups.items():
        leads = {name: lead(results[name]) for name in names}
        least = min(leads, key=leads.get)
        mean = statistics.geometric_mean(leads.values())
        summary.append([f"{title} ({len(names)})", f"{mean:.1f}x", f"{leads[least]:.1f}x ({least})"])
    for name in TUNED + HELD_OUT:
        if "kernel" in (result := results[name]):
            times = duration(result["kernel"]), timing(result, result["default"])
            scores = (f"{result[key]:.3f}" for key in ("kernel_score", "score"))
            kernel.append([name, *times, f"{result['default']['seconds'] / result['kernel']:.1f}x", *scores])
    for name in TENFOLD:
        large, small = results[name], results[name.split()[0]]
        times = duration(large["seconds"]), f"{large['seconds'] / small['seconds']:.1f}x"
        growth.append(
            [name, f"{large['shape'][0]:,}", *times, timing(large, rival(large)), f"{lead(large):.1f}x"]
        )
    return {
        "summary": table(["Fits, against the best peer", "Geometric mean", "Worst"], summary),
        "tuned": fits(results, TUNED),
        "held-out": fits(results, HELD_OUT),
        "kernel": table(
            ["Task", "Margrave", "scikit-learn", "Lead", "Score", "Our linear model's score"], kernel
        ),
        "growth": table(["Task", "Rows", "Margrave", "Growth", "Peer", "Lead"], growth),
        "machine": machine("scikit-learn", "liblinear-multicore"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TUNED + HELD_OUT + TENFOLD)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--search", action="store_true")
    options = parser.parse_args()
    if options.search:
        for name in options.tasks:
            if name not in TENFOLD:
                peers.search(name)
        return
    results = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    for name in options.tasks:
        task = peers.load(name)
        results[name] = result = measure_peers(name, task) | measure_ours(name, task)
        print(f"{name}: {duration(result['seconds'])}, lead {lead(result):.1f}x", flush=True)
        if options.keep:
            options.keep.write_text(json.dumps(results))
    if results.keys() >= {*TUNED, *HELD_OUT, *TENFOLD}:
        for section, text in (texts := sections(results)).items():
            publish(PAGE, section, text)
        publish("README.md", "linear", texts["summary"])


if __name__ == "__main__":
    switch_off_avx512()
    main()
