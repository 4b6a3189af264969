from dataclasses import replace

import pytest

from gpufleet.base import names
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.node_changes import replacement, retirement, selection
from gpufleet.slurm import nodes, power_state, reservations
from gpufleet.slurm.conf.model import HEADER


class Cluster:
    """n1 to n4 in the partition gpu, and c1 in cpu. The inventory calls n1 gpu-a, and the controller head."""

    def __init__(self):
        self.nodes = {f"n{number}": nodes.Node(f"n{number}", partitions=("gpu",)) for number in range(1, 5)}
        self.nodes["c1"] = nodes.Node("c1", partitions=("cpu",))
        self.running, self.waiting, self.reservations = {}, "", set()

    def set(self, name, *flags, **fields):
        self.nodes[name] = replace(self.nodes[name], flags=frozenset(flags), **fields)

    def drain(self, name, reason):
        self.set(name, "DRAIN", *self.nodes[name].flags, reason=reason)

    def squeue(self, *argv):
        if "--states=PENDING" in argv:
            return self.waiting
        asked = nodes.expand(argv[3].removeprefix("--nodelist="))
        return "\n".join(job for job, node in self.running.items() if node in asked)

    def order(self, named, deleted=(), moved=()):
        hosts = {"gpu-a": "n1", "n2": "n2", "n3": "n3", "n4": "n4", "c1": "c1"}
        hosts = {host: name for host, name in hosts.items() if host not in deleted}
        inventory = {"names": {**hosts, "head": "ctl", "login": "login"}, "others_of_cluster": ["head", "login"]}
        compute = [host for host in hosts if host not in moved]
        return {"nodes": named, "inventory": {**inventory, "compute": compute, "controller": "head"}}


@pytest.fixture
def cluster(monkeypatch, tmp_path):
    cluster = Cluster()
    monkeypatch.setattr(nodes, "read_nodes", lambda *names: dict(cluster.nodes))
    monkeypatch.setattr(nodes, "drain", cluster.drain)
    monkeypatch.setattr(nodes, "resume", lambda name: cluster.set(name, state="IDLE", reason=""))
    monkeypatch.setattr(nodes, "run_slurm", cluster.squeue)
    monkeypatch.setattr(reservations, "delete", cluster.reservations.discard)
    monkeypatch.setattr(reservations, "starting_with", lambda prefix: {})
    monkeypatch.setattr(selection, "installed_files", lambda: {"slurm.conf": HEADER})
    monkeypatch.setattr(
        replacement, "CampaignStore", lambda: CampaignStore(tmp_path / "benchmark", tmp_path / "benchmark.prom")
    )
    monkeypatch.setattr(retirement, "state_folder", tmp_path.joinpath)
    monkeypatch.setattr(power_state, "notes_folder", lambda: tmp_path)
    monkeypatch.setattr(names, "HOSTS_FILE", tmp_path / "hosts")
    names.HOSTS_FILE.write_text("# BEGIN gpufleet\n10.0.0.1 n1 gpu-a\n# END gpufleet\n")
    return cluster
