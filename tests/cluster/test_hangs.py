"""Hangs and stragglers of real jobs. For the hangs, the agents keep the inventory's interval of a minute."""

import json
import shlex
import time

import pytest

from .health_service import restart_agents

pytestmark = pytest.mark.thorough

FOLDER = "/home/user1/watched"
AUDIT_LOG = "/var/lib/gpufleet/controller/audit.jsonl"
LIMIT_S = 30
ASKS = f"#SBATCH --comment=gpufleet:hang={LIMIT_S}s --mem=100"
TWO_NODES = f"{ASKS} --nodes=2 --ntasks-per-node=1"
SECOND_RANK = 'while sleep 2; do test "$SLURM_PROCID" = 0 || {}; done'
WRITES = f"bash -c '{SECOND_RANK.format('echo step')}'"
TOUCHES = f"bash -c '{SECOND_RANK.format('touch /dev/shm/gpufleet-heartbeat-$SLURM_JOB_ID')}'"
HEALTHY = {
    "labelled": f"{TWO_NODES} --nodelist=gpu[1-2]\nsrun --label --output=labelled.%t.out {WRITES}",
    "heartbeat": f"{TWO_NODES} --nodelist=gpu[3-4]\nsrun {TOUCHES}",
    "tee": f"{TWO_NODES} --nodelist=gpu[3-4]\nsrun {WRITES} | tee tee.out >/dev/null",
    "unseen": f"{ASKS} --nodelist=gpu5 --output=/dev/null\nsleep 600",
    "suspended": f"{ASKS} --nodelist=gpu5\nwhile sleep 2; do echo step; done",
}


class Jobs:
    def __init__(self, node):
        self.login, self.ctl, self.numbers = node("login"), node("ctl"), {}

    def submit(self, name, body):
        script = shlex.quote(f"#!/bin/bash\n{body}\n")
        command = f"mkdir -p {FOLDER} && cd {FOLDER} && printf %s {script} >{name} && sbatch --parsable {name}"
        self.numbers[name] = int(self.login.check_output("runuser --login user1 --command %s", command))
        return self.numbers[name]

    def states(self):
        return self.ctl.check_output("squeue --noheader --user=user1 --format=%T").split()

    def events(self, name):
        events = map(json.loads, self.ctl.run(f"cat {AUDIT_LOG}").stdout.splitlines())
        own = (event for event in events if (event.get("job") or {}).get("number") == self.numbers[name])
        return [event for event in own if event["event"].startswith(("hang", "straggler"))]


@pytest.fixture
def jobs(node, eventually):
    jobs = Jobs(node)
    yield jobs
    jobs.ctl.run(f"scancel {' '.join(map(str, jobs.numbers.values()))}")
    eventually(lambda: not jobs.states(), timeout_s=90)
    jobs.login.run(f"rm -rf {FOLDER}")


def test_a_stopped_rank_is_named_and_jobs_that_work_are_left_alone(jobs, node, eventually):
    for name, body in HEALTHY.items():
        jobs.submit(name, body)
    rank = f"echo $$ >rank$SLURM_PROCID.pid; {SECOND_RANK.format('echo step')}"
    jobs.submit("stopped", f"{TWO_NODES} --nodelist=gpu[1-2]\nsrun bash -c '{rank}'")
    eventually(lambda: jobs.states() == ["RUNNING"] * len(jobs.numbers))
    time.sleep(15)
    pid = node("gpu2").check_output(f"cat {FOLDER}/rank1.pid")
    jobs.ctl.check_output(f"scontrol suspend {jobs.numbers['suspended']}")
    stopped_at = float(node("gpu2").check_output(f"kill -STOP {pid} && date +%s.%N"))
    try:
        (hang,) = eventually(lambda: jobs.events("stopped"), timeout_s=90, interval_s=1)
        time.sleep(10)
    finally:
        jobs.ctl.run(f"scontrol resume {jobs.numbers['suspended']}")
        node("gpu2").run(f"kill -CONT {pid}")
    assert (hang["event"], hang["node"]) == ("hang", "gpu2")
    assert "rank 1 on gpu2 (stopped by a signal)" in hang["detail"]
    assert hang["at"] - stopped_at > LIMIT_S - 3  # its last line came up to 2 s before the stop

    eventually(lambda: [event["event"] for event in jobs.events("stopped")] == ["hang", "hang-ended"], interval_s=1)
    assert {name: jobs.events(name) for name in HEALTHY} == {name: [] for name in HEALTHY}
    assert jobs.states() == ["RUNNING"] * len(jobs.numbers)
    assert not jobs.ctl.check_output("sinfo --noheader --states=drain --format=%N")


def test_a_throttled_gpu_is_named_and_its_job_runs_on(jobs, lab, node, eventually):
    try:
        restart_agents(node, ["gpu1"], interval_s=1)
        trainings = "for gpu in 0 1 2 3; do CUDA_VISIBLE_DEVICES=$gpu simulated-training --seconds 600 & done"
        jobs.submit("training", f"#SBATCH --gres=gpu:4 --nodelist=gpu1\n{trainings}\nwait")
        eventually(lambda: jobs.states() == ["RUNNING"])
        lab.inject("gpu1", "thermal-slowdown")
        (event,) = eventually(lambda: jobs.events("training"), timeout_s=90, interval_s=1)
        assert (event["event"], event["node"]) == ("straggler", "gpu1")
        assert event["detail"].startswith("GPU 2 on gpu1 is throttled (hw_thermal_slowdown)")
        assert jobs.states() == ["RUNNING"]
    finally:
        lab.clear_all()
        restart_agents(node, ["gpu1"])
