"""A job's comment, squeue's text, the earlier log, and a node's port."""

import errno
import re
import socket
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.common import process
from gpufleet.jobs import earlier_log
from gpufleet.jobs.comment import JobRequest, parse_comment
from gpufleet.slurm import reachability, requeue, running, runs

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=50)
MARK = "<0123456789abcdef>"
ROW = {
    **dict.fromkeys(running._FIELDS, "N/A"),
    "JobID": "12",
    "JobArrayID": "12",
    "UserID": "2001",
    "UserName": "ada",
    "State": "RUNNING",
    "NodeList": "a[1-2]",
    "StartTime": "100",
    "EndTime": "900",
    "Comment": "(null)",
    "exit_code": "0:0",
}


def parsed(*changes):
    rows = ({**ROW, **change} for change in changes)
    return running.parse_jobs("".join(MARK.join(row.values()) + MARK + "\n" for row in rows), MARK)


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("gpufleet:restart", JobRequest(True)),
        ("gpufleet:restart,hang=10m", JobRequest(True, 600)),
        ("team a; gpufleet:hang=30s,restart and more", JobRequest(True, 30)),
        ("gpufleet:hang=2h", JobRequest(False, 7200)),
        ("", JobRequest()),
        ("restart", JobRequest()),
        ("no-gpufleet:restart", JobRequest()),
    ],
)
def test_a_comment(comment, expected):
    assert parse_comment(comment) == expected


@pytest.mark.parametrize("word", ["hang=10", "hang=0s", "hang=1.5m", "hang=\u0663m", "restarts", "no-restart"])
def test_a_word_that_is_not_understood_is_named_and_asks_for_nothing(word):
    request = parse_comment(f"gpufleet:{word}")
    assert (request.restart, request.hang_s) == (False, None)
    assert word in request.problem


@SEEDED
@given(st.text(), st.text(), st.sampled_from(" ;\n"), st.integers(1, 99_999))
def test_other_text_in_a_comment_changes_nothing(before, after, gap, minutes):
    assert parse_comment(before + after) == JobRequest()
    assert parse_comment(f"{before}{gap}gpufleet:restart,hang={minutes}m{gap}{after}") == JobRequest(True, 60 * minutes)


def test_the_shipped_job_is_seen_to_hang_well_before_pytorch_ends_it():
    example = Path(__file__).parents[3] / "benchmark/jobs/resumable"
    comment = re.search(r"^#SBATCH --comment=(.*)", example.with_suffix(".sbatch").read_text(), re.MULTILINE)[1]
    timeout = re.search(r"init_process_group\(.*timedelta\(minutes=(\d+)", example.with_suffix(".py").read_text())
    assert 2 * parse_comment(comment).hang_s <= (60 * int(timeout[1]) if timeout else 600)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, {"id": "12", "hosts": ["a1", "a2"], "comment": "", "started_at": 100, "ended_at": 0}),
        ({"State": "PENDING", "NodeList": ""}, {"hosts": [], "started_at": 0, "ended_at": 0}),
        ({"State": "FAILED", "exit_code": "93:0"}, {"ended_at": 900, "exit_code": 93}),
        ({"exit_code": "0:9"}, {"exit_code": 137}),
        ({"exit_code": "23808"}, {"exit_code": 93}),
        ({"exit_code": "134"}, {"exit_code": 134}),  # SIGABRT, with a core dump
        ({"JobArrayID": "10_3"}, {"id": "10_3", "number": 12}),
        ({"HetJobID": "11", "HetJobOffset": "1"}, {"id": "11+1", "leader": 11}),
        ({"BatchFlag": "0", "Requeue": "0"}, {"is_batch": False, "may_requeue": False}),
        ({"TimeUsed": "2-03:01:05"}, {"elapsed_s": 183_665}),
    ],
)
def test_a_job_in_squeue(change, expected):
    (job,) = parsed(change)
    assert {name: getattr(job, name) for name in expected} == expected


@SEEDED
@given(st.lists(st.text().filter(lambda text: text not in running._NOTHING), max_size=4))
def test_names_and_comments_stay_text(texts):
    jobs = parsed(*({"Name": text, "Comment": text} for text in texts))
    assert [(job.number, job.name, job.comment) for job in jobs] == [(12, text, text) for text in texts]


