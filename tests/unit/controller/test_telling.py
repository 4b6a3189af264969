"""From the audit log to the metrics that alerts read, and to the owners' mail."""

import json
import logging
import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.common import process
from gpufleet.common.convert import to_json
from gpufleet.controller import audit, job_mail, job_metrics
from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.errors import UserError
from gpufleet.jobs.events import JobEvent, RunKey
from gpufleet.slurm import mail
from gpufleet.slurm.command import SlurmError
from gpufleet.slurm.running import Job

JOB = Job("7", 7, 2001, "ada", comment="gpufleet:restart", nodes="n1", started_at=1_600_000_000)


def write_log(path, events, tail=b""):
    path.write_bytes(b"".join(json.dumps({"version": 1, **to_json(each)}).encode() + b"\n" for each in events) + tail)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from([0, 7, 77]), st.text(max_size=40)), max_size=12),
    st.integers(0, 12),
    st.sampled_from([0, 7]),
    st.integers(20, 900),
    st.sampled_from([b"", b'{"version": 1, "cut o']),
)
def test_reading_backwards_gives_what_reading_forwards_does(tmp_path_factory, entries, first, number, size, tail):
    events = [
        AuditEvent(at, at * 1000.0, "hang", "", text, None, RunKey("", job, 1, "", 0) if job else None)
        for at, (job, text) in enumerate(entries)
    ]
    write_log(path := tmp_path_factory.mktemp("audit") / "log", events, tail)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(audit, "_SEARCH_BYTES", size)
        found = audit.read_since(path, first * 1000, number)
    assert found == [each for each in events[first:] if not number or (each.job and each.job.number == number)]


@pytest.mark.parametrize("number", [0, 7])
def test_only_the_end_of_a_long_log_is_read(tmp_path, number):
    run = RunKey.of(JOB)
    write_log(
        log := tmp_path / "log", [AuditEvent(at, at * 1e3, "hang", "", "x" * 4000, None, run) for at in range(999)]
    )

    def bytes_read():
        return int(Path("/proc/thread-self/io").read_text().split()[1])

    before = bytes_read()
    assert len(audit.read_since(log, 997_000, number)) == 2
    assert bytes_read() - before < log.stat().st_size / 20


class Teller:
    """The two threads, one round at a time."""

    def __init__(self, cluster, monkeypatch):
        self.cluster, self.jobs, self.sent = cluster, [JOB], []
        self.wish = mail.MailWish("ada@lab", frozenset({"FAIL"}))
        self.private = Path(f"{cluster.folder}-private")
        self.private.mkdir()
        for module in (job_mail, job_metrics):
            monkeypatch.setattr(module, "read_jobs", self.read_jobs)
        monkeypatch.setattr(mail, "read_wish", lambda number: self.wish)
        monkeypatch.setattr(mail, "send", lambda *letter: self.sent.append(letter))
        self.restart()

    def read_jobs(self):
        if self.jobs is None:
            raise SlurmError("squeue gave no answer")
        return self.jobs

    def restart(self, restarts_are_on=False):
        self.cluster.restart()
        read = self.cluster.controller.events_since
        self._metrics = job_metrics.JobMetrics(self.cluster.folder, read)
        self._mail = job_mail.JobMail(self.cluster.memory_folder / "outbox.json", read, restarts_are_on)
        self.wait()

    def log(self, *events, job=JOB, node="n1", detail="Xid 79"):
        for event in events:
            self.cluster.controller.state.log_job(JobEvent(event), RunKey.of(job), node, detail, self.cluster.now)
        self.cluster.controller.save()

    def wait(self, *pauses):
        for seconds in pauses or (1,):
            self.cluster.now += seconds
            self._mail.run_round(self.cluster.now)

    def series(self, name, after_s=0):
        self.cluster.now += after_s
        self._metrics.export(self.cluster.now)
        lines = (self.private / "job-events.prom").read_text().splitlines()
        return [line.removeprefix(f"gpufleet_job_{name}") for line in lines if line.startswith(f"gpufleet_job_{name}")]


@pytest.fixture
def teller(cluster, monkeypatch):
    return Teller(cluster, monkeypatch)


def test_a_hit_is_named_with_its_outcome_over_a_restart_until_the_node_is_back(cluster, teller):
    cluster.check("n1", "xid79")
    teller.log("job-hit")
    assert teller.series("hit_info") == ['{slurm_node="n1",job_id="7",user="ada",outcome="not restarted"} 1']
    teller.log("job-requeued", "job-restarted")
    teller.restart()
    assert teller.series("hit_info") == ['{slurm_node="n1",job_id="7",user="ada",outcome="runs again"} 1']
    assert '{event="job-restarted"} 1' in teller.series("events_last_day")
    assert teller.series("hit_info", 7200)
    cluster.check("n1", times=4)
    assert (cluster.drained, teller.series("hit_info")) == (set(), [])
    cluster.check("n1", "xid79")
    assert (cluster.drained, teller.series("hit_info")) == ({"n1"}, [])


