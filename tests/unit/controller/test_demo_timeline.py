"""The demo's timeline, from the audit log of the real controller as it repairs a node."""

import pytest

from gpufleet.controller.nodes.records import AuditEvent
from gpufleet.jobs.events import JobEvent, RunKey
from labctl import timeline
from labctl.timeline import Moment

LOG = """\
simulated training on /dev/nvidia2 of n1
{0:.3f} starts from step 0 on n[1-2]
{1:.3f} saves step 10
{2:.3f} saves step 20
slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-03-02T09:14:05 DUE TO JOB REQUEUE ***
{3:.3f} resumes from step 20 on n[2-3]
{4:.3f} saves step 30
{5:.3f} ends at step 35
"""


def story(shop, fault="xid79", edit=("", "")):
    """The GPU is lost 6 s after the job's start. The workshop takes a step every 10 s."""
    start = shop.cluster.now - 6
    shop.settle(fault)
    log = LOG.format(*(start + seconds for seconds in (0, 2, 5, 19, 22, 24))).replace(*edit)
    requeue = AuditEvent(0, start + 17, JobEvent.REQUEUED.value, "n1", "Xid 79", None, RunKey("7", 7, 1, "user1", 0))
    events = timeline.of_gpufleet([*shop.cluster.audit_log, requeue])
    return [*timeline.of_training("7", log), Moment(start + 6, "n1", timeline.BREAKS), *events]


def test_the_whole_story_is_told_in_order(shop):
    moments = story(shop)
    assert (timeline.flaw(moments), timeline.is_at_dead_end(moments)) == ("", False)
    lines = timeline.as_text(moments).splitlines()
    assert lines[:7] == [
        "0:00   job 7   starts from step 0 on n[1-2]",
        "0:05   job 7   saves step 20",
        "0:06   n1      loses a GPU",
        f"0:16   n1      is drained: {shop.cluster.findings['xid79'].summary}",
        "0:17   job 7   is requeued, and keeps its place",
        "0:19   job 7   resumes from step 20 on n[2-3]",
        "0:24   job 7   ends at step 35",
    ]
    assert [" ".join(line.split()[2:4]) for line in lines[7:]] == [
        "reboots",
        "has booted",
        "gets a",
        "has passed",
        "is back",
    ]


def test_no_moment_may_be_missing(shop):
    moments = story(shop)
    assert all("is missing" in timeline.flaw([each for each in moments if each is not gone]) for gone in moments)


def test_a_node_must_not_return_before_its_test(shop):
    moments = story(shop)
    early = Moment(timeline.first(moments, timeline.BOOTED).at, "n1", timeline.RETURNS)
    assert timeline.flaw([*moments, early]) == '"is back in service" came before "has passed"'


def test_the_broken_node_must_be_the_one_that_is_repaired(shop):
    moments = [each._replace(who="n4") if each.what == timeline.BREAKS else each for each in story(shop)]
    assert timeline.flaw(moments) == "n4 was broken, and gpufleet repaired n1"


@pytest.mark.parametrize(
    ("edit", "flaw"),
    [
        (("n[2-3]", "n[1,3]"), "the job resumed on n1, which was broken"),
        (("from step 20", "from step 10"), "the job did not resume from its last checkpoint"),
        (("resumes from step 20", "starts from step 0"), '"resumes from step" is missing'),
    ],
)
def test_the_job_must_resume_elsewhere_from_its_checkpoint(shop, edit, flaw):
    assert timeline.flaw(story(shop, edit=edit)) == flaw


def test_a_hold_ends_the_wait_and_is_shown(shop):
    moments = story(shop, "dead")
    assert timeline.is_at_dead_end(moments)
    assert "hold: no repair has helped" in timeline.as_text(moments)


def test_a_line_that_is_half_written_does_not_count():
    assert list(timeline.of_training("7", "12.500 starts from step 0 on n[1-")) == []
