"""From a node's cgroups and Slurm's tools, through the controller's history, to the log's place."""

import json
import os
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.controller.job_service import JobService
from gpufleet.errors import UserError
from gpufleet.findings import Action, Finding, Status
from gpufleet.health.devices import Gpu
from gpufleet.health.parse import gpu_xml
from gpufleet.jobs import history as history_module
from gpufleet.jobs.facts import JobFacts
from gpufleet.jobs.history import JobHistory
from gpufleet.jobs.log_files import paths_of, read_own
from gpufleet.jobs.sampler import Sampler
from gpufleet.jobs.script import Script
from gpufleet.jobs.usage import GpuUsage, Sample, Usage
from gpufleet.protocol.reports import NodeHealth, NodeReport
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm import runs
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.runs import JobRun

NOW, DAY = 1_700_000_000, 86400
XID = Finding("xid", Status.FAIL, "Xid 79", Action.REBOOT, ("name=somebody's",))
V1 = ("freezer/slurm/uid_2001/job_7", "", "step_batch", "memory/slurm/uid_2001/job_7", "total_rss")
V2 = ("system.slice/slurmstepd.scope/job_7", "step_batch/slurm", "step_batch/user/task_0", None, "anon")
SLUID = ("slurm.slice/slurmstepd.scope/s8G5M22WGXB100", *V2[1:])


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture(params=[V1, V2, SLUID], ids=["cgroup v1", "cgroup v2", "Slurm 26.05"])
def sample(request, tmp_path):
    job, slurms, tasks, memory, key = request.param
    write(tmp_path / job / slurms / "cgroup.procs", "10\n")
    write(tmp_path / "proc/10/cmdline", "slurmstepd: [7.batch]\0")
    write(tmp_path / "proc/11/cmdline", "slurmstepd: [8.batch]\0")  # a user may choose any title
    write(tmp_path / "system.slice/slurmstepd.scope/system/cgroup.procs", "9\n")
    write(tmp_path / job / tasks / "cgroup.procs", "11\n12\n13\n")
    write(tmp_path / (memory or job) / "memory.stat", f"cache {2**33}\n{key} {2**30}\nanon_thp 9\n")
    write(tmp_path / "proc/11/environ", "CONDA_PREFIX=/conda\0VIRTUAL_ENV=/venv\0")  # the shell's

    def take(*gpus, environment=""):
        for pid in (12, 99):
            write(tmp_path / f"proc/{pid}/environ", environment)
            write(tmp_path / f"proc/{pid}/comm", "python3\n")
        return Sampler(tmp_path, tmp_path / "proc").sample(gpus)

    return take


def test_a_job_is_credited_with_its_own_processes_on_the_gpus(sample):
    taken = sample(Gpu(0), Gpu(1, utilization=90, memory_used_mib=500, pids=(12, 13)), Gpu(2, pids=(99,)))
    usage = Usage(1, 1, 1, 0, 2, 1024, {"1": GpuUsage(1, 1, 1, 2, 500)})
    assert Sample.from_json("7", taken["jobs"]["7"]).usage == usage
    assert (list(taken["jobs"]), taken["has_strays"]) == (["7"], False)
    assert sample(Gpu(0, utilization=90, pids=(99,)))["has_strays"]
    assert not sample(Gpu(0, utilization=90, pids=(98,)))["has_strays"]  # it has ended since
    assert not sample(Gpu(0, uses_mig=True, pids=(12,)))["jobs"]["7"]["gpus_seen"]


@pytest.mark.parametrize(
    "job",
    [
        "system.slice/slurmstepd.scope/job_7",
        "system.slice/a1_slurmstepd.scope/job_7",  # built for several slurmd on a host
        "slurm.slice/slurmstepd.scope/job_7",  # CgroupSlice, from 25.11
        "jobs/slurmstepd.scope/job_7",  # with IgnoreSystemd, it may have any name
        "system.slice/slurmstepd.scope/sEKNKTV3WPV500",  # 26.05
    ],
)
@pytest.mark.parametrize("has_placeholder", [True, False], ids=["before Slurm 25.05", "from 25.05"])
def test_one_process_is_work_and_an_empty_allocation_is_none(tmp_path, job, has_placeholder):
    def is_working():
        return Sampler(tmp_path, tmp_path / "proc").sample([])["jobs"]["7"]["working"]

    write(tmp_path / job / "step_extern/slurm/cgroup.procs", "10\n")
    write(tmp_path / "proc/10/cmdline", "slurmstepd: [7.extern stepmgr]\0")
    write(tmp_path / job / "step_extern/user/task_0/cgroup.procs", "11\n" * has_placeholder)
    write(tmp_path / "proc/11/cmdline", "\0".join(["sleep", "100000000", ""]))
    assert not is_working()
    write(tmp_path / job / "step_0/user/task_0/cgroup.procs", "12\n")
    write(tmp_path / "proc/12/cmdline", "python3\0train.py\0")
    assert is_working()


