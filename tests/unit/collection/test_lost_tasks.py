import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("ansible")


@pytest.mark.parametrize("action", ["health_check", "check_node_name"], ids=["reused workers", "Ansible's workers"])
def test_a_run_stops_if_a_host_gets_no_worker(repository, tmp_path, action):
    task = {f"gpufleet.cluster.{action}": {}, "when": False}
    (tmp_path / "play.yml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": [task]}]))
    (tmp_path / "hosts.ini").write_text("n[01:30]\n")
    argv = ["sh", "-c", 'ulimit -n 80; exec "$@"', "sh", Path(sys.executable).with_name("ansible-playbook")]
    argv += ["--connection=local", "--forks=30", "-i", tmp_path / "hosts.ini", tmp_path / "play.yml"]
    done = subprocess.run(argv, cwd=repository, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "Give a lower --forks" in done.stderr
