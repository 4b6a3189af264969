"""site.yml has run as a sudo user whose home is on NFS with root squashed."""

import os
import subprocess

from labctl.state import REPOSITORY

from .hosts import ctl, gpu1

COMMAND = "/usr/local/bin/gpufleet"


def test_root_cannot_read_the_admins_home_and_cannot_log_in():
    assert gpu1.output("findmnt --noheadings --output FSTYPE --target ~") == "nfs4"
    assert "Permission denied" in gpu1.run("sudo ls ~").stderr
    assert "Permission denied" in gpu1.run("true", user="root", new_login=True).stderr


def test_a_job_writes_to_its_private_home():
    job = "srun --nodelist=gpu1 --mem=100 sh -c 'hostname > written'"
    assert ctl.output(f"{job} && cat written && stat --format=%a .", user="user1").split() == ["gpu1", "700"]


def test_a_playbook_copies_files_under_an_ansible_cfg_that_is_not_ours(tmp_path):
    gpu1.output(f"sudo mv {COMMAND} /run/gpufleet-kept")
    settings = f"[defaults]\ncollections_path = {REPOSITORY}/collections\n[connection]\npipelining = true\n"
    (tmp_path / "ansible.cfg").write_text(settings)
    done = subprocess.run(
        ["ansible-playbook", "gpufleet.cluster.base", "--tags=command", "--limit=gpu1"],
        env={**os.environ, "ANSIBLE_CONFIG": str(tmp_path / "ansible.cfg")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    was_copied = gpu1.run(f"test -x {COMMAND}").returncode == 0
    gpu1.output(f"sudo mv /run/gpufleet-kept {COMMAND}")
    assert (done.returncode, was_copied) == (0, True), done.stdout + done.stderr
