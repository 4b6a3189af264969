import pytest

from gpufleet.backup import second_copy
from gpufleet.common import mounts
from gpufleet.errors import UserError


def test_an_automounted_home_is_refused_with_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(mounts, "table", lambda: {str(tmp_path): mounts.Mount("autofs", is_map=True)})
    with pytest.raises(UserError, match=r"automounter .* set slurm_backup_copy_folder"):
        second_copy.require_writable(tmp_path / ".gpufleet-backups/c")
