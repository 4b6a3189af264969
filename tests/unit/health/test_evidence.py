"""What leaves a node for a vendor, or is readable by any user, names no user, program or file of theirs."""

import json

import pytest

from gpufleet.explain import explain
from gpufleet.hardware import Hardware
from gpufleet.health import evidence
from gpufleet.health.kernel.live import KernelLog

XID = "NVRM: Xid (PCI:0000:3b:00): "
MASKED = {  # and what a vendor still needs of each
    f"{XID}119, pid=7, name=secret, Timeout after 6s of waiting": "Timeout after 6s",
    f"{XID}31, pid=7, name=a, secret, Ch 00000008, intr 0": "Ch 00000008",
    f"{XID}43, pid=7, name=secret": "43, pid=7",
    rf"{XID}13, pid=7, name=\xc3\xa4\xc3\xa4\xc3\xa4secret, Graphics Exception": "Graphics Exception",
    "NVRM: API mismatch: the client 'secret' (pid 7) has the version 550.1": "version 550.1",
    "CPU: 17 UID: 2001 PID: 7 Comm: my secret Tainted: P OE 5.15.0": "Tainted: P OE",
    "watchdog: BUG: soft lockup - CPU#18 stuck for 27s! [secret:7]": "CPU#18",
    "INFO: task secret:7 blocked for more than 120 seconds.": "blocked for more",
    "task:secret          state:D stack:0 pid:7": "state:D",
    "MCE: Killing secret:7 due to hardware memory corruption fault at 7f00": "hardware memory corruption",
    "Memory failure: 0x3f2a1: Sending SIGBUS to secret:7 due to hardware memory corruption": "0x3f2a1",
    "Memory failure: 0x3f2a1: forcibly killing secret:7 because of failure to unmap corrupted page": "failure to unmap",
    "BUG: using smp_processor_id() in preemptible [00000000] code: secret/7": "in preemptible",
    "BUG: spinlock bad magic on CPU#1, secret/7": "bad magic on CPU#1",
    "BUG: Bad page state in process secret  pfn:3f2a1": "pfn:3f2a1",
    "BUG: scheduling while atomic: secret/7/0x00000002": "while atomic",
    "WARNING: kernel stack frame pointer at 00005611 in secret:7 has bad value 0000ec71": "frame pointer",
    "oom-kill:constraint=CONSTRAINT_MEMCG,cpuset=secret,oom_memcg=/slurm/uid_2001,task=secret,pid=7": "_MEMCG",
    "Memory cgroup out of memory: Killed process 7 (secret) total-vm:9kB, UID:2001 pgtables:1kB": "total-vm",
    "nvidia-fs: cannot read /home/ann/my secret.pt": "cannot read",
}
LEFT_OUT = [
    "secret[7]: segfault at 0 ip 00007f7c error 4 in libsecret.so[7f7c+1000]",
    "nvidia_secret[7]: segfault at 0 ip 00007f7c error 4 in libsecret.so[7f7c+1000]",
    "nvme_secret: page allocation failure: order:4, cpuset=secret",
    "md_secret: vmalloc error: size 4096, failed to allocate pages, cpuset=secret",
    "traps: secret[7] general protection fault ip:7f error:0 in secret[55+1000]",
    "secret invoked oom-killer: gfp_mask=0xcc0",
    "[      7]  2001     7  9000  800  4096  0  0 secret",
    "oom_reaper: reaped process 7 (secret), now anon-rss:0kB",
    "process '/home/ann/secret' started with executable stack",
    'audit: type=1400 audit(1.2:3): name="/home/secret" comm="secret" acct="secret"',
    "NFS: state manager: open failed for thesis/secret.pt",
    "LustreError: 7:0:(client.c:1) job:'secret.2001'",
    "some_new_driver says that secret did something",
]
KEPT_WHOLE = [
    "Uhhuh. NMI received for unknown reason 2d on CPU 12.",
    "XFS (nvme1n1): Filesystem has been shut down due to log error (0x2).",
    'XFS (dm-0): metadata I/O error in "xfs_imap_to_bp+0x5c/0xa0" at daddr 0x3e8 len 32 error 5',
    "NVRM: GPU Board Serial Number: 1650124014249",
    "nvidia-nvswitch1: SXid (PCI:0000:06:00.0): 20034, Fatal, Link 48 LTSSM Fault Up",
    "mlx5_core 0000:5c:00.0 ib0: Link down",
    "pcieport 0000:00:01.0:    [ 0] RxErr                  (First)",
    "EDAC MC1: 1 CE memory scrubbing error on CPU_SrcID#0_DIMM#0 (channel:0)",
    "{2}[Hardware Error]:  Error 0, type: corrected",
    "nvme nvme0: I/O 5 QID 2 timeout, aborting",
    "Hardware name: Dell Inc. PowerEdge XE9680/0KK0RG, BIOS 2.3.5 09/10/2024",
    " </TASK>",
    " os_dump_stack+0xe/0x14 [nvidia]",
]
PROCESSES_XML = "<processes><process_info><pid>7</pid><process_name>/home/a<\nsecret</process_name></process_info>"
PROCESSES_TEXT = """\
    Product Name                          : H100
    Processes
        Process ID                        : 7
            Name                          : /home/ann/a
secret
            Used GPU Memory               : 60 MiB
"""


