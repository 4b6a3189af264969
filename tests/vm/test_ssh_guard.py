"""pam_slurm_adopt under a real sshd, with systemd-logind ready to take the session."""

from .hosts import LIST_OPEN_GPUS, ctl, gpu1

ONE_GPU = "--gres=gpu:1 --cpus-per-task=1 --mem=200"


def assert_refused(user):
    done = gpu1.run("true", user=user, new_login=True)
    assert (done.returncode, "you have no active jobs on this node" in done.stdout + done.stderr) == (255, True), done


def test_a_user_gets_in_only_with_a_job_and_then_has_only_its_gpu(start_job):
    assert_refused("user1")
    start_job("user2", ONE_GPU)
    assert_refused("user1")
    number = start_job("user1", ONE_GPU)
    cgroup, *gpus = gpu1.output(f"cat /proc/self/cgroup; {LIST_OPEN_GPUS}", user="user1", new_login=True).split()
    assert f"slurmstepd.scope/job_{number}/step_extern/" in cgroup
    assert gpus == ["1"]


def test_the_admin_has_every_gpu_and_gets_in_while_slurmd_is_down():
    gpu1.output("sudo systemctl stop slurmd")
    try:
        assert gpu1.output(LIST_OPEN_GPUS, new_login=True).split() == ["0", "1", "2", "3"]
    finally:
        gpu1.output("sudo systemctl start slurmd")


def test_an_admin_whom_only_sudoers_names_gets_in():
    assert_refused("user2")
    gpu1.output("sudo tee /etc/sudoers.d/user2", stdin="user2 ALL=(ALL) ALL\n")
    try:
        assert gpu1.output("whoami", user="user2", new_login=True) == "user2"
    finally:
        gpu1.output("sudo rm /etc/sudoers.d/user2")


def test_a_node_that_is_also_the_login_node_stays_open():
    assert ctl.output("whoami", user="user1", new_login=True) == "user1"
