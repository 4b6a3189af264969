import os
import threading
from itertools import count
from pathlib import Path

import pytest

from gpufleet.common.state_root import MARKER, Folders
from gpufleet.controller import audit, saved_drains, store
from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.controller.store import StateStore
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


def test_a_rebuild_learns_of_the_saved_drains(cluster, monkeypatch):
    monkeypatch.setattr(Folders, "load", lambda **_: Folders.of(service=str(cluster.folder)))
    assert saved_drains.list_drains({}) == {"drains": {}}
    cluster.check("n1", "remap")
    assert saved_drains.list_drains({}) == {"drains": {"n1": cluster.nodes["n1"].reason}}


def event(number, at, detail=""):
    return AuditEvent(number, at, "release", "n1", detail, None)


@pytest.mark.parametrize("length", [0, 4000, 10_000])
def test_an_event_is_not_repeated_however_long_the_last_line_is(tmp_path, length):
    events = [event(number, 5.0, "x" * length) for number in (1, 2, 3)]
    for known in (1, 2, 3, 3):
        audit.append_events(tmp_path / "log", events[:known])
    assert list(audit.read_events(tmp_path / "log")) == events


def test_a_restart_repeats_no_event_although_a_later_one_has_an_earlier_time(cluster):
    """The thread of the restarts gives an event the time at which its round began."""
    state = cluster.controller.state
    state.add_event("release", "n1", "", None, cluster.now)
    state.add_event("release", "n2", "", None, cluster.now - 1)
    cluster.wait()
    cluster.restart()
    cluster.wait()
    assert cluster.events == ["release n1", "release n2"]


def test_new_events_are_kept_although_their_numbers_began_again(tmp_path):
    old, new = [event(1, 1.0), event(2, 2.0)], [event(1, 9.0)]
    audit.append_events(tmp_path / "log", old)
    audit.append_events(tmp_path / "log", new)
    assert list(audit.read_events(tmp_path / "log")) == old + new


def test_appending_reads_only_the_end_of_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    log = tmp_path / "log"
    audit.append_events(log, [event(number, 1.0, "x" * 1000) for number in range(1, 1000)])

    def bytes_read():
        return int(Path("/proc/thread-self/io").read_text().split()[1])

    before = bytes_read()
    audit.append_events(log, [event(1000, 2.0)])
    assert bytes_read() - before < log.stat().st_size / 20


def test_reports_arrive_while_a_nodes_history_is_read(cluster, monkeypatch):
    def read_events(*_):
        agent = threading.Thread(target=cluster.report, args=["n2"], daemon=True)
        agent.start()
        agent.join(5)
        assert not agent.is_alive()
        return []

    monkeypatch.setattr(store, "read_events", read_events)
    cluster.status("n1")
    assert "n2" in cluster.controller.state.health


def test_a_hold_outlives_a_restart(cluster):
    cluster.check("n1", "remap")
    cluster.restart()
    cluster.check("n1", times=5)
    assert cluster.drained == {"n1"}


def test_a_hold_that_begins_while_slurm_is_down_outlives_a_restart(cluster):
    cluster.check("n1", "xid79")
    cluster.slurm_is_up = False
    cluster.check("n1", "remap")
    cluster.restart()
    cluster.slurm_is_up = True
    cluster.check("n1", times=3)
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
        (lambda text: text.replace('"version": ', '"version": 1'), "newer.*Upgrade"),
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


def test_a_second_controller_is_refused(cluster):
    with pytest.raises(UserError, match="another gpufleet-controller"):
        StateStore(cluster.folder, cluster.memory_folder)
