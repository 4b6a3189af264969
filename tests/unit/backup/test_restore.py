import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from gpufleet.backup import backups, restore
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.errors import UserError
from gpufleet.slurm.accounting import mariadb, old_queue, sync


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
        ({"version": 3}, "newer than this gpufleet"),
        ({"cluster": "other"}, "from the cluster other"),
        ({"slurm_release": "24.11"}, "from Slurm 24.11"),
        ({"sha256": {backups.DATABASE: "0", backups.STATE: "0"}}, "missing or damaged"),
        ({"sha256": None}, "damaged"),
    ],
)
def test_an_unusable_backup_is_refused_before_anything_stops(ctl, changes, message):
    ctl.edit_manifest(**changes)
    with pytest.raises(UserError, match=message):
        ctl.restore(overwrite=True)
    assert ctl.services == []


def test_check_mode_restores_nothing_and_an_older_release_is_fine(ctl):
    ctl.database, ctl.installation = "new", replace(ctl.installation, slurm_release="24.11")
    assert "Would restore the database" in ctl.restore(check=True)
    assert (ctl.database, ctl.services) == ("new", [])


def test_a_backup_of_format_1_is_listed_restored_and_rotated(ctl):
    first = ctl.newest()
    checksums = backups.Backup.at(first).checksums
    for name in (backups.HEALTH, backups.BENCHMARKS):
        (first / name).unlink()
        del checksums[name]
    manifest = {"format": "gpufleet backup", "version": 1, "cluster": "c", "slurm_release": "22.05"}
    (first / "manifest.json").write_text(json.dumps({**manifest, "sha256": checksums}))
    assert ctl.back_up("--list") == 0
    with pytest.raises(UserError, match="lacks the health service's records"):
        ctl.restore(health=True)
    ctl.database = "new"
    ctl.script.write_text("new")
    ctl.restore(state=True)
    assert (ctl.database, ctl.script.read_text(), ctl.holds.read_text()) == ("old", "old", "old")
    ctl.back_up("--keep", "1")
    assert not first.exists()


def test_the_second_copy_is_offered_and_restored_when_the_folder_is_lost(ctl):
    name, ctl.database = ctl.newest().name, "new"
    shutil.rmtree(ctl.folder)
    with pytest.raises(UserError, match=f"In {ctl.copies} on the controller: {name}"):
        ctl.restore("")
    ctl.restore(name)
    assert ctl.database == "old"


@pytest.mark.parametrize(("part", "contents"), [("health", ["old", "new"]), ("benchmarks", ["new", "old"])])
def test_records_come_back_alone_and_the_restore_can_be_undone(ctl, part, contents):
    files, ctl.database = (ctl.holds, ctl.baseline), "new"
    for path in files:
        path.write_text("new")
    ctl.restore(database=False, **{part: True})
    assert ([path.read_text() for path in files], ctl.database) == (contents, "new")
    stopped = [command.split()[-1] for command in ctl.services if " stop " in command]
    assert stopped == (["gpufleet-controller"] if part == "health" else [])
    ctl.restore(next(ctl.folder.glob("*-before-restore")).name, database=False, **{part: True})
    assert [path.read_text() for path in files] == ["new", "new"]


def test_a_running_benchmark_keeps_its_records(ctl):
    with CampaignStore(ctl.baseline.parent).locked(), pytest.raises(UserError, match="benchmark is running"):
        ctl.restore(benchmarks=True)


def test_job_samples_are_copied_whole_while_they_are_written(ctl, tmp_path):
    path = ctl.holds.with_name("jobs.sqlite")
    with closing(sqlite3.connect(path)) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE usage (job); INSERT INTO usage VALUES (1);")
        live.execute("INSERT INTO usage VALUES (2)")  # not committed
        ctl.back_up()
        live.commit()
        shutil.copy(f"{path}-wal", tmp_path / "wal")
    shutil.copy(tmp_path / "wal", f"{path}-wal")  # as a killed service leaves it
    ctl.restore(health=True)
    with closing(sqlite3.connect(path)) as restored:
        assert restored.execute("SELECT job FROM usage").fetchall() == [(1,)]


def test_damaged_job_samples_do_not_stop_the_backup(ctl):
    ctl.holds.with_name("jobs.sqlite").write_text("not a database" * 100)
    assert ctl.back_up() == 0


