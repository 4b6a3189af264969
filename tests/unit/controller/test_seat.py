"""The leases as files, and the process that holds one."""

import signal
import subprocess
import sys

import pytest
import yaml

from gpufleet.common import state_root, systemd
from gpufleet.common.changes import Changes
from gpufleet.common.process import Output
from gpufleet.common.state_root import MARKER, Folders
from gpufleet.controller import move_state, roster
from gpufleet.controller.standby import seat, setup
from gpufleet.controller.standby.lease import Lease, LeaseFile, refuse_unless_active
from gpufleet.errors import UserError
from gpufleet.protocol.settings import ServiceSettings

PRIMARY = """
import pathlib, sys, time
from gpufleet.common import state_root
from gpufleet.controller.standby import seat
from gpufleet.protocol.settings import ServiceSettings
folder = pathlib.Path(sys.argv[1])
state_root.FOLDERS_FILE, seat.MEMORY_FOLDER = folder / "folders.json", folder / "memory"
seat.TICK_S, seat.LEASE_S, seat.is_active = 0.01, int(sys.argv[2]), lambda _: True
seat.Seat(ServiceSettings("a", "b", metrics_dir=str(folder))).wait_until_active()
print("acts", flush=True)
time.sleep(30)
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(state_root, "FOLDERS_FILE", tmp_path / "folders.json")
    monkeypatch.setattr(seat, "MEMORY_FOLDER", tmp_path / "memory")
    state_root.FOLDERS_FILE.write_text(Folders.of(str(tmp_path)).as_text())
    (tmp_path / MARKER).touch()
    (tmp_path / "memory").mkdir()
    return tmp_path


@pytest.fixture
def primary(root, repository, lease_s):
    argv = [sys.executable, "-c", PRIMARY, root, str(lease_s)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env={"PYTHONPATH": repository / "src"}) as process:
        assert process.stdout.readline() == "acts\n"
        yield process
        process.kill()


@pytest.mark.parametrize("lease_s", [60])  # a slow disk must not end it first
def test_the_active_one_ends_when_the_other_claims(root, primary):
    assert "gpufleet_controller_active 1" in (root / "role.prom").read_text()
    LeaseFile(is_standby=True).write(Lease("b", "b", term=1))
    assert primary.wait(20) == 0


@pytest.mark.parametrize("lease_s", [1])
def test_the_kernel_ends_it_when_the_share_is_gone(root, primary):
    (root / MARKER).unlink()
    assert primary.wait(20) == -signal.SIGALRM


@pytest.mark.parametrize(("cap", "nodes", "is_ready"), [("10%", "n1", True), ("4", "n1", False), ("10%", "n2", False)])
def test_a_standby_with_other_settings_or_nodes_is_not_ready(root, monkeypatch, caplog, cap, nodes, is_ready):
    monkeypatch.setattr(seat, "is_active", lambda _: True)
    monkeypatch.setattr(seat.signal, "setitimer", lambda *_: None)
    monkeypatch.setattr(roster, "FILE", root / "nodes.json")
    first = seat.Seat(ServiceSettings("a", "b", node_name="a", metrics_dir=str(root / "memory")))
    standby = seat.Seat(ServiceSettings("a", "b", is_standby=True, node_name="b", cap=cap, metrics_dir=str(root)))
    for host, its_nodes in ((first, "n1"), (standby, nodes), (first, "n1")):
        roster.FILE.write_text(roster.as_text([its_nodes]))
        host._tick()
    assert (first.warning() == "") == (root / "role.prom").exists() == ("site.yml" not in caplog.text) == is_ready


def test_a_shorter_lease_replaces_a_longer_one_in_the_same_file(root):
    file = LeaseFile(is_standby=False)
    file.write(Lease("a-long-name" * 10, beat=10**9))
    inode = file.path.stat().st_ino
    file.write(Lease("a"))
    assert (file.read(), file.path.stat().st_ino) == (Lease("a"), inode)
    assert LeaseFile(is_standby=True).read() == Lease()


def test_a_primary_without_a_standby_waits_for_its_former_one_and_only_once(root, monkeypatch):
    LeaseFile(is_standby=False).write(Lease("a", "b"))
    LeaseFile(is_standby=True).write(Lease("b", "b", term=1, is_active=True))
    (root / "memory/state.json").touch()
    told = []
    monkeypatch.setattr(seat.time, "sleep", lambda _: told.append(LeaseFile(is_standby=False).read().standby))
    for _ in range(2):
        seat.dismiss_standby(ServiceSettings("a", metrics_dir=str(root)))
    assert told == [""]
    assert not (root / "memory/state.json").exists()


def test_the_playbook_waits_for_longer_than_no_controller_acts(repository):
    check = yaml.safe_load((repository / "roles/health_service/tasks/main.yml").read_text())[-1]
    assert check["retries"] * check["delay"] >= seat.GRACE_S + 3 * seat.TICK_S


def test_a_command_is_sent_to_the_active_controller(root):
    LeaseFile(is_standby=False).write(Lease("a", "b"))
    refuse_unless_active(is_standby=False)
    with pytest.raises(UserError, match="a is the active controller"):
        refuse_unless_active(is_standby=True)


def test_the_standby_does_not_become_the_first_host_while_the_old_one_could_return(root, monkeypatch):
    request = {"root": str(root), "service": "", "metrics": "", "check": True}
    (file := LeaseFile(is_standby=False)).write(Lease("a", "b"))
    monkeypatch.setattr(ServiceSettings, "of_this_host", lambda: ServiceSettings("a", "b"))
    move_state.set_folders(request)
    monkeypatch.setattr(ServiceSettings, "of_this_host", lambda: ServiceSettings("a", "b", is_standby=True))
    with pytest.raises(UserError, match=f"is the standby of a, .* delete {file.path.parent}"):
        move_state.set_folders(request)
    state_root.delete([file.path.parent])
    move_state.set_folders(request)


@pytest.mark.parametrize(
    ("on_standby", "on_primary", "is_shared"),
    [("share/state", "share/state", True), ("own/state", "share/state", False), ("share/new", "share/mounted", False)],
)
def test_the_probe_tells_a_shared_folder_and_leaves_nothing(tmp_path, on_standby, on_primary, is_shared):
    for name in ("own", "share/mounted"):
        (tmp_path / name).mkdir(parents=True)
    request = {"setting": "the_setting", "folder": str(tmp_path / on_standby)}
    request |= setup.write_probe(request)
    request |= setup.find_probe({**request, "folder": str(tmp_path / on_primary)})
    if is_shared:
        setup.remove_probe(request)
    else:
        with pytest.raises(UserError, match=r"the_setting is .* does not share"):
            setup.remove_probe(request)
    assert not list(tmp_path.rglob(".gpufleet-probe*"))


@pytest.mark.parametrize(
    ("state", "stops", "starts_again"),
    [
        ("active", ["gpufleet-controller", "slurmctld"], ["gpufleet-controller", "slurmctld"]),
        ("activating", ["gpufleet-controller", "slurmctld"], ["gpufleet-controller"]),
        ("inactive", [], []),
    ],
)
def test_a_restore_also_stops_the_services_that_wait_for_their_next_start(monkeypatch, state, stops, starts_again):
    stopped = []
    monkeypatch.setattr(systemd, "attempt", lambda *_: Output(0, f"{state}\n", ""))
    monkeypatch.setattr(Changes, "run", lambda _, *argv: stopped.extend(argv[2:]))
    assert (setup.pause({"check": False})["stopped"], stopped) == (starts_again, stops)
