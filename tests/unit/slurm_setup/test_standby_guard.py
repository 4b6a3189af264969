"""The playbook's steps on two controllers whose disks are folders, and the real script that guards the standby."""

import os
import shlex
import struct
import subprocess
from contextlib import suppress

import pytest

from gpufleet.common import systemd
from gpufleet.common.changes import Changes
from gpufleet.errors import UserError
from gpufleet.slurm import installation
from gpufleet.slurm.conf.model import HEADER
from gpufleet.slurm.setup import conf_files, daemons, loaded_conf, munge_key, standby_guard


class KilledError(Exception):
    pass


class Pair:
    def __init__(self, folder, monkeypatch, script):
        self.folder, self.monkeypatch, self.script = folder, monkeypatch, script
        self.share = folder / "share"
        for host in ("first", "standby"):
            (folder / host).mkdir()
            (folder / host / "key").write_text("old")

    def files(self, extra="", state=None):
        settings = f"SlurmctldHost=first\nSlurmctldHost=standby\nStateSaveLocation={state or self.share}\n"
        return {"slurm.conf": f"{HEADER}{settings}{extra}\n"}

    def enter(self, host):
        disk, patch = self.folder / host, self.monkeypatch.setattr
        patch(installation, "find", lambda: installation.Installation(None, disk / "slurm.conf", False))
        patch(munge_key, "find_service", lambda: munge_key.MungeService(True, disk / "key", "munge"))
        patch(systemd, "UNITS", disk / "units")
        patch(standby_guard, "_SCRIPT", disk / "guard")
        patch(standby_guard, "_OWN_STAMP", disk / "gpufleet-stamp.json")
        patch(loaded_conf, "_FOLDER", disk)

    def run(self, files, hosts="first standby", **request):
        request = {"check": False, "files": files, "kept_files": [], "has_standby": True, "configless": False} | request
        changes = []
        for host in hosts.split():
            self.enter(host)
            step = daemons.configure_controller if host == "first" else daemons.configure_host
            changes += step({**request, "name": host, "standby_guard": self.script})["changes"]
        return changes

    def rotate(self, hosts):
        for host in hosts.split():
            self.enter(host)
            (self.folder / host / "key").write_text("new")
            standby_guard.stamp_key({"check": False, "is_standby": host == "standby"})

    def command(self, unit, key):
        return shlex.split((self.folder / "standby/units" / unit).read_text().partition(key)[2].splitlines()[0])

    def refusal(self):
        """Why the standby's slurmctld would not start."""
        argv = self.command("slurmctld.service.d/gpufleet-standby.conf", "ExecStartPre=+")
        done = subprocess.run(argv, capture_output=True, text=True, check=False)
        assert bool(done.returncode) == bool(done.stderr)
        return done.stderr

    def beat(self, controller):
        (self.share / "heartbeat").write_bytes(struct.pack(">QQ", 1_800_000_000, controller))

    def watch(self, meanwhile=":"):
        """What the watcher asks of systemd in three rounds. `meanwhile` runs after the first."""
        programs = self.folder / "bin"
        programs.mkdir(exist_ok=True)
        (rounds := programs / "rounds").write_text("")
        sleep = f"echo >> {rounds}; n=$(wc -l < {rounds}); [ $n = 2 ] && {meanwhile}; [ $n -le 3 ]"
        (active := programs / "active").touch()
        systemctl = f'if [ $1 = is-active ]; then [ -e {active} ]; else rm {active}; echo "$@"; fi'
        for name, text in (("sleep", sleep), ("systemctl", systemctl)):
            (programs / name).write_text(f"#!/bin/sh\n{text}\n")
            (programs / name).chmod(0o755)
        argv = self.command("gpufleet-standby-guard.service", "ExecStart=")
        environment = {"PATH": f"{programs}:{os.defpath}"}
        return subprocess.run(argv, capture_output=True, text=True, check=True, env=environment, timeout=60).stdout


@pytest.fixture
def bare(tmp_path, monkeypatch, repository):
    monkeypatch.setattr(conf_files, "check_syntax", lambda _: None)
    monkeypatch.setattr(daemons, "release_of", lambda _: [24, 11])
    monkeypatch.setattr(daemons, "is_active", lambda unit: unit == "slurmctld")
    monkeypatch.setattr(daemons, "_load", lambda _, __, files: "fatal: no" if "Bad" in files["slurm.conf"] else "")
    monkeypatch.setattr(daemons, "prepare_state_folder", lambda *_: None)
    monkeypatch.setattr(systemd, "is_active", lambda _: True)
    monkeypatch.setattr(Changes, "enable", lambda *_: None)
    monkeypatch.setattr(Changes, "run", lambda *_: None)
    return Pair(tmp_path, monkeypatch, (repository / "roles/slurm_daemons/files/standby-guard").read_text())


@pytest.fixture
def pair(bare):
    bare.run(bare.files())
    bare.beat(0)
    assert (bare.refusal(), bare.watch()) == ("", "")
    return bare


