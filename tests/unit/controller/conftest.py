"""The real main loop, state and store, with a fake Slurm and a clock that the test sets."""

import os
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpufleet.common.convert import to_json
from gpufleet.controller import loans, repairer, requests, roster
from gpufleet.controller import loop as controller
from gpufleet.controller.audit import read_events
from gpufleet.controller.store import StateStore
from gpufleet.findings import Action, Finding, Status
from gpufleet.protocol.reports import NodeReport
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm import node_log, state_save
from gpufleet.slurm import nodes as slurm
from gpufleet.slurm.command import SlurmError

from .workshop import Workshop

FINDINGS = {
    "xid79": Finding("xid", Status.FAIL, "Xid 79: GPU 3 has fallen off the bus", Action.REBOOT, ("name=secret",)),
    "xid119": Finding("xid", Status.FAIL, "Xid 119: GSP timeout", Action.RESET_GPU),
    "nvlink": Finding("nvlink", Status.FAIL, "GPU 0 has 2 NVLinks down", Action.RESET_GPU, soft=True),
    "xid13": Finding("xid", Status.WARN, "Xid 13: graphics exception", Action.FIX_JOB),
    "remap": Finding("row-remap", Status.FAIL, "GPU 1: row remap failed", Action.REPAIR),
    "disk": Finding("disk", Status.FAIL, "/ is full", Action.FIX_CONFIG, soft=True),
    "hang": Finding("gpu", Status.UNKNOWN, "nvidia-smi gave no answer"),
    "slow": Finding("benchmark", Status.FAIL, "all_reduce is 40% slow", Action.REPAIR),
}
_CLEARED_BY_RESUME = {"DRAIN", "REBOOT_REQUESTED", "REBOOT_ISSUED"}


class Cluster:
    findings = FINDINGS

    def __init__(self, folder, monkeypatch, size, settings):
        self.folder, self.memory_folder = folder, folder.with_suffix(".run")
        folder.mkdir()
        self.now = 1_700_000_000.0
        self.settings = ServiceSettings(state_dir=str(folder), metrics_dir=str(folder), **{"drain": True, **settings})
        self.nodes = {f"n{number}": slurm.Node(f"n{number}", partitions=("gpu",)) for number in range(1, size + 1)}
        self.slurm_is_up, self.slurm_started_at = True, self.now - 3600
        self.changes, self.reads = [], []
        self.controller = None
        for module in (controller, loans, repairer, requests):
            monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: self.now))
        for name in ("read_nodes", "drain", "restore_drain", "resume"):
            monkeypatch.setattr(slurm, name, lambda *arguments, name=name: getattr(self, name)(*arguments))
        self.slurms_log = folder.with_suffix(".log")
        monkeypatch.setattr(node_log, "_log_file", lambda: str(self.slurms_log))
        monkeypatch.setattr(node_log, "restore_drain", self.restore_drain)
        monkeypatch.setattr(state_save, "run_slurm", self.show_config)
        monkeypatch.setattr(roster, "FILE", folder.with_suffix(".nodes"))
        self.restart()

    def read_nodes(self, *names):
        self.reads.append(",".join(names) or "all")
        if not self.slurm_is_up:
            raise SlurmError("scontrol gave no answer")
        return {name: self.nodes[name] for name in names or self.nodes}

    def show_config(self, *_, env):
        self.reads.append("config")
        started_at = time.strftime(env["SLURM_TIME_FORMAT"], time.localtime(self.slurm_started_at))
        return f"BcastParameters         = (null)\nBOOT_TIME               = {started_at}\n"

    def drain(self, name, reason):
        self.changes.append(("drain", name))
        self.set(name, flags=self.nodes[name].flags | {"DRAIN"}, reason=reason)
        self._log(f"node {name} reason set to: {reason}", f"node {name} state set to DRAINED")

    def restore_drain(self, name, reason):
        self.drain(name, reason)

    def resume(self, name):
        assert self.nodes[name].is_out_of_service, "Slurm refuses that"
        self.changes.append(("resume", name))
        self.set(name, state="IDLE", flags=self.nodes[name].flags - _CLEARED_BY_RESUME, reason="")
        self._log(f"node {name} state set to IDLE")

    def _log(self, *messages):
        with self.slurms_log.open("a") as log:
            log.write("".join(f"[{self.now}] update_node: {message}\n" for message in messages))

    def set(self, name, **fields):
        """As a person or Slurm itself would."""
        self.nodes[name] = replace(self.nodes[name], **fields)

    def restart(self, **settings):
        if self.controller:
            self.controller.store.close()
        self.settings = replace(self.settings, **settings)
        self.controller = controller.Controller(self.settings, StateStore(self.folder, self.memory_folder))
        self.controller.wait_for_round = lambda timeout_s: self.controller.run_round() or True

    def ask(self, request, uid=0, **arguments):
        return requests.answer(self.controller, uid, request, arguments)

    def report(self, name, *findings, **fields):
        report = NodeReport(
            name, tuple(FINDINGS[finding] for finding in findings), self.now, self.now, f"at {self.now}"
        )
        return self.ask("report", **to_json(replace(report, **fields)))["clearance"]

    def check(self, name, *findings, times=1, **fields):
        for _ in range(times):
            self.now += 10
            self.report(name, *findings, **fields)
            self.controller.run_round()

    def wait(self, seconds=1):
        self.now += seconds
        self.controller.run_round()

    def benchmark(self, bad=(), passed=()):
        self.ask("benchmark", bad={name: FINDINGS["slow"].to_json() for name in bad}, passed=list(passed))

    def release(self, name, skip_benchmark=False):
        return self.ask("release", nodes=[name], by="admin", skip_benchmark=skip_benchmark)[name]

    def status(self, node=None, uid=0):
        return self.ask("status", uid, node=node)

    @property
    def drained(self):
        return {name for name, node in self.nodes.items() if node.is_drained}

    @property
    def audit_log(self):
        return list(read_events(self.folder / "audit.jsonl"))

    @property
    def events(self):
        return [f"{event.event} {event.node}".strip() for event in self.audit_log]

    @property
    def metrics(self):
        lines = (self.folder / "controller.prom").read_text().splitlines()
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


@pytest.fixture
def cluster_of(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    made = []

    def make(size, **settings):
        made.append(Cluster(tmp_path / str(len(made)), monkeypatch, size, settings))
        return made[-1]

    yield make
    for cluster in made:
        cluster.controller.store.close()


@pytest.fixture
def cluster(cluster_of):
    return cluster_of(5)


@pytest.fixture
def workshop_of(cluster_of, monkeypatch):
    def make(size=2, bmc=False, **settings):
        return Workshop(cluster_of(size, **{"repair": True, "cap": "100%", **settings}), monkeypatch, bmc)

    return make


@pytest.fixture
def shop(workshop_of):
    return workshop_of()
