"""gpufleet's tasks behave as Ansible's own do. One run of contracts/playbook.yml, on local hosts, serves every test."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("ansible")

FOLDER = Path(__file__).with_name("contracts")
# Like sudo, it drops the caller's environment.
SUDO = '#!/bin/sh\nwhile [ "$1" != -u ]; do shift; done\nuser=$2; shift 2\nexec env -i PATH="$PATH" BECAME=$user "$@"\n'


@pytest.fixture(scope="module")
def results(repository, tmp_path_factory):
    scripts = tmp_path_factory.mktemp("scripts")
    interpreter = f'#!/bin/sh\nexec {sys.executable} -IS {FOLDER}/interpreter.py $(basename $0) "$@"\n'
    for name, text in {"sudo": SUDO, **{f"python-{host}": interpreter for host in ("a", "b", "default")}}.items():
        (scripts / name).write_text(text)
        (scripts / name).chmod(0o755)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")} | {
        "ANSIBLE_BECOME_EXE": str(scripts / "sudo"),
        "ANSIBLE_PYTHON_INTERPRETER": str(scripts / "python-default"),
        "ANSIBLE_STDOUT_CALLBACK": "json_lines",
    }
    argv = [Path(sys.executable).with_name("ansible-playbook"), FOLDER / "playbook.yml", "-i", FOLDER / "hosts.ini"]
    argv += ["--limit=a", "-e", f"scripts={scripts}"]
    done = subprocess.run(
        argv, cwd=repository, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return dict(map(json.loads, done.stdout.splitlines()))


def test_a_task_uses_the_python_of_the_host_that_it_runs_on(results):
    assert results["Own host"]["python"] == "python-a"
    delegated = [each["python"] for each in results["Delegated in a loop"]["results"]]
    assert delegated == ["python-b", "python-a", "python-default"]


@pytest.mark.parametrize(("task", "user"), [("Environment", None), ("Environment under become", "user-b")])
def test_the_environment_of_the_play_the_block_and_the_task_reaches_the_host(results, task, user):
    assert results[task]["environment"] == ["play", "block", "task's $HOME `id`", user]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("Unknown option", "gpufleet.cluster.health_check has no option nonsense"),
        ("Missing option", "gpufleet.cluster.shared_folders: missing required arguments: folders"),
        ("Missing for the step", "step is install_key but all of the following are missing: key"),
        ("Wrong choice", "value of step must be one of: survey"),
        ("Wrong type", "argument 'adopt' is of type str"),
        ("Unknown term", "The only term of this lookup is defaults"),
    ],
)
def test_wrong_arguments_are_refused_before_the_host_is_asked(results, task, message):
    assert message in results[task]["msg"]
    assert "python" not in results[task]
    assert "hunter2" not in str(results[task])


def test_arguments_get_their_types_and_defaults_and_text_stays_as_it_is(results):
    converted = {"may_remove": False, "hold": [], "file": "~/a, $HOME b=c\n", "check": False}
    assert results["Converted"]["request"] == converted
    defaults = {"copy_folder": None, "shares": [], "schedule": ""}
    assert results["Null and defaults"]["request"] == {"folder": "/b", "cluster": "c", "check": False, **defaults}


def test_the_hosts_diff_is_passed_on_only_under_diff(results):
    assert results["Diff of the answer"]["diff"] == [{"before": "1", "after": "2"}]
    assert results["No diff"]["changed"]
    assert "diff" not in results["No diff"]


def test_a_host_step_runs_the_function_that_its_module_names(results):
    assert results["Real function"]["changed"]
    assert "install -d --mode=0700" in str(results["Real function"]["diff"])


def test_the_variables_of_a_task_a_role_and_a_play_count(results):
    assert results["Task variable"]["request"]["zone"] == "from-task"
    assert results["Role variable"]["request"]["zone"] == "from-role"
    assert results["Firewall"]["request"]["trust"] == ["10.9.0.0/16"]
    assert results["Choose the health service's port"]["request"]["port"] == 2
    assert results["Controller's name"]["health_service_controller"] == "node-a"


def test_a_plays_variables_count_for_its_hosts_that_the_limit_leaves_out_and_for_no_others(results):
    assert results["Firewall"]["request"]["openings"][0]["clients"] == [["node-b", "10.0.0.2"], ["c", "c"]]
    assert results["Hosts"]["lines"].splitlines() == ["10.0.0.1 node-a a", "10.0.0.2 node-b b"]
    assert "node-b" in results["Nodes"]["msg"]
    settings = json.dumps(results["Benchmark"]["request"]["settings"])
    assert '"node-b"' in settings
    assert '"modules": ["nccl"]' in settings
