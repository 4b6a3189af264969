import json
from dataclasses import replace

import pytest

from gpufleet.cli.main import main
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import backups, mariadb, restore
from gpufleet.slurm.accounting.installation import Installation


class Controller:
    """A real state folder. The database is one string, and the services a list of what they were told."""

    def __init__(self, root):
        self.folder = root / "backups"
        self.installation = Installation("c", "22.05", "db", root / "state")
        self.script = root / "state/hash.1/job.1/script"
        self.script.parent.mkdir(parents=True)
        self.script.write_text("old")
        self.database, self.services = "old", []

    def dump(self, _, path):
        if self.database == "unreadable":
            raise UserError("MariaDB says no")
        path.write_text(self.database)

    def load(self, _, path):
        self.database = path.read_text()
        if self.database == "unloadable":
            raise UserError("MariaDB says no")

    def back_up(self, *arguments):
        return main(["backup", "--folder", str(self.folder), *arguments])

    def newest(self):
        return backups.stored_in(self.folder)[-1]

    def restore(self, **request):
        switches = dict.fromkeys(["overwrite", "state", "discard_jobs", "check"], False)
        return restore.restore({"folder": str(self.folder), "backup": self.newest().name, **switches, **request})


@pytest.fixture
def ctl(monkeypatch, tmp_path):
    controller = Controller(tmp_path)
    monkeypatch.setattr(Installation, "of_this_host", lambda: controller.installation)
    monkeypatch.setattr(mariadb, "dump", controller.dump)
    monkeypatch.setattr(mariadb, "load", controller.load)
    monkeypatch.setattr(mariadb, "query", lambda _: [])
    monkeypatch.setattr(restore, "run_slurm", lambda *argv, **_: controller.services.append(" ".join(argv)) or "")
    assert controller.back_up() == 0
    return controller


def edit_manifest(backup, **changes):
    path = backup / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_a_backup_is_private(ctl):
    assert {path.stat().st_mode & 0o077 for path in [ctl.folder, ctl.newest(), *ctl.newest().iterdir()]} == {0}


def test_rotation_spares_what_is_not_a_routine_backup_of_this_cluster(ctl):
    spared = [ctl.newest().rename(ctl.folder / "0-pinned")]
    for changes in ({"version": 2}, {"cluster": "other"}):
        ctl.back_up()
        spared.append(ctl.newest())
        edit_manifest(ctl.newest(), **changes)
    for _ in range(3):
        ctl.back_up()
    youngest = ctl.newest()
    ctl.back_up("--keep", "2")
    assert backups.stored_in(ctl.folder) == [*spared, youngest, ctl.newest()]


def test_a_failed_backup_removes_nothing_and_leaves_nothing(ctl):
    before = set(ctl.folder.iterdir())
    ctl.database = "unreadable"
    assert ctl.back_up("--keep", "1") == 3
    assert set(ctl.folder.iterdir()) == before


def test_two_never_run_at_once(ctl, capsys):
    with backups.exclusively(ctl.folder):
        assert ctl.back_up() == 3
    assert "Another backup or restore" in capsys.readouterr().err


def test_the_list_finds_damage(ctl):
    assert ctl.back_up("--list") == 0
    (ctl.newest() / backups.STATE).write_text("cut off")
    assert ctl.back_up("--list") == 2


@pytest.mark.parametrize(("state", "script"), [(False, "new"), (True, "old")])
def test_the_state_comes_back_only_on_request_and_what_is_replaced_is_kept(ctl, state, script):
    ctl.database = "new"
    ctl.script.write_text("new")
    ctl.restore(state=state)
    assert (ctl.database, ctl.script.read_text()) == ("old", script)
    assert [path.read_text() for path in ctl.folder.glob(f"*-before-restore/{backups.DATABASE}")] == ["new"]


def test_a_failed_restore_is_undone_and_slurm_started(ctl):
    ctl.database = "unloadable"
    ctl.back_up()
    ctl.database = "new"
    with pytest.raises(UserError, match="MariaDB says no"):
        ctl.restore()
    assert ctl.database == "new"
    assert {"systemctl start slurmdbd", "systemctl start slurmctld"} <= set(ctl.services)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "newer than this gpufleet"),
        ({"cluster": "other"}, "of the cluster other"),
        ({"slurm_release": "24.11"}, "from Slurm 24.11"),
        ({"sha256": {backups.DATABASE: "0", backups.STATE: "0"}}, "missing or damaged"),
        ({"sha256": None}, "damaged"),
    ],
)
def test_an_unfit_backup_is_refused_before_anything_stops(ctl, changes, message):
    edit_manifest(ctl.newest(), **changes)
    with pytest.raises(UserError, match=message):
        ctl.restore(overwrite=True)
    assert ctl.services == []


def test_check_mode_restores_nothing_and_an_older_release_is_fine(ctl):
    ctl.database, ctl.installation = "new", replace(ctl.installation, slurm_release="24.11")
    assert ctl.restore(check=True)["changes"]
    assert (ctl.database, ctl.services) == ("new", [])
