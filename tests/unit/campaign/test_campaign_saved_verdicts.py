"""Verdicts from one campaign to the next, and the folders that the controller keeps."""

from unittest.mock import Mock

import pytest

from gpufleet.bench.campaign import saved_verdicts
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine
from gpufleet.bench.campaign.store import CampaignStore
from gpufleet.bench.runs import NCCL, RunOutcome, ToolRun
from gpufleet.bench.verdicts import BenchmarkReport, NodeVerdict, Verdict
from gpufleet.errors import UserError

SUITES = dict.fromkeys(("full", "quick"))


def after(saved, suite="full", runs=(), size=1, **verdicts):
    nodes = {host: NodeVerdict(Verdict(verdict), "slow") for host, verdict in verdicts.items()}
    settings = BenchmarkSettings({f"a{number}": Machine("h100x8") for number in range(1, size + 1)}, SUITES, "full")
    return saved_verdicts.updated(saved, BenchmarkReport(nodes=nodes, runs=list(runs)), suite, settings, now=1.0)


@pytest.mark.parametrize(
    ("campaign", "verdict"),
    [
        ({"a1": "ok"}, Verdict.OK),
        ({"a2": "ok"}, Verdict.BAD),
        ({"a1": "suspect"}, Verdict.BAD),
        ({"a1": "untested"}, Verdict.BAD),
        ({"a1": "ok", "suite": "quick"}, Verdict.BAD),
        ({"a1": "ok", "runs": [ToolRun("x", NCCL, None, RunOutcome.INVALID, hosts=("a1", "a2"))]}, Verdict.BAD),
    ],
)
def test_a_bad_node_stays_bad_until_it_passes_all_of_the_same_suite(campaign, verdict):
    assert after(after({}, a1="bad"), **campaign)["a1"].verdict is verdict


@pytest.mark.parametrize(
    ("campaign", "verdict"),
    [
        ({"size": 8}, Verdict.BAD),
        ({"size": 8, "a2": "ok", "a3": "ok", "a4": "untested"}, Verdict.BAD),
        ({"size": 8, "a3": "ok", "a4": "ok"}, Verdict.OK),
        ({"size": 3, "a3": "ok"}, Verdict.OK),
    ],
)
def test_a_bad_node_passes_only_beside_good_ones(campaign, verdict):
    assert after(after({}, size=8, a1="bad", a2="bad"), a1="ok", **campaign)["a1"].verdict is verdict


def test_any_suite_will_do_once_the_failed_one_is_gone():
    assert after(after({}, suite="removed", a1="bad"), a1="ok")["a1"].verdict is Verdict.OK


def test_the_controller_gets_each_verdict_once_even_if_late(tmp_path):
    saved_verdicts.save(tmp_path / "standing.json", after({}, a1="bad", a2="suspect"))
    submit = Mock()
    heard = saved_verdicts.submit_unsent(after(saved_verdicts.load(tmp_path / "standing.json"), a3="ok"), submit)
    saved_verdicts.submit_unsent(heard, submit)
    submit.assert_called_once_with({"a1": NodeVerdict(Verdict.BAD, "slow").finding}, ["a3"])


def test_a_bad_node_stays_in_the_metrics_while_it_is_drained():
    lines = list(saved_verdicts.metrics(after(after({}, a1="bad"), a2="ok"), BenchmarkReport(), now=2.0))
    assert 'gpufleet_benchmark_node_verdict{slurm_node="a1",verdict="bad"} 1' in lines
    assert 'gpufleet_benchmark_node_verdict{slurm_node="a2",verdict="bad"} 0' in lines
    assert "gpufleet_benchmark_status 3" in lines


def test_only_the_oldest_campaigns_are_removed(tmp_path):
    for name in ("20200101T000000Z", "20210101T000000Z", "mine"):
        (tmp_path / name).mkdir()
    new = CampaignStore(tmp_path).new_campaign(keep=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["20210101T000000Z", new.name, "mine"]


def test_one_campaign_runs_at_a_time(tmp_path):
    with (
        CampaignStore(tmp_path).locked(),
        pytest.raises(UserError, match="Another benchmark"),
        CampaignStore(tmp_path).locked(),
    ):
        pass
