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

HEADER = "frame,x,y,w,h,found,confidence"


def track(
    video: Annotated[
        str,
        Argument(metavar="VIDEO", help="A video file, a folder of images, or a camera's number such as 0."),
    ],
    box: Annotated[
        str | None,
        Option(metavar="X,Y,W,H", help="The object in the first frame. Without it or --truth, you draw it."),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="CSV", help="Where the boxes go; - is standard output.")
    ] = STANDARD,
    annotate: Annotated[
        Path | None, Option(metavar="VIDEO", help="Also write the video with its boxes, such as seen.mp4.")
    ] = None,
    truth: Annotated[
        Path | None, Option(metavar="FILE", help="Score the run against these boxes: x,y,w,h for each frame.")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="PICTURE", help="Draw the success curve. Needs --truth.")
    ] = None,
    classic: Annotated[bool, Option("--classic", help="Use the method as published in 2012.")] = False,
    seed: Annotated[int, Option(min=0, metavar="N", help="Decides the random features.")] = 0,
) -> None:
    """Follow an object through a video, and write its boxes."""
    # OpenCV and FFmpeg would print many lines about a bad file, and hide our one message.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    source = int(video) if re.fullmatch(r"[0-9]{1,3}", video) and not Path(video).exists() else Path(video)
    first_box = None if box is None else _parse_box(box)
    _check_files(source, truth, output, annotate, plot)

    from margrave.cli.track_drawing import draw_box
    from margrave.tracking import CompressiveTracker, score_track
    from margrave.tracking.video import open_video

    true_boxes = None
    if truth is not None:
        from margrave.cli.track_truth import read_truth

        true_boxes = read_truth(truth, needs_first=box is None)
    tracker = CompressiveTracker.classic(seed) if classic else CompressiveTracker(seed)
    with open_video(source) as opened:
        first = next(opened.frames)
        tracker.init(first, first_box or (draw_box(first) if true_boxes is None else true_boxes[0]))
        boxes = _follow(tracker, first, opened, output, annotate)
    if true_boxes is None:
        return
    if len(boxes) != len(true_boxes):
        raise InputError(
            f"{truth} has {len(true_boxes):,} boxes and {video} has {len(boxes):,} frames, so the run is not "
            "scored. Give a row for each frame, with 0,0,0,0 where the object is out of view."
        )
    score = score_track(boxes, true_boxes)
    tell(
        f"Success AUC {score.auc:.3f}, precision at 20 px {score.precision:.3f}, over {score.frames:,} frames"
    )
    if plot is not None:
        _plot_success(score, plot)


def _parse_box(text: str) -> list[float]:
    try:
        x, y, width, height = map(float, re.split(r"[,;\s]+", text.strip("()[] \t\r\n")))
    except ValueError:
        raise InputError(f"--box takes four numbers, X,Y,W,H, such as 120,80,40,60, not {text!r}.") from None
    return [x, y, width, height]


def _check_files(
    source: Path | int, truth: Path | None, output: Path, annotate: Path | None, plot: Path | None
) -> None:
    """Refuse, before any work, what would fail at the end or overwrite something."""
    from margrave.tracking.video import CODECS, IMAGES, image_paths

    inputs = [truth]
    if isinstance(source, Path):
        inputs += image_paths(source) if source.is_dir() else [source]
    outputs = [path for path in (output, annotate, plot) if path is not None]
    for path in outputs:
        check_paths(path, *inputs)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("Two of -o, --annotate and --plot name the same file. Give each its own.")
    if output.suffix.lower() in {*CODECS, *IMAGES}:
        raise InputError(f"-o is for the boxes, as CSV, not for {output.name}. For a video, use --annotate.")
    if plot is None:
        return
    if truth is None:
        raise InputError("The success curve compares the run with true boxes. Give --truth with --plot.")
    check_picture(plot)
    if isinstance(source, Path) and plot.resolve().parent == source.resolve():
        raise InputError(f"{plot} would be taken for a frame of {source}. Put it in another folder.")


def _follow(
    tracker: "CompressiveTracker", first: "np.ndarray", video: "Video", output: Path, annotate: Path | None
) -> list[tuple[int, ...]]:
    """Write each box as soon as it is known, so that a run that stops early keeps what it has."""
    from margrave.runtime.progress import progress_bar
    from margrave.tracking.tracker import whole_pixels
    from margrave.tracking.video import annotated, video_writer

    boxes: list[tuple[int, ...]] = []
    lost, start, stop = 0, time.perf_counter(), None
    with ExitStack() as stack:
        write = annotate and stack.enter_context(video_writer(annotate, video.rate, first.shape))
        rows = stack.enter_context(_box_file(output))
        advance = stack.enter_context(
            progress_bar("Tracking", video.length, shows_progress() and not rows.isatty())
        )
        print(HEADER, file=rows, flush=True)
        try:
            for frame in chain([first], video.frames):
                found, box = tracker.update(frame) if boxes else (True, whole_pixels(tracker.box))
                boxes.append(box)
                lost += not found
                rows.write(
                    ",".join(map(str, (len(boxes), *box, int(found)))) + f",{tracker.confidence:.3f}\n"
                )
                rows.flush()
                if write:
                    write(annotated(frame, box, found, tracker.confidence))
                advance(1)
        except BrokenPipeError:
            raise  # The reader, such as `head`, has had enough: that needs no message.
        except (KeyboardInterrupt, InputError, OSError) as error:
            stop = error  # Raised below, once the video so far is in its place.
    if stop is not None:
        tell(f"Stopped after frame {len(boxes):,}. The boxes so far are kept.")
        raise stop
    rate = len(boxes) / (time.perf_counter() - start)
    tell(f"Tracked {len(boxes):,} frames at {rate:,.0f} a second. The object was not found in {lost:,}.")
    return boxes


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


def _plot_success(score: "TrackScore", path: Path) -> None:
    from margrave.plots.canvas import colours
    from margrave.tracking.scores import THRESHOLDS

    with picture(path) as ax:
        ax.plot(THRESHOLDS, score.success, color=colours(1)[0], clip_on=False)
        ax.set(xlim=(0, 1), xlabel="Overlap with the true box (intersection over union)")
        ax.set(ylim=(0, 1), ylabel="Share of frames above that overlap")
        ax.set_title(f"Success curve, area {score.auc:.3f}")
    tell(f"Drew the success curve in {path}")
