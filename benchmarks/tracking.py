"""The trackers' accuracy and speed beside OpenCV's, on ten videos of the Object Tracking Benchmark.

Sections: videos (about three minutes, nearly all of it OpenCV's), erased, sizes, command and avx2.
The last runs alone, as it starts again with AVX-512 switched off.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.cli import MARGRAVE, cache_bytecode
from benchmarks.harness import SHARED, duration, machine, median_seconds, publish, switch_off_avx512, table
from margrave.tracking import CompressiveTracker, overlap, score_track
from margrave.tracking.demo import demo_clip, texture
from margrave.tracking.tracker import whole_pixels
from margrave.tracking.video import open_video

VIDEOS = SHARED / "data/tracking"
TUNED_ON = ["David", "DragonBaby", "Skiing", "Surfer", "Tiger1", "Twinnings"]
HELD_OUT = ["Coupon", "Crossing", "FaceOcc1", "Tiger2"]
# These ten shaped nothing, so never look at their frames or failures. Of the 14 videos that no earlier work
# had studied, they come first by the SHA-256 of their names. The two Jogging share footage, so go together.
UNSEEN = ["person12_1", "ir_birds", "Bike", "ir_airplane", "Gull2", "boat1", "Jogging1", "Jogging2"]
UNSEEN += ["Drone1", "ball1"]
SEEDS = range(5)
# The frame's width and height, the object's side, and whether the frames are grey.
SIZES = [(320, 240, 48, False), (1920, 1080, 8, False), (1920, 1080, 200, False), (1920, 1080, 200, True)]
SIZES += [(3840, 2160, side, False) for side in (48, 600, 1800)]
OURS = {"Default": CompressiveTracker, "Classic": CompressiveTracker.classic}
PEERS = {
    "CSRT": cv2.TrackerCSRT.create,
    "MIL": cv2.TrackerMIL.create,
    "KCF": cv2.TrackerKCF.create,
    "MOSSE": cv2.legacy.TrackerMOSSE.create,
}


def load(name):
    folder = VIDEOS / name
    with open_video(folder / "img" if (folder / "img").is_dir() else folder / "video.mp4") as video:
        return list(video.frames), np.loadtxt(folder / "groundtruth.txt", delimiter=",")


def one_pass(tracker, frames, first_box):
    """The box in each frame, and the seconds that each call took. A loss keeps the last box."""
    boxes, clock = [whole_pixels(first_box)], [time.perf_counter()]
    tracker.init(frames[0], boxes[0])
    clock.append(time.perf_counter())
    for frame in frames[1:]:
        found, box = tracker.update(frame)
        clock.append(time.perf_counter())
        boxes.append(box if found else boxes[-1])
    return boxes, np.diff(clock)


def video_tables(peers):
    runs = {name: [partial(make, seed) for seed in SEEDS] for name, make in OURS.items()}
    runs |= {name: [PEERS[name]] for name in peers}
    scores, times = defaultdict(list), defaultdict(list)
    for video in TUNED_ON + HELD_OUT:
        frames, truth = load(video)
        for name, makers in runs.items():
            passes = [one_pass(make(), frames, truth[0]) for make in makers]
            scores[name].append([score_track(boxes, truth)[:2] for boxes, _ in passes])
            times[name] += [seconds for _, seconds in passes]
        print(video, file=sys.stderr)

    rows, each_video = [], []
    for name in runs:
        auc, precision = np.moveaxis(scores[name], 2, 0)  # Each is (videos, seeds).
        seeds, seconds = auc.mean(axis=0), np.concatenate(times[name])
        means = auc.mean(), auc[: len(TUNED_ON)].mean(), auc[len(TUNED_ON) :].mean(), precision.mean()
        spread = f"{seeds.min():.3f} to {seeds.max():.3f}" if len(seeds) > 1 else ""
        speed = f"{1 / seconds.mean():,.0f}", duration(np.quantile(seconds, 0.99))
        rows.append([name, *(f"{mean:.3f}" for mean in means), spread, *speed])
        each_video.append([f"{mean:.2f}" for mean in auc.mean(axis=1)])
    header = ["Tracker", "AUC", "Tuning videos", "Held-out videos", "Precision", "AUC by seed", "Frames/s"]
    names = TUNED_ON + [f"{video} (held out)" for video in HELD_OUT]
    return {
        "videos": table([*header, "99th percentile frame"], rows),
        "each": table(["Video", *runs], zip(names, *each_video, strict=True)),
    }


def erased(frame, box):
    """The frame with the box, and 15% more each way, covered by a flipped patch from its bottom left."""
    frame = frame.copy()
    (left, top), (right, bottom) = np.maximum(box[:2] + np.outer([-0.15, 1.15], box[2:]), 0).astype(int)
    patch = frame[top:bottom, left:right]
    patch[:] = frame[-len(patch) :, : patch.shape[1]][::-1].copy()
    return frame


def erased_table(peers):
    """Erase the object from the middle third of each video's middle 120 frames."""
    runs = {"Default": [partial(CompressiveTracker, seed) for seed in SEEDS]}
    runs |= {name: [PEERS[name]] for name in peers if name in ("CSRT", "KCF")}  # MIL never reports a loss.
    shares = defaultdict(list)
    for video in TUNED_ON + HELD_OUT:
        frames, truth = (each[max(len(each) // 2 - 60, 0) :][:120] for each in load(video))
        gone = slice(len(frames) // 3, 2 * len(frames) // 3)
        frames[gone] = map(erased, frames[gone], truth[gone])
        for name, makers in runs.items():
            for tracker in (make() for make in makers):
                first = whole_pixels(truth[0])
                tracker.init(frames[0], first)
                found, boxes = map(
                    np.array, zip((True, first), *map(tracker.update, frames[1:]), strict=True)
                )
                held = found & (overlap(boxes, truth) > 0.3)
                shares[name].append([held[: gone.start].mean(), found[gone].mean(), held[gone.stop :].mean()])
    rows = [[name, *(f"{share:.0%}" for share in np.mean(each, axis=0))] for name, each in shares.items()]
    return table(["Tracker", "Followed before", "Wrongly found while gone", "Followed afterwards"], rows)


def size_table():
    """Time a target that drifts over the same scenery, in frames of growing size."""
    rng = np.random.default_rng(0)
    scenery, skin = texture(rng, 240, 320, 10, 30), texture(rng, 64, 64, 12, 70)
    rows = []
    for width, height, side, is_grey in SIZES:
        empty = np.tile(scenery, (9, 12, 1))[:height, :width].copy()
        frames = [empty.copy() for _ in range(8)]
        for step, frame in enumerate(frames):
            frame[96:, 120 + 2 * step :][:side, :side] = cv2.resize(skin, (side, side))
        if is_grey:
            empty, *frames = (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in [empty, *frames])
        frames, box = (frames + frames[::-1]) * 6, (120, 96, side, side)
        cases = (
            (OURS["Default"], frames),
            (OURS["Default"], frames[:1] + [empty] * 95),
            (OURS["Classic"], frames),
            (PEERS["CSRT"], frames[: 2 + 600 // side]),
            (PEERS["MOSSE"], frames[:6]),
        )
        seconds = [one_pass(make(), clip, box)[1][1:].mean() for make, clip in cases]
        rows.append([f"{width}x{height}" + ", grey" * is_grey, f"{side}x{side}", *map(duration, seconds)])
    return table(["Frame", "Object", "Default", "Default, object lost", "Classic", "CSRT", "MOSSE"], rows)


def avx2_table():
    """Frames a second over the first frames of each video."""
    makers, times = OURS | {name: PEERS[name] for name in ("CSRT", "MIL")}, defaultdict(list)
    for video in TUNED_ON + HELD_OUT:
        frames, truth = load(video)
        for name, make in makers.items():
            times[name].extend(one_pass(make(), frames[:50], truth[0])[1])
    rates = {name: 1 / np.mean(own) for name, own in times.items()}
    rows = [
        [ours, f"{rates[ours]:,.0f}", f"{peer}, {rates[peer]:,.0f}", f"{rates[ours] / rates[peer]:.0f}x"]
        for ours, peer in (("Default", "CSRT"), ("Classic", "MIL"))
    ]
    return table(["Tracker", "Frames/s", "Peer", "Speed-up"], rows)


def command_table():
    cache_bytecode()
    command = [*MARGRAVE, "track", VIDEOS / "FaceOcc1/video.mp4", "--box", "117,68,114,162"]
    subprocess.run(command, check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        rows = []
        for name, flags, budget in (
            ("First run, which compiles", [], 0.1),
            ("Later runs", [], 3),
            ("With `--annotate`", ["--annotate", Path(folder) / "seen.mp4"], 3),
        ):
            call = partial(subprocess.run, command + flags, env=environment, check=True, capture_output=True)
            rows.append([name, duration(median_seconds(call, budget))])
    return table(["`margrave track`", "Time"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=["videos", "erased", "sizes", "command"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    if "avx2" in arguments.sections:
        switch_off_avx512()
    frames, truth = demo_clip()
    for make in OURS.values():
        one_pass(make(), frames, truth[0])  # Compiling is not timed.
    tables = {"machine": machine("opencv-contrib-python-headless")}
    if "avx2" in arguments.sections:
        tables, arguments.sections = {"avx2": avx2_table()}, []
    if "videos" in arguments.sections:
        tables |= video_tables(arguments.peers)
    if "erased" in arguments.sections:
        tables["erased"] = erased_table(arguments.peers)
    if "sizes" in arguments.sections:
        tables["sizes"] = size_table()
    if "command" in arguments.sections:
        tables["command"] = command_table()
    for name, text in tables.items():
        print(text, end="\n\n")
        if arguments.publish:
            publish("docs/benchmarks-tracking.md", name, text)


if __name__ == "__main__":
    main()
