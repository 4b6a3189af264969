"""Whatever faults, admins and kills of the service do, a repair harms nobody and exceeds no cap."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from gpufleet.controller.nodes.phases import NodePhase, transitions_between
from gpufleet.controller.nodes.repair_records import CURES

from .workshop import KilledError

ATTEMPTS, AT_ONCE, CAP = 3, 1, 2
NAMES = st.sampled_from(["n1", "n1", "n2", "n3"])
FAULTS = st.sampled_from(["xid119", "xid79", "stuck", "dead", "disk"])
VERDICTS = st.sampled_from(["passed", "passed", "failed", "incomplete", "dies"])


class Repairs(RuleBasedStateMachine):
    def __init__(self, workshop_of):
        super().__init__()
        self.shop = shop = workshop_of(
            4, bmc=True, cap=str(CAP), passes_to_resume=1, repair_attempts=ATTEMPTS, repairs_at_once=AT_ONCE
        )
        self.cluster, self.admins, self.untested, self.saves_left = shop.cluster, set(), set(), None
        self.before(shop, "disturb", lambda cure, name: self.check_cure(name))
        self.before(shop, "finish", lambda name, run, outcome: outcome == "passed" and self.untested.discard(name))
        self.before(self.cluster, "drain", lambda name, reason: self.untested.add(name))
        self.start_service()

    @staticmethod
    def before(owner, method, check):
        original = getattr(owner, method)

        def checked(*arguments):
            check(*arguments)
            return original(*arguments)

        setattr(owner, method, checked)

    def check_cure(self, name):
        assert name not in self.admins
        assert self.shop.nodes[name].is_drained
        assert not self.shop.jobs_on([name])

    def start_service(self):
        self.saves_left = None
        self.cluster.restart()
        store = self.cluster.controller.store
        save = store.save

        def save_and_maybe_die(state):
            save(state)
            if self.saves_left is not None:
                self.saves_left -= 1
                if self.saves_left < 0:
                    raise KilledError

        store.save = save_and_maybe_die

    @initialize(fault=FAULTS, verdict=VERDICTS)
    def first_fault(self, fault, verdict):
        self.fault("n1", fault, verdict)

    @rule(name=NAMES, fault=FAULTS, verdict=VERDICTS)
    def fault(self, name, fault, verdict):
        self.shop.machines[name].fault, self.shop.machines[name].verdict = fault, verdict
        self.time_passes(2, 10, None)

    @rule(ticks=st.integers(1, 6), seconds=st.sampled_from([10, 10, 250]), saves=st.none() | st.integers(0, 6))
    def time_passes(self, ticks, seconds, saves):
        self.saves_left = saves
        for _ in range(ticks):
            try:
                self.shop.tick(seconds)
            except KilledError:
                self.start_service()
            self.all_is_safe()
        self.saves_left = None

    @rule(name=NAMES)
    def job_starts_or_ends(self, name):
        node = self.shop.nodes[name]
        if node.state == "MIXED":
            self.shop.flag(name, state="IDLE")
        elif node.is_usable:
            self.shop.flag(name, state="MIXED")

    @rule(name=NAMES)
    def admin_drains(self, name):
        self.shop.flag(name, "DRAIN", reason="mine")
        self.admin_has_acted(name)
        self.admins.add(name)

    @rule(name=NAMES)
    def admin_resumes(self, name):
        node = self.shop.nodes[name]
        if node.is_out_of_service:
            self.cluster.resume(name)
            self.shop.flag(name, state="MIXED" if node.state == "MIXED" else "IDLE")
            self.shop.machines[name].is_silent = False
            self.admins.discard(name)
            self.admin_has_acted(name)

    def admin_has_acted(self, name):
        """Until the service's next round, Slurm or the agent may still carry out what they were asked."""
        self.untested.discard(name)
        self.shop.round()

    @rule(name=NAMES)
    def admin_releases(self, name):
        self.cluster.controller.run_round()  # a service that has just started knows no nodes
        self.cluster.release(name)

    @invariant()
    def all_is_safe(self):
        records = self.cluster.controller.state.records.values()
        for name, node in self.shop.nodes.items():
            assert name not in self.admins or (node.is_drained and node.reason == "mine")
            assert name not in self.untested or not node.is_usable
            assert (
                sum(f"{cure} {name}" == done for done in self.shop.done for cure in ("reset", "reboot", "cycle"))
                <= ATTEMPTS
            )
        assert sum(record.repair.step in CURES for record in records) <= AT_ONCE
        assert sum(node.reason.startswith("gpufleet") for node in self.shop.nodes.values()) <= CAP

    def teardown(self):
        phases = {}
        for event in self.cluster.audit_log:
            before = phases.get(event.node, NodePhase.IN_SERVICE)
            if event.node and event.phase is not before:
                phases[event.node] = event.phase
                assert event.event in [row.event for row in transitions_between(before, event.phase)]


def test_no_drain_of_a_person_is_touched_no_busy_node_is_disturbed_and_none_returns_untested(workshop_of):
    run_state_machine_as_test(
        lambda: Repairs(workshop_of),
        settings=settings(
            max_examples=12,
            stateful_step_count=20,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