class Logs:
    """The rename really runs, without the change of user."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.script, self.appends, self.outputs, self.users = folder, "", False, [], set()
        self.job = running.Job("12", 12, 2001, "ada", "PENDING", restarts=1, gid=100)
        run = process.run

        def run_as_self(argv, *arguments, **options):
            self.users.add(tuple(argv[:3]))
            return run(argv[argv.index("sh") :], *arguments, **options)

        monkeypatch.setattr(process, "run", run_as_self)
        monkeypatch.setattr(runs, "read_runs", lambda _: [runs.JobRun("12", 12, 2001, **self.paths())])
        monkeypatch.setattr(runs, "read_script", lambda run: f"#!/bin/sh\n#SBATCH {self.script}\n")
        monkeypatch.setattr(runs, "appends_to_logs", lambda: self.appends)
        monkeypatch.setattr(requeue, "set_output", lambda job, path: self.outputs.append(path))

    def paths(self):
        return {"folder": str(self.folder), "outputs": self.outputs[-1:]}

    def keep(self, restarts=1, **files):
        for name, text in files.items():
            (self.folder / name).write_text(text)
        earlier_log.keep_earlier_log(replace(self.job, restarts=restarts), "a1")
        return {path.name: path.read_text() for path in self.folder.iterdir()}


@pytest.fixture
def logs(tmp_path, monkeypatch):
    return Logs(tmp_path, monkeypatch)


def test_case_a_requeue_wipes_the_log(logs):
    logs.script = "-o out -e err-%N"
    kept = {"out.run1": "first", "err-a1.run1": "error"}
    assert logs.keep(out="first", **{"err-a1": "error"}) == logs.keep() == kept
    assert logs.keep(2, out="second") == {**kept, "out.run2": "second"}
    assert (logs.outputs, logs.users) == ([], {("setpriv", "--reuid=2001", "--regid=100")})


@pytest.mark.parametrize(
    ("mode", "appends", "name"),
    [("", True, "out"), ("--open-mode=append", False, "out"), ("--open-mode=truncate", True, "out.run1")],
)
def test_a_log_that_slurm_appends_to_stays(logs, mode, appends, name):
    logs.script, logs.appends = f"-o out {mode}", appends
    assert logs.keep(out="first") == {name: "first"}


def test_an_older_jobs_kept_log_is_not_overwritten(logs):
    logs.script = "-o out"
    assert sorted(logs.keep(out="new", **{"out.run1": "old"}).values()) == ["new", "old"]


def test_if_the_controller_lacks_the_log_the_next_run_writes_to_another(logs):
    for restarts in (1, 1, 2):
        logs.keep(restarts)
    assert [Path(path).name for path in logs.outputs] == [f"slurm-12.out.run{run}" for run in (2, 2, 3)]


def test_output_to_dev_null_stays_there(logs):
    logs.script = "-o /dev/null"
    assert (logs.keep(), logs.outputs) == ({}, [])


@pytest.mark.parametrize(
    ("error", "is_silent"),
    [
        (socket.timeout(), True),
        (OSError(errno.EHOSTUNREACH, "No route to host"), True),
        (ConnectionRefusedError(errno.ECONNREFUSED, "slurmd is stopped"), False),
        (OSError(errno.ENETUNREACH, "this host has no network"), False),
        (socket.gaierror(socket.EAI_AGAIN, "DNS is down"), False),
    ],
)
def test_only_a_host_that_gives_no_answer_is_silent(monkeypatch, error, is_silent):
    def connect(*_):
        raise error

    monkeypatch.setattr(socket, "create_connection", connect)
    assert reachability.is_silent("127.0.0.1", 6818) is is_silent


def test_a_node_is_probed_at_slurms_address_and_port_for_it(monkeypatch):
    nodes = "NodeName=a1 Arch=x86_64\n   CPUTot=8\n   NodeAddr=a1-ib NodeHostName=a1 Version=24.11\n\n"
    nodes += "NodeName=a2 Arch=x86_64\n   NodeAddr=a2-ib NodeHostName=a2 Port=7000 Version=24.11\n"
    monkeypatch.setattr(reachability, "run_slurm", lambda *argv: nodes)
    monkeypatch.setattr(reachability.running_config, "setting", {"SlurmdPort": "6818"}.get)
    for name, place in {"a1": ("a1-ib", 6818), "a2": ("a2-ib", 7000)}.items():
        monkeypatch.setattr(reachability, "is_silent", lambda *probed, place=place: probed == place)
        assert reachability.unreachable(["a1", "a2"]) == {name}
