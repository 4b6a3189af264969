import tarfile

import pytest

from gpufleet.backup import backups, restore, state_archive
from gpufleet.common.state_root import FileSet
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import old_queue


def test_the_backup_from_before_a_restore_is_never_rotated_out(ctl):
    safety = backups.create(ctl.folder, ctl.installation, backups.BEFORE_RESTORE)
    for _ in range(3):
        assert ctl.back_up("--keep", "1") == 0
    assert len(backups.stored_in(ctl.folder)) == 2
    assert safety in backups.stored_in(ctl.folder)


def test_a_state_folder_that_is_not_mounted_gives_no_empty_backup(ctl, tmp_path):
    ctl.back_up()
    good = backups.stored_in(ctl.folder)
    ctl.installation.state_folder.rename(tmp_path / "elsewhere")
    assert ctl.back_up("--keep", "1") != 0
    assert backups.stored_in(ctl.folder) == good


@pytest.mark.parametrize(("name", "kind"), [("../outside", tarfile.REGTYPE), ("link", tarfile.SYMTYPE)])
def test_a_foreign_archive_is_refused_before_the_state_is_removed(ctl, tmp_path, name, kind):
    entry = tarfile.TarInfo(name)
    entry.type = kind
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        archive.addfile(entry)
    with pytest.raises(UserError, match="never packs"):
        state_archive.unpack(tmp_path / "odd.tar", FileSet(ctl.installation.state_folder))
    assert ctl.script.read_text() == "old"


def test_an_old_state_is_refused_while_there_are_jobs(ctl):
    old_queue.refuse_to_lose_jobs()
    ctl.queue.write_text('{"7": 1}')
    with pytest.raises(UserError, match="would kill or forget the jobs"):
        old_queue.refuse_to_lose_jobs()


def test_a_service_that_runs_without_being_enabled_is_stopped_for_a_restore(ctl, monkeypatch):
    """Or its next save would overwrite the restored holds."""
    monkeypatch.setattr(restore, "is_enabled", lambda _: False)
    monkeypatch.setattr(restore, "is_active", lambda _: True)
    ctl.restore(database=False, health=True)
    assert "systemctl stop gpufleet-controller" in ctl.services
