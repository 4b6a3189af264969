"""A saved kernel log may hold many hosts and boots in any order. Only a later boot of the same host ends a fault."""

from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufleet.explain import explain
from gpufleet.findings import Status
from gpufleet.hardware import Hardware
from gpufleet.health.kernel.lines import Line
from gpufleet.health.kernel.log_time import read_time

FAULT = "NVRM: Xid (PCI:0000:3b:00): 79, pid=1, name=x, GPU has fallen off the bus."
BOOT = "Linux version 6.1.0-18-amd64 (a@b) #1"
RECOVERY = "NVRM: Xid (PCI:0000:3b:00): 154, GPU recovery action changed from 0x0 (x) to "
RULE = "-" * 15


def failures(*lines):
    return [finding.summary for finding in explain(lines, Hardware()).findings if finding.status is Status.FAIL]


def syslog(time, message, host="a1"):
    return f"{time} {host} kernel: {message}"


STILL_COUNTS = {
    "clush": [f"a1: [ 812.0] {FAULT}", f"a2: [ 0.0] {BOOT}"],
    "clush with dates": [f"a1: [Tue Mar  4 10:15:02 2025] {FAULT}", f"a2: [Wed Mar  5 10:15:02 2025] {BOOT}"],
    "clush of journals": [
        "a1: " + syslog("2025-03-04T10:15:02+0000", FAULT, "localhost"),
        "a2: " + syslog("2025-03-05T10:15:02+0000", BOOT, "localhost"),
    ],
    "clush -b": [RULE, "a1", RULE, f"[ 812.0] {FAULT}", RULE, "a[2-3] (2)", RULE, f"[ 0.0] {BOOT}"],
    "dmesg of hosts without names": [f"[Tue Mar  4 10:15:02 2025] {FAULT}", f"[Wed Mar  5 10:15:02 2025] {BOOT}"],
    "dmesg and dmesg.0": [f"a1: [ 812.0] {FAULT}", f"a1: [ 0.0] {BOOT}"],
    "a central syslog": [syslog("Mar  4 10:15:02", FAULT), syslog("Mar  5 10:15:02", BOOT, "a2")],
    "a central syslog with levels": [
        syslog("Mar  4 10:15:02", FAULT, "a1 kern.notice"),
        syslog("Mar  5 10:15:02", BOOT, "a2 kern.notice"),
    ],
    "merged journals": [syslog("Mar 04 10:15:02", FAULT), "-- Reboot --", syslog("Mar 04 10:15:03", "x", "a2")],
    "newest first": [syslog("Mar  4 10:15:02", FAULT), syslog("Feb 27 10:15:02", BOOT)],
    "newest first, over new year": [syslog("Jan  2 10:15:02", FAULT), syslog("Dec 30 10:15:02", BOOT)],
    "newest first, in French": [syslog("mars 04 10:15:02", FAULT), syslog("févr. 27 10:15:02", BOOT)],
    "journalctl -r": [syslog("Mar 05 10:15:02", FAULT), "-- Reboot --", syslog("Mar 04 10:15:02", "x")],
    "another time zone": [syslog("2025-03-04T10:15:02-08:00", FAULT), syslog("2025-03-04T12:15:02Z", BOOT)],
    "no real date": [syslog("2025-03-04T10:15:02Z", FAULT), syslog("2025-13-45T12:15:02Z", BOOT)],
    "again after the boot": [
        syslog(f"Mar  {day} 10:15:02", message) for day, message in ((3, FAULT), (6, FAULT), (2, FAULT), (5, BOOT))
    ],
    "a recovery in an older file": [
        syslog("Mar  5 10:15:02", f"{RECOVERY}0x2 (Node Reboot Required)"),
        syslog("Mar  4 10:15:02", f"{RECOVERY}0x0 (None)"),
    ],
    "nine months after the boot": [syslog("Mar 01 10:00:00", BOOT), syslog("Dec 07 10:00:00", FAULT)],
    "boots seven months apart": [
        syslog(f"{month} 01 10:00:00", message) for month, message in (("Jan", BOOT), ("Aug", BOOT), ("Sep", FAULT))
    ],
    "a clock that was set back": [
        syslog("2025-03-04T19:00:00+09:00", f"[ 0.0] {BOOT}"),
        syslog("2025-03-04T10:30:00+09:00", f"[ 1800.0] {FAULT}"),
    ],
    "the end of summer time": [syslog("Oct 26 02:50:00", BOOT), syslog("Oct 26 02:10:00", FAULT)],
    "RFC 5424": [
        f"<4>1 2025-03-04T10:15:02Z a1 kernel - - - {FAULT}",
        f"<5>1 2025-03-05T10:15:02Z a2 kernel - - - {BOOT}",
    ],
    "clush of grep": [
        "a1: /var/log/kern.log:" + syslog("Mar  4 10:15:02", FAULT, "localhost"),
        "a2: /var/log/kern.log:" + syslog("Mar  5 10:15:02", BOOT, "localhost"),
    ],
    "clush -L": [f"a[1-2,5]: [ 812.0] {FAULT}", f"a3: [ 0.0] {BOOT}"],
    "ansible, of journals": [
        *("a1 | CHANGED | rc=0 >>", syslog("Mar 04 10:15:02", FAULT, "localhost")),
        *("a2 | CHANGED | rc=0 >>", syslog("Mar 05 10:15:02", BOOT, "localhost")),
    ],
    "hosts all called localhost": [
        syslog("Mar  4 10:15:02", FAULT, "localhost"),
        syslog("Mar  5 10:15:02", BOOT, "localhost"),
    ],
    "dshbak, of journals": [
        *(f"-{RULE}", "a1", f"-{RULE}", syslog("Mar 04 10:15:02", FAULT, "localhost")),
        *(f"-{RULE}", "a2", f"-{RULE}", syslog("Mar 05 10:15:02", BOOT, "localhost")),
    ],
    "another host's recovery": [f"a1: {RECOVERY}0x2 (Node Reboot Required)", f"a2: {RECOVERY}0x0 (None)"],
}
IS_BEFORE_THE_BOOT = {
    "short-unix": [syslog("1741083302.123456", FAULT), syslog("1741083902.000001", BOOT)],
    "short-full": [syslog("Sun 2025-03-30 01:15:02 CET", FAULT), syslog("Sun 2025-03-30 09:15:02 CEST", BOOT)],
    "with levels": [syslog("Mar  4 10:15:02", FAULT, "a1 kern.err"), syslog("Mar  5 10:15:02", BOOT, "a1 kern.info")],
    "netconsole": [f"Mar  4 10:15:02 10.0.0.1 [ 812.004411] {FAULT}", f"Mar  4 10:25:02 10.0.0.1 [ 0.000000] {BOOT}"],
    "a host that starts as localhost": [
        *(syslog("Mar 04 10:15:02", FAULT), "-- Reboot --"),
        *(syslog("Mar 04 10:25:02", BOOT, "localhost"), syslog("Mar 04 10:25:12", "x")),
    ],
    "clush of journalctl": [
        f"a1: {line}" for line in (syslog("Mar 04 10:15:02", FAULT), "-- Reboot --", syslog("Mar 04 10:25:02", "x"))
    ],
    "syslog": [syslog("Mar  4 10:15:02", FAULT), syslog("Mar  4 10:25:02", f"[ 0.0] {BOOT}")],
    "over new year": [syslog("Dec 30 10:15:02", FAULT), syslog("Jan  2 10:15:02", BOOT)],
    "in French": [syslog("mars 04 10:15:02", FAULT), syslog("mars 05 10:15:02", BOOT)],
    "newest first": [syslog("2025-03-05T10:15:02.1+00:00", BOOT), syslog("2025-03-04T10:15:02.1+00:00", FAULT)],
    "newest first, overnight": [syslog("Mar  5 08:00:00", BOOT), syslog("Mar  4 23:00:00", f"[ 900000.0] {FAULT}")],
    "journalctl -r": [syslog("Mar 04 10:25:02", BOOT), "-- Reboot --", syslog("Mar 04 10:15:02", FAULT)],
    "RFC 5424": [f"<4>1 2025-03-0{day}T10:15:02Z a1 kernel - - - {text}" for day, text in ((4, FAULT), (5, BOOT))],
    "grep": ["kern.log:7:" + syslog("Mar  5 10:15:02", BOOT), "kern.log.1:" + syslog("Mar  4 10:15:02", FAULT)],
    "journalctl": [syslog("Mar 04 10:15:02", FAULT), f"-- Boot {'0' * 32} --", syslog("Mar 04 10:25:02", "x")],
    "clush": [f"a1: [Tue Mar  4 10:15:02 2025] {FAULT}", f"a1: [Wed Mar  5 10:15:02 2025] {BOOT}"],
}


