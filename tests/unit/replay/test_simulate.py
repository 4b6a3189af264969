"""Cases worked out on paper, and properties of any replay."""

from dataclasses import replace
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpufleet.admin.replay.nodes import Cluster, Policy
from gpufleet.admin.replay.results import Trial, Weighting
from gpufleet.admin.replay.simulate import States, simulate, slowdown
from gpufleet.admin.replay.workload import Shape, TraceJob
from gpufleet.hardware import Power

POWER = Power(
    computing_watts=100,
    idle_watts=50,
    asleep_watts=5,
    boot_watts=80,
    shutdown_watts=20,
    boot_seconds=30,
    shutdown_seconds=20,
)


def job(arrival_s, run_s, nodes=1, slots=1, estimate_s=None):
    return TraceJob(arrival_s, run_s, estimate_s or run_s, Shape(nodes, slots))


def replay(jobs, nodes, timeout_s=None, keep_awake=0, slots=1, **window):
    return simulate(jobs, Cluster(nodes, slots, POWER), Policy(timeout_s, keep_awake), **window)


def test_a_node_goes_through_all_five_states():
    # Computes 0-100, idles until 110, shuts down until 130, sleeps until 200, boots until 230, computes until 330.
    result = replay([job(0, 100), job(200, 100)], 1, timeout_s=10)
    assert result.node_seconds == States(computing=200, idle=10, switching_off=20, asleep=70, switching_on=30)
    assert result.energy_j == 200 * 100 + 10 * 50 + 20 * 20 + 70 * 5 + 30 * 80
    assert result.wasted_energy_j == 10 * 50 + 20 * 20 + 30 * 80
    assert (result.switches, result.mean_wait_s, result.mean_slowdown) == (2, 15, (1 + 1.3) / 2)


def test_always_on_wastes_its_idle_time():
    result = replay([job(0, 100), job(200, 100)], 2)
    assert result.node_seconds == States(200, 400, 0, 0, 0)
    assert (result.energy_j, result.wasted_energy_j, result.switches) == (40_000, 20_000, 0)


@pytest.mark.parametrize(("arrival_s", "wait_s"), [(109, 0), (110, 0), (111, 19 + 30), (130, 30)])
def test_a_shutdown_must_end_before_the_boot_begins(arrival_s, wait_s):
    assert replay([job(0, 100), job(arrival_s, 100)], 1, timeout_s=10).waits_s == [0, wait_s]


def test_awake_nodes_idle_while_the_others_of_their_job_boot():
    # The second node sleeps from 30. The first is held from 105 to 135, past its timeout.
    result = replay([job(0, 100), job(105, 50, nodes=2)], 2, timeout_s=10)
    assert result.waits_s == [0, 30]
    assert result.node_seconds == States(100 + 2 * 50, 10 + 35, 20, 75, 30)


def test_a_node_that_is_kept_awake_spares_the_boot_and_is_not_replaced():
    # Of three nodes, one computes, one stays idle and one sleeps from 30.
    result = replay([job(0, 100), job(50, 50)], 3, timeout_s=10, keep_awake=1)
    assert result.waits_s == [0, 0]
    assert result.node_seconds == States(150, 50 + 10, 20, 70, 0)


@pytest.mark.parametrize(
    ("later", "waits_s"),
    [
        pytest.param([job(2, 98, nodes=2)], [0], id="ends in time"),
        pytest.param([job(2, 99, nodes=2)], [148], id="would delay the first in line"),
        pytest.param([job(2, 10, nodes=2, estimate_s=99)], [148], id="might, by its estimate"),
        pytest.param([job(2, 500), job(3, 500)], [0, 147], id="there is one spare node"),
    ],
)
def test_backfilling(later, waits_s):
    # Of four nodes, two are busy until 100, and three are then reserved until 150.
    assert replay([job(0, 100, nodes=2), job(1, 50, nodes=3), *later], 4).waits_s == [0, 99, *waits_s]


@pytest.mark.parametrize(("run_s", "wait_s"), [(19, 30), (20, 129)])
def test_backfilling_counts_the_boot(run_s, wait_s):
    # The wide job has its nodes at 100, and runs from 130 to 180 if one of them must boot first.
    jobs = [job(0, 100), job(50, 50, nodes=2), job(51, run_s)]
    assert replay(jobs, 2, timeout_s=10).waits_s[2] == wait_s


def test_jobs_that_share_a_node_count_as_their_fraction():
    result = replay([job(0, 100, slots=2), job(0, 100, slots=4), job(0, 100, slots=4)], 1, slots=8)
    assert result.waits_s == [0, 0, 100]
    assert result.node_seconds == States(125, 75, 0, 0, 0)


