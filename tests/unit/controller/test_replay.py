import json

import pytest

from fault_replay import Replay
from gpufleet.findings import Action
from gpufleet.protocol.settings import ServiceSettings


def trace_of(*faults):
    events = [
        {"node_id": node, "event_time": day, "event_type": kind}
        for node, start, end in faults
        for kind, day in (("fault_start", start), ("fault_end", end))
    ]
    return sorted(events, key=lambda event: event["event_time"])


def test_a_case_worked_out_on_paper():
    """b waits a day for a's room. The third fault of a holds it for a day; the four returns take two minutes each."""
    trace = trace_of(("a", 1, 3), ("b", 2, 4), ("a", 5, 6), ("a", 7, 8))
    outcome = Replay(trace, 10, Action.REBOOT, ServiceSettings(drain=True)).run()
    assert (outcome.faults, outcome.capped, outcome.missed, outcome.holds) == (4, 1, 0, 1)
    assert outcome.faulty_in_service_hours == pytest.approx(24 + 2 / 60)
    assert outcome.held_hours == pytest.approx(24)
    assert outcome.proving_hours == pytest.approx(4 * 2 / 60)


def test_a_policy_that_does_not_drain_misses_faults():
    assert Replay(trace_of(("a", 1, 2)), 10, Action.REBOOT, ServiceSettings(drain=False)).run().missed == 1


def test_a_real_year_misses_no_fault(samples):
    trace = json.loads((samples / "traces/gpu-server-faults.json").read_text())
    outcome = Replay(trace, 400, Action.REBOOT, ServiceSettings(drain=True)).run()
    assert (outcome.faults, outcome.missed, outcome.capped, outcome.still_drained) == (584, 0, 0, 0)
    assert outcome.faulty_in_service_hours == 0
    assert outcome.most_drained == 35
