"""The trackers' accuracy and speed beside OpenCV's, on 29 videos, with AVX-512 off.

Sections: videos (about six minutes, mostly OpenCV's), speed, erased, sizes and command. All but speed need
the contrib wheel. Speed also writes the README's headline; run it last with OpenCV 5, whose Nano is faster.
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
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.cli import MARGRAVE, cache_bytecode
from benchmarks.harness import SHARED, duration, machine, median_seconds, publish, switch_off_avx512, table
from margrave.tracking import CompressiveTracker, overlap, score_track
from margrave.tracking.demo import demo_clip, texture
from margrave.tracking.scores import is_labelled
from margrave.tracking.tracker import whole_pixels
from margrave.tracking.video import open_video

VIDEOS = SHARED / "data/tracking"
TUNED_ON = ["David", "DragonBaby", "Skiing", "Surfer", "Tiger1", "Tiger2", "Twinnings", "Coupon", "Crossing"]
TUNED_ON += ["FaceOcc1", "Car1", "Car4", "bag", "group2_2", "truck4_1", "wakeboard5", "wakeboard7"]
TUNED_ON += ["MountainBike6", "S1301"]
# These ten shaped nothing, so never look at their frames or failures. Of the 14 videos that no earlier work
# had studied, they come first by the SHA-256 of their names. The two Jogging share footage, so go together.
UNSEEN = ["person12_1", "ir_birds", "Bike", "ir_airplane", "Gull2", "boat1", "Jogging1", "Jogging2"]
UNSEEN += ["Drone1", "ball1"]
SEEDS = range(3)
HEADLINE = "tracking-headline"  # The name of its markers, which the README has too.
# The frame's width and height, the object's side, and whether the frames are grey.
SIZES = [(320, 240, 48, False), (1920, 1080, 8, False), (1920, 1080, 200, False), (1920, 1080, 200, True)]
SIZES += [(3840, 2160, side, False) for side in (48, 600, 1800)]
OURS = {"Default": CompressiveTracker, "Classic": CompressiveTracker.classic}


def nano():
    parameters = cv2.TrackerNano_Params()
    parameters.backbone = str(SHARED / "data/nanotrack/nanotrack_backbone_sim.onnx")
    parameters.neckhead = str(SHARED / "data/nanotrack/nanotrack_head_sim.onnx")
    return cv2.TrackerNano.create(parameters)


PEERS = {"Nano": nano}
if hasattr(cv2, "TrackerCSRT"):
    PEERS |= {
        "CSRT": cv2.TrackerCSRT.create,
        "KCF": cv2.TrackerKCF.create,
        "MOSSE": cv2.legacy.TrackerMOSSE.create,
    }


class Run(NamedTuple):
    """For each frame: the box, whether the tracker said "found", and the seconds that its call took."""

    boxes: np.ndarray
    found: np.ndarray
    seconds: np.ndarray


def load(name):
    folder = VIDEOS / name
    with open_video(folder / "img" if (folder / "img").is_dir() else folder / "video.mp4") as video:
        return list(video.frames), np.loadtxt(folder / "groundtruth.txt", delimiter=",")


def one_pass(tracker, frames, first_box):
    """Track from the first box to the last frame. A loss keeps the last box."""
    boxes, found, clock = [whole_pixels(first_box)], [True], [time.perf_counter()]
    tracker.init(frames[0], boxes[0])
    clock.append(time.perf_counter())
    for frame in frames[1:]:
        is_found, box = tracker.update(frame)
        clock.append(time.perf_counter())
        found.append(is_found)
        boxes.append(box if is_found else boxes[-1])
    return Run(np.array(boxes), np.array(found), np.diff(clock))


def passes(name, frames, truth):
    """A run for each seed of one of our trackers, or the one run of a peer."""
    trackers = map(OURS[name], SEEDS) if name in OURS else [PEERS[name]()]
    return [one_pass(tracker, frames, truth[0]) for tracker in trackers]


def kept_passes(name, video, frames, truth, folder):
    """`passes`, but a peer's run is kept in `folder`, if there is one, and is not repeated."""
    if name in OURS or folder is None:
        return passes(name, frames, truth)
    path = folder / f"{name}-{cv2.__version__}-{video}.npz"
    if not path.exists():
        np.savez(path, *passes(name, frames, truth)[0])
    with np.load(path) as arrays:
        return [Run(*arrays.values())]