@pytest.mark.parametrize("name", STILL_COUNTS)
def test_a_boot_that_may_be_earlier_or_another_hosts_ends_no_fault(name):
    assert len(failures(*STILL_COUNTS[name])) == 1


@pytest.mark.parametrize("name", IS_BEFORE_THE_BOOT)
def test_a_fault_before_its_hosts_last_boot_is_shown_but_not_counted(name):
    (finding,) = explain(IS_BEFORE_THE_BOOT[name], Hardware()).findings
    assert finding.status is Status.OK
    assert "Xid 79" in finding.evidence[0]


@pytest.mark.parametrize(
    "lines",
    [
        [f"a1: [ 9.0] {FAULT}", f"a2: [ 9.0] {FAULT}"],
        [RULE, "a1", RULE, f"[ 9.0] {FAULT}", RULE, "a2", RULE, f"[ 9.0] {FAULT}"],
        ["a1 | CHANGED | rc=0 >>", f"[ 9.0] {FAULT}", "a2 | CHANGED | rc=0 >>", f"[ 9.0] {FAULT}"],
        [f"-{RULE}", "a1", f"-{RULE}", f"[ 9.0] {FAULT}", f"-{RULE}", "a2", f"-{RULE}", f"[ 9.0] {FAULT}"],
        ["[1] 10:15:02 [SUCCESS] a1", f"[ 9.0] {FAULT}", "[2] 10:15:02 [SUCCESS] a2", f"[ 9.0] {FAULT}"],
        [syslog("1741083302.123456", FAULT), syslog("1741083303.123456", FAULT, "a2")],
        [syslog("Tue 2025-03-04 10:15:02 UTC", FAULT, host) for host in ("a1", "a2")],
        [syslog("[ 9.000000]", FAULT, host) for host in ("a1", "a2")],
        ["==> a1 <==", f"[ 9.0] {FAULT}", "==> a2 <==", f"[ 9.0] {FAULT}"],
    ],
)
def test_each_hosts_fault_is_its_own_finding(lines):
    assert failures(*lines) == [f"{host}: Xid 79: GPU 0000:3b:00 has fallen off the bus" for host in ("a1", "a2")]


