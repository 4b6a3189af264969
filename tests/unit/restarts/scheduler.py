"""Slurm's jobs and reservations in memory, with Slurm's traps. It answers the command lines of squeue and scontrol."""

import re
from dataclasses import dataclass, field

from gpufleet.common.hostlist import expand, fold

ASKS = "gpufleet:restart"
GPUS = (0, 1, 2, 3)
KILL_WAIT_S, UNKILLABLE_S, REQUEUE_WAIT_S, MIN_JOB_AGE_S = 30, 330, 121, 300
LIVE = ("RUNNING", "CONFIGURING", "SUSPENDED")


class RefusedError(Exception):
    """The command exits with this message."""


@dataclass
class Job:
    number: int
    size: int = 2
    comment: str = ASKS
    gpus: tuple = GPUS  # on each of its nodes
    task: str = ""  # like 12_3
    leader: int = 0
    uid: int = 2001
    is_batch: bool = True
    may_requeue: bool = True
    exits_in_s: int = 1  # after SIGTERM
    required: list = field(default_factory=list)
    excluded: list = field(default_factory=list)
    reservation: str = ""
    dependency: str = ""  # it waits until the test clears this
    priority: int = 100
    state: str = "PENDING"
    hosts: list = field(default_factory=list)
    ending: dict = field(default_factory=dict)  # when each node will be done; until then the job is COMPLETING
    restarts: int = 0
    exit_code: int = 0
    submitted_at: int = 0
    begins_at: int = 0
    started_at: int = 0
    ended_at: int = 0
    runs: list = field(default_factory=list)  # the nodes of each

    @property
    def id(self):
        return f"{self.leader}+{self.number - self.leader}" if self.leader else self.task or str(self.number)

    @property
    def shown_state(self):
        return "COMPLETING" if self.ending else self.state

    @property
    def busy(self):
        return self.hosts if self.state in LIVE else list(self.ending)