@pytest.mark.parametrize(
    ("environment", "is_mixed"),
    [
        ("CONDA_PREFIX=/secret\0KEY=secret\0VIRTUAL_ENV=/venv\0", True),
        ("CONDA_PREFIX=/secret\0VIRTUAL_ENV=/secret/\0", False),
        ("CONDA_PREFIX=\0VIRTUAL_ENV=/venv\0", False),
        ("CONDA_PREFIX_1=/secret\0OLD_CONDA_PREFIX=/secret\0VIRTUAL_ENV=/venv\0", False),
    ],
)
def test_of_the_environment_only_the_fact_is_kept(sample, environment, is_mixed):
    taken = sample(environment=environment)
    assert taken["jobs"]["7"]["mixed_environments"] == is_mixed
    assert "secret" not in json.dumps(taken)


def test_nvidia_smi_gives_the_pids_whatever_the_processes_are_called():
    listed = "".join(f"<process_info><pid>{pid}</pid><process_name><&<pid>9</pid></process_info>" for pid in (12, 13))
    gpu = f"<gpu><product_name>H100</product_name><processes>{listed}</processes></gpu>"
    (parsed,) = gpu_xml.parse(f"<nvidia_smi_log><attached_gpus>1</attached_gpus>{gpu}</nvidia_smi_log>").gpus
    assert parsed.pids == (12, 13)


@pytest.fixture
def history(tmp_path):
    with closing(JobHistory(tmp_path / "jobs.sqlite", pause_s=120)) as history:
        yield history


def test_samples_add_up_over_a_restart(history, tmp_path):
    one = Usage(1, 1, 1, 0, 2, 100, {"3": GpuUsage(1, 1, 1, 2, 500)})
    history.add_samples("a1", [Sample(7, one), Sample(8, Usage(1))], False, NOW)
    with closing(JobHistory(tmp_path / "jobs.sqlite", 120)) as restarted:
        restarted.add_samples("a1", [Sample(7, one)], False, NOW + 60)
    assert history.of_job(7, "a1", NOW, NOW + 99).usage == Usage(2, 2, 2, 0, 2, 100, {"3": GpuUsage(2, 2, 2, 2, 500)})
    assert history.of_job(7, "a1", NOW + DAY, NOW + DAY).usage == Usage()  # a later job with the same number


def test_a_fault_belongs_to_the_jobs_of_its_time_and_silence_is_counted(history):
    for minute in [*range(20), *range(40, 60)]:
        history.add_health("a1", True, [XID] if 10 <= minute < 15 else [], NOW + 60 * minute)

    def during(first, last):
        return history.of_job(7, "a1", NOW + 60 * first, NOW + 60 * last)

    assert [fault.finding for fault in during(0, 12).faults] == [replace(XID, evidence=())]
    assert (during(0, 5).faults, during(15, 19).faults) == ([], [])
    assert [during(*span).unwatched_s for span in ((0, 19), (0, 59), (25, 30))] == [0, 17 * 60, 300]


def test_a_job_between_two_faults_had_neither(history):
    for second, faults in ((0, [XID]), (10, []), (50, [XID])):
        history.add_health("a1", True, faults, NOW + second)
    assert [fault.noticed_at for fault in history.of_job(7, "a1", NOW + 20, NOW + 30).faults] == [NOW + 50]


def test_the_history_is_bounded_in_age_and_in_size(history, monkeypatch):
    monkeypatch.setattr(history_module, "MAX_ROWS", 3)

    def kept():
        return [job for job in range(5) if history.of_job(job, "a1", NOW, NOW).usage.samples]

    for job in range(5):
        history.add_samples("a1", [Sample(job, Usage(1))], False, NOW + job * DAY)
    history.add_health("a1", True, [], NOW + 5 * DAY)
    assert kept() == [2, 3, 4]
    history.add_health("a1", True, [], NOW + 33.5 * DAY)
    assert kept() == [4]


class Slurm:
    """Prints rows as sacct does, and has forgotten every job in its queue."""

    def __init__(self):
        self.rows = []

    def add(self, job="7", uid="2001", state="FAILED", at=NOW, name="train"):
        resources = "billing=4,cpu=4,gres/gpu:h100=2,gres/gpu=2,mem=1.50G,node=1"
        for step, owner in (("", uid), (".batch", "")):
            times = [str(at), str(at), str(at + 9), "01:00:00"]
            self.rows.append([job + step, "7", owner, name, state, "1:0", *times, "a1", resources, name, name, name])

    def __call__(self, *argv, **_):
        marks = [word.partition("=")[2] for word in argv if word.startswith("--delimiter")]
        if not marks:
            raise SlurmError("slurm_load_jobs error: Invalid job id specified")
        return "".join(marks[0].join([*row, "\n"]) for row in self.rows)


@pytest.fixture
def slurm(monkeypatch):
    monkeypatch.setattr(runs, "run_slurm", slurm := Slurm())
    return slurm


@pytest.fixture
def desk(tmp_path):
    desk = JobService(ServiceSettings(state_dir=str(tmp_path)), lambda *_: [])
    yield desk
    desk.history.close()


