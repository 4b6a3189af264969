"""What playbooks/render.yml writes for the example inventory, judged by the lab's slurmctld and promtool."""

import io
import subprocess
import tarfile

import pytest
import yaml

from labctl.state import SSH_CONFIG
from speed.rendering import EXAMPLE_HOSTS, render

# Stands in for login1, in namespaces that hold no network and none of the real controller's files or processes.
AS_THE_EXAMPLES_CONTROLLER = r"""
hostname login1
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # the resolver wants an address besides 127.0.0.1
echo 127.0.0.1 localhost login1 >hosts
mount --bind hosts /etc/hosts
mount --bind rendered/prometheus /etc/prometheus
mount --bind rendered/slurm /etc/slurm
mount -t tmpfs none /var/lib/slurm
mount -t tmpfs none /var/log/slurm
install -d -o slurm /var/lib/slurm/slurmctld
install -o slurm /dev/null /var/log/slurm/slurmctld.log
install /bin/true /etc/slurm/prolog
install /bin/true /etc/slurm/epilog
for nodes in $(grep -Po '^NodeName=\K\S+' /etc/slurm/slurm.conf); do
    scontrol show hostnames "$nodes" | sed 's/^/127.0.0.2 /' >>hosts
done
chmod -R a+rX .

promtool check config /etc/prometheus/prometheus.yml

# There is no slurmdbd here, so only the clients parse the lines about it.
{ grep -v ^AccountingStorage /etc/slurm/slurm.conf; echo SlurmctldPidFile=/var/lib/slurm/pid; } >/etc/slurm/alone.conf
slurmctld -D -f /etc/slurm/alone.conf >slurmctld.log 2>&1 &
for _ in $(seq 200); do grep -q 'Running as primary' slurmctld.log && break; sleep 0.1; done
cat slurmctld.log >&2
sinfo --noheader --format='%P %D %c %m %G'
"""


@pytest.fixture
def ctl_folder(node):
    folder = node("ctl").check_output("mktemp -d")
    yield folder
    node("ctl").check_output("rm -r %s", folder)


def send(folder, destination):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(folder, folder.name)
    subprocess.run(["ssh", "-F", SSH_CONFIG, "ctl", "tar", "-xC", destination], input=packed.getvalue(), check=True)


@pytest.mark.parametrize("hosts", [EXAMPLE_HOSTS, 2000])
def test_slurm_and_prometheus_accept_what_is_rendered_without_contact(hosts, node, ctl_folder, tmp_path):
    render(hosts, tmp_path)
    send(tmp_path / "rendered", ctl_folder)
    apart = "unshare --net --mount --uts --pid --fork --kill-child --mount-proc"
    run = node("ctl").run(f"cd %s && timeout 90 {apart} sh -ec %s", ctl_folder, AS_THE_EXAMPLES_CONTROLLER)
    assert run.rc == 0, run.stdout + run.stderr[-3000:]
    assert run.stdout.splitlines()[-2:] == [f"train* {hosts - 6} 224 1959850 gpu:h100:8", "cpu 4 128 489250 (null)"]
    assert "SUCCESS: 1 rule files found" in run.stdout
    assert "--web.listen-address=127.0.0.1:9090" in (tmp_path / "rendered/prometheus/flags").read_text()

    jobs = yaml.safe_load((tmp_path / "rendered/prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert len({target for job in jobs[:2] for entry in job["static_configs"] for target in entry["targets"]}) == hosts
