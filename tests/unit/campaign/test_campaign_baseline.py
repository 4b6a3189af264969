"""A campaign from its beginning to the saved baseline, with fio's output in place of Slurm's jobs."""

from dataclasses import replace
from threading import Event
from types import SimpleNamespace

from gpufleet.bench import baseline
from gpufleet.bench.campaign import campaign
from gpufleet.bench.campaign.node_selection import CampaignOptions, NodeSelection
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine
from gpufleet.bench.campaign.store import CampaignPlan, CampaignStore
from gpufleet.bench.campaign.suites import Suite
from gpufleet.bench.results import Manifest
from gpufleet.bench.runs import FIO, CampaignJob
from speed.tool_output import fio_json


def test_only_a_new_baseline_lowers_the_clusters_and_it_is_not_compared_with_the_old_one(tmp_path, monkeypatch):
    store, settings = (
        CampaignStore(tmp_path, tmp_path / "benchmark.prom"),
        BenchmarkSettings({"a": Machine("cpu", 0)}, {"s": Suite()}, "s"),
    )
    monkeypatch.setattr(campaign, "run_slurm", lambda *words: "slurm 22.05.8")
    monkeypatch.setattr(campaign, "BatchRunner", lambda *arguments: SimpleNamespace(run=lambda: None))
    monkeypatch.setattr(campaign, "_publish", lambda *arguments: None)

    def run(gb_s, **options):
        plan = CampaignPlan(CampaignOptions("s", **options), NodeSelection(["a"]), settings)
        folder = campaign.begin(plan, store)
        (folder / "a.out").write_text(fio_json(gb_s * 1e9))
        replace(Manifest.load(folder), jobs=[CampaignJob("a.out", FIO, "seq-read", ("a",), exit_code=0)]).save(folder)
        status = campaign.run(folder, plan, store, Event()).status.value
        return status, [round(figure / 1e9) for figure in baseline.load(store.baseline).values()]

    assert run(10, save_baseline=True) == ("ok", [10])
    assert run(9, save_baseline=True) == ("ok", [10])
    assert run(5, new_baseline=True) == ("ok", [5])