class Scheduler:
    def __init__(self, cluster):
        self.cluster, self.jobs, self.reservations = cluster, {}, {}
        self.unkillable = set()  # nodes
        self.version = "24.11.5"
        self.changes = []  # the commands that are not reads
        for name in cluster.nodes:
            cluster.set(name, gres=f"gpu:{len(GPUS)}")

    @property
    def now(self):
        return int(self.cluster.now)

    def submit(self, number, **fields):
        self.jobs[number] = Job(number, submitted_at=self.now, **fields)
        self.work()
        return self.jobs[number]

    def end(self, job, state, exit_code=0):
        """Slurm ignores the cancel of a job that has ended."""
        if job.state in LIVE:
            wait_s = min(job.exits_in_s, KILL_WAIT_S)
            job.ending = {name: self.now + (UNKILLABLE_S if name in self.unkillable else wait_s) for name in job.hosts}
        if job.state in (*LIVE, "PENDING"):
            job.state, job.exit_code, job.ended_at = state, exit_code, self.now

    def cancel(self, job):
        self.end(job, "CANCELLED", 143)

    def requeue(self, job):
        """It revives any job that has ended."""
        if job.state == "PENDING" or not (job.is_batch and job.may_requeue):
            raise RefusedError("Requested operation is presently disabled")
        self.end(job, "PENDING")
        job.state, job.exit_code, job.restarts = "PENDING", 0, job.restarts + 1
        if not job.ending:
            self._make_wait(job)

    def set_down(self, name, reason):
        self.cluster.set(name, state="DOWN", reason=reason)
        for job in self.jobs.values():
            if self.version == "22.05.8":
                assert (job.state, list(job.ending)) != ("PENDING", [name]), "Slurm has lost count of the job's GPUs"
            if job.state in LIVE and name in job.hosts:
                self.requeue(job) if job.may_requeue else self.end(job, "NODE_FAIL")
            if name in job.ending:
                job.ending[name] = 0
        self.work()

    def work(self):
        self.reservations = {name: each for name, each in self.reservations.items() if self.now < each["until"]}
        for job in list(self.jobs.values()):
            was_ending, job.ending = job.ending, {name: at for name, at in job.ending.items() if at > self.now}
            if was_ending and not job.ending and job.state == "PENDING":
                self._make_wait(job)
            if job.state not in (*LIVE, "PENDING") and not job.ending and self.now > job.ended_at + MIN_JOB_AGE_S:
                del self.jobs[job.number]
        for job in sorted(self.jobs.values(), key=lambda job: -job.priority):
            if job.shown_state == "PENDING" and job.priority and job.begins_at <= self.now and not job.dependency:
                self._try_to_start(job)
        for name, node in self.cluster.nodes.items():
            state = "ALLOCATED" if any(name in job.busy for job in self.jobs.values()) else "IDLE"
            flags = node.flags - {"RESERVED"} | ({"RESERVED"} if self._reserved_for(name) else set())
            if node.state not in ("DOWN", state) or flags != node.flags:
                self.cluster.set(name, state="DOWN" if node.state == "DOWN" else state, flags=flags)

    def _make_wait(self, job):
        job.submitted_at, job.begins_at, job.hosts = self.now, self.now + REQUEUE_WAIT_S, []

    def _reserved_for(self, node):
        return next((name for name, each in self.reservations.items() if node in each["nodes"]), "")

    def _try_to_start(self, job):
        taken = {name for other in self.jobs.values() if set(other.gpus) & set(job.gpus) for name in other.busy}
        usable = (name for name, node in self.cluster.nodes.items() if node.is_usable)
        free = [
            n for n in usable if n not in {*taken, *job.excluded} and self._reserved_for(n) in ("", job.reservation)
        ]
        hosts = sorted(free, key=lambda name: name not in job.required)[: job.size]
        if len(hosts) == job.size and set(job.required) <= set(hosts):
            job.state, job.hosts, job.started_at, job.ended_at = "RUNNING", sorted(hosts), self.now, 0
            job.runs.append(job.hosts)

    def answer(self, tool, *words):
        words = [word for word in words if word not in ("--all", "--noheader", "--details", "--oneliner")]
        terms = dict(word.partition("=")[::2] for word in words)
        if tool == "squeue":
            return self._squeue(terms)
        if words[0] == "show":
            return self._show(*words[1:])
        self.changes.append(" ".join(words))
        getattr(self, f"_scontrol_{words[0]}")(words[-1], terms)
        return ""

    def _named(self, name):
        """An array's or a heterogeneous job's bare number stands for all its parts."""
        jobs = [job for job in self.jobs.values() if name in (job.id, re.split("[_+]", job.id)[0], str(job.number))]
        if not jobs:
            raise RefusedError("Invalid job id specified")
        return jobs

    def _scontrol_requeue(self, name, terms):
        for job in self._named(name):
            if job.state in LIVE or "Incomplete" not in terms:
                self.requeue(job)

    def _scontrol_release(self, name, terms):
        for job in self._named(name):
            job.priority = 100

    def _scontrol_create(self, _, terms):
        name, nodes = terms["ReservationName"], terms["Nodes"].split(",")
        if name in self.reservations or any(map(self._reserved_for, nodes)):
            raise RefusedError("Requested reservation overlaps with another reservation")
        self.reservations[name] = {"nodes": nodes, "until": self.now + 60 * int(terms["Duration"])}

    def _scontrol_delete(self, _, terms):
        users = [job for job in self.jobs.values() if job.reservation == terms["ReservationName"]]
        if any(job.state in (*LIVE, "PENDING") for job in users):
            raise RefusedError("Requested reservation is in use")
        del self.reservations[terms["ReservationName"]]
        for job in users:
            job.reservation = ""

    def _scontrol_update(self, change, terms):
        if "NodeName" in terms:
            for name in expand(terms["NodeName"]):
                self.set_down(name, terms["Reason"])
            return
        key, _, value = change.partition("=")
        for job in self._named(terms["JobId"]):
            is_running = job.state in ("RUNNING", "CONFIGURING")
            if job.state != "PENDING" and not (is_running and key in ("Priority", "Reservation")):
                raise RefusedError("Job is no longer pending execution")
            if key == "Priority" and not job.priority:
                raise RefusedError("Job is in held state, pending scheduler release")
            if key == "Reservation" and value and value not in self.reservations:
                raise RefusedError("Requested reservation is invalid")
            name, parse = {
                "StartTime": ("begins_at", lambda _: self.now),
                "Priority": ("priority", int),
                "Reservation": ("reservation", str),
                "ExcNodeList": ("excluded", lambda nodes: expand(nodes) if nodes else []),
                "ReqNodeList": ("required", lambda nodes: expand(nodes) if nodes else []),
            }[key]
            setattr(job, name, parse(value))

    def _show(self, what, name=""):
        if what == "config":
            return f"KillWait                = {KILL_WAIT_S} sec\nSLURM_VERSION           = {self.version}\n"
        if what == "reservation":
            return "".join(f"ReservationName={name} State=ACTIVE\n" for name in self.reservations)
        job = self.jobs[int(name)]
        gres = f"gpu:{len(job.gpus)}(IDX:{','.join(map(str, job.gpus))})" if job.state in LIVE else ""
        return f"JobId={name} JobName=train\n     Nodes={fold(job.hosts)} CPU_IDs=0 Mem=1 GRES={gres}\n"

    def _squeue(self, terms):
        jobs = self._named(terms["--jobs"]) if "--jobs" in terms else self.jobs.values()
        states = terms.get("--states", "PENDING,RUNNING,SUSPENDED,COMPLETING")
        rows = [self._row(job) for job in jobs if states == "all" or job.shown_state in states]
        layout, field_name = (terms["--Format"], r",?(\w+):0") if "--Format" in terms else (terms["--format"], r"(%\w)")
        return "".join(re.sub(field_name, lambda found, row=row: str(row[found[1]]), layout) + "\n" for row in rows)

    def _row(self, job):
        is_requeued = job.state == "PENDING" and job.ending
        return {
            "%A": job.number,
            "%x": fold(job.excluded),
            "%Q": job.priority,
            "%T": job.shown_state,
            "JobID": job.number,
            "JobArrayID": job.task or job.number,
            "Name": "train",
            "Reason": "None",
            "HetJobID": job.leader or "N/A",
            "HetJobOffset": job.number - job.leader if job.leader else "N/A",
            "UserID": job.uid,
            "GroupID": job.uid,
            "UserName": f"user{job.uid}",
            "Partition": "gpu",
            "State": job.shown_state,
            "Comment": job.comment or "(null)",
            "exit_code": f"{job.exit_code}:0",
            "NodeList": fold(job.ending or job.hosts),
            "BatchHost": "".join(job.hosts[:1]) or "n/a",
            "BatchFlag": int(job.is_batch),
            "Requeue": int(job.may_requeue),
            "RestartCnt": job.restarts,
            "SubmitTime": job.submitted_at,
            "EndTime": job.ended_at or "N/A",
            "TimeUsed": "0:00",
            "PriorityLong": job.priority,
            "Reservation": job.reservation or "(null)",
            "StartTime": self.now if is_requeued else job.started_at or "N/A",
            "ReqNodes": fold(job.required),
            "Dependency": job.dependency or "(null)",
        }
