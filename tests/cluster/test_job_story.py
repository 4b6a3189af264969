"""A fault under a real job, as its owner and the admins are told of it: gpufleet job, the alert, and the mail."""

import json
import re
import shlex

import pytest

from .health_service import draining

pytestmark = pytest.mark.thorough

MAILBOX = "/var/tmp/test-mail"
# In place of MailProg. slurmctld runs it too, for its own mail.
MAIL = f"""#!/bin/sh
case $2 in gpufleet:*) ;; *) exit 0;; esac
{{ echo "from $(id -un) to $3"; grep NoNewPrivs /proc/self/status; echo "$2"; cat; }} >> {MAILBOX}/mail
"""
FIRST_RUN_WAITS = '[ -n "$SLURM_RESTART_COUNT" ] || sleep 400'


@pytest.fixture
def mailbox(node):
    ctl = node("ctl")
    program = re.search(r"^MailProg *= (\S+)", ctl.check_output("scontrol show config"), re.MULTILINE)[1]
    assert not ctl.file(program).exists
    ctl.check_output(f"install -d -m 777 {MAILBOX} && install -m 666 /dev/null {MAILBOX}/mail")
    ctl.check_output(f"printf %s {shlex.quote(MAIL)} > {program} && chmod 755 {program}")
    yield lambda: ctl.file(f"{MAILBOX}/mail").content_string
    ctl.check_output(f"rm -r {program} {MAILBOX}")


@pytest.fixture
def submit(lab, node):
    with draining(node, restart_jobs=True):
        try:
            yield lambda options: lab.as_user(
                "user1", f"sbatch --parsable -J told -o /dev/null -t 9 {options} --wrap {shlex.quote(FIRST_RUN_WAITS)}"
            ).stdout.strip()
        finally:
            node("ctl").run("scancel --user=user1 --name=told")
            lab.clear_all()


def story(lab, number):
    return json.loads(lab.as_user("user1", f"gpufleet job {number} --json").stdout)


def test_a_restart_is_told_to_the_owner_and_the_admins_and_to_nobody_else(lab, node, submit, mailbox, eventually):
    ctl = node("ctl")
    number = submit("--gres=gpu:4 --comment=gpufleet:restart --mail-type=FAIL --mail-user=one@lab.invalid")
    bad = eventually(lambda: ctl.check_output(f"squeue --noheader --states=running --jobs={number} --format=%N"))

    def alerts():
        return json.loads(ctl.check_output(f"amtool alert query --output=json alertname=HealthFailed node={bad}"))

    def named_on_the_node():
        return f'slurm_node="{bad}",minor="0",user="user1"' in ctl.check_output(
            "cat /var/lib/gpufleet/metrics-*/*.prom"
        )

    eventually(lambda: named_on_the_node() and not alerts(), timeout_s=90)
    ctl.check_output("sleep 8")  # two scrapes, so that Prometheus knows of the job
    lab.inject(bad, "xid79")
    [alert] = eventually(alerts)
    assert f"It hit job {number} of user1 (" in alert["annotations"]["summary"]
    assert "user" not in alert["labels"]

    def all_is_told():
        told = story(lab, number)
        is_in_database = told["runs"][0]["nodes"]  # slurmdbd is some seconds behind
        is_over = is_in_database and [run["state"] for run in told["runs"][1:]] == ["COMPLETED"]
        return is_over and "job-restarted" in [each["event"] for each in told["runs"][0]["events"]] and told

    told = eventually(all_is_told, timeout_s=120, interval_s=2)
    first, second = told["runs"]
    assert (first["nodes"], second["nodes"] != bad, "Xid 79" in first["ended_by"]) == (bad, True, True)
    assert 0 < first["restart_s"] < 120
    assert told["cause"] != "hardware"

    ctl.check_output("systemctl restart gpufleet-controller")
    mail = eventually(mailbox, timeout_s=90, interval_s=2)
    assert mail.split()[:6] == ["from", "slurm", "to", "one@lab.invalid", "NoNewPrivs:", "0"]
    ctl.check_output("systemctl restart gpufleet-controller && sleep 8")
    assert mailbox().count(f"job {number}: fault") == 1
    hit = f'job_id="{number}",user="user1",outcome="runs again"'
    assert hit in ctl.file("/var/lib/gpufleet/metrics-private/job-events.prom").content_string

    seen = lab.as_user("user2", f"gpufleet job {number}; gpufleet status --json; gpufleet status {bad} --json").stdout
    assert '"history"' in seen
    assert not re.search("user1|job-hit|job-requeued", seen)
    search = "grep -rlas --exclude=homes.json user1 /var/lib/gpufleet /run/gpufleet-controller"  # that lists all users
    assert ctl.run(f"runuser -u user2 -- {search}").stdout == ""


def test_a_request_that_cannot_work_is_told_from_slurms_own_record(lab, submit):
    numbers = {
        "is not understood": submit("--comment=gpufleet:restrat"),
        "may not be requeued": submit("--comment=gpufleet:restart --no-requeue"),
    }
    for words, number in numbers.items():
        [finding] = [each for each in story(lab, number)["findings"] if each["check"] == "restart-request"]
        assert words in finding["summary"]


def test_a_run_that_failed_stays_failed_when_it_is_requeued(lab, node, eventually):
    ctl = node("ctl")
    number = lab.as_user("user1", "sbatch --parsable -o /dev/null -t 1 --wrap 'exit 3'").stdout.strip()
    try:
        [before] = eventually(lambda: [run for run in story(lab, number)["runs"] if run["state"] == "FAILED"])
        ctl.check_output(f"sleep 3 && scontrol requeuehold {number} && sleep 8")  # until slurmdbd has it
        told = story(lab, number)
        [after] = told["runs"]
        assert (after["state"], after["exit_code"]) == ("FAILED", "3:0")
        assert abs(after["ended_at"] - before["ended_at"]) <= 1
        assert "waits for its next run" in told["notes"][-1]
    finally:
        ctl.run(f"scancel {number}")
