"""Slurm appends to logs, so a file may hold other runs and other jobs. Their errors are not this run's."""

import os
import subprocess
import time
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import pytest

from gpufleet.cli.main import main
from gpufleet.common.convert import to_json
from gpufleet.jobs import log_files
from gpufleet.jobs.diagnosis import diagnose
from gpufleet.jobs.facts import JobFacts
from gpufleet.protocol.client import Client
from gpufleet.slurm import runs
from gpufleet.slurm.runs import JobRun

SCRIPTS = Path(__file__).parents[3] / "benchmark/jobs"
START = int(time.time()) + 86400  # so every file here was created long before the run
END = START + 100
TRACEBACK = 'Traceback (most recent call last):\n  File "t.py", line 9, in <module>\n    main()\n'
NO_MEMORY = f"{TRACEBACK}RuntimeError: CUDA out of memory\n"
NO_DEVICE = f"{TRACEBACK}RuntimeError: CUDA error: invalid device ordinal\n"
REQUEUE = "slurmstepd: error: *** JOB 7 ON a1 CANCELLED AT 2025-03-04T10:15:02 DUE TO JOB REQUEUE ***\n"
LINES_AFTER_SIGTERM = f"srun: error: a1: task 0: Terminated\n{TRACEBACK}SignalException: Process 99 got signal: 15\n"


def start_line(job=7, at=START):
    return f"=== Job {job} starts at {datetime.fromtimestamp(at, timezone.utc).isoformat()} ===\n"


@pytest.fixture
def facts_of(tmp_path, monkeypatch):
    def build(text, name="slurm-7.out", earlier=0, written_at=END, options="", appends=1, **fields):
        monkeypatch.setattr(runs, "run_slurm", lambda *_, **__: f"JobFileAppend           = {appends}\n")
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (written_at, written_at))
        run = JobRun("7", 7, os.geteuid(), started_at=START, ended_at=END, nodes="a1", gpus=1, folder=str(tmp_path))
        run = replace(run, **{"is_batch": True, "steps": [], **fields})
        earlier_runs = [replace(run, state="REQUEUED")] * earlier
        return JobFacts(run, END + 999, script=f"#SBATCH -o {name} {options}", earlier_runs=earlier_runs)

    return build


@pytest.fixture
def blamed(facts_of):
    """What the log is held against the run for, and `doubt` if it has errors that may be anybody's."""

    def read(*arguments, **options):
        logs = log_files.read_own(facts_of(*arguments, **options))
        checks = [hit.rule.check for hit in logs.hits if hit.rule.check != "stopped"] or ["crash"] * bool(logs.crash)
        return " ".join([*checks, *["doubt"] * len(logs.uncertain_errors), *logs.problems])

    return read