def test_a_hit_on_a_node_that_never_left_service_is_named_for_an_hour(teller):
    teller.log("job-hit")
    assert [len(teller.series("hit_info", pause)) for pause in (3000, 1000)] == [1, 0]


def test_only_the_private_folder_has_names(cluster, teller, caplog):
    caplog.set_level(logging.INFO)
    cluster.check("n1", "xid79")
    teller.log(*JobEvent, detail="a secret")
    assert teller.series("hit_info")
    cluster.wait()
    public = [json.dumps(cluster.status(node, uid=2002)) for node in (None, "n1")]
    public += [path.read_text() for path in cluster.folder.glob("*.prom")]
    assert not [text for text in public if "ada" in text or "secret" in text]
    assert "ada" not in caplog.text


def test_no_names_are_written_without_the_private_folder(cluster, teller):
    teller.private.rmdir()
    teller.log("job-hit")
    job_metrics.JobMetrics(cluster.folder, cluster.controller.events_since).export(cluster.now)
    assert not teller.private.exists()


@pytest.mark.parametrize(("event", "name"), [("job-hit", "hit_info"), ("not-restarted", "trouble_info")])
def test_the_series_are_bounded_and_none_is_written_twice(teller, monkeypatch, event, name):
    monkeypatch.setattr(job_metrics, "_MAX_SERIES", 5)
    for number in range(9):
        for started_at in (1, 2):
            teller.log(event, event, job=replace(JOB, id=str(number), number=number, started_at=started_at))
    assert [line.partition('job_id="')[2][0] for line in teller.series(name)] == list("45678")


@pytest.mark.parametrize("kind", ["hang", "straggler"])
def test_trouble_lasts_over_a_restart_and_an_outage_until_it_or_the_job_ends(teller, kind):
    teller.log(kind)
    teller.restart()
    assert len(teller.series("trouble_info", 86400)) == 1
    teller.log(f"{kind}-ended")
    assert teller.series("trouble_info") == []
    teller.log(kind)
    teller.jobs = None
    assert len(teller.series("trouble_info", 60)) == 1
    teller.jobs = [replace(JOB, started_at=JOB.started_at + 1)]  # another job with its number
    assert teller.series("trouble_info", 60) == []


def test_each_slow_gpu_of_a_node_ends_by_itself(teller):
    for gpu in (1, 10):
        teller.log("straggler", detail=f"GPU {gpu} on n1 is slow")
    assert len(teller.series("trouble_info")) == 2
    teller.log("straggler-ended", detail="GPU 1 on n1 keeps up")
    assert ["GPU 10" in line for line in teller.series("trouble_info")] == [True]
    teller.log("straggler-ended", detail="the run has ended")
    assert teller.series("trouble_info") == []


@pytest.mark.parametrize("events", [["hang", "job-requeued", "hang-ended", "job-restarted"], ["not-restarted"]])
def test_trouble_that_is_over_is_shown_long_enough_for_an_alert(teller, events):
    teller.log(*events)
    teller.jobs = []
    assert [len(teller.series("trouble_info", pause)) for pause in (3000, 1000)] == [1, 0]


def test_a_fault_and_its_restart_are_one_mail_also_over_restarts_of_the_service(teller):
    teller.log("job-hit", "job-requeued")
    teller.wait(20)
    teller.restart()
    teller.log("job-restarted", detail="on n2")
    teller.wait(5)
    teller.jobs = []  # Slurm has forgotten it
    teller.wait(40)
    teller.restart()
    teller.wait(700, 700)
    [(address, subject, body)] = teller.sent
    assert (address, subject) == ("ada@lab", "gpufleet: what happened to job 7")
    lines = [line.partition("job 7: ")[2] for line in body.splitlines()[:4]]
    assert lines == ["fault on n1: Xid 79", "requeued: Xid 79", "restarted: on n2", ""]


@pytest.mark.parametrize(
    ("comment", "types", "restarts_are_on", "mails"),
    [
        ("", "FAIL", False, 0),
        ("", "FAIL", True, 1),
        ("gpufleet:hang=10m", "BEGIN,REQUEUE", False, 1),
        ("gpufleet:restart", "BEGIN", True, 0),
        ("gpufleet:restart", "", True, 0),
    ],
)
def test_who_gets_mail(teller, comment, types, restarts_are_on, mails):
    teller.jobs = [replace(JOB, comment=comment)]
    teller.wish = types and mail.MailWish("ada", frozenset(types.split(",")))
    teller.restart(restarts_are_on)
    teller.log("job-hit")
    teller.wait(1, 60)
    assert ["--comment=gpufleet:restart" in body for _, _, body in teller.sent] == [True] * mails


