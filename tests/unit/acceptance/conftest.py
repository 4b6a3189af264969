"""A cluster in memory: Slurm's nodes and reservations, gpufleet-controller's loans, and what each node's jobs print."""

import json
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest

from gpufleet.bench.acceptance import isolation, network, run, torch_test
from gpufleet.bench.acceptance.settings import AcceptanceSettings
from gpufleet.bench.campaign.dispatch import NotRun
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.bench.campaign.suites import NcclTest, Suite
from gpufleet.errors import UserError
from gpufleet.protocol.client import Client
from gpufleet.slurm import jobs, reservations
from gpufleet.slurm.nodes import Node

SUITE = Suite(nccl=(NcclTest("node"), NcclTest("pairs")))


class Cluster(Client):
    def __init__(self, monkeypatch, folder):
        self.store = CampaignStore(folder / "benchmark", folder / "benchmark.prom")
        self.reservations, self.lent, self.results, self.ran, self.refusals = {}, {}, {}, [], {}
        self.slow, self.miscalculating, self.corrupting = set(), set(), set()
        self.tools, self.stop, self.on_job = ["pytorch"], Event(), lambda job: None
        for module in (isolation, network, run):
            monkeypatch.setattr(module, "read_nodes", lambda *names: {n: self.nodes[n] for n in names or self.nodes})
        for module in (network, run):
            monkeypatch.setattr(module, "CampaignStore", lambda: self.store)
        monkeypatch.setattr(isolation, "_FOLDERS", folder / "run")
        monkeypatch.setattr(Client, "of_this_cluster", lambda: self)
        monkeypatch.setattr(run, "Dispatcher", self._dispatcher)
        monkeypatch.setattr(jobs, "cancel_ours_in", lambda reservation: None)
        monkeypatch.setattr(reservations, "create", self._create)
        monkeypatch.setattr(reservations, "set_nodes", self._set_nodes)
        monkeypatch.setattr(reservations, "delete", lambda name: self._set_nodes(name, None))
        monkeypatch.setattr(reservations, "starting_with", lambda prefix: dict(self.reservations))
        self.build(5)

    def build(self, count, gpus=2):
        """a1 is drained."""
        self.nodes = {f"a{number}": Node(f"a{number}", partitions=("all",)) for number in range(1, count + 1)}
        self.machines = dict.fromkeys(self.nodes, Machine("h100", gpus))
        self.change("a1", flags=frozenset({"DRAIN"}), reason="gpufleet: Xid 79")

    def change(self, *names, **fields):
        self.nodes.update({name: replace(self.nodes[name], **fields) for name in names})

    def accept(self, *hosts, named=True, **settings):
        settings = AcceptanceSettings(BenchmarkSettings(self.machines, {"accept": SUITE}, "accept"), **settings)
        return run.accept(run.Options(hosts, 60, named), settings, self.stop)

    def ask(self, request, node=None, **arguments):
        if refusal := self.refusals.get((request, node)):
            raise UserError(refusal)
        if request == "borrow":
            assert any(node in hosts for hosts in self.reservations.values())
            self.lent[node] = self.nodes[node]
            self.change(node, flags=frozenset({"MAINTENANCE"}), reason="")
        elif request == "test-result":
            self.results[node] = arguments
        elif request == "give-back" and (before := self.lent.pop(node, None)):
            passed = self.results.get(node, {}).get("outcome") == "passed"
            self.nodes[node] = Node(node, partitions=("all",)) if passed else before
        return {"nodes": {name: {"status": "ok"} for name in self.nodes}}

    def _create(self, name, hosts, user, minutes, flags):
        assert (minutes, "MAINT" in flags) == ("infinite", True)
        self.reservations[name] = list(hosts)

    def _set_nodes(self, name, hosts):
        assert self.lent.keys() <= set(hosts or ()), "a node that is lent must stay reserved"
        self.reservations.pop(name)
        self.reservations.update({name: list(hosts)} if hosts else {})

    def _dispatcher(self, folder, settings, stop, reservation):
        self.folder, self.reservation = folder, reservation
        return self

    def run(self, tasks):
        for job in (task.job for task in tasks):
            assert set(job.hosts) <= set(self.reservations[self.reservation])
            self.on_job(job)
            if drained := [self.nodes[host] for host in job.hosts if self.nodes[host].is_drained]:
                yield NotRun((drained[0].name,), f"drained: {drained[0].reason}")
            elif not self.stop.is_set():
                self.ran.append((job, list(self.reservations[self.reservation])))
                (self.folder / job.file).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / job.file).write_text(self._output(job))
                yield replace(job, exit_code=0)

    def _output(self, job):
        if job.test == "survey":
            gpus = "".join(f"<gpu><product_name/><serial>{job.hosts[0]}-{index}</serial></gpu>" for index in range(2))
            about = f"<driver_version>570.1</driver_version><attached_gpus>2</attached_gpus>{gpus}"
            return (
                "".join(f"survey: has: {tool}\n" for tool in self.tools) + f"<nvidia_smi_log>{about}</nvidia_smi_log>"
            )
        faulty = self.miscalculating if job.test == "load" else self.corrupting if len(job.hosts) > 1 else set()
        is_slow = len(job.hosts) > 1 and not self.slow.isdisjoint(job.hosts)
        figures = {"bytes": 2**30, "bytes_s": 1e10 if is_slow else 1e11}
        count = job.ranks or self.machines[job.hosts[0]].gpus or 1
        wrong = [{"float32": int(index == count - 1 and not faulty.isdisjoint(job.hosts))} for index in range(count)]
        found = ({"device": index, "wrong": each, "figures": figures, "error": ""} for index, each in enumerate(wrong))
        return "\n".join(map(torch_test.result_line, found))

    def saved(self, report):
        return json.loads(Path(report.path).read_text())


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    return Cluster(monkeypatch, tmp_path)
