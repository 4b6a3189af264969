import errno
import os

import pytest

from gpufleet.common.files import write_atomically


def test_a_full_disk_leaves_the_old_content_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(tmp_path / "state", "old", 0o640)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "state", "new")
    assert [(f.name, f.read_text(), f.stat().st_mode & 0o777) for f in tmp_path.iterdir()] == [("state", "old", 0o640)]
