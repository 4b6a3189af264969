"""Following a running node's log: boots, an admin's mark, and what is remembered."""

import os
import time

import pytest

from gpufleet.errors import UserError
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.kernel.privacy import masked

XID = "NVRM: Xid (PCI:0000:3b:00): "
LINK = "mlx5_core 0000:1a:00.0 ens1np0: Link"


def told(log):
    return [finding.summary.partition(":")[0] for finding in log.findings()]


def test_a_fault_has_the_time_of_its_line(fake):
    fake.log(f"{XID}79, x", age_s=600)
    assert KernelLog(fake.settings()).findings()[0].logged_at == pytest.approx(time.time() - 600, abs=30)


def test_half_a_line_waits_for_its_rest(fake):
    log = KernelLog(fake.settings())
    with (fake.root / "kmsg").open("a", buffering=1) as file:
        print(f"4,2,{int(time.monotonic() * 1e6)},-;{XID}7", end="", file=file, flush=True)
        assert told(log) == []
        print("9, x", file=file)
    assert told(log) == ["Xid 79"]


def test_a_reboot_ends_faults_and_marks(fake):
    log = KernelLog(fake.settings(), save_state=True)
    fake.log(f"{XID}79, x", f"{XID}48, x")
    log.clear()
    position = log.position()
    fake.log(f"{XID}62, x")
    assert told(log) == ["Xid 62"]
    fake.reboot("second-boot")
    assert told(log) == []
    fake.log(f"{XID}119, x")
    log.clear(position)
    assert told(log) == ["Xid 119"]


def test_a_mark_keeps_later_faults_and_is_seen_by_other_readers(fake):
    service = KernelLog(fake.settings(), save_state=True)
    fake.log(f"{XID}48, x")
    assert told(service) == ["Xid 48"]
    seen_by_the_admin = service.position()
    fake.log(f"{XID}119, x")
    service.clear(seen_by_the_admin)
    assert told(service) == told(KernelLog(fake.settings())) == ["Xid 119"]
    KernelLog(fake.settings()).clear()
    service.clear(seen_by_the_admin)
    assert told(service) == told(KernelLog(fake.settings())) == []


def test_a_fault_survives_the_ring_buffer_until_it_is_cleared(fake):
    fake.log(f"{XID}48, x")
    KernelLog(fake.settings(), save_state=True).findings()
    fake.overflow_the_ring()
    restarted = KernelLog(fake.settings(), save_state=True)
    assert told(restarted) == told(KernelLog(fake.settings())) == ["Xid 48"]
    restarted.clear()
    assert told(KernelLog(fake.settings())) == []


def test_a_single_run_writes_nothing(fake):
    fake.log(f"{XID}48, x")
    assert told(KernelLog(fake.settings())) == ["Xid 48"]
    assert not (fake.root / "state").exists()


def test_warnings_and_flapping_expire_but_hard_faults_do_not(fake):
    fake.log(f"{XID}13, x", f"{XID}48, x", age_s=25 * 3600)
    fake.log(*[f"{LINK} down", f"{LINK} up"] * 3, age_s=2 * 3600)
    assert [finding.check for finding in KernelLog(fake.settings()).findings()] == ["xid", "link-loss"]


def test_a_link_that_is_down_while_the_node_boots_is_normal(fake, monkeypatch):
    fake.log(*[f"{LINK} down", f"{LINK} up"] * 3, age_s=time.monotonic() - 20)
    monkeypatch.setattr(time, "monotonic", lambda: 200)
    assert told(KernelLog(fake.settings())) == []


@pytest.mark.parametrize("name", ["cleared.json", "faults.json"])
@pytest.mark.parametrize(
    "content",
    ['{"version": 2}', '{"vers', '{"version": 1, "boot_id": "first-boot", "value": [5]}'],
    ids=["newer", "cut", "wrong"],
)
def test_a_damaged_or_newer_file_hides_no_fault_and_is_kept_until_a_reboot(fake, name, content):
    path = fake.write(f"state/{name}", content)
    fake.log(f"{XID}79, x")
    assert told(KernelLog(fake.settings(), save_state=True)) == ["Xid 79", str(path)]
    assert path.read_text() == content
    os.utime(path, (0, time.time() - time.monotonic() - 60))  # from before the boot
    assert told(KernelLog(fake.settings(), save_state=True)) == ["Xid 79"]


def test_a_newer_mark_is_not_overwritten(fake):
    fake.write("state/cleared.json", '{"version": 2}')
    with pytest.raises(UserError, match="newer gpufleet"):
        KernelLog(fake.settings()).clear()


def test_a_log_that_cannot_be_read_is_unknown(fake):
    [finding] = KernelLog(fake.settings(kernel_log=str(fake.root / "nothing"))).findings()
    assert finding.status.value == "unknown"
    assert "health_kernel_log" in finding.summary


def test_lost_records_warn_until_they_are_cleared(fake):
    log = KernelLog(fake.settings(), save_state=True)
    assert told(log) == []
    with (fake.root / "kmsg").open("a") as file:
        file.write(f"6,500,{int(time.monotonic() * 1e6)},-;secret[7]: segfault at 0\n")
    (finding,) = log.findings()
    assert (finding.check, finding.status.value, finding.action.value) == ("log-records-lost", "warn", "none")
    assert masked(finding.evidence[0]).endswith(";Records 2 to 499 are missing")
    log.clear()
    assert told(log) == told(KernelLog(fake.settings())) == []


def test_records_lost_while_the_agent_was_stopped_warn_until_a_reboot(fake):
    KernelLog(fake.settings(), save_state=True).findings()
    fake.log(*["eth0: renamed"] * 500)
    fake.overflow_the_ring()
    for log in (KernelLog(fake.settings()), KernelLog(fake.settings(), save_state=True)):
        (finding,) = log.findings()
        assert finding.evidence[0].endswith(";Records 2 to 501 are missing")
    fake.reboot("second-boot")
    fake.log(*["eth0: renamed"] * 900)
    fake.overflow_the_ring()
    assert told(KernelLog(fake.settings())) == []


def test_records_that_the_agent_has_read_are_not_lost(fake):
    service = KernelLog(fake.settings(), save_state=True)
    service.clear()
    fake.log(*["eth0: renamed"] * 500)
    service.findings()
    fake.overflow_the_ring()
    assert told(KernelLog(fake.settings())) == []
    fake.write("state/kernel-log-position.json", '{"vers')
    assert told(KernelLog(fake.settings())) == []


def test_an_array_that_was_created_again_drains_no_node(fake):
    fake.log("md/raid0:md1: Disk failure on nvme2n1 detected, failing array.", "md: md1 stopped.")
    assert [finding.status.value for finding in KernelLog(fake.settings()).findings()] == ["warn"]


def test_a_ring_that_wrapped_before_the_first_look_has_lost_nothing(fake):
    fake.log(*["eth0: renamed"] * 5)
    fake.overflow_the_ring()
    fake.log("net_ratelimit: 900 callbacks suppressed")
    assert told(KernelLog(fake.settings())) == []


def test_unknown_errors_only_warn_and_expire_and_stay_on_the_node(fake):
    fake.log("newfs: old request failed", age_s=25 * 3600)
    assert told(KernelLog(fake.settings())) == []
    fake.log("newfs: fatal error in secret.pt")
    (finding,) = KernelLog(fake.settings()).findings()
    assert (finding.check, finding.status.value) == ("unknown-error", "warn")
    assert "secret" in finding.evidence[0]
    assert "secret" not in finding.summary + masked(finding.evidence[0])
