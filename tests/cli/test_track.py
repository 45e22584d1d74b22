import sys
from pathlib import Path

import numpy as np
import pytest

from margrave.cli import run
from margrave.tracking import CompressiveTracker, score_track
from margrave.tracking.demo import demo_clip
from margrave.tracking.video import open_video, video_writer

cv2 = pytest.importorskip("cv2")
FRAMES, TRUTH = (part[:12] for part in demo_clip())
BOX = "--box " + ",".join(f"{value:g}" for value in TRUTH[0])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("frames").mkdir()
    for number, frame in enumerate(FRAMES, 1):
        cv2.imwrite(f"frames/shot{number}.bmp", frame)
    with video_writer(Path("clip.avi"), 25, FRAMES[0].shape) as write:
        for frame in FRAMES:
            write(frame)
    np.savetxt("truth.txt", TRUTH, "%d", ",")


def track(line):
    return run(["track", *line.split()])


def read(text):
    header, *rows = text.splitlines()
    assert header == "frame,x,y,w,h,found,confidence"
    return np.loadtxt(rows, delimiter=",")


def frame_count(path):
    with open_video(path) as video:
        return sum(1 for _ in video.frames)


@pytest.mark.parametrize(
    ("flag", "make"), [("", CompressiveTracker), ("--classic", CompressiveTracker.classic)]
)
def test_a_folder_gives_the_librarys_boxes_in_natural_order(capsys, flag, make):
    Path("frames/._shot1.bmp").write_text("a resource fork")
    Path("frames/notes.txt").write_text("not a frame")
    assert track(f"frames {BOX} --seed 2 {flag}") == 0
    tracker = make(seed=2)
    tracker.init(FRAMES[0], TRUTH[0])
    rows = read(capsys.readouterr().out)
    assert rows[:, 0].tolist() == list(range(1, 13))
    assert np.array_equal(rows[:, 1:5], [TRUTH[0], *(tracker.update(frame)[1] for frame in FRAMES[1:])])


def test_a_video_is_scored_plotted_and_annotated(capsys):
    assert track("clip.avi --truth truth.txt -o boxes.csv --annotate seen.mp4 --plot curve.png") == 0
    score = score_track(read(Path("boxes.csv").read_text())[:, 1:5], TRUTH)
    output = capsys.readouterr()
    assert output.out == "" and score.auc > 0.8
    assert f"AUC {score.auc:.3f}, precision at 20 px 1.000" in output.err
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")
    with open_video("seen.mp4") as video:
        pictures = list(video.frames)
    x, y, width, _ = TRUTH[0].astype(int)
    blue, green, red = pictures[0][y, x : x + width].mean(axis=0)
    assert len(pictures) == 12 and video.rate == 25 and green > max(blue, red) + 50


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{0}\t{1}\t{2}\t{3}"),
        ("", "{0} {1} {2} {3}"),
        ("", "{0},0;{1},0;{2},0;{3},0"),
        ("Ball\n\nFrame,Height,Width,X,Y\n", "{4},{3},{2},{0},{1}"),
        ("width,height,xmin,ymin\n", "{2},{3},{0},{1}"),
        ("frame,bb_left,bb_top,bb_width,bb_height\n", "{4},{0},{1},{2},{3}"),
    ],
)
def test_truth_files_in_other_forms_score_alike(capsys, header, row):
    rows = (row.format(*box, number) for number, box in enumerate(TRUTH.astype(int)))
    Path("other.txt").write_text(header + "\r\n".join(rows))
    results = []
    for name in "truth.txt", "other.txt":
        assert track(f"frames --truth {name}") == 0
        results.append(capsys.readouterr().err.splitlines()[-1])
    assert results[0] == results[1]


