"""`margrave track`."""

import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Argument, Option

from margrave.cli.console import shows_progress, tell
from margrave.cli.paths import STANDARD, check_paths
from margrave.cli.pictures import check_picture, picture
from margrave.runtime.errors import InputError
from margrave.runtime.files import replacing

if TYPE_CHECKING:
    import numpy as np

    from margrave.tracking import CompressiveTracker, TrackScore
    from margrave.tracking.video import Video

Track = list[tuple[int, ...]]  # One object's box in each frame.


def track(
    video: Annotated[
        str,
        Argument(
            metavar="VIDEO", help="A video file, a folder of images, img/%04d.jpg, or a camera such as 0."
        ),
    ],
    box: Annotated[
        list[str] | None,
        Option(
            metavar="X,Y,W,H",
            help="An object in the first frame; repeatable. Without it or --truth, you draw one.",
        ),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="CSV", help="Where the boxes go; - is standard output.")
    ] = STANDARD,
    annotate: Annotated[
        Path | None, Option(metavar="VIDEO", help="Also write the video with its boxes, such as seen.mp4.")
    ] = None,
    truth: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Score against these boxes, x,y,w,h for each frame. One file an object."),
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="PICTURE", help="Draw the success curve. Needs --truth.")
    ] = None,
    classic: Annotated[bool, Option("--classic", help="Use the method as published in 2012.")] = False,
    seed: Annotated[int, Option(min=0, metavar="N", help="Decides the random features.")] = 0,
) -> None:
    """Follow objects through a video, and write their boxes."""
    # OpenCV and FFmpeg would print many lines about a bad file, and hide our one message.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    source = int(video) if re.fullmatch(r"[0-9]{1,3}", video) and not Path(video).exists() else Path(video)
    first_boxes, truths = [_parse_box(text) for text in box or []], truth or []
    if first_boxes and truths and len(first_boxes) != len(truths):
        raise InputError(
            f"There are {len(first_boxes)} of --box and {len(truths)} of --truth. "
            "Give a file of true boxes for each object, in the same order."
        )
    _check_files(source, truths, output, annotate, plot)

    from margrave.cli.track_drawing import draw_box
    from margrave.tracking import CompressiveTracker
    from margrave.tracking.video import open_video

    true_boxes = []
    if truths:
        from margrave.cli.track_truth import read_truth

        true_boxes = [read_truth(path, needs_first=not first_boxes) for path in truths]
    trackers = []
    with open_video(source) as opened:
        first = next(opened.frames)
        for start in first_boxes or [rows[0].tolist() for rows in true_boxes] or [draw_box(first)]:
            trackers.append(CompressiveTracker.classic(seed) if classic else CompressiveTracker(seed))
            trackers[-1].init(first, start)
        tracks = _follow(trackers, first, opened, output, annotate)
    if truths:
        _report_scores(tracks, true_boxes, truths, plot)


def _report_scores(
    tracks: list[Track], true_boxes: list["np.ndarray"], truths: list[Path], plot: Path | None
) -> None:
    from margrave.tracking import score_track

    scores = []
    for number, (boxes, rows, path) in enumerate(zip(tracks, true_boxes, truths, strict=True), 1):
        if len(boxes) != len(rows):
            raise InputError(
                f"{path} has {len(rows):,} boxes and the video has {len(boxes):,} frames, so the run is not "
                "scored. Give a row for each frame, with 0,0,0,0 where the object is out of view."
            )
        scores.append(score := score_track(boxes, rows))
        tell(
            f"Object {number}: " * (len(tracks) > 1) + f"Success AUC {score.auc:.3f}, "
            f"precision at 20 px {score.precision:.3f}, over {score.frames:,} frames"
        )
    if plot is not None:
        _plot_success(scores, plot)


def _parse_box(text: str) -> list[float]:
    try:
        x, y, width, height = map(float, re.split(r"[,;\s]+", text.strip("()[] \t\r\n")))
    except ValueError:
        raise InputError(f"--box takes four numbers, X,Y,W,H, such as 120,80,40,60, not {text!r}.") from None
    return [x, y, width, height]


