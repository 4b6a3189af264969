import os
import shutil
import time
from pathlib import Path

import pytest
import yaml

from gpufleet.backup import backups, scheduled, second_copy, source
from gpufleet.errors import UserError


def metrics():
    lines = [line.split() for line in scheduled.metrics_file().read_text().splitlines() if not line.startswith("#")]
    return {name.removeprefix("gpufleet_backup_"): float(value) for name, value in lines}


def names(folder):
    return [path.name for path in backups.stored_in(folder)]


def test_a_backup_is_private(ctl):
    assert {path.stat().st_mode & 0o077 for path in [ctl.folder, ctl.newest(), *ctl.newest().iterdir()]} == {0}


def test_rotation_keeps_what_is_not_a_routine_backup_of_this_controller(ctl):
    kept = [ctl.newest().rename(ctl.folder / "0-pinned")]
    for changes in ({"version": 3}, {"cluster": "other"}, {"machine": "the lost controller"}):
        ctl.back_up()
        kept.append(ctl.newest())
        ctl.edit_manifest(**changes)
    for _ in range(3):
        ctl.back_up()
    youngest = ctl.newest()
    ctl.back_up("--keep", "2")
    assert backups.stored_in(ctl.folder) == [*kept, youngest, ctl.newest()]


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


@pytest.mark.parametrize("place", ["folder", "copies"])
def test_the_list_fails_when_the_newest_backup_or_copy_is_overdue(ctl, capsys, place):
    folder = getattr(ctl, place)
    old = backups.stored_in(folder)[0].rename(folder / "20200101T033000Z")
    shutil.copytree(old, folder / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-before-restore")
    assert ctl.back_up("--list") == 2
    assert f"fail  {folder}  The newest backup is " in capsys.readouterr().out


def test_the_list_shows_the_copies_when_the_folder_is_lost(ctl, capsys):
    name = ctl.newest().name
    shutil.rmtree(ctl.folder)
    assert ctl.back_up("--list") == 2
    assert f"ok    {ctl.copies / name}" in capsys.readouterr().out


def test_a_new_installation_has_a_backup_and_no_cause_for_an_alert(new_ctl):
    assert new_ctl.configure(check=True)
    assert not any(path.exists() for path in (new_ctl.folder, new_ctl.copies, scheduled.SETTINGS_FILE))
    assert new_ctl.configure()
    now = pytest.approx(time.time(), abs=60)
    assert metrics() == {"last_success_timestamp_seconds": now, "failed": 0, "max_age_seconds": 30 * 3600}
    assert new_ctl.configure() == []


@pytest.mark.parametrize(("schedule", "hours"), [("weekly", 168), ("Mon..Fri 03:30", 72), ("hourly", 1)])
def test_a_backup_is_overdue_six_hours_after_the_schedules_longest_gap(ctl, schedule, hours):
    ctl.configure(schedule=schedule)
    assert metrics()["max_age_seconds"] == (hours + 6) * 3600


def test_without_a_schedule_nothing_is_overdue(ctl):
    ctl.configure(schedule="", shares=[])
    ctl.newest().rename(ctl.folder / "20200101T033000Z")
    assert (ctl.back_up("--list"), ctl.back_up(), metrics()) == (0, 0, {"max_age_seconds": 0})
    assert ctl.configure(schedule="", shares=[]) == []


def test_a_failure_shows_until_the_next_backup_in_the_usual_place(ctl, tmp_path):
    good = metrics()
    ctl.database = "unreadable"
    ctl.back_up()
    ctl.database = "repaired"
    assert ctl.back_up("--folder", str(tmp_path / "elsewhere")) == 0
    assert metrics() == {**good, "failed": 1}
    ctl.back_up("--folder", str(ctl.folder))
    assert metrics()["failed"] == 0


@pytest.mark.parametrize(("result", "failed"), [("success", 0), ("signal", 1), ("timeout", 1)])
def test_the_service_reports_a_backup_that_was_killed(ctl, monkeypatch, result, failed):
    monkeypatch.setenv("SERVICE_RESULT", result)
    assert ctl.back_up("--service-ended") == 0
    assert (metrics()["failed"], len(names(ctl.folder))) == (failed, 1)


def test_the_share_gets_a_private_copy_of_each_backup(ctl):
    for _ in range(2):
        ctl.back_up("--keep", "2")
    assert names(ctl.copies) == names(ctl.folder)
    assert len(names(ctl.copies)) == 2
    assert {path.stat().st_mode & 0o077 for path in ctl.share.rglob("*")} == {0}


def test_a_share_that_is_not_mounted_costs_only_the_copy(ctl, capsys):
    shutil.rmtree(ctl.copies.parent)
    ctl.is_mounted = False
    assert (ctl.back_up(), ctl.back_up("--list")) == (3, 2)
    assert "on the controller's own disk" in capsys.readouterr().err
    assert (len(names(ctl.folder)), list(ctl.share.iterdir()), metrics()["failed"]) == (2, [], 1)


def test_the_root_file_system_is_the_controllers_own_disk():
    with pytest.raises(UserError, match="own disk"):
        second_copy.require_safe(Path("/not-mounted/backups"))


@pytest.mark.parametrize(("levels_up", "mode"), [(0, 0o750), (1, 0o777), (2, 0o775)])
def test_no_copy_goes_where_others_could_read_or_replace_it(ctl, capsys, levels_up, mode):
    [ctl.copies, *ctl.copies.parents][levels_up].chmod(mode)
    assert ctl.back_up() == 3
    assert "is open to others" in capsys.readouterr().err
    assert len(names(ctl.copies)) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_no_copy_goes_to_a_share_that_squashes_root(ctl, capsys):
    os.chown(ctl.copies, 65534, 65534)
    assert ctl.back_up() == 3
    assert "without root squashing" in capsys.readouterr().err
    assert len(names(ctl.copies)) == 1


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"shares": []}, "would be lost with the controller"),
        ({"copy_folder": "relative"}, "absolute path"),
        ({"schedule": "2020-01-01"}, "a time that repeats"),
    ],
)
def test_bad_settings_are_refused_and_not_stored(new_ctl, stated, message):
    with pytest.raises(UserError, match=message):
        new_ctl.configure(**stated)
    assert not scheduled.SETTINGS_FILE.exists()


