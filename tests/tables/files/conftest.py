import pytest

from margrave.tables.files import streams


@pytest.fixture
def save(tmp_path):
    def save(contents, name="data.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return tmp_path / name

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "FIRST_BLOCK", 400)
    monkeypatch.setattr(streams, "BLOCK", 150)
