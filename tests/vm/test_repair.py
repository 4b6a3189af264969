"""With repairs on, the machine reboots and returns with nobody's help, although the controller goes down with it."""

import json
import subprocess

import pytest

from labctl.state import REPOSITORY
from labctl.vm import life, qemu

from .hosts import BOOT_ID, PATIENCE_S, audit_log, ctl, eventually, gpu1, health

STORY = ["drain", "collect-evidence", "reboot", "test", "lend", "test-passed", "resume"]
EVIDENCE = "/var/lib/gpufleet/health/evidence"


def install_health_service(repair):
    """It also forgets gpu1's drains, because the third one would hold the node."""
    argv = ["ansible-playbook", "playbooks/health-service.yml", "-e", json.dumps({"health_service_repair": repair})]
    done = subprocess.run(argv, cwd=REPOSITORY, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    ctl.output("sudo gpufleet release --new-hardware gpu1")
    eventually(health, lambda node: (node["status"], node["slurm_state"]) == ("ok", "IDLE"))


@pytest.fixture
def _repairs_on():
    install_health_service(repair=True)
    yield
    install_health_service(repair=False)


@pytest.mark.usefixtures("_repairs_on")
def test_a_fatal_pcie_error_is_cured_by_a_real_reboot_and_the_node_returns_tested():
    old_boot, earlier = gpu1.output(BOOT_ID), len(audit_log())
    assert qemu.monitor(f"pcie_aer_inject_error {qemu.SPARE_CARD} MALF_TLP").startswith("OK")

    eventually(lambda: gpu1.run(BOOT_ID, new_login=True).stdout.strip() not in ("", old_boot), within_s=3 * PATIENCE_S)
    life.wait_for_boot()
    back = eventually(health, lambda node: node["phase"] in ("in-service", "held"), within_s=3 * PATIENCE_S)

    events = [entry for entry in audit_log()[earlier:] if entry["node"] == "gpu1"]
    assert [entry["event"] for entry in events if entry["event"] in STORY] == STORY, events
    assert (back["phase"], back["drain"], back["findings"]) == ("in-service", None, [])
    eventually(lambda: ctl.output("sudo scontrol --oneliner show reservation"), lambda shown: "gpu1" not in shown)
    assert ctl.output("srun --gres=gpu:1 --mem=100 hostname", user="user1") == "gpu1"

    newest = gpu1.output(f"sudo ls -t {EVIDENCE}").split()[0]
    readme = gpu1.output(f"sudo tar --extract --to-stdout --wildcards --file {EVIDENCE}/{newest} '*/README.txt'")
    assert "had a fatal error" in readme
    assert "Permission denied" in gpu1.run(f"ls {EVIDENCE}").stderr
