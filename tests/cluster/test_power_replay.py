"""The replay reads what the real sacct prints."""

import json

from gpufleet.admin.replay.read.sacct_table import COMMAND
from gpufleet.cli.main import main


def test_the_command_that_we_name_gives_a_trace(lab, node, eventually, tmp_path, capsys):
    ctl, jobs = node("ctl"), []

    def submit(options, script):
        done = lab.as_user("user1", f"sbatch --parsable --output=/dev/null {options} --wrap '{script}'")
        assert done.rc == 0, done.stderr
        jobs.append(done.stdout.strip())
        return jobs[-1]

    def states():
        return ctl.check_output(f"sacct -nX -j {','.join(jobs)} -o State%9").split()

    # Slurm 22.05 records no GPUs for a job that starts before its node has registered with a new slurmctld.
    eventually(lambda: "SlurmdStartTime=None" not in ctl.check_output("scontrol show nodes"))
    try:
        submit("--nodes=2 --gres=gpu:2 --time=5", "sleep 1")
        submit("--gres=gpu:1 --time=5", "sleep 120")
        submit("--gres=gpu:1 --hold", "true")
        ctl.check_output(f"scancel {submit('--gres=gpu:1 --hold', 'true')}")
        eventually(lambda: states() == ["COMPLETED", "RUNNING", "PENDING", "CANCELLE+"])
        trace = tmp_path / "jobs.txt"
        trace.write_text(ctl.check_output(f"{COMMAND} --jobs={','.join(jobs)}"))
    finally:
        ctl.run(f"scancel {' '.join(jobs)}")

    assert main(["power", "replay", str(trace), "--nodes", "2", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["trace"]["jobs"], found["slots_per_node"]) == (2, 2)
    assert found["trace"]["left_out"] == {"not_started": 1, "cancelled_before_start": 1}
    assert (found["trace"]["kept"]["unfinished"], found["trace"]["kept"]["sharing"]) == (1, 1)
