import time
from types import SimpleNamespace

import pytest

from gpufleet.common import remembered


@pytest.fixture
def loads():
    return []


@pytest.fixture
def read(loads):
    return remembered.Remembered(lambda path: loads.append(path) or path.read_text())


def test_a_file_is_read_again_only_after_a_change(tmp_path, monkeypatch, read, loads):
    monkeypatch.setattr(remembered, "time", SimpleNamespace(time=lambda: time.time() + 10))
    (path := tmp_path / "note").write_text("on")
    assert (read(path), read(path), len(loads)) == ("on", "on", 1)
    path.write_text("off")
    assert read(path) == "off"
    path.unlink()
    with pytest.raises(FileNotFoundError):
        read(path)


def test_a_file_that_has_just_changed_is_not_remembered(tmp_path, read, loads):
    (path := tmp_path / "note").write_text("on")
    assert (read(path), read(path), len(loads)) == ("on", "on", 2)
