import errno
import os
import subprocess
import sys

import pytest

from margrave.runtime.files import replacing


def test_a_full_disk_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model.xml.gz").write_text("old")
    with pytest.raises(OSError, match="No space"), replacing(path) as draft:
        assert draft.name.endswith(".xml.gz")
        draft.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_killed_writer_keeps_the_old_file(tmp_path):
    (path := tmp_path / "model").write_text("old")
    program = f"""
import os
from margrave.runtime.files import replacing
with replacing({str(path)!r}) as draft:
    draft.write_text("half")
    os._exit(9)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 9
    assert path.read_text() == "old"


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
