"""The shipped resumable.sbatch and resumable.py, with real PyTorch DDP on the CPUs of two nodes."""

import json
import re
import shlex

import pytest

from gpufleet.common.hostlist import expand

from .health_service import draining
from .user_session import SCRIPTS, session

pytestmark = pytest.mark.thorough

AUDIT_LOG = "/var/lib/gpufleet/controller/audit.jsonl"
STEPS = 10000  # long enough to be interrupted after the first of ten checkpoints
# The job holds all GPUs of its nodes. It starts one rank on each node, because all nodes share a few cores.
TORCHRUN = """\
#!/bin/bash
export PYTHONPATH=%s OMP_NUM_THREADS=1
exec python3 -m torch.distributed.run "${@/#--nproc_per_node=*/--nproc_per_node=1}"
"""
STOP_RANK_1 = """
for pid in $(pgrep --full 'checkpoint-%s[.]pt'); do
    if grep -qszx RANK=1 /proc/$pid/environ; then kill -STOP $pid && echo $pid; fi
done
"""
PRINT_WEIGHTS = """
import hashlib, sys, torch
saved = torch.load(sys.argv[1])
print(saved["step"], hashlib.sha256(b"".join(each.numpy().tobytes() for each in saved["model"].values())).hexdigest())
"""


class Training:
    def __init__(self, user, node, eventually, frameworks, options=""):
        self._user, self._node, self._eventually, self._frameworks = user, node, eventually, frameworks
        self.job = user.submit(f"--time=15 {options}", "resumable", f"--steps={STEPS} --save-every={STEPS // 10}")

    @property
    def log(self):
        return self._user.log(self.job)

    def nodes(self):
        return expand(self._node("ctl").check_output(f"squeue --noheader --states=all --jobs={self.job} --format=%N"))

    def events(self, name):
        events = map(json.loads, self._node("ctl").check_output(f"cat {AUDIT_LOG}").splitlines())
        return [event for event in events if event["event"] == name and (event["job"] or {}).get("id") == self.job]

    def stop_rank_1_after_a_checkpoint(self):
        """Return its node."""
        self._eventually(lambda: "saved step" in self.log or self._user.ending(self.job), timeout_s=240)
        stop = "runuser -u user1 -- sh -c %s"
        stopped = [name for name in self.nodes() if self._node(name).check_output(stop, STOP_RANK_1 % self.job)]
        assert len(stopped) == 1, self.log
        return stopped[0]

    def final_weights(self):
        self._eventually(lambda: "finished at" in self.log or self._user.ending(self.job), timeout_s=400, interval_s=2)
        assert self._eventually(lambda: self._user.ending(self.job)) == "COMPLETED 0:0", self.log
        python = f"PYTHONPATH={self._frameworks} python3 -c {shlex.quote(PRINT_WEIGHTS)}"
        printed = self._user.run(f"{python} checkpoint-{self.job}.pt")
        assert printed.stdout.startswith(f"{STEPS} "), printed.stderr
        return printed.stdout

    def assert_resumed_once(self):
        (step,) = re.findall(r"resumed from step (\d+)", self.log)
        assert 0 < int(step) < STEPS
        assert self.log.count("started from step 0") == 1  # the first run's log is kept
        assert len(self.events("job-restarted")) == 1


@pytest.fixture
def train(lab, node, eventually, frameworks):
    with draining(node, restart_jobs=True):
        try:
            with session(lab, eventually) as user:
                user.write("torchrun", TORCHRUN % frameworks)
                assert user.run(f"cp {SCRIPTS}/resumable.py .").rc == 0
                yield lambda options="": Training(user, node, eventually, frameworks, options)
        finally:
            lab.clear_all()


def drained(node):
    return node("ctl").check_output("sinfo --noheader --Node --states=drain --format=%N").split()


def test_after_a_gpu_falls_off_the_bus_it_ends_with_the_same_weights_on_another_node(train, lab, node):
    undisturbed = train().final_weights()
    training = train()
    broken = training.stop_rank_1_after_a_checkpoint()  # a rank on CPUs would not notice that a GPU is gone
    lab.inject(broken, "xid79")

    assert training.final_weights() == undisturbed
    training.assert_resumed_once()
    assert {event["node"] for event in training.events("job-hit")} == {broken}
    assert (drained(node), broken in training.nodes(), training.events("hang")) == ([broken], False, [])


def test_after_a_rank_stops_it_ends_with_the_same_weights_and_no_node_is_drained(train, node):
    undisturbed = train().final_weights()  # this also reads PyTorch into the cache, so the next starts are short
    training = train("--comment=gpufleet:restart,hang=30s")
    stopped = training.stop_rank_1_after_a_checkpoint()

    assert training.final_weights() == undisturbed
    training.assert_resumed_once()
    (hang,) = training.events("hang")
    assert hang["node"] == stopped
    assert re.search(r"\brank 1\b", hang["detail"], re.IGNORECASE), hang["detail"]
    assert drained(node) == []
    assert '"event": "drain"' not in node("ctl").check_output(f"cat {AUDIT_LOG}")
