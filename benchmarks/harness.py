"""What the benchmarks share: the data folder, the clock, and writing figures into the docs."""

import os
import platform
import re
import statistics
import time
from importlib.metadata import version
from pathlib import Path

import joblib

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
    processor = (name[1] if name else platform.processor()) + (" with AVX-512" if "avx512f" in text else "")
    versions = ", ".join(f"{package} {version(package)}" for package in ("numpy", "numba", *packages))
    return f"{joblib.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}."


def publish(page, name, text):
    """Replace what stands between `<!-- name -->` and `<!-- /name -->` in a page of the docs."""
    path = ROOT / page
    before, rest = path.read_text(encoding="utf-8").split(f"<!-- {name} -->")
    after = rest.split(f"<!-- /{name} -->")[1]
    path.write_text(f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}", encoding="utf-8")
