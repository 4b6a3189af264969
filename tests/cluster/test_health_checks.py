"""Every fault of the simulated hardware, as `gpufleet check` and playbooks/health-check.yml see it."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from labctl.state import Lab

from .health_service import restart_agents

SIMULATE = "/opt/lab/bin/simulate"
PLAYBOOK = "playbooks/health-check.yml"
EXIT_CODES = {"ok": 0, "warn": 1, "fail": 2, "unknown": 3}

# The slow ones come first, so that they go to different nodes.
FINDINGS = {
    "nvidia-smi-hang": ["unknown nvidia-smi none"],
    "mount-hung": ["fail mounts fix-config"],
    "port-errors": ["fail port-errors repair"],
    "roce-cable": ["fail port-errors repair"],
    "roce-loss": ["warn roce-loss none"],
    "roce-pauses": ["warn roce-pause none"],
    "xid79": ["fail xid reboot", "fail nvidia-smi reboot"],
    "stuck-gpu": ["fail xid reboot", "fail nvidia-smi reboot"],
    "bad-arithmetic": [],  # only a load test finds it
    "xid13": ["warn xid fix-job"],
    "xid119": ["fail xid reset-gpu"],
    "xid-unlisted": ["warn xid none"],
    "off-the-bus": ["fail off-the-bus reboot"],
    "sxid": ["fail sxid reset-gpu"],
    "link-loss": ["warn link-loss none"],
    "link-flap": ["fail link-flap repair"],
    "pcie-fatal": ["fail pcie-aer reboot"],
    "memory-error": ["fail memory-error repair"],
    "lying-process": [],
    "log-records-lost": ["warn log-records-lost none"],
    "gpu-missing": ["fail gpu-count reboot"],
    "ecc": ["fail ecc reset-gpu"],
    "old-ecc": [],
    "row-remap-pending": ["fail row-remap reset-gpu"],
    "row-remap-failed": ["fail row-remap repair"],
    "retired-page": ["fail retired-pages reset-gpu"],
    "reset-required": ["fail gpu-state reset-gpu"],
    "thermal-slowdown": ["fail thermal repair"],
    "power-brake": ["fail power-brake repair"],
    "pcie-narrow": ["fail pcie-width repair"],
    "pcie-idle": [],
    "nvlink-down": ["fail nvlink reset-gpu"],
    "fabric-unready": ["fail fabric fix-config"],
    "fabric-unhealthy": ["fail fabric reset-gpu"],
    "persistence-off": ["warn persistence fix-config"],
    "ecc-off": ["warn ecc-mode fix-config"],
    "fabric-manager-stopped": ["fail services fix-config"],
    "driver-mismatch": ["fail nvidia-smi reboot"],
    "driver-drift": [],  # shows only beside other nodes
    "nvidia-smi-missing": ["unknown nvidia-smi none"],
    "dcgm-fail": ["fail dcgm repair"],
    "port-down": ["fail ports repair"],
    "port-slow": ["fail ports repair"],
    "counter-full": ["warn counter-full fix-config"],
    "no-subnet-manager": ["fail ports fix-config"],
    "roce-pfc-off": ["warn roce-config fix-config"],
    "roce-mtu": ["warn roce-config fix-config"] * 2,
    "gpudirect-missing": ["warn gpudirect fix-config"],
    "peermem-unloaded": [],
    "acs-on": ["warn gpudirect fix-config"],
    "iommu-on": ["warn gpudirect fix-config"],
    "cpus-missing": ["fail cpus fix-config"],
    "memory-missing": ["fail memory repair"],
    "mount-missing": ["fail mounts fix-config"],
    "disk-full": ["fail disks fix-config"],
    "clock-skew": ["fail clock fix-config"],
    "service-stopped": ["fail services fix-config"],
    "site-check": ["fail site fix-config"],
}
GROWING = ("port-errors", "roce-cable", "roce-loss", "roce-pauses")
NEEDS_THE_SERVICE = "roce-address-lost"


def brief(document):
    return [f"{finding['status']} {finding['check']} {finding['action']}" for finding in document["findings"]]


@pytest.fixture(scope="module")
def checkups(node):
    """The nodes share out the faults, and are repaired after each."""
    names = Lab.load().shape.groups["compute"]

    def work_through(position):
        host, results = node(names[position]), {}
        for fault in list(FINDINGS)[position :: len(names)]:
            second_try = "gpufleet check >/dev/null; " if fault in GROWING else ""  # the counter needs time
            check = f"{SIMULATE} inject {fault} && {{ {second_try}gpufleet check --json; }}"
            results[fault] = host.run(f"trap {shlex.quote(f'{SIMULATE} clear')} EXIT; {check}")
        return results

    with ThreadPoolExecutor(len(names)) as pool:
        return {fault: run for results in pool.map(work_through, range(len(names))) for fault, run in results.items()}


@pytest.mark.parametrize("fault", FINDINGS)
def test_a_fault_gives_its_findings_and_no_others(checkups, fault):
    run = checkups[fault]
    assert run.stdout, run.stderr
    document = json.loads(run.stdout)
    assert brief(document) == FINDINGS[fault]
    assert run.rc == EXIT_CODES[document["status"]]


def test_every_fault_but_those_of_throughput_is_tried(node):
    listing = "from simulator.faults import FAULTS; print(*FAULTS)"
    assert set(node("gpu1").check_output("cd /opt/lab && python3 -c %s", listing).split()) == {
        *FINDINGS,
        NEEDS_THE_SERVICE,
    }


def test_a_roce_port_fails_once_it_loses_the_address_that_the_agent_has_seen(lab, node, eventually):
    host = node("gpu1")
    restart_agents(node, ["gpu1"])  # its first pass in this boot is then at once
    seen = "grep -qf /run/simulated/proc/sys/kernel/random/boot_id /var/lib/gpufleet/health/ports-seen.json"
    eventually(lambda: host.run(seen).succeeded)
    lab.inject("gpu1", NEEDS_THE_SERVICE)
    document = json.loads(host.run("gpufleet check --json").stdout)
    assert brief(document) == ["fail roce-address fix-config"]
    assert document["findings"][0]["summary"] == "mlx5_1/1 has lost its RoCE v2 address"


def test_without_a_stated_mtu_a_node_is_compared_with_its_peers(lab):
    lab.inject("gpu2", "roce-mtu")
    run = lab.play(PLAYBOOK, "--limit", "gpu1,gpu2,gpu3", variables={"health_roce_mtu": 0})
    rows = r"^ok +gpu\[1,3\] .*\nwarn +gpu2 +RoCE ports have MTU 1500, but 9000 on 2 other nodes"
    assert re.search(rows, run.stdout, re.M), run.stdout


def test_a_healthy_cluster_is_one_row(lab, assert_unchanged):
    run = lab.play(PLAYBOOK, "--check")
    assert_unchanged(run, lab.nodes)
    assert re.search(rf"^ok +ctl,gpu\[1-\d+\],login +{len(lab.nodes)} nodes$", run.stdout, re.M), run.stdout


def test_healthy_nodes_show_nothing_in_five_runs(lab, node):
    def findings(name):
        host = node(name)
        return [brief(json.loads(host.run("gpufleet check --json").stdout)) for _ in range(5)]

    with ThreadPoolExecutor() as pool:
        assert dict(zip(lab.nodes, pool.map(findings, lab.nodes))) == {name: [[]] * 5 for name in lab.nodes}


def test_the_playbook_names_each_bad_node_with_its_cause(lab, tmp_path):
    for name, fault in {"gpu1": "xid79", "gpu2": "xid13", "gpu3": "driver-drift"}.items():
        lab.inject(name, fault)
    run = lab.play(PLAYBOOK, variables={"health_json": str(tmp_path / "health.json")})
    assert run.returncode == 2
    row = r"^fail +gpu1 +Xid 79: GPU 0000:5d:00 has fallen off the bus, \d+ \w+ ago +next: reboot$"
    assert re.search(row, run.stdout, re.M), run.stdout
    assert re.findall(r"^(\S+) +: .*failed=1", run.stdout, re.M) == ["gpu1"]
    document = json.loads((tmp_path / "health.json").read_text())
    assert document["status"] == "fail"
    assert {name: brief(host) for name, host in document["hosts"].items() if host["status"] != "ok"} == {
        "gpu1": FINDINGS["xid79"],
        "gpu2": FINDINGS["xid13"],
        "gpu3": ["warn driver fix-config"],
    }


def test_hosts_that_cannot_be_judged_are_unknown_and_still_get_a_table(lab):
    run = lab.play(PLAYBOOK, "--limit", "gpu4,gpu5", variables={"ansible_port": 9})
    assert run.returncode == 2
    assert re.search(r"^unknown +gpu\[4-5\] +ssh: .*next: check power and network$", run.stdout, re.M), run.stdout


def test_a_run_that_checks_no_host_fails(lab):
    assert lab.play(PLAYBOOK, "--limit", "localhost").returncode != 0
    assert "The inventory has no hosts" in lab.play(PLAYBOOK, "--inventory", ",").stdout


def test_a_wrong_variable_is_unknown_and_named(lab):
    run = lab.play(PLAYBOOK, "--limit", "gpu1", variables={"health_mounts": "/home"})
    assert run.returncode == 2
    assert re.search(r"^unknown +gpu1 +health_mounts holds '/home'. Make it a list", run.stdout, re.M), run.stdout


def test_gpus_on_the_bus_need_their_tool_and_are_counted_without_a_profile(lab):
    lab.inject("gpu1", "nvidia-smi-missing")
    lab.inject("gpu3", "gpu-missing")
    run = lab.play(PLAYBOOK, "--limit", "gpu1,gpu2,gpu3", variables={"gpufleet_profile": ""})
    assert run.returncode == 2
    assert re.search(r"^ok +gpu2 .*\nunknown +gpu1 +nvidia-smi cannot be run", run.stdout, re.M), run.stdout
    assert re.search(r"^fail +gpu3 +nvidia-smi finds 3 GPUs, but the PCI bus has 4", run.stdout, re.M), run.stdout


def test_the_share_and_slurmd_are_checked_by_default_and_a_restart_is_no_fault(node):
    """The lab's inventory states both lists, so they are taken out of a copy of the settings."""
    host, path = node("gpu1"), "/run/unstated.json"
    settings = json.loads(host.file("/etc/gpufleet/health.json").content_string)
    del settings["mounts"], settings["services"]
    host.check_output(f"echo %s > {path}", json.dumps(settings))

    def found_after(command):
        run = host.run(f"{command}; gpufleet check --json --settings {path}")
        return [finding["summary"] for finding in json.loads(run.stdout)["findings"]]

    assert json.loads(host.file("/etc/gpufleet/health-defaults.json").content_string)["shares"] == ["/home"]
    try:
        assert found_after("systemctl stop slurmd") == ["Service slurmd is inactive"]
        assert found_after("systemctl start slurmd; systemctl restart --no-block slurmd") == []
    finally:
        host.check_output(f"rm {path}; systemctl start slurmd")


def test_a_cleared_fault_stops_counting_and_a_new_one_counts(lab, node):
    lab.inject("gpu1", "xid119")
    assert node("gpu1").run("gpufleet check").rc == 2
    assert node("gpu1").run("gpufleet check --clear").rc == 0
    lab.inject("gpu1", "xid119")
    assert node("gpu1").run("gpufleet check").rc == 2


def test_the_evidence_of_a_fault_explains_it_elsewhere(lab, node):
    lab.inject("gpu1", "sxid")
    run = node("gpu1").run("gpufleet evidence - | tar -xzO --wildcards '*/kernel.log' | gpufleet explain --json -")
    assert brief(json.loads(run.stdout))[0] == "fail sxid reset-gpu"