@pytest.mark.parametrize(
    "line",
    [
        "a2: ssh: connect to host a2 port 22: No route to host",
        "a2: dmesg: read kernel buffer failed: Operation not permitted",
        "clush: a2: exited with exit code 255",
        "pdsh@login1: a2: ssh exited with exit code 255",
        "a2 | UNREACHABLE! => {",
    ],
)
def test_a_host_whose_log_could_not_be_read_is_not_ok(line):
    (finding,) = explain([f"a1: [ 0.0] {BOOT}", line], Hardware()).findings
    assert (finding.status, finding.evidence) == (Status.UNKNOWN, (line,))


def test_three_hosts_that_each_lose_a_link_once_do_not_flap():
    states = ("down", "up")
    assert not failures(*(f"a{n}: [ 900.0] mlx5_core 0000:5c:00.0 ib0: Link {to}" for n in range(3) for to in states))


@given(st.data(), st.lists(st.tuples(st.sampled_from(["a1", "a2"]), st.sampled_from([FAULT, BOOT])), max_size=9))
def test_the_order_of_dated_lines_does_not_matter(data, history):
    lines = [syslog(f"Mar {day} 10:00:00", message, host) for day, (host, message) in enumerate(history, start=10)]
    faulty = [host for host, last in dict(history).items() if last == FAULT]
    assert len(failures(*data.draw(st.permutations(lines)))) == len(faulty)


def summaries(*lines):
    return [f"{finding.status.value} {finding.summary}" for finding in explain(lines, Hardware()).findings]


