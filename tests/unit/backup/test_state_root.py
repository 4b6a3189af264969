"""Moving the cluster's state, with real folders and the real cp. Only systemctl is a stand-in."""

import json
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from gpufleet.backup import scheduled, source
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.common import changes, mounts, state_root
from gpufleet.common.state_root import Folders
from gpufleet.controller import move_state
from gpufleet.errors import UserError
from gpufleet.findings import Status
from gpufleet.node_changes.retirement import Machine
from gpufleet.slurm import maintenance, nodes, power_state

STATE = {
    "controller/state.json": "holds",
    "controller/audit.jsonl": "events",
    "benchmark/20260101T000000Z/.campaign.json": "options",
    "maintenance/kernel/a1.json": "done",
}
HISTORY = {"controller/jobs.sqlite": "jobs", "controller/jobs.sqlite-wal": "newest jobs"}
PER_HOST = {"health/faults.json": "faults", "slurm/loaded.json": "loaded", "metrics/health.prom": "agent"}
METRICS = {"metrics/backup.prom": "backup", "metrics/benchmark.prom": "benchmark"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name not in (state_root.MARKER, "lock"))
    return {str(path.relative_to(folder)): path.read_text() for path in files}


class Host:
    """A controller as the last release left it: with state, and without folders.json."""

    def __init__(self, top):
        self.top, self.local, self.shared = top, top / "var", top / "share/gpufleet"
        self.systemctl, self.after_command = [], lambda argv: None
        self.write(self.local, STATE | HISTORY | PER_HOST | METRICS)
        (self.local / "controller").chmod(0o700)
        (self.local / "power").mkdir()
        self.shared.mkdir(parents=True)
        (top / "etc").mkdir()

    def write(self, folder, files):
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def play(self, root="", service="", metrics="", check=False):
        request = {"root": str(root), "service": str(service), "metrics": str(metrics), "check": check}
        return move_state.set_folders(request)["changes"]

    def refusal(self, **variables):
        """It is the same under --check, and neither run changes anything."""
        before, calls, messages = contents(self.top), list(self.systemctl), set()
        for check in (True, False):
            with pytest.raises(UserError) as refused:
                self.play(**variables, check=check)
            messages.add(str(refused.value))
        assert (contents(self.top), self.systemctl, len(messages)) == (before, calls, 1)
        return messages.pop()

    def unmount(self):
        self.shared.rename(self.top / "away")
        self.shared.mkdir()


@pytest.fixture
def host(monkeypatch):
    """Not in tmp_path, which other users cannot enter."""
    umask, run = os.umask(0o022), move_state.output_of

    def output_of(*argv, **limit):
        if argv[0] == "systemctl":
            host.systemctl.append(argv[1])
        elif argv[0] != "sync":  # which would wait for other programs' files
            run(*argv, **limit)
        host.after_command(argv)

    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        Path(top).chmod(0o755)
        host = Host(Path(top))
        monkeypatch.setattr(state_root, "DEFAULT_ROOT", host.local)
        monkeypatch.setattr(state_root, "FOLDERS_FILE", host.top / "etc/folders.json")
        monkeypatch.setattr(state_root, "SERVICE_SETTINGS", host.top / "etc/service.json")
        monkeypatch.setattr(move_state, "_FSTAB", host.top / "etc/fstab")
        monkeypatch.setattr(move_state, "_UNUSABLE", ("/usr",))
        monkeypatch.setattr(move_state, "is_active", lambda _: True)
        for module in (move_state, changes):
            monkeypatch.setattr(module, "output_of", output_of)
        yield host
    os.umask(umask)


def test_the_default_paths_are_the_documented_ones(monkeypatch):
    monkeypatch.setattr(Folders, "load", lambda **_: Folders.of())
    paths = (
        Folders.of().controller,
        CampaignStore().root,
        power_state.notes_folder(),
        CampaignStore().metrics,
        scheduled.metrics_file(),
    )
    names = "controller", "benchmark", "power", "metrics/benchmark.prom", "metrics/backup.prom"
    assert paths == tuple(Path("/var/lib/gpufleet", name) for name in names)
    progress = maintenance._NodeMaintenance("kernel", nodes.Node("a1")).done_file
    assert progress == Path("/var/lib/gpufleet/maintenance/kernel/a1.json")