def test_a_cluster_without_accounting_gets_its_queue_back(ctl):
    ctl.installation, ctl.database = replace(ctl.installation, database=None), "unreadable"
    assert ctl.back_up() == 0
    ctl.script.write_text("new")
    with pytest.raises(UserError, match="nothing to restore"):
        ctl.restore()
    ctl.restore(state=True)
    assert ctl.script.read_text() == "old"
    assert "slurmdbd" not in str(ctl.services)


@pytest.fixture
def old_jobs(ctl):
    """Jobs 7 and 8 waited at the backup, and 9 was held. The queue is empty by now."""
    ctl.queue.write_text('{"7": 100, "8": 100, "9": 0}')
    ctl.back_up()
    ctl.queue.write_text("{}")


@pytest.mark.usefixtures("old_jobs")
def test_the_old_queue_is_held_before_the_scheduler_sees_it(ctl, monkeypatch):
    monkeypatch.setattr(mariadb, "tables", lambda _: ["c_job_table"])
    monkeypatch.setattr(mariadb, "query", lambda sql: ["7\t1700000000", "8\t0"] if "MIN(time_end)" in sql else [])
    report = ctl.restore(state=True, overwrite=True)
    assert (ctl.started_jobs, json.loads(ctl.queue.read_text())) == ([], {"7": 0, "8": 0, "9": 0})
    assert [line.rpartition(": ")[2] for line in report.splitlines()[-2:]] == ["scancel 7", "scontrol release 8"]
    assert ctl.slurm_conf.read_text() == "ClusterName=c\n"


@pytest.mark.usefixtures("old_jobs")
def test_a_queue_that_cannot_be_held_is_not_restored(ctl):
    ctl.can_hold = False
    with pytest.raises(UserError, match="did not hold the jobs 7,8"):
        ctl.restore(state=True)
    assert (ctl.started_jobs, ctl.queue.read_text(), ctl.slurm_conf.read_text()) == ([], "{}", "ClusterName=c\n")


def test_the_old_queue_does_not_come_back_over_a_newer_database(ctl):
    with pytest.raises(UserError, match="would overwrite the records of finished jobs"):
        ctl.restore(state=True, database=False)


@pytest.fixture
def cut_off(ctl, monkeypatch):
    """As after a kill: the parts are loaded, the database only by half, and nothing is put back."""
    load = restore._load

    def load_and_die(target, backup, parts):
        if not backup.name.endswith(backups.BEFORE_RESTORE):
            load(target, backup, parts)
            ctl.database = "half"
        raise KeyboardInterrupt

    def run(**request):
        name = ctl.newest().name
        with monkeypatch.context() as patch:
            patch.setattr(restore, "_load", load_and_die)
            with pytest.raises(KeyboardInterrupt):
                ctl.restore(**request)
        return name

    return run


def test_a_half_loaded_database_pushes_out_no_good_backup(ctl, cut_off, capsys):
    name = cut_off()
    assert ctl.back_up("--keep", "1") != 0
    assert f"restore_from={ctl.folder / name} -e restore_overwrite=true" in capsys.readouterr().err
    ctl.restore(name)
    assert (ctl.database, ctl.back_up()) == ("old", 0)


@pytest.mark.usefixtures("old_jobs")
def test_a_repeated_restore_knows_what_the_first_one_knew(ctl, cut_off, monkeypatch):
    known, reconciled = old_queue.StateBeforeRestore([7], 40, {"a1": "smoke"}), []
    ctl.database = "new"
    monkeypatch.setattr(old_queue.StateBeforeRestore, "read", lambda *_: known)
    name = cut_off(state=True)
    monkeypatch.setattr(old_queue.StateBeforeRestore, "read", lambda *_: old_queue.StateBeforeRestore([], 1, {}))
    monkeypatch.setattr(old_queue, "reconcile", lambda present: reconciled.append(present) or [])
    kept = ctl.restore(name, state=True, discard_jobs=True).splitlines()[1].split()[-1].rstrip(".")
    assert (reconciled, (ctl.folder / kept / backups.DATABASE).read_text()) == ([known], "new")


@pytest.mark.usefixtures("old_jobs")
def test_a_repeat_that_fails_or_leaves_out_a_part_starts_no_old_job(ctl, cut_off):
    name, ctl.can_hold = cut_off(state=True), False
    with pytest.raises(UserError, match="did not hold"):
        ctl.restore(name, state=True, discard_jobs=True)
    assert ctl.started_jobs == []
    with pytest.raises(UserError, match="restore_state=true"):
        ctl.restore(name)


def test_no_accounts_go_into_a_half_loaded_database(cut_off):
    cut_off()
    with pytest.raises(UserError, match="restore was cut off"):
        sync.synchronise({"check": False})
