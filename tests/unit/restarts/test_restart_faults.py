"""Which findings stop a job that still runs, and when a logged fault began."""

from dataclasses import replace

import pytest

from gpufleet.findings import Action, fail
from gpufleet.health.devices import Gpu
from gpufleet.health.judge import gpus, tools

GPU = Gpu(index=0, address="0000:10:00")
XID_79 = fail("xid", "Xid 79: GPU 0000:10:00 has fallen off the bus", Action.REBOOT)


def flag(name):
    return next(gpus.flags(replace(GPU, flags=frozenset([name]))))


def recovery(action):
    return next(gpus.recovery_action(replace(GPU, recovery_action=action)))


def xid154(*actions):
    lines = [f"NVRM: Xid (PCI:0000:10:00): 154, GPU recovery action changed to 0x1 ({each})" for each in actions]
    return replace(fail("xid", "Xid 154: GPU 0000:10:00 needs a reset", Action.RESET_GPU, *lines), logged_at=0)


def report(site, finding):
    site.find("n1", finding if finding.logged_at is None else replace(finding, logged_at=site.slurm.now))
    site.run(60, 10)


STILL_WORKS = {
    "InfoROM": tools.nvidia_smi_errors("WARNING: infoROM is corrupted at gpu 0000:10:00.0")[0],
    "row": flag("remapped_row_pending"),
    "page": flag("pending_retirement"),
    "pages": next(gpus.memory_errors(replace(GPU, retired_pages=63))),
    "channel": flag("channel_repair_pending"),
    "cluster": flag("tpc_repair_pending"),
    "recovery": recovery("Drain and Reset"),
    "Xid 154": xid154("Drain and Reset"),
}
BROKEN = {
    "ECC": next(gpus.memory_errors(replace(GPU, uncorrectable_errors=1))),
    "recovery": recovery("Reset"),
    "Xid 154": xid154("Drain and Reset", "GPU Reset Required"),
}


@pytest.mark.parametrize("finding", STILL_WORKS.values(), ids=STILL_WORKS)
def test_a_gpu_that_still_works_is_drained_and_its_job_is_restarted_only_if_it_fails(site, finding):
    job = site.start()
    report(site, finding)
    assert (site.cluster.drained, job.restarts) == ({"n1"}, 0)
    site.slurm.end(job, "FAILED", 1)
    assert site.seconds_until_next_run(job) < 10


@pytest.mark.parametrize("before", [None, "recovery", "Xid 154"])
@pytest.mark.parametrize("finding", BROKEN.values(), ids=BROKEN)
def test_a_broken_gpu_restarts_its_job_also_after_a_milder_fault(site, before, finding):
    job = site.start()
    if before:
        report(site, STILL_WORKS[before])
    report(site, finding)
    assert job.restarts == 1


def test_a_crash_counts_although_the_kernel_logs_clock_is_ahead(site):
    job = site.start()
    site.find("n1", replace(XID_79, logged_at=site.slurm.now + 120))
    site.slurm.end(job, "FAILED", 1)
    assert site.seconds_until_next_run(job) < 10


@pytest.mark.parametrize(("fails_after_s", "restarts"), [(0, 1), (1200, 0)])
def test_a_crash_is_judged_by_the_line_before_it_if_the_fault_is_logged_again(site, fails_after_s, restarts):
    job = site.start()
    flap = fail("link-flap", "ib0 keeps losing its link", Action.REPAIR, soft=True)
    report(site, replace(flap, logged_at=0))
    site.run(fails_after_s, 100)
    site.slurm.end(job, "FAILED", 1)
    site.findings["n1"] = [replace(flap, logged_at=site.slurm.now + 20)]
    site.tick(20)
    assert job.restarts == restarts