def test_the_defaults_move_nothing_and_restart_nothing(host):
    before = contents(host.local)
    assert [host.play(), host.play()] == [[f"write {state_root.FOLDERS_FILE}"], []]
    assert (contents(host.local), host.systemctl) == (before, [])


def test_the_clusters_state_moves_there_and_back_and_the_hosts_own_stays(host):
    before = contents(host.top)
    assert host.play(host.shared, check=True)
    assert (contents(host.top), host.systemctl) == (before, [])

    assert [bool(host.play(host.shared)) for _ in range(2)] == [True, False]
    assert (contents(host.shared), contents(host.local)) == (STATE, HISTORY | PER_HOST | METRICS)
    assert host.systemctl == ["stop", "start"]
    assert stat.S_IMODE((host.shared / "controller").stat().st_mode) == 0o700

    host.play()
    assert (contents(host.shared), contents(host.local)) == ({}, STATE | HISTORY | PER_HOST | METRICS)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change a folder's owner")
def test_slurms_user_keeps_the_folder_of_the_power_notes(host):
    os.chown(host.local / "power", 64030, 64030)
    host.play(host.shared)
    assert (host.shared / "power").stat().st_uid == 64030


@pytest.fixture
def readers(monkeypatch):
    """Each program that uses the root, as a call that gives what it has found there."""
    monkeypatch.setattr(nodes, "read_nodes", lambda name: {name: nodes.Node(name)})
    monkeypatch.setattr(source, "installed_files", lambda: {"slurm.conf": "ClusterName=c"})
    monkeypatch.setattr(source, "run_slurm", lambda *_: "slurm 22.05.8")
    return {
        "benchmark": lambda: CampaignStore().root,
        "backup": lambda: source.BackupSource.of_this_host().health_folder,
        "power": power_state.notes_folder,
        "retired": Machine.retired,
        "maintenance": lambda: maintenance.take_out({"name": "bios", "node": "a1", "check": True})["msg"],
    }


def test_every_program_follows_the_root(host, readers):
    Machine("a2", "a2", "10.0.0.2").save()
    host.write(host.local, {"maintenance/bios/a1.json": '{"format": "gpufleet maintenance", "version": 1}'})
    host.play(host.shared)
    assert {name: read() for name, read in readers.items()} == {
        "benchmark": host.shared / "benchmark",
        "backup": host.shared / "controller",
        "power": host.shared / "power",
        "retired": {"a2": Machine("a2", "a2", "10.0.0.2")},
        "maintenance": "already done under the name bios",
    }


def test_a_root_that_is_not_mounted_is_never_taken_for_empty(host, readers):
    host.play(host.shared)
    host.unmount()
    for use in (*readers.values(), lambda: power_state.PowerNote(switched_off=True).save("a1")):
        with pytest.raises(UserError, match="Mount its file system"):
            use()
    for root in (host.shared, ""):
        assert "Mount its file system" in host.refusal(root=root)
    [found] = power_state.read_power_states(
        [nodes.Node("a1", flags=frozenset({"POWERED_DOWN"})), nodes.Node("a2")]
    ).values()
    assert (found.finding.status, "Mount its file system" in found.problem) == (Status.WARN, True)
    assert list(host.shared.iterdir()) == []


def test_a_reinstalled_controller_uses_the_state_in_the_root_once_it_is_mounted(host, monkeypatch):
    host.play(host.shared)
    shutil.rmtree(host.local)
    state_root.FOLDERS_FILE.unlink()
    move_state._FSTAB.write_text(f"# nas:/old {host.top} nfs\n\nnas:/x\t{host.shared}/ nfs defaults 0 0\n")
    assert f"mount {host.shared}" in host.refusal(root=host.shared)
    monkeypatch.setattr(mounts, "table", lambda: {str(host.shared): mounts.Mount("nfs")})
    host.play(host.shared)
    assert (contents(host.shared), Folders.load().controller) == (STATE, host.shared / "controller")
    assert (host.local / "controller").is_dir(), "for the job history"


def test_two_states_are_never_mixed(host):
    host.write(host.shared, {"controller/state.json": "other holds"})
    assert f"To keep the first, move these away: {host.shared}/controller/state.json" in host.refusal(root=host.shared)


