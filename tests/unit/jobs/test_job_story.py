"""From Slurm's records and the audit log to what `gpufleet job` tells the owner."""

import json
import os
from contextlib import closing
from dataclasses import replace

import pytest

from gpufleet.cli.job import as_text
from gpufleet.common.convert import from_json, to_json
from gpufleet.controller import audit
from gpufleet.controller.job_service import JobService
from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.errors import UserError
from gpufleet.jobs.diagnosis import diagnose
from gpufleet.jobs.events import RunKey
from gpufleet.jobs.facts import JobFacts, NodeFacts
from gpufleet.jobs.log_files import read_own
from gpufleet.protocol.settings import ServiceSettings
from gpufleet.slurm import runs
from gpufleet.slurm.command import SlurmError

T0, UID = 1_700_000_000, os.geteuid()
ASKS, XID = "gpufleet:restart", "Xid 79: GPU 3 has fallen off the bus"


class Cluster:
    """Job 7, as sacct and squeue print it. Times are in seconds after T0."""

    def __init__(self, folder):
        self.folder, self.recorded, self.queued, self.count = folder, [], [], 0
        self.has_accounting, self.script = True, "#!/bin/bash\n"
        (folder / "slurm-7.out").touch()

    def _row(self, state, start, end, nodes, comment):
        times = {name: "Unknown" if at is None else T0 + at for name, at in (("Start", start), ("End", end))}
        job = {"JobID": 7, "JobIDRaw": 7, "UID": UID, "JobName": "train", "WorkDir": self.folder, "Comment": comment}
        resources = {"NodeList": nodes, "AllocTRES": "cpu=16,gres/gpu=2,mem=64G"}
        return {**job, **times, **resources, "State": state, "Submit": times["Start"], "ExitCode": "0:0"}

    def record(self, state, start, end, nodes="a1", comment=ASKS, batch=()):
        self.recorded.append(row := self._row(state, start, end, nodes, comment))
        if batch is not None:
            self.recorded.append({**row, "JobID": "7.batch", **dict(batch)})

    def queue(self, state, start=None, nodes="", comment=ASKS, **fields):
        defaults = {"IsBatch": 1, "MayRequeue": 1, "Restarts": 0}
        self.queued = [{**self._row(state, start, None, nodes, comment or "(null)"), **defaults, **fields}]

    def log(self, event, start, at, node="", detail="", uid=UID):
        self.count += 1
        run = RunKey("7", 7, uid, "ada", T0 + start)
        audit.append_events(self.folder / "audit", [AuditEvent(self.count, T0 + at, event, node, detail, None, run)])

    def restart(self, start, at, next_start):
        self.log("job-hit", start, at, "a2", XID)
        self.log("job-requeued", start, at + 1, "a2", "without a2")
        if next_start:
            self.log("job-restarted", start, next_start + 1, "a2", "on a1")

    def run_slurm(self, command, *options, **_):
        for option in options:
            if option.startswith("--delimiter=") and self.has_accounting:
                return self._printed(self.recorded, runs._SACCT_FIELDS.split(","), option.partition("=")[2])
            if option.startswith("--Format="):
                return self._printed(self.queued, runs._SQUEUE_FIELDS, option.rpartition(":0")[2])
        if "--batch-script" in options:
            return f"---\n{self.script}"
        raise SlurmError("Slurm accounting storage is disabled")

    def _printed(self, rows, names, mark):
        return "".join("".join(f"{row.get(name, '')}{mark}" for name in names) + "\n" for row in rows)

    def tell(self, uid=UID, restart_jobs=True):
        """Its nodes were watched and healthy, and it was too short for samples."""
        settings = ServiceSettings(state_dir=str(self.folder), restart_jobs=restart_jobs)
        service = JobService(settings, lambda *which: audit.read_since(self.folder / "audit", *which))
        with closing(service.history):
            facts = from_json(JobFacts, json.loads(json.dumps(to_json(service.facts_for(uid, "7")))))
        facts = replace(facts, nodes=dict.fromkeys(facts.nodes, NodeFacts()), now=T0 + 170)
        diagnosis = diagnose(facts, read_own(facts))
        return {**diagnosis.to_json(), "text": as_text(diagnosis)}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(runs, "run_slurm", (cluster := Cluster(tmp_path)).run_slurm)
    monkeypatch.setattr("gpufleet.jobs.log_files._created_at", lambda path: T0)
    return cluster