@pytest.mark.parametrize("header", ["", "x1,y1,x2,y2,x3,y3,x4,y4"])
def test_vots_turned_boxes_score_as_the_upright_ones_around_them(capsys, header):
    corners = [(x + 5, y, x + w, y + 5, x + w - 5, y + h, x, y + h - 5) for x, y, w, h in TRUTH]
    np.savetxt("vot.txt", corners, "%.2f", ",", header=header, comments="")
    results = []
    for name in "truth.txt", "vot.txt":
        assert track(f"frames --truth {name}") == 0
        output = capsys.readouterr()
        results.append((output.out, output.err.splitlines()[-1]))
    assert results[0] == results[1] and "four corners" in output.err


def test_several_objects_are_each_tracked_as_if_alone(capsys):
    np.savetxt("hill.txt", [(300 - number, 110, 50, 40) for number in range(12)], "%d", ",")
    alone = []
    for name in "truth.txt", "hill.txt":
        assert track(f"frames --truth {name}") == 0
        alone.append(read(capsys.readouterr().out))
    for flags in f"{BOX} --box 300,110,50,40", "--truth truth.txt --truth hill.txt --plot curves.png":
        assert track(f"frames {flags} --annotate seen.avi") == 0
        output = capsys.readouterr()
        header, *lines = output.out.splitlines()
        rows = np.loadtxt(lines, delimiter=",")
        assert header == "frame,object,x,y,w,h,found,confidence" and rows[:, 1].tolist() == [1, 2] * 12
        assert np.array_equal(np.delete(rows, 1, axis=1), np.stack(alone, axis=1).reshape(24, 7))
    assert "Object 2: Success AUC" in output.err and frame_count("seen.avi") == 12


def test_a_pattern_takes_only_the_images_that_it_names(capsys):
    assert track(f"frames {BOX}") == 0
    expected = capsys.readouterr().out
    for number, frame in enumerate(FRAMES, 7):
        cv2.imwrite(f"frames/{number:04d}.bmp", frame)
    cv2.imwrite("frames/9.bmp", FRAMES[0])
    for pattern in "shot%d.bmp", "%04d.bmp":
        assert track(f"frames/{pattern} {BOX}") == 0
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize("source", ["deep/%d.png", "deep/%d.tif", "deep.mkv"])
def test_deep_frames_with_a_narrow_range_are_tracked_and_shown(capsys, source):
    counts = [7450 + (frame[:, :, 1] * (200 / 255)).astype(np.uint16) for frame in FRAMES]
    Path("deep").mkdir()
    flags = cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0
    writer = cv2.VideoWriter("deep.mkv", cv2.VideoWriter.fourcc(*"FFV1"), 25, (400, 240), flags)
    for number, frame in enumerate(counts):
        cv2.imwrite(f"deep/{number}.png", frame)
        cv2.imwrite(f"deep/{number}.tif", frame.astype(np.float32) / 25)
        writer.write(frame)
    writer.release()
    assert track(f"{source} {BOX} --annotate seen.avi") == 0
    assert score_track(read(capsys.readouterr().out)[:, 1:5], TRUTH).auc > 0.8
    with open_video("seen.avi") as video:
        assert np.corrcoef(next(video.frames)[:, :, 1].ravel(), counts[0].ravel())[0, 1] > 0.9


@pytest.mark.parametrize("name", ["odd.mp4", "odd.mkv", "odd.avi"])
@pytest.mark.parametrize("rate", [0.5, 30000 / 1001, 66.6667, 119.8734, 999.123])
def test_any_frame_rate_can_be_written(name, rate):
    with video_writer(Path(name), rate, (48, 64, 3)) as write:
        for frame in FRAMES:
            write(frame[:48, :64].copy())
    assert frame_count(name) == 12
    with open_video(name) as video:
        assert video.rate == pytest.approx(rate, rel=2e-3)


@pytest.mark.filterwarnings("error")
def test_a_video_of_varying_rate_is_not_called_damaged():
    """FFmpeg wrote the file: ten frames 1/30 s apart, and ten more 1/10 s apart."""
    with open_video(Path(__file__).with_name("varying-rate.mkv")) as video:
        assert sum(1 for _ in video.frames) == 20 < 0.9 * video.length


