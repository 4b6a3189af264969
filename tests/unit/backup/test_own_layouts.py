import socket

import pytest

from gpufleet.backup import installation
from gpufleet.common.process import Output
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import dbd_conf, mariadb
from gpufleet.slurm.conf.model import parse

CONF = parse("SlurmctldHost=ctl\nAccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost=ctl")


@pytest.fixture
def slurmdbd(monkeypatch):
    def given(text, runs_here=True):
        monkeypatch.setattr(dbd_conf, "read", lambda: dbd_conf.DbdConf(f"StorageLoc=db\n{text}"))
        monkeypatch.setattr(installation, "is_active", lambda _: runs_here)
        monkeypatch.setattr(installation, "attempt", lambda *_: Output(1, "disabled", ""))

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
    assert installation._database(CONF) == expected


def test_a_database_that_root_cannot_read_is_refused_before_any_change(new_ctl, slurmdbd, monkeypatch):
    def deny(_):
        raise UserError("Access denied")

    slurmdbd("StoragePass=x")
    monkeypatch.setattr(mariadb, "query", deny)
    with pytest.raises(UserError, match="cannot be backed up: Access denied"):
        new_ctl.configure(check=True)
    assert new_ctl.configure(schedule="")


def test_a_restore_leaves_alone_what_shares_the_state_folder(ctl):
    mail = ctl.installation.state_folder / "mail/alice"
    mail.parent.mkdir()
    mail.write_text("before")
    ctl.back_up()
    mail.write_text("since")
    ctl.script.write_text("new")
    ctl.restore(state=True, discard_jobs=True)
    assert (mail.read_text(), ctl.script.read_text()) == ("since", "old")
