"""The phases, the audit log and the manual all follow the one table of transitions."""

import re
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpufleet.controller.nodes.phases import MEANINGS, TRANSITIONS, NodePhase, transitions_between
from gpufleet.controller.status_text import cluster_text, node_text
from gpufleet.errors import UserError
from gpufleet.slurm.command import SlurmError


def report(cluster, name, *findings):
    clearance = cluster.controller.state.record_of(name).clearance
    cluster.report(name, *findings, cleared_at=clearance.at if clearance else 0)


def retest(cluster, name):
    cluster.set(name, flags=cluster.nodes[name].flags | {"RESERVED"})
    cluster.ask("borrow", node=name, borrower="campaign", seconds=100)


def let_changes_time_out(cluster, _name):
    """Until the action `late`, which carries out the last of them."""

    def time_out(change):
        def request(*arguments):
            cluster.pending = [lambda: getattr(type(cluster), change)(cluster, *arguments)]
            raise SlurmError("scontrol gave no answer")

        return request

    cluster.drain, cluster.resume = time_out("drain"), time_out("resume")


def carry_out_late_changes(cluster, _name):
    for change in ("drain", "resume"):
        vars(cluster).pop(change, None)
    for change in vars(cluster).pop("pending", []):
        with suppress(AssertionError):  # Slurm refuses to resume a node that is in service
            change()


def lose_changes(cluster, _name):
    cluster.nodes, cluster.slurm_started_at = dict(getattr(cluster, "saved", cluster.nodes)), cluster.now


ACTIONS = {
    "xid79": lambda cluster, name: report(cluster, name, "xid79"),
    "remap": lambda cluster, name: report(cluster, name, "remap"),
    "hang": lambda cluster, name: report(cluster, name, "hang"),
    "pass": report,
    "slow": lambda cluster, name: cluster.benchmark(bad=[name]),
    "fast": lambda cluster, name: cluster.benchmark(passed=[name]),
    "release": lambda cluster, name: cluster.release(name),
    "replace": lambda cluster, name: cluster.ask("new-hardware", nodes=[name], by="admin"),
    "retest": retest,
    "end-retest": lambda cluster, name: cluster.ask("give-back", node=name, borrower="campaign"),
    "job": lambda cluster, name: cluster.set(name, state="MIXED"),
    "job-ends": lambda cluster, name: cluster.set(name, state="IDLE"),
    "person-drains": lambda cluster, name: cluster.set(name, flags=frozenset({"DRAIN"}), reason="mine"),
    "person-resumes": lambda cluster, name: cluster.set(name, state="IDLE", flags=frozenset(), reason=""),
    "dies": lambda cluster, name: cluster.set(
        name, state="DOWN", reason=cluster.nodes[name].reason or "Not responding"
    ),
    "wakes": lambda cluster, name: cluster.set(name, flags=cluster.nodes[name].flags | {"POWERING_UP"}),
    "fails-to-wake": lambda cluster, name: cluster.set(
        name, state="DOWN", flags=frozenset({"POWERED_DOWN"}), reason="ResumeTimeout reached"
    ),
    "other-node-fails": lambda cluster, _: report(cluster, "n3", "xid79"),
    "time-out": let_changes_time_out,
    "late": carry_out_late_changes,
    "outage": lambda cluster, _: setattr(cluster, "slurm_is_up", not cluster.slurm_is_up),
    "slurm-saves": lambda cluster, _: setattr(cluster, "saved", dict(cluster.nodes)),
    "slurm-crashes": lose_changes,
    "silence": lambda cluster, _: cluster.wait(400),
    "restart": lambda cluster, _: cluster.restart(drain=True),
    "observe": lambda cluster, _: cluster.restart(drain=False),
}


def transitions_in(audit_log):
    """Each change of phase, as (node, before, event, after)."""
    phases = {}
    for event in audit_log:
        before = phases.get(event.node, NodePhase.IN_SERVICE)
        if event.node and event.phase is not before:
            phases[event.node] = event.phase
            yield event.node, before, event.event, event.phase


def row_of(before, event, after):
    (row,) = (row for row in transitions_between(before, after) if row.event == event)
    return row