@pytest.mark.parametrize(
    "lines",
    [
        [syslog("Mar  4 10:15:01", "eth0: renamed", "a2"), syslog("Mar  4 10:15:02", FAULT)],
        [f"a1: [ 9.0] {FAULT}"],
        [f"a1: {FAULT}"],
    ],
)
def test_the_only_faulty_host_is_named(lines):
    assert summaries(*lines) == ["fail a1: Xid 79: GPU 0000:3b:00 has fallen off the bus"]


def test_a_warning_that_hosts_share_is_shown_once():
    lines = [f"a{n}: nfs: server filer not responding, still trying" for n in range(1, 5)]
    (summary,) = summaries(*lines, "a4: nfs: server filer OK")
    assert summary.startswith("warn a[1-3]: NFS server filer did not answer")


def test_a_flood_of_one_warning_is_bounded_and_hides_no_other():
    flood = [f"a{n % 30}: [ 9.0] nfs: server s{n} not responding" for n in range(1500)]
    told = summaries(*flood, "a7: [ 9.0] INFO: task x:7 blocked for more than 120 seconds.")
    assert len(told) < 60
    assert any(summary.startswith("warn a7: A process hung") for summary in told)


def test_the_rest_of_a_long_message_belongs_to_the_host_above():
    start = syslog("Mar 04 10:15:02", "NVRM: The NVIDIA GPU 0000:3b:00.0", "a2")
    rest = "      NVRM: fallen off the bus and is not responding to commands."
    assert failures(syslog("Mar 04 10:15:01", "x"), start, rest)[0].startswith("a2: A GPU has fallen off")


@pytest.mark.parametrize("message", ["Kernel panic - not syncing: Fatal exception", FAULT.replace("79", "64")])
def test_a_crash_or_a_needed_repair_still_warns_after_a_boot(message):
    (summary,) = summaries(syslog("Mar  4 10:15:02", message), syslog("Mar  4 10:25:02", BOOT))
    assert summary.startswith("warn Before the last boot: ")


def test_links_go_down_while_a_host_boots_even_in_a_log_without_uptimes():
    def log(minute):
        links = [f"mlx5_core 0000:5c:00.0 ib0: Link {state}" for state in ("down", "up") * 3]
        return [syslog("Mar 04 10:15:02", BOOT), *(syslog(f"Mar 04 10:{minute}:02", link) for link in links)]

    assert summaries(*log(16)) == []
    assert len(failures(*log(26))) == 1


@pytest.mark.parametrize(
    ("records", "evidence"),
    [
        (["a1: 6,70", "a1: 6,71", "a2: 6,900", "a1: 6,72", "a1: 6,0"], []),
        (["6,70", "6,95"], ["6,95,5,-;Records 71 to 94 are missing"]),
    ],
)
def test_a_jump_in_one_hosts_sequence_numbers_is_a_loss(records, evidence):
    findings = explain([f"{record},5,-;eth0: renamed" for record in records], Hardware()).findings
    assert [line for finding in findings for line in finding.evidence] == evidence


@given(st.datetimes(datetime(1990, 1, 1), datetime(2090, 1, 1)), st.integers(-14 * 60, 14 * 60))
def test_a_time_is_read_to_the_second(local, offset_minutes):
    written = local.replace(tzinfo=timezone(timedelta(minutes=offset_minutes)))
    assert read_time(written.isoformat()) == ("UTC", written.replace(microsecond=0).timestamp())


@given(
    st.sampled_from(
        [
            "[   12.500000] ",
            "[Mon Mar  3 10:00:00 2025] ",
            "3,41,12500000,-;",
            "Mar  3 10:00:00 a1 kernel: ",
            "2025-03-03T10:07:09.123456-08:00 a1 kernel: [   12.500000] ",
        ]
    ),
    st.sampled_from([FAULT, BOOT, "[T12] nvme0: gone", " indented", "kernel: x", "[drm] ready", ""]),
)
def test_the_quick_ways_to_read_a_line_agree_with_the_general_one(prefix, message):
    def fields(line):
        return (
            line.message,
            line.level,
            line.sequence,
            line.uptime_s,
            line.log_time,
            line.host_names,
            line.is_from_kernel,
        )

    assert fields(Line(prefix + message)) == fields(Line(f"> {prefix}{message}"))
