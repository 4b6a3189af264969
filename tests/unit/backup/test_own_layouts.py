import os
import shutil
import socket
from dataclasses import replace

import pytest

from gpufleet.backup import backups, source
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import dbd_conf, mariadb
from gpufleet.slurm.conf.model import parse

CONF = parse("SlurmctldHost=ctl\nAccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=ctl")


@pytest.fixture
def slurmdbd(monkeypatch):
    def given(text, runs_here=True):
        monkeypatch.setattr(dbd_conf, "read", lambda: dbd_conf.DbdConf(f"StorageLoc=db\n{text}"))
        monkeypatch.setattr(source, "is_active", lambda _: runs_here)
        monkeypatch.setattr(source, "is_enabled", lambda _: False)

    return given


@pytest.mark.parametrize(
    ("text", "runs_here", "expected"),
    [
        ("StoragePass=password", True, "db"),
        (f"StorageHost={socket.gethostname()}", True, "db"),
        ("StorageHost=elsewhere.example.org", True, None),
        pytest.param("StorageHost=localhost", False, None, id="another host's file in a shared folder"),
    ],
)
def test_a_sites_own_database_is_backed_up_only_where_it_is(slurmdbd, text, runs_here, expected):
    slurmdbd(text, runs_here)
    assert source._database(CONF) == expected


def test_a_database_that_root_cannot_read_is_refused_before_any_change(new_ctl, slurmdbd, monkeypatch):
    def deny(_):
        raise UserError("Access denied")

    slurmdbd("StoragePass=x")
    monkeypatch.setattr(mariadb, "query", deny)
    with pytest.raises(UserError, match="cannot be backed up: Access denied"):
        new_ctl.configure(check=True)
    assert new_ctl.configure(schedule="")


def test_a_restore_deletes_and_overwrites_only_slurmctlds_files(ctl):
    folder = ctl.installation.state_folder
    for name in ("notes.txt", "cred_state", "jwt_hs256.key", "node_state.old"):
        (folder / name).write_text("before")
    ctl.back_up()
    for name in ("notes.txt", "cred_state", "node_state.old", "new.txt", "resv_state"):
        (folder / name).write_text("since")
    (folder / "jwt_hs256.key").unlink()
    (folder / "link").symlink_to("notes.txt")
    os.mkfifo(folder / "gpu1_7.0")  # like the socket of a running step, in slurmd's spool
    ctl.restore(state=True, discard_jobs=True)
    kept = dict.fromkeys(["notes.txt", "cred_state", "new.txt", "link"], "since")
    restored = {"jwt_hs256.key": "before", "node_state.old": "before", "job_state": "{}"}
    assert {path.name: path.read_text() for path in folder.iterdir() if path.is_file()} == kept | restored
    assert (folder / "gpu1_7.0").is_fifo()


def test_a_restore_brings_back_no_old_stamp_which_an_outdated_standby_would_match(ctl):
    stamp = ctl.installation.state_folder / "gpufleet-stamp.json"
    stamp.write_text("before")
    ctl.back_up()
    stamp.unlink()
    ctl.restore(state=True, discard_jobs=True)
    assert not stamp.exists()


def test_a_restore_keeps_the_sites_files_in_health_service_state_dir(ctl):
    theirs = ctl.holds.parent / "site/notes.txt"
    theirs.parent.mkdir()
    theirs.write_text("since")
    ctl.restore(database=False, health=True)
    assert theirs.read_text() == "since"


def test_a_backup_from_before_the_state_root_moved_restores_into_both_folders(ctl, tmp_path):
    ctl.holds.with_name("jobs.sqlite").write_text("not a database" * 100)
    ctl.back_up()
    folders, backup = (tmp_path / "shared", tmp_path / "local"), ctl.newest().name
    ctl.installation = replace(ctl.installation, health_folder=folders[0], job_history_folder=folders[1])
    for _ in range(2):  # the second time from a backup of the two folders
        ctl.restore(backup, database=False, health=True)
        assert [[path.name for path in folder.iterdir()] for folder in folders] == [["state.json"], ["jobs.sqlite"]]
        backup = backups.create(ctl.folder, ctl.installation).name
        for folder in folders:
            shutil.rmtree(folder)


def test_a_restore_leaves_alone_what_shares_the_state_folder(ctl):
    mail = ctl.installation.state_folder / "mail/alice"
    mail.parent.mkdir()
    mail.write_text("before")
    ctl.back_up()
    mail.write_text("since")
    ctl.script.write_text("new")
    ctl.restore(state=True, discard_jobs=True)
    assert (mail.read_text(), ctl.script.read_text()) == ("since", "old")
