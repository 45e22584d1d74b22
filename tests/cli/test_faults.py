"""A command that is killed, or that fills the disk, leaves the old file whole."""

import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from margrave.cli import run
from margrave.tracking import CompressiveTracker
from margrave.tracking.demo import demo_clip
from margrave.tracking.video import video_writer

resource = pytest.importorskip("resource")
WINE = Path(__file__).parents[2] / "examples" / "wine.csv"
FRAMES, TRUTH = (part[:12] for part in demo_clip())
TRACK = "track clip.avi --truth truth.csv"
OLD = b"the old contents"

LINES = [
    "train wine.csv -t cultivar -o out.margrave",
    *(f"predict m.margrave wine.csv --keep-all -o out.{end}" for end in ("csv", "csv.gz", "json", "parquet")),
    *(f"plot m.margrave wine.csv -k confusion -o out.{end}" for end in ("png", "pdf")),
    f"{TRACK} -o out.csv",
    f"{TRACK} --plot out.svg",
    *(f"{TRACK} --annotate out.{end}" for end in ("mp4", "avi", "mkv")),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(WINE, tmp_path)
    assert run(shlex.split("train wine.csv -t cultivar -m gaussian-nb --holdout 0 -o m.margrave")) == 0
    with video_writer(Path("clip.avi"), 25, FRAMES[0].shape) as write:
        for frame in FRAMES:
            write(frame)
    Path("truth.csv").write_text("".join("{:g},{:g},{:g},{:g}\n".format(*box) for box in TRUTH))


@contextmanager
def room_for(size):
    """No file may grow past this size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("line", LINES)
def test_a_full_disk(line, capsys):
    output = Path(line.split()[-1])
    assert run(line.split()) == 0
    size = output.stat().st_size
    output.write_bytes(OLD)
    for share in 0.1, 0.9:
        capsys.readouterr()
        with room_for(int(share * size)):
            status = run(line.split())
        assert (status, output.read_bytes()) == (1, OLD)
        assert "room" in capsys.readouterr().err.splitlines()[-1]
        assert not list(Path().glob(".*"))


def test_a_kill_halfway_through_a_write():
    """The signal for a file that is too large ends a process as abruptly as SIGKILL does."""
    script = (
        "import resource, signal, sys; from margrave.cli import run; line = sys.argv[1:]\n"
        "run([*line[:-1], 'trial.csv']); signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "for limit, size in (resource.RLIMIT_CORE, 0), (resource.RLIMIT_FSIZE, 100):\n"
        "    resource.setrlimit(limit, (size, size))\n"
        "run(line)"
    )
    for line in "predict m.margrave wine.csv -o out.csv", f"{TRACK} -o out.csv":
        Path("out.csv").write_bytes(OLD)
        process = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True)
        assert (process.returncode, Path("out.csv").read_bytes()) == (-signal.SIGXFSZ, OLD)
    assert Path("out.csv.unfinished").read_bytes() == Path("trial.csv").read_bytes()[:100]


def test_a_request_to_stop_removes_the_draft(monkeypatch):
    Path("out.csv").write_bytes(OLD)
    before = set(Path().iterdir())

    def stop(*_):
        assert set(Path().iterdir()) > before and signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("margrave.tables.evaluation.predictions.Predictor.frame", stop)
    assert run(shlex.split("predict m.margrave wine.csv -o out.csv")) == 128 + signal.SIGTERM
    assert set(Path().iterdir()) == before and Path("out.csv").read_bytes() == OLD
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_ctrl_c_ends_a_track_with_the_boxes_so_far(monkeypatch):
    Path("out.csv").write_bytes(OLD)
    monkeypatch.setattr(CompressiveTracker, "update", lambda *_: signal.raise_signal(signal.SIGINT))
    assert run(f"{TRACK} -o out.csv".split()) == 130
    assert len(Path("out.csv").read_text().splitlines()) == 2
    assert not Path("out.csv.unfinished").exists()