@pytest.mark.parametrize("check", [True, False])
def test_a_share_that_root_cannot_write_is_refused_also_by_a_dry_run(new_ctl, monkeypatch, check):
    monkeypatch.setattr(os, "access", lambda path, _: Path(path) != new_ctl.share)
    with pytest.raises(UserError, match="without root squashing"):
        new_ctl.configure(check=check)
    assert not scheduled.SETTINGS_FILE.exists()


def test_site_yml_refuses_bad_settings_before_it_changes_a_host(repository):
    plays = yaml.safe_load((repository / "playbooks/site.yml").read_text())
    base = [play.get("ansible.builtin.import_playbook") for play in plays].index("base.yml")
    roles = [task.get("ansible.builtin.import_role") for play in plays[:base] for task in play.get("tasks", [])]
    assert {"name": "gpufleet.cluster.slurm_backup", "tasks_from": "check"} in roles


def test_the_role_installs_the_command_that_its_timer_runs(repository):
    tasks = yaml.safe_load((repository / "roles/slurm_backup/tasks/set_up.yml").read_text())
    assert {"name": "gpufleet.cluster.command"} in [task.get("ansible.builtin.import_role") for task in tasks]


def test_a_site_may_state_that_it_wants_no_copy(new_ctl):
    new_ctl.configure(copy_folder="")
    assert (new_ctl.back_up("--list"), list(new_ctl.share.iterdir())) == (0, [])


def test_only_a_cluster_that_keeps_its_database_here_needs_slurmdbd_conf(monkeypatch, tmp_path):
    monkeypatch.setattr(source, "installed_files", lambda: {"slurm.conf": (tmp_path / "slurm.conf").read_text()})
    monkeypatch.setattr(source.dbd_conf, "path", lambda: tmp_path / "slurmdbd.conf")
    monkeypatch.setattr(source, "run_slurm", lambda *_: "slurm 22.05.8")

    def database(lines):
        (tmp_path / "slurm.conf").write_text(f"ClusterName=c\nSlurmctldHost=ctl\nStateSaveLocation=/state\n{lines}")
        return source.BackupSource.of_this_host().database

    accounting = "AccountingStorageType=accounting_storage/slurmdbd\nAccountingStorageHost="
    assert (database(""), database(f"{accounting}other")) == (None, None)
    with pytest.raises(UserError, match="names no database"):
        database(f"{accounting}ctl")