def _check_files(
    source: Path | int, truths: list[Path], output: Path, annotate: Path | None, plot: Path | None
) -> None:
    """Refuse, before any work, what would fail at the end or overwrite something."""
    from margrave.tracking.video import CODECS, IMAGES, image_paths

    inputs = list(truths)
    if isinstance(source, Path):
        inputs += image_paths(source) or [source]
    outputs = [path for path in (output, annotate, plot) if path is not None]
    for path in outputs:
        check_paths(path, *inputs)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("Two of -o, --annotate and --plot name the same file. Give each its own.")
    if output.suffix.lower() in {*CODECS, *IMAGES}:
        raise InputError(f"-o is for the boxes, as CSV, not for {output.name}. For a video, use --annotate.")
    if plot is None:
        return
    if not truths:
        raise InputError("The success curve compares the run with true boxes. Give --truth with --plot.")
    check_picture(plot)
    if isinstance(source, Path) and plot.resolve().parent == source.resolve():
        raise InputError(f"{plot} would be taken for a frame of {source}. Put it in another folder.")


def _follow(
    trackers: list["CompressiveTracker"],
    first: "np.ndarray",
    video: "Video",
    output: Path,
    annotate: Path | None,
) -> list[Track]:
    """Write each box as soon as it is known, so that a run that stops early keeps what it has."""
    from margrave.runtime.progress import progress_bar
    from margrave.tracking.levels import Levels
    from margrave.tracking.tracker import whole_pixels
    from margrave.tracking.video import annotated, video_writer

    tracks: list[Track] = [[] for _ in trackers]
    names = [str(number + 1) for number in range(len(trackers))] if len(trackers) > 1 else [""]
    done, lost, levels, start, stop = 0, [0] * len(trackers), Levels(), time.perf_counter(), None
    with ExitStack() as stack:
        write = annotate and stack.enter_context(video_writer(annotate, video.rate, first.shape))
        rows = stack.enter_context(_box_file(output))
        advance = stack.enter_context(
            progress_bar("Tracking", video.length, shows_progress() and not rows.isatty())
        )
        print("frame," + "object," * (len(trackers) > 1) + "x,y,w,h,found,confidence", file=rows, flush=True)
        try:
            for frame in chain([first], video.frames):
                results = [
                    each.update(frame) if done else (True, whole_pixels(each.box)) for each in trackers
                ]
                done += 1
                shown = levels.as_bytes(frame) if write else frame
                for at, (found, box) in enumerate(results):
                    tracks[at].append(box)
                    lost[at] += not found
                    confidence = trackers[at].confidence
                    cells = done, names[at], *box, int(found), f"{confidence:.3f}"
                    rows.write(",".join(filter(None, map(str, cells))) + "\n")
                    if write:
                        shown = annotated(shown, box, found, confidence, names[at])
                rows.flush()
                if write:
                    write(shown)
                advance(1)
        except BrokenPipeError:
            raise  # The reader, such as `head`, has had enough: that needs no message.
        except (KeyboardInterrupt, InputError, OSError) as error:
            stop = error  # Raised below, once the video so far is in its place.
    if stop is not None:
        tell(f"Stopped after frame {done:,}. The boxes so far are kept.")
        raise stop
    losses = (
        f"{f'Object {name}' if name else 'The object'} was not found in {count:,} of them."
        for name, count in zip(names, lost, strict=True)
    )
    tell(
        f"Tracked {done:,} frames at {done / (time.perf_counter() - start):,.0f} a second. "
        + " ".join(losses)
    )
    return tracks


@contextmanager
def _box_file(output: Path) -> Iterator[TextIO]:
    """An old file stays whole until the run ends. Until then the rows go beside it, to outlast a kill."""
    if output == STANDARD:
        yield sys.stdout
        return
    is_old = output.is_file() and output.stat().st_size > 0 and not str(output).startswith("/dev/")
    growing = output.with_name(f"{output.name}.unfinished") if is_old else output
    with growing.open("w", encoding="utf-8") as rows:
        yield rows  # If a write fails, so does closing the file.
    if is_old:
        with replacing(output) as draft:
            shutil.copyfile(growing, draft)
        growing.unlink()


def _plot_success(scores: list["TrackScore"], path: Path) -> None:
    from margrave.plots.canvas import colours
    from margrave.tracking.scores import THRESHOLDS

    with picture(path) as ax:
        for number, (score, colour) in enumerate(zip(scores, colours(len(scores)), strict=True), 1):
            label = f"Object {number}, area {score.auc:.3f}"
            ax.plot(THRESHOLDS, score.success, color=colour, clip_on=False, label=label)
        ax.set(xlim=(0, 1), xlabel="Overlap with the true box (intersection over union)")
        ax.set(ylim=(0, 1), ylabel="Share of frames above that overlap")
        ax.set_title("Success curves" if len(scores) > 1 else f"Success curve, area {scores[0].auc:.3f}")
        if len(scores) > 1:
            ax.legend()
    tell(f"Drew the success curve in {path}")
