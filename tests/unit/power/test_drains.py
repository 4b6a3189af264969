"""A drain that lasts only a moment, against a Slurm that clears drains and writes its log as 22.05 does."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpufleet.power import programs, waking
from gpufleet.power.bmc import Bmc
from gpufleet.power.settings import PowerSettings
from gpufleet.slurm import node_log, running_config
from gpufleet.slurm.nodes import Node

SETTINGS = PowerSettings({"a1": Bmc("command", command="/bin/false")}, 300, 1800)


class Slurm:
    def __init__(self, log):
        self.log, self.node, self.on_pause = log, Node("a1"), lambda: None

    def say(self, message):
        with self.log.open("a") as log:
            print(f"[2026-03-01T09:30:00.000] {message}", file=log)

    def drain(self, name, reason, shown="DRAINED#"):
        self.say(f"update_node: node {name} reason set to: {reason}")
        self.say(f"update_node: node {name} state set to {shown}")
        if name == "a1":
            self.node = replace(self.node, flags=self.node.flags | {"DRAIN"}, reason=reason)

    def set_idle(self):
        self.say("update_node: node a1 state set to IDLE")
        self.node = Node("a1")

    def give_up(self, reason="ResumeTimeout reached"):
        self.say("node a1 not resumed by ResumeTimeout(1800) - marking down and power_save")
        self.node = Node("a1", "DOWN", frozenset({"POWERED_DOWN"}), reason)
        programs.note_failure(SETTINGS, ["a1"])

    def forget_reason(self):
        self.node = replace(self.node, reason="")

    @property
    def drained_for(self):
        return self.node.reason if self.node.is_drained else None


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    slurm = Slurm(tmp_path / "slurmctld.log")
    for module in (node_log, programs, waking):
        monkeypatch.setattr(module, "read_nodes", lambda *names: {"a1": slurm.node})
    monkeypatch.setattr(running_config, "run_slurm", lambda *words: f"SlurmctldLogFile        = {slurm.log}\n")
    monkeypatch.setattr(node_log, "drain", slurm.drain)
    monkeypatch.setattr(programs, "time", SimpleNamespace(sleep=lambda seconds: slurm.on_pause()))
    monkeypatch.setattr(waking, "is_active", lambda unit: True)
    return slurm


@pytest.mark.parametrize("reason", ["ResumeTimeout reached", "new fan : ResumeTimeout reached", ""])
def test_a_drain_just_before_the_resume_timeout_is_put_back(slurm, reason):
    slurm.drain("a1", "new fan")
    slurm.drain("a10", "new disk")
    slurm.give_up(reason)
    assert slurm.drained_for == "new fan"


def test_also_if_the_log_is_rotated_or_slurmd_starts_meanwhile(slurm):
    slurm.drain("a1", "new fan")
    slurm.log.rename(f"{slurm.log}.1")
    slurm.on_pause = slurm.forget_reason
    slurm.give_up()
    assert slurm.drained_for == "new fan"


@pytest.mark.parametrize(
    "ending", ["update_node: node a1 state set to IDLE", "powering down node a1", "node a1 returned to service"]
)
def test_a_drain_that_had_ended_does_not_come_back(slurm, ending):
    slurm.drain("a1", "new fan")
    slurm.say(ending)
    slurm.give_up()
    assert slurm.drained_for is None


def test_nor_does_one_that_somebody_ends_afterwards(slurm):
    slurm.drain("a1", "new fan")
    slurm.on_pause = slurm.set_idle
    slurm.give_up()
    assert slurm.drained_for is None


def test_a_node_that_is_drained_and_woken_at_once_keeps_its_reason(slurm):
    slurm.drain("a1", "new fan")
    slurm.forget_reason()
    programs.resume(SETTINGS, ["a1"])
    assert slurm.drained_for == "new fan"


@pytest.mark.parametrize("shown", ["DRAINED", "DOWN", "FAIL", None])
def test_a_playbook_clears_no_drain_that_comes_between_its_look_and_its_order(slurm, monkeypatch, shown):
    def restart_idle_time(names):
        if shown:
            slurm.drain("a1", "new fan", shown)
        slurm.set_idle()

    slurm.drain("a1", "last week's")
    slurm.set_idle()
    monkeypatch.setattr(waking, "restart_idle_time", restart_idle_time)
    waking.wake({"nodes": ["a1"], "saving": True, "check": False, "renew": True})
    assert slurm.drained_for == ("new fan" if shown else None)