def kernel_logs(fake, message):
    fake.log(message)
    fake.tool("journalctl", f'[ "$1" = -k ] && cat {fake.root}/journal')
    fake.write("journal", f"2025-03-04T10:15:02+0000 a1 kernel: {message}\n")
    files = evidence.gather(fake.settings(), "a1")
    assert [name for name, text in files.items() if "secret" in text] == []
    return [files.get(name, "") for name in ("kernel.log", "kernel-previous-boot.log")]


@pytest.mark.parametrize("message", MASKED)
def test_a_name_is_masked_and_the_line_is_judged_as_before(fake, message):
    expected = [finding.summary for finding in explain([f"[ 900.0] {message}"], Hardware()).findings]
    for log in kernel_logs(fake, message):
        assert MASKED[message] in log
        assert "UID: 2001" not in log.replace("UID:2", "UID: 2")
        assert [finding.summary for finding in explain(log.splitlines(), Hardware()).findings] == expected


@pytest.mark.parametrize("message", LEFT_OUT)
def test_a_line_that_is_not_about_the_hardware_is_left_out(fake, message):
    assert all(message[-12:] not in log for log in kernel_logs(fake, message))


@pytest.mark.parametrize("message", KEPT_WHOLE)
def test_a_line_about_the_hardware_stays_whole(fake, message):
    assert all(f"{message}\n" in log for log in kernel_logs(fake, message))


def test_the_start_of_a_boot_stays_and_what_is_left_out_is_counted(fake):
    fake.write("kmsg", "6,1,0,-;BIOS-e820: [mem 0x0-0x9] usable\n4,2,900000000,-;secret (7): drop_caches: 3\n")
    files = evidence.gather(fake.settings(), "a1")
    assert files["kernel.log"] == "6,1,0,-;BIOS-e820: [mem 0x0-0x9] usable\n"
    assert "1 line left out" in files["README.txt"]


def test_no_tool_names_a_process(fake, gpu_xml):
    fake.write("xml", gpu_xml(f"{PROCESSES_XML}</processes><serial>1234</serial>"))
    fake.write("text", PROCESSES_TEXT)
    fake.tool("nvidia-smi", f'case "$*" in "-q -x") cat {fake.root}/xml;; -q) cat {fake.root}/text;; esac')
    site_check = fake.tool("rogues", "echo 'user secret runs outside Slurm'; exit 1")
    files = evidence.gather(fake.settings(site_checks=(site_check,)), "a1")
    assert [name for name, text in files.items() if "secret" in text or "/home" in text] == []
    assert "rogues" in files["README.txt"]
    assert "<serial>1234</serial>" in files["nvidia-smi.xml"]
    assert all(words in files["nvidia-smi.txt"] for words in ("H100", "60 MiB"))


def test_the_faults_that_a_node_remembers_name_no_program(fake):
    fake.log(f"{XID}79, pid=7, name=secret, GPU has fallen off the bus.")
    (finding,) = KernelLog(fake.settings(), save_state=True).findings()
    assert "name=secret" in finding.evidence[0]  # which only root is told
    assert "secret" not in (fake.root / "state/faults.json").read_text()
    fake.overflow_the_ring()
    assert [each.summary for each in KernelLog(fake.settings()).findings()] == [finding.summary]


@pytest.mark.parametrize(("boot", "faults"), [("first-boot", 1), ("an-earlier-boot", 0)])
def test_names_that_an_earlier_version_kept_are_masked_at_the_start(fake, boot, faults):
    line = f"4,0,900000000,-;{XID}79, pid=7, name=secret, GPU has fallen off the bus."
    kept = fake.write("state/faults.json", json.dumps({"version": 1, "boot_id": boot, "value": [line]}))
    assert len(KernelLog(fake.settings(), save_state=True).findings()) == faults
    assert "secret" not in kept.read_text()