def test_a_standby_that_missed_a_change_stops_and_stays_stopped_until_the_next_run(pair):
    new = pair.files("PartitionName=new")
    pair.run(new, "first")
    assert pair.watch() == "try-restart --no-block slurmctld\n"
    assert "has missed a change" in pair.refusal()
    assert "restart slurmctld" in pair.run(new)
    assert (pair.refusal(), pair.watch(), pair.run(new)) == ("", "", [])


def test_a_run_that_changes_nothing_on_the_first_host_leaves_the_standby_ready(pair):
    pair.run(pair.files(), "first")
    assert pair.run(pair.files("PartitionName=new"), "first", check=True)
    with pytest.raises(UserError, match="runs on its old configuration"):
        pair.run(pair.files("Bad=1"), "first")
    assert pair.refusal() == ""


def test_check_mode_does_not_mend_a_standby(pair):
    pair.run(new := pair.files("PartitionName=new"), "first")
    assert pair.run(new, check=True)
    assert pair.refusal()


def test_an_edit_by_hand_and_the_sites_own_files_stop_nothing(pair):
    for host in ("first", "standby"):
        (pair.folder / host / "gres.conf").write_text(f"{HEADER}# of {host}\n")
    pair.run(pair.files(), kept_files=["gres.conf"])
    (pair.folder / "standby/slurm.conf").write_text(pair.files("PartitionName=urgent")["slurm.conf"])
    assert (pair.refusal(), pair.watch()) == ("", "")


@pytest.mark.parametrize("writes", range(4))
def test_wherever_a_run_is_killed_a_standby_with_other_files_does_not_start(pair, monkeypatch, writes):
    write, done = Changes.write, []

    def write_until_killed(changes, path, *arguments, **options):
        if path.name in ("slurm.conf", "gpufleet-stamp.json"):
            if len(done) == writes:
                raise KilledError
            done.append(path)
        return write(changes, path, *arguments, **options)

    with monkeypatch.context() as patch, suppress(KilledError):
        patch.setattr(Changes, "write", write_until_killed)
        pair.run(pair.files("PartitionName=new"))
    assert bool(pair.refusal()) == (writes > 0)
    assert [path.parent.name for path in done] == ["share", "first", "standby"][:writes]
    pair.run(pair.files("PartitionName=new"))
    assert pair.refusal() == ""


def test_a_standby_needs_the_new_munge_key_and_that_alone_does_not_mend_it(pair):
    pair.rotate("first")
    assert pair.refusal()
    pair.rotate("standby")
    assert (pair.refusal(), pair.run(pair.files())) == ("", [])
    pair.run(pair.files("PartitionName=new"), "first")
    pair.rotate("first standby")
    assert pair.refusal()


def test_a_standby_that_missed_the_move_of_the_state_does_not_start_on_the_old_folder(pair):
    pair.run(moved := pair.files(state=pair.folder / "moved"), "first")
    assert "has missed a change" in pair.refusal()
    pair.run(moved)
    assert pair.refusal() == ""


def test_a_standby_that_left_the_inventory_while_it_was_away_does_not_start(pair):
    pair.run(
        {"slurm.conf": pair.files()["slurm.conf"].replace("SlurmctldHost=standby", "")}, "first", has_standby=False
    )
    assert pair.refusal()


def test_without_the_share_it_stops_unless_it_is_in_control(pair):
    away = pair.folder / "away"
    assert pair.watch(f"mv {pair.share} {away}")
    assert "cannot read" in pair.refusal()
    away.rename(pair.share)
    pair.beat(1)
    assert pair.watch(f"mv {pair.share} {away}") == ""


def test_a_standby_that_is_in_control_runs_until_the_first_host_has_taken_over(pair):
    pair.run(pair.files("PartitionName=new"), "first")
    pair.beat(1)
    assert pair.watch() == ""
    assert pair.watch(f"head --bytes=16 /dev/zero > {pair.share}/heartbeat")


def test_a_cluster_without_a_standby_gets_no_stamp(bare):
    changes = bare.run(bare.files(), "first", has_standby=False)
    assert changes == [f"write {bare.folder}/first/slurm.conf", "restart slurmctld"]


def test_a_standby_that_becomes_the_first_host_loses_its_guard(pair, monkeypatch):
    pair.enter("standby")
    commands = []
    monkeypatch.setattr(Changes, "run", lambda _, *argv: commands.append(argv))
    daemons.configure_controller({"check": False, "files": pair.files(), "kept_files": [], "has_standby": False})
    assert [path for path in (pair.folder / "standby/units").rglob("*") if path.is_file()] == []
    assert ("systemctl", "stop", "gpufleet-standby-guard.service") in commands


def test_the_manuals_script_removes_the_guard(repository):
    """The manual goes on to delete /var/lib/gpufleet, and without its stamp the standby would never start again."""
    script = (repository / "docs/uninstall.md").read_text().partition("```sh")[2].partition("```")[0]
    assert {standby_guard._DROP_IN, standby_guard._WATCHER, str(standby_guard._SCRIPT)} <= set(script.split())
