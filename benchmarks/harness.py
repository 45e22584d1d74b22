"""What the benchmarks share: the data folder, the clock, and writing figures into the docs."""

import os
import platform
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

import joblib
import numpy as np
from llvmlite import binding

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("MARGRAVE_SHARED", ROOT.parent / "shared"))


def median_seconds(call, budget=1.0, most=200):
    """Repeat a call for about `budget` seconds. The first run is a warm-up unless it uses up the budget."""
    times = []
    while sum(times) < budget and len(times) <= most:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


def peak_megabytes(call):
    """How far a call raises the memory in use, at its peak. Needs Linux, and a fresh process."""

    def resident(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = resident("VmRSS")
    call()
    return resident("VmHWM") - before


def in_fresh_process(function, *arguments):
    os.environ["OMP_NUM_THREADS"] = str(joblib.cpu_count())  # A pool's worker would otherwise take one core.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def is_avx512_off():
    return "-avx512f" in os.environ.get("NUMBA_CPU_FEATURES", "")


def switch_off_avx512():
    """Start this command again, with Numba, NumPy, OpenBLAS, MKL, OpenCV and the C library held to AVX2."""
    if is_avx512_off():
        return
    numpy_targets = np.show_config("dicts")["SIMD Extensions"]["found"]
    os.environ.update(
        NUMBA_CPU_FEATURES=binding.get_host_cpu_features().flatten().replace("+avx512", "-avx512"),
        NPY_DISABLE_CPU_FEATURES=" ".join(name for name in numpy_targets if re.search("AVX512|V4", name)),
        OPENBLAS_CORETYPE="Haswell",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
        OPENCV_CPU_DISABLE="AVX512-SKX",
        OPENCV_IPP="avx2",
        GLIBC_TUNABLES="glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD",
    )
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def duration(seconds):
    if seconds >= 1:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def machine(*packages):
    """One sentence on the processor and the versions measured."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    processor = name[1] if name else platform.processor()
    if "avx512f" in text:
        processor += ", held to AVX2" if is_avx512_off() else " with AVX-512"
    versions = ", ".join(f"{package} {version(package)}" for package in ("numpy", "numba", *packages))
    return f"{joblib.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}."


def publish(page, name, text):
    """Replace what stands between `<!-- name -->` and `<!-- /name -->` in a page of the docs."""
    path = ROOT / page
    before, rest = path.read_text(encoding="utf-8").split(f"<!-- {name} -->")
    after = rest.split(f"<!-- /{name} -->")[1]
    path.write_text(f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}", encoding="utf-8")
