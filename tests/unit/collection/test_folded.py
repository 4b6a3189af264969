"""What a run prints."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("ansible")


@pytest.mark.parametrize("shows_ok", [False, True])
def test_an_include_is_shown_like_any_task_that_changes_nothing(repository, tmp_path, shows_ok):
    (tmp_path / "tasks.yml").write_text("- meta: noop")
    (tmp_path / "playbook.yml").write_text("- {hosts: all, gather_facts: false, tasks: [include_tasks: tasks.yml]}")
    argv = [Path(sys.executable).with_name("ansible-playbook"), tmp_path / "playbook.yml", "-i", "a,", "-c", "local"]
    environment = {**os.environ, "ANSIBLE_DISPLAY_OK_HOSTS": str(shows_ok)}
    output = subprocess.check_output(argv, cwd=repository, env=environment, stdin=subprocess.DEVNULL, text=True)
    assert ("included:" in output) is shows_ok
