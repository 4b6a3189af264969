import json
import subprocess
import sys
import time
from dataclasses import replace

from gpufleet.admin import bundle, health_summary
from gpufleet.admin.health_summary import HostHealth
from gpufleet.common.remote import ANSWER_MARK
from gpufleet.findings import Action, fail


def test_the_table_folds_hosts_that_are_alike_and_ends_with_the_worst():
    lost = replace(fail("xid", "Xid 79", Action.REBOOT), logged_at=int(time.time()) - 240)
    hosts = {f"a{number:03}": HostHealth(()) for number in range(1, 71)} | {"a055": HostHealth((lost,))}
    for number in (1, 2):
        hosts[f"b{number}"] = HostHealth.unreachable(
            f'Data could not be sent to remote host "192.0.2.{number}". Make sure this host can be reached over ssh: '
            f"ssh: connect to host 192.0.2.{number} port 22: No route to host"
        )
    assert health_summary.as_table(hosts).splitlines() == [
        "ok       a[001-054,056-070]   69 nodes",
        "unknown  b[1-2]               ssh: No route to host   next: check power and network",
        "fail     a055                 Xid 79, 4 min ago       next: reboot",
    ]


def test_a_driver_drifts_only_from_those_of_its_own_profile():
    drivers = {"a1": "570.9", "a2": "570.9", "a3": "580.1", "a4": "", "b1": "535.9", "b2": "535.10", "c1": "418.1"}
    hosts = health_summary.with_driver_drift(
        {name: HostHealth((), name[0], version) for name, version in drivers.items()}
    )
    assert {name: host.findings[0].summary for name, host in hosts.items() if host.findings} == {
        "a3": "NVIDIA driver 580.1, but 570.9 on 2 other nodes",
        "b1": "NVIDIA driver 535.9, but 535.10 on 1 other node",
    }


def test_no_hosts_and_no_result_are_unknown():
    assert health_summary.as_json({})["status"] == "unknown"
    assert (
        health_summary.as_json({"a1": HostHealth(()), "a2": HostHealth.from_json({"msg": "undefined variable"})})[
            "status"
        ]
        == "unknown"
    )


def test_the_check_runs_with_nothing_installed(fake):
    fake.log("NVRM: Xid (PCI:0000:3b:00): 79, x")
    program = bundle.program("gpufleet.health.checker", "check_once")
    argv = [sys.executable, "-I", "-S", "-c", bundle.BOOTSTRAP, str(len(program))]
    output = subprocess.check_output(argv, input=program + json.dumps(fake.settings().to_json()).encode()).decode()
    host = HostHealth.from_json(json.loads(output.partition(ANSWER_MARK)[2])["result"])
    assert host.to_json()["summary"] == "Xid 79: GPU 0000:3b:00 has fallen off the bus"


def test_sleeping_hosts_are_named_but_are_no_proof_of_health():
    assert health_summary.as_table({"a1": HostHealth(())}, ["a3", "a2"]).splitlines() == [
        "asleep   a[2-3]   2 nodes, not checked",
        "ok       a1       1 node",
    ]
    assert health_summary.as_json({}, ["a2"]) == {"schema": 1, "status": "unknown", "hosts": {}, "asleep": ["a2"]}
