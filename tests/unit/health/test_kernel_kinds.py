"""The faults that have no Xid: their verdict in a saved log, on a live node, and in a vendor's bundle."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gpufleet.explain import explain
from gpufleet.hardware import Hardware
from gpufleet.health.kernel.live import KernelLog
from gpufleet.health.kernel.pattern_index import PatternIndex
from gpufleet.health.kernel.privacy import is_safe_to_share, masked
from gpufleet.health.kernel.saved import SavedLog

NIC = "mlx5_core 0000:9a:00.0: "
PORT = "pcieport 0000:15:01.0: "
OST = "work-OST0003-osc-ffff9a00: "
CORRECTED = "EDAC MC2: {} CE memory read error on DIMM_A1 (channel:2 slot:0)"
DRAINS = {
    "md/raid0md1: Disk failure on nvme2n1 detected, failing array.": "disk-dead repair",
    "md/raid:md1: Cannot continue operation (2/4 failed).": "disk-dead repair",
    "NVRM: Xid (PCI:0000:3b:00): 175, pid=7, name=secret, Timeout after 6s": "xid reset-gpu",
}
FAILS_ONLY_A_SAVED_LOG = {
    "nvme nvme3: Removing after probe failure status: -19": "disk-dead repair",
    "sd 2:0:0:0: rejecting I/O to offline device": "disk-dead repair",
    "blk_update_request: critical medium error, dev sda, sector 8 op 0x0:(READ)": "disk-error repair",
    "md/raid1:md0: Disk failure on sdb1, disabling device.": "disk-dead repair",
    "XFS (dm-0): Filesystem has been shut down due to log error (0x2).": "file-system repair",
    "EXT4-fs (sda1): Remounting filesystem read-only": "file-system repair",
    f"{NIC}device's health compromised - reached miss count": "adapter-fatal reboot",
    f"{NIC}probe with driver mlx5_core failed with error -110": "adapter-start reboot",
    f"{PORT}DPC: containment event, status:0x1f01: unmasked uncorrectable error detected": "pcie-aer reboot",
    f"{PORT}AER: Device recovery failed": "pcie-aer reboot",
    "nvidia 0000:3b:00.0: not ready 65535ms after FLR; giving up": "pcie-no-answer reboot",
    "NVRM: GPU2 nvCheckFailed: Reset required [NV_ERR_RESET_REQUIRED] (0x62)": "gpu-reset-required reset-gpu",
    "NVRM: report: uvm encountered global fatal error 0x60, requiring os reboot": "gpu-uvm-fatal reboot",
    "NVRM: knvlinkUpdate_IMPL: Failed to update Rx Detect Link mask!": "nvlink-discovery reboot",
    "NVRM: GPU1 check_IMPL: Memory Subsystem Error detected.": "gpu-firmware-silent reset-gpu",
    "NVRM: Xid (PCI:0000:3b:00): 167, timeout": "xid reset-gpu",
    "NVRM: Xid (PCI:0000:3b:00): 151, pid=7, name=secret, Ch 00000008": "xid reboot",
    "NVRM: Xid (PCI:0000:3b:00): 155, link down": "xid reset-gpu",
    "NVRM: Xid (PCI:0000:3b:00): 173, link failure": "xid reset-gpu",
    "Kernel panic - not syncing: Fatal machine check": "kernel-crash reboot",
    "BUG: unable to handle page fault for address: ffffb000": "kernel-crash reboot",
    "general protection fault, probably for non-canonical address 0xdead: 0000 [#1] SMP": "kernel-crash reboot",
}
WARNS = {
    "nvme nvme3: I/O tag 22 (2016) opcode 0x2 (I/O Cmd) QID 4 timeout, reset controller": "disk-error none",
    "I/O error, dev sdq, sector 8 op 0x0:(READ)": "disk-error none",
    "EXT4-fs error (device sda1): ext4_lookup:1855: inode #2: comm secret: bad name 'secret'": "file-system none",
    f"{NIC}wait_func:1132:(pid 7): CREATE_QP(0x500) timeout. Will cause a leak of a command": "adapter-firmware none",
    "NETDEV WATCHDOG: eth2 (ice): transmit queue 7 timed out": "transmit-timeout none",
    f"{PORT}pciehp: Slot(3): Link Down": "pcie-link-down none",
    "DMAR: [DMA Write NO_PASID] Request device [3b:00.0] fault addr 0x1000": "iommu-fault fix-config",
    "AMD-Vi: Event logged [IO_PAGE_FAULT device=41:00.0 domain=0x0021]": "iommu-fault fix-config",
    r"NVRM: This PCI I/O region is invalid:\x0aNVRM: BAR0 is 0M @ 0x0 (PCI:0000:b7:00.0)": (
        "gpu-without-address-space fix-config"
    ),
    "NVRM: The NVIDIA GPU 0000:b7:00.0 (PCI ID: 10de:2330)": "gpu-not-supported fix-config",
    "NVRM: API mismatch: the client 'secret' (pid 7)": "driver-mismatch fix-config",
    "nvidia_peermem: Unknown symbol ib_register_peer_memory_client (err -2)": "peermem fix-config",
    "nfs: server 10.0.0.4 not responding, timed out": "shared-file-system none",
    f"LustreError: {OST}This client was evicted by work-OST0003": "shared-file-system none",
    "INFO: task secret:7 blocked for more than 122 seconds.": "hung-task none",
    "rcu: INFO: rcu_sched self-detected stall on CPU": "soft-lockup none",
    CORRECTED.format(64): "memory-corrected none",
    "mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 5: bea0000000000108": "hardware-uncorrected none",
    "BERT: [Hardware Error]: Skipped 1 error records": "kernel-crash none",
    "thermal thermal_zone0: acpitz: critical temperature reached, shutting down": "kernel-crash none",
    "{1}[Hardware Error]:  Error 0, type: fatal": "hardware-uncorrected none",
    f"{NIC}print_health_info:431:(pid 0): ext_synd 0x8a47": "adapter-firmware none",
    "end_request: I/O error, dev xvde, sector 8": "disk-error none",
    "? newdrv_release+0x2e/0x40 [newdrv]": "call-trace none",
    "RIP: 0010:newdrv_poll+0x29/0xb0": "call-trace none",
    "nvidia-nvswitch1: SXid (PCI:0000:a1:00.0): 12028, Data {0x1}": "sxid none",
    "mce: CPU3: Core temperature above threshold, cpu clock throttled (total events = 52000)": "cpu-hot none",
    "** 40 printk messages dropped **": "log-records-lost none",
}
KINDS = {
    **{message: (reading, "fail", "fail") for message, reading in DRAINS.items()},
    **{message: (reading, "fail", "warn") for message, reading in FAILS_ONLY_A_SAVED_LOG.items()},
    **{message: (reading, "warn", "warn") for message, reading in WARNS.items()},
}
NOISE = [
    "ACPI Error: No handler for Region [SYSI] (00000000) [IPMI] (20210730/evregion-130)",
    "pci 0000:20:03.2: BAR 13: failed to assign [io  size 0x1000]",
    'PCI: Using host bridge windows from ACPI; if necessary, use "pci=nocrs" and report a bug',
    "pcieport 0000:15:01.0: DPC: error containment capabilities: Int Msg #0, RPExt+",
    "nvidia: module verification failed: signature and/or required key missing - tainting kernel",
    "EXT4-fs (sda1): re-mounted. Opts: errors=remount-ro. Quota mode: none.",
    "EXT4-fs (loop3): Remounting filesystem read-only",
    "I/O error, dev sr0, sector 0 op 0x0:(READ)",
    "nvme nvme0: Shutdown timeout set to 10 seconds",
    'audit: type=1400 audit(1.2:3): apparmor="DENIED" info="failed flags match" error=-13',
    "fatal[7]: segfault at 0 ip 00007f7c sp 00007f7c error 4 in libc.so.6",
    "traps: python[7] general protection fault ip:7f sp:7f error:0 in libc.so.6",
    "mce: [Hardware Error]: CPU 0: Machine Check: 0 Bank 7: 8c00004000010090",
    "NVRM: nvCheckOkFailedNoLog: Check failed: Out of memory [NV_ERR_NO_MEMORY] (0x00000051)",
    "nvidia 0000:18:00.0: [drm] Cannot find any crtc or sizes",
    "megaraid_sas 0000:18:00.0: FW provided TM TaskAbort/Reset timeout : 6 secs/60 secs",
    "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.1  Mon Mar  3 10:00:00 UTC 2025",
    "",
    "Scanning 2 areas for low memory corruption",
    "check: Scanning for low memory corruption every 60 seconds",
    "L1TF CPU bug present and SMT on, data leak possible.",
    "systemd-journald[700]: File system.journal corrupted or uncleanly shut down, renaming and replacing.",
    "NOHZ tick-stop error: local softirq work is pending, handler #08!!!",
    "nvme1: Identify(0x6), Invalid Field in Command (sct 0x0 / sc 0x2) DNR",
    "sdb1: WRITE SAME failed. Manually zeroing.",
    "bcache: register_bcache() error : device already registered",
    "bnxt_en 0000:63:00.0 eth0: Device requests max timeout of 100 seconds, may trigger hung task watchdog",
    "[drm:nv_drm_master_set [nvidia_drm]] *ERROR* [nvidia-drm] Failed to grab modeset ownership",
    "xhci_hcd 0000:00:14.0: xHC error in resume",
    "(EE) Failed to load module",
    "IRQ 70: set affinity failed(-22).",
]


def told(findings):
    return [f"{finding.status.value} {finding.check} {finding.action.value}" for finding in findings]


def saved(*messages, prefix="[ 900.0] "):
    return explain([prefix + message for message in messages], Hardware()).findings


@pytest.mark.parametrize("message", KINDS)
def test_a_kind_has_its_weight_and_reaches_the_vendor_without_names(fake, message):
    reading, when_saved, when_live = KINDS[message]
    assert told(saved(message)) == told(saved(message, prefix="")) == [f"{when_saved} {reading}"]
    fake.log(message)
    assert told(KernelLog(fake.settings()).findings()) == [f"{when_live} {reading}"]
    assert is_safe_to_share(message)
    assert "secret" not in masked(message)
    assert told(saved(masked(message))) == told(saved(message))


@pytest.mark.parametrize(
    ("fault", "recovery", "remains"),
    [
        ("nfs: server filer not responding, still trying", "nfs: server filer OK", []),
        ("NVRM: API mismatch: the client has the version 570.2, but", "NVRM: loading NVIDIA UNIX Kernel Module", []),
        (f"Lustre: {OST}Connection to work-OST0003 (at n@o2ib) was lost", f"Lustre: {OST}Connection restored to n", []),
        ("md/raid1:md0: Disk failure on sdb1, disabling device.", "md: md0: recovery done.", ["warn disk-error none"]),
        ("md/raid0:md1: Disk failure on sdb detected, failing array.", "md: md1 stopped.", ["warn disk-error none"]),
        (f"{PORT}DPC: ERR_FATAL detected", f"{PORT}AER: device recovery successful", ["warn pcie-aer none"]),
        (
            f"{NIC}poll_health:812:(pid 0): Fatal error 3 detected",
            f"{NIC}mlx5_health_try_recover:345:(pid 7): health recovery succeeded",
            ["warn adapter-recovered none"],
        ),
    ],
)
def test_a_recovery_ends_only_the_fault_before_it(fault, recovery, remains):
    assert told(saved(fault, recovery)) == remains
    assert set(told(saved(fault))) <= set(told(saved(fault, recovery, fault)))


@pytest.mark.parametrize(
    "first_line",
    [
        "INFO: task a:7 blocked for more than 122 seconds.",
        "oom-kill:constraint=CONSTRAINT_MEMCG,task=a",
        "NVRM: Xid (PCI:0000:3b:00): 119, pid=7, name=a, Timeout after 6s",
        "newdrv: request failed",
    ],
)
def test_a_call_trace_is_not_shown_beside_its_cause(first_line):
    assert saved(first_line, "Call Trace:", " dump_stack+0x10/0x16") == saved(first_line)


def test_corrected_memory_errors_warn_from_the_tenth():
    assert told(saved(*[CORRECTED.format(1)] * 9)) == []
    assert told(saved(*[CORRECTED.format(1)] * 10)) == ["warn memory-corrected none"]


def test_xid_45_names_its_cause():
    (finding,) = saved("NVRM: Xid (PCI:0000:3b:00): 45, pid=7, name=a, Ch 00000004 caused by previous Xid 145")
    assert finding.summary == "Xid 45: GPU 0000:3b:00 closed a channel because of Xid 145"


@pytest.mark.parametrize("prefix", ["[ 900.0] ", "<3>[ 900.0] "])
def test_a_healthy_servers_noise_is_ok(prefix):
    assert saved(*NOISE, prefix=prefix) == []


@pytest.mark.parametrize(
    ("line", "is_error"),
    [
        ("[ 900.0] newdrv: request timed out", True),
        ("[ 900.0] newdrv: using the default failover", False),
        ("newdrv 0000:3b:00.0: request failed", True),
        ("3,7,900000000,-;newdrv: out of luck", True),
        ("kern  :err   : [ 900.0] newdrv: out of luck", True),
        ("Mar  4 10:15:02 a1 kern.crit kernel: newdrv: out of luck", True),
        ("<4>[ 900.0] newdrv: out of luck", False),
        ("<4>[ 900.0] newdrv: request failed", True),
        ("<6>[ 900.0] newdrv: error reporting is on", False),
        ("27,7,900000000,-;a service failed", False),
        ("[ 9.0] newdrv: probe failed", False),
        ("[ 9.0] newdrv: fatal firmware error", True),
        ("<2>[ 9.0] newdrv: out of luck", True),
        ("[ 9.0] nvme nvme0: request failed", True),
        ("[ 9.0] hfi1 0000:3b:00.0: hfi1_0: firmware load failed", True),
        ("[ 9.0] beegfs: mount(7): Connect failed", True),
        ("[ 900.0] [drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout", True),
    ],
)
def test_an_unknown_error_is_recognised_by_its_level_its_words_and_its_time(line, is_error):
    assert told(saved(line, prefix="")) == ["warn unknown-error none"] * is_error


@pytest.mark.parametrize(
    ("announcement", "report"),
    [
        ("request timeout enabled", "request timeout, recovery enabled"),
        ("timeout: 30 seconds", "command timeout: 30 seconds"),
        ("registered panic notifier", "panic notifier was called after a fatal error"),
        ("stopping the hard lockup detector", "hard lockup detected"),
        ("error reporting is on", "error reporting the port's state"),
        ("Masking Unsupported Request error", "masking the interrupt after an error"),
        ("checked, no errors", "checked, 10 errors"),
        ("run nvidia-bug-report.sh", "BUG in the queue"),
    ],
)
def test_naming_an_error_is_not_reporting_one(announcement, report):
    assert saved(f"newdrv: {announcement}") == []
    assert told(saved(f"newdrv: {announcement}", f"newdrv: {report}")) == ["warn unknown-error none"]


@pytest.mark.parametrize(
    ("line", "is_the_kernels"),
    [
        ("# A fused kernel: the copy failed here once", False),
        ("Compiling kernel: failed, so the slow path is used", False),
        ("kernel: rbf", False),
        ("[rank3] kernel: flash", False),
        ("2025-03-04 10:15:02,123 INFO Tuning kernel: matmul failed", False),
        ("[  4002.147] CreateListener() failed", False),
        ("kernel: newdrv: request failed", True),
        ("a1 kernel: [ 900.000001] request failed", True),
        ("2025-03-04 10:15:02 a1 kernel: request failed", True),
        ("Mar  4 10:15:02 a1 kernel: [ 900.001] request failed", True),
        ("[ 900.001] NVRM: request failed", True),
    ],
)
def test_a_programs_line_is_not_taken_for_the_kernels(line, is_the_kernels):
    assert SavedLog().take(line) == is_the_kernels


def test_unknown_errors_are_folded_and_bounded_and_all_counted():
    repeats = [f"newdrv{n}: request {n:x} failed" for n in range(50)]
    (finding,) = saved(*repeats, *(f"{'g' * n}{'h' * m}: failed" for n in range(10) for m in range(10)))
    assert finding.summary == "The kernel logged errors that no rule knows (150 times)"
    assert finding.evidence[0].endswith("request 31 failed (50 times)")
    assert len(finding.evidence) == 21


PARTS = ["a", "b ", "ab?", "a*", "b{0,1}", "|", "(?:a|b )", "(?:ab)?", "(?:b)*", "(a|)", r"\|", "[|(]", r"[\w-]+ "]
PARTS += ["1", "1?", r"\d{2}", "[0-9]", "[1-9]", "[^0]", "(?!1)", r"\x31"]


@given(st.lists(st.lists(st.sampled_from(PARTS), max_size=4).map("".join), max_size=4), st.text("ab |(01", max_size=6))
@example([r"[\w-]+ [1-9]", "a1"], "a 1")
def test_the_index_misses_no_pattern_that_a_site_may_write(sources, message):
    patterns = list(map(re.compile, sources))
    matching = {place for place, pattern in enumerate(patterns) if pattern.match(message)}
    for digit in "01":
        assert matching <= set(PatternIndex(patterns).candidates(re.sub("[01]", digit, message)))


@pytest.mark.parametrize(
    ("harmless", "fault", "expected"),
    [
        ("EDAC MC1: 0 UE on DIMM_A1 (x)", "EDAC MC1: 7 UE on DIMM_A1 (x)", "fail memory-error repair"),
        (
            "mlx3_core: probe of 0000:9a:00.0 failed",
            "mlx5_core: probe of 0000:9a:00.0 failed",
            "fail adapter-start reboot",
        ),
    ],
)
def test_a_line_does_not_hide_a_later_one_that_differs_only_in_its_digits(harmless, fault, expected):
    assert expected not in told(saved(harmless))
    assert told(saved(harmless, fault))[0] == expected


def test_the_same_words_at_an_errors_level_are_judged_again():
    assert saved("otherdrv: request timeout enabled", prefix="<4>[ 900.0] ") == []
    assert told(saved("otherdrv: request timeout enabled", prefix="<3>[ 900.0] ")) == ["warn unknown-error none"]
