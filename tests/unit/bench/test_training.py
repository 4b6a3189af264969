"""The training benchmark around its trainer, from result lines that the tests make up. None needs TensorFlow."""

import csv
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.bench.campaign.node_selection import CampaignOptions, NodeSelection
from gpufleet.bench.campaign.schedule import Schedule
from gpufleet.bench.campaign.settings import BenchmarkSettings, Machine, TrainingLaunch
from gpufleet.bench.campaign.store import CampaignPlan
from gpufleet.bench.campaign.suites import Suite, TrainingTest
from gpufleet.bench.campaign.tasks import training_task
from gpufleet.bench.criteria import Criteria
from gpufleet.bench.judge import judge
from gpufleet.bench.runs import RunOutcome
from gpufleet.bench.show.text import as_text
from gpufleet.bench.trainer import MODES, result_line
from gpufleet.cli.main import main
from gpufleet.errors import UserError
from gpufleet.findings import Status

RECIPE = TrainingTest().recipe
NO_GPU = "it needs a GPU, and TensorFlow sees none"


def trained(mode, r2=0.85, seconds=10, **changes):
    figures = {"compile_s": 1.5, "training_s": seconds, "mae": 0.3, "mse": 1 - r2, "r2": r2}
    found = {"software": "TensorFlow 2", "gpus": 8, "devices": "8 x H100", "logical_cpus": False, "start": "abc"}
    return result_line(mode, RECIPE, {**found, **figures, "host": "a1", **changes})


def skipped(mode):
    return result_line(mode, RECIPE, {"software": "TensorFlow 2", "gpus": 0, "skipped": NO_GPU, "host": "a1"})


@pytest.fixture(scope="session")
def verdict(read):
    return lambda *lines: judge(read("\n".join(lines)), Criteria())


def summaries(report):
    return [finding.summary for finding in report.findings]


def test_a_mode_that_is_fast_but_learns_worse_is_flagged(verdict):
    report = verdict(trained("one-gpu", 0.85, 30), trained("mirrored", 0.84, 20), trained("mirrored-nccl", 0.54, 12))
    assert report.status is Status.WARN
    assert summaries(report) == [
        "a1: mirrored-nccl is 2.50 times as fast as one-gpu, but learns worse: R² 0.54 against 0.85. "
        "Try your own model in both before you use mirrored-nccl"
    ]
    assert [line.split()[0] for line in as_text(report).splitlines() if "; learns worse" in line] == ["mirrored-nccl"]
    assert report.nodes == {}


def test_a_mode_that_is_slow_and_learns_worse_is_not_called_fast(verdict):
    (summary,) = summaries(verdict(trained("cpu", 0.85, 5), trained("mirrored", 0.54, 20)))
    assert summary.startswith("a1: mirrored learns worse than cpu: R² 0.54 against 0.85")


@given(st.lists(st.tuples(st.floats(0.8, 0.849), st.floats(0.01, 1000)), min_size=1, max_size=5))
def test_modes_that_learn_alike_pass_at_any_speed(verdict, results):
    report = verdict(*(trained(mode, *result) for mode, result in zip(MODES, results)))
    assert (report.status, report.findings) == (Status.OK, [])


@pytest.mark.parametrize("other", [{"host": "a2"}, {"recipe": {**RECIPE, "epochs": 1}}])
def test_only_modes_of_one_host_and_recipe_are_compared(verdict, other):
    assert verdict(trained("cpu", 0.85), trained("mirrored", 0.5, **other)).findings == []


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([trained("cpu", 0.85), trained("mirrored", 0.5, start="xyz")], "did not start from the same data and weights"),
        ([trained("cpu", -0.1), trained("mirrored", -3)], "no mode predicts better than the mean"),
        ([skipped("one-gpu"), skipped("mirrored-nccl")], "Every mode was skipped"),
    ],
)
def test_a_comparison_that_means_nothing_is_unknown(verdict, lines, cause):
    report = verdict(*lines)
    assert (report.status, [cause in summary for summary in summaries(report)]) == (Status.UNKNOWN, [True])


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        (result_line("cpu", RECIPE, {"error": "the training diverged"}), RunOutcome.FAIL),
        (trained("cpu")[:-20], RunOutcome.INCOMPLETE),
        (trained("cpu", r2=float("nan")), RunOutcome.INVALID),
        (trained("cpu", seconds=0), RunOutcome.INVALID),
        (trained("cpu", version=2), RunOutcome.INVALID),
        (trained("tpu"), RunOutcome.INVALID),
    ],
)
def test_a_result_that_is_not_whole_never_passes(read, line, outcome):
    assert [run.outcome for run in read(f"W0000 TensorFlow's own chatter\n{line}")] == [outcome]


@given(
    st.sampled_from(sorted(json.loads(trained("cpu")).keys() - {"format"})),
    st.recursive(st.none() | st.floats() | st.integers() | st.text(), st.lists, max_leaves=3),
)
def test_any_value_in_a_result_can_be_judged_and_shown(verdict, key, value):
    report = verdict(json.dumps({**json.loads(trained("cpu")), key: value}), trained("mirrored", 0.5))
    assert len(report.runs) == 2
    assert "mirrored" in as_text(report)


