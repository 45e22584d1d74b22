import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from margrave.runtime.files import replacing


def test_a_full_disk_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model.xml.gz").write_text("old")
    with pytest.raises(OSError, match="No space"), replacing(path) as draft:
        assert draft.name.endswith(".xml.gz")
        draft.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_killed_writer_keeps_the_old_file_and_the_next_run_removes_its_draft(tmp_path):
    (path := tmp_path / "rows.csv").write_text("old")
    program = f"""
import os
from margrave.runtime.files import replacing
with replacing({str(path)!r}) as draft:
    draft.write_text("half")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 9
    assert path.read_text() == "old"
    assert [draft.read_text() for draft in tmp_path.glob(".draft-*-rows.csv")] == ["half"]
    with replacing(path) as draft:
        draft.write_text("new")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]


def test_a_live_writers_draft_is_left_alone(tmp_path):
    with replacing(path := tmp_path / "rows.csv") as slow:
        slow.write_text("slow")
        with replacing(path) as quick:
            quick.write_text("quick")
        assert (path.read_text(), slow.read_text()) == ("quick", "slow")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["slow"]


def test_many_writers_of_one_file_all_succeed(tmp_path):
    def write(number):
        with replacing(tmp_path / "rows.csv") as draft, draft.open("r+") as file:
            file.write(str(number % 10) * 1000)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(200)))
    assert [len(set(file.read_text())) for file in tmp_path.iterdir()] == [1]


@pytest.mark.skipif(os.name == "nt", reason="needs flock")
def test_a_file_system_without_locks_is_written_to_safely(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    test_a_live_writers_draft_is_left_alone(tmp_path)


@pytest.mark.parametrize("name", ["a" * 250 + ".csv", "表" * 80 + ".csv", "100% [new].csv"], ids=len)
def test_long_and_odd_names_are_written(tmp_path, name):
    with replacing(tmp_path / name) as draft:
        assert draft.suffix == ".csv"
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX links and modes")
def test_a_link_and_a_private_mode_survive(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with replacing(link) as draft:
        draft.write_text("new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o600


def test_a_bad_path_is_named(tmp_path):
    for path, message in (tmp_path, "is a folder"), (tmp_path / "no" / "file", "folder does not exist"):
        with pytest.raises(OSError, match=message), replacing(path):
            pass


@pytest.fixture(params=["mount point", "read-only folder"])
def mounted(request, tmp_path, monkeypatch):
    """A file that cannot be renamed over. A real mount would need privileges."""
    if request.param == "mount point":
        monkeypatch.setattr("pathlib.Path.replace", Mock(side_effect=OSError(errno.EBUSY, "Busy")))
    else:
        monkeypatch.setattr(os, "access", lambda path, _: path != tmp_path)
    (path := tmp_path / "rows.csv").write_text("old")
    return path


@pytest.mark.parametrize("text", ["", "n", "new and longer"])
def test_a_mounted_file_is_overwritten_once_the_draft_is_whole(mounted, text):
    node = mounted.stat().st_ino
    with replacing(mounted) as draft:
        draft.write_text(text)
        assert mounted.read_text() == "old"
    assert [(file.read_text(), file.stat().st_ino) for file in mounted.parent.iterdir()] == [(text, node)]


def test_a_full_disk_keeps_a_mounted_file(mounted, monkeypatch):
    def fill_disk(source, file):
        file.write(source.read(2))
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("shutil.copyfileobj", fill_disk)
    with pytest.raises(OSError, match="No space"), replacing(mounted) as draft:
        draft.write_text("new and longer")
    assert mounted.read_text() == "old"