FIXED = {"name": "train.log"}
CASES = {
    "after a start line": (f"{NO_MEMORY}{start_line()}fine\n", {"earlier": 1}, ""),
    "its own error": (f"{NO_MEMORY} 40%|{start_line()}{NO_DEVICE}done\n", {"earlier": 1}, "gpu-index"),
    "an older job had the number": (f"{start_line(at=START - 10**6)}{NO_MEMORY}{start_line()}", {}, ""),
    "the same, and no start line": (f"{NO_MEMORY}fine\n", {}, "doubt"),
    "after Slurm's requeue": (f"{NO_MEMORY}{REQUEUE}{LINES_AFTER_SIGTERM}fine\n", {"earlier": 1}, ""),
    "its own error after that": (f"{NO_MEMORY}{REQUEUE}{NO_DEVICE}done\n", {"earlier": 1}, "gpu-index"),
    "without accounting": (f"{NO_MEMORY}{REQUEUE}{NO_DEVICE}done\n", {"steps": None}, "gpu-index"),
    "requeued again": (f"{NO_MEMORY}{REQUEUE}{NO_DEVICE}{REQUEUE}", {"earlier": 1, "state": "REQUEUED"}, "gpu-index"),
    "a node died without a word": (f"{NO_MEMORY}fine\n", {"earlier": 1}, "doubt"),
    "the second node did": (f"{REQUEUE}{NO_MEMORY}fine\n", {"earlier": 2}, "doubt"),
    "no run had an error": ("fine\nfine\n", {"earlier": 1}, ""),
    "an earlier job's": (f"{NO_MEMORY}fine\n", FIXED, "doubt"),
    "an earlier job's, and this one is silent": (NO_MEMORY, {**FIXED, "written_at": START - 5}, ""),
    "the last lines are the last writer's": (NO_MEMORY + NO_DEVICE, FIXED, "gpu-index"),
    "between two other jobs": (
        f"{NO_MEMORY}{start_line()}{NO_DEVICE}{start_line(8, END + 900)}{NO_MEMORY}",
        {**FIXED, "written_at": END + 950},
        "gpu-index",
    ),
    "the next job's": (f"{start_line()}fine\n{NO_MEMORY}", {**FIXED, "written_at": END + 30}, "doubt"),
    "beside another job": (f"{start_line()}{start_line(8, START + 9)}{NO_MEMORY}", FIXED, "doubt"),
    "the job truncates": (f"{NO_MEMORY}done\n", {**FIXED, "options": "--open-mode=truncate"}, "gpu-memory"),
    "the site truncates": (f"{NO_MEMORY}done\n", {**FIXED, "appends": 0}, "gpu-memory"),
    "but the job appends": (f"{NO_MEMORY}done\n", {**FIXED, "appends": 0, "options": "--open-mode=a"}, "doubt"),
    "the run created the file": (f"{NO_MEMORY}done\n", {"started_at": START - 2 * 86400}, "gpu-memory"),
    "a start line without a real date": (
        f"{NO_MEMORY}=== Job 7 starts at 2025-13-45T99:00:00+00:00 ===\n",
        {},
        "doubt",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_only_this_runs_part_of_a_log_is_held_against_it(blamed, name):
    text, options, expected = CASES[name]
    assert blamed(text, **options) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "gpu-memory"),
        ({"name": "run-5-2.log", "id": "5_2"}, "gpu-memory"),
        ({"name": "resnet-2027.log"}, "doubt"),
        ({"earlier": 1}, "doubt"),
    ],
)
def test_where_the_file_system_keeps_no_time_of_creation_the_name_decides(blamed, monkeypatch, options, expected):
    monkeypatch.setattr(log_files, "_created_at", lambda _: 0)
    assert blamed(f"{NO_MEMORY}done\n", **options) == expected


def test_an_error_that_may_be_anybodys_is_quoted_and_blames_nobody(facts_of):
    facts = facts_of(f"{NO_MEMORY}bye\n", state="FAILED", **FIXED)
    document = diagnose(facts, log_files.read_own(facts)).to_json()
    assert (document["status"], document["cause"]) == ("unknown", "unknown")
    assert "CUDA out of memory" in document["missing"][0]


def test_a_named_log_is_cut_at_its_start_line_and_otherwise_taken_whole(facts_of, tmp_path, monkeypatch, capsys):
    for text, is_blamed in ((NO_MEMORY + start_line(), False), (f"{NO_MEMORY}done\n", True)):
        facts = facts_of(text, **FIXED)
        monkeypatch.setattr(Client, "of_this_cluster", lambda: Client("", 0))
        monkeypatch.setattr(Client, "ask", lambda *_, facts=facts, **__: to_json(facts))
        main(["job", "7", "--json", "--log", str(tmp_path / "train.log")])
        assert ('"gpu-memory"' in capsys.readouterr().out) == is_blamed


@pytest.mark.parametrize("script", ["one-gpu", "torchrun", "resumable", "independent-trainings"])
def test_a_shipped_script_marks_its_start_in_each_log_that_is_not_empty(facts_of, tmp_path, script):
    """It is given no command, so it ends before it needs Slurm."""
    facts = facts_of(NO_MEMORY, earlier=1, started_at=int(time.time()), options="-e errors")
    (tmp_path / "errors").write_text(NO_DEVICE)
    for names in (("slurm-7.out", "errors"), ("new", "new")):
        with (tmp_path / names[0]).open("a") as output, (tmp_path / names[1]).open("a") as errors:
            environment = {"PATH": os.defpath, "SLURM_JOB_ID": "7"}
            argv = ["bash", SCRIPTS / f"{script}.sbatch"]
            subprocess.run(argv, env=environment, stdout=output, stderr=errors, check=False)
    logs = log_files.read_own(facts)
    assert (len(logs.files), logs.hits, logs.crash) == (2, [], False)
    assert "===" not in (tmp_path / "new").read_text()
