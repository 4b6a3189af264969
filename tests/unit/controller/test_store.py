import json
import os
from itertools import count

import pytest

from gpufleet.common.state_root import MARKER, Folders
from gpufleet.controller.store import Store
from gpufleet.errors import UserError


class Killed(BaseException):
    pass


def test_a_kill_at_any_moment_loses_no_drain_and_no_audit_entry(cluster_of, monkeypatch):
    """Each fsync and each side of each change in Slurm is a moment. The loop ends when there are no more."""
    for fatal_moment in count():
        cluster, moments = cluster_of(5, passes_to_resume=1), count()

        def perhaps_die(*_, moments=moments, fatal_moment=fatal_moment):
            if next(moments) == fatal_moment:
                raise Killed

        def risky(change):
            return lambda *arguments: (perhaps_die(), change(*arguments), perhaps_die())

        monkeypatch.setattr(os, "fsync", perhaps_die)
        cluster.drain, cluster.resume = risky(cluster.drain), risky(cluster.resume)
        for findings in (["xid79"], []):
            try:
                cluster.check("n1", *findings)
            except Killed:
                cluster.restart()
                cluster.check("n1", *findings)
        assert cluster.changes == [("drain", "n1"), ("resume", "n1")]
        assert cluster.events == ["drain n1", "resume n1"]
        if next(moments) <= fatal_moment:
            break
    assert fatal_moment > 10


def test_an_audit_entry_that_was_cut_off_is_written_again(cluster):
    cluster.check("n1", "remap")
    log = cluster.folder / "audit.jsonl"
    whole = log.read_bytes()
    log.write_bytes(whole[:-20])
    cluster.restart()
    cluster.wait()
    assert log.read_bytes() == whole


def test_a_hold_outlives_a_restart(cluster):
    cluster.check("n1", "remap")
    cluster.restart()
    cluster.check("n1", times=5)
    assert cluster.drained == {"n1"}


def test_nothing_is_written_into_the_mount_point_of_the_state_root(cluster, monkeypatch, tmp_path):
    monkeypatch.setattr(Folders, "load", lambda: Folders.of(root=str(tmp_path)))
    cluster.check("n1", "remap")
    assert (cluster.drained, (cluster.folder / "state.json").exists()) == ({"n1"}, False)
    (tmp_path / MARKER).touch()
    cluster.wait()
    assert "n1" in (cluster.folder / "state.json").read_text()


def test_healthy_reports_write_no_state(cluster):
    cluster.check("n1", times=3)
    assert not (cluster.folder / "state.json").exists()


@pytest.mark.parametrize("name", ["state.json", "audit.jsonl"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer.*Upgrade"),
        (lambda text: text[:40] + "\n", "damaged"),
        (lambda text: text.replace('"n1"', "7"), "damaged"),
        (lambda text: "[]\n", "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_and_left_alone(cluster, name, spoil, message):
    cluster.check("n1", "xid79")
    path = cluster.folder / name
    path.write_text(spoiled := spoil(path.read_text()))
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        cluster.controller.store.load(cluster.settings, 0)
    assert path.read_text() == spoiled


def test_version_one_is_read(cluster):
    cause = {"check": "xid", "status": "fail", "summary": "Xid 79", "action": "reboot", "evidence": []}
    record = dict.fromkeys(["intent", "benchmark", "lease", "waiting", "clearance"])
    record |= {"drain": {"cause": cause, "reason": "gpufleet: old", "log_position": ""}, "hold": "", "drained_at": [1]}
    state = {"format": "gpufleet controller state", "version": 1, "nodes": {"n1": record}, "newest_events": []}
    (cluster.folder / "state.json").write_text(json.dumps(state))
    cluster.drain("n1", "gpufleet: old")
    cluster.restart()
    cluster.check("n1", times=3)
    assert cluster.drained == set()


def test_a_second_controller_is_refused(cluster):
    with pytest.raises(UserError, match="another controller"):
        Store(cluster.folder, cluster.memory_folder)