def video_tables(folder):
    names, videos = [*OURS, *PEERS], UNSEEN + TUNED_ON
    scores, claims = defaultdict(list), defaultdict(list)
    for video in videos:
        frames, truth = load(video)
        for name in names:
            runs = kept_passes(name, video, frames, truth, folder)
            scores[name].append([score_track(run.boxes, truth)[:2] for run in runs])
            known = is_labelled(truth)
            claims[name].append(
                np.hstack([[overlap(run.boxes, truth)[known], run.found[known]] for run in runs])
            )
        print(video, file=sys.stderr)

    def summary(part):
        rows = []
        for name in names:
            auc, precision = np.moveaxis(scores[name][part], 2, 0)  # Each is (videos, seeds).
            seeds, (overlaps, found) = auc.mean(axis=0), np.hstack(claims[name][part])
            spread = f"{seeds.min():.3f} to {seeds.max():.3f}" if len(seeds) > 1 else ""
            off = f"{found[overlaps == 0].mean():.0%} of {(overlaps == 0).sum() / len(seeds):,.0f}"
            on = f"{found[overlaps > 0.5].mean():.1%}"
            rows.append([name, f"{auc.mean():.3f}", spread, f"{precision.mean():.3f}", off, on])
        return table(
            ["Tracker", "AUC", "AUC by seed", "Precision", "Found, off the object", "Found, on it"], rows
        )

    labels = [f"{video} (held out)" for video in UNSEEN] + TUNED_ON
    each = ([f"{auc:.2f}" for auc in np.mean(scores[name], axis=1)[:, 0]] for name in names)
    return {
        "unseen": summary(slice(len(UNSEEN))),
        "all": summary(slice(None)),
        "each": table(["Video", *names], zip(labels, *each, strict=True)),
    }


def speed_tables():
    """Time the held-out videos. The older peers, which are slow or stop when lost, get 30 frames of each."""
    times, scores = defaultdict(list), defaultdict(list)
    for video in UNSEEN:
        frames, truth = load(video)
        for name in [*OURS, *PEERS]:
            length = len(frames) if name in (*OURS, "Nano") else 30
            for run in passes(name, frames[:length], truth):
                times[name].extend(run.seconds)
                scores[name].append(score_track(run.boxes, truth[:length]).auc)
    rates = {name: 1 / np.mean(seconds) for name, seconds in times.items()}
    rows = [
        [name, f"{rate:,.0f}", f"{rate / rates['Nano']:.2g}x", duration(np.quantile(times[name], 0.99))]
        for name, rate in rates.items()
    ]
    major = cv2.__version__.split(".")[0]
    header = [f"With OpenCV {cv2.__version__}", "Frames/s", "Beside Nano", "99th percentile frame"]
    return {
        f"speed-{major}": table(header, rows),
        HEADLINE: f"On ten videos that shaped nothing in it, the tracker scores a success AUC of "
        f"{np.mean(scores['Default']):.2f}, against {np.mean(scores['Nano']):.2f} for OpenCV {major}'s\n"
        f"neural TrackerNano, at {rates['Default'] / rates['Nano']:.1f}x its speed.",
    }


def erased(frame, box):
    """The frame with the box, and 15% more each way, covered by a flipped patch from its bottom left."""
    if not is_labelled(box):
        return frame
    frame = frame.copy()
    (left, top), (right, bottom) = np.maximum(box[:2] + np.outer([-0.15, 1.15], box[2:]), 0).astype(int)
    patch = frame[top:bottom, left:right]
    patch[:] = frame[-len(patch) :, : patch.shape[1]][::-1].copy()
    return frame


def erased_table():
    """Erase the object from the middle third of each held-out video's first 120 frames."""
    shares = defaultdict(list)
    for video in UNSEEN:
        frames, truth = (each[:120] for each in load(video))
        gone = slice(len(frames) // 3, 2 * len(frames) // 3)
        frames[gone] = map(erased, frames[gone], truth[gone])
        for name in "Default", "Nano", "CSRT", "KCF":
            for boxes, found, _ in passes(name, frames, truth):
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
        seconds = [one_pass(make(), clip, box).seconds[1:].mean() for make, clip in cases]
        rows.append([f"{width}x{height}" + ", grey" * is_grey, f"{side}x{side}", *map(duration, seconds)])
    return table(["Frame", "Object", "Default", "Default, object lost", "Classic", "CSRT", "MOSSE"], rows)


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
    parser.add_argument("sections", nargs="*", default=["videos", "speed", "erased", "sizes", "command"])
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="Keep the peers' boxes here for next time."
    )
    parser.add_argument("--publish", action="store_true")
    arguments = parser.parse_args()
    switch_off_avx512()
    frames, truth = demo_clip()
    for make in OURS.values():
        one_pass(make(), frames, truth[0])  # Compiling is not timed.
    tables = {}
    if "videos" in arguments.sections:
        tables |= {"machine": machine("opencv-contrib-python-headless")} | video_tables(arguments.keep)
    if "speed" in arguments.sections:
        tables |= speed_tables()
    if "erased" in arguments.sections:
        tables["erased"] = erased_table()
    if "sizes" in arguments.sections:
        tables["sizes"] = size_table()
    if "command" in arguments.sections:
        tables["command"] = command_table()
    for name, text in tables.items():
        print(text, end="\n\n")
        if arguments.publish:
            publish("docs/benchmarks-tracking.md", name, text)
        if arguments.publish and name == HEADLINE:
            publish("README.md", name, text)


if __name__ == "__main__":
    main()