def checks(told):
    return [(finding["check"], finding["status"]) for finding in told["findings"]]


@pytest.mark.parametrize("first_state", ["REQUEUED", "NODE_FAIL"])
def test_a_job_that_was_restarted_and_completed_is_ok_and_each_run_is_told(cluster, first_state):
    cluster.record(first_state, 0, 61, "a[1-2]")
    cluster.record("COMPLETED", 83, 150, "a[1,3]")
    cluster.restart(0, 60, 83)
    (cluster.folder / "slurm-7.out").write_text(
        "slurmstepd: error: *** JOB 7 ON a1 CANCELLED AT 10:15 DUE TO JOB REQUEUE ***\n"
        "[rank1]: RuntimeError: CUDA error: uncorrectable ECC error encountered\nstep 9 loss 0.1\n"
    )
    told = cluster.tell()
    assert (told["status"], told["cause"], told["notes"]) == ("ok", "none", [])
    assert told["verdict"].startswith("The job needed 1 restart.")
    assert [(run["state"], run["nodes"], run["ended_by"], run["restart_s"]) for run in told["runs"]] == [
        (first_state, "a[1-2]", f"fault on a2: {XID}", 23),
        ("COMPLETED", "a[1,3]", None, None),
    ]
    assert f"run 1    {first_state} after 61 s on a[1-2]" in told["text"]
    assert "restarted: on a1\n  run 2    COMPLETED" in told["text"]


@pytest.mark.parametrize(
    ("script_ended_at", "exit_code", "expected"),
    [
        (50, "0:0", ("FAILED", "3:0", T0 + 50)),
        (61, "3:0", ("FAILED", "3:0", T0 + 61)),
        (61, "0:0", ("REQUEUED", "0:0", T0 + 61)),
        (63, "0:0", ("REQUEUED", "0:0", T0 + 61)),
    ],
)
def test_a_run_that_failed_before_its_requeue_keeps_its_state_and_end(cluster, script_ended_at, exit_code, expected):
    cluster.record("REQUEUED", 0, 61, batch={"State": "FAILED", "End": T0 + script_ended_at, "ExitCode": "3:0"})
    cluster.recorded[0]["ExitCode"] = exit_code
    cluster.record("COMPLETED", 83, 150)
    first = cluster.tell()["runs"][0]
    assert (first["state"], first["exit_code"], first["ended_at"]) == expected


@pytest.mark.parametrize("has_accounting", [True, False])
def test_a_job_that_waits_for_its_next_run_is_not_told_to_submit_again(cluster, has_accounting):
    cluster.has_accounting = has_accounting
    cluster.record("REQUEUED", 0, 61)
    cluster.queue("PENDING", Restarts=1)
    cluster.restart(0, 60, None)
    told = cluster.tell()
    assert (told["cause"], [run["state"] for run in told["runs"]]) == ("hardware", ["REQUEUED"])
    assert "will run again" in told["text"]
    assert "waits for its next run" in told["notes"][0]


@pytest.mark.parametrize(("restarts", "starts"), [(3, [0, 40, 83]), (1, [40, 83])])
def test_without_accounting_the_events_give_the_earlier_runs(cluster, restarts, starts):
    cluster.has_accounting = False
    cluster.restart(-90_000, -89_000, -88_000)  # of an older job
    cluster.restart(0, 20, 40)
    cluster.restart(40, 60, 83)
    cluster.queue("RUNNING", 83, "a1", Restarts=restarts)
    assert [run["started_at"] - T0 for run in cluster.tell()["runs"]] == starts


@pytest.mark.parametrize("has_accounting", [True, False])
def test_a_reused_id_inherits_no_history(cluster, has_accounting):
    cluster.has_accounting = has_accounting
    cluster.record("REQUEUED", 0, 61)
    cluster.restart(0, 60, 83)
    cluster.restart(83, 84, None)
    cluster.log("hang", 90, 95, detail="another user's", uid=UID + 1)
    cluster.queue("RUNNING", 90, "a1")
    told = cluster.tell()
    assert ([(run["run"], run["events"]) for run in told["runs"]], told["status"]) == ([(1, [])], "ok")


def test_another_user_is_told_nothing(cluster):
    cluster.record("FAILED", 0, 61)
    with pytest.raises(UserError, match="belongs to another user"):
        cluster.tell(UID + 1)


