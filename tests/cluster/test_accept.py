"""`gpufleet accept`, and new nodes. In each test a user's job waits for the node, and must not start too early."""

import json
import re
from contextlib import contextmanager

import pytest

from labctl.state import INVENTORY, REPOSITORY

from . import health_service

pytestmark = pytest.mark.thorough

NODE = "gpu4"
REASON = "waiting for a part"
SETTINGS = "/etc/gpufleet/benchmark/acceptance.json"
# It runs the script that the test sends, with one bit flipped in the seventh product.
FLIPPING_PYTHON = """\
#!/usr/bin/python3
import itertools, sys, torch
multiply, calls = torch.mm, itertools.count(1)
def flipping(left, right):
    product = multiply(left, right)
    if next(calls) == 7:
        product.view(torch.uint8)[3, 8] ^= 1
    return product
torch.mm = flipping
if sys.argv.pop(1) == "-":
    exec(sys.stdin.read())
"""


@pytest.fixture
def ctl(node):
    return node("ctl")


@pytest.fixture
def drained(node, ctl):
    with health_service.draining(node, quick=[NODE]):
        ctl.check_output(f"scontrol update NodeName={NODE} State=DRAIN Reason=%s", REASON)
        yield
        ctl.run(f"scontrol update NodeName={NODE} State=RESUME")


@contextmanager
def waiting_job(lab, ctl, options=f"--nodelist={NODE}"):
    """Yield a function that gives the job's state."""
    submitted = lab.as_user("user1", f"sbatch --parsable {options} --output=/dev/null --wrap 'sleep 900'")
    assert submitted.rc == 0, submitted.stderr
    job = submitted.stdout.strip()
    try:
        yield lambda: ctl.check_output(f"squeue --noheader --states=all --jobs={job} --format=%T")
    finally:
        ctl.run(f"scancel {job}")


def accept(ctl, *flags):
    done = ctl.run(f"gpufleet accept {NODE} --json {' '.join(flags)}")
    print(done.stderr, done.stdout)
    return done.rc, json.loads(done.stdout)


def state(ctl):
    return ctl.check_output(f"sinfo --noheader --Node --nodes={NODE} --format='%T %E'")


def reservations(ctl):
    return re.findall(r"ReservationName=(gpufleet-\S+)", ctl.check_output("scontrol show reservation"))


@pytest.mark.usefixtures("drained")
def test_an_admins_drain_ends_only_when_the_node_passes(lab, ctl, eventually):
    with waiting_job(lab, ctl) as job:
        lab.inject(NODE, "bad-arithmetic")
        code, verdict = accept(ctl)
        saved = json.loads(ctl.check_output("cat %s", verdict["report"]))
        tested = saved["nodes"][NODE]
        assert (code, tested["outcome"], saved["simulated"]) == (2, "failed", True)
        (finding,) = tested["steps"][0]["findings"]
        assert any(f"serial {gpu['serial']}" in finding["evidence"][0] for gpu in tested["gpus"])
        assert "user1" not in json.dumps(saved)
        assert (state(ctl), job(), reservations(ctl)) == (f"drained {REASON}", "PENDING", [])

        lab.clear(NODE)
        lab.inject("gpu3", "slow-link")  # its nearest partner
        assert accept(ctl, "--keep-drained")[1]["nodes"][NODE]["outcome"] == "passed"
        assert (state(ctl), job()) == (f"drained {REASON}", "PENDING")

        lab.clear("gpu3")
        code, verdict = accept(ctl)
        names = [step["name"] for step in verdict["nodes"][NODE]["steps"]]
        assert (code, names) == (0, ["load test, gpu-burn", "NCCL inside the node", "NCCL with partners"])
        eventually(lambda: job() == "RUNNING", timeout_s=90)
        assert (reservations(ctl), ctl.check_output("sinfo --noheader --list-reasons")) == ([], "")


@pytest.mark.usefixtures("drained")
def test_a_slow_link_fails_the_node_that_has_it(lab, ctl):
    lab.inject(NODE, "slow-link")
    code, verdict = accept(ctl)
    assert (code, [step["status"] for step in verdict["nodes"][NODE]["steps"]]) == (2, ["ok", "ok", "fail"])