def test_small_jobs_are_packed_so_that_other_nodes_can_sleep():
    result = replay([job(0, 100, slots=4), job(5, 95, slots=4)], 2, timeout_s=10, slots=8)
    assert result.node_seconds == States(50 + 47.5, 2.5 + 10, 20, 70, 0)


def test_a_window_meets_the_nodes_as_the_earlier_jobs_left_them():
    jobs = [job(0, 100), job(200, 100)]
    before, after = replay(jobs, 1, timeout_s=10, until_s=120), replay(jobs, 1, timeout_s=10, first=1)
    assert (before.node_seconds, before.switches) == (States(100, 10, 10, 0, 0), 1)
    assert (after.node_seconds, after.switches, after.waits_s) == (States(100, 0, 0, 0, 30), 1, [30])


@pytest.mark.parametrize(
    ("wait_s", "run_s", "expected"), [(0, 0, 1), (5, 1, 1), (30, 0, 3), (18, 2, 2), (50, 100, 1.5)]
)
def test_slowdown_is_bounded(wait_s, run_s, expected):
    assert slowdown(wait_s, run_s) == expected


def test_a_timeout_gets_no_credit_for_a_lucky_order_of_jobs():
    always_on = replay([job(0, 100), job(0, 100)], 1)
    assert Weighting(0.5, slowdown_at_once=2).gain(Trial(replace(always_on, mean_slowdown=1), always_on)) == 0


@st.composite
def histories(draw, most_slots, shortest_s):
    nodes, slots, now, jobs = draw(st.integers(1, 6)), draw(st.integers(1, most_slots)), 0, []
    row = st.tuples(st.integers(0, 60), st.integers(shortest_s, 90), st.integers(0, 40))
    shapes = st.builds(Shape, st.integers(1, nodes), st.integers(1, slots))
    for (gap_s, run_s, margin_s), shape in draw(st.lists(st.tuples(row, shapes), min_size=1, max_size=20)):
        jobs.append(TraceJob(now := now + gap_s, run_s, run_s + margin_s, shape))
    return jobs, nodes, slots


@settings(max_examples=100)
@given(histories(4, 0), st.none() | st.integers(0, 50), st.integers(0, 2), st.integers(0, 40), st.integers(0, 40))
def test_the_states_add_up_to_nodes_times_duration(history, timeout_s, keep_awake, boot_s, shutdown_s):
    jobs, nodes, slots = history
    power = Power(boot_seconds=boot_s, shutdown_seconds=shutdown_s)
    result = simulate(jobs, Cluster(nodes, slots, power), Policy(timeout_s, keep_awake))
    last_end_s = max(each.arrival_s + wait_s + each.run_s for each, wait_s in zip(jobs, result.waits_s))
    work_s = sum(each.run_s * each.shape.nodes * each.shape.slots for each in jobs) / slots
    assert sum(result.node_seconds) == pytest.approx(nodes * (last_end_s - jobs[0].arrival_s))
    assert result.node_seconds.computing == pytest.approx(work_s)
    assert result.node_seconds.switching_on == result.switches_on * boot_s
    assert 0 <= result.switches_off - result.switches_on <= nodes
    assert min(*result.node_seconds, *result.waits_s) >= 0


@settings(max_examples=100)
@given(histories(1, 1))
def test_always_on_agrees_with_a_plain_easy_scheduler(history):
    jobs, nodes, _ = history
    assert replay(jobs, nodes).waits_s == plain_easy(jobs, nodes)


def plain_easy(jobs, nodes):
    """The waits, by counting nodes and walking the whole queue at every event."""
    starts, now = {}, 0
    while len(starts) < len(jobs):
        running = [
            (start + jobs[number].estimate_s, jobs[number].shape.nodes)
            for number, start in starts.items()
            if start + jobs[number].run_s > now
        ]
        reserved_s, leaves_room = inf, 0
        for number, (arrival_s, _, estimate_s, (size, _)) in enumerate(jobs):
            if number in starts or arrival_s > now:
                continue
            is_in_time = now + estimate_s <= reserved_s
            if size <= free_at(now, nodes, running) and (is_in_time or size <= leaves_room):
                starts[number] = now
                running.append((now + estimate_s, size))
                leaves_room -= 0 if is_in_time else size
            elif reserved_s == inf:
                reserved_s = min(end for end, _ in running if free_at(end, nodes, running) >= size)
                leaves_room = free_at(reserved_s, nodes, running) - size
        events = [*(each.arrival_s for each in jobs), *(start + jobs[number].run_s for number, start in starts.items())]
        now = min(event for event in events if event > now)
    return [starts[number] - each.arrival_s for number, each in enumerate(jobs)]


def free_at(moment_s, nodes, running):
    return nodes - sum(size for end_s, size in running if end_s > moment_s)