def test_the_next_owner_of_a_number_gets_no_mail(teller):
    teller.jobs = [replace(JOB, uid=2002)]
    teller.log("job-hit")
    teller.wait(1, 60)
    assert teller.sent == []


@pytest.mark.parametrize("is_first_start", [True, False])
def test_no_backlog_is_mailed(cluster, teller, is_first_start):
    teller.log("job-hit")
    if is_first_start:
        (cluster.memory_folder / "outbox.json").unlink()
    else:
        cluster.now += 4000
    teller.restart()
    teller.wait(60, 60)
    assert teller.sent == []


def test_an_event_waits_while_slurm_does_not_answer(teller):
    teller.log("job-hit")
    teller.jobs = None
    with pytest.raises(SlurmError):
        teller.wait()
    teller.jobs = [JOB]
    teller.wait(1, 60)
    assert len(teller.sent) == 1


def test_a_kill_while_a_mail_is_sent_does_not_repeat_it(teller, monkeypatch):
    teller.log("job-hit")
    with monkeypatch.context() as patch:
        patch.setattr(mail, "send", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            teller.wait(1, 60)
    teller.restart()
    teller.wait(700)
    assert teller.sent == []


def test_an_array_and_a_flapping_gpu_are_no_flood(teller):
    teller.jobs = [replace(JOB, id=f"7_{task}", number=100 + task) for task in range(60)]
    for job in teller.jobs:
        teller.log("job-hit", job=job)
    for _ in range(40):
        teller.wait(100)
        teller.log("straggler", "straggler-ended", job=teller.jobs[0])
    first, second = teller.sent
    assert (first[1], "left out: 11" in first[2]) == ("gpufleet: what happened to job 7_0 and 49 more", True)
    assert second[2].count("slow GPU") == 2


def test_the_next_mail_to_an_address_waits_ten_minutes(teller):
    for event in ("hang", "hang-ended"):
        teller.log(event)
        teller.wait(1, 60, 100)
    teller.restart()
    assert len(teller.sent) == 1
    teller.wait(400)
    assert len(teller.sent) == 2


def test_text_in_an_event_begins_no_line(teller):
    teller.log("hang", detail="x\n~! touch file\r\nBcc: eve")
    teller.wait(1, 60)
    assert "x ~! touch file Bcc: eve\n" in teller.sent[0][2]


def test_the_wish_is_that_of_the_task_and_not_of_its_name():
    text = "JobId=8 ArrayJobId=7\n   MailUser=other MailType=END\n\nJobId=7 ArrayJobId=7 JobName=x\n"
    text += "   MailUser=name MailType=END\n   MailUser=ada@lab MailType=FAIL,REQUEUE\n   \n\n"
    assert mail.parse_wish(text, 7) == ("ada@lab", {"FAIL", "REQUEUE"})
    assert mail.parse_wish("JobId=7 JobName=x\n   Power=\n", 7) is None


@pytest.fixture
def started(monkeypatch):
    """The commands that were run."""
    started = []
    monkeypatch.setattr(process, "run", lambda argv, *_: started.append(argv) or process.Output(0, "", ""))
    monkeypatch.setattr(mail, "setting", {"MailProg": "/bin/sh", "SlurmUser": "slurm(64030)"}.get)
    return started


@pytest.mark.parametrize(
    "address", ["-froot", "a,-f", "|id", "/etc/x", "./x", "+x", "a b", "a\n", "a@b\nBcc: c", "$HOME", "a%n", "", "ä"]
)
def test_an_address_that_mail_could_read_as_something_else_gets_nothing(started, address):
    mail.send(address, "subject", "body")
    assert started == []


@pytest.mark.parametrize(("slurm_user", "runs_as"), [("slurm(64030)", "slurm"), ("root(0)", "nobody")])
def test_mailprog_runs_outside_the_sandbox_and_never_as_root(started, monkeypatch, slurm_user, runs_as):
    monkeypatch.setattr(mail, "setting", {"MailProg": "/bin/sh", "SlurmUser": slurm_user}.get)
    mail.send("a.b+c@lab.example,ada", "subject", "body")
    [argv] = started
    assert (argv[0], argv[-4:]) == ("systemd-run", ["/bin/sh", "-s", "subject", "a.b+c@lab.example,ada"])
    assert f"--uid={runs_as}" in argv


def test_a_missing_mailprog_is_no_error_and_a_failing_one_is(started, monkeypatch):
    monkeypatch.setattr(process, "run", lambda *_: process.Output(1, "", "no relay\n"))
    with pytest.raises(UserError, match="/bin/sh failed: no relay"):
        mail.send("ada", "subject", "body")
    monkeypatch.setattr(mail, "setting", {"MailProg": f"{os.devnull}/mail", "SlurmUser": "slurm(1)"}.get)
    mail.send("ada", "subject", "body")
