"""`margrave train` for a Bayes model, streamed and from memory, as the file grows tenfold.

python -m benchmarks.streaming [--publish]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import margrave
from benchmarks.cli import MARGRAVE, cache_bytecode, race, script, write_large
from benchmarks.harness import duration, machine, publish, table

IN_MEMORY = """
from margrave.cli import main, training_data
training_data._peek = lambda batches, path: (False, batches)
main()
"""


def measure(folder, size):
    write_large(data := folder / "large.csv", size=size)
    paths = folder / "streamed.margrave", folder / "memory.margrave"
    arguments = ["train", data, "--target", "label", "--model", "naive-bayes", "-o"]
    commands = [*MARGRAVE, *arguments, paths[0]], script(IN_MEMORY, *arguments, paths[1])
    results = race(*commands, runs=3)
    streamed, whole = map(margrave.load, paths)
    for name, fields in whole.estimator_.distributions_.items():
        for field, values in fields.items():
            np.testing.assert_allclose(streamed.estimator_.distributions_[name][field], values, rtol=1e-9)
    cells = [cell for seconds, peak in results for cell in (duration(seconds), f"{peak:,.0f} MB")]
    return [f"{streamed.n_rows_:,}", f"{data.stat().st_size / 1e6:,.0f} MB", *cells]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--publish", action="store_true", help="write the figures into the docs")
    options = parser.parse_args()
    cache_bytecode()
    with tempfile.TemporaryDirectory() as folder:
        rows = [measure(Path(folder), size) for size in (10**8, 11 * 10**8)]
    text = table(["Rows", "File", "Streamed", "Peak memory", "From memory", "Peak memory"], rows)
    print(text := f"{text}\n\n{machine('polars')}")
    if options.publish:
        publish("docs/cluster.md", "streaming", text)


if __name__ == "__main__":
    main()
