"""No call to the tracker can crash the process. Under `.ci/bounds`, no read can stray either."""

import dataclasses
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from margrave.runtime.errors import InputError
from margrave.tracking import CompressiveTracker
from margrave.tracking.robust import RobustMethod
from margrave.tracking.settings import TUNED

ODD_NUMBERS = [0, 1, -1, 0.5, 3, 1e-300, 9_999_999, -9_999_999, 1e300, 10**400, np.nan, np.inf]
FRAME_FORMS = [
    lambda frame: frame,
    lambda frame: frame[::-1, ::-1, ::-1],
    lambda frame: frame[:, :, 0],
    lambda frame: frame[:, :, :1][:, :, ::-1],
    lambda frame: frame[:, :, :2],
    lambda frame: np.dstack([frame, frame[:, :, 0]])[:, :, ::-1],
    lambda frame: np.broadcast_to(frame[:1], frame.shape),
    lambda frame: np.ma.masked_less(frame, 99),
    lambda frame: frame // 128 * 255,
    lambda frame: frame * 0,
    lambda frame: frame[1:],
    lambda frame: frame.astype(np.int8),
    np.asfortranarray,
    np.ndarray.tolist,
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def odd_calls(rng):
    height, width = rng.choice([1, 2, 3, 17, 60, 300], 2)
    tracker = pick(rng, [CompressiveTracker, CompressiveTracker.classic])()
    updates = 0
    for step in range(12):
        frame = pick(rng, FRAME_FORMS)(rng.integers(0, 256, (height, width, 3), np.uint8))
        box = [pick(rng, ODD_NUMBERS) if rng.random() < 0.25 else usual for usual in (0, 0, width, height)]
        if rng.random() < 0.1:
            setattr(tracker, pick(rng, ["box", "confidence", "seed"]), pick(rng, [*ODD_NUMBERS, None, box]))
        with suppress(ValueError, TypeError, OverflowError, RuntimeError):
            if step % 6 < 2:
                tracker.init(frame, box)
            else:
                tracker.update(frame)
                updates += 1
    return updates


def odd_settings(rng):
    names = rng.choice([field.name for field in dataclasses.fields(TUNED)], 3)
    frames = rng.integers(0, 256, (1, 60, 80, 3), np.uint8).repeat(8, axis=0)
    try:
        settings = dataclasses.replace(TUNED, **{name: pick(rng, [0, 0.2, 0.5, 1, 2, 30]) for name in names})
        method = RobustMethod(frames[0], np.array([40.0, 30]), np.array([20.0, 9]), rng, settings)
        return len([method.update(frame) for frame in frames])
    except (ValueError, TypeError, ArithmeticError):
        return 0


def shared_between_threads(rng):
    frames = rng.integers(0, 256, (60, 60, 80, 3), np.uint8)
    tracker = CompressiveTracker()
    tracker.init(frames[0], (20, 20, 30, 30))
    with ThreadPoolExecutor(4) as pool:
        return len(list(pool.map(tracker.update, frames)))


def test_misuse_never_crashes_the_process():
    result = subprocess.run([sys.executable, "-W", "ignore", __file__], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert min(map(int, result.stdout.split())) >= 60  # Each kind of misuse reached the compiled loops.


@pytest.mark.parametrize("change", [{"radius": 2.5}, {"context": -30}, {"side": np.nan}], ids=str)
def test_an_impossible_geometry_is_refused(change):
    with pytest.raises(InputError):
        dataclasses.replace(TUNED, **change)


if __name__ == "__main__":
    rng, rounds = np.random.default_rng(0), int(os.environ.get("MARGRAVE_STRESS", 40))
    for misuse in odd_calls, odd_settings:
        print(sum(misuse(rng) for _ in range(rounds)))
    print(shared_between_threads(rng))
