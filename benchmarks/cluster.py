"""Time one large SVM on one and on two single-threaded workers: `python -m benchmarks.cluster [ROWS]`.

With no argument it also rewrites the figures in docs/cluster.md.
"""

import pickle
import sys
import time
from collections import Counter
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from benchmarks.harness import duration, machine, median_seconds, publish, switch_off_avx512, table
from margrave import SVC
from margrave.cluster.actor import ShardActor
from margrave.cluster.shards import ClusterShards

ROWS, COLUMNS = 100_000, 50
LARGE = 10_000_000
LINK = 1.25e9  # Bytes a second through the client's network card: 10 Gbit/s.


def make(rows):
    """A curved boundary in eight hidden dimensions, with one label in a hundred wrong."""
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(rows, 8))
    y = (np.sin(hidden[:, 0]) + hidden[:, 1] * hidden[:, 2] > 0) ^ (rng.random(rows) < 0.01)
    return hidden @ rng.normal(size=(8, COLUMNS)) + 0.1 * rng.normal(size=(rows, COLUMNS)), y


def time_the_workers():
    """Runs on each worker: count the seconds that its shard is busy."""
    call, ShardActor.busy = ShardActor.call, 0.0

    def timed(*arguments):
        started = time.perf_counter()
        result = call(*arguments)
        ShardActor.busy += time.perf_counter() - started
        return result

    ShardActor.call = timed


def anatomy(client, fit):
    """Fit once more, counting round trips, bytes to and from one worker, and where the seconds go."""
    counts, call = Counter(), ClusterShards._call

    def counted(shards, *message):
        counts["out"] += len(pickle.dumps((shards._queued, message, shards._source_rows)))
        started = time.perf_counter()
        replies = call(shards, *message)
        counts.update(trips=1, waiting=time.perf_counter() - started, back=len(pickle.dumps(replies[0])))
        return replies

    client.run(time_the_workers)
    with patch.object(ClusterShards, "_call", counted):
        counts["seconds"] = median_seconds(fit, most=0)
    counts["busy"] = max(client.run(lambda: ShardActor.busy).values())
    return counts


def on_workers(count, X, y):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with LocalCluster(n_workers=count, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        parts = client.scatter(np.array_split(X, 8), hash=False)
        shapes = [part.shape for part in np.array_split(X, 8)]
        rows = da.concatenate(
            [da.from_delayed(part, shape, float) for part, shape in zip(parts, shapes, strict=True)]
        )
        wait(parts)
        model = SVC(C=10).fit(rows[:60_000], y[:60_000])  # Loads the compiled code.
        seconds = np.median([median_seconds(lambda: model.fit(rows, y), most=0) for _ in range(3)])
        return seconds, model, anatomy(client, lambda: model.fit(rows, y)) if count == 2 else None


def estimate(counts, rows, workers):
    """Support vectors, and so rounds and bytes, grow with the rows; products with their square."""
    growth = LARGE / rows
    products = 2 * counts["busy"] * growth**2 / workers
    client = (counts["seconds"] - counts["busy"]) * growth
    network = (counts["out"] * workers + counts["back"] * 2) * growth / LINK
    return [
        workers,
        *(f"{part / 60:.0f} min" for part in (products, client, network, products + client + network)),
    ]


def main(rows):
    X, y = make(rows)
    results = {}
    for threads in 1, 2:
        model = SVC(C=10, n_jobs=threads).fit(X[:5000], y[:5000])
        seconds = np.median([median_seconds(lambda model=model: model.fit(X, y), most=0) for _ in range(3)])
        results[f"In the process, {threads} thread{'s' * (threads > 1)}"] = seconds, model, None
    for count in 1, 2:
        results[f"{count} worker{'s' * (count > 1)}"] = on_workers(count, X, y)
    (_, local, one, two), counts = (result[0] for result in results.values()), results["2 workers"][2]
    lines = [
        [name, duration(s), len(m.support_), f"{m.objective_[0]:.1f}"] for name, (s, m, _) in results.items()
    ]
    trip = {name: total / counts["trips"] for name, total in counts.items()}
    measured = f"""{table(["Where", "Fit", "Support vectors", "Objective"], lines)}

Two workers are **{one / two:.2f}x** as fast as one, and take {two / local:.2f}x the time of two threads.
They make {counts["trips"]} round trips. On average one sends a worker {trip["out"] / 1e3:.0f} kB and brings
back {trip["back"] / 1e3:.0f} kB. It takes {duration(trip["busy"])} on the worker,
{duration(trip["waiting"] - trip["busy"])} in transit or waiting for the slower worker, and
{duration(trip["seconds"] - trip["waiting"])} on the client.

{machine("dask")}"""
    columns = ["Workers", "Products", "Client and round trips", "Network", "Total"]
    estimated = table(columns, [estimate(counts, rows, workers) for workers in (16, 64)])
    print(measured, estimated, sep="\n\n")
    if rows == ROWS:
        publish("docs/cluster.md", "measured", measured)
        publish("docs/cluster.md", "estimate", estimated)


if __name__ == "__main__":
    switch_off_avx512()
    main(int(sys.argv[1]) if sys.argv[1:] else ROWS)