def test_the_page_and_the_table_hold_the_figures_as_text(report, tmp_path):
    (tmp_path / "log").write_text("\n".join([trained("cpu", devices="<b>CPU"), skipped("one-gpu")]))
    assert report(tmp_path / "log", "--html", tmp_path / "page", "--csv", tmp_path / "table")["exit"] == 0
    page = (tmp_path / "page").read_text()
    assert ("&lt;b&gt;CPU" in page, ">0.850<" in page, f"skipped: {NO_GPU}" in page) == (True, True, True)
    rows = csv.DictReader((tmp_path / "table").read_text().splitlines())
    assert [(row["status"], row["r2"]) for row in rows] == [("pass", "0.85"), ("skipped", "")]


@pytest.fixture
def training(tmp_path, capsys):
    """`gpufleet training` with a shell script for its Python. Returns the exit code, and what it printed."""

    def run(script, *arguments):
        (tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "python").chmod(0o755)
        exit_code = main(["training", "--python", str(tmp_path / "python"), *map(str, arguments)])
        return exit_code, "".join(capsys.readouterr())

    return run


def answering(**lines):
    cases = "".join(f"""*'"{mode.replace("_", "-")}"'*) echo '{line}';; """ for mode, line in lines.items())
    return f"case $2 in {cases} *) exit 1;; esac"


def test_the_command_labels_logical_cpus_and_keeps_results_for_report(training, report, tmp_path):
    mirrored = trained("mirrored", devices="2 logical CPU devices, not GPUs", logical_cpus=True)
    script = answering(one_gpu=skipped("one-gpu"), mirrored=mirrored)
    exit_code, output = training(script, "--modes", "one-gpu,mirrored", "--results", tmp_path / "kept")
    assert exit_code == 0
    assert [" ".join(line.split()) for line in output.splitlines() if line.startswith(("one-gpu", "mirrored"))] == [
        f"one-gpu skipped: {NO_GPU}",
        "mirrored 1.50 s 10.00 s 0.300 0.150 0.850 2 logical CPU devices, not GPUs",
    ]
    assert [run["logical_cpus"] for run in report(tmp_path / "kept")["runs"]] == [None, True]
    assert "is not empty" in training(script, "--results", tmp_path / "kept")[1]


def test_a_mode_that_crashes_fails_and_the_next_still_runs(training):
    exit_code, output = training(answering(cpu=trained("cpu")), "--modes", "mirrored,cpu")
    assert (exit_code, "exited with 1" in output, "1 of 2 runs passed" in output) == (2, True, True)


def test_a_python_without_tensorflow_is_named_and_leaves_no_results(training, tmp_path):
    exit_code, output = training(f'exec {sys.executable} -IS "$@"', "--results", tmp_path / "kept")
    assert (exit_code, "cannot import TensorFlow" in output, "--python" in output) == (3, True, True)
    assert list((tmp_path / "kept").iterdir()) == []


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"training": {"modes": ["tpu"]}}, "modes"),
        ({"training": {"modes": ["cpu", "cpu"]}}, "each once"),
        ({"training": {"modes": []}}, "modes"),
        ({"training": {"batch": 538}}, "from 2 to 537"),
        ({"training": {"rows": 10}}, "at least 50"),
        ({"training": {"epochs": 0}}, "epochs"),
        ({"training": {"seed": "1"}}, "seed"),
        ({"training": {}, "fio": {"jobs": ["read"]}}, "training alone"),
    ],
)
def test_a_faulty_suite_is_refused(entry, cause):
    with pytest.raises(UserError, match=f"Suite mine.*{cause}"):
        Suite.from_yaml("mine", entry)


def test_a_campaign_runs_every_mode_on_one_node_of_each_kind():
    machines = {"a1": Machine("h100", 8), "a2": Machine("h100", 8), "c1": Machine("cpu")}
    settings = BenchmarkSettings(machines, {"s": Suite.from_yaml("s", {"training": {}})}, "s")
    selection = NodeSelection(list(machines)).for_suite(settings.suite("s"), machines).one_of_each_kind(machines)
    schedule = Schedule(
        CampaignPlan(CampaignOptions("s"), selection, settings), Criteria(), list, lambda: selection.hosts
    )
    batch = next(batch for batch in schedule.batches() if batch.tasks)
    assert [(*task.job.hosts, task.job.test) for task in batch.tasks] == [
        (host, mode) for host in ("a1", "c1") for mode in MODES
    ]
    assert selection.left_out == {"a2": "one node of each kind is enough"}


def test_gpus_that_tensorflow_does_not_see_are_reported(read):
    runs = [replace(run, ranks=8) for run in read("\n".join([skipped("one-gpu"), trained("cpu", gpus=0)]))]
    report = judge(runs, Criteria(), nodes=["a1"])
    assert (report.status, report.nodes) == (Status.WARN, {})
    assert summaries(report)[0].startswith("a1: TensorFlow sees none of 8 GPUs")


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        (TrainingLaunch("/no such/python"), "there is no /no such/python"),
        (TrainingLaunch(modules=["cudnn/9"]), "the module cudnn/9 does not load. See benchmark_training_modules"),
    ],
)
def test_a_jobs_script_says_what_its_node_lacks(launch, cause):
    script = training_task(TrainingTest(), "cpu", "a1", Machine("h100", 8, training=launch)).step.script
    ended = subprocess.run(["bash", "-s"], input=script, capture_output=True, text=True, env={"PATH": os.defpath})
    assert (ended.returncode, cause in ended.stdout) == (127, True)
