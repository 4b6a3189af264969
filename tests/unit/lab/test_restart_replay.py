import json
from dataclasses import replace
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_replay.__main__ import main
from restart_replay.assumptions import Assumptions
from restart_replay.job import DAY, Account, Outage, follow_job
from restart_replay.placements import other_restarts, read_trace, replay

# Nodes 0 and 1 run the job, and 2 is its spare. Work and its save take 100 minutes. The day is from minute 0 to 720.
SMALL = Assumptions(job_nodes=2, spares=1, checkpoint_minutes=90, save_minutes=10, startup_minutes=5, job_cap=2)
FAULTS = [
    {"node_id": node, "event_time": day, "event_type": f"fault_{kind}"}
    for node, day, kind in [("a", 1, "start"), ("a", 2, "start"), ("b", 2, "start"), ("a", 3, "end"), ("a", 4, "end")]
]


def follow(*outages, end=2000, restarts=True, others=(), **changes):
    return follow_job([Outage(*outage) for outage in outages], end, replace(SMALL, **changes), restarts, others, 0)


def test_an_undisturbed_job_only_starts_and_saves():
    assert follow(end=255) == Account(productive=90 + 90 + 50, saving=20, starting=5)


def test_a_restart_costs_the_unsaved_work_a_minute_and_a_start_up():
    """The first run is 5 + 100 + 40 minutes. The second begins at 146, and is 5 + 100 + 49."""
    expected = Account(90 + 90 + 49, saving=20, redone=40, starting=10, waiting_for_restart=1, interruptions=1)
    assert follow((145, 999, 0), end=300) == expected


def test_a_fault_during_a_save_loses_the_whole_interval():
    account = follow((100, 999, 0), end=101)
    assert (account.productive, account.redone, account.saving) == (0, 90, 5)


@pytest.mark.parametrize(
    ("fault", "changes", "wait"),
    [
        (719, {}, 30),
        (720, {}, 750),
        (1080, {}, 360 + 30),
        (1080, {"night_delay_minutes": 60}, 60),
        (1430, {"night_delay_minutes": 60}, 10 + 30),
        (DAY + 5, {}, 30),
    ],
)
def test_a_person_comes_soon_by_day_and_late_by_night(fault, changes, wait):
    assert follow((fault, 1999, 1), restarts=False, **changes).waiting_for_restart == wait


def test_a_fault_of_a_spare_stops_nothing_and_the_job_stays_on_the_spare_that_it_took():
    assert follow((50, 60, 2), (100, 110, 0), (200, 210, 0)).interruptions == 1


def test_faults_at_one_moment_are_one_interruption_and_the_job_waits_for_the_first_repair():
    account = follow((100, 500, 0), (100, 400, 1))
    assert (account.interruptions, account.waiting_for_nodes) == (1, 400 - 101)


def test_a_node_with_two_faults_returns_after_the_last():
    assert follow((100, 300, 0), (200, 400, 0), spares=0).waiting_for_nodes == 400 - 101


def test_a_person_handles_what_the_jobs_cap_refuses_and_the_new_job_has_a_new_count():
    account = follow(*[(start, start + 1, 0) for start in (100, 200, 300, 400)], spares=0)
    assert (account.capped, account.waiting_for_restart) == (1, 1 + 1 + 30 + 1)


def test_restarts_of_more_than_a_day_ago_do_not_count():
    assert follow(*[(start, start + 1, 0) for start in (100, 200, DAY + 101)], spares=0).capped == 0


@pytest.mark.parametrize(("others", "capped"), [([41, 99], 1), ([39, 99], 0), ([99, 101], 0)])
def test_other_jobs_restarts_of_the_last_hour_count_towards_the_clusters_cap(others, capped):
    assert follow((100, 110, 0), others=others, cluster_cap=2).capped == capped


def test_another_job_restarts_once_for_faults_that_come_together():
    outages = [Outage(10, 99, 0), Outage(20, 99, 3), Outage(20, 99, 4), Outage(20, 99, 5), Outage(30, 99, 6, False)]
    assert list(other_restarts(outages, SMALL)) == [20, 20]


def test_a_fault_that_gpufleet_does_not_see_waits_for_a_person():
    account = follow((100, 110, 0, False))
    assert (account.waiting_for_restart, account.capped) == (30, 0)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2100), st.integers(0, 600), st.integers(0, 2)), max_size=12), st.booleans())
def test_every_minute_is_counted_once(faults, restarts):
    account = follow(*sorted((start, start + length, node) for start, length, node in faults), restarts=restarts)
    minutes = vars(replace(account, interruptions=0, capped=0)).values()
    assert (sum(minutes), min(minutes)) == (pytest.approx(2000), 0)


@pytest.fixture
def trace_file(tmp_path):
    (tmp_path / "trace.json").write_text(json.dumps(FAULTS))
    return tmp_path / "trace.json"


def test_faults_may_overlap_and_may_not_have_ended(trace_file):
    trace = read_trace(trace_file, 5)
    assert trace.outages == [Outage(DAY, 3 * DAY, 0), Outage(2 * DAY, 4 * DAY, 0), Outage(2 * DAY, 4 * DAY, 1)]


def test_the_report_shows_its_flags_and_what_they_change(trace_file, capsys):
    """The job has both servers, so it works for one day of four. With no start-up, 23 checkpoints fit in that day."""
    options = ["--nodes=2", "--job-nodes=2", "--spares=0", "--startup-minutes=0", "--draws=2"]
    assert main([str(trace_file), *options]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "--startup-minutes 0 from a run's start to its first step" in lines
    assert "effective training time 24.0% 24.0%" in lines  # 23 of 96 hours
    assert "--checkpoint-minutes 240 20.8% 20.8%" in lines  # 5 times 4 of them


@pytest.mark.parametrize(
    ("events", "options", "words"),
    [
        (FAULTS, "--nodes 1", "Give --nodes 2 or more"),
        (FAULTS, "--nodes 70", "need 72 of 70 nodes"),
        (FAULTS, "--checkpoint-minutes 0", "--checkpoint-minutes is 0.0"),
        (FAULTS, "--save-minutes nan", "--save-minutes is nan"),
        (FAULTS, "--seen-percent 101", "from 0 to 100"),
        (FAULTS, "--draws 0", "--draws is 0"),
        (FAULTS[3:], "", "ends before it starts"),
        ({"events": 1}, "", "not a trace"),
        ([], "", "covers no time"),
    ],
)
def test_bad_input_is_named(trace_file, capsys, events, options, words):
    trace_file.write_text(json.dumps(events))
    assert main([str(trace_file), "--nodes", "400", *options.split()]) == 1
    printed = capsys.readouterr()
    assert (words in printed.err, printed.out) == (True, "")


def test_a_real_year_has_the_figures_of_the_manual(samples):
    trace = read_trace(samples / "traces/gpu-server-faults.json", 400)
    shares = [
        fmean(account.productive for account in replay(trace, Assumptions(), restarts, 100, 0)) / trace.minutes
        for restarts in (False, True)
    ]
    assert (len(trace.outages), [f"{share:.1%}" for share in shares]) == (584, ["95.2%", "97.7%"])
