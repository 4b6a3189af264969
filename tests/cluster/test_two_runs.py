"""One run at a time changes the cluster, and each leaves it fit for the next."""

import re
import subprocess

import pytest

from labctl.state import INVENTORY, REPOSITORY

ENDLESS = """
- ansible.builtin.import_playbook: {lock}
- hosts: ctl
  gather_facts: false
  tasks:
    - name: Work
      ansible.builtin.pause: {{ minutes: 5 }}
"""


@pytest.fixture
def first_run(tmp_path):
    playbook = tmp_path / "endless.yml"
    playbook.write_text(ENDLESS.format(lock=REPOSITORY / "playbooks/lock.yml"))
    argv = ["ansible-playbook", playbook]
    with subprocess.Popen(argv, cwd=REPOSITORY, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as run:
        try:
            assert any(line.startswith("PLAY [ctl]") for line in run.stdout)
            yield run
        finally:
            run.terminate()


def test_a_second_run_is_refused_until_the_first_is_killed(lab, node, first_run, eventually):
    second = lab.play("playbooks/slurm.yml", "--limit=gpu2")
    assert second.returncode != 0
    holder = rf"another run is in progress: endless\.yml by \S+ on \S+ \(process {first_run.pid}\)"
    assert re.search(holder, " ".join(second.stdout.split())), second.stdout
    assert "Set up Slurm" not in second.stdout
    assert lab.play("playbooks/lock.yml", "--check").returncode == 0
    first_run.kill()
    eventually(lambda: not node("ctl").file("/run/gpufleet-locks/cluster.json").exists, timeout_s=10)


@pytest.mark.thorough
def test_base_alone_keeps_the_address_of_a_node_that_slurm_still_has(lab, node, tmp_path):
    (tmp_path / "hosts.ini").write_text(re.sub(r"(?m)^gpu1 .*\n", "", INVENTORY.read_text()))
    inventory = ("-i", tmp_path / "hosts.ini", "-i", REPOSITORY / "inventory/lab")
    done = lab.play("playbooks/base.yml", "--limit=login", "--skip-tags=command,module_tool", *inventory)
    assert done.returncode == 0, done.stdout
    assert node("login").check_output("getent hosts gpu1").split() == [lab.addresses["gpu1"], "gpu1"]