@pytest.mark.parametrize("is_on", [True, False])
def test_a_job_that_was_hit_and_did_not_ask_is_told_the_line_to_add(cluster, is_on):
    cluster.record("FAILED", 0, 61, comment="my sweep")
    cluster.log("job-hit", 0, 60, "a1", XID)
    told = cluster.tell(restart_jobs=is_on)
    assert checks(told) == [("hardware", "fail")]
    assert told["notes"][0].endswith(": #SBATCH --comment=gpufleet:restart")
    assert ("Restarts are off" in told["text"]) is not is_on


def test_it_says_why_a_job_was_not_restarted(cluster):
    cluster.record("FAILED", 0, 61)
    cluster.log("job-hit", 0, 60, "a1", XID)
    cluster.log("not-restarted", 0, 62, "a1", "the cap is reached")
    assert "not restarted: the cap is reached" in cluster.tell()["text"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"comment": "gpufleet:restrat"}, "'restrat' in its --comment is not understood"),
        ({"MayRequeue": 0}, "may not be requeued"),
        ({"IsBatch": 0}, "srun or salloc"),
    ],
)
def test_a_request_that_cannot_work_is_told(cluster, fields, words):
    cluster.queue("RUNNING", 100, "a1", **fields)
    told = cluster.tell()
    assert (checks(told), told["cause"]) == ([("restart-request", "warn")], "job")
    assert words in told["text"]


def test_a_bad_request_is_told_while_the_job_waits_and_after_slurm_has_forgotten_it(cluster):
    cluster.queue("PENDING", comment="gpufleet:hang=10")
    assert ("restart-request", "warn") in checks(cluster.tell())
    cluster.queued, cluster.script = [], f"#!/bin/bash\n#SBATCH --no-requeue\n#SBATCH --comment={ASKS}\n"
    cluster.record("FAILED", 0, 61, comment="")
    told = cluster.tell()
    assert (checks(told), told["cause"]) == ([("unexplained", "unknown"), ("restart-request", "warn")], "unknown")
    assert "script, line 2: #SBATCH --no-requeue" in told["text"]


def test_a_batch_job_whose_script_never_began_is_not_taken_for_srun(cluster):
    cluster.record("NODE_FAIL", 0, 61, batch=None)
    cluster.recorded[0]["SubmitLine"] = "/usr/bin/sbatch train.sh"
    assert checks(cluster.tell()) == [("node-failure", "fail")]


@pytest.mark.parametrize("fields", [{}, {"comment": "", "MayRequeue": 0}, {"comment": "a note", "IsBatch": 0}])
def test_an_untroubled_job_gets_no_story(cluster, fields):
    cluster.queue("RUNNING", 100, "a1", **fields)
    told = cluster.tell()
    assert (told["status"], told["notes"], "run 1" in told["text"]) == ("ok", [], False)


@pytest.mark.parametrize(("kind", "cause"), [("hang", "unknown"), ("straggler", "hardware")])
def test_a_hang_or_a_straggler_is_a_finding_only_while_it_lasts(cluster, kind, cause):
    cluster.queue("RUNNING", 100, "a1")
    cluster.log(kind, 100, 120, "a1", "rank 3")
    told = cluster.tell()
    assert (checks(told), told["cause"]) == ([(kind, "warn")], cause)
    cluster.log(f"{kind}-ended", 100, 130, "a1")
    told = cluster.tell()
    assert (checks(told), "on a1: rank 3" in told["text"]) == ([], True)


def test_a_hang_that_ends_with_the_job_is_what_ended_it(cluster):
    cluster.record("TIMEOUT", 0, 100)
    cluster.log("hang", 0, 50, "a1", "rank 3")
    cluster.log("hang-ended", 0, 101, "a1")
    told = cluster.tell()
    assert (told["runs"][0]["ended_by"], told["cause"]) == ("hang on a1: rank 3", "unknown")


def test_runs_keep_their_numbers_when_the_first_are_left_out(cluster):
    for start in range(13):
        cluster.record("REQUEUED", start * 10, start * 10 + 5)
    told = cluster.tell()
    assert [run["run"] for run in told["runs"]] == list(range(3, 14))
    assert told["text"].count("the restart took 5 s") == 10


def test_a_damaged_audit_log_is_missing_data(cluster):
    cluster.record("COMPLETED", 0, 61)
    (cluster.folder / "audit").write_text("damaged\n")
    told = cluster.tell()
    assert (told["status"], "hangs and restarts" in told["text"]) == ("unknown", True)