@pytest.mark.usefixtures("drained")
def test_no_job_lands_when_the_test_is_killed_while_the_service_is_down(lab, ctl, eventually):
    def test_jobs():
        return ctl.check_output("squeue --noheader --name=gpufleet-benchmark --format=%T")

    with waiting_job(lab, ctl) as job:
        ctl.check_output(f"systemd-run --collect --unit=accept-to-kill gpufleet accept {NODE} --time 5m")
        try:
            eventually(lambda: "Load test" in ctl.run("journalctl --unit=accept-to-kill --lines=1").stdout)
            eventually(lambda: test_jobs() == "RUNNING")
            ctl.check_output("systemctl stop gpufleet-controller")
        finally:
            ctl.run("systemctl kill --signal=KILL accept-to-kill")
        try:
            ctl.check_output("sleep 40")  # longer than the lease
            assert (job(), len(reservations(ctl))) == ("PENDING", 1)
        finally:
            ctl.check_output("systemctl start gpufleet-controller")
        eventually(lambda: not reservations(ctl), timeout_s=120)
        assert (state(ctl), job(), test_jobs()) == (f"drained {REASON}", "PENDING", "")


@pytest.mark.usefixtures("drained")
def test_real_pytorch_passes_on_cpus_and_finds_one_flipped_bit(node, ctl, frameworks):
    def load_test(python):
        settings = json.loads(original)
        machine = settings["benchmark"]["machines"][NODE]
        machine.update(gpus=0, hardware="cpu")
        machine["launch"]["env"]["PYTHONPATH"] = frameworks
        settings["tools"][NODE]["python"] = python
        ctl.check_output(f"echo %s > {SETTINGS}", json.dumps(settings))
        code, verdict = accept(ctl, "--keep-drained")
        step = verdict["nodes"][NODE]["steps"][0]
        return code, step["name"], step["summary"]

    original, flipping = ctl.check_output(f"cat {SETTINGS}"), "/usr/local/bin/flipping-python"
    ctl.check_output(f"cp --preserve {SETTINGS} {SETTINGS}.kept")
    try:
        node(NODE).check_output(f"printf %%s %s > {flipping}; chmod 755 {flipping}", FLIPPING_PYTHON)
        assert load_test("python3") == (0, "load test, PyTorch", "no wrong result on the CPUs")
        assert load_test(flipping) == (2, "load test, PyTorch", "A CPU gave wrong results in float64")
    finally:
        ctl.check_output(f"mv {SETTINGS}.kept {SETTINGS}")
        node(NODE).run(f"rm {flipping}")


def test_a_new_node_takes_no_job_until_it_has_passed(lab, node, ctl, tmp_path, eventually, assert_unchanged):
    def play(playbook, *arguments):
        settings = {"health_service_accept_new_nodes": True, "health_service_interval_s": 2}
        done = lab.play(f"playbooks/{playbook}.yml", *arguments, variables=settings)
        assert done.returncode == 0, done.stdout[-6000:]
        return done

    line = re.search(rf"(?m)^{NODE} .*\n", INVENTORY.read_text())[0]
    (tmp_path / "hosts.ini").write_text(
        INVENTORY.read_text().replace(line, "").replace("[login]\n", f"[login]\n{line}")
    )
    try:
        play("slurm", "-i", tmp_path / "hosts.ini", "-i", REPOSITORY / "inventory/lab")
        all_others = f"--nodes={len(lab.gpu_nodes) - 1} --exclusive"
        with waiting_job(lab, ctl, all_others) as first:
            eventually(lambda: first() == "RUNNING")
            with waiting_job(lab, ctl, "--nodes=1") as job:
                assert "gpufleet-new-nodes" in play("slurm").stdout
                assert node(NODE).service("slurmd").is_running
                assert (job(), reservations(ctl)) == ("PENDING", ["gpufleet-new-nodes"])

                assert f"gpufleet accept '{NODE}'" in play("health-service").stdout
                assert state(ctl).startswith("drained gpufleet: new node")
                for playbook in ("slurm", "health-service"):
                    assert_unchanged(play(playbook), lab.nodes)
                assert (job(), reservations(ctl)) == ("PENDING", [])

                code, verdict = accept(ctl)
                assert (code, verdict["nodes"][NODE]["outcome"]) == (1, "passed")
                assert "its network is not tested" in verdict["nodes"][NODE]["steps"][-1]["summary"]
                eventually(lambda: job() == "RUNNING", timeout_s=90)
                assert first() == "RUNNING"
    finally:
        assert lab.play("playbooks/site.yml").returncode == 0
        ctl.run(f"scontrol update NodeName={NODE} State=RESUME")
