"""gpufleet's own tasks need no worker to be skipped, and give the same results without one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("ansible")

PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - import_role: {name: gpufleet.cluster.module_tool, tasks_from: find}
      when: inventory_hostname == 'nobody'
    - {name: Own task, debug: {}, when: false}
    - {name: Registered, assert: {that: module_tool_found is skipped}}
    - import_role: {name: gpufleet.cluster.job_scripts}
      when: no_such_variable
      ignore_errors: true
- hosts: all
  gather_facts: false
  vars: {health_timeout_s: "{{ 5 if inventory_hostname == 'a' else 'soon' }}"}
  roles: [gpufleet.cluster.health]
"""
CALLBACK = """
import json, os
from ansible.plugins.callback import CallbackBase

class CallbackModule(CallbackBase):
    CALLBACK_TYPE = "stdout"
    forks = []
    os.register_at_fork(before=lambda: CallbackModule.forks.append(1))

    def v2_playbook_on_task_start(self, task, is_conditional):
        self.forks.clear()

    def v2_runner_on_ok(self, result, ignore_errors=False):
        print(json.dumps([result.task.name, result.host.name, bool(self.forks), dict(result.result)], default=str))

    v2_runner_on_failed = v2_runner_on_skipped = v2_runner_on_ok
"""


@pytest.fixture(scope="module")
def results(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inline")
    (folder / "playbook.yml").write_text(PLAYBOOK)
    (folder / "forks.py").write_text(CALLBACK)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")}
    environment |= {"ANSIBLE_CALLBACK_PLUGINS": str(folder), "ANSIBLE_STDOUT_CALLBACK": "forks"}
    argv = [Path(sys.executable).with_name("ansible-playbook"), folder / "playbook.yml", "-i", "a,b", "-c", "local"]
    argv += ["--check"]
    done = subprocess.run(
        argv, cwd=repository, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    lines = map(json.loads, done.stdout.splitlines())
    return {(name, host): (forked, result) for name, host, forked, result in lines}


def test_only_gpufleets_tasks_are_skipped_without_a_worker(results):
    assert not results["Find the host's module tool", "b"][0]
    assert results["Own task", "b"][0]
    assert results["Registered", "b"][1]["msg"] == "All assertions passed"


def test_a_condition_that_cannot_be_evaluated_fails_its_task(results):
    assert "no_such_variable" in results["Install the job scripts", "a"][1]["msg"]


def test_each_host_has_its_own_variables_checked(results):
    checks = {host: it for (name, host), it in results.items() if name.startswith("Validating")}  # the last role's
    assert checks["a"][1]["msg"] == "The arg spec validation passed"
    assert "health_timeout_s" in checks["b"][1]["argument_errors"][0]
    assert not checks["b"][0]