def test_a_root_that_cannot_be_used_is_refused(host):
    assert "absolute path" in host.refusal(root="share")
    assert "not in /usr" in host.refusal(root="/usr/local/gpufleet")
    assert "install -d" in host.refusal(root=host.shared / "missing")
    assert "which is to be moved" in host.refusal(root=host.local / "benchmark")
    for folder, mode in ((host.shared, 0o1777), (host.shared, 0o700), (host.shared.parent, 0o775)):
        folder.chmod(mode)
        assert f"chmod go-w,o+x {folder}" in host.refusal(root=host.shared)
        folder.chmod(0o755)
    host.write(host.shared, {"power/bill.pdf": "the site's"})
    assert "not gpufleet's" in host.refusal(root=host.shared)


def test_nothing_moves_during_a_benchmark(host):
    with CampaignStore().locked():
        assert "benchmark is running" in host.refusal(root=host.shared)


def test_a_copy_that_fails_keeps_the_old_state_and_can_be_repeated(host):
    def fill_the_disk(argv):
        if argv[0] == "cp" and argv[-1].endswith("controller"):
            raise UserError("No space left on device")

    before, host.after_command = contents(host.top), fill_the_disk
    with pytest.raises(UserError, match="stays where it is: No space left"):
        host.play(host.shared)
    assert (contents(host.top), host.systemctl) == (before, ["stop", "start"])
    host.after_command = lambda argv: None
    host.play(host.shared)
    assert contents(host.shared) == STATE


def test_a_note_that_is_written_during_the_copy_moves_too(host):
    def suspend_a_node(argv):
        if argv[-1].endswith("controller") and not state_root.FOLDERS_FILE.exists():
            power_state.PowerNote(switched_off=True).save("a1")

    host.after_command = suspend_a_node
    host.play(host.shared)
    assert power_state.PowerNote.load("a1") == power_state.PowerNote(switched_off=True)


def test_health_service_state_dir_of_the_last_release_wins_over_the_root_and_can_move(host):
    own, other = host.top / "own", host.top / "other"
    (host.local / "controller").rename(own)
    before = contents(own)
    (own / "notes.txt").write_text("the site's")
    state_root.SERVICE_SETTINGS.write_text(json.dumps({"state_dir": f"{own}/", "metrics_dir": "/not/used"}))
    assert Folders.load().controller == own
    host.play(host.shared, own)
    assert (Folders.load().controller, contents(own)) == (own, before | {"notes.txt": "the site's"})
    host.play(host.shared, other)
    assert (contents(other), contents(own)) == (before, {"notes.txt": "the site's"})


def test_a_damaged_service_json_stops_only_what_needs_its_folder(host):
    state_root.SERVICE_SETTINGS.write_text("{")
    assert "service.json is damaged" in host.refusal()
    assert power_state.notes_folder() == host.local / "power"


def test_a_folder_that_is_already_linked_to_the_new_root_keeps_its_files(host):
    (host.local / "benchmark").rename(host.shared / "benchmark")
    (host.local / "benchmark").symlink_to(host.shared / "benchmark")
    host.play(host.shared)
    assert contents(host.shared) == STATE


def test_health_service_metrics_dir_moves_the_metrics_of_backups_and_benchmarks(host):
    textfiles = host.top / "textfiles"
    host.write(textfiles, {"site.prom": "the site's"})
    host.play(metrics=textfiles)
    assert contents(textfiles) == {"site.prom": "the site's", "backup.prom": "backup", "benchmark.prom": "benchmark"}
    assert (scheduled.metrics_file(), CampaignStore().metrics) == (
        textfiles / "backup.prom",
        textfiles / "benchmark.prom",
    )


def test_node_exporter_reads_health_service_metrics_dir(repository):
    pytest.importorskip("ansible")
    import yaml

    from gpufleet.admin.monitoring import node_exporter

    defaults = yaml.safe_load((repository / "roles/node_exporter/defaults/main.yml").read_text())
    [flags] = node_exporter.files(defaults | {"health_service_metrics_dir": "/srv/textfiles/"}, "")
    assert "--collector.textfile.directory=/srv/textfiles " in flags.content
    with pytest.raises(UserError, match="health_service_metrics_dir is"):
        node_exporter.files(defaults | {"health_service_metrics_dir": "/srv/two words"}, "")
