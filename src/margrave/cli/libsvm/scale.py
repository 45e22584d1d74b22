"""`margrave svm-scale`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from margrave.cli.console import tell
from margrave.cli.libsvm.shell import (
    opening,
    read_data,
    run_command,
)
from margrave.cli.paths import check_paths
from margrave.formats.libsvm.ranges import Interval, Ranges
from margrave.libsvm_tools.flags import LibsvmError, UsageError, number, split_flags
from margrave.libsvm_tools.scaling import measure, scaled_blocks, scaled_lines, with_index_0

USAGE = """\
Usage: svm-scale [options] data_filename
Writes the data to standard output with each feature stretched to one range.
options:
-l lower : the features' lower limit (default -1)
-u upper : their upper limit (default 1)
-y lower upper : scale the targets too
-s file : save the ranges, to scale other data alike
-r file : use saved ranges and limits"""


def main(arguments: Sequence[str]) -> int:
    return run_command(_scale, arguments, USAGE)


def _scale(arguments: Sequence[str]) -> None:
    flags, files = split_flags(arguments, {"l": 1, "u": 1, "y": 2, "s": 1, "r": 1})
    given = {flag[1]: values for flag, *values in flags}
    limits = Interval(number("-l", given.get("l", ["-1"])[0]), number("-u", given.get("u", ["1"])[0]))
    target_limits = Interval(*(number("-y", text) for text in given["y"])) if "y" in given else None
    if limits.low >= limits.high or (target_limits and target_limits.low >= target_limits.high):
        raise LibsvmError(
            "inconsistent lower/upper specification", "Each lower limit must be below its upper one."
        )
    if "r" in given and "s" in given:
        raise LibsvmError("cannot use -r and -s simultaneously")
    if len(files) != 1:
        raise UsageError
    rows, labels = read_data(files[0], "can't open file")
    has_index_0 = bool(rows.nnz) and rows.indices.min() == 0
    if has_index_0:
        tell("WARNING: minimal feature index is 0, but indices should start from 1")
    ranges = measure(rows, limits)
    if "r" in given:
        ranges = _restored(given["r"][0], ranges, files[0])
    if target_limits and not ranges.target_limits:
        ranges.target_limits, ranges.target_observed = target_limits, Interval(labels.min(), labels.max())
    for path in given.get("s", ()):
        with opening(f"can't open file {path}"):
            check_paths(Path(path), Path(files[0]))
            ranges.write(path)
        if has_index_0:
            tell(f"WARNING: scaling factors with indices smaller than 1 are not stored to the file {path}.")
    labels, done, written = ranges.transform_targets(labels), 0, 0
    for block in scaled_blocks(rows, ranges):
        sys.stdout.write(scaled_lines(labels[done : done + block.shape[0]], block))
        done, written = done + block.shape[0], written + block.nnz
    if written > rows.nnz:
        tell(
            f"WARNING: original #nonzeros {rows.nnz}",
            f"       > new      #nonzeros {written}",
            "If feature values are non-negative and sparse, use -l 0 rather than the default -l -1",
        )


def _restored(path: str, measured: Ranges, data_path: str) -> Ranges:
    with opening(f"can't open file {path}"):
        ranges = Ranges.read(path)
    for index in np.setdiff1d(measured.indices, [0, *ranges.indices]).tolist():
        tell(
            f"WARNING: feature index {index} appeared in file {data_path} was not seen in the scaling factor "
            f"file {path}. The feature is scaled to 0."
        )
    return with_index_0(ranges, measured)
