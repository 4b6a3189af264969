"""Whatever faults, people and kills of the service do, no job is revived, lost or left held, and no cap is exceeded."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

PER_JOB = 2
JOBS = st.sampled_from([1, 1, 2, 3])
NODES = st.sampled_from(["n1", "n2", "n3", "n4", "n5"])
KINDS = st.sampled_from(["crashes", "hangs on", "unkillable"])
MOMENTS = st.sampled_from(["create reservation", "%x", "Priority=", "StartTime=now", "%Q"])


class Restarts(RuleBasedStateMachine):
    def __init__(self, site_of):
        super().__init__()
        self.site_of, self.site = site_of, None
        self.cancelled, self.held, self.admins, self.hit = set(), set(), set(), set()

    @initialize(drain=st.booleans(), exits_in_s=st.sampled_from([1, 99]), per_hour=st.sampled_from([9, 1, 3]))
    def start(self, drain, exits_in_s, per_hour):
        caps = {"restarts_per_job": PER_JOB, "restarts_per_hour": per_hour}
        self.site = self.site_of(7, drain=drain, restart_keep_place_s=200, **caps)
        self.slurm = slurm = self.site.slurm
        self.jobs = {
            1: slurm.submit(1, exits_in_s=exits_in_s),
            2: slurm.submit(2, size=1, uid=2002),
            3: slurm.submit(3, size=1, comment=""),
        }
        slurm.submit(4, size=8, comment="", priority=900)  # it always waits
        self.site.tick()

    @rule(number=JOBS, kind=KINDS, kill=st.none() | st.integers(0, 40))
    def fault(self, number, kind, kill):
        job = self.jobs[number]
        if job.state == "RUNNING":
            self.site.xid79(job.hosts[0])
            self.hit.add((number, len(job.runs)))
            if kind == "unkillable":
                self.slurm.unkillable.add(job.hosts[0])
            if kind == "crashes":
                self.slurm.end(job, "FAILED", 1)
        self.time_passes(2, 2, kill)

    @rule(number=JOBS, times=st.integers(1, 3))
    def hang(self, number, times):
        for _ in range(times):
            self.site.hang(self.jobs[number])
            self.site.run(60, 12)

    @rule(number=JOBS, cancels=st.booleans())
    def person_cancels_or_holds(self, number, cancels):
        job = self.jobs[number]
        if job.state in ("RUNNING", "PENDING") and cancels:
            self.slurm.cancel(job)
            self.cancelled.add(number)
        elif job.state in ("RUNNING", "PENDING"):
            job.priority = 0
            self.held.add(number)

    @rule(number=JOBS, moment=MOMENTS, cancels=st.booleans())
    def person_acts_during_a_restart(self, number, moment, cancels):
        self.site.before(moment, lambda: self.person_cancels_or_holds(number, cancels))
        self.fault(number, "hangs on", None)
        self.site.run(8, 2)

    @rule(number=JOBS)
    def owner_cancels_between_the_read_and_the_requeue(self, number):
        self.person_acts_during_a_restart(number, "scontrol requeue", cancels=True)

    @rule(name=NODES)
    def admin_drains(self, name):
        if self.site.cluster.nodes[name].state != "DOWN":
            self.site.cluster.drain(name, "mine")
            self.admins.add(name)

    @rule(ticks=st.integers(1, 4), seconds=st.sampled_from([1, 3, 40]), kill=st.none() | st.integers(0, 20))
    def time_passes(self, ticks, seconds, kill):
        if kill is not None:
            self.site.kill_after(kill)
        self.site.run(ticks * seconds, seconds)

    @invariant()
    def people_are_obeyed(self):
        assert all(self.jobs[number].state == "CANCELLED" for number in self.cancelled)
        assert {number for number, job in self.jobs.items() if not job.priority} == self.held
        assert self.jobs[3].restarts == 0
        nodes = [self.site.cluster.nodes[name] for name in self.admins]
        assert all(node.is_drained and node.reason == "mine" and node.state != "DOWN" for node in nodes)

    @invariant()
    def no_cap_is_exceeded(self):
        restarts = [job.restarts for job in self.jobs.values()]
        assert max(restarts) <= PER_JOB
        assert sum(restarts) <= self.site.cluster.settings.restarts_per_hour

    def teardown(self):
        if not self.site:
            return
        self.site.around_call = lambda line: None
        self.site.run(10, 2)
        self.site.run(500, 100)
        self.site.run(6, 2)
        self.people_are_obeyed()
        self.no_cap_is_exceeded()
        assert self.site.leftovers == []
        for number, run in self.hit:
            job = self.jobs[number]
            is_capped = any("health_service_restarts_per" in event.detail for event in self.site.events(job))
            assert job.restarts >= run or number in (3, *self.cancelled) or is_capped, "it is lost"
        for job in self.jobs.values():
            waits_for_slurm = job.shown_state == "PENDING" and job.begins_at > self.slurm.now
            assert not waits_for_slurm


def test_no_job_is_revived_lost_or_left_held_and_no_cap_is_exceeded(site_of):
    options = settings(
        max_examples=50,
        stateful_step_count=8,
        derandomize=True,
        database=None,
        phases=[Phase.generate],  # shrinking would take minutes
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Restarts(site_of), settings=options)
