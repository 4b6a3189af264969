"""How often the agent checks and reports, and what it makes of GPUs that have just started."""

import time
from unittest.mock import Mock

import pytest

from gpufleet.findings import Status
from gpufleet.protocol.reports import AgentTask


def pauses(node):
    """Between two runs of the checks, and between two reports."""
    node.check()
    node.agent._check_now = Mock(wait=Mock(return_value=False))
    node.agent._wait_for_next_run()
    return sum(call.args[0] for call in node.agent._check_now.wait.mock_calls), node.agent._pause_between_reports()


@pytest.mark.parametrize(
    ("repair", "in_repair", "links", "expected"),
    [
        (True, False, 2, (60, None)),
        (False, False, 1, (60, None)),
        (True, False, 1, (60, 2)),
        (True, True, 1, (60, 2)),  # so that a soft fault does not count sooner
        (True, True, 2, (5, 2)),
    ],
)
def test_only_a_node_that_fails_or_is_in_repair_is_quicker(node, repair, in_repair, links, expected):
    node.start_agent(repair)
    node.answer["in_repair"], node.links = in_repair, links
    assert pauses(node) == expected


def waits_of_reports(node, monkeypatch, delivered):
    """Run the loop for as many reports as `delivered` has answers. Each time, news ends its wait at once."""
    node.agent.report = Mock(side_effect=[*delivered, KeyboardInterrupt])
    node.agent._report_now, pauses_s = Mock(), []
    monkeypatch.setattr(time, "monotonic", lambda: 1000 + sum(pauses_s))
    monkeypatch.setattr(time, "sleep", pauses_s.append)
    with pytest.raises(KeyboardInterrupt):
        node.agent._report_when_due()
    return [call.args[0] for call in node.agent._report_now.wait.mock_calls], pauses_s


def test_a_failed_report_is_tried_again_within_5_s_until_it_arrives_and_not_in_step_with_other_nodes(node, monkeypatch):
    (first, *retries, last), _ = waits_of_reports(node, monkeypatch, [*[False] * 100, True])
    assert (first, last) == (None, None)
    assert 2 <= min(retries) < 3 < 4 < max(retries) <= 5


def test_a_fault_does_not_wait_behind_a_few_reports_but_a_flood_gives_one_a_second(node, monkeypatch):
    assert waits_of_reports(node, monkeypatch, [True] * 7)[1] == [0, 0, 0, 0, 1, 1, 1]


def test_the_checks_run_at_once_when_a_repair_is_announced_and_after_an_order(node):
    node.check()
    assert not node.agent._check_now.is_set()
    node.answer["in_repair"] = True
    node.check()
    assert node.agent._check_now.is_set()
    node.agent._check_now.clear()
    node.order(AgentTask.RESET_GPUS)
    assert node.agent._check_now.is_set()


@pytest.mark.parametrize("start", ["boot", "reset"])
def test_links_that_are_down_just_after_a_start_are_neither_a_fault_nor_a_pass(node, start):
    if start == "boot":
        node.uptime_s = 60
    else:
        node.order(AgentTask.RESET_GPUS)
    node.links, node.fabric = 0, "In Progress"
    node.active.remove("nvidia-fabricmanager.service")
    assert node.check().status is Status.UNKNOWN
    node.uptime_s += 180
    failing = {finding.check for finding in node.check().findings if finding.status is Status.FAIL}
    assert failing == {"nvlink", "fabric", "services"}


@pytest.mark.parametrize(
    "cause",
    [
        lambda node: node.log_xid(79),
        lambda node: node.log_xid(74),
        lambda node: setattr(node, "more_xml", "<gpu_recovery_action>Reset</gpu_recovery_action>"),
    ],
)
def test_a_real_fault_just_after_the_boot_is_reported_at_once(node, cause):
    node.uptime_s = 20
    cause(node)
    assert any(finding.status is Status.FAIL and not finding.soft for finding in node.check().findings)
