import re
import shlex

import pytest

from labctl.state import REPOSITORY

pytestmark = pytest.mark.thorough


@pytest.fixture
def installed_again_afterwards(lab):
    yield
    done = lab.play("playbooks/site.yml")
    assert done.returncode == 0, done.stdout


@pytest.mark.usefixtures("installed_again_afterwards")
def test_slurm_and_a_running_job_go_on_after_the_manuals_steps(lab, node, eventually):
    (script,) = re.findall(r"```sh\n(.*?)```", (REPOSITORY / "docs/uninstall.md").read_text(), re.DOTALL)
    job = lab.as_user("user1", "sbatch --parsable --time=10 --output=/dev/null --wrap='sleep 600'").stdout.strip()
    state = f"squeue --noheader --format=%T --jobs={job}"
    eventually(lambda: node("ctl").check_output(state) == "RUNNING")

    for host in map(node, lab.nodes):
        host.check_output(f"sh -ec {shlex.quote(script)}")
        assert not host.exists("gpufleet")
        assert host.run("pgrep --full '/usr/local/bin/[g]pufleet'").stdout == ""
        assert host.run("systemctl list-timers --no-legend 'gpufleet-*'").stdout == ""

    assert node("ctl").check_output(state) == "RUNNING"
    node("ctl").check_output(f"scancel {job}")
    assert lab.as_user("user1", "srun --time=1 --gres=gpu:1 true").succeeded
