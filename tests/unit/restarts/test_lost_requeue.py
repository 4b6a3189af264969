"""A slurmctld that crashes just after a requeue shows the old run again, although its processes were killed."""

from copy import deepcopy

import pytest


def lose_requeue(site, seconds_after):
    """With no spare node, the job still waits when slurmctld crashes."""
    saved = deepcopy(site.start(size=3))
    site.xid79()
    site.seconds_until(lambda: site.slurm.jobs[7].restarts)
    site.run(seconds_after)
    site.slurm.jobs[7] = saved
    return saved


@pytest.mark.parametrize("seconds_after", [0, 1, 4])
@pytest.mark.parametrize("then", ["still runs", "has failed"])
def test_the_job_is_requeued_again_and_does_not_wait_two_minutes(site_of, seconds_after, then):
    site = site_of(4)
    site.cluster.drain("n4", "mine")
    job = lose_requeue(site, seconds_after)
    if then == "has failed":
        site.slurm.end(job, "FAILED", 143)
    site.cluster.resume("n4")
    assert site.seconds_until_next_run(job) < 10
    site.run(2)
    assert (job.hosts, site.story().split()[-1], site.leftovers) == (["n2", "n3", "n4"], "job-restarted", [])


def test_a_hung_job_is_requeued_again_after_a_takeover_of_minutes(site):
    saved = deepcopy(job := site.start())
    site.hang(job)
    site.seconds_until(lambda: site.story().endswith("job-requeued"))
    site.slurm.jobs[7] = saved
    site.cluster.now += 150
    site.start_service()  # it knows of no hang
    assert site.seconds_until_next_run(saved) < 10


def test_a_job_that_has_answered_sigterm_with_exit_code_0_stays_ended(site):
    job = lose_requeue(site, 4)
    site.slurm.end(job, "COMPLETED")
    site.run(5)
    assert (site.events()[-1].event, site.events()[-1].detail) == ("not-restarted", "it ended as COMPLETED")
    assert site.leftovers == []
