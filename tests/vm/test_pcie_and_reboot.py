"""From a PCIe error in the real /dev/kmsg, through a drain and a real reboot, back into service."""

import json

import pytest

from labctl.vm import life, qemu

from .hosts import BOOT_ID, audit_log, ctl, eventually, gpu1, health, verdicts

# Of the PCIe errors that are not corrected, these have by default the one severity and the other.
NON_FATAL, FATAL = "POISON_TLP", "MALF_TLP"
SERVICES = {
    gpu1: "chrony munge slurmd gpufleet-agent prometheus-node-exporter",
    ctl: "chrony munge mariadb slurmdbd slurmctld gpufleet-controller",
}


def inject(error):
    assert qemu.monitor(f"pcie_aer_inject_error {qemu.SPARE_CARD} {error}").startswith("OK")


def remembered_faults():
    return json.loads(gpu1.output("cat /var/lib/gpufleet/health/faults.json"))


@pytest.mark.usefixtures("clear_the_log")
def test_a_non_fatal_error_warns_and_leaves_the_node_in_service():
    inject(NON_FATAL)
    first = eventually(health, lambda node: "non-fatal error" in json.dumps(node["findings"]))
    later = eventually(
        health, lambda node: node["reported_at"] > first["reported_at"] + 20
    )  # several runs of the checks
    assert (later["status"], later["slurm_state"], later["waiting"]) == ("warn", "IDLE", None)
    assert ("pcie-aer", "warn") in verdicts(later)


def test_a_fatal_error_drains_the_node_until_slurm_has_rebooted_it():
    old_boot = gpu1.output(BOOT_ID)
    inject(FATAL)
    drained = eventually(health, lambda node: node["drain"] == "gpufleet")
    assert "DRAIN" in drained["slurm_state"]
    assert drained["reason"] == "gpufleet: PCIe device 0000:01:00.0 had a fatal error; next: reboot"
    faults = remembered_faults()
    assert (faults["boot_id"], "(Fatal)" in " ".join(faults["value"])) == (old_boot, True)

    ctl.output("sudo scontrol reboot gpu1")
    eventually(lambda: gpu1.run(BOOT_ID, new_login=True).stdout.strip() not in ("", old_boot))
    life.wait_for_boot()

    for host, services in SERVICES.items():
        eventually(lambda host=host, services=services: states(host, services), lambda seen: seen == {"active"})
    back = eventually(health, lambda node: node["slurm_state"] == "IDLE" and node["status"] == "ok")
    assert (back["drain"], back["reason"], back["findings"]) == (None, None, [])
    faults = remembered_faults()
    assert (faults["boot_id"], faults["value"]) == (gpu1.output(BOOT_ID), [])
    assert [entry["event"] for entry in audit_log() if entry["event"] != "would-repair"][-2:] == ["drain", "resume"]
    assert ctl.output("srun --gres=gpu:1 --mem=100 hostname", user="user1") == "gpu1"


def states(host, services):
    return set(host.run(f"systemctl is-active {services}").stdout.split())
