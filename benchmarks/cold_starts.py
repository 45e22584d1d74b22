"""The first run with nothing compiled, `margrave compile`, and what real jobs still compile after it.

python -m benchmarks.cold_starts [--publish]
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import ROOT, SHARED, duration, publish, switch_off_avx512, table

TABLES = SHARED / "data/tables"
WINE = f"train {ROOT}/examples/wine.csv --target cultivar -o model"
# No rehearsal was written with these in view.
JOBS = [
    f"train {TABLES}/titanic.csv --target Survived -o model",
    f"predict model {TABLES}/titanic.csv -o out.csv",
    f"train {TABLES}/abalone.csv --target rings -o model",
    f"train {TABLES}/penguins.csv --target species --model svc --tune -o model",
    f"compare {TABLES}/penguins.csv --target species",
    f"train {TABLES}/mushroom.csv --target edibility --model naive-bayes -o model",
    f"train {TABLES}/w8a.svm.gz --model linear-svc -o model",
    f"svm-train -q -b 1 {TABLES}/heart_scale heart.model",
    f"svm-train -q {TABLES}/a9a_test.svm.gz a9a.model",
    f"svm-predict -q {TABLES}/a9a_test.svm.gz a9a.model out",
]


def cpu_seconds(command, folder, cache):
    """The CPU time of a command, with that of its own child processes."""

    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, environment = used(), os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
    arguments = [sys.executable, "-m", "margrave", *command.split()]
    subprocess.run(arguments, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
    return used() - start


def main():
    switch_off_avx512()
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        compiling = cpu_seconds("compile", folder, "all")
        entries = set(folder.glob("all/*/*.nbc"))
        megabytes = sum(path.stat().st_size for path in entries) / 1e6
        for model in "svc", "linear-svc", "naive-bayes", "auto":
            times = [cpu_seconds(f"{WINE} --model {model}", folder, cache) for cache in (model, "all")]
            rows.append([f"`train --model {model}`", *map(duration, times)])
        for job in JOBS:
            cpu_seconds(job, folder, "all")
        missed = sorted(path.name.rsplit(".", 3)[0] for path in set(folder.glob("all/*/*.nbc")) - entries)
    text = (
        f"{table(['On `examples/wine.csv`', 'Nothing compiled', 'After `margrave compile`'], rows)}\n\n"
        f"`margrave compile` takes {duration(compiling)}, and writes {len(entries)} functions in "
        f"{megabytes:.0f} MB. After it, these runs and {len(JOBS)} others on real tables "
        f"compile {len(missed)} more."
    )
    print(text, *missed, sep="\n")
    if "--publish" in sys.argv:
        publish("docs/benchmarks-interop.md", "cold-starts", text)


if __name__ == "__main__":
    main()
