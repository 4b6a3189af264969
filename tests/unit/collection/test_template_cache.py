"""A site's own templates give the same text as without gpufleet."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("ansible")

PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - {gpufleet.cluster.ask: {argv: ["true"]}, when: false}
    - assert:
        that: query('template', 'a/main.j2', 'b/main.j2') | map('trim') == ['a', 'b']
"""


def test_two_equal_templates_each_include_their_own_neighbour(repository, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "main.j2").write_text("{% include 'part.j2' %}")
        (tmp_path / name / "part.j2").write_text(name)
    (tmp_path / "playbook.yml").write_text(PLAYBOOK)
    argv = [Path(sys.executable).with_name("ansible-playbook"), tmp_path / "playbook.yml", "-i", "a,", "-c", "local"]
    done = subprocess.run(argv, cwd=repository, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
