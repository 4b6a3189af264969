"""Users' jobs and the controller's audit log, for the tests of restarts and repairs."""

import json
import shlex
from contextlib import contextmanager

from gpufleet.common.hostlist import expand
from gpufleet.slurm.nodes import parse_nodes

from .health_service import draining

AUDIT_LOG = "/var/lib/gpufleet/controller/audit.jsonl"
ASKS = "--comment=gpufleet:restart"
WHOLE_NODES = "--gres=gpu:4 --ntasks-per-node=1"
_FOLDER = "recovery"


class Cluster:
    def __init__(self, lab, node, eventually):
        self.lab, self.ctl, self.eventually = lab, node("ctl"), eventually

    def submit(self, options, script, user="user1"):
        sbatch = shlex.quote(f"#!/bin/bash\n{script}\n") + f" | sbatch --parsable --time=15 --mem=100 {options}"
        done = self.lab.as_user(user, f"mkdir -p {_FOLDER} && cd {_FOLDER} && printf %s {sbatch}")
        assert done.rc == 0, done.stderr
        return done.stdout.strip()

    def start(self, options, script, user="user1"):
        job = self.submit(options, script, user)
        self.eventually(lambda: self.field(job, "State") == "RUNNING")
        return job

    def field(self, job, name):
        squeue = f"SLURM_TIME_FORMAT=%s squeue --noheader --states=all --jobs={job} --Format={name}:200"
        return self.ctl.check_output(squeue).strip()

    def hosts(self, job):
        return expand(self.field(job, "NodeList"))

    def logs(self, job):
        return self.lab.as_user("user1", f"cat {_FOLDER}/slurm-{job}.out*").stdout

    def touch(self, name):
        self.lab.as_user("user1", f"touch {_FOLDER}/{name}")

    def now(self):
        return float(self.ctl.check_output("date +%s.%N"))

    def node(self, name):
        return parse_nodes(self.ctl.check_output("scontrol show node %s", name))[name]

    def audit_log(self):
        return [json.loads(line) for line in self.ctl.run(f"cat {AUDIT_LOG}").stdout.splitlines()]

    def job_events(self, job):
        return {each["event"]: each for each in self.audit_log() if (each.get("job") or {}).get("id") == job}

    def node_events(self, name, among):
        return [each["event"] for each in self.audit_log() if each["node"] == name and each["event"] in among]

    def await_event(self, job, event, timeout_s=90):
        return self.eventually(lambda: self.job_events(job).get(event), timeout_s, interval_s=1)

    def await_end_of_repair(self, name, timeout_s=240):
        self.eventually(lambda: self.node_events(name, ("resume", "hold")), timeout_s, interval_s=1)

    def reservations(self):
        return [word for word in self.ctl.check_output("scontrol show reservation").split() if "=gpufleet-" in word]


@contextmanager
def recovering(lab, node, eventually, **settings):
    """The agents keep the inventory's interval of a minute."""
    cluster = Cluster(lab, node, eventually)
    with draining(node, **settings):
        try:
            yield cluster
        finally:
            print(*(json.dumps(event) for event in cluster.audit_log()), sep="\n")
            cluster.ctl.run("scancel --signal=USR2 --full --user=user1 --state=RUNNING")  # some ignore SIGTERM
            cluster.ctl.run("scancel --user=user1; scancel --user=user2")
            lab.clear_all()
            eventually(lambda: not cluster.ctl.check_output("squeue --noheader"), timeout_s=90)
            for user in ("user1", "user2"):
                lab.as_user(user, f"rm -rf {_FOLDER}")
