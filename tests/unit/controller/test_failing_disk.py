"""The controller on a state disk that is full or read-only."""

import errno
import os
import shutil
import tempfile
from pathlib import Path

import pytest


class Disk:
    """Root may write anywhere, so the calls that create or extend a file under the folder are made to fail."""

    def __init__(self, folder, monkeypatch, error):
        self.is_failing = True

        def refuse(path):
            if self.is_failing and Path(path).is_relative_to(folder):
                raise OSError(error, os.strerror(error))

        mkstemp, mkdir, open_path = tempfile.mkstemp, os.mkdir, Path.open
        monkeypatch.setattr(tempfile, "mkstemp", lambda **where: refuse(where["dir"]) or mkstemp(**where))
        monkeypatch.setattr(os, "mkdir", lambda path, *mode: refuse(path) or mkdir(path, *mode))

        def open_file(path, mode="r", *arguments, **options):
            if "r" not in mode:
                refuse(path)
            return open_path(path, mode, *arguments, **options)

        monkeypatch.setattr(Path, "open", open_file)


@pytest.fixture(params=[errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def disk(request, cluster, monkeypatch):
    return Disk(cluster.folder, monkeypatch, request.param)


def reboot(cluster):
    shutil.rmtree(cluster.memory_folder)
    cluster.restart()


def test_a_hard_fault_drains_within_the_cap_and_the_disk_is_named(cluster, disk):
    cluster.check("n1", "xid79")
    cluster.check("n2", "xid79")
    status = cluster.status("n1")
    assert (cluster.drained, status["nodes"]["n1"]["drain"], status["cap_reached"]) == ({"n1"}, "gpufleet", True)
    assert "state.json: cannot be written" in status["problem"]
    assert [event["event"] for event in status["history"]] == ["drain"]


@pytest.mark.parametrize("restarts", [False, True])
def test_the_disk_gets_all_that_happened_when_it_returns(cluster, disk, restarts):
    cluster.check("n1", "remap")
    if restarts:
        cluster.restart()
    cluster.check("n2", "xid79")
    disk.is_failing = False
    assert cluster.status()["problem"] is None
    assert cluster.events == ["drain n1", "hold n1", "drain-postponed n2", "cap-reached"]
    assert list(cluster.memory_folder.iterdir()) == []
    reboot(cluster)
    cluster.check("n1", times=3)
    assert cluster.changes == [("drain", "n1")]
    cluster.release("n1")
    cluster.check("n1", times=3)
    assert cluster.drained == set()


@pytest.mark.parametrize(("fault", "drained"), [("xid79", set()), ("remap", {"n1"})])
def test_a_drain_and_its_hold_are_ours_even_after_a_reboot(cluster, disk, fault, drained):
    cluster.check("n1", fault)
    disk.is_failing = False
    reboot(cluster)
    assert cluster.status()["nodes"]["n1"]["drain"] == "gpufleet"
    cluster.check("n1", times=3)
    assert (cluster.drained, cluster.events[0]) == (drained, "drain n1")


def test_a_benchmark_is_still_needed_after_a_reboot(cluster, disk):
    cluster.benchmark(bad=["n1"])
    reboot(cluster)
    cluster.check("n1", times=3)
    assert cluster.drained == {"n1"}
    cluster.benchmark(passed=["n1"])
    assert cluster.drained == set()


def test_a_reason_that_a_person_copied_or_edited_is_theirs(cluster, disk):
    cluster.check("n1", "xid79")
    reason = cluster.nodes["n1"].reason
    cluster.drain("n2", reason)
    cluster.drain("n1", reason.replace("GPU 3", "GPU 3 and 4"))
    reboot(cluster)
    for name in ("n1", "n2"):
        cluster.check(name, times=3)
    assert cluster.drained == {"n1", "n2"}


def test_the_service_starts_where_its_folder_cannot_be_made(cluster, disk):
    shutil.rmtree(cluster.folder)
    cluster.restart()
    cluster.check("n1", "xid79")
    disk.is_failing = False
    cluster.wait()
    assert cluster.events == ["drain n1"]


def test_a_node_is_drained_even_if_nothing_at_all_can_be_written(cluster, disk, monkeypatch):
    Disk(cluster.memory_folder, monkeypatch, errno.ENOSPC)
    cluster.check("n1", "xid79")
    cluster.restart()
    assert cluster.status()["nodes"]["n1"]["drain"] == "gpufleet"
