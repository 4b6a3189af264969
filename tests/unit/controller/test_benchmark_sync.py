"""Verdicts that pass between a campaign's files and the controller."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from gpufleet.bench.campaign import campaign, install, saved_verdicts
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.bench.verdicts import BenchmarkReport, NodeVerdict, Verdict
from gpufleet.controller.benchmark_sync import BenchmarkSync
from gpufleet.protocol.client import Client, UnavailableError


class Benchmark:
    """Its campaigns never reach the controller."""

    def __init__(self, cluster, folder):
        self._cluster, self.store = cluster, CampaignStore(folder, folder / "benchmark.prom")

    def finds(self, slow_link=(), **verdicts):
        self._cluster.now += 60
        nodes = {host: NodeVerdict(Verdict(verdict), "slow") for host, verdict in verdicts.items()}
        links = [SimpleNamespace(hosts=slow_link, verdict="slow", status=Verdict.SUSPECT.status)] if slow_link else []
        settings = BenchmarkSettings({name: Machine("h100x8") for name in self._cluster.nodes}, {"full": None}, "full")
        brief = SimpleNamespace(options=SimpleNamespace(suite="full"), settings=settings)
        campaign._publish(BenchmarkReport(nodes=nodes, links=links), brief, self.store)
        self._cluster.now += 60

    def sync(self):
        BenchmarkSync(self._cluster.controller, self.store).sync()
        self._cluster.wait()

    @property
    def alerts(self):
        lines = self.store.metrics.read_text().splitlines()
        firing = [line for line in lines if line.endswith("} 1") and 'verdict="ok"' not in line]
        return [line.split('"')[1] for line in firing]


@pytest.fixture
def benchmark(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(campaign, "time", SimpleNamespace(time=lambda: cluster.now))
    monkeypatch.setattr(Client, "of_this_cluster", Mock(side_effect=UnavailableError("Connection refused")))
    cluster.wait()
    return Benchmark(cluster, tmp_path)


def test_a_verdict_from_while_the_controller_was_down_drains_once_it_is_back(cluster, benchmark):
    benchmark.finds(n1="bad", n2="suspect", n3="ok")
    cluster.restart()
    benchmark.sync()
    benchmark.sync()
    assert (cluster.drained, cluster.events) == ({"n1"}, ["benchmark-failed n1", "drain n1"])

    benchmark.finds(n1="ok", n2="ok", n3="ok")
    benchmark.sync()
    cluster.check("n1", times=3)
    assert cluster.drained == set()


def test_a_verdict_is_logged_once_although_its_file_stays_as_it_was(cluster, benchmark, monkeypatch):
    benchmark.finds(n1="bad")
    monkeypatch.setattr(saved_verdicts, "save", lambda *_: None)
    benchmark.sync()
    benchmark.sync()
    assert cluster.events == ["benchmark-failed n1", "drain n1"]


def test_skipping_the_benchmark_ends_that_nodes_alerts_for_good(cluster, benchmark):
    benchmark.finds(n1="bad", n2="suspect", n5="suspect", slow_link=("n3", "n4"))
    benchmark.sync()
    cluster.release("n1")
    benchmark.sync()
    assert benchmark.alerts == ["n1", "n2", "n5", "n3"]

    for name in ("n1", "n2", "n4"):
        cluster.release(name, skip_benchmark=True)
    cluster.restart()
    benchmark.sync()
    assert benchmark.alerts == ["n5"]
    benchmark.finds(n3="ok")
    assert benchmark.alerts == ["n5"]


def test_resuming_the_node_by_hand_ends_its_alert_too(cluster, benchmark):
    benchmark.finds(n1="bad")
    benchmark.sync()
    cluster.resume("n1")
    cluster.wait()
    benchmark.sync()
    assert benchmark.alerts == []


def test_a_skip_covers_an_earlier_verdict_and_no_later_one(cluster, benchmark):
    benchmark.finds(n1="bad")
    cluster.release("n1", skip_benchmark=True)
    benchmark.sync()
    assert (cluster.drained, benchmark.alerts) == (set(), [])
    benchmark.finds(n1="bad", slow_link=("n1", "n2"))
    benchmark.sync()
    assert (cluster.drained, benchmark.alerts) == ({"n1"}, ["n1", "n1"])


def test_new_hardware_needs_no_benchmark(cluster, benchmark):
    benchmark.finds(n1="bad", n2="suspect")
    benchmark.sync()
    cluster.ask("new-hardware", nodes=["n1"], by="admin")
    benchmark.sync()
    cluster.check("n1", times=3)
    assert (cluster.drained, benchmark.alerts) == (set(), ["n2"])


def test_the_alerts_of_nodes_that_left_the_inventory_end_with_the_next_run(benchmark, monkeypatch, tmp_path):
    monkeypatch.setattr(install, "CampaignStore", lambda: benchmark.store)
    monkeypatch.setattr(install, "SETTINGS_FILE", tmp_path / "settings.json")
    benchmark.finds(n1="bad", n2="suspect", slow_link=("n3", "n4"))
    settings = BenchmarkSettings({name: Machine("h100x8") for name in ("n2", "n3")}, {}, "full").to_json()

    def run(check):
        return install.install({"settings": settings, "schedule": "", "check": check})["changes"]

    assert "forget the verdicts on n[1,4]" in run(check=True)[-1]
    assert benchmark.alerts == ["n1", "n2", "n3"]
    run(check=False)
    assert (benchmark.alerts, list(saved_verdicts.load(benchmark.store.verdicts_file))) == (["n2"], ["n2"])
    assert run(check=False) == []
