"""A cluster whose jobs can be restarted."""

from collections import defaultdict
from types import SimpleNamespace

from gpufleet.controller.restarts.service import RestartService
from gpufleet.findings import Action, Finding, Status
from gpufleet.jobs.events import Hang, RunKey

from .scheduler import GPUS, RefusedError, Scheduler

ADDRESSES = {f"0000:1{minor}:00": minor for minor in GPUS}
PORT_DOWN = Finding("ports", Status.FAIL, "mlx5_0 is down", Action.REPAIR, soft=True)


class KilledError(BaseException):
    """The service dies here."""


class Site:
    def __init__(self, cluster):
        self.cluster, self.slurm = cluster, Scheduler(cluster)
        self.findings = defaultdict(list)
        self.silent, self.unreachable = set(), set()  # nodes
        self.kept_logs, self.problem = [], ""
        self.around_call = lambda line: None  # before each command, and with "" after it
        self.start_service()

    def start_service(self, **settings):
        self.cluster.restart(**settings)
        self.reported_at = 0
        self.service = RestartService(self.cluster.controller)
        self.service._problems = SimpleNamespace(report=lambda problem: setattr(self, "problem", problem))
        self.cluster.controller.run_round()

    def run_tool(self, argv, *_):
        try:
            self.around_call(" ".join(argv))
            output = self.slurm.answer(*argv)
        except RefusedError as error:
            return SimpleNamespace(exit_code=1, stdout="", stderr=str(error))
        self.around_call("")
        return SimpleNamespace(exit_code=0, stdout=output, stderr="")

    def before(self, text, action):
        """Once, just before the first command with this text."""

        def watch(line):
            if text in line:
                self.around_call = lambda line: None
                action()

        self.around_call = watch

    def kill_after(self, half_calls):
        """Even numbers kill the service before a command, and odd ones after it."""
        left = iter(range(half_calls))

        def count(line):
            if next(left, None) is None:
                self.around_call = lambda line: None
                raise KilledError

        self.around_call = count

    def start(self, number=7, **fields):
        job = self.slurm.submit(number, **fields)
        self.run(2)
        return job

    def xid79(self, node="n1", gpu=0):
        summary = f"Xid 79: GPU 0000:1{gpu}:00 has fallen off the bus"
        self.find(node, Finding("xid", Status.FAIL, summary, Action.REBOOT, logged_at=self.slurm.now))

    def find(self, node, finding):
        self.findings[node].append(finding)
        self.reported_at = 0

    def hang(self, job, node=""):
        key = RunKey(job.id, job.number, job.uid, f"user{job.uid}", job.started_at)
        self.cluster.controller.state.hangs[key] = Hang("No output for 10 min", node, self.cluster.now - 600)

    def tick(self, seconds=1):
        cluster = self.cluster
        cluster.now += seconds
        self.slurm.work()
        if cluster.now - self.reported_at >= 20:
            self.reported_at = cluster.now
            for name in sorted(cluster.nodes.keys() - self.silent):
                findings = [finding.to_json() for finding in self.findings[name]]
                times = {"checked_at": cluster.now, "sent_at": cluster.now, "log_position": "boot:1", "cleared_at": 0}
                cluster.ask("report", node=name, findings=findings, gpu_minors=ADDRESSES, **times)
        cluster.controller.run_round()
        try:
            self.pause_s = self.service.run_round()
        except KilledError:
            self.start_service()
        assert not self.problem or " failed: " in self.problem  # Slurm may refuse; anything else is a bug

    def run(self, seconds, step_s=1):
        for _ in range(seconds // step_s):
            self.tick(step_s)

    def seconds_until(self, condition, step_s=1):
        start = self.cluster.now
        while not condition():
            assert self.cluster.now - start < 200 * step_s, f"it did not happen: {self.story()}"
            self.tick(step_s)
        return self.cluster.now - start

    def seconds_until_next_run(self, job, step_s=1):
        runs = len(job.runs)
        return self.seconds_until(lambda: len(job.runs) > runs, step_s)

    def events(self, job=None):
        return [each for each in self.cluster.audit_log if each.job and (not job or each.job.number == job.number)]

    def story(self, job=None):
        return " ".join(event.event for event in self.events(job))

    @property
    def leftovers(self):
        """What a restart may use for a while, and must give back."""
        jobs = [job for job in self.slurm.jobs.values() if job.state in ("PENDING", "RUNNING")]
        changed = [job for job in jobs if job.priority > 1000 or job.reservation]
        return [*self.slurm.reservations, *changed]