@given(st.text())
def test_no_name_can_pass_for_another_field(name):
    slurm = Slurm()
    slurm.add(name=name)
    (run,) = runs.parse_sacct(slurm("--delimiter=<mark>"), "<mark>")
    assert (run.uid, run.name, run.cpus, run.gpus, run.memory_mb, run.is_batch) == (2001, name, 4, 2, 1536, True)


def test_only_the_owner_and_root_are_told(desk, slurm):
    slurm.add(uid="2002", at=NOW - 99 * DAY)  # an older job had the same number
    slurm.add(state="NODE_FAIL", at=NOW - 20)
    slurm.add()
    for uid in (2001, 0):
        facts = desk.facts_for(uid, "7")
        assert [run.state for run in (*facts.earlier_runs, facts.run)] == ["NODE_FAIL", "FAILED"]
    with pytest.raises(UserError, match="belongs to another user"):
        desk.facts_for(2002, "7")


@pytest.mark.parametrize(("owner_in_queue", "script"), [(2001, "#!queued\n"), (2002, "#!recorded\n")])
def test_a_number_that_is_reused_does_not_bring_another_users_script(monkeypatch, owner_in_queue, script):
    def run_slurm(command, *options, **_):
        recorded = "---\n#!recorded\n" if "--user=2001" in options else "---\n#!anybody's\n"
        return {"squeue": f"{owner_in_queue}\n", "scontrol": "#!queued\n", "sacct": recorded}[command]

    monkeypatch.setattr(runs, "run_slurm", run_slurm)
    assert runs.read_script(JobRun("5_2", 7, 2001)) == script


def test_a_number_must_name_one_job(desk, slurm):
    with pytest.raises(UserError, match="no record of job 7"):
        desk.facts_for(2001, "7")
    slurm.add("7_1", state="COMPLETED")
    slurm.add("7_2")
    with pytest.raises(UserError, match="gpufleet job 7_2"):
        desk.facts_for(2001, "7")
    for bad in ("", "0", "7,8", "--all", "7\n", "7.batch"):
        with pytest.raises(UserError, match="not a job's number"):
            desk.facts_for(2001, bad)


@pytest.mark.parametrize("cause", ["newer", "not a database"])
def test_a_history_that_cannot_be_read_is_left_alone_and_stops_no_report(desk, slurm, tmp_path, cause):
    path = tmp_path / "jobs.sqlite"
    if cause == "newer":
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA user_version = {history_module.VERSION + 1}")
    else:
        path.write_text("damaged" * 99)
    before = path.read_bytes()
    desk.record_health(NodeHealth.following(None, NodeReport("a1", (), NOW, NOW), NOW))
    slurm.add()
    assert cause in desk.facts_for(2001, "7").history_problem
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("script", "fields", "expected"),
    [
        ("", {}, ["/w/slurm-7.out"]),
        ("", {"id": "5_2"}, ["/w/slurm-5_2.out"]),
        ("#SBATCH -J x -o logs/%x-%4j.out # note\n#SBATCH --error /e/%u%%", {}, ["/w/logs/train-0007.out", "/e/ann%"]),
        ("#SBATCH -o a", {"command": "sbatch --output=b job.sh --output=c"}, ["/w/b"]),
        ("", {"command": "sbatch --parsable job.sh -o model.pt"}, ["/w/slurm-7.out"]),
        ("true\n#SBATCH -o late", {}, ["/w/slurm-7.out"]),
        ("", {"outputs": ["/from/slurm-%j", "/from/slurm-%j"]}, ["/from/slurm-7"]),
    ],
)
def test_the_log_is_where_slurm_put_it(script, fields, expected):
    run = replace(JobRun("7", 7, 2001, "train", nodes="a1", folder="/w"), **fields)
    assert list(map(str, paths_of(run, Script(script, run.command), "ann"))) == expected


def test_each_independent_trainings_own_log_is_read(tmp_path):
    for name, text in (("7", ""), ("7-2", "RuntimeError: CUDA out of memory"), ("71-0", "Error: Invalid device id")):
        (tmp_path / f"slurm-{name}.out").write_text(text)
    run = JobRun("7", 7, os.geteuid(), started_at=NOW, nodes="a1", folder=str(tmp_path), is_batch=True)
    (hit,) = read_own(JobFacts(run, NOW)).hits
    assert hit.finding.evidence[0] == "slurm-7-2.out: RuntimeError: CUDA out of memory"


@pytest.mark.parametrize(
    ("options", "problem"),
    [("-o log", "from another job"), ("-o pipe", "not a file")],
)
def test_a_log_that_may_not_be_the_jobs_is_not_held_against_it(tmp_path, options, problem):
    (tmp_path / "log").write_text("RuntimeError: CUDA out of memory")
    os.mkfifo(tmp_path / "pipe")
    run = JobRun("987654", 987654, os.geteuid(), started_at=NOW, ended_at=NOW, nodes="a1", folder=str(tmp_path))
    logs = read_own(JobFacts(replace(run, is_batch=True), NOW, script=f"#SBATCH {options}"))
    assert logs.hits == []
    assert problem in logs.problems[0]
