"""The agent sleeps while the kernel log is quiet, and wakes for everything that changes its findings."""

import os
import threading
from unittest.mock import Mock

import pytest

from gpufleet.agent import log_follower
from gpufleet.agent.log_follower import LogFollower
from gpufleet.health.kernel.live import KernelLog

XID = "NVRM: Xid (PCI:0000:3b:00): 79, x"


def following(settings):

    return LogFollower(KernelLog(settings), settings)


def wakes(follower, change):
    """A wait that only ends by its time limit would see the change too, so that limit is never reached."""
    answers = []
    waiter = threading.Thread(target=lambda: answers.append(follower.wait(3600)), daemon=True)
    waiter.start()
    waiter.join(0.05)
    assert not answers
    change()
    waiter.join(20)
    return answers == [True]


@pytest.fixture(autouse=True)
def short_pause(monkeypatch):
    monkeypatch.setattr(log_follower, "_PAUSE_S", 0.001)


def test_a_wait_ends_with_a_new_fault_and_not_with_other_lines(fake):
    follower = following(fake.settings())
    fake.log("eth0: renamed")
    assert not follower.wait(0)
    assert wakes(follower, lambda: fake.log(XID))
    assert not follower.wait(0)


@pytest.mark.parametrize("device", [False, True])
def test_a_quiet_log_is_not_looked_at(fake, device):
    if device and not os.access("/dev/kmsg", os.R_OK):
        pytest.skip("this user cannot read /dev/kmsg")
    settings = fake.settings(kernel_log="/dev/kmsg") if device else fake.settings()
    log = Mock(findings=Mock(return_value=[]))
    assert not LogFollower(log, settings).wait(0.05)
    assert log.findings.call_count < 10


def test_a_log_is_followed_after_it_was_replaced_or_missing(fake):
    follower = following(fake.settings())
    fake.log(XID)
    assert follower.wait(0)
    assert wakes(follower, lambda: fake.reboot("second-boot"))
    assert wakes(follower, (fake.root / "kmsg").unlink)
    assert wakes(follower, lambda: fake.log("eth0: renamed"))
    assert wakes(follower, lambda: fake.log(XID))


def test_an_admins_mark_ends_the_wait(fake):
    (fake.root / "state").mkdir()
    follower = following(fake.settings())
    fake.log(XID)
    assert follower.wait(0)
    assert wakes(follower, KernelLog(fake.settings()).clear)


def test_a_fault_is_found_on_a_host_that_has_no_inotify_left(fake):
    follower = following(fake.settings())
    os.close(follower._events._inotify)
    follower._events._inotify = -1
    assert wakes(follower, lambda: fake.log(XID))