def test_a_portrait_clip_is_upright():
    with video_writer(Path("phone.mp4"), 25, FRAMES[0].shape) as write:
        write(FRAMES[0])
    data = bytearray(Path("phone.mp4").read_bytes())
    matrix = data.rindex(b"tkhd") + 44  # A phone stores its turn in the track header's matrix.
    data[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    Path("phone.mp4").write_bytes(data)
    with open_video("phone.mp4") as video:
        assert np.abs(next(video.frames) - np.rot90(FRAMES[0], -1).astype(int)).mean() < 8


@pytest.mark.parametrize("absent", ["0,0,0,0", "NaN,NaN,NaN,NaN"])
@pytest.mark.parametrize("at", [5, 11])
def test_frames_without_the_object_are_not_scored(capsys, absent, at):
    lines = Path("truth.txt").read_text().splitlines()
    lines[at] = absent
    Path("truth.txt").write_text("\n".join(lines))
    assert track("frames --truth truth.txt") == 0
    assert "over 11 frames" in capsys.readouterr().err


def test_a_camera_is_opened_by_its_number(monkeypatch, capsys):
    capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda number: capture({1: "clip.avi", 2: "none.avi"}[number]))
    assert track(f"1 {BOX}") == 0
    assert len(read(capsys.readouterr().out)) == 12
    assert track(f"2 {BOX}") == 1
    assert "Cannot read camera 2" in capsys.readouterr().err


def test_an_interrupted_run_keeps_its_boxes_and_video(monkeypatch):
    update, calls = CompressiveTracker.update, []

    def interrupted(tracker, frame):
        calls.append(len(Path("boxes.csv").read_text().splitlines()))
        if len(calls) == 5:
            raise KeyboardInterrupt
        return update(tracker, frame)

    monkeypatch.setattr(CompressiveTracker, "update", interrupted)
    assert track(f"frames {BOX} -o boxes.csv --annotate seen.avi") == 130
    assert calls == [2, 3, 4, 5, 6]  # Each row is on disk before the next frame, so even a kill keeps it.
    assert len(read(Path("boxes.csv").read_text())) == frame_count("seen.avi") == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "shot7.bmp as an image"), (cv2.imencode(".bmp", FRAMES[0][:50])[1], "400x240 to 400x50")],
    ids=["empty", "resized"],
)
def test_a_bad_frame_stops_the_run_and_keeps_its_boxes(capsys, content, message):
    Path("frames/shot7.bmp").write_bytes(content)
    assert track(f"frames {BOX} -o boxes.csv") == 1
    assert message in capsys.readouterr().err and len(read(Path("boxes.csv").read_text())) == 6


def test_a_frame_that_cannot_be_opened_keeps_the_video_so_far():
    Path("frames/shot7.bmp").unlink()
    Path("frames/shot7.bmp").mkdir()
    assert track(f"frames {BOX} -o boxes.csv --annotate seen.avi") == 1
    assert len(read(Path("boxes.csv").read_text())) == frame_count("seen.avi") == 6


