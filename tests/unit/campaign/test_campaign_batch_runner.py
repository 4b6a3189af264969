"""A retest's batches, from the saved plan to the verdict, with made-up output in place of Slurm's jobs."""

from dataclasses import replace
from threading import Event

import pytest

from gpufleet.bench.campaign import campaign, saved_verdicts
from gpufleet.bench.campaign.campaign import BatchRunner
from gpufleet.bench.campaign.dispatch import Dispatcher, NotRun
from gpufleet.bench.campaign.node_selection import CampaignOptions, NodeSelection
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine
from gpufleet.bench.campaign.store import CampaignPlan, CampaignStore
from gpufleet.bench.campaign.suites import NcclTest, Suite
from gpufleet.bench.judge import judge_results
from gpufleet.bench.verdicts import Verdict
from speed.tool_output import nccl_log


@pytest.fixture
def plan():
    settings = BenchmarkSettings(dict.fromkeys("abcdefgh", Machine("h100", 1)), {"s": Suite((NcclTest("pairs"),))}, "s")
    return CampaignPlan(CampaignOptions("s", nodes="c"), NodeSelection(["c"], ["c"], ["a", "b", "d"]), settings)


def test_an_interrupted_retest_resumes_on_its_own_nodes_and_repeats_no_run(plan, tmp_path, monkeypatch):
    stop, files = Event(), []

    def run(dispatcher, tasks):
        for job in (task.job for task in tasks):
            (output := dispatcher.folder / job.file).parent.mkdir(exist_ok=True)
            output.write_text(nccl_log(job.hosts, 10 if "c" in job.hosts else 40))
            files.append(job.file)
            yield replace(job, exit_code=0)
        stop.set()

    monkeypatch.setattr(Dispatcher, "run", run)
    monkeypatch.setattr(campaign, "run_slurm", lambda *words: "slurm 22.05.8")
    folder = campaign.begin(plan, CampaignStore(tmp_path, tmp_path / "benchmark.prom"))
    with pytest.raises(KeyboardInterrupt):
        BatchRunner(folder, plan, "", stop).run()
    assert len(files) == 2

    BatchRunner(folder, CampaignPlan.load(folder), "", Event()).run()
    verdicts = {host: node.verdict.value for host, node in judge_results(folder).nodes.items()}
    assert verdicts == {"a": "ok", "b": "ok", "c": "bad", "d": "ok"}
    assert len(files) == len(set(files))


@pytest.mark.parametrize("last_round", [0, 1])
def test_a_retested_node_that_drops_out_stays_bad_and_its_partners_finish(plan, last_round, tmp_path, monkeypatch):
    def run(dispatcher, tasks):
        for job in (task.job for task in tasks):
            if "c" in job.hosts and job.round > last_round:
                yield NotRun(("c",), "drained: its lease expired")
                continue
            (output := dispatcher.folder / job.file).parent.mkdir(exist_ok=True)
            output.write_text(nccl_log(job.hosts, 40))
            yield replace(job, exit_code=0)

    monkeypatch.setattr(Dispatcher, "run", run)
    monkeypatch.setattr(campaign, "run_slurm", lambda *words: "slurm 22.05.8")
    folder = campaign.begin(plan, CampaignStore(tmp_path, tmp_path / "benchmark.prom"))
    BatchRunner(folder, plan, "", Event()).run()

    report = judge_results(folder)
    verdicts = {host: node.verdict.value for host, node in report.nodes.items()}
    assert verdicts == {"a": "ok", "b": "ok", "c": "untested", "d": "ok"}
    assert report.nodes["c"].summary == "drained: its lease expired"
    earlier = {"c": saved_verdicts.SavedVerdict(Verdict.BAD, "s", tested_at=1)}
    assert saved_verdicts.updated(earlier, report, "s", plan.settings, now=2)["c"] == earlier["c"]