STORIES = {
    "xid79 pass": "drain:drained resume:in-service",
    "job xid79 job-ends job": "drain:draining drained:drained draining:draining",
    "job remap job-ends release": "drain:draining hold:held release:drained",
    "xid79 remap replace": "drain:drained hold:held new-hardware:drained",
    "other-node-fails xid79 pass": "drain-postponed:waiting drain-cancelled:in-service",
    "observe xid79 restart xid79": "would-drain:waiting drain:drained",
    "observe xid79 person-drains person-resumes": (
        "would-drain:waiting taken-out:external back-in-service:in-service would-drain:waiting"
    ),
    "slow retest end-retest": "drain:drained lend:testing take-back:drained",
    "slow retest remap": "drain:drained lend:testing take-back:held",
    "slow pass retest fast end-retest": "drain:drained lend:testing resume:in-service",
    "remap person-drains": "drain:drained hold:held taken-over:external",
    "slow person-resumes": "drain:drained resumed-by-other:in-service",
    "dies person-resumes": "taken-out:external back-in-service:in-service",
    "time-out xid79 person-drains late": "taken-out:external drain:drained",
    "xid79 time-out pass remap late": "drain:drained hold:held resume:in-service drain:drained hold:held",
    "xid79 slurm-saves pass slurm-crashes": "drain:drained resume:in-service resume-lost:drained resume:in-service",
    "xid79 hang silence restart": "drain:drained",
}


def play(cluster_of, story):
    cluster = cluster_of(4, cap="1", passes_to_resume=1)
    for action in story.split():
        ACTIONS[action](cluster, "n1")
        cluster.wait()
    return cluster


@pytest.mark.parametrize("story", STORIES)
def test_each_change_of_phase_is_one_event_and_status_names_the_phase(cluster_of, story):
    cluster = play(cluster_of, story)
    logged = [f"{event}:{after.value}" for node, _, event, after in transitions_in(cluster.audit_log) if node == "n1"]
    assert " ".join(logged) == STORIES[story]
    phase = logged[-1].partition(":")[2]
    assert f"{phase}. {MEANINGS[NodePhase(phase)]}" in node_text(cluster.status("n1"))
    assert phase == "in-service" or phase in cluster_text(cluster.status())


def repair_log(workshop_of):
    shop = workshop_of(bmc=True)
    shop.machines["n1"].can_reset = False
    shop.flag("n1", "POWERED_DOWN")
    shop.settle("xid119")
    shop.machines["n1"].fault = "stuck"
    shop.run_until(lambda: shop.record().repair.running)
    shop.cluster.ask("new-hardware", nodes=["n1"], by="admin")
    shop.settle()
    shop.borrow("n1", named=True)
    return shop.cluster.audit_log


def test_the_stories_use_every_row_of_the_table(cluster_of, workshop_of):
    logs = [*(play(cluster_of, story).audit_log for story in STORIES), repair_log(workshop_of)]
    assert {row_of(*change) for log in logs for _, *change in transitions_in(log)} == set(TRANSITIONS)


# Several things may happen between two rounds.
ROUNDS = st.lists(st.tuples(st.sampled_from(list(ACTIONS)), st.sampled_from(["n1", "n1", "n1", "n2"])), max_size=3)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["", "xid79", "remap", "slow retest"]), st.lists(ROUNDS, min_size=8, max_size=16))
def test_whatever_happens_the_last_logged_phase_is_the_named_phase(cluster_of, start, rounds):
    cluster = play(cluster_of, start)
    for actions in rounds:
        for action, name in actions:
            with suppress(UserError):
                ACTIONS[action](cluster, name)
        named = {name: node["phase"] for name, node in cluster.status()["nodes"].items()}
        logged = {event.node: event.phase.value for event in cluster.audit_log if event.node}
        assert named == {name: logged.get(name, "in-service") for name in named}
        cluster.now += 10
    for _, *change in transitions_in(cluster.audit_log):
        assert row_of(*change)


def table_in(page, header):
    lines = re.search(rf"^\| {re.escape(header)} \|\n\|[-|]+\n((?:\|.*\n)+)", page, re.MULTILINE)[1].splitlines()
    return [tuple(line.strip("| ").split(" | ")) for line in lines]


def as_code(words):
    return ", ".join(f"`{word}`" for word in words.split())


def test_the_manual_has_the_same_tables(repository):
    page = (repository / "docs/draining.md").read_text()
    assert table_in(page, "Phase | Meaning") == [(as_code(phase.value), MEANINGS[phase]) for phase in NodePhase]
    rows = [(as_code(row.before), as_code(row.after), as_code(row.event), row.when) for row in TRANSITIONS]
    assert table_in(page, "From | To | Event | When") == rows