def test_a_video_that_is_cut_short_is_reported():
    Path("cut.avi").write_bytes((whole := Path("clip.avi").read_bytes())[: len(whole) // 2])
    with pytest.warns(UserWarning, match="of its 12 frames"):
        assert frame_count("cut.avi") < 8


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"clap.avi {BOX}", "does not exist"),
        (f"junk.mp4 {BOX}", "as a video"),
        (f"junk.txt {BOX}", "as a video"),
        (f". {BOX}", "holds no images"),
        ("clip.avi --box 1,2,3", "four numbers"),
        ("clip.avi --box 1,2,0,4", "empty"),
        ("clip.avi --box 900,2,3,4", "outside the 400x240 frame"),
        (f"clip.avi {BOX} --annotate clip.avi", "overwrite"),
        (f"clip.avi {BOX} --annotate boxes.csv", "same file"),
        (f"clip.avi {BOX} --annotate seen.gif", "End its name in .mp4"),
        (f"clip.avi {BOX} -o seen.mp4", "use --annotate"),
        (f"clip.avi {BOX} --plot curve.png", "Give --truth"),
        ("clip.avi --truth truth.txt -o truth.txt", "overwrite"),
        ("clip.avi --truth truth.txt --plot curve.doc", "End its name in .png"),
        ("frames --truth truth.txt --plot frames/curve.png", "taken for a frame"),
        ("clip.avi --truth corners.csv", "Cannot tell the boxes"),
        ("clip.avi --truth centres.csv", "top left corner"),
        ("clip.avi --truth twice.csv", "Cannot tell the boxes"),
        ("clip.avi --truth shuffled.csv", "row 4, column 'frame' is out of order"),
        ("clip.avi --truth typo.csv", "row 3, column 'h' is not a number"),
        ("clip.avi --truth first.csv", "row 1, column 'column1' is not a number"),
        ("clip.avi --truth gap.csv", "row 3, column 'w' has no number"),
        ("clip.avi --truth pairs.csv", "frame 1 are not a box's four corners"),
        (f"clip.avi {BOX} {BOX} --truth truth.txt", "2 of --box and 1 of --truth"),
        (f"frames/shot%04d.bmp {BOX}", "No file matches"),
        ("clip.avi --truth late.csv", "no box for the first frame"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_overwritten(capsys, line, message):
    files = {"junk.mp4": "text", "junk.txt": "some text\n" * 500, "boxes.csv": "earlier work"}
    files |= {"corners.csv": "x1,y1,x2,y2\n1,2,3,4", "typo.csv": "x,y,w,h\n1,2,3,4\n1,2,3,four"}
    files |= {"first.csv": "inf,64,35,37\n" + "1,2,3,4\n" * 11, "late.csv": "0,0,0,0\n1,2,3,4"}
    files |= {"centres.csv": "cx,cy,w,h\n1,2,3,4", "twice.csv": "x,left,y,w\n1,2,3,4"}
    files |= {"gap.csv": "x,y,w,h\n1,2,3,4\n1,2,,4", "pairs.csv": "20,64,36,36,200,90,30,50\n" * 12}
    files |= {"shuffled.csv": "frame,x,y,w,h\n1,1,2,3,4\n10,1,2,3,4\n2,1,2,3,4"}
    for name, text in files.items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert track(f"-o boxes.csv {line}") == 1
    assert message in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in Path().glob("*.*")}


def test_truth_of_another_length_is_not_scored(capsys):
    np.savetxt("truth.txt", TRUTH[:9], "%d", ",")
    assert track("clip.avi --truth truth.txt") == 1
    output = capsys.readouterr()
    assert "9 boxes and the video has 12 frames" in output.err and len(read(output.out)) == 12


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert track(f"clip.avi {BOX}") == 1
    assert "'vision' extra" in capsys.readouterr().err


def test_without_a_display_the_box_must_be_given(monkeypatch, capsys):
    tkinter = pytest.importorskip("tkinter")

    def no_display():
        raise tkinter.TclError

    monkeypatch.setattr(tkinter, "Tk", no_display)
    assert track("clip.avi") == 1
    assert "no display" in capsys.readouterr().err


def test_the_box_can_be_drawn(monkeypatch, capsys):
    tkinter = pytest.importorskip("tkinter")
    try:
        tkinter.Tk().destroy()
    except tkinter.TclError:
        pytest.skip("needs a display")

    def drag_upwards(root):
        root.update()
        (canvas,) = root.winfo_children()
        for event, x, y in (
            ("<ButtonPress-1>", 56, 100),
            ("<B1-Motion>", 30, 70),
            ("<ButtonRelease-1>", 20, 64),
        ):
            canvas.event_generate(event, x=x, y=y)

    monkeypatch.setattr(tkinter.Tk, "mainloop", drag_upwards)
    assert track("clip.avi") == 0
    assert read(capsys.readouterr().out)[0, 1:5].tolist() == [20, 64, 36, 36]
