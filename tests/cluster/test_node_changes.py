"""A node with an alias, a node that is retired, and one that is replaced."""

import json
import re

import pytest

from labctl.state import INVENTORY, REPOSITORY, SOCKETS

pytestmark = pytest.mark.thorough

NODE = "gpu4"
AUDIT_LOG = "/var/lib/gpufleet/controller/audit.jsonl"
ANOTHER_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"


@pytest.fixture
def ctl(node):
    return node("ctl")


@pytest.fixture
def play(lab, tmp_path):
    """`line` takes the place of NODE's line in the inventory, and \\g<0> in it stands for the old one."""

    def run(playbook, *arguments, line=r"\g<0>", **variables):
        hosts = tmp_path / "hosts.ini"
        hosts.write_text(re.sub(rf"(?m)^{NODE} (.*)$", line, INVENTORY.read_text()))
        inventory = ("-i", hosts, "-i", REPOSITORY / "inventory/lab")
        done = lab.play(f"playbooks/{playbook}.yml", *inventory, *arguments, variables=variables)
        done.words = " ".join(done.stdout.split())  # Ansible wraps long messages
        print(done.stdout[-6000:])
        return done

    return run


@pytest.fixture
def _restored(lab, ctl, play):
    """Whatever the test has left of the node, it runs jobs again."""
    yield
    lab.clear_all()
    ctl.run("rm -rf /var/lib/gpufleet/retired")
    assert play("site").returncode == 0
    ctl.run(f"scontrol update NodeName={NODE} State=RESUME")
    assert runs_a_job(lab)


def state(ctl):
    return ctl.run(f"sinfo -hN -n {NODE} -o '%T %E'").stdout.strip()


def status(ctl):
    return json.loads(ctl.run("gpufleet status --json").stdout)["nodes"]


def events(ctl):
    entries = map(json.loads, ctl.run(f"cat {AUDIT_LOG}").stdout.splitlines())
    return [entry["event"] for entry in entries if entry["node"] == NODE]


def runs_a_job(lab):
    return lab.as_user("user1", f"timeout 90 srun -w {NODE} --gres=gpu:1 hostname").stdout.strip() == NODE


def test_an_alias_is_refused_until_the_inventory_gives_slurms_name(node, play, assert_unchanged):
    for playbook in ("health-service", "base"):
        refused = play(playbook, line=r"alias \1")
        assert refused.returncode != 0
        assert f"slurm_node_name={NODE}" in refused.words
    assert node(NODE).check_output("hostname") == NODE

    named = rf"alias \1 slurm_node_name={NODE}"
    for playbook in ("slurm", "health-service", "benchmark-setup"):
        assert_unchanged(play(playbook, line=named), ["alias"])
    dry_run = play("maintenance", "--check", "--limit=alias", line=named, maintenance_name="x", maintenance_reboot=True)
    assert f"{NODE}: would be drained" in dry_run.words


@pytest.mark.usefixtures("_restored")
def test_a_node_is_retired_when_its_job_has_ended(lab, node, ctl, play, eventually, assert_unchanged):
    def retire(*arguments, **variables):
        return play("retire-node", *arguments, line="", retire_nodes=NODE, **variables)

    assert "still has gpu4 in the cluster" in play("retire-node", retire_nodes=NODE).words
    job = lab.as_user("user1", f"sbatch --parsable -w {NODE} -o /dev/null --wrap 'sleep 900'").stdout.strip()
    try:
        eventually(lambda: ctl.check_output(f"squeue -h -j {job} -o %T") == "RUNNING")
        assert retire("--check").returncode == 0
        assert state(ctl) == "mixed none"
        assert f"jobs to end ({job})" in retire(retire_wait_minutes=0.01).words
        assert state(ctl) == "draining maintenance: being retired"
        assert ctl.check_output(f"squeue -h -j {job} -o %T") == "RUNNING"
    finally:
        ctl.run(f"scancel {job}")

    done = retire()
    assert (done.returncode, f"{NODE}: retired" in done.words) == (0, True)
    assert state(ctl) == ""
    for unit in ("slurmd", "munge", "gpufleet-agent", "prometheus-node-exporter"):
        assert node(NODE).run(f"systemctl is-active {unit} || systemctl is-enabled {unit}").rc != 0, unit
    files = "/etc/hosts /etc/slurm/slurm.conf /etc/prometheus/prometheus.yml /etc/gpufleet/benchmark/settings.json"
    assert ctl.run(f"grep -lw {NODE} {files}").stdout == ""
    eventually(lambda: NODE not in status(ctl) and events(ctl)[-1:] == ["left"])
    assert job in ctl.check_output(f"sacct --allocations --noheader --jobs={job} --format=JobID")

    node(NODE).check_output("systemctl start munge gpufleet-agent")  # as after a plain site.yml, which stops neither
    eventually(lambda: "has the report" in node(NODE).run("journalctl -u gpufleet-agent -n 3").stdout)
    assert NODE not in status(ctl)
    node(NODE).check_output("systemctl stop munge gpufleet-agent")
    assert_unchanged(retire())


@pytest.mark.usefixtures("_restored")
def test_new_hardware_returns_only_if_it_passes(lab, node, ctl, play, assert_unchanged, tmp_path):
    """The key is new to an ssh that has another on file. So the lab's own known_hosts stays as it is."""
    known = tmp_path / "known_hosts"
    known.write_text(f"gpufleet-lab {ANOTHER_KEY}\n")
    line = rf"\g<0> ansible_ssh_extra_args='-oUserKnownHostsFile={known} -oControlPath={SOCKETS}/replaced'"
    fingerprint = node(NODE).check_output("ssh-keygen -lf /srv/lab/keys/host").split()[1]

    def replace(*arguments, **variables):
        variables = {"replace_nodes": NODE, "replace_fingerprints": fingerprint, **variables}
        return play("replace-node", f"--limit={NODE}", *arguments, line=line, **variables)

    lab.inject(NODE, "xid79")
    ctl.check_output(f"scontrol update NodeName={NODE} State=DRAIN Reason='mainboard is dead'")
    node(NODE).check_output(
        "systemctl disable --now slurmd gpufleet-agent munge; "
        "rm -rf /etc/slurm/*.conf /etc/munge/munge.key /etc/gpufleet /var/lib/gpufleet/health /var/lib/gpufleet/slurm"
    )
    assert "not in replace_fingerprints" in replace(replace_fingerprints=[]).words
    assert replace("--check").returncode == 0
    assert state(ctl).endswith(" mainboard is dead")

    failed = replace(replace_recovery_minutes=0.05)
    assert f"{NODE} stays drained: Xid 79" in failed.words
    assert "maintenance: being replaced" in state(ctl)
    assert len(known.read_text().splitlines()) == 2

    lab.clear(NODE)
    done = replace()
    assert (done.returncode, "Its earlier reason was: mainboard is dead" in done.words) == (0, True)
    assert "new-hardware" in events(ctl)
    assert runs_a_job(lab)
    assert_unchanged(replace(), [NODE])
