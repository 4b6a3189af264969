"""A new controller gets what is missing from the newest backup, and keeps what has survived."""

import json
import shutil
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpufleet.backup import backups, rebuild, state_archive
from gpufleet.errors import UserError
from gpufleet.slurm import nodes, running_config
from gpufleet.slurm.accounting import mariadb
from gpufleet.slurm.accounting.unfinished_restore import UnfinishedRebuild
from gpufleet.slurm.setup import conf_files, loaded_conf

LONG_AGO = time.time() - 3600


@pytest.fixture
def lost(ctl, monkeypatch, tmp_path):
    """Its backup has a hold, job samples, a baseline, a retired node, and the jobs 7 and 8."""
    ctl.installation = replace(ctl.installation, job_history_folder=tmp_path / "local")
    ctl.samples, ctl.retired = tmp_path / "local/jobs.sqlite", tmp_path / "retired/a001.json"
    for path in (ctl.samples, ctl.retired):
        path.parent.mkdir()
        path.write_text("old")
    ctl.queue.write_text('{"7": 1, "8": 1}')
    ctl.back_up()
    for name in ("backups", "state", "health", "local", "benchmark", "retired"):
        shutil.rmtree(tmp_path / name)
    ctl.database, ctl.services = "", []
    ctl.queue.parent.mkdir()
    monkeypatch.setattr(rebuild, "is_enabled", lambda _: False)
    monkeypatch.setattr(mariadb, "tables", lambda _: list(ctl.database))
    monkeypatch.setattr(running_config, "setting", {"NEXT_JOB_ID": "9", "MaxJobId": "67043328"}.get)
    monkeypatch.setattr(conf_files, "write", lambda *_: None)
    monkeypatch.setattr(loaded_conf, "_FOLDER", tmp_path)
    return ctl


def begin(ctl, **request):
    usual = {"folder": str(ctl.folder), "copy_folder": None, "shares": [str(ctl.share)], "cluster": "c", "backup": ""}
    usual |= {"release": [22, 5], "jobs": [], "discard_jobs": False, "check": False}
    return rebuild.begin({**usual, "settings": {"statesavelocation": str(ctl.queue.parent)}, **request})["changes"]


def load(ctl, **drains):
    files = {"slurm.conf": f"StateSaveLocation={ctl.queue.parent}\n"}
    database = rebuild.load_database({"database": "db"})
    rest = rebuild.load_files({"files": files, "kept_files": [], "drains": drains, "check": False})
    return database["changes"] + rest["changes"]


def test_all_comes_back_and_only_the_jobs_that_may_have_ended_are_held(lost):
    assert backups.stored_in(lost.copies)[-1].name in begin(lost, jobs=[{"7": LONG_AGO}, {"7": time.time()}])[0]
    assert load(lost)[-1].endswith("scontrol release 8")
    for path in (lost.holds, lost.samples, lost.baseline, lost.retired, lost.script):
        assert path.read_text() == "old"
    assert (lost.database, json.loads(lost.queue.read_text())) == ("old", {"7": 1, "8": 0})
    assert "8" not in lost.started_jobs
    assert UnfinishedRebuild.load().is_loaded


def test_a_job_that_started_while_a_slow_backup_was_packed_is_not_ended_unasked(ctl, monkeypatch):
    began = time.time() + 600  # after the backup that the role has made
    clock, pack = SimpleNamespace(**vars(time)), state_archive.pack
    clock.time = lambda: began

    def pack_slowly(*arguments):
        pack(*arguments)
        clock.time = lambda: began + 60

    monkeypatch.setattr(backups, "time", clock)
    monkeypatch.setattr(state_archive, "pack", pack_slowly)
    monkeypatch.setattr(rebuild, "is_enabled", lambda _: False)
    ctl.back_up()
    shutil.rmtree(ctl.queue.parent)
    with pytest.raises(UserError, match=r"Z: 12\. Slurm would end them"):
        begin(ctl, jobs=[{"12": began + 30}])


def test_what_has_survived_on_a_share_is_kept(lost):
    lost.holds.parent.mkdir()
    lost.holds.write_text("newer")
    lost.queue.write_text('{"9": 1}')
    begin(lost, jobs=[{"9": time.time()}])
    assert "Kept the queue and the drains, which survived." in load(lost)
    assert (lost.holds.read_text(), lost.queue.read_text()) == ("newer", '{"9": 1}')
    assert [path.name for path in lost.samples.parent.iterdir()] == ["jobs.sqlite"]


def test_a_part_that_was_cut_off_is_loaded_again_and_a_finished_one_is_not(lost):
    begin(lost)
    lost.can_hold = False
    with pytest.raises(UserError, match="did not hold"):
        load(lost)
    assert not UnfinishedRebuild.load().is_loaded
    lost.can_hold, lost.database = True, "used since"
    begin(lost)
    assert load(lost)[0] == "Restored the queue and the drains."
    assert (lost.database, lost.started_jobs) == ("used since", [])


def test_a_drain_of_gpufleets_that_is_newer_than_the_backup_is_back_before_any_job_starts(lost, monkeypatch):
    drained = []
    monkeypatch.setattr(nodes, "read_nodes", lambda: {"n1": nodes.Node("n1")})
    monkeypatch.setattr(nodes, "drain", lambda *drain: drained.append((*drain, lost.slurm_conf.read_text())))
    begin(lost)
    load(lost, n1="gpufleet: Xid 79")
    ((name, reason, conf),) = drained
    assert (name, reason) == ("n1", "gpufleet: Xid 79")
    assert "sched_interval=-1" in conf


def test_a_backup_of_version_1_is_loaded_and_what_it_lacks_is_named(lost):
    path = backups.stored_in(lost.copies)[-1] / "manifest.json"
    manifest = json.loads(path.read_text())
    del manifest["machine"]
    manifest["sha256"] = {name: manifest["sha256"][name] for name in (backups.DATABASE, backups.STATE)}
    path.write_text(json.dumps({**manifest, "version": 1}))
    begin(lost)
    assert load(lost)[:2] == ["Restored Slurm's database.", "The backup lacks the holds and the audit log."]


def test_another_backup_can_be_named_until_one_is_loaded(lost, tmp_path):
    first = backups.stored_in(lost.copies)[-1]
    other = shutil.copytree(first, tmp_path / "other")
    begin(lost)
    lost.can_hold = False
    with pytest.raises(UserError, match="did not hold"):
        load(lost)
    lost.can_hold = True
    assert str(other) in begin(lost, backup=str(other))[0]
    assert str(other) in begin(lost)[0]
    assert load(lost)[0] == "Restored Slurm's database."
    with pytest.raises(UserError, match="other is already loaded"):
        begin(lost, backup=first.name)


def test_once_all_is_loaded_slurms_files_are_left_to_site_yml(lost, monkeypatch):
    begin(lost)
    load(lost)
    monkeypatch.setattr(conf_files, "write", lambda *_: pytest.fail("slurmctld would never read these files"))
    begin(lost)
    assert load(lost) == []


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"jobs": [{"7": LONG_AGO, "12": time.time() + 600}]}, r"Z: 12\. Slurm would end them"),
        ({"backup": "yesterday"}, r"no backup .*yesterday.* In that folder: 2"),
        ({"shares": ["/not-mounted"]}, "In that folder: none. Mount the share"),
        ({"release": [21, 8]}, "which 21.08 cannot read"),
    ],
)
def test_a_refusal_leaves_nothing(lost, request_, message):
    with pytest.raises(UserError, match=message):
        begin(lost, **request_)
    assert UnfinishedRebuild.load() is None
