"""Cold processes that fill one compile cache at once all get the right code, and leave it right.

With MARGRAVE_STRESS set, eight processes start at once, fifty times over. Each runs this file as a program.
"""

import itertools
import os
import random
import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose

from margrave.tracking.classic import integrate_grey
from margrave.tracking.rectangles import plain_means

WRITERS, ROUNDS = (8, 50) if "MARGRAVE_STRESS" in os.environ else (2, 1)
IMAGE = np.random.default_rng(0).integers(0, 256, (9, 11))
SUMS = np.pad(IMAGE.cumsum(0).cumsum(1), ((1, 0), (1, 0)))


def integrate(dtype):
    sums = np.zeros(SUMS.shape, dtype)
    assert integrate_grey(IMAGE.astype(np.uint8)[:, :, None], 0, 0, sums)
    assert_allclose(sums, SUMS)


def average(dtype):
    """This one allocates, so its code includes some of Numba's own functions."""
    means = plain_means(SUMS.astype(dtype), np.float32([[-2, -1, 2, 3]]), np.float32([[5, 4, 1, 1]]))
    assert_allclose(means, [[IMAGE[3:7, 3:7].mean()]], rtol=1e-6)


CALLS = list(itertools.product([integrate, average], [np.float32, np.float64, np.int32]))


def test_processes_that_start_cold_together_share_a_sound_cache(tmp_path):
    rng = random.Random(0)
    for number in range(ROUNDS):
        cache = tmp_path / str(number)

        def start(calls, cache=cache):
            command = [sys.executable, "-P", __file__, *map(str, calls)]
            environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
            return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

        plans = [rng.sample(range(len(CALLS)), 2) for _ in range(WRITERS)]
        writers = [start(plan) for plan in plans]
        for writer in writers:
            writer.communicate()
        assert [writer.returncode for writer in writers] == [0] * WRITERS
        # One more process loads the entries of all the writers together, and compiles nothing.
        compiled = set(itertools.chain(*plans))
        reader = start(compiled)
        assert (reader.communicate()[0], reader.returncode) == ("0\n", 0)
        assert sum(path.is_file() for path in cache.rglob("*")) == len(compiled)


if __name__ == "__main__":
    for call, dtype in (CALLS[int(argument)] for argument in sys.argv[1:]):
        call(dtype)
    print(len(integrate_grey.stats.cache_misses) + len(plain_means.stats.cache_misses))
